"""The table that is written to, and how records of each kind fit its columns."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import groupby
from typing import Any, NoReturn

from .client import Table
from .database import Database
from .lazy import sa
from .query import find_column, match_column
from .rows import Columns, Row, Rows

_SCALARS = {int, float, str, bytes, type(None)}  # the quickest to rule out as rows


@dataclasses.dataclass(frozen=True)
class Target:
    """`columns` are those that the user `chose`, or else all that can be written."""

    database: Database
    table: Table
    columns: Columns
    chose: bool

    @classmethod
    def find(cls, database: Database, name: str, columns: Columns | None) -> Target:
        with database.connect() as connection:
            table = database.find_table(connection, name)
            database.check_transactional(connection, table)
            writable = database.writable_columns(connection, table)
        found = tuple(find_column(column, writable) for column in columns or writable)
        return cls(database, table, found, columns is not None)

    def unpaired(self, record: Sequence[Any]) -> Any:
        """The row in Hadoop's `(row, None)` or `(None, row)`, or else `record`, which has a None.

        With two columns, the pair may instead be a row that has a JSON value or an array.
        """
        at = int(record[0] is None)
        row = record[at]
        if type(row) in _SCALARS or not is_row(row):
            return record
        kind, names = _shape(row)
        if len(self.columns) != 2 or kind == "dataclass" or isinstance(row, Row):
            return row
        if kind == "mapping":
            named = {match_column(str(name), self.columns) for name in names}
            if named <= {None}:
                return record
            fits = named >= set(self.columns) if self.chose else None not in named
        else:
            fits = len(row) == 2
        declared = self._declared.get(self.columns[at])
        if isinstance(declared, sa.ARRAY):  # If it is a row, it has the array in it.
            if kind != "mapping" and not (fits and isinstance(row[at], list | None)):
                return record
            return row if kind == "mapping" else self._refuse_pair(at)
        if isinstance(declared, sa.JSON):
            return self._refuse_pair(at) if fits else record
        if isinstance(row, list) and isinstance(declared, sa.String | sa.types.NullType):
            return self._refuse_pair(at) if fits else record  # Text takes a list as JSON.
        if kind == "mapping" and not fits:
            self._refuse_pair(at)
        return row if fits or kind == "named tuple" else record

    @cached_property
    def _declared(self) -> dict[str, Any]:
        with self.database.connect() as connection:
            return self.database.declared_types(connection, self.table)

    def _refuse_pair(self, at: int) -> NoReturn:
        raise ValueError(
            f"what is paired with None may be a row of table {self.table.name!r}, or a value for "
            f"{self.columns[at]!r}: write the row alone, as a mapping of {list(self.columns)}"
        )

    def runs(self, records: Sequence[Any]) -> Iterator[tuple[Columns, Rows]]:
        """The records as rows of values, in runs that fill the same columns."""
        width = len(self.columns)
        as_they_are = set(map(type, records)) == {tuple} and set(map(len, records)) == {width}
        if as_they_are and (width != 2 or not any(isinstance(row[1], Row) for row in records)):
            yield self.columns, records
            return
        for (kind, names), run in groupby(map(_unkeyed, records), _shape):
            if kind == "tuple":
                yield self._by_position(names), list(run)
                continue
            columns, places = self.place(names, ordered=kind == "named tuple")
            if kind == "dataclass":
                yield columns, [[getattr(row, names[i]) for i in places] for row in run]
            else:
                keys = places if kind == "named tuple" else [names[i] for i in places]
                yield columns, [[row[key] for key in keys] for row in run]

    def place(self, names: Sequence[str], *, ordered: bool) -> tuple[Columns, list[int]]:
        """The columns that these fields fill, and the position of the field for each.

        Fields go by name. Those of a named tuple or an Arrow table, which are `ordered`, go by
        position instead if that contradicts none of their names.
        """
        matches = [match_column(str(name), self.columns) for name in names]
        places = {column: i for i, column in enumerate(matches) if column is not None}
        if len(places) < len(matches) - matches.count(None):
            raise ValueError(f"the fields {list(names)} name a column twice")
        if places and len(places) == len(self.columns if self.chose else names):
            columns = tuple(column for column in self.columns if column in places)
            return columns, [places[column] for column in columns]
        same_places = all(self.columns[i : i + 1] == (column,) for column, i in places.items())
        if ordered and len(names) == len(self.columns) and same_places:
            return self.columns, list(range(len(names)))
        raise ValueError(
            f"the fields {list(names)} do not fit the columns {list(self.columns)} "
            f"of table {self.table.name!r}"
        )

    def _by_position(self, width: int) -> Columns:
        if width != len(self.columns):
            raise ValueError(
                f"a row has {width} values for the columns {list(self.columns)} of table "
                f"{self.table.name!r}; name the ones that it fills with columns="
            )
        return self.columns


def is_row(value: object) -> bool:
    is_instance_of_dataclass = dataclasses.is_dataclass(type(value))
    return isinstance(value, tuple | list | Mapping) or is_instance_of_dataclass


def _unkeyed(record: Any) -> Any:
    """The row of a `DBInputFormat`'s `(key, row)`; any other record as it is."""
    is_keyed = type(record) is tuple and len(record) == 2 and isinstance(record[1], Row)
    row = record[1] if is_keyed else record
    return row._as_stored() if isinstance(row, Row) and row._json else row


def _shape(record: Any) -> tuple[str, Any]:
    """A record's kind, and its fields' names or else their number."""
    if isinstance(record, dict | Mapping):
        return "mapping", tuple(record)
    if isinstance(record, tuple | list):
        for attribute in ("_columns", "_fields", "__fields__"):  # ours, Python's and Spark's
            if names := getattr(record, attribute, None):
                return "named tuple", names
        return "tuple", len(record)
    if is_row(record):
        return "dataclass", [field.name for field in dataclasses.fields(record)]
    raise TypeError(f"a row must be a tuple, a mapping or a dataclass, not {type(record).__name__}")
