"""A reader that starts inside a bzip2 file gives true offsets, for one more pass at most."""

import bz2
import pickle
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import mrformats as mr

from . import model, through_splits, values, write

TEXT = b"".join(b"%x\n" % random.Random(n).getrandbits(200) for n in range(14_000))
RECORDS = [(offset, line.decode()) for offset, line in model(TEXT)]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return write(tmp_path_factory.mktemp("bzip2") / "a.bz2", bz2.compress(TEXT, 1))


@pytest.fixture
def fmt(path):
    return mr.TextInputFormat(path, max_split_size=70_000)


def copied(value):
    return pickle.loads(pickle.dumps(value))


def test_splits_in_any_order_and_on_threads(fmt):
    with ThreadPoolExecutor(3) as pool:
        parts = pool.map(lambda s: list(fmt.create_record_reader(s)), fmt.get_splits()[::-1])
    assert [record for part in list(parts)[::-1] for record in part] == RECORDS


def test_tasks_in_other_processes(fmt):
    assert [record for part in fmt.map_splits(list) for record in part] == RECORDS


def test_batches_arrow_and_pickles_of_shares(fmt):
    shares, offsets = [fmt.shard(i, 4) for i in range(4)], [offset for offset, _ in RECORDS]
    assert [
        key for share in shares for batch in share.batches(999) for key in batch.keys
    ] == offsets
    assert [key for share in shares for key in share.to_arrow()["offset"].to_pylist()] == offsets
    assert [record for share in shares for record in copied(share)] == RECORDS


def test_resumed_and_remaining_shares(fmt, path):
    readers = [iter(fmt.shard(i, 3)) for i in range(3)]
    heads = [[next(reader) for _ in range(2500)] for reader in readers]
    states = [reader.state_dict() for reader in readers]
    fresh, whole = mr.TextInputFormat(path), []
    for index, (head, state) in enumerate(zip(heads, states, strict=True)):
        resumed = iter(fresh.shard(index, 3))
        resumed.load_state_dict(state)
        whole += [*head, *resumed]
    assert whole == RECORDS
    rest = through_splits(mr.TextInputFormat(path).remaining(states))
    assert sorted(rest + [record for head in heads for record in head]) == RECORDS


def test_a_stored_state_counts_from_the_start_of_its_share(tmp_path):
    streams = [bz2.compress(text) for text in (b"a\n" * 500, b"b\nc\nd\n")]
    share = mr.TextInputFormat(write(tmp_path / "a.bz2", b"".join(streams))).shard(1, 2)
    start, state = share.get_splits()[0].start, iter(share).state_dict()
    anchor = {"stored_bit": 8 * len(streams[0]) + 32, "decoded": start}
    state["bookmark"]["position"] = {"offset": start + 4, "skip": 0, "anchor": anchor}
    reader = iter(share)
    reader.load_state_dict(state)
    assert list(reader) == [(1004, "d")]


@pytest.mark.parametrize("cls", [mr.TextInputFormat, mr.KeyValueTextInputFormat])
@pytest.mark.parametrize("action", [list, lambda share: share.count(), mr.word_count])
def test_an_error_has_its_true_offset(tmp_path, cls, action):
    path = write(tmp_path / "a.bz2", bz2.compress(TEXT + b"\xff\n", 1))
    with pytest.raises(mr.DecodeError) as caught:
        action(cls(path).shard(1, 2))
    assert caught.value.offset == len(TEXT)


def bytes_read(action):
    def so_far():
        return int(Path("/proc/self/io").read_text().split()[1])

    before = so_far()
    action()
    return so_far() - before


@pytest.mark.skipif(not Path("/proc/self/io").exists(), reason="counts bytes read in /proc")
def test_only_keys_pay_and_only_once(tmp_path):
    stored = bz2.compress(TEXT, 1) * 30
    path, size = write(tmp_path / "a.bz2", stored), len(stored)
    fmt = mr.TextInputFormat(path, max_split_size=size // 40, threads=2)
    last = fmt.shard(39, 40)
    for action in (fmt.get_splits, fmt.first, last.count, lambda: mr.word_count(last)):
        assert bytes_read(action) < size / 2
    assert bytes_read(lambda: pickle.dumps(fmt)) < 1.1 * size
    assert bytes_read(lambda: pickle.dumps(fmt)) < size / 2
    task, split = copied(fmt), fmt.get_splits()[-1]
    assert bytes_read(lambda: list(task.create_record_reader(split))) < size / 2
    *_, (offset, line) = task.create_record_reader(split)
    assert (offset, line) == (29 * len(TEXT) + RECORDS[-1][0], values(RECORDS)[-1])
