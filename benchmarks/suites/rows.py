"""Rows in and out: JSON Lines, CSV and Parquet, and whole files."""

import csv
import os
import shutil
from collections import deque

import duckdb
import polars as pl
import pyarrow.json
import pyarrow.parquet
lazy import orjson

import mrformats as mr
from harness import GB, KB, Peer, cell, data, last, need, rows

from ._peers import check_start


def json_lines(run, kind):
    return rows.json_lines(kind, run.scaled(rows.SIZES[kind]))


def contents(table):
    """The names and values of any library's table, whichever layout it has for text and lists."""
    frame = pl.DataFrame(table).rechunk()
    return frame.schema, len(frame), hash(frame.hash_rows().to_numpy().tobytes())


def final(items):
    return deque(items, maxlen=1)[0]


def values(source):
    return (value for _, value in source)


def with_duckdb(path, columns):
    with duckdb.connect() as database:
        database.execute("SET enable_progress_bar = false")
        query = f"SELECT {columns} FROM read_ndjson($path)"
        return database.sql(query, params={"path": str(path)}).to_arrow_table()


def with_orjson(path):
    with open(path, "rb") as file:
        yield from map(orjson.loads, file)


@cell("json-table/{kind}", kind=rows.SIZES)
def json_table(run, kind):
    path, target = json_lines(run, kind), {"docs": 2, "escaped": 1.5, "events": 2.5}[kind]
    run.race(
        lambda: mr.JsonInputFormat(path).to_arrow(),
        Peer("pyarrow", lambda: pyarrow.json.read_json(path), target),
        Peer("Polars", lambda: pl.read_ndjson(path), target),
        Peer("DuckDB", lambda: with_duckdb(path, "*"), target),
        digest=contents,
        size=path.stat().st_size,
    )


@cell("json-one-field/{kind}", kind=rows.SIZES)
def json_one_field(run, kind):
    path, target = json_lines(run, kind), 2.5
    only_id = pyarrow.json.ParseOptions(
        explicit_schema=pyarrow.schema({"id": pyarrow.int64()}), unexpected_field_behavior="ignore"
    )
    run.race(
        lambda: mr.JsonInputFormat(path, columns=["id"]).to_arrow(),
        Peer("pyarrow", lambda: pyarrow.json.read_json(path, parse_options=only_id), target),
        Peer("Polars", lambda: pl.scan_ndjson(path).select("id").collect(), target),
        Peer("DuckDB", lambda: with_duckdb(path, "id"), target),
        digest=contents,
        size=path.stat().st_size,
    )


@cell("json-iterate/{kind}", kind=rows.SIZES)
def json_iterate(run, kind):
    need("orjson")
    path = json_lines(run, kind)
    check_start(values(mr.JsonInputFormat(path)), with_orjson(path))

    def loop():
        with open(path, "rb") as file:
            for line in file:
                row = orjson.loads(line)
        return row

    run.race(
        lambda: last(mr.JsonInputFormat(path))[1],
        Peer("orjson.loads", loop, 1.5 if kind == "events" else 2),
        size=path.stat().st_size,
    )


def race_to_write(run, given, peer, size):
    """`peer.call(file)` fills one open file. Both end with their bytes on disk."""
    folder = run.tmp / "out"

    def theirs():
        folder.mkdir()
        with open(folder / "part-r-00000.jsonl", "wb") as file:
            peer.call(file)
            file.flush()
            os.fsync(file.fileno())

    def clear():
        shutil.rmtree(folder, ignore_errors=True)
        os.sync()

    run.race(
        lambda: mr.JsonOutputFormat(folder).write(given),
        Peer(peer.name, theirs, peer.at_least),
        digest=lambda _: contents(pl.read_ndjson(sorted(folder.glob("part-*")))),
        before=clear,
        size=size,
    )


@cell("json-write-table/{kind}", kind=rows.SIZES)
def json_write_table(run, kind):
    path = json_lines(run, kind)
    frame = pl.read_ndjson(path)
    peer = Peer("Polars write_ndjson", frame.write_ndjson, 1.2)
    race_to_write(run, frame, peer, path.stat().st_size)


@cell("json-write-dicts/{kind}", kind=rows.SIZES)
def json_write_dicts(run, kind):
    def loop(file):
        for row in dicts:
            file.write(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE))

    need("orjson")
    path = json_lines(run, kind)
    dicts = list(with_orjson(path))
    race_to_write(run, dicts, Peer("orjson.dumps", loop, 1.5), path.stat().st_size)


@cell("csv-to-polars")
def csv_to_polars(run):
    path = rows.orders(run.scaled(rows.CSV_SIZE))
    run.race(
        lambda: mr.CsvInputFormat(path).to_polars(),
        Peer("Polars, as text", lambda: pl.read_csv(path, infer_schema=False), 1.5),
        digest=contents,
        size=path.stat().st_size,
    )


@cell("csv-iterate")
def csv_iterate(run):
    def with_csv(consume):
        with open(path, encoding="utf-8", newline="") as file:
            return consume(csv.DictReader(file))

    path = rows.orders(run.scaled(rows.CSV_SIZE))
    with_csv(lambda theirs: check_start(values(mr.CsvInputFormat(path)), theirs))
    run.race(
        lambda: last(mr.CsvInputFormat(path))[1],
        Peer("csv.DictReader", lambda: with_csv(final), 4),
        size=path.stat().st_size,
    )


@cell("parquet-table/{kind}", kind=rows.SIZES)
def parquet_table(run, kind):
    path = rows.parquet(kind, run.scaled(rows.SIZES[kind]))
    run.race(
        lambda: mr.ParquetInputFormat(path).to_arrow(),
        Peer("pyarrow.parquet", lambda: pyarrow.parquet.read_table(path), 0.9),
        digest=contents,
        size=path.stat().st_size,
    )


@cell("whole-files")
def whole_files(run):
    def with_pathlib():
        return ((str(it), it.read_text(encoding="utf-8")) for it in sorted(folder.iterdir()))

    folder = data.folder("english", run.scaled(15_000), 3 * KB)
    check_start(mr.WholeFileInputFormat(folder), with_pathlib())
    run.race(
        lambda: last(mr.WholeFileInputFormat(folder)),
        Peer("Path.read_text", lambda: last(with_pathlib()), 2),
        size=run.scaled(15_000) * 3 * KB,
    )


@cell("memory/{name}", name=("Json", "Csv", "Parquet"))
def memory(run, name):
    """The input is one file, named as often as it takes. Parquet counts as its rows do in JSON."""
    size = run.scaled(rows.CSV_SIZE if name == "Csv" else rows.SIZES["docs"])
    make = {"Json": rows.json_lines, "Parquet": rows.parquet}.get(name)
    path, times = make("docs", size) if make else rows.orders(size), -(-run.scaled(GB) // size)
    code = f"import sys, mrformats\nfor record in mrformats.{name}InputFormat(sys.argv[1:]): pass"
    for copies in (times, 10 * times):
        peak = run.peak_memory(code, *[path] * copies)
        run.bound(f"peak, iterating {copies * size / GB:.1f} GB", peak, "MiB", at_most=128)
