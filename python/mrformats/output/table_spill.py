"""Rows that wait, by the name of their file, since each Parquet file is written in one go."""

import struct
import tempfile
from collections.abc import Iterator
from typing import IO, Any

from .._optional import LazyModule
from ..source.tables import pa

pc = LazyModule("pyarrow.compute", "arrow")

# Follows each entry: where the same name's previous one ends, or 0, and this one's length.
_TRAILER = struct.Struct("<QQ")


def by_name(table: Any, names: Any) -> Iterator[tuple[str, Any]]:
    """Each name's rows, in their order."""
    encoded = names.combine_chunks().dictionary_encode()
    if len(encoded.dictionary) > 1:
        table = table.take(pc.sort_indices(encoded.indices))  # The sort is stable.
    start = 0
    # Both list the names in the order in which they first come.
    counts = pc.value_counts(encoded.indices).field("counts").to_pylist()
    for name, count in zip(encoded.dictionary.to_pylist(), counts, strict=True):
        yield name, table.slice(start, count)
        start += count


class TableSpill:
    """One nameless temporary file. Memory holds one position for each name."""

    def __init__(self, folder: str | None) -> None:
        self._folder = folder
        self._file: IO[bytes] | None = None
        self.latest: dict[str, int] = {}

    def add(self, name: str, table: Any) -> None:
        file = self._file = self._file or tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
        encoded = pa.BufferOutputStream()
        with pa.ipc.new_stream(encoded, table.schema) as stream:
            stream.write_table(table)
        length = file.write(encoded.getvalue())
        file.write(_TRAILER.pack(self.latest.get(name, 0), length))
        self.latest[name] = file.tell()

    def take(self, name: str) -> Iterator[Any]:
        """A name's tables, oldest first. Nothing may be added after this."""
        file, end, entries = self._file, self.latest.pop(name, 0), []
        if file is None:
            return
        while end:
            trailer = file.seek(end - _TRAILER.size)
            end, length = _TRAILER.unpack(file.read(_TRAILER.size))
            entries.append((trailer - length, length))
        for start, length in reversed(entries):
            file.seek(start)
            yield pa.ipc.open_stream(file.read(length)).read_all()

    def close(self) -> None:
        if self._file:
            self._file.close()
