"""Whole jobs, from files to committed files or results."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from functools import partial
from operator import add
from unittest import mock

import numpy as np
import polars as pl

import mrformats as mr
from harness import GB, MB, Peer, Skip, cell, data, jobs

from . import _cleanup
from ._words import as_dict, race_to_count_words

PAGES, TEXT = 132 * MB, 40 * MB
WORKER_MIB = 512


def race_to_write(run, ours, *peers, digest, size):
    """Each call is given a folder to make, and `digest(folder)` is its result."""
    out = run.tmp / "out"

    def clear():
        shutil.rmtree(out, ignore_errors=True)
        os.sync()

    def into_out(peer):
        return Peer(peer.name, lambda: peer.call(out), peer.at_least, needs=peer.needs)

    calls = lambda: ours(out), *map(into_out, peers)
    run.race(*calls, digest=lambda _: digest(out), before=clear, size=size)


def pages_in(folder):
    pages = pl.concat(map(pl.read_ndjson, folder.glob("*.zst"))).select("id", "url", "text")
    return len(pages), hash(pages.sort("id").hash_rows().to_numpy().tobytes())


@cell("clean-up")
def clean_up(run):
    pages = jobs.pages(run.scaled(PAGES))
    loop, datatrove = partial(_cleanup.with_a_loop, pages), partial(_cleanup.with_datatrove, pages)
    race_to_write(
        run,
        partial(_cleanup.with_verbs, pages),
        Peer("a loop with orjson", loop, 1.8, needs=("orjson",)),
        Peer("datatrove", datatrove, 5, needs=("datatrove", "orjson")),
        digest=pages_in,
        size=run.scaled(PAGES),
    )


@cell("clean-up-distinct")
def clean_up_distinct(run):
    pages = jobs.pages(run.scaled(PAGES))
    race_to_write(
        run,
        partial(_cleanup.with_verbs, pages, distinct=True),
        Peer("DuckDB", partial(_cleanup.distinct_with_duckdb, pages), 1),
        digest=pages_in,
        size=run.scaled(PAGES),
    )


def spark_surroundings(folder):
    """The settings and variables of Spark in one JVM, which is its quickest on one machine."""
    if not shutil.which("java"):
        raise Skip("Spark needs Java")
    settings = {
        "spark.master": f"local[{os.process_cpu_count()}]",
        "spark.app.name": "benchmarks",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "OFF",
        "spark.local.dir": str(folder),
    }
    return settings, {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}


@contextmanager
def local_spark():
    from pyspark import SparkConf, SparkContext

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        settings, variables = spark_surroundings(folder)
        with mock.patch.dict(os.environ, variables):
            context = SparkContext(conf=SparkConf().setAll(settings.items()))
        with context:
            yield context


def warm_up(run, *calls):
    """Pays for start-up and compilation, since a slow call is timed only once."""
    for call in calls * 2:
        call(run.tmp / "warm")
        shutil.rmtree(run.tmp / "warm", ignore_errors=True)


def lines_of(context, path):
    return context.textFile(str(path), context.defaultParallelism)


def parts_in(folder):
    return b"".join(part.read_bytes() for part in sorted(folder.glob("part-*")))


def in_any_order(folder):
    return hashlib.sha256(b"\n".join(sorted(parts_in(folder).split(b"\n")))).hexdigest()


@cell("reduce-by-key")
def reduce_by_key(run):
    context, path = run.shared(local_spark), data.text("english", run.scaled(TEXT))

    def ours(path):
        words = mr.TextInputFormat(path).values().flat_map(str.split)
        return words.map(lambda word: (word, 1)).reduce_by_key(add).collect()

    def theirs(path):
        words = lines_of(context, path).flatMap(str.split)
        return words.map(lambda word: (word, 1)).reduceByKey(add).collect()

    warm_up(run, lambda _: ours(path), lambda _: theirs(data.text("english", 2 * MB)))
    peer = Peer("PySpark RDDs", lambda: theirs(path), 3)
    run.race(lambda: ours(path), peer, digest=sorted, size=path.stat().st_size)


@cell("sort-by-key")
def sort_by_key(run):
    context, path = run.shared(local_spark), data.text("english", run.scaled(TEXT))

    def ours(out):
        lines = mr.TextInputFormat(path).values().map(lambda line: (line, len(line)))
        mr.TextOutputFormat(out).write(lines.sort_by_key())

    def theirs(out, path=path):
        lines = lines_of(context, path).map(lambda line: (line, len(line)))
        lines.sortByKey().map(lambda pair: f"{pair[0]}\t{pair[1]}").saveAsTextFile(str(out))

    warm_up(run, ours, lambda out: theirs(out, data.text("english", 2 * MB)))
    race_to_write(
        run,
        ours,
        Peer("PySpark RDDs", theirs, 5),
        digest=lambda out: hashlib.sha256(parts_in(out)).hexdigest(),
        size=path.stat().st_size,
    )


@cell("join")
def join(run):
    context, paths = run.shared(local_spark), jobs.users_and_orders(run.scaled(1_200_000))

    def as_line(joined):
        user, (name, order) = joined
        return f"{user}\t{name}\t{order}"

    def ours(out):
        users, orders = map(mr.KeyValueTextInputFormat, paths)
        mr.TextOutputFormat(out).write(users.join(orders).map(as_line))

    def theirs(out, paths=paths):
        users, orders = (lines_of(context, it).map(lambda line: line.split("\t")) for it in paths)
        users.join(orders).map(as_line).saveAsTextFile(str(out))

    warm_up(run, ours, lambda out: theirs(out, jobs.users_and_orders(50_000)))
    size = sum(path.stat().st_size for path in paths)
    race_to_write(run, ours, Peer("PySpark RDDs", theirs, 5), digest=in_any_order, size=size)


OUR_SCRIPT = """
import operator, sys, mrformats as mr
words = mr.TextInputFormat(sys.argv[1]).values().flat_map(str.split)
counts = words.map(lambda word: (word, 1)).reduce_by_key(operator.add)
mr.TextOutputFormat(sys.argv[2]).write(counts)
"""
SPARK_SCRIPT = """
import json, operator, sys, pyspark
context = pyspark.SparkContext(conf=pyspark.SparkConf().setAll(json.loads(sys.argv[3]).items()))
words = context.textFile(sys.argv[1], context.defaultParallelism).flatMap(str.split)
counts = words.map(lambda word: (word, 1)).reduceByKey(operator.add)
counts.map(lambda pair: f"{pair[0]}\\t{pair[1]}").saveAsTextFile(sys.argv[2])
"""


@cell("new-interpreter")
def new_interpreter(run):
    path = data.text("english", run.scaled(50 * MB))
    settings, variables = spark_surroundings(run.tmp)

    def script(code):
        command = [sys.executable, "-c", code, path]
        options = {"env": os.environ | variables, "check": True}
        return lambda out: subprocess.run([*command, out, json.dumps(settings)], **options)

    peer = Peer("PySpark", script(SPARK_SCRIPT), 10)
    race_to_write(run, script(OUR_SCRIPT), peer, digest=in_any_order, size=path.stat().st_size)


@cell("word-count-pattern")
def word_count_pattern(run):
    path = data.text("english", run.scaled(TEXT))

    def with_polars():
        found = pl.first().str.to_lowercase().str.extract_all("[a-z]+")
        words = pl.scan_lines(path).select(word=found).explode("word").drop_nulls()
        return words.group_by("word").len().collect(engine="streaming")

    run.race(
        lambda: mr.word_count(path, lowercase=True, pattern="[a-z]+"),
        Peer("Polars", with_polars, 3),
        digest=as_dict,
        size=path.stat().st_size,
    )


@cell("word-count")
def word_count(run):
    """The corpus is 71 MB, so no text comes more than twice. More would flatter us."""
    race_to_count_words(run, data.text("english", min(run.scaled(120 * MB), 120 * MB)), 6)


def survey(paths):
    """Whether the records are in order, and a sum that only the same records give in any order."""
    weights = np.random.default_rng(0).integers(1 << 63, size=jobs.RECORD // 4, dtype=np.uint64)
    is_sorted, total, last = True, 0, b""
    for path in paths:
        with path.open("rb") as file:
            while piece := file.read(100_000 * jobs.RECORD):
                lines = np.frombuffer(piece, f"S{jobs.RECORD}")
                is_sorted &= bool(last <= lines[0] and (lines[:-1] <= lines[1:]).all())
                hashes = np.frombuffer(piece, np.uint32).reshape(len(lines), -1) @ weights
                total, last = total + int((hashes * hashes).sum()), lines[-1]
    return is_sorted, total % (1 << 64)


@cell("memory/sort")
def sort_in_flat_memory(run):
    """10 GB with --large, which takes three times that of disk."""
    code = """
import sys, mrformats as mr
mr.TextOutputFormat(sys.argv[2]).write(mr.KeyValueTextInputFormat(sys.argv[1]).sort_by_key())
"""
    size, out = run.scaled(10 * GB // 8), run.tmp / "out"
    path = jobs.records(size)
    peak = run.peak_memory_of_any_process(code, path, out)
    if survey(sorted(out.glob("part-*"))) != (True, survey([path])[1]):
        raise AssertionError("the parts are not the input in order")
    run.bound(f"peak of a process, sorting {size / GB:.3g} GB", peak, "MiB", at_most=WORKER_MIB)


@cell("memory/reduce")
def reduce_in_flat_memory(run):
    """100 million keys with --large. A tenth of them come twice."""
    code = """
import operator, sys, mrformats as mr
keys, pairs = int(sys.argv[1]), mr.TextInputFormat(sys.argv[2:]).values().map(lambda key: (key, 1))
counts = pairs.reduce_by_key(operator.add).values()
found = dict(counts.map(lambda count: (count, 1)).reduce_by_key(operator.add).collect())
assert found == {1: keys - keys // 10, 2: keys // 10}, found
"""
    count = run.scaled(100_000_000 // 8)
    peak = run.peak_memory_of_any_process(code, count, jobs.keys(count), jobs.keys(count // 10))
    run.bound(f"peak of a process, reducing {count:,} keys", peak, "MiB", at_most=WORKER_MIB)
