"""Factor analysis with the full p x p covariance. A model is (mean, loadings (p, q), noise)."""

import numpy as np


def covariance(model):
    _, loadings, noise = model
    return loadings @ loadings.T + np.diag(noise)


def distance(model, X):
    centred = X - model[0]
    return np.sum(centred * np.linalg.solve(covariance(model), centred.T).T, axis=1)


def log_density(model, X):
    return -0.5 * (np.linalg.slogdet(2 * np.pi * covariance(model))[1] + distance(model, X))


def posterior(model, X):
    """The means of the factors, and their covariance, by conditioning the joint Gaussian."""
    mean, loadings, _ = model
    regression = np.linalg.solve(covariance(model), loadings)
    return (X - mean) @ regression, np.eye(loadings.shape[1]) - loadings.T @ regression


def em_step(model, X, weights):
    shares = weights / weights.sum()
    mean = shares @ X
    means, spread = posterior((mean, *model[1:]), X)
    cross = (X - mean).T @ (shares[:, None] * means)
    second = spread + means.T @ (shares[:, None] * means)
    loadings = np.linalg.solve(second, cross.T).T
    return mean, loadings, shares @ (X - mean) ** 2 - np.sum(loadings * cross, axis=1)


def of(estimator):
    return estimator.mean_, estimator.components_.T, estimator.noise_variance_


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
