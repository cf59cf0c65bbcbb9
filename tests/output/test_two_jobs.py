"""Two jobs for one path, with the second started at every request of the first in turn."""

import itertools
import json
import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from multiprocessing.managers import BaseManager

import pytest

import mrformats as mr
from places import Place, on
from servers.web import Proxy, serving

SUCCESS, JOURNAL = "out/_SUCCESS", "out/_pending/journal"
# The first job replaces one old part and deletes another, whose name the second job then uses.
PARTS = {"old": "ab", "first": "a", "second": "abc"}
LONG_ENOUGH = 120  # Only so that a fault is no hang.


def files_of(job):
    return {f"out/{part}-r-00000": f"{job}\n".encode() for part in PARTS[job]}


def is_change(request):
    return request.method not in ("GET", "HEAD")


def run_job(job, url, options, overwrite):
    """Whether the job returned."""
    output = mr.TextOutputFormat(url, overwrite=overwrite, storage_options=options)
    try:
        mr.MultipleOutputs(output).write([(part, None, job) for part in PARTS[job]])
    except OSError:
        return False
    return True


class Jobs:
    run = staticmethod(run_job)


class OtherProcess(BaseManager):
    """Runs each caller's job in a thread of one other process."""


OtherProcess.register("Jobs", Jobs)


@pytest.fixture(scope="module")
def other_process():
    with OtherProcess(ctx=multiprocessing.get_context("spawn")) as process:
        yield process.Jobs()


class Gate(Proxy):
    """Holds request number `at`, before or after it takes effect, until `opened` is set.

    With `stop_all` every later request waits too, as if the process were paused. With `is_dead`
    they then fail, as if it were killed, while the held one still arrives.
    """

    def __init__(self, port, at=None, when="before", stop_all=False):
        super().__init__(port)
        self.reached, self.opened, self.is_dead = threading.Event(), threading.Event(), False
        self.held, self.on_change = None, lambda: None
        self._at, self._when, self._stop_all = at, when, stop_all
        self._numbers, self._forward, self.answer = itertools.count(), self.answer, self._gate

    def serve_forever(self, _):
        super().serve_forever(0.5)  # Dozens are open at once, and each poll takes the GIL.

    def options(self, place):
        direct = f"http://127.0.0.1:{place.store.port}"
        options = {key: str(it).replace(direct, self.root) for key, it in place.options.items()}
        return {**options, "read_timeout": f"{LONG_ENOUGH}s"}

    def _gate(self, handler, request, body):
        # A renewal is not counted, since when it comes depends on the clock.
        is_held = not request.path.endswith(".beat") and next(self._numbers) == self._at
        if not is_held and self._stop_all and self.reached.is_set():
            self.opened.wait(LONG_ENOUGH)
            if self.is_dead:
                return handler.reply(403)

        def hold(moment):
            if is_held and moment == self._when:
                self.held = f"{request.method} {request.path}"
                self.reached.set()
                self.opened.wait(LONG_ENOUGH)

        def reply(*parts):
            del handler.reply
            if is_change(request):
                self.on_change()
            hold("after")
            handler.reply(*parts)

        hold("before")
        handler.reply = reply
        return self._forward(handler, request, body)


def whose_output(place):
    """The job whose whole output `_SUCCESS` marks, or `None` if nothing is marked."""
    names = place.names()
    parts = {name: place.get(name) for name in names if "/_" not in name}
    if SUCCESS not in names:
        assert JOURNAL in names or not parts, f"parts with no mark and no journal: {names}"
        return None
    whole = [job for job in PARTS if files_of(job) == parts]
    assert whole, f"_SUCCESS marks {parts}"
    return whole[0]


def new_place(store, overwrite):
    place = Place(store)
    for name, data in {**files_of("old"), SUCCESS: b""}.items() if overwrite else ():
        place.put(name, data)
    return place


def requests_of_a_job(store, overwrite):
    place = new_place(store, overwrite)
    with serving(Gate(store.port)) as gate:
        assert run_job("first", place.url("out"), gate.options(place), overwrite)
    return [request for request in gate.requests if not request.path.endswith(".beat")]


@contextmanager
def first_job_held(place, overwrite, **where):
    with serving(Gate(place.store.port, **where)) as gate, ThreadPoolExecutor(1) as pool:
        first = pool.submit(run_job, "first", place.url("out"), gate.options(place), overwrite)
        try:
            while not gate.reached.wait(1):
                assert not first.done() or gate.reached.is_set(), "the job made too few requests"
            yield gate, first
        finally:
            gate.opened.set()


def side_by_side(cases):
    """Runs each `(function, *arguments)`. Most of a case is waiting."""
    with ThreadPoolExecutor(112) as pool:
        started = {case: pool.submit(*case) for case in cases}
    assert {case: repr(it.exception()) for case, it in started.items() if it.exception()} == {}


def check_outcome(place, overwrite, returned):
    winner, winners = whose_output(place), [job for job in returned if returned[job]]
    assert winner in winners, f"{returned}, and the output is that of {winner}"
    assert overwrite or len(winners) == 1


def one_request_is_slow(s3, other_process, overwrite, at, when):
    place = new_place(s3, overwrite)
    run = other_process.run if (at + (when == "after")) % 2 else run_job
    with first_job_held(place, overwrite, at=at, when=when) as (gate, first):
        second = run("second", place.url("out"), place.options, overwrite)
        meanwhile = whose_output(place)
        assert not second or meanwhile == "second", gate.held
    check_outcome(place, overwrite, {"first": first.result(), "second": second})


def test_a_second_job_while_any_one_request_is_slow(s3, other_process):
    # To hold a read's reply is to hold the next request before it takes effect.
    side_by_side(
        (one_request_is_slow, s3, other_process, overwrite, at, when)
        for overwrite in (True, False)
        for at, request in enumerate(requests_of_a_job(s3, overwrite))
        for when in ("before", "after")
        if when == "before" or is_change(request)
    )


def paused_or_killed(s3, overwrite, at, when, is_dead):
    place = new_place(s3, overwrite)
    with first_job_held(place, overwrite, at=at, when=when, stop_all=True) as (gate, first):
        before = whose_output(place)
        second = run_job("second", place.url("out"), place.options, overwrite)
        assert second == (overwrite or before is None), gate.held
        gate.is_dead = is_dead
    assert not (first.result() and second and not overwrite), gate.held
    # A job that was paused before it had the lease has been ended like any other.
    assert whose_output(place) == ("second" if second else "first"), gate.held


def resumed_in_the_middle_of_the_next_commit(s3, at):
    place, seen = new_place(s3, True), []
    with (
        first_job_held(place, True, at=at, stop_all=True) as (gate, first),
        serving(Gate(s3.port)) as watched,
    ):

        def resume_once_a_part_is_replaced():
            last = watched.requests[-1]
            if last.method == "POST" and "uploadId" in last.path and not gate.opened.is_set():
                gate.opened.set()
                wait([first], LONG_ENOUGH)
                seen.append({SUCCESS, JOURNAL} & set(place.names()))

        watched.on_change = resume_once_a_part_is_replaced
        assert run_job("second", place.url("out"), watched.options(place), True), gate.held
    assert seen == [{JOURNAL}], gate.held
    assert whose_output(place) == "second", gate.held


def killed_under_an_earlier_release(s3):
    place = Place(s3)
    journal = {"version": 1, "job": "0123", "ours": ["a-r-00000", "z-r-00000"], "earlier": {}}
    place.put("out/z-r-00000", b"dead\n")
    place.put("out/_pending/claim", b"0123")
    place.put("out/_pending/0123/running", b"")
    place.put(JOURNAL, json.dumps(journal).encode())
    assert run_job("second", place.url("out"), place.options, overwrite=False)
    assert place.names() == [SUCCESS, *files_of("second")]


def changes_from(s3, overwrite, ending):
    """The numbers of a job's requests that change something, from the first that ends so."""
    requests = requests_of_a_job(s3, overwrite)
    start = next(at for at, it in enumerate(requests) if it.path.endswith(ending))
    return [at for at, it in enumerate(requests) if at >= start and is_change(it)]


def test_a_commit_that_stops_neither_blocks_nor_damages_the_next(s3):
    """One test, so that the cases outwait their leases together.

    Until a job commits, to stop it is to hold one request. And one that stops at a read leaves what
    it would have left before its next change.
    """
    stopped = [
        (paused_or_killed, s3, overwrite, at, when, when == "after")
        for overwrite in (True, False)
        for at in changes_from(s3, overwrite, ".held")
        for when in ("before", "after")
    ]
    resumed = [
        (resumed_in_the_middle_of_the_next_commit, s3, at)
        for at in changes_from(s3, True, "/journal")
    ]
    side_by_side([*stopped, *resumed, (killed_under_an_earlier_release, s3)])


@on("local", "hdfs", "s3", "az")
def test_jobs_that_keep_overwriting_one_path(place):
    def rounds(job):
        return [run_job(job, place.url("out"), place.options, True) for _ in range(5)]

    with ThreadPoolExecutor(3) as pool:
        returned = dict(zip(PARTS, map(any, pool.map(rounds, PARTS)), strict=True))
    check_outcome(place, True, returned)
