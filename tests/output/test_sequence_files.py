"""SequenceFileOutputFormat, against real Hadoop."""

import os

import numpy as np
import pytest

import mrformats as mr
from oracle import CODECS, MAX_SIZE

IO = "org.apache.hadoop.io."


@pytest.fixture
def written(tmp_path):
    def write(records, **options):
        mr.SequenceFileOutputFormat(tmp_path / "out", overwrite=True, **options).write(records)
        return tmp_path / "out/part-r-00000"

    return write


def without_sync(path, header_length):
    data = path.read_bytes()
    return data.replace(data[header_length - 16 : header_length], b"SYNC")


def long_records():
    return [(n, f"é{n} " * (n % 700)) for n in range(1200)]


def test_an_uncompressed_file_is_byte_for_byte_hadoops(written, oracle, tmp_path):
    metadata = {"b": "2", "a": "é"}
    header = written([], key_class="LongWritable", value_class="Text", metadata=metadata)
    length = header.stat().st_size
    theirs = oracle.write_sequence_file(
        tmp_path / "theirs", long_records(), "LongWritable", metadata=metadata
    )
    ours = written(long_records(), metadata=metadata)
    assert without_sync(ours, length) == without_sync(theirs, length)


@pytest.mark.parametrize("kind", ["record", "block"])
@pytest.mark.parametrize("codec", CODECS)
def test_hadoop_reads_each_codec_whole_and_in_splits(written, oracle, codec, kind):
    records = long_records()[:: 8 if (codec, kind) == ("bzip2", "record") else 1]
    records.append((-1, "larger than a snappy chunk " * 12_000))
    path = written(records, compression=codec, compression_type=kind)
    found = oracle.read_sequence_file(path)
    assert (found.codec, found.compression_type, found.records) == (CODECS[codec], kind, records)
    split = oracle.run("SequenceFileAsTextInputFormat", [path], {MAX_SIZE: 1})
    assert [int(key) for key, _ in split.records] == [key for key, _ in records]


@pytest.mark.parametrize("kind", ["record", "block"])
@pytest.mark.parametrize("codec", CODECS)
def test_hadoop_reads_empty_values_and_empty_files(written, oracle, codec, kind):
    for records in ([], [(None, None)] * 3):
        path = written(records, compression=codec, compression_type=kind)
        assert oracle.read_sequence_file(path).records == records


def test_blocks_end_where_hadoops_do(written, oracle, tmp_path):
    def counts(path):
        data = path.read_bytes()
        marker = data[data.index(b"\xff" * 4) :][:20]
        return [block[:3] for block in data.split(marker)[1:]]

    records = [(n, "x" * 100) for n in range(20_000)]
    theirs = oracle.write_sequence_file(tmp_path / "t", records, "LongWritable", compression="gzip")
    assert counts(written(records, compression="gzip")) == counts(theirs)


@pytest.mark.parametrize(
    ("value", "name"),
    [
        ("é", "Text"),
        (b"\xff", "BytesWritable"),
        (1, "LongWritable"),
        (0.1, "DoubleWritable"),
        (True, "BooleanWritable"),
        (None, "NullWritable"),
        ({"a": 1, 2.5: {b"k": None, True: 0.5}}, "MapWritable"),
        (np.int32(7), "LongWritable"),
        (np.float32(0.5), "DoubleWritable"),
        (np.True_, "BooleanWritable"),
        (bytearray(b"a"), "BytesWritable"),
    ],
)
def test_classes_are_inferred(written, oracle, value, name):
    found = oracle.read_sequence_file(written([("k", value)]))
    assert (found.value_class, found.records) == (IO + name, [("k", value)])


@pytest.mark.parametrize(
    ("name", "bits"),
    [("Byte", 8), ("Short", 16), ("Int", 32), ("VInt", 32), ("Long", 64), ("VLong", 64)],
)
def test_a_named_integer_class_holds_its_range_and_no_more(written, oracle, name, bits):
    edge, name = 2 ** (bits - 1), f"{name}Writable"
    found = oracle.read_sequence_file(
        written([(-edge, edge - 1)], key_class=name, value_class=name)
    )
    assert (found.key_class, found.records) == (IO + name, [(-edge, edge - 1)])
    for number in (edge, -edge - 1):
        with pytest.raises(ValueError, match="record 0"):
            written([(number, 0)], key_class=IO + name)


def test_floats_take_only_what_they_can_hold(written, oracle):
    assert oracle.read_sequence_file(written([(1, 0.5), (2, 3)])).records == [(1, 0.5), (2, 3.0)]
    for value, name in [(2**53 + 1, "DoubleWritable"), (1e300, "FloatWritable")]:
        with pytest.raises(ValueError, match="does not fit"):
            written([(1, value)], value_class=name)


@pytest.mark.parametrize("values", [["a", None], [1, 1.5], [1, True], ["a", b"a"], [(1, 2)], [[1]]])
def test_a_file_has_one_class(written, tmp_path, values):
    with pytest.raises(TypeError, match=f"record {len(values) - 1}"):
        written(enumerate(values))
    assert os.listdir(tmp_path) == []


def test_a_map_that_holds_itself_is_refused(written):
    loop = {}
    loop["self"] = loop
    with pytest.raises(ValueError, match="deep"):
        written([(1, loop)])


def test_a_class_of_the_users_own_is_written_from_its_bytes(written):
    data = written([(None, b"\1\2")], value_class="com.example.Point").read_bytes()
    assert b"\x11com.example.Point" in data
    assert data.endswith(b"\0\0\0\2\0\0\0\0\1\2")
    with pytest.raises(TypeError, match="serialised"):
        written([(None, "text")], value_class="com.example.Point")


def test_arrow_gives_the_same_classes_even_with_no_rows(written, oracle):
    pa = pytest.importorskip("pyarrow")
    table = pa.table({"k": pa.array([1, 2], "int32"), "v": ["a", "b"]})
    for rows, records in [(table, [(1, "a"), (2, "b")]), (table.schema.empty_table(), [])]:
        found = oracle.read_sequence_file(written(rows))
        assert (found.key_class, found.value_class) == (IO + "LongWritable", IO + "Text")
        assert found.records == records


def test_compression_type_is_ignored_without_compression(written, oracle):
    path = written([(1, 2)], compression_type="block")
    assert oracle.read_sequence_file(path).compression_type == "none"


@pytest.mark.parametrize(
    "options",
    [
        {"key_class": "IntWriteable"},
        {"compression": "xz"},
        {"compression": "gzip", "compression_type": "page"},
        {"metadata": {"a": 1}},
    ],
)
def test_a_bad_option_is_refused_at_once(tmp_path, options):
    with pytest.raises((ValueError, TypeError)):
        mr.SequenceFileOutputFormat(tmp_path / "out", **options)


def test_an_empty_first_part_does_not_decide_the_columns(tmp_path):
    for name, records in [("a", []), ("b", [(1, "x")]), ("c", [])]:
        mr.SequenceFileOutputFormat(tmp_path / name, compression_type=None).write(records)
    fmt = mr.SequenceFileInputFormat(tmp_path / "*")
    assert fmt.to_arrow().to_pylist() == [{"key": 1, "value": "x"}]
    assert fmt.header().key_class == IO + "LongWritable"
    assert {fmt.shard(n, 3).to_arrow().schema for n in range(3)} == {fmt.to_arrow().schema}
