"""`on_bad_file="skip"` keeps what comes before a fault, warns, and goes on."""

import gzip
import warnings
import zlib

import pytest

import mrformats as mr

from . import TEXT_FORMATS, model, numbered_lines, through_splits, until_error, values, write
from .archives import check_routes, packed, tar_of, zip_of
from .test_every_route_agrees import CODECS

pytestmark = pytest.mark.filterwarnings("ignore:skipping")
TEXT = numbered_lines(2000)


def warned_by(action):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        action()
    return [str(warning.message) for warning in caught]


def test_every_route_keeps_the_same_records_and_warns_of_each_file(tmp_path):
    stored = {
        "1-cut.gz": gzip.compress(TEXT)[:2000],
        "2-good": TEXT,
        "3-bytes": TEXT + b"\xff\n" + TEXT,
        "4-parquet": b"PAR1\x15" + TEXT,
        "5-empty.zst": b"",
        "6-cut.bz2": CODECS[".bz2"](TEXT) + CODECS[".bz2"](TEXT)[:500],
        "7-good.gz": gzip.compress(TEXT),
        "8-junk.xz": CODECS[".xz"](TEXT) + b"junk",
    }
    paths = [write(tmp_path / name, data) for name, data in stored.items()]
    expected = [record for path in paths for record in until_error(mr.TextInputFormat(path))[0]]
    assert len(expected) > 5 * 2000
    options = {"on_bad_file": "skip", "max_split_size": 3000, "_buffer_size": 999}
    fmt = mr.TextInputFormat(tmp_path, **options)
    check_routes(fmt, expected)
    for cls in TEXT_FORMATS:
        assert len(through_splits(cls(tmp_path, **options).shard(0, 2))) == (
            cls(tmp_path, **options).shard(0, 2).count()
        )
    damaged = [name for name in stored if "good" not in name]
    for action in (fmt.collect, fmt.count, fmt.to_arrow, fmt.index, lambda: mr.word_count(fmt)):
        messages = warned_by(action)
        assert len(messages) == len(damaged)
        assert all(name in message for name, message in zip(damaged, messages, strict=True))


def test_a_plain_file_is_still_split_where_no_record_can_end_it(tmp_path):
    path = write(tmp_path / "a", TEXT + b"\xff\n" + TEXT)
    fmt = mr.TextInputFormat(path, on_bad_file="skip", on_bad_record="skip", max_split_size=3000)
    assert len(fmt.get_splits()) > 5 and len(through_splits(fmt)) == 4000


@pytest.mark.parametrize("extension", ["", ".gz"])
@pytest.mark.parametrize(
    ("length", "kept"), [(0, 0), (512, 0), (512 + 17, 2), (1024, 9), (1100, 9), (1536 + 7, 10)]
)
def test_a_truncated_tar_keeps_its_whole_records(tmp_path, extension, length, kept):
    text = numbered_lines(9)
    path = tmp_path / f"a.tar{extension}"
    write(path, CODECS[extension](tar_of([("a", text), ("b", text)])[:length]))
    write(tmp_path / "b", b"next\n")
    with pytest.raises(mr.CorruptInputError, match="truncated"):
        mr.TextInputFormat(tmp_path)
    fmt = mr.TextInputFormat(tmp_path, on_bad_file="skip")
    check_routes(
        fmt, [(at, line.decode()) for at, line in (2 * model(text))[:kept]] + [(0, "next")]
    )
    [message] = warned_by(fmt.count)
    assert str(path) in message


def test_a_truncated_stream_keeps_what_gzip_would(tmp_path):
    stored = packed("a.tgz", [("a", numbered_lines(90_000))])[:150_000]
    fmt = mr.TextInputFormat(write(tmp_path / "a.tgz", stored), on_bad_file="skip")
    kept = zlib.decompressobj(31).decompress(stored)[512:].rpartition(b"\n")[0]
    check_routes(fmt, [(at, line.decode()) for at, line in model(kept)])


def test_a_bad_member_costs_only_itself(tmp_path):
    members = [("a", b"one\n"), ("b", b"two\n"), ("c.png", b"\x89PNG"), ("d", b"four\n")]
    write(tmp_path / "1.zip", zip_of(members, 0).replace(b"two", b"tw0"))
    write(tmp_path / "2.zip", b"not a zip")
    fmt = mr.TextInputFormat(tmp_path, on_bad_file="skip")
    assert values(fmt) == ["one", "four"] and len(warned_by(fmt.count)) == 3


def test_a_damaged_sequence_file_is_not_the_one_that_gives_the_schema(tmp_path):
    mr.SequenceFileOutputFormat(tmp_path / "out").write([(1, "one")])
    write(tmp_path / "out/a", b"junk" * 500)
    check_routes(mr.SequenceFileInputFormat(tmp_path / "out", on_bad_file="skip"), [(1, "one")])


def test_a_format_of_the_users_own_skips_too(tmp_path):
    class Lines(mr.FileInputFormat):
        def create_record_reader(self, split):
            with self.open(split) as file:
                file.seek(split.start)
                while file.tell() < split.start + split.length:
                    yield file.tell(), file.readline()

    write(tmp_path / "a.gz", gzip.compress(b"one\ntwo\n")[:-1])
    write(tmp_path / "b.zip", b"not a zip")
    write(tmp_path / "c", b"three\n")
    fmt = Lines(tmp_path, on_bad_file="skip")
    assert values(fmt) == [b"one\n", b"two\n", b"three\n"]
    assert "a.gz" in warned_by(fmt.collect)[0]


def test_other_faults_are_not_damage(tmp_path):
    path = write(tmp_path / "a", TEXT)
    with pytest.raises(mr.RecordTooLargeError):
        mr.TextInputFormat(path, on_bad_file="skip", max_record_size=3).count()
    fmt = mr.TextInputFormat(path, on_bad_file="skip")
    write(path, b"other")
    with pytest.raises(mr.InputChangedError):
        fmt.count()
    path.unlink()
    with pytest.raises(FileNotFoundError):
        fmt.count()
