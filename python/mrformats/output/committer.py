"""What a store must provide for files to appear whole or not at all."""

import errno
import json
import os
import re
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress

from .._native import read_whole
from .base import OutputCommitter

SUCCESS = "_SUCCESS"
# In the folder of a job that can be resumed. Without it, the folder is a dead job's like any other.
MANIFEST = "resume.json"
_MANIFEST_VERSION = 1
# What we, Hadoop and Spark call parts, and the hidden files beside them.
_MADE_BY_A_JOB = re.compile(r"^[._]|^part-|-[rm]-\d{5}")


class LostTasksError(OSError):
    """The store no longer has what some kept tasks wrote. A resume runs them again."""


class FileOutputCommitter(OutputCommitter):
    """Commits a folder of part files. There is one subclass for each kind of store.

    A committer is made anew wherever it is needed, so all of a job's state lives in the store,
    under the job's id. A writer calls `open_attempt`, makes its files, and calls `close_attempt`,
    or `discard_attempt` if it fails. Only a closed attempt can be committed.

    A driver that calls `take_over` runs a job that can be resumed: once a task has committed,
    `abort_job` leaves the job's folder for a later driver, until the output is published.
    """

    def __init__(
        self, path: str, job_id: str, *, overwrite: bool, storage_options: Mapping[str, str]
    ) -> None:
        self.path = path
        self._job_id = job_id
        self._is_resumable = False
        self._overwrite = overwrite
        self._storage_options = storage_options
        # Has the last word on a job, given its `notes`. It may still run a task.
        self.before_commit: Callable[[Mapping[str, str]], None] | None = None

    @abstractmethod
    def check_output_specs(self) -> None:
        """Raise `FileExistsError` unless the job may publish at `path`. `setup_job` does too."""

    @abstractmethod
    def open_attempt(self, task: int, attempt: int) -> str:
        """A folder, which need not exist, that no reader sees and no other writer uses."""

    @abstractmethod
    def close_attempt(self, task: int, attempt: int, folder: str, files: Sequence[str]) -> None:
        """Note that `files`, relative to `folder`, are durable and are all of the attempt."""

    @abstractmethod
    def discard_attempt(self, folder: str) -> None:
        """Remove a folder from `open_attempt` that will not be closed."""

    def take_over(self, fingerprint: Mapping[str, str]) -> str | None:
        """Go on with a stopped job, and give the id under which it now runs.

        If there is none, call `setup_job` and `make_resumable`. `fingerprint` has a digest for
        each thing that must be unchanged, under the words that name it in an error.
        """
        self._is_resumable = True
        refusal = None
        for staging in self._jobs():
            with suppress(PermissionError):  # another user's
                if (text := self._manifest(staging)) is None:
                    continue
                if self._has_published(staging):
                    self._finish_tidying(staging)
                elif not self._tasks_in(staging):
                    continue
                elif cause := _difference(text, fingerprint):
                    refusal = f"{self.path}: cannot resume: {cause}. {_afresh(staging)}"
                elif self._adopt(staging):
                    return self._job_id
        if refusal:
            raise ValueError(refusal)
        return None

    def make_resumable(self, fingerprint: Mapping[str, str]) -> None:
        manifest = {"version": _MANIFEST_VERSION, "fingerprint": fingerprint}
        self._write_manifest(json.dumps(manifest).encode())

    def committed_tasks(self) -> set[int]:
        return self._tasks_in(str(self._staging))

    def advice(self) -> str | None:
        """What a user should know about a job that has failed, if it was kept."""
        if not self._is_kept():
            return None
        kept = "The tasks that finished are kept, and the same call does only the rest."
        return f"{kept} {_afresh(str(self._staging))}"

    def _is_kept(self) -> bool:
        """Whether this job's folder must outlive a failure."""
        return self._is_resumable and self._can_resume(str(self._staging))

    def _can_resume(self, staging: str) -> bool:
        has_manifest = self._manifest(staging) is not None
        return has_manifest and not self._has_published(staging) and bool(self._tasks_in(staging))

    def _manifest(self, staging: str) -> bytes | None:
        return read_whole(f"{staging}/{MANIFEST}", dict(self._storage_options))

    @property
    @abstractmethod
    def _staging(self) -> object:
        """The job's folder."""

    @abstractmethod
    def _jobs(self) -> list[str]:
        """The folders of all jobs for this path, dead or alive."""

    @abstractmethod
    def _tasks_in(self, staging: str) -> set[int]:
        """The tasks that a job has committed, even if its own commit has begun."""

    @abstractmethod
    def _has_published(self, staging: str) -> bool:
        """Whether a job that can be resumed got as far as making its output appear."""

    @abstractmethod
    def _finish_tidying(self, staging: str) -> None:
        """Remove the folder of a job that has published."""

    @abstractmethod
    def _adopt(self, staging: str) -> bool:
        """Become the only driver of that job, unless it has ended meanwhile."""

    @abstractmethod
    def _write_manifest(self, text: bytes) -> None: ...

    def add_notes(self, notes: Mapping[str, str]) -> dict[str, str]:
        """Tell the job's other tasks something, by topic, and return all that has been told.

        A topic keeps any one of its notes. Of two tasks that add at once, one at least sees both.
        """
        for topic in notes.keys() - self.notes().keys():
            self._write_note(f"{topic}.{os.urandom(6).hex()}", notes[topic].encode())
        return self.notes()

    def notes(self) -> dict[str, str]:
        found: dict[str, str] = {}
        for path in self._note_paths():
            topic = path.rpartition("/")[2].partition(".")[0]
            # One that is still being written counts as not there.
            if topic not in found and (text := read_whole(path, dict(self._storage_options))):
                found[topic] = text.decode(errors="replace")
        return found

    @abstractmethod
    def _note_paths(self) -> list[str]:
        """Raises unless the job is running."""

    @abstractmethod
    def _write_note(self, name: str, text: bytes) -> None: ...

    def _review_job(self) -> None:
        if self.before_commit:
            self.before_commit(self.notes())

    @staticmethod
    def _is_in_output(folder: str, files: Iterable[str], exists: Callable[[str], object]) -> bool:
        """Whether `folder`, which holds `files`, is a subfolder of a committed output.

        A stray `_SUCCESS` high up must not put every folder below it at risk, so this one must be
        named like a partition, or hold nothing but parts.
        """
        above, _, name = folder.rpartition("/")
        while above and not above.endswith(":/"):
            try:
                if exists(f"{above}/{SUCCESS}"):
                    names = (file.rpartition("/")[2] for file in files)
                    return "=" in name or all(map(_MADE_BY_A_JOB.search, names))
            except PermissionError:
                break
            above = above.rpartition("/")[0]
        return False

    def _exists_error(self) -> FileExistsError:
        cause = (
            f"overwrite=True replaces only an empty folder, one that holds {SUCCESS},"
            " or a subfolder of that which a job made"
            if self._overwrite
            else "the output exists; pass overwrite=True to replace it"
        )
        return FileExistsError(errno.EEXIST, cause, self.path)

    def _still_running_error(self) -> FileExistsError:
        cause = "the job to resume is still running in another process or thread"
        return FileExistsError(errno.EEXIST, cause, self.path)

    def _not_running_error(self) -> RuntimeError:
        return RuntimeError(
            f"{self.path}: the job is not running here: setup_job() was not called on this format"
            " or a copy of it, the job has ended, or this machine does not see the same folder"
        )

    def _not_closed_error(self, task: int, attempt: int) -> RuntimeError:
        return RuntimeError(
            f"{self.path}: attempt {attempt} of task {task} has no closed record writer to commit"
        )


def _difference(manifest: bytes, fingerprint: Mapping[str, str]) -> str | None:
    """Why the job of that manifest is not the job of that fingerprint."""
    try:
        saved = json.loads(manifest)
        if saved["version"] != _MANIFEST_VERSION:
            return "the stopped job is from a later release of mrformats"
        changed = [it for it in fingerprint if saved["fingerprint"][it] != fingerprint[it]]
    except KeyError, TypeError, ValueError:
        return "the record of the stopped job is damaged"
    return f"{changed[0]} changed since the job stopped" if changed else None


def _afresh(staging: str) -> str:
    return f"To start afresh, write without resume=True, or delete {staging}/{MANIFEST}"
