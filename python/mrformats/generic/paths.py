"""`with_path()` for a format whose splits have a `path`."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import Any

from ..input import InputFormat, RecordReader
from .fingerprint import digest
from .reader import split_reader


class WithPath(InputFormat):
    """The records of `source`, each led by the path of its split."""

    def __init__(self, source: InputFormat) -> None:
        self.source = source
        for split in source.get_splits()[:1]:
            for chunk in _chunks(split):
                _path(chunk)

    def __repr__(self) -> str:
        return f"{self.source!r}.with_path()"

    def get_splits(self) -> list[Any]:
        return self.source.get_splits()

    def create_record_reader(self, split: Any) -> RecordReader:
        return split_reader(self, split)

    def with_path(self) -> InputFormat:
        return self

    def _split_records(self, split: Any) -> Iterator[Any]:
        for chunk in _chunks(split):
            path = _path(chunk)
            with self.source._open_split(chunk) as reader:
                for record in reader:
                    yield (path, *record)

    def _columns(self) -> tuple[str, ...]:
        return ("path", *self.source._columns())

    def _fingerprint(self) -> str:
        return digest("with_path", self.source)

    def _inner_formats(self) -> Sequence[InputFormat]:
        return [self.source]

    def _split_weight(self, split: Any) -> int:
        return self.source._split_weight(split)


def _chunks(split: Any) -> Any:
    return getattr(split, "chunks", [split])


def _path(split: Any) -> str:
    path = getattr(split, "path", split)
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"with_path() needs splits that have a path, not {type(split).__name__}")
    return os.fsdecode(path)
