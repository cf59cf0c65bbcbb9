"""Shuffles on Spark and on Dask, and beside PySpark's own verbs."""

import random
from collections import Counter
from operator import add

import pytest

import mrformats as mr

from .model import OTHER, SPARK_JOINS, Listed, pairs, random_chain


@pytest.fixture(params=["spark", "dask_client"])
def engine(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("seed", range(4))
def test_a_random_chain_equals_plain_python(tmp_path, engine, seed, monkeypatch):
    monkeypatch.setattr("mrformats.verbs.shuffled.BUFFER_BYTES", 9000)
    fmt, expected = random_chain(tmp_path, random.Random(seed), most=3)
    assert fmt.collect(engine=engine) == expected


@pytest.fixture
def logged(tmp_path):
    """Sorted pairs, and how often the function before the sort has run."""

    def pair(number):
        with open(tmp_path / "calls", "a") as calls:
            calls.write(".")
        return number % 7, "word"

    return Listed(range(30)).map(pair).sort_by_key(), lambda: (tmp_path / "calls").stat().st_size


SORTED = sorted((number % 7, "word") for number in range(30))


def test_an_engine_writes_the_same_parts_and_maps_once(tmp_path, engine, logged):
    fmt, calls = logged
    mr.TextOutputFormat(tmp_path / "there").write(fmt, engine=engine)
    assert dict(mr.word_count(fmt, engine=engine)) == {"word": 30}
    assert calls() == 60
    mr.TextOutputFormat(tmp_path / "here").write(fmt, workers=1)
    here, there = (sorted(tmp_path.glob(f"{it}/part*")) for it in ("here", "there"))
    assert [part.read_bytes() for part in here] == [part.read_bytes() for part in there]
    assert Listed([]).shuffle().count(engine=engine) == 0


def test_rdds_and_data_frames_map_once(spark, logged):
    fmt, calls = logged
    assert fmt.to_rdd(spark.sparkContext).collect() == SORTED
    frame = fmt.to_spark(spark)
    assert (frame.columns, list(map(tuple, frame.collect()))) == (["key", "value"], SORTED)
    assert calls() == 60


def test_a_bag_maps_once(dask_client, logged):
    fmt, calls = logged
    assert fmt.to_dask().compute(scheduler=dask_client) == SORTED
    assert fmt.to_dask().map(len).sum().compute(scheduler=dask_client) == 60
    assert calls() == 60


def test_the_verbs_mean_what_pysparks_do(tmp_path, spark):
    ours = pairs(tmp_path, random.Random(0)).map_values(int)
    theirs, other = (spark.sparkContext.parallelize(list(it), 2) for it in (ours, OTHER))
    cases = [
        (ours.reduce_by_key(add), theirs.reduceByKey(add)),
        (ours.group_by_key().map_values(sorted), theirs.groupByKey().mapValues(sorted)),
        (ours.distinct().reduce_by_key(add), theirs.distinct().reduceByKey(add)),
    ]
    for how, name in SPARK_JOINS.items():
        cases.append((ours.join(Listed(OTHER), how), getattr(theirs, name)(other)))
    for fmt, rdd in cases:
        assert Counter(map(repr, fmt)) == Counter(map(repr, rdd.collect()))
    assert [key for key, _ in ours.sort_by_key()] == theirs.sortByKey().keys().collect()
