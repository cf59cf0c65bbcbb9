"""The formats that write a folder of part files."""

from __future__ import annotations

import operator
import os
from abc import abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from .. import _native
from .base import OutputFormat, RecordWriter, arrow_rows, arrow_stream
from .committer import FileOutputCommitter, committer_class

if TYPE_CHECKING:
    from typing_extensions import Self


class FileOutputFormat(OutputFormat):
    """What the file formats share: a folder that appears whole, with one part for each task."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        compression: str | None,
        compression_level: int | None,
        overwrite: bool,
        storage_options: Mapping[str, object] | None,
        threads: int | None,
    ) -> None:
        super().__init__()
        if not isinstance(overwrite, bool):
            raise TypeError(f"overwrite must be True or False, not {overwrite!r}")
        if threads is not None and operator.index(threads) < 1:
            raise ValueError(f"threads must be at least 1, not {threads}")
        self.compression = compression
        self.compression_level = compression_level
        self.overwrite = overwrite
        self.threads = threads
        self._storage_options = {
            key: str(value).lower() if isinstance(value, bool) else str(value)
            for key, value in (storage_options or {}).items()
            if value is not None
        }
        self.path = _native.resolve_output(os.fspath(path), self._storage_options)
        self._layout()  # Refuses bad options now, and not in a task.

    @abstractmethod
    def _layout(self) -> _native.Layout:
        """How records become the bytes of a file."""

    def check_output_specs(self) -> None:
        """Raise `FileExistsError` if the output exists and `overwrite` may not replace it."""
        self.get_output_committer().check_output_specs()

    def get_output_committer(self) -> FileOutputCommitter:
        return committer_class(self.path)(
            self.path, self._job_id, overwrite=self.overwrite, storage_options=self._storage_options
        )

    def get_record_writer(self, task: int, attempt: int = 0) -> PairWriter:
        return PairWriter(self, task, attempt)

    def __repr__(self) -> str:
        options = {"compression": self.compression, "overwrite": self.overwrite}
        shown = "".join(f", {name}={value!r}" for name, value in options.items() if value)
        return f"{type(self).__name__}({self.path!r}{shown})"


class TextOutputFormat(FileOutputFormat):
    """Writes each `(key, value)` as a UTF-8 line: key, separator, value.

    `bytes` are written as they are and other values with `str()`. `None` is left out together
    with the separator.

    Args:
        path: The output folder.
        separator: What goes between key and value.
        compression: "gzip", "bzip2", "deflate", "zstd", "xz", "snappy" or "lz4".
        overwrite: Replace an empty folder, or one that holds `_SUCCESS`.
        validate: Refuse what would not read back as the same pair: a line break in a key or a
            value, or the separator in a key.
        compression_level: The codec's level, if not its default.
        storage_options: Settings for a remote store.
        threads: How many threads compress, or encode Arrow; by default, one for each core.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        separator: str | bytes = "\t",
        compression: str | None = None,
        overwrite: bool = False,
        validate: bool = True,
        compression_level: int | None = None,
        storage_options: Mapping[str, object] | None = None,
        threads: int | None = None,
    ) -> None:
        if not isinstance(separator, str | bytes):
            raise TypeError(f"separator must be a str or bytes, not {separator!r}")
        self.separator = separator
        self.validate = validate
        super().__init__(
            path,
            compression=compression,
            compression_level=compression_level,
            overwrite=overwrite,
            storage_options=storage_options,
            threads=threads,
        )

    def _layout(self) -> _native.Layout:
        separator = self.separator.encode() if isinstance(self.separator, str) else self.separator
        return _native.Layout.text(
            separator, self.validate, self.compression, self.compression_level
        )


class SequenceFileOutputFormat(FileOutputFormat):
    """Writes `(key, value)` pairs as Hadoop SequenceFiles.

    Args:
        path: The output folder.
        key_class: A Writable's name, such as "IntWritable". By default each file takes it from
            its first record: Text, BytesWritable, LongWritable, DoubleWritable, BooleanWritable,
            NullWritable or MapWritable. With the full name of a class of your own, pass each key
            as its serialised `bytes`.
        value_class: The same, for values.
        compression: "gzip", "bzip2", "deflate", "zstd", "snappy" or "lz4".
        compression_type: "block" or "record". It is ignored without `compression`.
        metadata: Strings to store in each file's header.
        overwrite: Replace an empty folder, or one that holds `_SUCCESS`.
        compression_level: The codec's level, if not its default.
        storage_options: Settings for a remote store.
        threads: How many threads compress; by default, one for each core.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        key_class: str | None = None,
        value_class: str | None = None,
        compression: str | None = None,
        compression_type: str | None = "block",
        metadata: Mapping[str, str] | None = None,
        overwrite: bool = False,
        compression_level: int | None = None,
        storage_options: Mapping[str, object] | None = None,
        threads: int | None = None,
    ) -> None:
        self.key_class = key_class
        self.value_class = value_class
        self.compression_type = compression_type
        self.metadata = dict(metadata or {})
        super().__init__(
            path,
            compression=compression,
            compression_level=compression_level,
            overwrite=overwrite,
            storage_options=storage_options,
            threads=threads,
        )

    def _layout(self) -> _native.Layout:
        return _native.Layout.sequence(
            self.key_class,
            self.value_class,
            self.metadata,
            "block" if self.compression_type is None else self.compression_type,
            self.compression,
            self.compression_level,
        )


class MultipleOutputs(OutputFormat):
    """Writes each `(name, key, value)` to `<name>-r-00000` in the folder of a file format.

    A name may hold `/`, as in "day=01/part". Any number of names is written with few open files
    and bounded memory, and all of them appear in the same commit.
    """

    def __init__(self, output: FileOutputFormat) -> None:
        if not isinstance(output, FileOutputFormat):
            raise TypeError(f"MultipleOutputs takes a file output format, not {output!r}")
        self.output = output._for_new_job()

    def check_output_specs(self) -> None:
        self.output.check_output_specs()

    def get_output_committer(self) -> FileOutputCommitter:
        return self.output.get_output_committer()

    def get_record_writer(self, task: int, attempt: int = 0) -> NamedWriter:
        return NamedWriter(self.output, task, attempt)

    def _for_new_job(self) -> Self:
        return type(self)(self.output)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.output!r})"


class _FileWriter(RecordWriter):
    _named: bool

    def __init__(self, output: FileOutputFormat, task: int, attempt: int) -> None:
        self._task, self._attempt = operator.index(task), operator.index(attempt)
        if task < 0 or attempt < 0:
            raise ValueError(f"task and attempt must not be negative, not {task} and {attempt}")
        self._committer = output.get_output_committer()
        self._folder = self._committer.open_attempt(self._task, self._attempt)
        self._parts = _native.PartWriter(
            output._layout(),
            output.path,
            self._folder,
            self._task,
            self._named,
            output._storage_options,
            output.threads,
        )
        self._ended = False

    def write_all(self, records: Any) -> None:
        if (table := arrow_stream(records)) is not None:
            stream = _OpenedStream(table.__arrow_c_stream__())
            if self._parts.write_arrow(stream.capsule):
                return
            records = arrow_rows(stream)  # Dates, lists and the like go through Python objects.
        self._parts.write_all(records)

    def close(self) -> None:
        if self._ended:
            return
        try:
            files = self._parts.finish()
            self._committer.close_attempt(self._task, self._attempt, self._folder, files)
        except BaseException:
            self.abort()
            raise
        self._ended = True

    def abort(self) -> None:
        if not self._ended:
            self._ended = True
            self._parts.abort()
            self._committer.discard_attempt(self._folder)


class PairWriter(_FileWriter):
    """Writes one task's part file."""

    _named = False

    def write(self, key: Any, value: Any) -> None:
        self._parts.write((key, value))


class NamedWriter(_FileWriter):
    """Writes one task's file for each name."""

    _named = True

    def write(self, name: str, key: Any, value: Any) -> None:
        self._parts.write((name, key, value))


class _OpenedStream:
    """Hands on a stream that was already asked for, since some sources give theirs only once."""

    def __init__(self, capsule: object) -> None:
        self.capsule = capsule

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.capsule
