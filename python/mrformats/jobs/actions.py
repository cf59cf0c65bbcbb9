"""Actions: what a job does with each task's records, and with all the tasks' results."""

import functools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any, TypedDict

from .._native import Tally
from ..source import row_tables
from ..source.protocol import Source
from ..source.tasks import Task, plan_tasks
from .engines import chosen_engine


class ActionOptions(TypedDict, total=False):
    workers: int | None
    engine: Any
    progress: bool | None


def runs_as_tasks(source: Source, options: ActionOptions) -> bool:
    """A source with no verb is read by the core's own threads, unless the user asks otherwise."""
    if unknown := options.keys() - ActionOptions.__annotations__.keys():
        raise TypeError(f"got an unexpected keyword argument {min(unknown)!r}")
    is_asked = options.get("engine") is not None or options.get("workers") not in (None, 1)
    return is_asked or source.holds_verbs()


def each_task(
    source: Source,
    work: Callable[[Source, Task, int, int], Any],
    options: ActionOptions,
    parts: int | None = None,
) -> list[Any]:
    """`work(source, task, number, attempt)` for each task, in order."""
    engine = chosen_engine(source, **options)
    return engine.each_task(source, partial(plan_tasks, parts=parts), work)


def count(source: Source, options: ActionOptions) -> int:
    if not runs_as_tasks(source, options):
        return source.count()
    return sum(each_task(source, _count, options))


def collect(source: Source, options: ActionOptions) -> list[Any]:
    if runs_as_tasks(source, options):
        return list(chain.from_iterable(each_task(source, _collect, options)))
    with source.reader() as reader:
        return list(reader)


def reduce(source: Source, fn: Callable[[Any, Any], Any], options: ActionOptions) -> Any:
    runs_as_tasks(source, options)  # Refuses unknown options.
    for result in _reduced(fn, chain(*each_task(source, partial(_reduce, fn), options))):
        return result
    raise ValueError("the input is empty, so there is nothing to reduce")


def table(source: Source, options: ActionOptions) -> Any:
    if not runs_as_tasks(source, options):
        return source.table()
    found = list(chain.from_iterable(each_task(source, _tables, options)))
    return row_tables.concatenated(found or [source.schema().empty_table()], ("key", "row"))


def pieces_of(source: Source, task: Task) -> Iterator[Any]:
    return (piece for split in task for piece in source.pieces(split))


def _is_table(piece: Any) -> bool:
    return hasattr(piece, "__arrow_c_stream__")


def records_of(source: Source, task: Task) -> Iterator[Any]:
    pieces = pieces_of(source, task)
    return chain.from_iterable(it.to_pylist() if _is_table(it) else it for it in pieces)


def _count(source: Source, task: Task, *_: int) -> int:
    total = 0
    for piece in pieces_of(source, task):
        deque(tally := Tally(() if _is_table(piece) else piece), maxlen=0)
        total += len(piece) if _is_table(piece) else tally.count
    return total


def _collect(source: Source, task: Task, *_: int) -> list[Any]:
    return list(records_of(source, task))


def _reduce(fn: Callable[[Any, Any], Any], source: Source, task: Task, *_: int) -> list[Any]:
    return _reduced(fn, records_of(source, task))


def _reduced(fn: Callable[[Any, Any], Any], records: Iterable[Any]) -> list[Any]:
    """One result, or for no records none."""
    records = iter(records)
    for first in records:
        try:
            return [functools.reduce(fn, records, first)]
        except StopIteration as error:  # Passed on, it would end the caller's own loop.
            raise RuntimeError("the function raised StopIteration") from error
    return []


def _tables(source: Source, task: Task, *_: int) -> list[Any]:
    return [table for split in task for table in source.tables(split)]
