"""A seeded order over the whole input, in flat memory and linear time.

An epoch's order is a permutation of all the input's blocks of records. A worker reads its stretch
of that order a window at a time, and permutes each window. Where a lookup is cheap, a block is one
record, and the result is a uniform permutation.
"""

from collections.abc import Iterable, Iterator, Mapping
from hashlib import blake2b
from itertools import chain
from typing import Any

import numpy

from ..source.parts import CountingCursor, Cursor
from ..source.protocol import Source
from ..source.reader import PartsReader
from ..source.state import Origin
from ..verbs.per_record import without_last_maps
from .lookup import Lookup

WINDOW_BYTES = 32 << 20
WINDOW_RECORDS = 1 << 18
MAX_BLOCKS = 1 << 20
# How many bytes may be decoded for each one that is used.
MAX_OVERHEAD = 8


class Shuffle:
    """The records by number, and the sizes of block and window that suit them."""

    def __init__(self, source: Source) -> None:
        self.source = source
        # Maps run on what is fetched, so that a random one differs from epoch to epoch.
        stored, self.maps = without_last_maps(source)
        self.lookup = lookup = Lookup(stored, max_seek_cost=WINDOW_BYTES // 4)
        record_size = max(lookup.size // max(len(self), 1), 1)
        self.window = max(min(WINDOW_BYTES // record_size, WINDOW_RECORDS), 1)
        self.block = max(-(-len(self) // MAX_BLOCKS), 1)
        if len(self) > MAX_OVERHEAD * self.window:
            self.block = max(self.block, lookup.seek_cost // MAX_OVERHEAD // record_size)

    def __len__(self) -> int:
        return len(self.lookup.records)


class _Order:
    """The records at `positions` of the order that `seed` gives. A position is a count of them."""

    weight = 1

    def __init__(self, shuffle: Shuffle, seed: tuple[int, int], positions: range) -> None:
        self._shuffle, self._seed, self.positions = shuffle, seed, positions
        self._records = shuffle.lookup.renewed()
        self._blocks = _permutation(-(-len(shuffle) // shuffle.block), seed)
        # Windows are equal, since a short last one would be less well mixed.
        windows = max(-(-len(positions) // shuffle.window), 1)
        self._window = max(-(-len(positions) // windows), 1)
        self.sizes = [len(shuffle), shuffle.block, self._window]

    def open(self, source: Source, position: int | None) -> Cursor:
        return CountingCursor(chain.from_iterable(self._windows(position or 0)), position or 0)

    def _windows(self, handed: int) -> Iterator[Iterable[Any]]:
        for start in range(handed - handed % self._window, len(self.positions), self._window):
            window = self.positions[start : start + self._window]
            order = _permutation(len(window), (*self._seed, window.start))[max(handed - start, 0) :]
            records = self._records.take(self._record_numbers(window.start + order).tolist())
            maps = self._shuffle.maps
            yield maps.chain(records) if maps.steps else records

    def _record_numbers(self, positions: Any) -> Any:
        total, block = len(self._shuffle), self._shuffle.block
        positions = positions % total
        # The input's last block may be short, and lies anywhere in the order.
        missing = -total % block
        gap = (int(self._blocks.argmax()) + 1) * block - missing
        positions += missing * (positions >= gap)
        return self._blocks[positions // block] * block + positions % block


class ShuffledReader(PartsReader):
    def __init__(self, shuffle: Shuffle, seed: tuple[int, int], positions: range) -> None:
        self._order = _Order(shuffle, seed, positions)
        super().__init__(Origin(shuffle.source), [self._order])

    def state_dict(self) -> dict[str, Any]:
        is_over, handed = self._in_turn(self._place)
        total = len(self._order.positions)
        return {"handed": total if is_over else handed or 0, "sizes": self._order.sizes}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        order = self._order
        if state["sizes"] != order.sizes or not 0 <= state["handed"] <= len(order.positions):
            raise ValueError("the state is damaged, or the input has changed since it was saved")
        self._move(0, state["handed"])


def _permutation(length: int, seed: tuple[int, ...]) -> Any:
    # Unlike `Generator`, `RandomState` gives the same stream in every release, as a resume needs.
    key = numpy.frombuffer(blake2b(repr(seed).encode()).digest(), "<u4")
    return numpy.random.RandomState(key).permutation(length).astype(numpy.int64, copy=False)
