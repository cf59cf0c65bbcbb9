"""Our splits and committers on Spark, which does the scheduling and the shuffle."""

from __future__ import annotations

import os
import pickle
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

import cloudpickle

from .._optional import require
from ..input import InputFormat
from ..output.base import OutputFormat, run_task, running_job
from ..wordcount import WordCounts, merge_counts, partial_counts

if TYPE_CHECKING:
    import pyspark
    from pyspark import RDD, SparkContext
    from pyspark.sql import DataFrame, SparkSession
else:
    pyspark = require("pyspark", "spark")

__all__ = ["register", "to_rdd", "to_spark"]


def register(spark: SparkSession) -> None:
    """Make `format("mrformats")` known to a session that did not find it by itself."""
    from .source import Source

    try:
        spark.dataSource.register(Source)
    except pyspark.errors.AnalysisException as error:
        if error.getCondition() != "DATA_SOURCE_ALREADY_EXISTS":
            raise


def to_spark(fmt: InputFormat, spark: SparkSession) -> DataFrame:
    """A DataFrame with one partition for each split, fed with Arrow batches."""
    from .source import source_of

    # A source of its own keeps the format, which may hold secrets, out of options and plans.
    source = source_of(fmt, f"mrformats_{os.urandom(8).hex()}")
    spark.dataSource.register(source)
    return spark.read.format(source.name()).load()


def to_rdd(fmt: InputFormat, sc: SparkContext) -> RDD[Any]:
    """An RDD of the records, with one partition for each split."""
    return _splits(fmt, sc).mapPartitions(partial(_read, fmt._for_tasks()))


def write_rdd(output: OutputFormat, records: RDD[Any]) -> None:
    with running_job(output) as job:
        if records.getNumPartitions():
            records.foreachPartition(lambda partition: write_partition(job, [partition]))
        else:
            run_task(job, 0, [])


def write_dataframe(output: OutputFormat, frame: DataFrame) -> None:
    with running_job(output) as job:
        if not frame.mapInArrow(partial(_write_batches, job), "written boolean").collect():
            run_task(job, 0, [])


def word_count(
    fmt: InputFormat, output: OutputFormat | None, reducers: int, engine: SparkSession
) -> WordCounts | None:
    """Each task counts natively, and Spark shuffles one packed table from it to each reducer."""
    count = partial(partial_counts, fmt._for_tasks(), reducers)
    tables = (
        _splits(fmt, engine.sparkContext)
        .flatMap(lambda split: enumerate(count(pickle.loads(split))))
        .partitionBy(reducers, lambda reducer: reducer)
        .values()
    )
    if output is None:
        totals = tables.mapPartitions(lambda parts: merge_counts(parts).serialise(1))
        return WordCounts(merge_counts(totals.collect()))
    with running_job(output) as job:
        tables.foreachPartition(
            lambda parts: write_partition(job, merge_counts(parts).partitions(1))
        )
    return None


def write_partition(job: OutputFormat, sources: Iterable[Any]) -> None:
    """Write and commit the partition of the Spark task that calls this."""
    task = pyspark.TaskContext.get()
    assert task is not None
    # Unlike attemptNumber, this id does not start again when a whole stage is retried.
    run_task(job, task.partitionId(), sources, task.taskAttemptId())


def _write_batches(job: OutputFormat, batches: Iterable[Any]) -> Iterator[Any]:
    write_partition(job, batches)
    yield require("pyarrow", "spark").record_batch({"written": [True]})


def _splits(fmt: InputFormat, sc: SparkContext) -> RDD[bytes]:
    # Pickled here, since Spark's own way with data cannot send a class from a notebook.
    splits = [cloudpickle.dumps(split) for split in fmt.get_splits()]
    return sc.parallelize(splits, len(splits)) if splits else sc.emptyRDD()


def _read(fmt: InputFormat, splits: Iterable[bytes]) -> Iterator[Any]:
    return chain.from_iterable(_readers(fmt, splits))


def _readers(fmt: InputFormat, splits: Iterable[bytes]) -> Iterator[Iterable[Any]]:
    for split in splits:
        with fmt._open_split(pickle.loads(split)) as reader:
            yield reader
