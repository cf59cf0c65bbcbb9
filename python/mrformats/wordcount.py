"""Word count: Hadoop's first example, as a driver over a native kernel."""

from __future__ import annotations

import operator
import os
from collections.abc import ItemsView, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from ._native import Counts, WordCounter
from .files import FileInputFormat, TextInputFormat
from .input import InputFormat

if TYPE_CHECKING:
    from .output import OutputFormat


def word_count(
    input: Any,
    output: str | os.PathLike[str] | OutputFormat | None = None,
    *,
    reducers: int = 1,
    engine: Any = None,
    progress: bool = False,
) -> WordCounts | None:
    """Counts the words in the values of `input`, which is a format or paths of text.

    Words end at space, tab, LF, CR and form feed. With `output`, a path or an output format, it
    also writes one part for each of `reducers`, byte for byte as Hadoop does. With `engine`, a
    `SparkSession` or a Dask `Client`, it runs there, and returns `None` if `output` is given.
    """
    if operator.index(reducers) < 1:
        raise ValueError(f"reducers must be at least 1, not {reducers}")
    source = input if isinstance(input, InputFormat) else TextInputFormat(input)
    if output is None and engine is None:
        return WordCounts(count_words(source, progress=progress))

    from .output import TextOutputFormat
    from .output.base import run_task, running_job

    sink = TextOutputFormat(output) if isinstance(output, str | os.PathLike) else output
    if engine is not None:
        return _on_engine(source, sink, reducers, engine)
    assert sink is not None
    with running_job(sink) as job:
        counts = count_words(source, progress=progress)
        for reducer, words in enumerate(counts.partitions(reducers)):
            run_task(job, reducer, [words])
    return WordCounts(counts)


def count_words(source: InputFormat, split: Any = None, *, progress: bool = False) -> Counts:
    """The map side: counts all of `source`, or one split of it."""
    counter = WordCounter()
    if isinstance(source, FileInputFormat) and source._is_direct:
        with _Bar(progress, total=source._length() or None, unit="B", unit_divisor=1024) as bar:
            counter.add_files(source, split, bar.update)
        return counter.finish()
    reader = iter(source) if split is None else source._open_split(split)
    with reader, _Bar(progress, unit=" records") as bar:
        for batch in reader.batches():
            counter.add_values(batch.values)
            bar.update(len(batch))
    return counter.finish()


def partial_counts(source: InputFormat, reducers: int, split: Any) -> list[bytes]:
    """An engine's map task: one split's counts for each reducer."""
    return count_words(source, split).serialise(reducers)


def merge_counts(parts: Iterable[bytes]) -> Counts:
    """The reduce side: adds up results of `Counts.serialise`."""
    counter = WordCounter()
    for counts in parts:
        counter.add_serialised(counts)
    return counter.finish()


def _on_engine(
    source: InputFormat, sink: OutputFormat | None, reducers: int, engine: Any
) -> WordCounts | None:
    from .output.base import is_instance

    if is_instance(engine, "pyspark.sql", "SparkSession"):
        from .spark import word_count as run
    elif is_instance(engine, "distributed", "Client"):
        from .dask import word_count as run
    else:
        found = type(engine).__name__
        raise TypeError(f"engine must be a SparkSession or a Dask Client, not {found}")
    return run(source, sink, reducers, engine)


class _Bar:
    """A tqdm bar, or nothing, which spares a quiet run the time that importing tqdm takes."""

    def __init__(self, shown: bool, **style: Any) -> None:
        self._bar = None
        if shown:
            from tqdm.auto import tqdm

            self._bar = tqdm(desc="word count", unit_scale=True, **style)

    def __enter__(self) -> _Bar:
        return self

    def __exit__(self, *failure: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def update(self, amount: int) -> None:
        if self._bar is not None:
            self._bar.update(amount)


class WordCounts(Mapping[str, int]):
    """How often each word occurs: a read-only mapping that iterates in the order of UTF-8 bytes."""

    def __init__(self, counts: Counts) -> None:
        self._counts = counts

    def __repr__(self) -> str:
        return f"<counts of {len(self)} words, most common {self.most_common(3)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self._counts.serialise(1),)

    def __len__(self) -> int:
        return len(self._counts)

    def __getitem__(self, word: str) -> int:
        count = self._counts.get(word) if isinstance(word, str) else None
        if count is None:
            raise KeyError(word)
        return count

    def __iter__(self) -> Iterator[str]:
        return map(operator.itemgetter(0), self.items())

    def items(self) -> ItemsView[str, int]:
        return _Items(self)

    def most_common(self, n: int | None = None) -> list[tuple[str, int]]:
        """The `n` commonest words, or all, with their counts. Ties are in the words' order."""
        return self._counts.most_common(len(self) if n is None else max(n, 0))

    def total(self) -> int:
        """The number of words, repeats included."""
        return self._counts.total()


class _Items(ItemsView[str, int]):
    """Takes the pairs in one pass, rather than looking each word up again."""

    _mapping: WordCounts

    def __iter__(self) -> Iterator[tuple[str, int]]:
        return iter(self._mapping._counts.partitions(1)[0])


def _unpickle(parts: list[bytes]) -> WordCounts:
    return WordCounts(merge_counts(parts))
