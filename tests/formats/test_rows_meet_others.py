"""Rows, whole files and archives where they meet other features."""

import json
import sqlite3
import zipfile
from contextlib import closing

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mrformats as mr


def jsonl(tmp_path, text, cls=mr.JsonInputFormat, **options):
    (tmp_path / "a.jsonl").write_text(text)
    return cls(tmp_path / "a.jsonl", **options)


def parquet(tmp_path, column, **options):
    pq.write_table(pa.table({"v": column}), tmp_path / "a.parquet")
    return mr.ParquetInputFormat(tmp_path / "a.parquet", **options)


def written(tmp_path, records):
    mr.JsonOutputFormat(tmp_path / "out", overwrite=True).write(records)
    parts = sorted((tmp_path / "out").glob("part-*"))
    return [json.loads(line) for part in parts for line in part.read_text().splitlines()]


def test_whole_files_keep_their_bytes_and_their_order(tmp_path):
    contents = {"a": b"", "b": b"\xef\xbb\xbfabc", "c": b"c"}
    for name, data in contents.items():
        (tmp_path / name).write_bytes(data)
    fmt = mr.WholeFileInputFormat(tmp_path, encoding=None, max_split_size=1)
    by_splits = [data for it in fmt.get_splits() for _, data in fmt.create_record_reader(it)]
    assert by_splits == list(contents.values())


@pytest.mark.parametrize("way", [lambda it: it, iter, lambda it: it.filter(bool)])
def test_a_table_takes_the_rows_of_a_row_format(tmp_path, way):
    with closing(sqlite3.connect(tmp_path / "t.db")) as database:
        database.execute("CREATE TABLE t (name TEXT, city TEXT)")
        fmt = jsonl(tmp_path, '{"city": "Oslo", "name": "ann"}')
        mr.DBOutputFormat(f"sqlite:///{tmp_path}/t.db", table="t").write(way(fmt))
        assert database.execute("SELECT * FROM t").fetchall() == [("ann", "Oslo")]


@pytest.mark.filterwarnings("ignore:skipping")
def test_every_route_agrees_on_a_csv_that_a_quote_ends(tmp_path):
    lines = [{5: '5,"oops', 10: '10,"fine"'}.get(n, f"{n},x") for n in range(1000)]
    (tmp_path / "a").write_text("\n".join(["k,v", *lines]))
    fmt = mr.CsvInputFormat(tmp_path, on_bad_file="skip", on_bad_record="skip")
    assert fmt.count() == sum(fmt.shard(n, 3).count() for n in range(3)) == 5


def test_a_subclass_keeps_keys_of_its_own(tmp_path):
    class ById(mr.JsonInputFormat):
        def create_record_reader(self, split):
            return ((row.pop("id"), row) for _, row in super().create_record_reader(split))

    fmt = jsonl(tmp_path, '{"id": "u1", "n": 1}', ById)
    assert written(tmp_path, fmt) == [{"key": "u1", "value": {"n": 1}}]
    assert list(fmt.to_arrow().to_pylist()[0].values()) == ["u1", {"n": 1}]


def test_paths_have_one_name_in_every_row(tmp_path):
    fmt = jsonl(tmp_path, '{"id": 1}\n{"id": 2, "path": "/home"}').with_path()
    assert [row["_path"] for row in written(tmp_path, fmt)] == [str(tmp_path / "a.jsonl")] * 2


def test_a_partition_is_replaced_only_under_its_escaped_name(tmp_path):
    mr.JsonOutputFormat(tmp_path / "t", partition_by="at").write([{"at": "10:00", "v": 1}])
    with pytest.raises(ValueError, match="at=10%3A00"):
        mr.JsonOutputFormat(tmp_path / "t/at=10:00", overwrite=True).write([{"v": 2}])
    mr.JsonOutputFormat(tmp_path / "t/at=10%3A00", overwrite=True).write([{"v": 2}])
    assert list(mr.JsonInputFormat(tmp_path / "t").values()) == [{"v": 2, "at": "10:00"}]


def test_a_fraction_is_an_integer_only_if_it_is_whole(tmp_path):
    numbers = ["9007199254740993.0", "1.0000000000000000001", "1e-400", "1e3"]
    text = "".join(f'{{"n": {it}, "f": {it}}}\n' for it in numbers)
    schema = pa.schema({"n": pa.int64(), "f": pa.float64()})
    with pytest.warns(UserWarning, match="skipping"):
        found = list(jsonl(tmp_path, text, schema=schema, on_bad_record="skip").values())
    assert found == [{"n": 2**53 + 1, "f": 2.0**53}, {"n": 1000, "f": 1000.0}]


@pytest.mark.parametrize(("text", "kind"), [("0x10", pa.int64()), ("1e39", pa.float32())])
def test_parquet_text_is_a_number_only_if_it_stays_the_same(tmp_path, text, kind):
    options = {"schema": pa.schema({"v": kind})}
    with pytest.raises(mr.DecodeError, match="'v'"):
        parquet(tmp_path, ["1", text], **options).collect()
    with pytest.warns(UserWarning, match="skipping the rest"):
        assert parquet(tmp_path, ["1", text], on_bad_file="skip", **options).count() == 1


def test_nanoseconds_of_a_time_are_never_cut(tmp_path):
    assert parquet(tmp_path, pa.array([2000], pa.time64("ns"))).first()[1]["v"].microsecond == 2
    with pytest.raises(mr.DecodeError, match="lose"):
        parquet(tmp_path, pa.array([1001], pa.time64("ns"))).collect()


def test_hidden_lists_no_staged_rows_and_no_marker_as_parquet(tmp_path):
    mr.ParquetOutputFormat(tmp_path / "t", partition_by="d").write([{"d": 1, "v": 1}])
    running = mr.ParquetOutputFormat(tmp_path / "t/d=1", overwrite=True)
    running.get_output_committer().setup_job()
    with running.get_record_writer(0) as writer:
        writer.write({"v": 2})
    fmt = mr.ParquetInputFormat(tmp_path / "t", hidden=True, recursive=True)
    assert list(fmt.values()) == [{"v": 1, "d": "1"}]
    running.get_output_committer().abort_job()


def test_python_objects_in_polars_are_refused(tmp_path):
    frame = pl.DataFrame({"a": pl.Series([object()], dtype=pl.Object)})
    with pytest.raises(TypeError, match="'a' holds Python objects"):
        mr.ParquetOutputFormat(tmp_path / "t").write(frame)


def test_ranges_and_lists_reach_inside_an_archive(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "r.zip", "w") as archive:
        for n in range(3):
            archive.writestr(f"s{n}", str(n))
    for typed in (f"{path}/s{{1..2}}", f"{path}/s1,{path}/s2"):
        assert list(mr.TextInputFormat(typed).values()) == ["1", "2"]
    with pytest.raises(FileNotFoundError, match="s3"):
        mr.TextInputFormat(f"{path}/s{{1..3}}")
