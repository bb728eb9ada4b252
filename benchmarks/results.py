"""What was measured, as tables and a chart."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from matplotlib.figure import Figure

from jobs import Job
from measure import Measurement

HEADER = [
    "call",
    "input",
    "loadstone",
    "against",
    "its time",
    "ratio",
    "quality",
    "gap",
    "MB",
    "its MB",
]


@dataclass(frozen=True)
class Row:
    job: Job
    call: str
    ours: Measurement
    kind: Literal["peer", "yardstick", "limit", "alone"] = "alone"
    against: str = ""
    theirs: Measurement = Measurement(np.nan)  # noqa: RUF009

    @property
    def ratio(self) -> float:
        return self.theirs.seconds / self.ours.seconds

    def cells(self) -> list[str]:
        ours, theirs, stopped = self.ours, self.theirs, "" if self.theirs.finished else ">"
        figures = [
            stopped + _duration(theirs.seconds),
            stopped + _ratio(self.ratio),
            f"{ours.quality:.6g}",
            f"{ours.quality - theirs.quality:+.2g}",
            *(f"{side.peak_bytes / 1e6:,.0f}" for side in (ours, theirs)),
        ]
        named = [
            f"{self.job.subject} {self.call}",
            self.job.input,
            ">" * (not ours.finished) + _duration(ours.seconds),
        ]
        return [*named, self.against, *("" if "nan" in text else text for text in figures)]


def _duration(seconds: float) -> str:
    factor, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "us")
    return f"{seconds * factor:.3g} {unit}"


def _ratio(ratio: float) -> str:
    return f"{ratio:.0f}x" if ratio >= 20 else f"{ratio:.1f}x" if ratio >= 1 else f"{ratio:.2g}x"


def print_line(cells: list[str]) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def print_header(title: str) -> None:
    print(f"\n{title}\n")
    print_line(HEADER)
    print_line(["---"] * len(HEADER))


def worst(rows: list[Row], count: int) -> list[Row]:
    """Of the calls that have a peer, each on its worst input."""
    found: dict[tuple[str, str], Row] = {}
    for row in sorted((row for row in rows if row.kind == "peer"), key=lambda row: row.ratio):
        found.setdefault((row.job.subject, row.call), row)
    return list(found.values())[:count]


def draw(rows: list[Row], path: Path) -> None:
    figure = Figure(figsize=(10, 1.2 + 0.3 * len(rows)), layout="constrained")
    ax = figure.subplots()
    labels = [f"{row.job.subject} {row.call}, {row.job.input} ({row.against})" for row in rows]
    bars = ax.barh(labels, [row.ratio - 1 for row in rows], left=1, color="#2b6f9e")
    ax.bar_label(bars, [row.cells()[HEADER.index("ratio")] for row in rows], padding=3)
    ax.set(xscale="log", xlabel="the other's time divided by loadstone's")
    ratios = [1, *(row.ratio for row in rows)]
    ax.set_xlim(min(ratios) / 3, 3 * max(ratios))
    ax.axvline(1, color="black", linewidth=0.8)
    ax.invert_yaxis()
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)
