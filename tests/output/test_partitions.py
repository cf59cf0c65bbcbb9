"""`partition_by`, and replacing one subfolder of an output."""

import json
import os
from datetime import date, datetime
from urllib.parse import unquote

import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mrformats as mr
from mrformats.output import parquet
from mrformats.output.base import run_task, running_job
from places import WRITABLE, on, values

both_formats = pytest.mark.parametrize("kind", [mr.JsonOutputFormat, mr.ParquetOutputFormat])
both_sources = pytest.mark.parametrize("source", [list, pa.Table.from_pylist])
NULL = "__HIVE_DEFAULT_PARTITION__"


def by_folder(root):
    found = {}
    for part in sorted(root.rglob("part-*")):
        is_json = part.suffix == ".jsonl"
        rows = (
            map(json.loads, part.read_text().splitlines())
            if is_json
            else pq.ParquetFile(part).read().to_pylist()
        )
        found.setdefault(part.parent.relative_to(root).as_posix(), []).extend(rows)
    return found


@both_formats
@both_sources
@pytest.mark.parametrize(
    "folders",
    [
        {None: NULL, NULL: "%5F" + NULL[1:], "a b": "a b", "汉": "汉", "_a": "_a"},
        {
            "../..": "..%2F..",
            "a=b%": "a%3Db%25",
            "\0\n\\": "%00%0A%5C",
            "x._COPYING_": "x._COPYING%5F",
        },
        {True: "true", None: NULL},
        {-1: "-1"},
        {0.5: "0.5"},
        {date(2027, 1, 4): "2027-01-04"},
        {datetime(2027, 1, 4, 5): "2027-01-04 05%3A00%3A00"},
    ],
    ids=ascii,
)
def test_each_value_has_its_own_folder(tmp_path, kind, source, folders):
    rows = [{"k": value, "n": number} for number, value in enumerate(folders)]
    kind(tmp_path / "out", partition_by="k").write(source(rows))
    expected = {f"k={name}": [{"n": number}] for number, name in enumerate(folders.values())}
    assert by_folder(tmp_path / "out") == expected


@both_formats
@both_sources
def test_many_values_keep_their_order(tmp_path, monkeypatch, kind, source):
    monkeypatch.setattr(parquet, "_GROUP_BYTES", 30_000)
    monkeypatch.setattr(parquet, "_STEP_BYTES", 5_000)
    rows = [{"_a": n % 3, "n": n, "b": str(n % 20)} for n in range(6000)]
    kind(tmp_path / "out", partition_by=["_a", "b"], max_file_size=600).write(source(rows))
    found = by_folder(tmp_path / "out")
    assert not any(name.startswith("_") for name in found)
    assert {unquote(name): rows for name, rows in found.items()} == {
        f"_a={start % 3}/b={start % 20}": [{"n": n} for n in range(start, 6000, 60)]
        for start in range(60)
    }


@both_formats
@both_sources
@pytest.mark.parametrize("row", [{"k": "x" * 300}, {"k": ""}, {"k": b"x"}, {"k": [1]}, {"typo": 1}])
def test_what_cannot_be_a_folder(tmp_path, kind, source, row):
    with pytest.raises((TypeError, ValueError), match=r"out: .*'k'"):
        kind(tmp_path / "out", partition_by="k").write(source([row | {"n": 1}]))
    assert os.listdir(tmp_path) == []


@both_formats
@pytest.mark.parametrize("text", [polars.String, polars.Categorical])
def test_a_polars_frame(tmp_path, kind, text):
    frame = polars.DataFrame({"k": ["a", None, "a"], "v": ["x", "y", "z"]}).cast(text)
    kind(tmp_path / "out", partition_by="k").write(frame.with_columns(no=None))
    x, y, z = ({"v": value, "no": None} for value in "xyz")
    assert by_folder(tmp_path / "out") == {f"k={NULL}": [y], "k=a": [x, z]}


def test_some_tasks_rows_may_lack_the_field(tmp_path):
    with running_job(mr.JsonOutputFormat(tmp_path / "out", partition_by="k")) as job:
        run_task(job, 0, [[{"n": 0}]])
        run_task(job, 1, [[{"n": 1, "k": "a"}]])
    assert by_folder(tmp_path / "out") == {f"k={NULL}": [{"n": 0}], "k=a": [{"n": 1}]}


@on(*WRITABLE)
def test_one_subfolder_is_replaced_and_the_rest_left(place):
    rows = [{"day": day, "n": 0} for day in ("01", "02", "a/b%")]
    place.output("t", mr.JsonOutputFormat, partition_by="day", suffix=".old").write(rows)
    with pytest.raises(FileExistsError):
        place.output("t/day=02", mr.JsonOutputFormat).write([{"n": 1}])
    replacing = place.output("t/day=02", mr.JsonOutputFormat, overwrite=True)
    with pytest.raises(ValueError, match="NaN"):
        replacing.write([{"n": float("nan")}])
    assert place.get("t/day=02/part-r-00000.old") == b'{"n":0}\n'
    replacing.write([{"n": 2}])
    assert values(place.read("t", recursive=True)) == ['{"n":0}', '{"n":2}', '{"n":0}']
    assert place.names() == [
        "t/_SUCCESS",
        "t/day=01/part-r-00000.old",
        "t/day=02/_SUCCESS",
        "t/day=02/part-r-00000.jsonl",
        "t/day=a%2Fb%25/part-r-00000.old",
    ]


@on(*WRITABLE)
def test_only_a_jobs_subfolders_are_replaced(place):
    mr.MultipleOutputs(place.output("t")).write([("2027/01/errors", None, "old")])
    place.put_all({"t/notes/mine.txt": b"x", "loose/day=02/part-r-00000": b"x"})
    for folder in ("t/notes", "loose/day=02"):
        with pytest.raises(FileExistsError):
            place.output(folder, overwrite=True).write(["new"])
    place.output("t/2027/01", overwrite=True).write(["new"])
    assert values(place.read("t/2027/01")) == ["new"]


@both_formats
@both_sources
def test_a_field_inside_a_pairs_value_is_pointed_out(tmp_path, kind, source):
    records = [(0, {"k": 1})] if source is list else source([{"key": 0, "value": {"k": 1}}])
    with pytest.raises(ValueError, match="inside 'value'"):
        kind(tmp_path / "out", partition_by="k").write(records)


@both_formats
@both_sources
def test_one_partition_is_written_without_its_fields(tmp_path, kind, source):
    out, row = tmp_path / "rate=1", {"a": "x/y", "b": 2, "rate": 3}
    kind(out, partition_by=["a", "b"]).write([row | {"rate": 0}])
    for folder, by in [("a=x%2Fy/b=2", None), ("a=x%2Fy", ["a", "b"]), ("a=x%2Fy/b=2", None)]:
        kind(out / folder, overwrite=True, partition_by=by).write(source([row]))
        assert by_folder(out) == {"a=x%2Fy/b=2": [{"rate": 3}]}
    for other in (1, None, [2]):
        with pytest.raises(ValueError, match=r"field 'b' holds .*, but the folder is for '2'"):
            kind(out / "a=x%2Fy/b=2", overwrite=True).write(source([row | {"b": other}]))
    mr.MultipleOutputs(kind(out / "a=x%2Fy/b=2", overwrite=True)).write(
        [("part", row)] if source is list else source([{"name": "part"} | row])
    )
    assert by_folder(out) == {"a=x%2Fy/b=2": [{"rate": 3}]}


@on(*WRITABLE)
def test_a_partitions_field_is_left_out_of_a_stated_schema(place):
    options = {"schema": pa.schema({"d": pa.int8(), "v": pa.int8()}), "overwrite": True}
    rows = [{"d": 1, "v": 0}, {"d": 2, "v": 0}]
    place.output("t", mr.ParquetOutputFormat, partition_by="d", **options).write(rows)
    place.output("t/d=2", mr.ParquetOutputFormat, **options).write([{"d": 2, "v": 5}])
    fmt = mr.ParquetInputFormat(place.url("t"), storage_options=place.options)
    assert fmt.to_arrow().to_pydict() == {"v": [0, 5], "d": ["1", "2"]}
