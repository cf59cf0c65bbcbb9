"""Feeding ML preprocessing: Arrow, DataLoaders, random access and resumes; and joins."""

import heapq
import random
import shutil
from itertools import groupby, product
from operator import itemgetter

import datasets
import polars as pl
import pyarrow as pa
import pyarrow.csv
from torch.utils.data import DataLoader

import mrformats as mr
from harness import GB, MB, Peer, cell, data, last
from mrformats.torch import RecordDataset

from ._peers import check_start

SIZE = 250 * MB
SLOW_PEER_SIZE = 64 * MB
BATCH_SIZE = 1024

datasets.disable_progress_bars()


@cell("arrow-stream/{kind}", kind=data.KINDS)
def arrow_stream(run, kind):
    path = data.text(kind, run.scaled(SIZE))

    def ours():
        rows = length = 0
        for batch in pa.RecordBatchReader.from_stream(mr.TextInputFormat(path)):
            lines = batch["line"]
            edges = memoryview(lines.buffers()[1]).cast("i")
            rows += len(lines)
            length += edges[lines.offset + len(lines)] - edges[lines.offset]
        return rows, length

    def polars():
        length = pl.first().str.len_bytes().cast(pl.Int64).sum()
        return pl.scan_lines(path).select(pl.len(), length).collect(engine="streaming").row(0)

    target = 2 if kind == "short" else 2.5
    run.race(ours, Peer("Polars scan_lines", polars, target), size=path.stat().st_size)


@cell("to-polars/{codec}/{kind}", codec=("plain", "gzip"), kind=data.KINDS)
def to_polars(run, codec, kind):
    plain = data.text(kind, run.scaled(SIZE))
    path = plain if codec == "plain" else data.compressed(plain, codec)
    run.race(
        lambda: mr.TextInputFormat(path).to_polars(),
        Peer("polars.read_lines", lambda: pl.read_lines(path), 2),
        digest=lambda frame: (frame.height, frame[:, -1].hash().sum()),
        size=plain.stat().st_size,
    )


@cell("to-arrow/{kind}", kind=data.KINDS)
def to_arrow(run, kind):
    path = data.text(kind, run.scaled(SIZE))

    def read_csv():
        return pyarrow.csv.read_csv(
            path,
            pyarrow.csv.ReadOptions(column_names=["line"]),
            pyarrow.csv.ParseOptions(delimiter="\x01", quote_char=False, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types={"line": pa.string()}),
        )

    run.race(
        lambda: mr.TextInputFormat(path).to_arrow(),
        Peer("pyarrow.csv.read_csv", read_csv, 2),
        digest=lambda table: (table.num_rows, pl.Series(table["line"]).hash().sum()),
        size=path.stat().st_size,
    )


def tally(batches):
    count = characters = 0
    for lines in batches:
        count += len(lines)
        characters += sum(map(len, lines))
    return count, characters


def huggingface_text(run, path, **options):
    cache = str(run.tmp / "cache")
    return datasets.load_dataset(
        "text", data_files=str(path), split="train", cache_dir=cache, **options
    )


@cell("data-loader/{kind}", kind=data.KINDS)
def data_loader(run, kind):
    """Both sides hand the training loop lists of strings; the peer in each of its two ways."""
    path = data.text(kind, run.scaled(SIZE if kind == "jsonl" else SLOW_PEER_SIZE))

    def ours():
        dataset = RecordDataset(mr.TextInputFormat(path), batch_size=BATCH_SIZE)
        return tally(batch.values for batch in DataLoader(dataset, batch_size=None))

    def by_row():
        dataset = huggingface_text(run, path, streaming=True)
        return tally(batch["text"] for batch in DataLoader(dataset, batch_size=BATCH_SIZE))

    def by_batch():
        dataset = huggingface_text(run, path, streaming=True).batch(BATCH_SIZE)
        loader = DataLoader(dataset, batch_size=None, collate_fn=itemgetter("text"))
        return tally(loader)

    run.race(
        ours,
        Peer("datasets streaming", by_row, 10),
        Peer("datasets streaming, .batch()", by_batch, None),
        size=path.stat().st_size,
    )


@cell("index/{kind}", kind=data.KINDS)
def index(run, kind):
    path = data.text(kind, run.scaled(SIZE))
    count = mr.TextInputFormat(path).count()
    wanted = random.Random(0).choices(range(count), k=run.scaled(100_000))

    def forget():
        shutil.rmtree(run.tmp / "cache", ignore_errors=True)
        (run.tmp / "index").unlink(missing_ok=True)

    def build():
        return mr.TextInputFormat(path).index(run.tmp / "index")

    def one_by_one(records, column):
        return [records[number][column] for number in wanted]

    run.race(
        lambda: one_by_one(build(), 1),
        Peer("datasets, one by one", lambda: one_by_one(huggingface_text(run, path), "text"), 5),
        before=forget,
    )
    run.race(
        lambda: [line for _, line in build().take(wanted)],
        Peer("datasets, all at once", lambda: huggingface_text(run, path)[wanted]["text"], 5),
        before=forget,
    )
    build()
    run.bound("on disk", (run.tmp / "index").stat().st_size / count, "bytes a record", at_most=4)


@cell("resume/{kind}", kind=data.KINDS)
def resume(run, kind):
    path = data.text(kind, run.scaled(GB))
    with iter(mr.TextInputFormat(path)) as reader:
        next(batch for batch in reader.batches() if reader.progress >= 0.9)
        state, expected = reader.state_dict(), next(reader)

    def first_record(state=None):
        with iter(mr.TextInputFormat(path)) as reader:
            if state:
                reader.load_state_dict(state)
            return next(reader)

    if first_record(state) != expected:
        raise AssertionError("the resumed reader gave another record")
    fresh, resumed = run.seconds(first_record, lambda: first_record(state))
    run.bound("resume at 90% over a fresh start", resumed / fresh, "x", at_most=2)


STREAMS = {
    "batches": "for batch in fmt.batches(4096): batch.keys, batch.values",
    "arrow": "import pyarrow\nfor _ in pyarrow.RecordBatchReader.from_stream(fmt): pass",
}


@cell("memory/{stream}/{kind}", stream=STREAMS, kind=("short", "jsonl"))
def memory(run, stream, kind):
    code = f"import sys, mrformats\nfmt = mrformats.TextInputFormat(sys.argv[1])\n{STREAMS[stream]}"
    peak = run.peak_memory(code, data.text(kind, run.scaled(GB)))
    run.bound("peak memory", peak, "MiB", at_most=128)


@cell("shuffle-growth")
def shuffle_growth(run):
    def epoch(files):
        fmt = mr.TextInputFormat(data.folder("english", files, run.scaled(32 * MB), "gzip"))
        return lambda: sum(map(len, RecordDataset(fmt, batch_size=BATCH_SIZE, shuffle=True)))

    small, large = run.seconds(epoch(4), epoch(16), rounds=1)
    run.bound("time for four times the .gz files", large / small, "x", at_most=6)


def sorted_pairs(count, step):
    def make(path):
        lines = data.seed("english").replace(b"\t", b" ").splitlines(True)
        with path.open("wb") as file:
            file.writelines(b"k%09d\t%b" % (n * step, lines[n % len(lines)]) for n in range(count))

    return data.cached(f"sorted-{count}x{step}.tsv", make)


def python_join(op, left, right):
    def tagged(path, side):
        with open(path, encoding="utf-8") as file:
            for line in file:
                key, _, value = line.rstrip("\n").partition("\t")
                yield key, side, value

    for key, group in groupby(heapq.merge(tagged(left, 0), tagged(right, 1)), itemgetter(0)):
        sides = [], []
        for _, side, value in group:
            sides[side].append(value)
        if op == "outer":
            sides = sides[0] or [None], sides[1] or [None]
        for values in product(*sides):
            yield key, values


@cell("join/{op}", op=("inner", "outer"))
def join(run, op):
    paths = [sorted_pairs(run.scaled(count), step) for count, step in [(1_500_000, 2), (10**6, 3)]]

    def ours():
        return mr.CompositeInputFormat(op, *map(mr.KeyValueTextInputFormat, paths))

    check_start(ours(), python_join(op, *paths))
    run.race(
        lambda: last(ours()),
        Peer("heapq.merge and groupby", lambda: last(python_join(op, *paths)), 3),
        size=sum(path.stat().st_size for path in paths),
    )
