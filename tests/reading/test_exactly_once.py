"""The splits' records, in order, equal one left-to-right read, whatever the settings."""

import gzip
import itertools
import random

import pytest

import mrformats as mr

from . import BOM, model, per_split, random_join, through_splits, values, write

DELIMITERS = [None, b"\n", b"aa", b"aaa", b"ab", b"aab", b"aba", b"abab", b"\n\n", b"\r\n\r\n"]


def tuning(rng):
    return {"threads": rng.choice([1, 2, 5]), "_buffer_size": rng.choice([1, 2, 3, 7, 64, 4096])}


def hostile(rng, delimiter, most=24):
    whole = delimiter or b"\r\n"
    pieces = [whole, whole[:-1], whole[1:], *(bytes([byte]) for byte in whole), b"x"]
    return rng.choice([b"", b"", b"", BOM]) + random_join(rng, pieces, most)


def check(fmt, expected, case):
    assert through_splits(fmt) == expected, case
    assert fmt.collect() == expected, case
    assert fmt.count() == len(expected), case


@pytest.mark.parametrize("delimiter", [None, b"aa", b"aab", b"aba"])
def test_every_short_input_at_every_split_size(tmp_path, delimiter):
    alphabet = b"ab" if delimiter else b"a\r\n"
    for length in range(8 if delimiter else 6):
        for data in map(bytes, itertools.product(alphabet, repeat=length)):
            path = write(tmp_path / "a", data)
            for size in range(1, length + 1):
                options = {"delimiter": delimiter, "max_split_size": size}
                fmt = mr.TextInputFormat(path, encoding=None, **options)
                assert through_splits(fmt) == model(data, delimiter), (data, options)


@pytest.mark.parametrize("cls", [mr.TextInputFormat, mr.CombineTextInputFormat])
@pytest.mark.parametrize("delimiter", DELIMITERS)
def test_random_bytes_splits_buffers_and_threads(tmp_path, cls, delimiter):
    rng = random.Random(repr((cls.__name__, delimiter)))
    for _ in range(120):
        data = hostile(rng, delimiter)
        options = {"delimiter": delimiter, "max_split_size": rng.randint(1, 24), **tuning(rng)}
        fmt = cls(write(tmp_path / "a", data), encoding=None, **options)
        check(fmt, model(data, delimiter), (data, options))


@pytest.mark.parametrize("delimiter", DELIMITERS)
def test_shards_batches_and_gzip_give_the_same_records(tmp_path, delimiter):
    rng = random.Random(repr(delimiter))
    for _ in range(50):
        data = hostile(rng, delimiter, 60)
        name, stored = rng.choice([("a", data), ("a.gz", gzip.compress(data))])
        options = {"delimiter": delimiter, **tuning(rng)}
        fmt = mr.TextInputFormat(write(tmp_path / name, stored), encoding=None, **options)
        expected, case = model(data, delimiter), (name, data, options)
        check(fmt, expected, case)
        count = rng.randint(1, 9)
        assert [r for i in range(count) for r in fmt.shard(i, count)] == expected, case
        batches = list(fmt.batches(count))
        assert [r for b in batches for r in zip(b.keys, b.values, strict=True)] == expected, case
        assert all(len(batch) == count for batch in batches[:-1]), case


@pytest.mark.parametrize("delimiter", DELIMITERS)
def test_n_line_splits_hold_exactly_n_records(tmp_path, delimiter):
    rng = random.Random(repr(delimiter))
    for _ in range(80):
        data, lines = hostile(rng, delimiter), rng.randint(1, 4)
        name, stored = rng.choice([("a", data), ("a", data), ("a.gz", gzip.compress(data))])
        options = {"delimiter": delimiter, "lines_per_split": lines, **tuning(rng)}
        fmt = mr.NLineInputFormat(write(tmp_path / name, stored), encoding=None, **options)
        expected, case = model(data, delimiter), (name, data, options)
        groups = [expected[at : at + lines] for at in range(0, len(expected), lines)]
        assert (per_split(fmt) if expected else through_splits(fmt)) == groups, case
        assert fmt.collect() == expected, case


@pytest.mark.parametrize("separator", ["\t", "::", "§", "é", "aa", "中"])
def test_keys_end_at_the_first_separator(tmp_path, separator):
    rng = random.Random(separator)
    for _ in range(80):
        data = random_join(rng, [separator, separator[0], "a", "ç", "\n", "\r\n"], 20).encode()
        options = {"separator": separator, "max_split_size": rng.randint(1, 24), **tuning(rng)}
        expected = [line.decode().partition(separator)[::2] for line in values(model(data))]
        fmt = mr.KeyValueTextInputFormat(write(tmp_path / "a", data), **options)
        check(fmt, expected, (data, options))


@pytest.mark.parametrize("delimiter", [b"aa", b"aaa", b"aba", b"abab"])
def test_a_chain_of_overlapping_delimiters_belongs_to_the_split_of_its_first_byte(
    tmp_path, delimiter
):
    rng = random.Random(delimiter)
    for _ in range(100):
        data, size = hostile(rng, delimiter).removeprefix(BOM), rng.randint(1, 9)
        chain_start, previous = {-len(delimiter): 0}, -len(delimiter)
        for at in (at for at in range(len(data)) if data.startswith(delimiter, at)):
            chain_start[at] = chain_start[previous] if at - previous < len(delimiter) else at
            previous = at
        path = write(tmp_path / "a", data)
        fmt = mr.TextInputFormat(path, delimiter=delimiter, max_split_size=size)
        for split, records in zip(fmt.get_splits(), per_split(fmt), strict=True):
            for offset, _ in records:
                first_byte = chain_start[offset - len(delimiter)]
                assert split.start <= first_byte < split.start + split.length, (data, size)


@pytest.mark.filterwarnings("ignore:.*skip")
@pytest.mark.parametrize("delimiter", [None, b"aa", b"ab"])
def test_skipping_drops_the_same_records_wherever_the_borders_fall(tmp_path, delimiter):
    rng = random.Random(repr(delimiter))
    for _ in range(150):
        data = random_join(rng, [delimiter or b"\r\n", b"\n", b"a", b"xxx", b"\xff"], 20)
        limit = rng.randint(1, 8)
        options = {"delimiter": delimiter, "max_split_size": rng.randint(1, 12), **tuning(rng)}
        path = write(tmp_path / "a", data)
        fmt = mr.TextInputFormat(path, max_record_size=limit, on_bad_record="skip", **options)
        every = model(data, delimiter)
        kept = [(at, x.decode()) for at, x in every if len(x) <= limit and b"\xff" not in x]
        check(fmt, kept, (data, limit, options))
        readers = [fmt.create_record_reader(split) for split in fmt.get_splits()]
        assert sum(len(list(r)) + r.skipped for r in readers) == len(every), (data, limit, options)


def test_log_entries_that_span_lines(tmp_path):
    rng = random.Random(1)
    for _ in range(300):
        data = random_join(rng, [b"E ", b"E", b" x", b"\n", b"\n", b"\r\n"], 24)
        lines = model(data)
        starts = [i for i, (_, line) in enumerate(lines) if i == 0 or line.startswith(b"E ")]
        expected = []
        for first, after in itertools.pairwise([*starts, len(lines)]):
            (start, _), (at, last) = lines[first], lines[after - 1]
            expected.append((start, data[start : at + len(last)].decode()))
        options = {"max_split_size": rng.randint(1, 20), **tuning(rng)}
        fmt = mr.TextInputFormat(write(tmp_path / "a", data), record_start="^E ", **options)
        check(fmt, expected, (data, options))


@pytest.mark.parametrize("delimiter", [None, b"\n\n", b"aab"])
def test_megabytes_at_the_default_buffer_size(tmp_path, delimiter):
    rng = random.Random(repr(delimiter))
    whole = delimiter or b"\r\n"
    pieces = [whole, whole[:1], whole * 70, b"x", b"y" * 63, "é中".encode() * 40]
    blocks = [random_join(rng, pieces, 600) for _ in range(40)] + [b"z" * 700_000]
    data = b"".join(rng.choices(blocks, k=120))
    path = write(tmp_path / "a", data)
    expected = [(offset, line.decode()) for offset, line in model(data, delimiter)]
    for threads, size in [(1, 1 << 27), (2, 262_144), (7, 1_000_003)]:
        fmt = mr.TextInputFormat(path, delimiter=delimiter, threads=threads, max_split_size=size)
        check(fmt, expected, (threads, size))
