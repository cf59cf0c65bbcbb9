"""The main job: lines, counts and word counts, on four kinds of text."""

import polars as pl
from isal import igzip_threaded

import mrformats as mr
from harness import GB, KB, MB, Peer, cell, data, last

from ._peers import check_start, last_line, offsets_and_lines
from ._words import race_to_count_words

SIZE = 250 * MB
# For each kind of text: the target against a generator, and against the bare loop.
ITERATE = {"short": (4, 1.3), "english": (4, 1.3), "chinese": (3.5, 2), "jsonl": (2, 2)}


def offsets_and_ascii_lines(path):
    """The other idiom, right only for ASCII, where a character is a byte."""
    offset = 0
    with open(path, encoding="utf-8", newline="") as file:
        for line in file:
            yield offset, line.rstrip("\r\n")
            offset += len(line)


@cell("iterate/{kind}", kind=data.KINDS)
def iterate(run, kind):
    path = data.text(kind, run.scaled(SIZE))
    check_start(mr.TextInputFormat(path), offsets_and_lines(path))
    idioms = [offsets_and_lines] + [offsets_and_ascii_lines] * data.seed(kind).isascii()
    sample = data.text(kind, 8 * MB)
    seconds = run.seconds(*(lambda idiom=idiom: last(idiom(sample)) for idiom in idioms), rounds=3)
    generator = idioms[seconds.index(min(seconds))]
    run.race(
        lambda: last(mr.TextInputFormat(path)),
        Peer("a generator", lambda: last(generator(path)), ITERATE[kind][0]),
        Peer("for line in open()", lambda: (None, last_line(path)), ITERATE[kind][1]),
        digest=lambda record: record[1],
        size=path.stat().st_size,
    )


@cell("iterate-gzip/{kind}", kind=data.KINDS)
def iterate_gzip(run, kind):
    plain = data.text(kind, run.scaled(SIZE))
    path = data.compressed(plain, "gzip")
    check_start(mr.TextInputFormat(path), offsets_and_lines(plain))

    def bare_lines():
        return last_line(path, igzip_threaded.open)

    run.race(
        lambda: last(mr.TextInputFormat(path))[1],
        Peer("isal.igzip_threaded", bare_lines, 2.5),
        size=plain.stat().st_size,
    )


@cell("iterate-small-files")
def iterate_small_files(run):
    folder = data.folder("english", run.scaled(15_000), 3 * KB)

    def loop():
        for path in sorted(map(str, folder.iterdir())):
            line = last_line(path)
        return line

    run.race(
        lambda: last(mr.CombineTextInputFormat(folder))[1],
        Peer("a loop over the files", loop, 2),
        size=run.scaled(15_000) * 3 * KB,
    )


@cell("count/{kind}", kind=data.KINDS)
def count(run, kind):
    path = data.text(kind, run.scaled(SIZE))
    run.race(
        lambda: mr.TextInputFormat(path).count(),
        Peer("Polars", lambda: pl.scan_lines(path).select(pl.len()).collect().item(), 2.5),
        size=path.stat().st_size,
    )


@cell("word-count/{kind}", kind=("short", "english"))
def word_count(run, kind):
    race_to_count_words(run, data.text(kind, run.scaled(SIZE)), 5)


@cell("memory")
def memory(run):
    """The longer input is the same file, named ten times."""
    size = min(run.scaled(GB), GB)
    path = data.text("english", size)
    code = "import sys, mrformats\nfor record in mrformats.TextInputFormat(sys.argv[1:]): pass"
    once, tenfold = run.peak_memory(code, path), run.peak_memory(code, *[path] * 10)
    run.bound(f"peak, iterating {size / GB:g} GB", once, "MiB", at_most=128)
    run.bound(f"peak, iterating {10 * size / GB:g} GB", tenfold, "MiB", at_most=128)
    run.bound("growth at ten times the input", tenfold - once, "MiB", at_most=8)
