"""What is timed, and against whom. The side-by-side report and the pytest suites share it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn import decomposition, mixture

import loadstone as ls
import workloads

# Given the data, does the untimed work and returns the call to time.
Contender = Callable[[np.ndarray], Callable[[], Any]]


@dataclass(frozen=True)
class Job:
    name: str
    data: Callable[[], np.ndarray]
    ours: Contender
    peers: dict[str, Contender]
    # The log-likelihood per row of what the timed call returned.
    likelihood: Callable[[Any, np.ndarray], float] | None = None


def _fit(estimator: Any, X: np.ndarray) -> Callable[[], Any]:
    return partial(estimator.fit, X)


def _apply(estimator: Any, method: str, rows: int | None, X: np.ndarray) -> Callable[[], Any]:
    # The time to score does not depend on how many rows the model has seen.
    return partial(getattr(estimator.fit(X[:5_000]), method), X[:rows])


def _gram(X: np.ndarray) -> Callable[[], Any]:
    return lambda: X.T @ X


def _factor_likelihood(model: Any, X: np.ndarray) -> float:
    # One scorer for all: scikit-learn's own forms a p x p matrix.
    parameters = model.components_, model.noise_variance_, model.mean_
    return ls.FactorAnalysis.from_parameters(*parameters).score(X)


def _fit_all_but(held_out: int, estimator: Any, X: np.ndarray) -> Callable[[], Any]:
    return partial(estimator.fit, X[:-held_out])


def _held_out_likelihood(held_out: int, model: Any, X: np.ndarray) -> float:
    return model.score(X[-held_out:]) if hasattr(model, "score") else np.nan


def _first(make: Callable[..., tuple[np.ndarray, Any]], **settings: Any) -> np.ndarray:
    return make(**settings)[0]


def product_of(gigaflops: float, X: np.ndarray | None = None) -> Callable[[], Any]:
    """A yardstick for jobs that no installable peer can do: NumPy products of this much work."""
    repeats = int(np.ceil(gigaflops / 50))
    size = round((gigaflops * 1e9 / 2 / repeats) ** (1 / 3))
    square = np.random.default_rng(0).random((size, size))
    return lambda: [(square @ square)[0, 0] for _ in range(repeats)]


def mixture_jobs() -> list[Job]:
    fit, likelihood = partial(_fit_all_but, 20_000), partial(_held_out_likelihood, 20_000)
    ours = partial(fit, ls.MixtureOfFactorAnalyzers(16, 8))
    full = {"scikit-learn": partial(fit, mixture.GaussianMixture(16, random_state=0))}
    return [
        Job("clusters fit", partial(_first, workloads.clusters), ours, full, likelihood),
        Job(
            "patches fit",
            workloads.patches,
            partial(fit, ls.MixtureOfFactorAnalyzers(200, 5)),
            {"650 GFLOP": partial(product_of, 650)},
            likelihood,
        ),
    ]


def holes_job() -> Job:
    return Job(
        "holes fit",
        partial(_first, workloads.holes),
        partial(_fit_all_but, 10_000, ls.FactorAnalysis(10)),
        {"55 GFLOP": partial(product_of, 55)},
        partial(_held_out_likelihood, 10_000),
    )


def factor_jobs(name: str, data: Callable[[], np.ndarray], q: int, scoring: bool) -> list[Job]:
    ours, theirs = ls.FactorAnalysis(q), decomposition.FactorAnalysis(q)
    peers: dict[str, Contender] = {"scikit-learn": partial(_fit, theirs)}
    chooses = partial(_fit, ls.FactorAnalysis())
    jobs = [
        Job(f"{name} fit", data, partial(_fit, ours), peers, _factor_likelihood),
        Job(f"{name} fit, choosing q", data, chooses, {"q given": partial(_fit, ours)}),
    ]
    if scoring:
        jobs.append(Job(f"{name} fit, as a product", data, partial(_fit, ours), {"X.T @ X": _gram}))
        jobs += [
            Job(
                f"{name} {method}{', one row' if rows else ''}",
                data,
                partial(_apply, ours, method, rows),
                {"scikit-learn": partial(_apply, theirs, method, rows)},
            )
            for rows in (None, 1)
            for method in ("transform", "score_samples")
        ]
    return jobs


def standard_jobs() -> list[Job]:
    jobs = []
    for name, (n, p, q) in workloads.FACTOR_SHAPES.items():
        jobs += factor_jobs(name, partial(workloads.factor_data, n, p, q), q, name == "tall")
    return [*jobs, *mixture_jobs(), holes_job()]
