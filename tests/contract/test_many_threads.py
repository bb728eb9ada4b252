"""Work is cut differently for many threads. These run 64, however few cores there are."""

from contextlib import contextmanager

import numpy as np
import pytest
from joblib import cpu_count
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

import loadstone as ls
from datasets import blanked, simulate
from loadstone._native import core


@contextmanager
def threads(count):
    core.cap_threads(count)
    try:
        with threadpool_limits(count, user_api="openmp"):
            assert core.thread_count() == count
            yield
    finally:
        core.cap_threads(cpu_count())


@pytest.mark.parametrize("count", [3, 64])
@pytest.mark.parametrize("shape", [(20_000, 90), (2_900, 401), (700, 1_001)])
def test_moments_equal_numpys(count, shape):
    X = simulate(*shape, 2)
    with threads(count):
        assert_allclose(
            ls.Moments.from_data(X).covariance, np.cov(X.T, ddof=0), rtol=1e-10, atol=1e-12
        )


@pytest.mark.parametrize("count", [3, 64])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(3_000, 700), (2_000, 1_501), (150, 20_001)])
def test_products_with_the_rows_equal_numpys(count, order, shape):
    X, b = simulate(*shape, 2).copy(order), np.random.default_rng(0).normal(size=(shape[1], 5))
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    with threads(count):
        sample = core.ScaledData((X, None), "each", 1)
        assert_allclose(sample.multiply(b), Z.T @ (Z @ b) / len(Z), atol=1e-10)
        assert_allclose(sample.combine_rows(Z[:, :3]), Z.T @ Z[:, :3], atol=1e-9)


@pytest.mark.parametrize(
    "model",
    [ls.FactorAnalysis(2), ls.MixtureOfFactorAnalyzers(2, 2, moves=False, tol=0.1)],
    ids=["factors", "mixture"],
)
def test_a_fit_with_holes_is_that_of_one_thread(model):
    X = blanked(simulate(9_000, 100, 2), 0.1)
    with threads(1):
        expected = model.fit(X).score(X)
    with threads(64):
        assert_allclose(model.fit(X).score(X), expected, rtol=0, atol=1e-8)


def test_drawn_rows_do_not_depend_on_the_threads():
    model = ls.FactorAnalysis.from_parameters(np.ones((2, 40)), np.ones(40))
    with threads(1):
        expected = model.sample(30_000)
    with threads(64):
        assert_array_equal(model.sample(30_000), expected)
