"""Cuts a source into key ranges of near equal numbers of rows.

The cuts are keys that the database picked in its own order, and only the database compares them.
Neighbours share a cut (`<=` on one side, `>` on the other) and the outer ranges are open, so every
possible key has exactly one split, whatever its type or collation.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, Literal

from ..generic.fingerprint import digest
from .database import Bound
from .lazy import sa
from .source import Source

_ROWS_IN_DEFAULT_SPLIT = 250_000
_MOST_DEFAULT_SPLITS = 64  # without an index, each split scans the whole table
CELLS = 64  # how finely `shard` can divide a table of few splits
_MOST_ROWS_SORTED = 1_000_000  # for the sake of cells, where each cut may take a sort


@dataclass(frozen=True, order=True)
class DBSplit:
    """The rows with `after < key <= through`, where `None` is no limit.

    `nulls` tells whether rows with a NULL key are here `"too"`, are the `"only"` ones, or are not
    (`"no"`). `length` estimates the number of rows. `number` is its place in the plan.
    """

    number: int = 0
    after: Any = None
    through: Any = None
    nulls: Literal["no", "too", "only"] = "no"
    length: int = field(default=1, compare=False)
    # Where `shard` may cut. They are planned with the rest, so that all shares agree on them.
    inner_cuts: tuple[Any, ...] = field(default=(), compare=False, repr=False)
    unique_keys: bool = field(default=False, compare=False, repr=False)
    # What was read before a resume that could not seek: how many rows, and a digest of the last.
    skip: int = field(default=0, repr=False)
    last_skipped: str = field(default="", repr=False)

    def mark(self, record: Any, count: int) -> dict[str, Any]:
        # Only an integer is sure to come back from JSON, and from the driver, as the same key.
        if self.unique_keys and type(record[0]) is int:
            return {"after": record[0]}
        sought = {"after": self.after} if self.unique_keys and type(self.after) is int else {}
        return {**sought, "skip": self.skip + count, "last": row_digest(record)}

    def resumed(self, mark: dict[str, Any]) -> DBSplit:
        skip = mark.get("skip", 0)
        rest = replace(self, inner_cuts=(), skip=skip, last_skipped=mark.get("last", ""))
        if "after" not in mark:
            return rest
        after = mark["after"]
        ahead = [cut for cut in self.inner_cuts if type(cut) is int and cut > after and not skip]
        return replace(rest, after=after, nulls="no", inner_cuts=tuple(ahead))

    def cell_count(self) -> int:
        return len(self.inner_cuts) + 1

    def cells(self, numbers: range) -> DBSplit:
        after, *inner, through = [self.after, *self.inner_cuts, self.through][
            numbers.start : numbers.stop + 1
        ]
        return replace(
            self,
            after=after,
            through=through,
            nulls="no" if numbers.start else self.nulls,
            length=self.length * len(numbers) // self.cell_count(),
            inner_cuts=tuple(inner),
        )


def row_digest(record: Any) -> str:
    # A list or a dict in the row is left out, since its reader may have changed it.
    key, row = record
    return digest([repr(value) for value in (key, *row) if not isinstance(value, list | dict)])


class Planner:
    """Plans with one query for each cut, which walks the key's index if there is one."""

    def __init__(self, connection: sa.Connection, source: Source) -> None:
        assert source.key is not None
        self.connection = connection
        self.source = source
        self.database = source.database
        self.key = source.database.quote(source.key)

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
            unique_keys=self.source.primary_key == (self.source.key,),
        )
        cells = whole.cell_count()
        ranges = min(ranges, cells)
        for first, end in pairwise(cells * i // ranges for i in range(ranges + 1)):
            splits.append(replace(whole.cells(range(first, end)), number=len(splits)))
        return splits

    def affordable_cells(self, keyed: int) -> int:
        if self.source.primary_key[:1] == (self.source.key,):
            return CELLS
        return 1 if self.source.query else min(CELLS, _MOST_ROWS_SORTED // max(keyed, 1))

    def count(self, sample: str = "") -> tuple[int, int]:
        """The number of rows, and of those whose key is not NULL."""
        query = [f"SELECT COUNT(*), COUNT({self.key}) ", *self.source.rows(sample=sample)]
        rows, keyed = self.database.run(self.connection, *query).one()
        return int(rows), int(keyed)

    def cuts(self, keyed: int, cells: int, splits: int) -> list[Any]:
        """Fewer than `cells` ascending keys.

        Each is sought among the keys above the last, so they ascend under the comparison that the
        splits use even where ORDER BY disagrees with it, as it does for MySQL's ENUM.
        """
        cuts: list[Any] = []
        for start, end in pairwise(keyed * i // cells for i in range(cells)):
            above = [f"{self.key} > ", Bound(cuts[-1])] if cuts else [f"{self.key} IS NOT NULL"]
            query = self.database.nth(self.key, self.source.rows(*above), end - start)
            cut = self.database.run(self.connection, *query).scalar()
            if cut is None or cut in cuts[-1:]:
                break
            cuts.append(cut)
        return cuts
