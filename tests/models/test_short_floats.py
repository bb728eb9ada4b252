"""float32, float16 and small integers are multiplied in floats, and give the results of doubles."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import loadstone as ls
from datasets import random_mixture, simulate

SHAPES = [(30_000, 100, 5), (4000, 1500, 8), (300, 12_000, 4)]


@pytest.mark.parametrize("dtype", ["f4", "f2", "i1", "i2"])
@pytest.mark.parametrize(("n", "p", "q"), SHAPES)
def test_a_fit_is_as_likely_as_that_of_the_same_numbers_in_doubles(n, p, q, dtype):
    X = simulate(n, p, q).clip(-127, 127).astype(dtype)
    doubles = X.astype(float)
    short, full = (ls.FactorAnalysis(q, tol=1e-7).fit(rows) for rows in (X, doubles))
    assert short.converged_
    assert short.score(doubles) > full.score(doubles) - 1e-7
    assert_allclose(short.uniquenesses_, full.uniquenesses_, atol=2e-4)


@pytest.mark.filterwarnings("ignore::loadstone.HeywoodWarning", "ignore::loadstone.DataWarning")
@pytest.mark.parametrize("fault", ["far from zero", "nearly a copy", "hardly any noise"])
def test_a_table_that_floats_cannot_resolve_is_finished_in_doubles(fault):
    rng, X = np.random.default_rng(0), simulate(30_000, 100, 5)
    if fault == "far from zero":
        X += 1e5
    elif fault == "nearly a copy":
        X[:, 1] = X[:, 0] + 3e-3 * rng.normal(size=len(X))
    else:
        X = X[:, :5] @ rng.normal(size=(5, 100)) + 0.1 * rng.normal(size=X.shape)
    doubles = (X := X.astype("f4")).astype(float)
    short, full = (ls.FactorAnalysis(5).fit(rows) for rows in (X, doubles))
    assert short.score(doubles) > full.score(doubles) - 1e-7
    assert_allclose(short.loglike_[-1] / len(X), short.score(doubles), rtol=0, atol=1e-5)


@pytest.mark.filterwarnings("ignore::loadstone.HeywoodWarning")
@pytest.mark.parametrize("seed", range(6))
def test_floats_hide_no_copy_of_a_column(seed):
    X = simulate(20_000, 100, 5, seed).astype("f4")
    X[:, 3] = X[:, 4]
    with pytest.warns(ls.DataWarning, match="linearly dependent columns.*columns 3, 4"):
        ls.FactorAnalysis(5).fit(X)


@pytest.mark.parametrize(("noise", "unit"), [(1e-4, 1), (1, 1e-40)])
def test_a_faint_component_keeps_its_digits(noise, unit):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 5)) @ rng.normal(size=(5, 100))
    X = (unit * (X + noise * rng.normal(size=X.shape))).astype("f4")
    model = ls.PCA(6, whiten=True).fit(X)
    assert_allclose(model.transform(X), model.transform(X.astype(float)), atol=1e-5)


def test_float16_is_read_in_place():
    X = simulate(40_000, 100, 3).astype("f2")
    model = ls.FactorAnalysis(3)
    tracemalloc.start()
    model.fit(X).score_samples(X)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < X.nbytes / 4


@pytest.mark.parametrize("dtype", ["f4", "f2"])
@pytest.mark.parametrize("p", [64, 101])
@pytest.mark.parametrize("kind", [ls.FactorAnalysis, ls.PCA, ls.MixtureOfFactorAnalyzers])
def test_rows_get_the_results_of_doubles_to_the_precision_of_floats(kind, p, dtype):
    X = random_mixture(3, p, 6).sample(1003, 0)[0].astype(dtype)
    model = (kind(3, 6) if kind is ls.MixtureOfFactorAnalyzers else kind(6)).fit(X)
    X[5, 7] = np.nan
    for name in ("transform", "score_samples", "denoise"):
        found, expected = (getattr(model, name)(rows) for rows in (X, X.astype(float)))
        assert found.dtype == np.float32
        assert_allclose(found, expected, atol=2e-5 * np.abs(expected).max())
    assert_allclose(model.score(X), model.score(X.astype(float)), rtol=1e-13)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize(("true", "wanted"), [(5, 5), (5, 40), (60, 20)])
def test_iterated_principal_axes_are_those_of_the_whole_decomposition(true, wanted, dtype):
    X = simulate(5000, 400, true).astype(dtype)
    covariance = np.cov(X.astype(float).T)
    values = np.linalg.eigvalsh(covariance)[::-1][:wanted]
    model = ls.PCA(wanted).fit(X)
    assert_allclose(model.explained_variance_, values, rtol=1e-6)
    residuals = model.components_ @ covariance - values[:, None] * model.components_
    assert (np.linalg.norm(residuals, axis=1) < 1e-5 * values).all()
