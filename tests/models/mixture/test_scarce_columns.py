"""A mixture shrinks a column of which each component sees few cells for its factors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import loadstone as ls

pytestmark = [
    pytest.mark.filterwarnings("ignore:X has too few observed cells"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]


def markets(components, cells=15, q=10, p=60, n=250):
    """Rows to fit and new rows. The first five columns have `cells` cells in each component."""
    normal = np.random.default_rng(0).normal
    parts = []
    for _ in range(components):
        common = normal(size=(2 * n, q)) @ normal(size=(q, p)) / np.sqrt(q)
        rows = 3 * normal(size=p) + common + normal(size=(2 * n, p))
        rows[cells:n, :5] = np.nan
        parts.append(rows)
    return np.vstack([rows[:n] for rows in parts]), np.vstack([rows[n:] for rows in parts])


@pytest.mark.parametrize(("components", "degrees"), [(1, None), (2, None), (2, 30)])
def test_intervals_for_a_scarce_column_cover_new_rows(components, degrees):
    X, new = markets(components)
    model = ls.MixtureOfFactorAnalyzers(components, 10, degrees_of_freedom=degrees).fit(X)
    means, deviations = model.impute(np.where(np.arange(60) < 5, np.nan, new), return_std=True)
    assert model.converged_
    assert model.noise_variance_[:, :5].min() > 0.25  # the truth is 1
    assert 0.87 < np.mean((np.abs(means - new) < 1.96 * deviations)[:, :5]) < 0.98


@pytest.mark.parametrize("noise", ["diagonal", "shared", "isotropic"])
@pytest.mark.parametrize("degrees", [None, "fit"])
def test_shrunk_steps_never_lower_the_objective(noise, degrees):
    X = markets(2, cells=6, q=2, p=12, n=80)[0]
    X[:80, 0] = np.nan  # one component never sees this column
    model = ls.MixtureOfFactorAnalyzers(
        2, 2, noise=noise, degrees_of_freedom=degrees, tol=0, max_iter=30
    ).fit(X)
    assert model.n_iter_ == 30
    assert np.diff(model.lower_bounds_).min() > -1e-12


def test_units_and_the_scale_of_the_weights_do_not_change_the_shrinkage():
    X, units = markets(2, cells=6, q=2, p=12, n=80)[0], np.geomspace(1e-4, 1e4, 12)
    model = ls.MixtureOfFactorAnalyzers(2, 2, tol=1e-4)
    expected = model.fit(X).noise_variance_
    assert_allclose(model.fit(X * units).noise_variance_ / units**2, expected, rtol=1e-5)
    assert_allclose(model.fit(X, sample_weight=0.01).noise_variance_, expected, rtol=1e-5)
