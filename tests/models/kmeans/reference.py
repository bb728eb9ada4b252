"""k-means in plain NumPy. A missing cell adds nothing to a distance or to a mean."""

import numpy as np


def squared_distances(X, centers):
    return np.nansum((X[:, None] - centers) ** 2, axis=2)


def inertia(X, centers, weights=1):
    return (weights * squared_distances(X, centers).min(axis=1)).sum()


def lloyd(X, centers, weights, steps):
    for _ in range(steps):
        labels = squared_distances(X, centers).argmin(axis=1)
        members = weights * (labels == np.arange(len(centers))[:, None])
        centers = members @ np.nan_to_num(X) / (members @ ~np.isnan(X))
    return centers
