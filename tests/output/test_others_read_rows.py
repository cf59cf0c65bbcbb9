"""Spark, Polars, DuckDB, pyarrow and Hugging Face read the rows that we write."""

import duckdb
import polars
import pyarrow.dataset
import pytest

import mrformats as mr
from needs import need_packages

ROWS = [
    {"n": n, "text": f'汉 "{n}"\n', "meta": {"tags": ["a"] * (1 + n % 2)}, "day": day}
    for n, day in enumerate(["a b", "x/y=%", None, "汉"] * 10)
]
KINDS = {"json": mr.JsonOutputFormat, "parquet": mr.ParquetOutputFormat}


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param


@pytest.fixture(params=[None, "day"])
def folder(request, tmp_path, kind):
    KINDS[kind](tmp_path / "out", partition_by=request.param, max_file_size=500).write(ROWS)
    return tmp_path / "out"


def in_order(rows):
    return sorted(rows, key=lambda row: row["n"])


def without_day(rows):
    return [{name: row[name] for name in row if name != "day"} for row in in_order(rows)]


def test_pyarrow(folder, kind):
    dataset = pyarrow.dataset.dataset(folder, format=kind, partitioning="hive")
    assert in_order(dataset.to_table().to_pylist()) == ROWS


def test_duckdb(folder, kind):
    table = duckdb.sql(f"from read_{kind}('{folder}/**/part-*')").to_arrow_table()
    assert in_order(table.to_pylist()) == ROWS


def test_polars(folder, kind):
    if kind == "parquet":
        frame = polars.read_parquet(f"{folder}/**/*.parquet", hive_partitioning=True)
        assert in_order(frame.to_dicts()) == ROWS
    else:  # Polars takes no fields from the folders of JSON files.
        frame = polars.scan_ndjson(f"{folder}/**/*.jsonl").collect()
        assert without_day(frame.to_dicts()) == without_day(ROWS)


def test_hugging_face(folder, tmp_path):
    need_packages("datasets")
    import datasets

    loaded = datasets.load_dataset(str(folder), split="train", cache_dir=str(tmp_path / "cache"))
    assert without_day(loaded) == without_day(ROWS)


def read_by_spark(spark, kind, folder):
    rows = spark.read.format(kind).load(str(folder)).collect()
    return in_order(row.asDict(recursive=True) for row in rows)


def test_spark(spark, folder, kind):
    assert read_by_spark(spark, kind, folder) == ROWS


def test_spark_writes(spark, tmp_path, kind):
    from mrformats.spark import register

    register(spark)
    schema = "n long, text string, meta struct<tags: array<string>>, day string"
    frame, out = spark.createDataFrame(ROWS, schema), tmp_path / "out"
    saving = frame.write.format("mrformats").option("format", kind).mode("overwrite")
    saving.save(str(out), partition_by="day", max_file_size="1MiB")
    assert {part.name[:7] for part in out.rglob("part-*")} == {"part-r-"}
    assert read_by_spark(spark, kind, out) == ROWS
    for records in (frame, frame.rdd):
        KINDS[kind](out, overwrite=True).write(records)
        assert read_by_spark(spark, kind, out) == ROWS


def test_sparks_tasks_have_one_schema(spark, tmp_path):
    output = mr.ParquetOutputFormat(tmp_path / "out")
    with pytest.raises(Exception, match="schema="):
        output.write(spark.sparkContext.parallelize([{"v": 1}, {"v": "a"}], 2))
    widened = mr.ParquetOutputFormat(tmp_path / "widened")
    widened.write(spark.sparkContext.parallelize([{"v": 1}, {"v": 0.5}], 2))
    assert sorted(row.v for row in spark.read.parquet(widened.path).collect()) == [0.5, 1]
    output.write(spark.range(5).where("id < 0"))
    assert spark.read.parquet(output.path).columns == ["id"]


def test_dasks_tasks_have_one_schema(dask_client, tmp_path):
    from dask.bag import from_sequence

    output = mr.ParquetOutputFormat(tmp_path / "out")
    with pytest.raises(ValueError, match="schema="):
        output.write(from_sequence([{"v": 1}, {"v": "a"}], npartitions=2))
    widened = mr.ParquetOutputFormat(tmp_path / "widened")
    widened.write(from_sequence([{"v": 1}, {"v": 0.5}], npartitions=2))
    assert pyarrow.dataset.dataset(widened.path).to_table()["v"].to_pylist() == [1, 0.5]
    output.write(from_sequence(ROWS, npartitions=2))
    assert pyarrow.dataset.dataset(output.path).to_table().to_pylist() == ROWS
