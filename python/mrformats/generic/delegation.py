"""A whole format as a part of another, keeping its own speed, shares and resumes."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from inspect import isgeneratorfunction
from typing import Any

from ..input import Batch, InputFormat, RecordReader
from .parts import Cursor, Part, SplitPart, discard

# How many records lie between two saved states of a mapped input: the most a resume reads again.
_MARK_INTERVAL = 4096


@dataclass(frozen=True, order=True)
class TaggedInputSplit:
    """A `split` of the format that is number `input` in a `MultipleInputs`."""

    input: int
    split: Any

    @property
    def path(self) -> Any:
        return self.split.path

    @property
    def length(self) -> Any:
        return self.split.length


@dataclass(frozen=True)
class Mapper:
    """A user's function, which pickles even if it is a lambda or was typed into a notebook."""

    function: Callable[..., Iterable[Any]]
    keeps_path: bool = False

    def __repr__(self) -> str:
        return getattr(self.function, "__qualname__", type(self.function).__name__)

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        return _unpickle_mapper, (cloudpickle.dumps(self.function), self.keeps_path)

    def with_path(self) -> Mapper:
        return replace(self, keeps_path=True)

    @property
    def call(self) -> Callable[..., Iterable[Any]]:
        return self._call_with_path if self.keeps_path else self._plain_call

    @property
    def _plain_call(self) -> Callable[..., Iterable[Any]]:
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


@dataclass(frozen=True)
class FormatPart(Part):
    """The records of `format`, which is all or some of input `number`, through `mapper`."""

    number: int
    format: InputFormat
    mapper: Mapper | None

    @cached_property
    def weight(self) -> int:  # type: ignore[override]
        return self.format._weight()

    def splits(self) -> list[Any]:
        return [TaggedInputSplit(self.number, split) for split in self.format.get_splits()]

    def open(self, source: InputFormat, position: Any) -> Cursor:
        if self.mapper:
            place = _Place(**position or {})
            return MappedCursor(self._reader(place.state), self.mapper, place)
        columns = self.format._columns()
        return _DirectCursor(self._reader(position), columns == source._columns())

    def _reader(self, state: Any) -> RecordReader:
        reader = iter(self.format)
        if state:
            reader.load_state_dict(state)
        return reader

    def _rest(self, state: Any) -> FormatPart:
        return replace(self, format=self.format.remaining([state]))

    def after(self, position: Any) -> Sequence[Part]:
        if not self.mapper:
            return [self._rest(position)]
        place = _Place(**position)
        with self._reader(place.state) as reader:
            discard(reader, place.inputs)
            rest = self._rest(reader.state_dict())
            if not place.outputs:
                return [rest]
            # The record that was half mapped becomes a part by itself.
            outputs = sum(1 for _ in self.mapper.call(*next(reader)))
            split = next(split for split in rest.splits() if rest._has_records(split))
            half = [SplitPart(split, 1, place.outputs, outputs)] if place.outputs < outputs else []
            return [*half, self._rest(reader.state_dict())]

    def _has_records(self, split: TaggedInputSplit) -> bool:
        with self.format._open_split(split.split) as reader:
            return any(True for _ in reader)

    def count(self, source: InputFormat) -> int:
        return super().count(source) if self.mapper else self.format.count()

    def cell_count(self, wanted: int) -> int:
        return min(wanted, max(self.weight, 1))

    def cells(self, numbers: range, count: int) -> Sequence[Part]:
        parts = (replace(self, format=self.format.shard(number, count)) for number in numbers)
        return [part for part in parts if part.format.get_splits()]

    def with_path(self) -> Part:
        mapper = self.mapper and self.mapper.with_path()
        return FormatPart(self.number, self.format.with_path(), mapper)


class _DirectCursor(Cursor):
    def __init__(self, reader: RecordReader, has_batches: bool) -> None:
        self.records = self.reader = reader
        self.has_batches = has_batches

    def position(self) -> Any:
        return self.reader.state_dict()

    def batch(self, size: int | None) -> Batch | None:
        return next(self.reader.batches(size), None)


@dataclass
class _Place:
    """After `state` come `inputs` whole records, then one that has given `outputs` so far."""

    state: Any = None
    inputs: int = 0
    outputs: int = 0


class MappedCursor(Cursor):
    """A resume calls the mapper again for one record only: the one that it stopped in."""

    def __init__(self, reader: RecordReader, mapper: Mapper, place: _Place) -> None:
        self.reader, self._place = reader, place
        discard(reader, place.inputs)
        self.records = _map(reader, mapper.call, place)

    def position(self) -> Any:
        return dict(vars(self._place))


def _map(reader: RecordReader, mapper: Callable[..., Any], place: _Place) -> Iterator[Any]:
    handed = place.outputs
    for record in reader:
        for output in mapper(*record):
            if handed:
                handed -= 1
                continue
            place.outputs += 1
            yield output
        place.inputs += 1
        place.outputs = handed = 0
        if place.inputs == _MARK_INTERVAL:
            with suppress(ValueError):  # a pipe has no state
                place.state, place.inputs = reader.state_dict(), 0


class MappedSplit:
    """One split's mapped records, with its reader's `progress`, `skipped` and `close`."""

    def __init__(self, reader: RecordReader, mapper: Mapper) -> None:
        self._reader, self._mapper = reader, mapper.call

    def __iter__(self) -> Iterator[Any]:
        return (output for record in self._reader for output in self._mapper(*record))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._reader, name)
