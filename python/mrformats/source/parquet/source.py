"""The source behind `ParquetInputFormat`, and behind its shares."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from os import PathLike
from typing import Any, cast

from ..._native import FileSplit
from ...errors import InputError
from ...options.names import hint
from ..fingerprint import digest
from ..fitting import MisfitError, fitted
from ..parted import PartedSource, Selection
from ..parts import Part
from ..protocol import Source
from ..row_tables import has_paths, path_name
from ..state import Origin, Share
from ..tables import pa
from ..widening import widen
from .batch import ArrowBatch
from .decoder import Decoder, Skipped, cut_at_groups, raising
from .index import ParquetIndex, counts_of, spans_of
from .parts import FilePart, RowSplit
from .survey import cores, footers, in_order

# The part, its file's footer, and the rows that it has of one row group.
_Task = tuple[FilePart, Any, range]


class OverFileParts(PartedSource):
    """What the whole and a selection do alike, and better than by reading records."""

    decoder: Decoder

    @abstractmethod
    def row_schema(self) -> Any:
        """One that holds the rows of every file, without their paths."""

    def _file_parts(self) -> Any:
        return self.parts()

    def _selection(self, origin: Origin, parts: Sequence[Part], share: Share = ()) -> Selection:
        return _ParquetSelection(origin, parts, share)

    def count(self) -> int:
        parts = self._file_parts()
        return sum(counts_of(self.decoder, parts, spans_of(self.decoder, parts)))

    def index(self, path: str | PathLike[str] | None) -> ParquetIndex:
        return ParquetIndex(self, path)

    def runs(self) -> Sequence[Source]:
        return [self.select([part], ("run", number)) for number, part in enumerate(self.parts())]

    def arrow_stream(self) -> Any:
        return pa.RecordBatchReader.from_batches(self.schema(), self._streamed(self._file_parts()))

    def _streamed(self, parts: Iterable[FilePart]) -> Iterator[Any]:
        skipped = Skipped()
        for part in parts:
            yield from self._in_arrow(self.decoder.read(part.split, part.rows_of, skipped))

    def _in_arrow(self, batches: Iterable[ArrowBatch]) -> Iterator[Any]:
        fit = partial(fitted, schema=self.row_schema())
        return (piece.record_batch() for batch in batches for piece in raising(batch, fit))

    def table(self) -> Any:
        decoder, parts, schema = self.decoder, self._file_parts(), self.schema()
        if decoder.skips_records or decoder.skips_files:
            return pa.Table.from_batches(self._streamed(parts), schema)
        tasks, threads = list(self._tasks(parts)), cores(decoder)
        # pyarrow's threads share out a row group's columns, but their number is not ours to set.
        by_column = decoder.threads is None and len(tasks) < 2 * threads

        def read(task: _Task) -> list[Any]:
            part, footer, rows = task
            with decoder.open(part.split, footer) as file:
                batches = decoder.batches(file, part.split, rows, Skipped(), True, by_column)
                return list(self._in_arrow(batches))

        groups = in_order(read, tasks, max(min(threads, len(tasks)), 1))
        return pa.Table.from_batches([batch for group in groups for batch in group], schema)

    def _tasks(self, parts: Sequence[FilePart]) -> Iterator[_Task]:
        for part, file in footers(self.decoder, parts):
            if file:
                for _, rows in cut_at_groups(file.edges, part.rows_of(file)):
                    yield part, file.footer, rows


class ParquetSource(OverFileParts):
    """Its parts are whole files, so that planning reads no footer and a pass reads each once."""

    def __init__(self, decoder: Decoder) -> None:
        self.decoder, self.columns = decoder, decoder.columns
        self._fields: Any = decoder.schema  # once known; or the error that finding it gave

    def splits(self) -> list[Any]:
        return self.decoder.files.splits()

    def parts(self) -> Sequence[FilePart]:
        return self._parts

    @cached_property
    def _parts(self) -> list[FilePart]:
        files, planned = self.decoder.files, list[list[FileSplit]]()
        for split in self.splits():
            if not split.start:
                planned.append([])
            planned[-1].append(split)
        wholes = files.cutting([False] * len(files.listing())).splits()
        pairs = zip(wholes, planned, strict=True)
        return [FilePart(self.decoder, whole, splits, whole.length) for whole, splits in pairs]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_parts"}

    def part(self, split: Any) -> FilePart:
        if isinstance(split, RowSplit):
            return FilePart(self.decoder, split.split, [split.split], split.length, split.rows)
        if not isinstance(split, FileSplit):
            raise TypeError(f"expected a FileSplit, not {type(split).__name__}")
        return FilePart(self.decoder, split, [split], split.length)

    def records(self, split: Any) -> Iterable[Any]:
        return self.open(split)

    def fingerprint(self, version: int) -> str:
        it = self.decoder
        fields = it.schema and [
            (field.name, str(field.type), field.nullable) for field in it.schema
        ]
        options = it.names, fields, it.adds_partitions, it.skips_records, it.columns
        return digest(it.files.fingerprint(), options, version=version)

    def is_tracked(self) -> bool:
        return True

    def with_path(self) -> Source:
        other = ParquetSource(replace(self.decoder, columns=("path", "offset", "row")))
        other._fields = self._fields
        return other

    def for_tasks(self, keys: bool = True) -> Source:
        with suppress(TypeError, InputError):  # A task that makes no Arrow can do without.
            self.row_schema()
        other = copy(self)
        other.decoder = replace(self.decoder, files=self.decoder.files.for_tasks(keys))
        return other

    def arrow(self, split: Any) -> Iterator[Any]:
        return self._streamed([self.part(split)])

    def schema(self) -> Any:
        fields = self.row_schema()
        if has_paths(self.columns):
            return fields.insert(0, pa.field(path_name(fields.names), pa.string()))
        return fields

    def row_schema(self) -> Any:
        if self._fields is None:
            try:
                self._fields = self._widest_schema()
            except (TypeError, InputError) as error:
                self._fields = error
        if isinstance(self._fields, Exception):
            raise copy(self._fields)
        return self._fields

    def _widest_schema(self) -> Any:
        schema = None
        for part, file in footers(self.decoder, self.parts()):
            if file:
                own = self.decoder.own_schema(file, part.split)
                try:
                    schema = own if schema is None else widen(schema, own)
                except MisfitError as error:
                    cause = f"{file.path} differs from the files before it in {error}"
                    raise TypeError(f"{cause}; pass schema= or columns=") from None
        fields = {field.name: field for field in schema or ()}
        return pa.schema([fields.get(it, (it, pa.null())) for it in self.decoder.names or fields])

    def check_names(self) -> None:
        """Raises if no file has one of the chosen fields. The first footer usually settles it."""
        unknown, known = list(self.decoder.names or ()), dict[str, Any]()
        for some in (self.parts()[:1], self.parts()[1:]):
            for part, file in footers(self.decoder, some if unknown else []):
                if file:
                    known |= dict.fromkeys(file.schema.names) | self.decoder.partitions(part.split)
                    own = self.decoder.own_schema(file, part.split).names
                    if not (unknown := [name for name in unknown if name not in own]):
                        return
        if unknown and known:
            raise ValueError(no_column(self.parts()[0].split.path, unknown[0], list(known)))


def no_column(where: str, name: str, known: list[str]) -> str:
    return f"{where} has no column {name!r}{hint(name, known, {})}; it has {known!r:.300}"


class _ParquetSelection(OverFileParts, Selection):
    def __init__(self, origin: Origin, parts: Sequence[Part], share: Share = ()) -> None:
        super().__init__(origin, parts, share)
        self._over = cast(OverFileParts, self.whole)
        self.decoder = self._over.decoder

    def row_schema(self) -> Any:
        return self._over.row_schema()
