"""Whatever a function captures tells one job or state from another, unless it changes by itself."""

import collections
import dataclasses
import enum
import functools
import itertools
import json
import logging
import operator
import random
import re
import string
import sys
import threading
import types
import uuid
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import mrformats as mr
from mrformats.source.captured import exact_digest


def dispatching(result):
    function = functools.singledispatch(lambda value: 0)
    function.register(int, lambda value: result)
    return function


def by_name(result):
    module = types.ModuleType("by_name")
    module.found, name = lambda: result, "found"
    return lambda: getattr(module, name)()


def with_an_attribute_of_the_same_name(limit):
    def function(row):
        row.limit = limit

    return function


def with_constant(value):
    class Config:
        LIMIT = value

    return Config


def with_field(value):
    @dataclasses.dataclass
    class Options:
        limit: int = dataclasses.field(compare=False)

    return Options(value)


# Each makes one value from 0 and another from 1.
VALUES = {
    "method": lambda n: (str.lower, str.upper)[n],
    "class": lambda n: (int, float)[n],
    "builtin": lambda n: (min, max)[n],
    "library's function": lambda n: (json.loads, json.dumps)[n],
    "bound": lambda n: re.compile(str(n)).sub,
    "dict's method": lambda n: {"a": n}.get,
    "itemgetter": operator.itemgetter,
    "expression": lambda n: pl.col("a") + n,
    "template": lambda n: string.Template(f"{n}$x"),
    "fraction": lambda n: Fraction(n, 3),
    "deque": lambda n: collections.deque([n]),
    "defaultdict": lambda n: collections.defaultdict((int, str)[n]),
    "uuid": lambda n: uuid.UUID(int=n),
    "slice": slice,
    "complex": complex,
    "enum": lambda n: enum.Enum("Kind", {"A": n}).A,
    "order": lambda n: dict.fromkeys(("ab", "ba")[n]),
    "sequence": lambda n: (tuple, list)[n]("ab"),
    "dtype": lambda n: np.zeros(2, ("i8", "f8")[n]),
    "pandas": lambda n: pd.DataFrame({"ab"[n]: [1]}),
    "polars": lambda n: pl.DataFrame({"a": [2**60 + n], "b": [0.5]}),
    "arrow": lambda n: pa.table({"a": [2**60 + n, None]}),
    "deep": lambda n: functools.reduce(lambda inner, _: [inner], range(300), n),
    "singledispatch": dispatching,
    "cache": lambda n: functools.cache(lambda: n),
    "getattr": by_name,
    "same name": with_an_attribute_of_the_same_name,
    "constant": with_constant,
    "field": with_field,
}


@pytest.mark.parametrize("make", VALUES.values(), ids=VALUES)
def test_another_value_refuses_a_resume_and_a_state(make, tmp_path):
    def records(captured):
        def work(line):
            if line == "b" and (tmp_path / "fail").exists():
                raise ZeroDivisionError
            return line if captured is not None else ""

        return mr.TextInputFormat(tmp_path / "in", max_split_size=1).values().map(work)

    def write(n):
        mr.TextOutputFormat(tmp_path / "out").write(records(make(n)), resume=True, workers=1)

    (tmp_path / "in").write_text("a\nb\n")
    (tmp_path / "fail").touch()
    with pytest.raises(ZeroDivisionError):
        write(0)
    (tmp_path / "fail").unlink()
    with pytest.raises(ValueError, match="cannot resume: the verbs"):
        write(1)
    write(0)
    state = iter(records(make(0))).state_dict()
    iter(records(make(0))).load_state_dict(state)
    with pytest.raises(ValueError, match="other files or options"):
        iter(records(make(1))).load_state_dict(state)


def test_what_changes_by_itself_does_not_count():
    log, lock, tickets = logging.getLogger("restless"), threading.Lock(), itertools.count()
    chance, arrays, memo = random.Random(1).random, np.random.default_rng(1), {}
    cached, dispatched, loads = functools.cache(lambda n: n), dispatching(1), json.loads

    def work(n):
        with lock:
            log.info("%s %s %s", next(tickets), chance(), arrays.random())
        memo[n] = cached(n), dispatched(n), loads('{"a": 1}'), re.sub(f"{n}", "", ""), sys.stdout

    before = exact_digest(work)
    work(1)
    assert exact_digest(work) == before


def test_a_module_that_a_function_imports_counts(tmp_path, monkeypatch):
    def work():
        from imported_late import limit

        return limit()

    monkeypatch.syspath_prepend(tmp_path)
    digests = set()
    for limit in ("1", "22"):
        (tmp_path / "imported_late.py").write_text(f"def limit(): return {limit}")
        digests.add(exact_digest(work))
        del sys.modules["imported_late"]
    assert len(digests) == 2
