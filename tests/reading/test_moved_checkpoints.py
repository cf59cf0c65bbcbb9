"""A splittable format in a process where its checkpoint index is missing, or is another."""

import gzip
import pickle
from pathlib import Path

import cramjam
import pytest

import mrformats as mr

from . import numbered_lines, write
from .test_every_route_agrees import CODECS

TEXT = numbered_lines(30_000)


def in_streams(extension):
    return b"".join(CODECS[extension](TEXT[at : at + 50_000]) for at in range(0, len(TEXT), 50_000))


def lose(index):
    index.unlink()


def replace(index):
    other = write(index.with_name("other.zst"), bytes(cramjam.zstd.compress(b"a\n")))
    mr.TextInputFormat(other).splittable(index)


@pytest.mark.parametrize("mishap", [lose, replace])
@pytest.mark.parametrize("extension", [".gz", ".bz2", ".zst"])
def test_the_same_shares_or_an_error(tmp_path, extension, mishap):
    path, index = write(tmp_path / f"a{extension}", in_streams(extension)), tmp_path / "index"
    fmt = mr.TextInputFormat(path, max_split_size=70_000).splittable(index)
    pickled, share = pickle.dumps(fmt), fmt.shard(1, 2)
    expected, pickled_share = share.collect(), pickle.dumps(share)
    assert pickle.loads(pickled).shard(1, 2).collect() == expected
    mishap(index)
    moved = pickle.loads(pickled)
    assert moved.count() == 30_000 and pickle.loads(pickled_share).collect() == expected
    if extension == ".zst":
        for cut in (moved.get_splits, lambda: moved.shard(1, 2)):
            with pytest.raises(FileNotFoundError, match="checkpoint index"):
                cut()
        mr.TextInputFormat(path).splittable(index)
        moved = pickle.loads(pickled)
    assert moved.shard(1, 2).collect() == expected
    assert moved.get_splits() == fmt.get_splits()


@pytest.mark.skipif(not Path("/proc/self/io").exists(), reason="counts bytes read in /proc")
def test_a_process_reads_the_table_of_checkpoints_once(tmp_path):
    for number in range(300):
        write(tmp_path / f"in/{number}.gz", gzip.compress(b"a\n"))
    fmt = mr.TextInputFormat(tmp_path / "in").splittable(tmp_path / "index")
    pickled, splits = pickle.dumps(fmt), fmt.get_splits()[:50]
    before = int(Path("/proc/self/io").read_text().split()[1])
    for split in splits:
        assert list(pickle.loads(pickled).create_record_reader(split)) == [(0, "a")]
    read = int(Path("/proc/self/io").read_text().split()[1]) - before
    assert read < 4 * (tmp_path / "index").stat().st_size
