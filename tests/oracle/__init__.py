"""Real Hadoop (the `mapreduce` API) behind one long-lived JVM.

Needs a JDK 17+ on PATH and pyspark installed (only its jars are used).

    with Oracle() as o:
        r = o.run("TextInputFormat", [folder / "a.txt"], {MAX_SIZE: 5})
        r.ranges, r.records, r.error
"""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from .jvm import Jvm, encode
from .jvm import Unavailable as Unavailable

MAX_SIZE = "mapreduce.input.fileinputformat.split.maxsize"
MIN_SIZE = "mapreduce.input.fileinputformat.split.minsize"
MIN_SIZE_PER_NODE = "mapreduce.input.fileinputformat.split.minsize.per.node"
BLOCK_SIZE = "fs.local.block.size"
RECURSIVE = "mapreduce.input.fileinputformat.input.dir.recursive"
DELIMITER = "textinputformat.record.delimiter"
MAX_LINE = "mapreduce.input.linerecordreader.line.maxlength"
SEPARATOR = "mapreduce.input.keyvaluelinerecordreader.key.value.separator"
LINES_PER_MAP = "mapreduce.input.lineinputformat.linespermap"
RECORD_LENGTH = "fixedlengthinputformat.record.length"
SEQUENCE_BLOCK_SIZE = "io.seqfile.compress.blocksize"

# Our name for each codec that runs without Hadoop's native library, which rules out zstd.
CODECS = {
    "deflate": "DefaultCodec",
    "gzip": "GzipCodec",
    "bzip2": "BZip2Codec",
    "snappy": "SnappyCodec",
    "lz4": "Lz4Codec",
}
_END, _SPLIT, _RECORD = range(3)


class Chunk(NamedTuple):
    path: str
    start: int
    length: int


class JavaError(NamedTuple):
    cls: str
    message: str


class Timing(NamedTuple):
    seconds: float
    count: int


class SequenceFile(NamedTuple):
    key_class: str  # with its package
    value_class: str
    codec: str | None  # such as "GzipCodec"
    compression_type: str  # "none", "record" or "block"
    metadata: dict
    records: list


@dataclass
class Split:
    chunks: list[Chunk]  # exactly one, except for CombineTextInputFormat
    records: list = field(default_factory=list)  # those read before any error
    error: JavaError | None = None


@dataclass
class Result:
    splits: list[Split]
    records: list
    error: JavaError | None  # from planning, or else from the first split that failed

    @property
    def ranges(self):
        return [c for s in self.splits for c in s.chunks]


class Oracle:
    """One JVM; not thread-safe.

    By default it skips Hadoop's owner/mode look-up (one `ls` process per file) and the
    default keys unrelated to local input. `stock=True` turns both shortcuts off.
    `for_timing=True` gives the JVM its full optimising compiler, at some cost in start-up.
    Hadoop pools codecs, so a codec buffer size only applies on that codec's first use.
    """

    def __init__(self, stock=False, heap="1g", for_timing=False):
        flags = [f"-Xmx{heap}", "-XX:+UseSerialGC"]
        flags += [] if for_timing else ["-XX:TieredStopAtLevel=1"]
        self._jvm = Jvm(flags, ["--stock"] if stock else [])

    def __enter__(self):
        return self

    def __exit__(self, *exc):
        self.close()

    def close(self):
        self._jvm.close()

    def run(self, fmt, paths, conf=None, splits_only=False):
        """Plan splits and read each one. Hadoop's exceptions are returned, not raised.

        `fmt` is a class of `org.apache.hadoop.mapreduce.lib.input`. Each path goes to
        FileInputFormat.addInputPaths, so globs and comma lists apply. Text comes as `bytes`.
        """
        return self._ask(b"S" if splits_only else b"R", fmt, _names(paths), conf)

    def time_read(self, fmt, paths, conf=None):
        """How long one thread takes to plan and read, inside the JVM, and how many records."""
        [(nanoseconds, records)] = self._records(b"r", fmt, _names(paths), conf)
        return Timing(nanoseconds / 1e9, records)

    def time_splits(self, fmt, paths, conf=None):
        """How long getSplits takes, inside the JVM, and how many splits it gives."""
        [(nanoseconds, splits)] = self._records(b"s", fmt, _names(paths), conf)
        return Timing(nanoseconds / 1e9, splits)

    def compress(self, extension, data, conf=None):
        """`data` as Hadoop's codec for `extension` (such as ".snappy") writes it."""
        return self._records(b"C", extension, [data], conf)[0][1]

    def word_count(self, paths, output, reducers=1, conf=None):
        """Run the classic job into the folder `output`; gives each visible file's bytes by name."""
        conf = {
            "mapreduce.job.reduces": reducers,
            "hadoop.tmp.dir": self._jvm.folder,
            "mapreduce.jobtracker.staging.root.dir": f"{self._jvm.folder}/staging",
            **(conf or {}),
        }
        self._records(b"J", os.fspath(output), _names(paths), conf)
        return {p.name: p.read_bytes() for p in sorted(Path(output).glob("[!.]*"))}

    def write_sequence_file(
        self,
        path,
        records,
        key_class="Text",
        value_class="Text",
        *,
        compression=None,
        compression_type="block",
        metadata=None,
        sync_every=0,
        map_file=False,
        conf=None,
    ):
        """Write pairs with Hadoop's writer, and no `.crc` file, so that tests may damage them.

        Classes are short names, or "Point", a user's class of two ints. A map's keys and values
        are plain Python values, or `(class, value)`. `compression` is a key of CODECS.
        `sync_every=n` ends a block, or writes a marker, after every n records.
        """
        path = Path(path)
        body = b"".join(encode(key_class, k) + encode(value_class, v) for k, v in records)
        items = [key_class, value_class, body, *(x for e in (metadata or {}).items() for x in e)]
        conf = {
            "oracle.codec": CODECS[compression or "deflate"],
            "oracle.compression.type": compression_type.upper() if compression else "NONE",
            "oracle.sync.every": sync_every,
            "oracle.map.file": map_file,
            **(conf or {}),
        }
        self._records(b"W", os.fspath(path), items, conf)
        for file in (path / "data", path / "index") if map_file else (path,):
            file.with_name(f".{file.name}.crc").unlink(missing_ok=True)
        return path

    def read_sequence_file(self, path, conf=None):
        """The header and records as Hadoop's reader sees them, with Text as `str`."""
        classes, (codec, kind), (metadata, _), *records = self._records(
            b"Q", os.fspath(path), [], conf, decode=True
        )
        return SequenceFile(*classes, codec, kind.lower(), metadata, records)

    def _records(self, *request, decode=False):
        result = self._ask(*request, decode=decode)
        if result.error:
            raise RuntimeError(result.error)
        return result.records

    def _ask(self, op, name, items, conf, decode=False):
        jvm = self._jvm
        jvm.send(op, name, items, conf or {})
        result = Result([], [], None)
        while (tag := jvm.number("B")) != _END:
            if tag == _RECORD:
                result.records.append((jvm.value(decode), jvm.value(decode)))
                if result.splits:
                    result.splits[-1].records.append(result.records[-1])
            elif tag == _SPLIT:
                count = jvm.number(">i")
                chunks = [
                    Chunk(jvm.text(), jvm.number(">q"), jvm.number(">q")) for _ in range(count)
                ]
                result.splits.append(Split(chunks))
            else:
                error = JavaError(jvm.text(), jvm.text())
                result.error = result.error or error
                if result.splits:
                    result.splits[-1].error = error
        return result


def _names(paths):
    return [os.fspath(p) for p in paths]
