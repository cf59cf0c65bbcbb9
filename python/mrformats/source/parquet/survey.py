"""Work on many files or row groups, side by side."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any
lazy from concurrent import futures

from ...errors import CorruptInputError
from .decoder import Decoder
from .file import ParquetFile, is_local
from .parts import FilePart

_REQUESTS_AT_ONCE = 16


def in_order[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """As `map`, running only a little ahead of the caller."""
    if threads == 1:
        yield from map(work, items)
        return
    pool = futures.ThreadPoolExecutor(threads)
    try:
        started = (pool.submit(work, item) for item in items)
        waiting: deque[Any] = deque(islice(started, 2 * threads))
        while waiting:
            result = waiting.popleft().result()
            waiting.extend(islice(started, 1))
            yield result
    finally:
        pool.shutdown(cancel_futures=True)


def cores(decoder: Decoder) -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return decoder.threads or usable or 1


def footers(
    decoder: Decoder, parts: Sequence[FilePart]
) -> Iterator[tuple[FilePart, ParquetFile | None]]:
    """Each part with its file, closed again, or with `None` if that is bad and is to be skipped."""

    def read(part: FilePart) -> tuple[FilePart, ParquetFile | None]:
        try:
            with decoder.open(part.split) as file:
                return part, file
        except CorruptInputError:
            if not decoder.skips_files:
                raise
            return part, None

    waits = decoder.threads != 1 and not all(is_local(part.split.path) for part in parts)
    return in_order(read, parts, min(_REQUESTS_AT_ONCE, len(parts)) if waits else 1)
