"""A column with few observed cells for its factors is shrunk, and no other is."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime

import loadstone as ls
from datasets import blanked
from models import missing_reference as reference

pytestmark = pytest.mark.filterwarnings("ignore:X has too few observed cells")


def market(cells, q=10, p=100, n=250):
    """Rows to fit, whose first ten columns have this many cells, and new rows. The noise is 1."""
    normal = np.random.default_rng(0).normal
    X = normal(size=(n + 2000, q)) @ normal(size=(q, p)) / np.sqrt(q) + normal(size=(n + 2000, p))
    X[cells:n, :10] = np.nan
    return X[:n], X[n:]


@pytest.mark.parametrize("cells", [8, 11, 15, 25, 40])
def test_intervals_for_a_scarce_column_cover_new_rows(cells):
    X, new = market(cells)
    model = ls.FactorAnalysis(10).fit(X)
    means, deviations = model.impute(np.where(np.arange(100) < 10, np.nan, new), return_std=True)
    assert model.converged_
    assert model.noise_variance_[:10].min() > 0.25
    assert 0.87 < np.mean((np.abs(means - new) < 1.96 * deviations)[:, :10]) < 0.98
    assert_allclose(model.loglike_[-1], model.score(X) * len(X))


@pytest.mark.parametrize("cells", [2, 3, 5])
def test_a_few_cells_are_not_fitted_exactly(cells):
    X, _ = market(cells)
    model = ls.FactorAnalysis(10).fit(X)
    assert model.converged_
    assert model.uniquenesses_[:10].min() > 0.4


def test_every_source_solver_and_unit_gives_the_same_shrunk_model():
    X, _ = market(7, q=2, p=20)
    expected, units = ls.FactorAnalysis(2).fit(X), np.geomspace(1e-6, 1e6, 20)
    twice = ls.FactorAnalysis(2).fit(np.r_[X, X]).noise_variance_
    for noise in (
        ls.FactorAnalysis(2).fit(ls.Chunks(np.array_split(X, 7))).noise_variance_,
        ls.FactorAnalysis(2, solver="em", tol=1e-10).fit(X).noise_variance_,
        ls.FactorAnalysis(2).fit((X + 50) * units).noise_variance_ / units**2,
        ls.FactorAnalysis(2).partial_fit(X).noise_variance_,
        ls.FactorImputer(2).fit(X).model_.noise_variance_,
    ):
        assert_allclose(noise, expected.noise_variance_, rtol=2e-3)
    assert_allclose(ls.FactorAnalysis(2).fit(X, sample_weight=2).noise_variance_, twice, rtol=2e-3)


def test_cells_that_come_in_later_chunks_are_not_fitted_exactly():
    X, _ = market(15)
    for chunks in np.array_split(X, 2), np.array_split(X[np.r_[5:250, :5]], 2):
        model = ls.FactorAnalysis(10).partial_fit(chunks[0]).partial_fit(chunks[1])
        assert model.noise_variance_[:10].min() > 0.25


@pytest.mark.parametrize(("n", "cells"), [(60, 12), (14, 11)], ids=["enough", "nearly complete"])
def test_other_columns_get_maximum_likelihood(n, cells):
    normal = np.random.default_rng(1).normal
    X = normal(size=(n, 1)) + normal(size=(n, 12))
    X[cells:, 0] = np.nan
    model = ls.FactorAnalysis(1, tol=1e-12).fit(X)

    def total(point):
        mean, loadings, noise = point.reshape(3, -1)
        moved = ls.FactorAnalysis.from_parameters([loadings], noise, mean)
        return reference.log_density(reference.of(moved), X).sum()

    point = np.r_[model.mean_, model.components_[0], model.noise_variance_]
    assert_allclose(approx_fprime(point, total), 0, atol=1e-3)


def test_a_table_whose_every_column_is_scarce_is_imputed_better_than_by_its_means():
    whole, _ = market(150, q=4, p=300, n=150)
    X = blanked(whole, 0.9)
    errors = ls.FactorAnalysis(4).fit(X).impute(X) - whole, np.nanmean(X, axis=0) - whole
    ours, by_means = (np.mean(error[np.isnan(X)] ** 2) for error in errors)
    assert ours < by_means
