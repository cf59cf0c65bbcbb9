"""Which names a folder or a glob stands for, on every store, and while a job overwrites it."""

import itertools
import os
import shutil
import threading
from contextlib import suppress

import pytest

import mrformats as mr
from places import OBJECT_STORES, WRITABLE, on, values


def put(place, *names):
    place.put_all({name: f"{name}\n".encode() for name in names})


def read(place, pattern, **options):
    return values(place.read(pattern, **options))


@on(*WRITABLE)
class TestNames:
    def test_a_partition_may_start_with_an_underscore(self, place):
        put(place, "t/_day=1/p", "t/_temporary/p", "t/.day=2/p")
        for pattern in ("t", "t/_day=*", "t/*", "t/**/p"):
            assert read(place, pattern, recursive=True) == ["t/_day=1/p"]

    def test_a_step_that_starts_as_a_hidden_name_matches_such_names(self, place):
        put(place, "t/_a.py", "t/.b.py", "t/c.py", "t/m/__init__.py", "t/_x/__init__.py")
        assert read(place, "t/*.py") == ["t/c.py"]
        assert read(place, "t/_*.py") == ["t/_a.py"]
        assert read(place, "t/{.,c}*") == ["t/.b.py", "t/c.py"]
        assert read(place, "t/**/__init__.py") == read(place, "t/*/_*") == ["t/m/__init__.py"]
        assert read(place, "t/_*/_*") == ["t/_x/__init__.py"]

    def test_unfinished_copies_and_emrs_marks_are_skipped(self, place):
        put(place, "t/d=1/a", "t/d=1/b._COPYING_")
        place.put_all({"t/d=1_$folder$": b"", "t/_d=2_$folder$": b""})
        for pattern in ("t", "t/**", "t/d=*"):
            splits = place.read(pattern, recursive=True).get_splits()
            assert [it.path for it in splits] == [place.url("t/d=1/a")]
        assert read(place, "t/*/*._COPYING_") == ["t/d=1/b._COPYING_"]

    @pytest.mark.parametrize("name", ["run [1]", "Smith, J", "{x,run 1}", "a[", "a{"])
    def test_a_folder_that_exists_is_literal(self, place, name):
        if place.root.startswith("hdfs") and "{" in name:
            name = name.replace("{", "[")  # WebHDFS, which puts the files, expands braces.
        names = [f"t/{name}/a.txt", f"t/{name}/b.txt", f"t/{name}/s/{name}/c.txt"]
        put(place, *names, "t/run 1/a.txt")
        assert read(place, f"t/{name}/*.txt") == read(place, f"t/{name}/{{a,b}}.txt") == names[:2]
        assert read(place, f"t/{name}/s/{name}/*") == names[2:]
        with pytest.raises(FileNotFoundError):
            place.read(f"t/{name}/missing")

    def test_a_folder_is_literal_after_a_wildcard_too(self, place):
        put(place, "t/run [1]/a", "t/run 1/a")
        assert read(place, "*/run [1]/*") == ["t/run [1]/a"]
        assert read(place, "*/run [12]/*") == ["t/run 1/a"]


def overwrite(place, version, names):
    mr.MultipleOutputs(place.output("t/out", overwrite=True)).write(
        (name, None, f"{version} {name}") for name in names
    )


@on(*OBJECT_STORES)
@pytest.mark.parametrize(
    "pattern", ["t/out", "t", "t/*/p*", "t/**", "t/out/sub", "t/out/{p0,p1}", "t/*/sub/*"]
)
def test_an_output_in_mid_commit_is_refused(place, pattern):
    put(place, "t/out/p0", "t/out/p1", "t/out/sub/p2", "t/out/_pending/job/running")
    whole = read(place, pattern, recursive=True)
    put(place, "t/out/_pending/journal")
    with pytest.raises(mr.InputChangedError, match=f"{place.url('t/out')}: a job is committing"):
        place.read(pattern, recursive=True)
    put(place, "t/out/_SUCCESS")
    assert read(place, pattern, recursive=True) == whole != []


@on("s3")
def test_a_whole_commit_between_two_requests_of_a_listing(place, proxy):
    for moment in itertools.count():
        proxy.fault = lambda request: None
        overwrite(place, "old", ["a/p", "b/p"])
        requests = itertools.count()

        def commit(request, moment=moment, requests=requests):
            if next(requests) == moment:
                overwrite(place, "new", ["a/p", "c/p"])

        proxy.fault = commit
        with suppress(mr.InputChangedError):
            found = read(place, "t/out", recursive=True)
            assert found in (["old a/p", "old b/p"], ["new a/p", "new c/p"])
        if next(requests) <= moment:
            break
    assert moment > 3


@on("local", "hdfs")
def test_an_output_between_its_two_renames_is_not_left_out(place):
    put(place, "t/other/p", "t/.out.0123456789ab.job-1/output/p")
    assert read(place, "t/*/p") == ["t/other/p"]
    put(place, "t/.out.0123456789ab.job-1/displaced/p")
    for pattern in ("t", "t/*", "t/o*/*", "t/**/p"):
        with pytest.raises(mr.InputChangedError, match=place.url("t/out")):
            place.read(pattern, recursive=True)
    assert read(place, "t/oth*") == ["t/other/p"]
    put(place, "t/out/p")
    assert read(place, "t/*/p") == ["t/other/p", "t/out/p"]


@on("local", "hdfs")
@pytest.mark.parametrize("pattern", ["t/out", "t/out/*/*"])
def test_a_folder_listed_while_jobs_overwrite_it(place, pattern):
    versions = [[f"{version}{n}/p" for n in range(8)] for version in "ab"]
    overwrite(place, 0, versions[0])

    def jobs():
        for number in range(1, 6):
            overwrite(place, number, versions[number % 2])

    writer, seen = threading.Thread(target=jobs), set()
    writer.start()
    while writer.is_alive():
        with suppress(mr.InputChangedError, FileNotFoundError):
            seen.add(len(place.read(pattern, recursive=True).get_splits()))
    assert seen | {len(read(place, pattern, recursive=True))} == {8}


def test_a_folder_in_which_files_come_and_go_is_not_taken_for_replaced(tmp_path):
    for number in range(300):
        (tmp_path / str(number)).write_text("a\n")
    (tmp_path / "_SUCCESS").touch()

    def churn():
        for _ in range(2000):
            os.mkdir(tmp_path / ".scratch")
            shutil.rmtree(tmp_path / ".scratch")

    writer, seen = threading.Thread(target=churn), set()
    writer.start()
    while writer.is_alive() or not seen:
        seen.add(len(mr.TextInputFormat(tmp_path).get_splits()))
    assert seen == {300}
