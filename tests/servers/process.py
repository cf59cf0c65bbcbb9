"""Starts a server, waits until it answers, and stops it."""

import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from needs import lacking, skip_if_quick

from .install import Unavailable


@contextmanager
def skip_if_unavailable():
    """Goes around the start of a server, which `needs` may turn into a skip or a failure."""
    skip_if_quick("a server")
    try:
        yield
    except Unavailable as reason:
        lacking(str(reason))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def listening(port):
    """A `ready` test for `running`: something accepts connections on this loopback port."""

    def ready():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    return ready


@contextmanager
def running(command, folder, *, ready, timeout=180, **options):
    """Runs `command` in `folder` from when `ready()` is true until the block ends.

    `options` go to `subprocess.Popen`. The server and its children are killed, not asked to stop:
    their data is thrown away.
    """
    command = [str(part) for part in command]
    log = Path(folder) / f"{Path(command[0]).name}.log"
    with open(log, "ab") as output:
        server = subprocess.Popen(
            command, cwd=folder, stdout=output, stderr=output, start_new_session=True, **options
        )
    try:
        deadline = time.monotonic() + timeout
        while not ready():
            if server.poll() is not None or time.monotonic() > deadline:
                said = log.read_text(errors="replace")[-4000:]
                raise RuntimeError(f"{command[0]} did not start:\n{said}")
            time.sleep(0.1)
        yield server
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()
