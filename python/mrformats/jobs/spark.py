"""Our splits and committers on Spark, which does the scheduling and the shuffle."""

import os
import pickle
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any

lazy import cloudpickle

from .._optional import LazyModule, is_instance, require
from ..output.base import Output, run_task
from ..source.protocol import Source
from .engine import Cluster, MapReduce, Work

pa = LazyModule("pyarrow", "spark")
pyspark = LazyModule("pyspark", "spark")
datasource = LazyModule("pyspark.sql.datasource", "spark")


class Spark(Cluster):
    def __init__(self, session: Any) -> None:
        self._session = session

    def write(self, job: Output, records: Any) -> None:
        if is_instance(records, "pyspark", "RDD"):
            records.foreachPartition(lambda partition: write_partition(job, [partition]))
            has_tasks, if_empty = records.getNumPartitions(), []
        else:
            if_empty = empty_input(job, records.schema)
            write = partial(_write_batches, job, if_empty)
            has_tasks = records.mapInArrow(write, "done boolean").collect()
        if not has_tasks:
            run_task(job, 0, if_empty)

    def map(self, work: Work, tasks: Sequence[Any]) -> list[Any]:
        def run(task: bytes) -> bytes:
            return bytes(cloudpickle.dumps(work(pickle.loads(task), *_this_attempt())))

        results = _parallelised(list(tasks), self._session.sparkContext).map(run).collect()
        return list(map(pickle.loads, results))

    def run(self, job: MapReduce, splits: list[Any]) -> list[Any]:
        results: list[Any] = (
            _parallelised(splits, self._session.sparkContext)
            .flatMap(lambda split: enumerate(job.map(pickle.loads(split))))
            .partitionBy(job.reducers, lambda reducer: reducer)
            .values()
            .mapPartitions(lambda tables: [job.reduce(*_this_attempt(), tables)])
            .collect()
        )
        return results


def _this_attempt() -> tuple[int, int]:
    task = pyspark.TaskContext.get()
    # Unlike attemptNumber, this id does not start again when a whole stage is retried.
    return task.partitionId(), task.taskAttemptId()


def empty_input(job: Output, schema: Any) -> list[Any]:
    """What to write for a DataFrame with no rows, of which Spark sends no batch."""
    if not job._takes_rows:
        return []
    types = require("pyspark.sql.pandas.types", "spark")
    return [pa.Table.from_batches([], types.to_arrow_schema(schema, timezone="UTC"))]


def write_partition(job: Output, sources: Iterable[Any], if_empty: Iterable[Any] = ()) -> None:
    """Write and commit the partition of the Spark task that calls this."""
    task, attempt = _this_attempt()
    rest = iter(sources)
    run_task(job, task, chain(list(islice(rest, 1)) or if_empty, rest), attempt)


def _write_batches(job: Output, if_empty: list[Any], batches: Iterable[Any]) -> Iterator[Any]:
    write_partition(job, batches, if_empty)
    yield pa.record_batch({"done": [True]})


def _parallelised(splits: list[Any], sc: Any) -> Any:
    # Pickled here, since Spark's own way with data cannot send a class from a notebook.
    pickles = list(map(cloudpickle.dumps, splits))
    return sc.parallelize(pickles, len(pickles)) if pickles else sc.emptyRDD()


def to_rdd(source: Source, sc: Any) -> Any:
    return _parallelised(source.splits(), sc).mapPartitions(partial(_read, source.for_tasks()))


def _read(source: Source, splits: Iterable[bytes]) -> Iterator[Any]:
    def readers() -> Iterator[Iterable[Any]]:
        for split in splits:
            with source.open(pickle.loads(split)) as reader:
                yield reader

    return chain.from_iterable(readers())


def to_dataframe(source: Source, session: Any) -> Any:
    # A data source of its own keeps the format, which may hold secrets, out of options and plans.
    plan, name = Plan(source), f"mrformats_{os.urandom(8).hex()}"
    members = {
        "name": classmethod(lambda _: name),
        "schema": lambda _: plan.schema,
        "reader": lambda _, schema: plan.reader(schema),
    }
    session.dataSource.register(type("FormatSource", (datasource.DataSource,), members))
    return session.read.format(name).load()


class Plan:
    """What Spark needs of a source, listed once, and quick for each task to unpickle."""

    def __init__(self, source: Source) -> None:
        fields = [(field.name, _spark_has(field.type)) for field in source.schema()]
        types = require("pyspark.sql.pandas.types", "spark")
        self.schema = types.from_arrow_schema(pa.schema(fields))
        self._source = source.for_tasks()
        self._splits = list(map(cloudpickle.dumps, source.splits()))

    def reader(self, schema: Any) -> Any:
        """A `DataSourceReader` that gives Arrow batches of `schema`."""
        places = self._places(schema.names)
        wanted = require("pyspark.sql.pandas.types", "spark").to_arrow_schema(
            schema, timezone="UTC"
        )
        members = {
            "partitions": lambda _: list(map(datasource.InputPartition, range(len(self._splits)))),
            "read": lambda _, partition: self._read(partition, places, wanted),
        }
        return type("Reader", (datasource.DataSourceReader,), members)()

    def _places(self, names: list[str]) -> list[int]:
        """The column that each name means. New names rename the columns in their order."""
        own = self.schema.names
        if names == own:
            return list(range(len(own)))
        # Spark's names are the same in any case.
        known = {name.lower(): at for at, name in enumerate(own)}
        known |= {name: at for at, name in enumerate(own)}
        places = [known.get(name, known.get(name.lower(), -1)) for name in names]
        if -1 not in places:
            return places
        if len(names) == len(own) and all(place in (-1, at) for at, place in enumerate(places)):
            return list(range(len(own)))
        raise ValueError(
            f"the schema must name some of {own}, or have a column for each of them in that order"
        )

    def _read(self, partition: Any, places: list[int], schema: Any) -> Iterator[Any]:
        # Spark calls once even when there are no partitions.
        if partition is not None and partition.value is not None:
            for batch in self._source.arrow(pickle.loads(self._splits[partition.value])):
                yield batch.select(places).rename_columns(schema.names).cast(schema)


def _spark_has(arrow_type: Any) -> Any:
    """An Arrow type that holds the same values, and that Spark has a match for."""
    return {
        pa.string_view(): pa.string(),
        pa.binary_view(): pa.binary(),
        pa.float16(): pa.float32(),
        pa.uint8(): pa.int16(),
        pa.uint16(): pa.int32(),
        pa.uint32(): pa.int64(),
        pa.uint64(): pa.decimal128(20),
    }.get(arrow_type, arrow_type)
