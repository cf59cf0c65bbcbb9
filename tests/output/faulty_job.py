"""Runs a two-task job that meets a fault at each of its steps in turn, each time in a new process.

    python faulty_job.py FOLDER kill|full new|overwrite|two-renames

A step is any call that Python audits (open, mkdir, rename, remove, ...), or a record. The state
that step N left is in FOLDER/N. This is a program so that it can fork with no threads running.
"""

import errno
import itertools
import os
import signal
import sys
from pathlib import Path

import mrformats as mr
from mrformats.output import local
from mrformats.output.base import run_task, running_job


def records(task):
    yield task, "new"
    sys.audit("os.record")
    yield task, "newer"


def run(out, fault, step):
    steps = itertools.count()

    def hook(event, arguments):
        if (event == "open" or event.startswith("os.")) and next(steps) == step:
            if fault == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    output = mr.TextOutputFormat(out, overwrite=out.exists())
    sys.addaudithook(hook)
    with running_job(output) as job:
        for task in range(2):
            run_task(job, task, [records(task)])
    return next(steps) <= step


def main(folder, fault, mode):
    mr.TextOutputFormat(Path(folder, "warm")).write([])  # so that imports are not steps
    if mode == "two-renames":
        local.exchange_folders = lambda *_: False
    for step in itertools.count():
        out = Path(folder, str(step), "out")
        out.parent.mkdir()
        if mode != "new":
            out.mkdir()
            (out / "_SUCCESS").touch()
            (out / "old").write_text("old")
        if not (child := os.fork()):
            try:
                os._exit(0 if run(out, fault, step) else 1)
            finally:
                os._exit(1)
        if os.waitpid(child, 0)[1] == 0:
            return print(step)


if __name__ == "__main__":
    main(*sys.argv[1:])
