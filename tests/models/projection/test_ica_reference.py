"""Independent components."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import FastICA

import loadstone as ls
from models.projection.reference import amari_distance


def mixed(n, heavy, light, p=None, seed=0):
    rng = np.random.default_rng(seed)
    sources = np.c_[rng.laplace(size=(n, heavy)), rng.uniform(-2, 2, (n, light))]
    mixing = rng.normal(size=(p or heavy + light, heavy + light)) / sources.std(axis=0)
    return sources @ mixing.T + 3, mixing * sources.std(axis=0)


@pytest.mark.parametrize("method", ["fastica", "infomax"])
@pytest.mark.parametrize("shape", [(5000, 4, 0), (5000, 0, 4), (5000, 3, 3, 20), (90_000, 3, 2)])
def test_sources_with_either_tails_are_found_as_well_as_by_scikit_learn(shape, method):
    X, mixing = mixed(*shape)
    model = ls.ICA(method=method).fit(X)
    theirs = FastICA(mixing.shape[1], tol=1e-9, random_state=0).fit(X)
    distance = amari_distance(theirs.components_, mixing)
    assert amari_distance(model.components_, mixing) < min(
        distance * (1.01 if method == "fastica" else 2), 0.005
    )
    assert np.count_nonzero(model.tails_ > 0) == shape[1]
    assert_allclose(model.transform(X).var(axis=0), 1)
    assert_allclose(model.inverse_transform(model.transform(X)), X, atol=1e-8)


def test_each_method_ends_where_its_equations_hold():
    X, weights = mixed(1000, 2, 2)[0], np.random.default_rng(0).integers(0, 3, 1000)
    model = ls.ICA(tol=1e-15).fit(X, sample_weight=weights)
    sources = model.transform(X.repeat(weights, axis=0))
    cross = sources.T @ np.tanh(sources) / len(sources)
    assert_allclose(
        model.tails_, np.mean(1 - np.tanh(sources) ** 2, axis=0) - np.diag(cross), atol=1e-7
    )
    assert_allclose(signed := cross * np.sign(model.tails_), signed.T, atol=1e-7)

    model = ls.ICA(method="infomax", tol=1e-7).fit(X, sample_weight=weights)
    sources = model.transform(X.repeat(weights, axis=0))
    for _ in range(300):  # to the scale that the densities give them
        pulls = np.where(model.tails_ > 0, np.tanh(sources), sources - np.tanh(sources))
        cross = sources.T @ pulls / len(sources)
        sources /= np.diag(cross) ** 0.2
    assert_allclose(cross, np.eye(4), atol=1e-6)


def test_gaussian_sources_and_holes_are_named():
    X = mixed(3000, 2, 0, 4)[0] + np.random.default_rng(0).normal(size=(3000, 4))
    with pytest.warns(ls.IdentificationWarning, match="2 of the sources look Gaussian"):
        model = ls.ICA(tol=1e-3).fit(X)
    X[5, 2] = np.nan
    for call in (model.fit, model.transform):
        with pytest.raises(ValueError, match="NaN"):
            call(X)


def test_rounding_to_float32_is_not_a_source():
    random = np.random.default_rng(0)
    X = random.laplace(size=(3000, 3)) @ random.normal(size=(3, 6)) + 1e4
    assert ls.ICA().fit(X.astype(np.float32)).n_components_ == 3
