"""`count()`, `index()`, splits and shares give what iteration gives, keys and errors included."""

import bz2
import gzip
import io
import lzma
import pickle
import random
import struct
import tarfile
import zipfile
import zlib

import cramjam
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet
import pytest

import mrformats as mr

from . import TEXT_FORMATS, model, numbered_lines, random_join, run_python, until_error, write

pytestmark = pytest.mark.filterwarnings("ignore:skipping bad records")


def hadoop_block(encode):
    def compress(data):
        chunk = bytes(encode(data))
        return struct.pack(">II", len(data), len(chunk)) + chunk if data else b""

    return compress


CODECS = {
    "": bytes,
    ".gz": gzip.compress,
    ".bz2": lambda data: bz2.compress(data, 1),
    ".deflate": zlib.compress,
    ".zst": lambda data: bytes(cramjam.zstd.compress(data)),
    ".xz": lambda data: lzma.compress(data, preset=0),
    ".snappy": hadoop_block(cramjam.snappy.compress_raw),
    ".lz4": hadoop_block(lambda data: cramjam.lz4.compress_block(data, store_size=False)),
}


def described(error):
    return error and (type(error), error.path, error.offset, str(error))


def outcome(action):
    try:
        return action(), None
    except mr.InputError as error:
        return None, described(error)


def read(records):
    delivered, error = until_error(records)
    return delivered, described(error)


def of_splits(fmt):
    splits = pickle.loads(pickle.dumps(fmt.get_splits()))
    return (record for split in splits for record in fmt.create_record_reader(split))


def check_agreement(make, shares, case):
    """Each route gets a new format, so that none leans on what another has learnt."""
    records, error = read(make())
    number = (None, error) if error else (len(records), None)
    assert outcome(make().count) == number, case
    assert outcome(lambda: len(make().index())) == number, case
    assert outcome(lambda: sum(make().shard(i, shares).count() for i in range(shares))) == number
    assert read(r for i in range(shares) for r in make().shard(i, shares)) == (records, error), case
    if error and isinstance(make(), mr.NLineInputFormat):
        assert outcome(make().get_splits) == (None, error), case
    else:
        assert read(of_splits(make())) == (records, error), case
    if not error:
        indexes = [make().shard(i, shares).index() for i in range(shares)]
        assert [record for index in indexes for record in index[:]] == records, case


@pytest.mark.parametrize("extension", CODECS)
def test_random_text_under_every_codec(tmp_path, extension):
    rng = random.Random(extension)
    settings = [
        {},
        {},
        {"errors": "replace"},
        {"on_bad_record": "skip", "max_record_size": 9},
        {"max_record_size": 9},
        {"encoding": None},
        {"encoding": "cp1252"},
        {"encoding": "latin-1"},
        {"encoding": "shift_jis"},
        {"delimiter": "\t\n"},
        {"record_start": "a"},
    ]
    for _ in range(60):
        dirt = rng.choice([[], [b"\x81"], [b"\xe2\x82"]])
        pieces = [b"\n", b"\r\n", b"a", b"bc\t", "€".encode()] * 4 + dirt
        streams = [b"a" + random_join(rng, pieces, 25) for _ in range(rng.randint(1, 5))]
        path = write(tmp_path / f"a{extension}", b"".join(map(CODECS[extension], streams)))
        cls = rng.choice(TEXT_FORMATS)
        options = {"max_split_size": rng.randint(8, 80), **rng.choice(settings)}
        options["threads"] = rng.choice([1, 3])
        check_agreement(
            lambda: cls(path, **options),  # noqa: B023
            rng.randint(1, 5),
            (cls, streams, options),
        )


@pytest.mark.parametrize("bad", [b"\xff", b"\x80", b"\xe2\x82", b"\xed\xa0\x80"])
def test_one_bad_character_anywhere_in_a_large_file(tmp_path, bad):
    rng, text = random.Random(bad), "aé€😀\n".encode() * 30_000 + numbered_lines(30_000)
    for _ in range(12):
        at = rng.randrange(len(text) // 4096) * 4096 + rng.randint(0, 3)
        fmt = mr.TextInputFormat(write(tmp_path / "a", text[:at] + b"." + bad + b"." + text[at:]))
        _, error = outcome(lambda: list(fmt.batches()))  # noqa: B023
        assert error and outcome(fmt.count) == (None, error)


def test_a_sequence_file_whose_text_does_not_decode(tmp_path):
    mr.SequenceFileOutputFormat(tmp_path / "out").write([(1, "good"), (2, "evil")])
    (part,) = (tmp_path / "out").glob("part-*")
    path = write(tmp_path / "a", part.read_bytes().replace(b"evil", b"ev\xffl"))
    assert read(mr.SequenceFileInputFormat(path))[1][0] is mr.DecodeError
    for mode in ("python", "text", "binary"):
        check_agreement(lambda: mr.SequenceFileInputFormat(path, mode=mode), 2, mode)  # noqa: B023


def test_value_error_catches_what_does_not_decode(tmp_path):
    with pytest.raises(ValueError, match="UTF-8"):
        mr.TextInputFormat(write(tmp_path / "a", b"a\n\xff\n")).collect()


def written_by(save):
    def make(text):
        file = io.BytesIO()
        save(text, file)
        return file.getvalue()

    return make


def table(text):
    return pa.table({"line": text.decode().splitlines()})


def tar(kind):
    def save(text, file):
        with tarfile.open(fileobj=file, mode="w", format=kind) as archive:
            member = tarfile.TarInfo("rows.jsonl")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text))

    return written_by(save)


@written_by
def as_zip(text, file):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("rows.txt", text)


def orc(compression):
    return written_by(lambda text, f: pa.orc.write_table(table(text), f, compression=compression))


def marked(encoding):
    return lambda text: ("\ufeff" + text.decode()).encode(encoding)


def compressed_tar(extension):
    return lambda text: CODECS[extension](tar(tarfile.PAX_FORMAT)(text))


# The file's name, then what the error calls it and how it is made.
NOT_TEXT = {
    "gzip": ("gzip", CODECS[".gz"]),
    "bzip2": ("bzip2", CODECS[".bz2"]),
    "zlib": ("deflate", CODECS[".deflate"]),
    "zlib-like-text": ("deflate", lambda text: zlib.compress(text, 3)),
    "zstd": ("zstd", CODECS[".zst"]),
    "xz": ("xz", CODECS[".xz"]),
    "hadoop-snappy": ("snappy", CODECS[".snappy"]),
    "hadoop-lz4": ("lz4", CODECS[".lz4"]),
    "lz4": ("lz4", lambda text: bytes(cramjam.lz4.compress(text))),
    "a.sz": ("snappy", lambda text: bytes(cramjam.snappy.compress(text))),
    "a.lzma": ("LZMA", lambda text: lzma.compress(text, lzma.FORMAT_ALONE)),
    "a.lzo": ("LZO", lambda text: b"\x89LZO\0\r\n\x1a\n\x10\x40" + text),
    "a.jar": ("zip", as_zip),
    "a.parquet": ("Parquet", written_by(lambda text, f: pa.parquet.write_table(table(text), f))),
    **{f"{how}.orc": ("ORC", orc(how)) for how in ("uncompressed", "zlib", "snappy", "zstd")},
    "a.avro": ("Avro", lambda text: b'Obj\x01\x02\x16avro.schema\x10"string"\0' + text),
    "a.seq": (
        "SequenceFile",
        lambda text: b"SEQ\x06" + b"\x19org.apache.hadoop.io.Text" * 2 + text,
    ),
    "gnu": ("tar", tar(tarfile.GNU_FORMAT)),
    "ustar": ("tar", tar(tarfile.USTAR_FORMAT)),
    **{f"tarred{extension}": ("tar", compressed_tar(extension)) for extension in CODECS},
    "twice.gz": ("gzip", lambda text: gzip.compress(gzip.compress(text))),
    **{f"gzip{ext}": ("gzip", CODECS[".gz"]) for ext in CODECS if ext not in ("", ".gz")},
    "zip.gz": ("zip", as_zip),
    **{name: (name[:6].upper(), marked(name)) for name in ("utf-16le", "utf-16be")},
    **{name: (name[:6].upper(), marked(name)) for name in ("utf-32le", "utf-32be")},
}


@pytest.mark.parametrize("lines", [3, 3000])
@pytest.mark.parametrize("name", NOT_TEXT)
def test_a_file_that_is_not_text_is_named_by_every_route(tmp_path, name, lines):
    what, make = NOT_TEXT[name]
    stored = make(numbered_lines(lines))
    path = write(tmp_path / name, stored)
    for lenience in ({}, {"on_bad_record": "skip"}, {"errors": "replace"}, {"encoding": "latin-1"}):
        options = {"max_split_size": len(stored) // 3, **lenience}
        fmt = mr.TextInputFormat(path, **options)
        records, error = read(fmt)
        assert records == [] and what in error[-1].replace(str(path), "")
        for cls in (mr.TextInputFormat, mr.NLineInputFormat):
            check_agreement(lambda: cls(path, **options), 3, options)  # noqa: B023
        shares = [share for i in range(3) if (share := fmt.shard(i, 3)).get_splits()]
        for part in [*shares, *map(fmt.create_record_reader, fmt.get_splits())]:
            assert read(part) == ([], error)
        assert outcome(lambda: mr.word_count(fmt)) == (None, error)  # noqa: B023
    assert mr.TextInputFormat(path, encoding=None, compression=None).collect() == model(stored)


def test_every_split_of_a_splittable_archive_by_another_name_names_it(tmp_path):
    path = write(tmp_path / "tarred.gz", compressed_tar(".gz")(numbered_lines(3000)))
    fmt = mr.TextInputFormat(path, max_split_size=9000).splittable(tmp_path / "index")
    assert len(fmt.get_splits()) > 2
    for split in fmt.get_splits():
        with pytest.raises(mr.DecodeError, match="tar archive"):
            next(fmt.create_record_reader(split))


def test_a_pipe_that_is_not_text():
    code = """
        try:
            mr.TextInputFormat("/dev/stdin", errors="replace").count()
        except mr.DecodeError as error:
            print(error)
    """
    assert 'compression="gzip"' in run_python(code, stdin=gzip.compress(b"a\n"))


@pytest.mark.parametrize("lines", [0, 500])
@pytest.mark.parametrize(
    "start",
    [
        *(b"PAR1", b"PAR1\0", b"ORC", b"ORC\n", b"ORC\0a\0", b"ORC\1a\2b", b"SEQ", b"SEQ\1a"),
        *(b"BZh", b"BZh9", b"BZh91AY&SY is a marker", b"x^", b"x^2 + y^2\n", "xڀ".encode()),
        *(b"PK", b"Obj\1a", b"]", b"\0" * 600, b"\0abc\0def", b"a" * 257 + b"ustar\x0000"),
        *(b"\xff\xfe dirt\n", b"ORC caf\xe9\n", b"x^2 caf\xe9\n"),
    ],
)
def test_text_that_only_starts_like_something_else(tmp_path, start, lines):
    text = start + numbered_lines(lines)
    expected = [(offset, line.decode(errors="replace")) for offset, line in model(text)]
    for extension in ("", ".gz"):
        path = write(tmp_path / f"a{extension}", CODECS[extension](text))
        fmt = mr.TextInputFormat(path, errors="replace", max_split_size=300)
        assert fmt.collect() == list(of_splits(fmt)) == expected


@pytest.mark.parametrize("zeros", [1, 7, 512, 300_000])
@pytest.mark.parametrize("extension", [".gz", ".bz2", ".deflate"])
def test_zeros_may_follow_any_stream(tmp_path, extension, zeros):
    text = numbered_lines(12_000)
    streams = [CODECS[extension](text[at : at + 9000]) for at in range(0, len(text), 9000)]
    stored = b"".join([*streams[:5], bytes(zeros), *streams[5:], bytes(zeros)])
    path = write(tmp_path / f"a{extension}", stored)
    fmt = mr.TextInputFormat(path, encoding=None, max_split_size=len(stored) // 5, threads=3)
    assert fmt.collect() == model(text)
    check_agreement(lambda: fmt, 3, "as it is")
    check_agreement(lambda: fmt.splittable(tmp_path / "index"), 3, "splittable")
    for damaged in (stored + b"junk", bytes(zeros) + stored):
        with pytest.raises(mr.CorruptInputError):
            mr.TextInputFormat(write(path, damaged)).count()
