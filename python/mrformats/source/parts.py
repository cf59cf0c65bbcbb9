"""The pieces of a source that can be dealt out, opened at a position, and cut at one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

from .._native import ReduceSide, Tally
from ..errors import InputChangedError
from .batch import Batch
from .fingerprint import digest
from .protocol import RecordReader
from .row_tables import tables_of


class Cursor(ABC):
    """An open part."""

    records: Iterator[Any]
    reader: Any = None  # what is read underneath, which may have `close`, `progress` and `skipped`
    # A faster way to the next records than `records`, if there is one. It gives `None` at the end.
    batch: Callable[[int | None], Batch | None] | None = None

    @abstractmethod
    def position(self) -> Any:
        """A JSON-safe mark just after the last record that `records` gave.

        A signal handler may ask at any instant, so only native iterators keep count.
        """

    def identity(self) -> Any:
        """Tells the last record from all others. By default, equal records count as one."""
        return digest(self.records.last)  # type: ignore[attr-defined]

    def location(self) -> tuple[str | None, int | None]:
        locate = getattr(self.reader, "_location", None)
        return locate() if locate else (None, None)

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
    """Consecutive records of a `source`. A position of `None` is the start."""

    weight: int

    @abstractmethod
    def splits(self) -> list[Any]: ...

    @abstractmethod
    def open(self, source: Any, position: Any) -> Cursor: ...

    @abstractmethod
    def after(self, position: Any) -> Sequence[Part]:
        """The records that follow a cursor's `position`."""

    def count(self, source: Any) -> int:
        with closing(self.open(source, None)) as cursor:
            return sum(1 for _ in cursor.records)

    def row_tables(self, source: Any) -> list[Any]:
        """The Arrow form of a part of rows, as tables that each have the types that they need."""
        with closing(self.open(source, None)) as cursor:
            return list(tables_of(cursor.records, source.columns))

    def cell_count(self, wanted: int) -> int:
        """Into how many equal cells the part agrees to be cut."""
        return 1

    def cells(self, numbers: range, count: int) -> Sequence[Part]:
        """Those with these `numbers`, of `count` cells."""
        return [self] * len(numbers)

    def with_path(self) -> Part:
        """The same records, each led by its path."""
        return self


@dataclass(frozen=True, order=True)
class PartialSplit:
    """The records of `split` numbered from `start` up to `stop` (`None`: to its end)."""

    split: Any
    start: int
    stop: int | None


def weight_of(split: Any) -> int:
    """The relative cost of reading a split."""
    if not hasattr(split, "length") and hasattr(split, "split"):
        return weight_of(split.split)
    length = getattr(split, "length", None)
    return length if isinstance(length, int) else 1


@dataclass(frozen=True)
class SplitPart(Part):
    """A split, or some of it. Positions count records, so it resumes by reading forward."""

    split: Any
    weight: int
    start: int = 0
    stop: int | None = None

    @classmethod
    def of(cls, split: Any) -> SplitPart:
        if isinstance(split, PartialSplit):
            return cls(split.split, weight_of(split), split.start, split.stop)
        return cls(split, weight_of(split))

    def splits(self) -> list[Any]:
        whole = (self.start, self.stop) == (0, None)
        return [self.split if whole else PartialSplit(self.split, self.start, self.stop)]

    def open(self, source: Any, position: int | None) -> Cursor:
        start = self.start if position is None else position
        records = iter(reader := source.records(self.split))
        discard(records, start)
        wanted = records if self.stop is None else islice(records, self.stop - start)
        return CountingCursor(wanted, start, reader, self.split)

    def after(self, position: int) -> Sequence[Part]:
        return [replace(self, start=position)]


class CountingCursor(Cursor):
    """Over `records`, of which the first has the number `start`."""

    def __init__(
        self, records: Iterable[Any], start: int = 0, reader: Any = None, split: Any = None
    ) -> None:
        self.records = self._tally = Tally(records)
        self._start, self.reader, self._split = start, reader, split

    @cached_property
    def _split_digest(self) -> str:
        return digest(self._split)

    def identity(self) -> Any:
        if isinstance(self.reader, Cursor):
            return self.reader.identity()
        if isinstance(self.reader, RecordReader | ReduceSide):
            return self.reader._identity()
        if hasattr(self._split, "start"):  # A range of a file, which another split size would move.
            return getattr(self._split, "path", None), super().identity()
        return self._split_digest, self.position()

    def location(self) -> tuple[str | None, int | None]:
        found = self.reader.location() if isinstance(self.reader, Cursor) else super().location()
        return found if found[0] else (getattr(self._split, "path", None), None)

    def position(self) -> int:
        return self._start + self._tally.count


def discard(records: Iterator[Any], count: int) -> None:
    """Reads past records that an earlier reader found."""
    if count and not list(islice(records, count - 1, count)):
        raise InputChangedError("the input has changed: a split has lost some of its records")
