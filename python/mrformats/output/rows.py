"""What a row is, for every output that takes rows."""

import dataclasses
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, starmap
from numbers import Integral
from typing import Any

from .._native import RecordReader as NativeReader
from ..source.columns import fields_of
from ..source.custom import CustomSource
from ..source.files import FileSource
from ..source.index import RecordIndex
from ..source.protocol import KEY_VALUE, HasSource, RecordReader, Source, source_of
from ..source.reader import PartsReader
from .arrow import arrow_stream
from .base import RecordWriter
from .partitions import OwnFolders, Partitions
from .writers import FileWriter


@dataclasses.dataclass
class _Document:
    """What a row format gave in the place of a row, as JSON can: a list, say, and so no pair."""

    value: Any


def as_row(record: Any) -> Mapping[Any, Any]:
    """The row that a record stands for."""
    if type(record) is dict:
        return record
    if type(record) is _Document:
        raise TypeError(f"a row must have fields, not be {record.value!r:.80}")
    if type(record) is not tuple and (fields := fields_of(record)) is not None:
        return fields
    if isinstance(record, tuple | list) and len(record) == len(KEY_VALUE):
        return dict(zip(KEY_VALUE, record, strict=True))
    raise TypeError(
        "a record must be a mapping, a dataclass, a named tuple or a (key, value) pair, "
        f"not {record!r:.80}"
    )


def as_document(record: Any) -> Any:
    """As `as_row`, for JSON, in which a line need not have fields."""
    return record.value if type(record) is _Document else as_row(record)


def rows_of(source: Source, records: Iterable[Any]) -> Iterable[Any]:
    """Some of a source's records, less what only says where in a file they were."""
    has_paths = source.columns[0] == "path" and len(source.columns) == 3
    if not source.has_rows:
        return (_led_by("path", path, pair) for path, *pair in records) if has_paths else records
    keeps_keys = is_custom(source)

    def record_of(key: Any, value: Any) -> Any:
        if isinstance(key, Integral) and (fields := fields_of(value)) is not None:
            return fields
        return (key, value) if keeps_keys else _Document(value)

    if has_paths:
        name = source.schema().names[0] if source.is_portable() else "path"
        return (_led_by(name, path, record_of(key, row)) for path, key, row in records)
    if keeps_keys:
        return starmap(record_of, records)
    return (row if type(row) is dict else record_of(key, row) for key, row in records)


def source_behind(records: Any) -> Source | None:
    """The source of a format, an index or a reader."""
    if isinstance(records, HasSource):
        return source_of(records)
    if isinstance(records, RecordIndex):
        return records._source
    if isinstance(records, NativeReader):
        return FileSource(records._files)
    return records._origin.source if isinstance(records, PartsReader) else None


def is_custom(source: Source) -> bool:
    """A subclass of a row format may have made its rows into pairs whose keys matter."""
    return isinstance(source, CustomSource) or any(map(is_custom, source.parents))


def _led_by(name: str, path: str, record: Any) -> dict[Any, Any]:
    if name in (fields := as_row(record)):
        raise ValueError(f"{path}: a row has a field {name!r}, which the first rows left for paths")
    return {name: path, **fields}


class RowWriter(RecordWriter):
    """Takes rows, pairs and tables, and gives a subclass rows and tables.

    If the writer is `named`, or has `partitions`, the subclass gets `(name, row)`, and tables whose
    first column is the name of each row's file. `folders` are those that the output itself lies in.
    """

    def __init__(
        self,
        files: FileWriter,
        named: bool,
        partitions: Partitions | None,
        folders: OwnFolders | None,
    ) -> None:
        self._files, self._named, self._partitions = files, named, partitions
        self._folders = folders
        self._has_names = named or partitions is not None

    def _as_row(self, record: Any) -> Mapping[Any, Any]:
        return as_row(record)

    @abstractmethod
    def _write_rows(self, records: Iterable[Any]) -> None:
        """Each record is yet to go through `_as_row`."""

    @abstractmethod
    def _write_table(self, stream: Any) -> None: ...

    def write(self, *record: Any, **named: Any) -> None:
        """Write one record: `write(row)` or `write(key, value)`."""
        record = self._files.positional(record, named)
        self._write_records([record[0] if len(record) == 1 else record])

    def write_all(self, records: Any) -> None:
        if (stream := arrow_stream(records)) is not None:
            self._write_stream(stream)
        elif self._named or (source := source_behind(records)) is None:
            self._write_records(records)
        elif isinstance(records, RecordReader):
            self._write_reader(source, records)
        else:
            self._write_source(source)

    def _write_source(self, source: Source) -> None:
        with source.reader() as reader:
            self._write_objects(source, reader)

    def _write_reader(self, source: Source, reader: Any) -> None:
        """What is left in a reader of `source`, or of one of its splits."""
        self._write_objects(source, reader)

    def _write_objects(self, source: Source, records: Iterable[Any]) -> None:
        self._write_records(rows_of(source, records))

    def _write_stream(self, stream: Any) -> None:
        tables = self._folders.tables(stream, self._named) if self._folders else iter([stream])
        if self._partitions:
            tables = chain.from_iterable(map(self._partitions.named_tables, tables))
        for table in tables:
            self._write_table(table)

    def _write_records(self, records: Iterable[Any]) -> None:
        if self._named:
            records = _split_names(records)
        if self._folders and self._named:
            records = ((name, self._less_folders(record)) for name, record in records)
        elif self._folders:
            records = map(self._less_folders, records)
        if self._partitions:
            records = map(self._partitions.named_row, map(self._as_row, records))
        self._write_rows(records)

    def _less_folders(self, record: Any) -> Any:
        if self._folders is None or type(record) is _Document:
            return record
        return self._folders.row(self._as_row(record))

    def close(self) -> None:
        try:
            self._finish()
        except BaseException:
            self.abort()
            raise
        self._files.close()

    def _finish(self) -> None:
        if self._partitions:
            self._partitions.report(self._files.committer)

    def abort(self) -> None:
        self._files.abort()


def _split_names(records: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
    for record in records:
        if not (isinstance(record, tuple | list) and len(record) > 1):
            raise TypeError(f"a record must start with its file's name, not be {record!r:.80}")
        yield record[0], record[1] if len(record) == 2 else tuple(record[1:])
