"""SQLite, through the standard library's driver."""

import datetime
import decimal
import os
import sqlite3
import uuid
from collections.abc import Generator, Sequence
from threading import Event
from typing import Any

from .arrow import converted_batches
from .client import Table
from .database import Database
from .lazy import pa, sa
from .loader import Loader
from .query import Query
from .rows import Columns, Converter, Rows
from .splits import DBSplit
from .statements import Bound, Statement

_LOCK_WAIT_SECONDS = 60
_STEPS_BETWEEN_SIGNAL_CHECKS = 1_000_000


class SQLite(Database):
    concurrent_reads = 1  # Its driver's threads would only fight over the GIL, row by row.
    allows_null_primary_key = True

    def __init__(self, url: sa.URL) -> None:
        path = url.database
        if not path or path == ":memory:":
            raise ValueError("each connection has its own in-memory SQLite database: use a file")
        self._is_uri = "uri" in url.query
        # Tasks may run in another folder.
        super().__init__(url if self._is_uri else url.set(database=os.path.abspath(path)))

    def engine_options(self) -> dict[str, Any]:
        wait = {} if "timeout" in self.url.query else {"timeout": _LOCK_WAIT_SECONDS}
        return {"connect_args": {"check_same_thread": False, **wait}}

    def open(self) -> sa.Connection:
        if not self._is_uri:
            os.stat(self.url.database or "")  # SQLite would create a missing file
        connection = super().open()
        driver: Any = connection.connection.driver_connection
        # Python handles Ctrl-C only while it runs Python code.
        driver.set_progress_handler(lambda: None, _STEPS_BETWEEN_SIGNAL_CHECKS)
        return connection

    def hang_up(self, connection: sa.Connection, unread: Any = None) -> None:
        # There is no server to wait for, and an open cursor would keep the file locked.
        if unread is not None and not connection.invalidated:
            unread.close()
        connection.close()

    def is_interrupt(self, error: BaseException) -> bool:
        return isinstance(error, sqlite3.OperationalError) and str(error) == "interrupted"

    def nth(self, column: str, rows: Statement, n: int) -> Statement:
        return [f"SELECT {column} ", *rows, f" ORDER BY {column} LIMIT 1 OFFSET {n - 1}"]

    def _columns(self, connection: sa.Connection, table: Table, which: str) -> list[str]:
        arguments: Statement = [Bound(table.name), ", ", Bound(table.schema or "main")]
        sql: Statement = ["SELECT name FROM pragma_table_xinfo(", *arguments, f") {which}"]
        return list(self.run(connection, *sql).scalars())

    def has_table(self, connection: sa.Connection, table: Table) -> bool:
        return table.schema in (None, "main") and bool(self._columns(connection, table, ""))

    def primary_key(self, connection: sa.Connection, table: Table) -> list[str]:
        return self._columns(connection, table, "WHERE pk ORDER BY pk")

    def writable_columns(self, connection: sa.Connection, table: Table) -> list[str]:
        return self._columns(connection, table, "WHERE NOT hidden ORDER BY cid")

    def nulls_first(self, column: str) -> str:
        return column

    def tie_breakers(self, columns: Sequence[str]) -> list[str]:
        return [f"{self.quote(name)} COLLATE BINARY" for name in columns]

    def arrow_schema(self, query: Query) -> Any:
        """Any column may hold any kind of value, so each gets the widest kind that it has."""
        widening = {"integer": pa.int64(), "real": pa.float64(), "text": pa.string()}
        widening["blob"] = pa.binary()
        ranks = " ".join(f"WHEN '{kind}' THEN {rank}" for rank, kind in enumerate(widening))
        widest = ", ".join(f"MAX(CASE typeof({self.quote(c)}) {ranks} END)" for c in query.columns)
        with self.connect() as connection:
            found = self.run(connection, f"SELECT {widest} ", *query.rows()).one()
            name = Bound(query.table and query.table.name)
            listed = self.run(connection, "SELECT name, type FROM pragma_table_xinfo(", name, ")")
            declared = {column.name: column.type for column in listed}
        types = list(widening.values())
        return pa.schema(
            (name, widening[_affinity(declared.get(name, ""))] if rank is None else types[rank])
            for name, rank in zip(query.columns, found, strict=True)
        )

    def arrow_batches(
        self, query: Query, split: DBSplit, schema: Any, stop: Event
    ) -> Generator[Any]:
        return converted_batches(query, split, schema)  # on this thread, where Ctrl-C stops it

    def loader(self, connection: sa.Connection, table: Table) -> Loader:
        return _SpoolingLoader(self, connection, table)


def _affinity(declared: str) -> str:
    """The kind of value that a column's declared type suggests."""
    hints = {"integer": "INT BOOL", "blob": "BLOB", "real": "REAL FLOA DOUB NUM DEC"}
    matching = (
        k for k, words in hints.items() if any(w in declared.upper() for w in words.split())
    )
    return next(matching, "text")


class _SpoolingLoader(Loader):
    """Collects rows in a temporary table, and locks the database only to copy them at the end.

    Until then the rows' producer, or another task, may be reading the same file.
    """

    _SPOOL = "temp.mrformats_spool"

    def __init__(self, database: Database, connection: sa.Connection, table: Table) -> None:
        super().__init__(database, connection, table)
        width = len(database.writable_columns(connection, table))
        database.run(connection, f"CREATE TABLE {self._SPOOL} ({_slots(width)})")
        self._rows = 0
        self._runs: list[tuple[Columns, int]] = []  # each with the rowid of its last row

    def add_rows(self, columns: Columns, rows: Rows) -> None:
        self.insert(f"{self._SPOOL} ({_slots(len(columns))})", self.plain(rows))
        self._rows += len(rows)
        if self._runs and self._runs[-1][0] == columns:
            self._runs.pop()
        self._runs.append((columns, self._rows))

    def finish(self) -> None:
        copied = 0
        for columns, last in self._runs:
            self.database.run(
                self.connection,
                f"INSERT INTO {self.table.sql} ({self.database.quote_all(columns)}) ",
                f"SELECT {_slots(len(columns))} FROM {self._SPOOL} ",
                f"WHERE rowid > {copied} AND rowid <= {last} ORDER BY rowid",
            )
            copied = last

    def converter(self, kind: type) -> Converter | None:
        as_text = issubclass(kind, (decimal.Decimal, datetime.date, datetime.time, uuid.UUID))
        return super().converter(kind) or (str if as_text else None)


def _slots(count: int) -> str:
    return ", ".join(f"c{i}" for i in range(count))
