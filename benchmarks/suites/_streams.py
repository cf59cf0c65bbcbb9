"""Plain Python's way to read each codec and format. As a script, it is the peer of `cat`."""

import io
import os
import struct
import sys
from functools import partial

RECORD_LENGTH = 100
_WORTH_THREADS = 100_000  # compressed bytes
_LZ4_CHUNK = 261_100  # the most that Hadoop puts in one


def _hadoop_blocks(data, decode):
    position, parts = 0, []
    while position < len(data):
        (left,) = struct.unpack_from(">I", data, position)
        position += 4
        while left:
            (length,) = struct.unpack_from(">I", data, position)
            parts.append(bytes(decode(data[position + 4 : position + 4 + length], left)))
            left -= len(parts[-1])
            position += 4 + length
    return b"".join(parts)


def reading(path):
    """A binary stream of the file's uncompressed bytes. Imports wait until they are needed."""
    extension = os.path.splitext(path)[1]
    if extension == ".gz":
        from isal import igzip, igzip_threaded

        return (igzip_threaded if os.path.getsize(path) > _WORTH_THREADS else igzip).open(
            path, "rb"
        )
    if extension == ".bz2":
        import bz2

        import indexed_bzip2

        if os.path.getsize(path) > _WORTH_THREADS:
            return indexed_bzip2.open(os.fspath(path), parallelization=os.cpu_count())
        return bz2.open(path)
    if extension == ".zst":
        import zstandard

        decoder = zstandard.ZstdDecompressor()
        return io.BufferedReader(decoder.stream_reader(open(path, "rb"), read_across_frames=True))
    if extension == ".xz":
        import lzma

        return lzma.open(path)
    if extension not in (".deflate", ".snappy", ".lz4"):
        return open(path, "rb")

    with open(path, "rb") as file:
        data = file.read()
    if extension == ".deflate":
        from isal import isal_zlib

        return io.BytesIO(isal_zlib.decompress(data))
    from cramjam import lz4, snappy

    if extension == ".snappy":
        return io.BytesIO(_hadoop_blocks(data, lambda chunk, _: snappy.decompress_raw(chunk)))
    return io.BytesIO(
        _hadoop_blocks(data, lambda chunk, left: lz4.decompress_block(chunk, min(left, _LZ4_CHUNK)))
    )


def values(name, path):
    """An iterator of the values; whole lines keep their ends."""
    if name == "fixed":
        return iter(partial(reading(path).read, RECORD_LENGTH), b"")
    lines = io.TextIOWrapper(reading(path), encoding="utf-8")
    if name == "key-value":
        return (line.rstrip("\n").partition("\t")[2] for line in lines)
    return lines


if __name__ == "__main__":
    name, path = sys.argv[1:]
    with open(sys.stdout.fileno(), "wb", 1 << 16) as output:
        if name == "fixed":
            output.writelines(record + b"\n" for record in values(name, path))
        else:
            output.writelines(map(str.encode, values("text", path)))
