"""The action that writes a source, a part for each task."""

import operator
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, cast

from ..output.base import Output, running_job
from ..output.committer import FileOutputCommitter, LostTasksError
from ..source.protocol import HasSource, Source
from ..source.tasks import Task, TaskSource
from .actions import ActionOptions, each_task, pieces_of
from .sameness import job_fingerprint


def write(
    output: Output, source: Source, options: ActionOptions, parts: int | None, resume: bool = False
) -> None:
    if parts is not None and operator.index(parts) < 1:
        raise ValueError(f"parts must be at least 1, not {parts}")
    parts = parts or (None if source.holds_verbs() else 1)
    if not resume:
        with running_job(output) as job:
            return _run_tasks(job, partial(_write, job), source, options, parts)
    fingerprint = job_fingerprint(output, source, parts)
    with suppress(LostTasksError):
        return _resume(output, source, options, parts, fingerprint)
    _resume(output, source, options, parts, fingerprint)


def _resume(
    output: Output,
    source: Source,
    options: ActionOptions,
    parts: int | None,
    fingerprint: dict[str, str],
) -> None:
    job = output._for_new_job()
    committer = cast(FileOutputCommitter, job.get_output_committer())
    try:
        if job_id := committer.take_over(fingerprint):
            job._join_job(job_id)
        job.check_output_specs()
        if not job_id:
            committer.setup_job()
            committer.make_resumable(fingerprint)
        # Workers of a dead driver may still run, and must not abort this run's attempts.
        first_attempt = int.from_bytes(os.urandom(3)) << 32
        work = partial(_write_unless_done, job, committer.committed_tasks(), first_attempt)
        _run_tasks(job, work, source, options, parts)
        committer.commit_job()
    except BaseException as error:
        with suppress(Exception):  # The first failure is the one to report.
            committer.abort_job()
            if advice := committer.advice():
                error.add_note(advice)
        raise


def _run_tasks(
    job: Output, work: Any, source: Source, options: ActionOptions, parts: int | None
) -> None:
    are_written = each_task(source, work, options, parts)
    if not all(are_written):
        job._run_empty_tasks(task for task, is_written in enumerate(are_written) if not is_written)


def _write_unless_done(
    job: Output, done: set[int], first: int, source: Source, task: Task, number: int, attempt: int
) -> bool:
    return number in done or _write(job, source, task, number, first + attempt)


def _write(job: Output, source: Source, task: Task, number: int, attempt: int) -> bool:
    given: Iterable[Any]
    if not source.holds_verbs():
        given = [_AsFormat(TaskSource(source, task))]
    elif source.has_rows or len(source.columns) == 3:
        # A writer knows a reader of rows or of paths, and lays out their columns.
        given = (reader for split in task for reader in Source.pieces(source, split))
    else:
        given = pieces_of(source, task)
    return job._run_task(number, given, attempt)


class _AsFormat(HasSource):
    """Lets a writer see the source, from which it may take Arrow's types."""

    def __init__(self, source: Source) -> None:
        self._source = source

    def _chosen_source(self) -> Source:
        return self._source

    def __iter__(self) -> Iterator[Any]:
        return self._source.reader()
