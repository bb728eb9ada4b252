"""The default factor analysis of real tables: its time, and whether it finds the best maximum."""

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import decomposition

import loadstone as ls
from jobs.job import single
from jobs.models import factor_likelihood
from measure import Effort, Measurement, measure
from real_tables import TABLES, complete
from results import print_line

FACTORS = 2, 3, 5, 7, 10, 14, 20, 27
MISS = 1e-5  # in log-likelihood per row
SEEDS = 3


def timed(estimator: object, X: np.ndarray, effort: Effort) -> Measurement:
    fit = single("fit", estimator.fit)
    return measure(fit, X, factor_likelihood, effort)["fit"]


def best_of_starts(X: np.ndarray, q: int, starts: int) -> float:
    """Of single climbs from random uniquenesses, which owe nothing to the default's search."""
    rng, moments = np.random.default_rng(0), ls.Moments.from_data(X)
    shares = np.exp(rng.uniform(np.log(0.02), 0, (starts, X.shape[1])))
    models = (
        ls.FactorAnalysis(q, n_init=1, noise_variance_init=share * X.var(axis=0)).fit(moments)
        for share in shares
    )
    return max(model.loglike_[-1] for model in models) / len(X)


def shortfalls(X: np.ndarray, q: int, starts: int) -> np.ndarray:
    """For each seed, how far the default ends below the best of the starts."""
    found = [ls.FactorAnalysis(q, random_state=seed).fit(X).loglike_[-1] for seed in range(SEEDS)]
    return best_of_starts(X, q, starts) - np.array(found) / len(X)


def _from_file(path: Path) -> np.ndarray:
    return complete(pd.read_csv(path))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="further tables, as CSV")
    parser.add_argument("--only", nargs="+", default=[""], help="tables whose names hold these")
    parser.add_argument("--starts", type=int, default=200, help="0 leaves the maxima unjudged")
    arguments = parser.parse_args()
    tables: dict[str, Callable[[], np.ndarray]] = TABLES | {
        path.name.partition(".")[0]: partial(_from_file, path) for path in arguments.files
    }
    warnings.simplefilter("ignore")
    print_line(["table", "size", "q", "ms", "scikit-learn's", "ratio", "gap", "misses", "worst"])
    ratios, misses = [], []
    for name in (name for name in tables if any(word in name for word in arguments.only)):
        try:
            n, p = (X := tables[name]()).shape
        except ModuleNotFoundError as error:
            print_line([name, f"needs {error.name}"])
            continue
        for q in (q for q in FACTORS if (p - q) ** 2 >= p + q and q < p):
            ours = timed(ls.FactorAnalysis(q), X, Effort(0.03))
            theirs = timed(decomposition.FactorAnalysis(q), X, Effort(0.03, tunes_threads=True))
            ratios.append(theirs.seconds / ours.seconds)
            cells = [name, f"{n:,} x {p}", str(q)]
            cells += [f"{1e3 * side.seconds:.3g}" for side in (ours, theirs)]
            cells += [f"{ratios[-1]:.1f}x", f"{ours.quality - theirs.quality:+.2g}"]
            if arguments.starts:
                misses += list((short := shortfalls(X, q, arguments.starts)) > MISS)
                cells += [str((short > MISS).sum()), f"{short.max():+.1g}"]
            print_line(cells)
    if ratios:
        under = [int((np.array(ratios) < bar).sum()) for bar in (2, 1)]
        print(f"\n{len(ratios)} fits: median {np.median(ratios):.1f}x;", end=" ")
        print("{} under 2x, and {} under 1x.".format(*under))
    if misses:
        print(f"{sum(misses)} of {len(misses)} fits, with {SEEDS} seeds each, missed the maximum.")


if __name__ == "__main__":
    main()
