"""Committing on a file system, where a rename is atomic.

A job works in a hidden sibling of its output:

    lock               held while the process that set the job up lives
    open-T-A-random/   files being written by attempt A of task T
    closed-T-A/        ... once they are whole and on disk
    committed/T/       the first attempt to be renamed here wins
    committing/T/      ... once the job commits, and moves their files out
    notes/             what tasks tell each other
    output/            all committed files and _SUCCESS, about to be swapped in
    displaced/         the old output, where the swap takes two renames
    resume.json        if the job can be resumed, what it reads and does
    ready-STAMP        and then the stamp of its `_SUCCESS`, which tells whether the swap was made

Jobs never wait for each other. The lock only tells a later job whose leftovers it may clear, or
resume. To resume, it renames the folder to its own, which shuts out the dead job's workers.
"""

import errno
import hashlib
import os
import shutil
import stat
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from .._native import FileLock, exchange_folders, sync_folder
from .committer import MANIFEST, SUCCESS, FileOutputCommitter

_TRASH = ".trash"
_READY = "ready-"

# The locks of the jobs that this process set up. A forked child must not keep a dead job alive.
_locks: dict[Path, FileLock] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_locks.clear)


class LocalCommitter(FileOutputCommitter):
    """Stages a job beside its output folder, and swaps the whole folder in."""

    @cached_property
    def _target(self) -> Path:
        # Through links, so that a link stays one and the renames stay on one file system.
        return Path(os.path.realpath(self.path))

    @cached_property
    def _staging_prefix(self) -> str:
        name = self._target.name
        return f".{name[:32]}.{hashlib.sha256(os.fsencode(name)).hexdigest()[:12]}.job-"

    @cached_property
    def _staging(self) -> Path:
        return self._target.parent / (self._staging_prefix + self._job_id)

    def check_output_specs(self) -> None:
        self._clear_dead_jobs(spare_running=True)
        self._check_target()

    def setup_job(self) -> None:
        if self._staging in _locks and (self._staging / "committed").exists():
            return
        for staging in list(_locks):  # Another process may have ended a job that began here.
            if staging == self._staging or not staging.exists():
                _locks.pop(staging, None)
        self._clear_dead_jobs()
        self._check_target()
        _make_folders(self._target.parent)
        while self._staging not in _locks:
            self._staging.mkdir()
            # Until it is locked the folder looks dead, and another job may be clearing it.
            with suppress(FileNotFoundError):
                while not (lock := FileLock.if_free(self._staging / "lock")):
                    time.sleep(0.01)
                if (self._staging / "lock").exists():
                    _locks[self._staging] = lock
        self._keep_permissions(self._staging)
        (self._staging / "committed").mkdir()

    def open_attempt(self, task: int, attempt: int) -> str:
        self._check_running()
        folder = self._staging / f"open-{task}-{attempt}-{os.urandom(6).hex()}"
        folder.mkdir()
        # Marks the folder as this one, and stops a rename from replacing an attempt with no files.
        (folder / SUCCESS).touch()
        return str(folder)

    def close_attempt(self, task: int, attempt: int, folder: str, files: Sequence[str]) -> None:
        self._check_running()
        if not Path(folder, SUCCESS).exists():
            raise RuntimeError(f"{self.path}: attempt {attempt} of task {task} was aborted")
        if (self._staging / MANIFEST).exists():  # A power cut must not leave half a task.
            _sync_folders(Path(folder))
        while not _rename_if_free(Path(folder), self._closed(task, attempt)):
            _remove(self._closed(task, attempt))

    def discard_attempt(self, folder: str) -> None:
        _remove(Path(folder))
        # A writer that outlives its job makes this folder again.
        with suppress(OSError):
            if not (self._staging / "lock").exists():
                self._staging.rmdir()

    def commit_task(self, task: int, attempt: int = 0) -> None:
        closed, committed = self._closed(task, attempt), self._staging / "committed" / str(task)
        with suppress(FileNotFoundError):
            if not _rename_if_free(closed, committed):
                _remove(closed)
            return
        self._check_running()
        if not committed.exists():
            raise self._not_closed_error(task, attempt)

    def committed_folders(self) -> dict[int, Path]:
        """Where each task's files wait for the job's commit, in task order."""
        tasks = sorted(self.committed_tasks())
        return {task: self._staging / "committed" / str(task) for task in tasks}

    def replace_task(self, task: int, attempt: int) -> None:
        """Put a closed attempt in the place of the one that was committed."""
        closed, committed = self._closed(task, attempt), self._staging / "committed" / str(task)
        if exchange_folders(closed, committed):
            sync_folder(committed.parent)  # The old files must not go before the swap is durable.
            _remove(closed)
        else:
            while not _rename_if_free(closed, committed):
                _remove(committed)

    def abort_task(self, task: int, attempt: int = 0) -> None:
        _remove(self._closed(task, attempt))
        for folder in _children(self._staging, f"open-{task}-{attempt}-"):
            _remove(folder)

    def commit_job(self) -> None:
        tasks, output = self._staging / "committing", self._staging / "output"
        try:
            self._review_job()
        except BaseException:
            self.abort_job()
            raise
        try:
            (self._staging / "committed").rename(tasks)  # No task can commit after this.
        except FileNotFoundError:
            raise self._not_running_error() from None
        try:
            output.mkdir(exist_ok=True)  # A resumed commit goes on where it stopped.
            for task in [it for it in tasks.iterdir() if not it.name.endswith(_TRASH)]:
                _move_files(task, output, but=SUCCESS)
            with open(output / SUCCESS, "wb") as marker:
                os.fsync(marker.fileno())
            self._keep_permissions(output)
            _sync_folders(output)
            if self._is_resumable:
                (self._staging / _ready_name(output)).touch()
                sync_folder(self._staging)
            self._publish(output)
            sync_folder(self._target.parent)
        finally:
            self.abort_job()
        self._clear_dead_jobs()

    def abort_job(self) -> None:
        try:
            if self._is_kept():
                self._tidy(self._staging)
            else:
                self._clear(self._staging)
        finally:
            _locks.pop(self._staging, None)

    def _jobs(self) -> list[str]:
        found = _children(self._target.parent, self._staging_prefix)
        return [str(staging) for staging in found if not staging.name.endswith(_TRASH)]

    def _tasks_in(self, staging: str) -> set[int]:
        folders = (Path(staging, name) for name in ("committed", "committing"))
        names = (task.name for it in folders for task in _children(it, ""))
        return {int(name) for name in names if name.isdecimal()}

    def _has_published(self, staging: str) -> bool:
        # After an exchange, `output` is the old output.
        marks = _children(Path(staging), _READY)
        try:
            return any(mark.name != _ready_name(Path(staging, "output")) for mark in marks)
        except FileNotFoundError:
            return True

    def _finish_tidying(self, staging: str) -> None:
        self._clear_dead_jobs(spare_running=True)

    def _adopt(self, staging: str) -> bool:
        kept = Path(staging)
        try:
            if (lock := FileLock.if_free(kept / "lock")) is None:
                raise self._still_running_error()
            if not self._can_resume(staging):
                return False
            if os.name == "nt":  # Windows cannot rename a folder that holds an open file.
                lock = None
            kept.rename(self._staging)
        except FileNotFoundError:
            return False
        if (lock := lock or FileLock.if_free(self._staging / "lock")) is None:
            raise self._still_running_error()
        _locks[self._staging] = lock
        self._tidy(self._staging)
        self._keep_permissions(self._staging)
        with suppress(FileNotFoundError):
            (self._staging / "committing").rename(self._staging / "committed")
        return True

    def _tidy(self, staging: Path) -> None:
        """Leave only what a resume needs of a job that has not published."""
        self._restore(staging)
        for mark in _children(staging, _READY):
            mark.unlink()
        for attempt in _children(staging, ("open-", "closed-")):
            _remove(attempt)

    def _write_manifest(self, text: bytes) -> None:
        _write_durably(self._staging / MANIFEST, text)
        sync_folder(self._target.parent)

    def _note_paths(self) -> list[str]:
        self._check_running()
        return [note.as_posix() for note in _children(self._staging / "notes", "")]

    def _write_note(self, name: str, text: bytes) -> None:
        (self._staging / "notes").mkdir(exist_ok=True)
        if (self._staging / MANIFEST).exists():
            _write_durably(self._staging / "notes" / name, text)
        else:
            (self._staging / "notes" / name).write_bytes(text)

    def _closed(self, task: int, attempt: int) -> Path:
        return self._staging / f"closed-{task}-{attempt}"

    def _check_running(self) -> None:
        if not (self._staging / "committed").exists():
            raise self._not_running_error()

    def _check_target(self) -> None:
        target = self._target
        while True:  # Round again only if another job replaced the folder while it was listed.
            try:
                found = target.lstat()
                if not (self._overwrite and stat.S_ISDIR(found.st_mode)):
                    raise self._exists_error()
                names = os.listdir(target)
                files = (name for _, _, below in os.walk(target) for name in below)
                if not names or SUCCESS in names:
                    break
                if self._is_in_output(target.as_posix(), files, os.path.isfile):
                    break
                if os.path.samestat(found, target.lstat()):
                    raise self._exists_error()
            except FileNotFoundError, NotADirectoryError:
                return
        if os.path.ismount(target):
            cause = "a mount point cannot be replaced; write to a folder inside it"
            raise OSError(errno.EBUSY, cause, self.path)

    def _keep_permissions(self, folder: Path) -> None:
        """What replaces a private folder is private too."""
        with suppress(FileNotFoundError, PermissionError):
            old = self._target.stat()
            folder.chmod(stat.S_IMODE(old.st_mode) | stat.S_IRWXU)
            if old.st_gid != folder.stat().st_gid:
                shutil.chown(folder, group=old.st_gid)

    def _publish(self, output: Path) -> None:
        while True:  # Round again only if another job published in between.
            self._check_target()
            if self._overwrite and self._target.exists():
                if exchange_folders(output, self._target):
                    return
                _remove(self._staging / "displaced")
                with suppress(FileNotFoundError):  # Another job has just moved it away.
                    self._target.rename(self._staging / "displaced")
            if _rename_if_free(output, self._target):
                return

    def _restore(self, staging: Path) -> None:
        """Put back the old output, if a swap stopped half-way."""
        if (staging / "displaced").exists() and (staging / "output").exists():
            _rename_if_free(staging / "displaced", self._target)
            sync_folder(self._target.parent)

    def _clear(self, staging: Path) -> None:
        try:
            self._restore(staging)
            if os.name == "nt":  # Windows cannot rename a folder that holds an open file.
                _locks.pop(staging, None)
            _remove(staging)
        finally:
            _locks.pop(staging, None)

    def _clear_dead_jobs(self, *, spare_running: bool = False) -> None:
        """A job that has not begun to commit can still be finished by another process."""
        for staging in _children(self._target.parent, self._staging_prefix):
            # What cannot be cleared (another user's, or just gone) is no reason to fail.
            with suppress(OSError):
                if staging.name.endswith(_TRASH):
                    shutil.rmtree(staging)
                elif spare_running and (staging / "committed").exists():
                    continue
                elif spare_running and self._can_resume(str(staging)):
                    if (staging / "displaced").exists() and _is_dead(staging):
                        try:
                            self._restore(staging)
                        finally:
                            del _locks[staging]
                elif _is_dead(staging):
                    self._clear(staging)


def _is_dead(staging: Path) -> bool:
    """Takes the lock if so. On a file system with no locks, a job cannot be known to be dead."""
    lock = FileLock.if_free(staging / "lock")
    if lock is None or not lock.held:
        return False
    _locks[staging] = lock
    return True


def _ready_name(output: Path) -> str:
    success = (output / SUCCESS).stat()
    return f"{_READY}{success.st_ino}-{success.st_mtime_ns}"


def _write_durably(path: Path, data: bytes) -> None:
    with open(path, "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    sync_folder(path.parent)


def _sync_folders(top: Path) -> None:
    for folder, _, _ in os.walk(top):
        sync_folder(folder)


def _children(folder: Path, prefix: str | tuple[str, ...]) -> list[Path]:
    try:
        return [folder / name for name in os.listdir(folder) if name.startswith(prefix)]
    except FileNotFoundError, PermissionError:
        return []


def _rename_if_free(source: Path, target: Path) -> bool:
    """Rename a folder, unless one with anything in it is there."""
    try:
        os.rename(source, target)
    except OSError as error:
        if error.errno not in (errno.EEXIST, errno.ENOTEMPTY):
            raise
        return False
    return True


def _remove(folder: Path) -> None:
    """Rename before deleting, so that no one ever finds half a folder under its name."""
    trash = folder.with_name(f"{folder.name}.{os.urandom(4).hex()}{_TRASH}")
    try:
        folder.rename(trash)
    except FileNotFoundError:
        return
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        trash = folder  # A full disk may have no room even for the new name.
    shutil.rmtree(trash, ignore_errors=True)


def _move_files(source: Path, target: Path, but: str = "") -> None:
    for entry in [it for it in os.scandir(source) if it.name != but]:
        if entry.is_dir() and (target / entry.name).exists():
            _move_files(Path(entry), target / entry.name)
        else:
            os.rename(entry, target / entry.name)


def _make_folders(folder: Path) -> None:
    if not folder.is_dir():
        _make_folders(folder.parent)
        folder.mkdir(exist_ok=True)
        sync_folder(folder.parent)
