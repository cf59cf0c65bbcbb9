"""The formats that read files."""

from collections.abc import Iterable
from os import PathLike
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, Self, Unpack

from .._native import FileFormat, Files, FileSplit
from ..display import files_html
from ..format import InputFormat
from ..options import declared
from ..options.registry import INPUTS
from ..source.decoded import open_decoded
from ..source.files import FileSource
from ..source.protocol import RecordReader, Source
from .own_reader import own_reader

Path = str | bytes | PathLike[str] | PathLike[bytes]
Paths = Path | Iterable[Path]


@INPUTS.declare("", declared.FileOptions)
class FileInputFormat(InputFormat, FileFormat):
    """The base of the formats that read files, which are listed once, when a format is made.

    A subclass defines `create_record_reader(split)`, and reads the file through `self.open(split)`.
    """

    def __init__(self, paths: Paths, **options: Unpack[declared.FileOptions]) -> None:
        values = self._declaration.completed(self, options)
        self._listed_files = Files(self._declaration.name or "bytes", paths, values)

    def is_splittable(self, path: str) -> bool:
        """Whether the file may be cut into several splits, where its codec allows that too.

        By default a reader of your own gets whole files, unless it evidently keeps to its split's
        range: it uses `split.start` and `split.length`, and seeks.
        """
        return not self._reads_bytes or own_reader(type(self)).keeps_to_range

    @property
    def _reads_bytes(self) -> bool:
        """Whether the user's code finds the records, and not the core."""
        return not self._declaration.name or own_reader(type(self)).opens_the_file

    def open(self, split: FileSplit) -> BinaryIO:
        """The split's whole file, decompressed, at its start. `split.start` counts these bytes."""
        if not self._reads_bytes and not own_reader(type(self)).calls_a_reader:
            # The splits were planned for the built-in reader, and would repeat or lose its bytes.
            raise TypeError(f"{type(self).__name__} reads bytes itself: subclass FileInputFormat")
        return open_decoded(self._listed_files, split)

    def create_record_reader(self, split: Any) -> Iterable[Any]:
        raise NotImplementedError(f"{type(self).__name__} must define create_record_reader()")

    def splittable(self, path: str | PathLike[str]) -> Self:
        """The same records, with each gzip, bzip2 or zstd file cut into splits.

        One pass builds a checkpoint index, saved at `path` and reused until a file changes.
        """
        return _restore(type(self), self._listed_files.splittable(path), vars(self))

    @property
    def _built_in_source(self) -> Source:  # type: ignore[override]
        if self._planned_files is not None:
            return FileSource(self._planned_files)
        rule, files = self.is_splittable, self._listed_files
        inherits = getattr(rule, "__func__", None) is FileInputFormat.is_splittable
        if self._reads_bytes or not inherits:
            reader = own_reader(type(self))
            is_whole = self._reads_bytes and reader.ignores_range
            files = files.cutting([not is_whole and bool(rule(it)) for it, _ in files.listing()])
            if self._reads_bytes and reader.may_use_length:
                files = files.measured()
            self._planned_files = files
        return FileSource(files)

    def _derived(self, source: Source, call: str) -> InputFormat:
        if isinstance(source, FileSource):
            return _restore(type(self), source.files, vars(self))
        return super()._derived(source, call)

    def _chosen_options(self) -> dict[str, Any]:
        """Those that are not the default, less any secrets."""
        options = declared.options_in(self._declaration.options)
        return {
            name: value
            for name, value in self._listed_files.options.items()
            if name in options and name != "storage_options" and value != options[name].default
        }

    def __repr__(self) -> str:
        paths = [path for path, _ in self._listed_files.listing()]
        shown = paths[0] if len(paths) == 1 else paths[:3] + [...] * (len(paths) > 3)
        arguments = [
            repr(shown).replace(", Ellipsis]", f", ... {len(paths)} files]"),
            *(f"{name}={value!r}" for name, value in self._chosen_options().items()),
        ]
        return f"{type(self).__name__}({', '.join(arguments)})"

    def _repr_html_(self) -> str:
        return files_html(self, self._listed_files, self._chosen_options())

    def __setattr__(self, name: str, value: object) -> None:
        # Setting an option would have no effect. A user's subclass may keep what it likes.
        is_built_in = type(self).__module__.startswith(f"{__package__}.")
        if is_built_in and not (name.startswith("_") or callable(value)):
            raise AttributeError(f"a format is immutable: make a new one to change {name}")
        super().__setattr__(name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        # With the plan, since measuring the files again would cost each task a pass over them all.
        arguments = type(self), self._listed_files, dict[str, Any](), self._planned_files
        return _restore, arguments, vars(self) or None


def _restore[Format: "FileInputFormat"](
    cls: type[Format], files: Files, attributes: dict[str, Any], planned: Files | None = None
) -> Format:
    restored = cls.__new__(cls)
    restored._listed_files = files
    if planned is not None:
        restored._planned_files = planned
    vars(restored).update(attributes)
    return restored


class _BuiltIn(FileInputFormat):
    """A format whose records the core reads."""

    if TYPE_CHECKING:

        def __init__(self, paths: Paths, **options: Any) -> None: ...
        def create_record_reader(self, split: Any) -> RecordReader: ...

    else:
        create_record_reader = InputFormat.create_record_reader


@INPUTS.declare("text", declared.TextOptions)
class TextInputFormat(_BuiltIn):
    """Lines of text, as `(offset, line)`."""

    def __init__(self, paths: Paths, **options: Unpack[declared.TextOptions]) -> None:
        super().__init__(paths, **options)


@INPUTS.declare("n-line", declared.NLineOptions, implied_by="lines_per_split")
class NLineInputFormat(_BuiltIn):
    """Lines, as `(offset, line)`, with `lines_per_split` in each split but a file's last."""

    def __init__(self, paths: Paths, **options: Unpack[declared.NLineOptions]) -> None:
        super().__init__(paths, **options)


@INPUTS.declare("key-value", declared.KeyValueOptions, implied_by="separator")
class KeyValueTextInputFormat(_BuiltIn):
    """Lines cut at their first `separator`, as `(key, value)`; one without it is `(line, "")`."""

    def __init__(self, paths: Paths, **options: Unpack[declared.KeyValueOptions]) -> None:
        super().__init__(paths, **options)


@INPUTS.declare("combine", declared.CombineOptions)
class CombineTextInputFormat(_BuiltIn):
    """Lines of text, as `(offset, line)`, with many files in one split."""

    def __init__(self, paths: Paths, **options: Unpack[declared.CombineOptions]) -> None:
        super().__init__(paths, **options)


@INPUTS.declare("fixed", declared.FixedLengthOptions, implied_by="record_length")
class FixedLengthInputFormat(_BuiltIn):
    """Records of `record_length` bytes each, as `(offset, bytes)`."""

    def __init__(self, paths: Paths, **options: Unpack[declared.FixedLengthOptions]) -> None:
        super().__init__(paths, **options)


@INPUTS.declare("whole", declared.WholeFileOptions)
class WholeFileInputFormat(_BuiltIn):
    """Each file as one record, `(path, content)`. Small files share a split."""

    def __init__(self, paths: Paths, **options: Unpack[declared.WholeFileOptions]) -> None:
        super().__init__(paths, **options)


@INPUTS.declare("json", declared.JsonOptions, implied_by="multiline")
class JsonInputFormat(_BuiltIn):
    """JSON Lines, as `(offset, row)`, where a row is what `json.loads` gives."""

    def __init__(self, paths: Paths, **options: Unpack[declared.JsonOptions]) -> None:
        super().__init__(paths, **options)


@INPUTS.declare("csv", declared.CsvOptions)
class CsvInputFormat(_BuiltIn):
    """CSV and TSV, as `(offset, row)`, where a row is what `csv.DictReader` gives."""

    def __init__(self, paths: Paths, **options: Unpack[declared.CsvOptions]) -> None:
        super().__init__(paths, **options)


class SequenceHeader(NamedTuple):
    """Java's class names, the codec's name, `"record"` or `"block"`, and the writer's metadata."""

    key_class: str
    value_class: str
    compression: str | None
    compression_type: str | None
    metadata: dict[str, str]


@INPUTS.declare("sequence", declared.SequenceOptions, implied_by="mode")
class SequenceFileInputFormat(_BuiltIn):
    """SequenceFiles and MapFile folders, as `(key, value)`. An unknown class gives its bytes."""

    def __init__(self, paths: Paths, **options: Unpack[declared.SequenceOptions]) -> None:
        super().__init__(paths, **options)

    def header(self) -> SequenceHeader:
        """The classes, compression and metadata of the first file, or of one with records."""
        key_class, value_class, codec, kind, metadata = self._listed_files.sequence_header()
        return SequenceHeader(key_class, value_class, codec, kind, dict(metadata))
