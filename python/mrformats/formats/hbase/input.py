"""Scanning a table, a region at a time."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from ..._optional import require
from ...format import InputFormat
from ...source.chunks import chunked, fetched
from ...source.fingerprint import digest
from ...source.keyed import KeyedSource
from ...source.tables import pa
from .gateway import LONGEST_KEY, Gateway, name_bytes, transient_errors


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


class TableInputFormat(InputFormat):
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
        gateway = Gateway.at(url, table)
        start, stop = (b"" if row is None else name_bytes(row) for row in (start_row, stop_row))
        if isinstance(columns, str | bytes):
            raise TypeError(f"columns must be a list of names, not {columns!r}")
        wanted = None if columns is None else list(map(name_bytes, columns))
        if wanted == []:
            raise ValueError("columns must name at least one family or column")
        self._built_in_source = _Regions(gateway, TableSplit(start, stop), wanted)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._built_in_source})"


class _Regions(KeyedSource):
    def __init__(self, gateway: Gateway, rows: TableSplit, wanted: list[bytes] | None) -> None:
        self._gateway, self._range, self._wanted = gateway, rows, wanted

    def __str__(self) -> str:
        options = {"table": self._gateway.table, **vars(self._range), "columns": self._wanted}
        given = (f"{name}={value!r}" for name, value in options.items() if value)
        return ", ".join([repr(self._gateway.url), *given])

    def plan(self) -> list[TableSplit]:
        families, starts = self._gateway.describe()
        for column in self._wanted or ():
            self._gateway.check_family(column, families)
        if self._range.is_empty():
            return []
        # Only where regions start is used, so one that is splitting leaves no gap or overlap.
        start, stop = self._range.start_row, self._range.stop_row
        cuts = sorted({key for key in starts if start < key and (key < stop or not stop)})
        return [TableSplit(*limits) for limits in pairwise([start, *cuts, stop])]

    def records(self, split: TableSplit) -> Generator[Any]:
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
            except transient_errors() as error:
                self._gateway.pause_or_raise(error, failures)
                failures += 1

    def _scan(self, table: Any, split: TableSplit) -> Generator[Sequence[Any]]:
        """Whole rows, in chunks. After the longest key that HBase allows, that key comes again."""
        client = table.connection.client
        start = split.start_row[:LONGEST_KEY]
        service = require("Hbase_thrift", "hbase")  # HappyBase generates it
        scan = service.TScan(startRow=start, stopRow=split.stop_row, columns=self._wanted)
        scanner = client.scannerOpenWithScan(table.name, scan, {})
        # After a failure or an interrupt a reply may be half read, so no more is said.
        for rows in fetched(lambda count: client.scannerGetList(scanner, count)):
            try:
                yield rows
            except GeneratorExit:
                break
        with suppress(*transient_errors()):
            client.scannerClose(scanner)

    def schema(self) -> Any:
        return pa.schema({"key": pa.binary(), "value": pa.map_(pa.binary(), pa.binary())})

    def arrow(self, split: TableSplit) -> Iterator[Any]:
        with closing(self.records(split)) as records:
            yield from map(self.record_batch, chunked(records))

    def record_batch(self, records: Sequence[Any]) -> Any:
        columns = [[key for key, _ in records], [list(cells.items()) for _, cells in records]]
        return pa.record_batch(columns, schema=self.schema())

    def fingerprint(self, version: int) -> str:
        return digest(self._gateway.url, self._gateway.table, self._wanted, self.splits())
