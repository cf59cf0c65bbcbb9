"""`ParquetOutputFormat` keeps every field and value, in one schema, or raises."""

import io
import os
from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import numpy as np
import pandas
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mrformats as mr
from mrformats.output import parquet
from mrformats.output.base import run_task, running_job
from places import WRITABLE, on


@pytest.fixture
def written(tmp_path):
    def write(records, **options):
        mr.ParquetOutputFormat(tmp_path / "out", overwrite=True, **options).write(records)
        return pq.read_table(tmp_path / "out")

    return write


def column(values):
    return [{"v": value} for value in values]


def values_of(table):
    return table["v"].to_pylist(maps_as_pydicts="strict")


WIDENED = [
    (1, 0.75, 1.0),
    (None, "text", None),
    ([], [1], []),
    ({"a": 1}, {"a": 2, "b": "x"}, {"a": 1, "b": None}),
    ([{"a": 1}], [{"a": 0.5, "b": True}], [{"a": 1.0, "b": None}]),
    (Decimal("1.5"), Decimal("100.25"), Decimal("1.5")),
    ({1: None}, {2: "x"}, {1: None}),
]


@pytest.mark.parametrize(("early", "late", "read"), WIDENED, ids=str)
@pytest.mark.parametrize("count", [1, 100])
def test_types_widen_within_the_first_row_group(written, early, late, read, count):
    assert values_of(written(column([early] * count + [late]))) == [read] * count + [late]


@pytest.mark.parametrize(("early", "late", "read"), WIDENED, ids=str)
def test_later_rows_must_fit(written, monkeypatch, early, late, read):
    monkeypatch.setattr(parquet, "_GROUP_BYTES", 1)
    with pytest.raises(ValueError, match=r"out: field 'v.*schema="):
        written(column([early] * 20 + [late]))
    assert values_of(written(column([late] * 20 + [early]))) == [late] * 20 + [read]


@pytest.mark.parametrize(
    "values",
    [
        [1.5, True],
        ["a", b"b"],
        [1, "1"],
        [date(2027, 1, 4), datetime(2027, 1, 4, 5)],
        [datetime(2027, 1, 4), datetime(2027, 1, 4, tzinfo=UTC)],
        [2**53 + 1, 0.5],
        [Decimal("0.1"), 0.1],
        [{1}, {2}],
        [[1], {"a": 1}],
        [10**80, 1],
        ["\ud800", "a"],
        [object(), None],
    ],
    ids=ascii,
)
@pytest.mark.parametrize("count", [1, 20])
def test_values_are_never_changed_to_fit(tmp_path, values, count):
    with pytest.raises(ValueError, match="schema="):
        mr.ParquetOutputFormat(tmp_path / "out").write(column(values[:1] * count + values[1:]))
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize(
    "value",
    [2**64 - 1, -(2**70), b"\xff", pandas.Timestamp("2027-01-04 00:00:00.000000001"), float("inf")],
)
def test_values_come_back(written, value):
    assert values_of(written(column([value, None]))) == [value, None]


def test_an_object_that_never_has_a_field_is_null(written):
    rows = [{"v": {}, "in": {"all": [{}], "n": 1}}]
    expected = [{"v": None, "in": {"all": [None], "n": 1}}]
    assert written(rows).to_pylist() == written(pa.Table.from_pylist(rows)).to_pylist() == expected


def test_a_map_may_be_a_list_of_pairs(written):
    schema = pa.schema({"v": pa.map_(pa.string(), pa.int8())})
    table = written(column([[("a", 1)], {"b": 2}, [], None]), schema=schema)
    assert values_of(table) == [{"a": 1}, {"b": 2}, {}, None]
    with pytest.raises(ValueError, match="one key twice"):
        written(column([[("a", 1), ("a", 2)]]), schema=schema)


def test_a_reused_row_or_array_is_written_as_it_was(written):
    def records():
        row = {"v": np.zeros(2, np.float32), "tags": []}
        for number in range(3):
            row["v"][:] = number
            row["tags"].append(number)
            yield row

    table = written(records())
    assert table.schema.field("v").type == pa.list_(pa.float32())
    assert table.to_pylist() == [{"v": [n, n], "tags": list(range(n + 1))} for n in range(3)]


def test_a_stated_schema(written):
    schema = pa.schema(
        [
            pa.field("n", pa.int8(), nullable=False),
            ("x", pa.float32()),
            ("day", pa.date32()),
            ("counts", pa.map_(pa.string(), pa.int16())),
            ("pair", pa.list_(pa.int8(), 2)),
            ("kind", pa.dictionary(pa.int32(), pa.string())),
        ]
    )
    full = {"n": 1, "x": 0.5, "day": "2027-01-04", "counts": {"a": 1}, "pair": (1, 2), "kind": "k"}
    table = written([full, {"n": 2, "pair": [3, 4]}], schema=schema)
    assert table.schema == schema
    assert table.to_pylist()[0] == full | {
        "day": date(2027, 1, 4),
        "counts": [("a", 1)],
        "pair": [1, 2],
    }
    misfits = {
        "n": [300, 0.5, None, True],
        "x": [1e300, "1"],
        "extra": [1],
        "day": [datetime.now()],
    }
    for name, values in misfits.items():
        for value in values:
            for records in ([{"n": 1, name: value}], pa.table({"n": [1], name: [value]})):
                with pytest.raises(ValueError, match=f"field '{name}'"):
                    written(records, schema=schema)


def test_every_librarys_table(written):
    records = [{"n": n, "s": "x" * n, "at": {"tags": ["a" * 20] * (n % 3)}} for n in range(50)]
    table = pa.Table.from_pylist(records)
    for source in (
        table,
        polars.DataFrame(records),
        pandas.DataFrame(records),
        duckdb.from_arrow(table),
    ):
        assert written(source).to_pylist() == records
    odd = polars.DataFrame({"v": polars.Series(["a", None], dtype=polars.Categorical), "no": None})
    assert written(odd).to_pylist() == odd.to_dicts()


def test_an_empty_job_is_readable(tmp_path, written):
    schema = pa.schema({"day": pa.string(), "n": pa.int8()})
    assert written([]).num_rows == 0
    assert polars.read_parquet(tmp_path / "out/*.parquet").is_empty()
    assert written([], schema=schema) == written(schema.empty_table()) == schema.empty_table()
    assert written(schema.empty_table(), partition_by="day").schema.names == ["n"]


def test_bad_options_are_refused_at_once(tmp_path):
    for options in ({"compression": "bzip2"}, {"compression_level": 3}, {"schema": 5}):
        with pytest.raises((TypeError, ValueError)):
            mr.ParquetOutputFormat(tmp_path / "out", **options)


@on(*WRITABLE)
def test_tasks_agree_on_the_schema_or_the_job_raises(place):
    def run(*tasks):
        with running_job(place.output(kind=mr.ParquetOutputFormat, overwrite=True)) as job:
            for number, values in enumerate(tasks):
                run_task(job, number, [column(values)])

    with pytest.raises(ValueError, match=r"string.*int64.*schema="):
        run([1], ["a"])
    if "://" in place.root:
        with pytest.raises(ValueError, match=r"double.*int64.*schema="):
            run([1], [0.5])
    assert place.names() == []
    run([], [])
    assert place.visible() == ["out/_SUCCESS", "out/part-r-00000.parquet"]
    run([1], [], [2])
    parts = [pq.read_table(io.BytesIO(place.get(name))) for name in place.names()[1:]]
    assert list(map(values_of, parts)) == [[1], [2]]
