"""The named tuples that rows are read as."""

from __future__ import annotations

from collections import namedtuple
from functools import lru_cache
from typing import Any


class Row(tuple[Any, ...]):
    """A named tuple that pickles, though its class is made at run time.

    `_columns` holds the true names; a field whose name Python forbids is `_` and its position.
    """

    __slots__ = ()
    _columns: tuple[str, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (self._columns, tuple(self))


@lru_cache(maxsize=256)
def row_class(columns: tuple[str, ...]) -> type[Row]:
    fields = namedtuple("Row", columns, rename=True)  # type: ignore[misc]
    return type("Row", (fields, Row), {"__slots__": (), "_columns": columns})


def _rebuild(columns: tuple[str, ...], values: tuple[Any, ...]) -> Row:
    return tuple.__new__(row_class(columns), values)
