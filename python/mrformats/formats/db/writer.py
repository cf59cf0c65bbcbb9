"""Writes rows in one transaction."""

import copy
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import RLock
from typing import Any

from ...output.arrow import arrow_batches, arrow_stream
from ...output.base import RecordWriter
from ...output.rows import as_row, rows_of, source_behind
from ...source.chunks import chunked
from .client import Table
from .database import Database
from .forks import keep_in_children
from .rows import Columns, Rows
from .target import Target, is_row

_HELD_ROWS = 256
_ARROW_BYTES = 2 << 20
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")


class RowWriter(RecordWriter):
    """Fits records to `target`'s columns and loads them into a `table`. `close` commits.

    Threads may share it. Its lock is never held while the caller's records are being produced.
    """

    def __init__(self, target: Target, database: Database, table: Table) -> None:
        self._target = target
        self._database = database
        self._held: list[Any] = []
        self._state = "open"
        self._lock = RLock()
        self._process = os.getpid()
        with self._database.errors():
            self._connection = self._database.open()
            try:
                self._loader = keep_in_children(self._database.loader(self._connection, table))
            except BaseException:
                self._database.hang_up(self._connection)
                raise

    def write(self, *record: Any) -> None:
        """Write one row: `write(row)`, `write(*values)` or Hadoop's `write(row, None)`."""
        if len(record) == 2 and record[1] is None and is_row(record[0]):
            row = copy.copy(record[0])
        else:
            row = self._snapshot(record[0] if len(record) == 1 and is_row(record[0]) else record)
        with self._lock:
            self._check_open()
            self._held.append(row)
            if len(self._held) >= _HELD_ROWS:
                self._flush()

    def write_all(self, records: Any) -> None:
        self._flush()
        with self._aborting():
            if (stream := arrow_stream(records)) is not None:
                for batch in arrow_batches(stream):
                    self._write_batch(batch)
            else:
                if (source := source_behind(records)) and source.has_rows:
                    records = map(as_row, rows_of(source, records))
                self._write_records(map(self._snapshot, records))

    def close(self) -> None:
        with self._lock:
            if self._state == "closed":
                return
            self._flush()
            with self._aborting(), self._database.errors():
                self._loader.finish()
                self._before_commit()
                self._connection.commit()
                self._connection.close()
            self._state = "closed"

    def abort(self) -> None:
        if os.getpid() != self._process:
            return
        with self._lock:
            if self._state == "open":
                self._state = "aborted"
                with suppress(Exception):  # A broken connection has rolled back by itself.
                    self._database.hang_up(self._connection)
                self._loader.abandon()

    def _snapshot(self, record: Any) -> Any:
        """Records wait in chunks, while their producer may refill one list, dict or dataclass."""
        if (kind := type(record)) is tuple and len(record) != 2:
            return record
        is_pair = (kind is tuple or kind is list) and len(record) == 2
        if is_pair and (record[0] is None or record[1] is None):
            record = self._target.unpaired(record)
        return record if isinstance(record, tuple) else copy.copy(record)

    def _check_open(self) -> None:
        if self._state != "open":
            raise ValueError(f"the writer to table {self._target.table.name!r} is {self._state}")

    @contextmanager
    def _aborting(self) -> Iterator[None]:
        """After a failure it is unknown which rows were sent, so none may be committed."""
        self._check_open()
        if os.getpid() != self._process:
            raise RuntimeError("a database writer cannot cross a fork: open a new one")
        try:
            yield
        except BaseException:
            self.abort()
            raise

    def _flush(self) -> None:
        with self._lock, self._aborting():
            held, self._held = self._held, []
            self._write_records(held)

    def _write_records(self, records: Any) -> None:
        for chunk in chunked(records):
            for columns, rows in self._target.runs(chunk):
                with self._lock, self._aborting(), self._database.errors():
                    self._add_rows(columns, rows)

    def _write_batch(self, batch: Any) -> None:
        kept = [i for i, n in enumerate(batch.schema.names) if not _PANDAS_INDEX.fullmatch(n)]
        batch = batch.select(kept)
        columns, places = self._target.place(batch.schema.names, ordered=True)
        batch = batch.select(places)
        step = max(1, len(batch) * _ARROW_BYTES // max(1, batch.get_total_buffer_size()))
        for start in range(0, len(batch), step):
            with self._lock, self._aborting(), self._database.errors():
                self._add_arrow(columns, batch.slice(start, step))

    def _add_rows(self, columns: Columns, rows: Rows) -> None:
        self._loader.add_rows(columns, rows)

    def _add_arrow(self, columns: Columns, batch: Any) -> None:
        self._loader.add_arrow(columns, batch)

    def _before_commit(self) -> None:
        pass
