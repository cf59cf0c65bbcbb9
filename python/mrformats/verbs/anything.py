"""Batches and Arrow for a source whose records may be any objects."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import cached_property, partial
from typing import Any

from ..source import row_tables, tables
from ..source.batch import ListBatch
from ..source.chunks import chunked
from ..source.columns import fields_of, struct_names
from ..source.parted import PartedSource
from ..source.protocol import KEY_VALUE
from ..source.tables import pa

ANYTHING = ("value",)
_ROWS = ("key", "row")
_SAMPLED_RECORDS = 4096


def _shape(record: Any) -> str:
    if type(record) is tuple and record:
        return "pairs" if len(record) == 2 else f"tuples of {len(record)}"
    return "plain values" if fields_of(record) is None else "rows"


def table_of(records: Sequence[Any], shapes: set[str] | None = None) -> Any:
    """Rows give their fields, pairs `key` and `value`, tuples `_1`..., the rest `value`.

    `shapes` gathers those of earlier calls, with which these records must agree.
    """
    shapes = set() if shapes is None else shapes
    shapes.update(map(_shape, records))
    if len(shapes) > 1:
        raise TypeError(f"one table cannot hold {' and '.join(sorted(shapes))}: filter or map them")
    if shapes <= {"rows"}:
        return row_tables.table_of([(None, fields_of(record)) for record in records], _ROWS)
    if shapes == {"plain values"}:
        return row_tables.table_of([(None, {"value": record}) for record in records], _ROWS)
    width = len(records[0])
    return tables.table_of(records, KEY_VALUE if width == 2 else struct_names(width))


def tables_of(piece: Any, batch_of: Callable[[list[Any]], Any] | None = None) -> Iterator[Any]:
    """One of a source's `pieces`, as Arrow tables."""
    if hasattr(piece, "__arrow_c_stream__"):
        return iter([piece])
    if batch_of:
        return (pa.table(pa.record_batch(batch_of(list(chunk)))) for chunk in chunked(piece))
    # A function may fill one dict again for each record.
    copies = (record.copy() if type(record) is dict else record for record in piece)
    return map(partial(table_of, shapes=set()), chunked(copies))


class HoldsAnything(PartedSource):
    """Its Arrow types come from its records."""

    def tables(self, split: Any) -> Iterator[Any]:
        return (table for piece in self.pieces(split) for table in tables_of(piece))

    def empty_schema(self) -> Any:
        return pa.schema([])

    def schema(self) -> Any:
        if "_schema" not in vars(self):
            with closing(self._first_schemas()) as schemas:
                self._schema = row_tables.widened([self.empty_schema(), *schemas], _ROWS)
        return self._schema

    def _first_schemas(self) -> Any:
        count = 0
        for table in (table for split in self.splits() for table in self.tables(split)):
            yield table.schema
            if (count := count + len(table)) >= _SAMPLED_RECORDS:
                return

    def arrow(self, split: Any) -> Iterator[Any]:
        batches = (batch for table in self.tables(split) for batch in table.to_batches())
        return (row_tables.conformed(batch, self.schema(), _ROWS) for batch in batches)

    def table(self) -> Any:
        found = [table for split in self.splits() for table in self.tables(split)]
        return row_tables.concatenated(found or [self.empty_schema().empty_table()], _ROWS)

    def batch_of(self, records: list[Any]) -> Any:
        return _AnyBatch(records, ANYTHING)


class _AnyBatch(ListBatch):
    """Unless all its records are pairs, they are its `values`, and it has no `keys`."""

    paths = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _AnyBatch, (self._records, self._columns)

    @cached_property
    def _are_pairs(self) -> bool:
        return all(type(record) is tuple and len(record) == 2 for record in self._records)

    @cached_property
    def keys(self) -> Any:
        return [key for key, _ in self._records] if self._are_pairs else [None] * len(self)

    @cached_property
    def values(self) -> list[Any]:
        return [value for _, value in self._records] if self._are_pairs else self._records

    def _table(self) -> Any:
        return table_of(self._records)
