"""RecordDataset where something else also deals records to the ranks."""

import json
import os
import subprocess
import sys

import pytest

import mrformats as mr
from custom_formats import Squares
from mrformats.torch import RecordDataset
from servers import free_port

JOB = """
import json, sys, mrformats as mr
from accelerate import Accelerator
from accelerate.data_loader import prepare_data_loader
from torch.utils.data import DataLoader
from mrformats.torch import RecordDataset

accelerator, lines, seen = Accelerator(cpu=True), mr.TextInputFormat(sys.argv[1]), {}

def loader(workers=0, context=None, **options):
    dataset = RecordDataset(lines, transform=lambda record: int(record[1]), **options)
    return DataLoader(dataset, 10, num_workers=workers, multiprocessing_context=context)

def note(name, batches):
    seen[name] = [number for batch in batches for number in batch.tolist()]

note("dispatched", accelerator.prepare(loader()))
note("shuffled", accelerator.prepare(loader(shuffle=True)))
note("forked", accelerator.prepare(loader(2, "fork", shuffle=True)))
note("spawned", accelerator.prepare(loader(1, "spawn")))
note("each filters", prepare_data_loader(loader(shuffle=True), dispatch_batches=False))
note("unprepared", loader())
try:
    both = loader(rank=accelerator.process_index, world_size=2)
    list(prepare_data_loader(both, dispatch_batches=False))
except ValueError as error:
    seen["refused"] = str(error)
accelerator.wait_for_everyone()
print(json.dumps(seen))
"""


def test_two_ranks_under_accelerate_see_each_record_once(tmp_path):
    (tmp_path / "a").write_text("".join(f"{n}\n" for n in range(1000)))
    group = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port()), "WORLD_SIZE": "2"}
    group["GLOO_SOCKET_IFNAME"] = "lo" if sys.platform == "linux" else "lo0"
    ranks = [
        subprocess.Popen(
            [sys.executable, "-c", JOB, tmp_path / "a"],
            stdout=subprocess.PIPE,
            env={**os.environ, **group, "RANK": rank, "LOCAL_RANK": rank, "OMP_NUM_THREADS": "1"},
        )
        for rank in "01"
    ]
    try:
        first, second = (json.loads(r.communicate(timeout=400)[0].splitlines()[-1]) for r in ranks)
    finally:
        for rank in ranks:
            rank.kill()
    assert "rank=0, world_size=1" in first.pop("refused") == second.pop("refused")
    assert len(first) == 6
    for name in first:
        assert len(first[name]) == 500, name
        assert sorted(first[name] + second[name]) == list(range(1000)), name


def test_a_dataset_from_before_the_process_group_does_not_repeat_in_silence(monkeypatch):
    early, meant = RecordDataset(Squares(4)), RecordDataset(Squares(4), rank=0, world_size=1)
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(ValueError, match="before the process group"):
        iter(early)
    assert list(meant) == mr.MultipleInputs([(Squares(4), None)]).collect()
