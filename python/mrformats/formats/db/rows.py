"""The types of rows, and the named tuples that they are read as."""

import json
from collections import namedtuple
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

Columns = tuple[str, ...]
Rows = Sequence[Sequence[Any]]
Converter = Callable[[Any], Any]


class Row(tuple[Any, ...]):
    """A named tuple that pickles, though its class is made at run time.

    `_columns` holds the true names; a field whose name Python forbids is `_` and its position.
    """

    __slots__ = ()
    _columns: tuple[str, ...]
    _json: tuple[int, ...]  # the places of the values that were parsed as JSON

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (self._columns, self._json, tuple(self))

    def _as_stored(self) -> Row:
        """With JSON strings quoted again, since a `str` for a JSON column is taken to be JSON."""
        if not any(isinstance(self[at], str) for at in self._json):
            return self
        values = (
            json.dumps(value) if at in self._json and isinstance(value, str) else value
            for at, value in enumerate(self)
        )
        return tuple.__new__(type(self), values)


@lru_cache(maxsize=256)
def row_class(columns: tuple[str, ...], parsed: tuple[int, ...]) -> type[Row]:
    fields = namedtuple("Row", columns, rename=True)  # type: ignore[misc]
    return type("Row", (fields, Row), {"__slots__": (), "_columns": columns, "_json": parsed})


def _rebuild(columns: tuple[str, ...], parsed: tuple[int, ...], values: tuple[Any, ...]) -> Row:
    return tuple.__new__(row_class(columns, parsed), values)
