"""What a store must provide for files to appear whole or not at all."""

from __future__ import annotations

import errno
from abc import abstractmethod
from collections.abc import Mapping, Sequence

from .base import OutputCommitter

SUCCESS = "_SUCCESS"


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

    def _exists_error(self) -> FileExistsError:
        cause = (
            f"overwrite=True replaces only an empty folder or one that holds {SUCCESS}"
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
