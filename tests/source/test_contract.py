"""What every source promises, against its own `list(format)`."""

import json
import pickle
import random
import signal
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np
import pyarrow as pa
import pytest

from .sources import KINDS, random_format

pytestmark = pytest.mark.filterwarnings("ignore:skipping bad records")


@pytest.fixture(
    params=[(kind, seed) for kind in KINDS for seed in range(2)], ids="{0[0]}{0[1]}".format
)
def case(request, tmp_path, monkeypatch):
    if request.param[0] == "spilled join":
        monkeypatch.setattr("mrformats.verbs.runs.OPEN_BYTES", 300_000)
    rng = random.Random(str(request.param))
    fmt = random_format(tmp_path, request.param[0], rng)
    return fmt, list(fmt), rng


def copied(value):
    return pickle.loads(pickle.dumps(value))


def records_of(batches):
    return [record for b in batches for record in zip(list(b.keys), b.values, strict=True)]


def rows_of(table):
    columns = (column.to_pylist() for column in table.columns)
    return [tuple(map(untabled, row)) for row in zip(*columns, strict=True)]


def untabled(cell):
    return tuple(cell.values()) if isinstance(cell, dict) else cell


def as_rows(records):
    """In Arrow, a table's record is its row alone."""
    return [
        tuple(untabled(r[1])) if isinstance(r[1], dict) or hasattr(r[1], "_fields") else r
        for r in records
    ]


def by_splits(fmt):
    splits = copied(fmt.get_splits())
    return [record for split in splits for record in fmt.create_record_reader(split)]


def saved(reader):
    state = json.dumps(reader.state_dict())
    assert len(state) < 2500
    return json.loads(state)


def resumed(fmt, state):
    reader = iter(copied(fmt))
    reader.load_state_dict(state)
    return reader


def test_splits_counts_and_copies_agree(case):
    fmt, records, _ = case
    assert by_splits(fmt) == copied(fmt).collect() == records
    assert (fmt.count(), fmt.take(3)) == (len(records), records[:3])
    assert copied(fmt).fingerprint() == fmt.fingerprint()
    assert [record for part in fmt.map_splits(list) for record in part] == records


def test_batches_and_arrow_hold_the_records(case):
    fmt, records, rng = case
    size = rng.choice([37, 1000, 30_000])
    batches = list(fmt.batches(size))
    whole, rest = divmod(len(records), size)
    assert [len(batch) for batch in batches] == [size] * whole + [rest] * bool(rest)
    assert records_of(batches) == records_of(list(fmt.batches())) == records
    assert records_of(copied(batches[:5])) == records[: 5 * size]
    assert [row for b in batches for row in rows_of(pa.record_batch(b))] == as_rows(records)
    table = fmt.to_arrow()
    table.validate(full=True)
    assert rows_of(table) == rows_of(pa.table(fmt)) == as_rows(records)
    assert [tuple(map(untabled, row)) for row in fmt.to_polars().rows()] == as_rows(records)


def test_shares_in_order_are_the_whole(case):
    fmt, records, rng = case
    for count in (1, 2, rng.randint(3, 20)):
        shares = [copied(fmt.shard(index, count)) for index in range(count)]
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
    for _ in range(3):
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
        fmt = copied(fmt.remaining(states))
        assert fmt.count() == len(unread)
    assert by_splits(fmt) == fmt.index()[:] == unread
    assert rows_of(fmt.to_arrow()) == as_rows(unread)


def test_an_index_finds_every_record(case, tmp_path):
    fmt, records, rng = case
    fmt.index(tmp_path / "index")
    for index in (fmt.index(), copied(fmt.index(tmp_path / "index"))):
        assert len(index) == len(records)
        wanted = [rng.randrange(-len(records), len(records)) for _ in records[:300]]
        found = [records[n] for n in wanted]
        assert index.take(wanted) == index.__getitems__(np.array(wanted, int)) == found
        assert [index[n] for n in wanted[:3]] == found[:3]
        assert index[5:-5:97] == records[5:-5:97]
        for start in [rng.randrange(len(records))] if records else []:
            assert index.index(records[-1], start) == records.index(records[-1], start)
        with pytest.raises(IndexError):
            index[len(records)]
    assert list(index) == list(reversed(index))[::-1] == records


def test_threads_share_a_reader(case):
    fmt, records, _ = case
    reader, interval = iter(fmt), sys.getswitchinterval()
    ways = [list, list, lambda shared: records_of(shared.batches(100))]
    sys.setswitchinterval(1e-4)
    try:
        with ThreadPoolExecutor(3) as pool:
            parts = list(pool.map(lambda way: way(reader), ways))
    finally:
        sys.setswitchinterval(interval)
    assert Counter(
        repr((int(k), v) if isinstance(k, np.integer) else (k, v))
        for part in parts
        for k, v in part
    ) == Counter(map(repr, records))


def at_random_instants(rng, handler, work):
    """Runs `work` with a signal due within a few milliseconds. Gives whether it ran to its end."""
    previous = signal.signal(signal.SIGALRM, handler)
    timeout = signal.setitimer(signal.ITIMER_REAL, 0)  # pytest-timeout's
    try:
        try:
            signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-5, 0.004))
            work()
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    except KeyboardInterrupt:
        return False
    finally:
        signal.signal(signal.SIGALRM, previous)
        signal.setitimer(signal.ITIMER_REAL, *timeout)
    return True


# Python drops a Ctrl-C that lands in a finaliser.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs timers")
@pytest.mark.parametrize("size", [None, 700])
def test_a_state_at_any_instant_marks_what_was_handed_over(case, size):
    fmt, records, rng = case
    state, seen = saved(iter(fmt)), []
    for _ in range(12):
        reader, got, in_handler = resumed(fmt, state), [], []
        items = reader.batches(size) if size else reader

        def stop(*_, reader=reader, got=got, in_handler=in_handler):
            in_handler.append((len(got), saved(reader)))
            raise KeyboardInterrupt

        # `extend` keeps each item with no step between, so the test itself loses none.
        is_done = at_random_instants(rng, stop, lambda got=got, items=items: got.extend(items))
        assert is_done or in_handler[0][0] == len(got)
        state = saved(reader) if is_done or rng.random() < 0.5 else in_handler[0][1]
        seen += records_of(got) if size else got
    assert seen + list(resumed(fmt, state)) == records
    assert seen + list(reader) == records
