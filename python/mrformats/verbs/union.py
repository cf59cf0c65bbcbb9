"""Several sources in turn, each keeping its own speed, shares and resumes."""

import pickle
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, islice, pairwise
from typing import Any

from ..source import row_tables
from ..source.batch import Batch
from ..source.fingerprint import digest
from ..source.parted import PartedSource
from ..source.parts import Cursor, Part, PartialSplit, SplitPart, discard
from ..source.protocol import KEY_VALUE, RecordReader, Source
from ..source.sending import dumps
from ..source.state import resumed
from ..source.tables import inferred_schema
from ..source.widening import widen
from .mapping import Mapper
from .steps import Steps, StepsCursor
from .with_path import with_path

Input = tuple[Source, Mapper | Steps | None]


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
class FirstRecord:
    """As a split, the first record of `source`, or for `map_batches` its first batch."""

    source: Source


class Union(PartedSource):
    """The records of each `(source, mapper)` in turn. `kind` is the format's class."""

    def __init__(self, kind: type, inputs: Iterable[Input], has_paths: bool = False) -> None:
        self._kind, self._has_paths = kind, has_paths
        self._inputs: Any = list(inputs)

    @cached_property
    def _passes_through(self) -> bool:
        """Whether the inputs' own columns are this source's."""
        is_mapped = any(mapper for _, mapper in self._inputs)
        return not is_mapped and len({source.columns for source, _ in self._inputs}) == 1

    @cached_property
    def columns(self) -> tuple[str, ...]:  # type: ignore[override]
        own = ("path", *KEY_VALUE) if self._has_paths else KEY_VALUE
        return self._inputs[0][0].columns if self._passes_through else own

    @property
    def parents(self) -> Sequence[Source]:  # type: ignore[override]
        return [source for source, _ in self._inputs]

    def is_tracked(self) -> bool:
        # A mapper can consult anything, such as a table that has changed since the last run.
        return not any(mapper for _, mapper in self._inputs) and super().is_tracked()

    def _over(self, inputs: Iterable[Input]) -> Union:
        return Union(self._kind, inputs, self._has_paths)

    def parts(self) -> Sequence[Part]:
        return [_InputPart(number, *entry) for number, entry in enumerate(self._inputs)]

    def splits(self) -> list[Any]:
        return [split for part in self.parts() for split in part.splits()]

    def records(self, split: TaggedInputSplit) -> Iterable[Any]:
        source, mapper = self._inputs[split.input]
        if isinstance(split.split, FirstRecord):
            return StepsCursor(split.split.source.reader(), mapper.as_steps(), most_inputs=1)
        reader: RecordReader = source.open(split.split)
        return StepsCursor(reader, mapper.as_steps()) if mapper else reader

    def open(self, split: Any) -> RecordReader:
        if isinstance(split, PartialSplit) or self._inputs[split.input][1]:
            return super().open(split)
        reader: RecordReader = self._inputs[split.input][0].open(split.split)
        return reader

    def fingerprint(self, version: int) -> str:
        return digest(self._kind, list(self._inputs), False, version=version)

    def with_path(self) -> Source:
        """Each record is led by the path of the record that it was mapped from."""
        inputs = ((with_path(source), m and m.with_path()) for source, m in self._inputs)
        return Union(self._kind, inputs, has_paths=True)

    def runs(self) -> Sequence[Source]:
        return [self._over([(run, m)]) for source, m in self._inputs for run in source.runs()]

    def for_tasks(self, keys: bool = True) -> Source:
        _ = self.columns  # Worked out now, so that a task unpacks only its own input.
        other = copy(self)
        # A schema of other columns than the inputs' is found by reading, so it needs their files.
        slim = ((source.for_tasks(keys), None) for source in self.parents)
        other._inputs = _Packed(slim if self._passes_through else self._inputs)
        return other

    def cut(self, count: int) -> list[Sequence[Any]]:
        """Each input is cut by itself, which gives fewer splits than shares of the whole would."""
        if count < len(self._inputs):
            return super().cut(count)
        edges = list(accumulate((max(source.weight(), 1) for source in self.parents), initial=0))
        spare = count - len(self._inputs)
        return [
            [TaggedInputSplit(number, split) for split in splits]
            for number, (source, (low, high)) in enumerate(
                zip(self.parents, pairwise(edges), strict=True)
            )
            for splits in source.cut(1 + spare * high // edges[-1] - spare * low // edges[-1])
        ]

    def schema(self) -> Any:
        if self._inputs and "_schema" not in vars(self):
            schemas = map(self._schema_of, self._inputs)
            if self.has_rows:
                self._schema = row_tables.widened(schemas, self.columns)
            else:
                self._schema = widen(*schemas)
        return super().schema()

    def _schema_of(self, entry: Input) -> Any:
        if self._passes_through:
            return entry[0].schema()
        return inferred_schema(self._over([entry]).reader(), self.columns)

    def pair_schema(self) -> Any:
        if self._passes_through:
            return widen(*(source.pair_schema() for source, _ in self._inputs))
        return super().pair_schema()

    def batch_of(self, records: list[Any]) -> Batch:
        # A table's columns are its row's, which only its own source can lay out.
        if self._passes_through and not self.has_rows:
            first: Source = self._inputs[0][0]
            return first.batch_of(records)
        return super().batch_of(records)

    def arrow(self, split: Any) -> Iterator[Any]:
        if not self._passes_through:
            return super().arrow(split)
        schema, batches = self.schema(), self._inputs[split.input][0].arrow(split.split)
        if self.has_rows:
            return (row_tables.conformed(batch, schema, self.columns) for batch in batches)
        return (batch if batch.schema == schema else batch.cast(schema) for batch in batches)


class _Packed:
    """Inputs that are unpickled only when they are used, since there may be thousands."""

    def __init__(self, inputs: Iterable[Input]) -> None:
        self._inputs: list[Any] = list(inputs)

    def __getstate__(self) -> dict[str, Any]:
        packed = [it if isinstance(it, bytes) else dumps(it) for it in self._inputs]
        return {"_inputs": packed}

    def __getitem__(self, number: int) -> Any:
        if isinstance(self._inputs[number], bytes):
            self._inputs[number] = pickle.loads(self._inputs[number])
        return self._inputs[number]


@dataclass(frozen=True)
class _InputPart(Part):
    """The records of `source`, which is all or some of input `number`, through `mapper`."""

    number: int
    source: Source
    mapper: Mapper | Steps | None

    @cached_property
    def weight(self) -> int:  # type: ignore[override]
        return self.source.weight()

    def splits(self) -> list[Any]:
        return [TaggedInputSplit(self.number, split) for split in self.source.splits()]

    def open(self, source: Source, position: Any) -> Cursor:
        if self.mapper:
            reader = resumed(self.source, position and position["state"])
            return StepsCursor(reader, self.mapper.as_steps(), **position or {})
        return _DirectCursor(resumed(self.source, position), self.source.columns == source.columns)

    def _rest(self, state: Any) -> _InputPart:
        return replace(self, source=self.source.remaining([state]))

    def after(self, position: Any) -> Sequence[Part]:
        if not self.mapper:
            return [self._rest(position)]
        with resumed(self.source, position["state"]) as reader:
            inputs = self.mapper.as_steps().inputs(reader)
            discard(inputs, position["inputs"])
            rest, given = self._rest(reader.state_dict()), position["outputs"]
            if not given:
                return [rest]
            # The record that was half mapped becomes a part by itself.
            outputs = sum(1 for _ in self.mapper.as_steps().chain(islice(inputs, 1), reader))
            split = TaggedInputSplit(self.number, FirstRecord(rest.source))
            half = [SplitPart(split, 1, given, outputs)] if given < outputs else []
            return [*half, self._rest(reader.state_dict())]

    def count(self, source: Source) -> int:
        return super().count(source) if self.mapper else self.source.count()

    def row_tables(self, source: Source) -> list[Any]:
        if self.mapper:
            return [table for split in self.splits() for table in source.tables(split)]
        return [self.source.table()]

    def cell_count(self, wanted: int) -> int:
        return min(wanted, max(self.weight, 1))

    def cells(self, numbers: range, count: int) -> Sequence[Part]:
        parts = (replace(self, source=self.source.shard(number, count)) for number in numbers)
        return [part for part in parts if part.source.splits()]

    def with_path(self) -> Part:
        mapper = self.mapper and self.mapper.with_path()
        return _InputPart(self.number, with_path(self.source), mapper)


class _DirectCursor(Cursor):
    def __init__(self, reader: RecordReader, has_our_columns: bool) -> None:
        self.records = self.reader = reader
        if has_our_columns:
            self.batch = lambda size: next(reader.batches(size), None)

    def position(self) -> Any:
        return self.reader.state_dict()

    def identity(self) -> Any:
        return self.reader._identity()
