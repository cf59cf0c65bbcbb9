"""Reading from S3 over a slow link, and planning many files."""

import sys
from contextlib import contextmanager
from pathlib import Path

import mrformats as mr
import servers
from harness import KB, MB, Peer, SelfTimed, Skip, cell, data, last
from servers.stores import minio

from ._peers import hadoop

DELAY = 0.02


@contextmanager
def slow_s3():
    """A store, and options that reach it through a relay that delays each request."""
    try:
        with minio() as store:
            port = servers.free_port()
            relay = [sys.executable, Path(__file__).with_name("_relay.py"), port, store.port, DELAY]
            with servers.running(relay, data.ROOT, ready=servers.listening(port)):
                yield store, {**store.options, "endpoint_url": f"http://127.0.0.1:{port}"}
    except servers.Unavailable as reason:
        raise Skip(reason) from None


def last_line(files):
    for opened in files:
        with opened as file:
            for line in file:  # noqa: B007
                pass
    return line.removesuffix("\n")


@cell("s3/{shape}", shape=["one-file", "small-files"])
def iterate(run, shape):
    import boto3
    import s3fs
    import smart_open

    store, options = run.shared(slow_s3)
    if shape == "one-file":
        paths = [data.text("english", run.scaled(250 * MB))]
    else:
        paths = sorted(data.folder("english", run.scaled(200), 100 * KB).iterdir())
    for path in paths:
        store.put(f"{shape}/{path.name}", path.read_bytes())
    url = f"{store.root}/{shape}"
    client = boto3.client("s3", region_name="us-east-1", **options)
    files = s3fs.S3FileSystem(
        key=store.key, secret=store.secret, endpoint_url=options["endpoint_url"]
    )

    def with_smart_open():
        listed = client.list_objects_v2(Bucket=store.bucket, Prefix=f"{shape}/")["Contents"]
        how = {"encoding": "utf-8", "transport_params": {"client": client}}
        return last_line(smart_open.open(f"{store.root}/{it['Key']}", **how) for it in listed)

    def with_s3fs():
        names = sorted(files.ls(url, refresh=True))
        return last_line(files.open(name, "r", encoding="utf-8") for name in names)

    run.race(
        lambda: last(mr.TextInputFormat(url, storage_options=options))[1],
        Peer("smart_open", with_smart_open, at_least=2),
        Peer("s3fs", with_s3fs, at_least=2),
        size=sum(path.stat().st_size for path in paths),
    )


@cell("s3/memory")
def memory(run):
    store, options = run.shared(slow_s3)
    store.put("memory", data.text("english", run.scaled(250 * MB)).read_bytes())
    code = f"""
import sys, mrformats
for _ in mrformats.TextInputFormat(sys.argv[1:], storage_options={options!r}): pass
"""
    run.bound(
        "peak memory", run.peak_memory(code, *[f"{store.root}/memory"] * 8), "MiB", at_most=256
    )


@cell("plan")
def plan(run):
    count = run.scaled(100_000)

    def make(folder):
        folder.mkdir()
        for number in range(count):
            (folder / f"part-{number:06}").write_bytes(b"a line\n")

    folder, oracle = data.cached(f"plan-{count}", make), run.enter(hadoop())
    run.race(
        lambda: len(mr.TextInputFormat(folder).get_splits()),
        Peer("Hadoop", lambda: SelfTimed(*oracle.time_splits("TextInputFormat", [folder])), 2),
    )
