"""Records some at a time: a set number, or as many as keep memory bounded however wide they are."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

_FIRST_ROWS = 16
_MOST_ROWS = 8192
_CHUNK_BYTES = 4 << 20
_SAMPLES = 16


def chunks[T](records: Iterable[T], size: int) -> Iterator[list[T]]:
    """Lists of `size` records. Those before a fault are delivered before it is raised."""
    records = iter(records)
    while True:
        chunk: list[T] = []
        try:
            chunk.extend(islice(records, size))
        except Exception:
            if chunk:
                yield chunk
            raise
        if not chunk:
            return
        yield chunk


def fetched[T](
    fetch: Callable[[int], Sequence[T]], size: int = _CHUNK_BYTES
) -> Iterator[Sequence[T]]:
    """The results of `fetch(count)` until one is empty, each sized by the rows before it."""
    count = _FIRST_ROWS
    while rows := fetch(count):
        sample = rows[:: max(1, len(rows) // _SAMPLES)]
        fitting = size * len(sample) // _size(sample)
        count = max(1, min(fitting, 8 * count, _MOST_ROWS))
        yield rows


def chunked[T](rows: Iterable[T], size: int = _CHUNK_BYTES) -> Iterator[Sequence[T]]:
    remaining = iter(rows)
    return fetched(lambda count: list(islice(remaining, count)), size)


def _size(value: Any, depth: int = 4) -> int:
    """Roughly the bytes that a value takes."""
    if isinstance(value, str | bytes | bytearray):
        return 16 + len(value)
    if depth == 0 or isinstance(value, int | float):
        return 16
    if not isinstance(value, Sequence):
        value = (value if isinstance(value, dict) else getattr(value, "__dict__", {})).values()
    return 16 + sum(_size(part, depth - 1) for part in value)
