"""Bootstrap intervals for loadings and factor correlations."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from loadstone._arguments import Floats
from loadstone._rotation import Rotation, find_rotation


class Intervals(NamedTuple):
    estimate: Floats
    lower: Floats
    upper: Floats
    standard_error: Floats


@dataclass(frozen=True, eq=False)
class Bootstrap:
    """Percentile intervals for `loadings` (p, q) and `factor_correlation` (q, q)."""

    loadings: Intervals
    factor_correlation: Intervals
    confidence: float
    n_resamples: int
    n_unconverged: int  # of them; they are kept, since dropping them would narrow the intervals


def resample(
    refit: Callable[[Floats], tuple[Floats, bool]],
    weights: Floats,
    estimates: tuple[Floats, Floats],
    rotation: Rotation | None,
    n_resamples: int,
    confidence: float,
    generator: np.random.Generator,
) -> Bootstrap:
    """`refit` takes a count for each row, and gives unrotated loadings and whether it converged."""
    pattern, correlation = estimates
    patterns, correlations = (np.empty((n_resamples, *array.shape)) for array in estimates)
    n, unconverged, equal = round(weights.sum()), 0, (weights == 1).all()
    for i in range(n_resamples):
        counts = (
            np.bincount(generator.integers(n, size=n), minlength=n)
            if equal
            else generator.multinomial(n, weights / weights.sum())
        )
        loadings, converged = refit(counts.astype(float))
        phi: Floats = np.eye(len(correlation))
        if rotation is not None:
            rotated = find_rotation(loadings, rotation, near=pattern)
            loadings, phi = rotated.loadings, rotated.factor_correlation
            converged = converged and rotated.converged
        # Order and signs are arbitrary, so each factor is matched with the estimate's nearest.
        overlap = pattern.T @ loadings
        own, order = linear_sum_assignment(-np.abs(overlap))
        signs = np.where(overlap[own, order] < 0, -1, 1)
        patterns[i], correlations[i] = (
            loadings[:, order] * signs,
            phi[order][:, order] * signs * signs[:, None],
        )
        unconverged += not converged

    def intervals(estimate: Floats, draws: Floats) -> Intervals:
        lower, upper = np.quantile(
            draws, [(1 - confidence) / 2, (1 + confidence) / 2], axis=0, method="weibull"
        )
        return Intervals(estimate, lower, upper, draws.std(axis=0, ddof=1))

    return Bootstrap(
        intervals(pattern, patterns),
        intervals(correlation, correlations),
        confidence,
        n_resamples,
        unconverged,
    )
