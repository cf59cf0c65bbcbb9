"""Each option of each file format, declared once: its type, default, meaning and other names."""

from collections.abc import Callable, Mapping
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


class TextOptions(FileOptions, total=False):
    delimiter: Annotated[str | bytes | None, Option(
        None, text.marker, "what ends a record; by default LF, CR and CRLF",
        "textinputformat.record.delimiter", spark="lineSep")]
    record_start: Annotated[str | None, Option(
        None, str, "a regular expression: a record runs from one matching line to the next")]
    encoding: Annotated[str | None, Option(
        "utf-8", text.name, "a Python codec, or None for bytes", spark="charset use_unicode")]
    errors: Annotated[str, Option("strict", str, "any of Python's error handlers, such as replace")]
    max_record_size: Annotated[Size, _MAX_RECORD_SIZE._replace(
        hadoop="mapreduce.input.linerecordreader.line.maxlength mapred.linerecordreader.maxlength")]
    on_bad_record: Annotated[Literal["raise", "skip"], Option(
        "raise", str, "raise, or skip undecodable and oversized records", spark="mode")]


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


class OutputOptions(TypedDict, total=False):
    compression: Annotated[str | None, Option(
        None, text.name, "gzip, bzip2, deflate, zstd, snappy, lz4 or, but for SequenceFiles, xz",
        f"{_OUT}compress.codec mapred.output.compression.codec", text.codec,
        "codec compressionCodecClass")]
    compression_level: Annotated[int | None, Option(None, text.number, "by default, the codec's")]
    overwrite: Annotated[bool, Option(
        False, text.switch, "replace an empty folder, or one that holds _SUCCESS", spark="mode")]
    storage_options: Annotated[Mapping[str, Any] | None, _STORAGE]
    threads: Annotated[int | None, Option(
        None, text.number, "how many compress or encode; by default, every usable core")]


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
