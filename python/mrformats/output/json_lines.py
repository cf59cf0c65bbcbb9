"""Writing JSON Lines. The core encodes the common types, and the others become those here."""

import json
from collections import deque
from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import partial
from typing import Any
from uuid import UUID

from .._optional import is_instance
from ..source.columns import fields_of
from ..source.protocol import Source
from .arrow import OpenedStream, arrow_batches, arrow_rows
from .json_text import json_fields, json_fields_of, with_json_parsed
from .rows import RowWriter, rows_of

_loads = json.JSONDecoder(parse_float=Decimal).decode  # A float would drop digits.


class JsonWriter(RowWriter):
    def _write_rows(self, records: Iterable[Any]) -> None:
        self._files.parts.write_all(records)

    def _write_objects(self, source: Source, records: Iterable[Any]) -> None:
        rows = rows_of(source, records)
        if fields := json_fields_of(source):
            rows = map(partial(with_json_parsed, fields=fields, loads=_loads), rows)
        self._write_records(rows)

    def _write_table(self, stream: Any) -> None:
        parts, opened = self._files.parts, OpenedStream(stream)
        if parts.write_arrow(opened.capsule):
            return
        batches = arrow_batches(opened)
        names, opened = batches.schema.names[self._has_names :], OpenedStream(batches)
        if parts.write_arrow(opened.capsule, is_from_pyarrow=True):
            return
        if len(set(names)) < len(names):
            raise ValueError(f"two columns have one name, among {names}")
        fields = json_fields(batches.schema)

        def row_of(values: Iterable[Any]) -> Any:
            row = dict(zip(names, values, strict=True))
            return with_json_parsed(row, fields, _loads) if fields else row

        rows = arrow_rows(opened)  # Unions and extension types go through Python objects.
        if self._has_names:
            parts.write_all((name, row_of(row)) for name, *row in rows)
        else:
            parts.write_all(map(row_of, rows))


def simplified(value: Any) -> Any:
    """`value` as one of JSON's own types, or as the `bytes` of a number. Items are left alone."""
    if isinstance(value, date | time):
        return None if value != value else _iso(value)  # pandas' NaT is a datetime.
    if is_instance(value, "numpy", "generic") or is_instance(value, "numpy", "ndarray"):
        return _from_numpy(value)
    if isinstance(value, Enum):
        return value.value if not isinstance(value.value, bytes) else simplified(value.value)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, float):
        return float(value)
    if isinstance(value, int | Decimal):
        number = Decimal(value)  # `str` refuses an int of thousands of digits.
        return (
            str(number).encode()
            if number.is_finite()
            else float("nan" if number.is_nan() else number)
        )
    if (fields := fields_of(value)) is not None:
        return _with_text_keys(fields)
    if isinstance(value, list | tuple | deque | range):
        return list(value)
    if isinstance(value, timedelta):
        return _duration(
            value // timedelta(microseconds=1) * 1000 + getattr(value, "nanoseconds", 0)
        )
    if isinstance(value, UUID):
        return str(value)
    if is_instance(value, "pandas.api.typing", "NAType"):
        return None
    kind = "bytes" if isinstance(value, bytes) else f"a {type(value).__name__}"
    raise TypeError(f"JSON cannot hold {kind}")


def _iso(value: date | time) -> str:
    """An instant is in UTC, as it is when it comes in an Arrow column."""
    if isinstance(value, datetime) and value.utcoffset():
        try:
            value = value.astimezone(UTC)
        except OverflowError:
            raise ValueError("the date is out of range in UTC") from None
    return value.isoformat()


def _from_numpy(value: Any) -> Any:
    kind = value.dtype.kind
    if value.ndim:
        # `tolist` would make bare integers of times, and tuples of records.
        return list(value) if kind in "MmV" else value.tolist()
    if kind in "Mm":
        item = value.item()
        if not isinstance(item, int):
            return item
        if kind == "M":
            return str(value).removesuffix(".000000000")
        if not value.dtype.name.endswith("[ns]"):
            raise TypeError(f"JSON cannot hold a {value.dtype.name}")
        return _duration(item)
    if value.dtype.names:
        return {name: value[name] for name in value.dtype.names}
    item = value.tolist()
    if isinstance(item, bytes) or type(item) is type(value):
        raise TypeError(f"JSON cannot hold a NumPy {value.dtype.name}")
    return item


def _duration(nanoseconds: int) -> str:
    seconds, rest = divmod(abs(nanoseconds), 10**9)
    fraction = f".{rest:09}".removesuffix("000") if rest else ""
    return f"{'-' * (nanoseconds < 0)}PT{seconds}{fraction}S"


def _with_text_keys(fields: Mapping[Any, Any]) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for key, item in fields.items():
        name = key if type(key) is str else _key_text(key)
        if name in named:
            raise ValueError(f"two keys would both be written as {name!r}")
        named[name] = item
    return named


def _key_text(key: Any) -> str:
    if key is None or isinstance(key, bool):
        return "null" if key is None else str(key).lower()
    if type(key) in (str, float):
        return str(key)
    simple = simplified(key)
    if isinstance(simple, list | dict):
        raise TypeError(f"a key in JSON cannot be a {type(key).__name__}")
    return simple.decode() if isinstance(simple, bytes) else _key_text(simple)
