"""What users must get from tables with holes."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import subspace_angles
from sklearn.exceptions import ConvergenceWarning
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline

import loadstone as ls
from datasets import DATA, blanked, named, random_mixture, real, simulate, two_factors
from models import missing_reference as reference
from models.factor import reference as factor
from workloads import factor_data, holes

R = json.loads((DATA / "r_answers.json").read_text())
BFI = pd.read_csv(DATA / "bfi.csv")
H = blanked(two_factors(600), 0.15)
heywood_is_expected = pytest.mark.filterwarnings("ignore::loadstone.HeywoodWarning")


@pytest.mark.parametrize("q", [3, 5])
def test_bfi_gets_lavaans_likelihood(q):
    model, expected = ls.FactorAnalysis(q).fit(BFI), R["lavaan_fiml"][str(q)]
    assert_allclose(
        [model.loglike_[-1], model.score(BFI) * 2800], expected["logl"], rtol=0, atol=0.01
    )
    assert_allclose(model.noise_variance_, expected["noise_variance"], atol=1e-3)


def test_bfi_gets_lavaans_moments():
    moments = ls.Moments.from_data(BFI)
    assert_allclose(moments.mean, R["lavaan_moments"]["mean"], atol=1e-5)
    assert_allclose(moments.covariance, R["lavaan_moments"]["covariance"], atol=1e-4)


def test_holes_that_depend_on_observed_columns_cause_no_bias():
    whole = two_factors(40_000)
    X = whole.copy()
    X[whole[:, 0] > 0, 1:3] = X[whole[:, 4] < -0.5, 5] = np.nan
    truth, model = ls.FactorAnalysis(2).fit(whole), ls.FactorAnalysis(2).fit(X)
    dropped = ls.FactorAnalysis(2).fit(X[~np.isnan(X).any(axis=1)])
    assert np.abs(model.mean_).max() < 0.03 < 0.3 < np.abs(dropped.mean_).max()
    errors = [
        np.abs(fit.get_covariance() - truth.get_covariance()).max() for fit in (model, dropped)
    ]
    assert errors[0] < 0.03 < 0.3 < errors[1]
    assert subspace_angles(model.components_.T, truth.components_.T).max() < 0.03


def test_the_benchmark_workload_reaches_its_likelihood_and_intervals_cover():
    X, whole = holes()
    model = ls.FactorAnalysis(10).fit(X[:50_000])
    assert model.score(X[50_000:]) > -135.77
    means, deviations = model.impute(X[50_000:], return_std=True)
    covered = (np.abs(means - whole[50_000:]) < 1.96 * deviations)[np.isnan(X[50_000:])]
    assert 0.94 < covered.mean() < 0.96


@heywood_is_expected
@pytest.mark.parametrize(
    ("name", "q"),
    [("wine", 5), ("diabetes", 3), ("diabetes", 5), ("breast_cancer", 5), ("breast_cancer", 10)],
)
def test_one_hole_gives_the_complete_datas_optimum(name, q):
    # The row with the hole has next to no weight, so the complete-data solver knows the answer.
    X = real(name).to_numpy()
    expected = ls.FactorAnalysis(q).fit(X)
    extra = np.r_[np.nan, X[0, 1:]]
    for seed in range(3):
        model = ls.FactorAnalysis(q, random_state=seed)
        model.fit(np.vstack([X, extra]), sample_weight=np.r_[np.ones(len(X)), 1e-9])
        assert model.converged_
        assert_allclose(model.loglike_[-1], expected.loglike_[-1], rtol=0, atol=0.01)


@heywood_is_expected
@pytest.mark.parametrize(("name", "q"), [("wine", 5), ("diabetes", 3), ("breast_cancer", 5)])
def test_with_many_holes_it_converges_at_the_bound_and_beats_long_em(name, q):
    X = blanked(real(name).to_numpy(), 0.15)
    model = ls.FactorAnalysis(q).fit(X)
    assert model.converged_
    with pytest.warns(UserWarning):
        em = ls.FactorAnalysis(q, solver="em", tol=0, max_iter=2000).fit(X)
    assert model.loglike_[-1] > em.loglike_[-1] - 1e-5
    assert_allclose(
        model.loglike_[-1], reference.log_density(reference.of(model), X).sum(), atol=1e-4
    )


@pytest.mark.parametrize(
    ("n", "p", "q", "share"), [(3000, 25, 5, 0.2), (20_000, 60, 4, 0.8), (300, 1500, 6, 0.3)]
)
def test_the_default_finds_the_true_number_of_factors(n, p, q, share):
    assert ls.FactorAnalysis().fit(blanked(factor_data(n, p, q), share)).n_components_ == q


def test_moments_warn_of_columns_never_seen_together():
    X = two_factors()
    X[::2, 0] = X[1::2, 1] = np.nan
    with pytest.warns(ls.IdentificationWarning, match="columns 0, 1"):
        ls.Moments.from_data(X)


def test_a_blank_row_gets_the_prior():
    blank = np.full((1, 8), np.nan)
    model, mixture = ls.FactorAnalysis(2).fit(H), random_mixture(3, 8, 2)
    means, covariances = model.posterior(blank)
    assert_allclose(means, 0)
    assert_allclose(covariances[0], np.eye(2), atol=1e-14)
    assert_allclose(model.impute(blank)[0], model.mean_)
    assert_allclose([model.score(blank), mixture.score(blank)], 0, atol=1e-14)
    assert_allclose(mixture.predict_proba(blank)[0], mixture.weights_)


@pytest.mark.parametrize(("count", "degrees"), [(1, None), (3, None), (3, 8)])
def test_draws_have_the_conditional_moments(count, degrees):
    model = random_mixture(count, 6, 2, degrees=degrees)
    row = np.array([[np.nan, 0.5, np.nan, -2, np.nan, 1]])
    [draws] = model.sample_imputations(row.repeat(100_000, axis=0), 1)
    mean, deviation = model.impute(row, return_std=True)
    assert_allclose(draws.mean(axis=0), mean[0], atol=0.03)
    assert_allclose(draws.std(axis=0), deviation[0], rtol=0.015, atol=1e-9)
    if count == 1:
        precision = np.linalg.inv(factor.covariance(reference.of(model).components[0]))
        assert_allclose(np.cov(draws[:, ::2].T), np.linalg.inv(precision[::2, ::2]), atol=0.04)


@pytest.mark.filterwarnings("ignore:.IterativeImputer")
def test_the_imputer_beats_scikit_learns_in_a_pipeline():
    whole = simulate(2000, 12, 2)
    X, y = named(blanked(whole, 0.3)), whole.sum(axis=1)
    ours, simple, iterative = (
        make_pipeline(imputer, LinearRegression()).fit(X, y).score(X, y)
        for imputer in (ls.FactorImputer(), SimpleImputer(), IterativeImputer(max_iter=100))
    )
    assert ours > iterative > simple


@pytest.mark.parametrize("degrees", [None, "fit"])
@pytest.mark.parametrize("count", [4, 14])
def test_mixtures_find_clusters_through_holes(count, degrees):
    truth = random_mixture(count, 40, 3, degrees=degrees and 6)
    whole, labels = truth.sample(6000)
    X = blanked(whole, 0.3)
    model = ls.MixtureOfFactorAnalyzers(count, 3, degrees_of_freedom=degrees).fit(X)
    assert adjusted_rand_score(labels, model.predict(X)) > 0.98
    assert model.score(X) > truth.score(X)


def test_a_feature_that_one_cluster_never_shows():
    whole, labels = random_mixture(2, 8, 1, spread=4).sample(600)
    whole[labels == 0, 3] = np.nan
    model = ls.MixtureOfFactorAnalyzers(2, 1).fit(whole)
    assert adjusted_rand_score(labels, model.predict(whole)) == 1
    assert model.impute(whole, return_std=True)[1].max() < 3 * np.nanstd(whole[:, 3])


@pytest.mark.parametrize(
    ("n", "p", "share", "chunks"),
    [(12_000, 30, 0.3, 20), (20_000, 40, 0.7, 20), (700, 9000, 0, 10)],
)
@heywood_is_expected
def test_the_online_estimate_is_nearly_as_good_as_the_batch_one(n, p, share, chunks):
    whole = factor_data(n + 500, p, 3)
    X, new = blanked(whole[:n], share), whole[n:]
    online = ls.FactorAnalysis(3)
    for chunk in np.array_split(X, chunks):
        online.partial_fit(chunk)
    batch = ls.FactorAnalysis(3).fit(X)
    n_parameters = 5 * p - 3  # means, noise and loadings, less the three angles of a rotation
    # In units of what the batch fit itself loses to sampling error.
    assert batch.score(X) - online.score(X) < 0.5 * n_parameters / (2 * n)
    assert online.score(new) > ls.FactorAnalysis(3).fit(chunk).score(new)


def test_a_later_chunk_may_lack_a_column_or_be_one_row():
    model = ls.FactorAnalysis(2).partial_fit(two_factors(2000))
    before = model.get_covariance()
    model.partial_fit(np.where(np.arange(8) == 3, np.nan, two_factors(50, seed=1)))
    model.partial_fit(H[:1])
    assert_allclose(model.get_covariance(), before, atol=0.02)


@pytest.mark.parametrize("seed", range(8))
def test_a_design_of_forms_with_few_anchors_reaches_the_best_maximum(seed):
    whole = simulate(900, 25, 3, seed)
    form, column = np.arange(900)[:, None] % 3, np.arange(25)
    X = np.where((column < 4) | ((column - 4) // 7 == form), whole, np.nan)
    with warnings.catch_warnings(action="ignore", category=ls.HeywoodWarning):
        informed = ls.FactorAnalysis(3, n_init=1, warm_start=True).fit(whole).fit(X)
        assert ls.FactorAnalysis(3).fit(X).loglike_[-1] > informed.loglike_[-1] - 0.01


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("n", "p", "share"), [(20, 100, 0.5), (30, 300, 0.7), (15, 10, 0.3)])
def test_few_observations_give_a_finite_fit_and_few_factors(n, p, share):
    X = blanked(simulate(n, p, 3), share)
    assert ls.FactorAnalysis().fit(X).n_components_ <= 4
    for q in (6, 9):
        assert np.isfinite(ls.FactorAnalysis(q).fit(X).impute(X)).all()


def test_the_imputer_warns_of_a_nearly_blank_column():
    X = named(H)
    X.loc[5:, "v3"] = np.nan
    with pytest.warns(ls.DataWarning, match="too few observed cells in column 'v3'"):
        ls.FactorImputer().fit(X)


def test_refitted_models_draw_different_noise():
    first, second = (ls.FactorAnalysis(2).fit(rows) for rows in (H, H[1:]))
    noises = [
        (model.sample_imputations(H, 1)[0] - model.impute(H))[np.isnan(H)]
        for model in (first, second)
    ]
    assert abs(np.corrcoef(noises)[0, 1]) < 0.15


def test_moments_warn_when_a_column_is_seen_too_seldom():
    X = simulate(60, 15, 2)
    X[5:, 14] = np.nan
    with pytest.warns(ConvergenceWarning, match="too few cells"):
        ls.Moments.from_data(X)
