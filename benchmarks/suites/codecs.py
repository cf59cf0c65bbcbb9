"""Compressed text: reading it, writing it, and splitting it through a checkpoint index."""

import gzip
import io
import os
import shutil

import duckdb
import indexed_bzip2
import polars as pl
import zstandard

import mrformats as mr
from harness import MB, Peer, cell, data, last

from ._peers import arrow_rows, check_start, last_line, offsets_and_lines


def open_indexed_bzip2(path, _mode, encoding):
    stream = indexed_bzip2.open(os.fspath(path), parallelization=os.cpu_count())
    return io.TextIOWrapper(stream, encoding)


def race_lines(run, plain, codec, name, opener, at_least):
    path = data.compressed(plain, codec)
    check_start(mr.TextInputFormat(path), offsets_and_lines(plain))
    run.race(
        lambda: last(mr.TextInputFormat(path))[1],
        Peer(name, lambda: last_line(path, opener), at_least),
        size=plain.stat().st_size,
    )


@cell("iterate-bzip2/{kind}", kind=("english", "jsonl"))
def iterate_bzip2(run, kind):
    plain = data.text(kind, run.scaled(64 * MB))
    race_lines(run, plain, "bzip2", "indexed_bzip2", open_indexed_bzip2, 1.1)


@cell("iterate-zstd/{kind}", kind=("english", "jsonl"))
def iterate_zstd(run, kind):
    plain = data.text(kind, run.scaled(250 * MB))
    race_lines(run, plain, "zstd", "zstandard.open", zstandard.open, 2)


@cell("to-polars-zstd/{kind}", kind=("english", "jsonl"))
def to_polars_zstd(run, kind):
    plain = data.text(kind, run.scaled(250 * MB))
    path = data.compressed(plain, "zstd")
    run.race(
        lambda: mr.TextInputFormat(path).to_polars(),
        Peer("polars.read_lines", lambda: pl.read_lines(path), 1.1),
        digest=lambda table: (len(table), table["line"].str.len_bytes().sum()),
        size=plain.stat().st_size,
    )


@cell("folder-batches/{codec}", codec=("gzip", "zstd"))
def folder_batches(run, codec):
    count, size = 16, run.scaled(16 * MB)
    folder = data.folder("jsonl", count, size, codec, suffix=".jsonl")
    pattern = str(folder / "*")

    def with_polars():
        query = pl.scan_lines(pattern).select(pl.len(), pl.col("line").str.len_bytes().sum())
        return query.collect(engine="streaming").item(0, 0)

    def with_duckdb():
        options = "columns={'line': 'VARCHAR'}, delim='\x01', quote='', escape='', header=false"
        query = f"select count(*), sum(strlen(line)) from read_csv(?, {options}, auto_detect=false)"
        return duckdb.execute(query, [pattern]).fetchone()[0]

    run.race(
        lambda: arrow_rows(mr.TextInputFormat(folder)),
        Peer("Polars", with_polars, 2),
        Peer("DuckDB", with_duckdb, 2),
        size=count * size,
    )


@cell("write-gzip")
def write_gzip(run):
    plain = data.text("english", run.scaled(32 * MB))
    records = list(enumerate(plain.read_text("utf-8").split("\n")))
    folder = run.tmp / "out"

    def ours():
        mr.TextOutputFormat(folder, compression="gzip").write(records)
        return folder / "part-r-00000.gz"

    def theirs():
        with gzip.open(run.tmp / "peer.gz", "wt", compresslevel=6, encoding="utf-8") as file:
            file.writelines(f"{key}\t{value}\n" for key, value in records)
        return run.tmp / "peer.gz"

    run.race(
        ours,
        Peer("gzip.open", theirs, 4),
        digest=lambda path: hash(gzip.decompress(path.read_bytes())),
        before=lambda: shutil.rmtree(folder, ignore_errors=True),
        size=plain.stat().st_size,
    )
    shutil.rmtree(folder, ignore_errors=True)
    growth = ours().stat().st_size / (run.tmp / "peer.gz").stat().st_size
    run.bound("our file's size over gzip's", growth, "x", at_most=1.03)


@cell("one-gzip-file")
def one_gzip_file(run):
    """What a checkpoint index costs, and what it gives."""
    path = data.compressed(data.text("english", run.scaled(250 * MB)), "gzip")
    plain, index = mr.TextInputFormat(path), run.tmp / "checkpoints"
    [build] = run.seconds(lambda: plain.splittable(index), before=lambda: index.unlink(True))
    indexed = plain.splittable(index)
    whole, split, seek = run.seconds(plain.count, indexed.count, indexed.shard(99, 100).first)
    run.bound("building the index, in plain passes", build / whole, "x")
    run.bound("the index's size", 100 * index.stat().st_size / path.stat().st_size, "%")
    run.bound("count() with the index, faster by", whole / split, "x")
    run.bound("the first record of the last shard", 1000 * seek, "ms")
