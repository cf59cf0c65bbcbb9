"""The Arrow form of rows: their own fields, after a column of paths if they have paths."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any

from . import tables
from .chunks import chunked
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
    table = tables.table_of(records, columns)
    if not all(
        isinstance(it[-1], Mapping) and isinstance(it[-2], Integral | None) for it in records
    ):
        return table
    _check_unmixed([record[-1] for record in records], table["row"].type, "")
    rows = pa.Table.from_struct_array(table["row"])
    if not has_paths(columns):
        return rows
    return pa.table([table[0], *rows.columns], [path_name(rows.column_names), *rows.column_names])


def _check_unmixed(values: list[Any], kind: Any, name: str) -> None:
    """Among floats pyarrow makes `True` 1.0, and among bytes it encodes text."""
    values = [value for value in values if value is not None]
    if pa.types.is_struct(kind):
        for field in kind:
            _check_unmixed([value.get(field.name) for value in values], field.type, field.name)
    elif pa.types.is_list(kind):
        _check_unmixed([item for value in values for item in value], kind.value_type, name)
    elif (stray := {pa.float64(): bool, pa.binary(): str}.get(kind)) in set(map(type, values)):
        raise TypeError(f"field {name!r} mixes {kind} with values of {stray}; pass schema=")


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
