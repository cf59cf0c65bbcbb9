"""The Python DataSource behind `spark.read.format("mrformats")` and `df.write.format(...)`."""

from __future__ import annotations

import pickle
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import cloudpickle
from pyspark.sql.datasource import (
    DataSource,
    DataSourceArrowWriter,
    DataSourceReader,
    InputPartition,
    WriterCommitMessage,
)
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema
from pyspark.sql.types import StructType

from .._optional import require
from ..input import InputFormat
from ..output.base import OutputFormat, run_task
from . import write_partition
from .options import input_format, output_format


class Plan:
    """What Spark needs of a format, listed once, and quick for each task to unpickle."""

    def __init__(self, fmt: InputFormat) -> None:
        pa = require("pyarrow", "spark")
        self.format = fmt._for_tasks()
        self.splits = [cloudpickle.dumps(split) for split in fmt.get_splits()]
        fields = [(field.name, _spark_has(field.type)) for field in fmt._arrow_schema()]
        self.schema = from_arrow_schema(pa.schema(fields))


class Source(DataSource):
    """Reads and writes the file formats, which are named and set up by string options."""

    @classmethod
    def name(cls) -> str:
        return "mrformats"

    @cached_property
    def plan(self) -> Plan:
        return Plan(input_format(self.options))

    def schema(self) -> StructType:
        return self.plan.schema

    def reader(self, schema: StructType) -> DataSourceReader:
        if len(schema) != len(self.plan.schema):
            raise ValueError(f"the schema must have a column for each of {self.plan.schema.names}")
        return _Reader(self.plan, schema)

    def writer(self, schema: StructType, overwrite: bool) -> DataSourceArrowWriter:
        job = output_format(self.options, overwrite)
        job.check_output_specs()
        job.get_output_committer().setup_job()
        return _Writer(job)


def source_of(fmt: InputFormat, name: str) -> type[Source]:
    """A source that reads `fmt` and takes no options."""

    class FormatSource(Source):
        plan = Plan(fmt)

        @classmethod
        def name(cls) -> str:
            return name

    return FormatSource


class _Reader(DataSourceReader):
    def __init__(self, plan: Plan, schema: StructType) -> None:
        self._plan = plan
        self._schema = to_arrow_schema(schema, timezone="UTC")

    def partitions(self) -> Sequence[InputPartition]:
        return [InputPartition(number) for number in range(len(self._plan.splits))]

    def read(self, partition: InputPartition | None) -> Iterator[Any]:
        # Spark calls once even when there are no partitions.
        if partition is None or partition.value is None:
            return
        split = pickle.loads(self._plan.splits[partition.value])
        for batch in self._plan.format._split_arrow(split):
            yield batch.rename_columns(self._schema.names).cast(self._schema)


class _Writer(DataSourceArrowWriter):
    def __init__(self, job: OutputFormat) -> None:
        self._job = job

    def write(self, iterator: Iterator[Any]) -> WriterCommitMessage:
        write_partition(self._job, iterator)
        return WriterCommitMessage()

    def commit(self, messages: list[WriterCommitMessage | None]) -> None:
        if not messages:
            run_task(self._job, 0, [])
        self._job.get_output_committer().commit_job()

    def abort(self, messages: list[WriterCommitMessage | None]) -> None:
        self._job.get_output_committer().abort_job()


def _spark_has(arrow_type: Any) -> Any:
    """An Arrow type that holds the same values, and that Spark has a match for."""
    pa = require("pyarrow", "spark")
    return {
        pa.string_view(): pa.string(),
        pa.binary_view(): pa.binary(),
        pa.float16(): pa.float32(),
        pa.uint8(): pa.int16(),
        pa.uint16(): pa.int32(),
        pa.uint32(): pa.int64(),
        pa.uint64(): pa.decimal128(20),
    }.get(arrow_type, arrow_type)
