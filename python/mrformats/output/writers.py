"""The writers of one attempt's part files."""

import gc
import io
import operator
from collections import defaultdict
from collections.abc import Callable
from threading import RLock
from typing import Any

from .._native import PartWriter
from .arrow import OpenedStream, arrow_rows, arrow_stream
from .base import RecordWriter
from .committer import FileOutputCommitter


class FileWriter(RecordWriter):
    """Takes `(key, value)`, or `(name, key, value)` if the native writer was made for names."""

    def __init__(
        self,
        committer: FileOutputCommitter,
        task: int,
        attempt: int,
        make_parts: Callable[[str], PartWriter],
    ) -> None:
        self.committer, self._attempt = committer, (operator.index(task), operator.index(attempt))
        if task < 0 or attempt < 0:
            raise ValueError(f"task and attempt must not be negative, not {task} and {attempt}")
        self.folder = committer.open_attempt(*self._attempt)
        self.parts = make_parts(self.folder)
        self._ended = False

    def write(self, *record: Any, **named: Any) -> None:
        self.parts.write(self.positional(record, named) if named else record)

    @staticmethod
    def positional(record: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, ...]:
        record += tuple(named.pop(it) for it in ("name", "key", "value") if it in named)
        if named:
            raise TypeError(f"write() got an unexpected keyword argument {next(iter(named))!r}")
        return record

    def write_all(self, records: Any) -> None:
        if (table := arrow_stream(records)) is not None:
            stream = OpenedStream(table)
            if self.parts.write_arrow(stream.capsule):
                return
            # Dates, lists and the like go through Python objects.
            records = (row if len(row) > 1 else _line(*row) for row in arrow_rows(stream))
        self.parts.write_all(records)

    def close(self) -> None:
        if self._ended:
            return
        try:
            self.committer.close_attempt(*self._attempt, self.folder, self.parts.finish())
        except BaseException:
            self.abort()
            raise
        self._ended = True

    def abort(self) -> None:
        if not self._ended:
            self._ended = True
            self.parts.abort()
            self.committer.discard_attempt(self.folder)


def _line(value: Any) -> Any:
    """The record for a value in a table of one column. The core refuses a bare `None`."""
    return None if value is None else (None, value)


class CustomWriter(RecordWriter):
    """Has a user's `write_record(file, record)` make the bytes, which `raw` writes as they are."""

    def __init__(
        self, raw: FileWriter, write_record: Callable[..., object], named: bool, limit: int | None
    ) -> None:
        self._limit = limit
        self._raw, self._write_record, self._named = raw, write_record, named
        self._files: dict[tuple[str, ...], _PartFile] = defaultdict(_PartFile)
        self._lock = RLock()

    def write(self, *record: Any) -> None:
        name, record = record[: self._named], record[self._named :]
        with self._lock:
            file = self._files[name]
            if self._limit and file.written >= file.next_look:
                file = self._with_room(name, file, self._limit)
            before = len(file.pending)  # what a wrapper flushed when it was dropped
            try:
                result = self._write_record(file, record[0] if len(record) == 1 else record)
                if isinstance(result, str | bytes) and result and not file.tell():
                    raise TypeError("write_record must write to `file`, and not return the record")
            except BaseException:  # A record that failed half-way leaves nothing.
                del file.pending[before:]
                raise
            self._pass_on(name, file)

    def _with_room(self, name: tuple[str, ...], file: _PartFile, limit: int) -> _PartFile:
        """`file`, or if that is full a new one, in which `write_record` starts afresh."""
        part = name[0] if name else "part"
        room = limit - self._raw.parts.stored_size(part) if file.written else limit
        if room > 0:
            # Asking waits for all compression, so it is put off until the file could be full.
            file.next_look = file.written + room
            return file
        try:
            self._end({name: file})
            self._raw.parts.end_file(part)
        except BaseException:
            self.abort()
            raise
        file.has_ended = True
        del self._files[name]
        return self._files[name]

    def _end(self, files: dict[tuple[str, ...], _PartFile]) -> None:
        _close_wrappers(list(files.values()))
        for name, file in files.items():
            if file.pending:
                self._pass_on(name, file)

    def _pass_on(self, name: tuple[str, ...], file: _PartFile) -> None:
        try:
            self._raw.write(*name, None, file.pending)
            file.written += len(file.pending)
        finally:
            file.pending.clear()

    def write_all(self, records: Any) -> None:
        stream = arrow_stream(records)
        for record in records if stream is None else arrow_rows(stream):
            if self._named and not (isinstance(record, tuple | list) and len(record) > 1):
                raise TypeError(f"a record must start with its file's name, not be {record!r:.80}")
            self.write(*record if self._named else [record])

    def close(self) -> None:
        try:
            self._end(self._files)
        except BaseException:
            self.abort()
            raise
        self._raw.close()

    def abort(self) -> None:
        self._raw.abort()


def _close_wrappers(files: list[Any]) -> None:
    """Closes the streams, such as a `TextIOWrapper`, that a user has left holding back bytes."""
    layers: list[list[Any]] = []
    while files := [it for it in _streams_over(files) if not any(it in old for old in layers)]:
        layers.append(files)
    for layer in reversed(layers):
        for stream in layer:
            stream.close() if layer is layers[0] else stream.flush()


def _streams_over(files: list[Any]) -> list[Any]:
    holders = gc.get_referrers(*files) if files else []
    # A stream that is written in Python keeps its file in its `__dict__`.
    attributes = [it for it in holders if type(it) is dict and all(type(k) is str for k in it)]
    holders += gc.get_referrers(*attributes) if attributes else []
    return [it for it in holders if isinstance(it, io.IOBase) and not it.closed]


class _PartFile(io.RawIOBase):
    """What `write_record` sees of a part: it can write, and tell how much has been written."""

    def __init__(self) -> None:
        self.pending, self.written = bytearray(), 0
        self.next_look = 0  # how much is written before the stored size is next looked at
        self.has_ended = False

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        if isinstance(data, str):
            raise TypeError("a part is a binary file: encode the text, or wrap it in TextIOWrapper")
        if self.has_ended:
            raise ValueError("this part is full: write to the `file` that write_record is given")
        before = len(self.pending)
        self.pending += memoryview(data)
        return len(self.pending) - before

    def tell(self) -> int:
        return self.written + len(self.pending)

    def close(self) -> None:
        """The part outlives any wrapper that a record is written through."""
