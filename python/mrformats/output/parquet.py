"""One attempt's rows on their way to Parquet: gathered into row groups of one schema."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from threading import RLock
from typing import Any

from .._native import scheme
from ..source.columns import fields_of, positional, snapshot, table_of
from ..source.files import FileSource
from ..source.fitting import EXACT, WRITING, MisfitError, fitted
from ..source.kinds import holds
from ..source.protocol import Source
from ..source.tables import pa
from ..source.widening import portable, storable, widen
from .arrow import arrow_batches
from .parquet_files import ParquetFiles, Settings
from .parquet_widening import announce, as_text, from_text, schema_count
from .partitions import OwnFolders, Partitions
from .rows import RowWriter, as_row, is_custom
from .table_spill import TableSpill, by_name
from .writers import FileWriter

# In Arrow's bytes. The first row group also decides the schema.
_GROUP_BYTES = 32 << 20
_STEP_BYTES = 2 << 20
# Python rows are converted this many at a time, as their size allows.
_FIRST_ROWS, _MOST_ROWS = 4, 4096
# A table costs memory even if its values take none.
_TABLE_BYTES = 4096
# The topic of a note about the schema of an input with no rows.
_EMPTY = "empty"


class ParquetWriter(RowWriter):
    """A fault in a row shows only once others have joined it, so any fault ends the attempt."""

    def __init__(
        self,
        files: FileWriter,
        named: bool,
        partitions: Partitions | None,
        folders: OwnFolders | None,
        settings: Settings,
    ) -> None:
        super().__init__(files, named, partitions, folders)
        self._settings, self._lock, self._is_open = settings, RLock(), True
        self._rows: list[Any] = []
        self._names: list[Any] = []
        self._rows_at_once = _FIRST_ROWS
        self._held: list[tuple[Any, Any]] = []  # tables, each with its column of names
        self._held_bytes = 0
        self._empty_schema: Any = None
        self._parquet: ParquetFiles | None = None
        # Beside the output if possible: the system's temporary folder may itself be memory.
        self._spill = TableSpill(None if scheme(files.folder) else files.folder)

    def _write_source(self, source: Source) -> None:
        if self._needs_objects(source):
            return super()._write_source(source)
        if isinstance(source, FileSource):
            for rows in source.files.widest_rows():
                self._write_stream(rows)
            return None
        batches = (batch for split in source.splits() for batch in source.arrow(split))
        is_empty = True
        for batch in batches:  # Arrow keeps the types that Python objects would lose.
            is_empty = False
            self._write_stream(batch)
        if is_empty:
            self._write_stream(pa.Table.from_batches([], source.schema()))

    def _needs_objects(self, source: Source) -> bool:
        """Whether rows that the output could hold might not get to it as Arrow."""
        schema = self._settings.schema
        if not source.has_rows:
            return True
        if not isinstance(source, FileSource):
            return schema is not None and _is_sampled(source)
        # Only the schema can tell that objects are maps, and a pipe cannot be read twice.
        has_maps = schema is not None and holds(pa.struct(schema), pa.types.is_map)
        return source.is_sampled and (has_maps or source.files.is_stream)

    def _write_reader(self, source: Source, reader: Any) -> None:
        if not source.has_rows or _is_sampled(source):
            return super()._write_reader(source, reader)
        for batch in reader.batches():
            self._write_stream(pa.record_batch(batch))

    def _as_row(self, record: Any) -> Mapping[Any, Any]:
        row = as_row(record)
        is_pair = row is not record and fields_of(record) is None
        return {name: positional(half) for name, half in row.items()} if is_pair else row

    def _write_rows(self, records: Iterable[Any]) -> None:
        for record in records:
            name, record = record if self._has_names else (None, record)
            try:
                row = snapshot(self._as_row(record))
            except TypeError as error:
                raise TypeError(f"{self._settings.output}: {error}") from None
            except RecursionError:
                cause = "a row holds itself, or nests too deep"
                raise ValueError(f"{self._settings.output}: {cause}") from None
            with self._lock:
                self._rows.append(row)
                self._names.append(name)
                if len(self._rows) >= self._rows_at_once or not self._is_open:
                    with self._step():
                        self._convert_rows()

    def _write_table(self, stream: Any) -> None:
        batches = arrow_batches(stream)
        fields = list(batches.schema)[self._has_names :]
        self._empty_schema = pa.schema(fields)
        for batch in batches:
            rows = max(1, len(batch) * _STEP_BYTES * 4 // max(batch.nbytes, 1))
            for start in range(0, len(batch), rows):
                with self._step():
                    self._convert_rows()
                    # A copy, since a source may refill its memory.
                    table = pa.table(pa.concat_batches([self._plain(batch.slice(start, rows))]))
                    names = table.column(0) if self._has_names else None
                    self._hold(table.remove_column(0) if self._has_names else table, names)

    @staticmethod
    def _plain(batch: Any) -> Any:
        """Without views, which would go on pointing into the source's memory."""
        numbered = batch.rename_columns(list(map(str, range(batch.num_columns))))
        if "_view" not in str(numbered.schema.types):
            return batch
        return fitted(numbered, portable(numbered.schema)).rename_columns(batch.schema.names)

    @contextmanager
    def _step(self) -> Iterator[None]:
        output = self._settings.output
        with self._lock:
            if not self._is_open:
                raise ValueError(f"{output}: the record writer is closed or has failed")
            try:
                yield
            except (MisfitError, pa.ArrowException) as error:
                self.abort()
                raise self._settings.misfit(error) from None
            except BaseException:
                self.abort()
                raise

    def _convert_rows(self) -> None:
        if not self._rows:
            return
        rows, names, self._rows, self._names = self._rows, self._names, [], []
        table = table_of(rows, self._parquet.schema if self._parquet else self._settings.schema)
        fitting = len(rows) * _STEP_BYTES // max(table.nbytes, 1)
        self._rows_at_once = max(1, min(fitting, 4 * self._rows_at_once, _MOST_ROWS))
        if self._has_names and not all(isinstance(name, str) for name in names):
            raise TypeError(f"{self._settings.output}: a name must be a str")
        self._hold(table, pa.chunked_array([names], pa.string()) if self._has_names else None)

    def _hold(self, table: Any, names: Any) -> None:
        if names is not None:
            is_text = "string" in str(names.type) and not names.null_count
            if not is_text:
                raise TypeError(f"{self._settings.output}: the first column must hold names")
            names = names.cast(pa.large_string())
        self._held.append((table, names))
        self._held_bytes += _size(table) + (0 if names is None else names.nbytes)
        if self._held_bytes >= _GROUP_BYTES:
            for name, rows in self._release():
                self._spill.add(name, rows) if self._has_names else self._write_group(name, rows)

    def _release(self) -> Iterator[tuple[str, Any]]:
        """The rows that are held, in the files' schema, by name."""
        if not self._held:
            return iter(())
        tables, names = zip(*self._held, strict=True)
        self._held, self._held_bytes = [], 0
        schema = self._opened(tables).schema
        rules = EXACT if self._settings.schema is None else WRITING
        table = pa.concat_tables([fitted(it, schema, rules) for it in tables])
        if not self._has_names:
            return iter([("part", table)])
        return by_name(table, pa.chunked_array([chunk for it in names for chunk in it.chunks]))

    def _opened(self, tables: Iterable[Any] = ()) -> ParquetFiles:
        """The first call fixes the schema, and holds it against the other tasks'."""
        if self._parquet is None:
            schema = self._settings.schema
            if schema is None:
                schema = widen(*(portable(table.schema) for table in tables))
            if not len(schema):
                raise MisfitError("Parquet cannot hold rows with no fields")
            announce(self._files.committer, schema)
            if self._settings.schema is None:
                schema = storable(schema)
            self._parquet = ParquetFiles(self._files.parts, self._settings, schema)
        return self._parquet

    def _write_group(self, name: str, table: Any) -> None:
        self._opened().write(name, table)

    def _finish(self) -> None:
        with self._lock:
            if not self._is_open:
                return
            with self._step():
                self._convert_rows()
                for name, rows in self._release():
                    self._write_gathered(name, [rows])
                for name in list(self._spill.latest):
                    self._write_gathered(name, [])
                if self._parquet:
                    self._parquet.end_file()
                elif self._empty_schema is not None:
                    text = as_text(storable(portable(self._empty_schema)))
                    self._files.committer.add_notes({_EMPTY: text})
            self._is_open = False
            self._spill.close()
            super()._finish()

    def _write_gathered(self, name: str, last: list[Any]) -> None:
        """Writes all that was spilled for a name and then `last`, in full row groups."""
        group, size = [], 0
        for tables in (self._spill.take(name), last):
            for table in tables:
                group.append(table)
                size += _size(table)
                if size >= _GROUP_BYTES:
                    self._write_group(name, pa.concat_tables(group))
                    group, size = [], 0
        if group:
            self._write_group(name, pa.concat_tables(group))

    def abort(self) -> None:
        self._is_open, self._held = False, []
        if self._parquet:
            self._parquet.abort()
        self._spill.close()
        super().abort()


def _is_sampled(source: Source) -> bool:
    if isinstance(source, FileSource):
        return source.is_sampled
    return is_custom(source) or any(map(_is_sampled, source.parents))


def _size(table: Any) -> int:
    size: int = max(table.nbytes, len(table)) + _TABLE_BYTES
    return size


def schema_of_empty_job(notes: Mapping[str, str], stated: Any) -> Any:
    """`None` if some task has written a file."""
    if schema_count(notes):
        return None
    if stated is None and _EMPTY in notes:
        return from_text(notes[_EMPTY])
    return pa.schema([]) if stated is None else stated
