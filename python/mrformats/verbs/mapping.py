"""A user's mapper, and a cursor over what it makes of a reader's records."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from inspect import isgeneratorfunction
from typing import Any

lazy import cloudpickle

from .._native import FlatMap
from ..source.parts import Cursor, discard
from ..source.protocol import RecordReader
from ..source.state import state_or_none


@dataclass(frozen=True)
class Mapper:
    """A user's function, which pickles even if it is a lambda or was typed into a notebook."""

    function: Callable[..., Iterable[Any]]
    keeps_path: bool = False

    def __repr__(self) -> str:
        return getattr(self.function, "__qualname__", type(self.function).__name__)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle_mapper, (cloudpickle.dumps(self.function), self.keeps_path)

    def with_path(self) -> Mapper:
        return replace(self, keeps_path=True)

    @property
    def call(self) -> Callable[..., Iterable[Any]]:
        if self.keeps_path:
            return self._call_with_path
        return self.function if isgeneratorfunction(self.function) else self._checked_call

    def _checked_call(self, *record: Any) -> Iterable[Any]:
        outputs = self.function(*record)
        is_pair = type(outputs) is tuple and any(isinstance(o, str | bytes | int) for o in outputs)
        if is_pair or isinstance(outputs, str | bytes):
            raise TypeError(
                f"a mapper yields records, or returns a list of them, not {outputs!r:.80}"
            )
        return outputs

    def _call_with_path(self, path: str, *record: Any) -> Iterator[Any]:
        return ((path, *output) for output in self._checked_call(*record))


def _unpickle_mapper(function: bytes, keeps_path: bool) -> Mapper:
    return Mapper(pickle.loads(function), keeps_path)


class MappedCursor(Cursor):
    """After `state` come `inputs` whole records, then one that has given `outputs` so far.

    So a resume calls the mapper again for one record only: the one that it stopped in.
    """

    def __init__(
        self,
        reader: RecordReader,
        mapper: Mapper,
        state: Any = None,
        inputs: int = 0,
        outputs: int = 0,
    ) -> None:
        self.reader = reader
        discard(reader, inputs)
        save = partial(state_or_none, reader)
        self.records = self._mapped = FlatMap(reader, mapper.call, save, state, inputs, outputs)

    def __iter__(self) -> Iterator[Any]:
        return self.records

    def position(self) -> Any:
        return dict(zip(("state", "inputs", "outputs"), self._mapped.position(), strict=True))
