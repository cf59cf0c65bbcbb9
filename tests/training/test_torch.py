"""RecordDataset, under the real DataLoaders and a real process group."""

import copy
import gc
import gzip
import json
import lzma
import os
import pickle
import random
import subprocess
import sys
import tempfile
from collections import Counter
from itertools import islice, pairwise

import numpy as np
import pytest
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

import mrformats as mr
from custom_formats import Squares
from mrformats.torch import RecordDataset, shuffle
from source.test_contract import at_random_instants

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")

COMPRESS = {".txt": bytes, ".gz": gzip.compress, ".xz": lzma.compress}


def numbers(folder, *sizes, suffix=".txt"):
    """Files of these many lines, which count up from 0 through them all."""
    folder.mkdir(exist_ok=True)
    for part in range(len(sizes)):
        lines = range(sum(sizes[:part]), sum(sizes[: part + 1]))
        data = "".join(f"{n}\n" for n in lines).encode()
        (folder / f"part-{part}{suffix}").write_bytes(COMPRESS[suffix](data))
    return mr.TextInputFormat(folder)


def number(record):
    return int(record[1])


def batch_numbers(batch):
    return [int(value) for value in batch.values]


def as_worker(monkeypatch, worker, workers):
    info = type("WorkerInfo", (), {"id": worker, "num_workers": workers})
    monkeypatch.setattr("mrformats.torch.ranks.get_worker_info", lambda: info)


@pytest.fixture
def small_windows(monkeypatch):
    monkeypatch.setattr(shuffle, "WINDOW_RECORDS", 16)
    monkeypatch.setattr(shuffle, "MAX_BLOCKS", 20)


@pytest.mark.parametrize(
    ("even", "expected"),
    [("pad", [[0, 1, 2], [3, 4, 0]]), ("drop", [[0, 1], [2, 3]]), (None, [[0, 1, 2], [3, 4]])],
)
def test_five_lines_over_two_ranks(tmp_path, even, expected):
    fmt = numbers(tmp_path, 5)
    datasets = [RecordDataset(fmt, even=even, rank=rank, world_size=2) for rank in range(2)]
    assert [[number(record) for record in dataset] for dataset in datasets] == expected


@pytest.mark.parametrize("kind", [*COMPRESS, "custom"])
@pytest.mark.parametrize("even", ["pad", "drop", None])
@pytest.mark.parametrize("mixed", [False, True])
def test_each_record_once_over_ranks_and_workers(
    tmp_path, monkeypatch, small_windows, kind, even, mixed
):
    for case, (sizes, ranks, workers) in enumerate(
        [((0,), 2, 2), ((1,), 4, 2), ((70, 0, 3, 28), 3, 2), ((149,), 2, 3), ((9, 9), 1, 4)]
    ):
        fmt = (
            Squares(*sizes)
            if kind == "custom"
            else numbers(tmp_path / str(case), *sizes, suffix=kind)
        )
        seen, counts = Counter(), []
        for rank in range(ranks):
            dataset = RecordDataset(fmt, shuffle=mixed, even=even, rank=rank, world_size=ranks)
            shares = []
            for worker in range(workers):
                as_worker(monkeypatch, worker, workers)
                shares.append(list(dataset))
                seen.update(shares[-1])
            counts.append(tuple(map(len, shares)))
        total, everything = sum(sizes), set(fmt)
        extra = {"pad": -total % ranks, "drop": -(total % ranks), None: 0}[even]
        assert seen.total() == total + extra
        assert set(seen) <= everything and len(seen) == min(total, total + extra)
        assert even is None or len(set(counts)) == 1


@pytest.mark.parametrize("context", ["fork", "forkserver", "spawn"])
def test_workers_share_one_file(tmp_path, context):
    fmt = numbers(tmp_path, 1000)
    assert fmt.count() == 1000  # the parent's threads are running when it forks
    dataset = RecordDataset(fmt, batch_size=64, transform=lambda b: (os.getpid(), b))
    loader = DataLoader(dataset, batch_size=None, num_workers=2, multiprocessing_context=context)
    pids, batches = zip(*loader, strict=True)
    assert len(set(pids)) == 2
    assert all(batch.keys.dtype == np.int64 for batch in batches)
    records = [r for batch in batches for r in zip(batch.keys, batch.values, strict=True)]
    assert sorted(records) == fmt.collect()


def test_the_loader_may_do_the_batching(tmp_path):
    offsets, lines = next(iter(DataLoader(RecordDataset(numbers(tmp_path, 9)), batch_size=3)))
    assert (offsets.tolist(), list(lines)) == ([0, 2, 4], ["0", "1", "2"])


@pytest.mark.parametrize("suffix", COMPRESS)
def test_shuffle_mixes_the_whole_input(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(shuffle, "WINDOW_RECORDS", 4000)
    fmt = numbers(tmp_path, *[1000] * 9, *[500] * 82, suffix=suffix)
    order = [number(record) for record in RecordDataset(fmt, shuffle=True)]
    assert sorted(order) == list(range(50_000))
    assert len({n // 10_000 for n in order[:200]}) == 5
    assert abs(np.corrcoef(order, range(50_000))[0, 1]) < 0.15
    assert sum(abs(a - b) == 1 for a, b in pairwise(order)) < 100


def test_order_depends_on_seed_and_epoch_alone(tmp_path):
    def order(seed, epoch):
        dataset = RecordDataset(numbers(tmp_path, 10), shuffle=True, seed=seed, transform=number)
        dataset.set_epoch(epoch)
        return tuple(dataset)

    assert order(0, 0) == order(0, 0)
    assert len({order(0, 0), order(0, 1), order(1, 0), order(-1, 0)}) == 4


def test_set_epoch_reaches_persistent_workers(tmp_path):
    dataset = RecordDataset(numbers(tmp_path, 30, suffix=".gz"), shuffle=True, transform=number)
    loader = DataLoader(dataset, batch_size=None, num_workers=2, persistent_workers=True)
    orders = []
    for epoch in (0, 1, 0):
        dataset.set_epoch(epoch)
        orders.append(list(loader))
    assert orders[0] == orders[2] != orders[1]
    assert sorted(orders[1]) == list(range(30))


@pytest.mark.parametrize("suffix", [".gz", ".xz"])
def test_temporary_files_go_with_the_dataset_and_copies_remake_them(tmp_path, monkeypatch, suffix):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    dataset = RecordDataset(numbers(tmp_path / "in", 50, suffix=suffix), shuffle=True)
    order, copies = list(dataset), [copy.deepcopy(dataset), pickle.loads(pickle.dumps(dataset))]
    assert list((tmp_path / "tmp").glob("mrformats-*"))
    del dataset
    gc.collect()
    assert not list((tmp_path / "tmp").glob("mrformats-*"))
    assert [list(other) for other in copies] == [order, order]


@pytest.mark.parametrize("suffix", COMPRESS)
@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize("batch_size", [None, 4])
def test_a_chain_of_resumes_continues_exactly(tmp_path, small_windows, suffix, mixed, batch_size):
    fmt = numbers(tmp_path, 40, 27, suffix=suffix)

    def make():
        transform = batch_numbers if batch_size else number
        options = {"batch_size": batch_size, "transform": transform, "shuffle": mixed}
        return RecordDataset(fmt, **options, rank=1, world_size=2)

    dataset = make()
    dataset.set_epoch(3)
    expected, seen = list(dataset), []
    while len(seen) < len(expected):
        state = json.loads(json.dumps(dataset.state_dict()))
        dataset = make()
        dataset.load_state_dict(state)
        assert dataset.state_dict() == state
        seen += list(islice(dataset, 3)) or [None]
    assert seen == expected
    assert list(dataset) == expected


def test_a_later_epoch_is_not_cut_short_by_an_earlier_state(tmp_path):
    dataset = RecordDataset(numbers(tmp_path, 10), shuffle=True)
    assert len(list(islice(dataset, 10))) == 10
    dataset.load_state_dict(dataset.state_dict())
    dataset.set_epoch(1)
    assert len(list(dataset)) == 10


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize("loader_batches", [False, True])
def test_stateful_loader_resumes_at_every_step(tmp_path, workers, mixed, loader_batches):
    # Whole gzip files go to the workers, so without a shuffle one ends long before the other.
    fmt = numbers(tmp_path, 4, 17, suffix=".gz")

    def make():
        own, theirs = (None, 3) if loader_batches else (3, None)
        transform = number if loader_batches else batch_numbers
        dataset = RecordDataset(fmt, batch_size=own, transform=transform, shuffle=mixed)
        dataset.set_epoch(2)
        # A worker that is not forked spends seconds on importing PyTorch, and here are hundreds.
        forked = {"num_workers": workers, "multiprocessing_context": "fork"} if workers else {}
        return StatefulDataLoader(dataset, theirs, collate_fn=list, **forked)

    loader, expected, states = make(), [], []
    for batch in loader:
        expected.append(batch)
        states.append(copy.deepcopy(loader.state_dict()))
    assert sorted(n for batch in expected for n in batch) == list(range(21))
    finished = loader.state_dict()
    for done, state in enumerate(states, 1):
        loader = make()
        loader.load_state_dict(state)
        assert list(loader) == expected[done:]
    assert list(loader) == expected
    loader = make()
    loader.load_state_dict(finished)
    assert list(loader) == expected


def test_foreign_states_are_refused_with_the_reason(tmp_path, monkeypatch):
    fmt = numbers(tmp_path / "a", 10)
    dataset = RecordDataset(fmt, shuffle=True)
    next(iter(dataset))
    state = dataset.state_dict()
    for other, reason in [
        (RecordDataset(numbers(tmp_path / "b", 10), shuffle=True), "other files"),
        (RecordDataset(fmt, shuffle=True, seed=1), "seed=0, not 1"),
        (RecordDataset(fmt), "shuffle=True"),
        (RecordDataset(fmt, shuffle=True, rank=0, world_size=2), "world_size=1"),
    ]:
        with pytest.raises(ValueError, match=reason):
            other.load_state_dict(state)
    dataset.load_state_dict(state)
    as_worker(monkeypatch, 0, 2)
    with pytest.raises(ValueError, match="num_workers"):
        iter(dataset)


@pytest.mark.parametrize(
    "options",
    [{"even": "yes"}, {"batch_size": 0}, {"rank": 2, "world_size": 2}, {"world_size": 2}],
    ids=str,
)
def test_bad_options_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        RecordDataset(Squares(3), **options)


TRAINING = """
import json, sys, torch, torch.distributed as dist, mrformats as mr
from mrformats.torch import RecordDataset

folder, rendezvous, rank = sys.argv[1:]
dist.init_process_group("gloo", f"file://{rendezvous}", rank=int(rank), world_size=2)
epochs = []
for shuffle in (False, True):
    dataset = RecordDataset(mr.TextInputFormat(folder), batch_size=8, shuffle=shuffle)
    epochs.append([])
    for batch in torch.utils.data.DataLoader(dataset, batch_size=None, num_workers=2):
        dist.all_reduce(torch.ones(1))  # waits for ever if the other rank has fewer steps
        epochs[-1] += map(int, batch.values)
    dist.barrier()
dist.destroy_process_group()
print(json.dumps(epochs))
"""


def test_two_gloo_ranks_finish_over_uneven_files(tmp_path):
    numbers(tmp_path / "in", 190, 1, 0, 18, suffix=".gz")
    loopback = {**os.environ, "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    command = [sys.executable, "-c", TRAINING, tmp_path / "in", tmp_path / "rendezvous"]
    ranks = [subprocess.Popen([*command, r], stdout=subprocess.PIPE, env=loopback) for r in "01"]
    try:
        outputs = [rank.communicate(timeout=300)[0].splitlines()[-1] for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
    for first, second in zip(*map(json.loads, outputs), strict=True):
        assert len(first) == len(second) == 105
        assert set(first + second) == set(range(209))


@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize("batch_size", [None, 300])
@pytest.mark.parametrize("transforms", [False, True])
def test_a_state_at_any_instant_loses_nothing(tmp_path, monkeypatch, mixed, batch_size, transforms):
    monkeypatch.setattr(shuffle, "WINDOW_RECORDS", 5000)
    fmt, rng = numbers(tmp_path, 60_000), random.Random(0)
    transform = (lambda item: [*item] if batch_size else item) if transforms else None
    options = {"batch_size": batch_size, "transform": transform, "shuffle": mixed}
    dataset = RecordDataset(fmt, **options)
    state, seen = dataset.state_dict(), []
    for turn in range(10):
        dataset = RecordDataset(fmt, **options)
        dataset.load_state_dict(json.loads(json.dumps(state)))
        items, in_handler = iter(dataset), []

        def stop(*_, dataset=dataset, in_handler=in_handler):
            in_handler.append(dataset.state_dict())
            raise KeyboardInterrupt

        if at_random_instants(rng, stop, lambda items=items: seen.extend(items)):
            break
        state = in_handler[0] if turn % 2 else dataset.state_dict()
        if state["place"] is None and seen:  # It had come to its end.
            break
    seen += items
    records = [record for batch in seen for record in batch] if batch_size else seen
    assert records == list(RecordDataset(fmt, shuffle=mixed))


def test_a_transforms_error_does_not_end_the_epoch_in_silence():
    items = iter(RecordDataset(Squares(3), transform=lambda record: 1 / (record[0] - 1)))
    assert next(items) == -1
    with pytest.raises(ZeroDivisionError):
        next(items)
    assert list(items) == [1]
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(RecordDataset(Squares(3), transform=lambda record: next(iter(()))))


def test_a_killed_datasets_copy_is_cleared_by_the_next(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    (dead := tmp_path / "mrformats-shuffle-dead").mkdir()
    (dead / "lock").touch()
    datasets = [RecordDataset(Squares(3), shuffle=True) for _ in range(2)]
    assert not dead.exists() and len(list(tmp_path.glob("mrformats-*"))) == len(datasets)


def test_a_shuffled_dataset_runs_its_last_maps_in_each_epoch(tmp_path):
    (tmp_path / "lines").write_text("".join(f"{n}\n" for n in range(50)))
    for source in (lines := mr.TextInputFormat(tmp_path / "lines"), lines.filter(bool)):
        noisy = source.values().map(lambda line: (int(line), random.random()))
        dataset = RecordDataset(noisy, shuffle=True)
        first, second = dict(list(dataset)), dict(list(dataset))
        assert sorted(first) == list(range(50)) and all(first[n] != second[n] for n in first)
