"""The bytes that TextOutputFormat writes, from Python pairs and from Arrow."""

import bz2
import datetime
import decimal
import enum
import gzip
import itertools
import lzma
import os
import pickle
import random
import signal
import struct
import subprocess
import zlib

import numpy as np
import pytest

import mrformats as mr
from engine_support import Squares, files, text_parts
from mrformats.output.base import running_job
from needs import need_program

pa = pytest.importorskip("pyarrow")


@pytest.fixture
def written(tmp_path):
    def write(records, **options):
        mr.TextOutputFormat(tmp_path / "out", overwrite=True, **options).write(records)
        (part,) = (tmp_path / "out").glob("part-*")
        return part.read_bytes()

    return write


def many(count=120_000):
    """Several pieces' worth."""
    return [(f"key {n * 7919 % 10007} é", n * n) for n in range(count)]


def lines(records):
    return "".join(f"{key}\t{value}\n" for key, value in records).encode()


def test_a_job_leaves_one_part_and_success(tmp_path):
    mr.TextOutputFormat(tmp_path / "a/b/out").write([("k", "v"), ["l", 2]])
    assert files(tmp_path) == {"a/b/out/_SUCCESS": b"", "a/b/out/part-r-00000": b"k\tv\nl\t2\n"}


def test_none_is_left_out_with_the_separator(written):
    assert written([("k", None), (None, "v"), (None, None), ("", "")]) == b"k\nv\n\t\n"


def test_values_are_written_with_str_and_bytes_as_they_are(written):
    class Shouting(str):
        def __str__(self):
            return self.upper()

    colour = enum.Enum("Colour", "RED").RED
    values = [
        True,
        2**80,
        -(2**63),
        0.1,
        (1, "a"),
        {"a": 1},
        colour,
        Shouting("a"),
        np.float32(0.1),
    ]
    expected = "".join(f"{value!s}\n" for value in values).encode()
    assert written((None, value) for value in values) == expected
    assert written([(b"\xff", bytearray(b"\0")), (memoryview(b"m"), "")]) == b"\xff\t\0\nm\t\n"


def test_text_of_every_width_is_utf8(written):
    rng = random.Random(1)
    alphabets = ["ab", "aé\xff", "a中\u0100\uffff", "a中\U0001f600\U0010ffff"]
    texts = ["".join(rng.choices(a, k=n)) for a in alphabets for n in range(150)]
    records = list(zip(texts, reversed(texts), strict=True))
    assert written(records) == lines(records)


def test_floats_are_pythons_own_text(written):
    rng = random.Random(2)
    numbers = [struct.unpack("d", rng.randbytes(8))[0] for _ in range(20_000)]
    numbers += [m * 10.0**e for e in range(-30, 30) for m in (1, -1.5, rng.random(), 9.999999)]
    numbers += [2.0**e for e in range(-1074, 1024)] + [float("inf"), -0.0]
    records = [(number, -number) for number in numbers]
    assert written(records) == lines(records)


@pytest.mark.parametrize("record", [5, ("a",), ("a", 1, 2), {"a": 1, "b": 2}, None])
def test_only_a_two_item_tuple_or_list_is_a_pair(tmp_path, record):
    with pytest.raises(TypeError, match=r"out, record 1: .*\(key, value\)"):
        mr.TextOutputFormat(tmp_path / "out").write([("fine", 1), record])
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("records", ["ab", {("a", "b"): 1}, 5])
def test_records_must_be_an_iterable_of_records(written, records):
    with pytest.raises(TypeError):
        written(records)


@pytest.mark.parametrize(
    ("record", "separator"),
    [
        (("a\n", 1), "\t"),
        (("a", "b\r"), "\t"),
        ((None, b"\n"), "\t"),
        (("a\tb", ""), "\t"),
        ((-1, 1), "-"),
        (("a:", 1), "::"),
    ],
)
def test_what_would_not_read_back_is_refused(written, record, separator):
    with pytest.raises(ValueError, match=r"record 0: .*validate=False"):
        written([record], separator=separator)
    items = [x if isinstance(x, bytes) else str(x).encode() for x in record if x is not None]
    expected = separator.encode().join(items) + b"\n"
    assert written([record], separator=separator, validate=False) == expected


@pytest.mark.parametrize("bad", "\n\r\t")
def test_a_bad_byte_is_found_at_any_place_in_a_key(tmp_path, bad):
    output = mr.TextOutputFormat(tmp_path / "out")
    output.get_output_committer().setup_job()
    with output.get_record_writer(0) as writer:
        for before, after in itertools.product(range(40), repeat=2):
            with pytest.raises(ValueError):
                writer.write("x" * before + bad + "x" * after, 1)
    output.get_output_committer().abort_job()


def test_the_separator_is_fine_where_it_reads_back(written):
    assert written([("k", "a\tb"), ("a\tb", None)]) == b"k\ta\tb\na\tb\n"
    assert written([("k", "v")], separator="") == b"kv\n"


@pytest.mark.parametrize("text", ["\ud800", "中\udc80", "\U0001f600\udfff", "\ud83d\ude00"])
def test_a_surrogate_is_refused(written, text):
    with pytest.raises(ValueError, match="surrogate"):
        written([("k", text)])


def test_the_users_own_exception_passes_unchanged(written):
    class Odd(ValueError):
        def __str__(self):
            raise self

    with pytest.raises(Odd):
        written([("k", Odd())])


@pytest.mark.parametrize(
    "options",
    [
        {"compression": "rar"},
        {"compression": "gzip", "compression_level": 99},
        {"separator": None},
        {"overwrite": "false"},
        {"threads": 0},
        {"storage_options": {"no_such_key": "1"}},
    ],
)
def test_a_bad_option_is_refused_at_once(tmp_path, options):
    with pytest.raises((ValueError, TypeError)):
        mr.TextOutputFormat(tmp_path / "out", **options)


def test_a_format_keeps_its_folder_when_pickled_or_moved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    output = pickle.loads(pickle.dumps(mr.TextOutputFormat("out", separator=",")))
    monkeypatch.chdir("/")
    output.write([(1, 2)])
    assert files(tmp_path)["out/part-r-00000"] == b"1,2\n"


@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize(
    ("compression", "decompress"),
    [
        (None, bytes),
        ("gzip", gzip.decompress),
        ("bzip2", bz2.decompress),
        ("deflate", zlib.decompress),  # which reads one stream only
    ],
)
def test_pieces_come_in_order(written, compression, decompress, threads):
    assert decompress(written(many(), compression=compression, threads=threads)) == lines(many())


@pytest.mark.parametrize("records", [[], many(200_000)], ids=["empty", "large"])
@pytest.mark.parametrize("tool", ["gzip", "bzip2", "xz", "zstd"])
def test_standard_tools_read_it(written, tool, records):
    need_program(tool)
    stored = written(records, compression=tool, compression_level=1)
    result = subprocess.run([tool, "-dc"], input=stored, capture_output=True, check=True)
    assert stored and result.stdout == lines(records)


@pytest.mark.parametrize("compression", ["gzip", "bzip2", "deflate", "snappy", "lz4"])
def test_hadoop_reads_it(tmp_path, oracle, compression):
    long = [(n, f"{n} " * 9000) for n in range(80)]
    for records in ([], long):
        mr.TextOutputFormat(tmp_path / "out", compression=compression, overwrite=True).write(
            records
        )
        result = oracle.run("KeyValueTextInputFormat", [tmp_path / "out"])
        assert result.error is None
        assert result.records == [(b"%d" % key, value.encode()) for key, value in records]


def test_the_level_reaches_the_codec(written):
    for compression in ("gzip", "deflate"):
        sizes = [len(written(many(), compression=compression, compression_level=n)) for n in (0, 6)]
        assert sizes[0] > len(lines(many())) > 2 * sizes[1]
    assert lzma.decompress(written([(1, 2)], compression="xz")) == b"1\t2\n"


def test_ctrl_c_stops_an_endless_write(tmp_path):
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        for record in [("k", "v"), (None, None)]:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)
            with pytest.raises(KeyboardInterrupt):
                mr.TextOutputFormat(tmp_path / "out").write(itertools.repeat(record))
    finally:
        signal.signal(signal.SIGVTALRM, previous)
    assert os.listdir(tmp_path) == []


COLUMNS = [
    *(
        pa.array(["a", None, "é" * 20], t)
        for t in (pa.string(), pa.large_string(), pa.string_view())
    ),
    *(pa.array([b"\xff", None, b"b"], t) for t in (pa.binary(), pa.binary_view(), pa.binary(1))),
    *(pa.array([1, None, 100], t) for t in ("int8", "int16", "int32", "int64", "uint8", "uint32")),
    pa.array([0, None, 2**64 - 1], pa.uint64()),
    *(pa.array([0.1, None, 1e-5], t) for t in ("float16", "float32", "float64")),
    pa.array([True, None, False]),
    pa.nulls(3),
    pa.array(["x", None, "x"]).dictionary_encode(),
    pa.DictionaryArray.from_arrays([0, 1, 0], ["x", None]),
    pa.array([datetime.datetime(2027, 1, 2), None, datetime.datetime(1, 1, 1)]),
    pa.array([decimal.Decimal("1.50"), None, decimal.Decimal(2)]),
    pa.array([[1], None, []]),
]


@pytest.mark.parametrize("column", COLUMNS, ids=lambda column: str(column.type))
def test_arrow_gives_the_bytes_of_the_same_pairs(written, column):
    whole = pa.table([column, column], ["key", "value"])
    table = pa.concat_tables([whole, whole.slice(1), whole.slice(2)])
    pairs = [(item, item) for item in table["key"].to_pylist()]
    assert written(table) == written(pairs)
    once = pa.RecordBatchReader.from_batches(table.schema, iter(table.to_batches()))
    assert written(once) == written(pairs)


def test_data_frames_are_arrow_streams(written):
    polars, pandas = pytest.importorskip("polars"), pytest.importorskip("pandas")
    columns = dict(zip("kv", zip(*many(), strict=True), strict=True))
    assert written(polars.DataFrame(columns)) == lines(many())
    assert written(pandas.DataFrame(columns)) == lines(many())
    assert written(polars.DataFrame({"k": ["a"], "v": [None]})) == b"a\n"


def test_a_bare_value_or_a_table_of_one_column_is_a_line(written):
    assert written(["ab", b"c\td", "", ("k", 1)]) == b"ab\nc\td\n\nk\t1\n"
    assert written(pa.table({"line": ["ab", ""] * 3000})) == b"ab\n\n" * 3000
    assert written(pa.table({"line": [[1, 2]]})) == b"[1, 2]\n"
    with pytest.raises(ValueError, match="line break"):
        written(["a\nb"])
    for column in (["a", None], [[1], None]):
        with pytest.raises(TypeError, match=r"null|None"):
            written(pa.table({"line": column}))


def test_arrow_is_checked_like_pairs(written):
    with pytest.raises(TypeError, match='"a", "b", "c"'):
        written(pa.table({"a": [1], "b": [2], "c": [3]}))
    with pytest.raises(TypeError, match="struct"):
        written(pa.chunked_array([["ab"]]))
    with pytest.raises(ValueError, match=r"record 1: .*line break"):
        written(pa.table({"a": [1, 2], "b": ["", "\n"]}))


def test_a_failing_arrow_stream_publishes_nothing(written, tmp_path):
    batch = pa.record_batch({"a": [1], "b": [2]})

    def batches():
        yield batch
        raise RuntimeError("the source broke")

    with pytest.raises(OSError, match="the source broke"):
        written(pa.RecordBatchReader.from_batches(batch.schema, batches()))
    assert os.listdir(tmp_path) == []


def test_an_input_format_gives_the_same_bytes_either_way(written):
    fmt = Squares(3)
    assert written(fmt) == written(fmt.to_arrow()) == lines(fmt)


def test_a_pandas_index_is_a_first_column_only_if_it_has_a_name(written):
    frame = pytest.importorskip("pandas").DataFrame({"k": list("aabc"), "n": [1, 2, 0, 3]})
    assert written(frame.query("n > 0")) == b"a\t1\na\t2\nc\t3\n"
    assert written(frame.groupby("k").sum()) == b"a\t3\nb\t0\nc\t3\n"
    assert written(frame.set_index("k", drop=False)[2:]) == b"b\t0\nc\t3\n"


@pytest.mark.parametrize("threads", [1, 4])
def test_a_large_table_keeps_its_order_whatever_its_batches_and_rows(tmp_path, threads):
    values = [None if n % 7 == 0 else "v" * (n % 40) for n in range(150_000)]
    values[90_000:90_100] = ["long" * 40_000] * 100
    keys = [None if n % 21 == 0 else n for n in range(len(values))]
    table, edges = (
        pa.table([keys, values], ["k", "v"]),
        [0, 0, 5, 3000, 3001, 120_000, 120_900, 150_000],
    )
    batches = [table.slice(start, end - start) for start, end in itertools.pairwise(edges)]
    mr.TextOutputFormat(tmp_path / "table", threads=threads).write(pa.concat_tables(batches))
    mr.TextOutputFormat(tmp_path / "pairs").write(zip(keys, values, strict=True))
    assert files(tmp_path / "table") == files(tmp_path / "pairs")


def test_a_writer_holds_just_the_rows_before_one_that_it_refused(tmp_path):
    values = ["v" * 30] * 200_000
    values[123_456] = values[190_000] = "a\nb"
    output = mr.TextOutputFormat(tmp_path / "out")
    with running_job(output) as job:
        with job.get_record_writer(0) as writer:
            with pytest.raises(ValueError, match="record 123456: the value"):
                writer.write_all(pa.table([range(len(values)), values], ["k", "v"]))
            writer.write("the", "end")
        job.get_output_committer().commit_task(0)
    assert files(tmp_path / "out") == text_parts([[*enumerate(values[:123_456]), ("the", "end")]])


def test_a_source_may_refill_its_memory_for_each_batch(written):
    def batches():
        for start in range(0, 300_000, 50_000):
            numbers[:] = np.arange(start, start + 50_000)
            yield pa.record_batch([numbers, numbers], schema)

    numbers, schema = np.zeros(50_000, "int64"), pa.schema({"k": pa.int64(), "v": pa.int64()})
    lines = written(pa.RecordBatchReader.from_batches(schema, batches())).splitlines()
    assert lines == [b"%d\t%d" % (n, n) for n in range(300_000)]
