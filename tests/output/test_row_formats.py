"""A row format's rows are written without their offsets."""

import json
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mrformats as mr

TABLE = pa.table({"n": pa.array(range(10), pa.int8()), "path": list("abcdefghij")})


@pytest.fixture
def stored(tmp_path):
    pq.write_table(TABLE, tmp_path / "in.parquet", row_group_size=2)
    return tmp_path / "in.parquet"


@pytest.fixture
def as_json(tmp_path):
    def write(records):
        mr.JsonOutputFormat(tmp_path / "out", overwrite=True).write(records)
        return [json.loads(line) for _, line in mr.TextInputFormat(tmp_path / "out")]

    return write


def test_to_json(stored, as_json):
    rows = mr.ParquetInputFormat(stored)
    assert (
        as_json(rows) == as_json(rows.shard(0, 2)) + as_json(rows.shard(1, 2)) == TABLE.to_pylist()
    )
    assert as_json(rows.with_path())[0] == {"_path": str(stored), "n": 0, "path": "a"}


def test_parquet_keeps_its_types(stored, tmp_path):
    mr.ParquetOutputFormat(tmp_path / "out").write(mr.ParquetInputFormat(stored))
    assert pq.read_table(tmp_path / "out") == TABLE


def test_partitions_read_back(tmp_path):
    days = [None, "a/b", "__HIVE_DEFAULT_PARTITION__", "..", "50%", "汉 字"]
    rows = [{"n": n, "_day": day} for n, day in enumerate(days)]
    mr.ParquetOutputFormat(tmp_path / "out", partition_by="_day").write(rows)
    found = (row for _, row in mr.ParquetInputFormat(tmp_path / "out"))
    assert sorted(found, key=lambda row: row["n"]) == rows


def test_a_subclass_that_makes_pairs_keeps_their_keys(stored, as_json):
    class Pairs(mr.ParquetInputFormat):
        def create_record_reader(self, split):
            return ((row["path"], row["n"]) for _, row in super().create_record_reader(split))

    assert as_json(Pairs(stored))[1] == {"key": "b", "value": 1}


def test_json_to_json_changes_nothing(tmp_path, as_json):
    documents = [{"a": 1}, {"b": None}, {"a": 2**70, "c": "\ud800"}, [1, 2], "text", None]
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, documents)))
    rows = mr.JsonInputFormat(tmp_path / "in.jsonl")
    assert as_json(rows) == as_json(rows.shard(0, 2)) + as_json(rows.shard(1, 2)) == documents


@pytest.mark.parametrize(
    ("kind", "text", "expected"),
    [
        ("Json", '{"a": 1}\n{"a": 0.75, "b": "x"}', [{"a": 1, "b": None}, {"a": 0.75, "b": "x"}]),
        ("Csv", "a,b\n007,x", [{"a": "007", "b": "x"}]),
    ],
)
def test_text_to_parquet(tmp_path, kind, text, expected):
    (tmp_path / "in").write_text(text)
    rows, out = getattr(mr, f"{kind}InputFormat")(tmp_path / "in"), tmp_path / "out"
    mr.ParquetOutputFormat(out).write(rows)
    assert pq.read_table(out).to_pylist() == expected
    mr.ParquetOutputFormat(out, overwrite=True).write(rows.with_path())
    assert pq.read_table(out).to_pylist() == [
        {"path": str(tmp_path / "in"), **it} for it in expected
    ]


@pytest.mark.parametrize("kind", ["Parquet", "Json"])
def test_a_reader_and_an_index_give_the_rows_too(stored, tmp_path, as_json, kind):
    if kind == "Json":
        mr.JsonOutputFormat(stored := tmp_path / "in").write(TABLE)
    fmt, rows = getattr(mr, f"{kind}InputFormat")(stored), TABLE.to_pylist()
    [split] = fmt.get_splits()
    for make in (fmt.__iter__, fmt.index, lambda: fmt.create_record_reader(split)):
        assert as_json(make()) == rows
        mr.ParquetOutputFormat(tmp_path / "p", overwrite=True).write(make())
        assert pq.read_table(tmp_path / "p") == fmt.to_arrow()
    next(reader := iter(fmt))
    assert as_json(reader) == rows[1:]
    assert as_json(iter(fmt.with_path())) == as_json(fmt.with_path())
    assert as_json(fmt.take(1)) == [{"key": 0, "value": rows[0]}]


def test_a_reader_of_lines_keeps_its_keys(tmp_path, as_json):
    (tmp_path / "in").write_text("a")
    assert as_json(iter(mr.TextInputFormat(tmp_path / "in"))) == [{"key": 0, "value": "a"}]


def test_json_text_maps_and_instants_are_written_alike_on_every_route(tmp_path, as_json):
    text = pa.array(['{"a":\n[1.5]}'], pa.json_())
    when = datetime(2027, 1, 4, tzinfo=UTC)
    table = pa.table(
        {
            "text": text,
            "in": pa.ListArray.from_arrays([0, 1], pa.StructArray.from_arrays([text], ["text"])),
            "map": pa.array([{"a": 1}], pa.map_(pa.string(), pa.int8())),
            "when": pa.array([when], pa.timestamp("ms", "Asia/Tokyo")),
        }
    )
    pq.write_table(table, tmp_path / "in")
    fmt, value = mr.ParquetInputFormat(tmp_path / "in"), {"a": [1.5]}
    row = {"text": value, "in": [{"text": value}], "map": {"a": 1}, "when": when.isoformat()}
    for records in (table, fmt, iter(fmt), fmt.shard(0, 1), mr.MultipleInputs([(fmt, None)])):
        assert as_json(records) == [row]
    mr.ParquetOutputFormat(tmp_path / "p", schema=table.schema).write(it for _, it in fmt)
    assert pq.read_table(tmp_path / "p").to_pylist() == table.to_pylist()


def test_a_json_field_of_json_input_is_written_once(tmp_path, as_json):
    rows = [{"v": {"a": 1}}, {"v": "text"}, {"v": None}]
    (tmp_path / "in").write_text("\n".join(map(json.dumps, rows)))
    fmt = mr.JsonInputFormat(tmp_path / "in", schema=pa.schema({"v": pa.json_()}))
    assert as_json(fmt) == as_json(iter(fmt)) == as_json(fmt.to_arrow()) == rows
    with pytest.raises(ValueError, match="field 'v' holds text that is not JSON"):
        as_json(pa.table({"v": pa.array(["{"], pa.json_())}))


@pytest.mark.parametrize("tags", [None, pa.struct({"a": pa.int8()}), pa.map_(pa.utf8(), pa.int8())])
def test_fields_that_come_after_the_sample(tmp_path, tags):
    early = {"text": "x" * 10_000, "n": 1, "lang": None, "tags": {}}
    late = {"text": "", "n": 0.5, "lang": "en", "tags": {"a": 1}, "new": True}
    (tmp_path / "in").write_text("\n".join(map(json.dumps, [early] * 1000 + [late])))
    kinds = {"text": pa.utf8(), "n": pa.float32(), "lang": pa.utf8(), "new": pa.bool_()}
    schema = tags and pa.schema(kinds | {"tags": tags})
    mr.ParquetOutputFormat(tmp_path / "out", schema=schema).write(
        mr.JsonInputFormat(tmp_path / "in")
    )
    written = mr.ParquetInputFormat(tmp_path / "out").index()
    assert (len(written), written[-1][1]) == (1001, late)


def test_a_bad_line_keeps_its_error_and_is_warned_of_once(tmp_path):
    (tmp_path / "in").write_text('{"a": 1, "b": {}}\n{')
    output = mr.ParquetOutputFormat(tmp_path / "out")
    with pytest.raises(mr.DecodeError):
        output.write(mr.JsonInputFormat(tmp_path / "in"))
    with pytest.warns(UserWarning, match="skipping") as warned:
        output.write(mr.JsonInputFormat(tmp_path / "in", on_bad_record="skip"))
    assert (len(warned), pq.read_table(output.path).to_pylist()) == (1, [{"a": 1, "b": None}])
