import bz2
import gzip
import random

import pytest

import mrformats as mr

from . import BOM, per_split, through_splits, until_error, write


def test_a_record_belongs_to_the_split_of_its_first_byte(tmp_path):
    path = write(tmp_path / "a", b"aaabbbcccddd")
    fmt = mr.FixedLengthInputFormat(path, record_length=3, max_split_size=4)
    assert per_split(fmt) == [[(0, b"aaa"), (3, b"bbb")], [(6, b"ccc")], [(9, b"ddd")]]


def test_each_record_comes_once_whatever_the_settings(tmp_path):
    rng = random.Random(1)
    for _ in range(300):
        length = rng.randint(1, 12)
        data = (BOM + b"\r\n" + rng.randbytes(200))[: length * rng.randint(0, 15)]
        name, compress = rng.choice([("a", bytes)] * 3 + [("a.gz", gzip.compress)])
        options = {
            "record_length": length,
            "max_split_size": rng.randint(1, 30),
            "threads": rng.choice([1, 3]),
            "_buffer_size": rng.choice([1, 5, 64, 4096]),
        }
        fmt = mr.FixedLengthInputFormat(write(tmp_path / name, compress(data)), **options)
        expected = [(at, data[at : at + length]) for at in range(0, len(data), length)]
        assert through_splits(fmt) == fmt.collect() == expected, (name, options)
        assert [r for i in range(3) for r in fmt.shard(i, 3)] == expected, (name, options)
        assert fmt.count() == len(expected)


def test_even_bzip2_is_one_split(tmp_path):
    path = write(tmp_path / "a.bz2", bz2.compress(b"aab") + bz2.compress(b"bcc"))
    fmt = mr.FixedLengthInputFormat(path, record_length=2, max_split_size=10)
    assert per_split(fmt) == [[(0, b"aa"), (2, b"bb"), (4, b"cc")]]


@pytest.mark.parametrize(("name", "compress"), [("a", bytes), ("a.gz", gzip.compress)])
def test_a_partial_record_is_an_error_after_the_whole_ones(tmp_path, name, compress):
    path = write(tmp_path / name, compress(b"aaabbbc"))
    fmt = mr.FixedLengthInputFormat(path, record_length=3, max_split_size=2)
    records, error = until_error(fmt)
    assert records == [(0, b"aaa"), (3, b"bbb")]
    assert (type(error), error.path, error.offset) == (mr.CorruptInputError, str(path), 6)
    assert "record_length" in str(error)
    for action in (fmt.count, lambda: through_splits(fmt)):
        with pytest.raises(mr.CorruptInputError):
            action()


def test_a_huge_record_length_allocates_nothing_of_that_size(tmp_path):
    path = write(tmp_path / "a", b"abc")
    with pytest.raises((mr.CorruptInputError, ValueError)):
        mr.FixedLengthInputFormat(path, record_length=1 << 45).collect()


@pytest.mark.parametrize("length", [7, 700_001])
def test_batches_are_rows_of_bytes(tmp_path, length):
    data = random.Random(1).randbytes(2_100_003 // length * length)
    fmt = mr.FixedLengthInputFormat(write(tmp_path / "a", data), record_length=length)
    arrays = [batch.to_numpy() for batch in fmt.batches(1000)]
    assert all(rows.dtype == "uint8" and rows.shape == (len(at), length) for at, rows in arrays)
    assert b"".join(rows.tobytes() for _, rows in arrays) == data
    assert [at for offsets, _ in arrays for at in offsets] == list(range(0, len(data), length))
    table = fmt.to_arrow()
    assert table.column_names == ["offset", "record"]
    assert b"".join(table["record"].to_pylist()) == data
