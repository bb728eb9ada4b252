"""Whole-number weights count rows. Any others are sampling weights."""

from functools import cache

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose

import loadstone as ls
from datasets import blanked, for_any_model, named, two_factors
from estimators import for_every_kind, for_iterated_models, spec_of
from internals import effective_rows

X = for_any_model()
WEIGHTS = np.random.default_rng(0).lognormal(size=300)
KISH = WEIGHTS.sum() ** 2 / (WEIGHTS @ WEIGHTS)
TWO = "f =~ x0 + x1 + x2 + x3; g =~ x4 + x5 + x6 + x7"


def pairs(cells, weights):
    return list(zip(np.array_split(cells, 3), np.array_split(weights, 3), strict=True))


def from_file(cells, weights, folder):
    named(cells).assign(w=weights).to_parquet(folder / "a.parquet")
    return ls.scan(folder / "a.parquet", weights="w"), None


SOURCES = {
    "array": lambda cells, weights, _: (cells, weights),
    "chunks": lambda cells, weights, _: (ls.Chunks(np.array_split(cells, 3)), weights),
    "weighted chunks": lambda *rows: (ls.Chunks(pairs(*rows[:2]), weighted=True), None),
    "Dask": lambda cells, weights, _: (da.from_array(cells, (70, -1)), da.from_array(weights, 50)),
    "file": from_file,
}


@for_every_kind
@pytest.mark.parametrize("unit", [1e-9, 1234.5])
def test_only_the_ratios_of_sampling_weights_matter(kind, unit):
    one, other = kind.fit(X, WEIGHTS), kind.fit(X, unit * WEIGHTS)
    assert_allclose(kind.scores(one, X), kind.scores(other, X), atol=100 * kind.precision)
    assert str(kind.inner(one).summary()) == str(kind.inner(other).summary())


@for_every_kind
def test_equal_sampling_weights_are_no_weights(kind):
    assert_allclose(kind.scores(kind.fit(X, 0.01), X), kind.scores(kind.fitted(), X), atol=1e-6)


@cache
def n_parameters(make):
    """From the AIC of rows that have no weights."""
    model = make().fit(X)
    return round(model.aic(X) / 2 + len(X) * model.score(X))


@for_iterated_models
@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
@pytest.mark.parametrize("holes", [0, 0.1])
def test_criteria_use_the_effective_number_of_rows_that_are_not_blank(
    make, source, holes, tmp_path
):
    cells = blanked(X, holes)
    padded = np.r_[cells, np.full((50, 8), np.nan)], np.r_[WEIGHTS, np.full(50, 99)]
    rows, weights = source(*padded, tmp_path)
    model = make().fit(rows, sample_weight=weights)
    total = KISH * model.score(
        rows if source is from_file else cells, None, None if source is from_file else WEIGHTS
    )
    total *= padded[1].sum() / WEIGHTS.sum() if source is from_file else 1
    assert model.loglike_[-1] == pytest.approx(total)
    assert model.bic(rows, weights) == pytest.approx(np.log(KISH) * n_parameters(make) - 2 * total)


@pytest.mark.parametrize("model", [ls.FactorAnalysis(2), ls.PCA(2)], ids=str)
def test_a_source_that_is_read_once_takes_sampling_weights(model):
    expected = str(model.fit(X, sample_weight=WEIGHTS).summary())
    assert str(model.fit(ls.Chunks(iter(pairs(X, WEIGHTS)), weighted=True)).summary()) == expected


def test_moments_add_as_if_their_rows_were_weighted_together():
    weights = np.r_[np.ones(100), np.full(100, 5), WEIGHTS[200:]]
    total = sum(ls.Moments.from_data(*pair) for pair in pairs(X, weights))
    assert total.n_samples == pytest.approx(weights.sum() ** 2 / (weights @ weights))
    assert_allclose(total.covariance, np.cov(X.T, aweights=weights, ddof=0))


@for_iterated_models
@pytest.mark.parametrize("holes", [0, 0.1])
def test_partial_fit_keeps_the_ratios_between_batches(make, holes):
    light, heavy = blanked(X, holes), blanked(for_any_model(seed=1), holes) + 0.3
    model = make().fit(light, sample_weight=0.1).partial_fit(heavy, sample_weight=0.9)
    mean = spec_of(model).means(model)
    expected = 0.1 * np.nanmean(light) + 0.9 * np.nanmean(heavy)
    assert mean.mean() == pytest.approx(expected, abs=0.01)
    assert effective_rows(model) == pytest.approx(
        300 / (0.1**2 + 0.9**2), rel=0.2 * bool(holes) + 1e-9
    )


def unequal_sample(seed, n=6000):
    """Rows far out in the first two columns are sampled up to eight times as often."""
    population = two_factors(n, seed)
    chances = np.clip(0.11 + 0.35 * np.abs(population[:, 0] - population[:, 5]) ** 2, None, 0.9)
    chosen = np.random.default_rng(seed + 10**6).random(n) < chances
    return population[chosen], 1 / chances[chosen]


def test_a_true_structural_model_is_rejected_as_often_as_its_test_says():
    fits = [ls.SEM(TWO).fit(X, sample_weight=w) for X, w in map(unequal_sample, range(150))]
    assert np.mean([fit.fit_indices_["chisq"] for fit in fits]) == pytest.approx(19, abs=1.5)
    estimates, errors = (np.array([fit.parameters_[key] for fit in fits]) for key in ("est", "se"))
    free = errors[0] > 0
    assert_allclose(errors.mean(axis=0)[free], estimates.std(axis=0)[free], rtol=0.2)


def test_a_true_factor_model_is_rejected_as_often_as_its_test_says():
    weights = np.random.default_rng(0).lognormal(0, 0.7, (150, 2000))
    model = ls.FactorAnalysis(2)
    values = [
        model.fit(two_factors(2000, seed + 1), sample_weight=weight).fit_indices_["chisq"]
        for seed, weight in enumerate(weights)
    ]
    assert np.mean(values) == pytest.approx(13, abs=1.3)


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
@pytest.mark.parametrize("holes", [0, 0.1])
def test_the_sandwich_of_a_mean_is_the_surveys_formula(source, holes, tmp_path):
    cells = np.c_[X[:, :1], blanked(X[:, 1:2], holes)]
    rows, weights = source(cells, WEIGHTS, tmp_path)
    a, b = ("v0", "v1") if source is from_file else ("x0", "x1")
    table = ls.SEM(f"{a} ~~ {b}; {a} ~ 1").fit(rows, sample_weight=weights).parameters_
    gaps = WEIGHTS * (X[:, 0] - np.average(X[:, 0], weights=WEIGHTS))
    error = table.query(f"lhs == '{a}' and op == '~1'").se.item()
    assert error == pytest.approx(np.linalg.norm(gaps) / WEIGHTS.sum(), rel=1e-5)


def test_sampling_weights_that_are_whole_in_one_group_do_not_count_its_rows():
    frame = named(two_factors(600)).assign(g=np.repeat(["a", "b"], 300))
    model = ls.SEM("f =~ v0 + v1 + v2 + v3", "g").fit(frame, sample_weight=np.repeat([7, 0.5], 300))
    expected = ls.SEM("f =~ v0 + v1 + v2 + v3", "g", estimator="MLR").fit(frame)
    assert model.fit_indices_["pvalue"] == pytest.approx(expected.fit_indices_["pvalue.scaled"])
    assert_allclose(model.parameters_.se, expected.parameters_.se, rtol=1e-6)


def test_the_bootstrap_resamples_rows_and_keeps_their_weights():
    rows, weights = unequal_sample(0, 2000)
    model = ls.FactorAnalysis(1).fit(rows[:, :4], sample_weight=weights)
    errors = model.bootstrap(rows[:, :4], 200, sample_weight=weights).loadings.standard_error
    again = (unequal_sample(seed, 2000) for seed in range(200))
    loadings = [ls.FactorAnalysis(1).fit(X[:, :4], sample_weight=w).loadings_ for X, w in again]
    assert_allclose(errors, np.std(loadings, axis=0), rtol=0.25)


def test_a_table_of_sampling_weights_gets_no_test_of_independence():
    model = ls.CorrespondenceAnalysis(1).fit(X.round(), sample_weight=WEIGHTS)
    assert not hasattr(model, "pvalue_") and "Chi-square" not in str(model.summary())
