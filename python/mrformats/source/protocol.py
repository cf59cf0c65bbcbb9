"""What a source of records provides. Engines, PyTorch and the public formats ask for no more."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from os import PathLike
from typing import Any, Self

from . import tables
from .batch import Batch, ListBatch, checked_size
from .chunks import chunks

KEY_VALUE = ("key", "value")


class RecordReader(ABC):
    """An iterator over records, and a context manager that closes it."""

    @abstractmethod
    def __next__(self) -> Any: ...

    def __iter__(self) -> Self:
        return self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    def close(self) -> None:  # noqa: B027 (a reader may hold nothing)
        """Releases the files and threads that the reader holds."""

    @property
    def progress(self) -> float:
        """How much has been handed over, from 0 to 1."""
        return 0.0

    @property
    def skipped(self) -> int:
        """How many bad records were dropped."""
        return 0

    def batches(self, batch_size: int | None = None) -> Iterator[Batch]:
        """The rest of the records, `batch_size` at a time (`None`: whatever is fastest)."""
        return (ListBatch(chunk, KEY_VALUE) for chunk in chunks(self, checked_size(batch_size)))

    def state_dict(self) -> dict[str, Any]:
        """A small, JSON-safe mark just after the last record handed over."""
        raise NotImplementedError(f"{type(self).__name__} has no state; iter(format) does")

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Moves a fresh reader to `state`. A state from other files or options raises."""
        raise NotImplementedError(f"{type(self).__name__} has no state; iter(format) does")

    def _location(self) -> tuple[str | None, int | None]:
        """The file and the offset of the last record handed over, as far as they are known."""
        return None, None

    def _identity(self) -> Any:
        """Tells the last record handed over from all others, however the source is cut."""
        raise TypeError(f"{type(self).__name__} cannot say where its records are")


class Source(ABC):
    """An immutable, picklable sequence of records, cut into splits that are read independently.

    A new source extends `PartedSource`, and defines only `splits`, `records` and `fingerprint`.
    """

    columns: tuple[str, ...] = KEY_VALUE  # as Arrow names them
    has_rows = False  # whether each record is `(offset, row)`, and Arrow shows the row's fields
    parents: Sequence[Source] = ()  # the sources that this one reads

    @abstractmethod
    def splits(self) -> list[Any]: ...

    @abstractmethod
    def open(self, split: Any) -> RecordReader:
        """A reader of one split."""

    @abstractmethod
    def reader(self) -> RecordReader:
        """A reader of all the splits, in order."""

    @abstractmethod
    def fingerprint(self, version: int) -> str:
        """Text that changes with the files and options, as states of that version hold it."""

    @abstractmethod
    def weight(self) -> int:
        """The relative cost of reading everything."""

    @abstractmethod
    def count(self) -> int: ...

    @abstractmethod
    def shard(self, index: int, count: int) -> Source: ...

    @abstractmethod
    def remaining(self, states: Iterable[Mapping[str, Any]]) -> Source: ...

    @abstractmethod
    def index(self, path: str | PathLike[str] | None) -> Any:
        """A `RecordIndex` of the records."""

    @abstractmethod
    def runs(self) -> Sequence[Source]:
        """What a join expects to be sorted: each file, or else each split."""

    def is_tracked(self) -> bool:
        """Whether the records cannot change unless the fingerprint does."""
        return bool(self.parents) and all(parent.is_tracked() for parent in self.parents)

    def holds_locks(self) -> bool:
        """Whether an open reader may hold up others, as a database's does."""
        return any(parent.holds_locks() for parent in self.parents)

    def holds_verbs(self) -> bool:
        """Whether its records take a user's functions or a shuffle, and so are worth processes."""
        return any(parent.holds_verbs() for parent in self.parents)

    def is_portable(self) -> bool:
        """Whether another process can read it. A pipe is not."""
        return all(parent.is_portable() for parent in self.parents)

    def cut(self, count: int) -> list[Sequence[Any]]:
        """The splits of each of `count` shares."""
        return [self.shard(index, count).splits() for index in range(count)]

    def pieces(self, split: Any) -> Iterator[Any]:
        """One split's records, as iterables or as Arrow tables. Use each before the next."""
        with self.open(split) as reader:
            yield reader

    def tables(self, split: Any) -> Iterator[Any]:
        """One split as `pyarrow.Table`s, whose types may differ."""
        return map(tables.pa.table, self.arrow(split))

    def for_actions(self) -> Source:
        """As `for_tasks`, for tasks that never ask for `schema()`."""
        return self.for_tasks()

    def with_path(self) -> Source | None:
        """The records led by their paths, where the source knows better than its splits do."""
        return None

    def for_tasks(self, keys: bool = True) -> Source:
        """A copy, cheap to pickle, that need only read the splits that it is given.

        Tasks that look at no `keys` are spared any pass that finding those takes.
        """
        return self

    def schema(self) -> Any:
        """The `pyarrow.Schema`; by default, that of the first records."""
        if "_schema" not in vars(self):  # Kept, so that a pickled copy agrees with it.
            self._schema = tables.inferred_schema(self.reader(), self.columns)
        return self._schema

    def pair_schema(self) -> Any:
        """The Arrow types of the keys and the values, which a table's own columns are not."""
        return tables.inferred_schema(self.reader(), KEY_VALUE)

    def arrow(self, split: Any) -> Iterator[Any]:
        """One split as `pyarrow.RecordBatch`es."""
        return tables.record_batches(self.open(split), self.schema())

    def arrow_stream(self) -> Any:
        """Something with `__arrow_c_stream__`, which reads nothing until it is asked."""
        batches = (batch for split in self.splits() for batch in self.arrow(split))
        return tables.pa.RecordBatchReader.from_batches(self.schema(), batches)

    def table(self) -> Any:
        """All the records. Through a stream, an exception would arrive as a mere string."""
        batches = [batch for split in self.splits() for batch in self.arrow(split)]
        return tables.pa.Table.from_batches(batches, self.schema())

    def batch_of(self, records: list[Any]) -> Batch:
        """Some of this source's records, as a batch."""
        return ListBatch(records, self.columns, self.schema)


class HasSource:
    """The base of the public formats, by which the layers below them know one."""

    def _chosen_source(self) -> Source:
        raise NotImplementedError


def source_of(fmt: object) -> Source:
    if not isinstance(fmt, HasSource):
        raise TypeError(f"expected a format such as TextInputFormat(path), not {fmt!r:.80}")
    return fmt._chosen_source()
