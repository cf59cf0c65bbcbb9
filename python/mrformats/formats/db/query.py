"""The rows that an input format means, and the queries that read a range of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from .client import Client, Table
from .splits import DBSplit
from .statements import Bound, Statement, trimmed


@dataclass(frozen=True)
class Query:
    """A table, or the `text` of a SELECT, whose columns have been looked up.

    `key` is the column that splits are ranges of. `order` holds the SQL expressions that rows are
    sorted by, so that a split gives the same sequence each time.
    """

    database: Client
    table: Table | None
    text: str | None
    where: str | None
    columns: tuple[str, ...] = ()
    all_columns: tuple[str, ...] = ()
    type_codes: dict[str, int] = field(default_factory=dict)  # the driver's, if they are numbers
    primary_key: tuple[str, ...] = ()
    key: str | None = None
    order: tuple[str, ...] = ()

    def described(self, columns: Sequence[str] | None, split_by: str | None) -> Query:
        """This query with the rest of its fields read from the database."""
        database = self.database
        with database.connect() as connection:
            text, where = (it and trimmed(it, connection.dialect) for it in (self.text, self.where))
            query = replace(self, text=text, where=where)
            result = database.run(connection, "SELECT * ", *query.rows("1 = 0"))
            known = tuple(result.keys())
            codes = [column[1] for column in result.cursor.description]
            result.close()
            if len(set(known)) < len(known):
                raise ValueError(f"the query's columns need distinct names, not {known}")
            primary = database.primary_key(connection, self.table) if self.table else []
            keys = tuple(dict.fromkeys([*known, *primary]))  # MySQL's may be invisible.
            key = split_by if split_by is not None else next(iter(primary), None)
            if self.table and not database.enforces_primary_key(connection, self.table):
                primary = []
            query = replace(
                query,
                columns=tuple(find_column(name, known) for name in columns or known),
                all_columns=known,
                type_codes={n: c for n, c in zip(known, codes, strict=True) if type(c) is int},
                primary_key=tuple(primary),
                key=None if key is None else find_column(key, keys),
            )
            if query.key is None:
                return query
        first = database.quote(query.key)
        if query.key_may_be_null:
            first = database.nulls_first(first)
        ties = [database.quote(name) for name in primary if name != query.key]
        ties = ties if primary else database.tie_breakers(query.columns)
        return replace(query, order=(first, *ties))

    @property
    def key_may_be_null(self) -> bool:
        return self.key not in self.primary_key or self.database.allows_null_primary_key

    def rows(self, *condition: str | Bound, sample: str = "") -> Statement:
        """The FROM and WHERE clauses."""
        relation = self.table.sql if self.table else f"({self.text}) mrformats_query"
        where = f"({self.where})" if self.where else "1 = 1"
        return [f"FROM {relation}{sample} WHERE {where} AND (", *(condition or ["1 = 1"]), ")"]

    def select(self, split: DBSplit, selected: str | None = None) -> Statement:
        """The query for a split's rows: the columns, or the `selected` expressions."""
        whole = self.columns == self.all_columns and not (self.where or self.key or selected)
        if self.text and whole:
            return [self.text]  # in a subquery, some databases ignore its ORDER BY
        selected = selected or self.database.quote_all(self.columns)
        order = f" ORDER BY {', '.join(self.order)}" if self.order else ""
        return [f"SELECT {selected} ", *self.rows(*self.condition(split)), order]

    def condition(self, split: DBSplit) -> Statement:
        if self.key is None:
            return []
        key = self.database.quote(self.key)
        if split.nulls == "only":
            return [f"{key} IS NULL"]
        limits: list[str | Bound] = []
        if split.after is not None:
            limits += [" AND ", f"{key} > ", Bound(split.after)]
        if split.through is not None:
            limits += [" AND ", f"{key} <= ", Bound(split.through)]
        if not self.key_may_be_null:
            return limits[1:]
        if split.nulls == "too":
            return [*limits[1:], f" OR {key} IS NULL"] if limits else []
        return limits[1:] or [f"{key} IS NOT NULL"]


def match_column(name: str, known: Sequence[str]) -> str | None:
    """The column of this name, or else the only one that differs from it just in case."""
    if name in known:
        return name
    alike = [column for column in known if column.lower() == name.lower()]
    return alike[0] if len(alike) == 1 else None


def find_column(name: str, known: Sequence[str]) -> str:
    if (column := match_column(name, known)) is None:
        raise ValueError(f"there is no column {name!r} among {list(known)}")
    return column


def column_names(columns: Sequence[str] | None) -> tuple[str, ...] | None:
    """A format's `columns` option, checked."""
    if columns is None:
        return None
    names = tuple(columns)
    if isinstance(columns, str) or not all(isinstance(name, str) for name in names):
        raise TypeError(f"columns must be a list of names, not {columns!r}")
    if not names or len(set(names)) < len(names):
        raise ValueError(f"columns must name at least one column, each once, not {columns!r}")
    return names
