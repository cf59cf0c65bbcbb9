"""One worker's way through one epoch."""

from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any

from .._native import Handover, Tally
from ..source.parts import discard
from ..source.protocol import RecordReader
from ..source.state import state_or_none

# How many records lie between two saved states of the reader.
_STRETCH = 1024


class Items(Handover):
    """A dataset's iterator: the records or batches of `open_reader()`, through `transform`.

    It starts `skip` records after the reader's state `place`. A worker that ends before the others
    must stay ended after a resume, yet the dataset's state has by then returned to the start. So
    this has a state too, which `StatefulDataLoader` saves.
    """

    def __init__(
        self,
        open_reader: Callable[[], RecordReader],
        batch_size: int | None,
        transform: Callable[[Any], Any] | None,
        start: Mapping[str, Any],
    ) -> None:
        self._open_reader, self._batch_size, self._transform = open_reader, batch_size, transform
        self.epoch: int = start["epoch"]
        self.is_started = self.is_over = False
        self._open(start["place"], start.get("skip", 0))

    def _open(self, place: Any, skip: int) -> None:
        reader = self._open_reader()
        if place is not None:
            reader.load_state_dict(place)
        discard(reader, skip)
        # The reader, its state before this stretch, and the items since: read, and handed over.
        self._at: tuple[RecordReader, Any, Tally | None, Any] = reader, None, None, None

    def position(self) -> tuple[Any, int]:
        """The `place` and `skip` after the last item handed over."""
        found: tuple[Any, int] = self._in_turn(self._position)
        return found

    def _position(self) -> tuple[Any, int]:
        reader, before, read, handed = self._at
        if read is None or read.count == handed.count:
            return reader.state_dict(), 0
        return before, handed.count  # An item is in the transform.

    def _advance(self) -> bool:
        self.is_started = True
        reader, _, read, handed = self._at
        if self._failure is None and read is not None:
            if read.count > handed.count:
                raise RuntimeError("the transform raised StopIteration")
            self.is_over |= read.count == 0
        elif self._failure and not isinstance(self._failure, Exception):
            self._open(*self._position())  # Ctrl-C: the item that it stopped comes again.
            reader = self._at[0]
        self._failure = None
        if self.is_over:
            reader.close()
            return False
        size = self._batch_size
        items: Iterator[Any] = islice(reader.batches(size), 1) if size else islice(reader, _STRETCH)
        read = handed = Tally(items)
        before = None
        if self._transform is not None:
            before, handed = state_or_none(reader), Tally(map(self._transform, read))
        self._at, self._records = (reader, before, read, handed), handed
        return True

    def state_dict(self) -> dict[str, Any]:
        return {"ended_epoch": self.epoch if self.is_over else None}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if state["ended_epoch"] is not None and state["ended_epoch"] >= self.epoch:
            self.is_over = True
