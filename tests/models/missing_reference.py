"""Missing cells by dense conditioning, one row at a time. Every model is a `mixture.Mixture`."""

import numpy as np
from scipy.special import softmax

import loadstone as ls
from models.factor import reference as factor
from models.mixture import reference as mixture


def seen_part(component, seen):
    return tuple(array[seen] for array in component)


def log_joint(model, row):
    seen = ~np.isnan(row)
    parts = [seen_part(component, seen) for component in model.components]
    return mixture.log_joint(model._replace(components=parts), row[None, seen])[0]


def log_density(model, X):
    return np.array([np.logaddexp.reduce(log_joint(model, row)) for row in X])


def condition(component, degrees, row):
    """E[f], the Gaussian covariance of f, E[u] and E[1 / u], given the observed cells."""
    seen = ~np.isnan(row)
    part = seen_part(component, seen)
    [mean], covariance = factor.posterior(part, row[None, seen])
    if np.isinf(degrees):
        return mean, covariance, 1, 1
    rate = degrees + factor.distance(part, row[None, seen])[0]
    return mean, covariance, (degrees + seen.sum()) / rate, rate / (degrees + seen.sum() - 2)


def signal(model, row):
    """The mean of the signal in each cell, and the variance that a missing cell has."""
    first = second = 0
    shares = softmax(log_joint(model, row))
    for share, component, degrees in zip(shares, model.components, model.degrees, strict=True):
        mean, loadings, noise = component
        factors, covariance, _, scale = condition(component, degrees, row)
        expected = mean + loadings @ factors
        first += share * expected
        second += share * (
            expected**2 + scale * (np.diag(loadings @ covariance @ loadings.T) + noise)
        )
    return first, second - first**2


def regress(component, degrees, X, r):
    """As in `mixture`, but each feature has its own regression, over the rows that show it."""
    crosses, seconds, scales = [], [], []
    for row, weight in zip(X, r, strict=True):
        factors, covariance, u, _ = condition(component, degrees, row)
        regressors = np.r_[1, factors]
        crosses.append(weight * u * regressors)
        seconds.append(weight * (u * np.outer(regressors, regressors) + np.pad(covariance, (1, 0))))
        scales.append(weight * u)
    crosses, seconds, scales = np.array(crosses), np.array(seconds), np.array(scales)

    coefficients, residual = [], []
    for column in X.T:
        seen = ~np.isnan(column)
        cross = column[seen] @ crosses[seen]
        coefficients.append(np.linalg.solve(seconds[seen].sum(axis=0), cross))
        residual.append(scales[seen] @ column[seen] ** 2 - coefficients[-1] @ cross)
    mean, loadings = mixture.fold(np.array(coefficients), seconds.sum(axis=0), r.sum())
    return mean, loadings, np.array(residual), r @ ~np.isnan(X)


def em_step(model, X, weights, noise="diagonal", pseudo_squares=0.0):
    """One step of parameter-expanded EM. Blank rows must have no weight."""
    r = (softmax([log_joint(model, row) for row in X], axis=1) * weights[:, None]).T
    pairs = list(zip(model.components, model.degrees, strict=True))
    u = np.array([[condition(*pair, row)[2] for row in X] for pair in pairs])
    fits = [regress(*pair, X, shares) for pair, shares in zip(pairs, r, strict=True)]
    return mixture.finish_step(model, fits, r, u, None, noise, pseudo_squares)


def moments_step(mean, covariance, X):
    """One step of EM for an unrestricted Gaussian."""
    rows, spread = X.copy(), np.zeros_like(covariance)
    for row in rows:
        gone = np.isnan(row)
        slopes = np.linalg.solve(covariance[~gone][:, ~gone], covariance[~gone][:, gone])
        row[gone] = mean[gone] + (row - mean)[~gone] @ slopes
        spread[np.ix_(gone, gone)] += (
            covariance[gone][:, gone] - covariance[gone][:, ~gone] @ slopes
        )
    return rows.mean(axis=0), np.cov(rows.T, ddof=0) + spread / len(X)


def of(estimator):
    if isinstance(estimator, ls.MixtureOfFactorAnalyzers | ls.GaussianMixture):
        return mixture.of(estimator)
    return mixture.Mixture(np.ones(1), [factor.of(estimator)], np.full(1, np.inf))
