"""Work is measured in bytes read, and not by the clock, so that a busy machine passes too."""

import gzip
import sys
from pathlib import Path

import pytest

import mrformats as mr

from . import run_python, sparse, write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
MiB = 1 << 20
PEAK = "\nprint(int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]) >> 10)"


def bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


def output_and_peak_mib(code, *arguments):
    *output, peak = run_python(code + PEAK, *arguments).split()
    return output, int(peak)


@pytest.mark.parametrize(
    ("unit", "options", "records"),
    [
        (b"\n\n", {"delimiter": "\n\n"}, 16 * MiB),
        (b"ab", {"delimiter": "abab"}, 8 * MiB),
        (b"aa", {"delimiter": "a" * 1000 + "b"}, 1),
        (b"\r\r", {}, 32 * MiB),
        (b"xx", {}, 1),
        (b"x" * 127 + b"\n", {"record_start": "^never"}, 1),
    ],
    ids=["chain", "periodic", "false starts", "only CR", "one line", "one entry"],
)
def test_each_byte_is_read_only_a_few_times(tmp_path, unit, options, records):
    path = write(tmp_path / "a", unit * (32 * MiB // len(unit)))
    fmt = mr.TextInputFormat(path, encoding=None, max_split_size=MiB, threads=2, **options)

    def through_splits():
        readers = map(fmt.create_record_reader, fmt.get_splits())
        return sum(len(batch) for reader in readers for batch in reader.batches())

    for action in (fmt.count, through_splits):
        before = bytes_read()
        assert action() == records
        assert bytes_read() - before < 8 * 32 * MiB  # rereading for each split would be 16 times


@pytest.mark.parametrize("delimiter", ["\0", "\0\0"], ids=["single", "chain"])
def test_nothing_but_delimiters_streams_in_bounded_memory(tmp_path, delimiter):
    path = sparse(tmp_path / "a", 64 * MiB)
    fmt = f"mr.TextInputFormat(sys.argv[1], delimiter={delimiter!r}, threads=2)"
    output, peak = output_and_peak_mib(f"print(sum(map(len, {fmt}.batches())))", path)
    assert output == [str(64 * MiB // len(delimiter))]
    assert peak < 200


@pytest.mark.parametrize("name", ["a", "a.gz"])
def test_an_endless_line_is_refused_or_skipped_in_bounded_memory(tmp_path, name):
    path = tmp_path / name
    if name == "a":
        with sparse(path, 512 * MiB).open("ab") as file:
            file.write(b"\nend\n")
    else:
        write(path, gzip.compress(bytes(8 * MiB)) * 64 + gzip.compress(b"\nend\n"))
    code = """
import warnings
warnings.simplefilter("ignore")
options = {"max_record_size": "1MiB", "threads": 2}
try:
    mr.TextInputFormat(sys.argv[1], **options).first()
except mr.RecordTooLargeError as error:
    print(error.offset)
print(*mr.TextInputFormat(sys.argv[1], on_bad_record="skip", **options).first())"""
    output, peak = output_and_peak_mib(code, path)
    assert output == ["0", str(512 * MiB + 1), "end"]
    assert peak < 200


def test_a_terabyte_line_is_refused_without_reading_it(tmp_path):
    fmt = mr.TextInputFormat(sparse(tmp_path / "a", 1 << 40), max_record_size="1MiB", threads=2)
    for action in (fmt.first, fmt.count):
        before = bytes_read()
        with pytest.raises(mr.RecordTooLargeError):
            action()
        assert bytes_read() - before < 256 * MiB


def test_the_first_record_of_a_huge_file_costs_little(tmp_path):
    path = sparse(tmp_path / "a", 1 << 40)
    for cls in (mr.TextInputFormat, mr.NLineInputFormat, mr.CombineTextInputFormat):
        before = bytes_read()
        assert cls(path, delimiter="\0", threads=2).take(2) == [(0, ""), (1, "")]
        assert bytes_read() - before < 64 * MiB
