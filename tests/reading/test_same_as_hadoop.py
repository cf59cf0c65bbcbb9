"""Equal splits, keys, values and owning split, wherever Hadoop agrees with itself."""

import bz2
import gzip
import random

import pytest

import mrformats as mr
from oracle import (
    BLOCK_SIZE,
    DELIMITER,
    LINES_PER_MAP,
    MAX_SIZE,
    MIN_SIZE,
    MIN_SIZE_PER_NODE,
    RECORD_LENGTH,
    SEPARATOR,
)

from . import BOM, chunks, per_split, random_join, values, write

PIECES = [b"a", b"bc", b"\n", b"\n", b"\r", b"\r\n", b"\t", b" ", b"\0", b"\xff", b"\xc3\xa9", BOM]
KEYS = {
    "block_size": BLOCK_SIZE,
    "max_split_size": MAX_SIZE,
    "min_split_size": MIN_SIZE,
    "min_split_size_per_node": MIN_SIZE_PER_NODE,
    "delimiter": DELIMITER,
    "separator": SEPARATOR,
    "lines_per_split": LINES_PER_MAP,
    "record_length": RECORD_LENGTH,
}


def compare(oracle, name, paths, **options):
    theirs = oracle.run(name, paths, {KEYS[option]: value for option, value in options.items()})
    assert theirs.error is None
    raw = {} if "record_length" in options else {"encoding": None}
    ours = getattr(mr, name)(paths, **options, **raw)
    case = (options, [path.read_bytes()[:200] for path in paths])
    assert chunks(ours) == [split.chunks for split in theirs.splits], case
    assert ours.count() == len(theirs.records), case
    if paths[0].suffix == ".bz2":  # where Hadoop's keys are not offsets
        assert [*map(values, per_split(ours))] == [values(s.records) for s in theirs.splits], case
        assert values(ours) == values(theirs.records), case
    else:
        assert per_split(ours) == [split.records for split in theirs.splits], case
        assert ours.collect() == theirs.records, case


def test_lines(tmp_path, oracle):
    rng = random.Random(1)
    for _ in range(1500):
        path = write(tmp_path / "a", random_join(rng, PIECES, 24))
        compare(oracle, "TextInputFormat", [path], max_split_size=rng.randint(1, 20))


def test_block_minimum_and_maximum_together(tmp_path, oracle):
    rng = random.Random(2)
    for _ in range(100):
        paths = [write(tmp_path / name, random_join(rng, PIECES, 40)) for name in "ab"]
        sizes = {name: rng.randint(1, 30) for name in list(KEYS)[:3]}
        compare(oracle, "TextInputFormat", paths, **sizes)


@pytest.mark.parametrize("delimiter", ["\n", "\0", " ", "ab", "abb", "\r\n", "</r>", "§"])
def test_delimiters_whose_first_byte_occurs_once(tmp_path, oracle, delimiter):
    rng = random.Random(delimiter)
    whole = delimiter.encode()
    pieces = [whole, whole, whole[:-1], whole[1:], b"x", b"\r", b"\n", BOM]
    for _ in range(150):
        path = write(tmp_path / "a", random_join(rng, pieces, 16))
        size = rng.randint(1, 16)
        compare(oracle, "TextInputFormat", [path], delimiter=delimiter, max_split_size=size)


@pytest.mark.parametrize("delimiter", ["\n\n", "aaa", "aba", "\r\n\r\n"])
def test_self_overlapping_delimiters_whose_occurrences_do_not_overlap(tmp_path, oracle, delimiter):
    rng = random.Random(delimiter)
    for _ in range(75):
        data = random_join(rng, [delimiter + "x", "y", "zz"], 12).encode()
        path, size = write(tmp_path / "a", data), rng.randint(1, 12)
        compare(oracle, "TextInputFormat", [path], delimiter=delimiter, max_split_size=size)


def test_keys_and_values(tmp_path, oracle):
    rng = random.Random(3)
    for _ in range(400):
        path = write(tmp_path / "a", random_join(rng, PIECES, 24))
        options = {"separator": rng.choice("\t\t a"), "max_split_size": rng.randint(1, 20)}
        compare(oracle, "KeyValueTextInputFormat", [path], **options)


def test_n_lines(tmp_path, oracle):
    rng = random.Random(4)
    for _ in range(600):
        lines = rng.randint(1, 5)
        data = random_join(rng, PIECES, 24)
        if lines == 1:
            data = data.lstrip(b"\r\n")  # Hadoop would repeat an empty first line
        compare(oracle, "NLineInputFormat", [write(tmp_path / "a", data)], lines_per_split=lines)


def test_combined_files(tmp_path, oracle):
    rng = random.Random(5)
    for _ in range(400):
        paths = []
        for number in range(rng.randint(1, 6)):
            data = random_join(rng, PIECES, rng.choice([0, 4, 30]))
            name, data = rng.choice([("", data)] * 4 + [(".gz", gzip.compress(data))])
            paths.append(write(tmp_path / f"{number}{name}", data))
        options = {"max_split_size": rng.randint(2, 60)}
        if rng.random() < 0.3:
            options["min_split_size_per_node"] = rng.randint(1, options["max_split_size"])
        compare(oracle, "CombineTextInputFormat", paths, **options)


def test_fixed_length_records(tmp_path, oracle):
    rng = random.Random(6)
    for _ in range(300):
        length = rng.randint(1, 9)
        data = rng.randbytes(length * rng.randint(0, 9))
        name, data = rng.choice([("a", data)] * 4 + [("a.gz", gzip.compress(data))])
        options = {"record_length": length, "max_split_size": rng.randint(1, 20)}
        compare(oracle, "FixedLengthInputFormat", [write(tmp_path / name, data)], **options)


def test_bzip2_streams(tmp_path, oracle):
    rng = random.Random(7)
    for _ in range(150):
        streams = [b"a" + random_join(rng, PIECES, 10) for _ in range(rng.randint(1, 4))]
        path = write(tmp_path / "a.bz2", b"".join(bz2.compress(s, 1) for s in streams))
        compare(oracle, "TextInputFormat", [path], max_split_size=rng.randint(8, 90))


def test_files_of_many_buffers(tmp_path, oracle):
    rng = random.Random(8)
    pieces = [b"\n", b"\r\n", b"\r", *(b"x" * 3**power for power in range(9))]
    path = write(tmp_path / "a", b"".join(rng.choices(pieces, k=4000)))
    for size in (65_536, 262_144, 262_145, 1_000_003, 1 << 27):
        compare(oracle, "TextInputFormat", [path], max_split_size=size)
    compare(oracle, "NLineInputFormat", [path], lines_per_split=97)


@pytest.mark.parametrize("name", ["recordSpanningMultipleSplits.txt", "testBOM.txt"])
def test_hadoops_own_test_files(public_files, oracle, name):
    path = public_files / "hadoop" / name
    for parts in (1, 2, 7, 30):
        size = max(1, path.stat().st_size // parts)
        compare(oracle, "TextInputFormat", [path], max_split_size=size)
