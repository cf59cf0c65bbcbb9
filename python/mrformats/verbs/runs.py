"""The sorted files of a join. Those that would not fit in memory while open wait on disk."""

import pickle
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import chain
from typing import Any, BinaryIO
lazy import tempfile

from .._native import Tally
from ..errors import CorruptInputError
from ..source.chunks import chunked
from ..source.files import FileSource
from ..source.parts import discard
from ..source.protocol import Source
from ..source.sending import dumps
from ..source.state import resumed, state_or_none

OPEN_BYTES = 112 << 20
# Any other reader is reckoned at this, which also bounds its open files and connections.
_OTHER_READER_BYTES = 2 << 20
_SPILLED_CHUNK_BYTES = 16 << 10

# A state of a run's reader, and how many records after it the run stands.
Mark = tuple[Any, int]


def open_runs(sources: Sequence[Source], starts: Sequence[Mark], stack: ExitStack) -> list[Run]:
    runs, room, spill = [], OPEN_BYTES, None
    for source, start in zip(sources, starts, strict=True):
        room -= source.files.reader_bytes if isinstance(source, FileSource) else _OTHER_READER_BYTES
        if room >= 0:
            runs.append(Run(source, start, stack))
        else:
            spill = spill or stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            runs.append(_SpilledRun(source, start, spill))
    return runs


class Run:
    """One sorted file, as the native join sees it."""

    def __init__(self, source: Source, start: Mark, stack: ExitStack) -> None:
        self._source, self.start = source, start
        self.reader = stack.enter_context(resumed(source, start[0]))
        discard(self.reader, start[1])
        self.records: Iterator[Any] = self.reader

    def mark(self) -> Mark | None:
        state = state_or_none(self.reader)
        return (state, 0) if state else None

    @property
    def progress(self) -> float:
        return self.reader.progress

    @property
    def skipped(self) -> int:
        return self.reader.skipped

    def unsorted(self, previous: object, key: object) -> CorruptInputError:
        locate = getattr(self._reader_at_last_record(), "_location", None)
        path, offset = (locate and locate()) or (None, None)
        where = f"{path}, at byte {offset}" if path else f"{self._source.splits()[0]!r:.200}"
        return CorruptInputError(
            f"{where}: a join needs each file sorted by key, but {key!r:.80} follows "
            f"{previous!r:.80} (text is ordered by code point, as by `LC_ALL=C sort`)",
            path,
            offset,
        )

    def _reader_at_last_record(self) -> Any:
        return self.reader


class _SpilledRun(Run):
    """Read to its end at once, into `spill`: chunks of records, each with the state before it."""

    def __init__(self, source: Source, start: Mark, spill: BinaryIO) -> None:
        self._source, self.start = source, start
        first, mark = spill.seek(0, 2), start
        with ExitStack() as stack:
            run = Run(source, start, stack)  # Not kept: even a closed reader holds its last batch.
            for chunk in chunked(run.reader, _SPILLED_CHUNK_BYTES):
                spill.write(dumps((mark, chunk)))
                mark = run.mark() or (mark[0], mark[1] + len(chunk))
            self._skipped = run.skipped
        self._span = first, spill.tell()
        # Not attributes that the generator sets: a dropped run must free its file at once.
        self._latest: list[Any] = [start, Tally(()), first]
        self.records = chain.from_iterable(_unspilled(spill, self._span[1], self._latest))

    def mark(self) -> Mark:
        (state, skip), since, _ = self._latest
        return state, skip + since.count

    @property
    def progress(self) -> float:
        first, end = self._span
        return float(self._latest[2] - first) / (end - first) if end > first else 1.0

    @property
    def skipped(self) -> int:
        return self._skipped

    def _reader_at_last_record(self) -> Any:
        return Run(self._source, self.mark(), ExitStack()).reader


def _unspilled(spill: BinaryIO, end: int, latest: list[Any]) -> Iterator[Tally]:
    while latest[2] < end:
        spill.seek(latest[2])
        mark, chunk = pickle.load(spill)
        latest[:] = mark, Tally(chunk), spill.tell()
        yield latest[1]
