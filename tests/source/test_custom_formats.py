"""What a user's own format inherits."""

import json
import pickle
from dataclasses import dataclass

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import mrformats as mr
from custom_formats import FORMAT, RECORDS, Listed, Squares


@dataclass(frozen=True)
class WholeFile:
    path: str


class Words(mr.InputFormat):
    def __init__(self, *paths):
        self.paths = paths

    def get_splits(self):
        return [WholeFile(str(path)) for path in self.paths]

    def create_record_reader(self, split):
        with open(split.path) as file:
            return list(enumerate(file.read().split()))


def test_actions_follow_pyspark():
    assert FORMAT.collect() == list(FORMAT) == RECORDS
    assert (FORMAT.count(), FORMAT.first(), FORMAT.take(4)) == (13, RECORDS[0], RECORDS[:4])
    assert (FORMAT.take(0), FORMAT.take(99)) == ([], RECORDS)
    with pytest.raises(ValueError, match="empty"):
        Squares().first()


def test_reader_reports_progress_and_closes_its_generator():
    closed = []

    class Watched(Squares):
        def create_record_reader(self, split):
            try:
                yield from super().create_record_reader(split)
            finally:
                closed.append(split)

    with iter(Watched(2, 2)) as reader:
        assert isinstance(reader, mr.RecordReader)
        assert (reader.progress, reader.skipped) == (0, 0)
        assert [next(reader)[0] for _ in range(3)] == [0, 1, 2]
        assert reader.progress == 0.5
    assert closed == [(0, 2), (2, 2)]
    with pytest.raises(ValueError, match="closed"):
        next(reader)


def test_a_fault_comes_after_the_whole_records_and_is_never_passed_over():
    fmt = Listed([(1, 1), (2, 2), OSError("lost")], [(3, 3)])
    reader = iter(fmt)
    batches = reader.batches(10)
    assert next(batches).values == [1, 2]
    for source in (batches, reader, reader):
        with pytest.raises(OSError, match="lost"):
            next(source)
    with pytest.raises(OSError, match="lost"):
        fmt.to_arrow()


def test_arrow_consumers_take_the_format():
    fmt = FORMAT
    assert fmt.to_arrow().schema == pa.schema({"key": pa.int64(), "value": pa.string()})
    assert fmt.to_polars().rows() == RECORDS
    assert list(fmt.to_pandas().itertuples(index=False)) == RECORDS
    assert duckdb.sql("select count(*) from fmt a join fmt b using (key)").fetchall() == [(13,)]
    assert fmt.shard(0, 100).to_arrow().schema == fmt.to_arrow().schema
    assert Squares().to_arrow().column_names == ["key", "value"]


def test_arrow_types_wait_for_a_value_that_is_not_none():
    table = Listed([(0, None)] * 5000, [(1, ("a", 2))]).to_arrow()
    assert table["value"].to_pylist() == [None] * 5000 + [{"_1": "a", "_2": 2}]


@pytest.mark.parametrize(("early", "late"), [(1, 1.5), ("a", 1), ({"a": 1}, {"a": 1, "b": 2})])
def test_arrow_never_bends_a_late_value_to_an_early_type(early, late):
    with pytest.raises(TypeError):
        Listed([(0, early)] * 4096, [(1, late)]).to_arrow()


@pytest.mark.parametrize("stop", range(14))
def test_resume_from_every_record(stop):
    reader = iter(FORMAT)
    head = [next(reader) for _ in range(stop)]
    state = json.loads(json.dumps(reader.state_dict()))
    resumed = iter(pickle.loads(pickle.dumps(FORMAT)))
    resumed.load_state_dict(state)
    assert resumed.state_dict() == state
    assert head + list(resumed) == RECORDS
    assert head + FORMAT.remaining([state]).collect() == RECORDS


def test_foreign_states_are_refused():
    state = iter(FORMAT).state_dict()
    for other in (Squares(3, 0, 5, 1, 4, label="m"), Squares(13)):
        with pytest.raises(ValueError, match="other files or options"):
            iter(other).load_state_dict(state)
    with pytest.raises(ValueError, match="share 1 of 2"):
        iter(FORMAT.shard(1, 2)).load_state_dict(state)
    with pytest.raises(ValueError, match="damaged"):
        iter(FORMAT).load_state_dict({})


def test_remaining_needs_each_share_once():
    a, b, c = (iter(FORMAT.shard(i, 3)).state_dict() for i in range(3))
    assert FORMAT.remaining([c, a, b]).collect() == RECORDS
    half = iter(FORMAT.shard(0, 2)).state_dict()
    for states, reason in [([a, c], "missing"), ([a, b, b, c], "repeated"), ([half, c], "mix")]:
        with pytest.raises(ValueError, match=reason):
            FORMAT.remaining(states)


def test_with_path_uses_the_splits_path(tmp_path):
    text = tmp_path / "a.txt"
    text.write_text("a b")
    fmt = Words(text).with_path()
    assert fmt.collect() == [(str(text), 0, "a"), (str(text), 1, "b")]
    assert fmt.to_arrow().column_names == ["path", "key", "value"]
    with pytest.raises(TypeError, match="path"):
        FORMAT.with_path()


def test_a_batch_has_numpy_columns():
    keys, values = next(FORMAT.batches(5)).to_numpy()
    assert (keys.dtype, values.dtype) == (np.int64, np.dtypes.StringDType())
    with pytest.raises(ValueError, match="batch_size"):
        FORMAT.batches(0)
