"""`write(resume=True)`: finished tasks outlive a failure, and only an unchanged job gets them."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import pytest

import mrformats as mr
from engine_support import files
from mrformats.output import lease
from mrformats.output.local import LocalCommitter
from mrformats.output.remote import RemoteCommitter
from places import WRITABLE, Place, on
from reading import python_command

TASKS = 4


class Job:
    """Task N reads the one line "N". It logs that, and fails while a file `fail-N` exists."""

    def __init__(self, folder):
        self.folder = folder = folder / "job"
        (folder / "in").mkdir(parents=True)
        for number in range(TASKS):
            (folder / "in" / str(number)).write_text(f"{number}\n")

    def records(self, shape=lambda n: (n, "x"), **options):
        folder = self.folder

        def work(line):
            if (folder / f"fail-{line}").exists():
                if (folder / f"fail-{line}").read_text():
                    os.kill(os.getpid(), signal.SIGKILL)
                raise ZeroDivisionError
            (folder / f"ran-{line}").touch()
            return shape(int(line))

        return mr.TextInputFormat(folder / "in", **options).values().map(work)

    def ran(self):
        """The tasks that have run since the last call."""
        marks = sorted(self.folder.glob("ran-*"))
        return [mark.unlink() or int(mark.name[4:]) for mark in marks]

    def stop(self, output, records=None, at=2, **options):
        (fail := self.folder / f"fail-{at}").touch()
        with pytest.raises(Exception, match=r"ZeroDivision|finished are kept") as caught:
            output.write(records or self.records(), resume=True, **options or {"workers": 1})
        fail.unlink()
        self.ran()
        return caught.value


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path)


@pytest.fixture
def out(tmp_path):
    (tmp_path / "outs").mkdir()
    return tmp_path / "outs" / "out"


def stored(place):
    return {name: place.get(name) for name in place.names()}


def whole():
    parts = {f"out/part-r-{n:05}": f"{n}\tx\n".encode() for n in range(TASKS)}
    return {"out/_SUCCESS": b"", **parts}


def assert_finished(place):
    assert stored(place) == whole()
    if hasattr(place.store, "open_uploads"):
        assert not place.store.open_uploads(place.folder)


class Reversed(mr.FileOutputFormat):
    def write_record(self, file, record):
        file.write(str(record)[::-1].encode())


def row(n):
    return {"odd": n % 2, "n": n}


OUTPUTS = {
    "text": (lambda path: mr.TextOutputFormat(path, compression="gzip"), lambda n: (n, "x")),
    "sized": (lambda path: mr.JsonOutputFormat(path, max_file_size="1MiB"), row),
    "json": (lambda path: mr.JsonOutputFormat(path, partition_by="odd"), row),
    "parquet": (lambda path: mr.ParquetOutputFormat(path, partition_by="odd"), row),
    "named": (lambda path: mr.MultipleOutputs(mr.TextOutputFormat(path)), lambda n: ("a/b", n, n)),
    "own": (Reversed, row),
}


@on(*WRITABLE)
@pytest.mark.parametrize("kind", OUTPUTS)
def test_a_rerun_does_only_the_rest_and_gives_the_same_bytes(place, job, out, kind):
    make, shape = OUTPUTS[kind]
    make(out).write(job.records(shape), workers=1)

    def output():
        made = make(out)
        files = getattr(made, "output", made)
        files.path, files._storage_options = (it := place.output()).path, it._storage_options
        return made

    job.stop(output(), job.records(shape), at=1)
    job.stop(output(), job.records(shape), at=2)
    assert place.visible() == []
    output().write(job.records(shape), resume=True, workers=2 if kind == "named" else 1)
    assert job.ran() == [2, 3]
    assert stored(place) == {f"out/{name}": data for name, data in files(out).items()}


@on(*WRITABLE)
def test_the_old_output_stays_and_a_run_without_resume_starts_afresh(place, job):
    place.output().write([("old", 1)])
    job.stop(place.output(overwrite=True))
    assert place.read("out").collect() == [(0, "old\t1")]
    with pytest.raises(FileExistsError):
        place.output().write(job.records(), resume=True)
    place.output(overwrite=True).write(job.records(), workers=1)
    assert job.ran() == [0, 1, 2, 3]
    assert_finished(place)


@on(*WRITABLE)
def test_the_refusal_says_how_to_start_afresh(place, job):
    job.stop(place.output(separator=","))
    with pytest.raises(ValueError, match=r"output's options changed.*start afresh") as caught:
        place.output().write(job.records(), resume=True)
    place.delete(str(caught.value).rpartition(f"{place.folder}/")[2])
    place.output().write(job.records(), resume=True, workers=1)
    assert job.ran() == [0, 1, 2, 3]
    assert_finished(place)


def test_changes_are_refused_and_lose_nothing(job, out):
    output = mr.TextOutputFormat(out)
    job.stop(output)
    for records, options, what in [
        (job.records(lambda n: (n, "y")), {}, "functions"),
        (job.records().filter(bool), {}, "functions"),
        (job.records(encoding="latin-1"), {}, "input's files or options"),
        (job.records(max_split_size=1), {}, "changed"),
        (job.records(), {"parts": 2}, "parts"),
    ]:
        with pytest.raises(ValueError, match=what):
            output.write(records, resume=True, **options)
    with pytest.raises(ValueError, match="output's options"):
        mr.JsonOutputFormat(out).write(job.records(), resume=True)
    output.check_output_specs()
    mr.TextOutputFormat(out, threads=1, overwrite=True).write(job.records(), resume=True, workers=1)
    assert job.ran() == [2, 3]


def test_a_changed_file_and_a_later_manifest_are_refused(job, out):
    job.stop(mr.TextOutputFormat(out))
    (job.folder / "in/0").write_text("00\n")
    with pytest.raises(ValueError, match="input's files"):
        mr.TextOutputFormat(out).write(job.records(), resume=True)
    [manifest] = out.parent.glob(".*/resume.json")
    assert json.loads(manifest.read_text())["version"] == 1
    manifest.write_text('{"version": 2}')
    with pytest.raises(ValueError, match="later release"):
        mr.TextOutputFormat(out).write(job.records(), resume=True)


def test_a_job_that_finished_no_task_keeps_nothing(job, out):
    (job.folder / "fail-0").touch()
    with pytest.raises(ZeroDivisionError):
        mr.TextOutputFormat(out).write(job.records(), resume=True, workers=1)
    assert os.listdir(out.parent) == []


HELPERS = """
import dataclasses, functools, logging, re
SUFFIX = "a"
WORDS = {"one", "two", "three"}
LOG = logging.getLogger("helpers")
@functools.cache
def cached(line):
    return [[it.strip("b") for it in (lambda: line + "c")()] for _ in "d"]
@dataclasses.dataclass
class Tagger:
    tag: str
    def __call__(self, line):
        LOG.debug(line)
        return re.sub("e", self.tag, line) if line not in WORDS else None
tagger = Tagger("f")
"""
SCRIPT = """
import functools, helpers
from helpers import tagger
def work(line, more):
    if line == "2" and os.path.exists("fail"):
        os._exit(3)
    print(line, flush=True)
    return tagger(line) + helpers.SUFFIX + helpers.cached(line)[0][0] + more[0] + "g"
lines = mr.TextInputFormat("in").values().map(functools.partial(work, more=["h"]))
mr.TextOutputFormat("out").write(lines, resume=True, workers=1)
"""


def test_the_same_text_is_unchanged_in_a_new_process_and_any_edit_is_seen(job):
    def run(seed, edited=""):
        edit = lambda text: text.replace(f'"{edited}"', '"z"')  # noqa: E731
        (job.folder / "helpers.py").write_text("\n" * seed + edit(HELPERS))
        variables = {**os.environ, "PYTHONHASHSEED": str(seed), "PYTHONDONTWRITEBYTECODE": "1"}
        command = python_command("\n" * seed + edit(SCRIPT))
        return subprocess.run(
            command, cwd=job.folder, env=variables, capture_output=True, text=True, timeout=120
        )

    (job.folder / "fail").touch()
    assert run(1).returncode == 3
    (job.folder / "fail").unlink()
    for edited in "abcdefgh":
        assert "cannot resume: the verbs" in run(1, edited).stderr, edited
    done = run(2)
    assert (done.stderr, done.stdout.split()) == ("", ["2", "3"])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize(
    ("fault", "mode"),
    [("kill", "new"), ("kill", "overwrite"), ("kill", "two-renames"), ("interrupt", "overwrite")],
)
def test_a_stop_at_any_step_loses_no_committed_task(tmp_path, fault, mode):
    command = [sys.executable, Path(__file__).with_name("stopped_job.py"), tmp_path, fault, mode]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    kept = list(map(int, done.stdout.split()))
    assert kept == sorted(kept)
    assert set(kept) == {0, 1, 2, 3}


class Stopping:
    """A store whose change number `at` raises. If it `stays_down`, so does all that follows."""

    CHANGES = ("write", "remove", "remove_before", "rename", "settle", "create_empty")

    def __init__(self, real, at, stays_down):
        self.real, self.left, self.stays_down = real, at, stays_down

    def wrap(self, committer):
        store, stopping = self.real.fget(committer), self

        class Store:
            def __getattr__(self, name):
                stopping.left -= name in stopping.CHANGES
                is_this_one = stopping.left == -1 and name in stopping.CHANGES
                if is_this_one or (stopping.left < 0 and stopping.stays_down):
                    raise ConnectionError
                return getattr(store, name)

        return Store()


@pytest.mark.parametrize(
    ("place", "stays_down", "old"),
    [
        ("hdfs", True, "other"),
        ("s3", False, None),
        ("s3", True, "other"),
        ("s3", False, "same"),
        ("s3", True, "same"),
        ("az", True, "other"),
    ],
    indirect=["place"],
)
def test_a_stop_at_any_step_of_a_remote_commit(place, job, monkeypatch, stays_down, old):
    monkeypatch.setattr(lease, "_TERM", 0.3)
    monkeypatch.setattr(lease, "_CLOCK_ERROR", -10)
    real, commit = RemoteCommitter._store, RemoteCommitter.commit_job
    for step in range(100):
        place, stopping = Place(place.store), Stopping(real, step, stays_down)
        output = place.output(overwrite=bool(old))
        if old:
            output.write(job.records() if old == "same" else [("old", 1)])

        def stopped_commit(committer, stopping=stopping):
            patch.setattr(RemoteCommitter, "_store", property(stopping.wrap))
            commit(committer)

        with monkeypatch.context() as patch, suppress(ConnectionError):
            patch.setattr(RemoteCommitter, "commit_job", stopped_commit)
            output.write(job.records(), resume=True, workers=1)
        if stopping.left >= 0:
            return assert_finished(place)
        job.ran()
        shown = {name: place.get(name) for name in place.visible()}
        if "out/_SUCCESS" in shown and shown != whole():
            assert shown == {"out/_SUCCESS": b"", "out/part-r-00000": b"old\t1\n"}
        if shown != whole() or old:
            output.write(job.records(), resume=True, workers=1)
            assert shown == whole() or old == "same" or job.ran() == []
            assert_finished(place)
    pytest.fail("the commit never ended")


@on("s3")
def test_uploads_that_the_store_dropped_are_made_again(place, job):
    place.output().write([("old", 1)])
    job.stop(output := place.output(overwrite=True))
    started = [place.url(name) for name in place.names() if "/started/" in name]
    output.get_output_committer()._store.settle(started, publish=False)
    output.write(job.records(), resume=True, workers=1)
    assert job.ran() == [0, 1, 2, 3]
    assert_finished(place)


@on("local", "hdfs", "s3")
def test_two_live_jobs_never_share_a_folder(place, job, monkeypatch):
    monkeypatch.setattr(lease, "_PATIENCE", 0)
    committer, second = type(place.output().get_output_committer()), []
    commit_task = committer.commit_task

    def start_another(self, task, attempt):
        commit_task(self, task, attempt)
        if task == 1:
            try:
                second.append(place.output().write(job.records(), resume=True, workers=1))
            except FileExistsError as error:
                second.append(error.strerror)

    monkeypatch.setattr(committer, "commit_task", start_another)
    if place.root.startswith("hdfs"):
        with pytest.raises(FileExistsError, match="another job"):
            place.output().write(job.records(), resume=True, workers=1)
        assert second == [None]
    else:
        place.output().write(job.records(), resume=True, workers=1)
        assert "still running" in second[0]
    assert_finished(place)


def test_parquet_remembers_the_schema_of_kept_tasks(job, out):
    records = job.records(lambda n: {"n": n if n < 2 else str(n)})
    job.stop(mr.ParquetOutputFormat(out), records)
    with pytest.raises(ValueError, match="one task has the fields"):
        mr.ParquetOutputFormat(out).write(records, resume=True, workers=1)


def test_what_only_kept_tasks_saw_still_counts(job, out):
    records = job.records(lambda n: {"n": n, "day": 1} if n == 0 else {"n": n})
    output = mr.ParquetOutputFormat(out, partition_by="day")
    job.stop(output, records)
    output.write(records, resume=True, workers=1)
    assert sorted(os.listdir(out)) == ["_SUCCESS", "day=1", "day=__HIVE_DEFAULT_PARTITION__"]


def test_a_killed_worker_keeps_the_others_tasks(job, out):
    (job.folder / "fail-3").write_text("kill")
    with pytest.raises(RuntimeError, match="memory"):
        mr.TextOutputFormat(out).write(job.records(), resume=True, workers=2)
    kept = {int(task.name) for task in out.parent.glob(".*/committed/*")}
    (job.folder / "fail-3").unlink()
    job.ran()
    mr.TextOutputFormat(out).write(job.records(), resume=True, workers=2)
    assert kept
    assert set(job.ran()) == set(range(TASKS)) - kept
    assert files(out.parent) == whole()


@pytest.mark.parametrize("name", ["spark", "dask_client"])
def test_an_engine_resumes_and_is_resumed(request, job, out, name):
    engine, output = request.getfixturevalue(name), mr.TextOutputFormat(out)
    job.stop(output, at=1)
    job.stop(output, at=3, engine=engine)
    kept = {int(task.name) for task in out.parent.glob(".*/committed/*")}
    output.write(job.records(), resume=True, engine=engine)
    assert not kept & set(job.ran())
    assert 0 in kept
    assert files(out.parent) == whole()


def test_what_cannot_be_resumed_raises(job, out, tmp_path):
    class Mine(LocalCommitter):
        pass

    class WithMine(mr.TextOutputFormat):
        def get_output_committer(self):
            return Mine(self.path, self._job_id, overwrite=False, storage_options={})

    with closing(sqlite3.connect(tmp_path / "db")) as database:
        database.execute("CREATE TABLE t (a INTEGER PRIMARY KEY, b)")
    url, text = f"sqlite:///{tmp_path}/db", mr.TextOutputFormat(out)
    for output in (WithMine(out), mr.DBOutputFormat(url, table="t")):
        with pytest.raises(TypeError, match="committer"):
            output.write(job.records(), resume=True)
    with pytest.raises(TypeError, match="needs a format"):
        text.write([(1, 2)], resume=True)
    with pytest.raises(ValueError, match="table's rows"):
        text.write(mr.DBInputFormat(url, table="t").map(str), resume=True)
    if hasattr(os, "mkfifo"):
        os.mkfifo(tmp_path / "pipe")
        with pytest.raises(ValueError, match="pipe"):
            text.write(mr.TextInputFormat(tmp_path / "pipe"), resume=True)
    assert os.listdir(out.parent) == []


def test_a_job_that_shuffles_writes_only_the_rest(job, out, tmp_path):
    pairs = mr.TextInputFormat(job.folder / "in").values().map(lambda line: (line, 1))
    folder = job.folder

    def work(pair):
        if (folder / f"fail-{pair[0]}").exists():
            raise ZeroDivisionError
        (folder / f"ran-{pair[0]}").touch()
        return pair

    records = pairs.reduce_by_key(max).sort_by_key().map(work)
    mr.TextOutputFormat(tmp_path / "whole").write(records, workers=1)
    job.stop(mr.TextOutputFormat(out), records)
    mr.TextOutputFormat(out).write(records, resume=True, workers=2)
    assert job.ran() == [2, 3]
    assert files(out) == files(tmp_path / "whole")
