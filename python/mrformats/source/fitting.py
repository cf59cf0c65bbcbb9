"""Arrow data in another schema, where a plain cast would change or drop some of it in silence."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import permutations, product
from typing import Any, NamedTuple

from .._optional import LazyModule
from .kinds import is_empty_struct

pa = LazyModule("pyarrow", "arrow")
pc = LazyModule("pyarrow.compute", "arrow")

_NUMBERS = ("integer", "floating", "decimal")
_MOMENTS = ("date", "timestamp", "instant")
# A value may always move between the types of one family. The members are named as in `pa.types`.
_FAMILIES = {
    "text": ("string", "large_string", "string_view"),
    "bytes": ("binary", "large_binary", "binary_view", "fixed_size_binary"),
    "list": ("list", "large_list", "fixed_size_list", "list_view", "large_list_view", "map"),
    **{
        it: (it,)
        for it in (*_NUMBERS, "boolean", "date", "timestamp", "time", "duration", "struct")
    },
}


class Rules(NamedTuple):
    moves: set[tuple[str, ...]]  # from one family to another
    rounds_floats: bool = False
    drops_fields: bool = False


# For a schema that was found from the data.
EXACT = Rules({("integer", "floating"), ("integer", "decimal")})
# For the `schema=` of an output.
WRITING = Rules(
    {*EXACT.moves, *product(_NUMBERS, ["integer"]), *product(["text"], _MOMENTS)},
    rounds_floats=True,
)
# For the `schema=` of an input.
READING = Rules(
    {
        *permutations(_NUMBERS, 2),
        *permutations(["date", "timestamp"]),
        *product(["text"], [*_FAMILIES, "instant"]),
        ("bytes", "text"),
    },
    rounds_floats=True,
    drops_fields=True,
)


class MisfitError(TypeError):
    """Values that do not fit one type, or the type that is wanted."""

    def __init__(self, cause: str, steps: Sequence[str] = ()) -> None:
        super().__init__(f"field {'.'.join(steps)!r}: {cause}" if steps else cause)
        self.cause, self.steps = cause, steps


@contextmanager
def in_field(name: str) -> Iterator[None]:
    """Names the field in any complaint about its values."""
    try:
        yield
    except MisfitError as error:
        raise MisfitError(error.cause, [name, *error.steps]) from None
    except (
        pa.ArrowInvalid,
        pa.ArrowTypeError,
        pa.ArrowCapacityError,
        NotImplementedError,
        OverflowError,
        UnicodeError,
    ) as error:
        raise MisfitError(str(error), [name]) from None


def named(fields: Iterable[Any], things: Iterable[Any]) -> dict[str, Any]:
    """One thing for each field, under its name."""
    found = {}
    for field, thing in zip(fields, things, strict=True):
        if field.name in found:
            raise MisfitError("two fields have this name", [field.name])
        found[field.name] = thing
    return found


def fitted(rows: Any, schema: Any, rules: Rules = EXACT) -> Any:
    """A `RecordBatch` or a `Table` with the fields of `schema`, by name. Absent ones are null."""
    if rows.schema == schema and all(field.nullable for field in schema):
        return rows
    if isinstance(rows, pa.Table):
        return pa.Table.from_batches(
            [fitted(it, schema, rules) for it in rows.to_batches()], schema
        )
    arrays = _fields(named(rows.schema, rows.columns), schema, len(rows), rules)
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


def _fields(
    columns: dict[str, Any], fields: Iterable[Any], count: int, rules: Rules, absent: int = 0
) -> list[Any]:
    """`absent` is how many of the structs that hold these fields are themselves null."""
    arrays = []
    for field in fields:
        with in_field(field.name):
            array = columns.pop(field.name) if field.name in columns else pa.nulls(count)
            arrays.append(_field(array, field, rules, absent))
    if columns and not rules.drops_fields:
        raise MisfitError("the schema has no such field", [next(iter(columns))])
    return arrays


def _field(array: Any, field: Any, rules: Rules, absent: int = 0) -> Any:
    array = _converted(array, field.type, rules)
    if not field.nullable and array.null_count > absent:
        raise MisfitError("it must not be null")
    return array


def _converted(array: Any, kind: Any, rules: Rules) -> Any:
    found, types = array.type, pa.types
    if found == kind:
        return array
    if array.null_count == len(array) or (types.is_null(kind) and is_empty_struct(found)):
        return pa.nulls(len(array), kind)
    if isinstance(found, pa.BaseExtensionType) and rules is READING:
        return _converted(array.storage, kind, rules)
    if isinstance(kind, pa.BaseExtensionType):
        return kind.wrap_array(_converted(array, kind.storage_type, rules))
    if types.is_dictionary(found):
        return _from_dictionary(array, kind, rules)
    if types.is_dictionary(kind):
        return _converted(array, kind.value_type, rules).dictionary_encode().cast(kind)
    if not may_move(found, kind, rules):
        raise MisfitError(f"it holds {found}, where the schema has {kind}")
    if (family(found), family(kind)) == ("text", "floating"):
        return _scalars(array.cast(pa.float64()), kind, rules)
    if (family(found), family(kind)) == ("text", "integer") and _has_hex(array):
        raise MisfitError("it holds text that is not a decimal number")
    if family(found) in ("text", "bytes"):
        return array.cast(kind)
    if types.is_struct(kind):
        arrays = _fields(named(found, array.flatten()), kind, len(array), rules, array.null_count)
        return pa.StructArray.from_arrays(arrays, fields=list(kind), mask=array.is_null())
    return _lists(array, kind, rules) if family(kind) == "list" else _scalars(array, kind, rules)


def _has_hex(texts: Any) -> bool:
    """Arrow reads `0xFF` as a number, and wraps it round."""
    found = pc.match_substring(texts.cast(pa.large_string()), "x", ignore_case=True)
    return bool(pc.any(found).as_py())


def _from_dictionary(array: Any, kind: Any, rules: Rules) -> Any:
    """Keeps the categories and their order if it can. Otherwise only those in use have to fit."""
    values, indices = array.dictionary, array.indices
    if (
        pa.types.is_dictionary(kind)
        and family(kind.value_type) == family(values.type)
        and kind.index_type.bit_width >= indices.type.bit_width
    ):
        values, indices = _converted(values, kind.value_type, rules), indices.cast(kind.index_type)
        return pa.DictionaryArray.from_arrays(indices, values, ordered=kind.ordered)
    return _converted(values.cast(without_view(values.type)).take(indices), kind, rules)


def _lists(array: Any, kind: Any, rules: Rules) -> Any:
    if pa.types.is_map(kind):
        return _lists(array, _entries(kind), rules).view(kind)
    if pa.types.is_map(array.type):
        array = array.view(_entries(array.type))
    items = _field(array.flatten(), kind.value_field, rules)
    ends = pc.cumulative_sum(pc.list_value_length(array).cast(pa.int64()).fill_null(0))
    offsets = pa.concat_arrays([pa.array([0], pa.int64()), ends])
    return pa.LargeListArray.from_arrays(offsets, items, mask=array.is_null()).cast(kind)


def _entries(kind: Any) -> Any:
    """The list that a map is in memory."""
    entry = pa.struct([kind.key_field.with_name("key"), kind.item_field.with_name("value")])
    return pa.list_(pa.field("entries", entry, nullable=False))


def _scalars(array: Any, kind: Any, rules: Rules) -> Any:
    """Even Arrow's safe cast rounds a float, and cuts a timestamp to a date."""
    move = family(array.type), family(kind)
    if move == ("integer", "decimal"):
        array = array.cast(pa.decimal128(20))  # or Arrow would judge by the type, not the values
    cast = array.cast(kind)
    if move == ("floating", "floating") or (move == ("decimal", "floating") and rules is READING):
        before, after = array.cast(pa.float64()), cast.cast(pa.float64())
        is_kept = pc.is_finite(after) if rules.rounds_floats else pc.equal(before, after)
        is_changed = pc.any(pc.and_not(pc.is_finite(before), is_kept)).as_py()
    else:
        is_changed = not array.equals(cast.cast(array.type))
    if is_changed:
        raise MisfitError(f"a value would change in {kind}")
    return cast


def may_move(found: Any, kind: Any, rules: Rules = EXACT) -> bool:
    """Whether the rules let values go from one type to the other, if they stay the same."""
    start, end = family(found), family(kind)
    if (start, end) == ("decimal", "floating") and found.scale == 0:
        start = "integer"  # Those past 64 bits are held as decimals.
    return start == end or (start, end) in rules.moves


def family(kind: Any) -> str:
    if getattr(kind, "tz", None):
        return "instant"  # which is not a reading of a wall clock
    for name, members in _FAMILIES.items():
        if any(getattr(pa.types, f"is_{member}")(kind) for member in members):
            return name
    return str(kind)


def without_view(kind: Any) -> Any:
    if pa.types.is_string_view(kind):
        return pa.large_string()
    return pa.large_binary() if pa.types.is_binary_view(kind) else kind
