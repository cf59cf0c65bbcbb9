"""The input format."""

import operator
import threading
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import closing
from functools import cached_property, partial
from itertools import chain, count, islice, takewhile
from typing import Any

from ...errors import InputChangedError
from ...format import InputFormat
from ...source.fingerprint import digest
from ...source.keyed import KeyedSource
from ...source.tables import sliced
from .arrow import batch_of_rows
from .database import Database
from .lazy import pa, sa
from .query import Query, column_names
from .rows import row_class
from .splits import DBSplit, row_digest
from .urls import database_at
from .waiting import POLL_SECONDS


class DBInputFormat(InputFormat):
    """The rows of a `table` or a `query`, as `(key, row)` with `row` a named tuple.

    `url` is a SQLAlchemy URL. `columns` are names, and `where` is a condition in SQL. `key` is the
    value of `split_by`, by default the first column of the primary key; there are at most
    `num_splits` ranges of it. With no such column there is one split, and `key` counts the rows.

    The columns are looked up and the splits planned once, on first use or on pickling.
    """

    def __init__(
        self,
        url: str | sa.URL,
        *,
        table: str | None = None,
        query: str | None = None,
        columns: Sequence[str] | None = None,
        where: str | None = None,
        split_by: str | None = None,
        num_splits: int | None = None,
    ) -> None:
        texts = {"table": table, "query": query, "where": where, "split_by": split_by}
        for option, text in texts.items():
            if not isinstance(text, str | None):
                raise TypeError(f"{option} must be a str, not {text!r}")
        if (table is None) == (query is None):
            raise ValueError("give either table or query")
        if num_splits is not None and (num_splits := operator.index(num_splits)) < 1:
            raise ValueError(f"num_splits must be at least 1, not {num_splits}")
        options = {**texts, "columns": column_names(columns), "num_splits": num_splits}
        self._built_in_source = _Rows(database_at(url), options)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._built_in_source})"


class _Rows(KeyedSource):
    def __init__(self, database: Database, options: dict[str, Any]) -> None:
        self._database, self._options = database, options

    def __str__(self) -> str:
        given = (f"{name}={value!r}" for name, value in self._options.items() if value is not None)
        return ", ".join([repr(str(self._database)), *given])

    @cached_property
    def _query(self) -> Query:
        options, table = self._options, None
        if options["table"] is not None:
            with self._database.connect() as connection:
                table = self._database.find_table(connection, options["table"])
        query = Query(self._database, table, options["query"], options["where"])
        return query.described(options["columns"], options["split_by"])

    def plan(self) -> list[DBSplit]:
        query = self._query
        if query.key is None:
            return [DBSplit()]
        with self._database.connect() as connection:
            return self._database.planner(connection, query).plan(self._options["num_splits"])

    @property
    def columns(self) -> tuple[str, ...]:  # type: ignore[override]
        return self._query.columns

    def schema(self) -> Any:
        if "_schema" not in vars(self):
            self._schema = self._database.arrow_schema(self._query)
        return self._schema

    def count(self) -> int:
        """The number of rows, as the database counts them."""
        counting = ["SELECT COUNT(*) ", *self._query.rows()]
        with self._database.connect() as connection:
            return int(self._database.run(connection, *counting).scalar_one())

    def table(self) -> Any:
        """Several splits are read at once."""
        schema, stopped = self.schema(), threading.Event()

        def read(split: DBSplit) -> list[Any]:
            with closing(self.arrow(split, stopped)) as stream:
                return list(takewhile(lambda _: not stopped.is_set(), stream))

        pool = ThreadPoolExecutor(self._database.concurrent_reads)
        try:
            reads = [pool.submit(read, split) for split in self.splits()]
            pending = set(reads)
            while pending:
                finished, pending = wait(pending, POLL_SECONDS, FIRST_EXCEPTION)
                for done in finished:
                    done.result()
        finally:
            stopped.set()
            pool.shutdown(wait=False, cancel_futures=True)
        batches = [batch for done in reads for batch in done.result()]
        return pa.Table.from_batches(batches, schema)

    def records(self, split: DBSplit) -> Generator[Any]:
        with closing(self._chunks(split)) as chunks:
            records = chain.from_iterable(chunks)
            if split.skip:
                last = next(islice(records, split.skip - 1, None), None)
                if last is None or row_digest(last) != split.last_skipped:
                    raise InputChangedError(
                        f"{self}: rows were added, removed or changed since the state was saved"
                    )
            yield from records

    def _chunks(self, split: DBSplit) -> Generator[Any]:
        """A split's records, some at a time."""
        query = self._query
        columns, key = query.columns, query.key
        codes = enumerate(map(query.type_codes.get, columns))
        parsed = tuple(at for at, code in codes if code in self._database.json_codes)
        make_row = partial(tuple.__new__, row_class(columns, parsed))
        fetched = columns if key is None or key in columns else (*columns, key)
        selected = None if fetched == columns else self._database.quote_all(fetched)
        numbers = count()
        with closing(self._database.stream(query.select(split, selected))) as chunks:
            for rows in chunks:
                if key is None:
                    keys: Any = islice(numbers, len(rows))
                else:
                    keys = map(operator.itemgetter(fetched.index(key)), rows)
                values = [row[:-1] for row in rows] if selected else rows
                yield zip(keys, map(make_row, values), strict=True)

    def pair_schema(self) -> Any:
        """The table knows how many digits its columns have, which its first rows may not show."""
        schema = super().pair_schema()
        row = schema.field("value").type
        if not pa.types.is_struct(row) or not any(pa.types.is_decimal(it.type) for it in row):
            return schema
        fields = [
            field.with_type(declared) if pa.types.is_decimal(declared) else field
            for field, declared in zip(row, self.schema().types, strict=True)
        ]
        return schema.set(1, pa.field("value", pa.struct(fields)))

    def arrow(self, split: DBSplit, stop: threading.Event | None = None) -> Generator[Any]:
        if split.skip:
            with closing(self.records(split)) as records:
                next(records, None)  # raises if the rows to skip are no longer the same
        stop = stop or threading.Event()
        batches = self._database.arrow_batches(self._query, split, self.schema(), stop)
        with closing(batches):
            yield from sliced(batches, split.skip, None)

    def record_batch(self, records: Sequence[Any]) -> Any:
        return batch_of_rows([row for _, row in records], self.schema())

    def fingerprint(self, version: int) -> str:
        plan = [repr((split, split.inner_cuts)) for split in self.splits()]
        return digest(self._database.identity(), self._options, self._query.columns, plan)
