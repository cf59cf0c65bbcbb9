"""Some rows of one file, and a cursor over them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, chain
from typing import Any

from ..._native import FileSplit, Tally
from ...errors import DecodeError
from ..parts import Cursor, Part
from .batch import ArrowBatch
from .decoder import Decoder, Skipped
from .file import ParquetFile, RowGroup, rows_in

_OBJECTS_AT_ONCE = 1024


@dataclass(frozen=True)
class RowSplit:
    """Some `rows` of a split, by their numbers in the file. They lie in about these bytes."""

    split: FileSplit
    rows: range
    start: int = field(compare=False)
    length: int = field(compare=False)

    @property
    def path(self) -> str:
        return self.split.path


@dataclass(frozen=True)
class FilePart(Part):
    """The `rows` of a file, or by default all those of `split`, which `planned` cover."""

    decoder: Decoder
    split: FileSplit
    planned: Sequence[FileSplit]
    weight: int
    rows: range | None = None

    def rows_of(self, file: ParquetFile) -> range:
        return file.rows_in(self.split) if self.rows is None else self.rows

    @cached_property
    def _groups(self) -> list[RowGroup]:
        with self.decoder.open(self.split) as file:
            return file.groups

    @cached_property
    def _shares(self) -> list[RowGroup]:
        """As much of each row group as is in this part."""
        return _within(self._groups, self.rows or rows_in(self._groups, self.split))

    def narrowed(self, rows: range) -> list[FilePart]:
        if not (groups := _within(self._shares, rows)):
            return []
        rows = range(groups[0].rows.start, groups[-1].rows.stop)
        part = replace(self, rows=rows, weight=sum(group.size for group in groups))
        vars(part)["_groups"] = self._groups  # so that the footer is read once
        return [part]

    def splits(self) -> list[Any]:
        if self.rows is None:
            return list(self.planned)
        splits: list[Any] = []
        for split in self.planned:
            own = rows_in(self._groups, split)
            if groups := _within(self._shares, own):
                rows = range(groups[0].rows.start, groups[-1].rows.stop)
                start = max(groups[0].middle - groups[0].size // 2, 0)
                length = sum(group.size for group in groups)
                splits.append(split if rows == own else RowSplit(split, rows, start, length))
        return splits

    def open(self, source: Any, position: int | None) -> Cursor:
        return _RowCursor(source.decoder, self, position)

    def after(self, position: int) -> Sequence[Part]:
        return self.narrowed(range(_checked(position), self._groups[-1].rows.stop))

    def cell_count(self, wanted: int) -> int:
        # What follows a fault is skipped, which only a reader from the file's start can know.
        return 1 if self.decoder.skips_files else wanted

    def cells(self, numbers: range, count: int) -> Sequence[Part]:
        """The row groups whose middles lie in those cells."""
        if not numbers:
            return []
        sizes = [max(group.size, 1) for group in self._shares]
        total = sum(sizes)
        chosen = [
            group.rows
            for group, size, end in zip(self._shares, sizes, accumulate(sizes), strict=True)
            if (2 * end - size) * count // (2 * total) in numbers
        ]
        return self.narrowed(range(chosen[0].start, chosen[-1].stop)) if chosen else []


def _within(groups: list[RowGroup], rows: range) -> list[RowGroup]:
    cut = []
    for group in groups:
        if kept := range(max(group.rows.start, rows.start), min(group.rows.stop, rows.stop)):
            cut.append(RowGroup(kept, group.middle, group.size * len(kept) // len(group.rows)))
    return cut


def _checked(position: object) -> int:
    if not isinstance(position, int) or position < 0:
        raise ValueError("the state is damaged: it holds no row's number")
    return position


class _RowCursor(Cursor):
    """Its position is the number of the next row, so a resume decodes one row group in vain."""

    def __init__(self, decoder: Decoder, part: FilePart, position: int | None) -> None:
        self._start = 0 if position is None else _checked(position)
        self._rows, self._skipped, self._path = range(0), Skipped(), part.split.path
        self.reader = decoder.read(part.split, self._rows_of(part), self._skipped)
        self._current: ArrowBatch | None = None
        self._objects: list[Any] = []
        self.records = self._given = Tally(chain.from_iterable(self._lists()))
        self.batch = self._next_batch

    def _rows_of(self, part: FilePart) -> Callable[[ParquetFile], range]:
        def rest(file: ParquetFile) -> range:
            self._rows = part.rows_of(file)
            return range(max(self._rows.start, self._start), self._rows.stop)

        return rest

    def position(self) -> int | None:
        last = self._given.last
        return max(self._start, last[-2] + 1 if last else 0) or None

    def location(self) -> tuple[str | None, int | None]:
        return self._path, (self.position() or 1) - 1

    def identity(self) -> Any:
        return self.location()

    def _upcoming(self, most: int | None) -> ArrowBatch | None:
        batch = self._current
        if not (rest := batch and batch.between(self.position() or 0, self._rows.stop)):
            rest = self._current = next(self.reader, None)
        return rest and rest.cut(0, most)

    def _lists(self) -> Iterator[list[Any]]:
        while batch := self._upcoming(_OBJECTS_AT_ONCE):
            try:
                self._objects = list(batch)
            except DecodeError as error:  # The rows before it come first.
                if not (before := batch.between(0, error.offset or 0)):
                    raise
                self._objects = list(before)
            yield self._objects

    def _next_batch(self, size: int | None) -> ArrowBatch | None:
        self._objects.clear()  # Those not yet given are in the batch.
        if batch := self._upcoming(size):
            self._start = batch.offsets[-1] + 1
        return batch

    @property
    def progress(self) -> float:
        return max((self.position() or 0) - self._rows.start, 0) / max(len(self._rows), 1)

    @property
    def skipped(self) -> int:
        return self._skipped.count
