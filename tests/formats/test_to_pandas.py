"""`to_pandas` changes no value."""

import json
from datetime import UTC, datetime

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mrformats as mr

BIG = 2**53 + 1


def read(tmp_path, column):
    pq.write_table(pa.table({"v": column}), tmp_path / "t", row_group_size=1)
    return mr.ParquetInputFormat(tmp_path / "t").to_pandas()["v"]


def test_integers_beside_a_null_stay_integers(tmp_path):
    (tmp_path / "j").write_text(f'{{"v": {BIG}, "full": 1}}\n{{"full": 2}}')
    frame = mr.JsonInputFormat(tmp_path / "j").to_pandas()
    assert list(map(str, frame.dtypes)) == ["Int64", "int64"]
    assert frame["v"][0] == BIG and frame["v"][1] is pd.NA
    assert read(tmp_path, pa.array([2**64 - 1, None], pa.uint64()))[0] == 2**64 - 1


@pytest.mark.parametrize(
    "values",
    [
        [[BIG, None], None],
        [[[BIG], [None]], []],
        [{"n": BIG}, None],
        [{"n": [BIG, None]}, {"n": None}],
        [[{"n": BIG}, {"n": None}], []],
    ],
    ids=str,
)
def test_nested_integers(tmp_path, values):
    (tmp_path / "j").write_text("\n".join(json.dumps({"v": value}) for value in values))
    for column in (read(tmp_path, values), mr.JsonInputFormat(tmp_path / "j").to_pandas()["v"]):
        assert repr(column.tolist()) == repr(values)


def test_maps_and_nested_instants(tmp_path):
    maps, instants = [{"a": BIG, "b": None}], [[datetime(2027, 1, 4, tzinfo=UTC)]]
    assert read(tmp_path, pa.array(maps, pa.map_(pa.string(), pa.int64()))).tolist() == maps
    assert read(tmp_path, instants).tolist() == instants


def test_lists_of_numbers_with_no_null_are_arrays(tmp_path):
    assert read(tmp_path, [[BIG], None, []])[0].dtype == "int64"
