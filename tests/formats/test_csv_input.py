"""`CsvInputFormat` against `csv.DictReader`."""

import csv
import gzip
import io
import random

import pytest

import mrformats as mr

PIECES = ["", "a", "007", "é中", " ", ",", ";", '"', '""', "\n", "\r\n", "\r", "\\", "x" * 70]


def write(tmp_path, data, name="a.csv"):
    (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return tmp_path / name


def rows(path, **options):
    return [row for _, row in mr.CsvInputFormat(path, **options)]


def by_splits(fmt):
    return [row for split in fmt.get_splits() for _, row in fmt.create_record_reader(split)]


def random_text(rng, count, separator=","):
    def field():
        text = "".join(rng.choices(PIECES, k=rng.randrange(4)))
        quoted = '"' + text.replace('"', '""') + '"'
        return rng.choice([quoted, quoted, '5" disk', "plain", "", '"a,""b"tail"'])

    widths = [3] * 10 + rng.choices([3] * 20 + [0, 2, 4], k=count)
    lines = [separator.join(field() for _ in range(width)) for width in widths[:count]]
    ends = ["\n", "\r\n", "\r"]
    return "".join(line + rng.choice(ends) for line in [separator.join("abc"), *lines])


def reference(text, **dialect):
    found = list(csv.DictReader(io.StringIO(text, newline=""), **dialect))
    return [row for row in found if None not in (*row, *row.values())], len(found)


@pytest.mark.filterwarnings("ignore:skipping bad records")
@pytest.mark.parametrize("seed", range(16))
def test_rows_are_those_of_dict_reader_at_any_split_size(tmp_path, seed):
    rng = random.Random(seed)
    separator, is_small = rng.choice(",;\t|"), seed < 4
    text = random_text(rng, 5 if is_small else 1500, separator)
    (expected, total), path = reference(text, delimiter=separator), write(tmp_path, text)
    for size in range(1, len(text) + 1) if is_small else [rng.randint(50, 3000), None]:
        options = {"max_split_size": size, "_buffer_size": rng.choice([5, 700, 1 << 18])}
        fmt = mr.CsvInputFormat(path, on_bad_record="skip", **options)
        assert by_splits(fmt) == expected
    reader = iter(fmt)
    assert [row for _, row in reader] == [row for _, row in fmt.index()[:]] == expected
    assert (fmt.count(), reader.skipped) == (len(expected), total - len(expected))
    assert fmt.to_arrow().to_pylist() == fmt.to_polars().to_dicts() == expected
    packed = write(tmp_path, gzip.compress(text.encode()), "a.csv.gz")
    cut = mr.CsvInputFormat(packed, on_bad_record="skip", max_split_size=999)
    assert by_splits(cut.splittable(tmp_path / "checkpoints")) == expected


@pytest.mark.filterwarnings("ignore:skipping bad records")
@pytest.mark.parametrize(
    ("options", "dialect"),
    [
        ({"encoding": "utf-16"}, {}),
        ({"encoding": "gb18030"}, {}),
        ({"encoding": "cp1252"}, {}),
        ({"quote": None}, {"quoting": csv.QUOTE_NONE}),
    ],
    ids=str,
)
def test_other_encodings_and_dialects(tmp_path, options, dialect):
    text = "a,b,c\n" + "1,2,3\n" * 10 + random_text(random.Random(1), 600) + 'x"\n'
    data = text.encode(options.get("encoding", "utf-8"), "replace")
    expected, _ = reference(data.decode(options.get("encoding", "utf-8")), **dialect)
    options = options | {"max_split_size": 101, "_buffer_size": 64, "on_bad_record": "skip"}
    assert by_splits(mr.CsvInputFormat(write(tmp_path, data), **options)) == expected


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_NONE])
def test_escapes_as_python_writes_them(tmp_path, quoting):
    rng, file = random.Random(2), io.StringIO()
    expected = [{name: "".join(rng.choices(PIECES, k=3)) for name in "abc"} for _ in range(500)]
    writer = csv.DictWriter(file, "abc", escapechar="\\", doublequote=False, quoting=quoting)
    writer.writeheader()
    writer.writerows(expected)
    assert rows(write(tmp_path, file.getvalue()), escape="\\", _buffer_size=64) == expected


def test_escapes_as_spark_writes_them(tmp_path):
    path = write(tmp_path, 'a,b\nC:\\dir\\new,"say \\"hi\\" now"\n')
    assert rows(path, escape="\\") == [{"a": "C:\\dir\\new", "b": 'say "hi" now'}]
    with pytest.raises(mr.DecodeError, match="escape="):
        rows(path)


@pytest.mark.parametrize("later", ["x", '"x"'])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_stray_opening_quote_never_takes_in_other_rows(tmp_path, later, encoding):
    path = write(tmp_path, f'a,b\n0,x\n1,"oops\n2,x\n3,{later}\n4,x\n'.encode(encoding))
    with pytest.raises(mr.DecodeError, match="takes in the lines"):
        rows(path, on_bad_record="skip", encoding=encoding)


def test_a_file_in_another_encoding_is_named_as_that(tmp_path):
    with pytest.raises(mr.DecodeError, match='encoding="utf-16"'):
        rows(write(tmp_path, "a,b\n1,2\n".encode("utf-16")))


def test_a_split_inside_a_long_field_that_looks_like_rows(tmp_path):
    field = "1,2\n" * 50_000
    fmt = mr.CsvInputFormat(write(tmp_path, f'a,b\n0,"{field}"\n3,4\n'), max_split_size=9000)
    assert by_splits(fmt) == [{"a": "0", "b": field}, {"a": "3", "b": "4"}]


def test_files_are_matched_by_name(tmp_path):
    write(tmp_path, "\ufeffa,b\n1,2\n", "1.csv")
    write(tmp_path, "b;c;a\n3;4;5\n", "2.csv")
    write(tmp_path, "", "3.csv")
    assert rows(tmp_path, columns=["b", "a"]) == [{"b": "2", "a": "1"}, {"b": "3", "a": "5"}]
    table = mr.CsvInputFormat(tmp_path).to_arrow()
    assert table.to_pydict() == {"a": ["1", "5"], "b": ["2", "3"], "c": [None, "4"]}
    with pytest.raises(ValueError, match=r"1\.csv.*no column \"c\""):
        rows(tmp_path, columns=["c"])


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("1,2\n", {"header": False}, {"_c0": "1", "_c1": "2"}),
        ('\ufeff"1,",2\n', {"header": False}, {"_c0": "1,", "_c1": "2"}),
        ('A "title\n\na,b\n1,2', {"skip_lines": 1}, {"a": "1", "b": "2"}),
        ("sep=;\r\na,x;b\r\n1;2\r\n", {}, {"a,x": "1", "b": "2"}),
        ('"a;x",b\n1,2\n', {}, {"a;x": "1", "b": "2"}),
        ('"a";"b\nc"\n1;2\n', {}, {"a": "1", "b\nc": "2"}),
        ("\n\nonly\n1\n", {}, {"only": "1"}),
        (",a,,\n1,2,,\n \t\n", {}, {"": "1", "a": "2", "_c2": "", "_c3": ""}),
        ("a,a,b\n1,2,3\n", {"columns": ["b"]}, {"b": "3"}),
    ],
)
def test_headers(tmp_path, text, options, expected):
    assert rows(write(tmp_path, text), **options) == [expected]


@pytest.mark.parametrize("on_bad_record", ["raise", "skip"])
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Report\na,b\n1,2\n", "skip_lines="),
        ("Report,,\na,b,c\n1,2,3\n", "skip_lines="),
        ("Report, May\na,b,c\n1,2,3\n", "skip_lines="),
        ("name;price, EUR\nx;1,5\n", "separator="),
        ("Who,,What,\na,b,c,d\n1,2,3,4\n", "skip_lines="),
        ("Report\nMay\na,b\n1,2\n", "skip_lines="),
        ("a,a\n1,2\n", '"a" twice'),
        ("a," * 30_000 + "b\n", "20480"),
    ],
    ids=lambda it: it[:12],
)
def test_a_doubtful_header_is_refused(tmp_path, text, cause, on_bad_record):
    with pytest.raises(mr.DecodeError, match=cause):
        rows(write(tmp_path, text), on_bad_record=on_bad_record)


@pytest.mark.parametrize(("last", "cause"), [("3\n", "1 fields"), ('3,"4\n5,6\n', "never closed")])
def test_a_bad_row_comes_after_the_good_ones_with_its_place(tmp_path, last, cause):
    reader = iter(mr.CsvInputFormat(write(tmp_path, "a,b\n1,2\n" + last)))
    assert next(reader) == (4, {"a": "1", "b": "2"})
    with pytest.raises(mr.DecodeError, match=cause) as raised:
        next(reader)
    assert raised.value.offset == 8


@pytest.mark.parametrize("quote", ["", '"'])
def test_a_long_row_is_refused_or_skipped(tmp_path, quote):
    path = write(tmp_path, f"a,b\n1,2\n3,{quote}{'x' * 5000}{quote}\n5,6\n")
    options = {"max_record_size": 100, "_buffer_size": 64}
    with pytest.raises(mr.RecordTooLargeError):
        rows(path, **options)
    with pytest.warns(UserWarning, match="offset 8"):
        assert [row["a"] for row in rows(path, on_bad_record="skip", **options)] == ["1", "5"]


def test_a_header_alone_gives_its_columns(tmp_path):
    assert mr.CsvInputFormat(write(tmp_path, "a,b\n")).to_arrow().column_names == ["a", "b"]
