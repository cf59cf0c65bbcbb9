"""A folder of one test's own on any store, so that one test can run on them all."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import mrformats as mr
from servers.web import Proxy, serving

OBJECT_STORES = ["s3", "gs", "az"]
WRITABLE = ["local", "hdfs", *OBJECT_STORES]
READABLE = [*WRITABLE, "http", "http_without_ranges", "http_without_sizes"]


def on(*stores):
    """Runs a test with a `place` on each of these stores."""
    return pytest.mark.parametrize("place", stores, indirect=True)


def lines(count, width=0):
    return [f"line {number}".ljust(width + number % 7, "x") for number in range(count)]


def text(lines):
    return "".join(f"{line}\n" for line in lines).encode()


def values(records):
    return [value for _, value in records]


class Local:
    def __init__(self, folder):
        self.root, self.options = str(folder), {}

    def put(self, name, data):
        Path(self.root, name).parent.mkdir(parents=True, exist_ok=True)
        Path(self.root, name).write_bytes(data)

    def get(self, name):
        return Path(self.root, name).read_bytes()

    def delete(self, name):
        Path(self.root, name).unlink()

    def names(self, folder):
        files = (path for path in Path(self.root, folder).rglob("*") if path.is_file())
        return sorted(str(path.relative_to(self.root)) for path in files)


class Place:
    def __init__(self, store):
        self.store, self.folder = store, os.urandom(6).hex()
        self.root, self.options = store.root, dict(store.options)

    def url(self, name):
        return f"{self.root}/{self.folder}/{name}"

    def put(self, name, data, **options):
        self.store.put(f"{self.folder}/{name}", data, **options)

    def put_all(self, files):
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(self.put, files, files.values()))

    def get(self, name):
        return self.store.get(f"{self.folder}/{name}")

    def delete(self, name):
        self.store.delete(f"{self.folder}/{name}")

    def names(self):
        return [name[len(self.folder) + 1 :] for name in self.store.names(self.folder)]

    def visible(self):
        """The files that Hadoop's readers would not skip, and `_SUCCESS`."""
        shown = {name: f"/{name}".removesuffix("/_SUCCESS") for name in self.names()}
        return [name for name, path in shown.items() if "/_" not in path and "/." not in path]

    def read(self, name, kind=None, **options):
        return (kind or mr.TextInputFormat)(self.url(name), storage_options=self.options, **options)

    def output(self, name="out", kind=None, **options):
        return (kind or mr.TextOutputFormat)(
            self.url(name), storage_options=self.options, **options
        )


@pytest.fixture
def place(request, tmp_path):
    local = request.param == "local"
    return Place(Local(tmp_path) if local else request.getfixturevalue(request.param))


@pytest.fixture
def proxy(place):
    """Sends our requests for `place`, but not the test's own, through a fault-injecting proxy."""
    with serving(Proxy(place.store.port)) as proxy:
        direct, indirect = (f"http://127.0.0.1:{it.port}" for it in (place.store, proxy))
        place.root = place.root.replace(direct, indirect)
        place.options = {k: str(v).replace(direct, indirect) for k, v in place.options.items()}
        yield proxy
