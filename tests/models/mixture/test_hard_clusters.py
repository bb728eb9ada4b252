"""Data that trouble mixtures, and what each kind of mixture must do with them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score

import loadstone as ls
from datasets import random_mixture, real, simulate
from estimators import KINDS, for_kinds
from models.mixture.spec import Clusters

pytestmark = for_kinds(lambda kind: isinstance(kind, Clusters), KINDS)


def mixture(kind, count=2, **settings):
    return kind.make(1).set_params(n_components=count, tol="auto", **settings)


def variances(model):
    return np.square(model.components_).sum(axis=1) + model.noise_variance_


@pytest.mark.parametrize("value", [1e3, 1e6])
def test_half_the_rows_identical_at_large_values(kind, value):
    X = np.vstack([simulate(200, 6, 1), np.full((200, 6), value)])
    model = mixture(kind).fit(X)
    assert np.isfinite(model.score_samples(X)).all()
    spread = model.predict(X[:1])[0]
    assert_allclose(variances(model)[spread], X[:200].var(axis=0), rtol=0.1)
    if "n_factors" in kind.settings:
        alone = ls.FactorAnalysis(1).fit(X[:200])
        assert_allclose(model.noise_variance_[spread], alone.noise_variance_, rtol=0.1)
    assert_allclose(variances(mixture(kind).fit(X * 1e-9)), variances(model) * 1e-18, 1e-4)


def test_a_feature_constant_inside_one_cluster(kind):
    X, labels = random_mixture(2, 6, 1, spread=4).sample(400)
    X[labels == 0, 2] = 7
    model = mixture(kind).fit(X)
    assert adjusted_rand_score(labels, model.predict(X)) > 0.98
    lowest = model.noise_variance_ if "n_factors" in kind.settings else variances(model)
    assert lowest.min() > 1e-4 * X[labels == 1, 2].var()


def test_more_components_than_distinct_rows_is_an_error(kind):
    with pytest.raises(ValueError, match="n_components=4 is more than the 3 distinct rows"):
        mixture(kind, 4).fit(np.tile(simulate(3, 5, 1), (40, 1)))


@pytest.mark.filterwarnings("ignore::loadstone.IdentificationWarning")
@pytest.mark.parametrize("angle", [0, 0.3, np.pi / 4])
def test_two_long_parallel_clusters_are_both_found(kind, angle):
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 2, 1000)
    X = rng.normal(size=(1000, 2)) * [20, 0.3] + np.outer(labels, [0, 3])
    X = X @ [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
    for seed in range(10):
        assert adjusted_rand_score(labels, mixture(kind, random_state=seed).fit_predict(X)) == 1


def test_the_likelihood_and_labels_belong_to_the_best_of_several_starts(kind):
    X = real("wine")
    one, many = (mixture(kind, 7, n_init=n, moves=False) for n in (1, 8))
    assert_array_equal(many.fit_predict(X), many.predict(X))
    assert_allclose(many.loglike_[-1], many.score(X) * len(X), rtol=1e-12)
    assert many.lower_bound_ > one.fit(X).lower_bound_


def test_weights_set_by_hand_must_sum_to_one(kind):
    X, weights = simulate(50, 4, 1), [0.3, 0.3]
    with pytest.raises(ValueError, match=r"sum to 1; they sum to 0\.6"):
        if "from_parameters" in kind.methods:
            kind.make(1).from_parameters(weights, X[:2], X[:2, None], np.ones(4))
        else:
            mixture(kind, weights_init=weights, means_init=X[:2]).fit(X)


@pytest.mark.parametrize("seed", [1, 3])
def test_a_few_rows_that_hold_much_of_the_weight_are_not_lost_in_the_sample(kind, seed):
    generator, n = np.random.default_rng(seed), 200_000
    labels = generator.integers(0, 4, n)
    labels[generator.choice(n, 30, replace=False)] = 4
    centres, weights = 6 * generator.normal(size=(5, 6)), np.where(labels == 4, 2500.0, 1)
    X = centres[labels] + generator.normal(size=(n, 6))
    shares = np.bincount(labels, weights) / weights.sum()
    truth = ls.MixtureOfFactorAnalyzers.from_parameters(
        shares, centres, np.zeros((5, 1, 6)), np.ones(6)
    )
    model = mixture(kind, 5).fit(X, sample_weight=weights)
    assert model.score(X, sample_weight=weights) > truth.score(X, sample_weight=weights)
