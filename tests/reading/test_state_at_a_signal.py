"""A state taken by Ctrl-C, or inside a signal handler, marks what the caller has been given."""

import gzip
import json
import signal

import pytest

from . import numbered_lines, run_python, write

pytestmark = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers")

STOP_AT_RANDOM = """
    import json, random, signal

    path, encoding, size = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])
    fmt = mr.TextInputFormat(path, encoding=encoding, errors="replace", threads=2)
    rng = random.Random(1)
    offsets = [int(key) for batch in fmt.batches() for key in batch.keys] + [None]

    def stop(*_):
        marks.append((reader.state_dict(), len(given)))
        raise KeyboardInterrupt

    signal.signal(signal.SIGALRM, stop)
    for _ in range(15):
        reader, given, marks = iter(fmt), [], []
        items = reader.batches(size) if size else reader
        try:
            signal.setitimer(signal.ITIMER_REAL, rng.uniform(0.0001, 0.02))
            for item in items:
                given.append(item)
            while True:
                pass
        except KeyboardInterrupt:
            marks.append((reader.state_dict(), len(given)))
        for state, count in marks:
            resumed = iter(fmt)
            resumed.load_state_dict(state)
            done = sum(map(len, given[:count])) if size else count
            assert next(resumed, [None])[0] == offsets[done]
    print(len(marks))
"""


@pytest.mark.parametrize("size", [None, 4096, 100_000])
@pytest.mark.parametrize(("name", "encoding"), [("a", "utf-8"), ("a.gz", "utf-8"), ("a", "ascii")])
def test_a_state_at_a_random_instant_loses_nothing(tmp_path, name, encoding, size):
    text = numbered_lines(150_000).replace(b"7\n", "é\n".encode())
    path = write(tmp_path / name, gzip.compress(text, 1) if name == "a.gz" else text)
    assert run_python(STOP_AT_RANDOM, path, encoding, json.dumps(size)) == "2"
