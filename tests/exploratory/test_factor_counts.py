"""The number of factors that is chosen, against the number that made the data."""

import runpy
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
from scipy import sparse

import loadstone as ls

GRID = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "factor_counts.py"))

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def scales(n, q, items, loading=0.7, correlation=0.0, seed=0):
    ranges = [(value, value) for value in (q, items, loading, correlation)]
    return GRID["scales"](np.random.default_rng(seed), (n,), *ranges)[0]


def with_outliers(X, size=10):
    X[[7, 50, -1]] = size * np.random.default_rng(1).normal(size=(3, X.shape[1]))
    return X


def binary_items(n=500):
    return 1.0 * (scales(n, 1, 20, 0.8) > np.linspace(-1.5, 1.5, 20))


def with_holes(X):
    return np.where(np.random.default_rng(2).random(X.shape) < 0.1, np.nan, X)


def count(data, **given):
    return ls.FactorAnalysis().fit(data, **given).n_components_


SOURCES = {
    "array": lambda X: X,
    "other units": lambda X: (X + 50) * np.geomspace(1e-4, 1e4, X.shape[1]),
    "float32 by columns": lambda X: np.asfortranarray(X, np.float32),
    "sparse": sparse.csr_array,
    "chunks that are read once": lambda X: iter(np.array_split(X, 70)),
    "dask": lambda X: da.from_array(X, chunks=(200, -1)),
    "holes": with_holes,
}


def test_the_default_is_right_more_often_than_bic_and_than_parallel_analysis():
    right = []
    for family in GRID["FAMILIES"]:
        for data, q in (GRID["draw"](family, 7, index) for index in range(3)):
            rivals = GRID["by_bic"](data, q + 1), GRID["by_parallel_analysis"](data)
            right.append(np.equal([GRID["by_default"](data), *rivals], q))
    default, *others = np.mean(right, axis=0)
    assert default > max(others)


@pytest.mark.parametrize("source", SOURCES)
def test_three_outliers_add_no_factors(source):
    assert count(SOURCES[source](with_outliers(scales(500, 2, 8)))) == 2


@pytest.mark.parametrize("size", [4, 30, 1000])
@pytest.mark.parametrize(("n", "items"), [(500, 4), (500, 60), (5000, 10), (80, 300)])
def test_outliers_of_any_size_add_no_factors(n, items, size):
    assert count(with_outliers(scales(n, 2, items), size)) == 2


def test_outliers_among_noise_are_no_factor():
    with pytest.warns(ls.IdentificationWarning, match="support no factors"):
        count(with_outliers(scales(500, 1, 12, loading=0)))


def test_rows_of_no_weight_do_not_hide_outliers():
    X = np.r_[with_outliers(scales(500, 2, 8)), 1e3 * scales(600, 2, 8)]
    assert count(X, sample_weight=np.arange(1100) < 500) == 2


def test_a_factor_that_one_row_in_twenty_has_is_counted():
    X = scales(2000, 2, 10)
    X[:100] += 3 * np.resize([1, -1], 20)
    assert count(X) == 3


@pytest.mark.parametrize("source", SOURCES)
def test_easy_and_hard_binary_items_have_one_factor(source):
    assert count(SOURCES[source](binary_items(5000))) == 1


def test_binary_items_that_outnumber_the_rows_have_no_difficulty_factors():
    assert count(1.0 * (scales(100, 3, 100) > np.resize([-1.2, -0.6, 0, 0.6, 1.2], 300))) == 3


@pytest.mark.parametrize("items", [8, 40])
def test_rare_flags_are_not_taken_for_outliers(items):
    assert count(1.0 * (scales(2000, 3, items) > 2)) == 3


def test_the_uneven_noise_of_sparse_counts_adds_no_factors():
    rng = np.random.default_rng(0)
    rates = rng.gamma(0.3, 1, (2000, 6)) @ rng.gamma(0.3, 0.06, (6, 1200))
    assert count(sparse.csr_array(rng.poisson(rates))) == 6


@pytest.mark.parametrize("shape", [(2, 70), (3, 600), (5, 600), (12, 70)])
def test_a_handful_of_noisy_rows_have_no_factor(shape):
    assert GRID["by_default"](np.random.default_rng(0).normal(size=shape)) == 0


@pytest.mark.parametrize("method", ["ml", "minres"])
@pytest.mark.parametrize("n", [500, 20_000])
def test_polychoric_correlations_of_binary_items_have_one_factor(n, method):
    assert ls.FactorAnalysis(method=method).fit(ls.polychoric(binary_items(n))).n_components_ == 1


@pytest.mark.parametrize("source", [*SOURCES.values(), ls.Moments.from_data])
def test_many_short_scales_are_told_apart(source):
    assert count(source(scales(400, 10, 4, 0.6, 0.3))) == 10


def test_short_scales_are_told_apart_among_a_hundred_items():
    assert count(scales(600, 25, 4, 0.65, 0.2)) == 25


@pytest.mark.parametrize(
    ("X", "q"),
    [
        (with_outliers(scales(500, 2, 8)), 2),
        (binary_items(5000), 1),
        (scales(400, 8, 4, 0.65, 0.3), 8),
    ],
)
def test_every_estimator_counts_alike(X, q):
    assert ls.FactorImputer().fit(with_holes(X)).model_.n_components_ == q
    assert ls.SparseFactorAnalysis().fit(iter([X])).n_components_ == q
    assert ls.BayesianFactorAnalysis().fit(X).n_components_ == q
    assert ls.suggest_n_factors(X).n_factors == q


def test_parallel_analysis_is_recommended_when_the_test_rejects_a_smaller_model():
    # Two pairs of items have two factors, but four columns identify only one.
    suggestion = ls.suggest_n_factors(scales(2000, 2, 2, 0.8))
    assert suggestion.table.n_factors["bic"] == 1
    assert suggestion.n_factors == suggestion.table.n_factors["parallel"] == 2
