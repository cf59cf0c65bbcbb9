"""`word_count(lowercase=, pattern=)` against Python, and the class kernel against the regex."""

import gzip
import json
import random
import re
import subprocess
import sys
import unicodedata
from collections import Counter

import pytest

import mrformats as mr

LINES = ["It's ΟΔΟΣ, İstanbul's  2nd", "", "to BE or\tnot-to be ", "Σ ΑΣ.Α \N{KELVIN SIGN}m", "be"]
CLASSES = [
    *["[a-z]+", "[a-z]*", "([a-z])+", "(?i)[a-z]+", "[a-z']{1,}", r"\w+", r"\p{Han}+", r"\S+"],
    *["[^ ]+", "[^a]+", ".+", "(?s).+", r"[a\r]+", r"[\x00-a]+", r"[\x7f-é]+", "[é😀]+"],
    *[r"(?-u:[^ ])+", r"(?-u:[^\n])+", r"(?-u:[\x80-\xc3a])+", r"(?-u:\w)+"],
]


class Values(mr.InputFormat):
    def __init__(self, values):
        self.given = values

    def get_splits(self):
        return [0, 1]

    def create_record_reader(self, split):
        return enumerate(self.given[split::2])


def counted(source, **options):
    return dict(mr.word_count(source, **options).items())


def model(values, lowercase=False, pattern="[^ \t\n\r\f]+"):
    values = map(str.lower, values) if lowercase else values
    return Counter(it[0] for value in values for it in re.finditer(pattern, value) if it[0])


def written(path, data):
    path.write_bytes(data)
    return path


@pytest.mark.parametrize("shape", ["{0}", "A{0}Σ {0}Σ AΣ{0} AΣ{0}A"], ids=["alone", "by sigma"])
def test_lowercase_is_pythons_for_every_character_that_python_knows(shape):
    unknown = ("Cn", "Cs", "Co")
    known = (it for it in map(chr, range(0x110000)) if unicodedata.category(it) not in unknown)
    letters = [*known, *map(chr, range(0xDC80, 0xDD00)), "\ue000"]
    values = [
        " ".join(map(shape.format, letters[at : at + 50])) for at in range(0, len(letters), 50)
    ]
    assert counted(Values(values), lowercase=True) == model(values, lowercase=True)


def test_a_sigma_is_final_by_its_own_value_alone(tmp_path):
    chance, letters = random.Random(0), ["Σ", "Σ", "A", "İ", "'", "\u0301", "\udcff", " ", "1"]
    values = ["".join(chance.choices(letters, k=chance.choice([1, 3, 700]))) for _ in range(300)]
    path = written(tmp_path / "in", "\n".join(values).encode(errors="surrogateescape"))
    files = mr.TextInputFormat(path, errors="surrogateescape")
    for source in Values(values), files, mr.TextInputFormat(path, encoding=None):
        assert counted(source, lowercase=True) == model(values, True)
        assert counted(source, lowercase=True, pattern="[^1]+") == model(
            values, True, "[^1\udcff]+"
        )


@pytest.mark.parametrize("pattern", CLASSES)
def test_a_repeated_class_finds_what_the_regex_does(pattern, tmp_path):
    chance = random.Random(pattern)
    valid = [it.encode() for it in "aaabZ'_ \n\r\0\x7féΣ中😀\N{KELVIN SIGN}"]
    broken = [b"\xff", b"\xc3", b"\x80", b"\xf0\x9f", b"\xed\xa0\x80", b"\xc0\x80"]
    values = [
        b"".join(chance.choices(chance.sample(valid + broken, chance.randint(1, 9)), k=length))
        for length in [*range(140), 5000]
    ]
    path = written(tmp_path / "in", b"a" + b"".join(values))
    lines = [mr.TextInputFormat(path, encoding=None, delimiter=it) for it in (None, b"\n", b"Z")]
    twin = f"(?:{pattern})(?:^$)?"  # The same matches, by a pattern that is not one class.
    for source in Values(values), *lines:
        for lowercase in False, True:
            found = counted(source, lowercase=lowercase, pattern=pattern)
            assert found and found == counted(source, lowercase=lowercase, pattern=twin)


@pytest.mark.parametrize("pattern", ["[a-zé]+", "[^x]+", "[a-zé]{2,}"])
def test_a_large_value_is_not_cut_inside_a_word(pattern):
    values = ["AbÉ c" * 150_000 + "x" + "Éé" * 150_000 + "x,ab"]
    assert counted(Values(values), lowercase=True, pattern=pattern) == model(values, True, pattern)


@pytest.mark.parametrize("lowercase", [False, True])
@pytest.mark.parametrize(
    "pattern", ["[a-z]+", "[^ ]+", r"^\w+", r"\w+$", r"e\s*.", "o*", "^$", "", "[a-z]+?", "B(E)"]
)
def test_every_format_matches_within_one_record(tmp_path, lowercase, pattern):
    text = "\r\n".join(LINES).encode()
    rows = "".join(json.dumps({"text": line}) + "\n" for line in LINES).encode()
    plain = mr.TextInputFormat(written(tmp_path / "plain", text), max_split_size=20)
    sources = [
        plain,
        plain.values().map(str),
        written(tmp_path / "packed.gz", gzip.compress(text)),
        mr.TextInputFormat(written(tmp_path / "bars", "|".join(LINES).encode()), delimiter="|"),
        mr.JsonInputFormat(written(tmp_path / "rows", rows)),
        Values(LINES),
    ]
    # Rust takes the dot that `lower` puts on an i as part of a word, and Python's `re` does not.
    expected = model(LINES, lowercase, pattern.replace(r"\w", "[\\w\u0307]"))
    for source in sources:
        assert counted(source, lowercase=lowercase, pattern=pattern, workers=1) == expected


def test_a_line_end_inside_a_value_is_no_anchor():
    assert counted(Values(["a\nb", "c\nd"]), pattern=r"^.\n.$") == {"a\nb": 1, "c\nd": 1}
    assert counted(Values(["a\nb"]), pattern="^.") == {"a": 1}


def test_workers_follow_the_rule(tmp_path):
    path = written(tmp_path / "in", "\n".join(LINES).encode())
    source, rule = mr.TextInputFormat(path, max_split_size=20), {"lowercase": True, "pattern": ".e"}
    for given in source, source.values().map(str):
        assert counted(given, workers=2, **rule) == model(LINES, **rule)


@pytest.mark.parametrize("fixture", ["dask_client", "spark"])
def test_engines_follow_the_rule(request, fixture, tmp_path):
    path = written(tmp_path / "in", "\n".join(LINES).encode())
    rule, engine = {"lowercase": True, "pattern": "[a-z]+"}, request.getfixturevalue(fixture)
    assert counted(path, engine=engine, reducers=2, **rule) == model(LINES, **rule)
    assert mr.word_count(path, tmp_path / "out", engine=engine, reducers=2, **rule) is None
    parts = mr.KeyValueTextInputFormat(tmp_path / "out")
    assert {word: int(count) for word, count in parts} == model(LINES, **rule)


@pytest.mark.parametrize("pattern", ["[a-", "(?<=a)b", r"(\w{900}){900}"])
def test_a_bad_pattern_is_refused_before_any_output(tmp_path, pattern):
    with pytest.raises(ValueError, match="pattern is not valid"):
        mr.word_count(Values(LINES), tmp_path / "out", pattern=pattern)
    assert list(tmp_path.iterdir()) == []


def test_the_flags():
    command = [sys.executable, "-m", "mrformats", "wordcount", "-", "--lowercase"]
    printed = subprocess.check_output([*command, "--pattern", "-?[a-z]+"], input=b"To,to -Be")
    assert printed == b"to\t2\n-be\t1\n"


@pytest.mark.parametrize("width", [6, 20])
def test_many_distinct_words_survive_the_merge_of_threads(tmp_path, width):
    words = [f"{number:0{width}}" for number in range(300_000)]
    path = written(tmp_path / "in", "".join(f"{it} {it} {it} a\n" for it in words * 2).encode())
    counts = mr.word_count(mr.TextInputFormat(path, threads=4))
    assert dict(counts.items()) == dict.fromkeys(words, 6) | {"a": 600_000}
    assert counts[words[-1]] == 6 and "b" * width not in counts
