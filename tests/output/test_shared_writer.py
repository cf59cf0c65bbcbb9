"""Threads that share one file writer."""

import queue
from concurrent.futures import ThreadPoolExecutor

import pytest

import mrformats as mr
from writers import job_writer

pa = pytest.importorskip("pyarrow")

COUNT = 6000  # Each thread fills a piece, and so lets go of the GIL in mid-call.


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize(
    ("kind", "reader", "compression"),
    [
        (mr.TextOutputFormat, mr.KeyValueTextInputFormat, None),
        (mr.SequenceFileOutputFormat, mr.SequenceFileInputFormat, "snappy"),
    ],
)
def test_every_record_is_written_once_in_its_threads_order(
    tmp_path, kind, reader, compression, named
):
    def table(records):
        columns = list(zip(*records, strict=True))
        return pa.table(columns, list("abc"[: len(columns)])).to_reader(2500)

    ways = {
        "singly": lambda records: [writer.write(*record) for record in records],
        "list": lambda records: writer.write_all(records),
        "generator": lambda records: writer.write_all(record for record in records),
        "table": lambda records: writer.write_all(table(records)),
    }
    lines = [f"{number:0200}" for number in range(COUNT)]
    output = kind(tmp_path / "out", compression=compression)
    with (
        job_writer(mr.MultipleOutputs(output) if named else output) as writer,
        ThreadPoolExecutor(len(ways)) as pool,
    ):
        name = ["name"] * named
        list(pool.map(lambda way: ways[way]([(*name, way, line) for line in lines]), ways))
    found = reader(tmp_path / "out").collect()
    for way in ways:
        assert [line for key, line in found if key == way] == lines


def test_a_source_may_wait_for_a_thread_that_writes_or_write_itself(tmp_path):
    asked, answered = queue.Queue(), queue.Queue()

    def source():
        yield "a", 1
        writer.write("b", 2)
        asked.put(None)
        yield answered.get(timeout=60)

    with job_writer(mr.TextOutputFormat(tmp_path / "out")) as writer, ThreadPoolExecutor(1) as pool:
        writing = pool.submit(writer.write_all, source())
        asked.get(timeout=60)
        writer.write("c", 3)
        answered.put(("d", 4))
        writing.result()
    assert (tmp_path / "out/part-r-00000").read_text() == "a\t1\nb\t2\nc\t3\nd\t4\n"


def test_a_value_that_writes_while_it_is_written_raises_and_does_not_hang(tmp_path):
    class Meddler:
        def __str__(self):
            writer.write("a", 1)

    with job_writer(mr.TextOutputFormat(tmp_path / "out")) as writer:
        with pytest.raises(RuntimeError, match="inside"):
            writer.write("b", Meddler())
        writer.write("c", 3)
    assert (tmp_path / "out/part-r-00000").read_text() == "c\t3\n"
