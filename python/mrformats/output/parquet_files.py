"""Tables of one schema as Parquet files of a limited size, one open at a time."""

import io
from typing import Any, NamedTuple

from .._native import PartWriter
from .._optional import LazyModule
from ..source.tables import pa

pq = LazyModule("pyarrow.parquet", "arrow")

# A file with less room than this, or than an eighth of its limit, is full.
_LEAST_ROOM = 2 << 20


class Settings(NamedTuple):
    output: str
    schema: Any  # of the files, if the user stated one
    compression: str | None
    level: int | None
    max_file_size: int | None

    def open(self, file: Any, schema: Any) -> Any:
        codec = self.compression or "none"
        return pq.ParquetWriter(file, schema, compression=codec, compression_level=self.level)

    def misfit(self, cause: Exception) -> ValueError:
        remedy = "pass a schema= that holds every row, or convert the values"
        return ValueError(f"{self.output}: {cause}; {remedy}")

    def check(self) -> None:
        """Only pyarrow knows its codecs' levels, and the types that it can write."""
        sample = pa.table({"sample": [0]})
        try:
            with self.open(pa.BufferOutputStream(), sample.schema) as writer:
                writer.write_table(sample)
            if self.schema is not None:
                self.open(pa.BufferOutputStream(), self.schema).close()
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"{self.output}: {error}") from None


class ParquetFiles:
    def __init__(self, parts: PartWriter, settings: Settings, schema: Any) -> None:
        self._parts, self._settings, self.schema = parts, settings, schema
        self._file = _File(parts, "")
        self._writer: Any = None

    def write(self, name: str, table: Any) -> None:
        """Adds a row group, or several. All of one name's tables must come together."""
        if name != self._file.name:
            self.end_file()
        limit = self._settings.max_file_size
        while len(table):
            self._open(name)
            group = _head(table, limit - self._file.size) if limit else table
            self._writer.write_table(group)
            table = table.slice(len(group))
            if limit and limit - self._file.size <= min(limit // 8, _LEAST_ROOM):
                self.end_file()

    def write_empty(self) -> None:
        self._open("part")
        self.end_file()

    def _open(self, name: str) -> None:
        if self._writer is None:
            self._file = _File(self._parts, name)
            self._writer = self._settings.open(self._file, self.schema)

    def end_file(self) -> None:
        if self._writer is not None:
            self._writer.close()
            self._writer = None
            self._parts.end_file(self._file.name)

    def abort(self) -> None:
        self._file.is_dropped = True  # pyarrow writes a footer even as it is collected.
        self._writer = None


def _head(table: Any, room: int) -> Any:
    """The first rows that fit in `room` even if they do not compress, or else one row."""
    # Every slice holds the whole of a dictionary, so that alone must not make it too large.
    room += sum(
        chunk.dictionary.nbytes
        for it in table.columns
        if pa.types.is_dictionary(it.type)
        for chunk in it.chunks[:1]
    )
    while len(table) > 1 and (size := table.nbytes) > room:
        table = table.slice(0, max(1, len(table) * max(room, 0) // size))
    return table


class _File(io.RawIOBase):
    """What pyarrow sees of a part."""

    def __init__(self, parts: PartWriter, name: str) -> None:
        self._parts, self.name = parts, name
        self.size, self.is_dropped = 0, False

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        if not self.is_dropped:
            self._parts.write((self.name, None, bytes(data)))
        self.size += len(data)
        return len(data)

    def close(self) -> None:
        """pyarrow may yet write to it, if both are collected at once."""
