"""Mixtures gain nothing from tied values, and small clusters are found and keep their width."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score

import loadstone as ls
from datasets import DATA, blanked, random_mixture
from models.mixture import reference

Mixture = ls.MixtureOfFactorAnalyzers
pytestmark = pytest.mark.filterwarnings("ignore::loadstone.DataWarning")
unfinished = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

MODELS = {
    "factors": lambda count: Mixture(count, 1),
    "shared": lambda count: Mixture(count, 1, noise="shared"),
    "isotropic": lambda count: Mixture(count, 1, noise="isotropic"),
    "student": lambda count: Mixture(count, 1, degrees_of_freedom="fit"),
    "full": lambda count: ls.GaussianMixture(count),
    "tied": lambda count: ls.GaussianMixture(count, covariance_type="tied"),
    "diag": lambda count: ls.GaussianMixture(count, covariance_type="diag"),
}
every_model = pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)

COLUMNS = {
    "rare flag": lambda rng, n: rng.random(n) < 0.05,
    "even flag": lambda rng, n: rng.random(n) < 0.5,
    "one-hot": lambda rng, n: np.eye(8)[rng.integers(0, 8, n)],
    "likert": lambda rng, n: rng.integers(1, 6, (n, 3)),
    "counts": lambda rng, n: rng.poisson(0.3, (n, 3)),
    "zero-inflated": lambda rng, n: (rng.random(n) < 0.3) * rng.exponential(size=n),
    "clipped": lambda rng, n: rng.normal(size=n).clip(-0.7, 0.7),
    "filled with the mean": lambda rng, n: (rng.random(n) < 0.7) * rng.normal(size=n),
}


def clusters_beside(*names, n=900):
    """Three clusters, and tied columns that have nothing to do with them."""
    rng, labels = np.random.default_rng(0), np.arange(n) % 3
    X = rng.normal(size=(n, 4)) + 6 * np.eye(4)[labels]
    return np.column_stack([X, *(COLUMNS[name](rng, n) for name in names)]), labels


def mixed(n=900):
    return clusters_beside("rare flag", "counts", "zero-inflated", "clipped", n=n)[0]


def likert(n, cuts):
    normal = np.random.default_rng(0).normal
    return np.digitize(0.7 * normal(size=(n, 1)) + 0.7 * normal(size=(n, 8)), cuts)


def blur(X, weights=None):
    return reference.blur_of(Mixture(1, 0).fit(X, sample_weight=weights), X)


def variances(model):
    return np.square(model.components_).sum(axis=1) + model.noise_variance_


@pytest.mark.parametrize("name", COLUMNS)
@pytest.mark.parametrize("kind", ["factors", "student", "full", "diag"])
@pytest.mark.parametrize("holes", [0, 0.2])
def test_a_tied_column_does_not_merge_clusters(name, kind, holes):
    X, labels = clusters_beside(name)
    X[:, 3:] = blanked(X[:, 3:], holes)
    assert adjusted_rand_score(labels, MODELS[kind](3).fit_predict(X)) > 0.98


def test_copies_of_one_row_do_not_merge_clusters():
    X, labels = clusters_beside()
    model = ls.GaussianMixture(3).fit(np.vstack([X, X[[0] * 90]]))
    assert adjusted_rand_score(labels, model.predict(X)) > 0.98


@pytest.mark.parametrize(
    ("model", "least"), [(Mixture(10, 4), 0.68), (ls.GaussianMixture(10), 0.62)]
)
def test_digits_are_clustered_as_well_as_by_k_means(model, least):
    X, labels = load_digits(return_X_y=True)
    found = [model.set_params(random_state=seed).fit_predict(X) for seed in range(3)]
    assert np.mean([adjusted_rand_score(labels, each) for each in found]) > least


def test_new_digits_score_nearly_as_well_as_fitted_ones():
    train, test = np.split(np.random.default_rng(0).permutation(load_digits().data), [1400])
    model = Mixture(10, 4).fit(train)
    assert model.score(test) > model.score(train) - 6


@pytest.mark.parametrize(
    ("n", "cuts"),
    [
        (1000, [-1.3, -0.5, 0.4, 1.2]),
        (4000, [-1.3, -0.5, 0.4, 1.2]),
        (1000, [-0.5, 0.5]),
        (1000, [0]),
    ],
)
def test_one_likert_population_is_one_component(n, cuts):
    X = likert(n, cuts)
    chosen = ls.select_mixture(X, [1, 2, 3], 1)
    assert chosen.n_components == 1
    assert chosen.table.blurred_bic.is_monotonic_increasing
    assert_allclose(chosen.table.bic[0], chosen.model.bic(X))


@pytest.mark.parametrize("criterion", ["bic", "held_out"])
def test_selection_finds_clusters_beside_a_flag(criterion):
    X = clusters_beside("even flag")[0]
    assert ls.select_mixture(X, [1, 2, 3, 4], 0, criterion=criterion).n_components == 3


def test_the_blurred_bic_is_that_of_the_blurred_likelihood():
    X = mixed()
    chosen = ls.select_mixture(X, 3, 1)
    model, [row] = chosen.model, chosen.table.itertuples()
    total = reference.log_density(reference.of(model), X, reference.blur_of(model, X)).sum()
    assert_allclose(row.blurred_bic, row.n_parameters * np.log(len(X)) - 2 * total)


def test_a_grid_is_blurred_by_a_tenth_of_its_squared_step_however_far_apart_its_clusters_lie():
    X = np.random.default_rng(0).normal(size=(4000, 2)) + 1000 * (np.arange(4000) % 2)[:, None]
    assert_allclose(blur(np.round(2 * X) / 2), 0.5**2 / 10)


def test_only_the_tied_cells_of_a_column_are_blurred_by_their_nearest_others():
    X = clusters_beside("filled with the mean")[0]
    is_tied = X[:, 4] == 0
    nearest = np.sort(X[~is_tied, 4] ** 2)[: is_tied.sum()]
    assert_allclose(blur(X), np.outer(is_tied, np.eye(5)[4]) * nearest.mean() / 10)


@pytest.mark.parametrize("n", [30, 5000])
def test_continuous_columns_are_not_blurred(n):
    X = clusters_beside(n=n)[0]
    assert not blur(X).any()
    assert not blur(X.astype(np.float32)).any()
    assert not blur(X.repeat(3, axis=0)).any()
    assert not blur(X, np.arange(n) % 5).any()


def test_a_sentinel_does_not_widen_the_blur_of_a_flag():
    X = clusters_beside("rare flag")[0]
    X[0, 4] = 1e9
    assert_allclose(blur(X)[:, 4], 0.1)


def test_a_flag_too_rare_for_any_sample_is_blurred():
    X = np.column_stack([clusters_beside(n=60_000)[0], np.arange(60_000) == 5])
    assert_allclose(blur(X)[:, 4], 0.1)


def test_a_column_with_too_many_values_to_count_is_judged_by_a_sample():
    X = clusters_beside("filled with the mean", n=40_000)[0]
    is_tied = X[:, 4] == 0
    nearest = np.sort(X[~is_tied, 4] ** 2)[: is_tied.sum()]
    assert_allclose(blur(X)[:, 4], is_tied * nearest.mean() / 10, rtol=0.2)


def test_a_column_constant_in_one_cluster_leaves_the_others_their_width():
    X, labels = clusters_beside()
    X[:, 3] = np.where(labels == 0, 0, X[:, 3] + 100 * labels)
    model = ls.GaussianMixture(3).fit(X)
    for k in (1, 2):
        assert_allclose(variances(model)[model.predict(X)[k], 3], X[labels == k, 3].var(), 0.01)


@pytest.mark.parametrize("columns", [slice(None), 0], ids=["rows", "cells"])
@pytest.mark.parametrize("kind", ["factors", "full", "diag"])
def test_a_distant_tie_does_not_hide_the_other_clusters(kind, columns):
    X, labels = clusters_beside(n=1200)
    X[:300] -= 6 * np.eye(4)[labels[:300]]
    X[:300, columns], labels[:300] = 1e6, 3
    assert adjusted_rand_score(labels, MODELS[kind](4).fit_predict(X)) > 0.98


def test_one_full_gaussian_has_the_covariance_of_the_blurred_rows():
    X = mixed()
    model = ls.GaussianMixture(1, noise_prior=1e-9).fit(X)
    added = np.diag(reference.blur_of(model, X).mean(axis=0))
    assert added.any()
    assert_allclose(model.covariances_[0], np.cov(X.T, ddof=0) + added, atol=1e-8)


def test_pure_likelihood_blurs_nothing():
    X = mixed()
    model = ls.GaussianMixture(1, noise_prior=0).fit(X)
    assert_allclose(model.covariances_[0], np.cov(X.T, ddof=0), atol=1e-8)
    assert_allclose(model.lower_bound_, model.score(X))


@unfinished
@every_model
@pytest.mark.parametrize("holes", [0, 0.3])
@pytest.mark.parametrize("pruning", [False, True])
def test_the_objective_rises_and_the_likelihood_is_the_true_one(make, holes, pruning):
    X = blanked(mixed(300), holes)
    if holes:
        X[::3, 5] = np.nan  # one cluster never shows this column
    model = make(4).set_params(tol=0, max_iter=25, pruning=pruning).fit(X)
    assert model.n_iter_ == 25
    assert np.diff(model.lower_bounds_).min() > (-4e-5 if pruning else -1e-11)
    assert_allclose(model.loglike_[-1], model.score_samples(X).sum(), rtol=1e-11)


@pytest.mark.parametrize("kind", ["factors", "student", "full"])
def test_units_and_offsets_do_not_matter(kind):
    X, scales = mixed(), np.geomspace(1e-5, 1e5, 10)
    plain, moved = (MODELS[kind](3).fit(cells) for cells in (X, (X + 7.3) * scales))
    assert_allclose(variances(moved), variances(plain) * scales**2, rtol=1e-6)


SOURCES = {
    "sparse": sparse.csr_array,
    "chunks": lambda X: ls.Chunks(lambda: np.array_split(X, 7)),
    "sparse chunks": lambda X: ls.Chunks(lambda: map(sparse.csr_array, np.array_split(X, 3))),
    "dask": lambda X: da.from_array(X, chunks=(len(X) // 2, -1)),
    "by columns": np.asfortranarray,
}


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
@pytest.mark.parametrize("kind", ["factors", "full"])
@pytest.mark.parametrize(("n", "holes"), [(900, 0.1), (18_000, 0)])
def test_every_source_gives_the_same_fit(source, kind, n, holes):
    X = blanked(mixed(n), holes)
    expected, model = (MODELS[kind](3).set_params(moves=False).fit(x) for x in (X, source(X)))
    assert_allclose(reference.blur_of(model, X), reference.blur_of(expected, X))
    assert_allclose(variances(model), variances(expected), rtol=1e-6)


@pytest.mark.parametrize("n", [300, 12_000])
def test_a_row_of_weight_three_is_that_row_three_times(n):
    X, rng = mixed(n), np.random.default_rng(1)
    counts = rng.integers(0, 4, n)
    weighted, repeated = (ls.GaussianMixture(3, means_init=X[:3]) for _ in "ab")
    weighted.fit(X, sample_weight=counts)
    repeated.fit(rng.permutation(X.repeat(counts, axis=0)))
    assert_allclose(weighted.covariances_, repeated.covariances_, atol=1e-9)


def test_mini_batches_keep_the_blur_through_a_saved_file(tmp_path):
    X = mixed(3000)
    ls.save(Mixture(3, 1).partial_fit(X[:1000]), tmp_path / "model.npz")
    model = ls.load(tmp_path / "model.npz")
    for batch in np.split(X[1000:], 400):
        model.partial_fit(batch)
    assert_allclose(variances(model)[:, 4], X[:, 4].var() + 0.1, atol=0.02)


def test_a_flag_that_is_first_raised_in_a_later_batch_is_blurred():
    X = clusters_beside("rare flag")[0]
    model = Mixture(3, 1).partial_fit(X[X[:, 4] == 0]).partial_fit(X[X[:, 4] == 1][:1])
    assert_allclose(variances(model)[:, 4], 0.1, atol=0.01)


@pytest.mark.parametrize("folder", ["format-1", "format-2"])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_model_from_an_older_file_goes_on_with_the_blur(folder, method):
    model = ls.load(DATA / folder / "mini-batches.npz").set_params(warm_start=True)
    X = np.asarray(model.sample(1000)[0]).round()
    getattr(model, method)(pd.DataFrame(X, columns=model.feature_names_in_))
    assert_allclose(np.median(reference.blur_of(model, X)), 0.1)


@pytest.mark.parametrize("kind", ["factors", "full", "diag"])
@pytest.mark.parametrize(
    ("size", "width"), [(50, 0.01), (50, 1e-4), (8, 0.01), (50, [0.01, 1, 1]), (2000, [1e-3, 1, 1])]
)
def test_a_tight_cluster_keeps_its_width(kind, size, width):
    normal = np.random.default_rng(0).normal
    tight = 8 + normal(size=(size, 3)) * width
    model = MODELS[kind](2).fit(np.vstack([normal(size=(4950, 3)), tight]))
    assert_allclose(variances(model)[model.weights_.argmin()], tight.var(axis=0), rtol=0.25)


def with_distant_rows(sizes, seed):
    normal = np.random.default_rng(seed).normal
    return np.vstack(
        [
            3 * normal(size=8)
            + normal(size=(n, 1)) @ normal(size=(1, 8))
            + 0.7 * normal(size=(n, 8))
            for n in sizes
        ]
    )


@pytest.mark.parametrize("seed", range(10))
def test_forty_distant_rows_among_300_000_get_a_component(seed):
    X = with_distant_rows([150_000, 150_000, 40], seed)
    model = Mixture(3).fit(X)
    is_rare = model.predict(X) == model.weights_.argmin()
    assert is_rare[-40:].sum() > 30 > is_rare[:-40].sum()


@pytest.mark.parametrize("pruning", [False, True])
def test_distant_rows_are_found_in_a_stream(pruning):
    X = with_distant_rows([150_000, 150_000, 40], 2)
    model = Mixture(3, pruning=pruning).fit(SOURCES["chunks"](X))
    assert np.bincount(model.predict(X)).min() == 40


def test_two_groups_of_distant_rows_get_a_component_each():
    X = with_distant_rows([150_000, 150_000, 40, 25], 0)
    assert_array_equal(np.sort(np.bincount(Mixture(4).fit_predict(X)))[:2], [25, 40])


def test_lone_outliers_do_not_take_a_real_clusters_component():
    X, labels = random_mixture(3, 8, 1, spread=3).sample(30_000)
    X[:5] += 10 * np.random.default_rng(0).normal(size=(5, 8))
    assert adjusted_rand_score(labels, Mixture(3).fit_predict(X)) > 0.99
