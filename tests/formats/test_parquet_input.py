import datetime
import io
import json
import os
import pickle
import random
from decimal import Decimal
from itertools import islice

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mrformats as mr
from mrformats.cli import main
from mrformats.source.batch import ColumnBatch
from mrformats.source.parquet.file import ParquetFile
from needs import need_packages
from places import on, values

Parquet = mr.ParquetInputFormat


def numbered(count, start=0):
    return [{"id": n, "text": f"é{n}" * (n % 5)} for n in range(start, start + count)]


def encoded(rows, **options):
    table = pa.Table.from_pylist(rows) if isinstance(rows, list) else pa.table(rows)
    pq.write_table(table, stream := io.BytesIO(), **options)
    return stream.getvalue()


def write(path, rows, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encoded(rows, **options))
    return path


def by_splits(fmt):
    return [list(fmt.create_record_reader(split)) for split in fmt.get_splits()]


def copied(value):
    return pickle.loads(pickle.dumps(value))


@pytest.fixture
def ten_groups(tmp_path):
    return write(tmp_path / "t.parquet", numbered(1000), row_group_size=100)


@pytest.fixture
def decoded(monkeypatch):
    """The numbers of the row groups that are decoded."""
    groups, read = [], ParquetFile.read

    def noting(file, group, *rest):
        groups.append(group)
        return read(file, group, *rest)

    monkeypatch.setattr(ParquetFile, "read", noting)
    return groups


@pytest.mark.parametrize("size", [50, 777, 4000, None])
def test_splits_hold_whole_row_groups(ten_groups, size):
    fmt = Parquet(ten_groups, max_split_size=size)
    assert isinstance(fmt, mr.FileInputFormat)
    assert {type(split) for split in fmt.get_splits()} == {mr.FileSplit}
    parts = by_splits(fmt)
    assert {len(part) % 100 for part in parts} == {0}
    assert [record for part in parts for record in part] == list(enumerate(numbered(1000)))


def test_shares_are_cut_at_row_groups(ten_groups):
    shares = [Parquet(ten_groups).shard(index, 5) for index in range(5)]
    assert [share.count() for share in shares] == [200] * 5
    assert by_splits(shares[1]) == [list(enumerate(numbered(200, 200), 200))]
    assert copied(shares[2].with_path()).first() == (str(ten_groups), 400, numbered(1, 400)[0])


def test_only_the_row_groups_that_are_needed_are_decoded(ten_groups, decoded):
    fmt = Parquet(ten_groups)
    index = fmt.index()
    assert (fmt.count(), len(index), fmt.shard(0, 2).count(), decoded) == (1000, 1000, 500, [])
    assert [key for key, _ in index.take([999, 310, 901, 399])] == [999, 310, 901, 399]
    assert decoded == [3, 9]
    reader, resumed = iter(fmt), iter(fmt)
    list(islice(reader, 850))
    decoded.clear()
    resumed.load_state_dict(reader.state_dict())
    assert (values(resumed), decoded) == (numbered(150, 850), [8, 9])


def test_arrow_has_the_rows_own_columns_and_types(tmp_path):
    table = pa.table(
        {
            "path": pa.array(["a", "b", "a"]).dictionary_encode(),
            "small": pa.array([1, None, 3], pa.uint8()),
            "when": pa.array([1, 2, 3], pa.timestamp("ms", "Europe/Oslo")),
            "map": pa.array([[("k", 1)], None, []], pa.map_(pa.string(), pa.int16())),
        }
    )
    paths = [write(tmp_path / name, table, row_group_size=2) for name in "ab"]
    fmt, expected = Parquet(tmp_path), pq.read_table(paths)
    batches = pa.Table.from_batches(map(pa.record_batch, copied(list(fmt.batches(4)))))
    for found in (fmt.to_arrow(), pa.table(fmt), batches):
        assert (found.schema, found.to_pylist()) == (expected.schema, expected.to_pylist())
    assert list(fmt.to_pandas()) == fmt.to_polars().columns == table.column_names
    with_path = fmt.with_path()
    for found in (with_path.to_arrow(), pa.record_batch(next(with_path.batches(6)))):
        assert found.column_names == ["_path", *table.column_names]
        assert found["_path"].to_pylist() == [str(path) for path in paths for _ in range(3)]


def test_batches_of_wide_rows_stay_small(tmp_path):
    path = write(tmp_path / "t", {"text": ["x" * 20_000] * 3000})
    assert max(pa.record_batch(batch).nbytes for batch in Parquet(path).batches()) < 3 << 20


def test_columns_choose_and_order_fields(tmp_path):
    write(tmp_path / "day=1/a", {"a": [1], "b.c": [2], "b": [{"c": 3}]})
    write(tmp_path / "day=2/a", {"a": [4], "late": ["x"]})
    fmt = Parquet(tmp_path, columns=["late", "day", "b.c"])
    rows = [{"late": None, "day": "1", "b.c": 2}, {"late": "x", "day": "2", "b.c": None}]
    assert values(fmt) == fmt.to_arrow().to_pylist() == rows
    assert [list(row) for row in values(fmt)] == [["late", "day", "b.c"]] * 2
    assert values(Parquet(tmp_path, columns=["day"])) == [{"day": "1"}, {"day": "2"}]
    with pytest.raises(ValueError, match="no column 'lates'; did you mean 'late'"):
        Parquet(tmp_path, columns=["a", "lates"])


def test_partitions_are_text_and_a_stored_field_wins(tmp_path):
    write(tmp_path / "n=007/city=a%2Fb/x", {"id": [1]})
    write(tmp_path / "n=008/city=__HIVE_DEFAULT_PARTITION__/x", {"id": [2], "n": ["own"]})
    rows = [{"id": 1, "n": "007", "city": "a/b"}, {"id": 2, "n": "own", "city": None}]
    fmt = Parquet(tmp_path)
    assert values(fmt) == fmt.to_arrow().to_pylist() == rows
    assert [row for part in fmt.map_splits(values) for row in part] == rows
    assert values(Parquet(tmp_path, partitions=False)) == [{"id": 1}, {"id": 2, "n": "own"}]
    assert Parquet(tmp_path, schema=pa.schema({"n": pa.int8()})).first() == (0, {"n": 7})


def test_columns_reach_into_structs(tmp_path):
    metas = [{"n": 1, "in": {"x.y": "a"}, "other": 0}, None]
    write(tmp_path / "a", {"id": [1, 2], "meta": metas})
    write(tmp_path / "b", {"id": [3], "meta": [{"other": 0}]})
    fmt = Parquet(tmp_path, columns=["meta.in.x.y", "id", "meta.n"])
    expected = {"meta.in.x.y": ["a", None, None], "id": [1, 2, 3], "meta.n": [1, None, None]}
    assert fmt.to_arrow().to_pydict() == expected
    assert values(fmt) == fmt.to_arrow().to_pylist()
    both = Parquet(tmp_path, columns=["meta.n", "meta"])
    assert both.first() == (0, {"meta.n": 1, "meta": metas[0]})
    with pytest.raises(ValueError, match=r"no column 'meta\.m'"):
        Parquet(tmp_path, columns=["meta.m"])


def test_a_schemas_field_must_be_in_some_file(tmp_path):
    write(tmp_path / "day=1/a", {"a": [1]})
    write(tmp_path / "day=2/a", {"late": [2]})
    fmt = Parquet(tmp_path, schema=pa.schema({"late": pa.int8(), "day": pa.int8()}))
    assert values(fmt) == [{"late": None, "day": 1}, {"late": 2, "day": 2}]
    with pytest.raises(ValueError, match="no column 'lates'; did you mean 'late'"):
        Parquet(tmp_path, schema=pa.schema({"a": pa.int8(), "lates": pa.int8()}))


def test_a_named_range_index_is_a_field(tmp_path):
    frame = pd.DataFrame({"v": range(300)}, pd.RangeIndex(900, 0, -3, name="id"))
    frame.to_parquet(path := tmp_path / "t", row_group_size=200)
    fmt, rows = Parquet(path), frame.reset_index().to_dict("records")
    assert values(fmt) == fmt.to_arrow().to_pylist() == rows
    assert fmt.index()[270] == (270, rows[270])
    assert Parquet(path, columns=["id"]).to_arrow().to_pydict() == {"id": list(frame.index)}
    for other in (frame.rename_axis(None), pa.table(frame).slice(5)):
        assert Parquet(write(path, other)).to_arrow().column_names == ["v"]


def test_int96_timestamps_are_instants(tmp_path):
    def row(when):
        return {"id": 1, "at": when, "in": {"n": 1, "all": [when]}}

    path = write(tmp_path / "t", [row(NOON)], use_deprecated_int96_timestamps=True)
    noon = NOON.replace(tzinfo=datetime.UTC)
    assert values(Parquet(path)) == Parquet(path).to_arrow().to_pylist() == [row(noon)]
    assert values(Parquet(path, columns=["in.all"])) == [{"in.all": [noon]}]
    for zone, when in [(None, NOON), ("UTC", noon)]:
        schema = pa.schema({"at": pa.timestamp("ms", zone)})
        assert values(Parquet(path, schema=schema)) == [{"at": when}]


def test_a_map_is_a_dict(tmp_path):
    maps = pa.array([[[("a", 1)]], [[("a", 1), ("a", 2)]]], pa.list_(MAP))
    reader = iter(Parquet(write(tmp_path / "t", {"m": maps})))
    assert next(reader) == (0, {"m": [{"a": 1}]})
    with pytest.raises(mr.DecodeError, match="row 1: a map has one key twice"):
        next(reader)


def test_files_that_differ_are_widened(tmp_path):
    first = {"n": pa.array([1], pa.int8()), "s": [{"a": 1}], "l": [[{"x": 1}]], "t": [None]}
    write(tmp_path / "a", first | {"d": pa.array(["u"]).dictionary_encode()})
    write(
        tmp_path / "b", {"t": ["x"], "n": [0.75], "s": [{"b": "y"}], "l": [[{"y": 2}]], "d": ["v"]}
    )
    rows = [
        {"n": 1, "s": {"a": 1, "b": None}, "l": [{"x": 1, "y": None}], "t": None, "d": "u"},
        {"n": 0.75, "s": {"a": None, "b": "y"}, "l": [{"x": None, "y": 2}], "t": "x", "d": "v"},
    ]
    fmt = Parquet(tmp_path)
    union = mr.MultipleInputs([(Parquet(tmp_path / name), None) for name in "ab"])
    for each in (fmt, union):
        assert each.to_arrow().to_pylist() == pa.table(each).to_pylist() == rows
        assert pa.record_batch(next(each.batches(2))).to_pylist() == rows
    assert fmt.shard(0, 2).to_arrow().schema == fmt.to_arrow().schema


def test_widening_changes_no_value(tmp_path):
    big = write(tmp_path / "big", {"n": [1, 2**53 + 1]})
    fraction, text = write(tmp_path / "f", {"n": [0.5]}), write(tmp_path / "text", {"n": ["1"]})
    with pytest.raises(mr.DecodeError, match="big: row 1: field 'n'"):
        Parquet([big, fraction]).to_arrow()
    with pytest.raises(TypeError, match=r"text differs.*'n'.*schema="):
        Parquet([big, text]).to_arrow()
    assert Parquet([big, text]).map_splits(values) == [[{"n": 1}, {"n": 2**53 + 1}], [{"n": "1"}]]


NOON = datetime.datetime(2027, 1, 4, 12)
STRICT = pa.struct([pa.field("a", pa.int8(), nullable=False)])
MAP = pa.map_(pa.string(), pa.int64())


@pytest.mark.parametrize(
    ("stored", "kind", "good"),
    [
        ([1, 300, None], pa.int8(), [1, None]),
        ([1.0, 1.5, 2.0], pa.int64(), [1, 2]),
        ([0.5, 1e300, float("inf")], pa.float32(), [0.5, float("inf")]),
        ([1, 1000, 2], pa.decimal128(4, 2), [Decimal(1), Decimal(2)]),
        (["1", "x", "3"], pa.int64(), [1, 3]),
        ([None, 2, None], pa.string(), [None, None]),
        ([None, 2, None], pa.bool_(), [None, None]),
        ([b"a", b"\xff", b"c"], pa.string(), ["a", "c"]),
        ([NOON.replace(hour=0), NOON, None], pa.date32(), [NOON.date(), None]),
        ([[1], [2, 300], None], pa.list_(pa.int8()), [[1], None]),
        ([[1, 2], [3], None], pa.list_(pa.int8(), 2), [[1, 2], None]),
        ([{"a": 1}, {"a": None}, None], STRICT, [{"a": 1}, None]),
        (
            pa.array([{"k": 1}, {"k": 300}, None], MAP),
            pa.map_(pa.string(), pa.int8()),
            [{"k": 1}, None],
        ),
    ],
)
def test_a_value_that_does_not_fit_the_schema_is_a_bad_record(tmp_path, stored, kind, good):
    path, schema = write(tmp_path / "t", {"v": stored, "other": [0] * 3}), pa.schema({"v": kind})
    fmt = Parquet(path, schema=schema)
    assert fmt.first() == (0, {"v": good[0]})
    for action in (fmt.collect, fmt.count, fmt.to_arrow):
        with pytest.raises(mr.DecodeError, match=r"field 'v['.]") as raised:
            action()
        assert (raised.value.path, raised.value.offset) == (str(path), 1)
    fmt, records = Parquet(path, schema=schema, on_bad_record="skip"), [(0, good[0]), (2, good[1])]
    with pytest.warns(UserWarning, match="skipping bad records, first in .*t: row 1"):
        reader = iter(fmt)
        assert ([(key, row["v"]) for key, row in reader], reader.skipped) == (records, 1)
        assert (fmt.count(), fmt.index()[1]) == (2, (2, {"v": good[1]}))
        assert fmt.to_arrow() == pa.table({"v": good}, schema)


def test_text_that_is_not_utf8_is_a_bad_record(tmp_path):
    path = write(tmp_path / "t", {"v": pa.array([b"a", b"\xff", b"c"]).view(pa.string())})
    reader = iter(Parquet(path))
    assert next(reader) == (0, {"v": "a"})
    with pytest.raises(mr.DecodeError, match="t: row 1"):
        next(reader)
    with pytest.warns(UserWarning, match="skipping bad records"):
        assert list(Parquet(path, on_bad_record="skip")) == [(0, {"v": "a"}), (2, {"v": "c"})]


@pytest.mark.parametrize("data", [b"", b"a,b\n1,2\n" * 9, encoded(numbered(9))[:-9]], ids=len)
def test_a_file_that_is_not_parquet_is_named(tmp_path, data):
    (tmp_path / "a").write_bytes(data)
    write(tmp_path / "b", numbered(3))
    fmt = Parquet(tmp_path)
    for action in (fmt.collect, fmt.count, fmt.to_arrow, fmt.index):
        with pytest.raises(mr.CorruptInputError, match="a: it is not a Parquet file") as raised:
            action()
        assert raised.value.path == str(tmp_path / "a")
    fmt = Parquet(tmp_path, on_bad_file="skip")
    for action in (lambda: values(fmt), lambda: fmt.to_arrow().to_pylist()):
        with pytest.warns(UserWarning, match="a: it is not"):
            assert action() == numbered(3)


@pytest.mark.filterwarnings("ignore:skipping the rest")
def test_the_rows_before_a_fault_are_kept_on_every_route(tmp_path):
    path = write(tmp_path / "a", numbered(300), row_group_size=100, write_page_checksum=True)
    data, column = bytearray(path.read_bytes()), pq.read_metadata(path).row_group(1).column(0)
    data[column.data_page_offset - 5] ^= 1
    path.write_bytes(data)
    write(tmp_path / "b", numbered(5))
    batches = Parquet(tmp_path).batches(150)
    assert len(next(batches)) == 100
    with pytest.raises(mr.CorruptInputError, match="a: row group 1 is damaged"):
        next(batches)
    fmt, rows = (
        Parquet(tmp_path, on_bad_file="skip", max_split_size=500),
        numbered(100) + numbered(5),
    )
    assert values(fmt) == values(fmt.index()[:]) == fmt.to_arrow().to_pylist() == rows
    assert [row for index in range(4) for row in values(fmt.shard(index, 4))] == rows
    assert [row for part in by_splits(fmt) for row in values(part)] == rows


def test_random_damage_is_reported_as_bad_input(tmp_path):
    rng, whole = random.Random(0), encoded(numbered(60), row_group_size=20, compression=None)
    refused = 0
    for _ in range(150):
        data = bytearray(whole)
        data[rng.randrange(len(data))] = rng.randrange(256)
        (tmp_path / "t").write_bytes(data)
        try:
            fmt = Parquet(tmp_path / "t", max_split_size=900)
            assert [record for part in by_splits(fmt) for record in part] == fmt.collect()
        except mr.CorruptInputError, mr.DecodeError:
            refused += 1
    assert refused > 10


def test_two_columns_of_one_name_are_refused(tmp_path):
    path = write(tmp_path / "t", pa.table([[1], [2]], ["a", "a"]))
    with pytest.raises(mr.CorruptInputError, match="two columns have the name 'a'"):
        Parquet(path).collect()


def test_a_change_while_reading_raises(ten_groups):
    reader = iter(Parquet(ten_groups))
    next(reader)
    write(ten_groups, numbered(1000, 5), row_group_size=100)
    with pytest.raises(mr.InputChangedError):
        list(reader)


@on("local", "http", "s3")
def test_any_store(place):
    for name in "abc":
        place.put(name, encoded(numbered(3000), row_group_size=1000))
    paths = [place.url(name) for name in "abc"]
    fmt = Parquet(paths, storage_options=place.options, max_split_size=20_000)
    assert values(copied(fmt)) == fmt.to_arrow().to_pylist() == numbered(3000) * 3
    assert (fmt.count(), fmt.index()[-1]) == (9000, (2999, numbered(1, 2999)[0]))
    assert sum(len(part) for part in by_splits(fmt.shard(0, 3))) == 3000
    place.put("b", encoded(numbered(7)))
    for action in (fmt.collect, fmt.count, fmt.to_arrow):
        with pytest.raises(mr.InputChangedError):
            action()
    place.put("b", b"not Parquet")
    with pytest.raises(mr.CorruptInputError, match="/b: it is not"):
        Parquet(paths, storage_options=place.options).count()


@pytest.mark.parametrize(
    "options",
    [
        {"columns": "id"},
        {"columns": []},
        {"columns": ["id", "id"]},
        {"schema": "id:int64"},
        {"partitions": "no"},
        {"on_bad_record": "drop"},
        {"compression": "gzip"},
        {"growing": True},
    ],
)
def test_a_wrong_option_is_named(ten_groups, options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        Parquet(ten_groups, **options)


def test_a_state_is_held_to_the_options(ten_groups):
    with pytest.raises(ValueError, match="other files or options"):
        iter(Parquet(ten_groups, columns=["id"])).load_state_dict(
            iter(Parquet(ten_groups)).state_dict()
        )


def test_no_files_and_no_rows(tmp_path):
    assert (Parquet(tmp_path).collect(), Parquet(tmp_path).to_arrow().shape) == ([], (0, 0))
    write(tmp_path / "t", {"a": pa.array([], pa.int8())})
    fmt = Parquet(tmp_path)
    assert (fmt.collect(), fmt.shard(0, 2).count(), fmt.to_arrow().shape) == ([], 0, (0, 1))


def test_it_shows_itself(ten_groups):
    fmt = Parquet(ten_groups, columns=["text"])
    assert repr(fmt) == f"ParquetInputFormat({str(ten_groups)!r}, columns=('text',))"
    assert "1 split" in fmt._repr_html_() and "é3é3é3" in fmt._repr_html_()


class Late(Parquet):
    def create_record_reader(self, split):
        for key, row in super().create_record_reader(split):
            yield key, row | {"late": 0.5} if key == 4999 else row


def test_a_subclass_gives_rows(tmp_path):
    fmt = Late(write(tmp_path / "t", numbered(5000)))
    assert fmt.to_arrow().to_pylist()[-1] == numbered(1, 4999)[0] | {"late": 0.5}
    assert fmt.with_path().to_arrow().column_names == ["path", "id", "text", "late"]
    assert pa.record_batch(next(fmt.batches(3))).to_pylist() == numbered(3)
    with pytest.raises(pa.ArrowException, match=r"'late'.*schema="):
        pa.table(fmt)


def test_a_union_keeps_paths_apart_from_a_field_called_path(tmp_path):
    paths = write(tmp_path / "a", {"n": [1]}), write(tmp_path / "b", {"path": ["own"]})
    union = mr.MultipleInputs([(Parquet(path), None) for path in paths]).with_path()
    expected = {"_path": list(map(str, paths)), "n": [1, None], "path": [None, "own"]}
    assert union.to_arrow().to_pydict() == pa.table(union).to_pydict() == expected


def test_a_pickled_batch_of_rows_has_every_field():
    batch = copied(ColumnBatch(("offset", "row"), None, [0, 9], [{"a": 1}, {"b": "x"}]))
    assert pa.record_batch(batch).to_pydict() == {"a": [1, None], "b": [None, "x"]}
    with pytest.raises(TypeError, match="'a': it mixes bool and float"):
        pa.record_batch(ColumnBatch(("offset", "row"), None, [0], [{"a": [0.5, True]}]))


def test_the_command_line(tmp_path, capfd):
    def run(*words):
        assert main([*words, "-f", "parquet", str(tmp_path)]) == 0
        return capfd.readouterr().out

    path = write(tmp_path / "k=v/t", {"t": ["é"], "when": [NOON], "raw": [b"\xff"]})
    assert (run("count"), run("splits")) == ("1\n", f"{path}:0+{os.path.getsize(path)}\n")
    row = {"t": "é", "when": "2027-01-04T12:00:00", "raw": "/w=="}
    assert json.loads(run("cat")) == row | {"k": "v"}
    assert json.loads(run("cat", "--no-partitions")) == row
    assert run("cat", "--columns", "k,t") == '{"k":"v","t":"é"}\n'


def test_the_command_line_knows_parquet_by_its_name(tmp_path, capfd):
    path = write(tmp_path / "k=v/t.parquet", {"a": [1, 2], "j": pa.array(["[1]", "2"], pa.json_())})
    for given in (path, tmp_path):
        assert (main(["count", str(given)]), capfd.readouterr().out) == (0, "2\n")
    assert main(["cat", str(path), "--columns", "j"]) == 0
    assert capfd.readouterr().out == '{"j":[1]}\n{"j":2}\n'
    assert main(["cat", str(tmp_path), "--schema", "a:decimal128(5, 2),k:string"]) == 0
    assert capfd.readouterr().out.startswith('{"a":"1.00","k":"v"}\n')
    with pytest.raises(SystemExit):
        main(["cat", str(path), "--schema", "a:int8,j:decimal(5,2)"])
    assert "'decimal(5,2)' is not" in capfd.readouterr().err


ROWS = [
    {"id": n, "tags": ["a"] * n, "when": NOON, "city": city}
    for n, city in enumerate(["Oslo", "a/b=c %", None, "é"])
]


def by_id(rows):
    return sorted(rows, key=lambda row: row["id"])


@pytest.mark.parametrize("writer", ["pyarrow", "polars", "duckdb"])
def test_partitions_that_others_write(tmp_path, writer):
    table, folder = pa.Table.from_pylist(ROWS), str(tmp_path / "t")
    if writer == "pyarrow":
        pq.write_to_dataset(table, folder, ["city"])
    elif writer == "polars":
        pl.DataFrame(table).write_parquet(folder, partition_by="city")
    else:
        duckdb = pytest.importorskip("duckdb")
        duckdb.from_arrow(table).write_parquet(folder, partition_by=["city"])
    assert by_id(values(Parquet(folder))) == by_id(Parquet(folder).to_polars().to_dicts()) == ROWS


def test_spark_writes_and_reads(spark, tmp_path):
    from mrformats.spark import register

    folder, rows = str(tmp_path / "t"), [row for row in ROWS if row["city"] != "é"]
    kinds = "id long, tags array<string>, when timestamp_ntz, city string"
    frame = spark.createDataFrame(rows, kinds)
    frame.write.partitionBy("city").parquet(folder)
    assert by_id(values(Parquet(folder))) == rows
    register(spark)
    source = spark.read.format("mrformats").option("format", "parquet")
    for found in (Parquet(folder).to_spark(spark), source.load(folder)):
        assert by_id(row.asDict() for row in found.collect()) == rows
    spark.sql("SELECT timestamp'9000-01-02 00:00:00Z' AS far").write.parquet(f"{folder}2")
    assert values(Parquet(f"{folder}2")) == [
        {"far": datetime.datetime(9000, 1, 2, tzinfo=datetime.UTC)}
    ]


def test_hugging_face(ten_groups):
    need_packages("datasets")
    assert list(Parquet(ten_groups, max_split_size=4000).to_huggingface()) == numbered(1000)
