"""The formats that write rows."""

from collections.abc import Mapping
from typing import Any, Unpack

from .._native import Encoder
from ..options.declared import RowOutputOptions
from ..options.registry import OUTPUTS
from ..output.base import RecordWriter
from ..output.committer import FileOutputCommitter
from ..output.json_lines import JsonWriter, simplified
from ..output.partitions import OwnFolders, Partitions
from ..output.rows import as_document
from .file_outputs import FileOutputFormat, Path


class RowOutputFormat(FileOutputFormat):
    """What the outputs that take rows share."""

    partition_by: tuple[str, ...]
    _takes_rows = True

    def __init__(self, path: Path, **options: Unpack[RowOutputOptions]) -> None:
        options["partition_by"] = _field_names(options.get("partition_by"))
        super().__init__(path, **options)  # type: ignore[misc]
        if self.partition_by and not self._built_in_encoder():
            raise TypeError("partition_by does not apply to a format with its own write_record")

    def get_output_committer(self) -> FileOutputCommitter:
        committer = super().get_output_committer()
        committer.before_commit = self._review_job
        return committer

    def _review_job(self, notes: Mapping[str, str]) -> None:
        if partitions := self._partitions(self._own_folders()):
            partitions.check_job(notes)

    def _own_folders(self) -> OwnFolders | None:
        return OwnFolders.of(self.path, self._storage_options)

    def _partitions(self, folders: OwnFolders | None) -> Partitions | None:
        fields = [it for it in self.partition_by if not (folders and it in folders.values)]
        return Partitions(self.path, fields) if fields else None


def _field_names(given: Any) -> tuple[str, ...]:
    names = () if given is None else (given,) if isinstance(given, str) else given
    if not (isinstance(names, list | tuple) and all(isinstance(it, str) for it in names)):
        raise TypeError(f"partition_by must be a field's name or a list of them, not {given!r}")
    if "" in names or len(set(names)) < len(names):
        raise ValueError(f"partition_by has an empty or a repeated name: {given!r}")
    return tuple(names)


@OUTPUTS.declare("json", RowOutputOptions)
class JsonOutputFormat(RowOutputFormat):
    """Writes each row as a line of JSON, in UTF-8.

    A row is a mapping, a dataclass, a named tuple, or a row of an Arrow table or of a row format.
    Any other pair becomes `{"key": ..., "value": ...}`. What JSON cannot hold raises.
    """

    _default_suffix = ".jsonl"

    def __init__(self, path: Path, **options: Unpack[RowOutputOptions]) -> None:
        super().__init__(path, **options)

    def _encoder(self) -> Encoder:
        return Encoder.json(as_document, simplified, self.compression, self.compression_level)

    def _writer(self, task: int, attempt: int, named: bool) -> RecordWriter:
        if not self._built_in_encoder():
            return super()._writer(task, attempt, named)
        partitions = self._partitions(folders := self._own_folders())
        files = self._files(task, attempt, named or bool(partitions))
        return JsonWriter(files, named, partitions, folders)
