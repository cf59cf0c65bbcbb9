"""Arrow data takes another schema, or a wider one, with no value changed."""

from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from mrformats.source.fitting import EXACT, READING, WRITING, MisfitError, fitted
from mrformats.source.tables import conform
from mrformats.source.widening import portable, widen

RULES = {"exact": EXACT, "writing": WRITING, "reading": READING}
MIDNIGHT = datetime(2027, 1, 4)


@pytest.mark.parametrize(
    ("value", "kind", "allowed"),
    [
        (1, pa.float32(), "exact writing reading"),
        (float("nan"), pa.float32(), "exact writing reading"),
        (Decimal(2**70), pa.float64(), "exact writing reading"),
        (0.1, pa.float32(), "writing reading"),
        (2.0, pa.int8(), "writing reading"),
        ("2027-01-04", pa.date32(), "writing reading"),
        ("1", pa.int8(), "reading"),
        ("true", pa.bool_(), "reading"),
        (Decimal("0.1"), pa.float64(), "reading"),
        (MIDNIGHT, pa.date32(), "reading"),
        ([{"a": 1, "b": 2}], pa.list_(pa.struct({"a": pa.int8()})), "reading"),
        (1, pa.string(), ""),
        (1e300, pa.float32(), ""),
        (MIDNIGHT.replace(tzinfo=UTC), pa.timestamp("us"), ""),
        ([None], pa.list_(pa.field("item", pa.int8(), nullable=False)), ""),
    ],
    ids=str,
)
@pytest.mark.parametrize("name", RULES)
def test_what_each_set_of_rules_allows(value, kind, allowed, name):
    table, schema = pa.table({"v": [value, None]}), pa.schema({"v": kind})
    if name in allowed:
        found = fitted(table, schema, RULES[name])
        assert (found.schema, found["v"].null_count) == (schema, 1)
    else:
        with pytest.raises(MisfitError, match="field 'v"):
            fitted(table, schema, RULES[name])


def test_a_slice_of_maps_keeps_its_entries():
    maps = pa.array([{"a": 300}, None, {"b": 2}], pa.map_(pa.string(), pa.int64()))
    schema = pa.schema({"v": pa.map_(pa.large_string(), pa.int8())})
    assert fitted(pa.table({"v": maps})[1:], schema)["v"].to_pylist() == [None, [("b", 2)]]


def test_categories_keep_their_order_and_unused_ones_need_not_fit():
    values = pa.array(["x", "2", "1"], pa.string_view())
    rows = pa.table({"v": pa.DictionaryArray.from_arrays(pa.array([2, 1], "int8"), values)})
    assert fitted(rows, portable(rows.schema))["v"].chunk(0).dictionary.to_pylist() == list("x21")
    assert fitted(rows, pa.schema({"v": pa.int8()}), READING)["v"].to_pylist() == [1, 2]


@pytest.mark.parametrize(
    "kinds",
    [
        (pa.string(), pa.binary()),
        (pa.decimal128(5, 2), pa.float64()),
        (pa.timestamp("us"), pa.timestamp("us", "UTC")),
        (pa.date32(), pa.timestamp("us")),
    ],
    ids=str,
)
def test_types_that_do_not_mix(kinds):
    with pytest.raises(TypeError, match=r"field 'v\.a': .* cannot hold both"):
        widen(*(pa.schema({"v": pa.struct({"a": kind})}) for kind in kinds))


def test_two_fields_of_one_name_are_refused():
    table = pa.table([[1], [2]], ["a", "a"])
    for action in (lambda: portable(table.schema), lambda: conform(table, table.schema.remove(1))):
        with pytest.raises(TypeError, match="field 'a': two fields"):
            action()
