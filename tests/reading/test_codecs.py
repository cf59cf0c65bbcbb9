"""Compressed input and output, held to real Hadoop and to each codec's own tools."""

import bz2
import gzip
import lzma
import os
import random
import struct
import subprocess
import sys
import zlib
from functools import cache

import cramjam
import pytest

import mrformats as mr
from needs import need_program
from oracle import MAX_SIZE
from reading import model, per_split, run_python, through_splits, until_error, values, write


def tool(*command):
    def run(data):
        need_program(command[0])
        return subprocess.run(command, input=data, stdout=subprocess.PIPE, check=True).stdout

    return run


def hadoop_block(encode):
    def compress(data, chunk_size=200_000):
        starts = range(0, len(data), chunk_size)
        chunks = [bytes(encode(data[start : start + chunk_size])) for start in starts]
        return struct.pack(">I", len(data)) + b"".join(map(with_length, chunks))

    return compress


def with_length(chunk):
    return struct.pack(">I", len(chunk)) + chunk


def snappy_java(data):
    chunk = bytes(cramjam.snappy.compress_raw(data))
    return b"\x82SNAPPY\0" + struct.pack(">II", 1, 1) + with_length(chunk)


# Other people's writers, by the name of the file that they make.
WRITERS = {
    "python.gz": gzip.compress,
    "bgzip.bgz": tool("bgzip"),
    "python.bz2": lambda data: bz2.compress(data, 1),
    "python.deflate": zlib.compress,
    "tool.zst": tool("zstd"),
    "long.zstd": tool("zstd", "--long=31"),
    "python.xz": lambda data: lzma.compress(data, preset=0),
    "blocks.xz": tool("xz", "-0", "--block-size=50000", "--check=sha256"),
    "hadoop.snappy": hadoop_block(cramjam.snappy.compress_raw),
    "frames.snappy": lambda data: bytes(cramjam.snappy.compress(data)),
    "java.snappy": snappy_java,
    "hadoop.lz4": hadoop_block(lambda data: cramjam.lz4.compress_block(data, store_size=False)),
    "tool.lz4": tool("lz4"),
    "linked.lz4": tool("lz4", "-B4", "-BD", "-BX"),
    "legacy.lz4": tool("lz4", "-l"),
}
ONE_FOR_EACH_CODEC = [
    *(name for name in WRITERS if name.startswith(("python", "hadoop"))),
    "tool.zst",
]
# These do not mark their end, so a cut between two of their parts leaves a whole file.
OPEN_ENDED = {"bgzip.bgz", "frames.snappy", "java.snappy", "legacy.lz4"}
NO_CHECKSUM = {"hadoop.snappy", "java.snappy", "hadoop.lz4", "legacy.lz4"}
SKIPPABLE_FRAME = b"\x53\x2a\x4d\x18" + struct.pack("<I", 5) + b"a\nb\nc"


@cache
def prose(size):
    rng = random.Random(size)
    words = [rng.randbytes(rng.randint(1, 5)).hex().encode() for _ in range(2000)]
    lines = (b" ".join(rng.choices(words, k=rng.randint(0, 12))) for _ in range(size // 40))
    return b"\n".join(lines) + b"\n"


def raw(path, **options):
    return mr.TextInputFormat(path, encoding=None, **options)


def rest_after(fmt, count):
    reader = iter(fmt)
    for _ in range(count):
        next(reader)
    resumed = iter(fmt)
    resumed.load_state_dict(reader.state_dict())
    return list(resumed)


@pytest.mark.parametrize("name", WRITERS)
def test_concatenated_streams_read_whole_and_lines_span_them(tmp_path, name):
    text = prose(700_000)
    parts = [text[:5], b"", text[5:400_001], b"", b"", text[400_001:], b""]
    path = write(tmp_path / name, b"".join(map(WRITERS[name], parts)))
    for threads in (1, 3):
        assert raw(path, threads=threads).collect() == model(text)


@pytest.mark.parametrize("name", WRITERS)
def test_a_cut_at_any_byte_is_an_error(tmp_path, name):
    text = prose(200)
    stored, unnoticed = WRITERS[name](text), 0
    for length in range(1, len(stored)):
        path = write(tmp_path / name, stored[:length])
        records, error = until_error(raw(path))
        assert records == model(text)[: len(records)]
        if error is None:
            unnoticed += 1
        else:
            assert isinstance(error, mr.CorruptInputError) and str(path) in str(error)
    assert unnoticed == (name in OPEN_ENDED)


@pytest.mark.parametrize("name", WRITERS)
def test_damage_is_an_error_wherever_there_is_a_checksum(tmp_path, name):
    text = prose(200)
    stored, rng = WRITERS[name](text), random.Random(0)
    for place in range(len(stored)):
        damaged = bytearray(stored)
        damaged[place] ^= 1 << rng.randrange(8)
        records, error = until_error(raw(write(tmp_path / name, damaged)))
        if error is None:
            assert records == model(text) or name in NO_CHECKSUM, place
        else:
            assert isinstance(error, mr.CorruptInputError)


@pytest.mark.parametrize("name", ONE_FOR_EACH_CODEC)
def test_an_empty_file_is_an_error_where_it_is_in_hadoop(tmp_path, name):
    records, error = until_error(raw(write(tmp_path / name, b"")))
    assert records == []
    assert (error is None) == name.endswith((".bz2", ".snappy", ".lz4"))


@pytest.mark.parametrize("name", ONE_FOR_EACH_CODEC)
def test_plain_text_under_a_codecs_name(tmp_path, name):
    path = write(tmp_path / name, b"plain\ntext\n")
    with pytest.raises(mr.CorruptInputError, match="compression=None"):
        raw(path).collect()
    assert values(raw(path, compression=None)) == [b"plain", b"text"]


@pytest.mark.parametrize("name", ["tool.zst", "tool.lz4"])
def test_skippable_frames_are_skipped(tmp_path, name):
    stored = SKIPPABLE_FRAME.join([b"", WRITERS[name](b"x\n"), WRITERS[name](b"y\n"), b""])
    assert raw(write(tmp_path / name, stored)).collect() == [(0, b"x"), (2, b"y")]
    with pytest.raises(mr.CorruptInputError):
        raw(write(tmp_path / name, stored[:-1])).collect()


@pytest.mark.parametrize(
    ("name", "stored"),
    [
        ("p.snappy", b"\x00\x00\x00\x04\x00\x00\x00\x06\x04\x0ca\nb\n"),
        ("window-of-2-GiB.zst", b"(\xb5/\xfd\x00\xa8!\x00\x00a\nb\n"),
        ("padded.xz", lzma.compress(b"a\n") + bytes(8) + lzma.compress(b"b\n") + bytes(4)),
        ("CAPITALS.GZIP", gzip.compress(b"a\nb\n")),
    ],
)
def test_small_unusual_files(tmp_path, name, stored):
    assert mr.TextInputFormat(write(tmp_path / name, stored)).collect() == [(0, "a"), (2, "b")]


@pytest.mark.parametrize("name", ["hadoop.snappy", "hadoop.lz4"])
def test_a_chunk_larger_than_hadoop_can_read(tmp_path, name):
    text = b"the same line again\n" * 200_000
    path = write(tmp_path / name, WRITERS[name](text, chunk_size=len(text)))
    assert raw(path).count() == 200_000


PEAK_GROWTH = """
    def peak():
        return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
    before = peak()
    for path in sys.argv[1:]:
        try:
            mr.TextInputFormat(path, max_record_size="1MiB", threads=2).collect()
        except mr.InputError as error:
            print(type(error).__name__)
    print((peak() - before) >> 10)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads its peak memory from /proc")
def test_no_length_field_or_bomb_takes_much_memory(tmp_path):
    huge = struct.pack(">I", 2**31 - 1)
    liars = {
        "chunk.snappy": huge + struct.pack(">I", 2**26) + b"abc",
        "text.snappy": huge + with_length(b"\xff\xff\xff\xff\x07\x00a"),
        "block.lz4": huge + with_length(b"\x10a"),
        "skip.lz4": SKIPPABLE_FRAME[:4] + b"\xff" * 5,
        "size.zst": b"(\xb5/\xfd\xe0" + struct.pack("<Q", 2**31 - 1) + b"\x09\0\0a",
        "size.gz": gzip.compress(b"a\n")[:-4] + b"\xff" * 4,
    }
    zeros = bytes(32 << 20)
    bombs = {name: WRITERS[name](zeros) * 32 for name in ("python.gz", "python.bz2", "tool.zst")}
    paths = [write(tmp_path / name, stored) for name, stored in (liars | bombs).items()]
    *errors, growth = run_python(PEAK_GROWTH, *paths).split()
    assert errors == ["CorruptInputError"] * len(liars) + ["RecordTooLargeError"] * len(bombs)
    assert int(growth) < 150


@pytest.mark.parametrize("name", ONE_FOR_EACH_CODEC)
@pytest.mark.parametrize("streams", [1, 7])
def test_shards_resumes_n_line_and_index(tmp_path, name, streams):
    text = prose(500_000)
    size = len(text) // streams + 1
    parts = [text[start : start + size] for start in range(0, len(text), size)]
    path = write(tmp_path / name, b"".join(map(WRITERS[name], parts)))
    fmt, expected = raw(path), model(text)

    assert [record for i in range(3) for record in fmt.shard(i, 3)] == expected
    for count in (0, 1, 4000, len(expected) - 1, len(expected)):
        assert rest_after(fmt, count) == expected[count:]
    groups = per_split(mr.NLineInputFormat(path, lines_per_split=3000, encoding=None))
    assert groups == [expected[start : start + 3000] for start in range(0, len(expected), 3000)]
    places = [len(expected) - 1, 0, 7000, 6999]
    assert list(fmt.index().take(places)) == [expected[place] for place in places]


@pytest.mark.parametrize("extension", [".gz", ".bz2", ".deflate", ".snappy", ".lz4"])
@pytest.mark.parametrize("size", [0, 100, 600_000])
def test_we_read_what_hadoop_writes(tmp_path, oracle, extension, size):
    text = prose(size)[1:]
    path = write(tmp_path / f"part{extension}", oracle.compress(extension, text) * 2)
    assert raw(path).collect() == model(text * 2)


def test_hadoops_randomised_bzip2_blocks(tmp_path, oracle):
    text = b"again and again\n" * 7000 + prose(150_000) + b"and yet again\n" * 20_000
    stored = oracle.compress(".bz2", text, {"bzip2.compress.blocksize": 1})
    stored += oracle.compress(".bz2", b"again and again\n" * 2000)
    bits = f"{int.from_bytes(stored, 'big'):b}"
    flags = [block[32] for block in bits.split(f"{0x314159265359:048b}")[1:]]
    assert "1" in flags
    path = write(tmp_path / "randomised.bz2", stored)
    expected = model(bz2.decompress(stored))
    assert raw(path).collect() == expected
    assert through_splits(raw(path, max_split_size=5000)) == expected


READERS = {
    "gzip": tool("gzip", "-d"),
    "bzip2": tool("bzip2", "-d"),
    "zstd": tool("zstd", "-d"),
    "xz": tool("xz", "-d"),
    "deflate": zlib.decompress,
    "snappy": None,
    "lz4": None,
}


@pytest.mark.parametrize("codec", READERS)
@pytest.mark.parametrize("count", [0, 30_000])
def test_hadoop_and_the_standard_tools_read_what_we_write(tmp_path, oracle, codec, count):
    lines = [b"%d %b" % (number, b"of many words " * 7) for number in range(count)]
    text = b"".join(line + b"\n" for line in lines)
    mr.TextOutputFormat(tmp_path / "out", compression=codec).write((None, x) for x in lines)
    (path,) = (tmp_path / "out").glob("part-*")
    assert raw(path).collect() == model(text)
    if READERS[codec]:
        assert READERS[codec](path.read_bytes()) == text
    if codec not in ("zstd", "xz"):
        result = oracle.run("TextInputFormat", [path])
        assert (result.error, result.records) == (None, model(text))


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("blockEndingInCR.txt.bz2", [30_000, 68_247, 136_493, 136_494, 136_495]),
        ("blockEndingInCRThenLF.txt.bz2", [30_000, 136_494]),
        ("compressedMultibyteDelimiter.txt.bz2", range(38, 1200, 37)),
        ("recordSpanningMultipleSplits.txt.bz2", range(1, 100, 3)),
        ("concat.bz2", range(1, 210, 3)),
        ("testCompressThenConcat.txt.bz2", range(20, 3100, 101)),
        ("testConcatThenCompress.txt.bz2", range(20, 2600, 301)),
        ("concat.gz", [1, 1000]),
        ("testCompressThenConcat.txt.gz", [100]),
        ("testConcatThenCompress.txt.gz", [100]),
    ],
)
def test_hadoops_files_give_hadoops_records_in_each_split(public_files, oracle, name, sizes):
    path = public_files / "hadoop" / name
    for size in sizes:
        theirs = oracle.run("TextInputFormat", [path], {MAX_SIZE: size})
        assert theirs.error is None
        ours = per_split(raw(path, max_split_size=size))
        assert [*map(values, ours)] == [values(split.records) for split in theirs.splits], size
        assert [record for records in ours for record in records] == raw(path).collect(), size


def test_hadoops_zstd_file(public_files):
    path = public_files / "hadoop/test_file.txt"
    assert raw(f"{path}.zst").collect() == model(path.read_bytes())


def test_a_damaged_bzip2_marker_is_an_error_at_any_split_size(tmp_path):
    streams = [bytearray(bz2.compress(text)) for text in (b"aa\nbb\n", b"cc\n", b"dd\nee\n")]
    streams[1][6] ^= 1
    path = write(tmp_path / "damaged.bz2", b"".join(streams))
    for size in range(1, path.stat().st_size):
        with pytest.raises(mr.CorruptInputError, match="marker"):
            through_splits(raw(path, max_split_size=size))


@pytest.mark.parametrize(
    ("name", "stream_size"),
    [("python.gz", None), ("bgzip.bgz", None), ("python.bz2", None), ("tool.zst", 300_000)],
)
def test_splittable_gives_true_offsets_by_every_route(tmp_path, name, stream_size):
    text = prose(3_000_000)
    size = stream_size or len(text)
    parts = [text[start : start + size] for start in range(0, len(text), size)]
    path = write(tmp_path / name, b"".join(map(WRITERS[name], parts)))
    fmt, expected = raw(path, max_split_size=150_000).splittable(tmp_path / "index"), model(text)

    assert len(fmt.get_splits()) > 4
    assert through_splits(fmt) == fmt.collect() == expected
    shards = [fmt.shard(index, 3).collect() for index in range(3)]
    assert all(shards) and [record for shard in shards for record in shard] == expected
    assert rest_after(fmt, 60_000) == expected[60_000:]
    places = [len(expected) - 1, 0, 40_000]
    assert list(fmt.index().take(places)) == [expected[place] for place in places]


def test_a_split_of_an_indexed_gzip_file_reads_nothing_far_before_it(tmp_path):
    text = prose(3_000_000)
    path = write(tmp_path / "a.gz", gzip.compress(text, 1))
    fmt = raw(path, max_split_size=150_000).splittable(tmp_path / "index")
    last, listed = fmt.get_splits()[-1], path.stat()
    expected = list(fmt.create_record_reader(last))
    with path.open("r+b") as file:
        file.write(bytes(listed.st_size // 3))
    os.utime(path, ns=(listed.st_atime_ns, listed.st_mtime_ns))
    assert expected and list(fmt.create_record_reader(last)) == expected
    with pytest.raises(mr.CorruptInputError):
        raw(path).splittable(tmp_path / "index")


def test_damage_after_indexing_is_an_error_before_any_wrong_record(tmp_path):
    text = prose(3_000_000)
    path = write(tmp_path / "a.gz", gzip.compress(text, 0))
    fmt, listed = raw(path).splittable(tmp_path / "index"), path.stat()
    with path.open("r+b") as file:
        file.seek(1_500_000)
        file.write(b"!")
    os.utime(path, ns=(listed.st_atime_ns, listed.st_mtime_ns))
    records, error = until_error(fmt)
    assert isinstance(error, mr.CorruptInputError)
    assert len(records) > 30_000 and records == model(text)[: len(records)]


def test_a_checkpoint_index_is_reused_rebuilt_and_never_put_over_another_file(tmp_path):
    path, index = write(tmp_path / "a.gz", gzip.compress(b"old\n")), tmp_path / "index"
    raw(path).splittable(index)
    built = index.stat()
    raw(path).splittable(index)
    assert (index.stat().st_ino, index.stat().st_mtime_ns) == (built.st_ino, built.st_mtime_ns)

    write(path, gzip.compress(b"new\nlines\n"))
    assert values(raw(path).splittable(index)) == [b"new", b"lines"]
    write(index, index.read_bytes()[:-1])
    assert values(raw(path).splittable(index)) == [b"new", b"lines"]
    with pytest.raises(FileExistsError):
        raw(path).splittable(path)
    assert gzip.decompress(path.read_bytes()) == b"new\nlines\n"


@pytest.mark.parametrize("codec", ["gzip", "bzip2", "zstd"])
def test_our_own_output_splits_again(tmp_path, codec):
    lines = prose(3_000_000).splitlines() * (2 if codec == "zstd" else 1)
    mr.TextOutputFormat(tmp_path / "out", compression=codec).write((None, x) for x in lines)
    fmt = raw(tmp_path / "out", max_split_size=200_000).splittable(tmp_path / "index")
    assert len(fmt.get_splits()) > 1
    assert values(through_splits(fmt)) == lines
