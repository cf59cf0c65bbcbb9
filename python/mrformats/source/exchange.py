"""How the sorted runs of a shuffle's map tasks reach the tasks that read its splits.

Map tasks give blocks, which an engine *holds*, and summaries, which say where to cut the keys. The
engine then *routes* each block to the tasks that want some of it, and those *receive* it into their
splits. So a task reads a shuffle under any other sources, and none of those knows of it.
"""

import os
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

from .._native import SpillFile, check_one_order, cut_run
from .protocol import Source
from .tasks import Task

ALL_KEYS = 1 << 40

# A path, a `SpillFile` or the bytes themselves, and where there the run starts and ends.
type Run = tuple[Any, int, int]
# Is given a task, its number and its attempt's.
type Work = Callable[[Any, int, int], Any]
# From a block and a task's number, to what that task gets of it.
type Route = Callable[[Any, int], Iterable[Any]]


class Summary(NamedTuple):
    records: int
    sample: list[bytes]


class Block(NamedTuple):
    task: int
    number: int  # among its task's
    run: Run
    classes: dict[bytes, bytes]  # pickled, since its values need them


class Delivery(NamedTuple):
    block: Block
    split: int  # its number in the task that gets this
    borders: tuple[bytes, bytes | None]
    first: int  # how many records the tasks before the block's had


@dataclass(frozen=True, order=True)
class ShuffleSplit:
    """A shuffle's keys from `start` up to `stop`, out of `ALL_KEYS`."""

    start: int
    stop: int
    length: int
    shuffle: str = field(compare=False, repr=False)
    deliveries: Sequence[Delivery] | None = field(default=None, compare=False, repr=False)


class Shuffle(Source):
    """A source whose splits are `ShuffleSplit`s."""

    name: str  # the same in its copies
    needs_one_order = False

    @abstractmethod
    def map_tasks(self) -> list[Task]: ...

    @abstractmethod
    def map_side(
        self, parents: Sequence[Source]
    ) -> Callable[[Task, int, SpillFile], tuple[Summary, list[Block]]]:
        """What to do with each map task and its number. `parents` stand in for its own."""


class Feed(NamedTuple):
    """Blocks that an engine holds, and `router`, which gives their `Route`."""

    held: Any
    router: Callable[[list[Any]], Route]
    needs_summaries: bool = True  # If not, `router` may be given none.
    combine: Callable[[Iterable[Any]], Any] | None = None  # makes one of several that a task gets


class Feeding(NamedTuple):
    """What tasks are given first. `receive(task, blocks)` takes the place of each."""

    feeds: list[Feed]
    receive: Callable[[Any, Iterable[Any]], Any]


class Stager(ABC):
    """Runs the map sides that some tasks wait for, each once."""

    def __init__(self) -> None:
        self._held: dict[str, Any] = {}

    @abstractmethod
    def hold(self, work: Work, tasks: Sequence[Any], feeding: Feeding | None) -> Any:
        """The summary and the blocks that `work` gives for each task, in the engine's own form."""

    def sent(self, source: Source, tasks: int) -> Source:
        """`source` as so many tasks get it."""
        return source.for_actions()

    def spill_place(self) -> str | SpillFile | None:
        """A folder or a file that later tasks can read. With `None`, blocks hold their bytes."""
        return None

    def feeding(self, sources: Sequence[Source], tasks: Sequence[Task]) -> Feeding | None:
        """What `tasks` need of the shuffles among `sources`."""
        shuffles = {shuffle.name: shuffle for shuffle in nearest_shuffles(sources)}
        wanted: dict[str, dict[int, list[tuple[int, ShuffleSplit]]]] = defaultdict(dict)
        for number, task in enumerate(tasks if shuffles else ()):
            for at, split in enumerate(map(_shuffle_split, task)):
                if split and split.shuffle in shuffles:
                    wanted[split.shuffle].setdefault(number, []).append((at, split))
        feeds = [
            Feed(self._mapped(shuffles[name]), partial(_Router, it, shuffles[name].needs_one_order))
            for name, it in wanted.items()
        ]
        return Feeding(feeds, partial(_receive, set(wanted))) if feeds else None

    def _mapped(self, shuffle: Shuffle) -> Any:
        if shuffle.name not in self._held:
            tasks = shuffle.map_tasks()
            feeding = self.feeding(shuffle.parents, tasks)
            map_side = shuffle.map_side([self.sent(it, len(tasks)) for it in shuffle.parents])
            work = partial(_map_task, map_side, self.spill_place())
            self._held[shuffle.name] = self.hold(work, tasks, feeding)
        return self._held[shuffle.name]


class InProcess(Stager):
    """For readers outside any job. Its files have no names, and last as long as it does."""

    def hold(self, work: Work, tasks: Sequence[Any], feeding: Feeding | None) -> Any:
        fed = feeder(feeding)
        return [work(fed(task, number), number, 0) for number, task in enumerate(tasks)]

    def sent(self, source: Source, tasks: int) -> Source:
        return source

    def spill_place(self) -> SpillFile:
        return SpillFile()


def feeder(feeding: Feeding | None) -> Callable[[Any, int], Any]:
    """From a task and its number to the fed task, where blocks are held in a plain list."""
    if feeding is None:
        return _unfed
    routed = [
        (feed.router([it for it, _ in feed.held]), [it for _, blocks in feed.held for it in blocks])
        for feed in feeding.feeds
    ]
    return partial(_fed, routed, feeding.receive)


def _unfed(task: Any, number: int) -> Any:
    return task


def _fed(routed: list[tuple[Route, list[Any]]], receive: Any, task: Any, number: int) -> Any:
    pieces = (route(block, number) for route, blocks in routed for block in blocks)
    return receive(task, (piece for of_block in pieces for piece in of_block))


def nearest_shuffles(sources: Sequence[Source]) -> Iterator[Shuffle]:
    for source in sources:
        yield from [source] if isinstance(source, Shuffle) else nearest_shuffles(source.parents)


def _shuffle_split(split: Any) -> ShuffleSplit | None:
    """A source over another keeps that one's split as the field `split` of its own."""
    while "split" in getattr(split, "__dataclass_fields__", ()):
        split = split.split
    return split if isinstance(split, ShuffleSplit) else None


def _with_deliveries(split: Any, deliveries: list[Delivery]) -> Any:
    if isinstance(split, ShuffleSplit):
        return replace(split, deliveries=sorted(deliveries, key=lambda it: it.block[:2]))
    return replace(split, split=_with_deliveries(split.split, deliveries))


def _map_task(
    map_side: Any, place: str | SpillFile | None, task: Task, number: int, attempt: int
) -> tuple[Summary, Iterable[Block]]:
    path = os.path.join(place, os.urandom(8).hex()) if isinstance(place, str) else None
    summary, blocks = map_side(
        task, number, place if isinstance(place, SpillFile) else SpillFile(path)
    )
    if place is None:
        return summary, (_cut(block, b"", None) for block in blocks)
    return summary, [it._replace(run=(path or place, *it.run[1:])) for it in blocks]


def _cut(block: Block, low: bytes, high: bytes | None) -> Any:
    data = cut_run(block.run, low, high)
    return data and block._replace(run=(data, 0, len(data)))


class _Router:
    """A shuffle's `Route`. `wanted` has each task's splits of it, with their numbers there."""

    def __init__(
        self,
        wanted: dict[int, list[tuple[int, ShuffleSplit]]],
        needs_one_order: bool,
        summaries: list[Summary],
    ) -> None:
        keys = sorted({key for summary in summaries for key in summary.sample})
        if needs_one_order:
            check_one_order(keys)

        def border(at: int) -> Any:
            return None if at == ALL_KEYS else keys[at * len(keys) // ALL_KEYS] if at else b""

        self._firsts = list(accumulate((summary.records for summary in summaries), initial=0))
        self._borders = {
            task: [(at, (border(split.start), border(split.stop))) for at, split in splits]
            for task, splits in (wanted.items() if keys else ())
        }

    def __call__(self, block: Block, task: int) -> Iterator[Delivery]:
        for split, borders in self._borders.get(task, ()):
            if piece := _cut(block, *borders) if isinstance(block.run[0], bytes) else block:
                yield Delivery(piece, split, borders, self._firsts[block.task])


def _receive(shuffles: set[str], task: Task, deliveries: Iterable[Delivery]) -> Task:
    by_split: dict[int, list[Delivery]] = defaultdict(list)
    file = None
    for delivery in deliveries:
        if isinstance(place := delivery.block.run[0], bytes):
            file = file or SpillFile()
            block = delivery.block._replace(run=(file, *file.append(place)))
            delivery = delivery._replace(block=block)
        elif isinstance(place, str) and not by_split and not os.path.exists(place):
            return task  # An executor has sent it to another machine, where it must map for itself.
        by_split[delivery.split].append(delivery)
    return [
        _with_deliveries(split, by_split[at])
        if (inner := _shuffle_split(split)) and inner.shuffle in shuffles
        else split
        for at, split in enumerate(task)
    ]
