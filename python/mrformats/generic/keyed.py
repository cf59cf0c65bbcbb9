"""Formats over live tables. Rows come and go, so a reader's place is a row, not a count."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from ..input import Batch, InputFormat, RecordReader
from .batch import ListBatch
from .parts import Cursor, Part
from .reader import PartsReader
from .selection import Selection


class KeyRange(Protocol):
    """A split of a table."""

    def mark(self, record: Any, count: int) -> Any:
        """A JSON-safe position just after `record`, the `count`th read from this split."""

    def resumed(self, mark: Any) -> KeyRange:
        """The rest of the split."""

    def cell_count(self) -> int:
        """Into how many near equal cells it can be cut."""

    def cells(self, numbers: range) -> KeyRange: ...


class KeyedFormat(InputFormat):
    """A subclass's splits are `KeyRange`s, and it defines `_split_records` and `_records_arrow`."""

    def create_record_reader(self, split: Any) -> RecordReader:
        return PartsReader(Selection(self, [self._part(split)], history=split))

    def _parts(self) -> Sequence[Part]:
        return list(map(self._part, self.get_splits()))

    def _part(self, split: Any) -> Part:
        return _KeyedPart(split, self._split_weight(split))

    def _reads_only_files(self) -> bool:
        return False

    def _records_arrow(self, records: Sequence[Any]) -> Any:
        """The records as a `pyarrow.RecordBatch`."""
        raise NotImplementedError

    def _batch_of(self, records: list[Any]) -> Batch:
        return _KeyedBatch(records, self)


class _KeyedBatch(ListBatch):
    def __init__(self, records: list[Any], source: KeyedFormat) -> None:
        super().__init__(records, ("key", "value"))
        self._source = source

    def __arrow_c_array__(self, requested_schema: object = None) -> Any:
        return self._source._records_arrow(self._records).__arrow_c_array__(requested_schema)


@dataclass(frozen=True)
class _KeyedPart(Part):
    split: KeyRange
    weight: int

    def splits(self) -> list[Any]:
        return [self.split]

    def open(self, source: InputFormat, position: Any) -> Cursor:
        split = self.split if position is None else self.split.resumed(position)
        return _KeyedCursor(split, source._split_records(split), position)

    def after(self, position: Any) -> Sequence[Part]:
        return [self._narrowed(self.split.resumed(position))]

    def cell_count(self, wanted: int) -> int:
        return self.split.cell_count()

    def cells(self, numbers: range, count: int) -> Sequence[Part]:
        return [self._narrowed(self.split.cells(numbers))] if numbers else []

    def _narrowed(self, split: KeyRange) -> Part:
        return _KeyedPart(split, self.weight * split.cell_count() // self.split.cell_count())


class _KeyedCursor(Cursor):
    def __init__(self, split: KeyRange, records: Any, start: Any) -> None:
        # Nothing refers back to the cursor, so one that is dropped lets go of its connection.
        self.reader = _Reading(records, getattr(split, "length", 0))
        self.records = self.reader.noting()
        self._split = split
        self._start = start

    def position(self) -> Any:
        seen = self.reader
        return self._split.mark(seen.last, seen.count) if seen.count else self._start


@dataclass
class _Reading:
    records: Generator[Any]
    expected: int
    count: int = 0
    last: Any = None

    def noting(self) -> Iterator[Any]:
        for record in self.records:
            self.count += 1
            self.last = record
            yield record

    @property
    def progress(self) -> float:
        return self.count / max(self.expected, self.count + 1) if self.expected > 1 else 0.0

    def close(self) -> None:
        self.records.close()
