"""A format of every kind, over seeded random records."""

import bz2
import gzip
import json
import lzma
import sqlite3
from contextlib import closing

import pyarrow as pa
import pyarrow.parquet as pq
import zstandard

import mrformats as mr
from custom_formats import Listed

COMPRESS = {
    ".txt": bytes,
    ".gz": gzip.compress,
    ".bz2": lambda data: bz2.compress(data, 1),
    ".zst": zstandard.compress,
    ".xz": lzma.compress,
}
FILE_KINDS = ["text", "bytes", "delimiter", "entries", "utf16", "skip"]
FILE_KINDS += ["nline", "pairs", "combine", "fixed", "sequence", "splittable"]
ROW_KINDS = ["json", "json columns", "json array", "csv", "csv schema", "whole", "skip lines"]


def random_files(folder, kind, rng):
    """Up to four files, some empty and some longer than a read buffer, in any codec."""
    folder = folder / "in"
    folder.mkdir()
    options = {"threads": rng.choice([1, 2, 3])}
    for part in range(rng.randint(1, 4)):
        count = rng.choice([0, 1, 5, 60, 60, 20_000])
        words = ["", "a", "bb\tc", "é中😀", "# entry", "x" * 90]
        lines = [f"{word}{n}" * bool(word) for n, word in enumerate(rng.choices(words, k=count))]
        if kind == "sequence":
            compression = rng.choice([None, "deflate"])
            output = folder.parent / f"out{part}"
            classes = {"key_class": "LongWritable", "value_class": "Text"}
            mr.SequenceFileOutputFormat(output, compression=compression, **classes).write(
                enumerate(lines)
            )
            next(output.glob("part-*")).rename(folder / f"{part}.seq")
            continue
        rows = [{"n": n, "text": line.replace("\t", '"\n')} for n, line in enumerate(lines)]
        if kind.startswith("json"):
            lines = [json.dumps(rows, indent=1)] if kind == "json array" else map(json.dumps, rows)
        elif kind.startswith("csv"):
            lines = [
                "n,text",
                *('{},"{}"'.format(it["n"], it["text"].replace('"', '""')) for it in rows),
            ]
        data = rng.choice(["\n", "\r\n"]).join(lines) + rng.choice(["", "\n"])
        data = data.encode("utf-16" if kind == "utf16" else "utf-8")
        data = data.replace(b"7", b"\xff") if kind == "skip" else data
        data = data[: len(data) // 7 * 7] if kind == "fixed" else data
        suffix = rng.choice([".txt", ".txt", *COMPRESS])
        (folder / f"{part}{suffix}").write_bytes(COMPRESS[suffix](data))
    options["max_split_size"] = rng.choice([None, 30_011])
    make = {
        "bytes": lambda: mr.TextInputFormat(folder, encoding=None, **options),
        "delimiter": lambda: mr.TextInputFormat(folder, delimiter="\n\n", **options),
        "entries": lambda: mr.TextInputFormat(folder, record_start="^# ", **options),
        "utf16": lambda: mr.TextInputFormat(folder, encoding="utf-16", **options),
        "skip": lambda: mr.TextInputFormat(folder, on_bad_record="skip", **options),
        "nline": lambda: mr.NLineInputFormat(folder, lines_per_split=7001),
        "pairs": lambda: mr.KeyValueTextInputFormat(folder, **options),
        "combine": lambda: mr.CombineTextInputFormat(folder, **options),
        "fixed": lambda: mr.FixedLengthInputFormat(folder, record_length=7, **options),
        "sequence": lambda: mr.SequenceFileInputFormat(folder, **options),
        "json": lambda: mr.JsonInputFormat(folder, **options),
        "json columns": lambda: mr.JsonInputFormat(folder, columns=["text"], **options),
        "json array": lambda: mr.JsonInputFormat(folder, multiline=True, **options),
        "csv": lambda: mr.CsvInputFormat(folder, **options),
        "csv schema": lambda: mr.CsvInputFormat(
            folder, schema=pa.schema({"n": pa.int8()}), on_bad_record="skip", **options
        ),
        "whole": lambda: mr.WholeFileInputFormat(folder, **options),
        "skip lines": lambda: mr.TextInputFormat(folder, skip_lines=3, **options),
    }
    fmt = make.get(kind, lambda: mr.TextInputFormat(folder, **options))()
    return fmt.splittable(folder.parent / "checkpoints") if kind == "splittable" else fmt


class Lines(mr.FileInputFormat):
    """Hadoop's line reader, as a user would write it."""

    def create_record_reader(self, split):
        with self.open(split) as file:
            file.seek(split.start)
            if split.start:
                file.readline()
            while (at := file.tell()) <= split.start + split.length and (line := file.readline()):
                yield at, line.decode()


class Upper(mr.TextInputFormat):
    def create_record_reader(self, split):
        return ((at, line.upper()) for at, line in super().create_record_reader(split))


def words(offset, line):
    for word in line.split("\t") * (offset % 3):
        yield offset, word


def has_odd_length(record):
    return len(record[1]) % 2


def pieces(record):
    return words(*record)


def by_length(record):
    return record[0] % 1000 + len(record[1]), record[1]


def last_digits(record):
    return record[1]["text"][-3:]


def listed(rng):
    sizes = [rng.choice([0, 1, 7, 3000]) for _ in range(rng.randint(1, 6))]
    return Listed(*([(n, f"{split}.{n}") for n in range(size)] for split, size in enumerate(sizes)))


def sorted_parts(folder, rng):
    folder.mkdir()
    for part in range(2):
        keys = sorted(f"{rng.randrange(4000):05}" for _ in range(rng.choice([3, 5000])))
        (folder / str(part)).write_text("".join(f"{key}\t{n}\n" for n, key in enumerate(keys)))
    return mr.KeyValueTextInputFormat(folder)


def table(folder, rng, **options):
    with closing(sqlite3.connect(folder / "t.db")) as database, database:
        database.execute("CREATE TABLE t (id INTEGER PRIMARY KEY, name TEXT)")
        rows = ((3 * n, f"n{rng.randrange(50)}") for n in range(rng.choice([9, 3000])))
        database.executemany("INSERT INTO t VALUES (?, ?)", rows)
    return mr.DBInputFormat(f"sqlite:///{folder}/t.db", table="t", num_splits=3, **options)


def parquet(folder, rng, cls=mr.ParquetInputFormat, **options):
    for part in range(rng.randint(2, 4)):
        numbers = [rng.randrange(130) for _ in range(rng.choice([0, 1, 60, 6000]) if part else 900)]
        rows = {
            "n": pa.array(numbers, pa.int64()),
            "text": pa.array(f"é{n}" for n in numbers).cast("string"),
        }
        (folder / f"in/day={part}").mkdir(parents=True)
        pq.write_table(pa.table(rows), folder / f"in/day={part}/t", rng.choice([250, 5000, None]))
    return cls(folder / "in", max_split_size=rng.choice([None, 3001]), **options)


class Doubled(mr.ParquetInputFormat):
    def create_record_reader(self, split):
        return ((at, row | {"n": 2 * row["n"]}) for at, row in super().create_record_reader(split))


def random_format(folder, kind, rng):
    def files():
        return random_files(folder, "text", rng)

    def few():
        """Few enough records to be quick, since each copy of a shuffle reads them all."""
        (folder / "few").write_text("".join(f"{rng.randrange(999)}\n" for _ in range(1500)))
        return mr.TextInputFormat(folder / "few", max_split_size=rng.choice([None, 2003]))

    def subclass(cls):
        files()
        return cls(folder / "in", max_split_size=30_011)

    def join(op, **options):
        sides = (sorted_parts(folder / side, rng) for side in "ab")
        return mr.CompositeInputFormat(op, *sides, **options)

    make = {
        "custom": lambda: listed(rng),
        "own reader": lambda: subclass(Lines),
        "subclass": lambda: subclass(Upper),
        "union": lambda: mr.MultipleInputs(
            [(files(), None), (mr.TextInputFormat(folder / "in"), None)]
        ),
        "mapped": lambda: mr.MultipleInputs([(files(), words), (listed(rng), words)]),
        "nested": lambda: mr.MultipleInputs([(mr.MultipleInputs([(files(), words)]), None)]),
        "join": lambda: join("override"),
        "spilled join": lambda: join("inner"),
        "paired join": lambda: join("outer", partitioned=True),
        "json union": lambda: mr.MultipleInputs([(random_files(folder, "json", rng), None)] * 2),
        "verbs": lambda: files().filter(has_odd_length).flat_map(pieces).map_values(str.upper),
        "sample": lambda: random_files(folder, "json", rng).sample(0.5),
        "map values": lambda: files().map_values(len),
        "map batches": lambda: files().map_batches(list, 700),
        "reduce": lambda: few().map(by_length).reduce_by_key(max),
        "group": lambda: listed(rng).group_by_key().map_values(len),
        "sort": lambda: few().map(by_length).sort_by_key(),
        "distinct": lambda: random_files(folder, "json", rng).distinct(last_digits),
        "shuffle": lambda: few().shuffle(3).sample(0.5),
        "keyed join": lambda: few().map(by_length).join(listed(rng), "left").map_values(str),
        "parquet": lambda: parquet(folder, rng),
        "parquet skip": lambda: parquet(
            folder, rng, schema=pa.schema({"n": pa.int8()}), on_bad_record="skip"
        ),
        "parquet subclass": lambda: parquet(folder, rng, Doubled),
        "parquet union": lambda: mr.MultipleInputs([(parquet(folder, rng), None)] * 2),
        "table": lambda: table(folder, rng),
        "table by text": lambda: table(folder, rng, split_by="name"),
    }
    return make[kind]() if kind in make else random_files(folder, kind, rng)


KINDS = [*FILE_KINDS, "custom", "own reader", "subclass", "union", "mapped", "nested", "join"]
KINDS += ["spilled join", "paired join", "table", "table by text"]
KINDS += ["parquet", "parquet skip", "parquet subclass", "parquet union", "json union", *ROW_KINDS]
KINDS += ["verbs", "sample", "map values", "map batches"]
KINDS += ["reduce", "group", "sort", "distinct", "shuffle", "keyed join"]
