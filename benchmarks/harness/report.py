"""Results, as lines on the terminal, JSON, Markdown and a chart."""

import json
import os
import platform
from dataclasses import asdict, dataclass
from pathlib import Path


@dataclass
class Race:
    cell: str
    peer: str
    seconds: float
    peer_seconds: float
    at_least: float | None
    size: int | None
    chart: bool

    @property
    def ratio(self):
        return self.peer_seconds / self.seconds

    @property
    def passed(self):
        return self.at_least is None or self.ratio >= self.at_least

    def columns(self):
        return {
            "Job": self.cell,
            "Ours": _duration(self.seconds),
            "MB/s": f"{self.size / self.seconds / 1e6:,.0f}" if self.size else "",
            "Peer": self.peer,
            "Theirs": _duration(self.peer_seconds),
            "Ratio": f"{self.ratio:.2f}x",
            "Target": f"{self.at_least:g}x" if self.at_least else "",
        }

    def __str__(self):
        return "{Job:44} {Ours:>9} {Theirs:>9} {Ratio:>8} {Target:>5}  {Peer}".format_map(
            self.columns()
        )


@dataclass
class Bound:
    cell: str
    what: str
    value: float
    unit: str
    at_least: float | None
    at_most: float | None

    @property
    def passed(self):
        return (self.at_least is None or self.value >= self.at_least) and (
            self.at_most is None or self.value <= self.at_most
        )

    def columns(self):
        limits = {"at least": self.at_least, "at most": self.at_most}
        return {
            "Job": self.cell,
            "Measure": self.what,
            "Value": f"{self.value:,.2f} {self.unit}",
            "Target": ", ".join(f"{k} {v:g}" for k, v in limits.items() if v is not None),
        }

    def __str__(self):
        return "{Job:44} {Value:>19}  {Measure}  {Target}".format_map(self.columns())


@dataclass
class NotRun:
    cell: str
    reason: str
    passed: bool  # true of a skip, false of an error

    def columns(self):
        return {"Not run": self.cell, "Reason": self.reason}

    def __str__(self):
        return f"{self.cell:44} {'skipped' if self.passed else 'error'}: {self.reason}"


def _duration(seconds):
    if seconds < 1e-3:
        return f"{seconds * 1e6:.1f} µs"
    return f"{seconds * 1e3:.1f} ms" if seconds < 10 else f"{seconds:.1f} s"


def _machine():
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    cpu = next(models, platform.machine())
    return f"{cpu}, {os.cpu_count()} cores, {platform.system()}, Python {platform.python_version()}"


def write_tables(folder, rows, command):
    folder.mkdir(parents=True, exist_ok=True)
    entries = [{**asdict(row), "passed": row.passed} for row in rows]
    results = {"command": command, "machine": _machine(), "rows": entries}
    (folder / "results.json").write_text(json.dumps(results, indent=1) + "\n")

    lines = [f"`{command}` on {results['machine']}."]
    for kind in (Race, Bound, NotRun):
        table = [
            {**row.columns(), "": "" if row.passed else "**missed**"}
            for row in rows
            if isinstance(row, kind)
        ]
        if table:
            cells = [table[0].keys(), ["---"] * len(table[0]), *(row.values() for row in table)]
            lines += ["", *("| " + " | ".join(row) + " |" for row in cells)]
    (folder / "results.md").write_text("\n".join(lines) + "\n", encoding="utf-8")


def write_chart(folder, rows):
    """A bar for each ratio that has a target, on a log scale."""
    from matplotlib.figure import Figure

    races = [row for row in rows if isinstance(row, Race) and row.chart and row.at_least][::-1]
    if not races:
        return
    figure = Figure(figsize=(10, 1.2 + 0.22 * len(races)), layout="constrained")
    axes = figure.subplots()
    places = range(len(races))
    colours = ["#3b7dbf" if race.passed else "#d9822b" for race in races]
    axes.barh(places, [race.ratio - 1 for race in races], left=1, color=colours)
    axes.scatter([race.at_least for race in races], places, marker="|", c="black", label="target")
    for place, race in enumerate(races):
        end = max(race.ratio, race.at_least, 1)
        axes.text(end * 1.04, place, f"{race.ratio:.1f}x", va="center", fontsize=8)
    axes.set_yticks(places, [f"{race.cell}  vs  {race.peer}" for race in races], fontsize=8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_xlim(min(0.9, *(r.ratio for r in races)), 1.5 * max(2, *(r.ratio for r in races)))
    axes.set_ylim(-1, len(races))
    axes.set_xlabel("The peer's time divided by ours")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right")
    figure.savefig(folder / "results.svg", metadata={"Date": None})
