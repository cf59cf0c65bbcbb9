"""Fixtures for the database tests: each database, with plain SQL that bypasses mrformats."""

import sqlite3
from contextlib import closing

import pytest

from servers import skip_if_unavailable
from servers.hbase import hbase
from servers.mariadb import mariadb
from servers.postgres import postgres


class Db:
    def __init__(self, url):
        self.url = url
        self.kind = url.partition(":")[0]

    def connect(self):
        import sqlalchemy as sa

        url = sa.make_url(self.url)
        if self.kind == "sqlite":
            return sqlite3.connect(url.database, isolation_level=None)
        if self.kind == "postgresql":
            import psycopg

            return psycopg.connect(self.url, autocommit=True)
        import pymysql

        login = url.translate_connect_args(username="user") | dict(url.query)
        return pymysql.connect(**login, autocommit=True, sql_mode="ANSI_QUOTES,STRICT_ALL_TABLES")

    def sql(self, *statements):
        """Runs the statements, and gives the last one's rows."""
        with closing(self.connect()) as connection:
            cursor = connection.cursor()
            for statement in statements:
                cursor.execute(statement)
            return list(cursor.fetchall()) if cursor.description else None

    def create(self, columns, rows=(), name="t"):
        self.sql(f"CREATE TABLE {quoted(name)} ({columns})")
        if rows := list(rows):
            into, mark = quoted(name), "?"
            if self.kind == "sqlite":
                stored = (int, float, str, bytes, type(None))
                rows = [[v if isinstance(v, stored) else str(v) for v in row] for row in rows]
            else:
                into, mark = into.replace("%", "%%"), "%s"
            with closing(self.connect()) as connection:
                cursor = connection.cursor()
                cursor.execute("BEGIN")
                marks = ", ".join([mark] * len(rows[0]))
                cursor.executemany(f"INSERT INTO {into} VALUES ({marks})", rows)
                cursor.execute("COMMIT")

    def rows(self, name="t"):
        return self.sql(f"SELECT * FROM {quoted(name)} ORDER BY 1")

    def tables(self):
        query = {
            "sqlite": "SELECT name FROM sqlite_master WHERE type = 'table'",
            "postgresql": "SELECT tablename FROM pg_tables WHERE schemaname = 'public'",
            "mariadb": "SHOW TABLES",
        }[self.kind]
        return sorted(name for (name,) in self.sql(query))


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


@pytest.fixture(scope="session")
def postgres_url():
    with skip_if_unavailable(), postgres() as url:
        yield url


@pytest.fixture(scope="session")
def mariadb_url():
    with skip_if_unavailable(), mariadb() as url:
        yield url


@pytest.fixture(scope="module")
def hbase_server():
    with skip_if_unavailable(), hbase() as server:
        yield server


@pytest.fixture
def lite(tmp_path):
    return Db(f"sqlite:///{tmp_path}/test.db")


@pytest.fixture
def pg(postgres_url):
    db = Db(postgres_url)
    db.sql("DROP SCHEMA public CASCADE", "CREATE SCHEMA public")
    return db


@pytest.fixture
def maria(mariadb_url):
    db = Db(mariadb_url)
    db.sql("DROP DATABASE tests", "CREATE DATABASE tests CHARACTER SET utf8mb4")
    return db


@pytest.fixture(params=["lite", "pg", "maria"])
def db(request):
    """An empty database of each kind."""
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["lite", "pg", "pg+pg8000", "maria", "maria+mysqlconnector"])
def driven(request):
    """An empty database, and its URL for each driver."""
    fixture, plus, driver = request.param.partition("+")
    db = request.getfixturevalue(fixture)
    return db, db.url.replace(":", f"{plus}{driver}:", 1)


HOSTILE_NAMES = [
    'a"; DROP TABLE canary; --',
    "b`; DROP TABLE canary; --",
    "%(x)s %s 100% ?",
    ":name $1 'q' \\",
    "select",
    "Dotted.Name [x]",
    "列\nVALUES (%s)",
]
