"""PostgreSQL's type codes, and the values that COPY's text would garble or refuse for them."""

from __future__ import annotations

import json
from collections.abc import Callable

from .rows import Converter

INTEGER_CODES = (20, 21, 23)
TEXT_CODES = (25, 1042, 1043)  # text, char and varchar
JSON_CODES = (114, 3802)


def _whole(number: float) -> int | float:
    """pandas makes floats of any integer column that has a NULL."""
    return int(number) if number.is_integer() else number


def _for_integers(kind: type) -> Converter | None:
    return _whole if issubclass(kind, float) else None


def _for_text(kind: type) -> Converter | None:
    is_bytes = issubclass(kind, bytes | bytearray | memoryview)
    return (lambda data: str(data, "utf-8")) if is_bytes else None


def _for_json(kind: type) -> Converter | None:
    return None if issubclass(kind, str | None) else _for_text(kind) or json.dumps


# For a column's code: the converter, if any, that values of a class need.
CONVERTERS: dict[int, Callable[[type], Converter | None]] = {
    **dict.fromkeys(INTEGER_CODES, _for_integers),
    **dict.fromkeys(TEXT_CODES, _for_text),
    **dict.fromkeys(JSON_CODES, _for_json),
}
