"""Reading and writing a PostgreSQL table, on a server that shares this machine."""

import os
from contextlib import contextmanager

import pandas as pd
import psycopg
import pyarrow as pa
import sqlalchemy as sa
lazy import connectorx

import mrformats as mr
from harness import Peer, Skip, cell
from servers import Unavailable
from servers.postgres import postgres

ROWS = 1_000_000
COLUMNS = "id bigint, uid integer, item text, price double precision, placed timestamp"
ORDERS = """
    SELECT i::bigint AS id, i % 9973 AS uid, md5(i::text) AS item, i / 7::float8 AS price,
        timestamp '2027-01-01' + i * interval '1 second' AS placed
    FROM generate_series(1, {}) i
"""


@contextmanager
def server():
    try:
        with postgres() as url:
            yield url
    except Unavailable as reason:
        raise Skip(str(reason)) from None


def sql(url, *statements):
    with psycopg.connect(url, autocommit=True) as connection:
        results = [connection.execute(statement) for statement in statements]
        return results[-1].fetchone() if results[-1].description else None


def orders(url, rows):
    """The name of a table of this many orders."""
    table = f"orders_{rows}"
    if sql(url, f"SELECT to_regclass('{table}')") == (None,):
        sql(
            url,
            f"CREATE UNLOGGED TABLE {table} AS {ORDERS.format(rows)}",
            f"ALTER TABLE {table} ADD PRIMARY KEY (id)",
            f"VACUUM ANALYZE {table}",
        )
    return table


@cell("to-arrow")
def to_arrow(run):
    url, parts = run.shared(server), os.cpu_count()
    table = orders(url, run.scaled(ROWS))
    query, engine = f"SELECT * FROM {table}", sa.create_engine(url, poolclass=sa.NullPool)
    same_parts = {"partition_on": "id", "partition_num": parts, "return_type": "arrow"}

    def totals(result):
        read = pa.table(result)
        return len(read), read["id"].to_numpy().sum(), len(read["item"].unique())

    run.race(
        lambda: mr.DBInputFormat(url, table=table, num_splits=parts).to_arrow(),
        Peer(
            "connectorx",
            lambda: connectorx.read_sql(url, query, **same_parts),
            1,
            needs=("connectorx",),
        ),
        Peer("pandas.read_sql", lambda: pd.read_sql(query, engine), 3),
        digest=totals,
    )


@cell("write/{source}", source=("tuples", "dataframe"))
def write(run, source):
    url = run.shared(server)
    frame = mr.DBInputFormat(url, table=orders(url, run.scaled(ROWS))).to_pandas()
    rows = list(zip(*pa.table(frame).to_pydict().values(), strict=True))
    engine = sa.create_engine(url, poolclass=sa.NullPool)

    def executemany():
        with psycopg.connect(url) as connection:
            connection.cursor().executemany("INSERT INTO copy VALUES (%s, %s, %s, %s, %s)", rows)

    run.race(
        lambda: mr.DBOutputFormat(url, table="copy").write(rows if source == "tuples" else frame),
        Peer(
            "pandas.to_sql",
            lambda: frame.to_sql("copy", engine, if_exists="append", index=False),
            5,
        ),
        Peer("executemany", executemany, 3),
        before=lambda: sql(url, "DROP TABLE IF EXISTS copy", f"CREATE TABLE copy ({COLUMNS})"),
        digest=lambda _: sql(url, "SELECT count(*), sum(hashtext(copy::text)) FROM copy"),
    )


JOBS = {
    "iterate": "assert sum(1 for _ in source) == rows",
    "arrow-stream": "assert sum(map(len, pyarrow.RecordBatchReader.from_stream(source))) == rows",
    "write": "target.write((i, i % 9973, str(i), i / 7, None) for i in range(rows))",
}
SETUP = """
import sys, pyarrow, mrformats as mr
url, table, rows = *sys.argv[1:3], int(sys.argv[3])
source = mr.DBInputFormat(url, table=table, num_splits=1)
target = mr.DBOutputFormat(url, table="copy")
"""


@cell("memory/{job}", job=JOBS)
def memory(run, job):
    url = run.shared(server)
    sql(url, "DROP TABLE IF EXISTS copy", f"CREATE UNLOGGED TABLE copy ({COLUMNS})")
    sizes = run.scaled(ROWS), run.scaled(10 * ROWS)
    small, large = (run.peak_memory(SETUP + JOBS[job], url, orders(url, n), n) for n in sizes)
    run.bound(f"peak at {sizes[0]:,} rows", small, "MiB")
    run.bound(f"growth by {sizes[1]:,} rows", large - small, "MiB", at_most=16)
