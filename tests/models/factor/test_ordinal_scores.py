"""A model of polychoric correlations is calibrated for the answers as they were observed."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import log_ndtr, logsumexp
from scipy.stats import norm

import loadstone as ls
from datasets import blanked, named

PHI = np.array([[1, 0.4], [0.4, 1]])
LOADINGS = np.kron(np.eye(2), [[0.8], [0.7], [0.7], [0.6], [0.6]])
for_any_cuts = pytest.mark.parametrize("cuts", [[1], [-1, 0, 0.6, 1.5]], ids=["rare", "Likert"])


def answers(cuts, n=20_000, **settings):
    """The model, the answers, and the true factors in the model's order."""
    rng = np.random.default_rng(0)
    factors = rng.multivariate_normal([0, 0], PHI, n)
    noise = np.sqrt(1 - np.square(LOADINGS).sum(axis=1)) * rng.normal(size=(n, 10))
    X = np.digitize(factors @ LOADINGS.T + noise, cuts).astype(float)
    rotation = ls.Rotation("target", target=LOADINGS)
    return ls.FactorAnalysis(2, rotation=rotation, **settings).fit(ls.polychoric(X)), X, factors


@for_any_cuts
def test_determinacy_is_the_correlation_of_scores_with_factors(cuts):
    model, X, factors = answers(cuts, 40_000)
    actual = np.diag(np.corrcoef(factors.T, model.transform(X).T), 2)
    assert_allclose(model.factor_determinacy_, actual, atol=0.01)
    assert_allclose(model.summary().factors.loc["determinacy"], actual, atol=0.01)


@for_any_cuts
@pytest.mark.parametrize("holes", [0, 0.4])
def test_posteriors_are_calibrated_for_low_and_for_high_answers(cuts, holes):
    model, X, factors = answers(cuts)
    means, covariances = model.posterior(blanked(X, holes))
    errors = np.linalg.solve(np.linalg.cholesky(covariances), (factors - means)[..., None])[..., 0]
    for rows in means[:, 0] < 0, means[:, 0] > 0.8:
        assert_allclose(errors[rows].mean(axis=0), 0, atol=0.06)
        assert_allclose(np.cov(errors[rows].T), np.eye(2), atol=0.08)


@pytest.mark.parametrize("holes", [0, 0.3])
def test_other_scores_keep_their_properties(holes):
    model, X, factors = answers([0.5])
    X = np.where(np.arange(10) % 5 == 0, X, blanked(X, holes))  # each factor keeps an item
    for kind, expected in {"ten_berge": PHI, "anderson_rubin": np.eye(2)}.items():
        assert_allclose(np.cov(model.set_params(scores=kind).transform(X).T), expected, atol=0.05)
    slopes = np.linalg.lstsq(factors, model.set_params(scores="bartlett").transform(X))[0]
    assert_allclose(slopes, np.eye(2), atol=0.05)


def test_the_many_who_endorse_no_rare_item_get_their_true_spread():
    normal = np.random.default_rng(1).normal
    trait = normal(size=100_000)
    X = 0.85 * trait[:, None] + np.sqrt(1 - 0.85**2) * normal(size=(100_000, 8)) > 1.5
    model = ls.FactorAnalysis(1).fit(ls.polychoric(X))
    covariance = model.posterior(np.zeros((1, 8)))[1].item()
    assert_allclose(covariance, trait[~X.any(axis=1)].var(), rtol=0.04)


def test_posteriors_and_probabilities_are_those_of_quadrature():
    _, X, factors = answers([-0.5, 1], 2000)
    measured = 50 + 10 * factors[:, 0] + 20 * np.random.default_rng(1).normal(size=2000)
    moments = ls.polychoric(np.c_[X[:, :4], measured])
    model = ls.FactorAnalysis(1).fit(moments)
    rows = np.array(list(product([0, 1, 2], [0, 2, np.nan], [0, 1], [2], [20, 70, np.nan])))
    grid = np.linspace(-8, 8, 801)
    logs = np.tile(norm.logpdf(grid) + np.log(0.02), (len(rows), 1))
    for (i, j), cell in np.ndenumerate(rows):
        if np.isnan(cell):
            continue
        centre, spread = model.components_[0, j] * grid, np.sqrt(model.noise_variance_[j])
        if j == 4:
            scale = measured.std()
            logs[i] += norm.logpdf(cell, measured.mean() + scale * centre, scale * spread)
        else:
            edges = np.r_[-np.inf, moments.thresholds[j], np.inf][int(cell) :][:2, None]
            logs[i] += logsumexp(log_ndtr((edges - centre) / spread), 0, [[-1], [1]])
    totals = logsumexp(logs, axis=1)
    shares = np.exp(logs - totals[:, None])
    means, covariances = model.posterior(rows)
    assert_allclose(model.score_samples(rows), totals, atol=0.005)
    assert_allclose(means[:, 0], shares @ grid, atol=0.005)
    assert_allclose(covariances[:, 0, 0], shares @ grid**2 - (shares @ grid) ** 2, rtol=0.02)
    assert_allclose(model.transform(rows[5:6]), means[5:6])


def test_answers_that_two_copies_of_an_item_nearly_rule_out_get_finite_scores():
    X = answers([-1, 0, 1], 500)[1][:, [0, 0, 1, 2]]
    model = ls.FactorAnalysis(1).fit(ls.polychoric(X))
    rows = np.array(list(product(range(4), repeat=4)))
    means, covariances = model.posterior(rows)
    assert np.abs(means).max() < 3 and 0 < covariances.min() < covariances.max() < 1
    assert_allclose(np.exp(model.score_samples(rows)).sum(), 1, atol=0.1)


def test_criteria_count_thresholds_and_find_the_number_of_factors():
    _, X, _ = answers([-1, 0, 1], 1500)
    models = [ls.FactorAnalysis(q, n_init=1).fit(ls.polychoric(X)) for q in (1, 2)]
    assert_allclose(models[0].aic(X), -2 * models[0].score(X) * 1500 + 2 * (30 + 10))
    assert models[1].bic(X) < models[0].bic(X)


def test_a_sample_is_of_answers_like_the_fitted_ones():
    _, X, factors = answers([0, 1], 3000)
    rows = named(3 + 2 * X[:, :4]).assign(
        v0=pd.Categorical.from_codes(X[:, 0].astype(int), ["low", "mid", "high"], True),
        size=100 + 5 * (factors[:, 0] + X[:, 9]),
    )
    drawn = ls.FactorAnalysis(1).fit(moments := ls.polychoric(rows)).sample(20_000)
    again = ls.polychoric(drawn)
    assert [levels.tolist() for levels in again.categories[:2]] == [
        ["low", "mid", "high"],
        [3, 5, 7],
    ]
    assert_allclose(again.thresholds[:4], moments.thresholds[:4], atol=0.03)
    assert_allclose(again.correlation, moments.correlation, atol=0.05)
    assert_allclose(
        drawn["size"].agg(["mean", "std"]), rows["size"].agg(["mean", "std"]), rtol=0.02
    )
