"""Bayesian and sparse models: their bounds, their conditions for an optimum, and the truth."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import decomposition

import loadstone as ls
from datasets import aligned, blanked, real, simulate
from models.factor import reference
from models.projection.reference import best_scores


def simple_structure(n, p, q, seed=0, noise=None):
    rng = np.random.default_rng(seed)
    truth = (np.arange(p)[:, None] % (q + 1) == np.arange(q)) * rng.uniform(0.8, 1.5, (p, q))
    truth *= rng.choice([-1, 1], (p, q))
    spread = rng.uniform(0.6, 1.2, p) if noise is None else noise
    return rng.normal(size=(n, q)) @ truth.T + spread * rng.normal(size=(n, p)) + 5, truth


def standardised(X):
    return (X - np.nanmean(X, axis=0)) / np.nanstd(X, axis=0)


def wrong_cells(support, loadings, truth):
    return np.count_nonzero((support @ np.abs(aligned(loadings, truth)) > 0) != (truth != 0))


@pytest.mark.parametrize("prior", ["ard", "spike_and_slab"])
@pytest.mark.parametrize("noise", ["diagonal", "isotropic"])
@pytest.mark.parametrize(
    ("shape", "holes"),
    [((600, 24, 3), 0), ((600, 24, 3), 0.3), ((100, 700, 4), 0), ((900, 120, 14), 0)],
)
def test_the_bound_never_falls_and_rank_and_support_are_found(prior, noise, shape, holes):
    X, truth = simple_structure(*shape, noise=0.8 if noise == "isotropic" else None)
    model = ls.BayesianFactorAnalysis(prior=prior, noise=noise).fit(X := blanked(X, holes))
    assert np.diff(model.lower_bounds_).min() > -1e-9
    assert model.lower_bound_ < model.score(X)
    assert model.n_components_ == truth.shape[1]
    if prior == "spike_and_slab":
        assert wrong_cells(model.inclusion_ > 0.5, model.loadings_, truth) <= 0.02 * truth.size


def test_the_bound_is_that_at_which_plain_variational_bayes_ends():
    Z = standardised(simple_structure(80, 9, 2)[0])
    model = ls.BayesianFactorAnalysis(tol=1e-12).fit(Z)
    state = (
        model.components_.T,
        model.noise_variance_,
        np.ones(2),
        np.tile(0.01 * np.eye(2), (9, 1, 1)),
    )
    for _ in range(3000):
        bound, state = reference.ard_step(Z, *state)
    assert_allclose(model.lower_bound_, bound, atol=1e-7)
    assert_allclose(model.components_.T @ model.components_, state[0] @ state[0].T, atol=1e-4)


def test_noise_supports_no_factor_and_a_limit_is_kept():
    with pytest.warns(ls.IdentificationWarning, match="no factors"):
        ls.BayesianFactorAnalysis().fit(np.random.default_rng(0).normal(size=(500, 20)))
    assert ls.BayesianFactorAnalysis(2).fit(simulate(500, 30, 5)).n_components_ == 2


@pytest.mark.parametrize("holes", [0, 0.2])
@pytest.mark.parametrize(("alpha", "ratio"), [(None, 1), (0.05, 1), (0.2, 0.4)])
def test_sparse_factors_meet_the_conditions_for_a_maximum(alpha, ratio, holes):
    Z = standardised(blanked(simple_structure(300, 12, 3)[0], holes))
    model = ls.SparseFactorAnalysis(3, alpha=alpha, l1_ratio=ratio, tol=1e-13).fit(Z)
    loadings = model.components_.T
    slopes, by_noise = reference.likelihood_gradient(
        Z, loadings, model.noise_variance_, model.mean_
    )
    pulls = (alpha or 0) * (ratio * np.sign(loadings) + (1 - ratio) * loadings)
    assert 0 < np.count_nonzero(loadings) < loadings.size
    assert_allclose(slopes[loadings != 0], pulls[loadings != 0], atol=1e-5)
    assert not alpha or np.abs(slopes[loadings == 0]).max() < model.alpha_ * ratio + 1e-5
    assert_allclose(by_noise, 0, atol=1e-5)


@pytest.mark.parametrize(("alpha", "ratio"), [(None, 1), (1, 1), (4, 0.5)])
def test_sparse_components_meet_the_conditions_for_a_minimum(alpha, ratio):
    X = simple_structure(200, 12, 3)[0]
    model = ls.SparsePCA(3, alpha=alpha, l1_ratio=ratio, tol=1e-15).fit(X)
    X, patterns = X - X.mean(axis=0), np.sqrt(200) * model.loadings_.T * X.std(axis=0)
    scores = best_scores(X, patterns)
    slopes, size = scores.T @ (X - scores @ patterns), np.sqrt(np.mean(X**2) * 200)
    pulls = model.alpha_ * (ratio * np.sign(patterns) + (1 - ratio) * patterns / size)
    assert_allclose(slopes[patterns != 0], pulls[patterns != 0], atol=1e-4)
    assert np.abs(slopes[patterns == 0]).max() < model.alpha_ * ratio + 1e-4


@pytest.mark.parametrize("name", ["wine", "diabetes"])
def test_sparse_components_are_scikit_learns_or_better(name):
    X = standardised(real(name).to_numpy())
    ours, theirs = (
        ls.SparsePCA(3, alpha=1).fit(X),
        decomposition.SparsePCA(3, random_state=0).fit(X),
    )
    assert ours.error_[-1] <= theirs.error_[-1] * (1 + 1e-7)
    theirs.components_ = ours.components_
    assert_allclose(ours.transform(X), theirs.transform(X), atol=1e-10)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("shape", [(1000, 20, 3), (200, 600, 4)])
@pytest.mark.parametrize("model", [ls.SparseFactorAnalysis(), ls.SparsePCA()], ids=str)
def test_bic_recovers_a_simple_structure(model, shape, seed):
    X, truth = simple_structure(*shape, seed, noise=0.9)
    model = model.set_params(n_components=shape[2]) if isinstance(model, ls.SparsePCA) else model
    loadings = model.fit(X).loadings_
    assert wrong_cells(loadings != 0, loadings, truth) <= 0.02 * truth.size
    assert_array_equal(model.path_.alpha[model.path_.bic.idxmin()], model.alpha_)


@pytest.mark.filterwarnings("ignore::loadstone.HeywoodWarning")
@pytest.mark.parametrize("name", ["wine", "breast_cancer", "diabetes", "digits"])
def test_default_fits_converge_on_real_data_from_the_best_maximum(name):
    X, spike = real(name), ls.BayesianFactorAnalysis(prior="spike_and_slab")
    for model in (ls.SparseFactorAnalysis(), ls.SparsePCA(), ls.BayesianFactorAnalysis(), spike):
        assert model.fit(X).converged_
    best = ls.FactorAnalysis(4, min_uniqueness=0.005).fit(X).score(X)
    assert_allclose(ls.SparseFactorAnalysis(4, alpha=0).fit(X).score(X), best, atol=1e-4)


def test_components_beyond_the_rank_are_zero():
    X = np.c_[simple_structure(100, 6, 2)[0], np.full(100, 3)]
    with pytest.warns(ls.DataWarning, match="constant in column 6"):
        model = ls.SparsePCA(None, alpha=1).fit(X)
    assert not model.components_[6].any()
    assert np.isfinite(model.transform(X)).all()
