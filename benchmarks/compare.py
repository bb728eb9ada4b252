"""Times loadstone beside its peers on this machine, prints the table and draws its chart."""

import argparse
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from joblib import cpu_count
from matplotlib.figure import Figure

import loadstone as ls
from jobs import Job, factor_jobs, standard_jobs
from measure import Measurement, measure

COLUMNS = ["job", "loadstone", "against", "its time", "ratio", "likelihood", "gap", "MB", "its MB"]
WIDTHS = [30, 11, 14, 11, 7, 10, 9, 5, 6]


@dataclass(frozen=True)
class Row:
    job: str
    peer: str
    ours: Measurement
    theirs: Measurement

    @property
    def ratio(self) -> float:
        return self.theirs.seconds / self.ours.seconds

    def cells(self) -> list[str]:
        gap = self.ours.likelihood - self.theirs.likelihood
        memory = [f"{side.peak_bytes / 1e6:,.0f}" for side in (self.ours, self.theirs)]
        times = [_duration(side.seconds) for side in (self.ours, self.theirs)]
        quality = [
            "" if "nan" in text else text for text in (f"{self.ours.likelihood:.2f}", f"{gap:+.2g}")
        ]
        return [self.job, times[0], self.peer, times[1], _ratio(self.ratio), *quality, *memory]


def _duration(seconds: float) -> str:
    factor, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "us")
    return f"{seconds * factor:.3g} {unit}"


def _ratio(ratio: float) -> str:
    return f"{ratio:.0f}x" if ratio >= 100 else f"{ratio:.1f}x" if ratio >= 1 else f"{ratio:.2f}x"


def _print_line(cells: list[str]) -> None:
    padded = (cell.ljust(width) for cell, width in zip(cells, WIDTHS, strict=True))
    print("| " + " | ".join(padded) + " |", flush=True)


def run(jobs: list[Job]) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        path, saved = Path(folder) / "data.npy", None
        for job in jobs:
            if job.data is not saved:
                np.save(path, job.data())
                saved = job.data
            ours = measure(job.ours, path, job.likelihood)
            for name, peer in job.peers.items():
                yield Row(job.name, name, ours, measure(peer, path, job.likelihood))


def report(jobs: list[Job]) -> list[Row]:
    print(f"loadstone {ls.__version__} ({ls.instruction_set}), {cpu_count()} cores\n")
    _print_line(COLUMNS)
    _print_line(["-" * width for width in WIDTHS])
    rows = []
    for row in run(jobs):
        _print_line(row.cells())
        rows.append(row)
    return rows


def draw(rows: list[Row], path: Path) -> None:
    figure = Figure(figsize=(8, 1.2 + 0.3 * len(rows)), layout="constrained")
    ax = figure.subplots()
    labels = [f"{row.job} ({row.peer})" for row in rows]
    bars = ax.barh(labels, [row.ratio - 1 for row in rows], left=1, color="#2b6f9e")
    ax.bar_label(bars, [_ratio(row.ratio) for row in rows], padding=3)
    ax.set(xscale="log", xlabel="the peer's time divided by loadstone's")
    ratios = [row.ratio for row in rows]
    ax.set_xlim(min(1, min(ratios) / 3), 3 * max(1, *ratios))
    ax.axvline(1, color="black", linewidth=0.8)
    ax.invert_yaxis()
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def _own_jobs(path: Path, factors: int | None) -> list[Job]:
    X = np.load(path, mmap_mode="r")
    q = ls.FactorAnalysis(factors or "auto").fit(X).n_components_
    print(f"{path.name}: {X.shape[0]:,} x {X.shape[1]:,}, {q} factors")
    # scikit-learn's score_samples forms and inverts a p x p matrix.
    return factor_jobs(path.stem, partial(np.load, path), q, scoring=X.shape[1] <= 2_000)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, help="your own n x p array, as a .npy file")
    parser.add_argument("--factors", type=int, help="for your data; chosen by BIC if not given")
    parser.add_argument("--only", nargs="+", default=[""], help="jobs whose names hold these words")
    parser.add_argument("--chart", type=Path, default=Path("comparison.png"))
    arguments = parser.parse_args()
    try:
        jobs = _own_jobs(arguments.data, arguments.factors) if arguments.data else standard_jobs()
    except (OSError, EOFError, TypeError, ValueError) as error:
        parser.error(f"{arguments.data}: {error}")
    chosen = [job for job in jobs if any(word in job.name for word in arguments.only)]
    if not chosen:
        parser.error(f"no job matches; the jobs are {[job.name for job in jobs]}")
    if not arguments.chart.parent.is_dir():
        parser.error(f"the folder of {arguments.chart} does not exist")

    draw(report(chosen), arguments.chart)
    print(
        "\nEach side has its best thread count. The gap is loadstone's log-likelihood per row less "
        f"the peer's.\nMB is peak memory beyond the input. The chart is in {arguments.chart}."
    )


if __name__ == "__main__":
    main()
