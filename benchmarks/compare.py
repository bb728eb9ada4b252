"""Times every public call beside its peers or this machine's limit, and lists the worst ratios."""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from joblib import cpu_count

import loadstone as ls
from jobs import Job, all_jobs
from jobs.headline import factor_jobs
from measure import Effort, Measurement, hardware, measure
from results import Row, draw, print_header, print_line, worst

PATIENCE = 40  # seconds, for a call of our own


def run(job: Job, alone: bool) -> Iterator[Row]:
    data, repeating = job.data(), 1.0 if job.group == "headline" else 0.04
    ours = measure(
        job.ours, data, job.quality, Effort(repeating, np.inf if job.thorough else PATIENCE)
    )
    if not ours:
        raise RuntimeError(f"{job.name} failed.")
    slowest = max(timing.seconds for timing in ours.values())
    # A peer is stopped once it is plainly the slower.
    patience = np.inf if job.thorough else 2 * slowest + 3
    alone = alone or not all(timing.finished for timing in ours.values())
    others = {
        name: measure(contender, data, job.quality, Effort(repeating, patience, name != "R"))
        for name, contender in ({} if alone else job.peers | job.yardsticks).items()
    }
    for call, timing in ours.items():
        found = {name: calls[call] for name, calls in others.items() if call in calls}
        if rivals := found.keys() & job.peers.keys():
            fastest = min(rivals, key=lambda name: found[name].seconds)
            yield Row(job, call, timing, "peer", fastest, found[fastest])
        for name in found.keys() & job.yardsticks.keys():
            yield Row(job, call, timing, "yardstick", name, found[name])
        if not found and (work := job.work(call, data)):
            limit = Measurement(hardware().seconds(*work, timing.result_bytes))
            yield Row(job, call, timing, "limit", "one pass", limit)
        elif not found:
            yield Row(job, call, timing)


def _own_jobs(path: Path, factors: int | None) -> list[Job]:
    X = np.load(path, mmap_mode="r")
    q = ls.FactorAnalysis(factors or "auto").fit(X).n_components_
    print(f"{path.name}: {X.shape[0]:,} x {X.shape[1]:,}, {q} factors")
    # scikit-learn's score_samples forms and inverts a p x p matrix.
    return list(factor_jobs(path.stem, partial(np.load, path), q, scoring=X.shape[1] <= 2_000))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, help="your own n x p array, as a .npy file")
    parser.add_argument("--factors", type=int, help="for your data; counted if not given")
    parser.add_argument(
        "--only", nargs="+", default=[""], help='jobs whose names hold, say, tall or "fits PCA"'
    )
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    parser.add_argument("--chart", type=Path, default=Path("comparison.png"))
    arguments = parser.parse_args()
    try:
        jobs = _own_jobs(arguments.data, arguments.factors) if arguments.data else all_jobs()
    except (OSError, EOFError, TypeError, ValueError) as error:
        parser.error(f"{arguments.data}: {error}")
    chosen = [
        job
        for job in jobs
        if any(all(word in job.name for word in words.split()) for words in arguments.only)
    ]
    if not chosen:
        parser.error(f"no job matches; the groups are {sorted({job.group for job in jobs})}")
    if not arguments.chart.parent.is_dir():
        parser.error(f"the folder of {arguments.chart} does not exist")

    rows = []
    print_header(f"loadstone {ls.__version__} ({ls.instruction_set}) on {cpu_count()} cores")
    for job in chosen:
        try:
            for row in run(job, arguments.alone):
                print_line(row.cells())
                rows.append(row)
        except ModuleNotFoundError as error:
            print_line([job.subject, job.input, f"needs {error.name}"])
    print_header("The worst ratios to a peer")
    for row in worst(rows, 10):
        print_line(row.cells())
    if any(row.kind == "limit" for row in rows):
        print(f"\nOne pass is at {hardware()}.")
    headline = [row for row in rows if row.job.group == "headline" and row.against]
    draw(headline or worst(rows, 30), arguments.chart)
    print(
        "\nEach peer has its best thread count; > marks one that was stopped. The gap is "
        "loadstone's quality less\nthe peer's. MB is peak memory beyond the input. The chart is in "
        f"{arguments.chart}."
    )


if __name__ == "__main__":
    main()
