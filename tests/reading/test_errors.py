import gzip
import os
import pickle
import warnings

import pytest

import mrformats as mr

from . import TEXT_FORMATS, model, numbered_lines, through_splits, until_error, values, write

ACTIONS = {
    "collect": lambda fmt: fmt.collect(),
    "splits": through_splits,
    "batches": lambda fmt: [batch.values for batch in fmt.batches(3)],
    "count": lambda fmt: fmt.count(),
    "word count": mr.word_count,
}
# The file's name and bytes, the options, then the class, offset and option of the error.
FAULTS = {
    "undecodable": ("a", b"ok\nx\xff\n", {}, mr.DecodeError, 3, "encoding"),
    "too large": (
        "a",
        b"ok\n123456\n",
        {"max_record_size": 5},
        mr.RecordTooLargeError,
        3,
        "max_record_size",
    ),
    "not gzip": ("a.gz", b"ok\nplain text\n", {}, mr.CorruptInputError, None, "compression"),
}


@pytest.mark.parametrize("action", ACTIONS)
@pytest.mark.parametrize("fault", FAULTS)
def test_an_error_names_the_file_the_offset_and_what_helps(tmp_path, fault, action):
    name, data, options, cls, offset, helps = FAULTS[fault]
    path = write(tmp_path / name, data)
    with pytest.raises(cls) as caught:
        ACTIONS[action](mr.TextInputFormat(path, **options))
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert type(error) is cls and isinstance(error, mr.InputError)
        assert error.path == str(path) and str(path) in str(error)
        assert helps in str(error)
        if offset is not None:
            assert error.offset == offset and str(offset) in str(error).replace(str(path), "")


@pytest.mark.parametrize("threads", [1, 4])
def test_the_first_fault_is_the_one_raised_after_every_record_before_it(tmp_path, threads):
    good = numbered_lines(100_000)
    write(tmp_path / "a", good)
    write(tmp_path / "b", good + b"\xff\n" + good + b"\xfe\n")
    write(tmp_path / "c.gz", b"not gzip")
    fmt = mr.TextInputFormat(tmp_path, threads=threads, max_split_size="256k")
    records, error = until_error(fmt)
    assert (len(records), error.path, error.offset) == (200_000, str(tmp_path / "b"), len(good))
    batches, error = until_error(fmt.batches(4096))
    assert (sum(map(len, batches)), error.offset) == (200_000, len(good))


def test_a_truncated_file_never_gives_half_a_line(tmp_path):
    data = numbered_lines(50_000)
    zipped = gzip.compress(data)
    path = write(tmp_path / "a.gz", zipped[: len(zipped) // 2])
    records, error = until_error(mr.TextInputFormat(path, encoding=None))
    assert isinstance(error, mr.CorruptInputError)
    assert len(records) > 20_000 and records == model(data)[: len(records)]


def test_take_does_not_raise_for_a_fault_that_it_never_reached(tmp_path):
    fmt = mr.TextInputFormat(write(tmp_path / "a", b"a\nb\n\xff\n"))
    assert (fmt.first(), fmt.take(2), fmt.take(0)) == ((0, "a"), [(0, "a"), (2, "b")], [])


def test_a_record_of_exactly_the_limit_is_allowed(tmp_path):
    path = write(tmp_path / "a", b"12345\r\n12345")
    assert values(mr.TextInputFormat(path, max_record_size=5)) == ["12345", "12345"]


@pytest.mark.parametrize("cls", TEXT_FORMATS)
def test_skipped_records_are_counted_and_warned_of_once(tmp_path, cls):
    path = write(tmp_path / "a", b"a\n\xff\nmuch too long\nb\n" * 50_000)
    reader = iter(cls(path, on_bad_record="skip", max_record_size=5))
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        assert sum(1 for _ in reader) == 100_000
    assert reader.skipped == 100_000
    assert len(seen) == 1 and str(path) in str(seen[0].message)


def test_skipping_does_not_hide_a_damaged_file(tmp_path):
    path = write(tmp_path / "a.gz", gzip.compress(b"a\nb\n")[:-3])
    with pytest.raises(mr.CorruptInputError):
        mr.TextInputFormat(path, on_bad_record="skip").collect()


@pytest.mark.parametrize(
    ("cls", "option", "value"),
    [
        *(
            (mr.TextInputFormat, option, value)
            for option, bad in {
                "block_size": [0, -1, "", "lots", "1.5.2m", 1.5, 1 << 70, "9999999999999g"],
                "min_split_size": [-1],
                "max_split_size": [0, "-4k"],
                "max_record_size": [0, -1],
                "threads": [0, -2, "2"],
                "compression": ["rar", 1],
                "delimiter": ["", b"", 10],
                "record_start": ["(", 1],
                "encoding": ["klingon", "base64", "rot13", 8],
                "errors": ["shrug"],
                "on_bad_record": ["ignore", None],
                "recursive": ["no"],
                "max_splitsize": [1],
                "lines_per_split": [1],
            }.items()
            for value in bad
        ),
        (mr.NLineInputFormat, "lines_per_split", 0),
        (mr.NLineInputFormat, "lines_per_split", -1),
        (mr.KeyValueTextInputFormat, "separator", ""),
        (mr.FixedLengthInputFormat, "record_length", 0),
        (mr.FixedLengthInputFormat, "record_length", -3),
        (mr.SequenceFileInputFormat, "mode", "java"),
    ],
)
def test_a_bad_option_is_refused_at_once_and_by_name(tmp_path, cls, option, value):
    with pytest.raises((ValueError, TypeError)) as caught:
        cls(write(tmp_path / "a", b"a\n"), **{option: value})
    assert option in str(caught.value)


def test_a_delimiter_that_the_encoding_lacks_is_refused(tmp_path):
    with pytest.raises(ValueError):
        mr.TextInputFormat(write(tmp_path / "a", b"a\n"), encoding="ascii", delimiter="§")


def test_options_are_keyword_only_and_formats_immutable(tmp_path):
    path = write(tmp_path / "a", b"a\n")
    with pytest.raises(TypeError):
        mr.NLineInputFormat(path, 2)
    with pytest.raises(AttributeError):
        mr.TextInputFormat(path).delimiter = ","


def test_a_reader_needs_a_split(tmp_path):
    with pytest.raises(TypeError):
        mr.TextInputFormat(write(tmp_path / "a", b"a\n")).create_record_reader("a")


def test_a_closed_reader_does_not_pretend_to_have_ended(tmp_path):
    with iter(mr.TextInputFormat(write(tmp_path / "a", b"a\nb\n"))) as reader:
        assert next(reader) == (0, "a")
    reader.close()
    with pytest.raises(ValueError, match="closed"):
        next(reader)


def test_progress_rises_from_zero_to_one(tmp_path):
    data = numbered_lines(100_000)
    paths = [write(tmp_path / "a", data), write(tmp_path / "b.gz", gzip.compress(data))]
    reader = iter(mr.TextInputFormat(paths))
    seen = [reader.progress, *(reader.progress for _ in reader), reader.progress]
    assert (seen[0], seen[-1]) == (0, 1) and seen == sorted(seen)
    assert 0.2 < seen[50_000] < 0.7


@pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid() == 0, reason="root reads anything")
def test_an_unreadable_file_is_a_permission_error(tmp_path):
    path = write(tmp_path / "secret", b"a\n")
    path.chmod(0)
    with pytest.raises(PermissionError, match="secret"):
        mr.TextInputFormat(path).collect()
