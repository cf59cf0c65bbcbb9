"""Joins, against nested loops."""

import gzip
import json
import math
import pickle
import random
import subprocess
import sys
from datetime import date
from itertools import islice, product

import pytest

import mrformats as mr
from custom_formats import Listed
from mrformats import CompositeInputFormat as Join

OPS = ["inner", "outer", "override"]
A = [("a", "a1"), ("b", "b1"), ("b", "b2"), ("d", "d1")]
B = [("b", "B1"), ("b", "B2"), ("c", "C1"), ("d", "D1")]


def nested_loops(op, *sources):
    rows = []
    for key in sorted({key for source in sources for key, _ in source}):
        sides = [[v for k, v in source if k == key] for source in sources]
        if op == "override":
            rows += [(key, value) for value in [side for side in sides if side][-1]]
        else:
            sides = [side or [None] for side in sides] if op == "outer" else sides
            rows += [(key, values) for values in product(*sides)]
    return rows


def files(folder, *parts, **options):
    folder.mkdir()
    for number, part in enumerate(parts):
        text = "".join(f"{key}\t{value}\n" for key, value in part)
        (folder / f"part-{number:05}").write_text(text, encoding="utf-8")
    return mr.KeyValueTextInputFormat(folder, **options)


def test_rows_are_hadoops():
    b = [("b", pair) for pair in [("b1", "B1"), ("b1", "B2"), ("b2", "B1"), ("b2", "B2")]]
    d = ("d", ("d1", "D1"))
    sources = Listed(A), Listed(B)
    assert Join("inner", *sources).collect() == [*b, d]
    assert Join("outer", *sources).collect() == [("a", ("a1", None)), *b, ("c", (None, "C1")), d]
    assert Join("override", *sources).collect() == [("a", "a1"), *B]
    assert Join("inner", Listed(A), Listed()).collect() == []
    assert Join("outer", Listed(A)).collect() == [(key, (value,)) for key, value in A]


@pytest.mark.parametrize("seed", range(40))
def test_nested_joins_resume_anywhere(seed):
    rng = random.Random(seed)

    def source(depth):
        if depth == 2 or (depth and rng.random() < 0.6):
            runs = [
                [
                    (key, rng.randrange(99))
                    for key in sorted(rng.choices(range(6), k=rng.randrange(5)))
                ]
                for _ in range(rng.randrange(1, 4))
            ]
            return Listed(*runs), [record for run in runs for record in run]
        op = rng.choice(OPS)
        formats, records = zip(*(source(depth + 1) for _ in range(rng.randint(1, 2))), strict=True)
        return Join(op, *formats), nested_loops(op, *records)

    fmt, expected = source(0)
    assert fmt.collect() == expected
    seen, state = [], iter(fmt).state_dict()
    while len(seen) < len(expected):
        reader = iter(pickle.loads(pickle.dumps(fmt)))
        reader.load_state_dict(state)
        seen += list(islice(reader, rng.randint(1, 9))) or [None]
        state = json.loads(json.dumps(reader.state_dict()))
        rest = fmt.remaining([state])
        assert (
            seen + [r for s in rest.get_splits() for r in rest.create_record_reader(s)] == expected
        )


@pytest.mark.parametrize(
    "keys",
    [
        ["10", "2", "z", "é", "\uffff", "😀"],
        ["a", "b\udc80", "c"],
        [b"", b"\x7f", b"\x80"],
        [-(2**70), -1, 2, 2.5, 10, 2**70],
        [-math.inf, -0.0, 0.0, math.inf, math.nan],
        [date(2020, 1, 1), date(2021, 1, 1)],
        [(1, "b"), (2, "a")],
        [None],
    ],
    ids=ascii,
)
def test_key_order(keys):
    source = Listed([(key, n) for n, key in enumerate(keys)])
    assert [pair for _, pair in Join("inner", source, source)] == [(n, n) for n in range(len(keys))]


def test_bad_sources_are_refused():
    with pytest.raises(ValueError, match="op must be"):
        Join("left", Listed(A))
    with pytest.raises(ValueError, match="at least one"):
        Join("inner")
    with pytest.raises(TypeError, match="expected a format"):
        Join("inner", "a.txt")
    with pytest.raises(TypeError, match="share one order"):
        Join("inner", Listed(A), Listed([(1, 1)])).collect()
    with pytest.raises(TypeError, match=r"\(key, value\)"):
        Join("inner", Listed(["ab"])).collect()


def test_arrow_types_come_from_the_sources():
    left, right = Listed([(n, "x") for n in range(5000)]), Listed([(4999, 1.5)])
    fmt = Join("outer", left, right)
    rows = fmt.to_arrow()["value"].to_pylist()
    assert rows == [{"_1": "x", "_2": None}] * 4999 + [{"_1": "x", "_2": 1.5}]
    assert Join("inner", fmt, right).to_polars().height == 1
    assert [len(batch) for batch in fmt.batches(3000)] == [3000, 2000]


@pytest.mark.parametrize("op", OPS)
def test_files_are_merged_however_they_were_partitioned(tmp_path, op):
    left = files(tmp_path / "left", A[1::2], A[::2], [], max_split_size=3)
    right = files(tmp_path / "right", B[2:], B[:2])
    assert Join(op, left, right).collect() == nested_loops(op, A[1::2] + A[::2], B)
    with pytest.raises(ValueError, match=r"\[3, 2\]"):
        Join(op, left, right, partitioned=True)


def test_partitioned_pairs_the_files(tmp_path):
    left = files(tmp_path / "left", A[3:], A[:3], max_split_size=3)
    fmt = Join("outer", left, files(tmp_path / "right", B[2:], B[:2]), partitioned=True)
    parts = [nested_loops("outer", A[3:], B[2:]), nested_loops("outer", A[:3], B[:2])]
    assert fmt.map_splits(list) == parts
    assert [fmt.shard(index, 2).collect() for index in range(2)] == parts
    nested = Join("inner", fmt, left, partitioned=True)
    assert nested.collect() == nested_loops("inner", parts[0], A[3:]) + nested_loops(
        "inner", parts[1], A[:3]
    )


@pytest.mark.parametrize("op", OPS)
def test_unsorted_input_names_the_file_and_the_record(tmp_path, op):
    right = files(tmp_path / "right", [("x", 1), ("y", 2), ("b", 3)], max_split_size=4)
    reader = iter(Join(op, files(tmp_path / "left", A), right))
    for _ in range(2):
        with pytest.raises(mr.CorruptInputError, match="'b' follows 'y'") as caught:
            list(reader)
    assert (caught.value.path, caught.value.offset) == (str(tmp_path / "right/part-00000"), 8)
    assert caught.value.path in str(caught.value)


def test_resume_seeks_past_what_was_joined(tmp_path):
    records = [(f"{n:06}", n) for n in range(60_000)]
    fmt = Join("inner", files(tmp_path / "a", records), files(tmp_path / "b", records[::2]))
    reader = iter(fmt)
    head = list(islice(reader, 25_000))
    state = reader.state_dict()
    assert all(mark and skip <= 8192 for mark, skip in state["position"]["runs"])
    resumed = iter(fmt)
    resumed.load_state_dict(state)
    assert head + list(resumed) == [(key, (str(n), str(n))) for key, n in records[::2]]


def test_more_files_than_may_be_open_at_once(tmp_path):
    count = 600
    parts = [[(f"{n * count + part:07}", "v" * 200) for n in range(40)] for part in range(count)]
    files(tmp_path / "many", *parts)
    script = f"""
import resource, mrformats as mr
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
source = mr.KeyValueTextInputFormat({str(tmp_path / "many")!r})
keys = [int(key) for key, _ in mr.CompositeInputFormat("inner", source, source)]
assert keys == list(range({count * 40}))
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_join_of_many_heavy_parts_keeps_few_open_and_still_finds_disorder(tmp_path):
    class Parts(mr.InputFormat):
        def get_splits(self):
            return list(range(300))

        def create_record_reader(self, split):
            reading.append(split)
            try:
                yield from ((key, split) for key in range(40))
            finally:
                reading.remove(split)

    reading = []
    with iter(mr.CompositeInputFormat("override", Parts())) as reader:
        assert next(reader) == (0, 0) and len(reading) < 64
        assert 1 + len(list(reader)) == 12_000
    for part in range(300):
        keys = b"a\nc\nb\n" if part == 299 else b"a\n"
        (tmp_path / f"{part:03}.gz").write_bytes(gzip.compress(keys))
    with pytest.raises(mr.CorruptInputError, match=r"299\.gz, at byte 4"):
        mr.CompositeInputFormat("override", mr.KeyValueTextInputFormat(tmp_path)).count()
