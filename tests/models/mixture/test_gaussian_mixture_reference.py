"""Gaussian mixtures."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import mixture
from sklearn.metrics import adjusted_rand_score

import loadstone as ls
from datasets import blanked, random_mixture, real

for_every_kind = pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])


@for_every_kind
@pytest.mark.parametrize(("name", "ridge"), [("wine", 0), ("breast_cancer", 1e-3)])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_from_the_same_start_every_step_is_scikit_learns(kind, name, ridge):
    X = real(name).to_numpy()
    shared = {"covariance_type": kind, "reg_covar": ridge, "tol": 0}
    start = mixture.GaussianMixture(3, **shared, max_iter=1, random_state=0).fit(X)
    shared |= {
        f"{key}_init": getattr(start, f"{key}_") for key in ("weights", "means", "precisions")
    }
    ours = ls.GaussianMixture(3, **shared, noise_prior=0, max_iter=3).fit(X)
    theirs = mixture.GaussianMixture(3, **shared, max_iter=ours.n_iter_).fit(X)
    for key in ("weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_"):
        assert_allclose(getattr(ours, key), getattr(theirs, key), rtol=1e-5, atol=1e-9)
    assert_allclose(ours.score_samples(X), theirs.score_samples(X), atol=1e-6)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)
    assert_allclose(ours.bic(X), theirs.bic(X))


@for_every_kind
@pytest.mark.parametrize("holes", [0, 0.2])
def test_many_clusters_are_all_found_and_the_objective_rises(kind, holes):
    X, labels = random_mixture(13, 10, 2, spread=4).sample(5000)
    model = ls.GaussianMixture(13, covariance_type=kind, pruning=False).fit(blanked(X, holes))
    assert adjusted_rand_score(labels, model.predict(X)) > 0.98
    assert np.diff(model.lower_bounds_).min(initial=0) > -1e-8


def test_one_component_with_holes_has_the_likeliest_moments():
    X = blanked(real("wine").to_numpy(), 0.2)
    model, moments = ls.GaussianMixture(noise_prior=0, tol=1e-12).fit(X), ls.Moments.from_data(X)
    scale = np.sqrt(np.diag(moments.covariance))
    assert_allclose(
        (model.covariances_[0] - moments.covariance) / scale / scale[:, None], 0, atol=1e-4
    )


def test_fewer_rows_than_features_and_a_constant_column():
    X = np.c_[random_mixture(2, 30, 2, spread=3).sample(40)[0], np.full(40, 0.1)]
    with pytest.warns(ls.DataWarning, match="constant in column 30"):
        model = ls.GaussianMixture(2).fit(X[:20])
    assert np.isfinite(model.score_samples(X[20:])).all()
    assert_allclose(
        model.precisions_ @ model.covariances_, [np.diag([1] * 30 + [0])] * 2, atol=1e-6
    )
