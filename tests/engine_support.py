"""What the Spark and Dask tests share. Workers import it too."""

import os
import signal
from pathlib import Path

import mrformats as mr


class Squares(mr.InputFormat):
    """A user's own format: `count` splits of `size` records."""

    def __init__(self, count, size=3):
        self.splits, self.size = list(range(count)), size

    def get_splits(self):
        return self.splits

    def create_record_reader(self, split):
        return ((n, str(n * n)) for n in range(split * self.size, (split + 1) * self.size))


def die_once(marker, at, record):
    """Passes records on, but kills its process the first time that it sees the key `at`."""
    if record[0] == at and not os.path.exists(marker):
        Path(marker).touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return record


def fail_at(at, record):
    if record[0] == at:
        raise ZeroDivisionError("the job's own bug")
    return record


def files(folder):
    """Every file under a folder, hidden ones too, with its bytes."""
    paths = sorted(path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def text_parts(partitions):
    """The files that TextOutputFormat should leave."""
    parts = (b"".join(f"{k}\t{v}\n".encode() for k, v in records) for records in partitions)
    return {"_SUCCESS": b"", **{f"part-r-{n:05}": part for n, part in enumerate(parts)}}


def partitions(fmt):
    return [list(fmt.create_record_reader(split)) for split in fmt.get_splits()]


def prose(folder):
    """A text format of several splits, with words of every kind that sorts or hashes oddly."""
    words = ["the", "a", "é", "中文", "\U0001f600", "\uffee", "Z", "x" * 40, *map(str, range(300))]
    lines = (" ".join(words[n * k % len(words)] for k in range(n % 9)) for n in range(3000))
    path = Path(folder, "prose.txt")
    path.write_text("\n".join(lines), encoding="utf-8")
    return mr.TextInputFormat(path, max_split_size=path.stat().st_size // 3)
