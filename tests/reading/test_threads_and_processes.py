"""Nothing crashes, hangs or leaks when readers are shared, abandoned, forked or interrupted."""

import gzip
import os
import signal
import subprocess
import sys
import sysconfig
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import mrformats as mr

from . import model, numbered_lines, python_command, run_python, sparse, write

pytestmark = pytest.mark.timeout(180)
posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")
LINES = 300_000


@pytest.fixture(scope="module")
def data():
    return numbered_lines(LINES)


@pytest.fixture(scope="module", params=["a", "a.gz"])
def path(request, tmp_path_factory, data):
    stored = gzip.compress(data, 1) if request.param == "a.gz" else data
    return write(tmp_path_factory.mktemp("shared") / request.param, stored)


def test_threads_share_a_format(path, data):
    fmt, expected = mr.TextInputFormat(path, encoding=None), model(data)
    with ThreadPoolExecutor(6) as pool:
        counts = [pool.submit(fmt.count) for _ in range(6)]
        assert all(pool.map(lambda _: fmt.collect() == expected, range(6)))
    assert [count.result() for count in counts] == [LINES] * 6


def test_threads_share_a_reader_and_each_record_goes_to_one(path, data):
    reader = iter(mr.TextInputFormat(path, encoding=None, _buffer_size=4096))
    with ThreadPoolExecutor(4) as pool:
        shares = list(pool.map(list, [reader] * 4))
    assert sorted(record for share in shares for record in share) == model(data)


def test_one_thread_closes_a_reader_that_another_is_using(path):
    with ThreadPoolExecutor(1) as pool:
        for _ in range(10):
            reader = iter(mr.TextInputFormat([path] * 1000))
            reading = pool.submit(sum, (1 for _ in reader))
            time.sleep(0.005)
            reader.close()
            assert isinstance(reading.exception(), ValueError)


def test_idle_readers_do_not_starve_a_busy_one(path):
    fmt = mr.TextInputFormat([path] * 4)
    idle = [iter(fmt) for _ in range(24)]
    assert all(next(reader) == (0, "line 0") for reader in idle)
    assert fmt.count() == 4 * LINES
    assert all(next(reader) == (7, "line 1") for reader in idle)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_abandoned_readers_leave_no_files_threads_or_memory_behind(path):
    code = """
    import time
    def held():
        pages = int(open("/proc/self/statm").read().split()[1])
        return len(os.listdir("/proc/self/fd")), len(os.listdir("/proc/self/task")), pages >> 8
    def abandon(count):
        for _ in range(count):
            reader = iter(mr.TextInputFormat([sys.argv[1]] * 3, threads=2))
            for _ in zip(range(30_000), reader): pass
    abandon(20)
    before = held()
    abandon(150)
    for _ in range(100):
        growth = [now - then for now, then in zip(held(), before)]
        if growth[0] <= 0 and growth[1] <= 2 and growth[2] < 64:
            break
        time.sleep(0.1)
    else:
        print(growth)
    """
    assert run_python(code, path) == ""


def test_more_files_than_may_be_open_at_once(tmp_path):
    pytest.importorskip("resource")
    for number in range(2000):
        write(tmp_path / str(number), b"a b\n")
    code = """
    import resource
    resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
    fmt = mr.CombineTextInputFormat(sys.argv[1], threads=4)
    print(len(fmt.collect()), fmt.count(), mr.word_count(fmt)["a"])
    """
    assert run_python(code, tmp_path) == "2000 2000 2000"


@pytest.mark.parametrize(
    "work",
    [
        "reader = iter(fmt); next(reader)",
        "batches = fmt.batches(); next(batches)",
        "background(fmt.count)",
        "background(lambda: sum(1 for _ in fmt))",
        "reader = iter(mr.TextInputFormat([sys.argv[1]] * 9, encoding='gbk')); next(reader)",
    ],
)
def test_the_interpreter_exits_in_mid_read(path, work):
    code = f"""
    import threading, time
    def background(work):
        threading.Thread(target=work, daemon=True).start()
        time.sleep(0.05)
    fmt = mr.TextInputFormat([sys.argv[1]] * 20_000)
    {work}
    print("leaving")
    """
    for _ in range(3):
        assert run_python(code, path) == "leaving"


@posix
def test_a_forked_child_reads_afresh_while_the_parent_reads_on(path):
    code = """
    import threading, warnings
    warnings.simplefilter("ignore", DeprecationWarning)
    fmt = mr.TextInputFormat([sys.argv[1]] * 2)
    reader, total = iter(fmt), fmt.count()
    threading.Thread(target=mr.TextInputFormat([sys.argv[1]] * 20_000).count, daemon=True).start()
    for _ in range(10):
        next(reader)
        if (child := os.fork()) == 0:
            del reader
            os._exit(0 if fmt.count() == total == sum(map(len, fmt.batches())) else 1)
        assert os.waitpid(child, 0)[1] == 0
    print(10 + sum(1 for _ in reader))
    """
    assert run_python(code, path) == str(2 * LINES)


@posix
def test_a_reader_carried_over_a_fork_finishes_or_raises(path):
    code = f"""
    import warnings
    warnings.simplefilter("ignore", DeprecationWarning)
    reader = iter(mr.TextInputFormat([sys.argv[1]] * 4))
    for _ in zip(range(100_000), reader): pass
    if (child := os.fork()) == 0:
        try:
            assert sum(1 for _ in reader) == {4 * LINES - 100_000}
        except (RuntimeError, ValueError) as error:
            assert "fork" in str(error)
        reader.close()
        sys.exit()
    print(os.waitpid(child, 0)[1], sum(1 for _ in reader))
    """
    assert run_python(code, path) == f"0 {4 * LINES - 100_000}"


@posix
@pytest.mark.parametrize(
    "call",
    [
        "mr.TextInputFormat(many).count()",
        "mr.TextInputFormat(many, threads=1).count()",
        "mr.word_count(many)",
        "collections.deque(mr.TextInputFormat(many), 0)",
        "mr.NLineInputFormat(many, lines_per_split=10**9).get_splits()",
        "mr.TextInputFormat(endless, max_record_size=9, on_bad_record='skip').collect()",
        "mr.TextInputFormat('-').collect()",
        "next(behind_another_thread(iter(mr.TextInputFormat('-'))))",
    ],
)
def test_ctrl_c_interrupts_a_call_that_would_take_minutes(tmp_path, data, call):
    code = f"""
    import collections, signal, threading, time, warnings
    def behind_another_thread(reader):
        threading.Thread(target=list, args=[reader], daemon=True).start()
        time.sleep(0.1)
        return reader
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGINT, signal.default_int_handler)
    many, endless = [sys.argv[1]] * 20_000, sys.argv[2]
    try:
        print("started", flush=True)
        {call}
    except KeyboardInterrupt:
        print("interrupted", mr.TextInputFormat(many[0]).count())
    """
    files = write(tmp_path / "a", data * 16), sparse(tmp_path / "endless", 1 << 42)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(python_command(code, *files), text=True, **pipes) as child:
        try:
            assert child.stdout.readline() == "started\n"
            time.sleep(0.4)
            child.send_signal(signal.SIGINT)
            assert child.wait(20) == 0
            assert child.stdout.read() == f"interrupted {16 * LINES}\n"
        finally:
            child.kill()


def test_the_interpreter_exits_while_workers_decode_in_python(tmp_path):
    path = write(tmp_path / "a", b"caf\xe9 hello world\n" * 300_000)
    code = "print(mr.TextInputFormat(sys.argv[1], errors='backslashreplace').first()[0])"
    assert [run_python(code, path) for _ in range(12)] == ["0"] * 12


def test_arrow_streams_work_after_a_sub_interpreter_has_existed(path):
    pytest.importorskip("pyarrow")
    code = """
    import pyarrow as pa
    from concurrent import interpreters
    interpreters.create().close()
    print(pa.table(mr.TextInputFormat(sys.argv[1])).num_rows)
    """
    assert run_python(code, path) == str(LINES)


def test_the_import_refuses_to_run_without_the_gil():
    # Other builds cannot turn the GIL off, so they pretend.
    pretend = "import sys; sys._is_gil_enabled = lambda: False; "
    is_free_threaded = sysconfig.get_config_var("Py_GIL_DISABLED")
    start = ["-X", "gil=0", "-c", ""] if is_free_threaded else ["-c", pretend]
    command = [sys.executable, *start[:-1], start[-1] + "import mrformats"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1 and "ImportError: mrformats needs the GIL" in done.stderr
