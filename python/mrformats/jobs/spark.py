"""Our splits and committers on Spark, which does the scheduling and the shuffle."""

import os
import pickle
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any

from .._optional import LazyModule, is_instance, require
from ..output.base import Output, run_task
from ..source import row_tables
from ..source.exchange import Feed, Feeding, Work, nearest_shuffles
from ..source.protocol import Source
from ..source.sending import dumps
from ..source.tasks import Task
from .calls import Packed
from .engine import Cluster

pa = LazyModule("pyarrow", "spark")
pyspark = LazyModule("pyspark", "spark")
datasource = LazyModule("pyspark.sql.datasource", "spark")

_ROWS = ("key", "row")


class Spark(Cluster):
    def __init__(self, context: Any) -> None:
        super().__init__()
        self._context = context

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

    def map(self, work: Work, tasks: Sequence[Any], feeding: Feeding | None = None) -> list[Any]:
        work = Packed(work)

        def run(numbered: tuple[int, Any]) -> bytes:
            return dumps(_attempt(work, *numbered))

        return list(map(pickle.loads, self.numbered(tasks, feeding).map(run).collect()))

    def hold(self, work: Work, tasks: Sequence[Any], feeding: Feeding | None) -> Any:
        """An RDD of `(True, summary)` and `(False, block)`."""

        work = Packed(work)

        def run(numbered: tuple[int, Any]) -> Iterator[tuple[bool, Any]]:
            summary, blocks = _attempt(work, *numbered)
            return chain([(True, summary)], ((False, block) for block in blocks))

        return self.numbered(tasks, feeding).flatMap(run)

    def numbered(self, tasks: Sequence[Any], feeding: Feeding | None) -> Any:
        """An RDD with one `(number, task)` in each partition."""
        # Pickled here, since Spark's own way with data cannot send a class from a notebook.
        pickles = list(map(dumps, enumerate(tasks)))
        if not pickles:
            return self._context.emptyRDD()
        if feeding is None:
            return self._context.parallelize(pickles, len(pickles)).map(pickle.loads)
        receive = feeding.receive

        def fed(number: int, blocks: Iterable[Any]) -> list[tuple[int, Any]]:
            return [(number, receive(pickle.loads(pickles[number])[1], blocks))]

        routed = self._context.union([self._routed(feed, len(tasks)) for feed in feeding.feeds])
        return routed.partitionBy(len(tasks), int).values().mapPartitionsWithIndex(fed)

    def _routed(self, feed: Feed, tasks: int) -> Any:
        """An RDD of `(number, what that task gets of a block)`."""
        summaries = []
        if feed.needs_summaries:
            # Kept, so that the users' functions do not run again for the blocks.
            self.cleanup.callback(feed.held.persist(pyspark.StorageLevel.DISK_ONLY).unpersist)
            summaries = feed.held.filter(lambda it: it[0]).values().collect()
        route, blocks = feed.router(summaries), feed.held.filter(lambda it: not it[0]).values()
        return blocks.flatMap(
            lambda it: ((at, got) for at in range(tasks) for got in route(it, at))
        )


def _attempt(work: Work, number: int, task: Any) -> Any:
    return work(task, number, _this_attempt()[1])


def _this_attempt() -> tuple[int, int]:
    task = pyspark.TaskContext.get()
    # Unlike attemptNumber, this id does not start again when a whole stage is retried.
    return task.partitionId(), task.taskAttemptId()


def empty_input(job: Output, schema: Any) -> list[Any]:
    """What to write for a DataFrame with no rows, of which Spark sends no batch."""
    if not job._takes_rows:
        return []
    return [pa.Table.from_batches([], _arrow_schema(schema))]


def write_partition(job: Output, sources: Iterable[Any], if_empty: Iterable[Any] = ()) -> None:
    """Write and commit the partition of the Spark task that calls this."""
    task, attempt = _this_attempt()
    rest = iter(sources)
    run_task(job, task, chain(list(islice(rest, 1)) or if_empty, rest), attempt)


def _write_batches(job: Output, if_empty: list[Any], batches: Iterable[Any]) -> Iterator[Any]:
    write_partition(job, batches, if_empty)
    yield pa.record_batch({"done": [True]})


def _splits(source: Source, sc: Any) -> Any:
    """An RDD with a task of one split in each partition."""
    engine, tasks = Spark(sc), [[split] for split in source.splits()]
    return engine.numbered(tasks, engine.feeding([source], tasks)).values()


def to_rdd(source: Source, sc: Any) -> Any:
    return _splits(source, sc).flatMap(Packed(partial(_read, source.for_tasks())))


def _read(source: Source, task: Task) -> Iterator[Any]:
    def readers() -> Iterator[Iterable[Any]]:
        for split in task:
            with source.open(split) as reader:
                yield reader

    return chain.from_iterable(readers())


def _shuffled_dataframe(source: Source, session: Any) -> Any:
    """A data source cannot wait for other tasks, so this comes from an RDD of Arrow batches."""
    tasks, sent = _splits(source, session.sparkContext), source.for_actions()
    firsts = tasks.flatMap(lambda task: [it.schema for it in islice(sent.tables(*task), 1)])
    found = row_tables.widened(firsts.collect() or [source.schema()], _ROWS)
    schema = _spark_schema(found)
    wanted = _arrow_schema(schema)

    def packed(task: Task) -> Iterator[tuple[bytes]]:
        for batch in (batch for table in sent.tables(*task) for batch in table.to_batches()):
            yield (row_tables.conformed(batch, found, _ROWS).cast(wanted).serialize().to_pybytes(),)

    def unpacked(batches: Iterable[Any]) -> Iterator[Any]:
        cells = (cell for batch in batches for cell in batch.column(0))
        return (pa.ipc.read_record_batch(cell.as_py(), wanted) for cell in cells)

    return session.createDataFrame(tasks.flatMap(packed), "batch binary").mapInArrow(
        unpacked, schema
    )


def to_dataframe(source: Source, session: Any) -> Any:
    if any(nearest_shuffles([source])):
        return _shuffled_dataframe(source, session)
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
        self.schema = _spark_schema(source.schema())
        self._source = source.for_tasks()
        self._splits = list(map(dumps, source.splits()))

    def reader(self, schema: Any) -> Any:
        """A `DataSourceReader` that gives Arrow batches of `schema`."""
        places = self._places(schema.names)
        wanted = _arrow_schema(schema)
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


def _spark_schema(schema: Any) -> Any:
    fields = [(field.name, _spark_has(field.type)) for field in schema]
    return require("pyspark.sql.pandas.types", "spark").from_arrow_schema(pa.schema(fields))


def _arrow_schema(schema: Any) -> Any:
    return require("pyspark.sql.pandas.types", "spark").to_arrow_schema(schema, timezone="UTC")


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
