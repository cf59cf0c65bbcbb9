"""`JsonOutputFormat` writes what `json.dumps` would, or says which field it cannot."""

import dataclasses
import enum
import json
import os
import random
import uuid
from collections import OrderedDict, namedtuple
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from types import MappingProxyType

import duckdb
import numpy as np
import pandas
import polars
import pyarrow as pa
import pytest

import mrformats as mr

Point = namedtuple("Point", "x y")
Colour = enum.Enum("Colour", {"RED": "red"})


@dataclasses.dataclass
class Page:
    url: str
    at: Point


@pytest.fixture
def written(tmp_path):
    def write(records, **options):
        mr.JsonOutputFormat(tmp_path / "out", overwrite=True, **options).write(records)
        return (tmp_path / "out/part-r-00000.jsonl").read_bytes()

    return write


def rows(data):
    return [json.loads(line) for line in data.split(b"\n")[:-1]]


def dumped(records):
    lines = (json.dumps(it, ensure_ascii=False, separators=(",", ":")) + "\n" for it in records)
    return "".join(lines).encode()


def random_text(chance):
    letters = chance.choice(["abc ,", 'abcdefghijkl"\\\n\x00\x1f\x7f', "aé", "汉字\t", "a😀\u2028"])
    return "".join(chance.choices(letters, k=chance.choice([*range(40), 63, 64, 65, 500])))


def random_value(chance, depth=0):
    some = range(chance.randrange(4))
    makers = [
        lambda: None,
        lambda: chance.random() < 0.5,
        lambda: chance.randint(-(2**70), 2**70) >> chance.randrange(70),
        lambda: chance.uniform(-1, 1) * 10.0 ** chance.randint(-30, 30),
        lambda: random_text(chance),
        lambda: [random_value(chance, depth + 1) for _ in some],
        lambda: {random_text(chance): random_value(chance, depth + 1) for _ in some},
    ]
    return chance.choice(makers if depth < 4 else makers[:5])()


def test_the_bytes_are_those_of_json_dumps(written):
    chance = random.Random(1)
    records = [{"a": random_value(chance), "b": random_text(chance)} for _ in range(5000)]
    assert written(records) == dumped(records)


def test_an_escape_is_found_at_every_place(written):
    texts = ["x" * at + '"' + "y" * rest for at in range(70) for rest in range(35)]
    records = [{"text": text} for text in texts]
    assert written(records) == written(pa.table({"text": texts})) == dumped(records)


def test_what_a_row_is(written):
    moved = OrderedDict(a=1, b=2)
    moved.move_to_end("a")
    records = [Page("u", Point(1, 2)), Point(3, 4), MappingProxyType({}), moved, ("k", [1]), [1, 2]]
    assert written(records) == dumped(
        [
            {"url": "u", "at": {"x": 1, "y": 2}},
            {"x": 3, "y": 4},
            {},
            {"b": 2, "a": 1},
            {"key": "k", "value": [1]},
            {"key": 1, "value": 2},
        ]
    )


@pytest.mark.parametrize("record", ["ab", 5, None, (1, 2, 3)])
def test_what_is_no_row(written, record):
    with pytest.raises(TypeError, match="out, record 1: a record must be a mapping"):
        written([{}, record])


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (np.int8(3), 3),
        (np.uint64(2**64 - 1), 2**64 - 1),
        (np.float32(0.5), 0.5),
        (np.bool_(True), True),
        (np.str_("a"), "a"),
        (np.arange(4).reshape(2, 2), [[0, 1], [2, 3]]),
        (np.ma.array([1, 2], mask=[0, 1]), [1, None]),
        (np.array(["2027-01-04T01:02:03", "NaT"], "M8[ns]"), ["2027-01-04T01:02:03", None]),
        (np.array([(1, 2.5)], [("a", "i4"), ("b", "f8")]), [{"a": 1, "b": 2.5}]),
        (date(2027, 1, 4), "2027-01-04"),
        (timedelta(seconds=-1.5), "-PT1.500000S"),
        (pandas.NaT, None),
        (pandas.NA, None),
        (Colour.RED, "red"),
        (uuid.UUID(int=1), str(uuid.UUID(int=1))),
        (-(10**400), -(10**400)),
        ("a\udc80汉\ud800", "a\udc80汉\ud800"),
        (
            {"a": 0, 1: 1, None: 2, 2.5: 3, False: 4},
            {"a": 0, "1": 1, "null": 2, "2.5": 3, "false": 4},
        ),
    ],
)
def test_other_types(written, value, expected):
    assert rows(written([{"v": value}]).decode().encode()) == [{"v": expected}]


def cycle():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    "value",
    [
        *[float("nan"), -float("inf"), np.float32("nan"), Decimal("NaN"), b"x", {1}, object(), 1j],
        *[np.bytes_(b"x"), {1: 0, "1": 0}, {(1, 2): 0}, cycle()],
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_json_cannot_hold_is_named(tmp_path, value):
    with pytest.raises((TypeError, ValueError), match=r'out, record 1: field "meta.tags\[1\]'):
        mr.JsonOutputFormat(tmp_path / "out").write([{}, {"meta": {"tags": [0, value]}}])
    assert os.listdir(tmp_path) == []


COLUMNS = [
    (pa.string_view(), ["a" * 20, None, '"']),
    (pa.dictionary(pa.int8(), pa.string()), ["a", None, "a"]),
    (pa.uint64(), [2**64 - 1, None, 0]),
    (pa.float32(), [0.5, None, -0.0]),
    (pa.null(), [None] * 3),
    (pa.date32(), [date(1, 1, 1), None, date(2027, 1, 4)]),
    (pa.date64(), [date(1969, 12, 31), None, date(2027, 1, 4)]),
    (pa.time32("ms"), [time(1, 2, 3, 4000), None, time()]),
    (pa.timestamp("ns"), [datetime(1969, 1, 4, 1, 2, 3, 4), None, datetime(2027, 1, 4)]),
    (pa.timestamp("s", "UTC"), [datetime(2027, 1, 4, tzinfo=UTC), None, None]),
    (pa.duration("us"), [timedelta(days=-1, microseconds=5), None, timedelta()]),
    (pa.decimal128(30, 2), [Decimal("-0.05"), None, Decimal("1234567890123456789012.50")]),
    (pa.large_list(pa.list_(pa.int8())), [[[1], None, []], None, []]),
    (pa.list_view(pa.int8()), [[1], None, []]),
    (pa.list_(pa.int8(), 2), [[1, 2], None, [3, None]]),
    (
        pa.struct({"a": pa.string(), "b": pa.bool_()}),
        [{"a": "x", "b": True}, None, {"a": None, "b": False}],
    ),
    (pa.map_(pa.int8(), pa.string()), [{1: "a", 2: None}, None, {}]),
    (pa.uuid(), [None, None, None]),
]


@pytest.mark.parametrize(("kind", "values"), COLUMNS, ids=[str(kind) for kind, _ in COLUMNS])
def test_arrow_gives_the_same_bytes_as_python(written, kind, values):
    table = pa.table({"v": pa.array(values * 2, kind)})
    for start in (0, 2):
        assert written(table[start:]) == written([{"v": it} for it in (values * 2)[start:]])


def test_every_librarys_table(written):
    records = [
        {"n": n, "tags": ["a"] * (n % 3), "at": {"x": n / 4}, "no": None} for n in range(9000)
    ]
    table = pa.Table.from_pylist(records)
    for source in (
        table,
        polars.DataFrame(records),
        pandas.DataFrame(records),
        duckdb.from_arrow(table),
    ):
        assert written(source) == dumped(records)


def test_arrow_names_what_json_cannot_hold(written):
    with pytest.raises(ValueError, match=r'record 5000: field "v\[0\].x": .*NaN'):
        written(pa.table({"v": [[{"x": 1.0}]] * 5000 + [[{"x": float("nan")}]]}))
    with pytest.raises(TypeError, match=r'field "v": .*bytes'):
        written(pa.table({"v": [b"x"]}))
    with pytest.raises(ValueError, match='both be written as "v"'):
        written(pa.table([[1], [2]], names=["v", "v"]))
    with pytest.raises(ValueError, match='both be written as "k"'):
        written(pa.table({"v": pa.array([[("k", 1), ("k", 2)]], pa.map_(pa.string(), pa.int8()))}))


def test_a_format_of_pairs_keeps_its_keys_and_paths(tmp_path, written):
    (tmp_path / "in").write_text("a\nb\n")
    lines = mr.TextInputFormat(tmp_path / "in")
    assert rows(written(lines)) == [{"key": 0, "value": "a"}, {"key": 2, "value": "b"}]
    assert rows(written(lines.with_path()))[0] == {
        "path": str(tmp_path / "in"),
        "key": 0,
        "value": "a",
    }


@pytest.mark.parametrize("kind", [mr.JsonOutputFormat, mr.ParquetOutputFormat])
def test_named_files(tmp_path, kind):
    for records in (
        [("a/x", {"n": 1}), ("b", {"n": 2})],
        pa.table({"to": ["a/x", "b"], "n": [1, 2]}),
    ):
        mr.MultipleOutputs(kind(tmp_path / "out", overwrite=True)).write(records)
        [part] = (tmp_path / "out").glob("a/x-r-00000.*")
        assert duckdb.sql(f"from '{part}'").fetchall() == [(1,)]
