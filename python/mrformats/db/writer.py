"""Writes rows in one transaction."""

from __future__ import annotations

import copy
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from .._chunks import chunked
from ..output.base import RecordWriter, arrow_batches, arrow_stream
from .database import Table
from .loader import Columns, Rows
from .target import Target, is_row

_HELD_ROWS = 256
_ARROW_BYTES = 2 << 20
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")


class RowWriter(RecordWriter):
    """Fits records to `target`'s columns and loads them into `table`. `close` commits."""

    def __init__(self, target: Target, table: Table) -> None:
        self._target = target
        self._database = target.database
        self._held: list[Any] = []
        self._state = "open"
        with self._database.errors():
            self._connection = self._database.open()
            try:
                self._loader = self._database.loader(self._connection, table)
            except BaseException:
                self._connection.close()
                raise

    def write(self, *record: Any) -> None:
        """Write one row: `write(row)`, `write(*values)` or Hadoop's `write(row, None)`."""
        only_row = len(record) == 1 or (len(record) == 2 and record[1] is None)
        row = record[0] if only_row and is_row(record[0]) else record
        self._check_open()
        self._held.append(_snapshot(row))
        if len(self._held) >= _HELD_ROWS:
            self._flush()

    def write_all(self, records: Any) -> None:
        self._flush()
        with self._aborting():
            if (stream := arrow_stream(records)) is not None:
                for batch in arrow_batches(stream):
                    self._write_batch(batch)
            else:
                self._write_records(map(_snapshot, records))

    def close(self) -> None:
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
        if self._state == "open":
            self._state = "aborted"
            self._loader.abandon()
            with suppress(Exception):  # A broken connection has rolled back by itself.
                self._connection.close()

    def _check_open(self) -> None:
        if self._state != "open":
            raise ValueError(f"the writer to table {self._target.table.name!r} is {self._state}")

    @contextmanager
    def _aborting(self) -> Iterator[None]:
        """After a failure it is unknown which rows were sent, so none may be committed."""
        self._check_open()
        try:
            yield
        except BaseException:
            self.abort()
            raise

    def _flush(self) -> None:
        held, self._held = self._held, []
        with self._aborting():
            self._write_records(held)

    def _write_records(self, records: Any) -> None:
        for chunk in chunked(records):
            for columns, rows in self._target.runs(chunk):
                with self._database.errors():
                    self._add_rows(columns, rows)

    def _write_batch(self, batch: Any) -> None:
        kept = [i for i, n in enumerate(batch.schema.names) if not _PANDAS_INDEX.fullmatch(n)]
        batch = batch.select(kept)
        columns, places = self._target.place(batch.schema.names, ordered=True)
        batch = batch.select(places)
        step = max(1, len(batch) * _ARROW_BYTES // max(1, batch.get_total_buffer_size()))
        for start in range(0, len(batch), step):
            with self._database.errors():
                self._add_arrow(columns, batch.slice(start, step))

    def _add_rows(self, columns: Columns, rows: Rows) -> None:
        self._loader.add_rows(columns, rows)

    def _add_arrow(self, columns: Columns, batch: Any) -> None:
        self._loader.add_arrow(columns, batch)

    def _before_commit(self) -> None:
        pass


def _snapshot(record: Any) -> Any:
    """Records wait in chunks, while their producer may refill one list, dict or dataclass."""
    return record if isinstance(record, tuple) else copy.copy(record)
