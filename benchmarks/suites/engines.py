"""Our formats on Spark and Dask, beside each engine's own reader on the same cluster."""

import hashlib
import shutil

import mrformats as mr
from harness import MB, MiB, Peer, cell, data
from servers.engines import dask_cluster, spark_cluster

SPLIT = 32 * MiB  # what `textFile` uses for local files


def warmed(run, size, *contestants):
    """Calls on `size` bytes of input, after start-up and compilation were paid on a little."""
    for contestant in contestants * 2:
        contestant(data.text("english", 8 * MB), 4 * MiB)
    path = data.text("english", run.scaled(size))
    calls = [lambda call=call: call(path, SPLIT) for call in contestants]
    return *calls, path.stat().st_size


@cell("spark-word-count")
def spark_word_count(run):
    from pyspark.sql import functions as f

    spark, out = run.shared(spark_cluster), run.tmp / "out"

    def ours(path, split):
        shutil.rmtree(out, ignore_errors=True)
        mr.word_count(path, out, reducers=2, engine=spark)

    def theirs(path, split):
        shutil.rmtree(out, ignore_errors=True)
        words = spark.read.text(str(path)).select(
            f.explode(f.split("value", r"[ \t\f]")).alias("w")
        )
        counts = words.where("w != ''").groupBy("w").count()
        counts.select(f.concat_ws("\t", "w", "count")).write.text(str(out))

    def digest(_):
        lines = (line for part in out.glob("part-*") for line in part.read_bytes().split(b"\n"))
        return hashlib.sha256(b"\n".join(sorted(filter(None, lines)))).hexdigest()

    ours, theirs, size = warmed(run, 250 * MB, ours, theirs)
    run.race(ours, Peer("Spark DataFrame", theirs, 4), digest=digest, size=size)


@cell("rdd-count")
def rdd_count(run):
    sc = run.shared(spark_cluster).sparkContext
    ours, theirs, size = warmed(
        run,
        250 * MB,
        lambda path, split: mr.TextInputFormat(path, block_size=split).to_rdd(sc).count(),
        lambda path, split: sc.textFile(str(path)).count(),
    )
    run.race(ours, Peer("sc.textFile", theirs, 2), size=size)


@cell("dask-{job}", job=("count", "filter"))
def dask_bag(run, job):
    import dask.bag

    client = run.shared(dask_cluster)

    def finish(records, is_long):
        records = records.filter(is_long) if job == "filter" else records
        return records.count().compute(scheduler=client)

    def ours(path, split):
        return finish(
            mr.TextInputFormat(path, block_size=split).to_dask(), lambda r: len(r[1]) > 40
        )

    def theirs(path, split):
        return finish(dask.bag.read_text(path, blocksize=split), lambda line: len(line) > 41)

    ours, theirs, size = warmed(run, 250 * MB, ours, theirs)
    run.race(ours, Peer("dask.bag.read_text", theirs, 2 if job == "count" else 1), size=size)
