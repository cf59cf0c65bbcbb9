"""A user's mapper in `MultipleInputs`."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from inspect import isgeneratorfunction
from typing import Any

from ..source.sending import dumps
from .steps import Step, Steps


@dataclass(frozen=True)
class Mapper:
    """A user's function, which pickles even if it is a lambda or was typed into a notebook."""

    function: Callable[..., Iterable[Any]]
    keeps_path: bool = False

    def __repr__(self) -> str:
        return getattr(self.function, "__qualname__", type(self.function).__name__)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle_mapper, (dumps(self.function), self.keeps_path)

    def as_steps(self) -> Steps:
        return Steps((Step("mapper", self.call),))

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
