"""A function gives on workers what it gives in a loop, and fails and logs as it does there."""

import importlib
import logging
import sys

import pytest

import mrformats as mr
from reading import run_python

pytestmark = pytest.mark.timeout(180)

LIBRARY = """
LIMIT, WORDS, _loaded = 0, {"a": [0]}, False
class Config:
    EXTRA = 0
def _load():
    global _loaded, _model
    if not _loaded:
        _loaded, _model = True, int
    return _model
def total(line):
    return _load()(line) + LIMIT + WORDS["a"][0] + Config.EXTRA
"""


@pytest.fixture
def lines(tmp_path):
    (tmp_path / "in").write_text("1\n2\n")
    return mr.TextInputFormat(tmp_path / "in", max_split_size=1).values()


def test_workers_get_a_modules_current_settings(lines, tmp_path, monkeypatch):
    (tmp_path / "with_settings.py").write_text(LIBRARY)
    monkeypatch.syspath_prepend(tmp_path)
    library = importlib.import_module("with_settings")

    def importing(line):
        import with_settings

        return with_settings.LIMIT

    for n in (1, 2, 0):
        library.LIMIT, library.WORDS["a"][0], library.Config.EXTRA = 10 * n, 100 * n, 1000 * n
        for function in (importing, lambda _: library.LIMIT, library.total):
            assert lines.map(function).collect(workers=2) == list(lines.map(function))
    del sys.modules["with_settings"]


@pytest.mark.parametrize("name", ["spark", "dask_client"])
def test_engines_get_them_too(request, lines, name, monkeypatch):
    monkeypatch.setattr(settings := importlib.import_module("custom_formats"), "LIMIT", 7, False)
    records = lines.map(lambda _: settings.LIMIT)
    assert records.collect(engine=request.getfixturevalue(name)) == [7, 7]


SCRIPT = """
import dataclasses, functools
@dataclasses.dataclass(slots=True, frozen={frozen})
class Row:
    n: int
@functools.cache
def factorial(n):
    return n * factorial(n - 1) if n else 1
rows = mr.TextInputFormat({path!r}, max_split_size=1).values().map(lambda n: Row(factorial(int(n))))
options = {options}
assert rows.collect(**options) == [Row(1), Row(2)]
grouped = rows.map(lambda row: (0, row)).group_by_key()
assert grouped.collect(**options) == [(0, [Row(1), Row(2)])]
"""


@pytest.mark.parametrize("frozen", [False, True])
def test_a_scripts_slots_and_cached_functions(lines, tmp_path, frozen):
    run_python(SCRIPT.format(path=str(tmp_path / "in"), frozen=frozen, options="dict(workers=2)"))


def test_a_scripts_classes_on_dask(lines, tmp_path, dask_client):
    client = f"__import__('distributed').Client({dask_client.scheduler.address!r})"
    options = f"dict(engine={client})"
    run_python(SCRIPT.format(path=str(tmp_path / "in"), frozen=False, options=options))


@pytest.mark.parametrize("base", [Exception, OSError])
def test_an_error_keeps_its_type_whatever_its_arguments(lines, base):
    class RowError(base):
        def __init__(self, line, why):
            super().__init__(2, f"{why}!")
            self.why = why

    def fail(line):
        raise RowError(line, why="odd")

    with pytest.raises(RowError) as caught:
        lines.map(fail).count(workers=2)
    assert (caught.value.why, str(caught.value)) == ("odd", str(RowError("", "odd")))


@pytest.mark.parametrize("workers", [1, 2])
def test_an_exit_is_an_error(lines, workers):
    with pytest.raises(RuntimeError, match=r"sys.exit\(0\)"):
        lines.map(lambda _: sys.exit(0)).count(workers=workers)


def test_log_records_reach_the_drivers_handlers(lines, caplog):
    def work(line):
        logging.getLogger("job").info("saw %s", line, extra={"odd": (it for it in line)})
        logging.getLogger("job").debug("too fine")

    with caplog.at_level(logging.INFO, "job"):
        lines.map(work).count(workers=2)
    assert sorted(caplog.record_tuples) == [("job", logging.INFO, f"saw {n}") for n in (1, 2)]
