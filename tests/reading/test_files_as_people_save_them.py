import codecs
import json

import pytest

import mrformats as mr

from . import through_splits, values, write

ROWS = [("name", "città"), ("Zoë", "€ 1.234,50"), ("", "no key"), ("say", '"a ""b"""'), ("x", "")]
LINES = ["\t".join(row) for row in ROWS]
# The line end, what follows the last line, how it is encoded, and the option that reads it.
SAVED = {
    "Unix": ("\n", "\n", "utf-8", "utf-8"),
    "no final line end": ("\n", "", "utf-8", "utf-8"),
    "Notepad": ("\r\n", "", "utf-8", "utf-8"),
    "Excel, CSV UTF-8": ("\r\n", "\r\n", "utf-8-sig", "utf-8"),
    "Excel, Unicode Text": ("\r\n", "\r\n", "utf-16", "utf-16"),
    "Excel, Tab delimited": ("\r\n", "\r\n", "cp1252", "cp1252"),
    "Excel for Mac": ("\r", "", "mac_roman", "mac_roman"),
}


def save(tmp_path, lines, how):
    end, tail, encoding, option = SAVED[how]
    return write(tmp_path / "My Data (1).TXT", (end.join(lines) + tail).encode(encoding)), option


@pytest.mark.parametrize("how", SAVED)
@pytest.mark.parametrize("size", [1, 7, 1000])
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, how, size):
    path, encoding = save(tmp_path, LINES, how)
    options = {"encoding": encoding, "max_split_size": size}
    assert through_splits(mr.KeyValueTextInputFormat(path, **options)) == ROWS
    assert values(mr.TextInputFormat(path, **options)) == LINES
    assert mr.word_count(mr.TextInputFormat(path, **options))["name"] == 1


@pytest.mark.parametrize("how", SAVED)
def test_json_lines_parse_however_they_were_saved(tmp_path, how):
    documents = [{"text": "a\r\nb", "who": "Zoë"}, [], {"n": 1.5}]
    path, encoding = save(tmp_path, [json.dumps(d, ensure_ascii=False) for d in documents], how)
    assert list(map(json.loads, values(mr.TextInputFormat(path, encoding=encoding)))) == documents


@pytest.mark.parametrize("how", ["Excel, Unicode Text", "Excel, Tab delimited", "Excel for Mac"])
def test_another_encoding_is_an_error_that_names_the_option(tmp_path, how):
    path, _ = save(tmp_path, LINES, how)
    with pytest.raises(mr.DecodeError, match="encoding"):
        mr.TextInputFormat(path).collect()


def test_each_file_of_a_folder_loses_its_own_bom(tmp_path):
    for name in "ab":
        write(tmp_path / name, codecs.BOM_UTF8 + b"id\r\n")
    write(tmp_path / ".DS_Store", b"\0\0\0\1Bud1\xff")
    write(tmp_path / "._a", b"\0\5\x16\7\xff")
    assert mr.CombineTextInputFormat(tmp_path).collect() == [(0, "id"), (0, "id")]


def test_mixed_line_ends_blank_lines_and_padding_are_kept_as_they_are(tmp_path):
    path = write(tmp_path / "a", b"Title\r\n\r\n a \t\nb\r\n\t\t\r\n\n")
    assert values(mr.TextInputFormat(path)) == ["Title", "", " a \t", "b", "\t\t", ""]
