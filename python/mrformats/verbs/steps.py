"""A chain of per-record verbs, and a cursor over what it makes of a reader's records."""

import pickle
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

from .._native import Chain
from ..source.parts import Cursor, discard
from ..source.protocol import RecordReader
from ..source.sending import dumps
from ..source.state import state_or_none

# How many records lie between two saved states: the most that a resume reads again.
_STATE_INTERVAL = 4096


class Step(NamedTuple):
    verb: str  # as the core's `Chain` names it
    function: Callable[..., Any] | None
    arguments: tuple[Any, ...] = ()


@dataclass(frozen=True)
class Steps:
    """It pickles even if its functions are lambdas or were typed into a notebook."""

    steps: tuple[Step, ...]
    batch_size: int | None = None  # set where the first step takes batches
    keeps_path: bool = False

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (dumps(self.steps), self.batch_size, self.keeps_path)

    def as_steps(self) -> Steps:
        return self

    def with_path(self) -> Steps:
        if self.batch_size:
            raise TypeError("a batch can span files: call with_path() before map_batches()")
        return replace(self, keeps_path=True)

    def are_all(self, *verbs: str) -> bool:
        return all(step.verb in verbs for step in self.steps)

    def inputs(self, reader: RecordReader) -> Iterator[Any]:
        return reader.batches(self.batch_size) if self.batch_size else reader

    def chain(self, inputs: Any, reader: Any = None, position: Any = (None, 0, 0)) -> Chain:
        interval = 1 if self.batch_size else _STATE_INTERVAL
        return Chain(inputs, self.steps, _Host(reader), interval, self.keeps_path, position)


def _unpickle(steps: bytes, batch_size: int | None, keeps_path: bool) -> Steps:
    return Steps(pickle.loads(steps), batch_size, keeps_path)


class _Host(NamedTuple):
    """What the core's `Chain` asks about its input, which may have no `reader`."""

    reader: Any

    def save(self) -> Any:
        return self.reader and state_or_none(self.reader)

    def identity(self) -> Any:
        return self.reader._identity()

    def location(self) -> Any:
        return _location(self.reader)

    def explain(self, error: BaseException) -> None:
        add_place(self.reader, error)


def _location(reader: Any) -> Any:
    return reader._location() if hasattr(reader, "_location") else (None, None)


def add_place(reader: Any, error: BaseException) -> None:
    """Notes where the last record of `reader` is, if that is known."""
    path, offset = _location(reader)
    if isinstance(error, Exception) and path is not None:
        place = path if offset is None else f"{path}, offset {offset}"
        error.add_note(f"at the record from {place}")


class StepsCursor(Cursor):
    """After `state` come `inputs` whole records, then one that has given `outputs` so far.

    So a resume calls the functions again for one record only: the one that it stopped in.
    """

    def __init__(
        self,
        reader: RecordReader,
        steps: Steps,
        state: Any = None,
        inputs: int = 0,
        outputs: int = 0,
        most_inputs: int | None = None,
    ) -> None:
        self.reader, records = reader, steps.inputs(reader)
        discard(records, inputs)
        records = records if most_inputs is None else islice(records, most_inputs)
        self.records = self._chain = steps.chain(records, reader, (state, inputs, outputs))

    def __iter__(self) -> Iterator[Any]:
        return self.records

    def position(self) -> Any:
        return dict(zip(("state", "inputs", "outputs"), self._chain.position(), strict=True))

    def identity(self) -> Any:
        return self._chain.identity()
