"""The per-record verbs against plain Python, in loops and as actions."""

import json
import os
import random
import sqlite3
import subprocess
import sys
import time
import traceback
from contextlib import closing
from operator import add

import pyarrow as pa
import pyarrow.compute as pc
import pytest

import mrformats as mr

# Each verb's arguments, and what it makes of a list of `(key, text)`.
STEPS = [
    ("map", lambda kv: (len(kv[1]), kv[1] + "!"), lambda fn, it: list(map(fn, it))),
    ("filter", lambda kv: len(kv[1]) % 3, lambda fn, it: list(filter(fn, it))),
    ("map_values", str.swapcase, lambda fn, it: [(key, fn(value)) for key, value in it]),
    (
        "flat_map",
        lambda kv: ((kv[0], word) for word in kv[1].split("a")),
        lambda fn, it: [output for record in it for output in fn(record)],
    ),
    ("map_batches", lambda batch: list(batch) * 1, lambda _, it: it),
]


def lines(folder, rng, count=3000, **options):
    for name in "ab":
        words = (" ".join(rng.choices(["", "a", "Bab", "é"], k=3)) for _ in range(count))
        (folder / f"{name}.txt").write_text("\n".join(words))
    return mr.TextInputFormat(folder / "*.txt", **options)


@pytest.fixture
def text(tmp_path):
    return lines(tmp_path, random.Random(0), max_split_size=7000)


@pytest.mark.parametrize("seed", range(8))
def test_a_random_chain_equals_plain_python(tmp_path, seed):
    rng = random.Random(seed)
    fmt = lines(tmp_path, rng, max_split_size=rng.choice([None, 5000]))
    expected = list(fmt)
    for verb, fn, model in rng.choices(STEPS, k=rng.randint(1, 5)):
        fmt, expected = getattr(fmt, verb)(fn), model(fn, expected)
    assert list(fmt) == expected
    for workers in (1, 2):
        assert fmt.collect(workers=workers) == expected
        assert fmt.count(workers=workers) == len(expected)
    assert fmt.values().reduce(add) == "".join(value for _, value in expected)
    assert fmt.to_arrow().column(1).to_pylist() == [value for _, value in expected]


def test_loops_stay_here_and_actions_go_to_workers(text):
    pids = text.map(lambda _: os.getpid())
    assert set(pids) == set(pids.take(2)) == set(pids.collect(workers=1)) == {os.getpid()}
    assert os.getpid() not in pids.collect()


def test_one_large_file_makes_several_tasks_and_the_same_parts_for_any_workers(tmp_path):
    (tmp_path / "in").write_text(("x" * 999 + "\n") * 16_000)
    short = mr.TextInputFormat(tmp_path / "in").map_values(len)
    parts = []
    for workers in (1, 3):
        mr.TextOutputFormat(out := tmp_path / str(workers)).write(short, workers=workers)
        parts.append({path.name: path.read_bytes() for path in out.glob("part-*")})
    assert parts[0] == parts[1] and len(parts[0]) == 3
    mr.TextOutputFormat(tmp_path / "five").write(short, parts=5)
    five = [path.read_bytes() for path in sorted((tmp_path / "five").glob("part-*"))]
    assert len(five) == 5 and b"".join(five) == b"".join(dict(sorted(parts[0].items())).values())


@pytest.mark.parametrize("workers", [1, 2])
def test_an_error_keeps_its_type_and_traceback_and_names_the_record(text, tmp_path, workers):
    def fragile(record):
        return 1 / (record[0] - bad)

    bad = text.shard(1, 2).take(900)[-1][0]
    fmt = mr.TextInputFormat(tmp_path / "b.txt", max_split_size=999).map(fragile)
    with pytest.raises(ZeroDivisionError) as raised:
        mr.TextOutputFormat(tmp_path / "out").write(fmt.map(str), workers=workers)
    shown = "".join(traceback.format_exception(raised.value))
    assert "in fragile" in shown and f"b.txt, offset {bad}" in raised.value.__notes__[0]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.txt", "b.txt"]


def test_stop_iteration_in_a_function_is_not_the_end(text):
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(text.map(lambda _: next(iter(()))))


def test_a_state_is_held_to_the_functions(text):
    state = iter(text.values().map(lambda line: line + "a")).state_dict()
    iter(text.values().map(lambda line: line + "a")).load_state_dict(state)
    for other in (lambda line: line + "b", lambda line: [it + "a" for it in line]):
        with pytest.raises(ValueError, match="other files or options"):
            iter(text.values().map(other)).load_state_dict(state)


def test_mistakes_are_named(text):
    with pytest.raises(TypeError, match="pair"):
        text.values().values().first()
    with pytest.raises(TypeError, match="takes a function"):
        text.map("len")
    with pytest.raises(TypeError, match="wokers"):
        text.count(wokers=2)
    with pytest.raises(ValueError, match="empty"):
        text.filter(lambda _: False).reduce(add)
    with pytest.raises(AttributeError, match="flat_map"):
        text.flatMap  # noqa: B018


def test_a_sample_is_the_same_however_the_input_is_cut(text, tmp_path):
    def sampled(fmt):
        return fmt.flat_map(lambda record: [record] * 2).sample(0.3, seed=5)

    expected = list(sampled(mr.TextInputFormat(tmp_path / "*.txt")))
    assert 0.27 < len(expected) / 12_000 < 0.33
    assert sampled(text).collect() == expected
    assert [it for n in range(7) for it in sampled(text).shard(n, 7)] == expected
    assert [it for n in range(7) for it in sampled(text.shard(n, 7))] == expected
    assert list(text.sample(0.3, seed=6)) != list(text.sample(0.3, seed=5))
    assert 0.22 < text.sample(0.5).sample(0.5).count() / 6000 < 0.28


def test_a_random_split_is_disjoint_and_whole(text):
    parts = [list(part) for part in text.with_path().random_split([8, 0, 2], seed=1)]
    assert sorted(parts[0] + parts[2]) == list(text.with_path()) and parts[1] == []
    assert 0.77 < len(parts[0]) / 6000 < 0.83


class PassedOn(mr.TextInputFormat):
    def create_record_reader(self, split):
        return super().create_record_reader(split)


class Changing(mr.TextInputFormat):
    def create_record_reader(self, split):
        return ((None, {"at": (split.path, at)}) for at, _ in super().create_record_reader(split))


@pytest.mark.parametrize(
    "wrapped", [lambda path: mr.MultipleInputs([(mr.TextInputFormat(path), None)]), PassedOn]
)
def test_loops_and_actions_draw_alike_through_a_wrapper(text, tmp_path, wrapped):
    sampled = wrapped(tmp_path / "*.txt").sample(0.5)
    assert list(sampled) == sampled.collect(workers=1) == list(text.sample(0.5))


def test_a_draw_is_not_moved_by_what_functions_do_to_a_record(text, tmp_path):
    source = Changing(tmp_path / "*.txt")
    popped = source.values().map(lambda row: row.pop("at")).sample(0.5)
    assert list(popped) == [row["at"] for _, row in source.sample(0.5)]
    assert [it[1:] for it in source.sample(0.5).with_path()] == list(source.sample(0.5))


def test_a_sample_of_a_flat_map_survives_a_cut(text):
    many = text.flat_map(lambda record: [(record, n) for n in range(20)]).filter(lambda it: it[1])
    expected = list(sampled := many.sample(0.5))
    assert [it for n in range(2) for it in many.shard(n, 2).sample(0.5)] == expected
    reader = iter(sampled)
    assert [next(reader), *sampled.remaining([reader.state_dict()])] == expected


def test_a_sample_follows_batches_only_after_a_shuffle(text):
    batched = text.map_batches(list)
    for source in (batched, batched.shard(0, 2), mr.MultipleInputs([(batched, None)])):
        with pytest.raises(TypeError, match="before map_batches"):
            source.sample(0.5)
    assert 2700 < batched.shuffle().sample(0.5).count(workers=1) < 3300


def test_values_are_last_whatever_the_columns(text, tmp_path):
    assert list(text.with_path().map_values(len).values()) == [len(line) for _, line in text]
    with closing(sqlite3.connect(tmp_path / "db")) as db:
        db.executescript("create table t(a integer primary key, b, c); insert into t values(1,2,3)")
    table = mr.DBInputFormat(f"sqlite:///{tmp_path}/db", table="t")
    assert list(table.values()) == [(1, 2, 3)] and list(table.map_values(sum)) == [(1, 6)]


def test_batch_functions_may_return_arrays_or_yield_tables(text):
    def halves(batch):
        table = pa.table({"line": batch.values})
        yield from (table[:1], table[1:])

    expected = list(text.values())
    assert [row["line"] for row in text.map_batches(halves)] == expected
    assert list(text.map_batches(lambda batch: pa.chunked_array([batch.values]))) == expected
    with pytest.raises(TypeError, match="list of records"):
        text.map_batches(lambda batch: (batch.keys, batch.values)).first()


@pytest.mark.parametrize("odd", [None, (1, 2)])
def test_records_of_mixed_shapes_make_no_table(text, odd):
    with pytest.raises(TypeError, match="one table cannot hold"):
        text.map(lambda record: {"a": 1} if record[0] else odd).to_arrow(workers=1)


def test_a_dict_that_is_filled_again_gives_each_of_its_rows(text):
    def numbered(_, row={}):  # noqa: B006
        for row["n"] in range(2):
            yield row

    assert text.flat_map(numbered).to_arrow(workers=1)["n"].to_pylist() == [0, 1] * 6000


def test_a_filter_keeps_the_columns_of_records_with_paths(text, tmp_path):
    for name, source in {"all": text.with_path(), "kept": text.with_path().filter(bool)}.items():
        mr.JsonOutputFormat(tmp_path / name).write(source, workers=1)
    rows = [list(mr.JsonInputFormat(tmp_path / name).values()) for name in ("all", "kept")]
    assert rows[0] == rows[1]


@pytest.fixture
def pages(tmp_path):
    rows = ({"n": n, "text": "x" * (n % 5)} for n in range(2000))
    (tmp_path / "pages").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return mr.JsonInputFormat(tmp_path / "pages", max_split_size=9000)


@pytest.mark.parametrize("output", [mr.JsonOutputFormat, mr.ParquetOutputFormat])
def test_rows_keep_their_shape_through_verbs(pages, tmp_path, output):
    expected = [row for _, row in pages if row["text"]]
    ways = [
        pages.filter(lambda record: record[1]["text"]),
        pages.values().filter(lambda row: row["text"]),
        pages.map_batches(lambda batch: pa.table(batch).filter(pc.field("text") != "")),
    ]
    read = mr.JsonInputFormat if output is mr.JsonOutputFormat else mr.ParquetInputFormat
    for fmt in ways:
        output(tmp_path / "out", overwrite=True).write(fmt)
        assert read(tmp_path / "out").values().collect(workers=1) == expected
        assert fmt.to_arrow().to_pylist() == pa.table(fmt).to_pylist() == expected
        assert fmt.count() == len(expected)


def test_a_table_of_results_widens(pages):
    late = pages.values().map(lambda row: {"v": 1} if row["n"] < 1900 else {"v": 0.5, "late": "x"})
    assert late.to_polars().row(-1, named=True) == {"v": 0.5, "late": "x"}


def test_one_for_one_verbs_keep_random_access(pages):
    calls = []
    index = pages.values().map(lambda row: calls.append(1) or -row["n"]).index()
    assert (len(index), index[1999], index.__getitems__([7, 3])) == (2000, -1999, [-7, -3])
    assert len(calls) == 3


def test_a_workers_warning_reaches_the_caller(pages, tmp_path):
    with (tmp_path / "pages").open("a") as file:
        file.write("bad\n")
    fmt = mr.JsonInputFormat(tmp_path / "pages", max_split_size=9000, on_bad_record="skip")
    with pytest.warns(UserWarning, match="skipping bad records"):
        assert fmt.values().count() == 2000


def test_words_are_counted_after_verbs(text):
    assert mr.word_count(text.map_values(str.lower)) == {
        word.lower(): count for word, count in mr.word_count(text).items()
    }


def test_a_script_needs_no_guard_and_may_read_a_pipe(text, tmp_path):
    code = "import sys, mrformats as mr\n"
    code += "print(mr.TextInputFormat(sys.argv[1]).values().map(lambda it: len(it)).reduce(max))"
    (tmp_path / "job.py").write_text(code)
    for command in (["job.py", "*.txt"], ["-c", code, "*.txt"], ["job.py", "-"]):
        options = {"cwd": tmp_path, "input": b"x" * 11, "timeout": 120}
        assert subprocess.check_output([sys.executable, *command], **options).strip() == b"11"


def test_a_killed_worker_is_an_error_and_a_killed_driver_leaves_no_worker(text, tmp_path):
    with pytest.raises(RuntimeError, match="worker"):
        text.map(lambda _: os.kill(os.getpid(), 9)).count()
    code = "import time, mrformats as mr\n"
    code += "mr.TextInputFormat('*.txt').map(lambda _: print(1, flush=True) or time.sleep(99))"
    command = [sys.executable, "-c", code + ".count()"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as driver:
        assert driver.stdout.readline()
        driver.kill()
        started = time.monotonic()
        driver.stdout.read()  # It ends once every process that holds the pipe has.
    assert time.monotonic() - started < 90
