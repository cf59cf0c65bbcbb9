import gzip
import os
import re
from html.parser import HTMLParser

import pytest

import mrformats as mr
from reading import run_python, sparse, write


class Page(HTMLParser):
    """A view as a browser would parse it."""

    def __init__(self, fmt):
        super().__init__()
        self.tags, self.titles, self.text = set(), [], ""
        self.html = fmt._repr_html_()
        self.feed(self.html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.titles += [value for name, value in attributes if name == "title"]

    def handle_data(self, data):
        self.text += data + " "


def test_files_are_bars_cut_into_splits_above_the_first_records(tmp_path):
    write(tmp_path / "a.txt", b"aa\nbb\ncc\ndd\nee\nff\n")
    zipped = write(tmp_path / "b.gz", gzip.compress(b"x\n"))
    page = Page(mr.TextInputFormat(tmp_path, max_split_size=9))
    assert page.titles == ["split 0: 0+9", "split 1: 9+9", f"split 2: 0+{zipped.stat().st_size}"]
    for shown in ("TextInputFormat", "2 files", "3 splits", "a.txt", "b.gz", "offset", "'dd'"):
        assert shown in page.text
    assert "'ee'" not in page.text


def test_combined_files_share_a_split_and_its_colour(tmp_path):
    for name in "abc":
        write(tmp_path / name, b"x\n")
    page = Page(mr.CombineTextInputFormat(tmp_path, max_split_size=4))
    assert page.titles == ["split 0: 0+2", "split 0: 0+2", "split 1: 0+2"]
    first, second, third = re.findall(r'background:(#\w+)" title', page.html)
    assert first == second != third


def test_names_options_and_records_stay_text(tmp_path):
    markup = "<script>'\"&amp;<img src=x>"
    path = write(tmp_path / markup / markup, markup.encode() + b"\0\x1b\n")
    page = Page(mr.KeyValueTextInputFormat(path, separator="<u>").with_path())
    assert page.tags <= {"div", "span", "b", "table", "tr", "td", "th"}
    assert markup in page.text and "<u>" in page.text and r"\x00\x1b" in page.text


def test_a_name_that_is_not_utf_8_can_still_be_sent_to_the_browser(tmp_path):
    write(tmp_path / os.fsdecode(b"caf\xe9"), b"x\n")
    assert b"caf" in mr.TextInputFormat(tmp_path)._repr_html_().encode()


@pytest.mark.timeout(60)
@pytest.mark.parametrize(
    ("cls", "options"),
    [
        (mr.TextInputFormat, {}),
        (mr.TextInputFormat, {"max_split_size": 1}),
        (mr.NLineInputFormat, {}),
        (mr.CombineTextInputFormat, {"block_size": "1k"}),
    ],
)
def test_a_terabyte_is_shown_at_once_and_briefly(tmp_path, cls, options):
    page = Page(cls(sparse(tmp_path / "a", 1 << 40), delimiter="\0", **options))
    assert "1.0 TiB" in page.text and len(page.html) < 50_000


def test_many_files_and_long_records_are_cut_short(tmp_path):
    for number in range(100):
        write(tmp_path / str(number), b"x" * 10_000)
    page = Page(mr.TextInputFormat(tmp_path))
    assert "92 more files" in page.text and len(page.text) < 1500


def test_a_fault_is_shown_and_not_raised(tmp_path):
    page = Page(mr.TextInputFormat(write(tmp_path / "a", b"ok\n\xff\n")))
    assert "'ok'" in page.text and "DecodeError" in page.text


def test_every_kind_of_format_has_a_view(tmp_path, oracle):
    text = mr.TextInputFormat(write(tmp_path / "a", b"aa\nbb\n"))
    sequence = oracle.write_sequence_file(tmp_path / "s", [("k", {"a": 1})], "Text", "MapWritable")
    (tmp_path / "empty").mkdir()
    for fmt, shown in [
        (text.shard(0, 2), "'aa'"),
        (mr.NLineInputFormat(tmp_path / "a"), "2 splits"),
        (mr.FixedLengthInputFormat(tmp_path / "a", record_length=2), r"b'\nb'"),
        (mr.SequenceFileInputFormat(sequence), "{'a': 1}"),
        (mr.TextInputFormat(tmp_path / "empty"), "0 files"),
        (mr.MultipleInputs([(text, None)]), "MultipleInputs"),
    ]:
        assert shown in Page(fmt).text


def test_showing_a_pipe_does_not_consume_it():
    code = "fmt = mr.TextInputFormat('-'); print('stream' in fmt._repr_html_(), fmt.collect())"
    assert run_python(code, stdin=b"a\n") == "True [(0, 'a')]"
