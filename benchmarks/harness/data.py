"""Benchmark inputs of any size, made once, in `MRFORMATS_BENCH_DATA` or `benchmarks/data`."""

import bz2
import gzip
import lzma
import os
import shutil
import struct
import tempfile
import zlib
from pathlib import Path

from . import corpus

KB, MB, GB, MiB = 10**3, 10**6, 10**9, 2**20
KINDS = ("short", "english", "chinese", "jsonl")  # and "source"; see corpus.py
EXTENSIONS = {
    "gzip": ".gz",
    "bzip2": ".bz2",
    "zstd": ".zst",
    "xz": ".xz",
    "deflate": ".deflate",
    "snappy": ".snappy",
    "lz4": ".lz4",
}
ROOT = Path(os.environ.get("MRFORMATS_BENCH_DATA") or Path(__file__).parents[1] / "data").resolve()


def cached(name, make):
    """The file or folder `name`, which `make(path)` creates the first time."""
    path = ROOT / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=ROOT, prefix=".") as staging:
            made = Path(staging, path.name)
            make(made)
            if not path.exists():
                made.rename(path)
    return path


def _package(name):
    return cached(f"sources/{name}", lambda folder: corpus.unpack_debian(name, folder))


def seed(kind):
    """All the distinct text of a kind; longer files repeat it."""
    make = getattr(corpus, kind)
    return cached(f"sources/{kind}.txt", lambda path: path.write_bytes(make(_package))).read_bytes()


def _fill(path, lines, size):
    with path.open("wb") as file:
        for _ in range(size // len(lines)):
            file.write(lines)
        if rest := size % len(lines):
            file.write(lines[: lines.index(b"\n", rest - 1) + 1])


def text(kind, size, encoding="utf-8"):
    """A file of `size` bytes, rounded up to a whole line."""

    def make(path):
        _fill(path, seed(kind).decode().encode(encoding, "ignore"), size)

    return cached(f"{kind}-{size}{'' if encoding == 'utf-8' else '-' + encoding}.txt", make)


def pairs(kind, size):
    """A file of `number TAB line`."""

    def make(path):
        _fill(path, b"".join(b"%d\t%b" % x for x in enumerate(seed(kind).splitlines(True))), size)

    return cached(f"{kind}-{size}.tsv", make)


def fixed(kind, size):
    """A file of exactly `size` bytes."""

    def make(path):
        _fill(path, seed(kind), size)
        os.truncate(path, size)

    return cached(f"{kind}-{size}.bin", make)


def folder(kind, count, size, compression=None, suffix=".txt"):
    """A folder of `count` different files of about `size` bytes before compression."""

    def make(path):
        path.mkdir()
        lines = seed(kind)
        ring, start = lines * (size // len(lines) + 2), 0
        for number in range(count):
            end = ring.index(b"\n", start + size - 1) + 1
            name = f"part-{number:06}{suffix}{EXTENSIONS.get(compression, '')}"
            (path / name).write_bytes(compress(ring[start:end], compression))
            start = end % len(lines)

    return cached(f"{kind}-{count}x{size}-{compression or 'plain'}{suffix}.d", make)


def compressed(path, compression):
    """The file `path` as one stream, written by the codec's reference library at its default."""
    if compression is None:
        return path

    def make(target):
        if compression == "gzip":  # streamed, since this one is used at the largest sizes
            with path.open("rb") as source, gzip.open(target, "wb", 6) as sink:
                shutil.copyfileobj(source, sink)
        else:
            target.write_bytes(compress(path.read_bytes(), compression))

    return cached(path.name + EXTENSIONS[compression], make)


def repeated(path, times):
    """The file `path`, that many times over."""

    def make(target):
        contents = path.read_bytes()
        with target.open("wb") as file:
            file.writelines([contents] * times)

    return cached(f"{times}x-{path.name}", make)


def compress(data, compression):
    if compression == "zstd":
        import zstandard

        return zstandard.compress(data)
    if compression in ("snappy", "lz4"):
        return _hadoop_blocks(data, compression)
    if compression == "gzip":
        return gzip.compress(data, 6)
    return {None: bytes, "bzip2": bz2.compress, "xz": lzma.compress, "deflate": zlib.compress}[
        compression
    ](data)


def _hadoop_blocks(data, compression, block=200_000):
    import cramjam

    parts = []
    for start in range(0, len(data), block):
        raw = data[start : start + block]
        if compression == "snappy":
            packed = cramjam.snappy.compress_raw(raw)
        else:
            packed = cramjam.lz4.compress_block(raw, store_size=False)
        parts += [struct.pack(">II", len(raw), len(packed)), bytes(packed)]
    return b"".join(parts)
