"""Batches that the core does not make."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

lazy import numpy

from . import row_tables, tables

DEFAULT_SIZE = 1024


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


class ListBatch(Batch):
    """A batch over a list of `(key, value)` or `(path, key, value)` records."""

    def __init__(
        self, records: list[Any], columns: tuple[str, ...], schema: Callable[[], Any] | None = None
    ) -> None:
        self._records = records
        self._columns = columns
        self._schema = schema  # makes the format's Arrow schema, when it is first needed

    def __len__(self) -> int:
        return len(self._records)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._records)

    def __reduce__(self) -> tuple[Any, ...]:
        return ListBatch, (self._records, self._columns)

    def __repr__(self) -> str:
        return f"<Batch of {len(self)} records>"

    @cached_property
    def paths(self) -> list[str] | None:
        """Each record's file, for a format made by `with_path()`."""
        return [record[0] for record in self._records] if len(self._records[0]) == 3 else None

    @cached_property
    def keys(self) -> Any:
        keys = [record[-2] for record in self._records]
        if self._columns[-2:-1] != ("offset",) or set(map(type, keys)) != {int}:
            return keys
        return numpy.array(keys, numpy.int64)

    @cached_property
    def values(self) -> list[Any]:
        return [record[-1] for record in self._records]

    def to_numpy(self) -> tuple[Any, Any]:
        if self._columns[-1] == "record" and len(set(map(len, self.values))) == 1:
            rows = numpy.frombuffer(bytearray().join(self.values), numpy.uint8)
            return _array(self.keys), rows.reshape(len(self), -1)
        return _array(self.keys), _array(self.values)

    def __arrow_c_array__(self, requested_schema: object = None) -> tuple[object, object]:
        batches = self._table().combine_chunks().to_batches()
        if len(batches) > 1:
            raise ValueError("the batch is past Arrow's limit of 2 GiB: use a smaller batch_size")
        capsules: tuple[object, object] = batches[0].__arrow_c_array__(requested_schema)
        return capsules

    def _table(self) -> Any:
        if row_tables.are_rows(self._columns):
            known = [self._schema().empty_table()] if self._schema else []
            return row_tables.concatenated([*known, *self._row_tables()], self._columns)
        table = tables.table_of(self._records, self._columns)
        return tables.conform(table, self._schema()) if self._schema else table

    def _row_tables(self) -> list[Any]:
        return [row_tables.table_of(self._records, self._columns)]


class ColumnBatch(ListBatch):
    """A file format's batch after pickling. It makes no records unless they are asked for."""

    def __init__(
        self, columns: Sequence[str], paths: list[str] | None, keys: Any, values: list[Any]
    ) -> None:
        self._columns, self._schema = tuple(columns), None
        self.paths, self.keys, self.values = paths, keys, values

    def __len__(self) -> int:
        return len(self.values)

    def __reduce__(self) -> tuple[Any, ...]:
        return ColumnBatch, (self._columns, self.paths, self.keys, self.values)

    @cached_property
    def _records(self) -> list[Any]:  # type: ignore[override]
        keys = self.keys if isinstance(self.keys, list) else self.keys.tolist()
        return list(zip(*[self.paths] if self.paths else [], keys, self.values, strict=True))


class JoinedBatch(ListBatch):
    """Batches of rows as one. Its Arrow form is made from theirs, with no Python objects."""

    def __init__(
        self, pieces: list[Any], columns: tuple[str, ...], schema: Callable[[], Any] | None = None
    ) -> None:
        self._pieces, self._columns, self._schema = pieces, columns, schema

    def __len__(self) -> int:
        return sum(map(len, self._pieces))

    def __reduce__(self) -> tuple[Any, ...]:
        return JoinedBatch, (self._pieces, self._columns)

    @cached_property
    def _records(self) -> list[Any]:  # type: ignore[override]
        return list(chain.from_iterable(self._pieces))

    @cached_property
    def keys(self) -> Any:
        return numpy.concatenate([piece.keys for piece in self._pieces])

    def _row_tables(self) -> list[Any]:
        return [tables.pa.table(tables.pa.record_batch(piece)) for piece in self._pieces]


def _array(column: Any) -> Any:
    if isinstance(column, numpy.ndarray):
        return column
    kinds = set(map(type, column))
    if kinds == {str}:
        return numpy.array(column, numpy.dtypes.StringDType())
    if kinds in ({float}, {bool}) or (kinds == {int} and max(map(int.bit_length, column)) < 64):
        return numpy.array(column)
    return numpy.fromiter(column, object, len(column))


def checked_size(batch_size: int | None) -> int:
    size = DEFAULT_SIZE if batch_size is None else operator.index(batch_size)
    if size < 1:
        raise ValueError(f"batch_size must be at least 1, not {size}")
    return size
