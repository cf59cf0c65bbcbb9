"""Python rows as Arrow columns, with no value lost or changed.

pyarrow's own conversions drop unknown fields, take `True` for 1.0, and cut a datetime to a date.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from itertools import accumulate, chain
from typing import Any

from .._optional import LazyModule, is_instance
from .fitting import MisfitError, family, in_field

pa = LazyModule("pyarrow", "arrow")

_MOST_DIGITS = 38  # of a decimal that Spark, Polars and DuckDB read
_ATOMS = frozenset(
    [type(None), str, bytes, bool, int, float, date, datetime, time, timedelta, Decimal]
)
_PLAIN = _ATOMS | {dict, list}


class _Positional(tuple[Any, ...]):
    """A tuple whose items may differ in type. It becomes a struct, and other tuples lists."""

    __slots__ = ()


def positional(value: Any) -> Any:
    """Marks the tuples in one half of a pair, such as a join's `(left, right)`."""
    if not isinstance(value, tuple) or not value:
        return value
    if type(value) is not tuple and (fields := fields_of(value)) is not None:
        return {name: positional(item) for name, item in fields.items()}
    return _Positional(map(positional, value))


def struct_names(width: int) -> list[str]:
    """Spark's names for the items of a tuple."""
    return [f"_{number + 1}" for number in range(width)]


def fields_of(value: Any) -> Mapping[Any, Any] | None:
    """The fields of a mapping, a dataclass or a named tuple. Anything else has none."""
    if isinstance(value, Mapping):
        return value
    if isinstance(value, tuple):
        is_from_spark = is_instance(value, "pyspark.sql", "Row")
        names = getattr(value, "__fields__" if is_from_spark else "_fields", None)
        if names is not None and len(set(names)) < len(names):
            raise ValueError(f"two fields have one name, among {list(names)}")
        return None if names is None else dict(zip(names, value, strict=True))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return None


def snapshot(value: Any) -> Any:
    """A copy in plain types, which stays the same if its maker reuses a dict or an array."""
    if type(value) is list:
        return value.copy() if _ATOMS.issuperset(map(type, value)) else list(map(snapshot, value))
    if type(value) in _ATOMS:
        return value
    if type(value) is _Positional:
        return _Positional(map(snapshot, value))
    if (fields := value if type(value) is dict else fields_of(value)) is not None:
        return {key: it if type(it) in _ATOMS else snapshot(it) for key, it in fields.items()}
    if isinstance(value, list | tuple):
        return snapshot(list(value))
    if is_instance(value, "numpy", "ndarray"):
        if value.ndim == 1 and value.dtype.kind in "biuf" and not hasattr(value, "mask"):
            return value.copy()
        return snapshot(list(value) if value.ndim else value[()])
    if isinstance(value, Enum):
        return snapshot(value.value)
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    is_missing = (
        is_instance(value, "pandas.api.typing", "NAType")
        or is_instance(value, "pandas.api.typing", "NaTType")
        or is_instance(value, "numpy.ma.core", "MaskedConstant")
    )
    return None if is_missing else value


def table_of(rows: Sequence[Mapping[Any, Any]], schema: Any = None) -> Any:
    """Rows as a table of their own types. `schema`, if any, only settles what is in doubt."""
    return pa.Table.from_struct_array(_structs(rows, None if schema is None else pa.struct(schema)))


def column_of(values: list[Any], name: str) -> Any:
    """The keys of some pairs, or their values."""
    if any(issubclass(kind, tuple) for kind in set(map(type, values))):
        values = list(map(positional, values))
    with in_field(name):
        return _array(values, None)


def _array(values: list[Any], wanted: Any) -> Any:
    kinds = set(map(type, values))
    if not _PLAIN.issuperset(kinds):
        values = _plain(values, wanted)
        kinds = set(map(type, values))
    if wanted is not None and pa.types.is_map(wanted):
        values = [_as_map(snapshot(it)) if type(it) is list else it for it in values]
        kinds = set(map(type, values))
    kinds.discard(type(None))
    families = set(map(_family, kinds))
    if families == {"int", "float"}:
        families = {"float"}
    if len(families) > 1 and families != {"int", "Decimal"}:
        raise MisfitError(f"it mixes {' and '.join(sorted(families))} values")
    if not kinds:
        return pa.nulls(len(values))
    if families == {"dict"}:
        is_map = pa.types.is_map(wanted) if wanted is not None else not _has_text_keys(values)
        return _maps(values, wanted) if is_map else _structs(values, wanted)
    if families == {"list"}:
        return _lists(values, wanted)
    return _scalars(values, kinds, families)


def _plain(values: list[Any], wanted: Any) -> list[Any]:
    tuples = [value for value in values if type(value) is _Positional]
    if not tuples or (wanted is not None and family(wanted) == "list"):
        return [snapshot(list(it) if type(it) is _Positional else it) for it in values]
    names = struct_names(len(tuples[0]))
    if any(len(it) != len(names) for it in tuples):
        raise MisfitError("it mixes tuples of different lengths; make them lists")
    return [
        dict(zip(names, it, strict=True)) if type(it) is _Positional else snapshot(it)
        for it in values
    ]


def _as_map(pairs: list[Any]) -> Any:
    """pyarrow gives a map as a list of pairs. Any other list is left to be judged as one."""
    if not all(type(pair) is list and len(pair) == 2 and type(pair[0]) in _ATOMS for pair in pairs):
        return pairs
    if len(found := dict(pairs)) < len(pairs):
        raise MisfitError("a map has one key twice")
    return found


def _family(kind: type) -> str:
    name = kind.__name__
    if kind.__module__ == "numpy":
        starts = {"int": "int", "uint": "int", "float": "float", "bool": "bool", "ndarray": "list"}
        name = next((family for start, family in starts.items() if name.startswith(start)), name)
    bases = (bool, int, float, str, bytes, datetime, date, time, timedelta, Decimal)
    return next((base.__name__ for base in bases if issubclass(kind, base)), name)


def _scalars(values: list[Any], kinds: set[type], families: set[str]) -> Any:
    present = (value for value in values if value is not None)
    if families & {"set", "frozenset"}:
        raise MisfitError("a set has no order; make it a list")
    if families == {"time"} and any(value.tzinfo for value in present):
        raise MisfitError("Arrow has no time of day with a zone")
    if families & {"datetime", "timedelta"}:
        return _times(values, kinds)
    if len(kinds) > 1 and families <= {"int", "float"}:  # NumPy's widths, among others
        values = [it.item() if hasattr(it, "item") else it for it in values]
    try:
        array = pa.array(values)
    except OverflowError:
        if families != {"int"}:
            raise
        array = pa.array(values, pa.decimal128(_MOST_DIGITS))
    if pa.types.is_decimal128(array.type):  # Leaves room for larger numbers in later rows.
        return array.cast(pa.decimal128(_MOST_DIGITS, array.type.scale))
    return array


def _times(values: list[Any], kinds: set[type]) -> Any:
    present = [value for value in values if value is not None]
    if len({getattr(value, "tzinfo", None) is None for value in present}) > 1:
        raise MisfitError("it mixes times with and without a zone")
    array = pa.array(values)
    is_instant = pa.types.is_timestamp(array.type)
    finest = "nanosecond" if is_instant else "nanoseconds"
    if kinds - _ATOMS and any(getattr(value, finest, 0) for value in present):  # pandas' have them
        return pa.array(
            values, pa.timestamp("ns", array.type.tz) if is_instant else pa.duration("ns")
        )
    return array


def _has_text_keys(values: list[Any]) -> bool:
    return all(isinstance(key, str) for key in set(chain.from_iterable(filter(None, values))))


def _absent(values: Sequence[Any]) -> Any:
    return pa.array([value is None for value in values], pa.bool_())


def _offsets(values: list[Any]) -> Any:
    lengths = (0 if value is None else len(value) for value in values)
    return pa.array(accumulate(lengths, initial=0), pa.int32())


def _structs(values: Sequence[Any], wanted: Any) -> Any:
    names = list(dict.fromkeys(chain.from_iterable(filter(None, values))))
    if not all(isinstance(name, str) for name in names):
        raise MisfitError(f"the names of fields must be text, and these are {names!r:.80}")
    if not names:
        return pa.array([None if value is None else {} for value in values], pa.struct([]))
    types = (
        {it.name: it.type for it in wanted}
        if wanted is not None and pa.types.is_struct(wanted)
        else {}
    )
    rows, columns = [value or {} for value in values], []
    for name in names:
        with in_field(name):
            columns.append(_array([row.get(name) for row in rows], types.get(name)))
    return pa.StructArray.from_arrays(columns, names, mask=_absent(values))


def _lists(values: list[Any], wanted: Any) -> Any:
    present = [value for value in values if value is not None]
    widths = {getattr(value, "dtype", None) for value in present}
    if len(widths) == 1 and hasattr(present[0], "dtype"):
        return pa.array(values)
    items = _array(list(chain.from_iterable(present)), getattr(wanted, "value_type", None))
    return pa.ListArray.from_arrays(_offsets(values), items, mask=_absent(values))


def _maps(values: list[Any], wanted: Any) -> Any:
    present: list[Mapping[Any, Any]] = list(filter(None, values))
    keys = _array([key for it in present for key in it], None)
    items = _array(
        [item for it in present for item in it.values()], getattr(wanted, "item_type", None)
    )
    if keys.null_count:
        raise MisfitError("a key cannot be None")
    keys = keys if len(keys) else pa.array([], wanted.key_type)
    return pa.MapArray.from_arrays(_offsets(values), keys, items, mask=_absent(values))
