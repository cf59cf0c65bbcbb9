"""Rows of one file, which stay in Arrow until their Python objects are asked for."""

import os
from array import array
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import repeat
from typing import Any

lazy import numpy

from ...errors import DecodeError
from ..batch import ListBatch
from ..kinds import to_python
from ..row_tables import has_paths, path_name
from ..tables import pa


class ArrowBatch(ListBatch):
    """`rows` is a `pyarrow.RecordBatch`, and `offsets` has their numbers in the file at `path`."""

    def __init__(
        self, columns: tuple[str, ...], path: str, offsets: Sequence[int], rows: Any
    ) -> None:
        self._columns, self.path, self.offsets, self.rows = columns, path, offsets, rows

    def __len__(self) -> int:
        return len(self.offsets)

    def __iter__(self) -> Iterator[Any]:
        paths = [repeat(self.path)] if has_paths(self._columns) else []
        return zip(*paths, self.offsets, self.values, strict=False)

    def __reduce__(self) -> tuple[Any, ...]:
        # Copied, since a slice would take the whole of its buffers along.
        return ArrowBatch, (self._columns, self.path, self.offsets, pa.concat_batches([self.rows]))

    def holding(self, offsets: Sequence[int], rows: Any) -> ArrowBatch:
        return ArrowBatch(self._columns, self.path, offsets, rows)

    def cut(self, start: int, stop: int | None = None) -> ArrowBatch:
        """By places in the batch."""
        return self.holding(self.offsets[start:stop], self.rows[start:stop])

    def between(self, first: int, stop: int) -> ArrowBatch:
        """By numbers in the file."""
        return self.cut(bisect_left(self.offsets, first), bisect_left(self.offsets, stop))

    def bad_record(self, cause: object) -> DecodeError:
        """The error for the first row."""
        offset = self.offsets[0]
        return DecodeError(f"{self.path}: row {offset}: {cause}", self.path, offset)

    @cached_property
    def _records(self) -> list[Any]:  # type: ignore[override]
        return list(self)

    @cached_property
    def keys(self) -> Any:
        return numpy.fromiter(self.offsets, numpy.int64, len(self))

    @cached_property
    def values(self) -> list[Any]:
        try:
            values = to_python(self.rows, pa.struct(self.rows.schema))
        except (ValueError, OverflowError) as error:  # such as a year that Python does not have
            if len(self) == 1:
                raise self.bad_record(error) from None
            return self.cut(0, len(self) // 2).values + self.cut(len(self) // 2).values
        return values

    def record_batch(self) -> Any:
        if not has_paths(self._columns):
            return self.rows
        paths = constant(os.fsencode(self.path).decode(errors="replace"), len(self))
        return self.rows.add_column(0, path_name(self.rows.schema.names), paths)

    def _table(self) -> Any:
        return pa.table(self.record_batch())


def constant(text: str | None, count: int) -> Any:
    """A column of one text. It is made from buffers, since `pyarrow.scalar` would import pandas."""
    if text is None:
        return pa.nulls(count, pa.string())
    data = text.encode()
    ends = array("i", [0, len(data)])
    one = pa.StringArray.from_buffers(1, pa.py_buffer(ends), pa.py_buffer(data))
    return pa.repeat(one[0], count)
