"""What a generic reader's `state_dict()` holds, and the checks on one that comes back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

VERSION = 1

# The `(index, count)` of each `shard` call that led to a share, outermost first.
Share = tuple[tuple[int, int], ...]


class State(NamedTuple):
    origin: str  # the fingerprint of the format that was sharded
    share: Share
    part: int
    position: Any

    def to_dict(self) -> dict[str, Any]:
        return {"version": VERSION, **self._asdict(), "share": [list(s) for s in self.share]}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any], origin: str) -> State:
        if not isinstance(saved, Mapping):
            raise TypeError(f"expected a reader's state_dict(), not {type(saved).__name__}")
        try:
            version = saved["version"]
            share = tuple((int(index), int(count)) for index, count in saved["share"])
            state = cls(saved["origin"], share, int(saved["part"]), saved["position"])
        except (KeyError, TypeError, ValueError):
            raise ValueError("the state is damaged, or is from another kind of format") from None
        if version != VERSION:
            raise ValueError(f"the state has version {version!r}: upgrade mrformats to read it")
        if state.origin != origin:
            raise ValueError("the state is from other files or options, or the files have changed")
        return state


def describe(share: Share) -> str:
    return " within ".join(f"share {i} of {n}" for i, n in reversed(share)) or "the whole input"


def check_complete(shares: Sequence[Share], whole: Share) -> None:
    """Raises unless the sorted `shares` make up `whole`, each record once."""
    depth = len(whole)
    if not shares:
        raise ValueError(f"the state of {describe(whole)} is missing")
    if strays := [share for share in shares if share[:depth] != whole]:
        raise ValueError(f"a state is from {describe(strays[0])}, not from {describe(whole)}")
    if shares[0] == whole:
        if len(shares) > 1:
            raise ValueError(f"{describe(whole)} is repeated among the states")
        return
    counts = sorted({share[depth][1] for share in shares})
    if len(counts) > 1:
        raise ValueError(f"the states mix shares of {counts[0]} with shares of {counts[1]}")
    found = {step: list(group) for step, group in groupby(shares, lambda share: share[depth])}
    for index in range(counts[0]):
        step = (index, counts[0])
        check_complete(found.get(step, []), (*whole, step))
