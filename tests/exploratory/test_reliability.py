"""Which items to reverse, the reliability of ordinal items, and communalities."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import ndtr

import loadstone as ls
from datasets import named

HEYWOOD = np.array([[1, 0.8, 0.8], [0.8, 1, 0.5], [0.8, 0.5, 1]])
LONGER = np.array(
    [[1, 0.8, 0.7, 0.6], [0.8, 1, 0.45, 0.3], [0.7, 0.45, 1, 0.35], [0.6, 0.3, 0.35, 1]]
)


def scale(loadings, n=2000):
    normal = np.random.default_rng(0).normal
    trait = normal(size=(n, 1))
    return trait, trait * loadings + np.sqrt(1 - np.square(loadings)) * normal(
        size=(n, len(loadings))
    )


@pytest.mark.parametrize(
    ("loadings", "given", "wanted"),
    [
        ([0.6, 0.6, 0.5, -0.7, -0.7], [], ["v3", "v4"]),
        ([0.6, 0.6, 0.5, -0.7, -0.7], ["v3"], ["v3", "v4"]),
        ([0.6, -0.6, 0.6, -0.6, 0.6, -0.6], [], ["v1", "v3", "v5"]),
        ([-0.9, 0.3, 0.3, 0.3], [], ["v0"]),
        ([0.6, 0.6, 0.6, 0.6], ["v2"], []),
    ],
)
def test_the_advice_on_keying_is_a_list_that_mends_the_scale(loadings, given, wanted):
    X = named(scale(loadings)[1])
    with pytest.warns(ls.DataWarning, match=re.escape(f"reverse={wanted}")):
        before = ls.reliability(X, reverse=given)
    assert ls.reliability(X, reverse=wanted).alpha > before.alpha


def test_the_reliability_of_ordinal_items_is_that_of_the_sum_of_the_answers():
    loadings = np.array([0.8, 0.7, 0.6, 0.7, -0.7])
    trait, latent = scale(loadings, 50_000)
    cuts = np.array([0.8, 1.5])
    X, signs = np.digitize(latent, cuts), np.sign(loadings)
    result = ls.reliability(ls.polychoric(X), reverse=[4])
    plain = ls.reliability(X, reverse=[4])
    assert_allclose(result.alpha, plain.alpha, atol=0.005)
    assert_allclose(result.standardised_alpha, plain.standardised_alpha, atol=0.005)
    expected = sum(ndtr((trait * loadings - cut) / np.sqrt(1 - loadings**2)) for cut in cuts)
    weights = signs / X.std(axis=0)
    assert_allclose(result.omega_total, (expected @ weights).var() / (X @ weights).var(), atol=0.01)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("method", ["ml", "minres", "principal_axis", "mdfa"])
@pytest.mark.parametrize("settings", [{}, {"max_iter": 1}, {"min_uniqueness": 0.05}])
def test_no_communality_is_above_one(method, settings):
    for correlation in HEYWOOD, LONGER:
        model = ls.FactorAnalysis(1, method=method, **settings).fit(ls.Moments(correlation, 200))
        assert model.communalities_.max() <= 1


@pytest.mark.parametrize("correlation", [HEYWOOD, LONGER])
def test_least_squares_is_the_best_model_with_no_communality_above_one(correlation):
    with pytest.warns(ls.HeywoodWarning, match="column 0"):
        model = ls.FactorAnalysis(1, method="minres").fit(ls.Moments(correlation, 200))
    p = len(correlation)
    best = minimize(
        lambda a: np.sum(np.tril(correlation - np.outer(a, a), -1) ** 2),
        np.full(p, 0.5),
        bounds=[(0, 1)] * p,
        tol=1e-14,
    )
    assert model.converged_
    assert_allclose(model.loadings_[:, 0], best.x, atol=1e-5)
    assert_allclose(model.communalities_ + model.uniquenesses_, 1, atol=1e-7)
