import gzip
import random

import pytest

import mrformats as mr

from . import chunks, per_split, sparse, write

MiB = 1 << 20


def ranges(fmt):
    return [(split.start, split.length) for split in fmt.get_splits()]


@pytest.mark.parametrize(
    ("size", "lengths"),
    [
        (1024 * MiB, [128 * MiB] * 8),
        (147_616_384, [147_616_384]),
        (147_639_500, [147_639_500]),
        (147_639_501, [128 * MiB, 13_421_773]),
        (147_976_384, [128 * MiB, 13_758_656]),
        (0, [0]),
    ],
)
def test_the_classic_sizes(tmp_path, size, lengths):
    expected = [(128 * MiB * number, length) for number, length in enumerate(lengths)]
    assert ranges(mr.TextInputFormat(sparse(tmp_path / "a", size))) == expected


def test_a_thousand_small_files_are_a_thousand_splits_or_one_combined(tmp_path):
    for number in range(1000):
        sparse(tmp_path / f"{number:04}", 100 * 1024)
    assert len(mr.TextInputFormat(tmp_path).get_splits()) == 1000
    [split] = mr.CombineTextInputFormat(tmp_path).get_splits()
    assert (len(split.chunks), split.length) == (1000, 1000 * 100 * 1024)


def test_combine_stops_at_the_block_size_by_default(tmp_path):
    for name in "abcd":
        sparse(tmp_path / name, 64 * MiB)
    assert [s.length for s in mr.CombineTextInputFormat(tmp_path).get_splits()] == [128 * MiB] * 2


def test_the_arithmetic_needs_no_files():
    assert mr.SPLIT_SLOP == 1.1
    assert mr.compute_split_size(128, 1, 64) == 64
    assert mr.compute_split_size(128, 1, 999) == 128
    assert mr.compute_split_size(128, 256, 64) == 256
    assert mr.plan_splits(11, 10) == [(0, 11)]
    assert mr.plan_splits(12, 10) == [(0, 10), (10, 2)]
    assert mr.plan_splits(21, 10) == [(0, 10), (10, 11)]
    assert mr.plan_splits(22, 10) == [(0, 10), (10, 10), (20, 2)]
    with pytest.raises(ValueError):
        mr.plan_splits(10, 0)


def test_the_slop_is_hadoops_at_its_very_edge(tmp_path, oracle):
    rng = random.Random(1)
    for _ in range(200):
        size = rng.randint(10, 10 ** rng.randint(2, 8))
        length = size * rng.randint(0, 5) + size * 11 // 10 + rng.randint(-1, 1)
        path = sparse(tmp_path / "a", length)
        theirs = oracle.run("TextInputFormat", [path], {"mapred.max.split.size": size}, True)
        expected = [chunk[1:] for chunk in theirs.ranges]
        assert ranges(mr.TextInputFormat(path, max_split_size=size)) == expected
        assert mr.plan_splits(length, size) == expected


@pytest.mark.parametrize("size", [64 * MiB, "64MiB", "64MB", "64m", "64M", "65536k", "67108864"])
def test_sizes_are_binary_however_they_are_spelt(tmp_path, size):
    fmt = mr.TextInputFormat(sparse(tmp_path / "a", 128 * MiB), block_size=size)
    assert ranges(fmt) == [(0, 64 * MiB), (64 * MiB, 64 * MiB)]


def test_a_gzip_file_is_one_split(tmp_path):
    path = write(tmp_path / "a.gz", gzip.compress(b"a\nb\n"))
    assert chunks(mr.TextInputFormat(path, max_split_size=2)) == [
        [(str(path), 0, path.stat().st_size)]
    ]


def test_splits_are_frozen_ordered_values(tmp_path, monkeypatch):
    path = write(tmp_path / "a", b"aa\nbb\ncc\n")
    monkeypatch.chdir(tmp_path)
    fmt = mr.TextInputFormat("a", max_split_size=3)
    splits = fmt.get_splits()
    assert splits == [mr.FileSplit(str(path), start, 3) for start in (0, 3, 6)]
    assert sorted([splits[2], splits[0], splits[1]]) == splits
    assert len({*splits, mr.FileSplit(str(path), 0, 3)}) == 3
    with pytest.raises(AttributeError):
        splits[0].start = 1
    splits.clear()
    assert len(fmt.get_splits()) == 3


def test_a_hand_made_split_is_readable_even_of_an_unlisted_file(tmp_path):
    fmt = mr.TextInputFormat(write(tmp_path / "a", b"x\n"))
    other = str(write(tmp_path / "b", b"ab\ncd\nef\n"))
    assert list(fmt.create_record_reader(mr.FileSplit(other, 3, 3))) == [(6, "ef")]
    assert list(fmt.create_record_reader(mr.FileSplit(other, 3, 999))) == [(6, "ef")]
    assert list(fmt.create_record_reader(mr.FileSplit(other, 99, 5))) == []


def test_one_file_gives_work_to_two_workers(tmp_path):
    fmt = mr.TextInputFormat(write(tmp_path / "a", b"aa\nbb\ncc\ndd\n"))
    first, second = (fmt.shard(index, 2).collect() for index in range(2))
    assert first and second
    assert first + second == [(0, "aa"), (3, "bb"), (6, "cc"), (9, "dd")]


def test_a_line_that_begins_on_a_border_goes_to_the_earlier_split(tmp_path):
    fmt = mr.TextInputFormat(write(tmp_path / "a", b"ab\ncd\nef\n"), max_split_size=3)
    assert per_split(fmt) == [[(0, "ab"), (3, "cd")], [(6, "ef")], []]
