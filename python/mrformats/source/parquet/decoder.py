"""Row groups as the rows that the options ask for."""

import warnings
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..._native import Files, FileSplit
from ...errors import CorruptInputError, DecodeError
from ..fitting import READING, MisfitError, family, fitted
from ..kinds import holds
from ..tables import pa
from .batch import ArrowBatch, constant
from .fields import Steps, column_at, find
from .file import ParquetFile


class Skipped:
    """What one pass has dropped."""

    def __init__(self, warns: bool = True) -> None:
        self.count, self._warns = 0, warns

    def record(self, error: DecodeError) -> None:
        if self._warns and not self.count:
            warnings.warn(f"skipping bad records, first in {error}", stacklevel=1)
        self.count += 1

    def file(self, error: CorruptInputError | DecodeError) -> None:
        if self._warns:
            warnings.warn(f"skipping the rest of a bad file, {error}", stacklevel=1)


@dataclass(frozen=True)
class Decoder:
    """`names` are the fields to give, and `schema` is the user's, with just those fields."""

    files: Files
    names: tuple[str, ...] | None
    schema: Any
    adds_partitions: bool
    skips_records: bool
    skips_files: bool
    threads: int | None
    columns: tuple[str, ...] = ("offset", "row")

    def open(self, split: FileSplit, footer: Any = None) -> ParquetFile:
        zoneless = {it.name for it in self.schema or () if holds(it.type, _is_wall_clock)}
        return ParquetFile(self.files, split, footer, zoneless)

    def partitions(self, split: FileSplit) -> dict[str, str | None]:
        return dict(self.files.partitions_of(split)) if self.adds_partitions else {}

    def own_schema(self, file: ParquetFile, split: FileSplit) -> Any:
        """The file's fields and its partitions, or as many of `names` as it has."""
        fields = {field.name: field for field in file.schema}
        for name in self.partitions(split):
            fields.setdefault(name, pa.field(name, pa.string()))
        for name in self.names or ():
            if name not in fields and (found := find(file.schema, name)):
                fields[name] = found[1]
        return pa.schema([fields[name] for name in self.names or fields if name in fields])

    def may_drop_rows(self, file: ParquetFile, split: FileSplit) -> bool:
        """Whether only decoding the rows can tell how many records they give."""
        is_typed = self.schema is not None and self.schema != self.own_schema(file, split)
        return is_typed or self.skips_records or self.skips_files

    def read(
        self, split: FileSplit, rows_of: Callable[[ParquetFile], range], skipped: Skipped
    ) -> Generator[ArrowBatch]:
        """Some rows of the split's file, which is opened when the first are asked for."""
        try:
            with self.open(split) as file:
                yield from self.batches(file, split, rows_of(file), skipped)
        except (CorruptInputError, DecodeError) as error:
            if not self.skips_files:
                raise
            skipped.file(error)

    def batches(
        self,
        file: ParquetFile,
        split: FileSplit,
        rows: range,
        skipped: Skipped,
        is_kept: bool = False,
        use_threads: bool = False,
    ) -> Iterator[ArrowBatch]:
        """No batch is empty, and none spans two row groups."""
        own, partitions = self.own_schema(file, split), self.partitions(split)
        stored: dict[str, Steps] = {name: (name,) for name in file.schema.names}
        for name in own.names:
            if name not in stored and name not in partitions and (way := find(file.schema, name)):
                stored[name] = way[0]
        chosen = None if self.names is None else {stored[it] for it in self.names if it in stored}
        fields = {field.name: field for field in own}
        schema = pa.schema([fields.get(it, (it, pa.null())) for it in self.names or fields])
        for group, _ in cut_at_groups(file.edges, rows):
            end = file.edges[group]
            for found in file.read(group, chosen, is_kept, use_threads):
                start, end = end, end + len(found)
                if end <= rows.start:
                    continue
                if found.schema != schema:
                    found = _completed(found, schema, stored, partitions)
                batch = ArrowBatch(self.columns, file.path, range(start, end), found)
                yield from self._good(batch.between(rows.start, rows.stop), skipped)
                if end >= rows.stop:
                    return

    def _good(self, batch: ArrowBatch, skipped: Skipped) -> Iterator[ArrowBatch]:
        typed = partial(fitted, schema=self.schema, rules=READING)
        if not self.skips_records:
            yield from [batch] if self.schema is None else raising(batch, typed)
            return
        good = []
        for valid in _sifted(batch, _validated):
            pieces: Iterable[ArrowBatch | DecodeError] = [valid]
            if self.schema is not None and isinstance(valid, ArrowBatch):
                pieces = _sifted(valid, typed)
            for piece in pieces:
                if isinstance(piece, DecodeError):
                    skipped.record(piece)
                else:
                    good.append(piece)
        if len(good) > 1:
            offsets = [offset for piece in good for offset in piece.offsets]
            good = [batch.holding(offsets, pa.concat_batches([piece.rows for piece in good]))]
        yield from good


def _is_wall_clock(kind: Any) -> bool:
    return family(kind) in ("date", "timestamp")


def _validated(rows: Any) -> Any:
    """pyarrow does not check that text is UTF-8."""
    try:
        pa.concat_batches([rows]).validate(full=True)  # A copy has no values but its own.
    except pa.ArrowInvalid as error:
        raise MisfitError(str(error)) from None
    return rows


def cut_at_groups(edges: list[int], rows: range) -> Iterator[tuple[int, range]]:
    """The number of each row group that holds some of `rows`, and those rows."""
    stop = min(bisect_left(edges, rows.stop), len(edges) - 1)
    for group in range(bisect_right(edges, rows.start) - 1, stop):
        if own := range(max(edges[group], rows.start), min(edges[group + 1], rows.stop)):
            yield group, own


def raising(batch: ArrowBatch, convert: Callable[[Any], Any]) -> Iterator[ArrowBatch]:
    """The converted rows, up to the first that does not fit."""
    for piece in _sifted(batch, convert):
        if isinstance(piece, DecodeError):
            raise piece
        yield piece


def _sifted(batch: ArrowBatch, convert: Callable[[Any], Any]) -> Iterator[ArrowBatch | DecodeError]:
    """Arrow converts all or nothing, so the bad rows are found by halving."""
    outcome: ArrowBatch | DecodeError
    try:
        outcome = batch.holding(batch.offsets, convert(batch.rows))
    except MisfitError as error:
        outcome = batch.bad_record(error)
    if isinstance(outcome, ArrowBatch) or len(batch) == 1:
        yield outcome
    else:
        yield from _sifted(batch.cut(0, len(batch) // 2), convert)
        yield from _sifted(batch.cut(len(batch) // 2), convert)


def _completed(
    rows: Any, schema: Any, stored: dict[str, Steps], partitions: dict[str, str | None]
) -> Any:
    """With the partitions, and nulls for the fields that only other files have."""

    def column(name: str) -> Any:
        if name in stored:
            return column_at(rows, stored[name])
        return constant(partitions[name], len(rows)) if name in partitions else pa.nulls(len(rows))

    return pa.RecordBatch.from_arrays(list(map(column, schema.names)), schema=schema)
