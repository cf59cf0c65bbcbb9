"""`WholeFileInputFormat`, and `skip_lines` on the text formats."""

import bz2
import gzip

import pytest

import mrformats as mr


def test_each_file_is_a_record_and_small_ones_share_a_split(tmp_path):
    contents = {"a": "", "b": "é\r\n\n", "c.gz": "packed", "d.gz": "", "e": "x" * 900_000, "f": ""}
    for name, text in contents.items():
        (tmp_path / name).write_bytes((gzip.compress if ".gz" in name else bytes)(text.encode()))
    expected = [(str(tmp_path / name), text) for name, text in contents.items()]
    fmt = mr.WholeFileInputFormat(tmp_path)
    assert fmt.collect() == fmt.index()[:] == [fmt.index()[n] for n in range(6)] == expected
    assert (fmt.count(), len(fmt.get_splits())) == (6, 1)
    assert fmt.to_arrow().column_names == ["path", "content"]
    assert mr.WholeFileInputFormat(tmp_path, max_split_size=10).collect() == expected
    raw = mr.WholeFileInputFormat(tmp_path, encoding=None)
    assert raw.collect() == [(path, text.encode()) for path, text in expected]


def test_a_bad_file_is_named_or_skipped_and_never_passes_for_empty(tmp_path):
    for name, data in {"a": b"\xff", "b": b"x" * 999, "c.gz": b"\x1f\x8b\x08", "d": b"ok"}.items():
        (tmp_path / name).write_bytes(data)
    with pytest.raises(mr.DecodeError, match="encoding="):
        mr.WholeFileInputFormat(tmp_path).count()
    options = {"on_bad_record": "skip", "on_bad_file": "skip", "_buffer_size": 16}
    with pytest.warns(UserWarning, match="skipping"):
        found = mr.WholeFileInputFormat(tmp_path, max_record_size=99, **options).collect()
    assert found == [(str(tmp_path / "d"), "ok")]


@pytest.mark.parametrize(
    "cls", [mr.TextInputFormat, mr.NLineInputFormat, mr.CombineTextInputFormat]
)
@pytest.mark.parametrize("skip", [1, 3, 9])
def test_skip_lines_drops_the_start_of_each_file_at_any_split_size(tmp_path, cls, skip):
    data = "\ufeffhead\r\n\nx\ry\nlast".encode()
    (tmp_path / "a").write_bytes(data)
    (tmp_path / "b.bz2").write_bytes(bz2.compress(data))
    expected = mr.TextInputFormat(tmp_path / "a").collect()[skip:] * 2
    for size in range(1, 25):
        fmt = cls(tmp_path, skip_lines=skip, max_split_size=size)
        assert [
            it for split in fmt.get_splits() for it in fmt.create_record_reader(split)
        ] == expected
        assert [it for n in range(size) for it in fmt.shard(n, size)] == expected
    assert fmt.count() == len(expected)
