import gzip
import os
import pickle
import subprocess
import threading

import pytest

import mrformats as mr

from . import model, numbered_lines, python_command, run_python, through_splits, values

pytestmark = pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")


@pytest.fixture
def pipe(tmp_path):
    def make(data=None, name="pipe"):
        path = tmp_path / name
        os.mkfifo(path)
        if data is not None:
            threading.Thread(target=path.write_bytes, args=[data], daemon=True).start()
        return path

    return make


@pytest.mark.parametrize("read", [list, through_splits])
@pytest.mark.parametrize(
    "cls", [mr.TextInputFormat, mr.CombineTextInputFormat], ids=["text", "combine"]
)
def test_a_pipe_is_one_stream_with_true_offsets(pipe, cls, read):
    data = numbered_lines(100_000)
    fmt = cls(pipe(data), encoding=None, max_split_size=10)
    assert len(fmt.get_splits()) == 1
    assert read(fmt) == model(data)


def test_other_formats_and_codecs_read_pipes(pipe):
    assert values(mr.TextInputFormat(pipe(gzip.compress(b"a\nb\n"), "a.gz"))) == ["a", "b"]
    assert values(mr.NLineInputFormat(pipe(b"a\nb\n", "b"))) == ["a", "b"]
    assert values(mr.FixedLengthInputFormat(pipe(b"abcd", "c"), record_length=2)) == [b"ab", b"cd"]
    assert values(mr.TextInputFormat(pipe("上\n".encode("utf-16"), "d"), encoding="utf-16")) == [
        "上"
    ]
    assert dict(mr.word_count(pipe(b"a b a\n", "e"))) == {"a": 2, "b": 1}


def test_a_sequence_file_comes_through_a_pipe(pipe, tmp_path, oracle):
    records = [(str(number), "v") for number in range(50)]
    path = oracle.write_sequence_file(tmp_path / "s", records, compression="gzip", sync_every=7)
    assert mr.SequenceFileInputFormat(pipe(path.read_bytes())).collect() == records


@pytest.mark.parametrize("name", ["-", "/dev/stdin"])
def test_standard_input(name):
    code = "print(mr.TextInputFormat(sys.argv[1]).collect())"
    assert run_python(code, name, stdin=b"a\r\nb") == "[(0, 'a'), (3, 'b')]"


def test_a_second_read_is_an_error_and_not_an_empty_result():
    code = """
    fmt = mr.TextInputFormat("-")
    print(fmt.count())
    try:
        print(fmt.count())
    except ValueError:
        print("refused")
    """
    assert run_python(code, stdin=b"a\nb\n").split() == ["2", "refused"]


@pytest.mark.parametrize("action", [pickle.dumps, lambda f: f.shard(0, 2), lambda f: f.index()])
def test_a_pipe_cannot_be_pickled_sharded_or_indexed(pipe, action):
    with pytest.raises(ValueError):
        action(mr.TextInputFormat(pipe()))


@pytest.mark.timeout(60)
def test_a_line_arrives_without_waiting_for_more_and_the_reader_can_leave():
    command = python_command("print(mr.TextInputFormat('-').first(), flush=True)")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdin.write(b"early\n")
        child.stdin.flush()
        assert child.stdout.readline() == b"(0, 'early')\n"
        assert child.wait() == 0
