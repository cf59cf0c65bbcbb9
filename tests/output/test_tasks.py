"""Writes that run as tasks on worker processes: each kind of output, and each way to stop."""

import os
import random
import signal
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import mrformats as mr
from engine_support import files
from reading import python_command

COUNT = 400


@pytest.fixture
def numbers(tmp_path):
    (tmp_path / "in").write_text("".join(f"{n:03}\n" for n in range(COUNT)))
    return mr.TextInputFormat(tmp_path / "in", max_split_size=COUNT).values().map(int)


@pytest.fixture
def out(tmp_path):
    (tmp_path / "outs").mkdir()
    return tmp_path / "outs" / "out"


def test_a_database_gets_all_rows_or_none(numbers, tmp_path):
    with closing(sqlite3.connect(tmp_path / "db")) as database:
        database.execute("CREATE TABLE t (n, text)")
        output = mr.DBOutputFormat(f"sqlite:///{tmp_path}/db", table="t")
        with pytest.raises(ZeroDivisionError):
            output.write(numbers.map(lambda n: (n, 1 / (n - 350))), workers=3)
        with pytest.raises(RuntimeError, match="terminated"):
            output.write(numbers.map(lambda n: (n, n) if n < 350 else os._exit(1)), workers=3)
        output.write(numbers.map(lambda n: {"text": str(n), "n": n}), workers=3)
        rows = database.execute("SELECT * FROM t ORDER BY n").fetchall()
        assert rows == [(n, str(n)) for n in range(COUNT)]
        assert database.execute("SELECT name FROM sqlite_master").fetchall() == [("t",)]


def test_named_files_and_partitions(numbers, out):
    named = mr.MultipleOutputs(mr.TextOutputFormat(out))
    named.write(numbers.map(lambda n: (f"{n % 2}/part", None, n)), workers=2)
    assert mr.TextInputFormat(out / "1").values().collect() == list(map(str, range(1, COUNT, 2)))
    for writer, reader in [("Json", mr.JsonInputFormat), ("Parquet", mr.ParquetInputFormat)]:
        output = getattr(mr, f"{writer}OutputFormat")(out, partition_by="odd", overwrite=True)
        output.write(numbers.map(lambda n: {"n": n, "odd": n % 2}), workers=2)
        assert reader(out / "odd=1").values().collect() == [{"n": n} for n in range(1, COUNT, 2)]


def test_files_of_a_limited_size_keep_the_order(numbers, out):
    wide = numbers.map(lambda n: f"{n:03}" * 10_000)
    mr.TextOutputFormat(out, max_file_size="1MiB").write(wide, workers=2)
    assert "part-r-00003-00001" in os.listdir(out)
    assert list(mr.TextInputFormat(out).values()) == list(wide)


def classes(out):
    headers = (mr.SequenceFileInputFormat(part).header() for part in sorted(out.glob("part*")))
    return [(it.key_class.rpartition(".")[2], it.value_class.rpartition(".")[2]) for it in headers]


@pytest.mark.parametrize(
    "value", [None, "a", b"a", True, 1, 1.5, {"a": 1}, np.float32(1), np.uint8(1), np.bool_(1)]
)
def test_empty_sequence_files_have_the_others_classes(numbers, out, value):
    mr.SequenceFileOutputFormat(out).write([(1, value)])
    expected = classes(out) * 4
    pairs = numbers.filter(lambda n: n == 150).map(lambda n: (n, value))
    mr.SequenceFileOutputFormat(out, overwrite=True).write(pairs, workers=1)
    assert classes(out) == expected


@pytest.mark.parametrize("resume", [False, True])
def test_sequence_files_of_tables_and_of_nothing(numbers, out, resume):
    def table(batch):
        kept = [n for n in batch if n == 150]
        return pa.table({"key": pa.array(kept, pa.int32()), "value": list(map(str, kept))})

    output = mr.SequenceFileOutputFormat(out, key_class="IntWritable", overwrite=True)
    output.write(numbers.map_batches(table), workers=2, resume=resume)
    assert classes(out) == [("IntWritable", "Text")] * 4
    assert mr.SequenceFileInputFormat(out).collect() == [(150, "150")]
    output.write(numbers.filter(lambda n: False), workers=2, resume=resume)
    assert classes(out) == [("IntWritable", "NullWritable")] * 4


def test_tasks_that_infer_other_classes_raise(numbers, out):
    pairs = numbers.filter(lambda n: n in (50, 350)).map(lambda n: (n, n if n < 99 else str(n)))
    with pytest.raises(TypeError, match="one task has the classes"):
        mr.SequenceFileOutputFormat(out).write(pairs, workers=2)
    assert os.listdir(out.parent) == []


DRIVER = """
import signal, time
signal.signal(signal.SIGINT, signal.default_int_handler)
def work(line):
    if line.endswith("0"):
        os.write(1, b"%d\\n" % os.getpid())
        time.sleep(0.01)
    while line == "399" and os.path.exists("hold"):
        time.sleep(0.01)
    return line
lines = mr.TextInputFormat("in", max_split_size=100).values().map(work)
try:
    mr.TextOutputFormat("outs/out", overwrite=True).write(lines, workers=2, resume=%s)
except KeyboardInterrupt:
    sys.exit(7)
"""


def living_in(group):
    found = []
    for status in Path("/proc").glob("[0-9]*/stat"):
        try:
            state, _, its_group = status.read_text().rpartition(")")[2].split()[:3]
        except OSError:
            continue
        found += [status.parent.name] if int(its_group) == group and state != "Z" else []
    return found


@pytest.mark.skipif(not Path("/proc/self/stat").exists(), reason="needs /proc")
@pytest.mark.parametrize("fault", ["worker", "interrupt", "driver"])
@pytest.mark.parametrize("seed", range(6))
def test_a_stopped_job_leaves_the_old_output_and_no_process(numbers, tmp_path, out, fault, seed):
    chance, resume = random.Random(f"{fault}{seed}"), seed >= 4
    mr.TextOutputFormat(out).write(["old"])
    old, command = files(out), python_command(DRIVER.replace("%s", str(resume)))
    (tmp_path / "hold").touch()
    (temporary := tmp_path / "tmp").mkdir()
    options = {"cwd": tmp_path, "env": {**os.environ, "TMPDIR": str(temporary)}, "text": True}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, start_new_session=True, **pipes, **options) as driver:
        workers = [int(driver.stdout.readline()) for _ in range(chance.randint(1, 40))]
        time.sleep(chance.uniform(0, 0.02))
        if fault == "interrupt":
            os.killpg(driver.pid, signal.SIGINT)
        else:
            os.kill(workers[-1] if fault == "worker" else driver.pid, signal.SIGKILL)
        errors = driver.communicate(timeout=120)[1]  # It ends when no process has the pipes.
    while living_in(driver.pid):
        time.sleep(0.01)
    assert files(out) == old
    if fault == "worker":
        assert "SIGKILL(-9): the system probably ran out of memory" in errors
    if fault == "interrupt":
        assert (driver.returncode, errors) == (7, "")
    assert resume or fault == "driver" or os.listdir(out.parent) == ["out"]
    (tmp_path / "hold").unlink()
    subprocess.run(command, check=True, timeout=120, **pipes, **options)
    assert mr.TextInputFormat(out).values().map(int).collect(workers=1) == list(range(COUNT))
    assert (os.listdir(out.parent), os.listdir(temporary)) == (["out"], [])
