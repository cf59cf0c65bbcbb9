"""The one schema that holds the data of several."""

from collections.abc import Iterable
from contextlib import suppress
from functools import reduce
from typing import Any

from .._optional import LazyModule
from .fitting import MisfitError, family, in_field, may_move, named, without_view
from .kinds import is_empty_struct, with_leaves

pa = LazyModule("pyarrow", "arrow")


def widen(*schemas: Any) -> Any:
    """The narrowest schema with the fields of them all, whose types can hold their values."""
    return reduce(lambda a, b: a if a == b else pa.schema(_widest_fields(a, b)), schemas)


def _types(fields: Iterable[Any]) -> dict[str, Any]:
    return named(fields, (field.type for field in fields))


def _widest_fields(ones: Iterable[Any], others: Iterable[Any]) -> dict[str, Any]:
    kinds = _types(ones)
    for name, kind in _types(others).items():
        with in_field(name):
            kinds[name] = _widest(kinds.get(name, kind), kind)
    return kinds


def _widest(one: Any, other: Any) -> Any:
    types, both = pa.types, (one, other)
    if one == other or types.is_null(other):
        return one
    if types.is_null(one):
        return other
    bare = tuple(it.value_type if types.is_dictionary(it) else without_view(it) for it in both)
    if bare != both:
        return _widest(*bare)
    if all(map(types.is_struct, both)):
        return pa.struct(_widest_fields(one, other))
    if all(map(types.is_map, both)):
        keys = _widest(one.key_type, other.key_type)
        return pa.map_(keys, _widest(one.item_type, other.item_type))
    if all(family(it) == "list" and not types.is_map(it) for it in both):
        return _list_like(both, _widest(one.value_type, other.value_type))
    if family(one) == family(other) == "instant" and one.tz != other.tz:
        return _widest(pa.timestamp(one.unit, "UTC"), pa.timestamp(other.unit, "UTC"))
    with suppress(pa.ArrowException):
        schemas = [pa.schema({"": kind}) for kind in both]
        [wide] = pa.unify_schemas(schemas, promote_options="permissive").types
        if all(may_move(kind, wide) for kind in both):  # Arrow would make bytes of text.
            return wide
    raise MisfitError(f"an Arrow column has one type, and cannot hold both {one} and {other}")


def _list_like(lists: tuple[Any, ...], item: Any) -> Any:
    if any(isinstance(it, pa.LargeListType | pa.LargeListViewType) for it in lists):
        return pa.large_list(item)
    sizes = {getattr(it, "list_size", -1) for it in lists}
    return pa.list_(item, sizes.pop() if len(sizes) == 1 else -1)


def portable(schema: Any) -> Any:
    """In types that every reader of Parquet knows, and with null allowed everywhere."""
    return pa.schema(_portable(pa.struct(schema)))


def storable(schema: Any) -> Any:
    """Parquet has no struct without fields, so such a one is stored as null."""

    def stored(kind: Any) -> Any:
        return pa.null() if is_empty_struct(kind) else kind

    return pa.schema([field.with_type(with_leaves(field.type, stored)) for field in schema])


def _portable(kind: Any) -> Any:
    types = pa.types
    if types.is_struct(kind):
        return pa.struct({name: _portable(it) for name, it in _types(kind).items()})
    if types.is_map(kind):
        return pa.map_(_portable(kind.key_type), _portable(kind.item_type))
    if types.is_dictionary(kind):
        return pa.dictionary(pa.int32(), _portable(kind.value_type), kind.ordered)
    if family(kind) == "list":
        return _list_like((kind,), _portable(kind.value_type))
    return without_view(kind)
