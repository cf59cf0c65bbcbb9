"""A row format's rows are written without their offsets."""

import json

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
    days = ["", None, "a/b", "__HIVE_DEFAULT_PARTITION__", "..", "50%", "汉 字"]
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
