import contextlib
import gzip
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import mrformats as mr
from mrformats.cli import main
from oracle import DELIMITER, MAX_SIZE
from package.test_manual import code_of
from reading import numbered_lines, sparse, write

COMMAND = [sys.executable, "-m", "mrformats"]
PAGE = Path(__file__).parents[2] / "docs/cli.md"
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals, terminals or a shell")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "a", b"b a\r\nc\xc3\xa9 a\n\na:b\n")
    write(tmp_path / "z.gz", gzip.compress(b"zipped\n"))
    write(tmp_path / "bad", b"ok\n\xff\n")
    write(tmp_path / "d/sub/x", b"x\n")


@pytest.fixture
def run(capfdbinary):
    """Runs a command line in this process, giving its status, output and messages."""

    def call(line):
        try:
            status = main(shlex.split(line))
        except SystemExit as leaving:
            status = leaving.code
        output, messages = capfdbinary.readouterr()
        return status, output, messages.decode()

    return call


@pytest.mark.parametrize(
    ("line", "output"),
    [
        ("cat a z.gz", "b a\ncé a\n\na:b\nzipped\n".encode()),
        ("cat d --recursive z.gz", b"x\nzipped\n"),
        ("cat bad --encoding none", b"ok\n\xff\n"),
        ("cat bad --encoding latin-1", "ok\nÿ\n".encode()),
        ("cat bad --errors replace", "ok\n\ufffd\n".encode()),
        ("cat z.gz --separator p", b"zi\tped\n"),
        ("cat z.gz --format KeyValueTextInputFormat", b"zipped\t\n"),
        ("cat d/sub/x --record-length 1", b"x\n\n\n"),
        ("count a z.gz", b"5\n"),
        ("count a -f nline", b"4\n"),
        (r"count a --delimiter '\n\n'", b"2\n"),
        (r"count a --delimiter '\x61'", b"4\n"),
        (r"count a --delimiter '\q' --delimiter '\x3A'", b"2\n"),
        (r"count a --delimiter '-\x8'", b"1\n"),
        ("count -q -- a", b"4\n"),
        (f"count a -D {DELIMITER}=a", b"4\n"),
        (f"count a -D{DELIMITER}=a --delimiter :", b"2\n"),
        ("count a --record-start ^a", b"2\n"),
        ("wordcount a", "a\t2\na:b\t1\nb\t1\ncé\t1\n".encode()),
        ("wordcount a,a --top 1", b"a\t4\n"),
        ("--version", f"mrformats {mr.__version__}\n".encode()),
    ],
)
def test_what_a_command_prints(run, line, output):
    assert run(line) == (0, output, "")


@pytest.mark.parametrize(
    ("line", "output"),
    [
        ("splits a --max-split-size 10", "a:0+10\na:10+6\n"),
        (f"splits a -D {MAX_SIZE}=10", "a:0+10\na:10+6\n"),
        ("splits a --block-size 1k", "a:0+16\n"),
        ("splits a --lines-per-split 2", "a:0+10\na:10+5\n"),
        ("splits a bad --format combine", "a:0+16\tbad:0+5\n"),
    ],
)
def test_splits_are_one_a_line(run, tmp_path, line, output):
    assert run(line)[1].decode().replace(f"{tmp_path}{os.sep}", "") == output


def test_a_sequence_file_is_known_by_its_header(run, oracle, tmp_path):
    records = [(1, b"\x01\xab"), (2, b"")]
    classes = "IntWritable", "BytesWritable"
    oracle.write_sequence_file(tmp_path / "s", records, *classes, compression="snappy")
    oracle.write_sequence_file(tmp_path / "maps/part-0", [("k", "a b a")], map_file=True)
    assert run("cat s") == run("cat s -f sequence") == (0, b"1\t01 ab\n2\t\n", "")
    assert run("count s")[1] == b"2\n"
    assert run("splits s")[1].count(b"\n") == 1
    assert run("wordcount maps")[1] == b"a\t2\nb\t1\n"


def test_a_job_takes_flags_or_hadoops_keys(run, oracle, tmp_path):
    theirs = oracle.word_count([tmp_path / "a"], tmp_path / "theirs", 2)
    assert run("wordcount a --reducers 2 out") == (0, b"", "")
    assert {path.name: path.read_bytes() for path in Path("out").iterdir()} == theirs
    assert run("wordcount a out")[0] == 1

    keys = "-D mapreduce.job.reduces=2 -D mapred.output.compress=true"
    keys += " -D mapred.output.compression.codec=org.apache.hadoop.io.compress.GzipCodec"
    assert run(f"wordcount {keys} --overwrite a out")[0] == 0
    assert gzip.decompress(Path("out/part-r-00001.gz").read_bytes()) == theirs["part-r-00001"]


@pytest.mark.parametrize(
    ("line", "mention"),
    [
        ("count nope", "nope"),
        ("count 'no\npe'", "no pe"),
        ("count d", "--recursive"),
        ("cat bad", "--encoding, or --errors replace"),
        ("cat a --max-record-size 2", "--max-record-size"),
        ("count a --block-size lots", "lots"),
        ("count a --threads many", "--threads"),
        ("count a --format fixed", "--record-length"),
        ("count a --format text --separator ,", "--separator"),
        ("count a --format sequence", "SequenceFile"),
        (f"count a -D {MAX_SIZE}s=1", MAX_SIZE),
        ("count a -D oops", "KEY=VALUE"),
        ("wordcount a d", "d"),
        ("wordcount a out --reducers 0", "reducers"),
        ("count a --format avro", "key-value"),
        ("count --record-start --recursive a", "--record-start"),
        ("count a --delimiter -q", "--delimiter"),
        ("count a --delimiter --threads=1", "--delimiter"),
        ("count a --recurs", "--recurs"),
        ("count a --growing=no", "--growing"),
        ("wordcount a out more", "more"),
        ("count", "INPUT"),
        ("frobnicate", "wordcount"),
        ("", "COMMAND"),
    ],
)
def test_a_failure_is_one_line(run, line, mention):
    status, _, message = run(line)
    assert status != 0 and message.count("\n") == 1
    assert message.startswith("mrformats") and mention in message


def test_records_before_a_fault_are_printed_and_a_warning_is_one_line(run):
    assert run("cat bad")[:2] == (1, b"ok\n")
    done = subprocess.run([*COMMAND, "cat", "bad", "--on-bad-record=skip"], capture_output=True)
    assert (done.returncode, done.stdout) == (0, b"ok\n")
    assert re.fullmatch(rb"mrformats: warning: .*\n", done.stderr)


def test_standard_input_is_not_spent_on_finding_its_format():
    assert subprocess.check_output([*COMMAND, "cat", "-"], input=b"a\r\nb") == b"a\nb\n"


@pytest.mark.parametrize("arguments", [["cat"], ["splits", "--max-split-size", "20"]])
def test_a_closed_pipe_ends_the_command_quietly(tmp_path, arguments):
    path = write(tmp_path / "long", numbered_lines(200_000))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, *arguments, path], **pipes) as child:
        assert child.stdout.readline()
        child.stdout.close()
        assert (child.stderr.read(), child.wait()) == (b"", 0)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a full device")
def test_a_full_disk_is_a_failure():
    with open("/dev/full", "wb") as full:
        done = subprocess.run([*COMMAND, "cat", "a"], stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 1 and done.stderr.count(b"\n") == 1


@posix
@pytest.mark.timeout(120)
@pytest.mark.parametrize("command", ["wordcount", "count", "cat"])
def test_a_terminal_gets_a_progress_bar_and_ctrl_c_ends_it_quietly(tmp_path, command):
    import fcntl
    import struct
    import termios

    endless = sparse(tmp_path / "endless", 1 << 42)
    ours, theirs = os.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    with subprocess.Popen(
        [*COMMAND, command, endless, *["out"] * (command == "wordcount"), "--delimiter", r"\0"],
        stdout=subprocess.DEVNULL,
        stderr=theirs,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as child:
        os.close(theirs)
        try:
            screen = b""
            while b"00:0" not in screen:  # the bar's clock
                screen += os.read(ours, 4096)
            child.send_signal(signal.SIGINT)
            with contextlib.suppress(OSError):
                while more := os.read(ours, 4096):
                    screen += more
            assert child.wait(30) == 130
        finally:
            child.kill()
            os.close(ours)
    assert b"Traceback" not in screen and not list(tmp_path.glob("*out*"))


@posix
def test_the_manuals_examples_run_and_it_names_every_flag(run, tmp_path):
    script = f'mrformats() {{ {shlex.join(COMMAND)} "$@"; }}\n{code_of(PAGE, "sh")}'
    (tmp_path / "empty").mkdir()
    subprocess.run(["bash", "-eo", "pipefail", "-c", script], cwd=tmp_path / "empty", check=True)
    flags = set(re.findall(r"(?m)^ +(?:-\w, )?(--[\w-]+)", run("wordcount -h")[1].decode()))
    page = PAGE.read_text(encoding="utf-8")
    assert len(flags) > 20 and [flag for flag in flags if flag not in page] == []


@posix
def test_a_path_need_not_be_utf8(tmp_path):
    write(tmp_path / os.fsdecode(b"\xff"), b"x\n")
    assert subprocess.check_output([*COMMAND, "cat", b"\xff"]) == b"x\n"


def test_cat_gives_escaped_bytes_back(run):
    assert run("cat bad --errors surrogateescape") == (0, b"ok\n\xff\n", "")


@pytest.mark.parametrize("line", ["wordcount a -", "wordcount a --top -1"])
def test_word_count_refuses_what_it_would_misread(run, line):
    assert run(line)[:2] == (1, b"") and not os.path.exists("-")
