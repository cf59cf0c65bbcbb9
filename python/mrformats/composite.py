"""Joins of sorted inputs."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from . import _native
from .errors import CorruptInputError
from .generic.fingerprint import digest
from .generic.parts import Cursor, Part, discard
from .generic.reader import PartsReader
from .generic.selection import Selection
from .input import InputFormat, RecordReader

_OPS = ("inner", "outer", "override")


@dataclass(frozen=True, order=True)
class CompositeInputSplit:
    """The join of each source's file `number`, or of all the files if it is not partitioned."""

    number: int
    length: int
    # Where reading starts, as JSON, in a split from `remaining`.
    resume: str = field(default="null", repr=False)


class CompositeInputFormat(InputFormat):
    """A streaming join of formats whose files are each sorted by key.

    `"inner"` and `"outer"` give `(key, (value, ...))`, with `None` for an absent side and the
    cross product of repeated keys. `"override"` gives the records of the last source that has
    each key. All the files of a source are merged; `partitioned=True` instead pairs the i-th
    files, one split each. A file out of order raises `CorruptInputError`.
    """

    def __init__(
        self,
        op: Literal["inner", "outer", "override"],
        *formats: InputFormat,
        partitioned: bool = False,
    ) -> None:
        if op not in _OPS:
            raise ValueError(f"op must be one of {_OPS}, not {op!r}")
        if not formats:
            raise ValueError("a join needs at least one format")
        for fmt in formats:
            if not isinstance(fmt, InputFormat):
                raise TypeError(f"a join takes input formats, not {type(fmt).__name__}")
        self._op, self._formats, self._partitioned = op, formats, partitioned
        files = [fmt._by_file() for fmt in formats]
        counts = [len(source) for source in files]
        if partitioned and len(set(counts)) > 1:
            raise ValueError(
                f"partitioned=True pairs the sources' files, but they have {counts} of them; "
                "without it, any numbers of files can be joined"
            )
        # For each split, for each source, its sorted runs.
        self._runs = [files]
        if partitioned:
            self._runs = [[[file] for file in row] for row in zip(*files, strict=True)]
        self._splits = [
            CompositeInputSplit(number, sum(run._weight() for runs in sources for run in runs))
            for number, sources in enumerate(self._runs)
        ]

    def __repr__(self) -> str:
        sources = ", ".join(map(repr, self._formats))
        options = ", partitioned=True" if self._partitioned else ""
        return f"{type(self).__name__}({self._op!r}, {sources}{options})"

    def get_splits(self) -> list[Any]:
        return list(self._splits)

    def create_record_reader(self, split: CompositeInputSplit) -> RecordReader:
        return PartsReader(Selection(self, [_JoinPart(split, split.length)], history=split))

    def with_path(self) -> InputFormat:
        raise TypeError("a joined record comes from several files, so it has no one path")

    def _is_customised(self) -> bool:
        return type(self).create_record_reader is not CompositeInputFormat.create_record_reader

    def _parts(self) -> Sequence[Part]:
        if self._is_customised():
            return super()._parts()
        return [_JoinPart(split, split.length) for split in self.get_splits()]

    def _arrow_schema(self) -> Any:
        from .generic.arrow import remembered

        if self._is_customised():
            return super()._arrow_schema()
        return remembered(self, self._joined_schema)

    def _pair_schema(self) -> Any:
        return self._arrow_schema()

    def _joined_schema(self) -> Any:
        """Taken from the sources, since a side can be absent from any number of first rows."""
        from .generic.arrow import pa, struct_names, widen

        schemas = [fmt._pair_schema() for fmt in self._formats]
        if self._op == "override":
            return widen(*schemas)
        types = [schema.field("value").type for schema in schemas]
        values = pa.struct(zip(struct_names(len(types)), types, strict=True))
        keys = widen(*(schema.remove(1) for schema in schemas))
        return keys.append(pa.field("value", values))

    def _fingerprint(self) -> str:
        return digest(type(self), self._op, self._partitioned, self._formats)

    def _inner_formats(self) -> Sequence[InputFormat]:
        return self._formats


@dataclass(frozen=True)
class _JoinPart(Part):
    split: CompositeInputSplit
    weight: int

    def splits(self) -> list[Any]:
        return [self.split]

    def open(self, source: Any, position: Any) -> Cursor:
        position = position or json.loads(self.split.resume)
        return _JoinCursor(source._op, source._runs[self.split.number], position)

    def after(self, position: Any) -> Sequence[Part]:
        return [replace(self, split=replace(self.split, resume=json.dumps(position)))]


class _JoinCursor(Cursor):
    """Its position holds a state of each run's reader, so a resume seeks as they do."""

    def __init__(self, op: str, sources: list[list[InputFormat]], position: Any) -> None:
        count = sum(map(len, sources))
        places = iter(position["runs"] if position else [(None, 0)] * count)
        with ExitStack() as readers:
            runs = [[_Run(fmt, readers, *next(places)) for fmt in files] for files in sources]
            self.records = self._join = _native.Join(op, runs)
            discard(self.records, position["rows"] if position else 0)
            self._readers = readers.pop_all()
        self._runs = [run for source in runs for run in source]

    def position(self) -> Any:
        places, rows = self._join.position()
        runs = [[state, skip + more] for (state, skip), more in places]
        return {"runs": runs, "rows": rows}

    @property
    def progress(self) -> float:
        return sum(run.records.progress for run in self._runs) / max(len(self._runs), 1)

    @property
    def skipped(self) -> int:
        return sum(run.records.skipped for run in self._runs)

    def close(self) -> None:
        self._readers.close()


class _Run:
    """One sorted file, as the native join sees it."""

    def __init__(self, fmt: InputFormat, readers: ExitStack, state: Any, skip: int) -> None:
        self._format = fmt
        self.records = readers.enter_context(iter(fmt))
        if state:
            self.records.load_state_dict(state)
        discard(self.records, skip)
        self.start = (state, skip)

    def mark(self) -> tuple[Any, int] | None:
        """Like `start`: a state, and how many records after it the reader is."""
        try:
            return self.records.state_dict(), 0
        except ValueError:  # a pipe has no state
            return None

    def unsorted(self, previous: object, key: object) -> CorruptInputError:
        locate = getattr(self.records, "_location", None)
        path, offset = (locate and locate()) or (None, None)
        where = repr(self._format) if path is None else f"{path}, at byte {offset}"
        return CorruptInputError(
            f"{where}: a join needs each file sorted by key, but {key!r:.80} follows "
            f"{previous!r:.80} (text is ordered by code point, as by `LC_ALL=C sort`)",
            path,
            offset,
        )
