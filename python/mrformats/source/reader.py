"""The reader that walks a source's parts."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import accumulate, chain, islice
from typing import Any, Protocol

from .._native import Handover
from .batch import Batch, JoinedBatch, checked_size
from .parts import Cursor
from .protocol import RecordReader
from .state import Origin, Share, check_part, describe


class Openable(Protocol):
    """What a reader needs of a `Part`."""

    @property
    def weight(self) -> int: ...

    def open(self, source: Any, position: Any) -> Cursor: ...


class PartsReader(Handover, RecordReader):
    """Opens one part at a time, so its state is a part's number and a position in that part.

    After an `Exception` it raises the same again. After Ctrl-C it goes on from its state.
    """

    def __init__(
        self,
        origin: Origin,
        parts: Sequence[Openable],
        share: Share = (),
        opened: Cursor | None = None,
    ) -> None:
        self._origin, self._parts, self._share = origin, parts, share
        # A part's number, and a position in it or its cursor. One value, so it changes at once.
        self._at: tuple[int, Any] = (0, opened)
        self._records = None if opened is None else opened.records
        self._skipped = 0  # by the cursors that are closed
        self._is_used = False

    @property
    def _cursor(self) -> Cursor | None:
        return self._at[1] if isinstance(self._at[1], Cursor) else None

    def _place(self) -> tuple[int, Any]:
        """The part and the position after the last record handed over."""
        part, at = self._held or self._at
        if not isinstance(at, Cursor):
            return part, at
        try:
            return part, at.position()
        except ValueError as stateless:  # A pipe has no state, which matters only if one is needed.
            return part, stateless

    def _move(self, part: int, position: Any) -> None:
        cursor, skipped = self._cursor, self.skipped
        self._records = None
        self._at, self._skipped = (part, position), skipped
        if cursor:
            cursor.close()

    def _advance(self) -> bool:
        """Opens a part that may have records, or returns False at the end."""
        self._is_used = True
        if isinstance(self._failure, Exception):
            raise self._failure
        if self._failure:
            self._move(*self._place())
            self._failure = None
        elif self._cursor:
            self._move(self._at[0] + 1, None)
        part, position = self._at
        if part == len(self._parts):
            return False
        cursor = self._parts[part].open(self._origin.source, _usable(position))
        self._at, self._records = (part, cursor), cursor.records
        return True

    def close(self) -> None:
        self._in_turn(self._close)

    def _close(self) -> None:
        self._move(*self._place())
        if self._at[0] < len(self._parts) and not isinstance(self._failure, Exception):
            self._failure = ValueError("the reader is closed")

    @property
    def skipped(self) -> int:
        return self._skipped + getattr(self._cursor, "skipped", 0)

    @property
    def progress(self) -> float:
        part, edges = self._at[0], self._edges
        if part == len(self._parts):
            return 1.0
        start, end = edges[part : part + 2]
        return (start + (end - start) * getattr(self._cursor, "progress", 0.0)) / edges[-1]

    @cached_property
    def _edges(self) -> list[int]:
        return [0, *accumulate(max(part.weight, 1) for part in self._parts)]

    def batches(self, batch_size: int | None = None) -> Iterator[Batch]:
        assemble = partial(self._next_batch, batch_size, checked_size(batch_size))
        return iter(partial(self._hand_over, assemble), None)

    def _next_batch(self, asked: int | None, size: int) -> Batch | None:
        self._held = self._place()
        pieces: list[Batch] = []
        records: list[Any] = []
        # The whole records before a fault come first, if the fault was the input's.
        try:
            while (self._records or self._advance()) and self._cursor and self._cursor.batch:
                if not (batch := self._cursor.batch(asked and size)):
                    self._records = None
                    continue
                pieces.append(batch)
                if not (size := size - len(batch) if asked else 0):
                    break
        except Exception as error:
            if not pieces:
                raise
            self._records, self._failure, size = None, error, 0
        try:
            records.extend(islice(self, size))
        except Exception as error:
            if not (pieces or records) or error is not self._failure:
                raise
        return self._joined(pieces, records) if pieces or records else None

    def _joined(self, pieces: list[Batch], records: list[Any]) -> Batch:
        source = self._origin.source
        if source.has_rows and pieces:
            rest = [source.batch_of(records)] if records else []
            return JoinedBatch(pieces + rest, source.columns, source.schema)
        if len(pieces) == 1 and not records:
            return pieces[0]
        return source.batch_of([*chain(*pieces), *records])

    def _location(self) -> tuple[str | None, int | None]:
        return self._cursor.location() if self._cursor else (None, None)

    def _identity(self) -> Any:
        return self._cursor and self._cursor.identity()

    def state_dict(self) -> dict[str, Any]:
        part, position = self._in_turn(self._place)
        return self._origin.save(self._share, part, _usable(position))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if self._is_used or self._failure or (self._cursor and self._cursor.position()):
            raise ValueError("load_state_dict needs a fresh reader, and this one has been used")
        saved, share = self._origin.parse(state), self._share
        if saved.share != share:
            raise ValueError(f"the state is from {describe(saved.share)}, not {describe(share)}")
        check_part(saved, len(self._parts))
        self._move(saved.part, saved.position)


def _usable(position: Any) -> Any:
    if isinstance(position, ValueError):
        raise position
    return position
