"""Hadoop's `(row, None)` records, and writers that threads share."""

import sys
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from dataclasses import make_dataclass
from unittest.mock import MagicMock

import pytest

import mrformats as mr
from needs import need_packages
from writers import job_writer


@pytest.mark.parametrize("width", [1, 2, 3])
def test_a_row_paired_with_none_is_the_row(db, width):
    names, values = ["uid", "total", "n"][:width], ("u1", 2.5, 3)[:width]
    db.create(", ".join(["uid VARCHAR(99)", "total FLOAT8", "n INTEGER"][:width]))
    rows = [
        dict(zip(names, values, strict=True)),
        make_dataclass("Order", names)(*values),
        namedtuple("Order", names)(*values),
        values,
    ]
    pairs = [pair for row in rows for pair in [(row, None), (None, row), [row, None]]]
    output = mr.DBOutputFormat(db.url, table="t")
    for pair in pairs:
        output.write([pair])
    with job_writer(output) as writer:
        writer.write_all(pairs)
        for pair in pairs:
            writer.write(pair)
            writer.write(*pair)
    assert db.rows() == [values] * 4 * len(pairs)


def test_a_paired_dict_may_be_refilled_or_leave_a_column_out(lite):
    lite.create("n INTEGER, note TEXT DEFAULT 'none'")
    row = {}
    mr.DBOutputFormat(lite.url, table="t").write((row.update(n=n) or row, None) for n in range(2))
    assert lite.rows() == [(0, "none"), (1, "none")]


def test_json_and_arrays_beside_a_null_are_still_values(lite, pg):
    lite.create("id INTEGER PRIMARY KEY, j TEXT")
    mr.DBOutputFormat(lite.url, table="t").write([(None, {"a": 1}), (None, [1, 2, 3]), (None, {})])
    assert lite.rows() == [(1, '{"a": 1}'), (2, "[1, 2, 3]"), (3, "{}")]
    pg.create("j JSONB, a INTEGER[]")
    rows = [({"a": 1, "b": 2}, None), (None, [1, 2]), (None, None)]
    mr.DBOutputFormat(pg.url, table="t").write(rows)
    assert pg.sql("SELECT * FROM t") == rows


@pytest.mark.parametrize(
    ("kind", "paired"),
    [("JSON", {"j": 1, "n": 2}), ("JSON", (1, 2)), ("TEXT", [1, 2]), ("TEXT", {"j": 1, "typo": 2})],
)
def test_a_pair_that_could_be_either_is_refused(lite, kind, paired):
    lite.create(f"j {kind}, n INTEGER")
    with pytest.raises(ValueError, match="write the row alone"):
        mr.DBOutputFormat(lite.url, table="t").write([(paired, None)])
    assert lite.rows() == []


def write_from_threads(writer, records):
    def write(task):
        if task % 2:
            writer.write_all(records[task::4])
        else:
            for record in records[task::4]:
                writer.write(*record)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(write, range(4)))
    finally:
        sys.setswitchinterval(interval)


def test_threads_share_a_writer(db):
    db.create("n INTEGER, s TEXT")
    rows = [(n, str(n)) for n in range(8000)]
    with job_writer(mr.DBOutputFormat(db.url, table="t")) as writer:
        write_from_threads(writer, rows)
    assert db.rows() == rows


def test_threads_share_an_hbase_writer(monkeypatch):
    need_packages("happybase")
    stored, connection = [], MagicMock()
    table = connection.table.return_value
    table.regions.return_value = [{"start_key": b""}]
    table.families.return_value = [b"f"]
    table.batch.return_value.put = lambda key, cells: stored.append((key, cells))
    monkeypatch.setattr("happybase.Connection", lambda *_: connection)
    rows = [(b"%05d" % n, {b"f:v": b"x" * 2000}) for n in range(8000)]
    with job_writer(mr.TableOutputFormat("hbase://127.0.0.1:1", table="t")) as writer:
        write_from_threads(writer, rows)
    assert sorted(stored, key=lambda row: row[0]) == rows
