"""`map_splits`: a function run over each split, on an executor."""

from __future__ import annotations

import os
import pickle
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from queue import SimpleQueue
from typing import Any, TypeVar

import cloudpickle

from ..input import InputFormat, RecordReader

Result = TypeVar("Result")

# Past this many splits, a task takes several, since each task costs a round trip.
_MAX_TASKS = 4096
# Each task is also sent the job, which can hold a whole listing. So a large job gets fewer.
_MAX_SENT = 32 << 20
_MIN_TASKS = 128


def map_splits(
    fmt: InputFormat,
    fn: Callable[[RecordReader], Result],
    executor: Executor | None,
    progress: bool,
) -> list[Result]:
    splits = fmt.get_splits()
    if not splits:
        return []
    if executor is not None:
        return _map(fmt, fn, splits, executor, progress)
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with _OwnPool(min(len(splits), usable or 1)) as pool:
        return _map(fmt, fn, splits, pool, progress)


class _OwnPool(ProcessPoolExecutor):
    def abandon(self) -> None:
        """Ends the workers, since shutting down waits for running tasks however long they take."""
        for worker in list(self._processes.values()):
            worker.terminate()


def _map(
    fmt: InputFormat,
    fn: Callable[[RecordReader], Result],
    splits: list[Any],
    executor: Executor,
    progress: bool,
) -> list[Result]:
    from tqdm.auto import tqdm

    local = isinstance(executor, ThreadPoolExecutor)
    job = b"" if local else cloudpickle.dumps((fmt._for_tasks(), fn))
    tasks = max(_MIN_TASKS, min(_MAX_TASKS, _MAX_SENT // (len(job) + 1)))
    size = -(-len(splits) // tasks)
    sizes: dict[Future[Any], int] = {}
    finished: SimpleQueue[Future[Any]] = SimpleQueue()
    try:
        for start in range(0, len(splits), size):
            group = splits[start : start + size]
            if local:
                future: Future[Any] = executor.submit(_run, fmt, fn, group)
            else:
                future = executor.submit(_run_pickled, job, cloudpickle.dumps(group))
            sizes[future] = len(group)
            future.add_done_callback(finished.put)
        with tqdm(total=len(splits), unit="split", disable=not progress) as bar:
            for _ in sizes:
                future = finished.get()
                future.result()
                bar.update(sizes[future])
    except BaseException:
        if isinstance(executor, _OwnPool):
            executor.abandon()
        else:
            for future in sizes:
                future.cancel()
        raise
    groups = (future.result() if local else pickle.loads(future.result()) for future in sizes)
    return [result for group in groups for result in group]


def _run(fmt: InputFormat, fn: Callable[[RecordReader], Any], splits: Sequence[Any]) -> list[Any]:
    results = []
    for split in splits:
        with fmt._open_split(split) as reader:
            results.append(fn(reader))
    return results


def _run_pickled(job: bytes, splits: bytes) -> bytes:
    fmt, fn = pickle.loads(job)
    return bytes(cloudpickle.dumps(_run(fmt, fn, pickle.loads(splits))))
