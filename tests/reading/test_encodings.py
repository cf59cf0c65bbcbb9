import codecs
import gzip
import random

import pytest

import mrformats as mr

from . import BOM, cut, random_join, through_splits, until_error, values, write

# Their bytes hold those of a delimiter: 上 is 4e 0a in UTF-16, and 表 ends in 5c in Shift-JIS.
WIDE = ["上", "ഊ", "\u0a0a", "\u0d00", "\u0a00", "\u0100", "😀", "\U0001000a"]
CHARACTERS = {
    "utf-8": ["é", "中", "😀", "\u2028", "\x85"],
    "utf-8-sig": ["é", "中"],
    "utf-16": WIDE,
    "utf-16-le": WIDE,
    "utf-16-be": WIDE,
    "utf-32": WIDE,
    "utf-32-be": WIDE,
    "gbk": ["中", "丂", "亅", "乗", "乤", "啊", "“"],
    "gb18030": ["中", "亅", "乗", "😀", "\x80"],
    "shift_jis": ["表", "ソ", "ポ", "ア", "ｱ", "亜"],
    "cp932": ["表", "ソ", "ポ", "①"],
    "big5": ["功", "許", "四", "一"],
    "euc_kr": ["가", "각", "한"],
    "euc_jp": ["あ", "亜", "ｱ", "丂"],
    "latin-1": ["é", "\x85", "ï»¿", "ÿþ"],
    "cp1252": ["€", "é", "…"],
    "koi8-r": ["ж", "Я"],
    "cp037": ["é", "\x85"],
}


@pytest.mark.parametrize("encoding", CHARACTERS)
def test_records_are_those_of_the_decoded_text_at_any_split_size(tmp_path, encoding):
    rng = random.Random(encoding)
    own = CHARACTERS[encoding]
    for _ in range(120):
        delimiter = rng.choice([None, None, "\n", "\n\n", "|", "\\", "@", "0", "||", own[0]])
        text = random_join(rng, [*own, "a", "\n", "\r", *[delimiter or "\r\n"] * 3], 16)
        expected = [(at and len(text[:at].encode(encoding)), x) for at, x in cut(text, delimiter)]
        options = {
            "delimiter": delimiter,
            "max_split_size": rng.randint(1, 24),
            "threads": rng.choice([1, 3]),
            "_buffer_size": rng.choice([1, 3, 8, 4096]),
        }
        path = write(tmp_path / "a", text.encode(encoding))
        fmt = mr.TextInputFormat(path, encoding=encoding, **options)
        assert through_splits(fmt) == expected, (text, options)
        assert fmt.collect() == expected, (text, options)
        assert fmt.count() == len(expected), (text, options)


@pytest.mark.parametrize("encoding", CHARACTERS)
def test_the_other_formats_decode_alike(tmp_path, encoding):
    rng = random.Random(encoding)
    for _ in range(25):
        separator = rng.choice(["\t", "|", "\\", CHARACTERS[encoding][0]])
        text = random_join(rng, [*CHARACTERS[encoding], separator, "a", "\n", "\r\n"], 24)
        data, lines = text.encode(encoding), values(cut(text))
        path = write(tmp_path / "a", data)
        zipped = write(tmp_path / "a.gz", gzip.compress(data))
        pairs = mr.KeyValueTextInputFormat(path, encoding=encoding, separator=separator)
        assert pairs.collect() == [line.partition(separator)[::2] for line in lines], text
        for fmt in (
            mr.NLineInputFormat(path, encoding=encoding, lines_per_split=2),
            mr.CombineTextInputFormat(path, encoding=encoding, max_split_size=5),
            mr.TextInputFormat(zipped, encoding=encoding),
        ):
            assert values(through_splits(fmt)) == lines, (fmt, text)
        assert mr.TextInputFormat(path, encoding=encoding).to_arrow()["line"].to_pylist() == lines


@pytest.mark.parametrize("encoding", ["iso2022_jp", "iso2022_kr", "hz", "utf-7"])
@pytest.mark.parametrize("delimiter", [None, "\t", "\r\n"])
def test_stateful_encodings(tmp_path, encoding, delimiter):
    text = "".join(f"{'日本人中文' * (n % 3)}a{delimiter or chr(10)}" for n in range(20))
    path = write(tmp_path / "a", text.encode(encoding))
    fmt = mr.TextInputFormat(path, encoding=encoding, delimiter=delimiter, max_split_size=7)
    assert values(through_splits(fmt)) == values(cut(text, delimiter))


@pytest.mark.parametrize(("encoding", "delimiter"), [("iso2022_jp", "|"), ("utf-7", "\0")])
def test_a_delimiter_that_a_stateful_encoding_could_hide_is_refused(tmp_path, encoding, delimiter):
    with pytest.raises(ValueError, match="delimiter"):
        mr.TextInputFormat(write(tmp_path / "a", b""), encoding=encoding, delimiter=delimiter)


def test_gbk_offsets_count_bytes(tmp_path):
    path = write(tmp_path / "a", b"\xd6\xd0\xce\xc4\nok\n")
    assert mr.TextInputFormat(path, encoding="gbk").collect() == [(0, "中文"), (5, "ok")]


@pytest.mark.parametrize("size", range(1, 11))
def test_half_a_utf_16_character_is_no_line_end(tmp_path, size):
    little = write(tmp_path / "le", b"\xff\xfe\x0a\x4e\x0a\x00\x0b\x4e\x0a\x00")
    big = write(tmp_path / "be", codecs.BOM_UTF16_BE + "上\n下\n".encode("utf-16-be"))
    fmt = mr.TextInputFormat([little, big], encoding="utf-16", max_split_size=size)
    assert through_splits(fmt) == [(0, "上"), (6, "下")] * 2


def test_only_the_first_bom_is_dropped(tmp_path):
    path = write(tmp_path / "a", BOM + BOM + b"a\n" + BOM + b"b\n")
    assert mr.TextInputFormat(path).collect() == [(0, "\ufeffa"), (8, "\ufeffb")]


def test_strings_equal_and_hash_like_pythons_own(tmp_path):
    rng = random.Random(1)
    characters = ["a" * 40, "\x7f", "\x80", "ÿ", "Ā", "中", "\uffff", "😀", "\0"]
    lines = [random_join(rng, rng.sample(characters, 2), 9) for _ in range(5000)]
    path = write(tmp_path / "a", "".join(line + "\n" for line in lines).encode())
    ours = values(mr.TextInputFormat(path))
    assert ours == lines
    assert [(hash(x), x.isascii()) for x in ours] == [(hash(x), x.isascii()) for x in lines]


def test_a_record_is_hashed_afresh_even_if_its_tuple_is_reused(tmp_path):
    reader = iter(mr.TextInputFormat(write(tmp_path / "a", b"a\nb\nc\n")))
    assert list(map(hash, reader)) == [hash((0, "a")), hash((2, "b")), hash((4, "c"))]


@pytest.mark.parametrize("encoding", ["utf-8", "ascii", "cp1252", "gbk", "shift_jis"])
@pytest.mark.parametrize("errors", ["replace", "ignore", "backslashreplace", "surrogateescape"])
def test_error_handlers_are_pythons(tmp_path, encoding, errors):
    rng = random.Random(encoding)
    pieces = [b"a", b"\x81", b"\xff", b"\xe4\xb8", b"\xad", b"\xed\xa0\x80", b"\xf0\x9f", b"\xc0"]
    lines = [random_join(rng, pieces, 6) for _ in range(300)]
    path = write(tmp_path / "a", b"".join(line + b"\n" for line in lines))
    fmt = mr.TextInputFormat(path, encoding=encoding, errors=errors)
    assert values(fmt) == [line.decode(encoding, errors) for line in lines]


@pytest.mark.parametrize(
    ("encoding", "bad"),
    [
        ("utf-8", b"\xed\xa0\x80"),
        ("utf-8", b"\xc0\x80"),
        ("utf-8", b"\xe4\xb8"),
        ("ascii", b"\x80"),
        ("cp1252", b"\x81"),
        ("gbk", b"\xd6"),
        ("utf-16-le", b"\x00\xd8"),
        ("utf-16-le", b"a"),
        ("utf-32-le", b"\xff\xff\xff\xff"),
    ],
)
def test_what_python_cannot_decode_is_an_error(tmp_path, encoding, bad):
    good = "ok\n".encode(encoding)
    fmt = mr.TextInputFormat(write(tmp_path / "a", good + bad), encoding=encoding)
    records, error = until_error(fmt)
    assert (records, type(error), error.offset) == ([(0, "ok")], mr.DecodeError, len(good))


def test_a_delimiter_inside_a_character_leaves_two_undecodable_records(tmp_path):
    fmt = mr.TextInputFormat(write(tmp_path / "a", "a中b".encode()), delimiter=b"\xb8")
    with pytest.raises(mr.DecodeError):
        fmt.collect()


@pytest.mark.parametrize("errors", ["replace", "ignore", "backslashreplace", "surrogateescape"])
def test_utf8_is_repaired_just_as_python_does(tmp_path, errors):
    rng, alphabet = random.Random(3), b"a\x80\x9f\xa0\xbf\xc0\xc2\xe0\xe4\xed\xf0\xf4\xf5\xff\x90"
    lines = [bytes(rng.choices(alphabet, k=rng.randrange(8))) for _ in range(20_000)]
    fmt = mr.TextInputFormat(write(tmp_path / "a", b"\n".join([*lines, b""])), errors=errors)
    assert values(fmt) == [line.decode(errors=errors) for line in lines]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_lone_surrogates_mix_with_characters_of_every_width(tmp_path, encoding):
    rng, characters = random.Random(4), "aé中\U0001f600\ud83d\ude00"
    texts = ["".join(rng.choices(characters, k=rng.randrange(6))) for _ in range(5000)]
    data = "".join(f"{text}\n" for text in texts).encode(encoding, "surrogatepass")
    fmt = mr.TextInputFormat(write(tmp_path / "a", data), encoding=encoding, errors="surrogatepass")
    expected = data.decode(encoding, "surrogatepass").split("\n")[:-1]
    assert values(fmt) == expected == [text for batch in fmt.batches() for text in batch.values]


def test_numpy_refuses_a_surrogate_with_its_place(tmp_path):
    fmt = mr.TextInputFormat(write(tmp_path / "a", b"ok\n\xff\n"), errors="surrogateescape")
    good, bad = fmt.batches(1)
    assert good.to_numpy()[1].tolist() == ["ok"]
    with pytest.raises(mr.DecodeError) as caught:
        bad.to_numpy()
    assert (caught.value.path, caught.value.offset) == (str(tmp_path / "a"), 3)
