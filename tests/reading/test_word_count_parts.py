"""Word count against a whole job run by real Hadoop."""

import bz2
import gzip
import pickle
import random
import tracemalloc
from collections import Counter

import pytest

import mrformats as mr

from . import BOM, write


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    rng = random.Random(1)
    letters = ["a", "b", "Z", "é", "中", "\uffff", "😀", "\0", "\x0b", "\x1f", "\xa0", "\u2028"]
    lengths = [1, 2, 3, 7, 8, 9, 15, 16, 17, 31, 32, 33, 64, 300]
    words = ["".join(rng.choices(letters, k=rng.choice(lengths))) for _ in range(2000)]
    words += [
        stem * length + end for stem in "a\0" for length in lengths for end in ("", "\0", "b")
    ]
    gaps = [" ", " ", "  ", "\t", "\n", "\r", "\r\n", "\f"]

    def text():
        return "".join(rng.choice(words) + rng.choice(gaps) for _ in range(6000)).encode()

    folder = tmp_path_factory.mktemp("corpus")
    write(folder / "a.txt", BOM + text() + b"unended")
    write(folder / "b.gz", gzip.compress(text()))
    write(folder / "c.bz2", bz2.compress(text(), 1))
    write(folder / "empty", b"")
    return folder


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("reducers", [1, 3, 8])
def test_parts_are_hadoops_byte_for_byte(tmp_path, oracle, corpus, reducers):
    theirs = oracle.word_count([corpus], tmp_path / "theirs", reducers)
    tuned = mr.TextInputFormat(corpus, max_split_size=10_000, threads=3, _buffer_size=100)
    for number, source in enumerate([corpus, tuned, mr.CombineTextInputFormat(corpus)]):
        counts = mr.word_count(source, tmp_path / str(number), reducers=reducers)
        assert files(tmp_path / str(number)) == theirs
    lines = b"".join(theirs.values()).decode().split("\n")[:-1]
    assert dict(counts) == {word: int(n) for word, n in (line.split("\t") for line in lines)}


def test_a_reducer_with_no_words_still_leaves_its_part(tmp_path, oracle):
    path = write(tmp_path / "a", b"word\n")
    mr.word_count(path, tmp_path / "ours", reducers=4)
    assert files(tmp_path / "ours") == oracle.word_count([path], tmp_path / "theirs", 4)


def test_only_values_are_counted_and_a_delimiter_ends_a_word(tmp_path):
    path = write(tmp_path / "a", b"k\ta b;c\nk2\ta\n")
    assert dict(mr.word_count(mr.KeyValueTextInputFormat(path))) == {"a": 2, "b;c": 1}
    counts = mr.word_count(mr.TextInputFormat(path, delimiter=";"))
    assert dict(counts) == {"k": 1, "k2": 1, "a": 2, "b": 1, "c": 1}


def test_the_result_is_a_read_only_mapping_like_a_counter(tmp_path):
    text = "b a c a b a"
    counts = mr.word_count(write(tmp_path / "a", text.encode()))
    assert counts == Counter(text.split())
    assert (len(counts), counts.total(), counts.most_common(2)) == (3, 6, [("a", 3), ("b", 2)])
    assert "z" not in counts and 7 not in counts and counts.get("z") is None
    with pytest.raises(TypeError):
        counts["a"] = 1


def test_a_failed_count_leaves_no_output(tmp_path):
    with pytest.raises(mr.DecodeError):
        mr.word_count(write(tmp_path / "in/a", b"ok\n\xff\n"), tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_existing_output_is_refused_before_any_reading(tmp_path):
    (tmp_path / "out").mkdir()
    with pytest.raises(FileExistsError):
        mr.word_count(write(tmp_path / "a", b"\xff"), tmp_path / "out")


@pytest.fixture(scope="module")
def vocabulary(tmp_path_factory):
    """More words, short and long, than a thread counts by itself."""
    rng = random.Random(2)
    words = [f"{number:x}" for number in range(400_000)]
    words += [f"a-long-start-that-many-share-é{number}" for number in range(100_000)]
    words += rng.choices(words, k=200_000) + rng.choices(words[:50], k=50_000)
    rng.shuffle(words)
    path = write(tmp_path_factory.mktemp("vocabulary") / "a", "\n".join(words).encode())
    return path, sorted(Counter(words).items())


@pytest.mark.parametrize("threads", [1, 3])
def test_a_large_vocabulary_is_counted_and_ordered(vocabulary, threads):
    path, expected = vocabulary
    counts = mr.word_count(mr.TextInputFormat(path, threads=threads))
    assert list(counts.items()) == expected
    assert (len(counts), counts.total()) == (500_000, 750_000)
    assert all(counts[word] == count for word, count in expected[::97]) and "-" not in counts
    commonest = sorted(expected, key=lambda pair: -pair[1])
    assert counts.most_common(40_000) == commonest[:40_000]
    assert pickle.loads(pickle.dumps(counts)).most_common() == commonest


def test_a_large_vocabulary_is_written_in_sorted_parts(tmp_path, vocabulary):
    path, expected = vocabulary
    mr.word_count(path, tmp_path / "out", reducers=3)
    parts = [part.read_bytes().splitlines() for part in (tmp_path / "out").glob("part-*")]
    assert len(parts) == 3 and all(part == sorted(part) for part in parts)
    lines = [f"{word}\t{count}".encode() for word, count in expected]
    assert sorted(line for part in parts for line in part) == lines


def test_the_first_word_comes_without_making_the_others(vocabulary):
    counts = mr.word_count(vocabulary[0])
    tracemalloc.start()
    try:
        assert (next(iter(counts)), next(iter(counts.items()))) == ("0", vocabulary[1][0])
        # All the words would take over 20 MB. Other tests' threads allocate meanwhile.
        assert tracemalloc.get_traced_memory()[1] < 2_000_000
    finally:
        tracemalloc.stop()
