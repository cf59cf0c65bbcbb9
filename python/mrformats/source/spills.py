"""The folders in `TMPDIR` through which a job's processes hand each other sorted runs."""

import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
lazy import shutil
lazy import tempfile

from .._native import FileLock

_PREFIX = "mrformats-shuffle-"

# The locks of this process's folders. A forked child must not keep a dead job alive.
_locks: dict[str, FileLock] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_locks.clear)


def _root() -> str:
    # `tempfile` reads the variable only once, and passes over a folder that is missing or full.
    return os.path.abspath(os.environ.get("TMPDIR") or tempfile.gettempdir())


@contextmanager
def spill_folder() -> Iterator[str]:
    """A folder that only this user can enter, and that goes when the block ends."""
    folder = ""
    try:
        while folder not in _locks:
            folder = tempfile.mkdtemp(prefix=_PREFIX, dir=_root())
            # Until it is locked the folder looks dead, and another job may be clearing it.
            with suppress(FileNotFoundError):
                while not (lock := FileLock.if_free(path := os.path.join(folder, "lock"))):
                    time.sleep(0.01)
                if os.path.exists(path):
                    _locks[folder] = lock
                del lock
        yield folder
    finally:
        _locks.pop(folder, None)
        shutil.rmtree(folder, ignore_errors=True)


def clear_dead_spills() -> None:
    """Removes the folders of this user's jobs that were killed."""
    with suppress(OSError), os.scandir(_root()) as entries:
        for entry in entries:
            with suppress(OSError):
                if entry.name.startswith(_PREFIX) and _is_own_folder(entry.path):
                    lock = FileLock.if_free(os.path.join(entry.path, "lock"))
                    if lock and lock.held:
                        shutil.rmtree(entry.path, ignore_errors=True)


def _is_own_folder(path: str) -> bool:
    status = os.lstat(path)
    return stat.S_ISDIR(status.st_mode) and (os.name == "nt" or status.st_uid == os.getuid())
