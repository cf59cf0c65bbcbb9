"""Sources over live tables. Rows come and go, so a reader's position is a row, not a count."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, Protocol

from .._native import Tally
from .batch import Batch, ListBatch
from .parted import PartedSource
from .parts import Cursor, Part, weight_of
from .protocol import KEY_VALUE


class KeyRange(Protocol):
    """A split of a table."""

    def mark(self, record: Any, count: int) -> Any:
        """A JSON-safe position just after `record`, the `count`th read from this split."""

    def resumed(self, mark: Any) -> KeyRange:
        """The rest of the split."""

    def cell_count(self) -> int:
        """Into how many near equal cells it can be cut."""

    def cells(self, numbers: range) -> KeyRange: ...


class KeyedSource(PartedSource):
    """Its splits are `KeyRange`s, planned once: on first use, or on pickling."""

    _planned: list[Any] | None = None

    @abstractmethod
    def plan(self) -> list[Any]: ...

    @abstractmethod
    def record_batch(self, records: Sequence[Any]) -> Any:
        """The records as a `pyarrow.RecordBatch`."""

    def splits(self) -> list[Any]:
        if self._planned is None:
            self._planned = self.plan()
        return list(self._planned)

    def with_splits(self, splits: Iterable[Any]) -> KeyedSource:
        other = copy(self)
        other._planned = list(splits)
        return other

    def __getstate__(self) -> dict[str, Any]:
        self.splits()  # Copies that planned apart could disagree.
        return vars(self)

    def holds_locks(self) -> bool:
        return True

    def part(self, split: Any) -> Part:
        return _KeyedPart(split, weight_of(split))

    def batch_of(self, records: list[Any]) -> Batch:
        return _KeyedBatch(records, self)


class _KeyedBatch(ListBatch):
    def __init__(self, records: list[Any], source: KeyedSource) -> None:
        super().__init__(records, KEY_VALUE)
        self._source = source

    def __arrow_c_array__(self, requested_schema: object = None) -> Any:
        return self._source.record_batch(self._records).__arrow_c_array__(requested_schema)


@dataclass(frozen=True)
class _KeyedPart(Part):
    split: KeyRange
    weight: int

    def splits(self) -> list[Any]:
        return [self.split]

    def open(self, source: Any, position: Any) -> Cursor:
        split = self.split if position is None else self.split.resumed(position)
        return _KeyedCursor(split, source.records(split), position)

    def after(self, position: Any) -> Sequence[Part]:
        return [self._narrowed(self.split.resumed(position))]

    def cell_count(self, wanted: int) -> int:
        return self.split.cell_count()

    def cells(self, numbers: range, count: int) -> Sequence[Part]:
        return [self._narrowed(self.split.cells(numbers))] if numbers else []

    def _narrowed(self, split: KeyRange) -> Part:
        return _KeyedPart(split, self.weight * split.cell_count() // self.split.cell_count())


class _KeyedCursor(Cursor):
    def __init__(self, split: KeyRange, records: Iterable[Any], start: Any) -> None:
        self.reader, self._split, self._start = records, split, start
        self.records = self._read = Tally(records)

    def position(self) -> Any:
        read = self._read
        return self._split.mark(read.last, read.count) if read.count else self._start

    @property
    def progress(self) -> float:
        count, expected = self._read.count, weight_of(self._split)
        return count / max(expected, count + 1) if expected > 1 else 0.0
