"""The file formats: thin classes over the native ones, which do all the reading."""

from __future__ import annotations

from . import _native
from .input import Batch, InputFormat, RecordReader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from os import PathLike
    from typing import Any

    from .file_index import FileIndex
    from .sequence_header import SequenceHeader

RecordReader.register(_native.RecordReader)
Batch.register(_native.Batch)

# The members that read the files directly, and so would not see a subclass's splits or readers.
_DIRECT = (
    *("__iter__", "count", "with_path", "shard", "remaining", "index", "__arrow_c_stream__"),
    *("to_arrow", "to_polars", "_arrow_schema", "_split_arrow", "_open_split", "_for_tasks"),
)

_FILE_OPTIONS = """
    File options. Sizes are ints, or strings such as "64MiB":
        block_size: 128 MiB, or on HDFS the file's own.
        min_split_size=1, max_split_size=None: bounds on the split size, as in Hadoop.
        recursive=False: read subfolders too. Otherwise one raises, unless ignore_subfolders=True.
        compression="infer": by extension; or None, or a codec's name.
        storage_options=None: the endpoint and credentials for URLs.
        threads=None: every usable core.
        growing=False: True for live logs, which may be longer than when they were listed.
"""
_TEXT_OPTIONS = """
    Text options:
        delimiter=None: LF, CR and CRLF; or a str or bytes.
        record_start=None: a regular expression; a record runs from one matching line to the next.
        encoding="utf-8": any of Python's codecs; None gives bytes.
        errors="strict": any of Python's error handlers.
        max_record_size="256MiB"
        on_bad_record="raise": or "skip", to drop undecodable and oversized records.
"""


class FileInputFormat(_native.FileFormat, InputFormat):
    """The base of the formats that read files. The files are listed once, when it is made."""

    _is_direct = True

    def __init_subclass__(cls) -> None:
        inherited = ("get_splits", "create_record_reader")
        if any(getattr(cls, name) is not getattr(FileInputFormat, name) for name in inherited):
            cls._is_direct = False
            for name in _DIRECT:
                if getattr(cls, name) is getattr(FileInputFormat, name):
                    setattr(cls, name, getattr(InputFormat, name))

    def __repr__(self) -> str:
        paths = [path for path, _ in self._files()]
        shown = paths[0] if len(paths) == 1 else paths[:3] + [...] * (len(paths) > 3)
        options = self._options()
        arguments = [
            repr(shown).replace(", Ellipsis]", f", ... {len(paths)} files]"),
            *(f"{name}={options[name]!r}" for name in options if name != "storage_options"),
        ]
        return f"{type(self).__name__}({', '.join(arguments)})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (type(self), self._options(), self._plan()), self.__dict__ or None

    def index(self, path: str | PathLike[str] | None = None) -> FileIndex:  # type: ignore[override]
        """A `Sequence` of the records, saved at `path` and reused until the input changes."""
        from .file_index import FileIndex

        return FileIndex(self, _native.RecordIndex(self, path))

    def to_arrow(self) -> Any:
        """All the records, as a `pyarrow.Table`."""
        from ._optional import require

        pyarrow = require("pyarrow", "arrow")
        return pyarrow.RecordBatchReader.from_stream(self._read_arrow(False)).read_all()

    def to_polars(self) -> Any:
        """All the records, as a `polars.DataFrame` whose strings point into the read buffers."""
        from ._optional import require

        return require("polars", "polars").DataFrame(self._read_arrow(True))

    def _arrow_schema(self) -> Any:
        from ._optional import require

        return require("pyarrow", "arrow").RecordBatchReader.from_stream(self).schema

    def _split_arrow(self, split: Any) -> Iterator[Any]:
        from ._optional import require

        return map(require("pyarrow", "arrow").record_batch, self._open_split(split).batches())

    def _open_split(self, split: Any) -> Any:
        return self.create_record_reader(split)

    def _tracks_changes(self) -> bool:
        return self._is_direct


def _restore(cls: type[FileInputFormat], options: dict[str, Any], plan: bytes) -> FileInputFormat:
    restored = cls.__new__(cls)
    restored._restore(options, plan)
    return restored


class TextInputFormat(_native.TextInputFormat, FileInputFormat):
    """TextInputFormat(paths, **options): lines of text, as `(offset, line)`.

    `paths` is a path or a list of them: files, folders, globs, comma lists, URLs, or "-".
    """


class NLineInputFormat(_native.NLineInputFormat, FileInputFormat):
    """NLineInputFormat(paths, *, lines_per_split=1, **options): `(offset, line)`.

    Each split holds exactly `lines_per_split` records, but for a file's last.
    """


class KeyValueTextInputFormat(_native.KeyValueTextInputFormat, FileInputFormat):
    """KeyValueTextInputFormat(paths, *, separator="\\t", **options): `(key, value)`.

    Each line is cut at its first `separator`. One that has none gives `(line, "")`.
    """


class CombineTextInputFormat(_native.CombineTextInputFormat, FileInputFormat):
    """CombineTextInputFormat(paths, **options): `(offset, line)`, with many files in one split.

    A split is closed once it reaches `max_split_size`, which defaults to `block_size`.
    """


class FixedLengthInputFormat(_native.FixedLengthInputFormat, FileInputFormat):
    """FixedLengthInputFormat(paths, *, record_length, **options): `(offset, bytes)`."""


class SequenceFileInputFormat(_native.SequenceFileInputFormat, FileInputFormat):
    """SequenceFileInputFormat(paths, *, mode="python", **options): `(key, value)`.

    It reads SequenceFiles and MapFile folders. `mode="python"` gives each Writable as its Python
    type and an unknown class as its bytes, `"text"` gives Java's `toString`, and `"binary"` the
    serialised bytes. `max_record_size` is 256 MiB unless given.
    """

    def header(self) -> SequenceHeader:
        """The classes, the compression and the metadata of the first file."""
        from .sequence_header import SequenceHeader

        key_class, value_class, codec, compression_type, metadata = self._sequence_header()
        return SequenceHeader(key_class, value_class, codec, compression_type, dict(metadata))


for _format in FileInputFormat.__subclasses__():
    _reads_text = _format not in (FixedLengthInputFormat, SequenceFileInputFormat)
    _format.__doc__ = f"{(_format.__doc__ or '').rstrip()}\n{_TEXT_OPTIONS * _reads_text}{_FILE_OPTIONS}"
