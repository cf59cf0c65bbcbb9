import datetime
import gzip
import os
import re
from functools import partial
from pathlib import Path

import pytest

import mrformats as mr
from engine_support import Squares, die_once, fail_at, files, partitions, prose, text_parts


def glommed(frame):
    return [list(map(tuple, part)) for part in frame.rdd.glom().collect()]


def test_an_rdd_has_one_partition_for_each_split(spark, tmp_path):
    fmt = prose(tmp_path)
    assert fmt.to_rdd(spark.sparkContext).glom().collect() == partitions(fmt)


def test_a_dataframe_has_one_partition_for_each_split(spark, tmp_path):
    fmt = prose(tmp_path)
    frame = fmt.to_spark(spark)
    assert frame.dtypes == [("offset", "bigint"), ("line", "string")]
    assert glommed(frame) == partitions(fmt)


def test_a_format_from_a_notebook_reaches_the_executors(spark):
    class Split:
        pass

    class Local(mr.InputFormat):
        def get_splits(self):
            return [Split()]

        def create_record_reader(self, split):
            yield type(split).__name__, 1.5

    assert Local().to_rdd(spark.sparkContext).collect() == [("Split", 1.5)]
    assert glommed(Local().to_spark(spark)) == [[("Split", 1.5)]]


def test_no_splits_give_no_rows_and_one_empty_part(spark, tmp_path):
    (tmp_path / "in").mkdir()
    fmt = mr.TextInputFormat(tmp_path / "in")
    for name, records in [("rdd", fmt.to_rdd(spark.sparkContext)), ("df", fmt.to_spark(spark))]:
        mr.TextOutputFormat(tmp_path / name).write(records)
        assert files(tmp_path / name) == text_parts([[]])


def test_the_source_is_found_by_name_and_takes_options(spark, tmp_path):
    paths = [tmp_path / "a.txt", tmp_path / "b.txt"]
    for path in paths:
        path.write_bytes(b"k=\xff\nl=2\n")
    reader = spark.read.format("mrformats").options(
        format="KeyValueTextInputFormat", separator="=", encoding="none", max_split_size=3
    )
    frame = reader.option("with_path", True).load(list(map(str, paths)))
    assert frame.columns == ["path", "key", "value"]
    splits = [[(b"k", b"\xff")], [(b"l", b"2")], []]
    assert glommed(frame) == [
        [(str(path), *pair) for pair in split] for path in paths for split in splits
    ]


def test_the_manuals_example_runs_our_source(spark, tmp_path):
    page = (Path(__file__).parents[2] / "docs/engines.md").read_text()
    [code] = [it for it in re.findall(r"(?s)```py\n(.*?)```", page) if '"mrformats"' in it]
    (tmp_path / "pairs").write_text("k=v\n")
    exec(code.replace("/data", tmp_path.as_posix()), {"spark": spark})
    assert mr.SequenceFileInputFormat(tmp_path / "out").collect() == [("k", "v")]


def test_a_schema_is_matched_by_name_where_it_has_our_names(spark, tmp_path):
    (tmp_path / "in").write_text("k\tv\n")

    def read(schema):
        reading = spark.read.format("mrformats").option("format", "keyvalue").schema(schema)
        return reading.load(str(tmp_path / "in")).collect()[0].asDict()

    assert read("value string, KEY string") == {"value": "v", "KEY": "k"}
    assert read("key string, b string") == {"key": "k", "b": "v"}
    with pytest.raises(Exception, match="the schema must name some of"):
        read("value string, b string")


def test_registering_a_known_source_does_no_harm(spark, tmp_path):
    from mrformats.spark import register

    register(spark)
    with pytest.raises(Exception, match="max_spilt_size"):
        spark.read.format("mrformats").load(str(tmp_path), max_spilt_size=1)


def test_an_rdd_is_written_where_it_is(spark, tmp_path):
    records = Squares(3).to_rdd(spark.sparkContext).filter(lambda r: r[0] not in (3, 4, 5))
    mr.TextOutputFormat(tmp_path / "out").write(records)
    first, _, last = partitions(Squares(3))
    assert files(tmp_path / "out") == text_parts([first, [], last])


def test_a_dataframe_gives_the_bytes_of_its_rows(spark, tmp_path):
    frame = spark.range(0, 6, 1, 3).where("id % 4 < 2")
    frame = frame.selectExpr("id / 4", "date_add(date'2027-01-01', int(id))")
    mr.TextOutputFormat(tmp_path / "out").write(frame)
    rows = [[(n / 4, datetime.date(2027, 1, 1 + n)) for n in ns] for ns in ([0, 1], [], [4, 5])]
    assert files(tmp_path / "out") == text_parts(rows)


def test_the_source_writes_through_the_committer(spark, tmp_path):
    out = tmp_path / "out"

    def save(mode, value, **options):
        frame = spark.range(0, 2, 1, 2).selectExpr("id", value)
        frame.write.format("mrformats").mode(mode).save(str(out), **options)

    save("append", "'old'")
    with pytest.raises(Exception, match="FileExistsError"):
        save("append", "'new'")
    with pytest.raises(Exception, match="line break"):
        save("overwrite", "if(id = 1, 'a\nb', 'new')")
    assert files(out) == text_parts([[(0, "old")], [(1, "old")]])
    save("overwrite", "'new'", compression="gzip", separator=",")
    assert gzip.decompress((out / "part-r-00001.gz").read_bytes()) == b"1,new\n"
    assert os.listdir(tmp_path) == ["out"]


def test_a_worker_killed_mid_write_repeats_nothing(spark, tmp_path):
    fmt = Squares(3, size=100_000)
    records = fmt.to_rdd(spark.sparkContext).map(partial(die_once, tmp_path / "died", 190_000))
    mr.TextOutputFormat(tmp_path / "out").write(records)
    assert sorted(os.listdir(tmp_path)) == ["died", "out"]
    assert files(tmp_path / "out") == text_parts(partitions(fmt))


def test_a_failed_job_leaves_the_old_output(spark, tmp_path):
    output = mr.TextOutputFormat(tmp_path / "out", overwrite=True)
    output.write([("old", 1)])
    with pytest.raises(Exception, match="the job's own bug"):
        output.write(Squares(3).to_rdd(spark.sparkContext).map(partial(fail_at, 7)))
    assert files(tmp_path / "out") == text_parts([[("old", 1)]])


@pytest.mark.parametrize("compression", [None, "snappy"])
def test_pyspark_reads_our_sequence_files(spark, tmp_path, compression):
    records = [(n, {"half": n / 2, "text": f"é{n}"}) for n in range(1000)]
    mr.SequenceFileOutputFormat(tmp_path / "out", compression=compression).write(records)
    assert spark.sparkContext.sequenceFile(str(tmp_path / "out")).collect() == records


def test_word_count_parts_equal_the_local_ones(spark, tmp_path):
    fmt = prose(tmp_path)
    mr.word_count(fmt, tmp_path / "local", reducers=3)
    assert mr.word_count(fmt, tmp_path / "engine", reducers=3, engine=spark) is None
    assert files(tmp_path / "engine") == files(tmp_path / "local")


def test_word_count_without_output_returns_the_counts(spark, tmp_path):
    for fmt in (prose(tmp_path), Squares(2), Squares(0)):
        assert mr.word_count(fmt, reducers=2, engine=spark) == mr.word_count(fmt)
