"""A mixture's partial_fit."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import loadstone as ls
from datasets import blanked, random_mixture


def streamed(model, X, first, size):
    model.partial_fit(X[:first])
    for start in range(first, len(X), size):
        model.partial_fit(X[start : start + size])
    return model


@pytest.mark.parametrize(
    ("settings", "holes", "size"),
    [
        ({}, 0, 500),
        ({}, 0, 7),
        ({}, 0.3, 500),
        ({"noise": "shared"}, 0, 500),
        ({"noise": "isotropic"}, 0, 500),
        ({"degrees_of_freedom": "fit"}, 0, 500),
    ],
)
def test_mini_batches_close_most_of_the_gap_to_a_whole_fit(settings, holes, size):
    truth = random_mixture(4, 12, 2, degrees=5 if "degrees_of_freedom" in settings else None)
    X, new = blanked(truth.sample(12_000)[0], holes), truth.sample(20_000, 1)[0]
    model = ls.MixtureOfFactorAnalyzers(4, 2, **settings)
    first, whole = (model.fit(rows).score(new) for rows in (X[:600], X))
    online = streamed(ls.MixtureOfFactorAnalyzers(4, 2, **settings), X, 600, size)
    assert whole - online.score(new) < 0.1 * (whole - first)
    assert "12,000 rows" in str(online.summary())


def test_the_rows_of_a_fit_are_a_fixed_point():
    X = random_mixture(3, 6, 1, spread=2).sample(2000)[0]
    model = ls.MixtureOfFactorAnalyzers(3, noise_prior=0, tol=1e-12).fit(X)
    before = model.score_samples(X)
    assert_allclose(model.partial_fit(X).score_samples(X), before, atol=1e-4)


def test_a_column_may_start_to_vary():
    X = random_mixture(2, 6, 1, spread=3).sample(6000)[0]
    X[:300, 0] = 1.5
    with pytest.warns(ls.DataWarning, match="constant"):
        model = streamed(ls.MixtureOfFactorAnalyzers(2), X, 300, 100)
    assert model.score(X[300:]) > ls.MixtureOfFactorAnalyzers(2).fit(X).score(X[300:]) - 0.05


def test_a_blank_or_bad_batch_changes_nothing():
    X = random_mixture(2, 6, 1, spread=3).sample(300)[0]
    model = ls.MixtureOfFactorAnalyzers(2).partial_fit(X)
    before = pickle.dumps(model)
    model.partial_fit(X * np.nan)
    with pytest.raises(ValueError, match="infinity"):
        model.partial_fit(X + np.inf)
    assert pickle.dumps(model) == before
    with pytest.raises(ValueError, match="keeps the model's noise"):
        model.set_params(noise="shared").partial_fit(X)
    with pytest.raises(ValueError, match="not fitted to rows"):
        random_mixture(2, 6, 1).partial_fit(X)
