"""Our splits and committers on Dask, which does the scheduling and moves the data."""

import os
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import batched, chain
from operator import getitem
from typing import Any

from .._optional import LazyModule
from ..output.base import Output, run_task
from ..source.exchange import Feed, Feeding, Route, Work
from ..source.protocol import Source
from ..source.sending import dumps
from ..source.tasks import Task
from .calls import Packed
from .engine import Cluster

bag = LazyModule("dask.bag", "dask")
graphs = LazyModule("dask.highlevelgraph", "dask")
spec = LazyModule("dask.task_spec", "dask")

_COMBINED_AT_ONCE = 16


class Dask(Cluster):
    def __init__(self, client: Any) -> None:
        super().__init__()
        self._client = client
        self.graph: dict[Any, Any] = {}

    def write(self, job: Output, records: Any) -> None:
        keys = enumerate(records.__dask_keys__())
        writes = [(partial(_write, job, task), spec.TaskRef(key)) for task, key in keys]
        _bag("write", writes, {}, records).compute()

    def map(self, work: Work, tasks: Sequence[Any], feeding: Feeding | None = None) -> list[Any]:
        keys = [result.key for result in self._attempts(partial(_pickled, work), tasks, feeding)]
        return list(map(pickle.loads, self._client.get(self.graph, keys)))

    def hold(self, work: Work, tasks: Sequence[Any], feeding: Feeding | None) -> list[Any]:
        return self._attempts(partial(_listed, work), tasks, feeding)

    def _attempts(self, work: Work, tasks: Sequence[Any], feeding: Feeding | None) -> list[Any]:
        # Dask refuses a graph whose pickle varies, as that of a script's class does.
        work, fed = Packed(work), enumerate(self.fed(tasks, feeding))
        return [self._add("task", partial(_attempt, work, number), task) for number, task in fed]

    def _add(self, verb: str, function: Any, *arguments: Any) -> Any:
        """A reference to the result of a new task in the graph."""
        key = f"mrformats-{verb}-{os.urandom(16).hex()}"
        self.graph[key] = spec.Task(key, function, *arguments)
        return spec.TaskRef(key)

    def fed(self, tasks: Sequence[Any], feeding: Feeding | None) -> list[Any]:
        """For each task, a call that gives it, to be made within the one that uses it."""
        feeds, receive = feeding or ([], lambda task, blocks: task)
        receive = Packed(receive)
        routed = [self._routed(feed, len(tasks)) for feed in feeds]
        return [
            spec.Task(
                None, partial(_received, receive, dumps(task)), *chain(*(it[at] for it in routed))
            )
            for at, task in enumerate(tasks)
        ]

    def _routed(self, feed: Feed, tasks: int) -> list[list[Any]]:
        """For each task, references to lists of what it gets."""
        held = feed.held if feed.needs_summaries else ()
        summaries = [self._add("summary", getitem, it, 0) for it in held]
        route = self._add("borders", Packed(partial(_route, feed.router)), *summaries)
        cuts = [self._add("cut", _cut, it, route, tasks) for it in feed.held]
        pieces = ([self._add("piece", getitem, it, at) for it in cuts] for at in range(tasks))
        return [self._combined(it, feed.combine) for it in pieces]

    def _combined(self, pieces: list[Any], combine: Any) -> list[Any]:
        while combine and len(pieces) > _COMBINED_AT_ONCE:  # until one task can hold them
            groups = batched(pieces, _COMBINED_AT_ONCE, strict=False)
            pieces = [
                self._add("combine", Packed(partial(_combine, combine)), *it) for it in groups
            ]
        return pieces


def to_bag(source: Source) -> Any:
    # A failed task's traceback keeps its reader open, and an open cursor holds its table's locks.
    read = Packed(partial(_read_all if source.holds_locks() else _Partition, source.for_tasks()))
    engine, tasks = Dask(None), [[split] for split in source.splits()]
    fed = engine.fed(tasks, engine.feeding([source], tasks))
    # Dask drops the call to `list` where a partition has one consumer, and so streams it.
    reads: list[tuple[Any, ...]] = [(list, spec.Task(None, read, task)) for task in fed]
    return _bag("read", reads or [(list, ())], engine.graph)


def _bag(verb: str, calls: list[tuple[Any, ...]], graph: dict[Any, Any], *sources: Any) -> Any:
    """A Bag with a partition for each `(function, *arguments)`, which may refer to `graph`."""
    name = f"mrformats-{verb}-{os.urandom(16).hex()}"
    layer = graph | {(name, at): spec.Task((name, at), *call) for at, call in enumerate(calls)}
    return bag.Bag(graphs.HighLevelGraph.from_collections(name, layer, sources), name, len(calls))


def _new_attempt() -> int:
    """Dask does not number a task's attempts."""
    return int.from_bytes(os.urandom(4), "big") >> 1


def _attempt(work: Work, number: int, task: Any) -> Any:
    return work(task, number, _new_attempt())


def _pickled(work: Work, *arguments: Any) -> bytes:
    return dumps(work(*arguments))


def _listed(work: Work, *arguments: Any) -> tuple[Any, list[Any]]:
    summary, blocks = work(*arguments)
    return summary, list(blocks)


def _route(router: Callable[[list[Any]], Route], *summaries: Any) -> Route:
    return router(list(summaries))


def _cut(held: tuple[Any, list[Any]], route: Route, tasks: int) -> list[list[Any]]:
    return [[piece for block in held[1] for piece in route(block, at)] for at in range(tasks)]


def _combine(combine: Callable[[Iterable[Any]], Any], *pieces: list[Any]) -> list[Any]:
    return [combine(chain(*pieces))]


def _received(receive: Any, task: bytes, *pieces: list[Any]) -> Any:
    return receive(pickle.loads(task), chain(*pieces))


def _write(job: Output, task: int, records: Iterable[Any]) -> list[Any]:
    run_task(job, task, [records], _new_attempt())
    return []


def _read_all(source: Source, task: Task) -> list[Any]:
    with source.open(*task) as reader:
        return list(reader)


class _Partition:
    """One split's records, read as they are used.

    Dask may hand one partition to a function twice, as in `zip(bag, bag)`, so each loop reads
    afresh. Functions also treat partitions as lists or as iterators, so both work.
    """

    def __init__(self, source: Source, task: Task) -> None:
        self._source, [self._split] = source, task
        self._held: list[Any] | None = None
        self._cursor: Iterator[Any] | None = None

    def __iter__(self) -> Iterator[Any]:
        return self._cursor or chain.from_iterable(self._records())

    def __next__(self) -> Any:
        self._cursor = iter(self)
        return next(self._cursor)

    def __len__(self) -> int:
        return len(self._all())

    def __getitem__(self, index: Any) -> Any:
        return self._all()[index]

    def _all(self) -> list[Any]:
        if self._held is None:
            self._held = list(chain.from_iterable(self._records()))
        return self._held

    def _records(self) -> Iterator[Iterable[Any]]:
        """Decides at the first record, because `list` asks for the length after the iterator."""
        if self._held is not None:
            yield self._held
        else:
            with self._source.open(self._split) as reader:
                yield reader
