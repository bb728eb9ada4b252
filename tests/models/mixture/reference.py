"""A mixture of factor analyzers, with full covariances and every row in every component."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import digamma, gammaln, logsumexp, softmax

from internals import ties
from models.factor import reference as factor


class Mixture(NamedTuple):
    weights: np.ndarray
    components: list  # factor models
    degrees: np.ndarray


def of(estimator):
    arrays = estimator.means_, estimator.components_.transpose(0, 2, 1), estimator.noise_variance_
    return Mixture(
        estimator.weights_, list(zip(*arrays, strict=True)), estimator.degrees_of_freedom_
    )


def blur_of(estimator, X):
    """The variance that the fit gave each cell of X."""
    if ties(estimator) is None:
        return np.zeros(X.shape)
    grid, values, extra = ties(estimator)
    return ~np.isnan(X) * (grid + np.sum((X[:, None] == values) * extra, axis=1))


def _added_distance(component, blur):
    return 0 if blur is None else blur @ np.linalg.inv(factor.covariance(component)).diagonal()


def component_log_density(component, degrees, X, blur=None):
    added = _added_distance(component, blur)
    if np.isinf(degrees):
        return factor.log_density(component, X) - added / 2
    p, distance = X.shape[1], factor.distance(component, X) + added
    log_determinant = np.linalg.slogdet(np.pi * degrees * factor.covariance(component))[1]
    constant = gammaln((degrees + p) / 2) - gammaln(degrees / 2) - log_determinant / 2
    return constant - (degrees + p) / 2 * np.log1p(distance / degrees)


def log_joint(model, X, blur=None):
    pairs = zip(model.components, model.degrees, strict=True)
    return np.log(model.weights) + np.column_stack(
        [component_log_density(*pair, X, blur) for pair in pairs]
    )


def log_density(model, X, blur=None):
    return logsumexp(log_joint(model, X, blur), axis=1)


def responsibilities(model, X, blur=None):
    return softmax(log_joint(model, X, blur), axis=1)


def fold(coefficients, second, weight):
    """The mean and loadings that give f a mean of zero and unit covariance again."""
    factor_mean = second[0, 1:] / second[0, 0]
    factor_covariance = (second[1:, 1:] - np.outer(second[0, 1:], factor_mean)) / weight
    slopes = coefficients[:, 1:]
    return coefficients[:, 0] + slopes @ factor_mean, slopes @ np.linalg.cholesky(factor_covariance)


def _regress(component, X, r, u, blur):
    """Regresses the rows on (1, f), on average over noise of the variances `blur`."""
    noise = (r * u) @ blur
    slopes = np.linalg.solve(factor.covariance(component), component[1])
    means, spread = factor.posterior(component, X)
    regressors = np.column_stack([np.ones(len(X)), means])
    second = regressors.T @ ((r * u)[:, None] * regressors)
    second[1:, 1:] += r.sum() * spread + slopes.T * noise @ slopes
    cross = X.T @ ((r * u)[:, None] * regressors)
    cross[:, 1:] += noise[:, None] * slopes
    coefficients = np.linalg.solve(second, cross.T).T
    residual = (r * u) @ X**2 + noise - np.sum(coefficients * cross, axis=1)
    return *fold(coefficients, second, r.sum()), residual, np.full(X.shape[1], r.sum())


def em_step(model, X, weights, noise, pseudo_squares=0.0, fit_degrees=False, blur=None):
    """One step of parameter-expanded EM."""
    count, p = len(model.weights), X.shape[1]
    blur = np.zeros(X.shape) if blur is None else blur
    r = (responsibilities(model, X, blur) * weights[:, None]).T
    u, log_u = np.ones_like(r), np.zeros_like(r)
    heavy = np.isfinite(model.degrees[0])
    for k in range(count if heavy else 0):
        shape = (model.degrees[k] + p) / 2
        component = model.components[k]
        rate = (
            model.degrees[k] + factor.distance(component, X) + _added_distance(component, blur)
        ) / 2
        u[k], log_u[k] = shape / rate, digamma(shape) - np.log(rate)
    fits = [_regress(model.components[k], X, r[k], u[k], blur) for k in range(count)]
    return finish_step(model, fits, r, u, log_u if fit_degrees else None, noise, pseudo_squares)


def finish_step(model, fits, r, u, log_u, noise, pseudo_squares):
    """The noise, the mean scale and, given E[log u], the degrees of freedom."""
    count, p, heavy = len(fits), len(fits[0][0]), np.isfinite(model.degrees[0])
    components, degrees = [], model.degrees.copy()
    for k in range(count):
        pool = list(range(count)) if noise == "shared" else [k]
        squares = pseudo_squares + sum(fits[m][2] for m in pool)
        counts = sum(fits[m][3] for m in pool)
        psi = np.full(p, squares.sum() / counts.sum()) if noise == "isotropic" else squares / counts
        scale = 1.0
        if heavy:
            a, b = (model.degrees[pool] @ values[pool].sum(axis=1) for values in (r, r * u))
            scale = np.roots([np.sum(pseudo_squares / psi), a, -b]).max()
        if log_u is not None:
            excess = r[k] @ (u[k] / scale - log_u[k] + np.log(scale)) / r[k].sum()
            degrees[k] = brentq(lambda v, c=excess: np.log(v / 2) - digamma(v / 2) + 1 - c, 1, 1e3)
        components.append((fits[k][0], fits[k][1] / np.sqrt(scale), psi / scale))
    return Mixture(r.sum(axis=1) / r.sum(), components, degrees)
