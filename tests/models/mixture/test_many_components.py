"""Large mixtures are fitted in floats, and the largest with a shorter search."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import adjusted_rand_score

import loadstone as ls
from datasets import random_mixture


@pytest.mark.parametrize(
    ("count", "rows", "p", "error"),
    [(60, 200, 40, 1e-12), (500, 60, 40, 1e-12), (1000, 100, 100, 1e-6)],
)
def test_clusters_are_found_and_their_likelihood_is_reported(count, rows, p, error):
    X, labels = random_mixture(count, p, 2, spread=2.0).sample(count * rows, 0)
    model = ls.MixtureOfFactorAnalyzers(count, 2).fit(X)
    assert adjusted_rand_score(labels, model.predict(X)) > 0.95
    assert_allclose(model.loglike_[-1] / len(X), model.score(X), rtol=error)


@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_units_beyond_the_range_of_floats_find_the_same_clusters(unit):
    X, labels = random_mixture(60, 40, 2, spread=2.0).sample(12_000, 0)
    model = ls.MixtureOfFactorAnalyzers(60, 2).fit(X * unit)
    assert adjusted_rand_score(labels, model.predict(X * unit)) > 0.95


def test_one_row_of_a_large_model_gets_its_result_among_many():
    model = random_mixture(12, 900, 50)
    X, _ = model.sample(200, 0)
    X[0, :9] = np.nan
    for method in (model.score_samples, model.impute, model.denoise):
        assert_allclose(np.concatenate([method(X[[i]]) for i in range(3)]), method(X)[:3])
