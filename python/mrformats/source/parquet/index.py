"""Rows by number. The footers say which row group holds each."""

import sys
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, groupby
from os import PathLike
from typing import Any, NamedTuple

from ...errors import InputChangedError
from ..index import SplitIndex
from ..protocol import Source
from .decoder import Decoder, Skipped, cut_at_groups
from .file import ParquetFile
from .parts import FilePart
from .survey import footers


class Span(NamedTuple):
    """The rows that the part with this number has of one row group."""

    part: int
    rows: range
    may_drop_rows: bool


def spans_of(decoder: Decoder, parts: Sequence[FilePart]) -> Iterator[Span]:
    for number, (part, file) in enumerate(footers(decoder, parts)):
        if file is None:
            yield Span(number, range(0), True)
            continue
        may_drop_rows = decoder.may_drop_rows(file, part.split)
        for _, rows in cut_at_groups(file.edges, part.rows_of(file)):
            yield Span(number, rows, may_drop_rows)


def counts_of(decoder: Decoder, parts: Sequence[FilePart], spans: Iterable[Span]) -> Iterator[int]:
    """How many records each span gives."""
    skipped = Skipped()
    for number, group in groupby(spans, lambda span: span.part):
        own, part = list(group), parts[number]
        if not own[0].may_drop_rows:
            yield from (len(span.rows) for span in own)
            continue
        starts, counts = [span.rows.start for span in own], Counter[int]()
        for batch in decoder.read(part.split, part.rows_of, skipped):
            counts[bisect_right(starts, batch.offsets[0]) - 1] += len(batch)
        yield from (counts[at] for at in range(len(own)))


class ParquetIndex(SplitIndex):
    """A look-up decodes each row group that it needs once, and as far as it needs."""

    def __init__(self, source: Any, path: str | PathLike[str] | None) -> None:
        self._source, self._select = source, source.select
        self._decoder: Decoder = source.decoder
        self._parts: Sequence[FilePart] = source.parts()
        self._spans = list(spans_of(self._decoder, self._parts))
        counts = self._count() if path is None else self._saved_counts(path)
        self._starts = [0, *accumulate(counts)]

    def _count(self) -> list[int]:
        return list(counts_of(self._decoder, self._parts, self._spans))

    def take(self, indices: Iterable[int]) -> list[Any]:
        numbers = [self._number(index) for index in indices]
        found: dict[int, Any] = {}
        for part, of_part in groupby(sorted(set(numbers)), self._part_of):
            with self._decoder.open(self._parts[part].split) as file:
                for span, of_span in groupby(of_part, self._split_of):
                    wanted = list(of_span)
                    found.update(zip(wanted, self._fetch(file, span, wanted), strict=True))
        return [found[number] for number in numbers]

    def _part_of(self, number: int) -> int:
        return self._spans[self._split_of(number)].part

    def _fetch(self, file: ParquetFile, at: int, wanted: list[int]) -> Iterator[Any]:
        span, first = self._spans[at], self._starts[at]
        split = self._parts[span.part].split
        for batch in self._decoder.batches(file, split, span.rows, Skipped(warns=False)):
            stop = first + len(batch)
            for number in wanted[bisect_left(wanted, first) : bisect_left(wanted, stop)]:
                yield from batch.cut(number - first, number - first + 1)
            if stop > wanted[-1]:
                return
            first = stop
        raise InputChangedError("the input shrank after it was indexed", file.path)

    def _row_of(self, number: int) -> int:
        at = self._split_of(number)
        rows, first = self._spans[at].rows, self._starts[at]
        has_all = self._starts[at + 1] - first == len(rows)
        return rows[number - first] if has_all else int(self[number][-2])

    def _range(self, start: int, stop: int) -> Source:
        parts = []
        if start < stop:
            first, last = self._part_of(start), self._part_of(stop - 1)
            parts = list(self._parts[first : last + 1])
            parts[-1:] = parts[-1].narrowed(range(self._row_of(stop - 1) + 1))
            parts[:1] = parts[0].narrowed(range(self._row_of(start), sys.maxsize))
        selected: Source = self._select(parts, ("records", start, stop))
        return selected
