"""What the committers of remote stores share."""

import errno
import os
from abc import abstractmethod
from contextlib import suppress

from .._native import Storage
from .committer import MANIFEST, SUCCESS, FileOutputCommitter

# The jobs that each process set up and has not ended.
_ours: set[tuple[int, str]] = set()


class RemoteCommitter(FileOutputCommitter):
    """The life of a job whose state is a folder on a remote store."""

    @property
    @abstractmethod
    def _staging(self) -> str:
        """The job's folder."""

    @property
    @abstractmethod
    def _running(self) -> str:
        """A path that exists while tasks may write and commit."""

    @abstractmethod
    def _begin(self) -> None:
        """Make the job's folder."""

    @abstractmethod
    def _publish(self) -> None:
        """Make the committed attempts the output."""

    @abstractmethod
    def _end(self) -> None:
        """Remove the job's folder, unless it is kept, and undo a half-made `_publish`."""

    @property
    def _store(self) -> Storage:
        return Storage(dict(self._storage_options))

    def setup_job(self) -> None:
        if (os.getpid(), self._staging) in _ours and self._store.stat(self._running):
            return
        self.check_output_specs()
        if self._store.stat(self._staging):  # A copy of this format ran, and died.
            self._end()
        self._begin()
        self._note_as_ours()

    def _note_as_ours(self) -> None:
        _ours.add((os.getpid(), self._staging))

    def commit_job(self) -> None:
        try:
            self._check_running()
            self._review_job()
            self._publish()
        except FileNotFoundError:
            if self._store.stat(f"{self.path}/{SUCCESS}"):  # The winner has cleared this job.
                raise self._lost_error() from None
            raise
        finally:
            # Failing to tidy up neither undoes a commit nor hides why one failed.
            with suppress(OSError):
                self.abort_job()

    def abort_job(self) -> None:
        _ours.discard((os.getpid(), self._staging))
        self._end()

    def _note_paths(self) -> list[str]:
        self._check_running()
        return self._paths_in(f"{self._staging}/notes")

    def _paths_in(self, folder: str) -> list[str]:
        try:
            return [path for path, _, _ in self._store.children(folder)]
        except FileNotFoundError:
            return []

    def _numbers_in(self, folder: str) -> set[int]:
        return {int(path.rpartition("/")[2]) for path in self._paths_in(folder)}

    def _write_manifest(self, text: bytes) -> None:
        self._store.write(f"{self._staging}/{MANIFEST}", text)

    def _write_note(self, name: str, text: bytes) -> None:
        self._store.write(f"{self._staging}/notes/{name}", text)

    def _closed(self, task: int, attempt: int) -> str:
        return f"{self._staging}/closed/{task}-{attempt}"

    def _check_running(self) -> None:
        if not self._store.stat(self._running):
            was_displaced = (os.getpid(), self._staging) in _ours
            raise self._lost_error() if was_displaced else self._not_running_error()

    def _check_not_aborted(self, task: int, attempt: int, mark: str) -> None:
        """`mark` is a path that exists while the attempt is open."""
        is_open = self._store.stat(mark)
        self._check_running()  # Second, since a job that ends this one removes the mark too.
        if not is_open:
            raise RuntimeError(f"{self.path}: attempt {attempt} of task {task} was aborted")

    def _lost_error(self) -> FileExistsError:
        cause = "another job has committed here first"
        cause += ", or has resumed this one" if self._is_resumable else ""
        return FileExistsError(errno.EEXIST, cause, self.path)
