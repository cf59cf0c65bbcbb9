"""Inserts rows within one transaction. Each database refines this with its bulk path."""

import json
from collections.abc import Iterable
from itertools import chain
from typing import Any

from ...output.arrow import arrow_rows
from ...source.chunks import chunked
from .client import Client, Table
from .lazy import sa
from .rows import Columns, Converter, Rows
from .statements import Bound, Statement, has_false_placeholder, rendered


class Loader:
    container_converter: Converter | None = staticmethod(json.dumps)  # for dicts, lists and tuples

    def __init__(self, database: Client, connection: sa.Connection, table: Table) -> None:
        self.database = database
        self.connection = connection
        self.table = table

    def add_rows(self, columns: Columns, rows: Rows) -> None:
        self.insert(f"{self.table.sql} ({self.database.quote_all(columns)})", self.plain(rows))

    def add_arrow(self, columns: Columns, batch: Any) -> None:
        for rows in chunked(arrow_rows(batch)):
            self.add_rows(columns, rows)

    def pause(self) -> None:
        """Ends any statement under way, so that the caller may commit."""

    def finish(self) -> None:
        """Gets every row into the table. The caller commits."""
        self.pause()

    def abandon(self) -> None:
        """Lets go of what it holds, once the connection is closed."""

    def insert(self, into: str, rows: Rows) -> None:
        def statement(row: Iterable[Any]) -> Statement:
            slots = [part for value in row for part in (", ", Bound(value))][1:]
            return [f"INSERT INTO {into} VALUES (", *slots, ")"]

        dialect = self.connection.dialect
        if has_false_placeholder(into, dialect):
            for row in rows:
                self.database.run(self.connection, *statement(row))
        else:
            text, _ = rendered(statement(rows[0]), dialect)
            self.connection.exec_driver_sql(text, list(map(tuple, rows)))

    def plain(self, rows: Rows) -> Rows:
        """The rows with values that the driver would refuse or garble made into ones it knows."""
        kinds = set(map(type, chain.from_iterable(rows)))
        converters = {kind: convert for kind in kinds if (convert := self.converter(kind))}
        if not converters:
            return rows
        return [[converters[type(v)](v) if type(v) in converters else v for v in r] for r in rows]

    def converter(self, kind: type) -> Converter | None:
        package = kind.__module__.partition(".")[0]
        if package == "numpy":
            return self._from_numpy
        if package == "pandas" and kind.__name__ in ("NAType", "NaTType"):
            return lambda _: None
        return self.container_converter if issubclass(kind, dict | list | tuple) else None

    def _from_numpy(self, value: Any) -> Any:
        if value.dtype.kind in "mM":  # in nanoseconds they would become bare integers
            value = value.astype(f"{value.dtype.kind}8[us]")
        value = value.tolist()
        convert = self.converter(type(value))
        return convert(value) if convert else value
