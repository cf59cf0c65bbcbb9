"""The input format."""

from __future__ import annotations

import operator
import threading
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import closing
from functools import cached_property, partial
from itertools import chain, count, islice
from typing import Any

from .._optional import require
from ..errors import InputChangedError
from ..generic.fingerprint import digest
from ..generic.keyed import KeyedFormat
from .arrow import batch_of_rows
from .lazy import sa
from .query import Query, column_names
from .rows import row_class
from .splits import DBSplit, row_digest
from .urls import database_at
from .waiting import POLL_SECONDS


class DBInputFormat(KeyedFormat):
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
        self._database = database_at(url)
        self._options: dict[str, Any] = {
            **texts,
            "columns": column_names(columns),
            "num_splits": num_splits,
        }

    def __repr__(self) -> str:
        given = (f"{name}={value!r}" for name, value in self._options.items() if value is not None)
        return f"DBInputFormat({str(self._database)!r}, {', '.join(given)})"

    def __getstate__(self) -> dict[str, Any]:
        self.get_splits()  # Copies that planned apart could disagree.
        return vars(self)

    @cached_property
    def _source(self) -> Query:
        options, table = self._options, None
        if options["table"] is not None:
            with self._database.connect() as connection:
                table = self._database.find_table(connection, options["table"])
        source = Query(self._database, table, options["query"], options["where"])
        return source.described(options["columns"], options["split_by"])

    @cached_property
    def _splits(self) -> list[DBSplit]:
        source = self._source
        if source.key is None:
            return [DBSplit()]
        with self._database.connect() as connection:
            return self._database.planner(connection, source).plan(self._options["num_splits"])

    @cached_property
    def _schema(self) -> Any:
        return self._database.arrow_schema(self._source)

    def get_splits(self) -> list[DBSplit]:
        return list(self._splits)

    def count(self) -> int:
        """The number of rows, as the database counts them."""
        query = ["SELECT COUNT(*) ", *self._source.rows()]
        with self._database.connect() as connection:
            return int(self._database.run(connection, *query).scalar_one())

    def to_arrow(self) -> Any:
        """All the rows, as a `pyarrow.Table`. Several splits are read at once."""
        schema, stopped = self._schema, threading.Event()

        def read(split: DBSplit) -> list[Any]:
            batches = []
            with closing(self._split_arrow(split, stopped)) as stream:
                while not stopped.is_set() and (batch := next(stream, None)) is not None:
                    batches.append(batch)
            return batches

        pool = ThreadPoolExecutor(self._database.concurrent_reads)
        try:
            reads = [pool.submit(read, split) for split in self._splits]
            pending = set(reads)
            while pending:
                finished, pending = wait(pending, POLL_SECONDS, FIRST_EXCEPTION)
                for done in finished:
                    done.result()
        finally:
            stopped.set()
            pool.shutdown(wait=False, cancel_futures=True)
        batches = [batch for done in reads for batch in done.result()]
        return require("pyarrow", "db").Table.from_batches(batches, schema)

    def _split_records(self, split: DBSplit) -> Generator[Any]:
        with closing(self._chunks(split)) as chunks:
            records = chain.from_iterable(chunks)
            if split.skip:
                last = next(islice(records, split.skip - 1, None), None)
                if last is None or row_digest(last) != split.last_skipped:
                    raise InputChangedError(
                        f"{self!r}: rows were added, removed or changed since the state was saved"
                    )
            yield from records

    def _chunks(self, split: DBSplit) -> Generator[Any]:
        """A split's records, some at a time."""
        source = self._source
        columns, key = source.columns, source.key
        codes = enumerate(map(source.type_codes.get, columns))
        parsed = tuple(at for at, code in codes if code in self._database.json_codes)
        make_row = partial(tuple.__new__, row_class(columns, parsed))
        fetched = columns if key is None or key in columns else (*columns, key)
        selected = None if fetched == columns else self._database.quote_all(fetched)
        numbers = count()
        with closing(self._database.stream(source.select(split, selected))) as chunks:
            for rows in chunks:
                if key is None:
                    keys: Any = islice(numbers, len(rows))
                else:
                    keys = map(operator.itemgetter(fetched.index(key)), rows)
                values = [row[:-1] for row in rows] if selected else rows
                yield zip(keys, map(make_row, values), strict=True)

    def _columns(self) -> tuple[str, ...]:
        return self._source.columns

    def _arrow_schema(self) -> Any:
        return self._schema

    def _pair_schema(self) -> Any:
        """The table knows how many digits its columns have, which its first rows may not show."""
        pa, schema = require("pyarrow", "db"), super()._pair_schema()
        row = schema.field("value").type
        if not pa.types.is_struct(row) or not any(pa.types.is_decimal(it.type) for it in row):
            return schema
        fields = [
            field.with_type(declared) if pa.types.is_decimal(declared) else field
            for field, declared in zip(row, self._schema.types, strict=True)
        ]
        return schema.set(1, pa.field("value", pa.struct(fields)))

    def _split_arrow(self, split: DBSplit, stop: threading.Event | None = None) -> Generator[Any]:
        if skip := split.skip:
            with closing(self._split_records(split)) as records:
                next(records, None)  # raises if the rows to skip are no longer the same
        stop = stop or threading.Event()
        batches = self._database.arrow_batches(self._source, split, self._schema, stop)
        with closing(batches):
            for batch in batches:
                if len(batch) > skip:
                    yield batch[skip:]
                skip = max(0, skip - len(batch))

    def _records_arrow(self, records: Sequence[Any]) -> Any:
        return batch_of_rows([row for _, row in records], self._schema)

    def _fingerprint(self) -> str:
        plan = [repr((split, split.inner_cuts)) for split in self._splits]
        return digest(self._database.identity(), self._options, self._source.columns, plan)
