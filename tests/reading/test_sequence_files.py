"""SequenceFiles that real Hadoop, PySpark and other projects wrote."""

import random
import struct
import subprocess
import sys

import pytest

import mrformats as mr
from oracle import CODECS, MAX_SIZE, SEQUENCE_BLOCK_SIZE

from . import chunks, per_split, through_splits, until_error

LAYOUTS = [(None, "none"), *((codec, kind) for codec in CODECS for kind in ("record", "block"))]
THREE_LAYOUTS = [(None, "none"), ("deflate", "record"), ("snappy", "block")]
LONGS = [0, -1, 127, 128, -112, -113, 256, -257, 2**31 - 1, -(2**31)]
FLOATS = [0.0, -0.0, 0.5, 100.0, 9999999.0, 1e7, 2.0**-12, -1234.5, float("inf"), float("-inf")]
# Each class's samples, and its Arrow type.
WRITABLES = {
    "Text": (["", "é", "a\tb\n", "中" * 200, "😀"], "string"),
    "BytesWritable": ([b"", b"\x01\xab", bytes(300)], "binary"),
    "ByteWritable": ([0, -128, 127], "int8"),
    "ShortWritable": ([0, -32768, 32767], "int16"),
    "IntWritable": (LONGS, "int32"),
    "VIntWritable": (LONGS, "int32"),
    "LongWritable": ([*LONGS, 2**63 - 1, -(2**63)], "int64"),
    "VLongWritable": ([*LONGS, 2**63 - 1, -(2**63)], "int64"),
    "FloatWritable": (FLOATS, "float"),
    "DoubleWritable": ([*FLOATS, 0.001, 1e-4, 0.1, 1.5e300], "double"),
    "BooleanWritable": ([True, False], "bool"),
    "NullWritable": ([None, None], "null"),
}


def write(oracle, path, records, layout, *classes, **options):
    codec, kind = layout
    options.update(compression=codec, compression_type=kind)
    return oracle.write_sequence_file(path, records, *classes, **options)


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_each_layout_gives_hadoops_splits_and_records(tmp_path, oracle, layout):
    rng = random.Random(1)
    records = [(n, rng.randbytes(rng.choice([0, 9, 3000]))) for n in range(250)]
    records.insert(100, (-1, rng.randbytes(300_000)))  # more than one chunk of snappy or LZ4
    classes, conf = ("IntWritable", "BytesWritable"), {SEQUENCE_BLOCK_SIZE: 30_000}
    path = write(oracle, tmp_path / "s", records, layout, *classes, conf=conf)
    for size in (1000, 150_000):
        theirs = oracle.run("SequenceFileInputFormat", [path], {MAX_SIZE: size})
        fmt = mr.SequenceFileInputFormat(path, max_split_size=size)
        assert chunks(fmt) == [split.chunks for split in theirs.splits]
        assert per_split(fmt) == [split.records for split in theirs.splits]
        assert fmt.collect() == records and fmt.count() == len(records)


@pytest.mark.parametrize("layout", THREE_LAYOUTS, ids=str)
@pytest.mark.parametrize("name", WRITABLES)
def test_each_writable_in_each_mode(tmp_path, oracle, name, layout):
    samples, arrow_type = WRITABLES[name]
    records = list(zip(samples, reversed(samples), strict=True))
    path = write(oracle, tmp_path / "s", records, layout, name, name)
    fmt = mr.SequenceFileInputFormat(path)
    assert repr(fmt.collect()) == repr(records)  # which tells True from 1, and -0.0 from 0.0
    table = fmt.to_arrow()
    assert [str(column.type) for column in table.columns] == [arrow_type] * 2
    assert [(row["key"], row["value"]) for row in table.to_pylist()] == records

    text = oracle.run("SequenceFileAsTextInputFormat", [path]).records
    expected = [(key.decode(), value.decode()) for key, value in text]
    assert mr.SequenceFileInputFormat(path, mode="text").collect() == expected
    binary = oracle.run("SequenceFileAsBinaryInputFormat", [path]).records
    assert mr.SequenceFileInputFormat(path, mode="binary").collect() == binary


def test_maps_nest_and_hold_classes_without_a_fixed_id(tmp_path, oracle):
    odd = {"d": 2.5, "s": ("ShortWritable", 3), "b": ("ByteWritable", -1), "n": None, 7: b"x"}
    maps = [{}, {"a": ("IntWritable", 1)}, odd, {"inner": {"deep": {1: 0.5}}, "t": True}]
    path = oracle.write_sequence_file(tmp_path / "s", enumerate(maps), "IntWritable", "MapWritable")
    assert mr.SequenceFileInputFormat(path).collect() == oracle.read_sequence_file(path).records
    assert mr.SequenceFileInputFormat(path, mode="text").take(2) == [("0", "{}"), ("1", "{a=1}")]

    path = oracle.write_sequence_file(path, [("k", {"b": 2, "a": 1})], "Text", "SortedMapWritable")
    assert list(mr.SequenceFileInputFormat(path).first()[1].items()) == [("a", 1), ("b", 2)]


def test_a_primitive_array_is_a_list(tmp_path, oracle):
    records = [("a", [1, -2]), ("b", [])]
    path = oracle.write_sequence_file(tmp_path / "s", records, "Text", "ArrayPrimitiveWritable")
    assert mr.SequenceFileInputFormat(path).collect() == records


@pytest.mark.parametrize("layout", THREE_LAYOUTS, ids=str)
def test_a_users_own_class_gives_its_raw_bytes(tmp_path, oracle, layout):
    path = write(oracle, tmp_path / "s", [("p", (1, -2))], layout, "Text", "Point")
    assert mr.SequenceFileInputFormat(path).collect() == [("p", struct.pack(">ii", 1, -2))]


def test_text_that_is_not_utf_8_is_an_error_unless_read_as_binary(tmp_path, oracle):
    path = oracle.write_sequence_file(tmp_path / "s", [("a", "ok"), ("b", b"\xff")])
    records, error = until_error(mr.SequenceFileInputFormat(path))
    assert (records, type(error)) == ([("a", "ok")], mr.DecodeError)
    assert mr.SequenceFileInputFormat(path, mode="binary").collect()[1] == (b"\x01b", b"\x01\xff")


@pytest.mark.parametrize("layout", THREE_LAYOUTS, ids=str)
def test_the_header_is_readable_even_with_no_records(tmp_path, oracle, layout):
    metadata = {"é": "中", "a": ""}
    path = write(oracle, tmp_path / "s.gz", [], layout, "LongWritable", metadata=metadata)
    fmt = mr.SequenceFileInputFormat(path)  # the extension means nothing here
    header = fmt.header()
    assert header.key_class == "org.apache.hadoop.io.LongWritable"
    assert header.value_class == "org.apache.hadoop.io.Text"
    assert (header.compression, header.compression_type or "none") == layout
    assert header.metadata == metadata
    assert (fmt.collect(), fmt.count(), fmt.to_arrow().num_rows) == ([], 0, 0)


@pytest.mark.parametrize("layout", THREE_LAYOUTS, ids=str)
def test_a_cut_at_any_byte_gives_each_record_once(tmp_path, oracle, layout):
    records = [(f"k{n}", b"\xff" * n) for n in range(14)]  # values that look like markers
    path = write(oracle, tmp_path / "s", records, layout, "Text", "BytesWritable", sync_every=3)
    size = path.stat().st_size
    for buffer in (1, 23, 1 << 16):
        fmt = mr.SequenceFileInputFormat(path, _buffer_size=buffer)
        firsts = set()
        for at in range(1, size):
            halves = mr.FileSplit(str(path), 0, at), mr.FileSplit(str(path), at, size - at)
            first, second = (list(fmt.create_record_reader(half)) for half in halves)
            assert first + second == records, (at, buffer)
            firsts.add(len(first))
        assert firsts == {0, 3, 6, 9, 12, 14}
        for count in (2, 5, 40):
            assert [r for i in range(count) for r in fmt.shard(i, count)] == records


def test_files_of_different_layouts_and_classes_are_read_together(tmp_path, oracle):
    write(oracle, tmp_path / "a", [("a", "1")], ("gzip", "block"))
    write(oracle, tmp_path / "b", [(2, 2.5)], (None, "none"), "IntWritable", "DoubleWritable")
    assert mr.SequenceFileInputFormat(tmp_path).collect() == [("a", "1"), (2, 2.5)]


def test_a_map_files_index_is_never_taken_for_records(tmp_path, oracle):
    records = [(number, str(number)) for number in range(301)]
    folder = oracle.write_sequence_file(
        tmp_path / "out/part-r-00000", records, "IntWritable", map_file=True
    )
    assert mr.SequenceFileInputFormat(folder.parent).collect() == records
    assert mr.SequenceFileInputFormat(folder).collect() == records
    assert mr.SequenceFileInputFormat(tmp_path, recursive=True).collect() == records


def test_what_pyspark_saves(tmp_path, oracle):
    cases = {
        "text": ([("é", b"\0\1"), ("b", b"")], None),
        "numbers": ([(1, 0.1), (-2, 1e300)], "org.apache.hadoop.io.compress.GzipCodec"),
        "longs": ([(2**31, True), (2**40, False)], "org.apache.hadoop.io.compress.SnappyCodec"),
        "maps": (
            [(None, {"a": 1, "b": 2.5}), (None, {})],
            "org.apache.hadoop.io.compress.Lz4Codec",
        ),
    }
    code = f"""
import os, sys, pyspark
os.environ["PYSPARK_PYTHON"] = sys.executable
conf = pyspark.SparkConf().setMaster("local[1]").set("spark.ui.enabled", "false")
with pyspark.SparkContext(appName="save", conf=conf) as context:
    for name, (records, codec) in {cases!r}.items():
        context.parallelize(records, 2).saveAsSequenceFile(name, codec)
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    for name, (records, _) in cases.items():
        assert mr.SequenceFileInputFormat(tmp_path / name).collect() == records


@pytest.mark.parametrize(
    ("pattern", "files", "count"),
    [
        ("colinmarc/*", 12, 2),
        ("xorlev/abc_long_text_*", 9, 26),
        ("xorlev/metadata.seq", 1, 26),
        ("xorlev/simple.seq", 1, 1000),
        ("xorlev/complex.seq", 1, 1000),
        ("nutch/crawl_parse-part-00000", 1, 2598),
        ("nutch/crawldb", 1, 10),
        ("nutch/crawldb/part-r-00000/index", 1, 1),
        ("impala/*", 1, 0),
    ],
)
def test_other_projects_files(public_files, pattern, files, count):
    paths = list((public_files / "sequencefile").glob(pattern))
    assert len(paths) == files
    contents = []
    for path in paths:
        fmt = mr.SequenceFileInputFormat(path, max_split_size=1)
        contents.append(fmt.collect())
        assert len(contents[-1]) == fmt.count() == fmt.to_arrow().num_rows == count
        assert through_splits(fmt) == [r for i in range(7) for r in fmt.shard(i, 7)] == contents[0]
    if pattern == "colinmarc/*":
        assert contents[0][0] == (b"Alice", b"Practice")
