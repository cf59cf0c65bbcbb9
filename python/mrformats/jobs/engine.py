"""What a job asks of this machine's workers, of Spark or of Dask."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

from ..output.base import Output
from ..source.protocol import Source
from ..source.tasks import Task

# Is given a task, its number and its attempt's.
Work = Callable[[Any, int, int], Any]


class MapReduce(NamedTuple):
    """A job whose tasks exchange packed tables, so that the engine never handles single records."""

    map: Callable[[Any], Sequence[bytes]]  # from a task to a table for each reducer
    combine: Callable[[Iterable[bytes]], bytes]
    reduce: Callable[[int, int, Iterable[bytes]], Any]  # given its number and its attempt's
    reducers: int


class Engine(ABC):
    @abstractmethod
    def map(self, work: Work, tasks: Sequence[Any]) -> list[Any]:
        """The result of `work` for each task, in order."""

    @abstractmethod
    def run(self, job: MapReduce, tasks: list[Any]) -> list[Any]:
        """Each reducer's result."""

    def each_task(
        self, source: Source, plan: Callable[[Source], list[Task]], work: Callable[..., Any]
    ) -> list[Any]:
        """`work(source, task, number, attempt)` for each task that `plan(source)` gives."""
        tasks = plan(source)
        return self.map(partial(work, self.sent(source, len(tasks))), tasks)

    def sent(self, source: Source, tasks: int) -> Source:
        """`source` as so many tasks get it."""
        return source.for_actions()


class Cluster(Engine):
    """An engine that has collections of its own."""

    @abstractmethod
    def write(self, job: Output, records: Any) -> None:
        """Runs a task of `job` on each partition of the engine's own collection."""
