"""Committing on HDFS, where a rename is atomic but two folders cannot be exchanged.

A job works in a hidden sibling of its output:

    open/T-A-random/   files being written by attempt A of task T
    closed/T-A/        ... once they are whole
    committed/T/       the first attempt to be renamed here wins
    committing/T/      ... once the job commits, and moves their files out
    notes/             what tasks tell each other
    output/            all committed files and _SUCCESS, about to be renamed into place
    displaced/         the old output, between the two renames
    resume.json        if the job can be resumed, what it reads and does

HDFS cannot tell a dead job from a slow one, so the first job to commit ends all the others. A job
resumes another by renaming that one's folder to its own, which ends it too.
"""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress

from .committer import SUCCESS
from .remote import RemoteCommitter

# A folder inside an attempt's, which a writer that outlives an abort does not make again.
_MARK = "_attempt"
_ENDED = "ended-"


class HdfsCommitter(RemoteCommitter):
    """Stages a job beside its output folder, and renames the whole folder into place."""

    @property
    def _prefix(self) -> str:
        parent, _, name = self.path.rpartition("/")
        if "://" not in parent:
            raise ValueError(f"{self.path}: the root folder cannot be an output")
        return f"{parent}/.{name[:32]}.{hashlib.sha256(name.encode()).hexdigest()[:12]}.job-"

    @property
    def _staging(self) -> str:
        return self._prefix + self._job_id

    @property
    def _running(self) -> str:
        return f"{self._staging}/committed"

    def check_output_specs(self) -> None:
        if not self._store.stat(self.path):
            for staging in self._jobs():
                with suppress(PermissionError):
                    self._restore(staging)
        self._check_target()

    def _begin(self) -> None:
        self._store.make_folder(f"{self._staging}/closed")
        self._store.copy_permissions(self.path, self._staging)
        self._store.make_folder(self._running)

    def open_attempt(self, task: int, attempt: int) -> str:
        self._check_running()
        folder = f"{self._staging}/open/{task}-{attempt}-{os.urandom(6).hex()}"
        self._store.make_folder(f"{folder}/{_MARK}")
        return folder

    def close_attempt(self, task: int, attempt: int, folder: str, files: Sequence[str]) -> None:
        self._check_not_aborted(task, attempt, f"{folder}/{_MARK}")
        while not self._rename_if_free(folder, self._closed(task, attempt)):
            self._store.remove([self._closed(task, attempt)])

    def discard_attempt(self, folder: str) -> None:
        # A writer that outlives its job makes the job's folder again, with nothing else in it.
        job_ended = not self._store.stat(f"{self._staging}/closed")
        self._store.remove([self._staging if job_ended else folder])

    def commit_task(self, task: int, attempt: int = 0) -> None:
        closed, committed = self._closed(task, attempt), f"{self._running}/{task}"
        with suppress(FileNotFoundError):
            if not self._rename_if_free(closed, committed):
                self._store.remove([closed])
            return
        is_committed = self._store.stat(committed)
        self._check_running()
        if not is_committed:
            raise self._not_closed_error(task, attempt)

    def abort_task(self, task: int, attempt: int = 0) -> None:
        writing = self._starting_with(f"{self._staging}/open/{task}-{attempt}-")
        self._store.remove([self._closed(task, attempt), *writing])

    def _publish(self) -> None:
        tasks, output = f"{self._staging}/committing", f"{self._staging}/output"
        # First, so that `committing` with no `output` means that the job has published.
        self._store.write(f"{output}/{SUCCESS}", b"")
        self._store.rename(self._running, tasks)  # No task can commit after this.
        for task, _, _ in self._store.children(tasks):
            self._merge(task, output)
        self._store.copy_permissions(self.path, output)
        displaced = f"{self._staging}/displaced"
        while not self._rename_if_free(output, self.path):
            with suppress(FileNotFoundError):  # Another job has just moved the old output away.
                if self._check_target():
                    self._store.remove([displaced])
                    self._store.rename(self.path, displaced)
        for staging in self._jobs():
            with suppress(OSError):  # Another user's job is no reason to fail.
                self._clear(staging)

    def _end(self) -> None:
        if self._is_kept():
            self._tidy()
        else:
            self._clear(self._staging)

    def _tidy(self) -> None:
        self._restore(self._staging)
        self._store.remove([f"{self._staging}/open"])

    def _tasks_in(self, staging: str) -> set[int]:
        if staging.startswith(self._prefix + _ENDED):
            return set()
        return self._numbers_in(f"{staging}/committed") or self._numbers_in(f"{staging}/committing")

    def _has_published(self, staging: str) -> bool:
        stat = self._store.stat
        return bool(stat(f"{staging}/committing")) and not stat(f"{staging}/output")

    def _finish_tidying(self, staging: str) -> None:
        self._clear(staging)

    def _adopt(self, staging: str) -> bool:
        try:
            self._store.rename(staging, self._staging)
        except FileNotFoundError:
            return False
        if not self._is_kept():  # It was alive, and has just published.
            self._clear(self._staging)
            return False
        self._tidy()
        self._store.copy_permissions(self.path, self._staging)
        if not self._store.stat(self._running):
            self._store.rename(f"{self._staging}/committing", self._running)
        self._note_as_ours()
        return True

    def _check_target(self) -> bool:
        """Whether there is an output to replace. Raises if it may not be replaced."""
        found = self._store.stat(self.path)
        if found is None:
            return False
        if not (self._overwrite and found[1]):
            raise self._exists_error()
        try:  # One listing, since between two requests another job may replace the folder.
            names = [path.rpartition("/")[2] for path, _, _ in self._store.children(self.path)]
        except FileNotFoundError:
            return False
        if not names or SUCCESS in names:
            return True
        if not self._is_in_output(self.path, self._files_below(self.path), self._store.stat):
            raise self._exists_error()
        return True

    def _files_below(self, folder: str) -> Iterator[str]:
        with suppress(FileNotFoundError):
            for path, is_folder, _ in self._store.children(folder):
                yield from self._files_below(path) if is_folder else [path]

    def _merge(self, source: str, target: str) -> None:
        for path, is_folder, _ in self._store.children(source):
            name = path.rpartition("/")[2]
            if name == _MARK:
                continue
            if is_folder and self._store.stat(f"{target}/{name}"):
                self._merge(path, f"{target}/{name}")
            else:
                self._store.rename(path, f"{target}/{name}")

    def _clear(self, staging: str) -> None:
        # The rename stops a live job from displacing the output while its folder is removed.
        ended = f"{self._prefix}{_ENDED}{os.urandom(6).hex()}"
        with suppress(FileNotFoundError):
            self._store.rename(staging, ended)
            self._restore(ended)
            self._store.remove([ended])

    def _restore(self, staging: str) -> None:
        """Put back the old output, if a job stopped between its two renames."""
        if self._store.stat(f"{staging}/output"):
            with suppress(FileNotFoundError):
                self._rename_if_free(f"{staging}/displaced", self.path)

    def _jobs(self) -> list[str]:
        return self._starting_with(self._prefix)

    def _starting_with(self, prefix: str) -> list[str]:
        try:
            paths = self._paths_in(prefix.rpartition("/")[0])
        except PermissionError:
            return []
        return [path for path in paths if path.startswith(prefix)]

    def _rename_if_free(self, source: str, target: str) -> bool:
        try:
            self._store.rename(source, target)
        except FileExistsError:
            return False
        return True
