"""An archive stands for its members."""

import bz2
import gzip
import os
import pickle
import random
import shutil
import struct
import tarfile
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

import mrformats as mr
from places import READABLE, on

from . import TEXT_FORMATS, model, numbered_lines, through_splits, until_error, values, write
from .archives import check_routes, entry, packed, tar_of, zip_of
from .test_every_route_agrees import CODECS

NAMES = ["a.zip", "stored.zip", "bz.zip", "a.tgz", *(f"a.tar{it}" for it in CODECS)]
KINDS = ["a.zip", "a.tar", "a.tar.gz"]
TEXTS = {
    "z.txt": numbered_lines(300),
    "empty": b"",
    "deep/" + "é" * 90 + "/a.txt": b"no line end",
    "b.gz": numbered_lines(70),
    "c.bz2": numbered_lines(50),
    "last": b"one\ntwo\n",
}
HIDDEN = [("__MACOSX/z.txt", b"junk\n"), ("deep/._a.txt", b"fork\n")]
MEMBERS = [
    *HIDDEN,
    *((name, CODECS.get(os.path.splitext(name)[1], bytes)(text)) for name, text in TEXTS.items()),
]


def records_of(archive):
    return [
        (f"{archive}/{name}", offset, line.decode())
        for name, text in TEXTS.items()
        for offset, line in model(text)
    ]


class Sizes(mr.FileInputFormat):
    def create_record_reader(self, split):
        with self.open(split) as file:
            yield split.path, len(file.read())


@pytest.mark.parametrize("name", NAMES)
def test_every_route_gives_the_members_in_order(tmp_path, name):
    path = write(tmp_path / name, packed(name, MEMBERS))
    expected = records_of(path)
    check_routes(mr.TextInputFormat(path, max_split_size=500).with_path(), expected)
    check_routes(mr.TextInputFormat(tmp_path, _buffer_size=7, threads=3).with_path(), expected)
    for cls in TEXT_FORMATS:
        assert len(through_splits(cls(path, max_split_size=500))) == len(expected)
    assert list(Sizes(path)) == [(f"{path}/{name}", len(text)) for name, text in TEXTS.items()]
    assert values(mr.TextInputFormat(path, hidden=True))[:2] == ["junk", "fork"]
    raw = mr.TextInputFormat(path, encoding=None, compression=None)
    assert raw.collect() == model(path.read_bytes())
    by_hand = mr.TextInputFormat(path).create_record_reader(mr.FileSplit(f"{path}/last", 0, 8))
    assert values(by_hand) == ["one", "two"]
    cut = mr.TextInputFormat(path, max_split_size=500).splittable(tmp_path / "_checkpoints")
    assert len(through_splits(cut)) == len(cut.index(tmp_path / "_index")) == len(expected)


@on(*READABLE)
@pytest.mark.parametrize("name", KINDS)
def test_on_every_store(place, name):
    place.put(name, packed(name, MEMBERS))
    fmt = place.read(name, max_split_size=500).with_path()
    assert list(fmt) == through_splits(fmt) == records_of(place.url(name))
    list(fmt.create_record_reader(fmt.get_splits()[0]))
    place.put(name, packed(name, [("new", random.Random(0).randbytes(20_000))]))
    with pytest.raises(mr.InputChangedError):
        fmt.count()


@pytest.mark.parametrize("name", KINDS)
def test_large_members_and_other_layouts(tmp_path, name):
    text = numbered_lines(150_000)
    path = write(tmp_path / name, packed(name, [("a", text), ("b", text)]))
    index = mr.TextInputFormat(path).index()
    assert values(index.take([299_999, 5, 150_000])) == ["line 149999", "line 5", "line 0"]
    assert b"".join(values(mr.FixedLengthInputFormat(path, record_length=10))) == 2 * text
    rows = [(number, f"row {number}") for number in range(5000)]
    mr.SequenceFileOutputFormat(tmp_path / "out").write(rows)
    part = (tmp_path / "out/part-r-00000").read_bytes()
    write(path, packed(name, [("a", part), ("map/data", part), ("map/index", part)]))
    check_routes(mr.SequenceFileInputFormat(path), 2 * rows)


def bytes_read():
    with open("/proc/self/io") as counters:
        return int(counters.readline().split()[1])


@pytest.mark.skipif(not os.path.exists("/proc/self/io"), reason="needs Linux's counters")
def test_a_compressed_tar_is_not_decoded_again_for_each_member(tmp_path):
    rng = random.Random(0)
    members = [(f"{n}.txt", rng.randbytes(1000).hex().encode()) for n in range(3000)]
    path = write(tmp_path / "a.tar.gz", gzip.compress(tar_of(members), 1))
    fmt, own = mr.TextInputFormat(path, threads=8), Sizes(path)
    for_tasks = pickle.dumps(fmt.shard(0, 3000))

    def count(split):
        return len(list(pickle.loads(for_tasks).create_record_reader(split)))

    with ThreadPoolExecutor(4) as pool:
        for passes, route in [
            (1, fmt.count),
            (1, lambda: len(through_splits(fmt))),
            (1, lambda: sum(map(count, fmt.get_splits()))),
            (1, lambda: len(list(own))),
            (1, lambda: sum(fmt.shard(i, 5).count() for i in range(5))),
            (12, lambda: sum(pool.map(count, fmt.get_splits()))),
        ]:
            before = bytes_read()
            assert route() == 3000
            assert bytes_read() - before < (passes + 0.5) * path.stat().st_size


@pytest.mark.parametrize("name", KINDS)
def test_a_changed_archive_is_noticed_and_never_served_from_memory(tmp_path, name):
    path = write(tmp_path / name, packed(name, [("a", b"1\n"), ("b", b"2\n")]))
    old, was = mr.TextInputFormat(path), path.stat()
    assert values(old.create_record_reader(old.get_splits()[0])) == ["1"]
    write(path, packed(name, [("a", b"3\n"), ("b", b"4\n")]))
    os.utime(path, ns=(0, was.st_mtime_ns + 1000))
    with pytest.raises(mr.InputChangedError):
        old.count()
    os.utime(path, ns=(0, was.st_mtime_ns))
    assert values(mr.TextInputFormat(path)) == ["3", "4"]


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize("name", KINDS)
def test_odd_names_stay_below_the_archive(tmp_path, name):
    names = ["../up", "/etc/x", "./a/../b", "same", "same"]
    path = write(tmp_path / name, packed(name, [(it, b"%d" % n) for n, it in enumerate(names)]))
    shown = ["up", "etc/x", "a/b", "same", "same"]
    expected = [(f"{path}/{it}", 0, str(n)) for n, it in enumerate(shown)]
    check_routes(mr.TextInputFormat(path).with_path(), expected)
    assert os.listdir(tmp_path) == [name]


@pytest.mark.parametrize("kind", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
@pytest.mark.parametrize("extension", ["", ".gz"])
def test_links_and_joined_archives(tmp_path, kind, extension):
    long = "n" * 200
    first = [
        (entry("folder", type=tarfile.DIRTYPE), b""),
        (entry(long, pax_headers={"comment": "a\nb"}), b"a\n"),
        (entry("soft", type=tarfile.SYMTYPE, linkname=str(write(tmp_path / "x", b"x"))), b""),
        ("b", b"b\n"),
        (entry("hard", type=tarfile.LNKTYPE, linkname=long), b""),
    ]
    stored = CODECS[extension](tar_of(first, kind) + tar_of([("c", b"c\n")], kind))
    for name in ("a.tar", "a.TAR.GZ"):
        assert values(mr.TextInputFormat(write(tmp_path / name, stored))) == list("abac")


def test_zips_as_other_programs_write_them(tmp_path, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 3)
    stored = zip_of([("d/", b""), ("X", b"first\n"), ("b", b"second\n")])
    assert b"PK\x06\x06" in stored and stored.count(b"X\x01\0") == 2
    path = write(tmp_path / "a.zip", b"#!/bin/sh\n" + stored.replace(b"X\x01\0", b"\x82\x01\0"))
    expected = [(f"{path}/é", 0, "first"), (f"{path}/b", 0, "second")]
    assert list(mr.TextInputFormat(path).with_path()) == expected
    assert mr.TextInputFormat(write(path, zip_of([]))).count() == 0


def edited_zip(at, value, text=b"text\n" * 100):
    """With `value` written into the member's record in the directory."""
    stored = zip_of([("m", text)])
    at += stored.index(b"PK\x01\x02")
    return stored[:at] + value + stored[at + len(value) :]


def zip_listed_twice():
    stored = zip_of([("m", b"text\n")])
    start, end = stored.index(b"PK\x01\x02"), stored.index(b"PK\x05\x06")
    last = struct.pack("<4s4H2IH", b"PK\x05\x06", 0, 0, 2, 2, 2 * (end - start), start, 0)
    return stored[:end] + stored[start:end] + last


def zip_claiming(members):
    end64 = struct.pack("<4sQ2H2I4Q", b"PK\x06\x06", 44, 45, 45, 0, 0, members, members, 0, 0)
    return end64 + struct.pack("<4sIQI", b"PK\x06\x07", 0, 0, 1) + zip_of([])


REFUSED = {
    "encrypted": ("zip", edited_zip(8, b"\x01")),
    "LZMA": ("zip", zip_of([("m", b"text")], zipfile.ZIP_LZMA)),
    "overlap": ("zip", zip_listed_twice()),
    "longer than": ("zip", edited_zip(24, struct.pack("<I", 10))),
    "damaged": ("zip", edited_zip(16, b"\0\0\0\0")),
    "checksum": ("zip", zip_of([("m", b"text")], zipfile.ZIP_STORED).replace(b"text", b"next")),
    "not a zip": ("zip", zip_of([("m", b"text")])[:-3]),
    "over 1000000 members": ("zip", zip_claiming(2**40)),
    "over 4096 bytes": ("zip", zip_of([("n" * 5000, b"")])),
    "over 1 MiB": ("tar.bz2", bz2.compress(tar_of([("n" * 2**21, b"")]))),
    "sparse": ("tar", tar_of([(entry("m", type=tarfile.GNUTYPE_SPARSE), b"")])),
    "a sparse": ("tar", tar_of([(entry("m", pax_headers={"GNU.sparse.major": "1"}), b"1")], 2)),
    "hard link": ("tar", tar_of([(entry("m", type=tarfile.LNKTYPE, linkname="/x"), b"")])),
    "not a tar": ("tar", numbered_lines(500)),
    "truncated": ("tar", tar_of([("m", b"text")])[:1024]),
    "in no other archive": ("tar", tar_of([("inner.zip", zip_of([("m", b"text")]))])),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_cannot_be_read_is_refused_with_its_cause(tmp_path, cause):
    extension, stored = REFUSED[cause]
    path = write(tmp_path / f"a.{extension}", stored)
    with pytest.raises((mr.InputError, ValueError)) as raised:
        next(iter(mr.TextInputFormat(path)))
    assert str(path) in str(raised.value) and cause in str(raised.value).replace(str(path), "")


def test_a_bomb_stops_at_the_record_limit(tmp_path):
    path = write(tmp_path / "a.zip", zip_of([("m", b"a" * 2**24)]))
    _, error = until_error(mr.TextInputFormat(path, max_record_size="1MiB"))
    assert isinstance(error, mr.RecordTooLargeError)


@pytest.mark.filterwarnings("ignore:skipping")
@pytest.mark.parametrize("name", [*KINDS, "stored.zip"])
def test_random_damage_is_only_ever_blamed_on_the_input(tmp_path, name):
    rng, whole = random.Random(name), packed(name, MEMBERS)
    for _ in range(150):
        stored = bytearray(whole[: rng.choice([None, None, rng.randrange(1, len(whole))])])
        for _ in range(rng.randint(0, 3)):
            stored[-1 - rng.randrange(rng.choice([min(600, len(stored)), len(stored)]))] = 255
        path = write(tmp_path / name, stored)
        fmt = mr.TextInputFormat(path, on_bad_file="skip")
        assert fmt.count() == len(list(fmt)) == len(through_splits(fmt))


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_a_path_goes_on_inside_an_archive(tmp_path, kind):
    for name in ("README.md", "a [1].csv", "old/b.csv", "old/c.txt"):
        (tmp_path / "in" / name).parent.mkdir(exist_ok=True)
        (tmp_path / "in" / name).write_text(name)
    path = shutil.make_archive(tmp_path / "all", kind, tmp_path / "in")

    def lines(*inside):
        return sorted(line for _, line in mr.TextInputFormat([f"{path}/{it}" for it in inside]))

    assert lines("*.csv") == lines("a [1].csv") == ["a [1].csv"]
    assert lines("**/*.csv") == ["a [1].csv", "old/b.csv"]
    assert lines("old", "README.md") == ["README.md", "old/b.csv", "old/c.txt"]
    with pytest.raises(FileNotFoundError, match=r"\*\.json"):
        lines("*.json")
