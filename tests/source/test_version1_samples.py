"""States, indexes and checkpoints that an earlier build wrote. `version1.py` says how."""

import json
import os
import shutil
import struct
import sys
import zlib
from pathlib import Path

import pytest
import xxhash

from needs import need_packages
from source.version1 import DATASETS, HERE, READERS, Upper, checkpointed, fix_times, summary, text

FOLDER = Path(__file__).parents[1] / "data/version1"
SAMPLES = json.loads((FOLDER / "states.json").read_text())
HEADER_SIZE = 16

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the samples' paths are in /proc")


@pytest.fixture(autouse=True)
def among_the_samples(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FOLDER, tmp_path / "samples"))
    fix_times()


def restamp(name, contents):
    """No copy keeps a file's change time or inode number, so the tests put in their own."""
    Path(name).write_bytes(contents)
    os.utime(name, (0, 0))


def is_untouched(name):
    """An index that cannot be used is rebuilt in silence, so the records alone prove nothing."""
    return Path(name).stat().st_mtime == 0


@pytest.mark.parametrize("name", READERS)
def test_a_reader_resumes(name):
    (make, taken), state = READERS[name], SAMPLES[name]["state"]
    reader = iter(make())
    if name == "function mapper":  # The changelog's step for a state from an older Python.
        state = state | {key: reader.state_dict()[key] for key in ("version", "origin")}
    reader.load_state_dict(state)
    rest = list(reader)
    assert rest and rest == make().collect()[taken:]
    assert len(rest) == SAMPLES[name]["rest"]["count"]
    # That build's keys were not true offsets when it started inside a bzip2 file.
    assert name == "bzip2 share" or summary(rest) == SAMPLES[name]["rest"]
    if "share" not in name:
        assert make().remaining([state]).collect() == rest


@pytest.mark.parametrize("name", DATASETS)
def test_a_dataset_resumes(name):
    need_packages("torch")
    dataset = DATASETS[name][0]()
    dataset.load_state_dict(SAMPLES[name]["state"])
    assert summary(list(dataset)) == SAMPLES[name]["rest"]


def test_a_record_index_is_reused():
    state, saved = SAMPLES["text"]["state"], Path("text.index").read_bytes()
    files = [os.stat("text/a"), os.stat("text/b")]
    described = (state["options"] + state["files"]).encode()
    described += b"".join(struct.pack("<Qq", file.st_size, file.st_ctime_ns) for file in files)
    body = saved[HEADER_SIZE:-36] + xxhash.xxh3_128_hexdigest(described).encode()
    restamp("text.index", saved[:HEADER_SIZE] + body + struct.pack("<I", zlib.crc32(body)))

    index = text().index("text.index")
    assert len(index) == 105
    assert index.take(range(104, -1, -1)) == text().collect()[::-1]
    assert is_untouched("text.index")


@pytest.mark.parametrize("suffix", ["gz", "bz2", "zst"])
def test_a_checkpoint_index_is_reused(suffix):
    name, file = f"{suffix}.checkpoints", os.stat(f"long.{suffix}")
    saved = Path(name).read_bytes()
    table_at, windows_checksum, _ = struct.unpack("<3Q", saved[-24:])
    (entry,) = json.loads(saved[table_at:-24])
    entry["stamp"]["change_time"] = file.st_ctime_ns
    entry["stamp"]["file"]["identity"] = file.st_ino
    table = json.dumps([entry]).encode()
    footer = struct.pack("<3Q", table_at, windows_checksum, zlib.crc32(table))
    restamp(name, saved[:table_at] + table + footer)

    shares = [checkpointed(suffix).shard(index, 3).collect() for index in range(3)]
    assert sum(map(bool, shares)) > 1
    assert [record for share in shares for record in share] == text(f"long.{suffix}").collect()
    assert is_untouched(name)


def test_a_custom_formats_index_opens():
    """Its records are counted again, since version 1 could not tell that a reader was edited."""
    fmt = Upper(f"{HERE}/text")
    index = fmt.index("subclass.index")
    assert len(index) == 105
    assert index.take(range(104, -1, -1)) == fmt.collect()[::-1]
