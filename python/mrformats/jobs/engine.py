"""What a job asks of Spark or Dask."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from ..output.base import Output


class MapReduce(NamedTuple):
    """A job whose tasks exchange packed tables, so that the engine never handles single records."""

    map: Callable[[Any], Sequence[bytes]]  # from a split to a table for each reducer
    combine: Callable[[Iterable[bytes]], bytes]
    reduce: Callable[[int, int, Iterable[bytes]], Any]  # given its number and its attempt's
    reducers: int


class Engine(ABC):
    @abstractmethod
    def write(self, job: Output, records: Any) -> None:
        """Runs a task of `job` on each partition of the engine's own collection."""

    @abstractmethod
    def run(self, job: MapReduce, splits: list[Any]) -> list[Any]:
        """Each reducer's result."""
