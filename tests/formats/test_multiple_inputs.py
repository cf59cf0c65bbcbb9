"""Several formats read as one."""

import gzip
import json
import pickle
import random
from itertools import islice

import numpy as np
import pytest

import mrformats as mr
from custom_formats import Listed, Squares


def words(key, line):
    return [(word, 1) for word in line.split()]


def text(path, lines, **options):
    data = "".join(f"{line}\n" for line in lines).encode()
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return mr.TextInputFormat(path, **options)


def by_splits(fmt):
    return [record for split in fmt.get_splits() for record in fmt.create_record_reader(split)]


def test_each_input_has_its_own_mapper_and_may_be_named_twice():
    source = Listed([(0, "a b"), (1, "")], [(2, "c")])
    fmt = mr.MultipleInputs([(source, words), (source, lambda k, v: [(v, k)]), (Listed(), None)])
    expected = [("a", 1), ("b", 1), ("c", 1), ("a b", 0), ("", 1), ("c", 2)]
    assert pickle.loads(pickle.dumps(fmt)).collect() == by_splits(fmt) == expected
    assert fmt.count() == len(fmt.index()) == 6
    assert fmt.map_splits(list) == [expected[:2], expected[2:3], expected[3:5], expected[5:]]
    assert fmt.to_polars().rows() == expected
    assert mr.MultipleInputs([]).collect() == []


@pytest.mark.parametrize("entry", [Squares(1), ("a.txt", None), (Squares(1), "words")])
def test_bad_entries_are_refused(entry):
    with pytest.raises(TypeError, match="format, mapper"):
        mr.MultipleInputs([entry])


def test_a_state_from_another_mapper_is_refused():
    def scaled(factor):
        return mr.MultipleInputs([(Squares(3), lambda key, value: [(key * factor, value)])])

    state = iter(scaled(2)).state_dict()
    iter(pickle.loads(pickle.dumps(scaled(2)))).load_state_dict(state)
    for other in (scaled(3), mr.MultipleInputs([(Squares(3), words)])):
        with pytest.raises(ValueError, match="other files or options"):
            iter(other).load_state_dict(state)


def test_a_failing_mapper_is_never_passed_over():
    reader = iter(mr.MultipleInputs([(Squares(3), lambda k, v: [1 / (1 - k)]), (Squares(1), None)]))
    assert next(reader) == 1
    for _ in range(2):
        with pytest.raises(ZeroDivisionError):
            next(reader)


@pytest.mark.parametrize("seed", range(25))
def test_chains_of_shards_and_resumes_give_each_record_once(tmp_path, seed):
    rng = random.Random(seed)
    inputs, expected = [], []
    for number in range(rng.randint(1, 4)):
        lines = [" ".join(f"{number}.{n}.{w}" for w in range(rng.randrange(4))) for n in range(40)]
        path = tmp_path / f"{number}{rng.choice(['.txt', '.gz', '.list'])}"
        source = text(path, lines, max_split_size=rng.choice([7, 100, None]))
        if path.suffix == ".list":
            source = Listed(source.take(9), source.collect()[9:])
        mapper = rng.choice([None, words])
        inputs.append((source, mapper))
        expected += [out for r in source for out in (mapper(*r) if mapper else [r])]
    fmt = mr.MultipleInputs(inputs)
    if seed % 3 == 0:
        fmt = mr.MultipleInputs([(fmt, lambda *record: [record])])
    assert fmt.collect() == expected
    seen = []
    for _ in range(3):
        count = rng.randint(1, 4)
        shares = [fmt.shard(index, count) for index in range(count)]
        assert [record for share in shares for record in share] == fmt.collect() == by_splits(fmt)
        states = []
        for share in shares:
            reader = iter(share)
            seen += islice(reader, rng.randrange(6))
            resumed = iter(share)
            resumed.load_state_dict(json.loads(json.dumps(reader.state_dict())))
            for batch in islice(resumed.batches(rng.randint(1, 9)), 2):
                seen += zip(batch.keys, batch.values, strict=True)
            states.append(resumed.state_dict())
        fmt = fmt.remaining(states)
    assert fmt.count() == len(expected) - len(seen)
    assert sorted(seen + fmt.collect(), key=str_pair) == sorted(expected, key=str_pair)


def str_pair(record):
    return str(record[0]), str(record[1])


def test_shares_cut_inside_files(tmp_path):
    big, small = text(tmp_path / "a", ["x"] * 9000), text(tmp_path / "b", ["y"] * 1000)
    fmt = mr.MultipleInputs([(big, words), (small, None)])
    assert all(abs(fmt.shard(index, 4).count() - 2500) < 125 for index in range(4))


def test_resume_maps_only_the_record_it_stopped_in(tmp_path):
    calls = []

    def twice(offset, line):
        calls.append(offset)
        return [(offset, 0), (offset, 1)]

    fmt = mr.MultipleInputs([(text(tmp_path / "a", ["x"] * 20_000), twice)])
    reader = iter(fmt)
    assert list(islice(reader, 30_001))[-1] == (30_000, 0)
    resumed = iter(fmt)
    resumed.load_state_dict(reader.state_dict())
    calls.clear()
    assert (next(resumed), calls) == ((30_000, 1), [30_000])


def test_unmapped_inputs_keep_their_columns(tmp_path):
    a, b = text(tmp_path / "a", range(10)), text(tmp_path / "b.gz", range(7))
    fmt = mr.MultipleInputs([(a, None), (b, None)])
    expected = a.collect() + b.collect()
    batches = list(fmt.batches(4))
    assert [len(batch) for batch in batches] == [4, 4, 4, 4, 1]
    assert all(batch.keys.dtype == np.int64 for batch in batches)
    assert [r for b in batches for r in zip(b.keys, b.values, strict=True)] == expected
    assert [v for batch in fmt.batches() for v in batch.values] == [v for _, v in expected]
    assert fmt.to_arrow().schema == a.to_arrow().schema
    assert [row for i in range(3) for row in fmt.shard(i, 3).to_polars().rows()] == expected


def test_with_path_follows_records_through_mappers(tmp_path):
    a, b = tmp_path / "a", tmp_path / "b"
    fmt = mr.MultipleInputs([(text(a, ["x y"]), words), (text(b, ["z"]), words)])
    expected = [(str(a), "x", 1), (str(a), "y", 1), (str(b), "z", 1)]
    assert fmt.with_path().collect() == fmt.with_path().to_polars().rows() == expected
    assert [r for i in range(2) for r in fmt.shard(i, 2).with_path()] == expected


def test_a_mapper_that_returns_one_record_is_refused(tmp_path):
    fmt = mr.MultipleInputs([(text(tmp_path / "a", ["x"]), lambda key, line: (line, 1))])
    with pytest.raises(TypeError, match="yields records"):
        fmt.collect()
