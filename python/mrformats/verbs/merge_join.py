"""Joins of sources whose files are each sorted by key."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import Any

from .._native import Join, Tally
from ..source.chunks import chunks
from ..source.columns import struct_names
from ..source.fingerprint import digest
from ..source.parted import PartedSource
from ..source.parts import Cursor, Part, discard
from ..source.protocol import Source
from ..source.tables import pa
from ..source.widening import widen
from .runs import open_runs

# Rows are made ahead, since the native join has a position only between two calls.
_ROWS_AHEAD = 256
_ROWS_AHEAD_FOR_EACH_RUN = 8


@dataclass(frozen=True, order=True)
class CompositeInputSplit:
    """The join of each source's file `number`, or of all the files if it is not partitioned."""

    number: int
    length: int
    # Where reading starts, as JSON, in a split from `remaining`.
    resume: str = field(default="null", repr=False)


class MergeJoin(PartedSource):
    """`kind` is the format's class."""

    def __init__(self, kind: type, op: str, sources: Sequence[Source], partitioned: bool) -> None:
        self._kind, self.op, self.parents, self._partitioned = kind, op, sources, partitioned
        runs = [source.runs() for source in sources]
        counts = list(map(len, runs))
        if partitioned and len(set(counts)) > 1:
            raise ValueError(
                f"partitioned=True pairs the sources' files, but they have {counts} of them; "
                "without it, any numbers of files can be joined"
            )
        # For each split, for each source, its sorted runs.
        self.split_runs = [runs]
        if partitioned:
            self.split_runs = [[[run] for run in row] for row in zip(*runs, strict=True)]

    def splits(self) -> list[Any]:
        return [
            CompositeInputSplit(number, sum(run.weight() for runs in sources for run in runs))
            for number, sources in enumerate(self.split_runs)
        ]

    def part(self, split: CompositeInputSplit) -> Part:
        return _JoinPart(split, split.length)

    def records(self, split: CompositeInputSplit) -> Iterable[Any]:
        return self.open(split)

    def fingerprint(self, version: int) -> str:
        return digest(self._kind, self.op, self._partitioned, self.parents, version=version)

    def with_path(self) -> Source:
        raise TypeError("a joined record comes from several files, so it has no one path")

    def schema(self) -> Any:
        if "_schema" not in vars(self):
            self._schema = self.pair_schema()
        return self._schema

    def pair_schema(self) -> Any:
        """Taken from the sources, since a side can be absent from any number of first rows."""
        schemas = [source.pair_schema() for source in self.parents]
        if self.op == "override":
            return widen(*schemas)
        types = [schema.field("value").type for schema in schemas]
        values = pa.struct(zip(struct_names(len(types)), types, strict=True))
        keys = widen(*(schema.remove(1) for schema in schemas))
        return keys.append(pa.field("value", values))


@dataclass(frozen=True)
class _JoinPart(Part):
    split: CompositeInputSplit
    weight: int

    def splits(self) -> list[Any]:
        return [self.split]

    def open(self, source: MergeJoin, position: Any) -> Cursor:
        position = position or json.loads(self.split.resume)
        return _JoinCursor(source.op, source.split_runs[self.split.number], position)

    def after(self, position: Any) -> Sequence[Part]:
        return [replace(self, split=replace(self.split, resume=json.dumps(position)))]


class _JoinCursor(Cursor):
    """Its position holds a state of each run's reader, so a resume seeks as they do."""

    def __init__(self, op: str, sources: list[Sequence[Source]], position: Any) -> None:
        flat = list(chain.from_iterable(sources))
        starts = position["runs"] if position else [(None, 0)] * len(flat)
        with ExitStack() as readers:
            self._runs = open_runs(flat, [(state, skip) for state, skip in starts], readers)
            runs = iter(self._runs)
            join = Join(op, [list(islice(runs, len(source))) for source in sources])
            discard(join, position["rows"] if position else 0)
            self.reader = readers.pop_all()
        # Not an attribute that the generator sets: a dropped cursor must free its files at once.
        self._latest = [(join.position(), Tally(()))]
        size = _ROWS_AHEAD + _ROWS_AHEAD_FOR_EACH_RUN * len(flat)
        self.records = chain.from_iterable(_stretches(join, size, self._latest))

    def position(self) -> Any:
        (places, rows), since = self._latest[0]
        runs = [[state, skip + more] for (state, skip), more in places]
        return {"runs": runs, "rows": rows + since.count}

    def identity(self) -> Any:
        return digest(self._latest[0][1].last)

    @property
    def progress(self) -> float:
        return sum(run.progress for run in self._runs) / max(len(self._runs), 1)

    @property
    def skipped(self) -> int:
        return sum(run.skipped for run in self._runs)


def _stretches(join: Join, size: int, latest: list[Any]) -> Iterator[Tally]:
    """The rows, `size` at a time. `latest` holds the last of these, and the position before it."""
    position = join.position()
    for rows in chunks(join, size):
        latest[0] = position, Tally(rows)
        yield latest[0][1]
        position = join.position()
