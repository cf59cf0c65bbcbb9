"""Stops a job with `resume=True` at each of its steps in turn, then runs it again.

    python stopped_job.py FOLDER kill|interrupt new|overwrite|two-renames

A step is any call that Python audits. This is a program so that it can fork with no threads.
"""

import itertools
import os
import signal
import sys
from pathlib import Path

import mrformats as mr
from mrformats.output import local

OLD = {"_SUCCESS": b"", "old": b"old"}
ran = set()


def row(line):
    ran.add(int(line))
    return {"kind": "k", "line": line}


def write(out, overwrite):
    lines = mr.TextInputFormat(Path(sys.argv[1], "in"), threads=1).values()
    output = mr.JsonOutputFormat(out, overwrite=overwrite, partition_by="kind", threads=1)
    output.write(lines.map(row), resume=True, workers=1)


def files(out):
    return {str(it.relative_to(out)): it.read_bytes() for it in out.rglob("*") if it.is_file()}


def in_child(function, *arguments):
    if not (child := os.fork()):
        try:
            os._exit(function(*arguments))
        except Exception:
            sys.excepthook(*sys.exc_info())
        finally:
            os._exit(1)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def stop(out, fault, step):
    steps, overwrite = itertools.count(), out.exists()

    def hook(event, arguments):
        if (event == "open" or event.startswith("os.")) and next(steps) == step:
            if fault == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            raise KeyboardInterrupt

    sys.addaudithook(hook)
    write(out, overwrite)
    return int(next(steps) > step)


def rerun(out, overwrite, expected):
    """Gives how many tasks had been kept."""
    found = files(out)
    assert found in (expected, OLD if overwrite else {}) or list(out.parent.glob(".*/displaced"))
    kept = {int(it.name) for it in out.parent.glob(".*/committ*/*")}
    try:
        write(out, overwrite)
    except FileExistsError:
        assert found == expected
    assert found == expected or ran == {0, 1, 2} - kept, (ran, kept)
    assert files(out) == expected
    assert os.listdir(out.parent) == ["out"]
    return 10 + (3 if found == expected else len(kept))


def main(folder, fault, mode):
    Path(folder, "in").mkdir()
    for number in range(3):
        Path(folder, "in", str(number)).write_text(str(number))
    write(Path(folder, "whole"), False)
    expected, kept = files(Path(folder, "whole")), []
    ran.clear()
    if mode == "two-renames":
        local.exchange_folders = lambda *_: False
    for step in itertools.count():
        out = Path(folder, str(step), "out")
        out.parent.mkdir()
        if mode != "new":
            out.mkdir()
            for name, data in OLD.items():
                (out / name).write_bytes(data)
        if in_child(stop, out, fault, step) == 0:
            return print(*kept)
        kept.append(in_child(rerun, out, mode != "new", expected) - 10)
        assert kept[-1] >= 0, step


if __name__ == "__main__":
    main(*sys.argv[1:])
