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
