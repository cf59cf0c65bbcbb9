"""The file formats' batches, Arrow, shards, resumes and indexes, against `list(format)`."""

import bz2
import gzip
import json
import lzma
import os
import pickle
import random
import re
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from itertools import islice

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import zstandard

import mrformats as mr

COMPRESS = {
    ".txt": bytes,
    ".gz": gzip.compress,
    ".bz2": lambda data: bz2.compress(data, 1),
    ".zst": zstandard.compress,
    ".xz": lzma.compress,
}
KINDS = ["text", "bytes", "delimiter", "entries", "utf16", "skip"]
KINDS += ["nline", "pairs", "combine", "fixed", "sequence", "splittable"]


def text(tmp_path, data, name="a.txt", **options):
    (tmp_path / name).write_bytes(data)
    return mr.TextInputFormat(tmp_path / name, **options)


def random_format(folder, kind, rng):
    """Up to four files, some empty and some longer than a read buffer, in any codec."""
    folder = folder / "in"
    folder.mkdir()
    options = {"threads": rng.choice([1, 2, 3])}
    for part in range(rng.randint(1, 4)):
        count = rng.choice([0, 1, 5, 60, 60, 20_000])
        words = ["", "a", "bb\tc", "é中😀", "# entry", "x" * 90]
        lines = [f"{word}{n}" * bool(word) for n, word in enumerate(rng.choices(words, k=count))]
        if kind == "sequence":
            compression = rng.choice([None, "deflate"])
            output = folder.parent / f"out{part}"
            classes = {"key_class": "LongWritable", "value_class": "Text"}
            mr.SequenceFileOutputFormat(output, compression=compression, **classes).write(
                enumerate(lines)
            )
            next(output.glob("part-*")).rename(folder / f"{part}.seq")
            continue
        data = rng.choice(["\n", "\r\n"]).join(lines) + rng.choice(["", "\n"])
        data = data.encode("utf-16" if kind == "utf16" else "utf-8")
        data = data.replace(b"7", b"\xff") if kind == "skip" else data
        data = data[: len(data) // 7 * 7] if kind == "fixed" else data
        suffix = rng.choice([".txt", ".txt", *COMPRESS])
        (folder / f"{part}{suffix}").write_bytes(COMPRESS[suffix](data))
    options["max_split_size"] = rng.choice([None, 30_011])
    make = {
        "bytes": lambda: mr.TextInputFormat(folder, encoding=None, **options),
        "delimiter": lambda: mr.TextInputFormat(folder, delimiter="\n\n", **options),
        "entries": lambda: mr.TextInputFormat(folder, record_start="^# ", **options),
        "utf16": lambda: mr.TextInputFormat(folder, encoding="utf-16", **options),
        "skip": lambda: mr.TextInputFormat(folder, on_bad_record="skip", **options),
        "nline": lambda: mr.NLineInputFormat(folder, lines_per_split=7001),
        "pairs": lambda: mr.KeyValueTextInputFormat(folder, **options),
        "combine": lambda: mr.CombineTextInputFormat(folder, **options),
        "fixed": lambda: mr.FixedLengthInputFormat(folder, record_length=7, **options),
        "sequence": lambda: mr.SequenceFileInputFormat(folder, **options),
    }
    fmt = make.get(kind, lambda: mr.TextInputFormat(folder, **options))()
    return fmt.splittable(folder.parent / "checkpoints") if kind == "splittable" else fmt


@pytest.fixture(
    params=[(kind, seed) for kind in KINDS for seed in range(3)], ids="{0[0]}{0[1]}".format
)
def case(request, tmp_path, recwarn):
    rng = random.Random(str(request.param))
    fmt = random_format(tmp_path, request.param[0], rng)
    return fmt, list(fmt), rng


def records_of(batches):
    return [record for b in batches for record in zip(list(b.keys), b.values, strict=True)]


def rows_of(table):
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def by_splits(fmt):
    return [record for split in fmt.get_splits() for record in fmt.create_record_reader(split)]


def saved(reader):
    state = json.dumps(reader.state_dict())
    assert len(state) < 1000
    return json.loads(state)


def resumed(fmt, state):
    reader = iter(pickle.loads(pickle.dumps(fmt)))
    reader.load_state_dict(state)
    return reader


def bytes_read():
    with open("/proc/self/io") as counters:
        return int(counters.readline().split()[1])


def test_batches_and_arrow_hold_the_records(case):
    fmt, records, rng = case
    size = rng.choice([7, 1000, 30_000])
    batches = list(fmt.batches(size))
    whole, rest = divmod(len(records), size)
    assert [len(batch) for batch in batches] == [size] * whole + [rest] * bool(rest)
    assert records_of(batches) == records_of(list(fmt.batches())) == records
    assert [row for batch in batches for row in rows_of(pa.record_batch(batch))] == records
    assert records_of(pickle.loads(pickle.dumps(batches[:5]))) == records[: 5 * size]
    table = fmt.to_arrow()
    table.validate(full=True)
    assert rows_of(table) == fmt.to_polars().rows() == records
    assert rows_of(fmt.with_path().to_arrow()) == fmt.with_path().collect()


def test_shares_in_order_are_the_whole(case):
    fmt, records, rng = case
    for count in (1, 2, rng.randint(3, 40)):
        shares = [pickle.loads(pickle.dumps(fmt.shard(index, count))) for index in range(count)]
        assert [record for share in shares for record in share] == records
        assert sum(share.count() for share in shares) == len(records)
    nested = [fmt.shard(outer, 2).shard(inner, 3) for outer in range(2) for inner in range(3)]
    assert [record for share in nested for record in by_splits(share)] == records


def test_a_chain_of_resumes_continues_exactly(case):
    fmt, records, rng = case
    reader, seen = iter(fmt), []
    for _ in range(8):
        state = saved(reader)
        reader = resumed(fmt, state)
        assert saved(reader) == state
        step = rng.choice([1, 2, 50, len(records) // 5 + 1])
        if rng.random() < 0.5:
            seen += islice(reader, step)
        else:
            seen += records_of(islice(reader.batches(step), 1))
    assert seen + list(reader) == records
    assert list(resumed(fmt, saved(reader))) == []


def test_remaining_gives_each_record_once_as_the_worker_count_changes(case):
    fmt, records, rng = case
    unread = records
    for _ in range(4):
        count = rng.randint(1, 5)
        shares = [fmt.shard(index, count) for index in range(count)]
        contents = [share.collect() for share in shares]
        assert [record for content in contents for record in content] == unread
        states, unread = [], []
        for share, content in zip(shares, contents, strict=True):
            reader, stop = iter(share), rng.choice([0, 1, len(content) // 3, len(content)])
            assert list(islice(reader, stop)) == content[:stop]
            states.append(saved(reader))
            unread += content[stop:]
        rng.shuffle(states)
        fmt = pickle.loads(pickle.dumps(fmt.remaining(states)))
        assert fmt.count() == len(unread)
    assert by_splits(fmt) == rows_of(fmt.to_arrow()) == fmt.index()[:] == unread


def test_index_finds_every_record(case, tmp_path):
    fmt, records, rng = case
    fmt.index(tmp_path / "index")
    for index in (fmt.index(), pickle.loads(pickle.dumps(fmt.index(tmp_path / "index")))):
        assert len(index) == len(records)
        wanted = [rng.randrange(-len(records), len(records)) for _ in records[:300]]
        assert (
            index.take(wanted) == index.take(np.array(wanted, int)) == [records[n] for n in wanted]
        )
        assert [index[n] for n in wanted[:20]] == [records[n] for n in wanted[:20]]
        assert index[5:-5:97] == records[5:-5:97]
        start, stop = sorted(rng.randint(0, len(records)) for _ in range(2))
        assert index._range(start, stop).collect() == records[start:stop]
        with pytest.raises(IndexError):
            index[len(records)]
    assert list(index) == records


def test_one_file_feeds_two_workers(tmp_path):
    fmt = text(tmp_path, b"aa\nbb\ncc\ndd\n")
    shares = [fmt.shard(index, 2).collect() for index in range(2)]
    assert all(shares)
    assert shares[0] + shares[1] == [(0, "aa"), (3, "bb"), (6, "cc"), (9, "dd")]


@pytest.mark.parametrize(("index", "count"), [(2, 2), (-1, 2), (0, 0)])
def test_shares_that_do_not_exist_are_refused(tmp_path, index, count):
    with pytest.raises(ValueError):
        text(tmp_path, b"a\n").shard(index, count)


def test_shares_are_near_equal_over_uneven_files(tmp_path):
    for name, count in enumerate([9000, 1, 999]):
        text(tmp_path, b"x\n" * count, str(name))
    fmt = mr.TextInputFormat(tmp_path)
    assert all(abs(fmt.shard(index, 8).count() - 1250) <= 2 for index in range(8))


@pytest.mark.skipif(not os.path.exists("/proc/self/io"), reason="needs Linux's I/O counters")
def test_resume_seeks(tmp_path):
    fmt = text(tmp_path, b"x\n" * 10**6)
    with iter(fmt) as reader:
        assert len(next(reader.batches(900_000))) == 900_000
        state = saved(reader)
        assert len(list(reader)) == 100_000
    before = bytes_read()
    assert next(resumed(fmt, state)) == (1_800_000, "x")
    assert bytes_read() - before < 500_000


@pytest.mark.parametrize("suffix", COMPRESS)
def test_state_marks_what_was_handed_over(tmp_path, suffix):
    fmt = text(tmp_path, COMPRESS[suffix](b"0\n1\n2\n3\n4\n"), f"a{suffix}")
    reader = iter(fmt)
    assert next(reader.batches(2)).values == ["0", "1"]
    reader = resumed(fmt, saved(reader))
    assert next(reader) == (4, "2")
    assert list(resumed(fmt, saved(reader))) == [(6, "3"), (8, "4")]


def test_split_readers_resume_too(tmp_path):
    fmt = text(tmp_path, b"".join(b"%d\n" % n for n in range(30)), max_split_size=30)
    first, second = fmt.get_splits()[:2]
    reader, again = fmt.create_record_reader(second), fmt.create_record_reader(second)
    next(reader)
    again.load_state_dict(saved(reader))
    with pytest.raises(ValueError):
        fmt.create_record_reader(first).load_state_dict(saved(reader))
    assert list(again) == list(reader) != []


def test_foreign_states_are_refused_with_the_reason(tmp_path):
    fmt = text(tmp_path, b"a\nb\n")
    state = saved(iter(fmt))
    for other, reason in [
        (mr.TextInputFormat(tmp_path / "a.txt", delimiter="b"), "options"),
        (mr.KeyValueTextInputFormat(tmp_path / "a.txt"), "options"),
        (text(tmp_path, b"a\nb\n", "b.txt"), "files"),
        (fmt.shard(0, 2), "share"),
        (text(tmp_path, b"a\nbc\n"), "changed"),
    ]:
        with pytest.raises(ValueError, match=reason):
            iter(other).load_state_dict(state)
        with pytest.raises(ValueError):
            other.remaining([state])
    with pytest.raises(ValueError):
        iter(fmt).load_state_dict({"position": 3})


def test_a_state_outlives_the_thread_count(tmp_path):
    reader = iter(text(tmp_path, b"a\nb\n", threads=1))
    next(reader)
    assert list(resumed(mr.TextInputFormat(tmp_path / "a.txt"), saved(reader))) == [(2, "b")]


def test_remaining_needs_each_share_once(tmp_path):
    fmt = text(tmp_path, b"0\n1\n2\n3\n4\n5\n")
    a, b = (saved(iter(fmt.shard(index, 2))) for index in range(2))
    for states, reason in [([a], "missing"), ([a, b, a], "repeated"), ([], "state")]:
        with pytest.raises(ValueError, match=reason):
            fmt.remaining(states)


def test_to_numpy(tmp_path):
    batch = next(text(tmp_path, "a\n\né\0\n".encode()).batches())
    assert isinstance(batch, mr.Batch)
    keys, values = batch.to_numpy()
    assert (keys.dtype, values.dtype) == (np.int64, np.dtypes.StringDType())
    assert (keys.tolist(), values.tolist()) == ([0, 2, 3], ["a", "", "é\0"])
    assert np.shares_memory(batch.keys, batch.keys)
    fixed = mr.FixedLengthInputFormat(
        text(tmp_path, b"abcdef", "f").with_path().first()[0], record_length=3
    )
    rows = next(fixed.batches()).to_numpy()[1]
    assert (rows.dtype, rows.tolist()) == (np.uint8, [[97, 98, 99], [100, 101, 102]])


def test_arrow_consumers_take_the_format(tmp_path):
    logs = text(tmp_path, "".join(f"é{n}\n" for n in range(50_000)).encode())
    records = logs.collect()
    assert pa.table(logs).schema.types == [pa.int64(), pa.string()]
    assert pa.table(logs).column_names == ["offset", "line"]
    assert rows_of(pa.table(logs)) == pl.DataFrame(logs).rows() == records
    for frame in (logs.to_pandas(), pd.DataFrame.from_arrow(logs)):
        assert list(frame.itertuples(index=False)) == records
    assert duckdb.sql('from logs order by "offset"').fetchall() == records
    joined = duckdb.sql("select count(*) from logs a join logs b using (line)")
    assert joined.fetchall() == [(50_000,)]


def test_an_empty_input_has_its_columns(tmp_path):
    fmt = text(tmp_path, b"", encoding=None)
    assert fmt.to_arrow().schema.types == [pa.int64(), pa.binary()]
    assert fmt.to_polars().columns == list(fmt.to_pandas()) == ["offset", "line"]
    assert list(fmt.batches()) == []


def test_bad_text_never_reaches_arrow(tmp_path):
    logs = text(tmp_path, b"ok\n" * 10_000 + b"\xff\n")
    for consume in (pa.table, pl.DataFrame, lambda logs: duckdb.sql("from logs").fetchall()):
        with pytest.raises(Exception, match=r"a\.txt.*30000|30000.*a\.txt"):
            consume(logs)
    for convert in (logs.to_arrow, logs.to_polars, logs.to_pandas):
        with pytest.raises(mr.DecodeError):
            convert()
    seen = []
    with pytest.raises(mr.DecodeError):
        seen.extend(map(len, logs.batches(4096)))
    assert sum(seen) == 10_000


def test_columns_stay_valid_past_2_gib(tmp_path):
    path = tmp_path / "long.txt"
    path.write_bytes((b"x" * (2**20 - 1) + b"\n") * 64)
    table = mr.TextInputFormat([path] * 33).to_arrow()
    table.validate()
    assert table.num_rows == 33 * 64 and table["line"].nbytes > 2**31
    assert table["line"][-1].as_py() == "x" * (2**20 - 1)


def test_a_combined_split_keeps_each_records_path(tmp_path):
    paths = [str(tmp_path / name) for name in "ab"]
    for name in "ab":
        text(tmp_path, b"x\n", name)
    fmt = mr.CombineTextInputFormat(tmp_path).with_path()
    assert len(fmt.get_splits()) == 1
    assert by_splits(fmt) == fmt.index()[:] == [(path, 0, "x") for path in paths]
    assert fmt.to_arrow().column_names == ["path", "offset", "line"]


def test_a_saved_index_is_small_and_reused(tmp_path):
    fmt, path = text(tmp_path, b"a\nbbb\ncc\n" * 50_000), tmp_path / "index"
    assert (len(fmt.index(path)), fmt.index(path)[2]) == (150_000, (6, "cc"))
    written = path.stat()
    assert written.st_size <= 4 * 150_000
    index = fmt.index(path)
    assert (path.stat().st_ino, path.stat().st_mtime_ns) == (written.st_ino, written.st_mtime_ns)
    assert len(pickle.dumps(index)) < 10_000
    with ProcessPoolExecutor(1) as pool:
        assert pool.submit(index.take, [4]).result() == [(11, "bbb")]


def test_a_stale_index_is_never_used(tmp_path):
    path, file = tmp_path / "index", tmp_path / "a.txt"
    old = text(tmp_path, b"a\nbbb\n").index(path)
    modified = file.stat().st_mtime_ns
    file.write_bytes(b"a\nb\nc\n")
    os.utime(file, ns=(modified, modified + 1000))
    with pytest.raises(mr.InputChangedError):
        old[1]
    assert mr.TextInputFormat(file).index(path)[:] == [(0, "a"), (2, "b"), (4, "c")]
    assert mr.TextInputFormat(file, delimiter="b").index(path)[:] == [(0, "a\n"), (3, "\nc\n")]


@pytest.mark.parametrize("in_place", [True, False])
def test_single_lookups_notice_a_change_to_the_file_they_keep_open(tmp_path, in_place):
    index = text(tmp_path, b"a\nbbb\nc\n").index()
    assert [index[0], index[1]] == [(0, "a"), (2, "bbb")]
    (tmp_path / ("a.txt" if in_place else "new")).write_bytes(b"x\ny\nzzzzz\n")
    if not in_place:
        (tmp_path / "new").replace(tmp_path / "a.txt")
    with pytest.raises(mr.InputChangedError):
        index[1]


def test_an_index_too_large_to_hold_is_read_in_place(tmp_path):
    index = text(tmp_path, b"a\nbb\n" * 600_000).index(tmp_path / "index")
    assert (tmp_path / "index").stat().st_size > 1 << 20
    assert [index[1_000_001], *index.take([2, -1])] == [
        (2_500_002, "bb"),
        (5, "a"),
        (2_999_997, "bb"),
    ]


def test_an_index_survives_another_being_saved_over_it(tmp_path):
    first = text(tmp_path, b"a\nbbb\n").index(tmp_path / "index")
    pickled = pickle.dumps(first)
    assert len(text(tmp_path, b"1\n2\n3\n", "b.txt").index(tmp_path / "index")) == 3
    assert first[:] == pickle.loads(pickled)[:] == [(0, "a"), (2, "bbb")]


def test_a_damaged_index_gives_the_right_records_or_an_error(tmp_path):
    fmt, path = text(tmp_path, b"".join(b"%d\n" % n for n in range(3000))), tmp_path / "index"
    records = fmt.index(path)[:]
    sound, rng = path.read_bytes(), random.Random(0)
    for _ in range(60):
        at = rng.randrange(len(sound))
        flipped = sound[:at] + bytes([sound[at] ^ 1 << rng.randrange(8)]) + sound[at + 1 :]
        path.unlink()
        path.write_bytes(rng.choice([flipped, sound[:at]]))
        try:
            found = fmt.index(path)[:]
        except (mr.CorruptInputError, FileExistsError):
            continue
        assert found == records


def test_an_index_never_replaces_something_else(tmp_path):
    fmt = text(tmp_path, b"a\n")
    for path in (tmp_path / "a.txt", tmp_path):
        with pytest.raises(FileExistsError):
            fmt.index(path)
    assert fmt.collect() == [(0, "a")]


def test_racing_builders_all_get_a_whole_index(tmp_path):
    fmt = text(tmp_path, b"x\n" * 200_000)
    with ThreadPoolExecutor(4) as pool:
        lasts = list(pool.map(lambda _: fmt.index(tmp_path / "index")[-1], range(4)))
    assert lasts == [(399_998, "x")] * 4
    assert sorted(os.listdir(tmp_path)) == ["a.txt", "index"]


def test_an_entry_spans_lines(tmp_path):
    fmt = text(tmp_path, b"2024 E x\n  at f\n2024 I y\n", record_start=r"^\d{4} ")
    assert fmt.collect() == [(0, "2024 E x\n  at f"), (16, "2024 I y")]


@pytest.mark.parametrize("seed", range(40))
def test_entries_are_the_same_at_any_split_size(tmp_path, seed):
    rng = random.Random(seed)
    pieces = [b"12 a", b"12", b" x 12 ", b"\n", b"\n", b"\r\n", b"\r", "é".encode()]
    data = b"".join(rng.choices(pieces, k=rng.randrange(40)))
    expected, offset = [], 0
    for line in data.splitlines(keepends=True):
        if not expected or re.match(rb"\d\d ", line):
            expected.append([offset, b""])
        expected[-1][1] += line
        offset += len(line)
    expected = [(at, re.sub(rb"(\r\n|\r|\n)\Z", b"", entry).decode()) for at, entry in expected]
    for size in (1, 2, 3, 7, 1000):
        fmt = text(tmp_path, data, record_start=r"\d\d ", max_split_size=size)
        assert by_splits(fmt) == fmt.collect() == fmt.index()[:] == expected


def test_n_line_splits_of_what_remains_repeat_no_record(tmp_path):
    (tmp_path / "a").write_bytes(b"a\n")
    (tmp_path / "b").write_bytes(b"b\nc\n")
    fmt = mr.NLineInputFormat(tmp_path)
    reader = iter(fmt)
    next(reader)
    rest = fmt.remaining([reader.state_dict()])
    splits = [list(rest.create_record_reader(split)) for split in rest.get_splits()]
    assert splits == [[(0, "b")], [(2, "c")]]


def test_an_index_finds_a_records_number(tmp_path):
    index = text(tmp_path, b"a\nb\nc\n").index()
    assert [index.index((2, "b")), index.index((4, "c"), -2)] == [1, 2]
    with pytest.raises(ValueError):
        index.index((4, "c"), 0, 2)
