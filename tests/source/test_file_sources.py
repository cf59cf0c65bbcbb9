"""The file formats' batches, Arrow, shares, resumes and indexes, beyond the contract."""

import json
import os
import pickle
import random
import re
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import mrformats as mr

from .sources import COMPRESS


def text(tmp_path, data, name="a.txt", **options):
    (tmp_path / name).write_bytes(data)
    return mr.TextInputFormat(tmp_path / name, **options)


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
        except mr.CorruptInputError, FileExistsError:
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
