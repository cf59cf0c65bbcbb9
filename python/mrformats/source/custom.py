"""The source of a format whose splits or records are the user's own."""

import os
import stat
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from weakref import WeakValueDictionary

from ..errors import CorruptInputError, DecodeError
from .files import FileSource
from .fingerprint import FIRST_VALUES, attributes, digest, first_values, options_of, options_read_by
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
        if FIRST_VALUES not in vars(fmt):
            vars(fmt)[FIRST_VALUES] = first_values(fmt, self._code())

    def _code(self) -> Code:
        fmt = self.format
        return Code([fmt.get_splits, fmt.create_record_reader], type(fmt))

    def is_tracked(self) -> bool:
        """A user's code can consult anything, so only its own word counts."""
        return self._stated is not None

    def holds_locks(self) -> bool:
        if self.parents:
            return super().holds_locks()
        return not all(any(_file_versions(split)) for split in self.splits())

    def splits(self) -> list[Any]:
        return list(_called(self.format.get_splits))

    def records(self, split: Any) -> Iterable[Any]:
        if self._base is None:
            return _called(self.format.create_record_reader, split)
        base = self._base
        skips = isinstance(base, FileSource) and base.files.options.get("on_bad_file") == "skip"
        if skips and self.format._reads_bytes:
            return _until_damage(lambda: _called(self.format.create_record_reader, split))
        own = _being_read[id(self.format), id(split)] = _OwnRecords((self.format, split))
        own.records = _called(self.format.create_record_reader, split)
        return own.records if isinstance(own.records, RecordReader) else own

    def open(self, split: Any) -> RecordReader:
        if isinstance(split, PartialSplit):
            return super().open(split)
        if isinstance(records := self.records(split), RecordReader):
            return records
        opened = CountingCursor(records, 0, records, split)
        return PartsReader(Origin(self, split), [SplitPart.of(split)], opened=opened)

    def fingerprint(self, version: int) -> str:
        fmt, splits = self.format, self.splits()
        files = [mark for split in splits for mark in _file_versions(split)]
        if version == 1:
            options: Any = attributes(fmt)
        elif self._stated is None:
            code = self._code()
            options = options_of(fmt, code), options_read_by(code), vars(fmt)[FIRST_VALUES]
        elif not isinstance(options := self._stated(), str):
            raise TypeError(f"fingerprint() must return a str, not {type(options).__name__}")
        own = digest(type(fmt).__qualname__, options, splits, files, version=version)
        return own if self._base is None else f"{self._base.fingerprint(version)}-{own}"


class _OwnRecords:
    """A user's records, and the built-in reader under them, which knows what it has skipped."""

    records: Iterable[Any]
    inner: RecordReader | None = None

    def __init__(self, format_and_split: tuple[Any, Any]) -> None:
        self._kept = format_and_split  # so that no other objects take their ids

    def __iter__(self) -> Iterator[Any]:
        return iter(self.records)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.records if hasattr(self.records, name) else self.inner, name)


# By the ids of their formats and splits.
_being_read: WeakValueDictionary[tuple[int, int], _OwnRecords] = WeakValueDictionary()


def opened_for_subclass(fmt: object, source: Source, split: Any) -> RecordReader:
    """What `super().create_record_reader(split)` gives."""
    reader = source.open(split)
    if own := _being_read.get((id(fmt), id(split))):
        own.inner = reader
    return reader


def _until_damage(read: Callable[[], Iterable[Any]]) -> Iterator[Any]:
    try:
        yield from read()
    except (CorruptInputError, DecodeError) as fault:
        warnings.warn(f"skipping the rest of a damaged file: {fault}", stacklevel=1)


def _called(method: Callable[..., Iterable[Any]], *arguments: Any) -> Iterable[Any]:
    try:
        return method(*arguments)
    except StopIteration as error:  # Passed on, it would look like the end of the input.
        given = "".join(f" for {split!r:.300}" for split in arguments)
        raise RuntimeError(f"the format's own code raised StopIteration{given}") from error


def _file_versions(value: object, depth: int = 3) -> Iterator[tuple[int, int]]:
    """The size and time of each local file that a split names."""
    if isinstance(value, str | os.PathLike):
        try:
            status = os.stat(value)
        except OSError, ValueError:
            return
        if stat.S_ISREG(status.st_mode):
            yield status.st_size, status.st_mtime_ns
    elif depth:
        members = value if isinstance(value, tuple | list) else attributes(value).values()
        for member in members:
            yield from _file_versions(member, depth - 1)
