"""Hundreds of readers at once, as in a join, stay within few files, threads and sockets."""

import bz2
import gzip
import sys
import threading

import pytest

import mrformats as mr
from servers import web

from . import model, numbered_lines, run_python, until_error, write

pytestmark = pytest.mark.timeout(180)
linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
PART = b"".join(b"%06d\t%0193d\n" % (key, key) for key in range(1000))
JOIN = """
import resource
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
side = mr.KeyValueTextInputFormat(sys.argv[1:])
rows = threads = 0
for key, value in mr.CompositeInputFormat("override", side, side):
    assert int(key) == int(value) == rows // 200
    rows += 1
    if rows % 5000 == 1:
        threads = max(threads, len(os.listdir("/proc/self/task")))
print(rows, threads < 100 + min(os.cpu_count(), 64))
"""


@linux
@pytest.mark.parametrize("extension", ["", ".gz"])
def test_a_join_has_more_parts_than_files_may_be_open(tmp_path, extension):
    stored = gzip.compress(PART) if extension else PART
    paths = [write(tmp_path / f"{number}{extension}", stored) for number in range(200)]
    assert run_python(JOIN, *paths) == "200000 True"


@linux
def test_a_remote_join_shares_its_threads_and_sockets():
    with web.serving(web.Files()) as server:
        for number in range(200):
            server.put(str(number), PART)
        assert run_python(JOIN, *(f"{server.root}/{n}" for n in range(200))) == "200000 True"


def test_a_silent_server_does_not_hold_up_another():
    data, released = numbered_lines(300_000), threading.Event()
    with web.serving(web.Files()) as server, web.serving(web.Proxy(server.port)) as slow:

        def stall(request):
            if not request.headers.get("Range", "bytes=0-").startswith("bytes=0-"):
                released.wait(120)

        server.put("a", data)
        slow.fault = stall
        try:
            stuck = [iter(mr.TextInputFormat(f"{slow.root}/a")) for _ in range(6)]
            assert [next(reader) for reader in stuck] == [(0, "line 0")] * 6
            assert mr.TextInputFormat(f"{server.root}/a").count() == 300_000
        finally:
            released.set()
        assert sum(1 for _ in stuck[0]) == 299_999


@pytest.mark.parametrize(
    ("name", "compress"),
    [("a", bytes), ("a.gz", gzip.compress), ("a.bz2", lambda data: bz2.compress(data, 1))],
)
def test_readers_that_take_turns_lose_nothing_and_can_resume(tmp_path, name, compress):
    data = numbered_lines(15_000)
    path = write(tmp_path / name, compress(data[:70_000]) + compress(data[70_000:]))
    fmt, expected = mr.TextInputFormat(path, encoding=None, threads=8), model(data)
    readers = [iter(fmt) for _ in range(150)]
    for start in range(0, 12_000, 3000):
        for reader in readers:
            assert next(reader.batches(3000)).values[-1] == expected[start + 2999][1]
    state = readers[-1].state_dict()
    assert list(readers[-1]) == expected[12_000:]
    readers.clear()
    resumed = iter(fmt)
    resumed.load_state_dict(state)
    assert list(resumed) == expected[12_000:]


@pytest.fixture
def crowded(tmp_path):
    """The path and the reader of a file that was opened after more than are kept open."""
    data = numbered_lines(100_000)
    others = [iter(mr.TextInputFormat(write(tmp_path / "a", data), threads=1))]
    others += [iter(mr.TextInputFormat(tmp_path / "a", threads=1)) for _ in range(150)]
    reader = iter(mr.TextInputFormat(write(tmp_path / "b", data), threads=1))
    assert {next(one) for one in [*others, reader]} == {(0, "line 0")}
    yield tmp_path / "b", reader
    for other in others:
        other.close()


def test_a_file_that_is_opened_again_may_have_grown(crowded):
    path, reader = crowded
    with path.open("ab") as file:
        file.write(b"late\n")
    assert sum(1 for _ in reader) == 99_999


@pytest.mark.parametrize("change", ["replaced", "deleted", "rewritten"])
def test_a_file_that_is_opened_again_is_never_another(crowded, change):
    path, reader = crowded
    other = path.read_bytes().upper() + b"MORE\n"
    if change == "replaced":
        write(path.with_name("next"), other).replace(path)
    elif change == "deleted":
        path.unlink()
    else:
        path.write_bytes(other)
    records, error = until_error(reader)
    assert isinstance(error, mr.InputChangedError) and error.path == str(path)
    assert [line for _, line in records] == [f"line {n + 1}" for n in range(len(records))]
