"""Which objects and Arrow types are written, and as what."""

import collections
import dataclasses
import datetime
import decimal
import enum
import fractions
import itertools
import types
import uuid
from pathlib import PurePosixPath

import numpy as np
import pytest

import mrformats as mr

pa = pytest.importorskip("pyarrow")
pd = pytest.importorskip("pandas")


class Bare:
    pass


class Named:
    def __init__(self):
        self.weights = np.arange(2048)

    def __str__(self):
        return "named"


class Tensor:
    def __dlpack__(self):
        raise NotImplementedError

    def __repr__(self):
        return "tensor([0, ..., 9])"


@dataclasses.dataclass
class Row:
    shown: object
    hidden: object = dataclasses.field(default_factory=Bare, repr=False)


@dataclasses.dataclass
class Listed:
    numbers: object

    def __repr__(self):
        return str(self.numbers.tolist())


Colour = enum.Enum("Colour", "RED")
Pair = collections.namedtuple("Pair", "left right")
CONTAINERS = [
    lambda it: [1, it],
    lambda it: {"a": [[[[[(it,)]]]]]},
    lambda it: collections.deque([it]),
    lambda it: collections.defaultdict(None, a=it),
    lambda it: {"a": it}.values(),
    lambda it: types.SimpleNamespace(a=it),
    lambda it: Pair(1, it),
    Row,
]
LOSSY = [
    np.arange(2048),
    np.array([1 / 3]),
    Tensor(),
    pd.DataFrame({"a": [1]}),
    pd.Series([1]),
    pa.array([1]),
    pa.table({"a": [1]}),
    object(),
    Bare(),
    (number for number in range(3)),
    map(str, []),
    lambda: None,
]
KEPT = [
    True,
    2**70,
    1j,
    np.float32(0.5),
    np.int64(3),
    np.str_("a"),
    np.datetime64("2027-01-04"),
    np.array(5),
    datetime.date(2027, 1, 4),
    datetime.timedelta(1),
    pd.Timestamp("2027-01-04"),
    decimal.Decimal("1.50"),
    fractions.Fraction(1, 3),
    uuid.UUID(int=7),
    PurePosixPath("a/b"),
    Colour.RED,
    range(3),
    Row(1),
    Listed(np.arange(3)),
    "<Bare object at 0x10>",
]


@pytest.fixture
def written(tmp_path):
    numbers = itertools.count()

    def written(records, kind=mr.TextOutputFormat, **options):
        folder = tmp_path / str(next(numbers))
        kind(folder, **options).write(records)
        if kind is mr.TextOutputFormat:
            return (folder / "part-r-00000").read_bytes()
        return mr.SequenceFileInputFormat(folder).collect()

    return written


@pytest.mark.parametrize("lossy", LOSSY, ids=lambda it: type(it).__name__)
def test_what_str_does_not_keep_is_refused(written, lossy):
    held = [("k", hold(lossy)) for hold in CONTAINERS]
    for record in [(lossy, 1), ("k", lossy), *held]:
        with pytest.raises(TypeError, match=f"record 1: .*{type(lossy).__name__}"):
            written([("a", 1), record], validate=False)


def test_what_str_keeps_is_written(written):
    cycle = [Colour.RED]
    cycle += [cycle, cycle]
    kept = [*KEPT, Named(), cycle, *(hold(it) for it in KEPT for hold in CONTAINERS)]
    assert written((None, it) for it in kept).decode().splitlines() == list(map(str, kept))


def test_a_container_does_not_show_an_items_own_str(written):
    with pytest.raises(TypeError, match="Named"):
        written([("k", [Named()])])


def test_extension_types_are_written_as_their_values(written):
    flags = pa.ExtensionArray.from_storage(pa.bool8(), pa.array([1, 0], pa.int8()))
    ids = [uuid.UUID(int=10), None]
    uuids = pa.array([ids[0].bytes, None], pa.uuid())
    assert written(pa.table([uuids, flags], ["k", "v"])) == f"{ids[0]}\tTrue\nFalse\n".encode()
    coded = pa.DictionaryArray.from_arrays([1, 0], flags)
    assert written(pa.table([["a", "b"], coded], ["k", "v"])) == b"a\tFalse\nb\tTrue\n"
    pairs = written(pa.table([["a", "b"], flags], ["k", "v"]), mr.SequenceFileOutputFormat)
    assert repr(pairs) == "[('a', True), ('b', False)]"
    with pytest.raises(TypeError, match="UUID"):
        written(pa.table([uuids, flags], ["k", "v"]), mr.SequenceFileOutputFormat)


@pytest.mark.parametrize("value", [7, datetime.date(2027, 1, 4)])
def test_a_null_row_does_not_show_what_lies_beneath_it(written, value):
    nulls = pa.array([False, False, True, False])
    rows = pa.StructArray.from_arrays([list("abcd"), [value] * 4], ["k", "v"], mask=nulls)
    stream = pa.chunked_array([rows.slice(1)])
    assert written(stream) == written([("b", value), (None, None), ("d", value)])
    with pytest.raises(TypeError, match="record 1" if value == 7 else "date"):
        written(stream, mr.SequenceFileOutputFormat)


def test_periods_and_intervals_are_written_as_pandas_shows_them(written):
    months = pd.PeriodIndex(["2027-01", None], freq="M")
    frame = pd.DataFrame({"month": months, "span": pd.interval_range(0, 2)})
    assert written(frame) == b"2027-01\t(0, 1]\n(1, 2]\n"
