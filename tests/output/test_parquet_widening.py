"""Tasks that find different schemas write parts of one."""

import os
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mrformats as mr
from mrformats.output.base import run_task, running_job
from mrformats.output.local import LocalCommitter

ROWS = [
    {"n": 0, "text": None, "tags": [], "x": 1, "at": {"a": 1}},
    {"x": 2, "tags": [], "n": 1, "text": "b", "rare": date(2027, 1, 4), "big": 1},
    {"n": 2, "text": None, "tags": ["t"], "x": 0.5, "at": {"b": "c"}, "big": 2**63},
    {"n": 3},
]
ABSENT = dict.fromkeys(["n", "text", "tags", "x", "at", "rare", "big"])
READ = [ABSENT | row for row in ROWS]
READ[0]["at"], READ[2]["at"] = {"a": 1, "b": None}, {"a": None, "b": "c"}


@pytest.fixture
def numbers(tmp_path):
    (tmp_path / "in").mkdir()
    for number in range(len(ROWS)):
        (tmp_path / f"in/{number}").write_text(f"{number}\n")
    return mr.TextInputFormat(tmp_path / "in").values().map(int)


def parts(folder):
    tables = [pq.ParquetFile(path).read() for path in sorted(folder.rglob("*.parquet"))]
    assert all(table.schema == tables[0].schema for table in tables)
    return tables


def write_tasks(output, *tasks):
    with running_job(output) as job:
        for number, records in enumerate(tasks):
            run_task(job, number, [records])


@pytest.mark.parametrize("workers", [1, 2])
def test_parts_get_the_widest_schema(tmp_path, numbers, workers):
    rows = numbers.map(ROWS.__getitem__)
    mr.ParquetOutputFormat(tmp_path / "out").write(rows, workers=workers)
    tables = parts(tmp_path / "out")
    assert [table.to_pylist() for table in tables] == [[row] for row in READ]
    assert tables[0].schema.names == list(ABSENT)
    assert sorted(os.listdir(tmp_path)) == ["in", "out"]


def test_partitions_and_full_files_keep_their_rows_in_order(tmp_path):
    rows = [{"k": n % 2, "n": n, "pad": os.urandom(1 << 16)} for n in range(80)]
    output = mr.ParquetOutputFormat(tmp_path / "out", partition_by="k", max_file_size="1MiB")
    write_tasks(output, rows, [], [{"k": 1, "n": 80.5}])
    assert len(tables := parts(tmp_path / "out")) > 4
    assert pa.concat_tables(tables)["n"].to_pylist() == [*range(0, 80, 2), *range(1, 80, 2), 80.5]
    assert len(pq.read_table(tmp_path / "out/k=0")) == 40


def test_named_files_keep_their_names(tmp_path):
    output = mr.MultipleOutputs(mr.ParquetOutputFormat(tmp_path / "out"))
    write_tasks(output, [("a-r-00000/b", {"v": 1})], [("c", {"v": Decimal("0.5")})])
    assert [it["v"].to_pylist() for it in parts(tmp_path / "out")] == [[1], [0.5]]
    assert os.listdir(tmp_path / "out/a-r-00000") == ["b-r-00000.parquet"]


@pytest.mark.parametrize(
    "values", [(1, "1"), (2**53 + 1, 0.5), (True, 1), ("a", b"a"), ({}, {"a": 1})], ids=str
)
def test_no_value_is_changed_to_fit(tmp_path, values):
    with pytest.raises(ValueError, match=r"'v'.*schema="):
        write_tasks(mr.ParquetOutputFormat(tmp_path / "out"), *([{"v": it}] for it in values))
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("can_exchange", [True, False])
def test_a_stop_while_rewriting_is_resumed(tmp_path, numbers, monkeypatch, can_exchange):
    replace = LocalCommitter.replace_task

    def stop_at_the_third(self, task, attempt):
        if task == 2:
            raise OSError("stopped")
        replace(self, task, attempt)

    if not can_exchange:
        monkeypatch.setattr("mrformats.output.local.exchange_folders", lambda *_: False)
    output, rows = mr.ParquetOutputFormat(tmp_path / "out"), numbers.map(lambda n: ROWS[n])
    with monkeypatch.context() as patch:
        patch.setattr(LocalCommitter, "replace_task", stop_at_the_third)
        with pytest.raises(OSError, match="stopped"):
            output.write(rows, resume=True, workers=1)
    output.write(rows, resume=True, workers=1)
    table = pa.concat_tables(parts(tmp_path / "out"))
    assert (table.to_pylist(), table.schema.names) == (READ, list(ABSENT))
