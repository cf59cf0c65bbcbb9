"""Time mrformats beside its peers, and exit with 1 if a target is missed or a result differs."""

import argparse
import gc
import importlib
import re
import shlex
import sys
import tempfile
import traceback
from contextlib import ExitStack
from itertools import groupby
from pathlib import Path

from harness import data, report
from harness.cells import CELLS, Run, Skip

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "tests"))  # real Hadoop and the servers, shared with the tests

from loopback import confine_to_loopback  # noqa: E402


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", metavar="PATTERN", default="", help="regex of cells to run")
    parser.add_argument("--skip", metavar="PATTERN", help="regex of cells to leave out")
    parser.add_argument("--list", action="store_true", help="name the cells, and run none")
    parser.add_argument("--rounds", type=int, default=5, help="timings to take the best of")
    parser.add_argument("--output", type=Path, default=HERE.parent / "target/benchmarks")
    size = parser.add_mutually_exclusive_group()
    size.add_argument("--quick", action="store_true", help="inputs an eighth of the usual size")
    size.add_argument("--large", action="store_true", help="inputs eight times the usual size")
    return parser.parse_args()


def load_suites():
    """Register every cell. A suite that cannot load becomes one failing cell."""
    for path in sorted(HERE.glob("suites/[!_]*.py")):
        try:
            importlib.import_module(f"suites.{path.stem}")
        except Exception as error:

            def fail(run, error=error):
                raise error

            CELLS[f"{path.stem}/"] = fail


def run_cell(name, options, suite_stack, suite_values):
    scale = 1 / 8 if options.quick else 8 if options.large else 1
    gc.collect()
    gc.freeze()  # so that no contestant pays for walking the peers' imports
    with tempfile.TemporaryDirectory(dir=data.ROOT, prefix=".") as tmp:
        run = Run(name, scale, options.rounds, Path(tmp), suite_stack, suite_values)
        try:
            with run.stack:
                CELLS[name](run)
        except Skip as reason:
            run.rows.append(report.NotRun(name, str(reason), passed=True))
        except Exception as error:
            traceback.print_exc()
            run.rows.append(report.NotRun(name, f"{error!r:.300}", passed=False))
    return run.rows


def main():
    options = parse_arguments()
    confine_to_loopback()
    load_suites()
    names = [name for name in CELLS if re.search(options.only, name)]
    names = [name for name in names if not (options.skip and re.search(options.skip, name))]
    if not names:
        sys.exit("no cell matches; --list names them all")
    if options.list:
        print(*names, sep="\n")
        return 0

    data.ROOT.mkdir(parents=True, exist_ok=True)
    command = shlex.join(["python", "benchmarks/run.py", *sys.argv[1:]])
    rows = []
    print(f"{'':51} {'ours':>9} {'peer':>9} {'ratio':>8} target")
    for _, suite in groupby(names, lambda name: name.partition("/")[0]):
        with ExitStack() as suite_stack:
            suite_values = {}
            for name in suite:
                for row in run_cell(name, options, suite_stack, suite_values):
                    print("      " if row.passed else "MISSED", row, flush=True)
                    rows.append(row)
                report.write_tables(options.output, rows, command)
    report.write_chart(options.output, rows)
    missed = sum(not row.passed for row in rows)
    print(f"{missed} of {len(rows)} missed; tables and chart are in {options.output}")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
