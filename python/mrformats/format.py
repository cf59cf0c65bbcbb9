"""`InputFormat`: the public face of a source."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from os import PathLike
from typing import TYPE_CHECKING, Any, Self, Unpack
lazy from concurrent.futures import Executor

from ._optional import require
from .display import plain_html
from .jobs import actions, dask, huggingface, local
from .jobs import spark as spark_jobs
from .jobs.actions import ActionOptions
from .options import hadoop, names
from .options.declared import FileOptions
from .options.registry import Declaration
from .source import frames
from .source.batch import Batch
from .source.custom import CustomSource, opened_for_subclass
from .source.files import FileSource
from .source.fingerprint import VERSION
from .source.index import RecordIndex
from .source.keyed import KeyedSource
from .source.protocol import HasSource, RecordReader, Source, source_of
from .verbs import per_record, shuffled
from .verbs.with_path import with_path

_HADOOP_METHODS = {
    "getSplits": "get_splits",
    "createRecordReader": "create_record_reader",
    **dict.fromkeys(("isSplitable", "isSplittable", "is_splitable"), "is_splittable"),
}
_FROM_PYSPARK = {
    "getNumPartitions": "get_splits",
    "mapPartitions": "map_splits",
    "toDF": "to_spark",
    "rdd": "to_rdd",
    **dict.fromkeys(("head", "limit"), "take"),
    "union": "mrformats.MultipleInputs",
    **dict.fromkeys(("leftOuterJoin", "fullOuterJoin"), "join"),
    "saveAsTextFile": "mrformats.TextOutputFormat",
    "saveAsSequenceFile": "mrformats.SequenceFileOutputFormat",
}


class InputFormat(HasSource):
    """An immutable, picklable source of records, cut into splits that are read independently.

    A subclass defines `get_splits` and `create_record_reader`, and inherits the rest.
    """

    _declaration = Declaration("", FileOptions)
    _built_in_source: Source | None = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name in vars(cls):
            right = _HADOOP_METHODS.get(name)
            if right and right not in vars(cls):
                raise TypeError(f"{cls.__name__}.{name} would never be called: name it {right}")

    def _chosen_source(self) -> Source:
        """The built-in source, unless the user's methods replace it, however they got there."""
        built_in = self._built_in_source
        stated = None if self._inherits("fingerprint") else self.fingerprint
        if built_in is not None and not stated and self._inherits("create_record_reader"):
            if self._inherits("get_splits"):
                return built_in
            if isinstance(built_in, KeyedSource):
                return built_in.with_splits(self.get_splits())
        return CustomSource(self, built_in, stated)

    def _inherits(self, method: str) -> bool:
        return getattr(getattr(self, method), "__func__", None) is vars(InputFormat)[method]

    def _built_in_or_raise(self, method: str) -> Source:
        if (source := self._built_in_source) is None:
            raise NotImplementedError(f"{type(self).__name__} must define {method}()")
        return source

    def _derived(self, source: Source, call: str) -> InputFormat:
        """A format over `source`, which `call` made from this one's."""
        return _Derived(source, f"{self!r:.600}.{call}")

    def get_splits(self) -> list[Any]:
        """The splits, the same on every call. One with a `length` is weighed by it in `shard`."""
        return self._built_in_or_raise("get_splits").splits()

    def create_record_reader(self, split: Any) -> Iterable[Any]:
        """A reader of one split. A subclass may return any iterable, such as a generator."""
        return opened_for_subclass(self, self._built_in_or_raise("create_record_reader"), split)

    def fingerprint(self) -> str:
        """Text that changes whenever the records would. States and saved indexes are held to it.

        By default it covers the files, the options, and the data that a subclass's code captures.
        """
        source = self._chosen_source()
        if isinstance(source, CustomSource):  # An override may be calling this.
            source = CustomSource(self, self._built_in_source, None)
        return source.fingerprint(VERSION)

    def __iter__(self) -> RecordReader:
        """A reader over all the records, in split order."""
        return self._chosen_source().reader()

    def count(self, **options: Unpack[ActionOptions]) -> int:
        """The number of records. Like every action, it takes `workers`, `engine` and `progress`."""
        return actions.count(self._chosen_source(), options)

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

    def collect(self, **options: Unpack[ActionOptions]) -> list[Any]:
        """All the records, in a list."""
        return actions.collect(self._chosen_source(), options)

    def reduce(self, fn: Callable[[Any, Any], Any], **options: Unpack[ActionOptions]) -> Any:
        """All the records combined, in order, by an associative `fn`."""
        return actions.reduce(self._chosen_source(), fn, options)

    def _then(self, verb: str, fn: Callable[..., Any] | None = None) -> InputFormat:
        call = f"{verb}({getattr(fn, '__name__', '...') if fn else ''})"
        return self._derived(per_record.then(self._chosen_source(), verb, fn), call)

    def values(self) -> InputFormat:
        """The value of each `(key, value)`."""
        return self._then("values")

    def map(self, fn: Callable[[Any], Any]) -> InputFormat:
        """`fn(record)` for each record."""
        return self._then("map", fn)

    def flat_map(self, fn: Callable[[Any], Iterable[Any]]) -> InputFormat:
        """The items of `fn(record)` for each record."""
        return self._then("flat_map", fn)

    def filter(self, fn: Callable[[Any], object]) -> InputFormat:
        """The records for which `fn(record)` is true."""
        return self._then("filter", fn)

    def map_values(self, fn: Callable[[Any], Any]) -> InputFormat:
        """`(key, fn(value))` for each `(key, value)`."""
        return self._then("map_values", fn)

    def map_batches(self, fn: Callable[[Batch], Any], batch_size: int | None = None) -> InputFormat:
        """What `fn(batch)` returns for each batch: records, or the rows of an Arrow table."""
        mapped = per_record.map_batches(self._chosen_source(), fn, batch_size)
        return self._derived(mapped, "map_batches(...)")

    def sample(self, fraction: float, seed: int = 0) -> InputFormat:
        """Each record with this chance. The choice is the same however the input is cut."""
        sampled = per_record.sample(self._chosen_source(), fraction, seed)
        return self._derived(sampled, f"sample({fraction}, {seed})")

    def random_split(self, weights: Sequence[float], seed: int = 0) -> list[InputFormat]:
        """A format for each weight. Each record is in exactly one of them."""
        parts = enumerate(per_record.random_split(self._chosen_source(), weights, seed))
        return [self._derived(part, f"random_split({weights}, {seed})[{n}]") for n, part in parts]

    def reduce_by_key(self, fn: Callable[[Any, Any], Any]) -> InputFormat:
        """`(key, value)` for each key: its values combined, in order, by an associative `fn`."""
        reduced = shuffled.reduce_by_key(self._chosen_source(), fn)
        return self._derived(reduced, f"reduce_by_key({getattr(fn, '__name__', '...')})")

    def group_by_key(self) -> InputFormat:
        """`(key, [values in input order])` for each key."""
        return self._derived(shuffled.Shuffled("group", self._chosen_source()), "group_by_key()")

    def sort_by_key(self) -> InputFormat:
        """The pairs in the order of their keys. Those with equal keys keep their order."""
        return self._derived(shuffled.Shuffled("sort", self._chosen_source()), "sort_by_key()")

    def distinct(self, key: Callable[[Any], Any] | None = None) -> InputFormat:
        """The first record for each `key(record)`, or else the first of equal ones, in order."""
        call = "distinct(...)" if key else "distinct()"
        return self._derived(shuffled.distinct(self._chosen_source(), key), call)

    def shuffle(self, seed: int = 0) -> InputFormat:
        """All the records, in a random order that depends only on `seed` and on their number."""
        return self._derived(shuffled.shuffle(self._chosen_source(), seed), f"shuffle({seed})")

    def join(self, other: InputFormat, how: str = "inner") -> InputFormat:
        """`(key, (left, right))` for each match. `"left"` and `"outer"` fill in with `None`."""
        joined = shuffled.join(self._chosen_source(), source_of(other), how)
        return self._derived(joined, f"join({other!r:.600}, {how!r})")

    def with_path(self) -> InputFormat:
        """A format whose records are `(path, key, value)`."""
        return self._derived(with_path(self._chosen_source()), "with_path()")

    def map_splits[Result](
        self,
        fn: Callable[[RecordReader], Result],
        *,
        executor: Executor | None = None,
        progress: bool = False,
    ) -> list[Result]:
        """`fn(reader)` for each split, in order, on `executor` (by default, on processes)."""
        return local.map_splits(self._chosen_source(), fn, executor, progress)

    def batches(self, batch_size: int | None = None) -> Iterator[Batch]:
        """Batches of exactly `batch_size` records, but for the last (`None`: the fastest size)."""
        return iter(self).batches(batch_size)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """A fresh, lazy Arrow stream of the records."""
        return self._chosen_source().arrow_stream().__arrow_c_stream__(requested_schema)

    def to_arrow(self, **options: Unpack[ActionOptions]) -> Any:
        """All the records, as a `pyarrow.Table`."""
        return actions.table(self._chosen_source(), options)

    def to_polars(self, **options: Unpack[ActionOptions]) -> Any:
        """All the records, as a `polars.DataFrame`. Files' text stays in the read buffers."""
        polars, source = require("polars", "polars"), self._chosen_source()
        if isinstance(source, FileSource) and not actions.runs_as_tasks(source, options):
            return polars.DataFrame(source.files.read_arrow(views=True))
        return polars.from_arrow(actions.table(source, options), rechunk=False)

    def to_pandas(self, **options: Unpack[ActionOptions]) -> Any:
        """All the records, as a `pandas.DataFrame`."""
        require("pandas", "pandas")
        return frames.to_pandas(self.to_arrow(**options))

    def shard(self, index: int, count: int) -> InputFormat:
        """One of `count` disjoint shares of near equal size. In order, they are the whole."""
        return self._derived(self._chosen_source().shard(index, count), f"shard({index}, {count})")

    def remaining(self, states: Iterable[Mapping[str, Any]]) -> InputFormat:
        """What is unread, given the `state_dict()` of a reader of each share of this format."""
        return self._derived(self._chosen_source().remaining(states), "remaining(...)")

    def index(self, path: str | PathLike[str] | None = None) -> RecordIndex:
        """A `Sequence` of the records, saved at `path` and reused until the input changes."""
        index: RecordIndex = self._chosen_source().index(path)
        return index

    def splittable(self, path: str | PathLike[str]) -> InputFormat:
        """The same records with compressed files cut into splits. Only file formats have it."""
        raise TypeError(f"{type(self).__name__} is not a file format, so it cannot be cut further")

    def to_spark(self, spark: Any) -> Any:
        """A Spark DataFrame with one partition for each split."""
        return spark_jobs.to_dataframe(self._chosen_source(), spark)

    def to_rdd(self, sc: Any) -> Any:
        """An RDD with one partition for each split."""
        return spark_jobs.to_rdd(self._chosen_source(), sc)

    def to_dask(self) -> Any:
        """A Dask Bag with one partition for each split."""
        return dask.to_bag(self._chosen_source())

    def to_huggingface(self) -> Any:
        """A `datasets.IterableDataset` with one shard for each split."""
        return huggingface.to_dataset(self._chosen_source())

    @classmethod
    def from_conf(cls, paths: Any, conf: Mapping[str, str], **options: Any) -> Self:
        """Makes the format from Hadoop's keys and string values; `options` take precedence."""
        make: Callable[..., Self] = cls
        return make(paths, **hadoop.input_options(cls._declaration.options, paths, conf) | options)

    def _repr_html_(self) -> str:
        return plain_html(self)

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            return names.missing_attribute(self, name, _FROM_PYSPARK)


class _Derived(InputFormat):
    """A share of a format, or the like."""

    def __init__(self, source: Source, description: str) -> None:
        self._built_in_source, self._description = source, description

    def __repr__(self) -> str:
        return self._description
