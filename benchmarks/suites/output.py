"""Writing. Every contestant ends with its bytes on disk."""

import gzip
import hashlib
import os
import shutil

import mrformats as mr
from harness import MB, Peer, cell, data


def pairs(run, kind, size):
    """A list of `(str, str)`, and the bytes that they take as lines."""
    path = data.pairs(kind, run.scaled(size))
    lines = path.read_text(encoding="utf-8").split("\n")[:-1]
    return [tuple(line.split("\t", 1)) for line in lines], path.stat().st_size


def race(run, ours, peer, size, name="part-r-00000", read=bytes):
    """`ours(folder)` writes a job's folder, and `peer.call(file)` one open file in it."""
    folder, write = run.tmp / "out", peer.call

    def theirs():
        folder.mkdir()
        with open(folder / name, "wb") as file:
            write(file)
            file.flush()
            os.fsync(file.fileno())

    def clear():
        shutil.rmtree(folder, ignore_errors=True)
        os.sync()

    run.race(
        lambda: ours(folder),
        Peer(peer.name, theirs, peer.at_least),
        digest=lambda _: hashlib.sha256(read((folder / name).read_bytes())).hexdigest(),
        before=clear,
        size=size,
    )


def writelines(records, file):
    with open(file.fileno(), "w", encoding="utf-8", newline="\n", closefd=False) as text:
        text.writelines(f"{key}\t{value}\n" for key, value in records)


@cell("text-pairs/{kind}", kind=data.KINDS)
def text_pairs(run, kind):
    records, size = pairs(run, kind, 100 * MB)
    race(
        run,
        lambda folder: mr.TextOutputFormat(folder).write(records),
        Peer("writelines", lambda file: writelines(records, file), 2),
        size,
    )


@cell("text-pairs/counts")
def counts(run):
    words = data.text("english", run.scaled(20 * MB)).read_text(encoding="utf-8").split()
    records = [(word, number) for number, word in enumerate(words)]
    race(
        run,
        lambda folder: mr.TextOutputFormat(folder).write(records),
        Peer("writelines", lambda file: writelines(records, file), 2),
        None,
    )


@cell("gzip/{kind}", kind=("english", "jsonl"))
def write_gzip(run, kind):
    def with_gzip(file):
        with gzip.open(file, "wt", 6, encoding="utf-8", newline="\n") as text:
            text.writelines(f"{key}\t{value}\n" for key, value in records)

    records, size = pairs(run, kind, 40 * MB)
    options = {"compression": "gzip", "compression_level": 6}
    race(
        run,
        lambda folder: mr.TextOutputFormat(folder, **options).write(records),
        Peer("gzip.open", with_gzip, 4),
        size,
        "part-r-00000.gz",
        gzip.decompress,
    )


@cell("arrow")
def arrow(run):
    import polars as pl

    def with_polars(file):
        frame.write_csv(file, include_header=False, separator="\t", quote_style="never")

    records, size = pairs(run, "english", 100 * MB)
    frame = pl.DataFrame({"key": range(len(records)), "value": [value for _, value in records]})
    race(
        run,
        lambda folder: mr.TextOutputFormat(folder).write(frame),
        Peer("Polars write_csv", with_polars, 1),
        size,
    )


@cell("memory/{names}-names", names=(1, 5000))
def memory(run, names):
    code = """
import sys, mrformats as mr
names, count = int(sys.argv[2]), int(sys.argv[3])
records = ((f"{n % names}", n, "x" * 1000) for n in range(count))
mr.MultipleOutputs(mr.TextOutputFormat(sys.argv[1])).write(records)
"""
    peak = run.peak_memory(code, run.tmp / "out", names, run.scaled(1_000_000))
    run.bound("peak memory", peak, "MiB", at_most=128)
