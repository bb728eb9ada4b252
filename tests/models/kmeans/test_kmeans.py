import io
import pickle

import cloudpickle
import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import cluster
from sklearn.datasets import load_digits, load_iris
from sklearn.exceptions import ConvergenceWarning

import loadstone as ls
from models.kmeans import reference


def round_clusters(n, p, count, spread=1.0, seed=0):
    """Of unequal size. Also returns their centers."""
    rng = np.random.default_rng(seed)
    centers = spread * rng.normal(size=(count, p))
    labels = rng.choice(count, n, p=rng.dirichlet(np.full(count, 3.0)))
    return centers[labels] + rng.normal(size=(n, p)), centers


def in_chunks(X, size):
    return ls.Chunks(lambda: (X[start : start + size] for start in range(0, len(X), size)))


@pytest.mark.parametrize("tol", [0, 1e-4, 1e-2])
def test_from_given_centers_it_takes_scikit_learns_steps(tol):
    X, _ = round_clusters(3000, 5, 7)
    weights = np.random.default_rng(0).integers(4, size=len(X))
    ours = ls.KMeans(7, init=X[:7], tol=tol).fit(X, sample_weight=weights)
    theirs = cluster.KMeans(7, init=X[:7], tol=tol).fit(X.repeat(weights, axis=0))
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-10)
    assert_array_equal(ours.labels_, theirs.predict(X))
    assert_allclose(ours.transform(X), theirs.transform(X))
    assert ours.inertia_ == pytest.approx(theirs.inertia_, rel=1e-10)
    assert ours.n_iter_ == theirs.n_iter_
    assert ours.score(X) == pytest.approx(theirs.score(X) / len(X))
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_with_holes_and_weights_it_takes_the_references_steps(form):
    rng = np.random.default_rng(1)
    X = round_clusters(2000, 9, 5)[0].clip(0) + 1e6 * (np.arange(9) == 2)
    first, weights = X[:5].copy(), rng.integers(3, size=len(X))
    X[rng.random(X.shape) < 0.2] = np.nan
    with pytest.warns(ConvergenceWarning, match="max_iter=6"):
        model = ls.KMeans(5, init=first, max_iter=6, tol=0).fit(form(X), sample_weight=weights)
    centers = reference.lloyd(X, first, weights, 6)
    squared = reference.squared_distances(X, centers)
    assert_allclose(model.cluster_centers_, centers, rtol=0, atol=1e-8)
    assert_allclose(model.transform(form(X)), np.sqrt(squared), atol=1e-7)
    assert_array_equal(model.labels_, squared.argmin(axis=1))
    assert model.inertia_ == pytest.approx(reference.inertia(X, centers, weights))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("holes", [0, 0.1])
def test_one_start_reaches_the_inertia_of_the_true_centers(seed, holes):
    X, centers = round_clusters(20_000, 16, 30, spread=1.5, seed=seed)
    X[np.random.default_rng(seed).random(X.shape) < holes] = np.nan
    assert ls.KMeans(30, random_state=seed).fit(X).inertia_ <= reference.inertia(X, centers)


@pytest.mark.parametrize("init", ["k-means++", "random"])
@pytest.mark.filterwarnings("ignore:X is constant")
def test_digits_are_fitted_as_well_as_by_ten_of_scikit_learns_starts(init):
    X = load_digits().data
    theirs = cluster.KMeans(10, n_init=10, random_state=0).fit(X)
    assert ls.KMeans(10, init=init).fit(X).inertia_ <= 1.005 * theirs.inertia_


def test_a_few_remote_rows_that_the_sample_misses_get_a_cluster():
    X, _ = round_clusters(200_000, 4, 5, spread=6)
    X[1000:1003] += 500
    labels = ls.KMeans(6).fit(X).labels_
    assert_array_equal(np.flatnonzero(labels == labels[1000]), [1000, 1001, 1002])


@pytest.mark.parametrize("lazy", [in_chunks, lambda X, size: da.from_array(X, (size, -1))])
def test_rows_in_parts_give_the_fit_in_memory(lazy):
    X, _ = round_clusters(60_000, 12, 6)
    X[::7, 3] = np.nan
    whole, parts = ls.KMeans(6).fit(X), ls.KMeans(6).fit(lazy(X, 25_000))
    assert_allclose(parts.cluster_centers_, whole.cluster_centers_, atol=1e-9)
    assert_array_equal(parts.labels_, whole.labels_)
    assert parts.score(lazy(X, 25_000)) == pytest.approx(-whole.inertia_ / len(X))


@pytest.mark.parametrize("source", [np.asarray, lambda X: in_chunks(X, 200)])
def test_the_inertia_has_sampling_weights_as_they_were_given(source):
    X, weights = round_clusters(500, 3, 4)[0], np.random.default_rng(0).lognormal(0, 2, 500)
    model = ls.KMeans(4).fit(source(X), sample_weight=weights)
    assert model.inertia_ == pytest.approx(reference.inertia(X, model.cluster_centers_, weights))
    assert model.score(X, sample_weight=weights) == pytest.approx(-model.inertia_ / weights.sum())


def test_a_large_offset_changes_nothing():
    X = (round_clusters(1000, 4, 4, spread=3)[0] * 1024).round() / 1024
    near, far = ls.KMeans(4).fit(X), ls.KMeans(4).fit(X + 2.0**32)
    assert_array_equal(far.labels_, near.labels_)
    assert far.inertia_ == pytest.approx(near.inertia_, rel=1e-9)


def test_close_clusters_are_told_apart_beside_a_very_distant_one():
    truth = np.arange(900) % 3
    X = np.random.default_rng(0).normal(size=(900, 2)) + np.array([0, 20, 1e11])[truth, None]
    model = ls.KMeans(3, init=X[:3]).fit(X)
    assert_array_equal(model.labels_, truth)
    assert model.inertia_ == pytest.approx(reference.inertia(X, model.cluster_centers_))
    expected = np.sqrt(reference.squared_distances(X, model.cluster_centers_))
    assert_allclose(model.transform(X), expected, rtol=1e-8)


@pytest.mark.parametrize("distinct", [2, 3])
def test_more_clusters_than_distinct_rows_leaves_some_empty(distinct):
    X = np.tile(np.random.default_rng(0).normal(size=(distinct, 3)), (40, 1))
    with pytest.warns(ConvergenceWarning, match=f"Only {distinct} of the 5 clusters"):
        model = ls.KMeans(5).fit(X)
    assert_allclose(model.cluster_centers_[model.labels_], X)
    assert_array_equal(model.predict(X), model.labels_)
    assert model.inertia_ == pytest.approx(0, abs=1e-20)


def test_a_center_that_has_no_rows_moves_to_the_farthest_row():
    X = np.array([[0.0], [1], [10], [11], [30]])
    model = ls.KMeans(3, init=[[0], [10], [1000]]).fit(X)
    assert_allclose(model.cluster_centers_, [[0.5], [10.5], [30]])


def test_of_equally_near_centers_the_first_wins():
    model = ls.KMeans(2, init=[[3, 1], [1, 3]]).fit([[1, 3], [3, 1]])
    assert model.predict([[0.5, 0.5], [np.nan, 2], [np.nan, np.nan]]).tolist() == [0, 0, 0]


def test_labels_are_pickled_but_not_saved():
    X, file = load_iris().data, io.BytesIO()
    ls.save(model := ls.KMeans(3).fit(X), file)
    loaded = ls.load(io.BytesIO(file.getvalue()))
    assert_array_equal(pickle.loads(pickle.dumps(model)).labels_, model.labels_)
    assert_array_equal(loaded.predict(X), model.labels_)
    with pytest.raises(AttributeError, match=r"Call predict\(X\)"):
        _ = loaded.labels_


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_clusters": 151}, "more than the 150 rows"),
        ({"init": "best"}, "must be one of"),
        ({"init": np.zeros((8, 3))}, r"shape \(8, 4\)"),
        ({"init": np.full((8, 4), np.nan)}, "NaN"),
        ({"init": np.zeros((8, 4)), "n_init": 5}, "would repeat one fit"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        ls.KMeans(**settings).fit(load_iris().data)


@pytest.mark.parametrize("source", [np.asarray, lambda X: ls.Chunks(np.array_split(X, 3))])
def test_a_few_heavy_rows_are_not_lost_in_the_sample(source):
    X, weights = np.random.default_rng(0).normal(size=(40_000, 3)), np.ones(40_000)
    weights[:3] = 1e6
    theirs = cluster.KMeans(5, random_state=0).fit(X, sample_weight=weights)
    assert ls.KMeans(5).fit(source(X), sample_weight=weights).inertia_ < 1.01 * theirs.inertia_


def test_the_blank_rows_of_a_text_file_keep_their_places_among_the_labels(tmp_path):
    frame = load_iris(as_frame=True).data
    frame[::3] = np.nan
    frame.assign(name=[f"r{i}" for i in frame.index]).to_csv(tmp_path / "a.csv", index=False)
    model = ls.KMeans(3).fit(ls.scan(tmp_path / "a.csv", columns=list(frame)))
    assert_array_equal(model.labels_, model.predict(frame))


def test_workers_are_not_sent_the_labels_of_the_fitted_rows():
    X = np.random.default_rng(0).normal(size=(50_000, 2))
    lazy = ls.KMeans(2).fit(X).predict(da.from_array(X[:10]))
    assert len(cloudpickle.dumps(lazy)) < len(X)
