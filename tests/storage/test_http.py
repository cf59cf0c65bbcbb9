"""What is particular to web servers: encoded replies, and exports that are made on each request."""

import bz2
import gzip
import pickle
import zlib

import pyarrow as pa
import pytest

import mrformats as mr
from places import lines, on, text, values

LINES = lines(5000, 40)
GZIPPED = gzip.compress(text(LINES))
every_server = on("http", "http_without_ranges", "http_without_sizes")


def put(place, name, data, encoding):
    place.put(name, data, headers={"Content-Encoding": encoding})


@every_server
@pytest.mark.parametrize(
    ("name", "encoding", "data"),
    [
        ("a.txt", "gzip", GZIPPED),
        ("a.txt.gz", "gzip", GZIPPED),
        ("a", "X-GZIP, aws-chunked", GZIPPED),
        ("a", "deflate", zlib.compress(text(LINES))),
        ("a", "zstd", pa.compress(text(LINES), "zstd", asbytes=True)),
        ("a", "identity", text(LINES)),
        ("a.gz", "UTF-8", GZIPPED),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_an_encoded_reply_is_decoded(place, name, encoding, data):
    put(place, name, data, encoding)
    whole = pickle.loads(pickle.dumps(place.read(name, max_split_size=5000)))
    assert values(whole) == LINES
    assert whole.count() == len(whole.index()) == len(LINES)
    splits = pickle.loads(pickle.dumps(whole.get_splits()))
    assert values(it for split in splits for it in whole.create_record_reader(split)) == LINES


@on("http")
def test_every_format_reads_an_encoded_reply(place, tmp_path):
    put(place, "a", GZIPPED, "gzip")
    for compression in (None, "gzip"):
        assert values(place.read("a", compression=compression)) == LINES
    put(place, "fixed", gzip.compress(b"abc" * 5000), "gzip")
    fixed = place.read("fixed", mr.FixedLengthInputFormat, record_length=3, max_split_size=9)
    assert values(fixed) == [b"abc"] * 5000 and fixed.count() == 5000
    pairs = list(enumerate(LINES))
    mr.SequenceFileOutputFormat(tmp_path / "out").write(pairs)
    put(place, "seq", gzip.compress((tmp_path / "out/part-r-00000").read_bytes()), "gzip")
    whole = place.read("seq", mr.SequenceFileInputFormat, max_split_size=3000)
    assert whole.collect() == pairs
    assert [it for split in whole.get_splits() for it in whole.create_record_reader(split)] == pairs
    assert whole.index()[4000] == pairs[4000]
    assert whole.header().value_class == "org.apache.hadoop.io.Text"


@on("s3")
def test_an_object_store_gives_the_stored_bytes_whatever_their_encoding(place):
    for name in ("a", "a.gz"):
        where = {"Bucket": place.store.bucket, "Key": f"{place.folder}/{name}"}
        place.store.client.put_object(**where, Body=GZIPPED, ContentEncoding="gzip")
    assert values(place.read("a.gz")) == values(place.read("a", compression="gzip")) == LINES
    with pytest.raises((ValueError, mr.DecodeError), match="gzip"):
        place.read("a").collect()


@on("http")
@pytest.mark.parametrize(
    ("name", "encoding", "data"),
    [
        ("a", "br", b"\x0b\x00\x80a\x03"),
        ("a", "gzip, gzip", gzip.compress(GZIPPED)),
        ("a.bz2", "gzip", gzip.compress(bz2.compress(b"a\n"))),
    ],
    ids=["brotli", "twice", "over bzip2"],
)
def test_an_encoding_that_cannot_be_read_is_named(place, name, encoding, data):
    put(place, name, data, encoding)
    with pytest.raises(ValueError, match=f"Content-Encoding: {encoding}"):
        place.read(name)


@on("http")
def test_a_gzip_file_that_the_server_compresses_again_is_an_error(place):
    put(place, "a.gz", gzip.compress(GZIPPED), "gzip")
    with pytest.raises((ValueError, mr.DecodeError, mr.CorruptInputError)):
        place.read("a.gz").collect()


@on("http_without_sizes")
@pytest.mark.parametrize("before", [0, 10, 2_000_005])
@pytest.mark.parametrize("change", [1, 700_000, -3])
def test_an_export_with_no_length_or_etag_that_changes_in_size(place, before, change):
    data = text(lines(30_000, 100))
    place.put("a", data[:before], headers={"ETag": None})
    listed, seen = place.read("a"), []
    place.put("a", data[: abs(before + change)], headers={"ETag": None})
    with pytest.raises(mr.InputChangedError, match=place.url("a")):
        seen.extend(line for _, line in listed)
    assert seen == lines(len(seen), 100)
    assert values(place.read("a")) == data[: abs(before + change)].decode().splitlines()


@on("http_without_sizes")
def test_such_an_export_can_be_read_as_a_growing_file(place):
    place.put("a", b"a\nb", headers={"ETag": None})
    listed = place.read("a", growing=True)
    place.put("a", b"a\nbc\nd\n", headers={"ETag": None})
    assert values(listed) == ["a", "bc"]
