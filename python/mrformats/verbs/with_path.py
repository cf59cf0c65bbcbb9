"""Each record led by the path of its file."""

import os
from collections.abc import Iterable, Iterator
from typing import Any

from ..source.fingerprint import digest
from ..source.parted import PartedSource, Selection
from ..source.parts import CountingCursor
from ..source.protocol import Source


def with_path(source: Source) -> Source:
    if isinstance(source, Selection):
        return source.over(with_path(source.whole))
    return source.with_path() or _WithPath(source)


class _WithPath(PartedSource):
    """For a source whose splits are paths, or have one."""

    def __init__(self, parent: Source) -> None:
        self._parent, self.columns = parent, ("path", *parent.columns)
        self.parents = [parent]
        for split in parent.splits()[:1]:
            for chunk in _chunks(split):
                _path(chunk)

    def splits(self) -> list[Any]:
        return self._parent.splits()

    def records(self, split: Any) -> Iterable[Any]:
        return _PathCursor(self._parent, split)

    def fingerprint(self, version: int) -> str:
        return digest("with_path", self._parent, version=version)

    def with_path(self) -> Source:
        return self


class _PathCursor(CountingCursor):
    """Its records keep the identities that they have without a path."""

    def __init__(self, source: Source, split: Any) -> None:
        super().__init__(self._read(source, split))

    def __iter__(self) -> Iterator[Any]:
        return self.records

    def _read(self, source: Source, split: Any) -> Iterator[Any]:
        for chunk in _chunks(split):
            path = _path(chunk)
            with source.open(chunk) as self.reader:
                for record in self.reader:
                    yield (path, *record)


def _chunks(split: Any) -> Any:
    return getattr(split, "chunks", [split])


def _path(split: Any) -> str:
    path = getattr(split, "path", split)
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"with_path() needs splits that have a path, not {type(split).__name__}")
    return os.fsdecode(path)
