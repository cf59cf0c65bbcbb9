"""The verbs that bring records together. Each is one sort by key, or two."""

import operator
import os
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from .._native import MapSide, ReduceSide, SpillFile
from ..source.exchange import ALL_KEYS, Block, InProcess, Shuffle, ShuffleSplit, Summary, feeder
from ..source.fingerprint import digest
from ..source.parts import Part, PartialSplit, SplitPart, weight_of
from ..source.protocol import KEY_VALUE, RecordReader, Source
from ..source.spills import clear_dead_spills
from ..source.tasks import Task, plan_tasks, task_count
from .anything import HoldsAnything, tables_of
from .pickling import ValueLoader, ValuePickler
from .steps import Step, Steps, add_place

# For each of a task's table of keys, its buffer to sort, and its merges' buffers.
BUFFER_BYTES = 64 << 20
_SAMPLED_KEYS = 1 << 17
_SAMPLED_BY_A_TASK = 64, 2048

_JOINS = ("inner", "left", "outer")
_SECOND_SORTS = ("input_order", "permuted")
_KEEPING_RECORDS = ("sort", "first_of_each", "numbered", *_SECOND_SORTS)


class Shuffled(HoldsAnything, Shuffle):
    """`verb` is as the core names it. The splits are ranges of keys, in order."""

    def __init__(self, verb: str, *parents: Source, function: Any = None, seed: int = 0) -> None:
        self.parents, self.name = parents, os.urandom(16).hex()
        self._steps, self.needs_one_order = Steps((Step(verb, function, (seed,)),)), verb == "sort"
        self._like = parents[0] if verb in _KEEPING_RECORDS else None
        self.columns = self._like.columns if self._like else KEY_VALUE

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_stager"}

    @cached_property
    def _stager(self) -> InProcess:
        clear_dead_spills()
        return InProcess()

    @cached_property
    def _tasks(self) -> list[list[Task]]:
        """Each parent's."""
        return list(map(plan_tasks, self.parents))

    @cached_property
    def _weight(self) -> int:
        return sum(parent.weight() for parent in self.parents)

    @cached_property
    def _split_count(self) -> int:
        return max(map(task_count, self.parents))

    def map_tasks(self) -> list[Task]:
        return [task for tasks in self._tasks for task in tasks]

    def map_side(self, parents: Sequence[Source]) -> Callable[..., tuple[Summary, list[Block]]]:
        least, most = _SAMPLED_BY_A_TASK
        sample_size = min(max(_SAMPLED_KEYS // len(self.map_tasks()), least), most)
        return _Mapper(self._steps, parents, len(self._tasks[0]), sample_size, BUFFER_BYTES)

    def splits(self) -> list[Any]:
        return [split for [split] in self.cut(self._split_count)]

    def cut(self, count: int) -> list[Sequence[Any]]:
        whole = ShuffleSplit(0, ALL_KEYS, self._weight, self.name)
        return [[_narrowed(whole, range(number, number + 1), count)] for number in range(count)]

    def weight(self) -> int:
        return self._weight

    def part(self, split: Any) -> Part:
        return _RangePart.of(split)

    def reader(self) -> RecordReader:
        """Each loop maps afresh, into files that go when its reader does."""
        return HoldsAnything.reader(copy(self))

    def records(self, split: ShuffleSplit) -> ReduceSide:
        return self.reduce_side(self.fed(split))

    def fed(self, split: ShuffleSplit) -> ShuffleSplit:
        """If no job has run the map side for `split`, this process does, once for all splits."""
        if split.deliveries is None:
            task = [replace(split, shuffle=self.name)]
            [split] = feeder(self._stager.feeding([self], [task]))(task, 0)
        return split

    def reduce_side(self, split: ShuffleSplit) -> ReduceSide:
        [(verb, function, _)], deliveries = self._steps.steps, split.deliveries or ()
        sides: list[list[Any]] = [[], []]
        for delivery in deliveries:
            sides[delivery.block.task >= len(self._tasks[0])].append(delivery.block.run)
        borders = deliveries[0].borders if deliveries else (b"", None)
        return ReduceSide(
            verb, function, sides, borders, ValueLoader(_classes(split)), BUFFER_BYTES
        )

    def pieces(self, split: Any) -> Iterator[Any]:
        is_whole = not isinstance(split, PartialSplit)
        return iter([self.records(split)]) if is_whole else super().pieces(split)

    def fingerprint(self, version: int) -> str:
        # The tasks decide which keys are sampled, and so where the splits are cut.
        tasks = [list(map(weight_of, task)) for task in self.map_tasks()]
        return digest("shuffle", self.parents, self._steps, tasks, version=version)

    def holds_verbs(self) -> bool:
        return True

    def is_tracked(self) -> bool:
        return self._steps.steps[0].function is None and super().is_tracked()

    def runs(self) -> Sequence[Source]:
        return [self]

    def with_path(self) -> Source:
        if self.columns[0] == "path":
            return self
        raise TypeError("a shuffle mixes the files' records: call with_path() before it")

    def tables(self, split: Any) -> Iterator[Any]:
        batch_of = self._like.batch_of if self._like else None
        return (table for piece in self.pieces(split) for table in tables_of(piece, batch_of))

    def batch_of(self, records: list[Any]) -> Any:
        return self._like.batch_of(records) if self._like else super().batch_of(records)

    def empty_schema(self) -> Any:
        if isinstance(self._like, HoldsAnything):
            return self._like.empty_schema()
        return self._like.schema() if self._like else super().empty_schema()


def _classes(split: ShuffleSplit) -> dict[bytes, bytes]:
    return {name: it for got in split.deliveries or () for name, it in got.block.classes.items()}


def _narrowed(split: ShuffleSplit, cells: range, count: int) -> ShuffleSplit:
    start, stop = (
        split.start + (split.stop - split.start) * at // count for at in (cells.start, cells.stop)
    )
    return replace(split, start=start, stop=stop, length=-(-split.length * len(cells) // count))


class _RangePart(SplitPart):
    """A range of keys can be cut anywhere, until it has been read from."""

    def cell_count(self, wanted: int) -> int:
        is_whole = (self.start, self.stop) == (0, None)
        return min(wanted, self.split.stop - self.split.start) if is_whole else 1

    def cells(self, numbers: range, count: int) -> Sequence[Part]:
        return [self.of(_narrowed(self.split, numbers, count))] if numbers else []


@dataclass(frozen=True)
class _Mapper:
    steps: Steps
    parents: Sequence[Any]
    left_tasks: int
    sample_size: int
    memory: int

    def __call__(self, task: Task, number: int, file: SpillFile) -> tuple[Summary, list[Block]]:
        [(verb, function, (seed,))], pickler = self.steps.steps, ValuePickler()
        parent = self.parents[number >= self.left_tasks]
        side = MapSide(verb, function, number, file, pickler, self.memory, self.sample_size)
        for split in task:
            if verb in _SECOND_SORTS:
                split = parent.fed(split)
                firsts = {it.block.task: it.first for it in split.deliveries}
                side.add_sorted(parent.reduce_side(split), seed, firsts)
                pickler.classes |= _classes(split)
                continue
            for piece in parent.pieces(split):
                records = piece.to_pylist() if hasattr(piece, "__arrow_c_stream__") else piece
                side.add_records(records, partial(add_place, piece))
        count, sample, runs = side.finish()
        blocks = [Block(number, at, (file, *run), pickler.classes) for at, run in enumerate(runs)]
        return Summary(count, sample), blocks


def reduce_by_key(source: Source, function: Callable[[Any, Any], Any]) -> Source:
    if not callable(function):
        raise TypeError(f"reduce_by_key takes a function, not {function!r:.80}")
    return Shuffled("reduce", source, function=function)


def distinct(source: Source, key: Callable[[Any], Any] | None) -> Source:
    if key is not None and not callable(key):
        raise TypeError(f"distinct takes a function as its key, not {key!r:.80}")
    return Shuffled("input_order", Shuffled("first_of_each", source, function=key))


def shuffle(source: Source, seed: int) -> Source:
    """Records are numbered first, so that the permutation does not depend on the splits."""
    seed = int(digest(operator.index(seed))[:16], 16)
    return Shuffled("permuted", Shuffled("numbered", source), seed=seed)


def join(left: Source, right: Source, how: str) -> Source:
    if how not in _JOINS:
        raise ValueError(f"how must be one of {_JOINS}, not {how!r:.80}")
    return Shuffled(how, left, right)
