"""The search among several maxima, and when it is left out."""

import numpy as np
import pytest

import loadstone as ls
from datasets import blanked, real

pytestmark = pytest.mark.filterwarnings("ignore::loadstone.HeywoodWarning")


def best_of_random_starts(X, q):
    shares = np.exp(np.random.default_rng(0).uniform(-4, 0, (30, X.shape[1])))
    return max(
        ls.FactorAnalysis(q, n_init=1, noise_variance_init=share * X.var(axis=0)).fit(X).score(X)
        for share in shares
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("name", "q"), [("breast_cancer", 6), ("breast_cancer", 8), ("digits", 5)])
def test_the_default_ends_as_high_as_thirty_random_starts(name, q):
    X = real(name).to_numpy()
    assert ls.FactorAnalysis(q).fit(X).score(X) > best_of_random_starts(X, q) - 1e-6


def test_a_warm_start_that_is_still_at_its_maximum_looks_for_no_other():
    X = real("breast_cancer").to_numpy()
    model = ls.FactorAnalysis(8, n_init=1, warm_start=True).fit(X)
    before = model.score(X)
    assert before < ls.FactorAnalysis(8).fit(X).score(X) - 0.01
    assert abs(model.set_params(n_init="auto").fit(X).score(X) - before) < 1e-7


def test_a_warm_start_on_other_rows_searches_again():
    X = real("breast_cancer").to_numpy()
    model = ls.FactorAnalysis(8, warm_start=True).fit(np.random.default_rng(0).permuted(X, axis=0))
    assert model.fit(X).score(X) > ls.FactorAnalysis(8).fit(X).score(X) - 1e-6


@pytest.mark.filterwarnings("ignore::loadstone.DataWarning")
def test_thousands_of_scarce_columns_keep_most_of_their_communality():
    rng = np.random.default_rng(0)
    loadings = rng.normal(size=(5, 2000))
    loadings *= np.sqrt(0.6) / np.linalg.norm(loadings, axis=0)
    whole = rng.normal(size=(60, 5)) @ loadings + np.sqrt(0.4) * rng.normal(size=(60, 2000))
    model = ls.FactorAnalysis(5).fit(X := blanked(whole, 0.6))
    assert model.converged_
    assert 0.4 < model.communalities_.mean() < 0.6
    assert np.mean((model.impute(X) - whole)[np.isnan(X)] ** 2) < 0.6
