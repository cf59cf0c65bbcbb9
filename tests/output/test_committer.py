"""Output appears whole or not at all, whatever happens to the processes that write it."""

import errno
import multiprocessing
import os
import signal
import stat
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

import mrformats as mr
from engine_support import files, text_parts

OLD = {"_SUCCESS": b"", "old": b"old"}


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def old(out):
    out.mkdir()
    for name, data in OLD.items():
        (out / name).write_bytes(data)


@pytest.fixture(scope="module")
def pool():
    with ProcessPoolExecutor(3, multiprocessing.get_context("spawn")) as processes:
        yield processes


def started(out, **options):
    output = mr.TextOutputFormat(out, **options)
    output.check_output_specs()
    output.get_output_committer().setup_job()
    return output, output.get_output_committer()


def attempt(output, task, number, commit=True):
    with output.get_record_writer(task, number) as writer:
        writer.write(task, number)
    if commit:
        output.get_output_committer().commit_task(task, number)


def python(code, *arguments, **options):
    code = f"import os, signal, sys, mrformats as mr\n{code}"
    return subprocess.Popen([sys.executable, "-c", code, *map(str, arguments)], **options)


@pytest.mark.parametrize("make", [Path.mkdir, Path.touch])
def test_existing_output_is_refused_before_any_record_is_read(out, make):
    make(out)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        mr.TextOutputFormat(out).write(1 / 0 for _ in "x")


def test_overwrite_replaces_an_empty_folder_or_an_output(out):
    out.mkdir()
    output = mr.TextOutputFormat(out, overwrite=True)
    output.write([(1, 1)])
    (out / ".part-r-00000.crc").touch()
    output.write([(2, 2)])
    assert files(out.parent) == {"out/_SUCCESS": b"", "out/part-r-00000": b"2\t2\n"}


@pytest.mark.parametrize("name", ["out", "out/thesis.tex", "out/.hidden"])
def test_overwrite_spares_anything_else_even_if_it_came_late(out, name):
    def records():
        (out.parent / name).parent.mkdir(exist_ok=True)
        (out.parent / name).write_text("mine")
        yield 1, 2

    for _ in range(2):
        with pytest.raises(FileExistsError):
            mr.TextOutputFormat(out, overwrite=True).write(records())
        assert files(out.parent) == {name: b"mine"}


def test_an_overwrite_that_fails_half_way_leaves_the_old_output(out, old):
    def records():
        yield from [("x" * 1000, 1)] * 3000
        assert files(out) == OLD
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        mr.TextOutputFormat(out, overwrite=True).write(records())
    assert (files(out), os.listdir(out.parent)) == (OLD, ["out"])


def test_a_job_can_replace_its_own_input(out):
    mr.TextOutputFormat(out).write([("a", "b")])
    swapped = ((value, key) for key, value in mr.KeyValueTextInputFormat(out))
    mr.TextOutputFormat(out, overwrite=True).write(swapped)
    assert files(out) == text_parts([[("b", "a")]])


def test_a_link_stays_a_link_and_a_private_folder_private(out, old):
    out.chmod(0o700)
    link = out.with_name("link")
    link.symlink_to(out)
    mr.TextOutputFormat(link, overwrite=True).write([(1, 2)])
    assert link.is_symlink() and files(out) == text_parts([[(1, 2)]])
    assert stat.S_IMODE(out.stat().st_mode) == 0o700


def test_the_longest_name_works(tmp_path):
    mr.TextOutputFormat(tmp_path / ("中" * 85)).write([])
    assert os.listdir(tmp_path) == ["中" * 85]


def test_the_first_committed_attempt_is_published_from_any_process(out, pool):
    output, committer = started(out)
    for task, number, commit in [(0, 0, False), (0, 2, True), (0, 1, True), (123456, 0, True)]:
        pool.submit(attempt, output, task, number, commit).result()
    committer.commit_task(0, 0)
    committer.commit_task(0, 2)
    committer.abort_task(0, 2)
    attempt(output, 1, 0, commit=False)
    assert not out.exists()
    pool.submit(committer.commit_job).result()
    assert files(out) == {
        "_SUCCESS": b"",
        "part-r-00000": b"0\t2\n",
        "part-r-123456": b"123456\t0\n",
    }
    assert os.listdir(out.parent) == ["out"]


def test_racing_attempts_publish_one_each(out, pool):
    output, committer = started(out)
    for future in [pool.submit(attempt, output, t, n) for t in range(20) for n in range(3)]:
        future.result()
    committer.commit_job()
    parts = list(files(out).values())[1:]
    assert len(parts) == 20
    assert all(part in [b"%d\t%d\n" % (t, n) for n in range(3)] for t, part in enumerate(parts))


def test_two_writers_of_one_attempt_never_mix(out):
    output, committer = started(out)
    writers = {name: output.get_record_writer(0) for name in "ab"}
    for _ in range(2000):
        for name, writer in writers.items():
            writer.write(name * 1000, None)
    for writer in writers.values():
        writer.close()
    committer.commit_task(0)
    committer.commit_job()
    assert files(out)["part-r-00000"] == (b"b" * 1000 + b"\n") * 2000


def test_only_a_closed_attempt_commits(out):
    output, committer = started(out)
    writer = output.get_record_writer(0)
    writer.write(1, 2)
    with pytest.raises(RuntimeError, match="no closed record writer"):
        committer.commit_task(0)
    committer.abort_task(0)
    with pytest.raises(RuntimeError, match="aborted"):
        writer.close()
    with pytest.raises(RuntimeError, match="no closed record writer"):
        committer.commit_task(0)
    with pytest.raises(ValueError, match="closed"):
        writer.write(1, 2)
    committer.abort_job()


@pytest.mark.parametrize("end", ["commit_job", "abort_job"])
def test_nothing_changes_once_a_job_has_ended(out, end):
    output, committer = started(out)
    attempt(output, 0, 0)
    straggler = output.get_record_writer(1)
    getattr(committer, end)()
    before = files(out.parent)
    assert bool(before) == (end == "commit_job")
    for late in (straggler.close, committer.commit_job, lambda: attempt(output, 2, 0)):
        with pytest.raises(RuntimeError, match="not running"):
            late()
    committer.abort_job()
    assert files(out.parent) == before
    assert os.listdir(out.parent) == (["out"] if before else [])


def test_of_two_live_jobs_the_first_to_commit_wins(out):
    (slow, slow_committer), (quick, quick_committer) = started(out), started(out)
    attempt(slow, 0, 1)
    attempt(quick, 0, 2)
    quick_committer.commit_job()
    with pytest.raises(FileExistsError):
        slow_committer.commit_job()
    assert files(out.parent) == {"out/_SUCCESS": b"", "out/part-r-00000": b"0\t2\n"}


@pytest.mark.parametrize("overwrite", [False, True])
def test_racing_processes_leave_one_whole_output(tmp_path, pool, overwrite):
    for number in range(15):
        output = mr.TextOutputFormat(tmp_path / str(number) / "out", overwrite=overwrite)
        jobs = [pool.submit(output.write, [(job, "x")] * 100) for job in range(3)]
        assert all(isinstance(job.exception(), FileExistsError | None) for job in jobs)
        winners = [n for n, job in enumerate(jobs) if not job.exception()]
        assert overwrite or len(winners) == 1
        assert files(output.path) in [text_parts([[(n, "x")] * 100]) for n in winners]
        assert os.listdir(tmp_path / str(number)) == ["out"]


def test_a_dead_jobs_orphan_does_not_keep_its_leftovers(out):
    code = """
mr.TextOutputFormat(sys.argv[1]).get_output_committer().setup_job()
if os.fork():
    os.kill(os.getpid(), signal.SIGKILL)
print(flush=True)
sys.stdin.read()
"""
    with python(code, out, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as driver:
        driver.stdout.readline()
        assert driver.wait() == -signal.SIGKILL
        assert len(os.listdir(out.parent)) == 1
        mr.TextOutputFormat(out).write([])
        assert os.listdir(out.parent) == ["out"]


@pytest.mark.parametrize("mode", ["new", "overwrite", "two-renames"])
@pytest.mark.parametrize("fault", ["kill", "full"])
def test_a_fault_at_any_step_leaves_old_or_new_and_a_rerun_clears_up(tmp_path, fault, mode):
    script = Path(__file__).with_name("faulty_job.py")
    steps = int(subprocess.check_output([sys.executable, script, tmp_path, fault, mode]))
    before = {} if mode == "new" else OLD
    after = text_parts([[(task, "new"), (task, "newer")] for task in range(2)])
    seen = []
    for step in range(steps):
        out = tmp_path / str(step) / "out"
        if (fault, mode) == ("kill", "two-renames") and not out.exists():
            seen.append("displaced")
            with pytest.raises(FileExistsError):
                mr.TextOutputFormat(out).write([])
        seen.append(files(out))
        assert seen[-1] in (before, after)
        mr.TextOutputFormat(out, overwrite=out.exists()).write([(1, 2)])
        assert files(out) == text_parts([[(1, 2)]])
        assert os.listdir(out.parent) == ["out"]
    assert before in seen and after in seen
    assert ("displaced" in seen) == ((fault, mode) == ("kill", "two-renames"))


@pytest.mark.parametrize("compression", ["", "gzip", "deflate"])
def test_a_disk_that_takes_no_more_fails_the_job_for_good(out, old, compression):
    code = """
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
output = mr.TextOutputFormat(sys.argv[1], overwrite=True, compression=sys.argv[2] or None)
committer = output.get_output_committer()
committer.setup_job()
writer = output.get_record_writer(0)
try:
    while True:
        writer.write(os.urandom(5000).hex(), None)
except OSError as error:
    print(error.errno, os.path.basename(error.filename)[:12])
for step in (writer.close, lambda: committer.commit_task(0)):
    try:
        step()
    except Exception as error:
        print(type(error).__name__)
committer.abort_job()
"""
    said = python(code, out, compression, stdout=subprocess.PIPE, text=True).communicate()[0]
    assert said.split() == [str(errno.EFBIG), "part-r-00000", "ValueError", "RuntimeError"]
    assert (files(out), os.listdir(out.parent)) == (OLD, ["out"])


def test_a_check_leaves_a_job_whose_steps_run_in_short_lived_processes(out):
    output = mr.TextOutputFormat(out)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        process.submit(output.get_output_committer().setup_job).result()
    attempt(output, 0, 0)
    mr.TextOutputFormat(out).check_output_specs()
    output.get_output_committer().commit_job()
    assert files(out) == text_parts([[(0, 0)]])
