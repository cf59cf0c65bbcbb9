"""Batched puts and deletes."""

import time
from collections.abc import Mapping
from numbers import Number
from threading import RLock
from typing import Any

from ...output.base import OutputCommitter, RecordWriter
from ...output_format import OutputFormat
from .gateway import LONGEST_KEY, Gateway, name_bytes, transient_errors

_BATCH_BYTES = 2 << 20
_BYTES_PER_CELL = 128


class TableOutputFormat(OutputFormat):
    """Puts `(row_key, {b"family:qualifier": value})` records into an existing HBase table.

    `None` in place of the mapping deletes the row, and in place of a value, that column. Text is
    stored as UTF-8, and numbers as their text. A bare value in place of the mapping goes to
    `column`; without that option, an `int` goes to `count` in the table's only family.

    HBase has no transaction across rows: a failed job keeps what it wrote, and can be run again.
    """

    def __init__(self, url: str, *, table: str, column: bytes | str | None = None) -> None:
        super().__init__()
        self._gateway = Gateway.at(url, table)
        self._column = None if column is None else name_bytes(column)

    def __repr__(self) -> str:
        return f"TableOutputFormat({self._gateway.url!r}, table={self._gateway.table!r})"

    def check_output_specs(self) -> None:
        """Raise unless the table exists and is enabled."""
        self._gateway.describe()

    def get_output_committer(self) -> OutputCommitter:
        return _NothingToCommit()

    def get_record_writer(self, task: int, attempt: int = 0) -> RecordWriter:
        return _TableWriter(self._gateway, self._column)


class _NothingToCommit(OutputCommitter):
    """Puts are visible at once, and a retried task only makes the same ones again."""

    def setup_job(self) -> None: ...

    def commit_task(self, task: int, attempt: int = 0) -> None: ...

    def abort_task(self, task: int, attempt: int = 0) -> None: ...

    def commit_job(self) -> None: ...

    def abort_job(self) -> None: ...


class _TableWriter(RecordWriter):
    def __init__(self, gateway: Gateway, column: bytes | None) -> None:
        self._gateway = gateway
        self._column = column
        self._families, _ = gateway.describe()
        # The gateway applies a batch's deletes after its puts, so each cell has just one change.
        self._rows: dict[bytes, dict[bytes, bytes | None] | None] = {}
        self._size = 0
        self._closed = False
        self._lock = RLock()  # Threads may share a writer.

    def write(self, key: Any, cells: Any) -> None:
        with self._lock:
            if self._closed:
                raise ValueError(f"the writer to table {self._gateway.table!r} is closed")
            key = _stored(key)
            if not 0 < len(key) <= LONGEST_KEY:
                raise ValueError(f"a row key has 1 to {LONGEST_KEY} bytes, not {len(key)}")
            changes = None if cells is None else self._changes(cells)
            if changes is None:
                self._rows[key] = None
            elif changes:
                if self._rows.get(key, {}) is None:
                    self._flush()
                self._rows[key] = {**(self._rows.get(key) or {}), **changes}
                self._size += sum(_BYTES_PER_CELL + len(value or b"") for value in changes.values())
            self._size += _BYTES_PER_CELL + len(key)
            if self._size >= _BATCH_BYTES:
                self._flush()

    def _changes(self, cells: Any) -> dict[bytes, bytes | None]:
        if not isinstance(cells, Mapping):
            cells = {self._column or self._count_column(cells): cells}
        changes = {
            name_bytes(c): None if value is None else _stored(value) for c, value in cells.items()
        }
        for column in changes:
            if b":" not in column:  # The gateway would drop the put and report success.
                raise ValueError(f"a column is written family:qualifier, not {column!r}")
            self._gateway.check_family(column, self._families)
        return changes

    def _count_column(self, value: object) -> bytes:
        if isinstance(value, int) and len(self._families) == 1:
            return self._families[0] + b":count"
        raise TypeError(
            f"a row's cells must be a mapping or None, not {type(value).__name__}; "
            "for bare values, give column='family:qualifier'"
        )

    def _flush(self) -> None:
        failures = 0
        while self._rows:
            try:
                self._send()
                self._rows, self._size = {}, 0
            except transient_errors() as error:
                self._gateway.pause_or_raise(error, failures)
                failures += 1

    def _send(self) -> None:
        # A connection for each batch, since the gateway drops one that is idle.
        deletes = False
        with self._gateway.connect() as table:
            batch = table.batch()
            for key, changes in self._rows.items():
                gone = self._families if changes is None else []
                if changes:
                    gone = [column for column, value in changes.items() if value is None]
                    batch.put(key, {c: value for c, value in changes.items() if value is not None})
                if gone:
                    batch.delete(key, gone)
                    deletes = True
            batch.send()
        if deletes:
            time.sleep(0.002)  # A delete would hide a later put stamped in the same millisecond.

    def close(self) -> None:
        with self._lock:
            self._flush()
            self._closed = True

    def abort(self) -> None:
        with self._lock:
            self._rows, self._closed = {}, True


def _stored(value: object) -> bytes:
    return name_bytes(str(value) if isinstance(value, Number) else value)
