import importlib.util
import re
import zipfile
from pathlib import Path

import pytest

import mrformats as mr
import oracle as keys
from mrformats.options import hadoop
from needs import need_packages
from reading import chunks, per_split, values, write

FILES = "mapreduce.input.fileinputformat."


@pytest.fixture
def path(tmp_path):
    return write(tmp_path / "a", b"a:1; b:2\nccc\t3\ndd;4\nee\n\n")


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("TextInputFormat", {}),
        ("TextInputFormat", {keys.MAX_SIZE: " 0x8 "}),
        ("TextInputFormat", {keys.MAX_SIZE: "010"}),
        ("TextInputFormat", {keys.MAX_SIZE: "0"}),
        ("TextInputFormat", {keys.MAX_SIZE: "-1", keys.MIN_SIZE: "0"}),
        ("TextInputFormat", {keys.MAX_SIZE: str(2**63 - 1), keys.MAX_LINE: str(2**31 - 1)}),
        ("TextInputFormat", {"mapred.max.split.size": "3", "mapred.min.split.size": "7"}),
        ("TextInputFormat", {keys.BLOCK_SIZE: "5"}),
        ("TextInputFormat", {"dfs.blocksize": "5", "mapreduce.job.maps": "9"}),
        ("TextInputFormat", {keys.DELIMITER: " "}),
        ("TextInputFormat", {keys.DELIMITER: "\\n"}),
        ("TextInputFormat", {keys.LINES_PER_MAP: "2", keys.RECORD_LENGTH: "3"}),
        ("NLineInputFormat", {keys.LINES_PER_MAP: "2", keys.MAX_SIZE: "3"}),
        ("NLineInputFormat", {"mapred.line.input.format.linespermap": "3"}),
        ("KeyValueTextInputFormat", {keys.SEPARATOR: ":"}),
        ("KeyValueTextInputFormat", {"key.value.separator.in.input.line": ";"}),
        ("CombineTextInputFormat", {keys.MAX_SIZE: "10", keys.MIN_SIZE_PER_NODE: "0"}),
        ("CombineTextInputFormat", {keys.MAX_SIZE: "0"}),
        ("FixedLengthInputFormat", {keys.RECORD_LENGTH: "4", keys.DELIMITER: ";"}),
    ],
)
def test_a_configuration_means_what_it_does_to_hadoop(oracle, path, name, settings):
    theirs = oracle.run(name, [path], settings)
    raw = {} if name.startswith("Fixed") else {"encoding": None}
    ours = getattr(mr, name).from_conf(path, settings, **raw)
    assert chunks(ours) == [split.chunks for split in theirs.splits]
    assert per_split(ours) == [split.records for split in theirs.splits]


def test_the_keys_for_subfolders(tmp_path):
    write(tmp_path / "a", b"a\n")
    write(tmp_path / "sub/b", b"b\n")
    assert values(mr.TextInputFormat.from_conf(tmp_path, {keys.RECURSIVE: " TRUE"})) == ["a", "b"]
    ignore = {FILES + "input.dir.nonrecursive.ignore.subdirs": "true", keys.RECURSIVE: "false"}
    assert values(mr.TextInputFormat.from_conf(tmp_path, ignore)) == ["a"]


def test_a_line_over_the_maximum_is_never_dropped_in_silence(path):
    with pytest.raises(mr.RecordTooLargeError):
        mr.TextInputFormat.from_conf(path, {keys.MAX_LINE: "6"}).collect()
    skipping = mr.TextInputFormat.from_conf(path, {keys.MAX_LINE: "6"}, on_bad_record="skip")
    with pytest.warns(Warning):
        assert skipping.first() == (9, "ccc\t3")


def test_values_need_not_be_strings_and_sizes_may_have_units(path):
    assert len(mr.TextInputFormat.from_conf(path, {keys.MAX_SIZE: 12}).get_splits()) == 2
    assert len(mr.TextInputFormat.from_conf(path, {keys.MAX_SIZE: "1k"}).get_splits()) == 1


@pytest.mark.parametrize(
    ("key", "value"), [(keys.MAX_SIZE, "big"), (keys.RECURSIVE, "yes"), (keys.LINES_PER_MAP, "1.5")]
)
def test_a_bad_value_is_refused_by_its_key(path, key, value):
    with pytest.raises(ValueError, match=re.escape(key)):
        mr.NLineInputFormat.from_conf(path, {key: value})


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (FILES + "split.maxSize", keys.MAX_SIZE),
        (FILES + "split.max.size", keys.MAX_SIZE),
        (FILES + "spilt.minsize", keys.MIN_SIZE),
        (FILES + "split.minsiz", keys.MIN_SIZE),
        ("textinputformat.records.delimeter", keys.DELIMITER),
    ],
)
def test_a_misspelt_key_is_refused_with_the_right_one(path, typed, meant):
    with pytest.raises(ValueError, match=re.escape(meant)):
        mr.TextInputFormat.from_conf(path, {typed: "1"})


def test_no_key_in_hadoops_jar_is_taken_for_a_misspelling(path):
    need_packages("pyspark")
    jars = Path(importlib.util.find_spec("pyspark").origin).with_name("jars")
    found = set()
    with zipfile.ZipFile(next(jars.glob("hadoop-client-api-*.jar"))) as jar:
        for name in jar.namelist():
            # A class file's string constant is 01, a 16-bit length, and the text.
            pattern = rb"(?s)(?:<name>|\x01\x00.)([a-z][\w-]*(?:\.[\w-]+)+)"
            found.update(key.decode() for key in re.findall(pattern, jar.read(name)))
    others = dict.fromkeys(found - set(hadoop._KEYS), "anything")
    assert len(others) > 2000
    assert mr.TextInputFormat.from_conf(path, others).count() == 5


def test_the_manual_lists_every_key():
    page = (Path(__file__).parents[2] / "docs/hadoop.md").read_text(encoding="utf-8")
    assert [key for key in hadoop._KEYS if f"`{key.replace(FILES, '….')}`" not in page] == []
