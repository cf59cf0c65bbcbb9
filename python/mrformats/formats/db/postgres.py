"""PostgreSQL, through psycopg. Rows are written with COPY, and read as Arrow with binary COPY."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from operator import itemgetter
from typing import Any

from ..._optional import require
from .client import Table
from .database import Database
from .lazy import sa
from .loader import Loader
from .planner import CELLS, Planner
from .postgres_arrow import as_csv, batches, schema_of
from .postgres_types import CONVERTED_CODES, INTEGER_CODES, JSON_CODES, converter_for
from .query import Query
from .rows import Columns, Rows
from .statements import Bound, Statement
from .waiting import CANCEL_SECONDS, POLL_SECONDS

_INTEGER_TYPES = ("smallint", "integer", "bigint")
_SAMPLE_PAGES = 512
_SAMPLE_PAGES_PER_SPLIT = 128
_LEAST_SAMPLE_ROWS = 2000


class Postgres(Database):
    # Cuts travel as text, so it must be exact and unambiguous. A table with no key is read in its
    # stored order, which a scan that joined another half-way would change.
    session_setup = (
        "SELECT set_config('DateStyle', 'ISO', false),"
        " set_config('extra_float_digits', '3', false),"
        " set_config('synchronize_seqscans', 'off', false),"
        " set_config('cursor_tuple_fraction', '1', false)",
    )

    concurrent_reads = 8
    json_codes = JSON_CODES
    arrow_schema = staticmethod(schema_of)
    arrow_batches = staticmethod(batches)

    def engine_options(self) -> dict[str, Any]:
        require("psycopg", "db")
        return {"use_native_hstore": False, "pool_events": [(_on_connect, "connect")]}

    def hang_up(self, connection: sa.Connection, unread: Any = None) -> None:
        super().hang_up(connection)
        if unread is not None and unread.cursor is not None:
            unread.cursor.close()  # which now sends nothing

    def has_table(self, connection: sa.Connection, table: Table) -> bool:
        # Compared as text, since a name that is too long would be cut and match another.
        sql = "SELECT relname::text FROM pg_class WHERE oid = to_regclass("
        return self.run(connection, sql, Bound(table.sql), ")").scalar() == table.name

    def primary_key(self, connection: sa.Connection, table: Table) -> list[str]:
        sql = (
            "SELECT attname FROM pg_constraint JOIN pg_attribute"
            " ON attrelid = conrelid AND attnum = ANY(conkey) WHERE contype = 'p' AND conrelid = "
        )
        order = "::regclass ORDER BY array_position(conkey, attnum)"
        return list(self.run(connection, sql, Bound(table.sql), order).scalars())

    def enforces_primary_key(self, connection: sa.Connection, table: Table) -> bool:
        # A parent is read together with the tables that inherit from it, whose keys may repeat.
        sql = "SELECT NOT (relhassubclass AND relkind = 'r') FROM pg_class WHERE oid = "
        return bool(self.run(connection, sql, Bound(table.sql), "::regclass").scalar())

    def writable_columns(self, connection: sa.Connection, table: Table) -> list[str]:
        sql = (
            "SELECT attname FROM pg_attribute WHERE attnum > 0 AND NOT attisdropped"
            " AND attgenerated = '' AND attidentity <> 'a' AND attrelid = "
        )
        order = "::regclass ORDER BY attnum"
        return list(self.run(connection, sql, Bound(table.sql), order).scalars())

    def planner(self, connection: sa.Connection, query: Query) -> Planner:
        return _SamplingPlanner(connection, query)

    def nulls_first(self, column: str) -> str:
        return f"{column} NULLS FIRST"

    def tie_breakers(self, columns: Sequence[str]) -> list[str]:
        # As text, since some types, such as json, have no order.
        return [f'ROW({self.quote_all(columns)})::text COLLATE "C"']

    def loader(self, connection: sa.Connection, table: Table) -> Loader:
        # COPY refuses views and row-level security, and bypasses rules.
        sql = (
            "SELECT relkind <> 'v' AND NOT relhasrules AND NOT row_security_active(oid)"
            " FROM pg_class WHERE oid = "
        )
        can_copy = self.run(connection, sql, Bound(table.sql), "::regclass").scalar()
        return (_CopyLoader if can_copy else _InsertLoader)(self, connection, table)

    def create_as(self, table: Table, selected: str, rows: str) -> str:
        return f"CREATE UNLOGGED TABLE {table.sql} AS SELECT {selected} {rows}"


def _on_connect(connection: Any, _: object) -> None:
    connection.wait = partial(_wait, connection, require("psycopg.waiting", "db").wait)


def _wait(
    connection: Any, wait: Any, steps: Any, interval: float = POLL_SECONDS, **more: Any
) -> Any:
    """In place of psycopg's, which after Ctrl-C waits 10 seconds or more to save the connection."""
    try:
        return wait(steps, connection.pgconn.socket, interval=interval, **more)
    except KeyboardInterrupt, SystemExit:
        with suppress(connection.Error):
            connection.cancel_safe(timeout=CANCEL_SECONDS)
        connection.close()
        raise


class _SamplingPlanner(Planner):
    """Finds all the cuts in one pass, over a repeatable sample of pages if the table is large."""

    _pages = 0

    def count(self, sample: str = "") -> tuple[int, int]:
        if table := self.query.table:
            sql = "SELECT pg_relation_size(oid) / 8192 FROM pg_class WHERE relkind IN ('r', 'm')"
            which: Statement = [" AND oid = ", Bound(table.sql), "::regclass"]
            self._pages = self.database.run(self.connection, sql, *which).scalar() or 0
        if sample := self._sample(_SAMPLE_PAGES):
            rows, keyed = super().count(sample)
            if keyed >= _LEAST_SAMPLE_ROWS:
                return rows * self._pages // _SAMPLE_PAGES, keyed * self._pages // _SAMPLE_PAGES
        self._pages = 0
        return super().count()

    def _sample(self, pages: int) -> str:
        if self._pages < 4 * _SAMPLE_PAGES or self._pages <= pages:
            return ""
        return f" TABLESAMPLE SYSTEM ({100 * pages / self._pages}) REPEATABLE (0)"

    def affordable_cells(self, keyed: int) -> int:
        return CELLS

    def cuts(self, keyed: int, cells: int, splits: int) -> list[Any]:
        code = self.query.type_codes[str(self.query.key)]
        sql = f"SELECT typcategory IN ('A', 'C', 'P') FROM pg_type WHERE oid = {code:d}"
        if self.database.run(self.connection, sql).scalar():
            return []  # An array of cuts cannot hold arrays, and unnesting it would undo rows.
        # As text a key comes back exactly, even one that Python has no value for.
        fractions = ", ".join(str((keyed * i // cells - 0.5) / keyed) for i in range(1, cells))
        sample = self._sample(max(_SAMPLE_PAGES, _SAMPLE_PAGES_PER_SPLIT * splits))
        found = self.database.run(
            self.connection,
            "SELECT cut::text, pg_typeof(cut)::text FROM unnest((",
            f"SELECT percentile_disc(ARRAY[{fractions}]::float8[])",
            f" WITHIN GROUP (ORDER BY {self.key}) ",
            *self.query.rows(sample=sample),
            ")) WITH ORDINALITY AS cuts (cut, place) ORDER BY place",
        )
        return list(dict.fromkeys(int(c) if kind in _INTEGER_TYPES else c for c, kind in found))


class _InsertLoader(Loader):
    container_converter = None  # a list is an array

    def __init__(self, database: Database, connection: sa.Connection, table: Table) -> None:
        super().__init__(database, connection, table)
        description = database.run(connection, f"SELECT * FROM {table.sql} LIMIT 0")
        self._codes: dict[str, Any] = {
            name: code for name, code, *_ in description.cursor.description
        }

    def add_rows(self, columns: Columns, rows: Rows) -> None:
        super().add_rows(columns, self._fitted(columns, rows))

    def _fitted(self, columns: Columns, rows: Rows) -> Rows:
        """The rows with each value in a form that its column's type takes as meant."""
        rows, copies = self.plain(rows), None
        for at, name in enumerate(columns):
            code = self._codes[name]
            kinds = set(map(type, map(itemgetter(at), rows))) if code in CONVERTED_CODES else ()
            if found := {kind: c for kind in kinds if (c := converter_for(code, kind))}:
                rows = copies = copies or [list(row) for row in rows]
                for row in copies:
                    if convert := found.get(type(row[at])):
                        row[at] = convert(row[at])
        return rows


class _CopyLoader(_InsertLoader):
    """Keeps one COPY open for as long as it can, so the server works while rows are prepared."""

    def __init__(self, database: Database, connection: sa.Connection, table: Table) -> None:
        super().__init__(database, connection, table)
        self._open = ExitStack()
        self._copying: tuple[Columns, str] | None = None
        self._copy: Any = None

    def _copy_for(self, columns: Columns, layout: str) -> Any:
        if self._copying != (columns, layout):
            self.pause()
            names = self.database.quote_all(columns)
            cursor: Any = self.connection.connection.cursor()
            statement = f"COPY {self.table.sql} ({names}) FROM STDIN (FORMAT {layout})"
            self._copy = self._open.enter_context(cursor.copy(statement))
            self._copying = columns, layout
        return self._copy

    def add_rows(self, columns: Columns, rows: Rows) -> None:
        write = self._copy_for(columns, "text").write_row
        for row in self._fitted(columns, rows):
            write(row)

    def add_arrow(self, columns: Columns, batch: Any) -> None:
        text = as_csv(batch, [self._codes[name] in INTEGER_CODES for name in columns])
        if text is None:
            super().add_arrow(columns, batch)
        else:
            self._copy_for(columns, "csv").write(text)

    def pause(self) -> None:
        self._copying = None
        self._open.close()

    def abandon(self) -> None:
        with suppress(Exception):
            self.pause()
