"""The hidden file that an index is built in, when its build is killed."""

import gzip
import subprocess
import sys
import threading

import pytest

import mrformats as mr
from places import lines, on, text

BUILD = """
import sys, mrformats as mr
_, url, method, path = sys.argv
getattr(mr.TextInputFormat(url), method)(path)
"""


@on("http")
@pytest.mark.parametrize("killed", ["index", "splittable"])
@pytest.mark.parametrize("later", ["index", "splittable"])
def test_the_next_build_clears_only_dead_drafts(place, proxy, tmp_path, killed, later):
    data = gzip.compress(text(lines(1000)))
    place.put("a.gz", data)
    (tmp_path / "a.gz").write_bytes(data)
    build, folder = getattr(mr.TextInputFormat(tmp_path / "a.gz"), later), tmp_path / "indexes"
    build(folder / ".mrformats-index1")
    (folder / ".mrformats-mine.draft").write_text("a note that is longer than a header")
    users = set(folder.iterdir())
    stalled, released = threading.Event(), threading.Event()

    def stall_once_there_is_a_draft(request):
        if set(folder.iterdir()) - users:
            stalled.set()
            released.wait(60)

    proxy.fault = stall_once_there_is_a_draft
    command = [sys.executable, "-c", BUILD, place.url("a.gz"), killed, folder / "killed"]
    with subprocess.Popen(command) as child:
        try:
            assert stalled.wait(60)
            (draft,) = set(folder.iterdir()) - users
            build(folder / "one")
            assert draft.exists()
        finally:
            child.kill()
            released.set()
    build(folder / "two")
    assert set(folder.iterdir()) == users | {folder / "one", folder / "two"}
