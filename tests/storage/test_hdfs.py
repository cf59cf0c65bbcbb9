"""What is particular to HDFS."""

import pytest

import mrformats as mr
from oracle import MAX_SIZE, MIN_SIZE
from places import lines, on, text, values
from servers import free_port

pytestmark = on("hdfs")


@pytest.mark.parametrize(
    ("options", "conf"),
    [
        ({}, {}),
        ({"max_split_size": 3000}, {MAX_SIZE: 3000}),
        ({"min_split_size": 9000}, {MIN_SIZE: 9000}),
    ],
)
def test_splits_are_hadoops_and_follow_each_files_block_size(place, oracle, options, conf):
    data = text(lines(2000))
    for name, size, block in [
        ("a", None, 4096),
        ("b", None, 10240),
        ("c", 4500, 4096),
        ("d", 0, 512),
    ]:
        place.put(f"in/{name}", data[:size], blocksize=block)
    ours, theirs = (
        place.read("in", **options),
        oracle.run("TextInputFormat", [place.url("in")], conf),
    )
    splits = [(it.path.removeprefix(place.root), it.start, it.length) for it in ours.get_splits()]
    assert len(splits) >= 6
    assert splits == theirs.ranges
    for split, expected in zip(ours.get_splits(), theirs.splits, strict=True):
        assert [
            (at, line.encode()) for at, line in ours.create_record_reader(split)
        ] == expected.records


def test_a_growing_file(place):
    place.put("log", b"a\nb")
    strict, growing = place.read("log"), place.read("log", growing=True)
    place.store.append(f"{place.folder}/log", b"c\nd\n")
    assert values(growing) == ["a", "bc"]
    with pytest.raises(mr.InputChangedError, match="growing=True"):
        strict.collect()


@pytest.mark.parametrize("growing", [False, True])
@pytest.mark.parametrize(
    "name", ["flushed", "flushed-in-a-record", "second-block", "unflushed", "appended"]
)
def test_a_file_that_a_writer_holds_open_gives_what_hadoop_reads(place, oracle, name, growing):
    url = f"{place.root}/open/{name}"
    theirs = [(at, line.decode()) for at, line in oracle.run("TextInputFormat", [url]).records]
    assert theirs and theirs == [(100 * n, f"{n:099}") for n in range(len(theirs))]
    ours = mr.TextInputFormat(url, growing=growing, max_split_size=400_000)
    assert ours.collect() == theirs
    assert [it for split in ours.get_splits() for it in ours.create_record_reader(split)] == theirs
    assert ours.count() == len(theirs)
    if not growing:
        assert ours.index()[len(theirs) - 1] == theirs[-1]


def test_a_closed_file_that_ends_with_a_block(place):
    place.put("a", b"x" * 1023 + b"\n" + b"y" * 1024, blocksize=1024)
    assert values(place.read("a")) == ["x" * 1023, "y" * 1024]


def test_the_default_file_system_and_name_services_come_from_hadoops_files(
    place, tmp_path, monkeypatch
):
    place.put("a", b"a\n")
    conf = {
        "fs.defaultFS": "hdfs://cluster",
        "dfs.ha.namenodes.cluster": "one",
        "dfs.namenode.rpc-address.cluster.one": f"127.0.0.1:{place.store.port}",
    }
    entries = (f"<property><name>{k}</name><value>{v}</value></property>" for k, v in conf.items())
    (tmp_path / "core-site.xml").write_text(f"<configuration>{''.join(entries)}</configuration>")
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))
    assert values(mr.TextInputFormat(f"hdfs:///{place.folder}/*")) == ["a"]
    assert mr.TextInputFormat("hdfs:///open/second-block").count() == 15000
    mr.TextOutputFormat(f"hdfs:///{place.folder}/out").write([("k", "v")])
    assert place.get("out/part-r-00000") == b"k\tv\n"


def test_hadoops_keys_set_the_block_size_of_output(place):
    place.options["dfs.blocksize"] = 1024
    place.output().write([(None, "x" * 1023)] * 3)
    assert [split.length for split in place.read("out").get_splits()] == [1024] * 3


def test_a_private_output_stays_private(place):
    place.output().write([("a", 1)])
    place.store.call("PUT", f"{place.folder}/out", "SETPERMISSION", permission=700)
    place.output(overwrite=True).write([("b", 2)])
    assert [child["permission"] for child in place.store.children(place.folder)] == ["700"]
    place.options["hdfs_user"] = "stranger"
    with pytest.raises(PermissionError, match="stranger"):
        place.read("out")


def test_the_next_job_restores_an_output_displaced_by_a_kill(place, monkeypatch):
    place.output().write([("old", None)])
    committer = place.output(overwrite=True).get_output_committer()
    committer.setup_job()
    rename = committer._rename_if_free

    def die_between_the_renames(source, target):
        if "out/_SUCCESS" not in place.names():
            raise SystemExit
        return rename(source, target)

    monkeypatch.setattr(committer, "_rename_if_free", die_between_the_renames)
    monkeypatch.setattr(committer, "abort_job", lambda: None)
    with pytest.raises(SystemExit):
        committer.commit_job()
    assert place.visible() == []
    with pytest.raises(FileExistsError):
        place.output().write([])
    assert place.get("out/part-r-00000") == b"old\n"


def test_a_name_node_that_is_down_is_an_error(place):
    url = f"hdfs://127.0.0.1:{free_port()}/a"
    with pytest.raises(OSError, match=url):
        mr.TextInputFormat(url, storage_options={"dfs.client.failover.sleep.base.millis": 1})
