"""This machine's worker processes. They start clean, since a fork would copy others' locks."""

import os
import re
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any, NamedTuple

lazy import loky

from .._native import limit_threads
lazy from . import logs

_IDLE_SECONDS = 60

# At most one pool that no job is using, with its size and the modules as it knows them. It is in a
# dict, whose `pop` and `setdefault` are atomic. A forked child cannot use its parent's.
_idle: dict[str, tuple[Any, int, dict[str, object]]] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


@contextmanager
def pool(size: int | None) -> Iterator[tuple[Any, Surroundings]]:
    """An executor for one job. It is kept for the next, unless the job fails: then it is killed."""
    size, loaded = size or loky.cpu_count(), _loaded_modules()
    executor = _idle_pool(size, loaded) or loky.ProcessPoolExecutor(
        size, timeout=_IDLE_SECONDS, initializer=_start_worker, initargs=(os.getpid(),)
    )
    try:
        yield executor, Surroundings.here(max(loky.cpu_count() // size, 1))
    except BaseException as error:
        executor.shutdown(kill_workers=True)
        if isinstance(error, loky.process_executor.TerminatedWorkerError):
            raise RuntimeError(_why_a_worker_ended(str(error))) from None
        raise
    if _idle.setdefault("pool", (executor, size, loaded))[0] is not executor:
        executor.shutdown(wait=False)


def _why_a_worker_ended(report: str) -> str:
    """`report` is loky's, which lists exit codes as in `{SIGKILL(-9)}`."""
    found = re.search(r"\{(.+?)\}", report)
    codes = found[1] if found else ""
    if "SIGKILL" in codes:
        cause = "the system probably ran out of memory, so try fewer workers or smaller batches"
    elif re.search("SIG(SEGV|BUS|ABRT|ILL|FPE)", codes):
        cause = "native code probably crashed, and workers=1 will run it in your own process"
    else:
        cause = "something stopped it, or a function made it exit"
    return f"a worker process was terminated{codes and f' with {codes}'}: {cause}"


def _start_worker(driver: int) -> None:
    # Ctrl-C goes to the whole process group, and it is for the driver to act on.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with, args=(driver,), daemon=True).start()


def _exit_with(driver: int) -> None:
    """A driver that is killed cannot end its workers."""
    while os.getppid() == driver or os.name == "nt":
        time.sleep(0.2)
    os._exit(1)


def _loaded_modules() -> dict[str, object]:
    """Each module's spec, which a reload replaces."""
    modules = sys.modules.copy().items()
    return {name: vars(it).get("__spec__") for name, it in modules if type(it) is ModuleType}


def _idle_pool(size: int, loaded: dict[str, object]) -> Any:
    executor, its_size, known = _idle.pop("pool", (None, 0, {}))
    has_old_code = any(loaded.get(name, spec) is not spec for name, spec in known.items())
    if its_size != size or has_old_code:
        return executor and executor.shutdown(wait=False)
    try:
        return executor and executor.submit(bool, True).result() and executor
    except loky.BrokenProcessPool:  # A worker was killed while it was idle.
        return None


class Surroundings(NamedTuple):
    """What a task expects to find as the driver has it, which a reused worker may not."""

    folder: str
    module_path: list[str]
    variables: dict[str, str]
    threads: int  # this worker's share of the cores
    log_levels: dict[str, int]

    @classmethod
    def here(cls, threads: int) -> Surroundings:
        return cls(os.getcwd(), list(sys.path), dict(os.environ), threads, logs.levels())

    def adopt(self) -> None:
        limit_threads(self.threads)
        os.chdir(self.folder)
        sys.path[:] = self.module_path
        for name in os.environ.keys() - self.variables:
            del os.environ[name]
        os.environ.update(self.variables)
