"""Word count: Hadoop's first example, as a driver over a native kernel."""

import operator
import os
from collections.abc import ItemsView, Iterable, Iterator, Mapping
from contextlib import nullcontext
from functools import partial
from typing import Any, Unpack

from ._native import Counts, WordCounter
from .format import InputFormat
from .formats.file_outputs import TextOutputFormat
from .formats.files import TextInputFormat
from .jobs.actions import ActionOptions, runs_as_tasks
from .jobs.engine import MapReduce
from .jobs.engines import chosen_engine
from .jobs.progress import progress_bar
from .output.base import Output, run_task, running_job
from .output_format import OutputFormat
from .source.files import FileSource
from .source.protocol import Source, source_of
from .source.tasks import Task, TaskSource, plan_tasks


def word_count(
    input: Any,
    output: str | os.PathLike[str] | OutputFormat | None = None,
    *,
    reducers: int = 1,
    **options: Unpack[ActionOptions],
) -> WordCounts | None:
    """Counts the words in the values of `input`, which is a format or paths of text.

    Words end at space, tab, LF, CR and form feed. With `output`, a path or an output format, it
    also writes one part for each of `reducers`, byte for byte as Hadoop does. With `engine`, a
    `SparkSession` or a Dask `Client`, it runs there, and returns `None` if `output` is given.
    """
    if operator.index(reducers) < 1:
        raise ValueError(f"reducers must be at least 1, not {reducers}")
    source = source_of(input if isinstance(input, InputFormat) else TextInputFormat(input))
    sink = TextOutputFormat(output) if isinstance(output, str | os.PathLike) else output
    with nullcontext() if sink is None else running_job(sink) as job:
        if runs_as_tasks(source, options):
            engine, tasks = chosen_engine(source, **options), plan_tasks(source)
            sent = (
                engine.sent(source, len(tasks))
                if source.holds_verbs()
                else source.for_tasks(keys=False)
            )
            is_local = options.get("engine") is None
            reduce = partial(_reduce, None if is_local else job)
            tables = engine.run(
                MapReduce(partial(_map, sent, reducers), _combine, reduce, reducers), tasks
            )
            if job and not is_local:
                return None
            counts = _merged(tables)
        else:
            counts = _count(source, progress=options.get("progress"))
        if job:
            for reducer, words in enumerate(counts.partitions(reducers)):
                run_task(job, reducer, [words])
        return WordCounts(counts)


def _count(source: Source, task: Task | None = None, progress: bool | None = False) -> Counts:
    """Counts all of `source`, or one task of it."""
    counter = WordCounter()
    bar = partial(progress_bar, progress, desc="word count", unit_scale=True)
    if isinstance(source, FileSource):
        with bar(total=source.weight() or None, unit="B", unit_divisor=1024) as advance:
            for split in [None] if task is None else task:
                counter.add_files(source.files, split, advance)
        return counter.finish()
    reader = (source if task is None else TaskSource(source, task)).reader()
    with reader, bar(unit=" records") as advance:
        for batch in reader.batches():
            counter.add_values(map(_only_text, batch.values) if source.has_rows else batch.values)
            advance(len(batch))
    return counter.finish()


def _only_text(row: Any) -> Any:
    """The field of a row that has one. Any other row is refused as not being text."""
    [text] = row.values() if isinstance(row, dict) and len(row) == 1 else [row]
    return "" if text is None else text


def _merged(tables: Iterable[bytes]) -> Counts:
    counter = WordCounter()
    for table in tables:
        counter.add_serialised(table)
    return counter.finish()


def _map(source: Source, reducers: int, task: Task) -> list[bytes]:
    return _count(source, task).serialise(reducers)


def _combine(tables: Iterable[bytes]) -> bytes:
    return _merged(tables).serialise(1)[0]


def _reduce(job: Output | None, reducer: int, attempt: int, tables: Iterable[bytes]) -> bytes:
    """Writes a reducer's part, or with no output gives its counts back."""
    if job is None:
        return _combine(tables)
    run_task(job, reducer, _merged(tables).partitions(1), attempt)
    return b""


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
    return WordCounts(_merged(parts))
