"""Our splits and committers on Dask, which does the scheduling and moves the data."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

from .._optional import LazyModule
from ..output.base import Output, run_task
from ..source.protocol import Source
from .engine import Cluster, MapReduce, Work

dask = LazyModule("dask", "dask")
bag = LazyModule("dask.bag", "dask")
graphs = LazyModule("dask.highlevelgraph", "dask")
spec = LazyModule("dask.task_spec", "dask")

_COMBINED_AT_ONCE = 16


class Dask(Cluster):
    def __init__(self, client: Any) -> None:
        self._client = client

    def write(self, job: Output, records: Any) -> None:
        keys = enumerate(records.__dask_keys__())
        writes = [(partial(_write, job, task), spec.TaskRef(key)) for task, key in keys]
        _bag("write", writes, records).compute()

    def map(self, work: Work, tasks: Sequence[Any]) -> list[Any]:
        calls = [_call(partial(_attempt, work, task, number)) for number, task in enumerate(tasks)]
        return list(dask.compute(*calls, scheduler=self._client))

    def run(self, job: MapReduce, splits: list[Any]) -> list[Any]:
        maps, reduces = [_call(partial(job.map, split)) for split in splits], []
        for reducer in range(job.reducers):
            tables = [of_split[reducer] for of_split in maps]
            while len(tables) > _COMBINED_AT_ONCE:  # until one task can hold them
                starts = range(0, len(tables), _COMBINED_AT_ONCE)
                tables = [_call(job.combine, tables[at : at + _COMBINED_AT_ONCE]) for at in starts]
            reduces.append(_call(partial(_reduce, job.reduce, reducer), tables))
        return list(dask.compute(*reduces, scheduler=self._client))


def to_bag(source: Source) -> Any:
    # A failed task's traceback keeps its reader open, and an open cursor holds its table's locks.
    read = partial(_read_all if source.holds_locks() else _Partition, source.for_tasks())
    # Dask drops the call to `list` where a partition has one consumer, and so streams it.
    reads: list[tuple[Any, ...]] = [
        (list, spec.Task(None, partial(read, split))) for split in source.splits()
    ]
    return _bag("read", reads or [(list, ())])


def _call(function: Any, *arguments: Any) -> Any:
    return dask.delayed(function, pure=False)(*arguments)


def _bag(verb: str, calls: list[tuple[Any, ...]], *sources: Any) -> Any:
    """A Bag with a partition for each `(function, *arguments)`."""
    name = f"mrformats-{verb}-{os.urandom(16).hex()}"
    layer = {(name, at): spec.Task((name, at), *call) for at, call in enumerate(calls)}
    return bag.Bag(graphs.HighLevelGraph.from_collections(name, layer, sources), name, len(calls))


def _new_attempt() -> int:
    """Dask does not number a task's attempts."""
    return int.from_bytes(os.urandom(4), "big") >> 1


def _attempt(work: Work, task: Any, number: int) -> Any:
    return work(task, number, _new_attempt())


def _reduce(reduce: Callable[..., Any], reducer: int, tables: list[bytes]) -> Any:
    return reduce(reducer, _new_attempt(), tables)


def _write(job: Output, task: int, records: Iterable[Any]) -> list[Any]:
    run_task(job, task, [records], _new_attempt())
    return []


def _read_all(source: Source, split: Any) -> list[Any]:
    with source.open(split) as reader:
        return list(reader)


class _Partition:
    """One split's records, read as they are used.

    Dask may hand one partition to a function twice, as in `zip(bag, bag)`, so each loop reads
    afresh. Functions also treat partitions as lists or as iterators, so both work.
    """

    def __init__(self, source: Source, split: Any) -> None:
        self._source, self._split = source, split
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
