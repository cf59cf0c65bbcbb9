"""Arrow columns in other types, with no field dropped and no value changed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from .._optional import LazyModule
from ..source.tables import pa

pc = LazyModule("pyarrow.compute", "arrow")

MOST_DIGITS = 38  # of a decimal that Spark, Polars and DuckDB read


class MisfitError(ValueError):
    """Values that do not fit one type, or the type that was asked for."""

    def __init__(self, cause: str, steps: Sequence[str] = ()) -> None:
        super().__init__(f"field {'.'.join(steps)!r}: {cause}" if steps else cause)
        self.cause, self.steps = cause, steps


@contextmanager
def in_field(name: str) -> Iterator[None]:
    try:
        yield
    except MisfitError as error:
        raise MisfitError(error.cause, [name, *error.steps]) from None
    except (pa.ArrowException, OverflowError, UnicodeError) as error:
        raise MisfitError(str(error), [name]) from None


def fitted(table: Any, schema: Any, is_stated: bool) -> Any:
    """`table` in `schema`. One that `is_stated` by the user may round floats and parse dates."""
    if table.schema == schema and all(field.nullable for field in schema):
        return table
    batches = [
        pa.RecordBatch.from_arrays(
            _fields(batch.to_struct_array(), schema, is_stated), schema=schema
        )
        for batch in table.to_batches()
    ]
    return pa.Table.from_batches(batches, schema)


def _fields(structs: Any, wanted: Any, is_stated: bool) -> list[Any]:
    given = dict(zip((field.name for field in structs.type), structs.flatten(), strict=True))
    if len(given) < structs.type.num_fields:
        raise MisfitError("two fields have one name")
    columns = []
    for field in wanted:
        with in_field(field.name):
            column = given.pop(field.name, None)
            column = _fit(
                pa.nulls(len(structs)) if column is None else column, field.type, is_stated
            )
            if not field.nullable and column.null_count > structs.null_count:
                raise MisfitError("it may not be null")
        columns.append(column)
    if given:
        raise MisfitError("the schema has no such field", [next(iter(given))])
    return columns


def _fit(array: Any, wanted: Any, is_stated: bool) -> Any:
    found, types = array.type, pa.types
    if found == wanted:
        return array
    if array.null_count == len(array):
        return pa.nulls(len(array), wanted)
    if isinstance(wanted, pa.BaseExtensionType):
        return wanted.wrap_array(_fit(array, wanted.storage_type, is_stated))
    if types.is_dictionary(found):
        if not types.is_dictionary(wanted):
            return _fit(array.dictionary, wanted, is_stated).take(array.indices)
        values = _fit(array.dictionary, wanted.value_type, is_stated)
        return pa.DictionaryArray.from_arrays(
            array.indices.cast(wanted.index_type), values, ordered=wanted.ordered
        )
    if types.is_dictionary(wanted):
        return _fit(array, wanted.value_type, is_stated).dictionary_encode().cast(wanted)
    if types.is_struct(found) and types.is_struct(wanted):
        columns = _fields(array, wanted, is_stated)
        return pa.StructArray.from_arrays(columns, fields=list(wanted), mask=array.is_null())
    if types.is_map(found) and types.is_map(wanted):
        return _fit(array.view(_entries(found)), _entries(wanted), is_stated).view(wanted)
    if _is_list(found) and _is_list(wanted):
        items = _fit(array.flatten(), wanted.value_type, is_stated)
        ends = pc.cumulative_sum(pc.list_value_length(array).cast(pa.int64()).fill_null(0))
        offsets = pa.concat_arrays([pa.array([0], pa.int64()), ends])
        return pa.LargeListArray.from_arrays(offsets, items, mask=array.is_null()).cast(wanted)
    return _cast(array, wanted, is_stated)


def _entries(kind: Any) -> Any:
    """The list that a map is in memory."""
    entry = pa.struct([kind.key_field.with_name("key"), kind.item_field.with_name("value")])
    return pa.list_(pa.field("entries", entry, nullable=False))


def _is_list(kind: Any) -> bool:
    return isinstance(
        kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType
    ) and not pa.types.is_map(kind)


def _cast(array: Any, wanted: Any, is_stated: bool) -> Any:
    """Arrow's safe cast refuses to overflow or cut short, but would make text of a number."""
    change = _sort_of(array.type), _sort_of(wanted)
    is_allowed = change[0] == change[1] or change in [("int", "float"), ("int", "decimal")]
    if is_stated:
        is_allowed |= change in [("float", "int"), ("decimal", "int")]
        is_allowed |= change[0] == "text" and change[1] in ("date", "timestamp", "instant")
    if not is_allowed:
        raise MisfitError(f"it holds {array.type}, where the schema has {wanted}")
    if change == ("int", "decimal"):  # Arrow goes by the type's digits, and not the values'.
        array = array.cast(pa.decimal128(MOST_DIGITS))
    cast = array.cast(wanted)
    if change == ("float", "float") and wanted.bit_width < array.type.bit_width:
        before, after = array.cast(pa.float64()), cast.cast(pa.float64())
        is_kept = pc.is_finite(after) if is_stated else pc.equal(before, after)
        if pc.any(pc.and_not(pc.is_finite(before), is_kept)).as_py():
            raise MisfitError(f"it holds a number that {wanted} does not")
    return cast


def _sort_of(kind: Any) -> str:
    types = pa.types
    if types.is_timestamp(kind):
        return "instant" if kind.tz else "timestamp"
    sorts = {
        "int": [types.is_integer],
        "float": [types.is_floating],
        "decimal": [types.is_decimal],
        "text": [types.is_string, types.is_large_string, types.is_string_view],
        "bytes": [
            types.is_binary,
            types.is_large_binary,
            types.is_binary_view,
            types.is_fixed_size_binary,
        ],
        "date": [types.is_date],
        "time": [types.is_time],
        "duration": [types.is_duration],
    }
    return next((sort for sort, tests in sorts.items() if any(it(kind) for it in tests)), str(kind))


def common_schema(schemas: Sequence[Any]) -> Any:
    """The narrowest that holds them all, in types that every reader of Parquet knows."""
    try:
        plain = [pa.schema(map(_plain_field, schema)) for schema in schemas]
        return pa.unify_schemas(plain, promote_options="permissive")
    except pa.ArrowException as error:
        raise MisfitError(str(error)) from None


def _plain_field(field: Any) -> Any:
    return pa.field(field.name, _plain(field.type))


def _plain(kind: Any) -> Any:
    types = pa.types
    if types.is_struct(kind):
        return pa.struct(map(_plain_field, kind))
    if types.is_map(kind):
        return pa.map_(_plain(kind.key_type), _plain(kind.item_type))
    if types.is_dictionary(kind):
        return pa.dictionary(pa.int32(), _plain(kind.value_type), kind.ordered)
    if types.is_large_list(kind):
        return pa.large_list(_plain(kind.value_type))
    if _is_list(kind):
        return pa.list_(_plain(kind.value_type), getattr(kind, "list_size", -1))
    if types.is_string_view(kind):
        return pa.large_string()
    return pa.large_binary() if types.is_binary_view(kind) else kind
