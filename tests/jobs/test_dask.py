import os
import subprocess
import sys
from functools import partial

import pytest

import mrformats as mr
from engine_support import Squares, die_once, fail_at, files, partitions, prose, text_parts

bag = pytest.importorskip("dask.bag")
pytestmark = pytest.mark.usefixtures("dask_client")


@pytest.fixture
def numbers(tmp_path):
    """Two splits, of the keys 0 to 2 and 3 to 5."""
    (tmp_path / "six").write_bytes(b"abcdef")
    return mr.FixedLengthInputFormat(tmp_path / "six", record_length=1, max_split_size=3)


def test_a_bag_has_one_list_for_each_split(tmp_path):
    fmt = prose(tmp_path)
    records = fmt.to_dask()
    assert records.npartitions == 3
    assert [part.compute() for part in records.to_delayed()] == partitions(fmt)
    assert records.count().compute() == 3000


def test_splits_are_not_regrouped():
    assert Squares(250).to_dask().npartitions == 250


def test_no_splits_make_an_empty_bag(tmp_path):
    assert Squares(0).to_dask().compute() == []
    mr.TextOutputFormat(tmp_path / "out").write(Squares(0).to_dask())
    assert files(tmp_path / "out") == text_parts([[]])


def test_a_partition_feeds_every_consumer(numbers):
    records, expected = numbers.to_dask(), list(numbers)
    assert bag.zip(records, records).compute() == list(zip(expected, expected, strict=True))
    assert bag.concat([records.pluck(0), records.pluck(0)]).sum().compute() == 30


def test_a_partition_serves_as_a_list_or_an_iterator(numbers):
    def without_header(records):
        next(records)
        return [key for key, _ in records]

    records = numbers.to_dask()
    assert records.map_partitions(lambda p: [len(p), p[-1][0]]).compute() == [3, 2, 3, 5]
    assert records.map_partitions(without_header).compute() == [1, 2, 4, 5]


def test_files_are_streamed_through_a_mapper(numbers):
    def up_to_the_first(key, value):
        assert key == 0, "the rest of the partition was read"
        yield key, value

    records = mr.MultipleInputs([(numbers, up_to_the_first)]).to_dask()
    assert records.take(1) == ((0, b"a"),)


def test_a_persisted_bag_no_longer_needs_its_files(dask_client, tmp_path):
    records = prose(tmp_path).to_dask().persist()
    dask_client.gather(dask_client.futures_of(records))
    (tmp_path / "prose.txt").unlink()
    assert records.count().compute() == 3000


def test_input_errors_keep_their_class(tmp_path):
    (tmp_path / "bad.txt").write_bytes(b"ok\n\xff\n")
    with pytest.raises(mr.DecodeError) as caught:
        mr.TextInputFormat(tmp_path / "bad.txt").to_dask().compute()
    assert caught.value.offset == 3


@pytest.mark.parametrize("scheduler", ["cluster", "threads"])
def test_each_partition_is_a_part(tmp_path, scheduler):
    import dask

    records = Squares(3).to_dask().filter(lambda record: record[0] not in (3, 4, 5))
    with dask.config.set({} if scheduler == "cluster" else {"scheduler": scheduler}):
        mr.TextOutputFormat(tmp_path / "out").write(records)
    first, _, last = partitions(Squares(3))
    assert files(tmp_path / "out") == text_parts([first, [], last])


def test_multiple_outputs_take_a_bag(tmp_path):
    records = Squares(2).to_dask().starmap(lambda k, v: (f"odd={k % 2}/part", k, None))
    mr.MultipleOutputs(mr.TextOutputFormat(tmp_path / "out")).write(records)
    assert files(tmp_path / "out") == {
        "_SUCCESS": b"",
        "odd=0/part-r-00000": b"0\n2\n",
        "odd=0/part-r-00001": b"4\n",
        "odd=1/part-r-00000": b"1\n",
        "odd=1/part-r-00001": b"3\n5\n",
    }


def test_a_worker_killed_mid_write_repeats_nothing(tmp_path):
    fmt = Squares(3, size=100_000)
    records = fmt.to_dask().map(partial(die_once, tmp_path / "died", 190_000))
    mr.TextOutputFormat(tmp_path / "out").write(records)
    assert sorted(os.listdir(tmp_path)) == ["died", "out"]
    assert files(tmp_path / "out") == text_parts(partitions(fmt))


def test_a_failed_job_leaves_the_old_output(tmp_path):
    output = mr.TextOutputFormat(tmp_path / "out", overwrite=True)
    output.write([("old", 1)])
    with pytest.raises(ZeroDivisionError):
        output.write(Squares(3).to_dask().map(partial(fail_at, 7)))
    assert files(tmp_path / "out") == text_parts([[("old", 1)]])


@pytest.mark.parametrize(("module", "extra"), [("dask", "dask"), ("pyspark", "spark")])
def test_a_missing_engine_says_what_to_install(module, extra):
    use = "mrformats.MultipleInputs([]).to_dask()" if module == "dask" else "import mrformats.spark"
    code = f"import sys; sys.modules[{module!r}] = None; import mrformats; {use}"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert f"pip install 'mrformats[{extra}]'" in result.stderr


@pytest.mark.parametrize("reducers", [1, 3])
def test_word_count_parts_equal_the_local_ones(dask_client, tmp_path, reducers):
    fmt = mr.NLineInputFormat(prose(tmp_path).get_splits()[0].path, lines_per_split=100)
    mr.word_count(fmt, tmp_path / "local", reducers=reducers)
    assert mr.word_count(fmt, tmp_path / "engine", reducers=reducers, engine=dask_client) is None
    assert files(tmp_path / "engine") == files(tmp_path / "local")


def test_word_count_without_output_returns_the_counts(dask_client, tmp_path):
    for fmt in (prose(tmp_path), Squares(2), Squares(0)):
        assert mr.word_count(fmt, reducers=2, engine=dask_client) == mr.word_count(fmt)
