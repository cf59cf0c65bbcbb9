"""Memory that must not grow with cores or with a join's parts, and that of a large vocabulary."""

import bz2
import gzip

import mrformats as mr
from harness import MB, MiB, cell, data
from servers import web

COMPRESS = {
    "plain": ("", lambda text: text),
    "gzip": (".gz", lambda text: gzip.compress(text, 1)),
    "bzip2": (".bz2", bz2.compress),
    "gzip-members": (
        ".gz",
        lambda text: b"".join(
            gzip.compress(text[at : at + MiB], 1) for at in range(0, len(text), MiB)
        ),
    ),
}


def copies(folder, text, storage, count):
    """Hard links to one file, which cost no disk."""
    extension, compress = COMPRESS[storage]
    first, *others = (folder / f"{number:03}{extension}" for number in range(count))
    first.write_bytes(compress(text))
    for other in others:
        other.hardlink_to(first)
    return folder


def english(run):
    return data.text("english", run.scaled(32 * MB)).read_bytes()


@cell("idle-readers/{storage}", storage=COMPRESS)
def idle_readers(run, storage):
    code = """
import sys, time, mrformats as mr
readers = []
for _ in range(int(sys.argv[2])):
    readers.append(mr.TextInputFormat(sys.argv[1], threads=64).batches())
    for _ in zip(range(300), readers[-1]): pass
time.sleep(3)
"""
    folder = copies(run.tmp, english(run), storage, 100)
    for count in (1, 8):
        peak = run.peak_memory(code, folder, count)
        run.bound(f"peak, {count} idle with 64 threads", peak, "MiB", at_most=512)


@cell("beside-idle-readers")
def beside_idle_readers(run):
    text = mr.TextInputFormat(copies(run.tmp, english(run), "gzip", 8))
    [alone] = run.seconds(text.count)
    idle = [iter(mr.TextInputFormat(run.tmp, threads=64)) for _ in range(20)]
    for reader in idle:
        next(reader)
    [beside] = run.seconds(text.count)
    run.bound("time beside 20 idle readers", beside / alone, "x", at_most=1.2)


@cell("writer/{codec}", codec=("gzip", "zstd", "bzip2", "xz"))
def writer(run, codec):
    code = """
import sys, mrformats as mr
output = mr.TextOutputFormat(sys.argv[2], compression=sys.argv[3], threads=64)
output.write(mr.TextInputFormat(sys.argv[1]))
"""
    peak = run.peak_memory(code, data.text("english", run.scaled(64 * MB)), run.tmp / "out", codec)
    run.bound("peak with 64 threads", peak, "MiB", at_most=512)


@cell("join/{place}/{storage}", place=("local", "http"), storage=("plain", "gzip", "bzip2"))
def join(run, place, storage):
    """Every part has every key, so all 400 are read in step."""
    code = """
import sys, mrformats as mr
side = mr.KeyValueTextInputFormat(sys.argv[1:], threads=64)
for _ in mr.CompositeInputFormat("override", side, side): pass
"""
    text = b"".join(b"%08d\t%0190d\n" % (key, key) for key in range(run.scaled(10 * MB) // 200))
    if storage == "bzip2":  # Two blocks take all the memory that more would, and far less time.
        text = text[: 2 * MB]
    paths = sorted(copies(run.tmp, text, storage, 200).iterdir())
    with web.serving(web.Files()) as server:
        server.put(paths[0].name, paths[0].read_bytes())
        names = paths if place == "local" else [f"{server.root}/{paths[0].name}"] * len(paths)
        run.bound("peak, 200 + 200 parts", run.peak_memory(code, *names), "MiB", at_most=256)


@cell("distinct-words")
def distinct_words(run):
    words, path = run.scaled(20_000_000), run.tmp / "words"
    with path.open("w") as file:
        file.writelines(f"w{number}\n" for number in range(words))
    code = "import sys, mrformats as mr\nnext(iter(mr.word_count(sys.argv[1])))"
    peak = run.peak_memory(code, path)
    run.bound("peak for each word", peak * MiB / words, "bytes", at_most=80)
