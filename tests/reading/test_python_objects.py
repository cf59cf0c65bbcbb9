"""Records are made by raw CPython calls. These tests need only pytest, to run on every version."""

import gc
import os
import pickle
import random
import subprocess
import sys
import sysconfig
import tracemalloc

import pytest

import mrformats as mr

ALPHABETS = ["ab", "aé", "aÿĀ", "a中\uffff", "é中😀", "\x7f\x80", "a\U0010ffff"]


@pytest.fixture
def lines_and_path(tmp_path):
    rng = random.Random(1)
    lines = []
    for alphabet in ALPHABETS:
        for _ in range(1500):
            letters = rng.choice([alphabet, "xy"])
            lines.append("".join(rng.choices(letters, k=rng.choice([0, 1, 2, 7, 15, 33, 70, 300]))))
    path = tmp_path / "lines"
    path.write_bytes("".join(f"{line}\n" for line in lines).encode())
    return lines, path


def expected_records(lines):
    offset = 0
    for line in lines:
        yield offset, line
        offset += len(line.encode()) + 1


@pytest.mark.parametrize("buffer_size", [100, 5000, 1 << 18])
def test_strings_are_just_what_cpython_would_make(lines_and_path, buffer_size):
    lines, path = lines_and_path
    fmt = mr.TextInputFormat(path, _buffer_size=buffer_size)
    for (offset, line), (start, expected) in zip(fmt, expected_records(lines), strict=True):
        assert (offset, line) == (start, expected)
        assert (hash(line), line.isascii()) == (hash(expected), expected.isascii())
        assert line.encode() == expected.encode()
        if len(line) > 1:  # CPython shares shorter ones
            assert sys.getsizeof(line) == sys.getsizeof(line.encode().decode())
    assert [line for batch in fmt.batches(777) for line in batch.values] == lines
    assert fmt.index()[:] == fmt.collect()


def test_keys_and_values_share_one_buffer(lines_and_path):
    lines, path = lines_and_path
    fmt = mr.KeyValueTextInputFormat(path, separator="é")
    assert fmt.collect() == [line.partition("é")[::2] for line in lines]


def test_a_reused_tuple_forgets_its_hash(lines_and_path):
    lines, path = lines_and_path
    assert list(map(hash, mr.TextInputFormat(path))) == list(map(hash, expected_records(lines)))


@pytest.mark.parametrize("keep", [lambda r: r, lambda r: r[0], lambda r: r[1]])
@pytest.mark.parametrize("every", [1, 2, 3, 7, 301])
def test_what_the_user_keeps_never_changes(lines_and_path, keep, every):
    lines, path = lines_and_path

    def kept(records):
        return [keep(record) for n, record in enumerate(records) if n % every == 0]

    assert kept(mr.TextInputFormat(path)) == kept(expected_records(lines))


@pytest.mark.parametrize("letter", ["a", "中"])
@pytest.mark.parametrize("every", [2, 150])
def test_kept_strings_waste_little_memory(tmp_path, letter, every):
    count = 30_000
    (tmp_path / "lines").write_bytes(f"{letter * 3}\n".encode() * count)
    tracemalloc.start()
    try:
        lines = (line for _, line in mr.TextInputFormat(tmp_path))
        kept = [line for n, line in enumerate(lines) if n % every == 0]
        used = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert used < sum(map(sys.getsizeof, [kept, *kept])) + 4 * count


def test_a_kept_string_can_grow_and_an_empty_one_is_false(lines_and_path):
    lines, path = lines_and_path
    for n, ((_, line), expected) in enumerate(zip(mr.TextInputFormat(path), lines, strict=True)):
        assert (True if line else False) == (len(expected) > 0)  # noqa: SIM210
        if n % 200 == 0:
            line += "tail" * 50
            assert line == expected + "tail" * 50


def test_what_was_cached_on_one_record_is_not_seen_on_a_later_one(lines_and_path):
    lines, path = lines_and_path
    reader = iter(mr.TextInputFormat(path))
    for n, expected in enumerate(lines):
        line = next(reader)[1]
        assert pickle.loads(pickle.dumps(line)) == expected
        assert hash(line) == hash(expected)
        if n % 5 == 0:
            assert sys.intern(line) == expected


def test_offsets_of_every_size(tmp_path):
    path = tmp_path / "sparse"
    borders = [0, 1 << 30, 1 << 31, 1 << 32]
    with path.open("wb") as file:
        for border in borders:
            file.seek(max(border - 300, 0))
            file.write(b"x\n" * 300)
    fmt = mr.TextInputFormat(path)
    for start in (max(border - 300, 0) for border in borders):
        reader = fmt.create_record_reader(mr.FileSplit(path, start + 1, 500))
        assert [str(offset) for offset, _ in reader] == [str(start + 2 * n) for n in range(1, 251)]


def test_no_object_is_leaked(lines_and_path):
    _, path = lines_and_path

    def read():
        for fmt in (mr.TextInputFormat(path), mr.TextInputFormat(path).with_path()):
            for _ in fmt:
                pass
            fmt.collect()
        gc.collect()
        # Only what this test's calls made, since a cluster's threads may be at work beside it.
        ours = tracemalloc.Filter(True, __file__, all_frames=True)
        return sum(it.size for it in tracemalloc.take_snapshot().filter_traces([ours]).traces)

    tracemalloc.start(8)
    try:
        first, *_, last = (read() for _ in range(5))
    finally:
        tracemalloc.stop()
    assert last - first < 10_000


def test_a_finaliser_may_use_the_reader_in_mid_record(lines_and_path):
    lines, path = lines_and_path
    reader, records = iter(mr.TextInputFormat(path)), []

    class Meddler:
        def __del__(self):
            records.extend(record for _, record in zip(range(2), reader, strict=False))

    threshold = gc.get_threshold()
    gc.set_threshold(5)
    try:
        for record in reader:
            records.append(record)
            cycle = Meddler()
            cycle.itself = cycle
            del cycle
    finally:
        gc.set_threshold(*threshold)
    gc.collect()
    assert sorted(records) == list(expected_records(lines))


def evaluated(program, path, *, safe):
    """What `program` leaves in `result`. The kind of objects is chosen once, at import."""
    start = "import pickle, sys; import mrformats as mr; path = sys.argv[1]"
    command = [sys.executable, "-c", f"{start}\n{program}\npickle.dump(result, sys.stdout.buffer)"]
    environment = {**os.environ, "MRFORMATS_SAFE_OBJECTS": "1"}
    if not safe:
        del environment["MRFORMATS_SAFE_OBJECTS"]
    return pickle.loads(subprocess.check_output([*command, path], env=environment))


# An address alone proves nothing, since the allocator gives a freed one out again. So each record
# is followed by new objects of its sizes, which are kept and would take any such address.
ADDRESSES = """
reader, decoys, result = iter(mr.TextInputFormat(path)), [], []
for _ in range(1000):
    record = next(reader)
    result.append((id(record), id(record[0]), id(record[1])))
    offset, units = record[0] + 1, record[1].encode()
    del record
    decoys += (offset, units), offset + 1, units.decode()
"""


@pytest.mark.skipif(
    sys.version_info >= (3, 16) or bool(sysconfig.get_config_var("Py_GIL_DISABLED")),
    reason="this interpreter always gets the safe objects",
)
@pytest.mark.parametrize("letter", ["a", "中"])
def test_tuples_offsets_and_strings_are_reused_unless_safe_objects_are_asked_for(tmp_path, letter):
    (tmp_path / "lines").write_bytes(f"{letter * 20}\n".encode() * 1000)

    def distinct_objects(safe):
        settled = evaluated(ADDRESSES, tmp_path, safe=safe)[500:]
        return [len(set(addresses)) for addresses in zip(*settled, strict=True)]

    assert max(distinct_objects(safe=False)) <= 2
    assert min(distinct_objects(safe=True)) > 100


EVERY_ROUTE = """
result = []
for fmt in (
    mr.TextInputFormat(path),
    mr.TextInputFormat(path, encoding=None),
    mr.KeyValueTextInputFormat(path, separator="a"),
    mr.TextInputFormat(path).with_path(),
):
    batches = list(fmt.batches(777))
    result.append([list(fmt), fmt.collect(), [r for b in batches for r in b], fmt.index()[:]])
result.append([line for batch in mr.TextInputFormat(path).batches() for line in batch.values])
"""


def test_safe_objects_equal_the_raw_ones(lines_and_path):
    lines, path = lines_and_path
    safe = evaluated(EVERY_ROUTE, path, safe=True)
    assert safe == evaluated(EVERY_ROUTE, path, safe=False)
    text, binary, pairs, _, values = safe
    assert text == [list(expected_records(lines))] * 4
    assert binary == [[(offset, line.encode()) for offset, line in expected_records(lines)]] * 4
    assert pairs == [[line.partition("a")[::2] for line in lines]] * 4
    assert values == lines
