"""What is timed, and against whom. The side-by-side report and the pytest suites share it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn import decomposition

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
    return jobs
