"""Word count: Hadoop's first example, as a driver over a native kernel."""

import operator
import os
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from functools import partial
from typing import Any, Unpack

from ._native import Counts, WordCounter
from .counts import WordCounts, merged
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
    lowercase: bool = False,
    pattern: str | None = None,
    **options: Unpack[ActionOptions],
) -> WordCounts | None:
    """Counts the words in the values of `input`, which is a format or paths of text.

    Words end at space, tab, LF, CR and form feed, or else each match of `pattern`, a regular
    expression in Rust's syntax, is a word. `lowercase` first applies `str.lower` to each value.

    With `output`, a path or an output format, it also writes one part for each of `reducers`, byte
    for byte as Hadoop does. With `engine`, a `SparkSession` or a Dask `Client`, it runs there, and
    returns `None` if `output` is given.
    """
    if operator.index(reducers) < 1:
        raise ValueError(f"reducers must be at least 1, not {reducers}")
    new_counter = partial(WordCounter, lowercase, pattern)
    counter = new_counter()  # A bad pattern is refused before any work starts.
    source = source_of(input if isinstance(input, InputFormat) else TextInputFormat(input))
    sink = TextOutputFormat(output) if isinstance(output, str | os.PathLike) else output
    in_tasks = partial(_map_reduce, source, new_counter, reducers, options)
    with nullcontext() if sink is None else running_job(sink) as job:
        if job and options.get("engine") is not None:  # The words need not fit on this machine.
            in_tasks(partial(_write_part, job))
            return None
        if runs_as_tasks(source, options):
            counts = merged(in_tasks(lambda reducer, attempt, tables: _combine(tables)))
        else:
            counts = _count(counter, source, progress=options.get("progress"))
        if job:
            for reducer, words in enumerate(counts.partitions(reducers)):
                run_task(job, reducer, [words])
        return WordCounts(counts)


def _map_reduce(
    source: Source,
    new_counter: Callable[[], WordCounter],
    reducers: int,
    options: ActionOptions,
    reduce: Callable[[int, int, Iterable[bytes]], Any],
) -> list[Any]:
    """Each task counts its words into a table for each reducer. Gives the reducers' results."""
    engine, tasks = chosen_engine(source, **options), plan_tasks(source)
    sent = engine.sent(source, len(tasks)) if source.holds_verbs() else source.for_tasks(keys=False)

    def count(task: Task) -> list[bytes]:
        return _count(new_counter(), sent, task).serialise(reducers)

    return engine.run(MapReduce(count, _combine, reduce, reducers), tasks, source)


def _combine(tables: Iterable[bytes]) -> bytes:
    return merged(tables).serialise(1)[0]


def _write_part(job: Output, reducer: int, attempt: int, tables: Iterable[bytes]) -> None:
    run_task(job, reducer, merged(tables).partitions(1), attempt)


def _count(
    counter: WordCounter, source: Source, task: Task | None = None, progress: bool | None = False
) -> Counts:
    """Counts all of `source`, or one task of it."""
    bar = partial(progress_bar, progress, desc="word count", unit_scale=True)
    if isinstance(source, FileSource):
        with bar(total=source.weight() or None, unit="B", unit_divisor=1024) as advance:
            for split in [None] if task is None else task:
                counter.add_files(source.files, split, advance)
        return counter.finish()
    reader = (source if task is None else TaskSource(source, task)).reader()
    may_be_rows = source.has_rows or source.holds_verbs()
    with reader, bar(unit=" records") as advance:
        for batch in reader.batches():
            counter.add_values(map(_only_text, batch.values) if may_be_rows else batch.values)
            advance(len(batch))
    return counter.finish()


def _only_text(row: Any) -> Any:
    """The field of a row that has one. Any other row is refused as not being text."""
    [text] = row.values() if isinstance(row, dict) and len(row) == 1 else [row]
    return "" if text is None else text
