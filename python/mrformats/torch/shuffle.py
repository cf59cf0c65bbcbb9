"""A seeded order over the whole input, in flat memory and linear time.

An epoch's order is a permutation of all the input's blocks of records. A worker reads its stretch
of that order a window at a time, and permutes each window. Where a lookup is cheap, a block is one
record, and the result is a uniform permutation.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from hashlib import blake2b
from operator import length_hint
from typing import Any

import numpy

from ..generic.batch import checked_size, chunks
from ..input import Batch, InputFormat, RecordReader
from .lookup import Lookup

WINDOW_BYTES = 32 << 20
WINDOW_RECORDS = 1 << 18
MAX_BLOCKS = 1 << 20
# How many bytes may be decoded for each one that is used.
MAX_OVERHEAD = 8


class Shuffle:
    """The records by number, and the sizes of block and window that suit them."""

    def __init__(self, fmt: InputFormat) -> None:
        self.format = fmt
        self.lookup = lookup = Lookup(fmt, max_seek_cost=WINDOW_BYTES // 4)
        record_size = max(lookup.size // max(len(self), 1), 1)
        self.window = max(min(WINDOW_BYTES // record_size, WINDOW_RECORDS), 1)
        self.block = max(-(-len(self) // MAX_BLOCKS), 1)
        if len(self) > MAX_OVERHEAD * self.window:
            self.block = max(self.block, lookup.seek_cost // MAX_OVERHEAD // record_size)

    def __len__(self) -> int:
        return len(self.lookup.records)


class ShuffledReader(RecordReader):
    """The records at `positions` of the order that `seed` gives. Its state is a count."""

    def __init__(self, shuffle: Shuffle, seed: tuple[int, int], positions: range) -> None:
        self._shuffle, self._seed, self._positions = shuffle, seed, positions
        self._records = shuffle.lookup.renewed()
        self._blocks = _permutation(-(-len(shuffle) // shuffle.block), seed)
        # Windows are equal, since a short last one would be less well mixed.
        windows = max(-(-len(positions) // shuffle.window), 1)
        self._window = max(-(-len(positions) // windows), 1)
        self._fetched = 0
        self._ready: Iterator[Any] = iter(())

    def __next__(self) -> Any:
        for record in self._ready:
            return record
        if self._fetched < len(self._positions):
            self._fetch_window()
        return next(self._ready)

    def _fetch_window(self) -> None:
        handed = self._fetched % self._window
        window = self._positions[self._fetched - handed :][: self._window]
        positions = window.start + _permutation(len(window), (*self._seed, window.start))[handed:]
        records = self._records.take(self._record_numbers(positions).tolist())
        self._ready = iter(records)
        self._fetched += len(records)

    def _record_numbers(self, positions: Any) -> Any:
        total, block = len(self._shuffle), self._shuffle.block
        positions = positions % total
        # The input's last block may be short, and lies anywhere in the order.
        missing = -total % block
        gap = (int(self._blocks.argmax()) + 1) * block - missing
        positions += missing * (positions >= gap)
        return self._blocks[positions // block] * block + positions % block

    def batches(self, batch_size: int | None = None) -> Iterator[Batch]:
        return map(self._shuffle.format._batch_of, chunks(self, checked_size(batch_size)))

    def state_dict(self) -> dict[str, Any]:
        return {"handed": self._fetched - length_hint(self._ready), "sizes": self._sizes()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if state["sizes"] != self._sizes() or not 0 <= state["handed"] <= len(self._positions):
            raise ValueError("the state is damaged, or the input has changed since it was saved")
        self._fetched = state["handed"]

    def _sizes(self) -> list[int]:
        return [len(self._shuffle), self._shuffle.block, self._window]


def _permutation(length: int, seed: tuple[int, ...]) -> Any:
    # Unlike `Generator`, `RandomState` gives the same stream in every release, as a resume needs.
    key = numpy.frombuffer(blake2b(repr(seed).encode()).digest(), "<u4")
    return numpy.random.RandomState(key).permutation(length).astype(numpy.int64, copy=False)
