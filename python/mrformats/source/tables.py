"""Arrow data from records that are Python objects."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

from .._optional import LazyModule
from .chunks import chunks
from .columns import column_of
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
    arrays = [column_of([it[at] for it in records], name) for at, name in enumerate(columns)]
    return pa.table(arrays, names=list(columns))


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
