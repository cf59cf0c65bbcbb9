"""A format over some of another's records: a share, a range, or what is left after a stop."""

from __future__ import annotations

import operator
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from ..input import Batch, InputFormat, RecordReader
from .fingerprint import digest
from .parts import Part, PartialSplit, SplitPart
from .reader import PartsReader
from .state import Share, State, check_complete, describe

# Parts that can be cut are dealt in cells this many times smaller than a share.
_CELLS_PER_SHARE = 32


class Selection(InputFormat):
    """Some `parts` of `source`: the `share` of a whole that `history` tells from all others."""

    def __init__(
        self, source: InputFormat, parts: Sequence[Part], history: Any = None, share: Share = ()
    ) -> None:
        self.source = source
        self.parts = parts
        self.history = history
        self.share = share

    @classmethod
    def whole(cls, source: InputFormat) -> Selection:
        return cls(source, source._parts())

    def __repr__(self) -> str:
        return f"<{describe(self.share) if self.share else 'part'} of {self.source!r}>"

    @cached_property
    def origin(self) -> str:
        return digest(self.source, self.history)

    def get_splits(self) -> list[Any]:
        return [split for part in self.parts for split in part.splits()]

    def create_record_reader(self, split: Any) -> RecordReader:
        return self.source._open_split(split)

    def __iter__(self) -> RecordReader:
        return PartsReader(self)

    def count(self) -> int:
        return sum(part.count(self.source) for part in self.parts)

    def with_path(self) -> InputFormat:
        parts = [part.with_path() for part in self.parts]
        return Selection(self.source.with_path(), parts, self.history, self.share)

    def shard(self, index: int, count: int) -> Selection:
        index, count = operator.index(index), operator.index(count)
        if not 0 <= index < count:
            raise ValueError(f"there is no share {index} of {count}: it must be 0 <= index < count")
        if count == 1:
            return self
        parts = list(_deal(self.parts, index, count))
        return Selection(self.source, parts, self.history, (*self.share, (index, count)))

    def remaining(self, states: Iterable[Mapping[str, Any]]) -> InputFormat:
        if isinstance(states, Mapping):
            raise TypeError("remaining() takes a list of states, one for each share")
        saved = sorted(map(self.parse, states), key=lambda state: state.share)
        check_complete([state.share for state in saved], self.share)
        unread: list[Part] = []
        for state in saved:
            share = self
            for index, count in state.share[len(self.share) :]:
                share = share.shard(index, count)
            share.check_part(state)
            parts = list(share.parts[state.part :])
            if parts and state.position is not None:
                parts[:1] = parts[0].after(state.position)
            unread += parts
        return Selection(self.source, unread, digest(saved))

    def parse(self, state: Mapping[str, Any]) -> State:
        return State.from_dict(state, self.origin)

    def check_part(self, state: State) -> None:
        if not 0 <= state.part <= len(self.parts):
            raise ValueError("the state is damaged: it points outside the input")

    def _columns(self) -> tuple[str, ...]:
        return self.source._columns()

    def _arrow_schema(self) -> Any:
        return self.source._arrow_schema()

    def _pair_schema(self) -> Any:
        return self.source._pair_schema()

    def _split_arrow(self, split: Any) -> Iterator[Any]:
        if not isinstance(split, PartialSplit):
            return self.source._split_arrow(split)
        from .arrow import sliced

        return sliced(self.source._split_arrow(split.split), split.start, split.stop)

    def _batch_of(self, records: list[Any]) -> Batch:
        return self.source._batch_of(records)

    def _for_tasks(self) -> InputFormat:
        return Selection(self.source._for_tasks(), [])

    def _fingerprint(self) -> str:
        return digest(self.origin, self.share)

    def _inner_formats(self) -> Sequence[InputFormat]:
        return [self.source]

    def _split_weight(self, split: Any) -> int:
        return self.source._split_weight(split.split if isinstance(split, PartialSplit) else split)


def by_file(fmt: InputFormat) -> list[InputFormat]:
    """A format for each split, but one for all those that continue each other in a file."""
    runs: list[list[Part]] = []
    end = None
    for split in fmt.get_splits():
        path, start, length = (getattr(split, name, None) for name in ("path", "start", "length"))
        if (path, start) != end:
            runs.append([])
        runs[-1].append(SplitPart.of(split, fmt._split_weight(split)))
        end = (path, start + length) if path and start is not None and length else None
    return [Selection(fmt, parts, ("run", number)) for number, parts in enumerate(runs)]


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
