"""The native kernel for holes against dense conditioning."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning

import loadstone as ls
from datasets import as_counts, blanked, layouts, random_mixture, simulate
from internals import prior_variances
from models import missing_reference as reference
from models.factor import reference as factor


def one_factor_model(p, q):
    mixture = random_mixture(1, p, q)
    parameters = mixture.components_[0], mixture.noise_variance_[0], mixture.means_[0]
    return ls.FactorAnalysis.from_parameters(*parameters)


def every_kind_of_row(X):
    """From complete to blank, with runs of rows that share a pattern."""
    X = blanked(X, np.linspace(0, 1, len(X))[:, None])
    for first, last in [(20, 27), (len(X) - 30, len(X) - 25)]:
        X[first:last] = np.where(np.isnan(X[first]), np.nan, np.nan_to_num(X[first:last]))
    return X


@pytest.mark.parametrize("q", [1, 2, 4, 5, 9, 13, 17, 30])
def test_the_posterior_equals_the_reference(q):
    model = one_factor_model(2 * q + 7, q)
    X = every_kind_of_row(model.sample(77))
    expected = [reference.condition(factor.of(model), np.inf, row) for row in X]
    for cells in layouts(X).values():
        means, covariances = model.posterior(cells)
        assert_allclose(means, [row[0] for row in expected], atol=1e-10)
        assert_allclose(covariances, [row[1] for row in expected], atol=1e-11)
        assert_array_equal(model.transform(cells), means)
        assert_allclose(
            model.score_samples(cells), reference.log_density(reference.of(model), X), atol=1e-9
        )
    assert_allclose(model.transform(np.float32(X)), means, atol=1e-4)


def test_a_missing_feature_without_noise_costs_no_digits():
    model = ls.FactorAnalysis.from_parameters(
        [[1, 0.8, 0.6, 0.5, 0.4]], [1e-13, 0.4, 0.6, 0.7, 0.8]
    )
    X = model.sample(30)
    X[::2, 0] = np.nan
    expected = reference.log_density(reference.of(model), X)
    assert_allclose(model.score_samples(X)[::2], expected[::2], atol=1e-10)


@pytest.mark.parametrize("degrees", [None, 5])
@pytest.mark.parametrize(("count", "q"), [(1, 2), (3, 0), (4, 3)])
def test_a_mixtures_outputs_equal_the_reference(count, q, degrees):
    model = random_mixture(count, 9, q, degrees=degrees)
    X, expected = every_kind_of_row(model.sample(70)[0]), reference.of(model)
    shares = softmax([reference.log_joint(expected, row) for row in X], axis=1)
    signal, variance = np.transpose([reference.signal(expected, row) for row in X], (1, 0, 2))

    assert_allclose(model.score_samples(X), reference.log_density(expected, X), atol=1e-11)
    assert_allclose(model.predict_proba(X), shares, atol=1e-12)
    assert_allclose(model.denoise(X), signal, atol=1e-11)
    filled, deviations = model.impute(X, return_std=True)
    assert_array_equal(filled[~np.isnan(X)], X[~np.isnan(X)])
    assert_allclose(filled, np.where(np.isnan(X), signal, X), atol=1e-11)
    assert_allclose(deviations, np.where(np.isnan(X), np.sqrt(variance), 0), atol=1e-10)


def assert_em_follows_reference(model, X, weights):
    expected, counts = reference.of(model), as_counts(weights * ~np.isnan(X).all(axis=1))
    model.set_params(warm_start=True, max_iter=1, tol=0)
    for _ in range(2):
        with pytest.warns(ConvergenceWarning):
            model.fit(X, sample_weight=weights)
        is_mixture = isinstance(model, ls.MixtureOfFactorAnalyzers)
        prior = [model.noise, 2 * prior_variances(model)] if is_mixture else []
        expected = reference.em_step(expected, X, counts, *prior)
        for ours, theirs in zip(reference.of(model).components, expected.components, strict=True):
            assert_allclose(ours[0], theirs[0], atol=1e-9)
            assert_allclose(ours[2], theirs[2], rtol=1e-9)
            assert_allclose(factor.covariance(ours), factor.covariance(theirs), atol=1e-9)
        assert_allclose(model.loglike_, [counts @ reference.log_density(expected, X)], rtol=1e-11)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("p", "q"), [(5, 1), (12, 3), (53, 10)])
def test_factor_em_equals_the_reference(p, q, order):
    X = np.array(every_kind_of_row(simulate(150, p, q)), order=order)
    weights = np.random.default_rng(0).integers(0, 4, len(X))
    assert_em_follows_reference(one_factor_model(p, q).set_params(solver="em"), X, weights)


def test_frequent_patterns_are_condensed_without_loss():
    X = simulate(900, 7, 2)
    X[:300, :2] = X[300:500, 3:] = np.nan
    X[800:] = blanked(X[800:], 0.3)
    weights = np.random.default_rng(0).uniform(0, 2, len(X))
    assert_em_follows_reference(one_factor_model(7, 2).set_params(solver="em"), X, weights)


@pytest.mark.parametrize("noise", ["diagonal", "shared", "isotropic"])
@pytest.mark.parametrize("degrees", [None, 5])
@pytest.mark.parametrize("q", [0, 2])
def test_mixture_em_equals_the_reference(noise, degrees, q):
    model = random_mixture(3, 8, q, degrees=degrees).set_params(noise=noise)
    X = every_kind_of_row(model.sample(200)[0])
    X += 1e-3 * np.random.default_rng(1).normal(size=X.shape)  # so that no cells tie
    assert_em_follows_reference(model, X, np.random.default_rng(0).integers(1, 4, len(X)))


def test_moments_are_a_fixed_point_of_the_references_em():
    X = blanked(simulate(400, 7, 3), np.linspace(0, 0.7, 400)[:, None])
    X = X[~np.isnan(X).all(axis=1)]
    moments = ls.Moments.from_data(X)
    mean, covariance = reference.moments_step(moments.mean, moments.covariance, X)
    assert_allclose(mean, moments.mean, atol=1e-4)
    assert_allclose(covariance, moments.covariance, atol=1e-3)
    assert moments.kind == "missing"
    with pytest.raises(ValueError, match="do not add"):
        moments + moments
