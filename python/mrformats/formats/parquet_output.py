"""`ParquetOutputFormat`: pyarrow encodes, over our stores and committers."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Unpack

from .._native import Encoder
from ..options.declared import ParquetOutputOptions
from ..options.registry import OUTPUTS
from ..output.base import RecordWriter
from ..output.local import LocalCommitter
from ..output.parquet import ParquetWriter, schema_of_empty_job
from ..output.parquet_files import ParquetFiles, Settings
from ..output.parquet_widening import schema_count, widen_parts
from ..output.partitions import OwnFolders
from ..source.fitting import MisfitError
from ..source.tables import pa
from .file_outputs import Path
from .row_outputs import RowOutputFormat

_CODECS = ("snappy", "zstd", "gzip", "lz4", "brotli")
# Writes the one part of a job with no rows. No engine numbers a task so high.
_SPARE_TASK = 2**62


@OUTPUTS.declare("parquet", ParquetOutputOptions)
class ParquetOutputFormat(RowOutputFormat):
    """Writes rows as Parquet files, which all have one schema.

    Without `schema`, that is the narrowest that holds every task's first rows. A value that
    does not fit it raises.
    """

    schema: Any
    _default_suffix = ".parquet"

    def __init__(self, path: Path, **options: Unpack[ParquetOutputOptions]) -> None:
        if options.get("schema") is not None:
            options["schema"] = pa.schema(options["schema"])
        super().__init__(path, **options)  # type: ignore[misc]
        if not self._built_in_encoder():
            raise TypeError("ParquetOutputFormat would never call write_record")
        if self.compression is not None and self.compression not in _CODECS:
            raise ValueError(
                f"compression must be {', '.join(_CODECS)} or None, not {self.compression!r}"
            )
        self._settings(None).check()

    def _encoder(self) -> Encoder:
        return Encoder.raw(None, None)

    def _settings(self, folders: OwnFolders | None) -> Settings:
        schema = self.schema
        if schema is not None:
            left_out = {*self.partition_by, *(folders.values if folders else ())}
            kept = [field for field in schema if field.name not in left_out]
            schema = pa.schema(kept, None if left_out else schema.metadata)
        limit = self._file_encoder().max_file_size
        return Settings(self.path, schema, self.compression, self.compression_level, limit)

    def _writer(self, task: int, attempt: int, named: bool) -> RecordWriter:
        folders = self._own_folders()
        partitions, settings = self._partitions(folders), self._settings(folders)
        files = self._files(task, attempt, named=True)
        return ParquetWriter(files, named, partitions, folders, settings)

    def _review_job(self, notes: Mapping[str, str]) -> None:
        super()._review_job(notes)
        settings = self._settings(self._own_folders())
        committer = self.get_output_committer()
        if schema_count(notes) > 1 and isinstance(committer, LocalCommitter):
            try:
                widen_parts(committer, settings, partial(self._files, named=True))
            except (MisfitError, pa.ArrowException) as error:
                raise settings.misfit(error) from None
        if (schema := schema_of_empty_job(notes, settings.schema)) is not None:
            with self._files(_SPARE_TASK, 0, named=True, number=0) as files:
                ParquetFiles(files.parts, settings, schema).write_empty()
            files.committer.commit_task(_SPARE_TASK)
