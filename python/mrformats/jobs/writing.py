"""The action that writes a source, a part for each task."""

import operator
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from ..output.base import Output, run_task, running_job
from ..source.protocol import HasSource, Source
from ..source.tasks import Task, TaskSource
from .actions import ActionOptions, each_task, pieces_of


def write(output: Output, source: Source, options: ActionOptions, parts: int | None) -> None:
    if parts is not None and operator.index(parts) < 1:
        raise ValueError(f"parts must be at least 1, not {parts}")
    with running_job(output) as job:
        parts = parts or (None if source.holds_verbs() else 1)
        each_task(source, partial(_write, job), options, parts)


def _write(job: Output, source: Source, task: Task, number: int, attempt: int) -> None:
    given: Iterable[Any]
    if not source.holds_verbs():
        given = [_AsFormat(TaskSource(source, task))]
    elif source.has_rows:  # A writer knows a reader of rows, and leaves their offsets out.
        given = (reader for split in task for reader in Source.pieces(source, split))
    else:
        given = pieces_of(source, task)
    run_task(job, number, given, attempt)


class _AsFormat(HasSource):
    """Lets a writer see the source, from which it may take Arrow's types."""

    def __init__(self, source: Source) -> None:
        self._source = source

    def _chosen_source(self) -> Source:
        return self._source

    def __iter__(self) -> Iterator[Any]:
        return self._source.reader()
