"""Random access at a bounded cost, whatever the format."""

import os
import pickle
import shutil
import tempfile
import weakref
from array import array
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import Any

from .._native import FileLock
from ..source.chunks import chunks
from ..source.files import FileSource
from ..source.protocol import Source

_PREFIX = "mrformats-shuffle-"


class Lookup:
    """`records`, of about `size` bytes, where reaching one wastes at most `seek_cost` bytes.

    Plain files need only an index. Compressed ones get checkpoints, in a temporary folder. What
    still cannot seek, such as an xz file or a join, is copied to that folder.
    """

    def __init__(self, source: Source, max_seek_cost: int) -> None:
        self._arguments = source, max_seek_cost
        self._folder: Path | None = None
        self.records: Any
        seek_cost = None
        if isinstance(source, FileSource):
            if source.files.seek_cost is None:
                source = FileSource(source.files.splittable(self._temporary("checkpoints")))
            seek_cost = source.files.seek_cost
        if seek_cost is not None and seek_cost <= max_seek_cost:
            self.records, self.size, self.seek_cost = source.index(None), source.weight(), seek_cost
        else:
            copy = _Copy(source, self._temporary("records"), self._temporary("offsets"))
            self.records, self.size, self.seek_cost = copy, copy.size, 0

    def _temporary(self, name: str) -> Path:
        if self._folder is None:
            _clear_dead_folders()
            self._folder = Path(tempfile.mkdtemp(prefix=_PREFIX))
            # Locked before it has its name, so that it never looks dead.
            lock = FileLock.if_free(self._folder / "new")
            (self._folder / "new").rename(self._folder / "lock")
            weakref.finalize(self, _remove, self._folder, os.getpid(), lock)
        return self._folder / name

    def renewed(self) -> Any:
        """`records`, made again if this is a copy that has outlived the original's folder."""
        if self._folder and not self._folder.exists():
            Lookup.__init__(self, *self._arguments)
        return self.records


def _clear_dead_folders() -> None:
    """Removes those of processes that were killed."""
    for path in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/lock"):
        with suppress(OSError):  # another user's, or just gone
            if (lock := FileLock.if_free(path)) and lock.held:
                shutil.rmtree(path.parent)


def _remove(folder: Path, owner: int, _lock: FileLock | None) -> None:
    if os.getpid() == owner:  # a forked worker must leave it for the others
        shutil.rmtree(folder, ignore_errors=True)


class _Copy:
    """Pickled records in one private file, and where each starts and ends in another."""

    def __init__(self, source: Source, records: Path, offsets: Path) -> None:
        self._records, self._offsets = records, offsets
        self._count = self.size = 0
        with source.reader() as reader, records.open("wb") as data, offsets.open("wb") as edges:
            edges.write(array("q", [0]))
            for chunk in chunks(map(pickle.dumps, reader), 256):
                data.writelines(chunk)
                ends = array("q", accumulate(map(len, chunk), initial=self.size))[1:]
                edges.write(ends)
                self._count, self.size = self._count + len(ends), ends[-1]

    def __len__(self) -> int:
        return self._count

    def take(self, numbers: Sequence[int]) -> list[Any]:
        found = {}
        with self._records.open("rb") as data, self._offsets.open("rb") as edges:
            for number in sorted(numbers):
                edges.seek(8 * number)
                start, end = array("q", edges.read(16))
                data.seek(start)
                found[number] = data.read(end - start)
        return [pickle.loads(found[number]) for number in numbers]
