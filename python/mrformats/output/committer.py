"""What a store must provide for files to appear whole or not at all."""

import errno
import os
import re
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence

from .._native import read_whole
from .base import OutputCommitter

SUCCESS = "_SUCCESS"
# What we, Hadoop and Spark call parts, and the hidden files beside them.
_MADE_BY_A_JOB = re.compile(r"^[._]|^part-|-[rm]-\d{5}")


class FileOutputCommitter(OutputCommitter):
    """Commits a folder of part files. There is one subclass for each kind of store.

    A committer is made anew wherever it is needed, so all of a job's state lives in the store,
    under the job's id. A writer calls `open_attempt`, makes its files, and calls `close_attempt`,
    or `discard_attempt` if it fails. Only a closed attempt can be committed.
    """

    def __init__(
        self, path: str, job_id: str, *, overwrite: bool, storage_options: Mapping[str, str]
    ) -> None:
        self.path = path
        self._job_id = job_id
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

    def _not_running_error(self) -> RuntimeError:
        return RuntimeError(
            f"{self.path}: the job is not running here: setup_job() was not called on this format"
            " or a copy of it, the job has ended, or this machine does not see the same folder"
        )

    def _not_closed_error(self, task: int, attempt: int) -> RuntimeError:
        return RuntimeError(
            f"{self.path}: attempt {attempt} of task {task} has no closed record writer to commit"
        )
