"""The Arrow form of rows: their own fields, after a column of paths if they have paths."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any

from . import tables
from .chunks import chunked
from .columns import column_of
from .columns import table_of as table_of_rows
from .fitting import MisfitError, fitted
from .tables import pa
from .widening import widen


def are_rows(columns: Sequence[str]) -> bool:
    return columns[-1] == "row"


def has_paths(columns: Sequence[str]) -> bool:
    return len(columns) == 3


def path_name(fields: Sequence[str]) -> str:
    name = "path"
    while name in fields:
        name = f"_{name}"
    return name


def table_of(records: Sequence[Any], columns: Sequence[str]) -> Any:
    """From Python objects. Records that a subclass has made into something else keep their keys."""
    if not all(_holds_row(record, len(columns)) for record in records):
        return tables.table_of(records, columns)
    rows = table_of_rows([record[-1] for record in records])
    if not has_paths(columns):
        return rows
    paths = column_of([record[0] for record in records], columns[0])
    return pa.table([paths, *rows.columns], [path_name(rows.column_names), *rows.column_names])


def _holds_row(record: Any, width: int) -> bool:
    if not isinstance(record, tuple | list) or len(record) != width:
        return False
    return isinstance(record[-1], Mapping) and isinstance(record[-2], Integral | None)


def tables_of(records: Iterable[Any], columns: Sequence[str]) -> Iterator[Any]:
    return (table_of(chunk, columns) for chunk in chunked(records))


def widened(schemas: Iterable[Any], columns: Sequence[str]) -> Any:
    """A schema that holds the rows of them all."""
    schemas = [schema for schema in schemas if schema.names] or [pa.schema([])]
    if not has_paths(columns) or not schemas[0].names:
        return widen(*schemas)
    # One input's rows may have a field with the name that another gave to its paths.
    fields = widen(*(schema.remove(0) for schema in schemas))
    return fields.insert(0, pa.field(path_name(fields.names), pa.string()))


def conformed(rows: Any, schema: Any, columns: Sequence[str]) -> Any:
    """A `RecordBatch` with exactly this schema, which must leave out none of its fields."""
    if rows.schema == schema:
        return rows
    if has_paths(columns):
        rows = rows.rename_columns([schema.names[0], *rows.schema.names[1:]])
    try:
        return fitted(rows, schema)
    except MisfitError as error:
        raise TypeError(f"rows do not fit the types found so far: {error}; pass schema=") from None


def concatenated(parts: Iterable[Any], columns: Sequence[str]) -> Any:
    """Tables as one, widened."""
    parts = list(parts)
    schema = widened((part.schema for part in parts), columns)
    batches = (batch for part in parts for batch in part.to_batches())
    return pa.Table.from_batches([conformed(it, schema, columns) for it in batches], schema)
