"""Our splits and committers on Dask, which does the scheduling and moves the data."""

from __future__ import annotations

import os
import secrets
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any

from ._optional import require
from .input import InputFormat
from .output.base import OutputFormat, run_task, running_job
from .wordcount import WordCounts, merge_counts, partial_counts

__all__ = ["to_dask"]

_MERGED_AT_ONCE = 16

dask = require("dask", "dask")
Bag = require("dask.bag", "dask").Bag
Task = require("dask.task_spec", "dask").Task
TaskRef = require("dask.task_spec", "dask").TaskRef
HighLevelGraph = require("dask.highlevelgraph", "dask").HighLevelGraph


def to_dask(fmt: InputFormat) -> Any:
    """A Bag of the records, with one partition for each split."""
    reader = fmt._for_tasks()
    # A failed task's traceback keeps its reader open, so only files are streamed: an open cursor
    # would hold its table's locks.
    read = _Partition if fmt._reads_only_files() else _read_all
    # Dask drops the call to `list` where a partition has one consumer, and so streams it.
    reads: list[tuple[Any, ...]] = [
        (list, Task(None, partial(read, reader, split))) for split in fmt.get_splits()
    ]
    return _bag("read", reads or [(list, ())])


def write_bag(output: OutputFormat, records: Any) -> None:
    with running_job(output) as job:
        keys = records.__dask_keys__()
        writes = [(partial(_write, job, task), TaskRef(key)) for task, key in enumerate(keys)]
        _bag("write", writes, records).compute()


def word_count(
    fmt: InputFormat, output: OutputFormat | None, reducers: int, engine: Any
) -> WordCounts | None:
    """Each task counts natively, and Dask moves one packed table from it to each reducer."""
    reader = fmt._for_tasks()
    maps = [_call(partial(partial_counts, reader, reducers, split)) for split in fmt.get_splits()]
    shares = [_merge_down([tables[n] for tables in maps]) for n in range(reducers)]
    if output is None:
        return WordCounts(merge_counts(_run(engine, [_call(_merge, *share) for share in shares])))
    with running_job(output) as job:
        _run(engine, [_call(partial(_reduce, job, n), *share) for n, share in enumerate(shares)])
    return None


def _merge_down(tables: list[Any]) -> list[Any]:
    """Adds tables up in rounds, until few enough are left for one task to hold."""
    while len(tables) > _MERGED_AT_ONCE:
        starts = range(0, len(tables), _MERGED_AT_ONCE)
        tables = [_call(_merge, *tables[start : start + _MERGED_AT_ONCE]) for start in starts]
    return tables


def _merge(*tables: bytes) -> bytes:
    return merge_counts(tables).serialise(1)[0]


def _reduce(job: OutputFormat, reducer: int, *tables: bytes) -> None:
    _write(job, reducer, merge_counts(tables).partitions(1)[0])


def _call(function: Any, *arguments: Any) -> Any:
    return dask.delayed(function, pure=False)(*arguments)


def _run(client: Any, calls: list[Any]) -> Any:
    return dask.compute(*calls, scheduler=client)


def _bag(verb: str, calls: list[tuple[Any, ...]], *sources: Any) -> Any:
    """A Bag with a partition for each `(function, *arguments)`."""
    name = f"mrformats-{verb}-{os.urandom(16).hex()}"
    layer = {(name, number): Task((name, number), *call) for number, call in enumerate(calls)}
    return Bag(HighLevelGraph.from_collections(name, layer, sources), name, len(calls))


def _write(job: OutputFormat, task: int, records: Iterable[Any]) -> list[Any]:
    # Dask does not number a task's attempts.
    run_task(job, task, [records], attempt=secrets.randbits(31))
    return []


def _read_all(fmt: InputFormat, split: Any) -> list[Any]:
    with fmt._open_split(split) as reader:
        return list(reader)


class _Partition:
    """One split's records, read as they are used.

    Dask may hand one partition to a function twice, as in `zip(bag, bag)`, so each loop reads
    afresh. Functions also treat partitions as lists or as iterators, so both work.
    """

    def __init__(self, fmt: InputFormat, split: Any) -> None:
        self._format, self._split = fmt, split
        self._held: list[Any] | None = None
        self._cursor: Iterator[Any] | None = None

    def __iter__(self) -> Iterator[Any]:
        return self._cursor or chain.from_iterable(self._source())

    def __next__(self) -> Any:
        self._cursor = iter(self)
        return next(self._cursor)

    def __len__(self) -> int:
        return len(self._all())

    def __getitem__(self, index: Any) -> Any:
        return self._all()[index]

    def _all(self) -> list[Any]:
        if self._held is None:
            self._held = list(chain.from_iterable(self._source()))
        return self._held

    def _source(self) -> Iterator[Iterable[Any]]:
        """Decides at the first record, because `list` asks for the length after the iterator."""
        if self._held is not None:
            yield self._held
        else:
            with self._format._open_split(self._split) as reader:
                yield reader
