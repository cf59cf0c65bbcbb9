"""Random access to any format, from the number of records in each split."""

from __future__ import annotations

import errno
import json
import operator
import os
import tempfile
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, groupby
from pathlib import Path
from typing import Any

from ..errors import InputChangedError
from ..input import InputFormat
from .fingerprint import digest
from .parts import SplitPart, discard
from .selection import Selection

_MAGIC = b"mrformats split counts\n"
_VERSION = 1


class RecordIndex(Sequence[Any]):
    """The records by number. A lookup reads forward within a split, so `take` many at a time."""

    def __init__(self, fmt: InputFormat, counts: Sequence[int]) -> None:
        self._format = fmt
        self._splits = fmt.get_splits()
        self._starts = [0, *accumulate(counts)]

    def __len__(self) -> int:
        return self._starts[-1]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._format)

    def __reversed__(self) -> Iterator[Any]:
        for end in range(len(self), 0, -65536):
            yield from reversed(self[max(end - 65536, 0) : end])

    def __getitem__(self, at: Any) -> Any:
        return self.take(range(len(self))[at]) if isinstance(at, slice) else self.take([at])[0]

    def take(self, indices: Iterable[int]) -> list[Any]:
        """The records with these numbers, in the order given, reading each split at most once."""
        numbers = [self._number(index) for index in indices]
        found = {}
        for split, wanted in groupby(sorted(set(numbers)), self._split_of):
            upcoming = self._starts[split]
            with self._format._open_split(self._splits[split]) as reader:
                for number in wanted:
                    discard(reader, number - upcoming)
                    try:
                        found[number], upcoming = next(reader), number + 1
                    except StopIteration:
                        raise InputChangedError(
                            "the input has shrunk since it was indexed"
                        ) from None
        return [found[number] for number in numbers]

    def _number(self, index: int) -> int:
        index = operator.index(index)
        if not -len(self) <= index < len(self):
            raise IndexError(f"there is no record {index} among {len(self)}")
        return index % len(self)

    def _split_of(self, number: int) -> int:
        return bisect_right(self._starts, number) - 1

    def _range(self, start: int, stop: int) -> InputFormat:
        """A format over the records numbered from `start` up to `stop`."""
        parts = []
        for split, first, end in zip(self._splits, self._starts, self._starts[1:], strict=False):
            low, high = max(start, first), min(stop, end)
            if low < high:
                part = SplitPart.of(split, high - low)
                base = part.start - first
                last = part.stop if high == end else base + high
                parts.append(replace(part, start=base + low, stop=last))
        return Selection(self._format, parts, ("records", start, stop))


def build_index(fmt: InputFormat, path: str | os.PathLike[str] | None) -> RecordIndex:
    if path is None:
        return RecordIndex(fmt, _count(fmt))
    file, fingerprint = Path(path).expanduser(), fmt._fingerprint()
    counts = _load(file, fingerprint)
    # Where a change could go unseen, as in a database, saved counts are never trusted.
    if counts is None or not fmt._tracks_changes():
        counts = _count(fmt)
        _save(file, fingerprint, counts)
    return RecordIndex(fmt, counts)


def _count(fmt: InputFormat) -> list[int]:
    counts = []
    for split in fmt.get_splits():
        with fmt._open_split(split) as reader:
            counts.append(sum(1 for _ in reader))
    return counts


def _load(file: Path, fingerprint: str) -> list[int] | None:
    """The saved counts, unless they are absent, stale or damaged."""
    if not file.exists():
        return None
    if file.is_file():
        with file.open("rb") as source:
            if source.read(len(_MAGIC)) == _MAGIC:
                try:
                    saved = json.load(source)
                    counts: list[int] = saved["counts"]
                    return counts if saved == _contents(fingerprint, counts) else None
                except (ValueError, KeyError, TypeError):
                    return None
    raise FileExistsError(errno.EEXIST, "the path holds something other than this index", str(file))


def _contents(fingerprint: str, counts: list[int]) -> dict[str, Any]:
    return {"version": _VERSION, "counts": counts, "check": digest(fingerprint, counts)}


def _save(file: Path, fingerprint: str, counts: list[int]) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=file.parent) as staging:
        draft = Path(staging, "index")
        draft.write_bytes(_MAGIC + json.dumps(_contents(fingerprint, counts)).encode())
        draft.replace(file)
