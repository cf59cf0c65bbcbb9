"""What a job asks of this machine's workers, of Spark or of Dask."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

from ..output.base import Output
from ..source.exchange import Feed, Feeding, Route, Stager, Work
from ..source.protocol import Source
from ..source.tasks import Task


class MapReduce(NamedTuple):
    """A job whose tasks exchange packed tables, so that the engine never handles single records."""

    map: Callable[[Any], Sequence[bytes]]  # from a task to a table for each reducer
    combine: Callable[[Iterable[bytes]], bytes]
    reduce: Callable[[int, int, Iterable[bytes]], Any]  # given its number and its attempt's
    reducers: int


class Engine(Stager):
    """It serves one job. A subclass defines `map` and `hold`."""

    def __init__(self) -> None:
        super().__init__()
        self.cleanup = ExitStack()  # frees what the job's shuffles hold

    @abstractmethod
    def map(self, work: Work, tasks: Sequence[Any], feeding: Feeding | None = None) -> list[Any]:
        """The result of `work` for each task, in order."""

    def each_task(
        self, source: Source, plan: Callable[[Source], list[Task]], work: Callable[..., Any]
    ) -> list[Any]:
        """`work(source, task, number, attempt)` for each task that `plan(source)` gives."""
        tasks = plan(source)
        with self.cleanup:
            feeding = self.feeding([source], tasks)
            return self.map(partial(work, self.sent(source, len(tasks))), tasks, feeding)

    def run(self, job: MapReduce, tasks: list[Task], *sources: Source) -> list[Any]:
        """Each reducer's result. `sources` are those that the tasks read."""
        with self.cleanup:
            held = self.hold(partial(_tables, job.map), tasks, self.feeding(sources, tasks))
            feed = Feed(held, _table_router, needs_summaries=False, combine=job.combine)
            feeding = Feeding([feed], lambda reducer, tables: tables)
            return self.reduce(partial(_reduce, job.reduce), range(job.reducers), feeding)

    def reduce(self, work: Work, tasks: Sequence[Any], feeding: Feeding) -> list[Any]:
        """As `map`, for tasks whose blocks are whole tables."""
        return self.map(work, tasks, feeding)


def _tables(map_task: Callable[[Any], Sequence[bytes]], task: Task, *_: int) -> tuple[None, Any]:
    return None, [map_task(task)]


def _table_router(summaries: object) -> Route:
    return lambda tables, reducer: [tables[reducer]]


def _reduce(reduce: Callable[..., Any], tables: Any, reducer: int, attempt: int) -> Any:
    return reduce(reducer, attempt, tables)


class Cluster(Engine):
    """An engine that has collections of its own."""

    @abstractmethod
    def write(self, job: Output, records: Any) -> None:
        """Runs a task of `job` on each partition of the engine's own collection."""
