"""The formats that write a folder of part files."""

import copy
import operator
import os
from collections.abc import Iterable, Mapping
from typing import Any, BinaryIO, Self, Unpack

from .._native import Encoder, PartWriter, resolve_output
from ..options import hadoop
from ..options.declared import OutputOptions, SequenceOutputOptions, TextOutputOptions
from ..options.registry import OUTPUTS, Declaration
from ..output import sequence_classes
from ..output.base import RecordWriter
from ..output.committer import FileOutputCommitter
from ..output.stores import committer_class
from ..output.writers import CustomWriter, FileWriter
from ..output_format import OutputFormat
from ..source.fingerprint import options_of
from ..source.inspection import Code

Path = str | os.PathLike[str]

# A job may be resumed with other values of these.
_NOT_DECIDING = ("_job_id", "_storage_options", "overwrite", "path", "threads")


@OUTPUTS.declare("", OutputOptions)
class FileOutputFormat(OutputFormat):
    """A folder that appears whole, with a part for each task. A subclass defines `write_record`."""

    _declaration: Declaration
    compression: str | None
    compression_level: int | None
    overwrite: bool
    threads: int | None
    max_file_size: int | str | None
    suffix: str | None
    _default_suffix = ""

    def __init__(self, path: Path, **options: Unpack[OutputOptions]) -> None:
        super().__init__()
        values = self._declaration.completed(self, options)
        self._storage_options = {
            key: str(value).lower() if isinstance(value, bool) else str(value)
            for key, value in (values.pop("storage_options") or {}).items()
            if value is not None
        }
        vars(self).update(values)
        if not isinstance(self.overwrite, bool):
            raise TypeError(f"overwrite must be True or False, not {self.overwrite!r}")
        if self.threads is not None and operator.index(self.threads) < 1:
            raise ValueError(f"threads must be at least 1, not {self.threads}")
        self.path = resolve_output(os.fspath(path), self._storage_options)
        if not isinstance(self.suffix, str | None):
            raise TypeError(f"suffix must be a str, not {self.suffix!r}")
        self._file_encoder()  # Refuses bad options now, and not in a task.

    def write_record(self, file: BinaryIO, record: Any) -> None:
        """Writes one record's bytes to `file`, which compresses them if that was asked for."""
        raise NotImplementedError(f"{type(self).__name__} must define write_record()")

    @classmethod
    def from_conf(cls, path: Path, conf: Mapping[str, str], **options: Any) -> Self:
        """Makes the format from Hadoop's keys and string values; `options` take precedence."""
        return cls(path, **hadoop.output_options(cls._declaration.options, conf) | options)

    def check_output_specs(self) -> None:
        """Raise `FileExistsError` if the output exists and `overwrite` may not replace it."""
        self.get_output_committer().check_output_specs()

    def get_output_committer(self) -> FileOutputCommitter:
        return committer_class(self.path)(
            self.path, self._job_id, overwrite=self.overwrite, storage_options=self._storage_options
        )

    def get_record_writer(self, task: int, attempt: int = 0) -> RecordWriter:
        return self._writer(task, attempt, named=False)

    def _deciding_options(self) -> Any:
        if type(self.get_output_committer()) is not committer_class(self.path):
            return None
        options = options_of(self, Code([self.write_record], type(self)))
        return type(self), {name: it for name, it in options.items() if name not in _NOT_DECIDING}

    def _encoder(self) -> Encoder | None:
        """How the core makes the bytes of a record, if it does."""
        return None

    def _built_in_encoder(self) -> Encoder | None:
        inherits = getattr(self.write_record, "__func__", None) is FileOutputFormat.write_record
        built_in = self._encoder()
        return built_in if inherits else None

    def _file_encoder(self) -> Encoder:
        encoder = self._built_in_encoder() or Encoder.raw(self.compression, self.compression_level)
        suffix = self._default_suffix if self.suffix is None else self.suffix
        return encoder.in_files(suffix, self.max_file_size)

    def _files(self, task: int, attempt: int, named: bool, number: int | None = None) -> FileWriter:
        """`number` is what the files' names show, if that is not `task`."""

        def make_parts(folder: str) -> PartWriter:
            encoder, shown = self._file_encoder(), task if number is None else number
            storage = self._storage_options
            return PartWriter(encoder, self.path, folder, shown, named, storage, self.threads)

        return FileWriter(self.get_output_committer(), task, attempt, make_parts)

    def _writer(self, task: int, attempt: int, named: bool) -> RecordWriter:
        files = self._files(task, attempt, named)
        if self._built_in_encoder():
            return files
        return CustomWriter(files, self.write_record, named, self._file_encoder().max_file_size)

    def __repr__(self) -> str:
        options = {"compression": self.compression, "overwrite": self.overwrite}
        shown = "".join(f", {name}={value!r}" for name, value in options.items() if value)
        return f"{type(self).__name__}({self.path!r}{shown})"


@OUTPUTS.declare("text", TextOutputOptions)
class TextOutputFormat(FileOutputFormat):
    """Writes each `(key, value)` as a UTF-8 line: key, separator, value.

    A bare `str` or `bytes`, or a value in a table of one column, is a line by itself.

    `bytes` are written as they are and other values with `str()`. `None` is left out together
    with the separator.
    """

    separator: str | bytes
    validate: bool

    def __init__(self, path: Path, **options: Unpack[TextOutputOptions]) -> None:
        super().__init__(path, **options)  # type: ignore[misc]

    def _encoder(self) -> Encoder:
        if not isinstance(self.separator, str | bytes):
            raise TypeError(f"separator must be a str or bytes, not {self.separator!r}")
        separator = self.separator.encode() if isinstance(self.separator, str) else self.separator
        return Encoder.text(separator, self.validate, self.compression, self.compression_level)


@OUTPUTS.declare("sequence", SequenceOutputOptions)
class SequenceFileOutputFormat(FileOutputFormat):
    """Writes `(key, value)` pairs as Hadoop SequenceFiles.

    With the full name of a Writable class of your own, pass each item as its serialised `bytes`.
    """

    key_class: str | None
    value_class: str | None
    compression_type: str | None
    metadata: dict[str, str]

    def __init__(self, path: Path, **options: Unpack[SequenceOutputOptions]) -> None:
        options["metadata"] = dict(options.get("metadata") or {})
        super().__init__(path, **options)  # type: ignore[misc]

    def _encoder(self) -> Encoder:
        kind = "block" if self.compression_type is None else self.compression_type
        compression = self.compression, self.compression_level
        return Encoder.sequence(self.key_class, self.value_class, self.metadata, kind, *compression)

    def _run_task(self, task: int, pieces: Iterable[Any], attempt: int) -> bool:
        if not self._built_in_encoder() or (self.key_class and self.value_class):
            return super()._run_task(task, pieces, attempt)
        first, pieces = sequence_classes.first_record(pieces)
        committer, named = self.get_output_committer(), (self.key_class, self.value_class)
        if first is not None:
            sequence_classes.agree(committer, named, first[0])
            return super()._run_task(task, pieces, attempt)
        if sequence_classes.agreed(committer) is None:
            return False
        return super(SequenceFileOutputFormat, self._as_agreed())._run_task(task, [], attempt)

    def _run_empty_tasks(self, tasks: Iterable[int]) -> None:
        super(SequenceFileOutputFormat, self._as_agreed())._run_empty_tasks(tasks)

    def _as_agreed(self) -> Self:
        """This job's format, with the classes that its tasks have found."""
        job = copy.copy(self)
        if classes := sequence_classes.agreed(self.get_output_committer()):
            job.key_class, job.value_class = classes
        return job


class MultipleOutputs(OutputFormat):
    """Writes each `(name, key, value)` to `<name>-r-00000` in the folder of a file format.

    A name may hold `/`, as in "day=01/part". Any number of names is written with few open files
    and bounded memory, and all of them appear in the same commit.
    """

    def __init__(self, output: FileOutputFormat) -> None:
        if not isinstance(output, FileOutputFormat):
            raise TypeError(f"MultipleOutputs takes a file output format, not {output!r}")
        if getattr(output, "partition_by", None):
            raise ValueError("MultipleOutputs and partition_by both name the files: use one")
        self.output = output._for_new_job()

    def check_output_specs(self) -> None:
        self.output.check_output_specs()

    def get_output_committer(self) -> FileOutputCommitter:
        return self.output.get_output_committer()

    def get_record_writer(self, task: int, attempt: int = 0) -> RecordWriter:
        return self.output._writer(task, attempt, named=True)

    @property
    def _takes_rows(self) -> bool:  # type: ignore[override]
        return self.output._takes_rows

    def _for_new_job(self) -> Self:
        return type(self)(self.output)

    def _join_job(self, job_id: str) -> None:
        self.output._join_job(job_id)

    def _deciding_options(self) -> Any:
        is_ours = type(self.get_output_committer()) is committer_class(self.output.path)
        options = self.output._deciding_options()
        return (type(self), options) if is_ours and options else None

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.output!r})"
