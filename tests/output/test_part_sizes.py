"""`max_file_size` and `suffix`, on every file output."""

import gzip
import io
import os
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mrformats as mr
from places import WRITABLE, on

LIMIT = 100_000
_chance = random.Random(2)
PAIRS = [(f"{number:06}", _chance.randbytes(40).hex()) for number in range(12_000)]
TABLE = pa.table(list(zip(*PAIRS, strict=True)), names=["key", "value"])


class Csv(mr.FileOutputFormat):
    def write_record(self, file, record):
        if not file.tell():
            file.write(b"key,value\n")
            file.text = io.TextIOWrapper(file, newline="")
        file.text.write(",".join(record) + "\n")


def parts(folder, pattern="part-*"):
    found = sorted(folder.glob(pattern))
    assert len(found) > 3
    return found


def assert_near_the_limit(found, over=0):
    sizes = [part.stat().st_size for part in found]
    assert max(sizes) <= LIMIT + over
    assert min(sizes[:-1]) > LIMIT * 0.6


@pytest.mark.parametrize("compression", [None, "gzip", "zstd", "deflate", "snappy"])
@pytest.mark.parametrize(
    ("kind", "reader"),
    [
        (mr.TextOutputFormat, mr.KeyValueTextInputFormat),
        (mr.SequenceFileOutputFormat, mr.SequenceFileInputFormat),
    ],
)
def test_each_part_is_a_whole_file_of_about_the_size(tmp_path, kind, reader, compression):
    kind(tmp_path / "out", compression=compression, max_file_size=LIMIT).write(PAIRS)
    found = parts(tmp_path / "out")
    assert_near_the_limit(found, over=LIMIT if compression == "deflate" else 20)
    assert [pair for part in found for pair in reader(part)] == PAIRS


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_parts_are_the_same_for_any_source_and_threads(tmp_path, compression):
    def written(records, threads):
        options = {"compression": compression, "threads": threads, "overwrite": True}
        mr.JsonOutputFormat(tmp_path / "out", max_file_size=LIMIT, **options).write(records)
        return {part.name: part.read_bytes() for part in parts(tmp_path / "out")}

    first = written(PAIRS, 1)
    assert next(iter(first)).startswith("part-r-00000-00000.jsonl")
    assert first == written(TABLE, 1) == written(TABLE, 4)


@pytest.mark.parametrize("records", [PAIRS, TABLE], ids=["pairs", "table"])
def test_parquet(tmp_path, records):
    mr.ParquetOutputFormat(tmp_path / "out", max_file_size=LIMIT).write(records)
    found = parts(tmp_path / "out")
    assert_near_the_limit(found, over=10_000)
    assert pa.concat_tables(map(pq.read_table, found)) == TABLE


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_a_users_format_starts_each_part_afresh(tmp_path, compression):
    Csv(tmp_path / "out", compression=compression, max_file_size=LIMIT, suffix=".csv").write(PAIRS)
    found = parts(tmp_path / "out", "*.csv.gz" if compression else "*.csv")
    assert_near_the_limit(found, over=20_000)
    texts = [(gzip.decompress if compression else bytes)(it.read_bytes()).decode() for it in found]
    assert {text.split()[0] for text in texts} == {"key,value"}
    assert [tuple(line.split(",")) for text in texts for line in text.split()[1:]] == PAIRS


@pytest.mark.parametrize("kind", [mr.TextOutputFormat, Csv])
def test_more_names_than_stay_open(tmp_path, kind):
    output = mr.MultipleOutputs(kind(tmp_path / "out", max_file_size=20_000))
    output.write((f"n{at % 12}", *pair) for at, pair in enumerate(PAIRS))
    for number in range(12):
        texts = [part.read_text() for part in parts(tmp_path / "out", f"n{number}-r-*")]
        assert max(map(len, texts)) < 30_000
        keys = [line[:6] for text in texts for line in text.splitlines() if line != "key,value"]
        assert keys == [key for key, _ in PAIRS[number::12]]


def test_a_record_over_the_limit_has_a_part_to_itself(tmp_path):
    mr.TextOutputFormat(tmp_path / "out", max_file_size=1).write(["a", "b", "c", "d"])
    assert [part.read_text() for part in parts(tmp_path / "out")] == ["a\n", "b\n", "c\n", "d\n"]


@pytest.mark.parametrize(
    ("kind", "options", "name"),
    [
        (mr.TextOutputFormat, {"suffix": ".txt", "compression": "gzip"}, ".txt.gz"),
        (mr.TextOutputFormat, {"suffix": ".txt.gz", "compression": "gzip"}, ".txt.gz"),
        (mr.SequenceFileOutputFormat, {"suffix": ".seq", "compression": "gzip"}, ".seq"),
        (mr.JsonOutputFormat, {"suffix": ""}, ""),
        (mr.JsonOutputFormat, {"max_file_size": "1MiB"}, "-00000.jsonl"),
        (mr.ParquetOutputFormat, {"compression": "gzip"}, ".parquet"),
    ],
)
def test_names(tmp_path, kind, options, name):
    kind(tmp_path / "out", **options).write([])
    assert sorted(os.listdir(tmp_path / "out")) == ["_SUCCESS", f"part-r-00000{name}"]


@pytest.mark.parametrize(
    "options",
    [{"suffix": it} for it in ("/../x", "\n", "._COPYING_", ".gz", 1)]
    + [{"max_file_size": it} for it in (0, "big", 1.5)],
)
def test_bad_options_are_refused_at_once(tmp_path, options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        mr.TextOutputFormat(tmp_path / "out", **options)


@on(*WRITABLE)
def test_on_every_store(place):
    place.output(max_file_size=LIMIT, suffix=".tsv").write(PAIRS)
    assert place.visible()[:3] == [
        "out/_SUCCESS",
        *(f"out/part-r-00000-0000{n}.tsv" for n in (0, 1)),
    ]
    assert place.read("out", mr.KeyValueTextInputFormat).collect() == PAIRS
