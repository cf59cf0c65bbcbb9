"""Remote stores behind a network that misbehaves."""

import itertools
import os
import signal
import threading
import time

import pytest

import mrformats as mr
from places import OBJECT_STORES, lines, on, text, values

PART, SUCCESS = "out/part-r-00000", "out/_SUCCESS"
BIG = lines(30_000, 100)


def every_other(fault, chosen=lambda request: True):
    """Fails the first try of each request, and lets the second through."""
    failed = set()

    def choose(request):
        key = request.method, request.path, (request.headers["Range"] or "").partition("-")[2]
        if chosen(request) and key not in failed:
            failed.add(key)
            return fault
        return None

    return choose, failed


def completes_upload(request):
    return "comp=blocklist" in request.path or (
        request.method == "POST" and "uploadId" in request.path
    )


def write_parts(output, count, line):
    committer = output.get_output_committer()
    committer.setup_job()
    for task in range(count):
        with output.get_record_writer(task) as writer:
            writer.write(None, line)
        committer.commit_task(task)
    return committer


@on(*OBJECT_STORES, "http", "http_without_ranges")
@pytest.mark.parametrize("fault", ["cut", "refuse", 503, 429])
def test_reads_are_retried(place, proxy, fault):
    place.put("a", text(BIG))
    listed = place.read("a")
    proxy.fault, failed = every_other(fault)
    assert values(listed) == BIG
    assert failed


@on("s3", "http")
def test_a_lasting_fault_names_the_file(place, proxy):
    place.put("a", text(BIG))
    place.options["max_retries"] = 1
    listed = place.read("a")
    proxy.fault = lambda request: 503
    with pytest.raises(OSError, match=f"{place.url('a')}.*503"):
        listed.count()


@on(*OBJECT_STORES, "http", "hdfs")
def test_a_file_replaced_while_it_is_read_never_gives_mixed_records(place):
    old = lines(24_000, 1000)
    place.put("a", text(old))
    seen = []
    with pytest.raises(mr.InputChangedError, match=place.url("a")):
        listed = place.read("a", max_split_size="16MiB")
        for split in listed.get_splits():
            for _, line in listed.create_record_reader(split):
                if not seen:
                    place.put("a", text(old).upper())
                seen.append(line)
    assert seen == old[: len(seen)]


@on("s3", "http")
def test_an_object_replaced_between_a_drop_and_its_retry(place, proxy):
    place.put("a", b"old\n" * 1000)
    listed, tries = place.read("a"), itertools.count()

    def fault(request):
        if next(tries) == 0:
            return "cut"
        place.put("a", b"new\n" * 1000)

    proxy.fault = fault
    with pytest.raises(mr.InputChangedError):
        listed.collect()


@on("s3")
def test_a_small_object_takes_one_request_and_a_glance_takes_few(place, proxy):
    place.put_all({"d/small": b"a\n", "big": b"a line\n" * 9_000_000})
    small, big = place.read("d"), place.read("big")
    proxy.requests.clear()
    assert small.count() == 1
    assert [request.method for request in proxy.requests] == ["GET"]
    assert big.first() == (0, "a line")
    assert max(int(it.headers["Range"].partition("-")[2]) for it in proxy.requests) < 48 << 20


@on("s3")
def test_ranges_files_and_folders_are_asked_for_side_by_side(place, proxy):
    place.put_all({"big": text(BIG), **{f"d/{n}/a": b"a\n" for n in range(4)}})

    def needs_two_at_once(chosen, work):
        met, arrivals = threading.Barrier(2, timeout=20), itertools.count()
        proxy.fault = lambda it: (chosen(it) and next(arrivals) < 2 and met.wait(), None)[1]
        result = work()
        assert next(arrivals) >= 2 and not met.broken
        return result

    def is_ranged(request):
        return "Range" in request.headers

    assert needs_two_at_once(is_ranged, place.read("big").count) == len(BIG)
    assert needs_two_at_once(is_ranged, place.read("d/*/a").count) == 4
    needs_two_at_once(
        lambda it: "%2F0%2F" in it.path or "%2F1%2F" in it.path,
        lambda: place.read("d", recursive=True),
    )


@on("s3")
@pytest.mark.parametrize("step", ["listing", "reading", "writing"])
def test_ctrl_c_ends_a_wait_for_a_silent_server(place, proxy, step):
    place.put("a", b"a\n")
    work = {
        "listing": lambda: place.read("a"),
        "reading": place.read("a").count,
        "writing": place.output().check_output_specs,
    }[step]
    released = threading.Event()

    def silence(request):
        os.kill(os.getpid(), signal.SIGINT)
        released.wait(25)
        return "refuse"

    proxy.fault, began = silence, time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        work()
    released.set()
    assert time.monotonic() - began < 25


@on("s3", "az")
@pytest.mark.parametrize("fault", [503, "lose"])
def test_writes_are_retried(place, proxy, fault):
    proxy.fault, failed = every_other(
        fault, lambda request: request.method == "PUT" or completes_upload(request)
    )
    place.output().write([("a", "b")])
    assert failed
    assert (place.names(), place.get(PART)) == ([SUCCESS, PART], b"a\tb\n")


@on(*OBJECT_STORES)
def test_success_comes_last_and_nothing_is_copied(place, proxy):
    write_parts(place.output(), 3, "old").commit_job()
    committer, seen = write_parts(place.output(overwrite=True), 2, "new"), []

    def look(request):
        is_success = request.method == "PUT" and request.path.replace("%5F", "_").endswith(
            "_SUCCESS"
        )
        if completes_upload(request) or is_success:
            seen.append(place.visible())

    proxy.fault = look
    committer.commit_job()
    assert len(seen) == 3 and all(SUCCESS not in names for names in seen)
    assert seen[-1] == [PART, "out/part-r-00001"]
    assert not any("copy-source" in name.lower() for it in proxy.requests for name in it.headers)


@on(*OBJECT_STORES)
@pytest.mark.parametrize("earlier", [0, 1])
def test_a_commit_that_fails_before_replacing_a_part_is_undone(place, proxy, earlier):
    if earlier:
        write_parts(place.output(), 1, "old").commit_job()
    before = {name: place.get(name) for name in place.names()}
    committer = write_parts(place.output(overwrite=True), 3, "new")
    proxy.fault = lambda it: 403 if completes_upload(it) and "00000" in it.path else None
    with pytest.raises(PermissionError, match="part-r-00000"):
        committer.commit_job()
    assert {name: place.get(name) for name in place.names()} == before


@on(*OBJECT_STORES)
@pytest.mark.parametrize("overwrite", [False, True])
def test_a_rerun_replaces_a_commit_that_died_half_way(place, proxy, overwrite):
    if overwrite:
        write_parts(place.output(), 4, "old").commit_job()
    committer = write_parts(place.output(overwrite=overwrite), 3, "dead")
    completed = itertools.count()

    def die_after_two(request):
        if completes_upload(request):
            return 403 if next(completed) >= 2 else None
        return (
            403
            if any(map(completes_upload, proxy.requests)) and "started" in request.path
            else None
        )

    proxy.requests.clear()
    proxy.fault = die_after_two
    with pytest.raises(PermissionError):
        committer.commit_job()
    proxy.fault = lambda request: None
    assert len(place.visible()) >= 2 and SUCCESS not in place.names()
    if overwrite:
        with pytest.raises(FileExistsError):
            place.output().write([])
    place.output(overwrite=overwrite).write([(None, "new")])
    assert (place.names(), place.get(PART)) == ([SUCCESS, PART], b"new\n")


@on("s3")
def test_a_lost_part_fails_the_task_and_leaves_no_upload(place, proxy):
    proxy.fault = lambda request: 403 if "partNumber=1&" in f"{request.path}&" else None
    with pytest.raises(PermissionError, match="part-r-00000"):
        place.output().write((None, line) for line in lines(9000, 1000))
    assert place.names() == place.store.open_uploads(place.folder) == []


@on("s3")
def test_folder_markers_are_not_files(place):
    place.put_all({"d/": b"", "d/sub/": b"", "d/sub/a": b"a\n", "out/": b""})
    assert [it.path for it in place.read("d", recursive=True).get_splits()] == [
        place.url("d/sub/a")
    ]
    place.output(overwrite=True).write([])
    assert SUCCESS in place.names()
