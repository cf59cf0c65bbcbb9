import gzip
import os
from pathlib import Path

import pytest

import mrformats as mr

from . import values, write


@pytest.fixture
def tree(tmp_path, monkeypatch):
    """Makes files in the current folder; each holds its own name."""
    monkeypatch.chdir(tmp_path)

    def make(*names):
        for name in names:
            write(tmp_path / name, name.encode() + b"\n")

    return make


def read(paths, **options):
    return values(mr.TextInputFormat(paths, **options))


def test_a_folder_is_sorted_and_its_hidden_names_skipped(tree):
    tree("d/z", "d/10", "d/9", "d/C", "d/a", "d/é", "d/_SUCCESS", "d/.a.crc", "d/b.crc", "d/_t/x")
    assert read("d") == read("d/") == ["d/10", "d/9", "d/C", "d/a", "d/b.crc", "d/z", "d/é"]


def test_subfolders_are_an_error_unless_read_or_ignored(tree):
    tree("d/a", "d/m/n/x", "d/m/y", "d/z")
    with pytest.raises(IsADirectoryError, match="recursive"):
        read("d")
    with pytest.raises(IsADirectoryError):
        mr.CombineTextInputFormat("d")
    assert read("d", recursive=True) == ["d/a", "d/m/n/x", "d/m/y", "d/z"]
    assert read("d", ignore_subfolders=True) == ["d/a", "d/z"]


@pytest.mark.parametrize(
    "pattern",
    [
        "*.t",
        "?.t",
        "[a-b].t",
        "[^a].t",
        "[!a].t",
        "{b,a}.t",
        "{a,nope}.t",
        "{a,a}.t",
        "{a.{t,u},s/x}",
        "s*/*",
        "s*/x",
        "b.t,a.t,b.t",
        "{a,b}.t,s/x",
        r"q\*r",
        r"q\[1\]",
        r"q\{1\}",
        r"q\[?\]",
        "q%20r",
    ],
)
def test_globs_and_comma_lists_match_what_hadoops_do(tree, tmp_path, oracle, pattern):
    tree("a.t", "a.u", "b.t", "c.t", "10.t", "_h.t", ".h.t", "s/x", "s/_y", "s-b/x")
    tree("q*r", "qxr", "q[1]", "q1", "q{1}", "q%20r", "q r")
    items = [pattern] if "," not in pattern or pattern.endswith(("}", "}.t")) else None
    items = items or pattern.replace("t,", "t|").split("|")
    theirs = oracle.run("TextInputFormat", [f"{tmp_path}/{item}" for item in items])
    assert theirs.error is None
    assert read(pattern) == [line.decode() for line in values(theirs.records)]


def test_a_double_star_crosses_folders(tree):
    tree("d/a.log", "d/m/b.log", "d/m/n/c.log", "d/m/n/c.txt", "d/_tmp/x.log", "d/.git/y.log")
    assert read("d/**/*.log") == ["d/a.log", "d/m/b.log", "d/m/n/c.log"]
    assert read("d/**") == read("d/**/*") == read("d", recursive=True)
    assert read("**/m/**/c.*") == ["d/m/n/c.log", "d/m/n/c.txt"]


@pytest.mark.parametrize(
    "name", ["a[1].txt", "a,b.txt", "_notes.txt", ".env", "t12:30.log", "{a}", "*", "a b", "中文#?"]
)
def test_a_name_that_exists_is_taken_literally(tree, tmp_path, name):
    tree(name, "a1.txt", "a", "b.txt")
    assert read(name) == read(tmp_path / name) == [name]


def test_a_glob_works_inside_a_folder_named_like_one(tree, monkeypatch):
    tree("run[1],x/a.t")
    monkeypatch.chdir("run[1],x")
    assert read("*.t") == ["run[1],x/a.t"]


def test_every_way_to_name_files(tree, tmp_path, monkeypatch):
    tree("a", "b")
    monkeypatch.setenv("HOME", str(tmp_path))
    assert read([Path("b"), "a", "./b"]) == read(("b", "a", "b")) == ["b", "a", "b"]
    assert read("~/a") == read((tmp_path / "a").as_uri()) == read(f"file:{tmp_path}/a") == ["a"]
    assert read("~/?") == ["a", "b"]


def test_a_file_url_is_percent_decoded(tree, tmp_path):
    tree("a b")
    assert read((tmp_path / "a b").as_uri()) == ["a b"]


def test_a_name_that_is_not_utf_8(tmp_path):
    path = write(tmp_path / os.fsdecode(b"caf\xe9"), b"x\n")
    assert mr.TextInputFormat(tmp_path).with_path().collect() == [(str(path), 0, "x")]
    assert read(path) == ["x"]


@pytest.mark.parametrize(
    "paths", ["nope", "*.nope", "*hidden", "a,nope", ["a", "nope"], "a/b", "x/*/y"]
)
def test_whatever_is_missing_fails_at_once(tree, paths):
    tree("a", "_hidden")
    with pytest.raises(FileNotFoundError):
        mr.TextInputFormat(paths)


@pytest.mark.parametrize("paths", [[], "", "a,", "{a", "[a", None, 7, [7]])
def test_what_is_no_path_is_refused(tree, paths):
    tree("a")
    with pytest.raises((ValueError, TypeError, FileNotFoundError)):
        mr.TextInputFormat(paths)


def test_an_empty_folder_has_no_splits(tree):
    tree("d/_SUCCESS")
    fmt = mr.TextInputFormat("d")
    assert (fmt.get_splits(), fmt.collect(), fmt.count(), fmt.take(1)) == ([], [], 0, [])
    with pytest.raises(ValueError):
        fmt.first()


def test_links_are_followed_and_keep_their_own_names(tree, tmp_path):
    tree("real/b", "other/a", "d/z")
    os.symlink("../real/b", "d/file")
    os.symlink("../other", "d/folder")
    paths = [split.path for split in mr.TextInputFormat("d", recursive=True).get_splits()]
    assert paths == [str(tmp_path / "d" / name) for name in ("file", "folder/a", "z")]


@pytest.mark.parametrize(
    "paths", ["d", "d/1.log", "d/*.log", "d/**", "**/*.log", "*/1.log", "d/*/x", "d/{0,1}.log"]
)
def test_a_link_whose_target_is_gone_is_missing_input(tree, paths):
    tree("d/0.log", "e/1.log", "d/sub/x")
    os.symlink("nowhere", "d/1.log")
    with pytest.raises(FileNotFoundError, match=r"target.*d/1\.log"):
        read(paths, ignore_subfolders=True)


def test_a_broken_link_that_is_not_asked_for_does_no_harm(tree):
    tree("d/a.log")
    os.symlink("nowhere", "d/.#a.log")
    assert read("d") == ["d/a.log"]
    os.symlink("nowhere", "d/b.txt")
    os.symlink("c.txt", "d/c.txt")
    assert read("d/*.log") == read("**/*.log") == ["d/a.log"]


@pytest.mark.parametrize("paths", ["t", "via", "t/**", "t/**/*.log", "t/*"])
def test_links_do_not_repeat_a_file(tree, paths):
    tree("t/2027/a.log", "t/2027/b.log", "outside/c.log")
    links = {"0": "2027", "latest": "2027", "1.log": "2027/a.log", "x": "../outside", "y": "x"}
    for name, target in links.items():
        os.symlink(target, f"t/{name}")
    os.symlink("t", "via")
    splits = mr.TextInputFormat(paths, recursive=True).get_splits()
    assert [it.path.split("/")[-2:] for it in splits] == [
        ["2027", "a.log"],
        ["2027", "b.log"],
        ["x", "c.log"],
    ]


def test_only_a_link_to_a_listed_file_is_a_repeat_in_one_folder(tree):
    tree("d/a", "outside")
    os.symlink("a", "d/current")
    os.link("d/a", "d/hard")
    os.symlink("../outside", "d/x")
    os.symlink("../outside", "d/y")
    assert read("d") == read("d/*") == ["d/a", "d/a", "outside", "outside"]
    assert read(["d/a", "d/current"]) == ["d/a", "d/a"]


def test_a_double_star_never_reads_a_map_files_index(tmp_path):
    for name in ("data", "index"):
        mr.SequenceFileOutputFormat(tmp_path / name).write([(name, 1)])
        write(tmp_path / "t/i" / name, (tmp_path / name / "part-r-00000").read_bytes())
    for pattern in ("t", "t/**", "t/**/i*", "t/*/*"):
        assert mr.SequenceFileInputFormat(tmp_path / pattern).collect() == [("data", 1)]


def test_a_loop_of_links_is_an_error(tree):
    tree("d/a")
    os.symlink(".", "d/again")
    for paths in ("d", "d/**/a"):
        with pytest.raises((ValueError, OSError), match="again"):
            read(paths, recursive=True)


def test_files_are_listed_once_and_stay_found_after_chdir(tree, monkeypatch):
    tree("d/a")
    fmt = mr.TextInputFormat("d")
    tree("d/b")
    monkeypatch.chdir("d")
    assert values(fmt) == values(fmt) == ["d/a"]


def test_the_last_extension_chooses_the_codec_unless_one_is_named(tmp_path):
    zipped = gzip.compress(b"a\n")
    for name in ("a.gz", "a.GZ", "a.gzip", "a.bgz"):
        assert read(write(tmp_path / name, zipped)) == ["a"]
    assert read(write(tmp_path / "a.gz.txt", b"a\n")) == ["a"]
    assert read(write(tmp_path / "zipped", zipped), compression="gzip") == ["a"]
    assert read(write(tmp_path / "plain.gz", b"a\n"), compression=None) == ["a"]


@pytest.mark.parametrize("option", ["recursive", "ignore_subfolders"])
def test_a_match_deep_in_a_matched_folder_is_read_once(tmp_path, option):
    names = ["a.log/b.log", "a.log/c.log/d", "a.log/sub/e.log"]
    for name in names:
        write(tmp_path / name, name.encode())
    assert values(mr.TextInputFormat(tmp_path / "**/*.log", **{option: True})) == names
