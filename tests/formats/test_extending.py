"""The bases that users subclass."""

import bz2
import csv
import gzip
import io
import json
import lzma
import os
import pickle
import random
from types import SimpleNamespace
from typing import Generic, TypeVar

import polars as pl
import pyarrow as pa
import pytest

import mrformats as mr
from places import WRITABLE, on
from reading import numbered_lines, write
from source.sources import Lines, Upper

T = TypeVar("T")
DATA = numbered_lines(40_000)
CODECS = {"": bytes, ".gz": gzip.compress, ".bz2": lambda data: bz2.compress(data, 1)}
CODECS[".xz"] = lzma.compress


class Whole(mr.FileInputFormat):
    def create_record_reader(self, split):
        with self.open(split) as file:
            yield os.path.basename(split.path), file.read()


class JsonLines(mr.FileOutputFormat):
    def write_record(self, file, record):
        if not file.tell():
            file.write(b"#\n")
        print(json.dumps(record), file=io.TextIOWrapper(file, write_through=True))


@pytest.mark.parametrize("extension", CODECS)
def test_a_reader_gets_each_record_once_whether_or_not_it_keeps_to_a_range(tmp_path, extension):
    path = write(tmp_path / f"a{extension}", CODECS[extension](DATA))
    assert Whole(path, max_split_size=1000).collect() == [(path.name, DATA)]
    lines = Lines(path, max_split_size=100_000)
    expected = [(at, f"{line}\n") for at, line in mr.TextInputFormat(path)]
    assert lines.collect() == expected
    assert (len(lines.get_splits()) > 1) == (not extension)
    cut = pickle.loads(pickle.dumps(lines.splittable(tmp_path / "checkpoints")))
    assert [record for part in cut.map_splits(list) for record in part] == expected
    assert len(cut.get_splits()) > 1 or extension in (".gz", ".xz")


@pytest.mark.parametrize("extension", CODECS)
@pytest.mark.parametrize("indexed", [False, True])
def test_an_opened_file_seeks_anywhere(tmp_path, extension, indexed):
    data, rng = numbered_lines(400_000 if extension == ".gz" else 60_000), random.Random(0)
    fmt = Whole(write(tmp_path / f"a{extension}", CODECS[extension](data)))
    fmt = fmt.splittable(tmp_path / "checkpoints") if indexed else fmt
    with fmt.open(fmt.get_splits()[0]) as file:
        assert file.seek(0, io.SEEK_END) == len(data) and file.read() == b""
        for at in [rng.randrange(len(data) + 9) for _ in range(6)]:
            assert (file.seek(at), file.read(50)) == (at, data[at : at + 50])
    with pytest.raises(ValueError, match="closed"):
        file.read()


def test_an_opened_file_reports_damage_and_change(tmp_path):
    with pytest.raises(mr.CorruptInputError, match=r"a\.gz"):
        Whole(write(tmp_path / "a.gz", gzip.compress(DATA)[:-9])).collect()
    fmt = Whole(write(tmp_path / "b", b"old"))
    write(tmp_path / "b", b"newer")
    with pytest.raises(mr.InputChangedError):
        fmt.collect()


@on(*WRITABLE)
def test_ones_own_formats_work_on_any_store(place):
    place.output(kind=JsonLines, compression="gzip").write([{"a": 1}, "b", (1, 2)])
    assert place.read("out", Whole).collect() == [
        ("part-r-00000.gz", b'#\n{"a": 1}\n"b"\n[1, 2]\n')
    ]


@pytest.mark.parametrize(
    "base", [mr.TextInputFormat, mr.CombineTextInputFormat, mr.NLineInputFormat]
)
def test_is_splittable_keeps_files_whole_in_splits_and_shares(tmp_path, base):
    class Careful(base):
        def __init__(self, paths, suffix):
            super().__init__(paths, max_split_size=20)
            self.suffix = suffix

        def is_splittable(self, path):
            return super().is_splittable(path) and not path.endswith(self.suffix)

    for name in ("a.whole", "b"):
        write(tmp_path / name, numbered_lines(30))
    fmt = Careful(tmp_path, ".whole")
    chunks = [chunk for split in fmt.get_splits() for chunk in getattr(split, "chunks", [split])]
    names = [os.path.basename(chunk.path) for chunk in chunks]
    assert names.count("a.whole") == 1 < names.count("b")
    shares = [fmt.shard(index, 7).with_path().collect() for index in range(7)]
    assert sum(any(path.endswith(".whole") for path, *_ in share) for share in shares) == 1
    assert [record[1:] for share in shares for record in share] == base(tmp_path).collect()


def test_a_subclass_may_be_generic(tmp_path):
    class Typed(mr.TextInputFormat, Generic[T]):
        pass

    assert Typed[int](write(tmp_path / "a", b"a\n")).collect() == [(0, "a")]


@pytest.mark.parametrize("kind", ["text", "union", "join", "table"])
def test_a_reader_that_is_replaced_later_is_used(tmp_path, lite, kind):
    pairs = mr.KeyValueTextInputFormat(write(tmp_path / "a", b"a\t1\nb\t2\n"))
    lite.create("id INTEGER PRIMARY KEY", [(1,), (2,)])
    base, arguments, options = {
        "text": (mr.TextInputFormat, [tmp_path / "a"], {}),
        "union": (mr.MultipleInputs, [[(pairs, None)]], {}),
        "join": (mr.CompositeInputFormat, ["inner", pairs], {}),
        "table": (mr.DBInputFormat, [lite.url], {"table": "t"}),
    }[kind]
    cls = type("Decorated", (base,), {})
    inner = cls.create_record_reader
    cls.create_record_reader = lambda self, split: [(0, "x") for _ in inner(self, split)][:1]
    fmt = cls(*arguments, **options)
    assert fmt.collect() == fmt.index()[:] == fmt.to_polars().rows() == [(0, "x")]
    assert fmt.count() == 1


def test_ones_own_output_takes_names_arrow_and_hadoops_keys(tmp_path):
    conf = {"mapred.output.compress": "true", "mapred.output.compression.codec": "GzipCodec"}
    named = mr.MultipleOutputs(JsonLines.from_conf(tmp_path / "named", conf))
    named.write([("a", "k", 1), ("b", {"x": 2}), ("a", "l", 3)])
    assert Whole(tmp_path / "named").collect() == [
        ("a-r-00000.gz", b'#\n["k", 1]\n["l", 3]\n'),
        ("b-r-00000.gz", b'#\n{"x": 2}\n'),
    ]
    JsonLines(tmp_path / "table").write(pa.table({"a": [1], "b": [2], "c": [3]}))
    assert Whole(tmp_path / "table").first()[1] == b"#\n[1, 2, 3]\n"


def test_a_failing_record_publishes_nothing(tmp_path):
    with pytest.raises(TypeError, match="JSON"):
        JsonLines(tmp_path / "out").write([1, object()])
    with pytest.raises(NotImplementedError, match="write_record"):
        mr.FileOutputFormat(tmp_path / "out").write([1])
    assert os.listdir(tmp_path) == []


def lines_of(file, split):
    return Lines.create_record_reader(SimpleNamespace(open=lambda _: file), split)


class WholeReader:
    def __init__(self, fmt, split):
        self.file = fmt.open(split)

    def __iter__(self):
        return enumerate(self.file)


def by_helper(self, split):
    return lines_of(self.open(split), split)


def by_unseen_name(self, split):
    yield 0, self.open(split).read(getattr(split, "len" + "gth"))


def by_length(self, split):
    yield split.path, self.open(split).read(split.length)


def by_class(self, split):
    return WholeReader(self, split)


def with_another_length(self, split):
    span = SimpleNamespace(start=0, length=1 << 30)
    with self.open(split) as file:
        file.seek(span.start)
        yield 0, file.read(span.length)


def with_start_as_key(self, split):
    return (((split.start, split.length), line) for line in self.open(split))


@pytest.mark.parametrize("base", [mr.FileInputFormat, mr.TextInputFormat])
@pytest.mark.parametrize("extension", ["", ".gz", ".bz2"])
@pytest.mark.parametrize(
    "reader",
    [by_helper, by_unseen_name, by_length, with_another_length, with_start_as_key, by_class],
)
def test_a_reader_gets_every_byte_once_however_it_is_written(tmp_path, base, extension, reader):
    path = write(tmp_path / f"a{extension}", CODECS[extension](DATA))
    for rule in ({}, {"is_splittable": lambda self, path: False}):
        cls = type("Own", (base,), {"create_record_reader": reader, **rule})
        fmt = cls(path, max_split_size=50_000)
        if (base, reader) == (mr.TextInputFormat, by_class):
            with pytest.raises(TypeError, match="subclass FileInputFormat"):
                fmt.collect()
            continue
        two_steps = [it for split in fmt.get_splits() for it in fmt.create_record_reader(split)]
        assert fmt.collect() == two_steps
        assert b"".join(it if type(it) is bytes else it.encode() for _, it in two_steps) == DATA


def test_a_reader_that_ignores_its_range_is_never_cut(tmp_path):
    cls = type("Hopeful", (Whole,), {"is_splittable": lambda self, path: True})
    assert cls(write(tmp_path / "a", DATA), max_split_size=1000).count() == 1


def test_a_pickled_format_does_not_measure_its_files_again(tmp_path):
    fmt = Lines([write(tmp_path / name, gzip.compress(b"a\n")) for name in ("a.gz", "b.gz")])
    first, _ = fmt.get_splits()
    (tmp_path / "b.gz").unlink()
    assert pickle.loads(pickle.dumps(fmt)).shard(0, 2).get_splits() == [first]


def test_stop_iteration_in_a_reader_does_not_end_the_input(tmp_path):
    class Headed(mr.TextInputFormat):
        def create_record_reader(self, split):
            next(reader := super().create_record_reader(split))
            return reader

    for name, data in {"1": b"h\n1\n", "2": b"", "3": b"h\n3\n"}.items():
        write(tmp_path / name, data)
    for use in (Headed.collect, Headed.count, Headed.index, lambda fmt: list(fmt.batches())):
        with pytest.raises(RuntimeError, match="StopIteration"):
            use(Headed(tmp_path))


def test_skipped_counts_through_a_subclass(tmp_path):
    reader = iter(Upper(write(tmp_path / "a", b"a\n\xff\nb\n"), on_bad_record="skip"))
    with pytest.warns(Warning):
        assert [line for _, line in reader] == ["A", "B"]
    assert reader.skipped == 1


def test_a_state_sees_an_option_that_the_reader_also_writes(tmp_path):
    class Grep(mr.TextInputFormat):
        def __init__(self, paths, word):
            super().__init__(paths)
            self.settings = {"word": word, "seen": 0}

        def create_record_reader(self, split):
            for offset, line in super().create_record_reader(split):
                self.settings["seen"] += 1
                if self.settings["word"] in line:
                    yield offset, line

    class Versioned(mr.TextInputFormat):
        def __init__(self, paths, word):
            super().__init__(paths)
            self.v = word

        def fingerprint(self):
            return self.v

    path = write(tmp_path / "a", b"1\n2\n12\n")
    for cls in (Grep, Versioned):
        next(reader := iter(cls(path, "1")))
        assert cls(path, "1").remaining([reader.state_dict()]).collect()[-1] == (4, "12")
        with pytest.raises(ValueError, match="state"):
            iter(cls(path, "2")).load_state_dict(reader.state_dict())


@pytest.mark.parametrize("is_packed", [False, True])
@pytest.mark.parametrize("names", ["a", "ab"])
def test_a_wrapper_around_a_part_is_flushed(tmp_path, is_packed, names):
    class Csv(mr.FileOutputFormat):
        file = None

        def write_record(self, file, record):
            if file is not self.file:
                inner = gzip.GzipFile("", "wb", fileobj=file) if is_packed else file
                self.file, self.writer = file, csv.writer(io.TextIOWrapper(inner, newline=""))
            self.writer.writerow(record)

    mr.MultipleOutputs(Csv(tmp_path / "out")).write((it, n, n) for it in names for n in range(900))
    found = mr.TextInputFormat(tmp_path / "out", compression="gzip" if is_packed else None)
    assert [line for _, line in found] == [f"{n},{n}" for n in range(900)] * len(names)


def test_what_would_be_written_wrongly_is_refused(tmp_path):
    returning = type("Returning", (mr.FileOutputFormat,), {"write_record": lambda *_: b"a"})
    with pytest.raises(TypeError, match="must write"):
        returning(tmp_path / "out").write([1])
    with pytest.raises(TypeError, match="collect"):
        JsonLines(tmp_path / "out").write(pl.LazyFrame({"a": [1]}))
    assert os.listdir(tmp_path) == []
