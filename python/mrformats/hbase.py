"""Formats over HBase tables, through the Thrift gateway (`hbase thrift`) and HappyBase."""

from __future__ import annotations

import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from numbers import Number
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from ._chunks import chunked, fetched
from ._optional import require
from .errors import DatabaseError
from .generic.fingerprint import digest
from .generic.keyed import KeyedFormat
from .output.base import OutputCommitter, OutputFormat, RecordWriter

_LONGEST_KEY = 32767
_TIMEOUT_MS = 300_000
_RETRY_DELAYS = (0.0, 0.2, 0.5, 1.0, 2.0, 4.0)  # in seconds, while no row gets through
_BATCH_BYTES = 2 << 20
_BYTES_PER_CELL = 128


@dataclass(frozen=True)
class _Gateway:
    """One table behind one gateway."""

    host: str
    port: int
    options: tuple[tuple[str, str], ...]
    table: str

    @classmethod
    def at(cls, url: str, table: str) -> _Gateway:
        if not isinstance(url, str) or not isinstance(table, str):
            raise TypeError("url and table must be strings")
        require("happybase", "hbase")
        parts = urlsplit(url)
        options = tuple(parse_qsl(parts.query))
        is_plain = "@" not in url and parts.path in ("", "/")
        is_known = {name for name, _ in options} <= {"transport", "protocol"}
        if parts.scheme != "hbase" or not parts.hostname or not is_plain or not is_known:
            raise ValueError("url must be hbase://host:port[?transport=framed&protocol=compact]")
        return cls(parts.hostname, parts.port or 9090, options, table)

    @property
    def url(self) -> str:
        return f"hbase://{self.host}:{self.port}"

    @contextmanager
    def connect(self) -> Iterator[Any]:
        happybase, options = require("happybase", "hbase"), dict(self.options)
        with closing(happybase.Connection(self.host, self.port, _TIMEOUT_MS, **options)) as opened:
            yield opened.table(self.table)

    def describe(self) -> tuple[list[bytes], list[bytes]]:
        """The table's column families, and the first keys of its regions."""
        try:
            with self.connect() as table:
                regions = table.regions()
                if not regions:
                    raise ValueError(f"{self.url} has no table {self.table!r}")
                if not table.connection.is_table_enabled(self.table):
                    raise ValueError(f"table {self.table!r} at {self.url} is disabled")
                return sorted(table.families()), [r["start_key"] or b"" for r in regions]
        except _failures() as error:
            raise self.failure(error, "; is this HBase's thrift (not thrift2) gateway?") from None

    def failure(self, error: BaseException, hint: str = "") -> DatabaseError:
        said = getattr(error, "message", None) or error
        said = said.decode(errors="replace") if isinstance(said, bytes) else str(said)
        first_line = said.partition("\n")[0]
        return DatabaseError(f"{self.url}, table {self.table!r}: {first_line}{hint}")

    def pause_or_raise(self, error: BaseException, failures: int) -> None:
        if failures >= len(_RETRY_DELAYS):
            raise self.failure(error) from None
        time.sleep(_RETRY_DELAYS[failures])

    def check_family(self, column: bytes, families: Sequence[bytes]) -> None:
        if column.partition(b":")[0] not in families:
            raise ValueError(f"{column!r} is in none of table {self.table!r}'s families {families}")


@dataclass(frozen=True, order=True)
class TableSplit:
    """The rows with `start_row <= key < stop_row`, by unsigned bytes. `b""` is no limit."""

    start_row: bytes = b""
    stop_row: bytes = b""

    def is_empty(self) -> bool:
        return b"" < self.stop_row <= self.start_row

    def mark(self, record: Any, count: int) -> str:
        return bytes.hex(record[0])

    def resumed(self, mark: str) -> TableSplit:
        return replace(self, start_row=bytes.fromhex(mark) + b"\0")

    def cell_count(self) -> int:
        return 1

    def cells(self, numbers: range) -> TableSplit:
        return self


class TableInputFormat(KeyedFormat):
    """An HBase table as `(row_key, {b"family:qualifier": value})`, one split for each region.

    `url` is `hbase://host:port`, a Thrift gateway. Rows run from `start_row` up to, but not
    including, `stop_row`. Each of `columns` is a `family` or a `family:qualifier`.
    """

    def __init__(
        self,
        url: str,
        *,
        table: str,
        start_row: bytes | str | None = None,
        stop_row: bytes | str | None = None,
        columns: Iterable[bytes | str] | None = None,
    ) -> None:
        self._gateway = _Gateway.at(url, table)
        start, stop = (b"" if row is None else _name(row) for row in (start_row, stop_row))
        self._range = TableSplit(start, stop)
        if isinstance(columns, str | bytes):
            raise TypeError(f"columns must be a list of names, not {columns!r}")
        self._wanted = None if columns is None else list(map(_name, columns))
        if self._wanted == []:
            raise ValueError("columns must name at least one family or column")

    def __repr__(self) -> str:
        options = {"table": self._gateway.table, **vars(self._range), "columns": self._wanted}
        given = ", ".join(f"{name}={value!r}" for name, value in options.items() if value)
        return f"TableInputFormat({self._gateway.url!r}, {given})"

    def __getstate__(self) -> dict[str, Any]:
        self.get_splits()  # Copies that planned apart could disagree.
        return vars(self)

    @cached_property
    def _splits(self) -> list[TableSplit]:
        families, starts = self._gateway.describe()
        for column in self._wanted or ():
            self._gateway.check_family(column, families)
        if self._range.is_empty():
            return []
        # Only where regions start is used, so one that is splitting leaves no gap or overlap.
        start, stop = self._range.start_row, self._range.stop_row
        cuts = sorted({key for key in starts if start < key and (key < stop or not stop)})
        return [TableSplit(*limits) for limits in pairwise([start, *cuts, stop])]

    def get_splits(self) -> list[TableSplit]:
        return list(self._splits)

    def _split_records(self, split: TableSplit) -> Generator[Any]:
        failures = 0
        while not split.is_empty():  # HBase would take equal limits for a request for that row
            try:
                with self._gateway.connect() as table, closing(self._scan(table, split)) as chunks:
                    for rows in chunks:
                        for row in rows:
                            if row.row >= split.start_row:
                                yield row.row, {n: cell.value for n, cell in row.columns.items()}
                        if rows[-1].row >= split.start_row:
                            split, failures = split.resumed(rows[-1].row.hex()), 0
                return
            except _failures() as error:
                self._gateway.pause_or_raise(error, failures)
                failures += 1

    def _scan(self, table: Any, split: TableSplit) -> Generator[Sequence[Any]]:
        """Whole rows, in chunks. After the longest key that HBase allows, that key comes again."""
        client = table.connection.client
        start = split.start_row[:_LONGEST_KEY]
        service = require("Hbase_thrift", "hbase")  # HappyBase generates it
        scan = service.TScan(startRow=start, stopRow=split.stop_row, columns=self._wanted)
        scanner = client.scannerOpenWithScan(table.name, scan, {})
        fetch: Callable[[int], Sequence[Any]] = partial(client.scannerGetList, scanner)
        # After a failure or an interrupt a reply may be half read, so no more is said.
        for rows in fetched(fetch):
            try:
                yield rows
            except GeneratorExit:
                break
        with suppress(*_failures()):
            client.scannerClose(scanner)

    def _arrow_schema(self) -> Any:
        pa = require("pyarrow", "arrow")
        return pa.schema({"key": pa.binary(), "value": pa.map_(pa.binary(), pa.binary())})

    def _split_arrow(self, split: TableSplit) -> Iterator[Any]:
        with closing(self._split_records(split)) as records:
            yield from map(self._records_arrow, chunked(records))

    def _records_arrow(self, records: Sequence[Any]) -> Any:
        columns = [[key for key, _ in records], [list(cells.items()) for _, cells in records]]
        return require("pyarrow", "arrow").record_batch(columns, schema=self._arrow_schema())

    def _fingerprint(self) -> str:
        return digest(self._gateway.url, self._gateway.table, self._wanted, self._splits)


class TableOutputFormat(OutputFormat):
    """Puts `(row_key, {b"family:qualifier": value})` records into an existing HBase table.

    `None` in place of the mapping deletes the row, and in place of a value, that column. Text is
    stored as UTF-8, and numbers as their text. A bare value in place of the mapping goes to
    `column`; without that option, an `int` goes to `count` in the table's only family.

    HBase has no transaction across rows: a failed job keeps what it wrote, and can be run again.
    """

    def __init__(self, url: str, *, table: str, column: bytes | str | None = None) -> None:
        super().__init__()
        self._gateway = _Gateway.at(url, table)
        self._column = None if column is None else _name(column)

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
    def __init__(self, gateway: _Gateway, column: bytes | None) -> None:
        self._gateway = gateway
        self._column = column
        self._families, _ = gateway.describe()
        # The gateway applies a batch's deletes after its puts, so each cell has just one change.
        self._rows: dict[bytes, dict[bytes, bytes | None] | None] = {}
        self._size = 0
        self._closed = False

    def write(self, key: Any, cells: Any) -> None:
        if self._closed:
            raise ValueError(f"the writer to table {self._gateway.table!r} is closed")
        key = _stored(key)
        if not 0 < len(key) <= _LONGEST_KEY:
            raise ValueError(f"a row key has 1 to {_LONGEST_KEY} bytes, not {len(key)}")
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
            _name(c): None if value is None else _stored(value) for c, value in cells.items()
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
            except _failures() as error:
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
        self._flush()
        self._closed = True

    def abort(self) -> None:
        self._rows, self._closed = {}, True


def _failures() -> tuple[type[Exception], ...]:
    """What a broken connection, or a gateway in trouble, raises."""
    return require("thriftpy2.thrift", "hbase").TException, OSError


def _name(value: object) -> bytes:
    if not isinstance(value, str | bytes | bytearray | memoryview):
        raise TypeError(f"expected bytes or a str, not {type(value).__name__}")
    return value.encode() if isinstance(value, str) else bytes(value)


def _stored(value: object) -> bytes:
    return _name(str(value) if isinstance(value, Number) else value)
