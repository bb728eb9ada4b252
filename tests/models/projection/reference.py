"""Plain versions of the projections' objectives."""

import numpy as np


def best_scores(X, patterns):
    """The U with columns of at most unit length that brings U V nearest to X."""
    scores = np.zeros((len(X), len(patterns)))
    for _ in range(300):
        for k, pattern in enumerate(patterns):
            scores[:, k] += (X - scores @ patterns) @ pattern / (pattern @ pattern)
            scores[:, k] /= max(np.linalg.norm(scores[:, k]), 1)
    return scores


def amari_distance(unmixing, mixing):
    shares = (unmixing @ mixing) ** 2
    excess = sum((shares.sum(axis) / shares.max(axis) - 1).sum() for axis in (0, 1))
    return excess / (2 * len(shares))
