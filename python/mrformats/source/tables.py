"""Arrow data from records that are Python objects."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

from .._optional import LazyModule
from .chunks import chunks
from .fitting import MisfitError, fitted
from .kinds import holds
from .widening import widen

pa = LazyModule("pyarrow", "arrow")

_BATCH_SIZE = 4096
_Reader = AbstractContextManager[Iterable[Any]]


def record_batches(reader: _Reader, schema: Any) -> Iterator[Any]:
    with reader as records:
        for chunk in chunks(records, _BATCH_SIZE):
            yield from conform(table_of(chunk, schema.names), schema).to_batches()


def inferred_schema(reader: _Reader, columns: Sequence[str]) -> Any:
    """The types of the first records, reading on while some column has shown only `None`."""
    with reader as records:
        schema = pa.schema([(name, pa.null()) for name in columns])
        for chunk in chunks(records, _BATCH_SIZE):
            schema = widen(schema, table_of(chunk, columns).schema)
            if not any(holds(kind, pa.types.is_null) for kind in schema.types):
                break
    return schema


def conform(table: Any, schema: Any) -> Any:
    try:
        return fitted(table, schema)
    except MisfitError as error:
        cause = f"later records do not fit the first records' types: {error}"
        raise TypeError(f"{cause}; give every record the same types") from None


def table_of(records: Sequence[Any], columns: Sequence[str]) -> Any:
    for record in records:
        if not isinstance(record, tuple | list) or len(record) != len(columns):
            raise TypeError(f"Arrow needs records of the form {tuple(columns)}, not {record!r:.80}")
    arrays = [_array([record[at] for record in records]) for at in range(len(columns))]
    return pa.table(arrays, names=list(columns))


def _array(values: list[Any]) -> Any:
    """Tuples, whose items may differ in type, become structs with Spark's names `_1`, `_2`."""
    sample = next((value for value in values if value is not None), None)
    if isinstance(sample, tuple) and sample:
        if any(
            v is not None and not (isinstance(v, tuple) and len(v) == len(sample)) for v in values
        ):
            raise TypeError(f"an Arrow column cannot mix {sample!r:.80} with other shapes")
        names = getattr(sample, "_fields", None) or struct_names(len(sample))
        fields = [_array([v and v[at] for v in values]) for at in range(len(sample))]
        absent = pa.array([value is None for value in values])
        return pa.StructArray.from_arrays(fields, list(names), mask=absent)
    try:
        return pa.array(values)
    except pa.ArrowException as error:
        raise TypeError(f"these records do not fit one Arrow type: {error}") from None


def struct_names(width: int) -> list[str]:
    return [f"_{number + 1}" for number in range(width)]


def sliced(batches: Iterator[Any], start: int, stop: int | None) -> Iterator[Any]:
    """The rows numbered from `start` up to `stop`."""
    seen = 0
    for batch in batches:
        rows = batch[max(start - seen, 0) : None if stop is None else stop - seen]
        seen += len(batch)
        if len(rows):
            yield rows
        if stop is not None and seen >= stop:
            return
