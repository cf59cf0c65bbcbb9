"""A log that is polled while it grows, at any cut, ends up read as the finished file is."""

import json
import random

import pytest

import mrformats as mr

from . import random_join, write

PIECES = ["E 1", "E", " €", "😀", "\n", "\n", "\r\n", "<END>", "<E", "\t"]


@pytest.mark.filterwarnings("ignore:skipping bad records")
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"errors": "ignore"},
        {"errors": "strict", "on_bad_record": "skip"},
        {"delimiter": "<END>"},
        {"delimiter": "\n\n"},
        {"record_start": "E 1"},
        {"record_start": r"E$"},
        {"record_start": r"E\b"},
        {"record_start": r"E 1\r?\n"},
        {"record_start": "E$", "delimiter": "<END>"},
    ],
    ids=str,
)
def test_each_poll_gives_exactly_what_is_new_or_changed(tmp_path, options):
    rng, options = random.Random(str(options)), {"errors": "replace", **options}
    for _ in range(40):
        log, path = random_join(rng, PIECES, 20).encode(), write(tmp_path / "log", b"")
        state, seen, size = None, {}, 0
        while size < len(log):
            with path.open("ab") as file:
                size += file.write(log[size : size + rng.randint(0, 5)])
            fmt = mr.TextInputFormat(path, growing=True, **options)
            reader, now = iter(fmt), dict(fmt.collect())
            if state:
                reader.load_state_dict(state)
            news = [record for record in now.items() if record not in seen.items()]
            assert list(reader) == news, log[:size]
            state = json.loads(json.dumps(reader.state_dict()))
            # A record that is skipped while it is torn is not withdrawn.
            seen = seen | now if "on_bad_record" in options else now


def test_a_state_that_holds_only_the_last_records_size(tmp_path):
    path = write(tmp_path / "log", b"a\nb")
    reader = iter(mr.TextInputFormat(path, growing=True))
    list(reader)
    state = reader.state_dict()
    state["growth"] = {"head": state["growth"]["head"], "last_size": 1}
    for added, rest in [(b"", []), (b"B\n", [(2, "bB")])]:
        with path.open("ab") as file:
            file.write(added)
        assert mr.TextInputFormat(path, growing=True).remaining([state]).collect() == rest
