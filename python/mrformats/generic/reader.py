"""The reader that walks a selection's parts."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, partial
from itertools import accumulate, chain
from threading import RLock
from typing import TYPE_CHECKING, Any, NoReturn

from ..input import Batch, InputFormat, RecordReader
from .batch import checked_size, chunks
from .parts import CountingCursor, Cursor, PartialSplit, SplitPart
from .state import State, describe

if TYPE_CHECKING:
    from .selection import Selection


class PartsReader(RecordReader):
    """Opens one part at a time, so its state is a part's number and a position in that part."""

    def __init__(self, selection: Selection, cursor: Cursor | None = None) -> None:
        self._selection = selection
        self._part = 0
        self._position: Any = None  # within the part, while it has no cursor
        self._cursor = cursor
        self._skipped = 0  # by the cursors that are closed
        self._started = False
        self._stop: BaseException | None = None  # why no more records may be read
        self._lock = RLock()
        self._next: Callable[[], Any] = iter(()).__next__

    def __next__(self) -> Any:
        step = self._next
        try:
            return step()
        except StopIteration:
            return self._first_of_next_part(step)
        except BaseException as error:
            self._halt(error)
            raise

    def _first_of_next_part(self, spent: Callable[[], Any]) -> Any:
        with self._lock:
            while self._next is not spent or self._advance():
                spent = self._next
                try:
                    return spent()
                except StopIteration:
                    continue
                except BaseException as error:
                    self._halt(error)
                    raise
        raise StopIteration

    def _advance(self) -> bool:
        """Moves to a part that may have records, or returns False at the end."""
        if self._stop:
            raise self._stop
        parts = self._selection.parts
        if self._started and self._cursor:
            self._release()
            self._part, self._position = self._part + 1, None
        self._started = True
        if self._part == len(parts):
            return False
        if not self._cursor:
            self._cursor = parts[self._part].open(self._selection.source, self._position)
        self._next = self._cursor.records.__next__
        return True

    def _release(self) -> None:
        if cursor := self._cursor:
            self._position = cursor.position()
            self._skipped, self._cursor = self.skipped, None
            self._next = iter(()).__next__
            cursor.close()

    def _halt(self, cause: BaseException) -> None:
        """A generator that has raised looks finished, and to go on would lose its other records."""
        if not self._stop:
            self._stop = cause
            self._next = partial(_raise, cause)

    def close(self) -> None:
        with self._lock:
            self._release()
            if self._part < len(self._selection.parts):
                self._halt(ValueError("the reader is closed"))

    @property
    def skipped(self) -> int:
        return self._skipped + (self._cursor.skipped if self._cursor else 0)

    @property
    def progress(self) -> float:
        edges = self._edges
        if self._part == len(edges) - 1:
            return 1.0
        start, end = edges[self._part : self._part + 2]
        return (start + (end - start) * (self._cursor.progress if self._cursor else 0)) / edges[-1]

    @cached_property
    def _edges(self) -> list[int]:
        return [0, *accumulate(max(part.weight, 1) for part in self._selection.parts)]

    def batches(self, batch_size: int | None = None) -> Iterator[Batch]:
        return self._batches(batch_size, checked_size(batch_size))

    def _batches(self, exact: int | None, size: int) -> Iterator[Batch]:
        source = self._selection.source
        while True:
            records: list[Any] = []
            if batch := self._bulk(exact):
                if exact in (None, len(batch)):
                    yield batch
                    continue
                records = list(batch)
            for chunk in chunks(chain(records, self), size):
                yield source._batch_of(chunk)
                if len(chunk) == size:
                    break
            else:
                return

    def _bulk(self, size: int | None) -> Batch | None:
        """The next batch, for as long as the parts make their own."""
        with self._lock:
            if self._stop:
                raise self._stop
            if not (self._started and self._cursor):
                self._advance()
            while self._cursor and self._cursor.has_batches:
                try:
                    if batch := self._cursor.batch(size):
                        return batch
                except BaseException as error:
                    self._halt(error)
                    raise
                self._advance()
        return None

    def state_dict(self) -> dict[str, Any]:
        position = self._cursor.position() if self._cursor else self._position
        return State(self._selection.origin, self._selection.share, self._part, position).to_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if self._started or self._stop:
            raise ValueError("load_state_dict needs a fresh reader, and this one has been used")
        saved, share = self._selection.parse(state), self._selection.share
        if saved.share != share:
            raise ValueError(f"the state is from {describe(saved.share)}, not {describe(share)}")
        self._selection.check_part(saved)
        self._release()
        self._part, self._position = saved.part, saved.position


def _raise(error: BaseException) -> NoReturn:
    raise error


def split_reader(
    fmt: InputFormat, split: Any, records: Iterable[Any] | None = None
) -> RecordReader:
    """A reader around `fmt._split_records(split)`, or around `records` if they are open already."""
    from .selection import Selection

    cursor = None if records is None else CountingCursor(records, 0, None)
    return PartsReader(Selection(fmt, [SplitPart.of(split, 1)], history=split), cursor)


def open_split(fmt: InputFormat, split: Any) -> RecordReader:
    if isinstance(split, PartialSplit):
        return split_reader(fmt, split)
    records = fmt.create_record_reader(split)
    return records if isinstance(records, RecordReader) else split_reader(fmt, split, records)
