"""The writers of one attempt's part files."""

from __future__ import annotations

import gc
import io
import operator
from collections import defaultdict
from collections.abc import Callable
from threading import RLock
from typing import Any

from .._native import PartWriter
from .arrow import arrow_rows, arrow_stream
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
        self._committer, self._attempt = committer, (operator.index(task), operator.index(attempt))
        if task < 0 or attempt < 0:
            raise ValueError(f"task and attempt must not be negative, not {task} and {attempt}")
        self._folder = committer.open_attempt(*self._attempt)
        self._parts = make_parts(self._folder)
        self._ended = False

    def write(self, *record: Any, **named: Any) -> None:
        if named:
            record += tuple(named.pop(it) for it in ("name", "key", "value") if it in named)
        if named:
            raise TypeError(f"write() got an unexpected keyword argument {next(iter(named))!r}")
        self._parts.write(record)

    def write_all(self, records: Any) -> None:
        if (table := arrow_stream(records)) is not None:
            stream = _OpenedStream(table.__arrow_c_stream__())
            if self._parts.write_arrow(stream.capsule):
                return
            records = arrow_rows(stream)  # Dates, lists and the like go through Python objects.
        self._parts.write_all(records)

    def close(self) -> None:
        if self._ended:
            return
        try:
            self._committer.close_attempt(*self._attempt, self._folder, self._parts.finish())
        except BaseException:
            self.abort()
            raise
        self._ended = True

    def abort(self) -> None:
        if not self._ended:
            self._ended = True
            self._parts.abort()
            self._committer.discard_attempt(self._folder)


class CustomWriter(RecordWriter):
    """Has a user's `write_record(file, record)` make the bytes, which `raw` writes as they are."""

    def __init__(self, raw: FileWriter, write_record: Callable[..., object], named: bool) -> None:
        self._raw, self._write_record, self._named = raw, write_record, named
        self._files: dict[tuple[str, ...], _PartFile] = defaultdict(_PartFile)
        self._lock = RLock()

    def write(self, *record: Any) -> None:
        name, record = record[: self._named], record[self._named :]
        with self._lock:
            file = self._files[name]
            before = len(file.pending)  # what a wrapper flushed when it was dropped
            try:
                result = self._write_record(file, record[0] if len(record) == 1 else record)
                if isinstance(result, str | bytes) and result and not file.tell():
                    raise TypeError("write_record must write to `file`, and not return the record")
            except BaseException:  # A record that failed half-way leaves nothing.
                del file.pending[before:]
                raise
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
            _close_wrappers(list(self._files.values()))
            for name, file in self._files.items():
                if file.pending:
                    self._pass_on(name, file)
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

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        if isinstance(data, str):
            raise TypeError("a part is a binary file: encode the text, or wrap it in TextIOWrapper")
        before = len(self.pending)
        self.pending += memoryview(data)
        return len(self.pending) - before

    def tell(self) -> int:
        return self.written + len(self.pending)

    def close(self) -> None:
        """The part outlives any wrapper that a record is written through."""


class _OpenedStream:
    """Hands on a stream that was already asked for, since some sources give theirs only once."""

    def __init__(self, capsule: object) -> None:
        self.capsule = capsule

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.capsule
