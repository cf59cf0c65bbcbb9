"""`to_arrow` and Parquet output take Python's values by the same rules."""

from datetime import UTC, date, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mrformats as mr

SHAPES = {
    "row": lambda value: {"v": value},
    "pair": lambda value: ("k", value),
    "joined": lambda value: ("k", (value, "right")),
    "nested": lambda value: {"v": [{"in": value}]},
}


@pytest.fixture
def source_of(tmp_path):
    (tmp_path / "in").write_text("x\n")
    return lambda records: mr.TextInputFormat(tmp_path / "in").flat_map(lambda _: records)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    "values",
    [
        [date(2027, 1, 4), datetime(2027, 1, 4, 5)],
        [datetime(2027, 1, 4), datetime(2027, 1, 4, tzinfo=UTC)],
        [1.5, True],
        [b"a", "a"],
        [2**60 + 1, 0.5],
    ],
    ids=str,
)
def test_no_value_is_changed_to_fit(source_of, shape, values):
    with pytest.raises(TypeError, match="field '"):
        source_of(list(map(SHAPES[shape], values))).to_arrow()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("values", [[1, 2**63], [(1, 2), None], [{1: "a"}, {2: "b"}]], ids=str)
def test_both_give_one_table(tmp_path, source_of, shape, values):
    source = source_of(list(map(SHAPES[shape], values)))
    mr.ParquetOutputFormat(tmp_path / "out").write(source)
    assert pq.read_table(tmp_path / "out") == source.to_arrow()


def test_a_large_integer_is_a_decimal_however_late_it_comes(source_of):
    values = [-1] * 100 + [2**63] * 2000
    column = source_of([{"v": value} for value in values]).to_arrow()["v"]
    assert pa.types.is_decimal(column.type)
    assert column.to_pylist() == values


def test_a_tuple_in_a_pair_is_a_struct_unless_the_schema_has_a_list(tmp_path):
    mr.ParquetOutputFormat(tmp_path / "a", partition_by="key").write([("k", (1, "x"))])
    assert pq.read_table(tmp_path / "a")["value"].to_pylist() == [{"_1": 1, "_2": "x"}]
    schema = pa.schema({"key": pa.string(), "value": pa.list_(pa.int8())})
    mr.ParquetOutputFormat(tmp_path / "b", schema=schema).write([("k", (1, 2)), ("k", (3,))])
    assert pq.read_table(tmp_path / "b")["value"].to_pylist() == [[1, 2], [3]]
