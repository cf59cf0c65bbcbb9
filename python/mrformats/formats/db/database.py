"""How a database is planned, read as Arrow and loaded, unless a subclass knows a faster way."""

from collections.abc import Generator
from threading import Event
from typing import Any

from .arrow import converted_batches, sampled_schema
from .client import Client, Table
from .forks import in_this_process
from .lazy import sa
from .loader import Loader
from .planner import Planner
from .query import Query
from .splits import DBSplit
from .waiting import interruptibly


class Database(Client):
    # How many splits `to_arrow` reads at once.
    concurrent_reads = 4
    json_codes: tuple[int, ...] = ()  # the types that the driver parses as JSON

    def planner(self, connection: sa.Connection, query: Query) -> Planner:
        return Planner(connection, query)

    def arrow_schema(self, query: Query) -> Any:
        return sampled_schema(query)

    def arrow_batches(
        self, query: Query, split: DBSplit, schema: Any, stop: Event
    ) -> Generator[Any]:
        """A split as `RecordBatch`es. Setting `stop` may cancel a query that is under way."""
        return in_this_process(interruptibly(converted_batches(query, split, schema), stop))

    def loader(self, connection: sa.Connection, table: Table) -> Loader:
        return Loader(self, connection, table)

    def create_as(self, table: Table, selected: str, rows: str) -> str:
        """A statement that makes a scratch table from a query."""
        if self.engine.dialect.name == "mssql":
            return f"SELECT {selected} INTO {table.sql} {rows}"
        return f"CREATE TABLE {table.sql} AS SELECT {selected} {rows}"
