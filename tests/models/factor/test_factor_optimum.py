"""The default solver reaches the maximum, and says so only when it has."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import decomposition
from sklearn.exceptions import ConvergenceWarning

import loadstone as ls
from datasets import BEST_KNOWN, DATA, blocks, real, simulate, two_factors
from models.factor import reference
from workloads import factor_data

pytestmark = pytest.mark.filterwarnings("ignore::loadstone.HeywoodWarning")


def z_scored(name):
    X = real(name).to_numpy(float)
    return (X - X.mean(axis=0)) / X.std(axis=0)


@pytest.mark.parametrize(("name", "q"), BEST_KNOWN)
def test_every_seed_reaches_the_best_known_likelihood_on_raw_data(name, q):
    X = real(name)
    jacobian = len(X) * np.log(X.std(ddof=0)).sum()
    for seed in range(10):
        model = ls.FactorAnalysis(q, random_state=seed).fit(X)
        total = reference.log_density(reference.of(model), X.to_numpy()).sum()
        assert model.converged_
        assert total + jacobian > BEST_KNOWN[name, q] - 0.05
        assert_allclose(model.loglike_[-1], total, atol=1e-4)


@pytest.mark.parametrize(("name", "q"), BEST_KNOWN)
def test_with_rs_bound_it_matches_or_beats_factanal(name, q):
    answer = json.loads((DATA / "r_answers.json").read_text())["factanal"][f"{name}:{q}"]
    Z = z_scored(name)
    theirs = 0, np.array(answer["loadings"]), np.array(answer["uniquenesses"])
    model = ls.FactorAnalysis(q, min_uniqueness=0.005).fit(real(name))
    ours = 0, model.loadings_, model.uniquenesses_
    gap = reference.log_density(ours, Z).sum() - reference.log_density(theirs, Z).sum()
    assert gap > -1e-6
    if gap < 0.01:
        assert_allclose(model.uniquenesses_, answer["uniquenesses"], atol=1e-4)


@pytest.mark.parametrize("seed", range(12))
def test_a_converged_fit_meets_the_conditions_for_a_maximum(seed):
    rng = np.random.default_rng(seed)
    n, p = rng.choice([40, 200, 900]), rng.choice([12, 70, 300])
    X = simulate(n, p, 3, seed)
    model = ls.FactorAnalysis(rng.integers(1, 7)).fit(X)
    assert model.converged_
    assert np.diff(model.loglike_).min(initial=0) > -1e-6
    stepped = reference.em_step(reference.of(model), X, np.ones(n))
    stepped = *stepped[:2], np.maximum(stepped[2], 1e-6 * X.var(axis=0))
    assert reference.log_density(stepped, X).mean() - model.score(X) < 3 * model.tol


def test_plain_em_rises_to_the_same_maximum():
    X = two_factors()
    em, default = ls.FactorAnalysis(2, solver="em").fit(X), ls.FactorAnalysis(2).fit(X)
    assert em.converged_ and np.all(np.diff(em.loglike_) > 0)
    assert_allclose(em.score(X), default.score(X), atol=3e-8)
    assert_allclose(em.loadings_, default.loadings_, atol=1e-3)


@pytest.mark.parametrize("solver", ["auto", "em"])
def test_an_unfinished_fit_says_so(solver):
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        model = ls.FactorAnalysis(5, solver=solver, max_iter=2).fit(real("breast_cancer"))
    assert not model.converged_ and model.n_iter_ == 2


def test_one_start_is_not_enough_on_breast_cancer():
    X = real("breast_cancer")
    one, many = (ls.FactorAnalysis(10, n_init=n).fit(X).loglike_[-1] for n in (1, 40))
    assert many > one + 100


def test_a_start_at_the_maximum_stays_there():
    X = real("breast_cancer")
    model = ls.FactorAnalysis(10).fit(X)
    best = model.loglike_[-1]
    started = ls.FactorAnalysis(10, n_init=1, noise_variance_init=model.noise_variance_).fit(X)
    assert_allclose(started.loglike_[0], best, atol=1e-4)
    assert_allclose(model.set_params(warm_start=True, n_init=1).fit(X).loglike_[0], best, atol=1e-4)


@pytest.mark.parametrize("shape", [(500, 12), (80, 400)])
def test_factors_are_in_canonical_form(shape):
    model = ls.FactorAnalysis(4).fit(simulate(*shape, 4))
    gram = model.components_ / model.noise_variance_ @ model.components_.T
    assert_allclose(gram, np.diag(np.diag(gram)), atol=1e-9 * gram.max())
    assert np.all(np.diff(np.sum(model.loadings_**2, axis=0)) < 0)
    assert np.all(model.loadings_.sum(axis=0) > 0)
    assert_allclose(model.communalities_ + model.uniquenesses_, 1, atol=1e-4)


@pytest.mark.parametrize("shape", [(400, 30), (300, 500), (9000, 700)])
def test_the_same_seed_gives_the_same_bits(shape):
    X = simulate(*shape, 3)
    first, second = (ls.FactorAnalysis(4, n_init=3).fit(X) for _ in range(2))
    assert_array_equal(first.components_, second.components_)


@pytest.mark.parametrize(
    ("n", "p"),
    [(500, 64), (500, 65), (200, 256), (200, 257), (2000, 360), (2000, 361), (7999, 700),
     (8000, 700), (300, 1280), (300, 1281)],
)  # fmt: skip
def test_both_sides_of_each_switch_give_the_dense_maximum(n, p):
    X = simulate(n, p, 3)
    model = ls.FactorAnalysis(3).fit(X)
    root = np.sqrt(model.noise_variance_)
    scaled = np.cov(X.T, ddof=0) / root / root[:, None]
    values, vectors = np.linalg.eigh(scaled)
    loadings = vectors[:, -3:] * np.sqrt(values[-3:] - 1)
    assert_allclose(np.sum(loadings**2, axis=1) + 1, np.diag(scaled), atol=2e-4)
    best = reference.log_density((model.mean_, root[:, None] * loadings, root**2), X).mean()
    assert_allclose(model.loglike_[-1] / n, best, rtol=0, atol=2e-8)


@pytest.mark.parametrize(
    ("n", "p", "q"),
    [(2436, 25, 5), (200_000, 100, 30), (200_000, 25, 8), (10_000, 1000, 20), (400, 5000, 10),
     (500, 9, 1)],
)  # fmt: skip
def test_the_default_finds_the_true_number_of_factors(n, p, q):
    assert ls.FactorAnalysis().fit(factor_data(n, p, q)).n_components_ == q


@pytest.mark.parametrize("name", ["bfi", "diabetes"])
def test_minor_factors_are_taken_only_if_they_lower_bic(name):
    X = real(name)
    candidates = range(1, min(13, X.shape[1] - 4))
    best = min(candidates, key=lambda q: ls.FactorAnalysis(q).fit(X).bic(X))
    assert ls.FactorAnalysis().fit(X).n_components_ == best


@pytest.mark.parametrize("shape", [(1000, 10), (100, 600)])
def test_noise_gets_one_factor_and_a_warning(shape):
    with pytest.warns(ls.IdentificationWarning, match="support no factors"):
        model = ls.FactorAnalysis().fit(np.random.default_rng(0).normal(size=shape))
    assert model.n_components_ == 1


def test_none_means_as_many_factors_as_features():
    X = two_factors()
    with pytest.warns(ls.IdentificationWarning):
        model = ls.FactorAnalysis(None).fit(X)
    assert model.components_.shape == (8, 8)
    assert_allclose(model.get_covariance(), np.cov(X.T, ddof=0), atol=1e-6)


def test_a_uniqueness_stops_at_its_bound_and_is_named():
    correlation = pd.DataFrame([[1, 0.8, 0.8], [0.8, 1, 0.5], [0.8, 0.5, 1]], columns=list("abc"))
    with pytest.warns(ls.HeywoodWarning, match="column 'a' is at its bound"):
        model = ls.FactorAnalysis(1).fit(ls.Moments(correlation, 200))
    assert model.converged_
    assert_allclose(model.uniquenesses_, [1e-6, 0.36, 0.36], rtol=1e-4)


@pytest.mark.parametrize(("p", "q", "degrees"), [(8, 6, -5), (2, 1, -1)])
def test_too_many_factors_fit_with_a_warning(p, q, degrees):
    X = two_factors()[:, :p]
    with pytest.warns(ls.IdentificationWarning, match=f"{degrees} degrees of freedom"):
        model = ls.FactorAnalysis(q).fit(X)
    assert_allclose(model.get_covariance(), np.cov(X.T, ddof=0), atol=1e-3)


@pytest.mark.parametrize(
    "X",
    [
        real("diabetes").to_numpy(),
        blocks(1000, [3, 12], [0.95, 0.75]),
        blocks(1000, [12, 3], [0.85, 0.97]),
        blocks(1000, [6, 100], [0.96, 0.4]),
    ],
)
def test_one_factor_picks_the_better_of_a_tight_and_a_large_group(X):
    rival = decomposition.FactorAnalysis(1, tol=1e-6).fit(X)
    assert ls.FactorAnalysis(1).fit(X).score(X) > rival.score(X) - 1e-8


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("sizes", "loadings"), [([4, 4, 1000], [0.97, 0.97, 0.5]), ([5, 1000], [0.9, 0.5])]
)
def test_a_factor_on_few_features_is_found_beside_a_large_one(sizes, loadings, seed):
    X = blocks(2000, sizes, loadings, seed)
    assert ls.FactorAnalysis().fit(X).n_components_ == len(sizes)
    assert ls.FactorAnalysis().fit(ls.Moments.from_data(X)).n_components_ == len(sizes)
