"""Results, as lines on the terminal, JSON, Markdown and a chart."""

import json
import os
import platform
from dataclasses import asdict, dataclass
from pathlib import Path

# A job on an input this small has no ratio to meet. It may take only so much longer than its peer.
SMALL_BYTES, SMALL_SLACK_SECONDS = 1_000_000, 0.010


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
    def is_small(self):
        return self.size is not None and self.size <= SMALL_BYTES

    @property
    def target(self):
        if self.is_small:
            return f"+{_duration(SMALL_SLACK_SECONDS)}"
        return f"{self.at_least:g}x" if self.at_least else ""

    @property
    def passed(self):
        if self.is_small:
            return self.seconds <= self.peer_seconds + SMALL_SLACK_SECONDS
        return self.at_least is None or self.ratio >= self.at_least

    def columns(self):
        return {
            "Job": self.cell,
            "Ours": _duration(self.seconds),
            "MB/s": f"{self.size / self.seconds / 1e6:,.0f}" if self.size else "",
            "Peer": self.peer,
            "Theirs": _duration(self.peer_seconds),
            "Ratio": f"{self.ratio:.2f}x",
            "Target": self.target,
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
    """A line for each job and peer, with a dot for each input, on a log scale."""
    import matplotlib
    from matplotlib.figure import Figure

    lines = {}
    for row in rows:
        if isinstance(row, Race) and row.chart and row.at_least:
            job = row.cell.rpartition("/")[0] if row.cell.count("/") > 1 else row.cell
            lines.setdefault(f"{job}  vs  {row.peer}", []).append(row)
    if not lines:
        return
    figure = Figure(figsize=(9, 1.2 + 0.22 * len(lines)), layout="constrained")
    axes = figure.subplots()
    points = [(race, place) for place, races in enumerate(lines.values()) for race in races]
    for passed, colour, label in [(True, "#3b7dbf", "met"), (False, "#d9822b", "missed")]:
        chosen = [(race.ratio, place) for race, place in points if race.passed == passed]
        if chosen:
            axes.scatter(*zip(*chosen, strict=True), c=colour, s=22, label=label, zorder=3)
    targets = [(race.at_least, place) for race, place in points]
    axes.scatter(*zip(*targets, strict=True), marker="|", c="black", label="target", zorder=4)
    axes.set_yticks(range(len(lines)), lines, fontsize=8)
    axes.set_ylim(len(lines), -1)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_xlabel("The peer's time divided by ours")
    axes.grid(color="#eee")
    axes.axvline(1, color="#999", linewidth=1)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper right", ncols=3, frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(folder / "results.svg", metadata={"Date": None})
