"""`map_splits`: a function run over each split, on an executor."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from queue import SimpleQueue
from typing import Any

lazy import cloudpickle

from .._optional import is_instance
from ..source.protocol import RecordReader, Source
from .progress import progress_bar
from .workers import Surroundings, pool

Function = Callable[[RecordReader], Any]

# Past this many splits, a task takes several, since each task costs a round trip.
_MAX_TASKS = 1024
# Each task is also sent the job, which can hold a whole listing. So a large job gets fewer.
_MAX_SENT = 32 << 20
_MIN_TASKS = 128


def map_splits(source: Source, fn: Function, executor: Any, progress: bool) -> list[Any]:
    splits = source.splits()
    if not splits:
        return []
    if is_instance(executor, "concurrent.futures.thread", "ThreadPoolExecutor"):
        groups = _grouped(splits, _MAX_TASKS)
        return _gather(
            executor, [(len(it), partial(_run, source, fn, it)) for it in groups], progress
        )
    job = cloudpickle.dumps((source.for_tasks(), fn))
    groups = _grouped(splits, max(_MIN_TASKS, min(_MAX_TASKS, _MAX_SENT // len(job))))
    here = Surroundings.here() if executor is None else None
    tasks = [(len(it), partial(_run_pickled, here, job, cloudpickle.dumps(it))) for it in groups]
    if executor is not None:
        return _gather(executor, tasks, progress)
    with pool(len(tasks)) as workers:
        return _gather(workers, tasks, progress, cancels=False)


def _grouped(splits: list[Any], most: int) -> list[list[Any]]:
    size = -(-len(splits) // most)
    return [splits[start : start + size] for start in range(0, len(splits), size)]


def _gather(
    executor: Any, tasks: Sequence[tuple[int, Any]], progress: bool, cancels: bool = True
) -> list[Any]:
    """Runs each `(number of splits, task)`, and raises the first failure as soon as it comes."""
    sizes: dict[Any, int] = {}
    finished: SimpleQueue[Any] = SimpleQueue()
    try:
        for size, task in tasks:
            sizes[future := executor.submit(task)] = size
            future.add_done_callback(finished.put)
        with progress_bar(progress, total=sum(sizes.values()), unit="split") as advance:
            for _ in sizes:
                (future := finished.get()).result()
                advance(sizes[future])
    except BaseException:
        for future in sizes if cancels else ():
            future.cancel()
        raise
    groups = (future.result() for future in sizes)
    return [
        it for group in groups for it in (group if type(group) is list else pickle.loads(group))
    ]


def _run(source: Source, fn: Function, splits: Sequence[Any]) -> list[Any]:
    results = []
    for split in splits:
        with source.open(split) as reader:
            result = fn(reader)
            # A generator, as `mapPartitions` takes, must run while the reader is open.
            results.append(list(result) if isinstance(result, Iterator) else result)
    return results


def _run_pickled(surroundings: Surroundings | None, job: bytes, splits: bytes) -> bytes:
    if surroundings:
        surroundings.adopt()
    source, fn = pickle.loads(job)
    try:
        return bytes(cloudpickle.dumps(_run(source, fn, pickle.loads(splits))))
    except Exception as error:
        try:
            pickle.loads(cloudpickle.dumps(error))
        except Exception:  # It could not reach the driver, and would break the whole pool.
            raise RuntimeError(f"{type(error).__name__}: {error}") from error
        raise
