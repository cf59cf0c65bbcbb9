import datetime as dt
import pickle
import subprocess
import sys
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import mrformats as mr
from databases import HOSTILE_NAMES, quoted

ORDERS = "uid INTEGER PRIMARY KEY, items INTEGER NOT NULL DEFAULT 7, note VARCHAR(20)"
TEXTS = ["", "\\N", "NULL", "\\.", 'a,"b"', "a\tb\r\nc\\", "'); DROP TABLE t; --", "%s ?", "中😀"]


@dataclass
class Order:
    note: str
    uid: int


def attempt(output, task, number, rows):
    with output.get_record_writer(task, number) as writer:
        writer.write_all(rows)


def staged(output, rows):
    committer = output.get_output_committer()
    committer.setup_job()
    try:
        attempt(output, 0, 0, rows)
        committer.commit_task(0)
        committer.commit_job()
    except BaseException:
        committer.abort_job()
        raise


@pytest.fixture(params=[mr.DBOutputFormat.write, staged], ids=["direct", "staged"])
def write(request):
    return request.param


def test_records_of_every_kind_fill_their_columns(db, write):
    db.create(ORDERS)
    write(
        mr.DBOutputFormat(db.url, table="t"),
        [
            (1, 10, "tuple"),
            [2, 20, None],
            {"note": "mapping", "items": 30, "uid": 3},
            {"uid": 4},
            Order("dataclass", 5),
            namedtuple("ByName", "items uid")(60, 6),
            namedtuple("ByPlace", "a b c")(7, 70, "place"),
            (np.int64(8), np.int32(80), pd.NA),
        ],
    )
    assert db.rows() == [
        (1, 10, "tuple"),
        (2, 20, None),
        (3, 30, "mapping"),
        (4, 7, None),
        (5, 7, "dataclass"),
        (6, 60, None),
        (7, 70, "place"),
        (8, 80, None),
    ]
    assert db.tables() == ["t"]


def test_columns_order_tuples_and_pick_from_mappings(db, write):
    db.create(ORDERS)
    output = mr.DBOutputFormat(db.url, table="t", columns=["note", "uid"])
    write(output, [("a", 1), {"uid": 2, "note": "b", "items": 0}])
    write(output, [])
    write(output, pa.table({"key": ["c"], "value": [3]}))
    assert db.rows() == [(1, 7, "a"), (2, 7, "b"), (3, 7, "c")]


def test_a_producer_may_refill_one_dict(lite):
    lite.create(ORDERS)
    row = {}
    mr.DBOutputFormat(lite.url, table="t").write(row.update(uid=i) or row for i in range(3))
    assert [uid for uid, *_ in lite.rows()] == [0, 1, 2]


@pytest.mark.parametrize("source", ["tuples", "arrow", "polars", "pandas"])
def test_values_arrive_unchanged(db, write, source):
    columns = "id BIGINT, s TEXT, f FLOAT8, d DECIMAL(9, 7), day DATE, at TIMESTAMP(6) NULL, b BOOL"
    db.create(columns)
    moment = dt.datetime(2027, 1, 2, 3, 4, 5, 6)
    rows = [
        (2**62 + i, text, 1e300 / 3, Decimal("0.0000001"), moment.date(), moment, True)
        for i, text in enumerate(TEXTS)
    ]
    rows.append((0, *[None] * 6))
    db.create(columns, rows, "expected")
    table = pa.table(list(zip(*rows, strict=True)), names=["id", "s", "f", "d", "day", "at", "b"])
    records = {
        "tuples": rows,
        "arrow": table.select(range(6, -1, -1)),
        "polars": pl.from_arrow(table),
        "pandas": table.to_pandas().iloc[[1, 0, *range(2, len(rows))]],
    }[source]
    write(mr.DBOutputFormat(db.url, table="t"), records)
    assert db.rows() == db.rows("expected")


def test_binary_and_single_null_columns(db, write):
    db.create(f"b {'BYTEA' if db.kind == 'postgresql' else 'BLOB'}, s TEXT")
    every_byte = bytes(range(256))
    write(mr.DBOutputFormat(db.url, table="t"), pa.table({"b": [every_byte]}))
    write(mr.DBOutputFormat(db.url, table="t"), pa.table({"s": [None, "", "\\."]}))
    assert db.sql("SELECT * FROM t") == [
        (every_byte, None),
        (None, None),
        (None, ""),
        (None, "\\."),
    ]


def test_postgres_json_arrays_and_views(pg, write):
    pg.create("id INTEGER GENERATED ALWAYS AS IDENTITY, j JSONB, a INTEGER[]")
    pg.sql("CREATE VIEW v AS SELECT j, a FROM t")
    write(
        mr.DBOutputFormat(pg.url, table="t"), [({"a": [1]}, [1, None]), ([1], []), ("true", None)]
    )
    write(mr.DBOutputFormat(pg.url, table="v"), [([2], [3])])
    assert pg.rows() == [(1, {"a": [1]}, [1, None]), (2, [1], []), (3, True, None), (4, [2], [3])]


def test_generated_columns_are_left_to_the_database(db, write):
    serial = {"sqlite": "INTEGER", "postgresql": "SERIAL", "mariadb": "INTEGER AUTO_INCREMENT"}
    db.create(
        f"id {serial[db.kind]} PRIMARY KEY, n INT, twice INT GENERATED ALWAYS AS (n * 2) STORED"
    )
    write(mr.DBOutputFormat(db.url, table="t"), [{"n": 4}, (9, 5)])
    assert db.rows() == [(1, 4, 8), (9, 5, 10)]


def test_hostile_names_stay_names(db, write):
    db.create("x INTEGER", name="canary")
    row = tuple(range(len(HOSTILE_NAMES)))
    for name in HOSTILE_NAMES:
        db.create(", ".join(f"{quoted(column)} INTEGER" for column in HOSTILE_NAMES), name=name)
        output = mr.DBOutputFormat(db.url, table=name)
        write(output, [row, row, dict(zip(HOSTILE_NAMES, row, strict=True))])
        assert db.rows(name) == [row] * 3
    assert db.tables() == sorted([*HOSTILE_NAMES, "canary"])


def failing(error):
    yield from ((i, 0, "new") for i in range(1, 3000))
    if isinstance(error, BaseException):
        raise error
    yield error


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        (ZeroDivisionError(), ZeroDivisionError),
        (KeyboardInterrupt(), KeyboardInterrupt),
        ((0, 0, "duplicate"), mr.DatabaseError),
        ((-1, None, "not null"), mr.DatabaseError),
        ((-1, 0), ValueError),
        ({"uid": -1, "typo": 0}, ValueError),
        (namedtuple("Swapped", "items x y")(-1, 0, "z"), ValueError),
        ("abc", TypeError),
    ],
)
def test_a_write_that_fails_half_way_leaves_nothing(db, write, fault, error):
    db.create(ORDERS, [(0, 0, "old")])
    with pytest.raises(error):
        write(mr.DBOutputFormat(db.url, table="t"), failing(fault))
    assert db.rows() == [(0, 0, "old")]
    assert db.tables() == ["t"]


def test_a_killed_write_leaves_nothing(db):
    db.create(ORDERS)
    code = """if True:
        import os, sys, mrformats as mr
        rows = ((i, 0, None) if i < 30000 else os._exit(9) for i in range(40000))
        mr.DBOutputFormat(sys.argv[1], table="t").write(rows)
    """
    assert subprocess.run([sys.executable, "-c", code, db.url]).returncode == 9
    assert (db.rows(), db.tables()) == ([], ["t"])


def test_only_a_tasks_first_committed_attempt_is_published(db):
    db.create("n INTEGER, note TEXT")
    output = mr.DBOutputFormat(db.url, table="t")
    committer = output.get_output_committer()
    committer.setup_job()
    copy = pickle.loads(pickle.dumps(output))
    for task, number in [(0, 0), (0, 1), (1, 0), (1, 1), (2, 0)]:
        attempt(copy, task, number, [(task, "overwritten")])
        attempt(copy, task, number, [(task, f"attempt {number}")])
    for task, number in [(0, 1), (0, 0), (0, 1)]:
        copy.get_output_committer().commit_task(task, number)
    committer.abort_task(0, 1)
    committer.abort_task(1, 0)
    with pytest.raises(ValueError, match="no closed writer"):
        committer.commit_task(1, 0)
    committer.commit_task(1, 1)
    assert db.rows() == []
    committer.commit_job()
    with pytest.raises(mr.DatabaseError, match="has ended"):
        committer.commit_job()
    assert db.rows() == [(0, "attempt 1"), (1, "attempt 1")]
    assert db.tables() == ["t"]


def test_racing_attempts_publish_each_task_once(db):
    db.create("task INTEGER, n INTEGER")
    output = mr.DBOutputFormat(db.url, table="t")
    output.get_output_committer().setup_job()

    def run(number):
        attempt(output, number // 4, number, [(number // 4, n) for n in range(50)])
        output.get_output_committer().commit_task(number // 4, number)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run, range(12)))
    output.get_output_committer().commit_job()
    assert sorted(db.rows()) == [(task, n) for task in range(3) for n in range(50)]


def test_an_open_writer_neither_blocks_nor_outlives_an_abort(db):
    db.create("n INTEGER")
    output = mr.DBOutputFormat(db.url, table="t")
    committer = output.get_output_committer()
    committer.setup_job()
    straggler = output.get_record_writer(0)
    for n in range(1000):
        straggler.write((n,), None)
    committer.abort_job()
    committer.abort_job()
    with pytest.raises(mr.DatabaseError):
        straggler.close()
    with pytest.raises(ValueError, match="aborted"):
        straggler.close()
    assert (db.rows(), db.tables()) == ([], ["t"])


def test_staged_rows_that_vanish_fail_the_job(pg):
    pg.create("n INTEGER")
    output = mr.DBOutputFormat(pg.url, table="t")
    committer = output.get_output_committer()
    committer.setup_job()
    attempt(output, 0, 0, [(1,)])
    committer.commit_task(0)
    pg.sql(f"TRUNCATE {next(name for name in pg.tables() if name.endswith('_r'))}")
    with pytest.raises(mr.DatabaseError, match="0 of 1 staged rows"):
        committer.commit_job()
    assert pg.tables() == ["t"]


def test_a_table_can_feed_a_write_to_its_own_database(db, write):
    rows = [(i, "x" * 500) for i in range(6000)]  # more than SQLite caches
    db.create("id INTEGER, s TEXT", rows)
    source = mr.DBInputFormat(db.url, table="t", split_by="id", num_splits=3)
    write(mr.DBOutputFormat(db.url, table="t"), source)
    write(mr.DBOutputFormat(db.url, table="t"), islice(source, 1))
    assert db.rows() == sorted(rows * 2 + rows[:1])


def test_mariadb_tables_that_cannot_roll_back_are_refused(maria):
    maria.sql("CREATE TABLE t (n INTEGER) ENGINE = MyISAM")
    with pytest.raises(ValueError, match="MyISAM"):
        mr.DBOutputFormat(maria.url, table="t").write([(1,)])
    assert maria.rows() == []


def test_a_lax_mariadb_session_does_not_cut_values(maria, write):
    maria.create(ORDERS)
    with pytest.raises(mr.DatabaseError, match="too long"):
        write(mr.DBOutputFormat(f"{maria.url}&sql_mode=ANSI", table="t"), [(1, 1, "x" * 21)])


def test_specs_are_checked(db):
    db.create(ORDERS)
    with pytest.raises(ValueError, match="no table 'nope'"):
        mr.DBOutputFormat(db.url, table="nope").check_output_specs()
    with pytest.raises(ValueError, match="no column 'nope'"):
        mr.DBOutputFormat(db.url, table="t", columns=["nope"]).check_output_specs()


def test_a_named_pandas_index_is_written(db):
    db.create("id INTEGER, v VARCHAR(5)")
    frame = pd.DataFrame({"v": list("abc")}, pd.RangeIndex(10, 40, 10, name="id"))
    mr.DBOutputFormat(db.url, table="t").write(frame)
    assert db.rows() == [(10, "a"), (20, "b"), (30, "c")]


@pytest.mark.parametrize("as_table", [False, True])
@pytest.mark.parametrize("text", ["é", "é".encode()])
def test_postgres_takes_whole_floats_and_bytes_as_meant(pg, as_table, text):
    pg.create("n BIGINT, s TEXT")
    rows = [{"n": 1.7e12, "s": text}, {"n": None, "s": None}]
    output = mr.DBOutputFormat(pg.url, table="t")
    output.write(pa.Table.from_pylist(rows) if as_table else rows)
    assert pg.rows() == [(1_700_000_000_000, "é"), (None, None)]
    with pytest.raises(mr.DatabaseError):
        output.write(pa.table({"n": [1.5], "s": [text]}) if as_table else [(1.5, text)])


@pytest.mark.parametrize("as_table", [False, True])
def test_json_strings_and_intervals_survive_a_copy(pg, as_table):
    columns = "id INTEGER, j JSONB, d INTERVAL"
    pg.create(columns, [(1, '"123"', "1.5 seconds"), (2, '{"a": "b"}', "-2 days")], "source")
    pg.create(columns)
    source = mr.DBInputFormat(pg.url, table="source")
    mr.DBOutputFormat(pg.url, table="t").write(source.to_polars() if as_table else source)
    assert pg.rows() == pg.rows("source")
