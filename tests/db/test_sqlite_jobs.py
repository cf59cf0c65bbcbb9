"""A job may read the SQLite file that it writes to."""

import os
import sqlite3
from contextlib import closing

import pytest

import mrformats as mr

COUNT = 3000


@pytest.fixture
def url(tmp_path):
    path = tmp_path / "a #1.db"
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("CREATE TABLE source (n INTEGER PRIMARY KEY)")
        connection.execute("CREATE TABLE target (n INTEGER, text TEXT)")
        connection.executemany("INSERT INTO source VALUES (?)", zip(range(COUNT)))
    return f"sqlite:///{path}?timeout=5"


@pytest.mark.parametrize("workers", [1, 3])
def test_verbs_between_two_tables(tmp_path, url, workers):
    rows = mr.DBInputFormat(url, table="source", num_splits=6).values().map(lambda it: (it.n, it.n))
    mr.DBOutputFormat(url, table="target").write(rows, workers=workers)
    written = mr.DBInputFormat(url, table="target").values()
    assert sorted(written) == [(n, str(n)) for n in range(COUNT)]
    assert os.listdir(tmp_path) == ["a #1.db"]


def test_only_the_commit_waits_for_a_reader(tmp_path, url):
    os.chmod(tmp_path / "a #1.db", 0o600)
    output = mr.DBOutputFormat(url, table="target")
    committer = output.get_output_committer()
    with iter(mr.DBInputFormat(url, table="source")) as reader:
        next(reader)
        committer.setup_job()
        with output.get_record_writer(0) as writer:
            writer.write(1, "a")
        committer.commit_task(0)
    assert len({file.stat().st_mode for file in tmp_path.iterdir()}) == 1
    committer.commit_job()
    assert list(mr.DBInputFormat(url, table="target").values()) == [(1, "a")]


def test_a_failed_job_leaves_nothing(tmp_path, url):
    rows = mr.DBInputFormat(url, table="source", num_splits=3).values()
    with pytest.raises(ZeroDivisionError):
        mr.DBOutputFormat(url, table="target").write(
            rows.map(lambda it: (it.n, 1 / (it.n - 2500))), workers=1
        )
    assert mr.DBInputFormat(url, table="target").count() == 0
    assert os.listdir(tmp_path) == ["a #1.db"]
