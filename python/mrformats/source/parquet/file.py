"""One open Parquet file, on any store."""

import io
import os
from array import array
from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from ..._native import Files, FileSplit, scheme
from ..._optional import LazyModule
from ...errors import CorruptInputError
from ..decoded import open_decoded
from ..kinds import holds
from ..tables import pa
from .fields import Steps, in_utc, named_ranges

# `pyarrow.parquet` has the same reader, but also loads file systems that take 13 MiB.
pq = LazyModule("pyarrow._parquet", "arrow")

_BATCH_BYTES = 1 << 20
_FIRST_ROWS, _MOST_ROWS, _TABLE_ROWS = 64, 8192, 1 << 17
# What the columns of a stream buffer between them, and the limits for each.
_LOCAL_BUFFERS, _REMOTE_BUFFERS = 1 << 20, 32 << 20
_SMALLEST_BUFFER, _LARGEST_BUFFER = 16 << 10, 8 << 20


class RowGroup(NamedTuple):
    rows: range
    middle: int  # the byte that decides which split it belongs to
    size: int


def rows_in(groups: Sequence[RowGroup], split: FileSplit) -> range:
    """The rows of the groups whose middles lie in `split`."""
    ends = split.start, split.start + split.length
    first, stop = (bisect_left(groups, end, key=lambda group: group.middle) for end in ends)
    return range(groups[first].rows.start, groups[stop - 1].rows.stop) if first < stop else range(0)


class ParquetFile:
    """The file of `split`. `edges` has the number of each row group's first row, and the end.

    The INT96 timestamps of Spark and Hive get their zone, except in the `zoneless` fields.
    """

    def __init__(
        self, files: Files, split: FileSplit, footer: Any = None, zoneless: Collection[str] = ()
    ) -> None:
        self._files, self._split, self.path = files, split, split.path
        self._is_local = is_local(self.path)
        self._file: Any = open_decoded(files, split)
        self._size = self._file.seek(0, os.SEEK_END)
        if self._is_local:  # pyarrow's own reads take no turn at the GIL, and copy less.
            self._file.close()
            self._file = pa.OSFile(os.fsencode(self.path))
        try:
            with self._decoding("it is not a Parquet file, or its footer is damaged"):
                opened = _reader(self._file, footer)
                self.footer, stored = opened.metadata, opened.schema_arrow
                groups = map(self.footer.row_group, range(self.footer.num_row_groups))
                self.edges = [0, *accumulate(group.num_rows for group in groups)]
                self._ranges = named_ranges(stored, self.edges[-1])
                self._instants = _int96_columns(opened, stored, zoneless)
                fields = in_utc(stored, iter(self._instants)) if self._instants else stored
                self.schema = pa.schema([*fields, *((name, pa.int64()) for name in self._ranges)])
            if footer is None:
                self._check_unchanged()
                self._check_footer()
        except BaseException:
            self._file.close()
            raise

    def __enter__(self) -> ParquetFile:
        return self

    def __exit__(self, *failure: object) -> None:
        self._file.close()

    def _check_footer(self) -> None:
        if self.edges != sorted(self.edges):
            raise self._corrupt("its footer is damaged: a row group has a negative size")
        names = self.schema.names
        if len(set(names)) < len(names):
            raise self._corrupt(f"two columns have the name {max(names, key=names.count)!r}")

    def _corrupt(self, cause: str) -> CorruptInputError:
        return CorruptInputError(f"{self.path}: {cause}", self.path)

    @contextmanager
    def _decoding(self, fault: str) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            # pyarrow reports much damage as a bare OSError, which a store's failure can be too.
            of_store = not self._is_local and error is self._file.raw.failure
            if of_store or isinstance(error, MemoryError) or getattr(error, "errno", None):
                raise
            self._check_unchanged()
            raise self._corrupt(f"{fault}: {str(error).strip()}") from None

    def _check_unchanged(self) -> None:
        if self._is_local:  # Any other read goes through the core, which checks it.
            self._files.open_file(self._split).close()

    @cached_property
    def groups(self) -> list[RowGroup]:
        groups, middle = [], 0
        with self._decoding("its footer is damaged"):
            for number, (first, stop) in enumerate(pairwise(self.edges)):
                columns = self._column_chunks(number) if first < stop else []
                size = sum(max(column.total_compressed_size, 0) for column in columns)
                start = min(map(_start_of, columns[:1]), default=0)
                # In order and inside the file, so that each has one split whatever the footer says.
                middle = min(max(middle, start + size // 2), self._size - 1)
                groups.append(RowGroup(range(first, stop), middle, size))
        return groups

    def _column_chunks(self, group: int) -> list[Any]:
        # Asked to describe a damaged chunk, pyarrow aborts the process, whereas a read raises. So
        # a read goes first, as far as its first byte.
        dry = _reader(_Unread(self._size), self.footer, buffer_size=1)
        with suppress(_FirstByteError):
            next(dry.iter_batches(1, [group], use_threads=False), None)
        return list(map(self.footer.row_group(group).column, range(self.footer.num_columns)))

    def rows_in(self, split: FileSplit) -> range:
        is_whole = split.start == 0 and split.length >= self._size
        return range(self.edges[-1]) if is_whole else rows_in(self.groups, split)

    def read(
        self, group: int, columns: set[Steps] | None, is_kept: bool, use_threads: bool
    ) -> Iterator[Any]:
        """A row group as `RecordBatch`es, which are small unless all of it `is_kept`."""
        width = max(self.footer.num_columns if columns is None else len(columns), 1)
        buffers = _LOCAL_BUFFERS if self._is_local else _REMOTE_BUFFERS
        buffer = 0 if is_kept else min(max(buffers // width, _SMALLEST_BUFFER), _LARGEST_BUFFER)
        size = _TABLE_ROWS if is_kept else _FIRST_ROWS
        left = self.edges[group + 1] - self.edges[group]
        fault = f"row group {group} is damaged"
        with self._decoding(fault):
            opened = _reader(self._file, self.footer, buffer)
            leaves = None if columns is None else _leaves(opened.column_paths, columns)
        batches = opened.iter_batches(size, [group], leaves, use_threads and self._is_local)
        while left:
            with self._decoding(fault):
                batch = next(batches, None)
            self._check_unchanged()
            if batch is None or len(batch) > left:
                raise self._corrupt(f"{fault}: it has not as many rows as the footer says")
            first = self.edges[group + 1] - left
            left -= len(batch)
            if not is_kept:
                # A footer does not tell how large the values are once a dictionary is undone.
                fitting = _BATCH_BYTES * len(batch) // max(batch.get_total_buffer_size(), 1)
                size = max(1, min(fitting, 16 * size, _MOST_ROWS))
                opened.set_batch_size(size)
            batch = self._with_zones(batch.replace_schema_metadata(), leaves)
            for name, numbers in self._ranges.items():
                if columns is None or (name,) in columns:
                    batch = batch.append_column(name, _integers(numbers[first:][: len(batch)]))
            yield batch

    def _with_zones(self, batch: Any, leaves: list[int] | None) -> Any:
        flags = self._instants
        if flags and leaves is not None:
            flags = [flags[at] for at in leaves]
        return batch.cast(in_utc(batch.schema, iter(flags))) if any(flags) else batch


def _int96_columns(opened: Any, schema: Any, except_in: Collection[str]) -> list[bool]:
    """A flag for each stored column, or none if no flag would be set."""
    if not holds(pa.struct(schema), pa.types.is_timestamp):
        return []
    column = opened.metadata.schema.column
    flags = [
        column(at).physical_type == "INT96" and path[0] not in except_in
        for at, path in enumerate(opened.column_paths)
    ]
    return flags if any(flags) else []


def _leaves(paths: list[list[str]], columns: set[Steps]) -> list[int]:
    """The numbers of the stored columns that make up these fields."""
    depths = set(map(len, columns))
    return [at for at, path in enumerate(paths) if any(tuple(path[:n]) in columns for n in depths)]


def _integers(numbers: range) -> Any:
    """Made from a buffer, since `pyarrow.array` would import pandas."""
    data = pa.py_buffer(array("q", numbers))
    return pa.Array.from_buffers(pa.int64(), len(numbers), [None, data])


def _reader(file: Any, footer: Any, buffer_size: int = 0) -> Any:
    # Arrow's own pool would keep tens of MiB of what a stream has freed.
    reader = pq.ParquetReader(pa.system_memory_pool() if buffer_size else None)
    reader.open(
        file,
        metadata=footer,
        buffer_size=buffer_size,
        pre_buffer=False,
        page_checksum_verification=True,
        # As nanoseconds, Spark's years before 1677 or after 2262 would wrap around.
        coerce_int96_timestamp_unit="us",
        **_newer_options(),
    )
    return reader


def _newer_options() -> dict[str, bool]:
    """From version 21, pyarrow gives UUID and JSON columns types of their own."""
    return {"arrow_extensions_enabled": True} if pa.cpp_version_info.major >= 21 else {}


class _FirstByteError(Exception):
    pass


class _Unread(io.RawIOBase):
    """A file that has a size, and no bytes to give."""

    def __init__(self, size: int) -> None:
        self._size = size

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._size

    def read(self, size: int = -1) -> bytes:
        raise _FirstByteError


def is_local(path: str) -> bool:
    return scheme(os.fsencode(path).decode(errors="replace")) is None


def _start_of(column: Any) -> int:
    pages = column.dictionary_page_offset, column.data_page_offset
    return min((offset for offset in pages if offset and offset > 0), default=0)
