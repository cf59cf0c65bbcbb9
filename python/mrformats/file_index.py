"""Random access to the records of files."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from . import _native
from .files import FileInputFormat

_REVERSED_AT_ONCE = 65536


class FileIndex(Sequence[Any]):
    """A format's records by number. A saved index is read in place, so processes share it."""

    def __init__(self, fmt: FileInputFormat, native: _native.RecordIndex) -> None:
        self._format = fmt
        self._native = native

    def __repr__(self) -> str:
        return f"<index of {len(self)} records of {self._format!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        if self._native.path is None:
            return _from_bytes, (self._format, self._native.to_bytes())
        return FileInputFormat.index, (self._format, self._native.path)

    def __len__(self) -> int:
        return len(self._native)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._format)

    def __reversed__(self) -> Iterator[Any]:
        for end in range(len(self), 0, -_REVERSED_AT_ONCE):
            yield from reversed(self[max(end - _REVERSED_AT_ONCE, 0) : end])

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, slice):
            return self._native.take(range(len(self))[at])
        return self._native.get(at)

    def index(self, value: Any, start: int = 0, stop: int | None = None) -> int:
        """The number of the first record that equals `value`, found by reading forward."""
        numbers = range(len(self))[start:stop]
        with iter(self._range(numbers.start, max(numbers.start, numbers.stop))) as records:
            return numbers.start + operator.indexOf(records, value)

    def take(self, indices: Iterable[int]) -> list[Any]:
        """The records with these numbers, in the order given. They are read in parallel."""
        return self._native.take(indices)

    # PyTorch's DataLoader asks for a whole batch through this.
    __getitems__ = take

    def _range(self, start: int, stop: int) -> FileInputFormat:
        """A format over the records numbered from `start` up to `stop`."""
        return self._native.range(start, stop)


def _from_bytes(fmt: FileInputFormat, saved: bytes) -> FileIndex:
    return FileIndex(fmt, _native.RecordIndex.from_bytes(fmt, saved))
