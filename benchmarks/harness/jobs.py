"""Inputs of whole jobs, made with a fixed seed."""

import json
import random

import numpy as np

from . import data, rows

RECORD, KEY = 100, 16  # the bytes of a line to sort, and of its key
_AT_ONCE = 500_000


def pages(size):
    """Eight `.jsonl.zst` files of English documents. A fifth repeat an earlier one's text."""

    def make(folder):
        folder.mkdir()
        chance, texts = random.Random(0), []
        documents = rows.docs(chance)
        for number in range(8):
            lines = bytearray()
            while len(lines) < size // 8:
                page = next(documents)
                if page["id"] % 5 == 4:
                    page["text"] = chance.choice(texts)
                texts.append(page["text"])
                lines += json.dumps(page, ensure_ascii=False).encode() + b"\n"
            (folder / f"{number}.jsonl.zst").write_bytes(data.compress(lines, "zstd"))

    return data.cached(f"pages-{size}.d", make)


def users_and_orders(count):
    """Two unsorted files of `user TAB text`, with `count` orders. A few orders' users are gone."""

    def make(folder):
        folder.mkdir()
        chance, words, users = random.Random(0), rows.words(), count // 4
        sides = {
            "users": chance.sample(range(users), users * 9 // 10),
            "orders": chance.choices(range(users), k=count),
        }
        for name, keys in sides.items():
            lines = (f"u{key}\t{' '.join(chance.choices(words, k=3))}\n" for key in keys)
            (folder / name).write_text("".join(lines), encoding="utf-8")

    folder = data.cached(f"users-and-orders-{count}.d", make)
    return folder / "users", folder / "orders"


def _numbered_lines(name, count, width):
    """Lines of `width` bytes. Each starts with a key of its own, and they are in no order."""

    def make(path):
        shifts, digits = np.arange(0, 64, 4, np.uint64), np.frombuffer(b"0123456789abcdef", "u1")
        with path.open("wb") as file:
            for start in range(0, count, _AT_ONCE):
                numbers = np.arange(start, min(start + _AT_ONCE, count), dtype=np.uint64)
                keys = digits[(numbers * 0x9E3779B97F4A7C15)[:, None] >> shifts[::-1] & 15]
                lines = np.tile(keys, -(-width // KEY))[:, :width].copy()
                lines[:, KEY], lines[:, -1] = ord("\t"), ord("\n")
                file.write(lines)

    return data.cached(name, make)


def records(size):
    """Lines of `key TAB value`, of `RECORD` bytes each."""
    return _numbered_lines(f"records-{size}.tsv", size // RECORD, RECORD)


def keys(count):
    """A different key on each line. A smaller file is the start of a larger."""
    return _numbered_lines(f"keys-{count}.txt", count, KEY + 1)
