"""The database formats with word count, Spark and Dask."""

from functools import partial

import pytest

import mrformats as mr
from engine_support import die_once, fail_at

ROWS = [(n, f"row {n}") for n in range(900)]


@pytest.fixture(params=["spark", "dask_client"])
def distribute(request):
    """Turns a format into an RDD or a Bag."""
    engine = request.getfixturevalue(request.param)
    return lambda fmt: (
        fmt.to_rdd(engine.sparkContext) if request.param == "spark" else fmt.to_dask()
    )


def source_and_target(db):
    db.create("id INTEGER PRIMARY KEY, s TEXT", ROWS, "source")
    db.create("id INTEGER, s TEXT")
    source = mr.DBInputFormat(db.url, table="source", num_splits=3)
    return source, mr.DBOutputFormat(db.url, table="t")


def test_a_task_that_dies_and_is_retried_adds_its_rows_once(pg, distribute, tmp_path):
    source, target = source_and_target(pg)
    target.write(distribute(source).map(partial(die_once, tmp_path / "died", 590)))
    assert (tmp_path / "died").exists()
    assert pg.rows() == ROWS
    assert pg.tables() == ["source", "t"]


def test_a_job_that_fails_adds_nothing(maria, distribute):
    source, target = source_and_target(maria)
    with pytest.raises(Exception, match="own bug"):
        target.write(distribute(source).map(partial(fail_at, 890)))
    assert maria.rows() == []
    assert maria.tables() == ["source", "t"]
    maria.sql("SET lock_wait_timeout = 20", "DROP TABLE source")  # no reader was left open


@pytest.mark.parametrize("fixture", ["lite", "pg"])
def test_a_dataframe_has_the_columns_and_is_written_back(request, fixture, spark):
    db = request.getfixturevalue(fixture)
    source, target = source_and_target(db)
    frame = source.to_spark(spark)
    assert frame.columns == ["id", "s"]
    target.write(frame.select("s", "id"))
    assert db.rows() == ROWS


@pytest.mark.parametrize("reducers", [1, 3])
def test_word_count_writes_to_a_table(db, tmp_path, reducers):
    (tmp_path / "in.txt").write_text("to be or not to be 中文\n", encoding="utf-8")
    db.create("word VARCHAR(9) PRIMARY KEY, n BIGINT")
    mr.word_count(tmp_path / "in.txt", mr.DBOutputFormat(db.url, table="t"), reducers=reducers)
    assert dict(db.rows()) == {"to": 2, "be": 2, "or": 1, "not": 1, "中文": 1}
    assert db.tables() == ["t"]
