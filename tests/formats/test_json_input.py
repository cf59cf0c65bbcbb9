"""`JsonInputFormat` against `json.loads`."""

import gzip
import json
import random

import pytest

import mrformats as mr

TEXTS = [
    "",
    "a",
    'q"\\/',
    "\n\t\b\f\r\x00\x1f",
    "é中😀",
    "\ud800",
    "a\udc00b",
    "\x7f\u2028",
    "x" * 70,
]
NUMBERS = [0, -1, 257, 2**53 + 1, 2**63 - 1, -(2**63), 2**63, -(10**30), 0.1, -0.0, 1e22, 5e-324]
NUMBERS += [1.7976931348623157e308, float("nan"), float("inf"), float("-inf"), 123456789.12345678]


def random_value(rng, depth=0):
    kind = rng.randrange(7 if depth < 4 else 5)
    if kind < 2:
        return "".join(rng.choices(TEXTS, k=rng.randrange(3)))
    if kind < 4:
        return rng.choice([*NUMBERS, rng.random(), round(rng.uniform(-99, 99), rng.randrange(14))])
    if kind == 4:
        return rng.choice([None, True, False])
    items = [random_value(rng, depth + 1) for _ in range(rng.randrange(4))]
    return items if kind == 5 else {rng.choice(TEXTS): item for item in items}


def random_line(rng):
    separators = rng.choice([(",", ":"), (", ", ": "), (" ,\t", " : ")])
    value = rng.choice([random_value(rng), {key: random_value(rng) for key in "abc"}])
    line = json.dumps(value, separators=separators, ensure_ascii=rng.random() < 0.5)
    line = bytearray(line.encode(errors="backslashreplace"))
    for _ in range(rng.choice([0, 0, 1, 2])):
        at = rng.randrange(len(line) + 1)
        line[at : at + rng.randrange(2)] = rng.choice(b'{}[]",:\\ 0.eE-+u\x01\xff').to_bytes(
            1, "big"
        )
    return bytes(line)


def write(tmp_path, data, name="a.jsonl"):
    (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return tmp_path / name


def rows(path, **options):
    return [row for _, row in mr.JsonInputFormat(path, **options)]


def by_splits(fmt):
    return [record for split in fmt.get_splits() for record in fmt.create_record_reader(split)]


@pytest.mark.filterwarnings("ignore:skipping bad records")
@pytest.mark.parametrize("seed", range(12))
def test_rows_and_bad_lines_are_those_of_json_loads(tmp_path, seed):
    rng, data, expected, bad = random.Random(seed), b"", [], []
    for line in (random_line(rng) for _ in range(1500 if seed else 8)):
        try:
            expected.append((len(data), json.loads(line.decode())))
        except ValueError:
            bad += [len(data)] * bool(line.strip())
        data += line + rng.choice([b"\n", b"\r\n", b"\n \n"])
    path = write(tmp_path, data)
    for size in range(1, len(data) + 2) if seed == 0 else [rng.randint(300, 3000), None]:
        options = {"max_split_size": size, "_buffer_size": rng.choice([16, 999, 1 << 18])}
        fmt = mr.JsonInputFormat(path, on_bad_record="skip", **options)
        assert repr(by_splits(fmt)) == repr(expected)
    reader = iter(fmt)
    assert repr(list(reader)) == repr(fmt.index()[:]) == repr(expected)
    assert (reader.skipped, fmt.count()) == (len(bad), len(expected))
    chosen = mr.JsonInputFormat(path, on_bad_record="skip", columns=["c", "a"])
    objects = [(at, {k: row.get(k) for k in "ca"}) for at, row in expected if type(row) is dict]
    assert repr(chosen.collect()) == repr(objects)
    for read in (list, mr.JsonInputFormat.count) if bad else ():
        with pytest.raises(mr.DecodeError) as raised:
            read(mr.JsonInputFormat(path))
        assert (raised.value.path, raised.value.offset) == (str(path), bad[0])


def test_repeated_keys_blank_lines_and_marks(tmp_path):
    path = write(tmp_path, '\ufeff{"a":1,"b":2,"a":3}\n\n\ufeff[1E2,-0]\r \t\n"x"')
    assert repr(mr.JsonInputFormat(path).collect()) == repr(
        [(0, {"a": 3, "b": 2}), (24, [100.0, 0]), (39, "x")]
    )


def test_rows_are_the_users_to_keep_and_change(tmp_path):
    path = write(tmp_path, "".join(f'{{"n":{n},"l":[],"o":{{"s":"s{n}"}}}}\n' for n in range(900)))
    kept = []
    for n, (_, row) in enumerate(mr.JsonInputFormat(path)):
        assert list(row.items()) == [("n", n), ("l", []), ("o", {"s": f"s{n}"})]
        kept += [row["o"]] * (n % 7 == 0)
        row["l"].append(n)
        if n % 5 == 0:
            row["n"] = row.pop("n")
        elif n % 5 == 1:
            row["extra"] = row.pop("l")
    assert kept == [{"s": f"s{n}"} for n in range(0, 900, 7)]


def test_columns_reach_inside_and_an_exact_key_wins(tmp_path):
    lines = [
        '{"m":{"x":{"y":1}},"k":[1]}',
        '{"m.x":{"y":2},"m":3}',
        '{"m.x.y":4,"m":{"x":{"y":5}}}',
    ]
    path = write(tmp_path, "\n".join([*lines, '{"m":null}']))
    assert rows(path, columns=["m.x.y", "k"]) == [
        {"m.x.y": n, "k": [1] if n == 1 else None} for n in (1, 2, 4, None)
    ]
    with pytest.raises(TypeError, match="list of names"):
        mr.JsonInputFormat(path, columns="k")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
@pytest.mark.parametrize("seed", range(3))
def test_documents_and_the_items_of_an_array(tmp_path, seed, encoding):
    rng = random.Random(seed)
    values = [{"a": [n, "},]\\"], "誠": {"b": '"'}} for n in range(200)] + ["]", 5, None, [[]], {}]
    indent = rng.choice([None, 2])
    texts = [json.dumps(it, indent=indent, ensure_ascii=False) for it in [values, *values]]
    for text in (texts[0] + "\n", " \n".join(texts[1:])):
        path = write(tmp_path, gzip.compress(text.encode(encoding)), "a.json.gz")
        options = {"encoding": encoding, "_buffer_size": rng.choice([7, 500]), "max_split_size": 99}
        fmt = mr.JsonInputFormat(path, multiline=True, **options)
        assert [row for _, row in by_splits(fmt)] == values
        assert fmt.index().take([204, 3]) == [fmt.collect()[204], fmt.collect()[3]]


@pytest.mark.parametrize("on_bad_record", ["raise", "skip"])
def test_an_array_that_is_cut_short_anywhere_is_an_error(tmp_path, on_bad_record):
    text = '[ {"a": [1]}, [2], "s", 34 ]'
    for end in range(1, len(text)):
        with pytest.raises(mr.DecodeError):
            rows(write(tmp_path, text[:end]), multiline=True, on_bad_record=on_bad_record)
    assert rows(write(tmp_path, " [ ]\n"), multiline=True) == []
    for broken in ("[1,]", "[1 2]", "[1] [2]", "[,1]"):
        with pytest.raises(mr.DecodeError):
            rows(write(tmp_path, broken), multiline=True)


def test_a_bad_item_is_skipped_only_where_its_end_is_sure(tmp_path):
    def read(item):
        path = write(tmp_path, f'[{{"a":"x"}},{item},{{"a":"y"}},{{"a":"z"}}]')
        return [row["a"] for row in rows(path, multiline=True, on_bad_record="skip")]

    with pytest.warns(UserWarning, match="offset 11"):
        assert read('{"a":nope}') == list("xyz")
    for item in ('{"a":"open}', '{"a":1', '{"a":[1}', '{"a":"open},{"a":"too}'):
        with pytest.raises(mr.DecodeError, match="pair up"):
            read(item)


@pytest.mark.parametrize("on_bad_record", ["raise", "skip"])
@pytest.mark.parametrize("value", [{"a": [1, 2]}, [{"a": 1}, {"a": 2}]])
def test_an_indented_file_names_the_option(tmp_path, value, on_bad_record):
    with pytest.raises(mr.DecodeError, match="multiline=True"):
        rows(write(tmp_path, json.dumps(value, indent=2)), on_bad_record=on_bad_record)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("[" * 5_000_000, "1,000 deep"),
        ("1" * 4301, "4,300 digits"),
        ("{" + '"a":1,' * 1_000_000 + '"a":1}', "million keys"),
    ],
    ids=["nesting", "digits", "keys"],
)
def test_input_past_a_limit_is_refused(tmp_path, line, cause):
    with pytest.raises(mr.DecodeError, match=cause):
        rows(write(tmp_path, line))


def test_the_deepest_nesting_is_read(tmp_path):
    [row] = rows(write(tmp_path, "[" * 1000 + "]" * 1000))
    for _ in range(999):
        [row] = row
    assert row == []


def test_partition_folders_add_fields(tmp_path):
    for folder, line in (("day=a%2Fé/h=1", '{"n":1}'), ("day=b/h=2", '{"n":2,"day":0}')):
        (tmp_path / folder).mkdir(parents=True)
        write(tmp_path / folder, line)
    assert rows(tmp_path) == [{"n": 1, "day": "a/é", "h": "1"}, {"n": 2, "day": 0, "h": "2"}]
    assert rows(tmp_path, columns=["h"]) == [{"h": "1"}, {"h": "2"}]
    assert rows(tmp_path, partitions=False) == [{"n": 1}, {"n": 2, "day": 0}]
    assert rows(tmp_path / "day=b") == [{"n": 2, "day": 0, "h": "2"}]


def test_words_of_one_field_are_counted(tmp_path):
    path = write(tmp_path, '{"id":1,"text":"a\\nb a"}\n{"id":2}\n')
    assert mr.word_count(mr.JsonInputFormat(path, columns=["text"])) == {"a": 2, "b": 1}
    with pytest.raises(TypeError):
        mr.word_count(mr.JsonInputFormat(path))
