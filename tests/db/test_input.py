import datetime as dt
import json
import os
import pickle
import random
import signal
import subprocess
import sys
import threading
import traceback
from decimal import Decimal
from itertools import islice

import pyarrow as pa
import pytest
import sqlalchemy as sa

import mrformats as mr
from databases import HOSTILE_NAMES, quoted
from mrformats.formats.db.database import Database
from mrformats.source.protocol import source_of
from servers import free_port

# SQLAlchemy drops a cursor without closing it once its connection is gone.
pytestmark = pytest.mark.filterwarnings("error", "ignore:<psycopg.ServerCursor:ResourceWarning")

WORDS = ["", " ", "a", "A", "a ", "b'", "B\\", "%s", "é", "É", "z", "中", "😀", "m" * 40]
KEYS = {
    "BIGINT": lambda r: r.choice([-(2**63), 2**63 - 1, 0, r.randrange(-50, 50)]),
    "VARCHAR(99)": lambda r: r.choice(WORDS) + r.choice(WORDS),
    "DATE": lambda r: dt.date(1, 1, 1) + dt.timedelta(r.randrange(3_000_000)),
    "TIMESTAMP(6)": lambda r: dt.datetime(2027, 1, 1, microsecond=r.randrange(99)),
    "DECIMAL(30, 12)": lambda r: Decimal("123456789012345.5") + Decimal(r.randrange(99)) / 10**12,
    "FLOAT4": lambda r: r.randrange(40) / 7,
    "BOOLEAN": lambda r: r.random() < 0.5,
}


def numbers(db, count, key="PRIMARY KEY"):
    db.create(f"id INTEGER {key}, word TEXT", [(i, f"w{i}") for i in range(count)])


def ids(records):
    return [row.id for _, row in records]


def sizes(fmt):
    return [len(list(fmt.create_record_reader(split))) for split in fmt.get_splits()]


def assert_each_row_once(fmt, count):
    whole = ids(fmt)
    assert sorted(whole) == list(range(count))
    assert [i for split in fmt.get_splits() for i in ids(fmt.create_record_reader(split))] == whole
    assert fmt.to_arrow()["id"].to_pylist() == whole
    assert fmt.count() == count
    shares = [i for share in range(3) for i in ids(fmt.shard(share, 3))]
    assert sorted(shares) == sorted(whole)
    return shares == whole


@pytest.mark.parametrize("kind", KEYS)
def test_every_row_comes_once_whatever_the_split_column(db, kind):
    chance = random.Random(kind)
    rows = [(i, KEYS[kind](chance), KEYS[kind](chance)) for i in range(120)]
    rows = [(i, a if i % 40 else None, b if i % 2 else None) for i, a, b in rows]
    db.create(f"id INTEGER PRIMARY KEY, few_nulls {kind} NULL, half_null {kind} NULL", rows)
    for column, wanted in [("few_nulls", 5), ("half_null", 3)]:
        fmt = mr.DBInputFormat(db.url, table="t", split_by=column, num_splits=wanted)
        assert 2 <= len(fmt.get_splits()) <= wanted
        assert assert_each_row_once(fmt, 120), "in order, the shares are the whole"
        assert all(key == getattr(row, column) for key, row in fmt)


@pytest.mark.parametrize(
    ("fixture", "setup", "kind", "values"),
    [
        ("lite", None, "TEXT COLLATE NOCASE", WORDS),
        ("lite", None, "", [1, 2.5, "1", "x", b"\0", b"\xff", 10, "10", float("inf")]),
        ("pg", None, 'TEXT COLLATE "und-x-icu"', WORDS),
        ("pg", None, "FLOAT8", [float(x) for x in ("nan", "inf", "-inf", 0.1, "-0.0", 0, 1e-300)]),
        ("pg", None, "BYTEA", [b"", b"\0", b"\\", b"'", b"\xff"]),
        ("pg", None, "UUID", [f"{i:x}" * 32 for i in range(16)]),
        ("pg", None, "JSONB", ['{"a": 1}', "[1]", '"x"', "2", "true"]),
        ("pg", "CREATE TYPE e AS ENUM ('z', 'a', 'm', 'b')", "e", list("zamb")),
        ("maria", None, "ENUM('z', 'a', 'y', 'm', 'b')", list("zaymb")),
        ("maria", None, "TEXT", ["x" * 2000 + word for word in WORDS]),
        ("maria", None, "VARBINARY(9)", [b"", b"\0", b"\\", b"'", b"\xff"]),
    ],
)
def test_keys_that_only_the_database_can_order(request, fixture, setup, kind, values):
    db = request.getfixturevalue(fixture)
    if setup:
        db.sql(setup)
    db.create(f"id INTEGER, k {kind}", enumerate(values * 5))
    fmt = mr.DBInputFormat(db.url, table="t", split_by="k", num_splits=4)
    assert_each_row_once(fmt, len(values) * 5)


@pytest.mark.parametrize("rows", [[], [(0, None)], [(0, None), (1, None)], [(0, 5), (1, 5)]])
def test_empty_and_tiny_tables(db, rows):
    db.create("id INTEGER PRIMARY KEY, k BIGINT", rows)
    fmt = mr.DBInputFormat(db.url, table="t", split_by="k", num_splits=9)
    assert_each_row_once(fmt, len(rows))
    assert fmt.to_arrow().schema.field("k").type == pa.int64()


def test_splits_and_shares_stay_balanced_on_skewed_keys(db):
    db.create("id BIGINT PRIMARY KEY", [(i**6,) for i in range(1000)])
    assert sizes(mr.DBInputFormat(db.url, table="t", num_splits=8)) == [125] * 8
    whole = mr.DBInputFormat(db.url, table="t")
    assert len(whole.get_splits()) == 1
    assert [whole.shard(i, 4).count() for i in range(4)] == [250] * 4


def test_a_common_key_does_not_swallow_the_other_splits(db):
    db.create("id INTEGER PRIMARY KEY, k INTEGER", [(i, max(i, 500)) for i in range(1000)])
    found = sizes(mr.DBInputFormat(db.url, table="t", split_by="k", num_splits=4))
    assert len(found) == 4
    assert min(found) > 100


def test_a_large_table_is_planned_from_a_repeatable_sample(pg):
    pg.sql(
        "CREATE TABLE t AS SELECT i::bigint * i AS id, repeat('x', 200) AS filler"
        " FROM generate_series(1, 100000) i"
    )
    one, other = (mr.DBInputFormat(pg.url, table="t", split_by="id", num_splits=4) for _ in "ab")
    assert one.get_splits() == other.get_splits()
    found = sizes(one)
    assert sum(found) == 100_000
    assert all(18_000 < size < 32_000 for size in found)


def test_hostile_names_stay_names(db):
    db.create("x INTEGER", name="canary")
    columns = ", ".join(f"{quoted(name)} INTEGER" for name in HOSTILE_NAMES)
    rows = [tuple(range(i, i + len(HOSTILE_NAMES))) for i in range(6)]
    for name in HOSTILE_NAMES:
        db.create(f"{columns}, PRIMARY KEY ({quoted(name)})", rows, name)
        fmt = mr.DBInputFormat(db.url, table=name, columns=HOSTILE_NAMES, num_splits=2)
        assert [row for _, row in fmt] == rows
        assert sizes(fmt) == [3, 3]
        assert [tuple(row.values()) for row in fmt.to_arrow().to_pylist()] == rows
        assert fmt.to_arrow().column_names == HOSTILE_NAMES
    assert "canary" in db.tables()


def test_columns_where_and_a_key_that_is_not_selected(db):
    numbers(db, 30)
    where = "word LIKE 'w1%' OR word = ':w' -- a comment"
    fmt = mr.DBInputFormat(db.url, table="t", columns=["word"], where=where, num_splits=3)
    assert fmt.collect() == [(i, (f"w{i}",)) for i in [1, *range(10, 20)]]
    assert fmt.first()[1]._asdict() == {"word": "w1"}
    assert pa.table(fmt).to_pydict() == {"word": [row.word for _, row in fmt]}


def test_a_query_keeps_its_order_or_is_split(db):
    numbers(db, 30)
    query = "SELECT id, id % 7 AS r FROM t ORDER BY id DESC;\n"
    fmt = mr.DBInputFormat(db.url, query=query, num_splits=3)
    assert fmt.collect() == [(29 - i, (i, i % 7)) for i in reversed(range(30))]
    assert_each_row_once(fmt, 30)
    assert_each_row_once(mr.DBInputFormat(db.url, query=query, split_by="r", num_splits=3), 30)


def test_a_table_with_no_key_is_one_split_of_numbered_rows(db):
    numbers(db, 200, key="")
    fmt = mr.DBInputFormat(db.url, table="t", num_splits=4)
    assert len(fmt.get_splits()) == 1
    assert [key for key, _ in fmt] == list(range(200))


def test_a_schema_may_lead_the_name(db):
    numbers(db, 3)
    schema = {"sqlite": "main", "postgresql": "public", "mariadb": "tests"}[db.kind]
    assert_each_row_once(mr.DBInputFormat(db.url, table=f"{schema}.t"), 3)


def test_rows_outside_the_planned_keys_are_still_read(db):
    db.create("id INTEGER PRIMARY KEY, k INTEGER", [(i, i) for i in range(20)])
    fmt = mr.DBInputFormat(db.url, table="t", split_by="k", num_splits=4)
    splits = fmt.get_splits()
    db.sql("INSERT INTO t VALUES (20, -9), (21, 99), (22, NULL)")
    assert fmt.get_splits() == splits
    assert_each_row_once(fmt, 23)


def test_formats_splits_and_rows_reach_other_processes(db):
    numbers(db, 20)
    fmt = mr.DBInputFormat(db.url, table="t", num_splits=2)
    copy = pickle.loads(pickle.dumps(fmt))
    db.sql("DELETE FROM t WHERE id < 5")
    assert copy.get_splits() == sorted(set(fmt.get_splits()))
    assert [ids(part) for part in copy.map_splits(list)] == [[*range(5, 10)], [*range(10, 20)]]


def test_batches_hold_keys_rows_and_the_columns(db):
    numbers(db, 10)
    fmt = mr.DBInputFormat(db.url, table="t", num_splits=3)
    batches = list(fmt.batches(4))
    assert [batch.keys for batch in batches] == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]
    assert pa.Table.from_batches(map(pa.record_batch, batches)) == fmt.to_arrow()
    assert fmt.to_polars().columns == list(fmt.to_pandas()) == ["id", "word"]
    assert fmt.index()[7] == (7, (7, "w7"))


def state_after(fmt, count):
    with iter(fmt) as reader:
        return list(islice(reader, count)), json.loads(json.dumps(reader.state_dict()))


@pytest.mark.parametrize("split_by", ["id", "word", None])
def test_a_resumed_reader_goes_on_from_its_state(db, split_by):
    numbers(db, 12, key="PRIMARY KEY" if split_by else "")
    fmt = mr.DBInputFormat(db.url, table="t", split_by=split_by, num_splits=2)
    whole = fmt.collect()
    for stop in (0, 1, 6, 8, 12):
        seen, state = state_after(fmt, stop)
        again = mr.DBInputFormat(db.url, table="t", split_by=split_by, num_splits=2)
        reader = iter(again)
        reader.load_state_dict(state)
        assert seen + list(reader) == whole
        rest = again.remaining([state])
        assert rest.to_arrow()["id"].to_pylist() == ids(whole[stop:])
        assert [record for i in range(2) for record in rest.shard(i, 2)] == whole[stop:]
        more, state = state_after(rest, 1)
        assert seen + more + rest.remaining([state]).collect() == whole


def test_a_resume_after_a_change_seeks_or_raises(db):
    numbers(db, 10)
    by_id = mr.DBInputFormat(db.url, table="t")
    by_word = mr.DBInputFormat(db.url, table="t", split_by="word")
    (_, id_state), (_, word_state) = state_after(by_id, 5), state_after(by_word, 5)
    db.sql("DELETE FROM t WHERE id = 1")
    assert ids(by_id.remaining([id_state])) == [5, 6, 7, 8, 9]
    for read in ("collect", "to_arrow"):
        with pytest.raises(mr.InputChangedError):
            getattr(by_word.remaining([word_state]), read)()


ENDLESS = {
    "sqlite": "WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n",
    "postgresql": "SELECT generate_series(0, 999999999999) AS i",
    "mariadb": "SELECT seq AS i FROM seq_0_to_999999999999",
}


def test_rows_stream_and_a_reader_can_stop_early(db):
    db.sql("SELECT 1")
    fmt = mr.DBInputFormat(db.url, query=ENDLESS[db.kind])
    assert fmt.take(100) == [(i, (i,)) for i in range(100)]
    if db.kind != "sqlite":  # whose column types take a pass over the rows
        with pa.RecordBatchReader.from_stream(fmt) as stream:
            assert stream.read_next_batch()["i"][:3].to_pylist() == [0, 1, 2]


@pytest.mark.parametrize("fixture", ["lite", "pg"])
def test_ctrl_c_stops_a_long_query(request, fixture):
    db = request.getfixturevalue(fixture)
    db.sql("SELECT 1")
    fmt = mr.DBInputFormat(db.url, query=f"SELECT COUNT(*) AS n FROM ({ENDLESS[db.kind]}) e")
    for read in (
        fmt.collect,
        lambda: list(source_of(fmt).arrow(fmt.get_splits()[0])),
        fmt.to_arrow,
    ):
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            read()


def test_a_failure_in_mid_stream_raises(pg):
    query = "SELECT 1 / (400000 - i) AS n FROM (SELECT generate_series(1, 500000) i) s"
    fmt = mr.DBInputFormat(pg.url, query=query)
    for read in (fmt.collect, fmt.to_arrow):
        with pytest.raises(mr.DatabaseError, match="division by zero"):
            read()


def test_a_lost_connection_raises(pg):
    fmt = mr.DBInputFormat(pg.url, query=ENDLESS["postgresql"])
    for stream in (iter(fmt), source_of(fmt).arrow(fmt.get_splits()[0])):
        next(stream)
        pg.sql(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
            " WHERE pid <> pg_backend_pid() AND backend_type = 'client backend'"
        )
        with pytest.raises(mr.DatabaseError):
            sum(1 for _ in stream)


POSTGRES_VALUES = [
    ("1::int2", pa.int16(), 1),
    ("0.5::float4", pa.float32(), 0.5),
    ("1.5::numeric(9, 2)", pa.decimal128(9, 2), Decimal("1.50")),
    ("1200::numeric(2, -2)", pa.decimal128(4, 0), Decimal(1200)),
    ("1e40 + 0.25", pa.decimal256(43, 2), Decimal("1" + "0" * 40 + ".25")),
    ("'NaN'::numeric", pa.string(), "NaN"),
    ("'a'::char(3)", pa.string(), "a  "),
    ("'\\x00ff'::bytea", pa.binary(), b"\0\xff"),
    ("'0001-01-01'::date", pa.date32(), dt.date(1, 1, 1)),
    ("'01:02:03.000004'::time", pa.time64("us"), dt.time(1, 2, 3, 4)),
    (
        "'2027-01-01 02:00+02'::timestamptz",
        pa.timestamp("us", "UTC"),
        dt.datetime(2027, 1, 1, tzinfo=dt.UTC),
    ),
    ("'2 days'::interval", pa.duration("us"), dt.timedelta(2)),
    ("'{\"a\": null}'::jsonb", pa.string(), '{"a": null}'),
    (f"'{'1' * 32}'::uuid", pa.string(), "11111111-1111-1111-1111-111111111111"),
    ("ARRAY[1, NULL]", pa.list_(pa.int32()), [1, None]),
    ("ARRAY[[1], [2]]", pa.string(), "{{1},{2}}"),
    ("NULL::bool", pa.bool_(), None),
]


def test_postgres_types_reach_arrow_whole(pg):
    selected = ", ".join(f"{sql} AS c{i}" for i, (sql, _, _) in enumerate(POSTGRES_VALUES))
    fmt = mr.DBInputFormat(pg.url, query=f"SELECT {selected}")
    table = fmt.to_arrow()
    assert [(c.type, c[0].as_py()) for c in table.columns] == [v[1:] for v in POSTGRES_VALUES]
    from_rows = pa.table(pa.record_batch(next(fmt.batches())))
    assert from_rows.drop_columns("c15") == table.drop_columns("c15")  # the nested array's text


@pytest.mark.parametrize("kind", ["date", "timestamp", "timestamptz"])
@pytest.mark.parametrize("value", ["infinity", "-infinity"])
def test_an_infinite_time_is_refused_by_arrow_not_garbled(pg, kind, value):
    with pytest.raises((ValueError, mr.DatabaseError)):
        mr.DBInputFormat(pg.url, query=f"SELECT '{value}'::{kind} AS c").to_arrow()


def test_mariadb_types_reach_arrow_whole(maria):
    row = (2**64 - 1, Decimal("-99999.99"), dt.timedelta(hours=99), b"\xff", dt.date(2027, 1, 2))
    maria.create("a BIGINT UNSIGNED, b DECIMAL(7, 2), c TIME, d BLOB, e DATE", [[None] * 5, row])
    table = mr.DBInputFormat(maria.url, table="t").to_arrow()
    assert tuple(table.to_pylist()[1].values()) == row
    assert table["b"].type == pa.decimal128(7, 2)
    assert mr.DBInputFormat(maria.url, table="t", where="false").to_arrow().schema == table.schema
    query = mr.DBInputFormat(
        maria.url.replace("mariadb:", "mysql:"), query="SELECT SUM(b) s FROM t"
    )
    assert query.to_arrow().to_pydict() == {"s": [row[1]]}


def test_sqlite_columns_widen_to_what_they_hold(lite):
    lite.create("a INTEGER, b INTEGER, c", [(1, 1, None)] * 9000 + [(2.5, "n/a", b"\xff")])
    last_two = mr.DBInputFormat(lite.url, table="t").to_arrow()[-2:].to_pydict()
    assert last_two == {"a": [1.0, 2.5], "b": ["1", "n/a"], "c": [None, b"\xff"]}


def test_the_portable_sql_that_other_dialects_get(db, monkeypatch):
    url = sa.make_url(db.url.replace("mariadb:", "mariadb+pymysql:"))
    monkeypatch.setattr("mrformats.formats.db.input.database_at", lambda _: Database(url))
    monkeypatch.setattr("mrformats.formats.db.output.database_at", lambda _: Database(url))
    db.create("id INTEGER PRIMARY KEY, k VARCHAR(9)")
    output = mr.DBOutputFormat(url, table="t")
    output.write([(i, str(i) if i % 9 else None) for i in range(20)])
    committer = output.get_output_committer()
    committer.setup_job()
    with output.get_record_writer(0) as writer:
        writer.write(20, "staged")
    committer.commit_task(0)
    committer.commit_job()
    assert assert_each_row_once(mr.DBInputFormat(url, table="t", split_by="k", num_splits=3), 21)


def test_mistakes_are_named(db):
    numbers(db, 1)
    for options, error, message in [
        ({}, ValueError, "either table or query"),
        ({"table": "t", "query": "SELECT 1"}, ValueError, "either table or query"),
        ({"table": "nope"}, ValueError, "no table 'nope'"),
        ({"table": "t", "columns": ["nope"]}, ValueError, "no column 'nope'"),
        ({"table": "t", "columns": "id"}, TypeError, "list of names"),
        ({"table": "t", "split_by": "id; --"}, ValueError, "no column"),
        ({"table": "t", "num_splits": 0}, ValueError, "at least 1"),
        ({"table": "t", "where": "nope = 1"}, mr.DatabaseError, "nope"),
    ]:
        with pytest.raises(error, match=message):
            mr.DBInputFormat(db.url, **options).collect()


def test_a_missing_sqlite_file_is_not_created(tmp_path):
    with pytest.raises(FileNotFoundError):
        mr.DBInputFormat(f"sqlite:///{tmp_path}/typo.db", table="t").count()
    assert not list(tmp_path.iterdir())
    with pytest.raises(ValueError, match="in-memory"):
        mr.DBInputFormat("sqlite://", table="t")


def test_passwords_are_never_shown(pg, maria):
    secret = "hunter" + "2"
    closed = f"127.0.0.1:{free_port()}"
    for url in [
        *(sa.make_url(db.url).set(password=secret) for db in (pg, maria)),
        f"postgresql://me@{closed}/d?password={secret}",
        f"postgresql://me:x@{secret}@{closed}/d",
        f"postgresql://127.0.0.1:{secret}/d",
        f"nodialect://me:{secret}@{closed}/d",
        f"me:{secret}@{closed}",
    ]:
        for make, use in [(mr.DBInputFormat, list), (mr.DBOutputFormat, lambda f: f.write([]))]:
            shown = ""
            with pytest.raises((mr.DatabaseError, ValueError)) as caught:
                fmt = make(url, table="t")
                shown = repr(fmt)
                use(fmt)
            assert secret not in shown + "".join(traceback.format_exception(caught.value))
    numbers(pg, 3)
    fmt = mr.DBInputFormat(pg.url, table="t")
    shown = [fmt, fmt.shard(0, 2), fmt.get_splits(), state_after(fmt, 1)]
    assert sa.make_url(pg.url).password not in repr(shown)


def test_without_the_extras_the_error_says_what_to_install():
    code = """if True:
        import sys
        sys.modules.update(sqlalchemy=None, happybase=None)
        from mrformats import *
        for make, url in [(DBInputFormat, "sqlite:///a"), (TableInputFormat, "hbase://127.0.0.1")]:
            try:
                make(url, table="t")
            except ImportError as error:
                print(error)
    """
    said = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "mrformats[db]" in said.stdout
    assert "mrformats[hbase]" in said.stdout


def test_a_parent_table_resumes_among_its_childrens_repeated_keys(pg):
    pg.create("id INTEGER PRIMARY KEY", [(1,), (2,)])
    pg.sql("CREATE TABLE child () INHERITS (t)", "INSERT INTO child VALUES (1), (2)")
    fmt = mr.DBInputFormat(pg.url, table="t")
    with iter(fmt) as reader:
        next(reader)
        assert [key for key, _ in fmt.remaining([reader.state_dict()])] == [1, 2, 2]


def test_an_array_key_gives_every_row(pg):
    pg.create("a INTEGER[]", [([n, n],) for n in range(9)])
    fmt = mr.DBInputFormat(pg.url, table="t", split_by="a", num_splits=3)
    assert [key for key, _ in fmt] == [[n, n] for n in range(9)]


def test_an_interval_with_months_is_text(pg):
    fmt = mr.DBInputFormat(pg.url, query="SELECT interval '1 month 1 day' AS d")
    assert fmt.to_arrow()["d"].to_pylist() == ["1 mon 1 day"]


def test_a_join_keeps_decimals_that_its_first_rows_do_not_show(pg):
    pg.create("id INTEGER PRIMARY KEY, v NUMERIC")
    pg.sql("INSERT INTO t SELECT i, 1.5 FROM generate_series(1, 5000) i UNION SELECT 9999, 100.25")
    fmt = mr.DBInputFormat(pg.url, table="t")
    sides = fmt, fmt.shard(0, 1), mr.CompositeInputFormat("inner", fmt)
    table, share, join = mr.CompositeInputFormat("inner", *sides).to_arrow()["value"][-1].values()
    assert table["v"].as_py() == share["v"].as_py() == Decimal("100.25")
    assert join["_1"] == table
