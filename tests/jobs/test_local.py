"""`map_splits`, on this machine's workers."""

import importlib
import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import mrformats as mr
from custom_formats import FORMAT, Squares
from reading import python_command, run_python

pytestmark = pytest.mark.timeout(120)


def test_results_are_in_order_on_any_executor(capsys):
    assert FORMAT.map_splits(lambda reader: len(list(reader))) == [3, 0, 5, 1, 4]
    with ThreadPoolExecutor(2) as threads:
        sizes = FORMAT.map_splits(
            lambda reader: [len(b) for b in reader.batches(4)], executor=threads, progress=True
        )
    assert sizes == [[3], [], [4, 1], [1], [4]]
    assert "5/5" in capsys.readouterr().err


def test_a_failure_does_not_wait_for_other_tasks():
    def work(reader):
        if next(reader)[0] == 0:
            raise KeyError("first")
        time.sleep(3600)

    with pytest.raises(KeyError, match="first"):
        Squares(1, 1, 1, 1, 1, 1).map_splits(work)


def test_a_failure_among_large_results_is_raised():
    for bad in range(3, 9):
        with pytest.raises(ZeroDivisionError):
            Squares(*[1] * 40).map_splits(
                lambda r, bad=bad: (1 / (next(r)[0] - bad), bytes(1 << 20))
            )


def test_reused_workers_follow_the_drivers_folder_and_variables(tmp_path, monkeypatch):
    def look(reader):
        return os.getpid(), Path.cwd().name, os.environ.get("COLOUR")

    first = {pid for pid, *_ in FORMAT.map_splits(look)}
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLOUR", "red")
    assert {found[1:] for found in FORMAT.map_splits(look)} == {(tmp_path.name, "red")}
    assert all(Path(f"/proc/{pid}").exists() for pid in first) or not Path("/proc/self").exists()


def test_a_killed_worker_fails_its_job_alone():
    with pytest.raises(RuntimeError, match="terminated"):
        FORMAT.map_splits(lambda reader: os.kill(os.getpid(), signal.SIGKILL))
    os.kill(FORMAT.map_splits(lambda reader: os.getpid())[0], signal.SIGKILL)
    time.sleep(0.5)
    assert sum(FORMAT.map_splits(lambda reader: len(list(reader)))) == 13


def test_polars_works_inside_after_polars_outside_with_no_main_guard(tmp_path):
    (tmp_path / "a").write_text("a\nb\n" * 5000)
    code = """
    import polars as pl
    def groups(lines):
        return len(pl.DataFrame({"line": lines}).group_by("line").len())
    fmt = mr.TextInputFormat(sys.argv[1], max_split_size=10_000)
    print(groups([line for _, line in fmt]), fmt.map_splits(lambda r: groups([v for _, v in r])))
    """
    assert run_python(code, tmp_path / "a") == "2 [2, 2]"


@pytest.mark.skipif(os.name != "posix", reason="needs process groups")
def test_ctrl_c_among_large_results_ends_the_job_and_its_workers(tmp_path):
    (tmp_path / "a").write_text("a\n" * 1000)
    code = """
    import signal, time
    signal.signal(signal.SIGINT, signal.default_int_handler)
    def work(reader):
        os.write(1, b"%d\\n" % os.getpid())
        time.sleep(0.05)
        return bytes(1 << 20)
    try:
        mr.TextInputFormat(sys.argv[1], max_split_size=2).map_splits(work)
    except KeyboardInterrupt:
        sys.exit(7)
    """
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen(python_command(code, tmp_path / "a"), **pipes) as driver:
        workers = {int(driver.stdout.readline()) for _ in range(6)}
        os.killpg(driver.pid, signal.SIGINT)
        assert (driver.communicate()[1], driver.returncode) == (b"", 7)
    for worker in workers:
        with pytest.raises(ProcessLookupError):
            os.kill(worker, 0)


def test_a_task_of_many_inputs_unpickles_only_its_own():
    class Noisy(Squares):
        def __setstate__(self, state):
            vars(self).update(state)
            os.environ["UNPICKLED"] = os.environ.get("UNPICKLED", "") + "x"

    many = mr.MultipleInputs([(Noisy(1), None) for _ in range(50)])
    assert many.map_splits(lambda reader: os.environ["UNPICKLED"]) == ["x"] * 50


def test_a_reloaded_module_reaches_the_workers(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "edited.py").write_text("def answer(reader): return 1")
    module, fmt = importlib.import_module("edited"), mr.TextInputFormat(tmp_path / "edited.py")
    assert fmt.map_splits(module.answer) == [1]
    (tmp_path / "edited.py").write_text("def answer(reader): return 777")
    assert fmt.map_splits(importlib.reload(module).answer) == [777]


def test_a_function_may_yield_or_raise_what_does_not_unpickle(tmp_path):
    class OddError(Exception):
        def __init__(self, first, second):
            super().__init__(first + second)

    def fail(reader):
        raise OddError("a", "b")

    (tmp_path / "a").write_text("x\ny\n")
    fmt = mr.TextInputFormat(tmp_path / "a")
    assert fmt.map_splits(lambda reader: (line for _, line in reader)) == [["x", "y"]]
    with pytest.raises(OddError, match="ab"):
        fmt.map_splits(fail)
