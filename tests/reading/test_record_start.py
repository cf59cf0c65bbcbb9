"""Patterns that speak of the end of a line."""

import pytest

import mrformats as mr

from . import through_splits, values, write

ENTRY = "WARC/1.0\r\nWARC/1.0 is the version\r\n\r\nbody"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "end", [r"\r\n", "\r\n", r"\r?\n", r"\r", r"\r$", "$", r"\r\n$", r"\s*\n", r"[\r\n]+", r"\r?$"]
)
def test_a_pattern_may_spell_out_its_lines_end(tmp_path, end, encoding):
    path = write(tmp_path / "a", (f"{ENTRY}\r\n" * 3).encode(encoding))
    for size in (1, 5, 1000):
        options = {"encoding": encoding, "max_split_size": size}
        fmt = mr.TextInputFormat(path, record_start=r"WARC/1\.0" + end, **options)
        assert values(fmt) == values(through_splits(fmt)) == [ENTRY] * 3


def test_a_pattern_may_end_with_the_delimiter(tmp_path):
    path = write(tmp_path / "a", b"GO;GONE;GO;b\nc;")
    fmt = mr.TextInputFormat(path, delimiter=";", record_start="GO;|b\nc")
    assert values(fmt) == ["GO;GONE", "GO", "b\nc"]


@pytest.mark.parametrize("pattern", [r"[^ ]", r"\D", r"(?:^|\n)[ab]", r"(?s)."])
def test_other_patterns_do_not_take_a_line_end_for_text(tmp_path, pattern):
    fmt = mr.TextInputFormat(write(tmp_path / "a", b"a\n\nb\n"), record_start=pattern)
    assert values(fmt) == ["a\n", "b"]


@pytest.mark.parametrize(
    ("pattern", "delimiter"),
    [(r"\nFrom ", None), (r"a\r\n\w+", None), (r"a(\r?\n){2}", None), ("a\rb", None), ("a;b", ";")],
)
def test_a_pattern_that_needs_the_next_line_is_refused(tmp_path, pattern, delimiter):
    with pytest.raises(ValueError, match="record_start can never match"):
        mr.TextInputFormat(write(tmp_path / "a", b""), record_start=pattern, delimiter=delimiter)
