"""Cells, and how they are measured."""

import gc
import importlib.util
import itertools
import math
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

lazy import psutil

from .data import MiB
from .report import Bound, NotRun, Race

CELLS = {}
_TOO_SLOW_TO_REPEAT = 3.0  # seconds
_SHORTEST_SAMPLE = 0.02  # seconds; quicker calls are timed in a loop

# On Linux ru_maxrss starts at the parent's peak, whereas VmHWM is the child's own.
_PRINT_PEAK = """
import resource as _resource, sys as _sys
if _sys.platform == "linux":
    print(int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024)
else:
    print(_resource.getrusage(_resource.RUSAGE_SELF).ru_maxrss)
"""


class Skip(Exception):
    """Raised by a cell that cannot run on this machine."""


class SelfTimed(NamedTuple):
    """Returned by a contestant that keeps its own clock, as one inside a JVM does."""

    seconds: float
    result: Any


@dataclass
class Peer:
    name: str
    call: Callable[[], Any]
    at_least: float | None = 1.0  # how many times faster we must be; None only reports
    digest: Callable[[Any], Any] | None = None  # in place of the race's, for this peer's result
    needs: tuple[str, ...] = ()  # modules without which the race goes on without this peer


def need(*modules):
    """Skip the cell unless these are installed. Some peers have no build for the newest Python."""
    if missing := [name for name in modules if importlib.util.find_spec(name) is None]:
        raise Skip(f"not installed: {', '.join(missing)}")


def cell(name, /, **axes):
    """Register `function(run, **point)` for each combination of the axes' values."""

    def register(function):
        suite = Path(function.__code__.co_filename).stem
        for values in itertools.product(*axes.values()):
            point = dict(zip(axes, values, strict=True))
            CELLS[f"{suite}/{name.format(**point)}"] = partial(function, **point)
        return function

    return register


def last(pairs):
    """Loop over pairs as a user would, and give the final one."""
    key = value = None
    for key, value in pairs:  # noqa: B007
        pass
    return key, value


class Run:
    """A cell's view of the run. `tmp` is an empty folder; `scale` is 1, less with --quick."""

    def __init__(self, name, scale, rounds, tmp, suite_stack, suite_values):
        self.name, self.scale, self.rounds, self.tmp = name, scale, rounds, tmp
        self.rows = []
        self.stack = ExitStack()
        self._suite_stack, self._suite_values = suite_stack, suite_values

    def scaled(self, amount):
        """A default size or count, as --quick and --large change it."""
        return max(1, int(amount * self.scale))

    def enter(self, context):
        """Enter a context manager until this cell ends."""
        return self.stack.enter_context(context)

    def shared(self, make_context):
        """Enter `make_context()` once for all of this suite's cells, such as a server."""
        if make_context not in self._suite_values:
            self._suite_values[make_context] = self._suite_stack.enter_context(make_context())
        return self._suite_values[make_context]

    def race(self, ours, *peers, size=None, digest=None, before=None, rounds=None, chart=True):
        """Time `ours()` and each peer in turn, round after round, and keep each one's best.

        Every call must return the same result, after `digest(result)` if that is given. Neither
        `digest` nor `before()`, which precedes each call, is timed. `size` is the bytes handled.
        """
        peers = [peer for peer in peers if self._can_run(peer)]
        if not peers:
            return
        calls = [ours, *(peer.call for peer in peers)]
        digests = [digest, *(peer.digest or digest for peer in peers)]
        seconds, results = self._best(calls, digests, before, rounds)
        if results[0] is None:
            raise AssertionError("the calls must return a result to compare")
        for peer, theirs, result in zip(peers, seconds[1:], results[1:], strict=True):
            if result != results[0]:
                raise AssertionError(f"we gave {results[0]!r:.200}; {peer.name}, {result!r:.200}")
            self.rows.append(
                Race(self.name, peer.name, seconds[0], theirs, peer.at_least, size, chart)
            )

    def seconds(self, *calls, before=None, rounds=None):
        """Each call's best time, for a cell that compares us with ourselves through `bound`."""
        return self._best(calls, [lambda _: None] * len(calls), before, rounds)[0]

    def bound(self, what, value, unit, *, at_least=None, at_most=None):
        """Record any other figure, with its target if it has one."""
        self.rows.append(Bound(self.name, what, value, unit, at_least, at_most))

    def peak_memory(self, code, *arguments):
        """The peak resident MiB of a new interpreter that runs `code` with `sys.argv[1:]`."""
        command = [sys.executable, "-c", f"{code}\n{_PRINT_PEAK}", *map(str, arguments)]
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
        return int(output.split()[-1]) / MiB

    def peak_memory_of_any_process(self, code, *arguments):
        """As `peak_memory`, for whichever took most of the interpreter and those that it starts."""
        if sys.platform != "linux":
            raise Skip("a worker's peak is read from Linux's /proc")
        command = [sys.executable, "-c", f"{code}\n{_PRINT_PEAK}", *map(str, arguments)]
        peak = 0
        with psutil.Popen(command, stdout=subprocess.PIPE) as driver:
            while driver.poll() is None:
                with suppress(psutil.NoSuchProcess):
                    peak = max([peak, *map(_peak_so_far, driver.children(recursive=True))])
                time.sleep(0.05)
            if driver.returncode:
                raise subprocess.CalledProcessError(driver.returncode, command)
            return max(peak, int(driver.stdout.read().split()[-1])) / MiB

    def _can_run(self, peer):
        try:
            need(*peer.needs)
        except Skip as reason:
            self.rows.append(NotRun(self.name, f"against {peer.name}; {reason}", passed=True))
            return False
        return True

    def _best(self, calls, digests, before, rounds):
        best, results = [math.inf] * len(calls), [None] * len(calls)
        for turn in range(rounds or self.rounds):
            for i, call in enumerate(calls):
                if turn and best[i] > _TOO_SLOW_TO_REPEAT:
                    continue
                loops = math.ceil(_SHORTEST_SAMPLE / best[i]) if turn and not before else 1
                if before:
                    before()
                seconds, result = _time(call, loops)
                best[i] = min(best[i], seconds)
                if not turn:
                    results[i] = digests[i](result) if digests[i] else result
                del result
        return best, results


def _peak_so_far(process):
    """In bytes, or 0 for a process that has ended."""
    with suppress(OSError, IndexError):
        status = Path(f"/proc/{process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024
    return 0


def _time(call, loops):
    gc.collect()
    began = time.perf_counter()
    for _ in range(loops):
        result = call()
    seconds = (time.perf_counter() - began) / loops
    return result if isinstance(result, SelfTimed) else (seconds, result)
