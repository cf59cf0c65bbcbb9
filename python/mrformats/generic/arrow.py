"""Arrow data from records that are Python objects."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .._optional import require
from ..input import InputFormat, RecordReader
from .batch import chunks
from .fingerprint import SCHEMA_ATTRIBUTE

pa = require("pyarrow", "arrow")

_BATCH_SIZE = 4096


def stream(fmt: InputFormat) -> Any:
    """A `pyarrow.RecordBatchReader` that opens nothing until its first batch is asked for."""
    schema = fmt._arrow_schema()
    return pa.RecordBatchReader.from_batches(schema, _batches(fmt, schema))


def to_table(fmt: InputFormat) -> Any:
    if type(fmt).__arrow_c_stream__ is not InputFormat.__arrow_c_stream__:
        return pa.RecordBatchReader.from_stream(fmt).read_all()
    # An exception that crossed the C interface would arrive as a mere string.
    schema = fmt._arrow_schema()
    return pa.Table.from_batches(list(_batches(fmt, schema)), schema)


def _batches(fmt: InputFormat, schema: Any) -> Iterator[Any]:
    if type(fmt)._split_arrow is InputFormat._split_arrow:
        yield from record_batches(iter(fmt), schema)
    else:
        for split in fmt.get_splits():
            yield from fmt._split_arrow(split)


def record_batches(reader: RecordReader, schema: Any) -> Iterator[Any]:
    with reader:
        for records in chunks(reader, _BATCH_SIZE):
            yield from conform(table_of(records, schema.names), schema).to_batches()


def remembered(fmt: InputFormat, find_schema: Callable[[], Any]) -> Any:
    """Finds a schema once, since that reads records. A pickled copy then agrees with it."""
    if SCHEMA_ATTRIBUTE not in vars(fmt):
        vars(fmt)[SCHEMA_ATTRIBUTE] = find_schema()
    return vars(fmt)[SCHEMA_ATTRIBUTE]


def infer_schema(fmt: InputFormat, columns: Sequence[str]) -> Any:
    """The types of the first records, reading on while some column has shown only `None`."""
    schema = pa.schema([(name, pa.null()) for name in columns])
    with iter(fmt) as reader:
        for records in chunks(reader, _BATCH_SIZE):
            schema = widen(schema, table_of(records, columns).schema)
            if not any(map(_is_open, schema.types)):
                break
    return schema


def _is_open(kind: Any) -> bool:
    children = (kind.field(number).type for number in range(kind.num_fields))
    return pa.types.is_null(kind) or any(map(_is_open, children))


def widen(*schemas: Any) -> Any:
    """The narrowest schema that holds the data of them all."""
    try:
        return pa.unify_schemas(schemas, promote_options="permissive")
    except pa.ArrowException as error:
        raise TypeError(f"an Arrow column has one type, and these records mix: {error}") from None


def conform(table: Any, schema: Any) -> Any:
    """Casts to `schema`, refusing where Arrow would quietly drop a field or stringify a number."""
    if table.schema == schema:
        return table
    for name, found, wanted in zip(schema.names, table.schema.types, schema.types, strict=True):
        if not _fits(found, wanted):
            raise TypeError(
                f"column {name!r} began as {wanted}, but later records hold {found}: "
                "give every record the same types"
            )
    if not any(map(pa.types.is_nested, schema.types)):
        return table.cast(schema)
    return pa.Table.from_pylist(table.to_pylist(), schema)


def _fits(found: Any, wanted: Any) -> bool:
    types = pa.types
    if types.is_struct(found) and types.is_struct(wanted):
        fields = {field.name: field.type for field in wanted}
        return all(f.name in fields and _fits(f.type, fields[f.name]) for f in found)
    if types.is_list(found) and types.is_list(wanted):
        return _fits(found.value_type, wanted.value_type)
    if types.is_integer(found):
        return bool(types.is_integer(wanted) or types.is_floating(wanted))
    if types.is_binary(found):
        return bool(types.is_binary(wanted) or types.is_fixed_size_binary(wanted))
    families = (types.is_floating, types.is_decimal, types.is_timestamp)
    return found in (wanted, pa.null()) or any(f(found) and f(wanted) for f in families)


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
