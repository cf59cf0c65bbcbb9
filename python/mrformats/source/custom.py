"""The source of a format whose splits or records are the user's own."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from .files import FileSource
from .fingerprint import attributes, digest, options_of, options_read_by
from .inspection import Code
from .parted import PartedSource
from .parts import CountingCursor, PartialSplit, SplitPart
from .protocol import RecordReader, Source
from .reader import PartsReader
from .state import Origin


class CustomSource(PartedSource):
    """Calls the `get_splits` and `create_record_reader` of `fmt`.

    `base` is the source of the built-in format that it extends, and `stated` its own `fingerprint`.
    """

    def __init__(self, fmt: Any, base: Source | None, stated: Callable[[], str] | None) -> None:
        self.format, self._base, self._stated = fmt, base, stated
        self.parents = [] if base is None else [base]
        if isinstance(base, FileSource):
            self.columns = base.columns

    def is_tracked(self) -> bool:
        """A user's code can consult anything, so only its own word counts."""
        return self._stated is not None

    def holds_locks(self) -> bool:
        if self.parents:
            return super().holds_locks()
        return not all(any(_file_versions(split)) for split in self.splits())

    def splits(self) -> list[Any]:
        return list(self.format.get_splits())

    def records(self, split: Any) -> Iterable[Any]:
        records: Iterable[Any] = self.format.create_record_reader(split)
        return records

    def open(self, split: Any) -> RecordReader:
        if isinstance(split, PartialSplit):
            return super().open(split)
        if isinstance(records := self.records(split), RecordReader):
            return records
        opened = CountingCursor(records, reader=records)
        return PartsReader(Origin(self, split), [SplitPart.of(split)], opened=opened)

    def fingerprint(self, version: int) -> str:
        fmt, splits = self.format, self.splits()
        files = [mark for split in splits for mark in _file_versions(split)]
        if version == 1:
            options: Any = attributes(fmt)
        elif self._stated is None:
            code = Code([fmt.get_splits, fmt.create_record_reader], type(fmt))
            options = options_of(fmt, code), options_read_by(code)
        elif not isinstance(options := self._stated(), str):
            raise TypeError(f"fingerprint() must return a str, not {type(options).__name__}")
        own = digest(type(fmt).__qualname__, options, splits, files, version=version)
        return own if self._base is None else f"{self._base.fingerprint(version)}-{own}"


def _file_versions(value: object, depth: int = 3) -> Iterator[tuple[int, int]]:
    """The size and time of each local file that a split names."""
    if isinstance(value, str | os.PathLike):
        try:
            status = os.stat(value)
        except (OSError, ValueError):
            return
        if stat.S_ISREG(status.st_mode):
            yield status.st_size, status.st_mtime_ns
    elif depth:
        members = value if isinstance(value, tuple | list) else attributes(value).values()
        for member in members:
            yield from _file_versions(member, depth - 1)
