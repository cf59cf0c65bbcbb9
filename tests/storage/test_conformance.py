"""What every store must do alike."""

import bz2
import gzip
import multiprocessing
import os
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import mrformats as mr
from places import READABLE, WRITABLE, lines, on, text, values

PART, SUCCESS = "out/part-r-00000", "out/_SUCCESS"
BIG = lines(30_000, 100)  # several requests, and several HDFS blocks
forking = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def pairs(records):
    return [(None, line) for line in records]


def in_forked_child(work):
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join(120)
    child.kill()
    return child.exitcode


def write_attempt(output, task, attempt, records):
    with output.get_record_writer(task, attempt) as writer:
        writer.write_all(pairs(records))


@on(*READABLE)
class TestReading:
    def test_splits_hold_each_record_once(self, place):
        place.put("a.txt", text(BIG))
        whole = place.read("a.txt", max_split_size=700_000)
        splits = whole.get_splits()
        assert len(splits) >= 5
        assert {split.path for split in splits} == {place.url("a.txt")}
        assert values(whole) == BIG
        assert [record for it in splits for record in whole.create_record_reader(it)] == list(whole)
        by_hand = mr.FileSplit(place.url("a.txt"), 0, 1)
        assert list(whole.create_record_reader(by_hand)) == [(0, BIG[0])]

    def test_a_record_may_run_far_past_its_split(self, place):
        records = ["a", "b" * 900_000, "c"]
        place.put("a.txt", text(records))
        whole = place.read("a.txt", max_split_size=200_000)
        assert (
            values(r for it in whole.get_splits() for r in whole.create_record_reader(it))
            == records
        )

    def test_empty_and_compressed_files(self, place):
        some = BIG[:9000]
        place.put_all(
            {"e": b"", "a.gz": gzip.compress(text(some)), "a.bz2": bz2.compress(text(some), 1)}
        )
        assert place.read("e").collect() == []
        assert values(place.read("a.gz")) == values(place.read("a.bz2")) == some

    def test_index_and_resume(self, place):
        place.put("a.txt", text(BIG))
        whole = place.read("a.txt")
        assert values(whole.index().take([29_999, 3, 15_000])) == [BIG[29_999], BIG[3], BIG[15_000]]
        with iter(whole) as reader, iter(place.read("a.txt")) as resumed:
            next(reader)
            resumed.load_state_dict(reader.state_dict())
            assert values(resumed) == BIG[1:]

    def test_comma_lists_and_braces(self, place):
        place.put_all({"a": b"1\n", "b": b"2\n"})
        assert values(place.read(f"b,{place.url('a')}")) == ["2", "1"]
        assert values(place.read("{a,b}")) == ["1", "2"]

    def test_a_missing_file_is_named(self, place):
        with pytest.raises(FileNotFoundError) as caught:
            place.read("absent")
        assert caught.value.filename == place.url("absent")

    @pytest.mark.parametrize("new", [b"new\n", b"longer\n", b"", None])
    def test_a_file_changed_after_listing_is_refused(self, place, new):
        place.put("a", b"old\n")
        listed = place.read("a")
        place.delete("a") if new is None else place.put("a", new)
        with pytest.raises((mr.InputChangedError, FileNotFoundError), match="/a") as caught:
            listed.collect()
        assert new is None or caught.type is mr.InputChangedError

    @forking
    def test_formats_and_indexes_survive_fork_and_pickle(self, place):
        place.put("a.txt", text(BIG))
        whole = place.read("a.txt")
        index = whole.index()
        assert index[5][1] == BIG[5]

        def child():
            assert values(whole) == values(pickle.loads(pickle.dumps(whole))) == BIG
            assert index[20_000][1] == BIG[20_000]

        assert in_forked_child(child) == 0
        assert values(whole) == BIG


@on(*WRITABLE)
class TestListing:
    def test_folders_and_globs(self, place):
        names = ["d/b", "d/a", "d/_SUCCESS", "d/.crc", "d/_tmp/x", "d2/x/a.log", "d2/y/z/b.log"]
        place.put_all({name: text([name]) for name in names})
        assert values(place.read("d")) == values(place.read("d/")) == ["d/a", "d/b"]
        assert values(place.read("d/[b-z]")) == ["d/b"]
        assert values(place.read("d?/*/a.log")) == ["d2/x/a.log"]
        assert (
            values(place.read("**/*.log")) == values(place.read("d2", recursive=True)) == names[5:]
        )
        with pytest.raises(IsADirectoryError, match="recursive"):
            place.read("d2")
        for nothing in ("d/*.gz", "d/a/below"):
            with pytest.raises(FileNotFoundError):
                place.read(nothing)

    def test_names_are_literal(self, place):
        names = sorted(["a b", "a%20b", "a+b", "a#b", "a?b", "a[1]", "a,b", "a&b=c", "é中"])
        place.put_all({f"d/{name}": text([name]) for name in names})
        assert values(place.read("d")) == names
        assert [place.read(f"d/{name}").first()[1] for name in names] == names


@on("s3", "hdfs")
def test_a_listing_of_more_than_one_page(place):
    names = [f"{number:04}" for number in range(1030)]
    output = mr.MultipleOutputs(place.output()) if "hdfs" in place.root else None
    if output:  # far quicker than WebHDFS
        output.write((name, None, name) for name in names)
    else:
        place.put_all({f"out/{name}": text([name]) for name in names})
    assert values(place.read("out")) == values(place.read("out/*")) == names


@on(*WRITABLE)
class TestWriting:
    def test_a_large_part_is_whole(self, place):
        records = lines(9000, 1000)  # two parts of an upload
        place.output().write(pairs(records))
        assert place.names() == [SUCCESS, PART]
        assert place.get(PART) == text(records)

    def test_sequence_files_and_named_outputs(self, place):
        output = place.output(kind=mr.SequenceFileOutputFormat, compression="gzip")
        mr.MultipleOutputs(output).write([("day=1/a", 1, "x"), ("b", 2, "y")])
        assert place.names() == [SUCCESS, "out/b-r-00000", "out/day=1/a-r-00000"]
        found = place.read("out", mr.SequenceFileInputFormat, recursive=True)
        assert found.collect() == [(2, "y"), (1, "x")]

    def test_only_the_first_committed_attempt_ever_appears(self, place):
        output = place.output()
        committer = output.get_output_committer()
        committer.setup_job()
        copy = pickle.loads(pickle.dumps(output))
        for task, attempt in [(0, 0), (0, 1), (0, 2), (1, 0), (2, 0), (3, 0)]:
            write_attempt(copy, task, attempt, [f"{task}.{attempt}"] * (task != 3))
        for task, attempt in [(0, 1), (0, 0), (0, 2), (3, 0)]:
            copy.get_output_committer().commit_task(task, attempt)
        committer.abort_task(0, 1)
        committer.abort_task(1)
        with pytest.raises(RuntimeError, match="no closed"):
            committer.commit_task(1)
        assert place.visible() == []
        committer.commit_job()
        assert place.names() == [SUCCESS, PART, "out/part-r-00003"]
        assert (place.get(PART), place.get("out/part-r-00003")) == (b"0.1\n", b"")

    def test_overwrite_replaces_only_a_whole_output(self, place):
        mr.MultipleOutputs(place.output()).write([("old/a", 1, 2), ("part", 3, 4)])
        with pytest.raises(FileExistsError, match="overwrite=True"):
            place.output().write([])
        place.output(overwrite=True).write(pairs(["new"]))
        assert (place.names(), place.get(PART)) == ([SUCCESS, PART], b"new\n")
        place.put_all({"mine/notes": b"keep", "file": b"keep"})
        for name in ("mine", "file"):
            with pytest.raises(FileExistsError):
                place.output(name, overwrite=True).write([])
        assert place.names() == ["file", "mine/notes", SUCCESS, PART]

    def test_a_failed_job_leaves_the_earlier_output(self, place):
        def failing():
            yield from pairs(lines(100))
            raise KeyError("mine")

        place.output().write(pairs(["old"]))
        with pytest.raises(KeyError, match="mine"):
            place.output(overwrite=True).write(failing())
        assert (place.names(), place.get(PART)) == ([SUCCESS, PART], b"old\n")

    @forking
    def test_a_rerun_clears_what_a_killed_job_left(self, place):
        output = place.output()

        def killed():
            output.get_output_committer().setup_job()
            write_attempt(output, 7, 0, ["dead"])
            output.get_output_committer().commit_task(7)
            os.kill(os.getpid(), signal.SIGKILL)

        for rerun in (output, place.output(overwrite=True)):
            assert in_forked_child(killed) == -signal.SIGKILL
            assert place.visible() == []
            rerun.get_output_committer().setup_job()
            write_attempt(rerun, 0, 0, ["alive"])
            rerun.get_output_committer().commit_task(0)
            rerun.get_output_committer().commit_job()
            assert place.names() == [SUCCESS, PART]
            if hasattr(place.store, "open_uploads"):
                assert place.store.open_uploads(place.folder) == []
            output = place.output("out", overwrite=True)
            for name in (SUCCESS, PART):
                place.delete(name)

    def test_of_two_jobs_one_wins_whole(self, place):
        jobs = [place.output(), place.output()]
        for task, job in enumerate(jobs):
            job.get_output_committer().setup_job()
            write_attempt(job, task, 0, ["x"])
            job.get_output_committer().commit_task(task)
        jobs[0].get_output_committer().commit_job()
        with pytest.raises(FileExistsError):
            jobs[1].get_output_committer().commit_job()
        assert place.names() == [SUCCESS, PART]

    @pytest.mark.parametrize("attempt", range(3))
    def test_of_two_commits_at_once_one_wins(self, place, attempt):
        if place.url("").startswith("gs:"):
            pytest.skip("MinIO ignores Google's form of a conditional write")
        jobs, barrier = [place.output(), place.output()], threading.Barrier(2)
        for task, job in enumerate(jobs):
            job.get_output_committer().setup_job()
            write_attempt(job, task, 0, ["x"])
            job.get_output_committer().commit_task(task)

        def commit(job):
            barrier.wait()
            job.get_output_committer().commit_job()

        with ThreadPoolExecutor(2) as pool:
            errors = [done.exception() for done in [pool.submit(commit, job) for job in jobs]]
        winner = errors.index(None)
        assert isinstance(errors[1 - winner], FileExistsError)
        assert place.names() == [SUCCESS, f"{PART[:-1]}{winner}"]

    def test_a_writer_that_outlives_its_job_leaves_nothing(self, place):
        output = place.output()
        output.get_output_committer().setup_job()
        late = output.get_record_writer(0)
        late.write("a", "b")
        output.get_output_committer().commit_job()
        with pytest.raises((RuntimeError, OSError)):
            late.close()
        assert place.names() == [SUCCESS]
