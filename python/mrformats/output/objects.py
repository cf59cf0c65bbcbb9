"""Committing on an object store, which has no rename.

A task uploads each file to its final key and leaves the upload open, so that no object appears
until the job completes it. The state is in `_pending/` inside the output:

    JOB/running           there from set-up until the job ends, or another job displaces it
    JOB/started/*         a receipt for every upload begun, so that all can be aborted
    JOB/attempts/A/NAME   a receipt with which to complete one upload
    JOB/closed/T-A        the receipts of attempt A of task T, once it is whole
    JOB/committed/T       a copy of that, which only the first attempt can write
    JOB/notes/*           what tasks tell each other
    JOB/success/*         a receipt with which to complete `_SUCCESS`
    TOKEN.held, .beat     the lease, without which nothing in the output is changed
    journal               while objects are changing: which are ours, and what was there before

A job that can be resumed has more. A driver that resumes it goes on under the same name.

    JOB/resume.json       what it reads and does
    JOB/driver/*          a lease, which its one driver holds from start to end
    JOB/replaced          for each receipt, the mark of the object that completing it replaces
    JOB/completed         there once all its uploads are objects

Readers rely on this: if parts may be mixed or missing, there is a journal and no `_SUCCESS`.

Only a job that is committing shows that it is alive, so a commit first ends all other jobs. That
aborts their uploads, and `_SUCCESS` is an upload too, so one that lost its lease adds nothing.
"""

import errno
import json
import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import cached_property
from typing import Any

from .committer import SUCCESS, LostTasksError
from .lease import PRESENT, Lease, Leases
from .remote import RemoteCommitter

_PENDING = "_pending"  # The native writer knows this, "attempts", "started" and "success".
_STATE_VERSION = 1
_READS_AT_ONCE = 16
_MOST_LISTINGS = 5
# What the core says of an upload that is no longer open, and what Azure does.
_GONE = ("the upload is gone", "InvalidBlockList")


class ObjectStoreCommitter(RemoteCommitter):
    """Publishes a job by completing its uploads, and then writing `_SUCCESS`."""

    _adopted: frozenset[int] = frozenset()  # the tasks that earlier drivers committed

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
    def _leases(self) -> Leases:
        return Leases(self._store, f"{self.path}/{_PENDING}", self.path)

    def check_output_specs(self) -> None:
        self._survey()

    def _begin(self) -> None:
        # A commit that has not seen this job must be over before it uploads anything: on Azure,
        # completing a file discards the blocks that others have sent for it.
        try:
            self._store.write(self._running, PRESENT)
            if self._leases.wait_until_free():
                self._survey()
        except BaseException:
            with suppress(OSError):
                self._store.remove([self._running])
            raise

    def open_attempt(self, task: int, attempt: int) -> str:
        self._check_running()
        folder = f"{self._staging}/attempts/{task}-{attempt}-{os.urandom(6).hex()}"
        self._store.write(f"{folder}.open", PRESENT)
        return folder

    def close_attempt(self, task: int, attempt: int, folder: str, files: Sequence[str]) -> None:
        self._check_not_aborted(task, attempt, f"{folder}.open")
        state = _encode(folder=folder.rpartition("/")[2], files=list(files), at=time.time())
        self._store.write(self._closed(task, attempt), state)

    def discard_attempt(self, folder: str) -> None:
        # While the job runs its end will abort the uploads. After that, no one else will.
        if not self._store.stat(self._running):
            self._clear(self._staging)

    def commit_task(self, task: int, attempt: int = 0) -> None:
        committed = f"{self._staging}/committed/{task}"
        is_committed = self._store.read(committed) is not None
        state = self._store.read(self._closed(task, attempt))
        self._check_running()
        if is_committed:
            return
        if state is None:
            raise self._not_closed_error(task, attempt)
        self._write_if_absent(committed, state)

    def _write_if_absent(self, path: str, data: bytes) -> bool:
        conditional = "disabled" not in (
            self._storage_options.get(key) for key in ("conditional_put", "aws_conditional_put")
        )
        try:
            self._store.write(path, data, replace=not conditional)
        except FileExistsError:
            return False
        return True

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
        tasks = self._committed_states()
        with self._leases.hold() as lease:
            if self._is_resumable:
                self._driver_lease.confirm()
            self._check_running()
            self._survey()  # A job that may not publish ends no other.
            self._end_other_jobs(lease)
            try:
                self._replace_output(lease, tasks)
            finally:
                with suppress(OSError):  # What is not tidied up now, `_end` tries again.
                    self._clear_unless_kept()
                    self._settle_journal(lease)

    def _end_other_jobs(self, lease: Lease) -> None:
        others = [staging for staging in self._jobs() if staging != self._staging]
        lease.remove([f"{staging}/running" for staging in others])
        for staging in others:
            self._clear(staging)

    def _replace_output(self, lease: Lease, tasks: dict[int, Any]) -> None:
        receipts = {name: it for state in tasks.values() for name, it in self._receipts(state)}
        present, earlier = self._survey()
        journal = _encode(job=self._job_id, ours=sorted({*present, *receipts}), earlier=earlier)
        lease.confirm()
        # Conditional, so that if the request is late it does not replace a successor's journal.
        if not self._write_if_absent(self._journal, journal):
            lease.confirm()
            self._store.write(self._journal, journal)
        self._remove(lease, [SUCCESS] if SUCCESS in present else [])
        lease.confirm()
        if self._is_resumable:
            self._complete_the_rest(tasks, present)
        else:
            self._store.settle(list(receipts.values()), publish=True)
        self._remove(lease, [name for name in present if name not in receipts and name != SUCCESS])
        self._check_running()
        self._write_success(lease)

    def _complete_the_rest(self, tasks: dict[int, Any], present: dict[str, str]) -> None:
        """Complete the uploads that no earlier driver did. Tasks that have lost one are dropped."""
        files = [(task, *file) for task, state in tasks.items() for file in self._receipts(state)]
        saved = self._read(f"{self._staging}/replaced")
        marks = {receipt: present.get(name) for _, name, receipt in files}
        marks |= saved["marks"] if saved else {}
        self._store.write(f"{self._staging}/replaced", _encode(marks=marks))
        is_completed = self._store.stat(f"{self._staging}/completed")
        rest = [
            (task, receipt)
            for task, name, receipt in sorted(files, key=lambda file: tasks[file[0]]["at"])
            if name not in present or (present[name] == marks[receipt] and not is_completed)
        ]
        if is_completed and rest:
            self._store.remove([f"{self._staging}/completed"])
        # Stores drop old uploads. Trying the oldest alone finds that out before anything changes.
        if rest and not saved and rest[0][0] in self._adopted and self._is_gone(rest.pop(0)[1]):
            lost = set(self._adopted)
        else:
            with ThreadPoolExecutor(_READS_AT_ONCE) as pool:
                gone = pool.map(self._is_gone, [receipt for _, receipt in rest])
                lost = {task for (task, _), is_gone in zip(rest, gone, strict=True) if is_gone}
            if lost:  # An upload that left the old object's bytes would seem lost the next time.
                now = self._files()
                lost |= {task for task, name, receipt in files if now.get(name) == marks[receipt]}
        if lost:
            self._store.remove([f"{self._staging}/committed/{task}" for task in lost])
            raise LostTasksError(errno.EIO, "the store has dropped unfinished uploads", self.path)
        self._store.write(f"{self._staging}/completed", PRESENT)

    def _is_gone(self, receipt: str) -> bool:
        """Completes the upload if not."""
        try:
            self._store.settle([receipt], publish=True)
        except OSError as error:
            if not any(words in str(error) for words in _GONE):
                raise
            return True
        return False

    def _write_success(self, lease: Lease) -> None:
        # Begun only now: S3 may let the delete of the old one win over an upload begun before it.
        receipt = f"{self._staging}/success/{os.urandom(6).hex()}"
        self._store.create_empty(receipt)
        lease.confirm()
        self._store.settle([receipt], publish=True)
        lease.confirm()  # Otherwise the `_SUCCESS` that is there may be a successor's.

    def _end(self) -> None:
        with self._held:
            self._clear_unless_kept()
            if self._own_journal():
                # A job that is committing takes the journal over.
                with suppress(FileExistsError), self._leases.hold() as lease:
                    self._settle_journal(lease)

    def _clear_unless_kept(self) -> None:
        if not self._is_kept():
            self._held.close()  # Or a renewal could come after the folder has gone.
            self._clear(self._staging)

    def _jobs(self) -> list[str]:
        entries = self._store.children(f"{self.path}/{_PENDING}")
        return [path for path, is_folder, _ in entries if is_folder]

    def _tasks_in(self, staging: str) -> set[int]:
        is_running = self._store.stat(f"{staging}/running")
        return self._numbers_in(f"{staging}/committed") if is_running else set()

    def _has_published(self, staging: str) -> bool:
        stat = self._store.stat
        if not stat(f"{self.path}/{SUCCESS}"):
            return False
        return bool(stat(f"{staging}/completed")) or not stat(f"{staging}/running")

    def _finish_tidying(self, staging: str) -> None:
        job_id, options = staging.rpartition("/")[2], self._storage_options
        ObjectStoreCommitter(self.path, job_id, overwrite=False, storage_options=options)._end()

    def _adopt(self, staging: str) -> bool:
        self._become_driver(staging)
        if not self._can_resume(staging):
            self._held.close()
            return False
        self._job_id = staging.rpartition("/")[2]
        self._adopted = frozenset(self.committed_tasks())
        self._note_as_ours()
        return True

    def _write_manifest(self, text: bytes) -> None:
        self._become_driver(self._staging)
        super()._write_manifest(text)

    def _become_driver(self, staging: str) -> None:
        leases = Leases(self._store, f"{staging}/driver", self.path)
        try:
            self._driver_lease = self._held.enter_context(leases.hold())
        except FileExistsError:
            raise self._still_running_error() from None

    @cached_property
    def _held(self) -> ExitStack:
        """The driver's lease, while this committer has it."""
        return ExitStack()

    def _own_journal(self) -> dict[str, Any] | None:
        journal = self._read(self._journal)
        return journal if journal and journal["job"] == self._job_id else None

    def _settle_journal(self, lease: Lease) -> None:
        if not (journal := self._own_journal()):
            return
        present, earlier = self._files(), journal["earlier"]
        if SUCCESS not in present:
            if any(present.get(name) != mark for name, mark in earlier.items() if name != SUCCESS):
                return  # Too late to go back. The journal lets a rerun replace what is there.
            added = [name for name in journal["ours"] if name in present and name not in earlier]
            if self._is_kept():
                if added or self._store.stat(f"{self._staging}/completed"):
                    return  # These objects are the only copy of their tasks' work.
                self._store.remove([f"{self._staging}/replaced"])
            self._remove(lease, added)
            if SUCCESS in earlier:
                try:
                    self._write_success(lease)
                finally:
                    self._clear_unless_kept()
        lease.remove([self._journal])

    def _survey(self) -> tuple[dict[str, str], dict[str, str]]:
        """The files that the job would replace, and the last whole output. Raises if it may not."""
        present = self._files()
        for _ in range(_MOST_LISTINGS):
            earlier = self._last_whole_output(present)
            if earlier is not None:
                break
            # Another job's commit may have ended since the listing, and taken its journal away.
            listed, present = present, self._files()
            if present == listed:
                break
        if earlier is None or (earlier and not self._overwrite):
            raise self._exists_error()
        return present, earlier

    def _last_whole_output(self, present: dict[str, str]) -> dict[str, str] | None:
        """`None` if what is there is not the work of jobs."""
        if not present:
            found = self._store.stat(self.path)
            return None if found and not found[1] else present
        if SUCCESS in present:
            return present
        journal = self._read(self._journal)
        if journal:
            return journal["earlier"] if present.keys() <= set(journal["ours"]) else None
        is_subfolder = self._overwrite and self._is_in_output(self.path, present, self._store.stat)
        return present if is_subfolder else None

    def _files(self) -> dict[str, str]:
        """Each object in the output but the jobs' state, with the mark of its version."""
        start = len(self.path) + 1
        files = ((path[start:], mark) for path, _, mark in self._store.files_below(self.path))
        return {name: mark for name, mark in files if name.partition("/")[0] != _PENDING}

    def _committed_states(self) -> dict[int, Any]:
        paths = [path for path, _, _ in self._store.files_below(f"{self._staging}/committed")]
        with ThreadPoolExecutor(_READS_AT_ONCE) as pool:
            states = list(pool.map(self._read, paths))
        if None in states:
            raise self._lost_error()
        return {int(it.rpartition("/")[2]): state for it, state in zip(paths, states, strict=True)}

    def _receipts(self, state: dict[str, Any]) -> list[tuple[str, str]]:
        """The name and the receipt of each of a task's files."""
        folder = f"{self._staging}/attempts/{state['folder']}"
        return [(name, f"{folder}/{name}") for name in state["files"]]

    def _clear(self, staging: str) -> None:
        """End a job: abort its open uploads and remove its state."""
        self._store.remove([f"{staging}/running"])
        state = [path for path, _, _ in self._store.files_below(staging)]
        started = [path for path in state if path.startswith(f"{staging}/started/")]
        self._store.settle(started, publish=False)
        self._store.remove(state)

    def _remove(self, lease: Lease, names: Sequence[str]) -> None:
        lease.remove([f"{self.path}/{name}" for name in names])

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
