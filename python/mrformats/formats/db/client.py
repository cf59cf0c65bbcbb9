"""Connections and statements, in SQL that any SQLAlchemy dialect's database accepts."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ...errors import DatabaseError
from ...source.chunks import fetched
from .forks import in_this_process, keep_in_children
from .lazy import sa
from .postgres_types import JSON_CODES
from .statements import Bound, Statement, doubles_percents, rendered

type Result = sa.CursorResult[*tuple[Any, ...]]

_SECRET_OPTIONS = ("pass", "pwd", "secret", "token", "odbc_connect")


@dataclass(frozen=True)
class Table:
    """A table or view that exists. `sql` is its quoted name."""

    schema: str | None
    name: str
    sql: str


class Client:
    """A database at a URL. It keeps no connection, so it may be pickled or cross a fork."""

    # Run on each new connection.
    session_setup: tuple[str, ...] = ()
    allows_null_primary_key = False

    def __init__(self, url: sa.URL) -> None:
        self.url = url

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.url,)

    def __str__(self) -> str:
        # Options are left out, since they may hold secrets under any name.
        return self.url.set(query={}).render_as_string(hide_password=True)

    def identity(self) -> tuple[object, ...]:
        """What names this database, whatever the password and the driver."""
        url = self.url
        return url.get_backend_name(), url.username, url.host, url.port, url.database

    @cached_property
    def engine(self) -> sa.Engine:
        return sa.create_engine(self.url, poolclass=sa.NullPool, **self.engine_options())

    def engine_options(self) -> dict[str, Any]:
        return {}

    def open(self) -> sa.Connection:
        try:
            connection = keep_in_children(self.engine.connect())
        except TypeError as error:  # The URL has an option that the driver lacks.
            raise ValueError(self._describe(error)) from None
        for statement in self.session_setup:
            self.run(connection, statement)
        return connection

    @contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        """A connection whose work is rolled back unless it is committed."""
        with self.errors(), self.open() as connection:
            try:
                yield connection
            except BaseException:
                self.hang_up(connection)
                raise

    def hang_up(self, connection: sa.Connection, unread: Result | None = None) -> None:
        """Closes without waiting for the server, which then rolls back by itself."""
        rest: Any = unread and getattr(unread.cursor, "_result", None)
        if getattr(rest, "unbuffered_active", False):
            rest.unbuffered_active = False  # or PyMySQL reads on when it is collected
        if not connection.closed:
            connection.invalidate()

    @contextmanager
    def errors(self, *more: type[Exception]) -> Iterator[None]:
        """Turns the driver's errors into `DatabaseError`s, free of secrets and of rows."""
        try:
            driver: Any = self.engine.dialect.loaded_dbapi
        except sa.exc.ArgumentError as error:
            raise ValueError(self._describe(error)) from None
        failures: tuple[type[Exception], ...] = (sa.exc.SQLAlchemyError, driver.Error, *more)
        try:
            yield
        except failures as error:
            cause = getattr(error, "orig", None) or error
            if self.is_interrupt(cause):
                raise KeyboardInterrupt from None
            raise DatabaseError(self._describe(cause)) from None

    def is_interrupt(self, error: BaseException) -> bool:
        return False

    def _describe(self, error: BaseException) -> str:
        secrets = [self.url.password]
        for option, values in self.url.normalized_query.items():
            if any(word in option.lower() for word in _SECRET_OPTIONS):
                secrets += values
        said = str(error).strip()
        for secret in filter(None, secrets):
            said = said.replace(secret, "***")
        return f"{self}: {said}"

    def quote(self, name: str) -> str:
        if not name or "\0" in name:
            raise ValueError(f"{name!r} cannot be the name of a table or a column")
        dialect = self.engine.dialect
        if dialect.requires_name_normalize:
            name = dialect.denormalize_name(name)
        quoted = dialect.identifier_preparer.quote_identifier(name)
        return quoted.replace("%%", "%") if doubles_percents(dialect) else quoted  # `run` doubles

    def quote_all(self, names: Sequence[str]) -> str:
        return ", ".join(map(self.quote, names))

    def run(self, connection: sa.Connection, *statement: str | Bound) -> Result:
        return connection.exec_driver_sql(*rendered(statement, self.engine.dialect))

    def stream(self, statement: Statement) -> Generator[Sequence[Sequence[Any]]]:
        """A query's rows in chunks, through a server-side cursor where the driver has one."""
        return in_this_process(self._stream(statement))

    def _stream(self, statement: Statement) -> Generator[Sequence[Sequence[Any]]]:
        with self.connect() as connection:
            result = self.run(connection.execution_options(stream_results=True), *statement)
            try:
                yield from fetched(result.fetchmany)
            except BaseException:
                self.hang_up(connection, result)
                raise

    def nth(self, column: str, rows: Statement, n: int) -> Statement:
        """A query for the `n`th smallest (from 1) `column` in `rows`, a FROM clause."""
        numbered = f"SELECT {column} AS k, ROW_NUMBER() OVER (ORDER BY {column}) AS n "
        return [f"SELECT k FROM ({numbered}", *rows, f") numbered WHERE n = {n}"]

    # The catalogue

    def table(self, schema: str | None, name: str) -> Table:
        return Table(schema, name, ".".join(map(self.quote, [schema, name] if schema else [name])))

    def find_table(self, connection: sa.Connection, name: str) -> Table:
        """The table of exactly this name, or else the one that `schema.table` means."""
        if self.has_table(connection, table := self.table(None, name)):
            return table
        schema, _, rest = name.partition(".")
        if schema and rest and self.has_table(connection, table := self.table(schema, rest)):
            return table
        raise ValueError(f"{self} has no table {name!r}")

    def has_table(self, connection: sa.Connection, table: Table) -> bool:
        return sa.inspect(connection).has_table(table.name, table.schema)

    def primary_key(self, connection: sa.Connection, table: Table) -> list[str]:
        key = sa.inspect(connection).get_pk_constraint(table.name, table.schema)
        return key["constrained_columns"]

    def enforces_primary_key(self, connection: sa.Connection, table: Table) -> bool:
        return True

    def writable_columns(self, connection: sa.Connection, table: Table) -> list[str]:
        """All but the columns that the database always generates."""
        return [
            column["name"]
            for column in sa.inspect(connection).get_columns(table.name, table.schema)
            if "computed" not in column and not column.get("identity", {}).get("always")
        ]

    def declared_types(self, connection: sa.Connection, table: Table) -> dict[str, Any]:
        """Each column's SQLAlchemy type."""
        columns = sa.inspect(connection).get_columns(table.name, table.schema)
        return {column["name"]: column["type"] for column in columns}

    def check_transactional(self, connection: sa.Connection, table: Table) -> None:
        """Raises if a failed write to the table could not be rolled back."""

    # Reading

    def can_cut(self, code: int | None) -> bool:
        """Whether a value of this type code can be sent back to be compared with its column."""
        return self.engine.dialect.name != "postgresql" or code not in JSON_CODES

    def nulls_first(self, column: str) -> str:
        """What to put after ORDER BY."""
        return f"CASE WHEN {column} IS NULL THEN 0 ELSE 1 END, {column}"

    def tie_breakers(self, columns: Sequence[str]) -> list[str]:
        """SQL expressions that order rows of equal key where there is no primary key."""
        return []
