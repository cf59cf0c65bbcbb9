"""The file formats: thin classes over the native ones, which do all the reading."""

from __future__ import annotations

from . import _native
from ._option_help import documented
from ._optional import require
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
    *("_by_file", "_seek_cost", "_weight"),
)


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

    def __setattr__(self, name: str, value: object) -> None:
        # Setting an option would have no effect. A user's subclass may keep what it likes.
        if type(self).__module__ == __name__:
            raise AttributeError(f"a format is immutable: make a new one to change {name}")
        super().__setattr__(name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (type(self), self._options(), self._plan()), self.__dict__ or None

    def index(self, path: str | PathLike[str] | None = None) -> FileIndex:  # type: ignore[override]
        """A `Sequence` of the records, saved at `path` and reused until the input changes."""
        from .file_index import FileIndex

        return FileIndex(self, _native.RecordIndex(self, path))

    def to_arrow(self) -> Any:
        """All the records, as a `pyarrow.Table`."""
        pyarrow = require("pyarrow", "arrow")
        return pyarrow.RecordBatchReader.from_stream(self._read_arrow(False)).read_all()

    def to_polars(self) -> Any:
        """All the records, as a `polars.DataFrame` whose strings point into the read buffers."""
        return require("polars", "polars").DataFrame(self._read_arrow(True))

    def _arrow_schema(self) -> Any:
        return require("pyarrow", "arrow").RecordBatchReader.from_stream(self).schema

    def _split_arrow(self, split: Any) -> Iterator[Any]:
        return map(require("pyarrow", "arrow").record_batch, self._open_split(split).batches())

    def _open_split(self, split: Any) -> Any:
        return self.create_record_reader(split)

    def _fingerprint(self) -> str:
        files = super()._fingerprint()
        return files if self._is_direct else f"{files}-{InputFormat._fingerprint(self)}"

    def _weight(self) -> int:
        return self._length()

    def _reads_only_files(self) -> bool:
        return True

    def _tracks_changes(self) -> bool:
        return self._is_direct


def _restore(cls: type[FileInputFormat], options: dict[str, Any], plan: bytes) -> FileInputFormat:
    restored = cls.__new__(cls)
    restored._restore(options, plan)
    return restored


@documented(text=True)
class TextInputFormat(_native.TextInputFormat, FileInputFormat):
    """Lines of text, as `(offset, line)`."""


@documented(text=True, lines_per_split=1)
class NLineInputFormat(_native.NLineInputFormat, FileInputFormat):
    """Lines, as `(offset, line)`, with `lines_per_split` in each split but a file's last."""


@documented(text=True, separator="\t")
class KeyValueTextInputFormat(_native.KeyValueTextInputFormat, FileInputFormat):
    """Lines cut at their first `separator`, as `(key, value)`; one without it is `(line, "")`."""


@documented(text=True, min_split_size_per_node=0)
class CombineTextInputFormat(_native.CombineTextInputFormat, FileInputFormat):
    """Lines of text, as `(offset, line)`, with many files in one split.

    A split is closed once it reaches `max_split_size`, which defaults to `block_size`.
    """


@documented(text=False, record_length=...)
class FixedLengthInputFormat(_native.FixedLengthInputFormat, FileInputFormat):
    """Records of `record_length` bytes each, as `(offset, bytes)`."""


@documented(text=False, mode="python", max_record_size="256MiB")
class SequenceFileInputFormat(_native.SequenceFileInputFormat, FileInputFormat):
    """SequenceFiles and MapFile folders, as `(key, value)`.

    `mode="python"` gives each Writable as its Python type and an unknown class as its bytes,
    `"text"` gives Java's `toString`, and `"binary"` the serialised bytes.
    """

    def header(self) -> SequenceHeader:
        """The classes, compression and metadata of the first file, or of one with records."""
        key_class, value_class, codec, compression_type, metadata = self._sequence_header()
        # Only now, since the command line asks this of every text file too.
        from .sequence_header import SequenceHeader

        return SequenceHeader(key_class, value_class, codec, compression_type, dict(metadata))
