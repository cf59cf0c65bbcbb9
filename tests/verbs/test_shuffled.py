"""The verbs that shuffle, against plain Python."""

import dataclasses
import datetime
import enum
import json
import math
import os
import random
import subprocess
import sys
from collections import Counter, namedtuple
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from fractions import Fraction
from itertools import permutations
from operator import add

import nbclient
import nbformat
import numpy as np
import pytest

import mrformats as mr

from .model import STEPS, Listed, first_of_each, grouped, pairs, random_chain


@pytest.fixture(params=[None, 700], ids=["roomy", "spilling"])
def buffers(request, monkeypatch):
    if request.param:
        monkeypatch.setattr("mrformats.verbs.shuffled.BUFFER_BYTES", request.param)


@pytest.mark.parametrize("step", range(5, len(STEPS)))
def test_each_verb_equals_plain_python(tmp_path, buffers, step):
    verb, model = STEPS[step]
    fmt = pairs(tmp_path, random.Random(step), 3000)
    assert list(verb(fmt)) == verb(fmt).collect() == model(list(fmt))
    assert list(verb(Listed([]))) == verb(Listed([])).collect(workers=1) == model([])


@pytest.mark.parametrize("seed", range(12))
def test_a_random_chain_equals_plain_python(tmp_path, buffers, seed):
    fmt, expected = random_chain(tmp_path, random.Random(seed))
    assert list(fmt) == fmt.collect(workers=1) == fmt.collect(workers=2) == expected
    assert [record for at in range(3) for record in fmt.shard(at, 3)] == expected
    assert fmt.shard(1, 2).collect() == list(fmt.shard(1, 2))


def random_number(rng):
    size = rng.choice([1, 3, 2**53, 2**63, 2**64, 10**30, 10**400]) * rng.choice([1, -1])
    whole = size + rng.randint(-2, 2) * rng.choice([1, 1024])
    small = rng.randint(-20, 20)
    return rng.choice(
        [
            *(whole, whole, float(min(max(whole, -1e300), 1e300)), Decimal(whole)),
            *(small / 10, Decimal(small) / 10, Fraction(small, 10), Fraction(whole, 7)),
            Fraction(1, 3) + Fraction(small, rng.randint(1, 9) * 10**30),
            rng.choice([True, False, -0.0, math.inf, -math.inf, Decimal("Infinity"), 5e-324]),
        ]
    )


def random_text(rng):
    letters = ["\0", "a", "\xff", "\ud800", "\uffff", "😀", "same start " * 30]
    return "".join(rng.choices(letters, k=rng.randrange(4)))


KEYS = {
    "numbers": random_number,
    "text": random_text,
    "bytes": lambda rng: bytes(rng.choices(b"\0\1\xff", k=rng.randrange(16))),
    "tuples": lambda rng: (random_text(rng), (rng.randrange(3),) * rng.randrange(3), None, 1.5)[
        : rng.randrange(5)
    ],
}


@pytest.mark.parametrize("kind", KEYS)
def test_keys_are_ordered_and_equal_as_in_python_and_the_first_is_given(buffers, kind):
    rng = random.Random(kind)
    records = [(KEYS[kind](rng), n) for n in range(2000)]
    fmt, groups = Listed(records), grouped(records)
    assert repr(list(fmt.sort_by_key())) == repr(sorted(records, key=lambda it: it[0]))
    assert repr(list(fmt.group_by_key())) == repr(list(groups.items()))
    assert repr(list(fmt.reduce_by_key(add))) == repr([(k, sum(v)) for k, v in groups.items()])
    keys = [key for key, _ in records]
    assert repr(list(Listed(keys).distinct())) == repr(first_of_each(keys))


def test_kinds_of_keys_may_mix_unless_they_are_sorted():
    point, colour = namedtuple("point", "x y"), enum.StrEnum("colour", "a")
    keys = [
        np.int8(1),
        True,
        np.True_,
        np.float32(1),
        None,
        colour.a,
        "a",
        b"a",
        point(1, 2),
        (1, 2.0),
    ]
    counts = Listed([(key, 1) for key in keys]).reduce_by_key(add)
    assert repr(list(counts)) == repr(
        [(None, 1), (keys[0], 4), (b"a", 1), (colour.a, 2), (keys[8], 2)]
    )
    with pytest.raises(TypeError, match="mix None and numbers"):
        counts.sort_by_key().first()
    assert Listed([((2, None), 0), ((1, "a"), 0)]).sort_by_key().first() == ((1, "a"), 0)


def test_one_stray_key_fails_a_sort_wherever_it_is_cut():
    fmt = Listed([((n, 0), 0) for n in range(20_000)] + [((777, "0"), 0)]).sort_by_key()
    for count in (1, 50):
        with pytest.raises(TypeError, match="mix numbers and text"):
            [list(fmt.shard(index, count)) for index in range(count)]


@pytest.mark.parametrize("key", [[1], {"a": 1}, (1, {2}), datetime.date.min, 1j, math.nan])
def test_a_bad_key_is_named_with_its_record(tmp_path, key):
    (tmp_path / "in").write_text("a\nb\n")
    fmt = mr.TextInputFormat(tmp_path / "in").map(lambda it: (key if it[0] else 0, 1))
    for bad in (fmt.reduce_by_key(add), fmt.sort_by_key(), fmt.distinct(), fmt.join(fmt)):
        with pytest.raises(
            (TypeError, ValueError), match=r"a key must be text|NaN cannot"
        ) as caught:
            bad.count()
        assert caught.value.__notes__ == [f"at the record from {tmp_path / 'in'}, offset 2"]


def test_mistakes_are_named():
    fmt = Listed([("a", 1), ("b", 1), ("a", 2)])
    with pytest.raises(TypeError, match=r"expected a \(key, value\) pair, not 1"):
        fmt.values().group_by_key().first()
    with pytest.raises(ValueError, match="how must be"):
        fmt.join(fmt, "right")
    with pytest.raises(TypeError, match="takes a function"):
        fmt.distinct("text")
    with pytest.raises(ZeroDivisionError, match="at the key 'a'"):
        fmt.reduce_by_key(lambda a, b: 1 / 0).collect()
    for copies in (1, 9):
        with pytest.raises(RuntimeError, match="StopIteration"):
            list(Listed(fmt.records * copies).reduce_by_key(lambda a, b: next(iter(()))))


def test_values_come_back_as_they_were(buffers):
    @dataclasses.dataclass
    class Own:
        number: int

    values = [None, True, -1, 2**32, 2**70, -0.0, "é\ud800", b"\0", (), [[1], (2,)], {1, 2}, Own(1)]
    values += [{"a": {"é" * 50: 1, 2: None}}, datetime.date.max, Counter("aab"), "wide" * 50_000]
    fmt = Listed(list(enumerate(values)))
    for same in (fmt.sort_by_key(), fmt.distinct(lambda it: it[0]), fmt.shuffle().sort_by_key()):
        assert same.values().collect() == values
        assert repr(list(same.values())) == repr(values)
    loop = []
    loop += [loop, loop]
    back = Listed([loop]).shuffle().first()
    assert back[0] is back[1] is back


def test_a_shuffle_is_uniform_and_the_same_at_any_split_size(tmp_path):
    orders = Counter(tuple(Listed("abc").shuffle(seed)) for seed in range(360))
    assert all(35 < orders[order] < 85 for order in permutations("abc"))
    pairs(tmp_path, random.Random(0))
    cut = [mr.KeyValueTextInputFormat(tmp_path / "in", max_split_size=it) for it in (None, 999)]
    for verb, _ in STEPS[5:]:
        assert list(verb(cut[0]).sample(0.5)) == verb(cut[1]).sample(0.5).collect(workers=1)


def test_shares_are_even_and_agree_whatever_the_values_are(buffers):
    fmt = Listed(range(5000)).map(lambda n: (n, "x" * random.randrange(50)))
    shares = [[key for key, _ in fmt.sort_by_key().shard(at, 4)] for at in range(4)]
    assert [key for share in shares for key in share] == list(range(5000))
    assert all(1100 < len(share) < 1400 for share in shares)


def test_functions_run_once_and_only_when_records_are_asked_for(tmp_path):
    def logged(record):
        with open(tmp_path / "calls", "a") as calls:
            calls.write(".")
        return record

    fmt = Listed([(n % 7, "word") for n in range(30)]).map(logged).sort_by_key()
    reader, _ = iter(fmt), fmt.get_splits()
    assert not (tmp_path / "calls").exists()
    with ThreadPoolExecutor(2) as threads:
        for action in (
            lambda: list(reader),
            fmt.to_arrow,
            fmt.join(fmt).count,
            lambda: fmt.map_splits(list),
            lambda: fmt.map_splits(list, executor=threads),
            lambda: mr.word_count(fmt),
            lambda: fmt.index()[::3],
        ):
            action()
            assert len((tmp_path / "calls").read_text()) == 30
            (tmp_path / "calls").unlink()


def test_sorted_parts_are_the_same_for_any_workers_and_can_be_joined(tmp_path):
    fmt = pairs(tmp_path, random.Random(1)).sort_by_key()
    for workers in (1, 2):
        mr.TextOutputFormat(tmp_path / str(workers)).write(fmt, workers=workers, parts=5)
    one, two = ([it.read_bytes() for it in sorted(tmp_path.glob(f"{n}/part*"))] for n in "12")
    assert one == two and len(one) == 5 and all(one)
    written = mr.KeyValueTextInputFormat(tmp_path / "1")
    assert list(mr.CompositeInputFormat("inner", written, fmt)) == list(fmt.join(written))


def test_rows_stay_rows(tmp_path):
    rows = [{"text": f"t{n % 40}", "n": n} for n in range(100)]
    (tmp_path / "in").write_text("".join(json.dumps(row) + "\n" for row in rows))
    pages = mr.JsonInputFormat(tmp_path / "in", max_split_size=900)
    ways = pages.distinct(lambda it: it[1]["text"]), pages.values().distinct(lambda it: it["text"])
    for number, firsts in enumerate(ways):
        mr.JsonOutputFormat(out := tmp_path / str(number)).write(firsts)
        assert list(mr.JsonInputFormat(out).values()) == firsts.to_arrow().to_pylist() == rows[:40]


def test_a_stopped_write_resumes_with_the_same_parts(tmp_path):
    def job(name):
        stop = str(tmp_path / "stop")

        def fragile(record):
            if record[0] == "a" and os.path.exists(stop):
                raise OSError("stopped")
            return record

        fmt = mr.KeyValueTextInputFormat(tmp_path / "in", max_split_size=999)
        sorted_pairs = fmt.distinct().sort_by_key().map(fragile)
        mr.TextOutputFormat(tmp_path / name).write(sorted_pairs, workers=1, resume=True)
        return [part.read_bytes() for part in sorted(tmp_path.glob(f"{name}/part*"))]

    pairs(tmp_path, random.Random(0))
    expected = job("whole")
    (tmp_path / "stop").touch()
    with pytest.raises(OSError, match="stopped"):
        job("resumed")
    (tmp_path / "stop").unlink()
    assert job("resumed") == expected


JOB = """
import dataclasses, mrformats as mr
@dataclasses.dataclass
class Total:
    n: int
totals = mr.TextInputFormat("in", max_split_size=9).values().map(lambda word: (word, Total(1)))
totals = totals.reduce_by_key(lambda a, b: Total(a.n + b.n)).shuffle().sort_by_key()
assert totals.collect() == list(totals) == [("a", Total(20)), ("b", Total(10))]
"""


def test_a_scripts_and_a_notebooks_classes_are_shuffled(tmp_path):
    (tmp_path / "in").write_text("a\nb\na\n" * 10)
    subprocess.run([sys.executable, "-c", JOB], cwd=tmp_path, check=True)
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(JOB)])
    nbclient.execute(notebook, cwd=tmp_path, kernel_name="python3", timeout=100)


@pytest.mark.skipif(not os.path.exists("/dev/stdin"), reason="needs a path for a pipe")
def test_a_pipe_is_shuffled():
    job = "from mrformats import *\n"
    job += "print(TextInputFormat('/dev/stdin').values().distinct().collect())"
    assert subprocess.check_output([sys.executable, "-c", job], input=b"b\na\nb") == b"['b', 'a']\n"
