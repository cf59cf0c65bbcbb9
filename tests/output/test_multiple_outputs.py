import gzip
import os
from collections import defaultdict

import pytest

import mrformats as mr
from engine_support import files


def text(tmp_path, **options):
    return mr.MultipleOutputs(mr.TextOutputFormat(tmp_path / "out", **options))


def test_each_name_gets_a_file_and_no_other_appears(tmp_path):
    text(tmp_path).write([("a", 1, 2), ("day=01/part", 3, 4), ["a", 5, 6], ("part", 7, None)])
    assert files(tmp_path / "out") == {
        "_SUCCESS": b"",
        "a-r-00000": b"1\t2\n5\t6\n",
        "day=01/part-r-00000": b"3\t4\n",
        "part-r-00000": b"7\n",
    }


def test_no_records_leave_only_success(tmp_path):
    text(tmp_path).write([])
    assert files(tmp_path) == {"out/_SUCCESS": b""}


@pytest.mark.parametrize(
    "name",
    [
        "",
        "/abs",
        "../up",
        "a/../../up",
        "a/./b",
        "_h",
        ".h",
        "a/_h/b",
        "a._COPYING_/b",
        "a_$folder$/b",
        "a//b",
        "a/",
        "a\0",
        "..\\x",
    ],
)
def test_a_name_that_would_hide_or_escape_is_refused(tmp_path, name):
    with pytest.raises(ValueError, match="output name"):
        text(tmp_path).write([("fine", 1, 2), (name, 1, 2)])
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("record", [(1, 2, 3), (None, 2, 3), (b"a", 2, 3), ("a", 1), "abc"])
def test_a_record_is_a_name_a_key_and_a_value(tmp_path, record):
    with pytest.raises(TypeError):
        text(tmp_path).write([record])


def test_a_file_and_a_folder_cannot_share_a_name(tmp_path):
    with pytest.raises((ValueError, OSError)):
        text(tmp_path).write([("a-r-00000/b", 1, 2), ("a", 1, 2)])
    assert os.listdir(tmp_path) == []


def test_three_arrow_columns_are_records(tmp_path):
    pa = pytest.importorskip("pyarrow")
    names = pa.array(["a", "b", "a"]).dictionary_encode()
    text(tmp_path).write(pa.table({"name": names, "key": [1, 2, 3], "value": ["x", "y", None]}))
    assert files(tmp_path / "out") == {
        "_SUCCESS": b"",
        "a-r-00000": b"1\tx\n3\n",
        "b-r-00000": b"2\ty\n",
    }


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_thousands_of_names_need_few_open_files_and_keep_their_order(tmp_path, compression):
    resource = pytest.importorskip("resource")
    # Enough to spill several times, with twelve busy names of which some start late.
    names = (
        f"hot{n % 24}" if n % 2 and n > 900 * (n % 24) else f"d{n % 7}/{n % 300}"
        for n in range(60_000)
    )
    records = [(name, n, "x" * 1500) for n, name in enumerate(names)]
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/dev/fd")) + 48, limits[1]))
    try:
        text(tmp_path, compression=compression).write(records)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    expected = defaultdict(list)
    for name, key, value in records:
        expected[f"{name}-r-00000{'.gz' if compression else ''}"].append(f"{key}\t{value}")
    found = files(tmp_path / "out")
    assert len(found) == len(expected) + 1 > 2000
    for name, lines in expected.items():
        data = gzip.decompress(found[name]) if compression else found[name]
        assert data.decode().splitlines() == lines


def test_each_sequence_file_has_its_own_classes_and_survives_a_spill(tmp_path, oracle):
    records = [(f"n{n % 10}", n, "x" * 30_000) for n in range(500)] + [("odd", "k", 1.5)]
    output = mr.SequenceFileOutputFormat(tmp_path / "out", compression="snappy")
    mr.MultipleOutputs(output).write(records)
    for name in ("n0", "n9", "odd"):
        found = oracle.read_sequence_file(tmp_path / f"out/{name}-r-00000")
        assert found.records == [record[1:] for record in records if record[0] == name]


def test_tasks_share_folders_and_a_refused_record_leaves_no_file(tmp_path):
    output = text(tmp_path)
    committer = output.get_output_committer()
    committer.setup_job()
    for task, attempt, names in [
        (0, 0, ["a/b/x"]),
        (1, 0, ["a/b/x"]),
        (2, 0, []),
        (2, 1, ["late"]),
    ]:
        with output.get_record_writer(task, attempt) as writer:
            writer.write_all((name, task, None) for name in names)
            with pytest.raises(ValueError):
                writer.write("refused", "\n", None)
        committer.commit_task(task, attempt)
    committer.commit_job()
    assert files(tmp_path / "out") == {
        "_SUCCESS": b"",
        "a/b/x-r-00000": b"0\n",
        "a/b/x-r-00001": b"1\n",
    }


def test_a_partition_whose_column_starts_with_an_underscore_reads_back(tmp_path):
    text(tmp_path).write([("_day=1/part", "a", 1)])
    assert mr.KeyValueTextInputFormat(tmp_path, recursive=True).collect() == [("a", "1")]
