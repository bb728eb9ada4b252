"""A check on the number of factors, where rows are too few for BIC.

Each factor takes one of the n - 1 dimensions that the rows span. With so few, that alone gains more
likelihood than BIC charges, and noise gets factors. Here each must also stand out: the correlations
of p columns of noise in d dimensions have eigenvalues up to about (1 + sqrt(p / d))^2.
"""

from typing import Any

import numpy as np

from loadstone._native import core

ENOUGH_ROWS = 20


def count_above_noise(native: Any, most: int) -> int:
    """Of the `most` leading factors of these rows or moments. With missing cells, all of them."""
    sample = core.Sample(native, "each", most, None)
    if sample.has_holes:
        return most
    n = sample.moments[0]
    options = {"tol": 1e-6, "max_iter": 100, "horizon": np.inf, "seed": 0}
    values, vectors = sample.principal_axes(most, options)["axes"]
    left = 1.0 * (sample.scale > 0)
    for k, value in enumerate(values):
        # Columns whose remaining variances are unequal are worth fewer equal ones.
        p = left.sum() ** 2 / max(left @ left, 1e-300)
        if value * p <= left.sum() * (1 + np.sqrt(p / max(n - 1 - k, 1))) ** 2:
            return k
        left -= value * vectors[:, k] ** 2
    return most
