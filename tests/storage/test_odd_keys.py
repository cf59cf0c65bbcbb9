"""Keys that object stores allow and paths do not. MinIO refuses them, so the store is a mock."""

from urllib.parse import parse_qsl, unquote, urlsplit

import pytest

import mrformats as mr
from places import values
from servers.stores import Azure
from servers.web import Server, serving

DATE = "Mon, 04 Jan 2027 00:00:00 GMT"
ODD = ["s/raw//p.txt", "s//p", "s/./p", "s/../p", "s/a\x01.log", "s/a\nb/p", "s/\x7f", "/s/p.txt"]
HIDDEN = ["s/_tmp//p", "s/.a\tb", "s/_\x02/p"]


def escaped(key):
    return "".join(f"&#x{ord(c):X};" if c < " " or c == "&" else c for c in key)


def listing(keys, query):
    prefix, files, folders = query.get("prefix", ""), [], set()
    for key in sorted(key for key in keys if key.startswith(prefix)):
        step, slash, _ = key[len(prefix) :].partition("/")
        if slash and "delimiter" in query:
            folders.add(escaped(f"{prefix}{step}/"))
        else:
            files.append((escaped(key), len(key.encode())))
    if "comp" in query:
        body = [f"<BlobPrefix><Name>{name}</Name></BlobPrefix>" for name in folders]
        body += [
            f"<Blob><Name>{name}</Name><Properties><Last-Modified>{DATE}</Last-Modified>"
            f"<Etag>1</Etag><Content-Length>{size}</Content-Length>"
            "<Content-Type>text/plain</Content-Type></Properties></Blob>"
            for name, size in files
        ]
        return f"<EnumerationResults><Blobs>{''.join(body)}</Blobs></EnumerationResults>"
    body = [
        f"<Contents><Key>{name}</Key><Size>{size}</Size><ETag>1</ETag>"
        "<LastModified>2027-01-04T00:00:00Z</LastModified></Contents>"
        for name, size in files
    ]
    body += [f"<CommonPrefixes><Prefix>{name}</Prefix></CommonPrefixes>" for name in folders]
    return f"<ListBucketResult>{''.join(body)}</ListBucketResult>"


@pytest.fixture(params=["s3", "gs", "az"])
def read(request):
    """`read(path, keys)` reads from a bucket in which each object holds its own key."""
    stored = []

    def answer(handler, asked, _):
        url = urlsplit(asked.path)
        query, key = dict(parse_qsl(url.query)), unquote(url.path).removeprefix("/bucket/")
        if query:
            return handler.reply(200, listing(stored, query).encode())
        if key not in stored:
            return handler.reply(404)
        data, headers = key.encode(), {"ETag": '"1"', "Last-Modified": DATE}
        if asked.method == "HEAD":
            return handler.reply(200, b"", {**headers, "Content-Length": len(data)})
        whole = {"Content-Range": f"bytes 0-{len(data) - 1}/{len(data)}"}
        return handler.reply(206, data, headers | whole)

    with serving(Server(answer)) as server:
        options = {
            "s3": {"endpoint_url": server.root, "access_key_id": "a", "secret_access_key": "b"},
            "gs": {"base_url": server.root, "skip_signature": True},
            "az": {"endpoint": server.root, "account_name": "tests", "account_key": Azure.key},
        }[request.param]

        def read(path, keys, **more):
            stored[:] = keys
            url = f"{request.param}://bucket/{path}"
            return values(mr.TextInputFormat(url, storage_options=options, **more))

        yield read


@pytest.mark.parametrize("odd", ODD + HIDDEN)
def test_a_key_that_a_glob_cannot_match_is_not_in_its_way(read, odd):
    good = ["s/x&é.txt", "s/z.txt"]
    assert read("s/*.txt", [odd, *good]) == read("s*/[xz]*", [odd, *good]) == good


def test_a_hidden_one_is_skipped(read):
    keys = ["s/a", "s/d/b"]
    assert read("s", keys + HIDDEN, recursive=True) == read("s/**", keys + HIDDEN) == keys


@pytest.mark.parametrize("odd", ["s/raw//p.txt", "s//p", "s/a\x01.log", "s/a\nb/p", "/s/p.txt"])
def test_one_that_is_asked_for_is_never_left_out(read, odd):
    with pytest.raises(ValueError, match="cannot be used"):
        read("", ["s/a", odd], recursive=True)
