"""The protocol that every input format follows.

This module is on the way to the first record, so what only some calls need is imported in them.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from itertools import islice

from ._optional import require

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
    from concurrent.futures import Executor
    from os import PathLike
    from typing import Any, TypeVar

    from typing_extensions import Self

    from .generic.index import RecordIndex
    from .generic.parts import Part

    Result = TypeVar("Result")


class Batch(ABC):
    """Consecutive records, by column. A batch stays valid after the next one is read."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __iter__(self) -> Iterator[Any]:
        """The records."""

    @property
    @abstractmethod
    def keys(self) -> Any:
        """A NumPy `int64` array when the keys are offsets, otherwise a list."""

    @property
    @abstractmethod
    def values(self) -> list[Any]:
        """The values, as Python objects."""

    @abstractmethod
    def to_numpy(self) -> tuple[Any, Any]:
        """The keys and the values as arrays; text has `StringDType`."""

    @abstractmethod
    def __arrow_c_array__(self, requested_schema: object = None) -> tuple[object, object]: ...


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
        from .generic.batch import batched

        return batched(self, batch_size, ("key", "value"))

    def state_dict(self) -> dict[str, Any]:
        """A small, JSON-safe mark just after the last record handed over."""
        raise NotImplementedError(f"{type(self).__name__} has no state; iter(format) does")

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Moves a fresh reader to `state`. A state from other files or options raises."""
        raise NotImplementedError(f"{type(self).__name__} has no state; iter(format) does")


class InputFormat:
    """An immutable, picklable source of records, cut into splits that are read independently.

    A subclass defines `get_splits` and `create_record_reader`, and inherits the rest.
    """

    def get_splits(self) -> list[Any]:
        """The splits, the same on every call. One with a `length` is weighed by it in `shard`."""
        raise NotImplementedError(f"{type(self).__name__} must define get_splits()")

    def create_record_reader(self, split: Any) -> Iterable[Any]:
        """The records of one split. A subclass may return any iterable, such as a generator."""
        raise NotImplementedError(f"{type(self).__name__} must define create_record_reader()")

    def __iter__(self) -> RecordReader:
        """A reader over all the records, in split order."""
        from .generic.selection import Selection

        return iter(Selection.whole(self))

    def count(self) -> int:
        """The number of records."""
        with iter(self) as reader:
            return sum(1 for _ in reader)

    def take(self, n: int) -> list[Any]:
        """The first `n` records, or all if there are fewer."""
        if n < 0:
            raise ValueError(f"cannot take {n} records")
        with iter(self) as reader:
            return list(islice(reader, n))

    def first(self) -> Any:
        """The first record. Raises `ValueError` if there is none."""
        for record in self.take(1):
            return record
        raise ValueError("the input is empty, so it has no first record")

    def collect(self) -> list[Any]:
        """All the records, in a list."""
        with iter(self) as reader:
            return list(reader)

    def with_path(self) -> InputFormat:
        """A format whose records are `(path, key, value)`."""
        from .generic.paths import WithPath

        return WithPath(self)

    def map_splits(
        self,
        fn: Callable[[RecordReader], Result],
        *,
        executor: Executor | None = None,
        progress: bool = False,
    ) -> list[Result]:
        """`fn(reader)` for each split, in order, on `executor` (by default, on processes)."""
        from .generic.tasks import map_splits

        return map_splits(self, fn, executor, progress)

    def batches(self, batch_size: int | None = None) -> Iterator[Batch]:
        """Batches of exactly `batch_size` records, but for the last (`None`: the fastest size)."""
        return iter(self).batches(batch_size)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """A fresh, lazy Arrow stream of the records."""
        from .generic.arrow import stream

        return stream(self).__arrow_c_stream__(requested_schema)

    def to_arrow(self) -> Any:
        """All the records, as a `pyarrow.Table`."""
        from .generic.arrow import to_table

        return to_table(self)

    def to_polars(self) -> Any:
        """All the records, as a `polars.DataFrame`."""
        polars = require("polars", "polars")
        if type(self).__arrow_c_stream__ is InputFormat.__arrow_c_stream__:
            return polars.from_arrow(self.to_arrow(), rechunk=False)
        return polars.DataFrame(self)

    def to_pandas(self) -> Any:
        """All the records, as a `pandas.DataFrame`."""
        require("pandas", "pandas")
        return self.to_arrow().to_pandas()

    def shard(self, index: int, count: int) -> InputFormat:
        """One of `count` disjoint shares of near equal size. In order, they are the whole."""
        from .generic.selection import Selection

        return Selection.whole(self).shard(index, count)

    def remaining(self, states: Iterable[Mapping[str, Any]]) -> InputFormat:
        """What is unread, given the `state_dict()` of a reader of each share of this format."""
        from .generic.selection import Selection

        return Selection.whole(self).remaining(states)

    def index(self, path: str | PathLike[str] | None = None) -> RecordIndex:
        """A `Sequence` of the records, saved at `path` and reused until the input changes."""
        from .generic.index import build_index

        return build_index(self, path)

    def splittable(self, path: str | PathLike[str]) -> InputFormat:
        """The same records with compressed files cut into splits. Only file formats have it."""
        raise TypeError(f"{type(self).__name__} is not a file format, so it cannot be cut further")

    def to_spark(self, spark: Any) -> Any:
        """A Spark DataFrame with one partition for each split."""
        from .spark import to_spark

        return to_spark(self, spark)

    def to_rdd(self, sc: Any) -> Any:
        """An RDD with one partition for each split."""
        from .spark import to_rdd

        return to_rdd(self, sc)

    def to_dask(self) -> Any:
        """A Dask Bag with one partition for each split."""
        from .dask import to_dask

        return to_dask(self)

    def to_huggingface(self) -> Any:
        """A `datasets.IterableDataset` with one shard for each split."""
        from .huggingface import to_huggingface

        return to_huggingface(self)

    @classmethod
    def from_conf(cls, paths: Any, conf: Mapping[str, str], **options: Any) -> Self:
        """Makes the format from Hadoop's keys and string values; `options` take precedence."""
        from .conf import from_conf

        return from_conf(cls, paths, conf, **options)

    def _repr_html_(self) -> str:
        from .display import format_html

        return format_html(self)

    # Hooks: what the members above, and the engines' adapters, ask of a format.

    def _columns(self) -> tuple[str, ...]:
        """The names of the Arrow columns."""
        return ("key", "value")

    def _arrow_schema(self) -> Any:
        """The `pyarrow.Schema`; by default, that of the first records."""
        from .generic.arrow import infer_schema, remembered

        return remembered(self, lambda: infer_schema(self, self._columns()))

    def _pair_schema(self) -> Any:
        """The Arrow types of the keys and the values, which a table's own columns are not."""
        from .generic.arrow import infer_schema

        return infer_schema(self, ("key", "value"))

    def _split_arrow(self, split: Any) -> Iterator[Any]:
        """One split as `pyarrow.RecordBatch`es."""
        from .generic.arrow import record_batches

        return record_batches(self._open_split(split), self._arrow_schema())

    def _batch_of(self, records: list[Any]) -> Batch:
        """Some of this format's records, as a batch."""
        from .generic.batch import ListBatch

        return ListBatch(records, self._columns(), self._arrow_schema)

    def _open_split(self, split: Any) -> RecordReader:
        """`create_record_reader`, with a plain iterable made into a `RecordReader`."""
        from .generic.reader import open_split

        return open_split(self, split)

    def _split_records(self, split: Any) -> Iterable[Any]:
        """The bare records of one split, around which the generic readers are built."""
        return self.create_record_reader(split)

    def _for_tasks(self) -> InputFormat:
        """A copy, cheap to pickle, that need only read the splits that it is given."""
        return self

    def _fingerprint(self) -> str:
        """Changes when the files or the options do."""
        from .generic.fingerprint import of_format

        return of_format(self)

    def _inner_formats(self) -> Sequence[InputFormat]:
        """The formats that this one reads through."""
        return ()

    def _reads_only_files(self) -> bool:
        """Whether a reader holds no connection, and so no locks."""
        from .generic.fingerprint import names_files

        if sources := self._inner_formats():
            return all(source._reads_only_files() for source in sources)
        return all(map(names_files, self.get_splits()))

    def _tracks_changes(self) -> bool:
        """Whether the records cannot change unless `_fingerprint` does."""
        if sources := self._inner_formats():
            return all(source._tracks_changes() for source in sources)
        return self._reads_only_files()

    def _split_weight(self, split: Any) -> int:
        """The relative cost of reading a split."""
        length = getattr(split, "length", None)
        return length if isinstance(length, int) else 1

    def _weight(self) -> int:
        """The relative cost of reading everything."""
        return sum(map(self._split_weight, self.get_splits()))

    def _seek_cost(self) -> int | None:
        """The most bytes that `index` decodes to reach a record, if there is such a bound."""
        return None

    def _by_file(self) -> Sequence[InputFormat]:
        """The runs that a join expects to be sorted: the files, or else the splits."""
        from .generic.selection import by_file

        return by_file(self)

    def _parts(self) -> Sequence[Part]:
        """What the generic `shard` deals out and the generic reader walks."""
        from .generic.parts import SplitPart

        return [SplitPart.of(split, self._split_weight(split)) for split in self.get_splits()]
