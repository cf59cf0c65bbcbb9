"""Shares, resumes and random access, for any source that can list its parts."""

import operator
from abc import abstractmethod
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from os import PathLike
from typing import Any

from . import row_tables
from .batch import Batch
from .fingerprint import digest
from .index import SplitIndex
from .parts import Part, PartialSplit, SplitPart, weight_of
from .protocol import RecordReader, Source
from .reader import PartsReader
from .state import Origin, Share, check_complete, check_part
from .tables import sliced

# Parts that can be cut are dealt in cells this many times smaller than a share.
_CELLS_PER_SHARE = 32
_SAMPLED_ROWS = 4096


class PartedSource(Source):
    """A subclass defines `splits`, `records` and `fingerprint`, and inherits the rest."""

    share: Share = ()

    @abstractmethod
    def records(self, split: Any) -> Iterable[Any]:
        """The bare records of one split."""

    @property
    def has_rows(self) -> bool:  # type: ignore[override]
        return row_tables.are_rows(self.columns)

    def part(self, split: Any) -> Part:
        """A source that can seek within a split, or cut one, has a kind of part of its own."""
        return SplitPart.of(split)

    def parts(self) -> Sequence[Part]:
        return list(map(self.part, self.splits()))

    def origin(self) -> Origin:
        return Origin(self)

    def open(self, split: Any) -> RecordReader:
        part = SplitPart.of(split) if isinstance(split, PartialSplit) else self.part(split)
        return PartsReader(Origin(self, split), [part])

    def reader(self) -> RecordReader:
        return PartsReader(self.origin(), self.parts(), self.share)

    def weight(self) -> int:
        return sum(map(weight_of, self.splits()))

    def count(self) -> int:
        source = self.origin().source
        return sum(part.count(source) for part in self.parts())

    def schema(self) -> Any:
        if self.has_rows and "_schema" not in vars(self):
            with self.reader() as reader:
                sample = row_tables.tables_of(islice(reader, _SAMPLED_ROWS), self.columns)
                self._schema = row_tables.widened((it.schema for it in sample), self.columns)
        return super().schema()

    def arrow(self, split: Any) -> Iterator[Any]:
        return self._arrow_of_rows(split) if self.has_rows else super().arrow(split)

    def _arrow_of_rows(self, split: Any) -> Iterator[Any]:
        with self.open(split) as reader:
            for table in row_tables.tables_of(reader, self.columns):
                for rows in table.to_batches():
                    try:
                        yield row_tables.conformed(rows, self.schema(), self.columns)
                    except TypeError as error:
                        raise TypeError(f"in {split!r:.300}, {error}") from None

    def table(self) -> Any:
        if not self.has_rows:
            return super().table()
        source = self.origin().source
        tables = [table for part in self.parts() for table in part.row_tables(source)]
        return row_tables.concatenated(tables or [self.schema().empty_table()], self.columns)

    def shard(self, index: int, count: int) -> PartedSource:
        index, count = operator.index(index), operator.index(count)
        if not 0 <= index < count:
            raise ValueError(f"there is no share {index} of {count}: it must be 0 <= index < count")
        share = self.share if count == 1 else (*self.share, (index, count))
        return self._selection(self.origin(), list(_deal(self.parts(), index, count)), share)

    def remaining(self, states: Iterable[Mapping[str, Any]]) -> Source:
        if isinstance(states, Mapping):
            raise TypeError("remaining() takes a list of states, one for each share")
        origin = self.origin()
        saved = sorted(map(origin.parse, states), key=lambda state: state.share)
        check_complete([state.share for state in saved], self.share)
        whole, unread = self.parts(), []
        for state in saved:
            parts = list(whole)
            for index, count in state.share[len(self.share) :]:
                parts = list(_deal(parts, index, count))
            check_part(state, len(parts))
            del parts[: state.part]
            if parts and state.position is not None:
                parts[:1] = parts[0].after(state.position)
            unread += parts
        return self._selection(Origin(origin.source, digest(saved)), unread)

    def index(self, path: str | PathLike[str] | None) -> SplitIndex:
        return SplitIndex(self, path)

    def select(self, parts: Sequence[Part], history: Any) -> Source:
        """A source over `parts` of this one, which `history` tells from all others."""
        return self._selection(Origin(self, history), parts)

    def _selection(self, origin: Origin, parts: Sequence[Part], share: Share = ()) -> Selection:
        return Selection(origin, parts, share)

    def runs(self) -> Sequence[Source]:
        """Splits that continue each other in a file are one run."""
        runs: list[list[Part]] = []
        end = None
        for split in self.splits():
            path, start, length = (
                getattr(split, name, None) for name in ("path", "start", "length")
            )
            if (path, start) != end:
                runs.append([])
            runs[-1].append(SplitPart.of(split))
            end = (path, start + length) if path and start is not None and length else None
        return [self.select(parts, ("run", number)) for number, parts in enumerate(runs)]


class Selection(PartedSource):
    """Some parts of another source: a share, a range, or what is left after a stop."""

    def __init__(self, origin: Origin, parts: Sequence[Part], share: Share = ()) -> None:
        self._origin, self._parts, self.share = origin, parts, share
        self.whole = whole = origin.source
        self.parents, self.columns = [whole], whole.columns

    def origin(self) -> Origin:
        return self._origin

    def parts(self) -> Sequence[Part]:
        return self._parts

    def splits(self) -> list[Any]:
        return [split for part in self._parts for split in part.splits()]

    def open(self, split: Any) -> RecordReader:
        return self.whole.open(split)

    def records(self, split: Any) -> Iterable[Any]:
        return self.whole.open(split)

    def fingerprint(self, version: int) -> str:
        return digest(self._origin.digest(version), self.share)

    def over(self, whole: Source) -> Selection:
        """The same parts of `whole`, which is this selection's whole with paths."""
        parts = [part.with_path() for part in self._parts]
        return self._selection(Origin(whole, self._origin.history), parts, self.share)

    def for_tasks(self, keys: bool = True) -> Source:
        return self._selection(Origin(self.whole.for_tasks(keys)), [])

    def for_actions(self) -> Source:
        return self._selection(Origin(self.whole.for_actions()), [])

    def pieces(self, split: Any) -> Iterator[Any]:
        return self.whole.pieces(split)

    def tables(self, split: Any) -> Iterator[Any]:
        if isinstance(split, PartialSplit):
            return sliced(self.whole.tables(split.split), split.start, split.stop)
        return self.whole.tables(split)

    def schema(self) -> Any:
        return self.whole.schema()

    def pair_schema(self) -> Any:
        return self.whole.pair_schema()

    def arrow(self, split: Any) -> Iterator[Any]:
        if isinstance(split, PartialSplit):
            return sliced(self.whole.arrow(split.split), split.start, split.stop)
        return self.whole.arrow(split)

    def batch_of(self, records: list[Any]) -> Batch:
        return self.whole.batch_of(records)


def _deal(parts: Sequence[Part], index: int, count: int) -> Iterator[Part]:
    """The cells whose middles lie in share `index` of the total weight."""
    weights = [max(part.weight, 1) for part in parts]
    total, start = sum(weights), 0
    for part, weight in zip(parts, weights, strict=True):
        cells = part.cell_count(-(-_CELLS_PER_SHARE * count * weight // total))

        def owner(cell: int, start: int = start, weight: int = weight, cells: int = cells) -> int:
            return (2 * cells * start + (2 * cell + 1) * weight) * count // (2 * cells * total)

        first, end = (bisect_left(range(cells), share, key=owner) for share in (index, index + 1))
        yield from [part] if end - first == cells else part.cells(range(first, end), cells)
        start += weight
