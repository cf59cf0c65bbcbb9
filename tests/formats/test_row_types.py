"""The types of JSON and CSV rows: inferred and widened, or given by a schema."""

import json
from datetime import UTC, date, datetime, time
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pytest

import mrformats as mr


def lines(tmp_path, *rows, padding=0, **options):
    """With `padding`, the first row is repeated, so that the others are in later batches."""
    rows = [rows[0]] * padding + list(rows)
    text = "".join((row if isinstance(row, str) else json.dumps(row)) + "\n" for row in rows)
    (tmp_path / "a.jsonl").write_text(text)
    return mr.JsonInputFormat(tmp_path / "a.jsonl", _buffer_size=512, **options)


@pytest.mark.parametrize("padding", [0, 300])
def test_tables_widen(tmp_path, padding):
    first = {"n": 1, "big": 1, "t": None, "l": [], "o": {"a": 1}, "d": "2027-01-04"}
    later = {"n": 0.75, "big": 2**64, "t": "x", "l": [{"z": True}], "o": {"b": [1]}, "late": 2}
    fmt = lines(tmp_path, first, later, padding=padding)
    expected = [
        first | {"o": {"a": 1, "b": None}, "late": None},
        later | {"o": {"a": None, "b": [1]}, "d": None},
    ]
    table = fmt.to_arrow()
    table.validate(full=True)
    assert table.to_pylist()[-2:] == fmt.to_polars().to_dicts()[-2:] == expected
    assert table.column_names == list(fmt.to_pandas()) == [*first, "late"]
    assert pa.table(fmt).equals(table)


@pytest.mark.parametrize("padding", [0, 300])
@pytest.mark.parametrize(
    ("first", "later"), [(1, "x"), (True, 1), ([1], {"a": 1}), (0.5, 2**53 + 1), (2**53 + 1, 0.5)]
)
def test_no_value_is_changed_to_fit(tmp_path, first, later, padding):
    fmt = lines(tmp_path, {"o": {"v": first}}, {"o": {"v": later}}, padding=padding)
    with pytest.raises(mr.DecodeError, match=r'a\.jsonl.*field "(o\.)?v".*schema='):
        fmt.to_arrow()


@pytest.mark.parametrize("late", [{"n": 1, "new": 1}, {"n": 0.5}, {"n": 1, "s": ["x"]}])
def test_a_stream_stops_at_the_first_record_that_does_not_fit(tmp_path, late):
    row = json.dumps({"n": 1, "s": "x" * 1000}) + "\n"
    (tmp_path / "a").write_text(row * 9000 + json.dumps(late) + "\n" + row)
    fmt, count = mr.JsonInputFormat(tmp_path / "a"), 0
    place = rf'offset {len(row) * 9000}: field "{list(late)[-1]}".*schema='
    with pytest.raises(pa.ArrowException, match=place):
        for batch in pa.RecordBatchReader.from_stream(fmt):
            count += len(batch)
    assert count == 9000
    with pytest.raises(mr.DecodeError, match=place):
        [pa.record_batch(batch) for batch in fmt.batches(1000)]


def test_rows_that_are_not_objects_are_one_column(tmp_path):
    assert lines(tmp_path, [1], [2, 3]).to_arrow().to_pydict() == {"value": [[1], [2, 3]]}
    with pytest.raises(mr.DecodeError, match="multiline=True"):
        lines(tmp_path, [{"a": 1}, {"a": 2}]).to_arrow()


def test_a_path_column_does_not_hide_a_field(tmp_path):
    table = lines(tmp_path, {"path": "p"}).with_path().to_arrow()
    assert table.to_pydict() == {"_path": [str(tmp_path / "a.jsonl")], "path": ["p"]}


@pytest.mark.parametrize(
    "rows",
    [[{f"k{n}": 1} for n in range(30_000)], ['{"a":' * 60 + "1" + "}" * 60], [{"a": "\ud800"}]],
    ids=["keys", "nesting", "surrogate"],
)
def test_what_arrow_cannot_hold_is_refused(tmp_path, rows):
    lines(tmp_path, *rows)
    with pytest.raises(mr.DecodeError, match="schema="):
        mr.JsonInputFormat(tmp_path).to_arrow()


NOON = datetime(2027, 1, 4, 12, 0, 0, 500_000)
# A type, text that fits it, the value, and text that does not.
SCALARS = [
    (pa.int8(), "-128", -128, "128"),
    (pa.int64(), "2.0", 2, "2.5"),
    (pa.uint64(), str(2**64 - 1), 2**64 - 1, "-1"),
    (pa.float32(), "0.5", 0.5, "1e39"),
    (pa.float64(), "3", 3.0, str(2**53 + 1)),
    (pa.bool_(), "true", True, "2"),
    (pa.decimal128(25, 2), "12345678901234567890.1", Decimal("12345678901234567890.10"), "1.005"),
    (pa.date32(), '"2027-01-04"', date(2027, 1, 4), '"2027-01-04T01:00:00"'),
    (pa.date64(), '"1969-12-31"', date(1969, 12, 31), '"2027-02-30"'),
    (pa.time32("s"), '"12:30:01"', time(12, 30, 1), '"12:30:01.5"'),
    (pa.time64("us"), '"12:30:01.5"', time(12, 30, 1, 500_000), '"25:00:00"'),
    (pa.timestamp("ms"), '"2027-01-04 12:00:00.5"', NOON, '"2027-01-04 12:00:00.0005"'),
    (
        pa.timestamp("us", "Europe/Paris"),
        '"2027-01-04T13:00:00.5+01:00"',
        NOON.replace(tzinfo=UTC),
        '"2027-01-04T13:00:00"',
    ),
    (pa.binary(2), '"é"', "é".encode(), '"e"'),
]
ONLY_JSON = [
    *((kind, '"é"', "é", "1") for kind in (pa.string(), pa.large_string(), pa.string_view())),
    (pa.dictionary(pa.int8(), pa.string()), '"a"', "a", "[]"),
    (pa.large_list(pa.int8()), "[1,null]", [1, None], '["1"]'),
    (pa.list_(pa.float32(), 2), "[1,2]", [1.0, 2.0], "[1]"),
    (pa.struct({"a": pa.int8(), "b": pa.string()}), '{"x":0,"a":1}', {"a": 1, "b": None}, "3"),
]


def check_typed(make, schema, value):
    expected = [{"v": value}, {"v": None}]
    with pytest.warns(UserWarning, match='field "v"'):
        fmt = make(schema=schema, on_bad_record="skip")
        found, table, streamed = [row for _, row in fmt], fmt.to_arrow(), pa.table(fmt)
        assert fmt.count() == 2
    table.validate(full=True)
    assert found == table.to_pylist() == expected
    assert type(found[0]["v"]) is type(value)
    assert table.schema == streamed.schema == schema
    with pytest.raises(mr.DecodeError, match='field "v"'):
        make(schema=schema).count()


@pytest.mark.parametrize(("kind", "good", "value", "bad"), SCALARS + ONLY_JSON, ids=str)
def test_a_schema_types_json(tmp_path, kind, good, value, bad):
    rows = f'{{"w":0,"v":{good}}}', f'{{"v":{bad}}}', "{}"
    check_typed(lambda **options: lines(tmp_path, *rows, **options), pa.schema({"v": kind}), value)


@pytest.mark.parametrize(("kind", "good", "value", "bad"), SCALARS[:-1], ids=str)
def test_a_schema_types_csv(tmp_path, kind, good, value, bad):
    (tmp_path / "a").write_text(f"w,v\n0,{good}\n0,{bad}\n0,\n")
    check_typed(lambda **it: mr.CsvInputFormat(tmp_path, **it), pa.schema({"v": kind}), value)


def test_maps_json_text_and_required_fields(tmp_path):
    fields = {"m": pa.map_(pa.string(), pa.int8()), "j": pa.json_()}
    fmt = lines(
        tmp_path, '{"m":{"a":1,"b":2,"a":3},"j":{"x":[1.50,"é"]}}', schema=pa.schema(fields)
    )
    assert fmt.first()[1] == {"m": {"a": 3, "b": 2}, "j": '{"x":[1.50,"é"]}'}
    assert fmt.to_arrow().to_pylist() == [{"m": [("a", 3), ("b", 2)], "j": '{"x":[1.50,"é"]}'}]
    with pytest.raises(mr.DecodeError, match="missing or null"):
        lines(tmp_path, {}, schema=pa.schema([pa.field("n", pa.int8(), False)])).count()


def test_a_schema_from_polars_with_columns_and_partitions(tmp_path):
    (tmp_path / "day=2027-01-04").mkdir()
    (tmp_path / "day=2027-01-04/a").write_text('{"m":{"n":1},"s":"x"}\n')
    schema = pl.Schema({"s": pl.String, "m": pl.Struct({"n": pl.Int16}), "day": pl.Date})
    frame = mr.JsonInputFormat(tmp_path, schema=schema, columns=["day", "m.n"]).to_polars()
    assert frame.schema == {"day": pl.Date, "m.n": pl.Int16}
    assert frame.rows() == [(date(2027, 1, 4), 1)]


def test_a_schema_names_the_columns_of_a_file_with_no_header(tmp_path):
    (tmp_path / "a").write_text("007,1\n")
    schema = pa.schema({"code": pa.string(), "n": pa.int8()})
    fmt = mr.CsvInputFormat(tmp_path, header=False, schema=schema)
    assert fmt.collect() == [(0, {"code": "007", "n": 1})]


@pytest.mark.parametrize("text", ["a, b\n1,2\n", "a,B\n1,2\n", "1,2\n3,4\n"])
def test_a_header_that_misses_the_schema_is_refused(tmp_path, text):
    (tmp_path / "a").write_text(text)
    with pytest.raises(ValueError, match="no column"):
        mr.CsvInputFormat(tmp_path, schema=pa.schema({"a": pa.int8(), "b": pa.int8()})).count()


def test_a_state_is_held_to_the_fields(tmp_path):
    state = iter(lines(tmp_path, {"n": 1}, schema=pa.schema({"n": pa.int8()}))).state_dict()
    for options in ({"schema": pa.schema({"n": pa.int16()})}, {"columns": ["n"]}):
        with pytest.raises(ValueError, match="other options"):
            iter(mr.JsonInputFormat(tmp_path, **options)).load_state_dict(state)
