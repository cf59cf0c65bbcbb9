"""The pieces of a format that can be dealt out, opened at a position, and cut at one."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import compress, islice, repeat
from operator import length_hint
from typing import Any

from ..errors import InputChangedError
from ..input import Batch, InputFormat


class Cursor(ABC):
    """An open part."""

    records: Iterator[Any]
    has_batches = False  # whether `batch` is a faster way than `records`
    reader: Any  # what is read underneath, which may have `close`, `progress` and `skipped`

    @abstractmethod
    def position(self) -> Any:
        """A JSON-safe mark just after the last record taken from `records`."""

    def batch(self, size: int | None) -> Batch | None:
        """The next records in bulk, or `None` at the end."""
        raise NotImplementedError

    @property
    def progress(self) -> float:
        return getattr(self.reader, "progress", 0.0)

    @property
    def skipped(self) -> int:
        return getattr(self.reader, "skipped", 0)

    def close(self) -> None:
        if hasattr(self.reader, "close"):
            self.reader.close()


class Part(ABC):
    """Consecutive records of a `source` format. A position of `None` is the start."""

    weight: int

    @abstractmethod
    def splits(self) -> list[Any]: ...

    @abstractmethod
    def open(self, source: InputFormat, position: Any) -> Cursor: ...

    @abstractmethod
    def after(self, position: Any) -> Sequence[Part]:
        """The records that follow a cursor's `position`."""

    def count(self, source: InputFormat) -> int:
        with closing(self.open(source, None)) as cursor:
            return sum(1 for _ in cursor.records)

    def cell_count(self, wanted: int) -> int:
        """Into how many equal cells the part agrees to be cut."""
        return 1

    def cells(self, numbers: range, count: int) -> Sequence[Part]:
        """Those with these `numbers`, of `count` cells."""
        return [self] * len(numbers)

    def with_path(self) -> Part:
        """The same records, of `source.with_path()`."""
        return self


@dataclass(frozen=True, order=True)
class PartialSplit:
    """The records of `split` numbered from `start` up to `stop` (`None`: to its end)."""

    split: Any
    start: int
    stop: int | None


@dataclass(frozen=True)
class SplitPart(Part):
    """A split, or some of it. Positions count records, so it resumes by reading forward."""

    split: Any
    weight: int
    start: int = 0
    stop: int | None = None

    @classmethod
    def of(cls, split: Any, weight: int) -> SplitPart:
        if isinstance(split, PartialSplit):
            return cls(split.split, weight, split.start, split.stop)
        return cls(split, weight)

    def splits(self) -> list[Any]:
        whole = (self.start, self.stop) == (0, None)
        return [self.split if whole else PartialSplit(self.split, self.start, self.stop)]

    def open(self, source: InputFormat, position: int | None) -> Cursor:
        start = self.start if position is None else position
        return CountingCursor(source._split_records(self.split), start, self.stop)

    def after(self, position: int) -> Sequence[Part]:
        return [replace(self, start=position)]


class CountingCursor(Cursor):
    def __init__(self, reader: Any, start: int, stop: int | None) -> None:
        self.reader = reader
        records = iter(reader)
        discard(records, start)
        if stop is not None:
            records = islice(records, stop - start)
        # `compress` takes a ticket for each record, which counts them with no Python code run.
        self._tickets = repeat(True, sys.maxsize - start)
        self.records = compress(records, self._tickets)

    def position(self) -> int:
        return sys.maxsize - length_hint(self._tickets)


def discard(records: Iterator[Any], count: int) -> None:
    """Reads past records that an earlier reader found."""
    if count and not list(islice(records, count - 1, count)):
        raise InputChangedError("the input has changed: a split has lost some of its records")
