"""The smallest inputs on which Hadoop or another reader loses, repeats or garbles records."""

import bz2
import gzip

import pytest

import mrformats as mr

from . import TEXT_FORMATS, model, per_split, through_splits, until_error, values, write


@pytest.mark.parametrize(
    ("data", "delimiter", "expected"),
    [
        ("aaab", "aa", ["", "ab"]),
        ("a\n\n\nb\n\nc", "\n\n", ["a", "\nb", "c"]),
        ("xaaaaa", "aa", ["x", "", "a"]),
        ("ababab", "aba", ["", "bab"]),
        ("a\n\n\nb\n\n\n\n\nc\n\nd", "\n\n", ["a", "\nb", "", "\nc", "d"]),
        ("aaab", "aab", ["a"]),
        ("aaaaabbaab", "aab", ["aaa", "b"]),
    ],
)
def test_delimiters_that_overlap_or_start_falsely_at_a_border(tmp_path, data, delimiter, expected):
    path = write(tmp_path / "a", data.encode())
    for size in range(1, len(data) + 1):
        fmt = mr.TextInputFormat(path, delimiter=delimiter, max_split_size=size)
        assert values(through_splits(fmt)) == expected, size


@pytest.mark.parametrize("edge", [4096, 1 << 16, 1 << 18, 1 << 20])
def test_a_false_start_at_a_buffers_edge(tmp_path, edge):
    for length in range(edge - 4, edge + 1):
        fmt = mr.TextInputFormat(write(tmp_path / "a", b"x" * length + b"aaaby"), delimiter="aab")
        assert fmt.collect() == [(0, "x" * length + "a"), (length + 4, "y")]


@pytest.mark.filterwarnings("ignore:.*skip")
@pytest.mark.parametrize("data", [b"a\nbcdef\ng\n", b"abcdefghij\nk\n", b"abcd\n"])
def test_a_long_line_near_a_border_leaves_no_fragment(tmp_path, data):
    path = write(tmp_path / "a", data)
    for size in range(1, len(data) + 1):
        options = {"encoding": None, "max_record_size": 3, "max_split_size": size}
        kept = through_splits(mr.TextInputFormat(path, on_bad_record="skip", **options))
        assert kept == [(at, line) for at, line in model(data) if len(line) <= 3]
        with pytest.raises(mr.RecordTooLargeError):
            through_splits(mr.TextInputFormat(path, **options))


@pytest.mark.parametrize("data", [b"\n\n", b"\ra\n", b"\na"])
def test_n_line_gives_an_empty_first_line_once(tmp_path, data):
    fmt = mr.NLineInputFormat(write(tmp_path / "a", data), encoding=None)
    assert per_split(fmt) == [[record] for record in model(data)]


@pytest.mark.parametrize(("name", "compress"), [("a.gz", gzip.compress), ("a.bz2", bz2.compress)])
def test_n_line_counts_the_lines_inside_a_compressed_file(tmp_path, name, compress):
    fmt = mr.NLineInputFormat(write(tmp_path / name, compress(b"a\nb\nc\n")), lines_per_split=2)
    assert per_split(fmt) == [[(0, "a"), (2, "b")], [(4, "c")]]


@pytest.mark.parametrize(
    ("line", "separator", "expected"),
    [
        ("a::b", "::", ("a", "b")),
        ("a§b", "§", ("a", "b")),
        ("façade", "§", ("façade", "")),
        ("aébéc", "é", ("a", "béc")),
    ],
)
def test_the_whole_separator_is_used(tmp_path, line, separator, expected):
    path = write(tmp_path / "a", line.encode())
    assert mr.KeyValueTextInputFormat(path, separator=separator).collect() == [expected]


def test_combined_records_know_their_file_and_offset(tmp_path):
    paths = [str(write(tmp_path / name, b"x\n")) for name in "ab"]
    fmt = mr.CombineTextInputFormat(tmp_path).with_path()
    assert per_split(fmt) == [[(paths[0], 0, "x"), (paths[1], 0, "x")]]


def test_a_bad_byte_is_reported_by_its_place_in_the_file(tmp_path):
    path = write(tmp_path / "a", b"ok\n" * 10_000 + b"\xff\n")
    records, error = until_error(mr.TextInputFormat(path))
    assert len(records) == 10_000
    assert (type(error), error.path, error.offset) == (mr.DecodeError, str(path), 30_000)


@pytest.mark.parametrize("cls", TEXT_FORMATS)
def test_only_the_delimiter_ends_a_record(tmp_path, cls):
    path = write(tmp_path / "a", '{"t":"a\u2028b\x85\x0b\x0c\x1c"}\n'.encode())
    assert len(through_splits(cls(path))) == 1
    path = write(tmp_path / "b", b"x\ry\tu\nz\tv\n")
    assert len(through_splits(cls(path, delimiter="\n"))) == 2


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("cut.zst", b"(\xb5/\xfd\x00\x581\x00\x00a\nb\nc\n"[:-2]),
        ("crc.gz", gzip.compress(b"a\nb\n")[:-8] + b"\0\0\0\0\x04\0\0\0"),
    ],
    ids=["zstd", "gzip"],
)
def test_a_cut_stream_or_wrong_checksum_is_an_error(tmp_path, name, data):
    fmt = mr.TextInputFormat(write(tmp_path / name, data))
    for action in (fmt.collect, fmt.count):
        with pytest.raises(mr.CorruptInputError, match=name):
            action()


@pytest.mark.parametrize(
    "lines",
    [["x^2 + 1"], ["BZh91AY&SY"], ["a" * 3_000_000, "b"], ["a\0b"], ["", "", "a", "", ""]],
    ids=["like zlib", "like bzip2", "long", "nul", "blank"],
)
def test_odd_looking_text_is_plain_records(tmp_path, lines):
    path = write(tmp_path / "a.txt", "".join(line + "\n" for line in lines).encode())
    assert values(mr.TextInputFormat(path)) == lines


def test_uncommitted_output_is_not_read(tmp_path):
    write(tmp_path / "part-00000", b"kept\n")
    write(tmp_path / "_SUCCESS", b"")
    write(tmp_path / "_temporary/0/part-00001", b"uncommitted\n")
    for recursive in (False, True):
        assert values(mr.TextInputFormat(tmp_path, recursive=recursive)) == ["kept"]
