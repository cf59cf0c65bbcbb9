"""Cuts a query's rows into key ranges of near equal numbers of rows.

The cuts are keys that the database picked in its own order, and only the database compares them.
Neighbours share a cut (`<=` on one side, `>` on the other) and the outer ranges are open, so every
possible key has exactly one split, whatever its type or collation.
"""

from dataclasses import replace
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import pairwise
from typing import Any
from uuid import UUID

from .lazy import sa
from .query import Query
from .splits import DBSplit
from .statements import Bound

_ROWS_IN_DEFAULT_SPLIT = 250_000
_MOST_DEFAULT_SPLITS = 64  # without an index, each split scans the whole table
CELLS = 64  # how finely `shard` can divide a table of few splits
_MOST_ROWS_SORTED = 1_000_000  # for the sake of cells, where each cut may take a sort
# The values that every driver can send back.
_CUT_TYPES = (int, float, Decimal, str, bytes, bytearray, date, time, timedelta, UUID)


class Planner:
    """Plans with one query for each cut, which walks the key's index if there is one."""

    def __init__(self, connection: sa.Connection, query: Query) -> None:
        assert query.key is not None
        self.connection = connection
        self.query = query
        self.database = query.database
        self.key = query.database.quote(query.key)

    def plan(self, wanted: int | None) -> list[DBSplit]:
        rows, keyed = self.count()
        wanted = wanted or min(_MOST_DEFAULT_SPLITS, -(-rows // _ROWS_IN_DEFAULT_SPLIT))
        nulls = rows - keyed
        splits = []
        if wanted > 1 and keyed and nulls * min(wanted, rows) * 2 >= rows:  # half a split or more
            splits.append(DBSplit(nulls="only", length=nulls))
        ranges = max(1, wanted - len(splits))
        cells = min(keyed, ranges * max(1, self.affordable_cells(keyed) // ranges))
        whole = DBSplit(
            nulls="no" if splits else "too",
            length=keyed,
            inner_cuts=tuple(self.cuts(keyed, cells, ranges) if cells > 1 else ()),
            unique_keys=self.query.primary_key == (self.query.key,),
        )
        cells = whole.cell_count()
        ranges = min(ranges, cells)
        for first, end in pairwise(cells * i // ranges for i in range(ranges + 1)):
            splits.append(replace(whole.cells(range(first, end)), number=len(splits)))
        return splits

    def affordable_cells(self, keyed: int) -> int:
        if self.query.primary_key[:1] == (self.query.key,):
            return CELLS
        return 1 if self.query.text else min(CELLS, _MOST_ROWS_SORTED // max(keyed, 1))

    def count(self, sample: str = "") -> tuple[int, int]:
        """The number of rows, and of those whose key is not NULL."""
        sql = [f"SELECT COUNT(*), COUNT({self.key}) ", *self.query.rows(sample=sample)]
        rows, keyed = self.database.run(self.connection, *sql).one()
        return int(rows), int(keyed)

    def cuts(self, keyed: int, cells: int, splits: int) -> list[Any]:
        """Fewer than `cells` ascending keys.

        Each is sought among the keys above the last, so they ascend under the comparison that the
        splits use even where ORDER BY disagrees with it, as it does for MySQL's ENUM.
        """
        if not self.database.can_cut(self.query.type_codes.get(str(self.query.key))):
            return []
        cuts: list[Any] = []
        for start, end in pairwise(keyed * i // cells for i in range(cells)):
            above = [f"{self.key} > ", Bound(cuts[-1])] if cuts else [f"{self.key} IS NOT NULL"]
            sql = self.database.nth(self.key, self.query.rows(*above), end - start)
            cut = self.database.run(self.connection, *sql).scalar()
            if not isinstance(cut, _CUT_TYPES) or cut in cuts[-1:]:
                break
            if cuts and not self._ascends(cuts[-1], cut):
                break
            cuts.append(cut)
        return cuts

    def _ascends(self, last: Any, cut: Any) -> bool:
        """A driver may not send back the key that it read, and then ranges could overlap."""
        if type(last) is type(cut) is int:
            return last < cut
        overlap = self.query.rows(f"{self.key} <= ", Bound(last), f" AND {self.key} > ", Bound(cut))
        return not self.database.run(self.connection, "SELECT COUNT(*) ", *overlap).scalar()
