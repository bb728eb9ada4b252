"""Wilks' tests that the canonical correlations from the k-th on are zero.

With a and b columns left in the two views and e error degrees of freedom, lambda is the product of
a independent Beta((e - i) / 2, b / 2) numbers, for i from 0. Rao's F stands for that law: exactly
if a or b is at most 2, and closely if e is large. Otherwise it rejects too often, so the p-value
comes from the product's own cumulants, by the saddlepoint formula of Lugannani and Rice.
"""

import numpy as np
from scipy.optimize import brentq
from scipy.special import digamma, fdtrc, gammaln, ndtr, zeta

from loadstone._common.checks import Floats

# Rao's F serves from this many spare rows for each column; its size is then within 1% of the level.
_SPARE_ROWS = 4


def wilks_tests(correlations: Floats, n: float, p: int, t: int) -> Floats:
    """A row for each k, of lambda, F, its two degrees of freedom, and the p-value."""
    statistics = -np.cumsum(np.log(np.maximum(1 - correlations[::-1] ** 2, 1e-16)))[::-1]
    a, b = (size - np.arange(len(statistics)) for size in sorted([p, t]))
    power = np.sqrt(
        np.divide(a * a * b * b - 4.0, a * a + b * b - 5, out=np.ones(len(a)), where=a * b > 2)
    )
    df1, df2 = a * b, (n - 1.5 - (p + t) / 2) * power - a * b / 2 + 1
    ratio = np.expm1(statistics / power) * df2 / df1
    pvalues, error = fdtrc(df1, df2, ratio), n - 1 - max(p, t)
    for k in np.flatnonzero((a > 2) & (error - a < _SPARE_ROWS * (a + b))):
        pvalues[k] = _tail((error - np.arange(a[k])) / 2, b[k] / 2, statistics[k])
    return np.column_stack([np.exp(-statistics), ratio, df1, df2, pvalues])


def _tail(shapes: Floats, other: float, statistic: float) -> float:
    """The chance that -log of a product of Beta(shape, other) numbers exceeds the statistic."""

    def slope(s: float) -> float:
        return float(np.sum(digamma(shapes + other - s) - digamma(shapes - s)))

    def curvature(s: float) -> float:
        return float(np.sum(zeta(2, shapes - s) - zeta(2, shapes + other - s)))

    lowest, highest = -1e4 * (shapes[0] + other), shapes[-1] * (1 - 1e-12)
    if statistic <= slope(lowest):
        return 1.0
    s = brentq(lambda s: slope(s) - statistic, lowest, highest)
    # The formula is 0 / 0 at the mean, so it is taken a little to one side.
    if abs(s) < (step := 0.01 / np.sqrt(curvature(0))):
        statistic = slope(s := np.copysign(step, s))
    gains = gammaln(shapes - s) - gammaln(shapes)
    cumulant = np.sum(gains - (gammaln(shapes + other - s) - gammaln(shapes + other)))
    w, u = np.copysign(np.sqrt(2 * (s * statistic - cumulant)), s), s * np.sqrt(curvature(s))
    tail = ndtr(-w) + np.exp(-w * w / 2) / np.sqrt(2 * np.pi) * (1 / u - 1 / w)
    return float(np.clip(tail, 0, 1))
