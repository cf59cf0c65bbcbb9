"""Records by number: what every index has, and the one that counts each split's records."""

import errno
import json
import operator
import os
from abc import abstractmethod
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, groupby
from os import PathLike
from typing import Any
lazy import tempfile

from ..errors import InputChangedError
from .fingerprint import VERSION, digest
from .parts import SplitPart, discard
from .protocol import Source

_REVERSED_AT_ONCE = 65536
_MAGIC = b"mrformats split counts\n"


class RecordIndex(Sequence[Any]):
    """A format's records by number. `take` is the fast way to fetch many."""

    _source: Source

    @abstractmethod
    def take(self, indices: Iterable[int]) -> list[Any]:
        """The records with these numbers, in the order given."""

    @abstractmethod
    def _range(self, start: int, stop: int) -> Source:
        """A source of the records numbered from `start` up to `stop`."""

    def __repr__(self) -> str:
        return f"<index of {len(self)} records>"

    def __getitem__(self, at: Any) -> Any:
        return self.take(range(len(self))[at]) if isinstance(at, slice) else self.take([at])[0]

    def __getitems__(self, indices: Iterable[int]) -> list[Any]:
        """How PyTorch's DataLoader asks for a whole batch."""
        return self.take(indices)

    def __iter__(self) -> Iterator[Any]:
        return self._source.reader()

    def __reversed__(self) -> Iterator[Any]:
        for end in range(len(self), 0, -_REVERSED_AT_ONCE):
            yield from reversed(self[max(end - _REVERSED_AT_ONCE, 0) : end])

    def index(self, value: Any, start: int = 0, stop: int | None = None) -> int:
        """The number of the first record that equals `value`, found by reading forward."""
        numbers = range(len(self))[start:stop]
        with self._range(numbers.start, max(numbers.start, numbers.stop)).reader() as records:
            return numbers.start + operator.indexOf(records, value)


class SplitIndex(RecordIndex):
    """A look-up reads forward within a split, and each split at most once."""

    def __init__(self, source: Any, path: str | PathLike[str] | None) -> None:
        self._source, self._select = source, source.select
        self._splits = source.splits()
        counts = self._count() if path is None else self._saved_counts(path)
        self._starts = [0, *accumulate(counts)]

    def _count(self) -> list[int]:
        counts = []
        for split in self._splits:
            with self._source.open(split) as reader:
                counts.append(sum(1 for _ in reader))
        return counts

    def _saved_counts(self, path: str | PathLike[str]) -> list[int]:
        fingerprint = self._source.fingerprint(VERSION)

        def stored(counts: list[int]) -> bytes:
            contents = {"version": 1, "counts": counts, "check": digest(fingerprint, counts)}
            return json.dumps(contents).encode()

        path = os.path.abspath(os.path.expanduser(path))
        saved = _read(path)
        try:
            counts: list[int] = json.loads(saved)["counts"]
        except ValueError, KeyError, TypeError:
            counts = []
        # Where a change could go unseen, as in a database, saved counts are never trusted.
        if saved != stored(counts) or not self._source.is_tracked():
            counts = self._count()
            _write(path, stored(counts))
        return counts

    def __len__(self) -> int:
        return self._starts[-1]

    def take(self, indices: Iterable[int]) -> list[Any]:
        numbers = [self._number(index) for index in indices]
        found = {}
        for split, wanted in groupby(sorted(set(numbers)), self._split_of):
            upcoming = self._starts[split]
            with self._source.open(self._splits[split]) as reader:
                for number in wanted:
                    discard(reader, number - upcoming)
                    try:
                        found[number], upcoming = next(reader), number + 1
                    except StopIteration:
                        raise InputChangedError("the input shrank after it was indexed") from None
        return [found[number] for number in numbers]

    def _number(self, index: int) -> int:
        index = operator.index(index)
        if not -len(self) <= index < len(self):
            raise IndexError(f"there is no record {index} among {len(self)}")
        return index % len(self)

    def _split_of(self, number: int) -> int:
        return bisect_right(self._starts, number) - 1

    def _range(self, start: int, stop: int) -> Source:
        parts = []
        for split, first, end in zip(self._splits, self._starts, self._starts[1:], strict=False):
            low, high = max(start, first), min(stop, end)
            if low < high:
                part = SplitPart.of(split)
                base = part.start - first
                last = part.stop if high == end else base + high
                parts.append(replace(part, weight=high - low, start=base + low, stop=last))
        selected: Source = self._select(parts, ("records", start, stop))
        return selected


def _read(path: str) -> bytes:
    if not os.path.exists(path):
        return b""
    if os.path.isfile(path):
        with open(path, "rb") as file:
            if file.read(len(_MAGIC)) == _MAGIC:
                return file.read()
    raise FileExistsError(errno.EEXIST, "the path holds something other than this index", path)


def _write(path: str, contents: bytes) -> None:
    os.makedirs(folder := os.path.dirname(path), exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=folder) as staging:
        with open(draft := os.path.join(staging, "index"), "wb") as file:
            file.write(_MAGIC + contents)
        os.replace(draft, path)
