"""A range of keys."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from ...source.fingerprint import digest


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
