"""PostgreSQL's type codes, and the values that COPY's text would garble or refuse for them."""

import json

from .rows import Converter

INTEGER_CODES = (20, 21, 23)
TEXT_CODES = (25, 1042, 1043)  # text, char and varchar
JSON_CODES = (114, 3802)
CONVERTED_CODES = (*INTEGER_CODES, *TEXT_CODES, *JSON_CODES)


def _whole(number: float) -> int | float:
    """pandas makes floats of any integer column that has a NULL."""
    return int(number) if number.is_integer() else number


def converter_for(code: int, kind: type) -> Converter | None:
    """What values of a class need, if anything, in a column of one of the `CONVERTED_CODES`."""
    if code in INTEGER_CODES:
        return _whole if issubclass(kind, float) else None
    if issubclass(kind, bytes | bytearray | memoryview):
        return lambda data: str(data, "utf-8")
    return json.dumps if code in JSON_CODES and not issubclass(kind, str | None) else None
