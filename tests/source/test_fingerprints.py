"""What makes a state or a saved index of a user's format foreign, and what does not."""

import itertools
import logging
import re
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import mrformats as mr
from custom_formats import Squares

WORDS = ["ant", "bee", "cat"]
LONG = "x" * 300


class Kept(mr.InputFormat):
    def __init__(self, keep, path=0):
        self.keep, self.path = keep, path

    def get_splits(self):
        return [self.path]

    def create_record_reader(self, split):
        return [(n, word) for n, word in enumerate(WORDS) if self.keep(word)]


class Holder:
    __slots__ = ("words",)

    def __init__(self, words):
        self.words = words

    def __call__(self, word):
        return word in self.words


def capturing_class(words):
    class Captures(Kept):
        def create_record_reader(self, split):
            return [(0, word) for word in WORDS if word in words]

    return Captures(None)


def with_class_attribute(words):
    class Shared(Kept):
        WANTED = words

        def create_record_reader(self, split):
            return [(0, word) for word in WORDS if word in self.WANTED]

    return Shared(None)


def with_global(words):
    return Kept(eval("lambda word: word in WANTED", {"WANTED": words}))


def with_pattern(words):
    pattern = re.compile("|".join([LONG, *words]))
    return Kept(lambda word: pattern.match(word))


def with_frame(words):
    fmt = Kept(lambda word: word in words[:0] or True)
    fmt.frame = pd.DataFrame({"word": ["x"] * 100 + words + ["x"] * (100 - len(words))})
    return fmt


MAKERS = {
    "set": lambda words: Kept(lambda word, kept=None: word in kept_of(words)),
    "closure": lambda words: (lambda kept: Kept(lambda word: word in kept))(set(words)),
    "array": lambda words: (lambda kept: Kept(lambda word: word in kept))(np.array(words)),
    "pattern": with_pattern,
    "pattern's method": lambda words: Kept(re.compile("|".join([LONG, *words])).match),
    "set's method": lambda words: Kept(set(words).__contains__),
    "slots": lambda words: Kept(Holder(words)),
    "class": capturing_class,
    "class attribute": with_class_attribute,
    "global": with_global,
    "frame": with_frame,
    "mapper": lambda words: mr.MultipleInputs([(Kept(bool), lambda *r: [r] * (r[1] in words))]),
}


def kept_of(words):
    return words


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_other_captured_data_refuses_a_state_and_rebuilds_an_index(make, tmp_path):
    state = iter(make(["ant"])).state_dict()
    iter(make(["ant"])).load_state_dict(state)
    with pytest.raises(ValueError, match="other files or options"):
        iter(make(WORDS)).load_state_dict(state)
    make(["ant"]).index(tmp_path / "index")
    assert len(make(WORDS).index(tmp_path / "index")) == 3


def test_counters_do_not_spoil_a_state():
    calls, log = [], logging.getLogger("counting")

    class Counting(Squares):
        everywhere = 0

        def __init__(self):
            super().__init__(4, 4)
            self.opened, self.seen, self.stats = 0, [], Counter()
            self.tickets = itertools.count()

        def create_record_reader(self, split):
            self.opened += 1
            Counting.everywhere += 1
            self.seen.append(split)
            self.stats["opened"] += next(self.tickets)
            self._note(split)
            return super().create_record_reader(split)

        def _note(self, split):
            calls.append(split)
            log.debug("opened")

    reader = iter(Counting())
    head = list(itertools.islice(reader, 5))
    fresh = iter(Counting())
    fresh.load_state_dict(reader.state_dict())
    assert head + list(fresh) == Squares(4, 4).collect()


class Versioned(Squares):
    reads = 0

    def __init__(self, version, noise):
        super().__init__(3)
        self.version, self.noise = version, noise

    def fingerprint(self):
        return self.version

    def create_record_reader(self, split):
        Versioned.reads += 1
        return super().create_record_reader(split)


def test_a_stated_fingerprint_decides(tmp_path):
    state = iter(Versioned("1", "a")).state_dict()
    iter(Versioned("1", "b")).load_state_dict(state)
    with pytest.raises(ValueError, match="fingerprint"):
        iter(Versioned("2", "a")).load_state_dict(state)
    before = Versioned.reads
    for version, noise, reads in [("1", "a", 1), ("1", "b", 1), ("2", "b", 2)]:
        assert len(Versioned(version, noise).index(tmp_path / "index")) == 3
        assert Versioned.reads == before + reads
    with pytest.raises(TypeError, match="str"):
        iter(Versioned(2, "a")).state_dict()


def test_a_fingerprint_may_build_on_the_inherited_one(tmp_path):
    class Tagged(mr.TextInputFormat):
        def create_record_reader(self, split):
            return super().create_record_reader(split)

        def fingerprint(self):
            return super().fingerprint() + "tag"

    (tmp_path / "a").write_text("a\n")
    first = Tagged(tmp_path / "a")
    state = iter(first).state_dict()
    (tmp_path / "a").write_text("a\nb\n")
    assert first.fingerprint() != Tagged(tmp_path / "a").fingerprint()
    with pytest.raises(ValueError):
        iter(Tagged(tmp_path / "a")).load_state_dict(state)


def test_without_a_fingerprint_an_index_sees_what_no_digest_could(tmp_path, monkeypatch):
    import os

    (tmp_path / "a").write_text("")
    fmt = Kept(lambda word: word in os.environ["WANTED"], str(tmp_path / "a"))
    for wanted in ("ant", "ant bee"):
        monkeypatch.setenv("WANTED", wanted)
        assert len(fmt.index(tmp_path / "index")) == len(wanted.split())
    with pytest.raises(FileExistsError):
        fmt.index(tmp_path)
