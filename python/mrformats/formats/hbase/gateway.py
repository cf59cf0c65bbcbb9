"""Connecting to the Thrift gateway, and what to make of its failures."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from ..._optional import require
from ...errors import DatabaseError

LONGEST_KEY = 32767
_TIMEOUT_MS = 300_000
_RETRY_DELAYS = (0.0, 0.2, 0.5, 1.0, 2.0, 4.0)  # in seconds, while no row gets through


@dataclass(frozen=True)
class Gateway:
    """One table behind one gateway."""

    host: str
    port: int
    options: tuple[tuple[str, str], ...]
    table: str

    @classmethod
    def at(cls, url: str, table: str) -> Gateway:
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
        except transient_errors() as error:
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


def transient_errors() -> tuple[type[Exception], ...]:
    """What a broken connection, or a gateway in trouble, raises."""
    return require("thriftpy2.thrift", "hbase").TException, OSError


def name_bytes(value: object) -> bytes:
    if not isinstance(value, str | bytes | bytearray | memoryview):
        raise TypeError(f"expected bytes or a str, not {type(value).__name__}")
    return value.encode() if isinstance(value, str) else bytes(value)
