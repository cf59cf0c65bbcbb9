"""Each option of each file format, declared once: its type, default, meaning and other names."""

from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple, TypedDict

from . import text

Size = int | str
REQUIRED: Any = ...


class Option(NamedTuple):
    default: object
    parse: Callable[[str], Any]  # the text of a flag, or of an option from Spark
    help: str
    hadoop: str = ""  # its key, and any older one
    parse_hadoop: Callable[[str], Any] | None = None  # where Hadoop reads the text otherwise
    spark: str = ""  # what PySpark's own readers and writers call it


_IN = "mapreduce.input.fileinputformat."
_OUT = "mapreduce.output.fileoutputformat."
_MAX_SPLIT_KEYS = f"{_IN}split.maxsize mapred.max.split.size"
_STORAGE = Option(None, text.mapping, "the endpoint and credentials for URLs")
_MAX_RECORD_SIZE = Option("256MiB", text.size, "a longer record is a bad one")
_ENCODING = Option("utf-8", text.name, "a Python codec", spark="charset use_unicode")
_ERRORS = Option("strict", str, "any of Python's error handlers, such as replace")
_ON_BAD_RECORD = Option("raise", str, "raise, or skip and count bad records", spark="mode")
_SKIP_LINES = Option(0, text.number, "how many to drop from each file's start", spark="skipRows")


# fmt: off
class FileOptions(TypedDict, total=False):
    block_size: Annotated[Size | None, Option(
        None, text.size, "the split size, such as 64MiB; by default 128 MiB, or HDFS's own",
        "fs.local.block.size")]
    min_split_size: Annotated[Size, Option(
        1, text.size, "raise the split size to this",
        f"{_IN}split.minsize mapred.min.split.size", text.split_size)]
    max_split_size: Annotated[Size | None, Option(
        None, text.size, "lower the split size to this",
        _MAX_SPLIT_KEYS, text.split_size, "minPartitions maxPartitionBytes")]
    recursive: Annotated[bool, Option(
        False, text.switch, "read the files in subfolders too",
        f"{_IN}input.dir.recursive mapred.input.dir.recursive", spark="recursiveFileLookup")]
    ignore_subfolders: Annotated[bool, Option(
        False, text.switch, "pass over subfolders, rather than raise",
        f"{_IN}input.dir.nonrecursive.ignore.subdirs")]
    compression: Annotated[str | None, Option(
        "infer", text.name, "a codec's name, or None; by default, by extension", spark="codec")]
    storage_options: Annotated[Mapping[str, Any] | None, _STORAGE]
    threads: Annotated[int | None, Option(None, text.number, "by default, every usable core")]
    growing: Annotated[bool, Option(False, text.switch, "accept files that are being appended to")]
    hidden: Annotated[bool, Option(False, text.switch, "also list names that start with _ or .")]
    on_bad_file: Annotated[Literal["raise", "skip"], Option(
        "raise", str, "raise, or skip what follows the fault in a damaged file",
        spark="ignoreCorruptFiles")]


class TextOptions(FileOptions, total=False):
    delimiter: Annotated[str | bytes | None, Option(
        None, text.marker, "what ends a record; by default LF, CR and CRLF",
        "textinputformat.record.delimiter", spark="lineSep")]
    record_start: Annotated[str | None, Option(
        None, str, "a regular expression: a record runs from one matching line to the next")]
    encoding: Annotated[str | None, _ENCODING._replace(help="a Python codec, or None for bytes")]
    errors: Annotated[str, _ERRORS]
    max_record_size: Annotated[Size, _MAX_RECORD_SIZE._replace(
        hadoop="mapreduce.input.linerecordreader.line.maxlength mapred.linerecordreader.maxlength")]
    on_bad_record: Annotated[Literal["raise", "skip"], _ON_BAD_RECORD]
    skip_lines: Annotated[int, _SKIP_LINES]


class NLineOptions(TextOptions, total=False):
    lines_per_split: Annotated[int, Option(
        1, text.number, "the lines in each split",
        "mapreduce.input.lineinputformat.linespermap mapred.line.input.format.linespermap")]


class KeyValueOptions(TextOptions, total=False):
    separator: Annotated[str | bytes, Option(
        "\t", text.marker, "what ends the key",
        "mapreduce.input.keyvaluelinerecordreader.key.value.separator"
        " key.value.separator.in.input.line", spark="sep")]


class CombineOptions(TextOptions, total=False):
    max_split_size: Annotated[Size | None, Option(
        None, text.size, "a split is closed once it holds this much; by default, block_size",
        _MAX_SPLIT_KEYS, text.combined_size, "minPartitions maxPartitionBytes")]
    min_split_size_per_node: Annotated[Size, Option(
        0, text.size, "the least that a node's combined split holds",
        f"{_IN}split.minsize.per.node mapred.min.split.size.per.node")]


class FixedLengthOptions(FileOptions, total=False):
    record_length: Annotated[Size, Option(
        REQUIRED, text.size, "the bytes in each record", "fixedlengthinputformat.record.length")]


class SequenceOptions(FileOptions, total=False):
    mode: Annotated[Literal["python", "text", "binary"], Option(
        "python", str, "Writables as python values, as Java's text, or as their binary form")]
    max_record_size: Annotated[Size, _MAX_RECORD_SIZE]


class WholeFileOptions(FileOptions, total=False):
    encoding: Annotated[str | None, _ENCODING._replace(help="a Python codec, or None for bytes")]
    errors: Annotated[str, _ERRORS]
    max_record_size: Annotated[Size, _MAX_RECORD_SIZE]
    on_bad_record: Annotated[Literal["raise", "skip"], _ON_BAD_RECORD]


class RowOptions(FileOptions, total=False):
    columns: Annotated[Sequence[str] | None, Option(
        None, text.names, "the fields to give, in this order", spark="select usecols")]
    schema: Annotated[Any, Option(
        None, text.schema, "an Arrow schema; a value that does not fit it is a bad record",
        spark="inferSchema dtype")]
    partitions: Annotated[bool, Option(
        True, text.switch, "add a field for each folder named like day=2027-01-04")]
    on_bad_record: Annotated[Literal["raise", "skip"], _ON_BAD_RECORD]


class TextRowOptions(RowOptions, total=False):
    encoding: Annotated[str, _ENCODING]
    errors: Annotated[str, _ERRORS]
    max_record_size: Annotated[Size, _MAX_RECORD_SIZE]


class JsonOptions(TextRowOptions, total=False):
    multiline: Annotated[bool, Option(
        False, text.switch, "read indented documents, or the items of one array")]


class CsvOptions(TextRowOptions, total=False):
    separator: Annotated[str | None, Option(
        None, text.marker, "by default, the one of , ; tab and | that the header shows",
        spark="sep delimiter")]
    quote: Annotated[str | None, Option('"', text.name, "what encloses a field, or None")]
    escape: Annotated[str | None, Option(
        None, text.name, "what takes away the next character's meaning, such as a backslash")]
    max_record_size: Annotated[Size, _MAX_RECORD_SIZE._replace(default="16MiB")]
    header: Annotated[bool, Option(True, text.switch, "the first row holds the names")]
    skip_lines: Annotated[int, _SKIP_LINES]


class OutputOptions(TypedDict, total=False):
    compression: Annotated[str | None, Option(
        None, text.name, "gzip, bzip2, deflate, zstd, snappy, lz4 or, but for SequenceFiles, xz",
        f"{_OUT}compress.codec mapred.output.compression.codec", text.codec,
        "codec compressionCodecClass")]
    compression_level: Annotated[int | None, Option(None, text.number, "by default, the codec's")]
    overwrite: Annotated[bool, Option(
        False, text.switch, "replace an empty folder, an output, or a subfolder of one",
        spark="mode")]
    storage_options: Annotated[Mapping[str, Any] | None, _STORAGE]
    threads: Annotated[int | None, Option(
        None, text.number, "how many compress or encode; by default, every usable core")]
    max_file_size: Annotated[Size | None, Option(
        None, text.size, "start another part once one stores this much", spark="maxRecordsPerFile")]
    suffix: Annotated[str | None, Option(
        None, str, "what ends a part's name, before the codec's extension, such as .txt")]


class RowOutputOptions(OutputOptions, total=False):
    partition_by: Annotated[str | Sequence[str] | None, Option(
        None, text.names, "fields that become folders named like day=2027-01-04")]


class ParquetOutputOptions(RowOutputOptions, total=False):
    compression: Annotated[str | None, Option(
        "snappy", text.name, "snappy, zstd, gzip, lz4, brotli or None", spark="codec")]
    schema: Annotated[Any, Option(None, text.schema, "an Arrow schema; by default, the rows' own")]


class TextOutputOptions(OutputOptions, total=False):
    separator: Annotated[str | bytes, Option(
        "\t", text.marker, "what goes between key and value",
        "mapreduce.output.textoutputformat.separator mapred.textoutputformat.separator",
        spark="sep delimiter")]
    validate: Annotated[bool, Option(
        True, text.switch, "refuse a line break in a key or a value, or the separator in a key")]


class SequenceOutputOptions(OutputOptions, total=False):
    key_class: Annotated[str | None, Option(
        None, str, "a Writable's name, such as IntWritable; by default, the first record's")]
    value_class: Annotated[str | None, Option(None, str, "the same, for values")]
    compression_type: Annotated[str | None, Option(
        "block", str, "block or record; it is ignored without compression")]
    metadata: Annotated[Mapping[str, str] | None, Option(
        None, text.mapping, "strings to store in each file's header")]


class JobOptions(TypedDict, total=False):
    """Hadoop's settings that no one format has an option for."""

    reducers: Annotated[int, Option(
        1, text.number, "parts to write", "mapreduce.job.reduces mapred.reduce.tasks")]
    compress: Annotated[bool, Option(
        False, text.switch, "compress the parts", f"{_OUT}compress mapred.output.compress")]
# fmt: on


def options_in(declared: type) -> dict[str, Option]:
    return {name: hint.__metadata__[0] for name, hint in declared.__annotations__.items()}


ALL = [it for name, it in dict(globals()).items() if name.endswith("Options")]
