"""The Python DataSource behind `spark.read.format("mrformats")` and `df.write.format(...)`."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from pyspark.sql.datasource import DataSource, DataSourceArrowWriter, WriterCommitMessage
from pyspark.sql.types import StructType

from ..jobs.spark import Plan, empty_input, write_partition
from ..output.base import Output, run_task
from ..source.protocol import source_of
from .options import input_format, output_format


class FormatsDataSource(DataSource):
    """Reads and writes the file formats, which are named and set up by string options."""

    @classmethod
    def name(cls) -> str:
        return "mrformats"

    @cached_property
    def plan(self) -> Plan:
        return Plan(source_of(input_format(self.options)))

    def schema(self) -> Any:
        return self.plan.schema

    def reader(self, schema: StructType) -> Any:
        return self.plan.reader(schema)

    def writer(self, schema: StructType, overwrite: bool) -> DataSourceArrowWriter:
        job = output_format(self.options, overwrite)
        job.check_output_specs()
        job.get_output_committer().setup_job()
        return _Writer(job, empty_input(job, schema))


class _Writer(DataSourceArrowWriter):
    def __init__(self, job: Output, if_empty: list[Any]) -> None:
        self._job, self._if_empty = job, if_empty

    def write(self, iterator: Iterator[Any]) -> WriterCommitMessage:
        write_partition(self._job, iterator, self._if_empty)
        return WriterCommitMessage()

    def commit(self, messages: list[WriterCommitMessage | None]) -> None:
        if not messages:
            run_task(self._job, 0, self._if_empty)
        self._job.get_output_committer().commit_job()

    def abort(self, messages: list[WriterCommitMessage | None]) -> None:
        self._job.get_output_committer().abort_job()
