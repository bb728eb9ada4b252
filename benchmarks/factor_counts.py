"""How often `FactorAnalysis()` finds the true number of factors, beside BIC and parallel analysis.

    python benchmarks/factor_counts.py [--tables 40] [--seed 0] [FAMILY ...]

Each family draws the shape of each table at random, so another seed gives other shapes too.
"""

import argparse
import warnings
from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

import loadstone as ls

Floats = NDArray[np.float64]
Case = tuple[Floats | ls.Moments, int]  # the data, and their true number of factors

ROWS = (100, 200, 300, 500, 1000, 3000, 10_000, 100_000)


def scales(
    rng: Generator,
    rows: tuple[int, ...] = ROWS,
    factors: tuple[int, int] = (1, 5),
    items: tuple[int, int] = (4, 8),
    loading: tuple[float, float] = (0.5, 0.8),
    correlation: tuple[float, float] = (0, 0.4),
) -> tuple[Floats, int]:
    """Normal columns of unit variance, each with one factor. The pairs are ranges to draw from."""
    n, q = rng.choice(rows), int(rng.integers(*factors, endpoint=True))
    length, shared = rng.integers(*items, endpoint=True), rng.uniform(*correlation)
    traits = (1 - shared) ** 0.5 * rng.normal(size=(n, q)) + shared**0.5 * rng.normal(size=(n, 1))
    loadings = rng.uniform(*loading, q * length)
    noise = np.sqrt(1 - loadings**2) * rng.normal(size=(n, q * length))
    return loadings * traits.repeat(length, axis=1) + noise, q


def dense(rng: Generator) -> tuple[Floats, int]:
    """Every column has every factor, and the factors differ in strength."""
    n, p, q = rng.choice(ROWS[:-1]), rng.integers(15, 100), int(rng.integers(1, 7))
    loadings = rng.normal(size=(q, p)) * np.geomspace(1, rng.uniform(0.2, 1), q)[:, None]
    return rng.normal(size=(n, q)) @ loadings + rng.normal(size=(n, p)) * rng.uniform(0.5, 2, p), q


def answers(rng: Generator, cuts: list[float], spread: float) -> tuple[Floats, int]:
    """Ordinal items, whose thresholds are shifted by up to `spread`."""
    X, q = scales(rng, ROWS[1:], items=(5, 10), loading=(0.55, 0.85))
    shifts = rng.uniform(0.3, 1) * rng.uniform(-spread, spread, X.shape[1])
    return np.digitize(X + shifts, cuts).astype(float), q


def likert(rng: Generator) -> tuple[Floats, int]:
    return answers(rng, [-1.3, -0.5, 0.4, 1.2], 1.2)


def binary(rng: Generator) -> tuple[Floats, int]:
    return answers(rng, [0], 1.6)


def polychoric(X: Floats, q: int) -> Case:
    return ls.polychoric(X), q


def wide(rng: Generator) -> tuple[Floats, int]:
    return scales(rng, (15, 30, 60, 100), (2, 6), (55, 120), (0.3, 0.7))


def student(rng: Generator, X: Floats, q: int) -> Case:
    """Student's t, with one scale for each row or for each cell."""
    freedom = rng.choice([3, 4, 5, 8])
    shape = X.shape if rng.random() < 0.3 else (len(X), 1)
    return X / np.sqrt(rng.chisquare(freedom, shape) / freedom), q


def outliers(rng: Generator) -> Case:
    X, q = scales(rng, ROWS[:-1]) if rng.random() < 0.7 else dense(rng)
    count, size = rng.integers(1, 6), rng.choice([3, 5, 10, 100])
    X[rng.choice(len(X), count)] = size * X.std(axis=0) * rng.normal(size=(count, X.shape[1]))
    return X, q


def no_factors(rng: Generator) -> Case:
    n = rng.choice([10, 30, *ROWS[:-1]])
    return rng.normal(size=(n, rng.choice([5, 10, 20, 50, 150]))), 0


def holes(rng: Generator) -> Case:
    X, q = scales(rng, ROWS[1:-2], factors=(1, 6), items=(4, 6), correlation=(0, 0.5))
    X[rng.random(X.shape) < rng.uniform(0.05, 0.4)] = np.nan
    return X, q


FAMILIES: dict[str, Callable[[Generator], Case]] = {
    "plain": scales,
    "dense": dense,
    "weak": lambda rng: scales(rng, items=(5, 10), loading=(0.25, 0.45), correlation=(0, 0.2)),
    "correlated": lambda rng: scales(rng, factors=(2, 5), correlation=(0.5, 0.8)),
    "short_scales": lambda rng: scales(rng, ROWS[1:-1], (6, 12), (3, 4), (0.5, 0.7)),
    "many_scales": lambda rng: scales(rng, ROWS[3:-2], (15, 30), (4, 6), (0.55, 0.75)),
    "likert": likert,
    "binary": binary,
    "likert_polychoric": lambda rng: polychoric(*likert(rng)),
    "binary_polychoric": lambda rng: polychoric(*binary(rng)),
    "heavy_tails": lambda rng: student(rng, *scales(rng)),
    "outliers": outliers,
    "wide_heavy_tails": lambda rng: student(rng, *wide(rng)),
    "no_factors": no_factors,
    "holes": holes,
    "wide": wide,
}


def draw(family: str, seed: int, index: int) -> Case:
    return FAMILIES[family](np.random.default_rng([seed, index, *family.encode()]))


def by_default(data: Floats | ls.Moments) -> int:
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        model = ls.FactorAnalysis(n_init=1).fit(data)
    return 0 if any("no factor" in str(one.message) for one in seen) else model.n_components_


def by_bic(data: Floats | ls.Moments, most: int) -> int:
    """From a fit of every number of factors up to `most`."""
    if isinstance(data, ls.Moments):
        n, variances, shown = data.n_samples, np.diag(data.covariance), data.n_samples
    else:
        n, variances, shown = len(data), np.nanvar(data, axis=0), np.isfinite(data).sum(axis=0)
        data = data if np.isnan(data).any() or n < len(variances) else ls.Moments.from_data(data)
    p = len(variances)
    values = [np.sum(shown * (np.log(2 * np.pi * variances) + 1))]
    for q in range(1, int(min(most, (2 * p + 1 - np.sqrt(8 * p + 1)) / 2, (n - 1) / 2)) + 1):
        model = ls.FactorAnalysis(q, n_init=1, tol=0.1 / n, max_iter=50).fit(data)
        values.append((p * q - q * (q - 1) / 2) * np.log(n) - 2 * model.loglike_[-1])
    return int(np.argmin(values))


def by_parallel_analysis(data: Floats | ls.Moments) -> int:
    """The better-known form: eigenvalues of correlations, against the 95th percentile of noise."""
    if isinstance(data, ls.Moments) or np.isnan(data).any():
        return int(ls.suggest_n_factors(data).table.n_factors["parallel"])
    n, p = data.shape
    if n > p:
        return by_parallel_analysis(ls.Moments.from_data(data))

    def eigenvalues(X: Floats) -> Floats:
        X = (X - X.mean(axis=0)) / X.std(axis=0)
        return np.linalg.eigvalsh(X @ X.T)[::-1]

    rng = np.random.default_rng(0)
    noise = np.quantile([eigenvalues(rng.normal(size=(n, p))) for _ in range(50)], 0.95, axis=0)
    return int(np.cumprod(eigenvalues(data) > noise).sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=list(FAMILIES))
    parser.add_argument("--tables", type=int, default=40, help="for each family")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| right, in % | default | BIC | parallel analysis |\n|---|---|---|---|")
    shares = []
    for family in arguments.families:
        cases = (draw(family, arguments.seed, index) for index in range(arguments.tables))
        right = [
            np.equal([by_default(data), by_bic(data, q + 2), by_parallel_analysis(data)], q)
            for data, q in cases
        ]
        shares.append(100 * np.mean(right, axis=0))
        print(f"| {family} |", *(f"{share:.0f} |" for share in shares[-1]), flush=True)
    print("| all |", *(f"{share:.0f} |" for share in np.mean(shares, axis=0)))


if __name__ == "__main__":
    main()
