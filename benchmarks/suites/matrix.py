"""Each format and codec through each interface, small and large, on text that nothing was tuned to.

No large cell may be slower than plain Python over the codec's fastest library, which is given the
easier job of lines without offsets. SequenceFiles are in `binary.py`.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
from collections import deque
from functools import partial
from itertools import chain, islice
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

import mrformats as mr
from harness import GB, KB, MB, Peer, cell, data, last

from . import _streams
from ._streams import RECORD_LENGTH, values

FORMATS = {
    "text": mr.TextInputFormat,
    "n-line": partial(mr.NLineInputFormat, lines_per_split=50_000),
    "key-value": mr.KeyValueTextInputFormat,
    "combine": mr.CombineTextInputFormat,
    "fixed": partial(mr.FixedLengthInputFormat, record_length=RECORD_LENGTH),
}
CODECS = tuple(data.EXTENSIONS)


def input_for(run, name, codec, size):
    """A file, and the bytes that it decodes to. With --large, text and plain files are of 2 GB."""
    make = partial({"key-value": data.pairs, "fixed": data.fixed}.get(name, data.text), "source")
    if size != "large":
        size = {"1KB": KB, "1MB": MB}[size]
    elif run.scale > 1 and (name == "text" or not codec):
        size = 2 * GB
        # Compressing all of it would take too long, but zlib's readers stop after one stream.
        if codec not in (None, "deflate"):
            return data.repeated(data.compressed(make(size // 32), codec), 32), size
    else:
        size = run.scaled(8 * MB if codec else 32 * MB)
    return data.compressed(make(size), codec), size


def iterate(name, path):
    return lambda: last(FORMATS[name](path))[1], lambda: deque(values(name, path), 1).pop()


def splits(name, path):
    def ours():
        source = FORMATS[name](path, max_split_size="4MiB")
        return last(chain.from_iterable(map(source.create_record_reader, source.get_splits())))[1]

    return ours, iterate(name, path)[1]


def batches(name, path):
    def theirs():
        stream = values(name, path)
        return sum(map(len, iter(lambda: list(islice(stream, 4096)), [])))

    return lambda: sum(len(batch.values) for batch in FORMATS[name](path).batches(4096)), theirs


def arrow(name, path):
    def theirs():
        with _streams.reading(path) as stream:
            if name == "fixed":
                whole = pa.py_buffer(stream.read())
                rows = len(whole) // RECORD_LENGTH
                return len(pa.Array.from_buffers(pa.binary(RECORD_LENGTH), rows, [None, whole]))
            columns, separator = (["k", "v"], "\t") if name == "key-value" else (["v"], "\x01")
            return pyarrow.csv.read_csv(
                path if path.suffix in (".txt", ".tsv") else stream,
                pyarrow.csv.ReadOptions(column_names=columns),
                pyarrow.csv.ParseOptions(
                    delimiter=separator, quote_char=False, ignore_empty_lines=False
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(columns, pa.string())),
            ).num_rows

    return lambda: FORMATS[name](path).to_arrow().num_rows, theirs


def command(name, path):
    def output(*arguments):
        return subprocess.run([sys.executable, *arguments], check=True, capture_output=True).stdout

    flags = ["--format", name] + ["--record-length", str(RECORD_LENGTH)] * (name == "fixed")
    return (
        lambda: output(Path(sysconfig.get_path("scripts"), "mrformats"), "cat", *flags, path),
        lambda: output(Path(_streams.__file__), name, path),
    )


INTERFACES = {f.__name__: f for f in (iterate, splits, batches, arrow, command)}
NAME = "{name}/{codec}/{interface}/{size}"
OTHERS = tuple(FORMATS)[1:]


@cell(NAME, name=OTHERS, codec=CODECS, interface=["iterate"], size=["large"])
@cell(NAME, name=["text"], codec=CODECS, interface=INTERFACES, size=["1KB", "large"])
@cell(NAME, name=FORMATS, codec=["plain"], interface=INTERFACES, size=["1KB", "1MB", "large"])
def read(run, name, codec, interface, size):
    codec = None if codec == "plain" else codec
    path, size = input_for(run, name, codec, size)
    ours, theirs = INTERFACES[interface](name, path)
    run.race(
        ours,
        Peer("pyarrow" if interface == "arrow" else "plain Python", theirs),
        digest=lambda result: result.removesuffix("\n") if isinstance(result, str) else result,
        size=size,
        rounds=3 if size > MB else 10,
        chart=False,
    )


@cell("writer/{codec}/{size}", codec=("plain", *CODECS), size=["1KB", "large"])
def write(run, codec, size):
    codec = None if codec == "plain" else codec
    size = KB if size == "1KB" else run.scaled(2 * MB if codec == "xz" else 8 * MB)
    records = mr.KeyValueTextInputFormat(data.pairs("source", size)).collect()
    folder = run.tmp / "out"
    part = folder / f"part-r-00000{data.EXTENSIONS.get(codec, '')}"

    def ours():
        mr.TextOutputFormat(folder, compression=codec).write(records)

    def theirs():
        folder.mkdir()
        text = "".join([f"{key}\t{value}\n" for key, value in records])
        with part.open("wb") as file:
            file.write(data.compress(text.encode(), codec))
            file.flush()
            os.fsync(file.fileno())

    def read_back(_):
        with _streams.reading(part) as stream:
            return stream.read()

    # The peer syncs one file, and makes no folder appear whole.
    run.race(
        ours,
        Peer("plain Python", theirs),
        digest=read_back,
        before=lambda: shutil.rmtree(folder, ignore_errors=True),
        size=size,
        rounds=2 if size > KB else 10,
        chart=False,
    )
