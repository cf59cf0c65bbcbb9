"""The output protocol, and the one way in which every job and task runs it."""

import copy
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Self

from .arrow import arrow_rows, arrow_stream


class RecordWriter(ABC):
    """Writes one attempt at one task. Nothing is visible until the task and the job commit.

    As a context manager it closes on success and aborts on an exception.
    """

    @abstractmethod
    def write(self, *record: Any, **named: Any) -> None:
        """Write one record: for files, `write(key, value)`."""

    def write_all(self, records: Any) -> None:
        """Write an iterable of records or an Arrow stream. It can be called many times."""
        if (stream := arrow_stream(records)) is not None:
            records = arrow_rows(stream)
        for record in records:
            if not isinstance(record, tuple | list):
                raise TypeError(f"a record must be a tuple or a list, not {type(record).__name__}")
            self.write(*record)

    @abstractmethod
    def close(self) -> None:
        """Make what was written durable, ready for `commit_task`."""

    def abort(self) -> None:  # noqa: B027
        """Let go of files and connections, and drop what was written."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.close()
        else:
            self.abort()


class OutputCommitter(ABC):
    """Decides what becomes visible. Each step may run in a different process."""

    @abstractmethod
    def setup_job(self) -> None:
        """Prepare a place for the tasks' output. Call it once, before any task starts."""

    @abstractmethod
    def commit_task(self, task: int, attempt: int = 0) -> None:
        """Accept an attempt whose writer is closed, unless the task already has one."""

    @abstractmethod
    def abort_task(self, task: int, attempt: int = 0) -> None:
        """Drop an attempt that was not committed."""

    @abstractmethod
    def commit_job(self) -> None:
        """Publish the committed attempts."""

    @abstractmethod
    def abort_job(self) -> None:
        """Drop all that the job wrote. Safe at any point, and more than once."""


class Output(ABC):
    """What a job needs of an output format. Its copies belong to the same job."""

    _takes_rows = False  # whether a table's columns are kept, so that an empty one matters too

    def __init__(self) -> None:
        self._job_id = _new_job_id()

    def check_output_specs(self) -> None:  # noqa: B027
        """Raise if the job could not publish its output."""

    @abstractmethod
    def get_output_committer(self) -> OutputCommitter:
        """The committer of this format's job."""

    @abstractmethod
    def get_record_writer(self, task: int, attempt: int = 0) -> RecordWriter:
        """A writer for one attempt at one task of a job that has been set up."""

    def _write_here(self, records: Any) -> None:
        """A whole job in this process."""
        with running_job(self) as job:
            run_task(job, 0, [records])

    def _for_new_job(self) -> Self:
        """A copy that shares no staged output with this format or its other copies."""
        job = copy.copy(self)
        job._job_id = _new_job_id()
        return job

    def _join_job(self, job_id: str) -> None:
        self._job_id = job_id

    def _deciding_options(self) -> Any:
        """What decides the files' names and bytes. `None` if a job cannot be resumed."""
        return None

    def _run_task(self, task: int, pieces: Iterable[Any], attempt: int) -> bool:
        """As `run_task`. It may decline a task with no records, which `_run_empty_tasks` gets."""
        run_task(self, task, pieces, attempt)
        return True

    def _run_empty_tasks(self, tasks: Iterable[int]) -> None:
        """Is called once all other tasks have committed."""
        for task in tasks:
            run_task(self, task, [])


@contextmanager
def running_job[Format: "Output"](output: Format) -> Iterator[Format]:
    """Set up a new job and give its format. It commits at the end, or aborts on an exception."""
    job = output._for_new_job()
    job.check_output_specs()
    committer = job.get_output_committer()
    try:
        committer.setup_job()
        yield job
        committer.commit_job()
    except BaseException:
        with suppress(Exception):  # The first failure is the one to report.
            committer.abort_job()
        raise


def run_task(job: Output, task: int, sources: Iterable[Any], attempt: int = 0) -> None:
    """Write and commit one attempt. Each of `sources` is something that `write_all` takes."""
    committer = job.get_output_committer()
    try:
        with job.get_record_writer(task, attempt) as writer:
            for records in sources:
                writer.write_all(records)
        committer.commit_task(task, attempt)
    except BaseException:
        with suppress(Exception):
            committer.abort_task(task, attempt)
        raise


def _new_job_id() -> str:
    return os.urandom(8).hex()
