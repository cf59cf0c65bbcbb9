"""The formats whose states and indexes are kept in `tests/data/version1`, and how they were made.

The samples come from a release build of commit c4f46df on CPython 3.11, which ran this file:

    python tests/source/version1.py EMPTY_FOLDER

Never make them again with later code, since they stand for what users have kept.
"""

import bz2
import gzip
import hashlib
import json
import os
import sqlite3
import sys
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import zstandard

import mrformats as mr

# Fingerprints cover absolute paths and modification times. On Linux this path is the same text
# in whichever folder a process works.
HERE = "/proc/self/cwd"
MODIFIED = 1_700_000_000


class Squares(mr.InputFormat):
    def __init__(self, *sizes):
        self.sizes = sizes

    def get_splits(self):
        return [(sum(self.sizes[:n]), size) for n, size in enumerate(self.sizes)]

    def create_record_reader(self, split):
        return ((n, str(n * n)) for n in range(split[0], sum(split)))


class Upper(mr.TextInputFormat):
    def create_record_reader(self, split):
        return ((offset, line.upper()) for offset, line in super().create_record_reader(split))


@dataclass
class Repeat:
    """A mapper with no bytecode in its fingerprint, which is so the same on every CPython."""

    times: int

    def __call__(self, key, value):
        return ((key, f"{value}/{n}") for n in range(self.times))


def twice(key, value):
    yield key, value
    yield key, value.upper()


def text(name="text", **options):
    return mr.TextInputFormat(f"{HERE}/{name}", **options)


def pairs(name):
    return mr.KeyValueTextInputFormat(f"{HERE}/text/{name}")


def checkpointed(suffix):
    return text(f"long.{suffix}", max_split_size=2000).splittable(f"{HERE}/{suffix}.checkpoints")


def table(**options):
    return mr.DBInputFormat(f"sqlite:///{HERE}/table.db", table="t", num_splits=3, **options)


def dataset(fmt, **options):
    from mrformats.torch import RecordDataset

    return RecordDataset(fmt, rank=1, world_size=2, seed=5, **options)


# Each with the number of records that were read before its state was taken.
READERS = {
    "text": (text, 77),
    "text share": (lambda: text(max_split_size=200).shard(1, 3), 11),
    "gzip": (lambda: text("long.gz"), 23_456),
    "gzip share": (lambda: checkpointed("gz").shard(1, 2), 1234),
    "zstd share": (lambda: checkpointed("zst").shard(1, 2), 1234),
    "bzip2 share": (lambda: text("long.bz2").shard(1, 2), 1777),
    "checkpointed bzip2 share": (lambda: checkpointed("bz2").shard(1, 2), 1777),
    "nline": (lambda: mr.NLineInputFormat(f"{HERE}/text", lines_per_split=7), 24),
    "sequence": (lambda: mr.SequenceFileInputFormat(f"{HERE}/records.seq"), 37),
    "sequence blocks": (lambda: mr.SequenceFileInputFormat(f"{HERE}/blocks.seq"), 37),
    "with path": (lambda: text().with_path(), 77),
    "custom": (lambda: Squares(5, 0, 9, 4), 8),
    "custom share": (lambda: Squares(5, 0, 9, 4, 6).shard(1, 2), 2),
    "subclass": (lambda: Upper(f"{HERE}/text"), 77),
    "union": (lambda: mr.MultipleInputs([(pairs("a"), None), (pairs("b"), None)]), 77),
    "mappers": (lambda: mr.MultipleInputs([(Squares(4), Repeat(2)), (text(), Repeat(3))]), 48),
    "function mapper": (lambda: mr.MultipleInputs([(text(), twice)]), 41),
    "inner join": (lambda: mr.CompositeInputFormat("inner", pairs("a"), pairs("b")), 15),
    "partitioned join": (
        lambda: mr.CompositeInputFormat("outer", pairs("a"), pairs("b"), partitioned=True),
        15,
    ),
    "table": (table, 31),
    "table by text": (lambda: table(split_by="name"), 31),
}
DATASETS = {
    "dataset": (lambda: dataset(text()), 17),
    "uneven dataset": (lambda: dataset(text(), even=None), 17),
    "shuffled dataset": (lambda: dataset(text(), shuffle=True), 17),
    "shuffled gzip dataset": (lambda: dataset(text("long.gz"), shuffle=True), 1234),
    "shuffled custom dataset": (lambda: dataset(Squares(5, 0, 9, 4), shuffle=True), 4),
}


def summary(records):
    return {"count": len(records), "sha256": hashlib.sha256(repr(records).encode()).hexdigest()}


def fix_times():
    for path in Path().rglob("*"):
        os.utime(path, (MODIFIED, MODIFIED))


def write_inputs():
    Path("text").mkdir()
    Path("text/a").write_bytes("".join(f"{n // 2:02}\té{n}\n" for n in range(60)).encode())
    Path("text/b").write_bytes("".join(f"{n // 3 * 2:02}\tb{n}\r\n" for n in range(45)).encode())
    # Long enough for several checkpoints and bzip2 blocks, yet small once compressed.
    runs = [f"run {n:03} {'abcdefghij' * 5}\n".encode() * 2000 for n in range(20)]
    with gzip.GzipFile("long.gz", "wb", mtime=0) as file:
        for run in runs:
            file.write(run)
            file.flush()
    Path("long.bz2").write_bytes(bz2.compress(b"".join(runs[:6]), 1))
    Path("long.zst").write_bytes(b"".join(map(zstandard.compress, runs)))
    for name, compression in [("records", None), ("blocks", "deflate")]:
        classes = {"key_class": "LongWritable", "value_class": "Text"}
        blocks = {"compression_type": "block"} if compression else {}
        output = mr.SequenceFileOutputFormat("out", compression=compression, **classes, **blocks)
        output.write((n, f"v{n}") for n in range(60))
        next(Path("out").glob("part-*")).rename(f"{name}.seq")
        Path("out/_SUCCESS").unlink()
        Path("out").rmdir()
    with closing(sqlite3.connect("table.db")) as database, database:
        database.execute("PRAGMA page_size = 512")
        database.execute("CREATE TABLE t (id INTEGER PRIMARY KEY, name TEXT)")
        database.executemany(
            "INSERT INTO t VALUES (?, ?)", ((3 * n, f"n{n % 7}") for n in range(70))
        )
    fix_times()


def write_samples():
    samples = {}
    for name, (make, taken) in (READERS | DATASETS).items():
        source = make()
        reader = iter(source)
        assert len(list(islice(reader, taken))) == taken
        state = json.dumps((source if name in DATASETS else reader).state_dict())
        samples[name] = {"state": json.loads(state), "rest": summary(list(reader))}
    Path("states.json").write_text(json.dumps(samples, indent=1) + "\n")
    text().index("text.index")
    Upper(f"{HERE}/text").index("subclass.index")


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    write_inputs()
    write_samples()
