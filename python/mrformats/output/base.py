"""The output protocol, and the one way in which every job and task runs it."""

from __future__ import annotations

import copy
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from typing_extensions import Self

Format = TypeVar("Format", bound="OutputFormat")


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


class OutputFormat(ABC):
    """Where records go. A subclass defines `get_record_writer` and `get_output_committer`.

    A format pickles, and its copies belong to the same job, so tasks can run anywhere.
    """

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

    def write(self, records: Any) -> None:
        """Run a whole job: all the records appear, or none do.

        `records` is an iterable, an Arrow stream (such as a pyarrow, Polars or pandas table), or
        an RDD, a Spark DataFrame or a Dask Bag, whose partitions are written where they are.
        """
        if isinstance(records, str | bytes | Mapping):
            hint = "; pass its items()" if isinstance(records, Mapping) else ""
            raise TypeError(f"expected records, not a {type(records).__name__}{hint}")
        if is_instance(records, "pyspark", "RDD"):
            from ..spark import write_rdd

            write_rdd(self, records)
        elif is_instance(records, "pyspark.sql", "DataFrame"):
            from ..spark import write_dataframe

            write_dataframe(self, records)
        elif is_instance(records, "dask.bag", "Bag"):
            from ..dask import write_bag

            write_bag(self, records)
        else:
            self._write_here(records)

    def _write_here(self, records: Any) -> None:
        """A whole job in this process."""
        with running_job(self) as job:
            run_task(job, 0, [records])

    def _for_new_job(self) -> Self:
        """A copy that shares no staged output with this format or its other copies."""
        job = copy.copy(self)
        job._job_id = _new_job_id()
        return job


@contextmanager
def running_job(output: Format) -> Iterator[Format]:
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


def run_task(job: OutputFormat, task: int, sources: Iterable[Any], attempt: int = 0) -> None:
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


def is_instance(value: object, module: str, name: str) -> bool:
    """`isinstance` for a class of an optional package, without importing it."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def arrow_stream(records: Any) -> Any:
    """`records` as an Arrow stream, or `None` if they are to be iterated.

    Our own formats and readers are iterated, because Arrow would turn their errors into strings
    and coerce a user's mixed values to one type.
    """
    from ..input import InputFormat, RecordReader

    if is_instance(records, "pandas", "DataFrame"):
        # Arrow would put an index last, or leave it out, depending on its values.
        named = [name for name in records.index.names if name not in (None, *records.columns)]
        return (records.reset_index(named) if named else records).reset_index(drop=True)
    ours = isinstance(records, InputFormat | RecordReader)
    return records if hasattr(records, "__arrow_c_stream__") and not ours else None


def arrow_batches(stream: object) -> Any:
    """A `pyarrow.RecordBatchReader` of an Arrow stream."""
    from .._optional import require

    pa = require("pyarrow", "arrow")
    try:
        return pa.RecordBatchReader.from_stream(stream)
    except pa.ArrowInvalid as error:
        raise TypeError(f"an Arrow stream of records must be a table: {error}") from None


def arrow_rows(stream: object) -> Iterator[tuple[Any, ...]]:
    """The rows of an Arrow stream as tuples of Python objects, with maps as dicts."""
    for whole in arrow_batches(stream):
        for start in range(0, len(whole), _ROWS_AT_ONCE):
            columns = whole.slice(start, _ROWS_AT_ONCE).columns
            yield from zip(*(c.to_pylist(maps_as_pydicts="strict") for c in columns), strict=True)


_ROWS_AT_ONCE = 8192


def _new_job_id() -> str:
    return os.urandom(8).hex()
