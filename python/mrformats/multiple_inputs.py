"""Several formats read as one, each through its own mapper."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from typing import Any

from .generic.delegation import FormatPart, MappedSplit, Mapper, TaggedInputSplit
from .generic.fingerprint import SCHEMA_ATTRIBUTE, digest
from .generic.parts import Part
from .generic.reader import split_reader
from .input import Batch, InputFormat, RecordReader


class MultipleInputs(InputFormat):
    """The records of each `(format, mapper)` in turn: Hadoop's `DelegatingInputFormat`.

    `mapper(key, value)` yields any number of records; a mapper of `None` passes them on.
    """

    def __init__(
        self, inputs: Iterable[tuple[InputFormat, Callable[..., Iterable[Any]] | None]]
    ) -> None:
        if isinstance(inputs, InputFormat):
            raise TypeError("MultipleInputs takes a list of (format, mapper) pairs")
        self._inputs: list[tuple[InputFormat, Mapper | None]] = []
        self._has_paths = False
        for entry in inputs:
            match entry:
                case (InputFormat() as fmt, None):
                    self._inputs.append((fmt, None))
                case (InputFormat() as fmt, mapper) if callable(mapper):
                    self._inputs.append((fmt, Mapper(mapper)))
                case _:
                    raise TypeError(f"expected (format, mapper or None), not {entry!r:.200}")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._inputs!r}){'.with_path()' * self._has_paths}"

    def get_splits(self) -> list[Any]:
        return [split for part in self._input_parts() for split in part.splits()]

    def create_record_reader(self, split: TaggedInputSplit) -> RecordReader:
        fmt, mapper = self._inputs[split.input]
        reader = fmt._open_split(split.split)
        return split_reader(self, split, MappedSplit(reader, mapper)) if mapper else reader

    def count(self) -> int:
        if self._is_customised():
            return super().count()
        return sum(part.count(self) for part in self._input_parts())

    def with_path(self) -> InputFormat:
        """Each record is led by the path of the record that it was mapped from."""
        if self._has_paths or self._is_customised():
            return self if self._has_paths else super().with_path()
        other = self._over((fmt.with_path(), m and m.with_path()) for fmt, m in self._inputs)
        other._has_paths = True
        return other

    def _over(self, inputs: Iterable[tuple[InputFormat, Mapper | None]]) -> MultipleInputs:
        other = copy(self)
        other._inputs = list(inputs)
        vars(other).pop(SCHEMA_ATTRIBUTE, None)
        return other

    def _is_customised(self) -> bool:
        """Whether a subclass has its own splits or records, which delegating would bypass."""
        own = (type(self).get_splits, type(self).create_record_reader)
        return own != (MultipleInputs.get_splits, MultipleInputs.create_record_reader)

    def _input_parts(self) -> list[FormatPart]:
        return [FormatPart(number, *entry) for number, entry in enumerate(self._inputs)]

    def _parts(self) -> Sequence[Part]:
        return super()._parts() if self._is_customised() else self._input_parts()

    def _by_file(self) -> Sequence[InputFormat]:
        if self._is_customised():
            return super()._by_file()
        return [self._over([(file, m)]) for fmt, m in self._inputs for file in fmt._by_file()]

    def _passes_through(self) -> bool:
        """Whether the inputs' own columns are this format's."""
        if self._is_customised() or any(mapper for _, mapper in self._inputs):
            return False
        return len({fmt._columns() for fmt, _ in self._inputs}) == 1

    def _columns(self) -> tuple[str, ...]:
        if self._passes_through():
            return self._inputs[0][0]._columns()
        return ("path", "key", "value") if self._has_paths else ("key", "value")

    def _arrow_schema(self) -> Any:
        from .generic.arrow import infer_schema, remembered, widen

        if self._is_customised() or not self._inputs:
            return super()._arrow_schema()

        def schema_of(entry: tuple[InputFormat, Mapper | None]) -> Any:
            if self._passes_through():
                return entry[0]._arrow_schema()
            return infer_schema(self._over([entry]), self._columns())

        return remembered(self, lambda: widen(*map(schema_of, self._inputs)))

    def _pair_schema(self) -> Any:
        from .generic.arrow import widen

        if self._passes_through():
            return widen(*(fmt._pair_schema() for fmt in self._inner_formats()))
        return super()._pair_schema()

    def _batch_of(self, records: list[Any]) -> Batch:
        # A table's columns are its row's, which only its own format can lay out.
        if self._passes_through():
            return self._inputs[0][0]._batch_of(records)
        return super()._batch_of(records)

    def _split_arrow(self, split: Any) -> Iterator[Any]:
        from .generic.arrow import record_batches

        schema = self._arrow_schema()
        if not self._passes_through():
            return record_batches(self._open_split(split), schema)
        batches = self._inputs[split.input][0]._split_arrow(split.split)
        return (batch if batch.schema == schema else batch.cast(schema) for batch in batches)

    def _fingerprint(self) -> str:
        return digest(type(self), self._inputs, self._is_customised() and self.get_splits())

    def _inner_formats(self) -> Sequence[InputFormat]:
        return [fmt for fmt, _ in self._inputs]

    def _tracks_changes(self) -> bool:
        # A mapper can consult anything, such as a table that has changed since the last run.
        return not any(mapper for _, mapper in self._inputs) and super()._tracks_changes()

    def _split_weight(self, split: TaggedInputSplit) -> int:
        return self._inputs[split.input][0]._split_weight(split.split)
