"""The source of the built-in file formats, which the core reads."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from os import PathLike
from typing import Any, cast

from .._native import Batch as NativeBatch
from .._native import Files
from .._native import RecordIndex as NativeIndex
from .._native import RecordReader as NativeReader
from .batch import Batch
from .index import RecordIndex
from .protocol import RecordReader, Source
from .tables import pa

RecordReader.register(NativeReader)
Batch.register(NativeBatch)


class FileSource(Source):
    def __init__(self, files: Files) -> None:
        self.files, self.columns = files, files.columns
        self.has_rows = self.columns[-1] == "row"

    @property
    def is_sampled(self) -> bool:
        """Whether its schema is that of its first rows, which later ones may not fit."""
        return self.has_rows and self.files.options.get("schema") is None

    def splits(self) -> list[Any]:
        return self.files.splits()

    def open(self, split: Any) -> RecordReader:
        return cast(RecordReader, self.files.open(split))

    def reader(self) -> RecordReader:
        return cast(RecordReader, self.files.reader())

    def fingerprint(self, version: int) -> str:
        return self.files.fingerprint()

    def weight(self) -> int:
        return self.files.length

    def count(self) -> int:
        return self.files.count()

    def shard(self, index: int, count: int) -> Source:
        return FileSource(self.files.shard(index, count))

    def remaining(self, states: Iterable[Mapping[str, Any]]) -> Source:
        return FileSource(self.files.remaining(states))

    def index(self, path: str | PathLike[str] | None) -> FileIndex:
        return FileIndex(self, NativeIndex(self.files, path))

    def runs(self) -> Sequence[Source]:
        return list(map(FileSource, self.files.by_file()))

    def is_tracked(self) -> bool:
        return True

    def is_portable(self) -> bool:
        return not self.files.is_stream

    def tables(self, split: Any) -> Iterator[Any]:
        yield FileSource(self.files.of_split(split)).table()

    def with_path(self) -> Source:
        return FileSource(self.files.with_path())

    def for_tasks(self, keys: bool = True) -> Source:
        return FileSource(self.files.for_tasks(keys))

    def schema(self) -> Any:
        return pa.RecordBatchReader.from_stream(self.files).schema

    def arrow(self, split: Any) -> Iterator[Any]:
        return map(pa.record_batch, self.open(split).batches())

    def arrow_stream(self) -> Any:
        return self.files

    def table(self) -> Any:
        return pa.RecordBatchReader.from_stream(self.files.read_arrow(views=False)).read_all()


def learn_keys(source: Source) -> None:
    """Makes now any pass that keys take, so that forked readers do not each make it."""
    if isinstance(source, FileSource):
        source.files.learn_keys()
    for parent in source.parents:
        learn_keys(parent)


class FileIndex(RecordIndex):
    """A saved index is read in place, so processes share it. `take` reads in parallel."""

    def __init__(self, source: FileSource, native: NativeIndex) -> None:
        self._source, self._stored = source, native

    def __reduce__(self) -> tuple[Any, ...]:
        if self._stored.path is None:
            return _index_from_bytes, (self._source, self._stored.to_bytes())
        return self._source.index, (self._stored.path,)

    def __len__(self) -> int:
        return len(self._stored)

    def __getitem__(self, at: Any) -> Any:
        return super().__getitem__(at) if isinstance(at, slice) else self._stored.get(at)

    def take(self, indices: Iterable[int]) -> list[Any]:
        return self._stored.take(indices)

    def _range(self, start: int, stop: int) -> Source:
        return FileSource(self._stored.range(start, stop))


def _index_from_bytes(source: FileSource, saved: bytes) -> FileIndex:
    return FileIndex(source, NativeIndex.from_bytes(source.files, saved))
