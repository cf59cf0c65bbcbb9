"""Reading SequenceFiles, which real Hadoop writes here, and fixed-length records."""

import os
from collections import deque

import numpy as np

import mrformats as mr
from harness import MB, Peer, SelfTimed, cell, data, last
from oracle import CODECS

from ._peers import arrow_rows, hadoop

LAYOUTS = ["none", "record-deflate", *(f"block-{codec}" for codec in CODECS)]
# Bytes of text in a default run. The slow layouts get less, for Hadoop's sake.
SIZES = {"record-deflate": 16 * MB, "block-bzip2": 8 * MB}


def sequence_files(run, layout, size):
    """A folder of equal parts, each of LongWritable line numbers and Text lines."""
    kind, _, codec = layout.partition("-")
    part_size = min(size, 32 * MB)

    def make(folder):
        lines = data.text("english", part_size).read_bytes().splitlines()
        first = run.shared(hadoop).write_sequence_file(
            folder / "part-00000",
            enumerate(lines),
            "LongWritable",
            compression=codec or None,
            compression_type=kind,
        )
        for number in range(1, size // part_size):
            os.link(first, folder / f"part-{number:05}")

    return data.cached(f"english-{size}-{layout}.seq.d", make)


def spark():
    from pyspark import SparkConf, SparkContext

    conf = SparkConf().setMaster("local[*]").setAppName("benchmarks")
    conf.set("spark.ui.enabled", "false").set("spark.ui.showConsoleProgress", "false")
    context = SparkContext(conf=conf)
    context.setLogLevel("ERROR")
    return context


@cell("iterate-sequence/{layout}", layout=("none", "block-snappy"))
def iterate_sequence(run, layout):
    def with_pyspark(folder):
        records = run.shared(spark).sequenceFile(str(folder))
        return records.mapPartitions(lambda part: deque(part, maxlen=1)).collect()[-1]

    with_pyspark(sequence_files(run, layout, 4 * MB))  # its start-up is not counted
    size = run.scaled(32 * MB)
    folder = sequence_files(run, layout, size)
    run.race(
        lambda: last(mr.SequenceFileInputFormat(folder)),
        Peer("PySpark", lambda: with_pyspark(folder), 10),
        size=size,
    )


@cell("sequence-batches/{layout}", layout=LAYOUTS)
def sequence_batches(run, layout):
    size = run.scaled(SIZES.get(layout, 128 * MB))
    folder = sequence_files(run, layout, size)
    jvm = run.shared(hadoop)
    jvm.time_read("SequenceFileInputFormat", [sequence_files(run, layout, 2 * MB)])  # warms the JIT

    def in_the_jvm():
        return SelfTimed(*jvm.time_read("SequenceFileInputFormat", [folder]))

    run.race(
        lambda: arrow_rows(mr.SequenceFileInputFormat(folder)),
        Peer("Hadoop, in the JVM", in_the_jvm, 2),
        size=size,
        rounds=3,
    )


@cell("fixed-to-numpy/{length}", length=(16, 100, 4000))
def fixed_to_numpy(run, length):
    size = run.scaled(256 * MB) // length * length
    path = data.fixed("english", size)

    def batches():
        rows = 0
        for batch in mr.FixedLengthInputFormat(path, record_length=length).batches():
            _, records = batch.to_numpy()
            rows += len(records)
        return rows, records[-1].tobytes()

    def whole():
        records = np.fromfile(path, np.uint8).reshape(-1, length)
        return len(records), records[-1].tobytes()

    run.race(batches, Peer("numpy.fromfile", whole, 1), size=size)
