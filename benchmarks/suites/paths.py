"""Paths that are easy to forget, and how time and memory grow with input and with threads."""

import subprocess
import sys
from functools import partial

import mrformats as mr
from harness import KB, MB, Peer, cell, data, last

from ._peers import arrow_rows, check_start, last_line

SIZE = 128 * MB


@cell("key-value")
def key_value(run):
    path = data.pairs("english", run.scaled(SIZE))

    def partition():
        with open(path, encoding="utf-8") as file:
            for line in file:
                key, _, value = line.rstrip("\n").partition("\t")
        return key, value

    run.race(
        lambda: last(mr.KeyValueTextInputFormat(path)),
        Peer("str.partition", partition, 2.5),
        size=path.stat().st_size,
    )


@cell("paragraphs")
def paragraphs(run):
    path = data.text("english", run.scaled(SIZE))
    ours = partial(mr.TextInputFormat, path, delimiter="\n\n")

    def pieces():
        found = path.read_text(encoding="utf-8").split("\n\n")
        if not found[-1]:
            found.pop()
        return found

    def split():
        for piece in pieces():  # noqa: B007
            pass
        return piece

    check_start((value for _, value in ours()), pieces())
    run.race(lambda: last(ours())[1], Peer("read().split()", split, 2), size=path.stat().st_size)


@cell("gbk")
def gbk(run):
    path = data.text("chinese", run.scaled(SIZE // 2), "gbk")
    run.race(
        lambda: last(mr.TextInputFormat(path, encoding="gbk"))[1],
        Peer("for line in open()", lambda: last_line(path, encoding="gbk"), 1),
        size=path.stat().st_size,
    )


@cell("encoding/{encoding}", encoding=("latin-1", "cp1252", "utf-16", "shift_jis", "iso2022_jp"))
def encodings(run, encoding):
    kind = "english" if encoding in ("latin-1", "cp1252") else "chinese"
    text = data.text(kind, run.scaled(16 * MB)).read_text(encoding="utf-8").replace("qu", "é")
    race_decoding(run, text.encode(encoding, "ignore"), encoding=encoding)


@cell("errors/{errors}", errors=("replace", "surrogateescape", "backslashreplace"))
def error_handlers(run, errors):
    """Most lines hold a bad byte."""
    text = data.text("english", run.scaled(16 * MB)).read_bytes()
    race_decoding(run, text.replace(b"e", b"\xe9"), encoding="utf-8", errors=errors)


def race_decoding(run, contents, **options):
    path = run.tmp / "text"
    path.write_bytes(contents)
    opener = partial(open, errors=options.get("errors"))
    run.race(
        lambda: last(mr.TextInputFormat(path, **options))[1],
        Peer("for line in open()", lambda: last_line(path, opener, options["encoding"])),
        size=len(contents),
    )


@cell("n-line")
def n_line(run):
    path = data.text("english", run.scaled(38 * MB))  # a million lines
    run.race(
        lambda: last(mr.NLineInputFormat(path, lines_per_split=1))[1],
        Peer("for line in open()", lambda: last_line(path), 1),
        size=path.stat().st_size,
    )


@cell("start-up")
def start_up(run):
    def python(code):
        return subprocess.run([sys.executable, "-c", code], check=True).returncode

    path = str(data.text("english", run.scaled(SIZE)))
    run.race(
        lambda: python(f"import mrformats; next(iter(mrformats.TextInputFormat({path!r})))"),
        Peer("import numpy", lambda: python("import numpy"), 2),
        rounds=15,
    )


# Each is code, so that a new interpreter can run it too.
JOBS = {
    "iterate": "for record in text: pass",
    "batches": "for batch in text.batches(): pass",
    "count": "text.count()",
    "word-count": "mr.word_count(text)",
}


def job(name, path, **options):
    return lambda: exec(JOBS[name], {"mr": mr, "text": mr.TextInputFormat(path, **options)})


@cell("growth/{name}", name=JOBS)
def growth(run, name):
    """From 100 MB up the text repeats, so a word count's table is the same at both sizes."""
    paths = [data.text("english", size * MB) for size in (100, 1000)]
    if run.scale < 1:
        paths = [data.text("short", size * MB) for size in (25, 250)]
    small, large = run.seconds(*(job(name, path) for path in paths), rounds=3)
    run.bound("time at ten times the input", large / small, "x", at_most=12)
    code = f"import sys, mrformats as mr\ntext = mr.TextInputFormat(sys.argv[1])\n{JOBS[name]}"
    small, large = (run.peak_memory(code, path) for path in paths)
    run.bound("peak memory at the larger size", large, "MiB")
    if name != "word-count":  # where each thread's table fills up at its own pace
        run.bound("memory at ten times the input", large / small, "x", at_most=1.25)


@cell("threads/{name}", name=(*JOBS, "arrow", "bzip2"))
def threads(run, name):
    path = data.text("english", run.scaled(250 * MB))
    if name == "bzip2":
        name, path = "count", data.compressed(data.text("english", run.scaled(16 * MB)), "bzip2")
    if name == "arrow":
        calls = [lambda n=n: arrow_rows(mr.TextInputFormat(path, threads=n)) for n in (1, 2)]
    else:
        calls = [job(name, path, threads=n) for n in (1, 2)]
    one, two = run.seconds(*calls)
    run.bound("two threads against one", one / two, "x")
    serial = min(1, max(0, 2 * two / one - 1))
    run.bound("Amdahl's bound on 64 cores", 1 / (serial + (1 - serial) / 64), "x")


@cell("many-inputs/{job}", job=("map-splits", "multiple-inputs"))
def many_inputs(run, job):
    """Ten times the files must take about ten times as long."""
    paths = sorted(data.folder("english", run.scaled(10_000), 3 * KB, "gzip").iterdir())

    def map_splits(paths):
        source = mr.TextInputFormat(paths).splittable(run.tmp / f"{len(paths)}.checkpoints")
        return lambda: source.map_splits(last)

    def multiple_inputs(paths):
        inputs = [(mr.TextInputFormat(path), None) for path in paths]
        return lambda: mr.MultipleInputs(inputs).shard(1, 2).count()

    prepare = map_splits if job == "map-splits" else multiple_inputs
    few, many = run.seconds(prepare(paths[: len(paths) // 10]), prepare(paths), rounds=2)
    run.bound("time at ten times the files", many / few, "x", at_most=15)
