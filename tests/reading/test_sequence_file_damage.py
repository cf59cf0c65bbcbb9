import random
import struct
import sys

import pytest

import mrformats as mr

from . import run_python, through_splits, until_error, write
from .test_sequence_files import LAYOUTS, THREE_LAYOUTS
from .test_sequence_files import write as write_with_hadoop

RECORDS = [(f"key {number}", "value " * number) for number in range(9)]
MARKER = 20  # bytes


@pytest.fixture
def make(tmp_path, oracle):
    def bytes_of(layout, records=RECORDS):
        return write_with_hadoop(oracle, tmp_path / "s", records, layout, sync_every=3).read_bytes()

    return bytes_of


def read(tmp_path, data):
    return until_error(mr.SequenceFileInputFormat(write(tmp_path / "damaged", data)))


def markers(data, header_size):
    marker = b"\xff" * 4 + data[header_size - 16 : header_size]
    return [at for at in range(len(data)) if data.startswith(marker, at)]


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_a_file_cut_short_is_an_error_unless_cut_between_records(tmp_path, make, layout):
    data, in_blocks = make(layout), layout[1] == "block"
    whole = {len(make(layout, RECORDS[:n])): n for n in range(0, 10, 3 if in_blocks else 1)}
    if not in_blocks:
        whole |= {size - MARKER: n for size, n in whole.items() if n and n % 3 == 0}
    for size in range(len(data)):
        records, error = read(tmp_path, data[:size])
        assert records == RECORDS[: max((n for end, n in whole.items() if end <= size), default=0)]
        if size in whole:
            assert error is None, size
        else:
            assert isinstance(error, mr.CorruptInputError), size
            assert error.path == str(tmp_path / "damaged")
            with pytest.raises(mr.CorruptInputError):
                mr.SequenceFileInputFormat(error.path).count()


@pytest.mark.parametrize("layout", THREE_LAYOUTS, ids=str)
def test_a_bad_marker_is_an_error_wherever_the_file_is_split(tmp_path, make, layout):
    data = bytearray(make(layout))
    data[markers(data, len(make(layout, [])))[1] + 9] ^= 1
    records, error = read(tmp_path, data)
    assert records == RECORDS[: 3 if layout[1] == "block" else 6]
    assert isinstance(error, mr.CorruptInputError)
    fmt = mr.SequenceFileInputFormat(error.path)
    for at in range(1, len(data), 3):
        with pytest.raises(mr.CorruptInputError):
            for start, length in [(0, at), (at, len(data) - at)]:
                list(fmt.create_record_reader(mr.FileSplit(error.path, start, length)))


@pytest.mark.parametrize("layout", THREE_LAYOUTS, ids=str)
@pytest.mark.parametrize("tail", ["another file", "zeros"])
def test_whatever_follows_the_last_record_is_an_error(tmp_path, make, layout, tail):
    records, error = read(tmp_path, make(layout) + (bytes(64) if tail == "zeros" else make(layout)))
    assert records == RECORDS and isinstance(error, mr.InputError)


@pytest.mark.parametrize("start", [b"", b"plain text\n" * 9, b"SEQ\x07", b"SEQ"])
def test_what_is_not_a_sequence_file_is_refused(tmp_path, make, start):
    data = start + make((None, "none"))[4:] if start == b"SEQ\x07" else start
    fmt = mr.SequenceFileInputFormat(write(tmp_path / "a", data))
    for action in (fmt.collect, fmt.count, fmt.header, lambda: through_splits(fmt)):
        with pytest.raises(mr.CorruptInputError, match="SequenceFile"):
            action()


def test_a_codec_that_we_lack_is_named(tmp_path, make):
    data = make(("gzip", "block")).replace(b"GzipCodec", b"LzopCodec")
    with pytest.raises((mr.InputError, ValueError), match="LzopCodec"):
        mr.SequenceFileInputFormat(write(tmp_path / "a", data)).collect()


@pytest.mark.parametrize("codec", ["deflate", "gzip", "bzip2"])
def test_a_flipped_bit_under_a_checksum_never_changes_a_record(tmp_path, make, codec):
    data, header_size = make((codec, "block")), len(make((codec, "block"), []))
    for at in range(header_size, len(data)):
        damaged = bytearray(data)
        damaged[at] ^= 1 << at % 8
        records, error = read(tmp_path, damaged)
        assert records == (RECORDS[: len(records)] if error else RECORDS), at


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_wild_lengths_cause_no_panic_and_no_huge_allocation(tmp_path, make, oracle):
    rng = random.Random(1)
    maps = [(n, {"a": {n: 0.5}, "b": b"x"}) for n in range(4)]
    path = oracle.write_sequence_file(tmp_path / "m", maps, "VIntWritable", "MapWritable")
    originals = [path.read_bytes(), *map(make, [*THREE_LAYOUTS, ("lz4", "record")])]
    wild = [struct.pack(">i", n) for n in (2**31 - 1, -2, 200 << 20, 0)]
    wild += [b"\x8c\x7f\xff\xff\xff", b"\x88" + b"\x7f" * 8, b"\x80" + b"\xff" * 8]
    for number in range(2500):
        data, patch = rng.choice(originals), rng.choice(wild)
        at = rng.randrange(4, len(data))
        write(tmp_path / f"cases/{number}", data[:at] + patch + data[at + len(patch) :])
    code = """
    refused = 0
    for entry in os.scandir(sys.argv[1]):
        for mode in ("python", "text"):
            try:
                mr.SequenceFileInputFormat(entry.path, mode=mode, threads=2).collect()
            except (mr.InputError, ValueError):
                refused += 1
    print(refused, int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) >> 10)
    """
    refused, peak_mib = map(int, run_python(code, tmp_path / "cases").split())
    assert refused > 2500 and peak_mib < 150


def test_maps_nested_without_end_do_not_overflow_the_stack(tmp_path, oracle):
    header = oracle.write_sequence_file(tmp_path / "s", [], "NullWritable", "MapWritable")
    value = b"\0\0\0\0\1\x89\x87" * 200_000 + bytes(5)  # {null: {null: ...}}
    path = write(tmp_path / "a", header.read_bytes() + struct.pack(">ii", len(value), 0) + value)
    code = """
    for mode in ("python", "text"):
        try:
            mr.SequenceFileInputFormat(sys.argv[1], mode=mode).collect()
        except mr.InputError:
            print("refused")
    """
    assert run_python(code, path).split() == ["refused"] * 2


@pytest.mark.parametrize("layout", THREE_LAYOUTS, ids=str)
def test_a_record_over_the_limit_is_refused(tmp_path, make, layout):
    path = write(tmp_path / "a", make(layout, [("k", "v" * 5_000_000)]))
    with pytest.raises(mr.RecordTooLargeError, match="max_record_size"):
        mr.SequenceFileInputFormat(path, max_record_size="1MiB").collect()
