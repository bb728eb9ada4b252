"""Kinds of factor scores, each a linear map of the unrotated factors' posterior mean."""

import numpy as np

from loadstone._common.checks import Floats

KINDS = ("regression", "bartlett", "anderson_rubin", "ten_berge")


def score_map(kind: str, covariance: Floats, rotation: Floats) -> Floats:
    """The matrix that takes a posterior mean to its scores, for each posterior covariance.

    With C that covariance, I - C is the covariance of the means. Directions that a row says nothing
    of score zero.
    """
    to_rotated = np.linalg.inv(rotation)
    if kind == "regression":
        return to_rotated
    explained = np.eye(len(rotation)) - covariance
    if kind == "bartlett":
        return to_rotated @ _power(explained, -1)
    if kind == "anderson_rubin":
        # The weighted sums L' Psi^-1 x are C^-1 times the means.
        sums = rotation.T @ np.linalg.inv(covariance)
        return _polar(sums @ _power(explained, 0.5)) @ _power(explained, -0.5)
    return to_rotated @ _power(explained, -0.5)


def _power(matrix: Floats, power: float) -> Floats:
    values, vectors = np.linalg.eigh(matrix)
    values = np.where(values > 1e-10, np.maximum(values, 1e-10) ** power, 0)
    return vectors * values[..., None, :] @ vectors.mT


def _polar(matrix: Floats) -> Floats:
    left, _, right = np.linalg.svd(matrix)
    return left @ right


def decomposition_scores(
    standardised: Floats, loadings: Floats, uniquenesses: Floats, seed: int
) -> tuple[Floats, Floats]:
    """Uncorrelated common and unique scores of unit variance that best reproduce centred rows."""
    n, p = standardised.shape
    q = loadings.shape[1]
    if n <= p + q:
        raise ValueError(f"{p + q} uncorrelated scores need more rows than that; X has {n}.")
    projected = np.hstack([standardised @ loadings, standardised * np.sqrt(uniquenesses)])
    left, values, right = np.linalg.svd(projected, full_matrices=False)
    # The data fix at most p directions. Any others that are centred and orthogonal to them will do.
    rank = np.count_nonzero(values > 1e-10 * values[0])
    free = np.random.default_rng(seed).standard_normal((n, p + q - rank))
    for _ in range(2):  # the second time removes the first's rounding
        free -= free.mean(axis=0) + left[:, :rank] @ (left[:, :rank].T @ free)
    left[:, rank:] = np.linalg.qr(free)[0]
    scores = np.sqrt(n) * left @ right
    return scores[:, :q], scores[:, q:]
