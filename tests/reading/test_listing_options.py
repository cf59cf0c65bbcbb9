"""Partition folders, hidden names and ranges of numbers."""

import pickle

import pytest

import mrformats as mr
from mrformats._native import Files
from places import READABLE, on

from . import values, write


def partitions(path, **options):
    files = Files("parquet", path, options)
    assert [files.partitions_of(split) for split in files.splits()] == files.partitions()
    assert pickle.loads(pickle.dumps(files)).partitions() == files.partitions()
    by_hand = [mr.FileSplit(name, 0, size) for name, size in files.listing()]
    assert list(map(files.partitions_of, by_hand)) == files.partitions()
    return files.partitions()


def test_partitions_lie_below_the_fixed_start(tmp_path):
    file = write(tmp_path / "run=1/day=01/k%3D=a%2Fb %zz/x=1", b"x")
    write(tmp_path / "run=1/day=02/k%3D=__HIVE_DEFAULT_PARTITION__/part", b"x")
    both = [[("day", "01"), ("k=", "a/b %zz")], [("day", "02"), ("k=", None)]]
    for rest in ("", "/", "/*", "/**", "/day=*/*/*", "/day={01,02}", "/{day=01,day=02}/*"):
        assert partitions(f"{tmp_path}/run=1{rest}") == both, rest
    assert partitions(f"{tmp_path}/run=1/day={{02..01}}") == both[::-1]
    assert partitions(f"{tmp_path}/run=1/day=02/*") == [[("k=", None)]]
    assert partitions(file) == [[]]


def test_only_row_formats_have_partitions(tmp_path):
    file = write(tmp_path / "day=01/part", b"x")

    def fingerprints(kind):
        return {Files(kind, path, {"recursive": True}).fingerprint() for path in (tmp_path, file)}

    assert (len(fingerprints("parquet")), len(fingerprints("text"))) == (2, 1)
    with pytest.raises(IsADirectoryError):
        mr.TextInputFormat(tmp_path)
    write(tmp_path / "other/part", b"x")
    with pytest.raises(IsADirectoryError, match="other"):
        partitions(tmp_path)


def test_hidden_names_are_listed_when_asked_for(tmp_path):
    for name in (".a", "_b", "_d/e", "c", "f._COPYING_"):
        write(tmp_path / name, name.encode())
    assert values(mr.TextInputFormat(tmp_path, recursive=True)) == ["c"]
    for path in (tmp_path, tmp_path / "*", tmp_path / "**"):
        found = values(mr.TextInputFormat(path, recursive=True, hidden=True))
        assert found == [".a", "_b", "_d/e", "c"]


@on(*READABLE)
def test_a_range_keeps_its_order_and_padding_and_misses_nothing(place):
    names = ["a8", "a9", "a10", "b008", "b009", "b010", "b012"]
    place.put_all({name: name.encode() for name in names})
    assert values(place.read("a{8..10}")) == names[:3]
    assert values(place.read("{a{8..10},b{008..010}}")) == names[:6]
    with pytest.raises(FileNotFoundError, match="b011"):
        place.read("b{008..012}")
    for huge in ("{0..999999999999}", "{0..%s}" % ("9" * 30), "{0..999}" * 3):
        with pytest.raises(ValueError, match="over"):
            place.read(huge)


def test_each_number_of_a_range_must_match_something(tmp_path):
    for name in ("1/a.txt", "1/b.txt", "2/a.txt", "3/a.log", "{4..5}"):
        write(tmp_path / name, name.encode())
    assert values(mr.TextInputFormat(tmp_path / "{2..1}/*.txt")) == [
        "2/a.txt",
        "1/a.txt",
        "1/b.txt",
    ]
    assert values(mr.TextInputFormat(tmp_path / "{4..5}")) == ["{4..5}"]
    with pytest.raises(FileNotFoundError, match=r"3/\*"):
        mr.TextInputFormat(tmp_path / "{1..3}/*.txt")
