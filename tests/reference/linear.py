"""Plain versions of the linear relatives' steps and objectives."""

import numpy as np


def ard_step(Z, loadings, noise, alpha, covariances):
    """One round of variational Bayes for standardised rows, and the bound per row before it.

    `covariances` (p, q, q) are those of each feature's loadings.
    """
    (n, p), q = Z.shape, loadings.shape[1]
    squares = covariances + loadings[:, :, None] * loadings[:, None]
    spread = np.linalg.inv(np.eye(q) + np.tensordot(1 / noise, squares, 1))
    factors = Z / noise @ loadings @ spread
    second, cross = n * spread + factors.T @ factors, Z.T @ factors

    def residuals():
        squares = covariances + loadings[:, :, None] * loadings[:, None]
        return (
            (Z**2).sum(axis=0) - 2 * (loadings * cross).sum(axis=1) + np.tensordot(squares, second)
        )

    fit = -(n * np.log(2 * np.pi * noise) + residuals() / noise).sum() / 2
    of_factors = (np.trace(second) - n * q - n * np.linalg.slogdet(spread)[1]) / 2
    of_loadings = np.einsum("jkk,k->", squares, alpha) - p * q - p * np.log(alpha).sum()
    bound = fit - of_factors - (of_loadings - np.linalg.slogdet(covariances)[1].sum()) / 2

    covariances = np.linalg.inv(second / noise[:, None, None] + np.diag(alpha))
    loadings = np.einsum("jkl,jl->jk", covariances, cross / noise[:, None])
    alpha = p / (np.einsum("jkk->k", covariances) + (loadings**2).sum(axis=0))
    return bound / n, (loadings, residuals() / n, alpha, covariances)


def likelihood_gradient(Z, loadings, noise, mean):
    """Per row, in the loadings and in the noise, for rows that may have holes."""
    covariance, total = loadings @ loadings.T + np.diag(noise), np.zeros((len(noise),) * 2)
    for row in Z - mean:
        seen = np.ix_(*[~np.isnan(row)] * 2)
        precision = np.linalg.inv(covariance[seen])
        solved = precision @ row[~np.isnan(row)]
        total[seen] += np.outer(solved, solved) - precision
    return total @ loadings / len(Z), np.diag(total) / (2 * len(Z))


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
