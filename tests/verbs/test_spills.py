"""A shuffle's memory, open files and temporary files, when it ends well and when it does not."""

import os
import signal
import stat
import subprocess
import sys
import time

import pytest

import mrformats as mr

from .model import Listed

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses limits and signals")

START = """
import os, resource, signal, sys, time, mrformats as mr
from mrformats.verbs import shuffled
class Numbers(mr.InputFormat):
    def __init__(self, splits, each): self.splits, self.each = splits, each
    def get_splits(self): return list(range(self.splits))
    def create_record_reader(self, split): return range(split, self.splits * self.each, self.splits)
"""


@pytest.fixture
def spills(tmp_path, monkeypatch):
    (folder := tmp_path / "spills").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


def started(script, folder):
    command = [sys.executable, "-c", START + script]
    return subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True)


def errors_of(script, folder):
    return started(script, folder).communicate(timeout=200)[1]


def test_spills_are_private_and_go_after_success_and_failure(spills):
    def modes(record):
        return [stat.S_IMODE(it.stat().st_mode) for it in spills.iterdir()]

    fmt = Listed([(n, n) for n in range(9)]).sort_by_key()
    assert fmt.map(modes).collect() == [[0o700]] * 9
    assert list(fmt.map(modes)) == [[]] * 9
    for failing, error in (
        (lambda _: 1 / 0, ZeroDivisionError),
        (lambda _: os._exit(1), Exception),
    ):
        for job in (fmt.map(failing), fmt.map(failing).shuffle()):
            with pytest.raises(error, match=r"zero|terminated"):
                job.count(workers=2)
            assert not os.listdir(spills)


def test_a_loop_frees_its_files(spills):
    fmt, before = Listed(range(99)).shuffle(), len(os.listdir("/proc/self/fd"))
    assert len(list(fmt)) == 99 and len(fmt.take(5)) == 5
    assert len(os.listdir("/proc/self/fd")) <= before


@pytest.mark.parametrize("workers", [1, 2])
def test_a_full_disk_is_named_and_spares_the_old_output(tmp_path, spills, workers):
    mr.TextOutputFormat(tmp_path / "out").write(["old"])
    script = f"""
shuffled.BUFFER_BYTES = 50_000
resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
job = Numbers(3, 9000).map(lambda n: (n, "x" * 99)).sort_by_key()
mr.TextOutputFormat("out", overwrite=True).write(job, workers={workers})
"""
    assert f"File too large: '{spills}" in errors_of(script, tmp_path)
    assert not os.listdir(spills)
    assert list(mr.TextInputFormat(tmp_path / "out").values()) == ["old"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("stage", ["map(wait).shuffle()", "shuffle().map(wait)"])
def test_a_stopped_driver_leaves_nothing_and_a_live_one_is_left_alone(
    tmp_path, spills, stop, stage
):
    script = f"""
signal.signal(signal.SIGINT, signal.default_int_handler)
def wait(n): open("waiting", "w").close(); time.sleep(100)
Numbers(3, 99).{stage}.count(workers=2)
"""
    with started(script, tmp_path) as driver:
        try:
            while not (tmp_path / "waiting").exists() and driver.poll() is None:
                time.sleep(0.02)
            live = sorted(spills.iterdir())
            assert Listed([1]).shuffle().count(workers=1) == 1
            assert live and sorted(spills.iterdir()) == live
        finally:
            driver.send_signal(stop)
        driver.communicate(timeout=30)  # The workers hold the pipe too, so they have ended.
    if stop == signal.SIGKILL:
        assert Listed([1]).map(str).count(workers=1) == 1
    assert not os.listdir(spills)


def test_many_tasks_need_few_open_files(tmp_path, spills):
    script = """
resource.setrlimit(resource.RLIMIT_NOFILE, (24, 24))
job = Numbers(64, 50).map(lambda n: (n, n)).sort_by_key().values().shard(0, 1)
assert job.collect(workers=1) == list(job) == list(range(3200))
"""
    assert errors_of(script, tmp_path) == ""


@pytest.mark.parametrize("verb", ["sort_by_key()", "reduce_by_key(max)", "distinct()", "shuffle()"])
def test_memory_stays_flat(tmp_path, spills, verb):
    script = f"""
shuffled.BUFFER_BYTES = 2 << 20
def peak(count):
    assert Numbers(1, count).map(lambda n: (n, "x" * 20_000)).{verb}.count() == count
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) << 10
small = peak(1000)
assert peak(10_000) - small < 30 << 20
"""
    assert errors_of(script, tmp_path) == ""
