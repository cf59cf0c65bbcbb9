"""MySQL and MariaDB. Their drivers turn `executemany` into multi-row INSERTs."""

from collections.abc import Sequence
from typing import Any

from .client import Table
from .database import Database
from .lazy import sa
from .statements import Bound, Statement

# BIT, JSON and GEOMETRY are read as bytes or text, which then compare as something else.
_UNCUT_CODES = (16, 245, 255)


class MySQL(Database):
    session_setup = (
        # A lax server would cut a value down to fit, and any would drop a slow reader in a minute.
        "SET sql_mode = CONCAT_WS(',', NULLIF(@@sql_mode, ''), 'STRICT_ALL_TABLES'),"
        " net_write_timeout = 86400",
    )

    def can_cut(self, code: int | None) -> bool:
        return code not in _UNCUT_CODES

    def nth(self, column: str, rows: Statement, n: int) -> Statement:
        return [f"SELECT {column} ", *rows, f" ORDER BY {column} LIMIT 1 OFFSET {n - 1}"]

    def _catalogue(
        self, connection: sa.Connection, table: Table, sql: str, rest: str = ""
    ) -> list[str]:
        return list(self.run(connection, sql, *_about(table), rest).scalars())

    def has_table(self, connection: sa.Connection, table: Table) -> bool:
        return bool(self._catalogue(connection, table, "SELECT 1 FROM information_schema.tables"))

    def primary_key(self, connection: sa.Connection, table: Table) -> list[str]:
        sql = "SELECT column_name FROM information_schema.statistics"
        rest = " AND index_name = 'PRIMARY' ORDER BY seq_in_index"
        return self._catalogue(connection, table, sql, rest)

    def writable_columns(self, connection: sa.Connection, table: Table) -> list[str]:
        sql = "SELECT column_name FROM information_schema.columns"
        rest = (
            " AND COALESCE(generation_expression, '') = ''"
            " AND extra NOT LIKE 'auto_increment%INVISIBLE' ORDER BY ordinal_position"
        )
        return self._catalogue(connection, table, sql, rest)

    def declared_types(self, connection: sa.Connection, table: Table) -> dict[str, Any]:
        # SQLAlchemy parses SHOW CREATE TABLE, and stumbles on odd names.
        sql = (
            "SELECT column_name, data_type, column_type LIKE '%unsigned%', numeric_precision"
            " FROM information_schema.columns"
        )
        dialect: Any = self.engine.dialect
        kinds = {**dialect.ischema_names, "time": sa.Interval, "bit": sa.LargeBinary}
        kinds["year"] = sa.Integer
        declared = {}
        for name, kind, unsigned, precision in self.run(connection, sql, *_about(table)):
            declared[name] = column = kinds.get(kind, sa.Text)()
            column.unsigned, column.precision = unsigned, precision
        return declared

    def check_transactional(self, connection: sa.Connection, table: Table) -> None:
        sql = "SELECT engine FROM information_schema.tables"
        lax = "SELECT engine FROM information_schema.engines WHERE transactions <> 'YES'"
        for engine in self._catalogue(connection, table, sql, f" AND engine IN ({lax})"):
            raise ValueError(
                f"table {table.name!r} uses {engine}, which cannot undo a failed write: use InnoDB"
            )

    def nulls_first(self, column: str) -> str:
        return column

    def tie_breakers(self, columns: Sequence[str]) -> list[str]:
        # Sorting looks only at a long value's start, and ignores case; a digest does neither.
        row = ", ".join(f"COALESCE(HEX(CONCAT({self.quote(c)})), 'n')" for c in columns)
        return [f"SHA2(CONCAT_WS(',', {row}), 224)"]

    def create_as(self, table: Table, selected: str, rows: str) -> str:
        key = "mrformats_row BIGINT AUTO_INCREMENT PRIMARY KEY"  # Some servers insist on one.
        return f"CREATE TABLE {table.sql} ({key}) ENGINE = InnoDB AS SELECT {selected} {rows}"


def _about(table: Table) -> Statement:
    schema = Bound(table.schema) if table.schema else "DATABASE()"
    return [" WHERE table_schema = ", schema, " AND table_name = ", Bound(table.name)]
