"""The sole right to change an output on an object store, which lapses unless it is renewed.

A contender writes `TOKEN.held` and then lists the folder. It holds the lease if it finds no other
token there, and otherwise withdraws and waits. That needs no conditional write, and since a token
is used once, no late request can renew or release anyone else's lease.

The holder keeps writing `TOKEN.beat`. A contender that sees no new beat for a whole term breaks the
lease by removing `TOKEN.held`. It goes by its own clock, so machines need not agree on the time.
"""

import errno
import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from random import SystemRandom

from .._native import Storage

# All in seconds.
_TERM = 15
_BETWEEN_BEATS = 2
_PATIENCE = 5  # How long a holder that is alive is waited for.
_CLOCK_ERROR = 2  # How far ahead of the store's our clock may be for a late delete to be refused.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 1.0

# What a marker holds. If it were empty, `stat` would also ask whether it marks a folder.
PRESENT = b"1"
_REMOVED_AT_ONCE = 256
_HELD, _BEAT = ".held", ".beat"
_OLD_CLAIM = "claim"  # What earlier releases commit under: a lease that is never renewed.


class Lease:
    """One try at the lease. `Leases.hold` gives one that succeeded."""

    def __init__(self, store: Storage, folder: str, output: str) -> None:
        self._store, self._output = store, output
        self.token = f"{folder}/{os.urandom(8).hex()}"
        # By the wall clock, which the store goes by, and which runs while a machine sleeps.
        self._renewed_at = time.time()
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._keep, name="mrformats-lease", daemon=True)

    def confirm(self) -> float:
        """The time until which no one else can hold the lease. Raises if it was broken."""
        if time.time() > self._renewed_at + _TERM / 2:
            self._renew()
        # Read first: a beat counts only if the lease was unbroken after it.
        safe_until = self._renewed_at + _TERM
        if not self._store.stat(self.token + _HELD):
            cause = f"this job was silent for {_TERM} seconds, and another has taken its place"
            raise FileExistsError(errno.EEXIST, cause, self._output)
        return safe_until

    def remove(self, paths: Sequence[str]) -> None:
        """Delete objects, if possible with requests that lapse when the lease may."""
        for start in range(0, len(paths), _REMOVED_AT_ONCE):
            some = list(paths[start : start + _REMOVED_AT_ONCE])
            if not self._store.remove_before(some, int(self.confirm()) - _CLOCK_ERROR):
                self.confirm()
                self._store.remove(some)

    def announce(self) -> None:
        self._store.write(self.token + _HELD, PRESENT)

    def start_renewing(self) -> None:
        self._renewer.start()

    def release(self) -> None:
        self._released.set()
        if self._renewer.is_alive():
            self._renewer.join(_BETWEEN_BEATS)  # Or a beat on its way would be left behind.
        with suppress(OSError):  # It lapses anyway.
            self._store.remove([self.token + _HELD, self.token + _BEAT])

    def _keep(self) -> None:
        while not self._released.wait(_BETWEEN_BEATS):
            with suppress(OSError):  # `confirm` reports a failure that lasts.
                self._renew()

    def _renew(self) -> None:
        began = time.time()
        self._store.write(self.token + _BEAT, os.urandom(8))
        self._renewed_at = began


class Leases:
    """The leases on `output`, which are kept in `folder`."""

    def __init__(self, store: Storage, folder: str, output: str) -> None:
        self._store, self._folder, self._output = store, folder, output

    @contextmanager
    def hold(self) -> Iterator[Lease]:
        """Take the lease, waiting as `wait_until_free` does, and renew it in a thread."""
        give_up_at = time.monotonic() + _PATIENCE + _TERM
        for pause in _pauses():
            lease = Lease(self._store, self._folder, self._output)
            try:
                lease.announce()
                if self._beats().keys() == {lease.token}:
                    lease.start_renewing()
                    yield lease
                    return
            finally:
                lease.release()
            if time.monotonic() > give_up_at:
                raise self._busy_error()
            time.sleep(pause)
            self.wait_until_free()

    def wait_until_free(self) -> bool:
        """Whether there was a holder. Raises `FileExistsError` if a live one is not soon done."""
        give_up_at, pauses = time.monotonic() + _PATIENCE, _pauses()
        last_seen: dict[str, tuple[str, float]] = {}  # Each token's beat, and since when.
        broken: set[str] = set()
        while True:
            asked_at = time.monotonic()
            if not (beats := self._beats()):
                return bool(last_seen)
            seen = {}
            for token, beat in beats.items():
                earlier = last_seen.get(token)
                if earlier and earlier[0] == beat:
                    seen[token] = earlier
                    if asked_at > earlier[1] + _TERM:
                        self._break(token, with_beat=token in broken)
                        broken.add(token)
                elif last_seen and asked_at > give_up_at:
                    raise self._busy_error()
                else:
                    seen[token] = beat, time.monotonic()
            last_seen = seen
            time.sleep(next(pauses))

    def _break(self, token: str, *, with_beat: bool) -> None:
        """The beat goes a round later, so that one made just before the break is still seen."""
        held = token if token.endswith(f"/{_OLD_CLAIM}") else token + _HELD
        self._store.remove([held, token + _BEAT] if with_beat else [held])

    def _beats(self) -> dict[str, str]:
        """Each token, with a mark of its last beat."""
        beats: dict[str, str] = {}
        for path, _, mark in self._store.children(self._folder):
            if path.endswith(_BEAT):
                beats[path.removesuffix(_BEAT)] = mark
            elif path.endswith((_HELD, f"/{_OLD_CLAIM}")):
                beats.setdefault(path.removesuffix(_HELD), "")
        return beats

    def _busy_error(self) -> FileExistsError:
        return FileExistsError(errno.EEXIST, "another job is committing here", self._output)


def _pauses() -> Iterator[float]:
    """Growing, and random, so that two contenders do not keep meeting."""
    pause = _FIRST_PAUSE
    while True:
        yield pause * SystemRandom().uniform(0.5, 1.5)
        pause = min(2 * pause, _LONGEST_PAUSE)
