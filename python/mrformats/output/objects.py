"""Committing on an object store, which has no rename.

A task uploads each file to its final key and leaves the upload open, so that no object appears
until the job completes it. The state is in `_pending/` inside the output:

    JOB/running           there from set-up until the job ends, or another job displaces it
    JOB/started/*         a receipt for every upload begun, so that all can be aborted
    JOB/attempts/A/NAME   a receipt with which to complete one upload
    JOB/closed/T-A        the receipts of attempt A of task T, once it is whole
    JOB/committed/T       a copy of that, which only the first attempt can write
    claim                 the job that is committing, which only one can write
    journal               while objects are changing: which are ours, and what was there before

No store can tell a dead job from a slow one, so the first job to commit ends all the others.
"""

from __future__ import annotations

import errno
import json
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from .committer import SUCCESS
from .remote import RemoteCommitter

_PENDING = "_pending"  # The native writer knows this name, and "attempts" and "started".
_STATE_VERSION = 1
_READS_AT_ONCE = 16


class ObjectStoreCommitter(RemoteCommitter):
    """Publishes a job by completing its uploads, and then writing `_SUCCESS`."""

    @property
    def _staging(self) -> str:
        return f"{self.path}/{_PENDING}/{self._job_id}"

    @property
    def _running(self) -> str:
        return f"{self._staging}/running"

    @property
    def _journal(self) -> str:
        return f"{self.path}/{_PENDING}/journal"

    @property
    def _claim(self) -> str:
        return f"{self.path}/{_PENDING}/claim"

    def check_output_specs(self) -> None:
        self._survey()

    def _begin(self) -> None:
        self._store.remove([self._claim])  # One from before this job is taken to be a dead job's.
        self._store.write(self._running, b"")

    def open_attempt(self, task: int, attempt: int) -> str:
        self._check_running()
        folder = f"{self._staging}/attempts/{task}-{attempt}-{os.urandom(6).hex()}"
        self._store.write(f"{folder}.open", b"")
        return folder

    def close_attempt(self, task: int, attempt: int, folder: str, files: Sequence[str]) -> None:
        self._check_running()
        if not self._store.stat(f"{folder}.open"):
            raise self._aborted_error(task, attempt)
        state = _encode(folder=folder.rpartition("/")[2], files=list(files))
        self._store.write(self._closed(task, attempt), state)

    def discard_attempt(self, folder: str) -> None:
        # While the job runs its end will abort the uploads. After that, no one else will.
        if not self._store.stat(self._running):
            self._clear(self._staging)

    def commit_task(self, task: int, attempt: int = 0) -> None:
        self._check_running()
        committed = f"{self._staging}/committed/{task}"
        if self._store.read(committed) is not None:
            return
        state = self._store.read(self._closed(task, attempt))
        if state is None:
            raise self._not_closed_error(task, attempt)
        self._write_if_absent(committed, state)

    def _write_if_absent(self, path: str, data: bytes) -> None:
        conditional = "disabled" not in (
            self._storage_options.get(key) for key in ("conditional_put", "aws_conditional_put")
        )
        with suppress(FileExistsError):
            self._store.write(path, data, replace=not conditional)

    def _has_claim(self) -> bool:
        return self._store.read(self._claim) == self._job_id.encode()

    def abort_task(self, task: int, attempt: int = 0) -> None:
        # Receipts stay: this attempt may have been committed by a call whose reply was lost.
        prefix = f"{self._staging}/attempts/{task}-{attempt}-"
        entries = self._store.children(f"{self._staging}/attempts")
        marks = [
            path for path, is_folder, _ in entries if not is_folder and path.startswith(prefix)
        ]
        self._store.remove([self._closed(task, attempt), *marks])
        self.discard_attempt(prefix)

    def _publish(self) -> None:
        self._write_if_absent(self._claim, self._job_id.encode())
        if not self._has_claim():
            raise self._lost_error()
        self._check_running()
        receipts = self._committed_receipts()
        self._survey()
        # Each job ends the others before it checks on itself, so two cannot both go on.
        for path, is_folder, _ in self._store.children(f"{self.path}/{_PENDING}"):
            if is_folder and path != self._staging:
                self._clear(path)
        self._check_running()
        present, earlier = self._survey()
        ours = sorted({*present, *receipts})
        self._store.write(self._journal, _encode(job=self._job_id, ours=ours, earlier=earlier))
        self._remove([SUCCESS] if SUCCESS in present else [])
        self._store.settle(list(receipts.values()), publish=True)
        self._remove([name for name in present if name not in receipts and name != SUCCESS])
        self._check_running()
        self._store.write(f"{self.path}/{SUCCESS}", b"")

    def _end(self) -> None:
        self._clear(self._staging)
        self._settle_journal()
        if self._has_claim():
            self._store.remove([self._claim])

    def _settle_journal(self) -> None:
        journal = self._read(self._journal)
        if journal is None or journal["job"] != self._job_id:
            return
        present, earlier = self._files(), journal["earlier"]
        if SUCCESS not in present:
            if any(present.get(name) != mark for name, mark in earlier.items() if name != SUCCESS):
                return  # Too late to go back. The journal lets a rerun replace what is there.
            self._remove([n for n in journal["ours"] if n in present and n not in earlier])
            if SUCCESS in earlier:
                self._store.write(f"{self.path}/{SUCCESS}", b"")
        self._store.remove([self._journal])

    def _survey(self) -> tuple[dict[str, str], dict[str, str]]:
        """The files that the job would replace, and the last whole output. Raises if it may not."""
        present = self._files()
        found = None if present else self._store.stat(self.path)
        if found and not found[1]:
            raise self._exists_error()
        earlier = present
        if present and SUCCESS not in present:
            journal = self._read(self._journal)
            if journal is None or not present.keys() <= set(journal["ours"]):
                raise self._exists_error()
            earlier = journal["earlier"]
        if earlier and not self._overwrite:
            raise self._exists_error()
        return present, earlier

    def _files(self) -> dict[str, str]:
        """Each object in the output but the jobs' state, with the mark of its version."""
        start = len(self.path) + 1
        files = ((path[start:], mark) for path, _, mark in self._store.files_below(self.path))
        return {name: mark for name, mark in files if name.partition("/")[0] != _PENDING}

    def _committed_receipts(self) -> dict[str, str]:
        tasks = [path for path, _, _ in self._store.files_below(f"{self._staging}/committed")]
        receipts = {}
        with ThreadPoolExecutor(_READS_AT_ONCE) as pool:
            for state in pool.map(self._read, tasks):
                if state is None:
                    raise self._lost_error()
                for name in state["files"]:
                    receipts[name] = f"{self._staging}/attempts/{state['folder']}/{name}"
        return receipts

    def _clear(self, staging: str) -> None:
        """End a job: abort its open uploads and remove its state."""
        self._store.remove([f"{staging}/running"])
        state = [path for path, _, _ in self._store.files_below(staging)]
        started = [path for path in state if path.startswith(f"{staging}/started/")]
        self._store.settle(started, publish=False)
        self._store.remove(state)

    def _remove(self, names: Sequence[str]) -> None:
        self._store.remove([f"{self.path}/{name}" for name in names])

    def _read(self, path: str) -> dict[str, Any] | None:
        data = self._store.read(path)
        if data is None:
            return None
        state: dict[str, Any] = json.loads(data)
        if state["version"] != _STATE_VERSION:
            raise OSError(errno.ENOTSUP, "written by a later release of mrformats", path)
        return state


def _encode(**state: object) -> bytes:
    return json.dumps({"version": _STATE_VERSION, **state}).encode()
