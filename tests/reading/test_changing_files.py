import gzip
import os
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import mrformats as mr

from . import model, numbered_lines, through_splits, until_error, values, write


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


def replace(path, data):
    write(path.with_name("next"), data).replace(path)


CHANGES = {
    "longer": lambda path: append(path, b"more\n"),
    "shorter": lambda path: os.truncate(path, 2),
    "touched": lambda path: os.utime(path, ns=(0, path.stat().st_mtime_ns + 10**9)),
    "replaced": lambda path: replace(path, b"x\ny\nz\n"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_file_that_changed_after_listing_is_refused(tmp_path, change):
    path = write(tmp_path / "a", b"a\nb\n")
    fmt = mr.TextInputFormat(path)
    fmt.get_splits()
    CHANGES[change](path)
    copy = pickle.loads(pickle.dumps(fmt))
    for action in (fmt.collect, fmt.count, lambda: through_splits(fmt), copy.collect):
        with pytest.raises(mr.InputChangedError) as caught:
            action()
        assert caught.value.path == str(path)


def test_a_pickled_split_remembers_the_file_that_it_was_planned_on(tmp_path):
    path = write(tmp_path / "a", b"a\nb\n")
    [split] = pickle.loads(pickle.dumps(mr.TextInputFormat(path).get_splits()))
    append(path, b"c\n")
    with pytest.raises(mr.InputChangedError, match="growing"):
        list(mr.TextInputFormat(path).create_record_reader(split))


def test_a_file_deleted_after_listing_is_an_error_after_the_earlier_files(tmp_path):
    paths = [write(tmp_path / name, b"x\n") for name in "ab"]
    fmt = mr.CombineTextInputFormat(paths)
    paths[1].unlink()
    reader = iter(fmt)
    assert next(reader) == (0, "x")
    with pytest.raises((FileNotFoundError, mr.InputChangedError), match="/b"):
        next(reader)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_file_that_shrinks_in_mid_read_is_an_error(tmp_path, threads):
    line = b"x" * 999 + b"\n"
    path = write(tmp_path / "a", line * 100_000)
    reader = iter(mr.TextInputFormat(path, threads=threads))
    next(reader)
    os.truncate(path, 80_000_500)
    lengths, error = until_error(len(line) for _, line in reader)
    assert isinstance(error, mr.InputChangedError) and set(lengths) == {999}


@pytest.mark.parametrize("size", ["128MiB", "8MiB"])
def test_growth_after_opening_is_ignored(tmp_path, size):
    path = write(tmp_path / "a", (b"x" * 999 + b"\n") * 50_000)
    reader = iter(mr.TextInputFormat(path, max_split_size=size))
    next(reader)
    append(path, b"late\n")
    assert sum(1 for _ in reader) == 49_999


def test_a_live_log_is_read_through_the_last_record_that_had_begun(tmp_path):
    whole = b"aa\r\nbbbb\ncc\r\n\ndd\n"
    for listed in range(len(whole)):
        for size in (1, 3, 100):
            path = write(tmp_path / "a", whole[:listed])
            fmt = mr.TextInputFormat(path, growing=True, encoding=None, max_split_size=size)
            append(path, whole[listed:])
            expected = [record for record in model(whole) if record[0] < listed]
            assert through_splits(fmt) == fmt.collect() == expected, (listed, size)
            assert fmt.count() == len(expected), (listed, size)


@pytest.mark.parametrize("cls", [mr.NLineInputFormat, mr.CombineTextInputFormat])
def test_the_other_formats_read_live_logs_too(tmp_path, cls):
    path = write(tmp_path / "a", b"a\nb")
    fmt = cls(path, growing=True)
    append(path, b"b\nc\n")
    assert values(fmt) == values(through_splits(fmt)) == ["a", "bb"]


@pytest.mark.parametrize("change", ["shorter", "replaced"])
def test_a_rotated_log_is_not_a_grown_one(tmp_path, change):
    path = write(tmp_path / "a", b"a\nb\n")
    fmt = mr.TextInputFormat(path, growing=True)
    CHANGES[change](path)
    with pytest.raises(mr.InputChangedError):
        fmt.collect()


def test_a_file_renamed_over_in_mid_read_is_never_mixed_in(tmp_path):
    data = numbered_lines(100_000) * 30
    path = write(tmp_path / "a", data)
    reader = iter(mr.TextInputFormat(path, max_split_size="4MiB"))
    next(reader)
    replace(path, data.upper())
    firsts, error = until_error(batch.values[0][0] for batch in reader.batches())
    assert set(firsts) == {"l"}
    assert error is None or isinstance(error, mr.InputChangedError)


@pytest.mark.parametrize(
    ("options", "old", "added", "rest"),
    [
        ({}, b"a\nb\n", b"c\n", [(4, "c")]),
        ({}, b"a\nb", b"\nc\n", [(4, "c")]),
        ({}, b"a\nb\r", b"\nc\n", [(5, "c")]),
        ({}, b"a\nb", b"B\nc\n", [(2, "bB"), (5, "c")]),
        ({"delimiter": "||"}, b"a|", b"|b", [(0, "a"), (3, "b")]),
        ({"record_start": "SS"}, b"SS1\nS", b"S2\n", [(0, "SS1"), (4, "SS2")]),
        ({"record_start": "S"}, b"S1\n a\n", b" b\nS2\n", [(0, "S1\n a\n b"), (9, "S2")]),
    ],
)
def test_a_live_log_resumes_with_nothing_lost(tmp_path, options, old, added, rest):
    path = write(tmp_path / "a", old)
    reader = iter(mr.TextInputFormat(path, growing=True, **options))
    list(reader)
    append(path, added)
    state, fmt = reader.state_dict(), mr.TextInputFormat(path, growing=True, **options)
    resumed = iter(fmt)
    resumed.load_state_dict(state)
    assert list(resumed) == through_splits(fmt.remaining([state])) == rest


def test_a_state_is_refused_by_a_log_that_was_emptied_in_place(tmp_path):
    path = write(tmp_path / "a", b"aa\nbb\n")
    reader = iter(mr.TextInputFormat(path, growing=True))
    list(reader)
    state = reader.state_dict()
    path.write_bytes(b"xxxxxxxx\nyy\n")
    with pytest.raises(ValueError, match="emptied"):
        mr.TextInputFormat(path, growing=True).remaining([state])


@pytest.mark.skipif(not os.path.exists("/proc/version"), reason="needs /proc")
def test_a_file_with_contents_but_no_size_is_not_taken_for_empty():
    with pytest.raises(ValueError, match=r"/proc/version.*no size"):
        mr.TextInputFormat("/proc/version").count()


@pytest.mark.parametrize("poll", [list, lambda reader: None], ids=["read", "unread"])
def test_a_poll_that_finds_nothing_new_still_loses_nothing(tmp_path, poll):
    def resumed(state):
        reader = iter(mr.TextInputFormat(path, growing=True))
        reader.load_state_dict(state)
        return reader

    path = write(tmp_path / "a", b"a\nb")
    reader = iter(mr.TextInputFormat(path, growing=True))
    list(reader)
    idle = resumed(reader.state_dict())
    assert not poll(idle)
    append(path, b"B\nc\n")
    assert list(resumed(idle.state_dict())) == [(2, "bB"), (5, "c")]


@pytest.mark.parametrize("meanwhile", [b"", b"xxxxxxxx\n"])
def test_a_state_describes_the_log_that_was_read(tmp_path, meanwhile):
    path = write(tmp_path / "a", b"aa\nbb\n")
    reader = iter(mr.TextInputFormat(path, growing=True))
    list(reader)
    path.write_bytes(meanwhile)
    state = reader.state_dict()
    path.write_bytes(b"xxxxxxxx\nyy\n")
    with pytest.raises(ValueError, match="emptied"):
        mr.TextInputFormat(path, growing=True).remaining([state])


OLD = b"".join(b"old %07d %0188d\n" % (number, 0) for number in range(20_000))
NEW = OLD.replace(b"old", b"new")
REWRITES = {
    "shorter": NEW[:-100_000],
    "equal": NEW,
    "longer": NEW + NEW,
    "longer with the same start": OLD[:2_000_000] + NEW,
    "equal but for one line": OLD.replace(b"old 0017777", b"new 0017777"),
}


def started(path, **options):
    """A reader in mid-file. With one thread, nothing is read ahead of it."""
    os.utime(path, (1, 1))
    reader = iter(mr.TextInputFormat(path, encoding=None, threads=1, **options))
    next(reader)
    return reader


@pytest.mark.parametrize("growing", [False, True])
@pytest.mark.parametrize("rewrite", REWRITES)
def test_a_file_written_anew_in_mid_read_is_never_mixed_in(tmp_path, rewrite, growing):
    path = write(tmp_path / "a", OLD)
    reader = started(path, growing=growing, max_split_size=100_000)
    path.write_bytes(REWRITES[rewrite])
    records, error = until_error(reader)
    assert isinstance(error, mr.InputChangedError) and error.path == str(path)
    assert records == model(OLD)[1 : 1 + len(records)]


def test_a_compressed_file_written_anew_is_changed_and_not_corrupt(tmp_path):
    path = write(tmp_path / "a.gz", gzip.compress(OLD, 0))
    reader = started(path)
    path.write_bytes(gzip.compress(NEW + NEW, 0))
    records, error = until_error(reader)
    assert isinstance(error, mr.InputChangedError)
    assert records == model(OLD)[1 : 1 + len(records)]


@pytest.mark.skipif(os.name != "posix", reason="needs a change time")
def test_a_rewrite_that_sets_the_time_back_is_noticed(tmp_path):
    path = write(tmp_path / "a", OLD)
    reader = started(path)
    changed = path.stat().st_ctime_ns
    while path.stat().st_ctime_ns == changed:  # until the clock ticks
        path.write_bytes(NEW)
        os.utime(path, (1, 1))
    assert isinstance(until_error(reader)[1], mr.InputChangedError)


@pytest.mark.skipif(os.name != "posix", reason="an open file keeps its name")
@pytest.mark.parametrize(
    "change",
    [
        lambda path: path.rename(path.with_name("b")),
        lambda path: path.unlink(),
        lambda path: path.chmod(0o400),
        lambda path: replace(path, NEW),
    ],
    ids=["renamed", "deleted", "chmod", "renamed over"],
)
def test_what_leaves_an_open_files_bytes_alone_is_harmless(tmp_path, change):
    path = write(tmp_path / "a", OLD)
    reader = started(path)
    change(path)
    assert list(reader) == model(OLD)[1:]


def test_a_log_that_is_appended_to_all_the_time_is_read(tmp_path):
    path, done = write(tmp_path / "a", OLD), threading.Event()

    def log():
        with path.open("ab", buffering=0) as file:
            while not done.wait(0.0001):
                file.write(b"late\n")

    with ThreadPoolExecutor(1) as pool:
        pool.submit(log)
        try:
            counts = [mr.TextInputFormat(path, growing=True).count() for _ in range(100)]
        finally:
            done.set()
    assert counts == sorted(counts) and counts[0] >= 20_000


@pytest.mark.parametrize("change", [*CHANGES, "rewritten"])
def test_a_look_up_notices_a_change_since_the_last_one(tmp_path, change):
    path = write(tmp_path / "a", b"a\nb\nc\nd\n")
    os.utime(path, (1, 1))
    index = mr.TextInputFormat(path).index()
    assert index[0] == (0, "a")
    CHANGES.get(change, lambda path: path.write_bytes(b"A\nB\nC\nD\n"))(path)
    with pytest.raises(mr.InputChangedError):
        index[1]
