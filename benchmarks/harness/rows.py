"""Files of rows, made from the corpus with a fixed seed. No two rows are alike.

docs     English documents of about 2 KB, with quotes, line ends and a little raw non-ASCII.
escaped  Chinese documents as `json.dumps` writes them, in `\\uXXXX` escapes.
events   Records of about 260 bytes with ten fields, one nested and one a list.
"""

import csv
import itertools
import json
import random
from datetime import datetime, timedelta

from . import data
from .data import MB

SIZES = {"docs": 261 * MB, "escaped": 100 * MB, "events": 132 * MB}
CSV_SIZE = 119 * MB
_CITIES = ["London", "Oslo", "Lagos", "Lima", "Boston", "Pune", "Perth", "São Paulo", "Zürich"]
_ACTIONS = ["view", "click", "search", "purchase", "share"]


def _pieces(kind, chance, mean):
    text, start = data.seed(kind).decode(), 0
    while True:
        end = start + chance.randint(mean // 2, mean * 3 // 2)
        yield text[start:end]
        start = end if end < len(text) else 0


def words():
    return [word for word in data.seed("english")[: 2 * MB].decode().split() if word.isalpha()]


def _moment(number):
    """Not quite ISO's form, which some peers would turn into a date unasked."""
    return f"{datetime(2027, 1, 4) + timedelta(seconds=number):%d %b %Y %H:%M:%S}"


def docs(chance):
    for number, text in enumerate(_pieces("english", chance, 1900)):
        if number % 4 == 0:
            text = text.replace("'", "\N{RIGHT SINGLE QUOTATION MARK}", 3).replace("--", "—", 3)
        yield {"id": number, "url": f"https://example.org/entry/{number}", "text": text}


def _escaped(chance):
    for number, text in enumerate(_pieces("chinese", chance, 700)):
        yield {"id": number, "url": f"https://example.org/zh/{number}", "text": text}


def _events(chance):
    vocabulary = words()
    for number in itertools.count():
        query = " ".join(chance.choices(vocabulary, k=2))
        yield {
            "id": number,
            "time": _moment(number),
            "user": f"u{chance.randrange(10**6)}",
            "action": chance.choice(_ACTIONS),
            "query": f'"{query}"' if number % 10 == 0 else query,
            "price": chance.randrange(10**5) / 100,
            "mobile": chance.random() < 0.6,
            "referrer": f"/{chance.choice(vocabulary)}" if number % 3 else None,
            "place": {"city": chance.choice(_CITIES), "zone": chance.randrange(100)},
            "tags": chance.choices(vocabulary, k=chance.randrange(5)),
        }


def json_lines(kind, size):
    def make(path):
        rows = {"docs": docs, "escaped": _escaped, "events": _events}[kind](random.Random(0))
        encode = json.JSONEncoder(ensure_ascii=kind == "escaped").encode
        with path.open("wb") as file:
            while file.tell() < size:
                file.write(encode(next(rows)).encode() + b"\n")

    return data.cached(f"{kind}-{size}.jsonl", make)


def orders(size):
    """A CSV of nine columns. A fifth of its notes are quoted, and some hold quotes or line ends."""

    def make(path):
        chance, vocabulary, written = random.Random(0), words(), 0
        notes = ["{} {} {}"] * 40 + ["{}, {} {}"] * 8 + ['{} "{}" {}', "{} {}\n{}"]
        with path.open("w", encoding="utf-8", newline="") as file:
            write = csv.writer(file, lineterminator="\n").writerow
            write(["id", "time", "user", "action", "city", "zip", "items", "price", "note"])
            for number in itertools.count():
                if written >= size:
                    return
                who = f"u{chance.randrange(10**6)}", chance.choice(_ACTIONS)
                where = chance.choice(_CITIES), f"{chance.randrange(10**5):05}"
                what = chance.randrange(1, 20), chance.randrange(10**5) / 100
                note = chance.choice(notes).format(*chance.choices(vocabulary, k=3))
                written += write([number, _moment(number), *who, *where, *what, note])

    return data.cached(f"orders-{size}.csv", make)


def parquet(kind, size):
    """The rows of `json_lines(kind, size)`, in eight row groups."""

    def make(path):
        import pyarrow.json
        import pyarrow.parquet

        table = pyarrow.json.read_json(json_lines(kind, size))
        pyarrow.parquet.write_table(table, path, row_group_size=len(table) // 8 + 1)

    return data.cached(f"{kind}-{size}.parquet", make)
