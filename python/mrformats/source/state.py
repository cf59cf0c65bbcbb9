"""What a parted source's `state_dict()` holds, and the checks on one that comes back."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from .fingerprint import VERSION, digest
from .protocol import RecordReader, Source

# The `(index, count)` of each `shard` call that led to a share, outermost first.
Share = tuple[tuple[int, int], ...]

FOREIGN = (
    "the state is from other files or options, or the files have changed "
    "(a format of your own can define fingerprint() to say what counts)"
)


class State(NamedTuple):
    origin: str
    share: Share
    part: int
    position: Any


class Origin:
    """The records that states belong to: those of `source` that `history` tells from the rest."""

    def __init__(self, source: Source, history: Any = None) -> None:
        self.source, self.history = source, history
        self._digests: dict[int, str] = {}

    def digest(self, version: int) -> str:
        if version not in self._digests:
            self._digests[version] = digest(self.source, self.history, version=version)
        return self._digests[version]

    def save(self, share: Share, part: int, position: Any) -> dict[str, Any]:
        state = State(self.digest(VERSION), share, part, position)
        return {"version": VERSION, **state._asdict(), "share": [list(step) for step in share]}

    def parse(self, saved: Mapping[str, Any]) -> State:
        if not isinstance(saved, Mapping):
            raise TypeError(f"expected a reader's state_dict(), not {type(saved).__name__}")
        try:
            version = saved["version"]
            share = tuple((int(index), int(count)) for index, count in saved["share"])
            state = State(saved["origin"], share, int(saved["part"]), saved["position"])
        except KeyError, TypeError, ValueError:
            raise ValueError("the state is damaged, or is from another kind of format") from None
        if state.origin != self.digest(checked_version(version)):
            raise ValueError(FOREIGN)
        return state


def checked_version(version: Any) -> int:
    if version not in range(1, VERSION + 1):
        raise ValueError(f"the state has version {version!r}: upgrade mrformats to read it")
    return int(version)


def check_part(state: State, parts: int) -> None:
    if not 0 <= state.part <= parts:
        raise ValueError("the state is damaged: it points outside the input")


def state_or_none(reader: RecordReader) -> dict[str, Any] | None:
    try:
        return reader.state_dict()
    except ValueError:  # a pipe has no state
        return None


def resumed(source: Source, state: Mapping[str, Any] | None) -> RecordReader:
    reader = source.reader()
    if state:
        reader.load_state_dict(state)
    return reader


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
