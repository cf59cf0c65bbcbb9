"""Looking into nested Arrow types."""

from collections.abc import Callable
from typing import Any

from .._optional import LazyModule

pa = LazyModule("pyarrow", "arrow")


def holds(kind: Any, is_it: Callable[[Any], bool]) -> bool:
    """Whether `kind`, or any type inside it, is of some sort."""
    children = (kind.field(number).type for number in range(kind.num_fields))
    return is_it(kind) or any(holds(child, is_it) for child in children)


def is_empty_struct(kind: Any) -> bool:
    return pa.types.is_struct(kind) and not kind.num_fields


def with_leaves(kind: Any, change: Callable[[Any], Any]) -> Any:
    """`kind` with each type that has no fields put through `change`, in their order."""

    def changed(field: Any) -> Any:
        return field.with_type(with_leaves(field.type, change))

    if not kind.num_fields:
        return change(kind)
    if pa.types.is_struct(kind):
        return pa.struct(map(changed, kind))
    if pa.types.is_map(kind):
        return pa.map_(changed(kind.key_field), changed(kind.item_field), kind.keys_sorted)
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(changed(kind.value_field), kind.list_size)
    makers = {
        pa.ListType: pa.list_,
        pa.LargeListType: pa.large_list,
        pa.ListViewType: pa.list_view,
        pa.LargeListViewType: pa.large_list_view,
    }
    return makers[type(kind)](changed(kind.value_field)) if type(kind) in makers else kind


def to_python(values: Any, kind: Any) -> list[Any]:
    """A map is a dict, unless its keys are nested and so cannot be a dict's."""
    if holds(kind, pa.time64("ns").equals):  # `time` would drop nanoseconds, and a cast raises.
        coarse = with_leaves(kind, lambda it: pa.time64("us") if it == pa.time64("ns") else it)
        values = values.cast(pa.schema(coarse) if hasattr(values, "schema") else coarse)
    as_dicts = holds(kind, pa.types.is_map) and not holds(kind, _has_nested_keys)
    try:
        found: list[Any] = values.to_pylist(maps_as_pydicts="strict" if as_dicts else None)
    except KeyError as error:
        raise ValueError(f"a map has one key twice, which a dict cannot: {error}") from None
    return found


def _has_nested_keys(kind: Any) -> bool:
    return bool(pa.types.is_map(kind) and pa.types.is_nested(kind.key_type))
