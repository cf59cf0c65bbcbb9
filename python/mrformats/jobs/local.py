"""The default engine: this machine's worker processes. `map_splits` also takes any executor."""

import pickle
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from queue import SimpleQueue
from typing import Any

from .._optional import is_instance
from ..source.exchange import Feeding, Work, feeder
from ..source.protocol import RecordReader, Source
from ..source.sending import dumps
from ..source.spills import clear_dead_spills, spill_folder
from .calls import Packed, as_task
from .engine import Engine
from .progress import progress_bar
from .workers import Surroundings, pool
lazy from . import logs

Function = Callable[[RecordReader], Any]

# Past this many splits, a task takes several, since each task costs a round trip.
_MAX_TASKS = 1024
# Each task is also sent the job, which can hold a whole listing. So a large job gets fewer.
_MAX_SENT = 32 << 20
_MIN_TASKS = 128


class Local(Engine):
    """`workers` processes, by default one for each core. One worker is the caller's own process."""

    def __init__(self, workers: int | None, progress: bool | None) -> None:
        super().__init__()
        self._workers, self._progress = workers, progress
        clear_dead_spills()

    def _stays_here(self, tasks: int) -> bool:
        return self._workers == 1 or tasks == 1

    def sent(self, source: Source, tasks: int) -> Source:
        return source if self._stays_here(tasks) else super().sent(source, tasks)

    def spill_place(self) -> str:
        return self.cleanup.enter_context(spill_folder())

    def hold(self, work: Work, tasks: Sequence[Any], feeding: Feeding | None) -> list[Any]:
        return self.map(work, tasks, feeding)

    def map(self, work: Work, tasks: Sequence[Any], feeding: Feeding | None = None) -> list[Any]:
        work = partial(_work_when_fed, work, feeder(feeding))
        with progress_bar(self._progress, total=len(tasks), unit="task") as advance:
            if self._stays_here(len(tasks)):
                with as_task():
                    return [(work(it, at, 0), advance(1))[0] for at, it in enumerate(tasks)]
            job = Packed(work)
            with pool(self._workers) as (workers, here):
                calls = [_packed(here, job, task, at, 0) for at, task in enumerate(tasks)]
                return _gather(workers, calls, lambda _: advance(1), _unpacked, cancels=False)

    def reduce(self, work: Work, tasks: Sequence[Any], feeding: Feeding) -> list[Any]:
        """The tables are in this process already."""
        return Local(1, progress=False).map(work, tasks, feeding)


def _work_when_fed(work: Work, fed: Any, task: Any, number: int, attempt: int) -> Any:
    return work(fed(task, number), number, attempt)


def map_splits(source: Source, fn: Function, executor: Any, progress: bool) -> list[Any]:
    splits = list(enumerate(source.splits()))
    if not splits:
        return []
    on_threads = is_instance(executor, "concurrent.futures.thread", "ThreadPoolExecutor")
    engine = Local(1 if on_threads or not source.is_portable() else None, progress)
    with engine.cleanup, progress_bar(progress, total=len(splits), unit="split") as advance:
        fed = feeder(engine.feeding([source], [[split] for _, split in splits]))
        if on_threads:
            groups = _grouped(splits, _MAX_TASKS)
            calls = [partial(_each_split, source, fed, fn, group) for group in groups]
            results = _gather(executor, calls, lambda at: advance(len(groups[at])), list)
        else:
            job = Packed(partial(_each_split, source.for_tasks(), fed, fn))
            groups = _grouped(
                splits, max(_MIN_TASKS, min(_MAX_TASKS, _MAX_SENT // len(job.pickled)))
            )
            with pool(None) if executor is None else nullcontext((executor, None)) as (on, here):
                calls = [_packed(here, job, group) for group in groups]
                results = _gather(
                    on, calls, lambda at: advance(len(groups[at])), _unpacked, on is executor
                )
    return [result for group in results for result in group]


def _grouped(splits: list[Any], most: int) -> list[list[Any]]:
    size = -(-len(splits) // most)
    return [splits[start : start + size] for start in range(0, len(splits), size)]


def _gather(
    executor: Any,
    calls: Sequence[Any],
    on_done: Callable[[int], object],
    unpack: Callable[[Any], Any],
    cancels: bool = True,
) -> list[Any]:
    """The calls' results, in order. It raises the first failure as soon as that comes."""
    numbers: dict[Any, int] = {}
    results: list[Any] = [None] * len(calls)
    finished: SimpleQueue[Any] = SimpleQueue()
    try:
        for number, call in enumerate(calls):
            numbers[future := executor.submit(call)] = number
            future.add_done_callback(finished.put)
        for _ in numbers:
            future = finished.get()
            results[numbers[future]] = unpack(future.result())
            on_done(numbers[future])
    except BaseException:
        for future in numbers if cancels else ():
            future.cancel()
        raise
    return results


def _each_split(source: Source, fed: Any, fn: Function, splits: Sequence[Any]) -> list[Any]:
    results = []
    for number, split in splits:
        with as_task(), source.open(*fed([split], number)) as reader:
            result = fn(reader)
            # A generator, as `mapPartitions` takes, must run while the reader is open.
            results.append(list(result) if isinstance(result, Iterator) else result)
    return results


def _packed(here: Surroundings | None, job: Packed, *arguments: Any) -> Any:
    """A call that any executor can send, whatever lambdas and notebook classes are in it."""
    return partial(_run_packed, here, job, dumps(arguments))


def _run_packed(surroundings: Surroundings | None, job: Packed, arguments: bytes) -> bytes:
    if surroundings:
        surroundings.adopt()
    work = job.load()
    logging: Any = logs.kept(surroundings.log_levels) if surroundings else nullcontext([])
    try:
        with warnings.catch_warnings(record=True) as caught, logging as logged, as_task():
            warnings.simplefilter("default", UserWarning)
            result = work(*pickle.loads(arguments))
        return dumps((result, [(str(it.message), it.category) for it in caught], logged))
    except Exception as error:
        try:
            pickle.loads(dumps(error))
        except Exception:  # It could not reach the driver, and would break the whole pool.
            notes = getattr(error, "__notes__", ())
            raise RuntimeError("\n".join([f"{type(error).__name__}: {error}", *notes])) from error
        raise


def _unpacked(packed: bytes) -> Any:
    """A task's result. Its warnings and log records are given here, where they are seen."""
    result, caught, logged = pickle.loads(packed)
    logs.replay(logged)
    for message, category in caught:
        warnings.warn(message, category, stacklevel=2)
    return result
