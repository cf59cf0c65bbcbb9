import copy
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor

import pytest

import mrformats as mr

from . import per_split, write

FORMATS = {
    "text": lambda p: mr.TextInputFormat(p, max_split_size=5, delimiter=b";", encoding="latin-1"),
    "n-line": lambda p: mr.NLineInputFormat(p, lines_per_split=2, errors="replace"),
    "key-value": lambda p: mr.KeyValueTextInputFormat(p, separator=";", encoding=None),
    "combine": lambda p: mr.CombineTextInputFormat(p, max_split_size=9, encoding=None),
    "fixed": lambda p: mr.FixedLengthInputFormat(p, record_length=4, max_split_size=5),
    "with path": lambda p: mr.TextInputFormat(p, encoding=None).with_path(),
    "shard": lambda p: mr.TextInputFormat(p, encoding=None).shard(1, 3),
}


class Shouting(mr.TextInputFormat):
    def shout(self):
        return [line.upper() for _, line in self]


@pytest.fixture(params=FORMATS)
def fmt(request, tmp_path):
    for name in "ab":
        write(tmp_path / name, b"a;1\nb;\xe9\nc;3\n")
    return FORMATS[request.param](tmp_path)


@pytest.fixture(scope="module")
def other_process():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        yield executor


def read_split(fmt, split):
    return list(fmt.create_record_reader(split))


def test_a_copy_has_the_same_options_and_does_not_list_again(fmt, tmp_path):
    pickles = [pickle.dumps(fmt, protocol) for protocol in (2, pickle.HIGHEST_PROTOCOL)]
    write(tmp_path / "late", b"late\n")
    for twin in (*map(pickle.loads, pickles), copy.copy(fmt), copy.deepcopy(fmt)):
        assert type(twin) is type(fmt)
        assert twin.get_splits() == fmt.get_splits()
        assert twin.collect() == fmt.collect() != []


def test_splits_pickle_as_equal_values(fmt):
    splits = fmt.get_splits()
    twins = pickle.loads(pickle.dumps(splits))
    assert twins == splits and list(map(hash, twins)) == list(map(hash, splits))


def test_a_split_is_read_in_another_process(fmt, other_process):
    futures = [other_process.submit(read_split, fmt, split) for split in fmt.get_splits()]
    assert [future.result() for future in futures] == per_split(fmt)


def test_an_error_comes_back_from_another_process(tmp_path, other_process):
    fmt = mr.TextInputFormat(write(tmp_path / "a", b"ok\n\xff"))
    error = other_process.submit(read_split, fmt, fmt.get_splits()[0]).exception()
    assert (type(error), error.path, error.offset) == (mr.DecodeError, str(tmp_path / "a"), 3)


def test_a_subclass_stays_itself(tmp_path):
    twin = pickle.loads(pickle.dumps(Shouting(write(tmp_path / "a", b"a\n"))))
    assert twin.shout() == ["A"]
