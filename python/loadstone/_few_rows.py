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
    n, p = sample.moments[0], np.count_nonzero(sample.scale)
    options = {"tol": 1e-6, "max_iter": 100, "horizon": np.inf, "seed": 0}
    left = float(p)
    for k, value in enumerate(sample.principal_axes(most, options)["axes"][0]):
        if value <= left / (p - k) * (1 + np.sqrt((p - k) / max(n - 1 - k, 1))) ** 2:
            return k
        left -= value
    return most
