"""Arrow values as another type, where a plain cast would change some of them in silence."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

from .._optional import LazyModule
from .tables import pa

pc = LazyModule("pyarrow.compute", "arrow")

# A value may move between the types of one family.
_FAMILIES = {
    "number": ("integer", "floating", "decimal"),
    "text": ("string", "large_string", "string_view"),
    "bytes": ("binary", "large_binary", "binary_view", "fixed_size_binary"),
    "list": ("list", "large_list", "fixed_size_list", "list_view", "large_list_view", "map"),
    "moment": ("timestamp", "date"),
    **{name: (name,) for name in ("time", "duration", "struct")},
}
_DECODING = ("bytes", "text")


class MisfitError(TypeError):
    """Some value cannot have the type that is wanted."""


def fitted(rows: Any, schema: Any, is_asked: bool = False) -> Any:
    """A `RecordBatch` with the fields of `schema`, found by name. Absent ones are null.

    If the schema `is_asked` for by the user, text is parsed and a fraction may round to a float.
    """
    if rows.schema == schema:
        return rows
    columns = dict(zip(rows.schema.names, rows.columns, strict=True))
    return pa.RecordBatch.from_arrays(_fields(columns, schema, len(rows), is_asked), schema=schema)


def _fields(
    columns: dict[str, Any], fields: Sequence[Any], count: int, is_asked: bool, absent: int = 0
) -> list[Any]:
    """`absent` is how many of the structs that hold these fields are themselves null."""
    arrays = []
    for field in fields:
        array = columns[field.name] if field.name in columns else pa.nulls(count)
        try:
            if not field.nullable and array.null_count > absent:
                raise MisfitError("it must not be null")
            arrays.append(_converted(array, field.type, is_asked))
        except (MisfitError, pa.ArrowInvalid, pa.ArrowTypeError, NotImplementedError) as error:
            raise MisfitError(f"field {field.name!r} does not fit {field.type}: {error}") from None
    return arrays


def _converted(array: Any, kind: Any, is_asked: bool) -> Any:
    found = array.type
    if found == kind:
        return array
    if array.null_count == len(array):
        return pa.nulls(len(array), kind)
    if pa.types.is_dictionary(found):
        return _converted(array.dictionary_decode(), kind, is_asked)
    if isinstance(found, pa.BaseExtensionType):
        return _converted(array.storage, kind, is_asked)
    if pa.types.is_dictionary(kind):
        return _converted(array, kind.value_type, is_asked).dictionary_encode().cast(kind)
    if isinstance(kind, pa.BaseExtensionType):
        return kind.wrap_array(_converted(array, kind.storage_type, is_asked))
    if is_asked and (_family(found) == "text" or (_family(found), _family(kind)) == _DECODING):
        return array.cast(kind)
    if _family(found) != _family(kind):
        raise MisfitError(f"it holds {found}")
    if pa.types.is_struct(kind):
        children = {field.name: it for field, it in zip(found, array.flatten(), strict=True)}
        arrays = _fields(children, kind, len(array), is_asked, array.null_count)
        return pa.StructArray.from_arrays(arrays, fields=list(kind), mask=array.is_null())
    if _family(kind) == "list":
        return _lists(array, kind, is_asked)
    return array.cast(kind) if _family(kind) in _DECODING else _scalars(array, kind, is_asked)


def _lists(array: Any, kind: Any, is_asked: bool) -> Any:
    if pa.types.is_map(array.type):
        array = array.cast(pa.list_(array.type.field(0)))
    item, items = kind.field(0), array.flatten()
    [items] = _fields({item.name: items}, [item], len(items), is_asked)
    lengths = pc.list_value_length(array).cast(pa.int64()).fill_null(0)
    offsets = pa.concat_arrays([pa.array([0]), pc.cumulative_sum(lengths)])
    if pa.types.is_map(kind):
        return pa.MapArray.from_arrays(offsets, *items.flatten(), kind, mask=array.is_null())
    return pa.LargeListArray.from_arrays(offsets, items, mask=array.is_null()).cast(kind)


def _scalars(array: Any, kind: Any, is_asked: bool) -> Any:
    types, found = pa.types, array.type
    if types.is_integer(found) and types.is_decimal(kind):
        array = array.cast(pa.decimal128(20))  # or Arrow would judge by the type, not the values
    cast = array.cast(kind)
    may_round = types.is_floating(found) or (is_asked and types.is_decimal(found))
    if may_round and types.is_floating(kind):
        before, after = (pc.is_inf(it.cast(pa.float64())) for it in (array, cast))
    else:
        before, after = array, cast.cast(array.type)
    if not before.equals(after):
        raise MisfitError("its value would change")
    return cast


def _family(kind: Any) -> str:
    if getattr(kind, "tz", None):
        return "instant"  # which is not a reading of a wall clock
    found = (family for is_member, family in _members() if is_member(kind))
    return next(found, None) or str(kind)


@cache
def _members() -> list[tuple[Any, str]]:
    pairs = ((it, family) for family, members in _FAMILIES.items() for it in members)
    return [(getattr(pa.types, f"is_{member}"), family) for member, family in pairs]


def widest(one: Any, other: Any) -> Any:
    """A schema with the fields of both, whose types can hold the values of both."""
    return one if one == other else pa.schema(_widest_fields(one, other))


def _widest_fields(ones: Sequence[Any], others: Sequence[Any]) -> list[Any]:
    kinds = {field.name: field.type for field in ones}
    for field in others:
        try:
            kinds[field.name] = _widest_type(kinds.get(field.name, field.type), field.type)
        except MisfitError as error:
            raise MisfitError(f"field {field.name!r}: {error}") from None
    return [pa.field(name, kind) for name, kind in kinds.items()]


def _widest_type(one: Any, other: Any) -> Any:
    types = pa.types
    if one == other or types.is_null(other):
        return one
    if types.is_null(one):
        return other
    if (plain := (_plain(one), _plain(other))) != (one, other):
        return _widest_type(*plain)
    mixed = MisfitError(f"an Arrow column has one type, and cannot hold both {one} and {other}")
    if _family(one) != _family(other) or types.is_map(one) != types.is_map(other):
        raise mixed
    if types.is_struct(one):
        return pa.struct(_widest_fields(one, other))
    if types.is_map(one):
        keys = _widest_type(one.key_type, other.key_type)
        return pa.map_(keys, _widest_type(one.item_type, other.item_type))
    if _family(one) == "list":
        is_large = types.is_large_list(one) or types.is_large_list(other)
        items = _widest_type(one.value_type, other.value_type)
        return pa.large_list(items) if is_large else pa.list_(items)
    if getattr(one, "tz", None) != getattr(other, "tz", None):
        one, other = pa.timestamp(one.unit, "UTC"), pa.timestamp(other.unit, "UTC")
    try:
        both = [pa.schema({"": kind}) for kind in (one, other)]
        return pa.unify_schemas(both, promote_options="permissive").types[0]
    except pa.ArrowException:
        raise mixed from None


def _plain(kind: Any) -> Any:
    """The same values in their most ordinary layout."""
    if pa.types.is_dictionary(kind):
        return kind.value_type
    if pa.types.is_string_view(kind):
        return pa.large_string()
    return pa.large_binary() if pa.types.is_binary_view(kind) else kind
