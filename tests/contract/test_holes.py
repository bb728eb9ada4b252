"""Missing cells, and what every estimator must do with them."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import loadstone as ls
from datasets import blanked, for_any_model, named
from estimators import KINDS, for_kinds, messages
from models.mixture.spec import Clusters
from models.multiview.spec import TwoViews

B = for_any_model()
H = blanked(B, 0.15)
SPELLINGS = [
    named(H).convert_dtypes(),
    named(H).astype(object).where(named(H).notna(), None),
    named(H).astype("Float64").astype(object),
    pl.DataFrame(H).fill_nan(None),
    np.ma.masked_equal(np.nan_to_num(H, nan=99), 99),
]


def takes_holes(kind):
    return kind.holes != "refused"


@for_kinds(takes_holes, KINDS)
def test_every_way_to_write_a_hole_gives_the_same_fit(kind):
    expected = kind.fit(H)
    for X in SPELLINGS:
        model = kind.fit(X)
        assert_allclose(kind.loadings(model), kind.loadings(expected), atol=1e-8)
        assert_allclose(kind.scores(model, X), kind.scores(expected, H), atol=1e-8)


@for_kinds(lambda kind: not takes_holes(kind))
def test_without_a_model_of_holes_every_way_to_write_one_is_refused_by_its_column(kind):
    for X in [H, *SPELLINGS]:
        with pytest.raises(ValueError, match=r"NaN.* in column"):
            kind.fit(X)
    with pytest.raises(ValueError, match=r"NaN.* in column 5"):
        kind.scores(kind.fitted(), B + np.where(np.arange(8) == 5, np.nan, 0))


@for_kinds(takes_holes, KINDS)
@pytest.mark.parametrize("X", [H, B], ids=["holes", "complete"])
def test_blank_rows_change_nothing(kind, X):
    padded = np.insert(X, np.arange(1000) % len(X), np.nan, axis=0)
    model, expected = kind.fit(padded), kind.fit(X)
    assert_allclose(kind.loadings(model), kind.loadings(expected), atol=kind.precision)
    model, expected = kind.inner(model), kind.inner(expected)
    assert model.summary().title == expected.summary().title  # which has n
    if "bic" in kind.methods:
        assert_allclose(model.bic(padded), expected.bic(X), rtol=kind.precision)
    if kind.name == "SEM":
        assert_allclose(model.parameters_.se, expected.parameters_.se, rtol=1e-8)


@for_kinds(takes_holes, KINDS)
def test_a_blank_column_or_an_infinity_is_an_error_that_names_it(kind):
    with pytest.raises(ValueError, match="no observed value in column 'v2'"):
        kind.fit(named(H).assign(v2=np.nan))
    with pytest.raises(ValueError, match="no observed value in column"):
        kind.fit(np.full((9, 5), np.nan))
    infinite, model = named(H), kind.fit(named(H))
    infinite.iloc[200, 4] = -np.inf
    for call in (kind.fit, lambda X: kind.outputs(model, X), ls.Moments.from_data):
        with pytest.raises(ValueError, match="infinity in column 'v4', first in row 200"):
            call(infinite)


@for_kinds(lambda kind: takes_holes(kind) and kind.name not in ("SEM", "whitened"))
def test_a_constant_column_with_holes_is_left_out(kind):
    X = np.c_[H[:, :3], blanked(np.full((300, 1), 0.1), 0.5), H[:, 3:]]
    with pytest.warns(ls.DataWarning, match="constant in column 3"):
        model = kind.fit(X)
    assert_allclose(kind.scores(model, X), kind.scores(kind.fit(H), H), atol=0.01)
    if "impute" in kind.methods:
        assert_allclose(model.impute(X)[:, 3], 0.1)


@for_kinds(takes_holes)
def test_no_complete_row_and_columns_never_seen_together(kind):
    whole = for_any_model(1200)
    X = whole.copy()
    X[::2, 0] = X[1::2, 1] = np.nan
    with messages() as said:
        model = kind.fit(X)
    pairs = zip(kind.scores(model, whole).T, kind.scores(kind.fit(whole), whole).T, strict=True)
    assert min(abs(np.corrcoef(*pair)[0, 1]) for pair in pairs) > 0.95
    if kind.holes == "moments":
        assert any("never observed together, such as columns 0, 1" in text for text in said)
    elif "bic" in kind.methods:
        assert model.score(whole) > kind.fit(whole).score(whole) - 0.05


def selected(seed, p=8):
    """Column 3 is missing where column 1 is high, so what is seen of it varies too little."""
    whole = for_any_model(1500, p, seed)
    holes = np.outer(whole[:, 1] > np.quantile(whole[:, 1], 0.7), np.arange(p) == 3)
    return whole, np.where(holes, np.nan, whole)


@for_kinds(lambda kind: takes_holes(kind) and "fit_predict" not in kind.methods)
def test_holes_that_depend_on_another_column_do_not_inflate_standardised_loadings(kind):
    complete, holed = (np.square(kind.loadings(kind.fit(X))[3]).sum() for X in selected(0))
    assert_allclose(holed, complete, atol=0.05)


@for_kinds(lambda kind: kind.name in ("FactorAnalysis", "SparseFactorAnalysis"))
@pytest.mark.parametrize("seen", [np.less, np.greater], ids=["middle", "tails"])
def test_a_heywood_case_with_holes_is_named_and_has_a_communality_of_one(kind, seen):
    correlation = [[1, 0.8, 0.8], [0.8, 1, 0.4], [0.8, 0.4, 1]]
    X = np.random.default_rng(0).multivariate_normal(np.zeros(3), correlation, 2000)
    X[~seen(np.abs(X[:, 1]), 0.7), 0] = np.nan
    with pytest.warns(ls.HeywoodWarning, match="column 0 is at its bound"):
        model = kind.fit(X, q=1)
    assert any("Heywood" in note for note in model.summary().notes)
    assert_allclose(model.communalities_ + model.uniquenesses_, 1)
    assert model.communalities_[0] > 0.99


@for_kinds(lambda kind: isinstance(kind, Clusters), KINDS)
def test_such_holes_do_not_hide_two_plain_clusters(kind):
    whole, X = selected(511, 9)
    assert kind.fit(X).score(X) > kind.fit(whole).score(X) - 0.01


@for_kinds(lambda kind: "get_covariance" in kind.methods)
def test_a_half_blank_row_gets_the_gaussian_given_its_cells(kind):
    model, row = kind.fitted(), np.r_[B[0, :4], np.full(4, np.nan)][None]
    covariance, seen = model.get_covariance(), B[0, :4] - model.mean_[:4]
    pull = np.linalg.solve(covariance[:4, :4], seen)
    filled = model.mean_ + covariance[:, :4] @ pull
    density = -(seen @ pull + np.linalg.slogdet(2 * np.pi * covariance[:4, :4])[1]) / 2
    assert_allclose(model.impute(row)[0], filled)
    assert_allclose(model.score_samples(row), density)
    assert_allclose(model.transform(row), model.transform([filled]), atol=1e-10)


@for_kinds(lambda kind: isinstance(kind, Clusters))
def test_a_half_blank_row_gets_the_mixture_of_its_cells(kind):
    model = kind.fitted()
    parts = model.means_[:, :4], model.components_[..., :4], model.noise_variance_[:, :4]
    margin = ls.MixtureOfFactorAnalyzers.from_parameters(model.weights_, *parts)
    rows = np.c_[B[:, :4], np.full((300, 4), np.nan)]
    assert_allclose(model.score_samples(rows), margin.score_samples(B[:, :4]), rtol=1e-7)


@for_kinds(takes_holes)
def test_a_blank_row_gets_the_prior(kind):
    model, blank = kind.fitted(), np.full((1, 8), np.nan)
    prior = model.weights_[np.argsort(model.means_[:, 0])] if isinstance(kind, Clusters) else 0
    assert_allclose(kind.scores(model, blank)[0], prior, atol=1e-10)
    if "score_samples" in kind.methods:
        assert_allclose(model.score_samples(blank), 0, atol=1e-12)
    if isinstance(kind, TwoViews):
        assert_allclose(model.predict(blank[:, :6])[0], B[:, 6:].mean(axis=0))


@for_kinds(takes_holes)
def test_offsets_and_where_they_can_units_do_not_matter(kind):
    scale = np.geomspace(1e-6, 1e6, 8) if kind.free_of == "units" else 1
    moved, expected = kind.fit((H + 1e6) * scale), kind.fit(H)
    assert_allclose(kind.loadings(moved), kind.loadings(expected), atol=max(1e-6, kind.precision))


@for_kinds(lambda kind: "impute" in kind.methods, KINDS)
def test_imputation_keeps_labels_and_the_input(kind):
    X = named(H).set_axis(range(1000, 1300))
    model, before = kind.fit(X), X.copy()
    draws = model.sample_imputations(X, 2)
    for result in [*model.impute(X, return_std=True), model.denoise(X), *draws]:
        assert result.index.equals(X.index) and result.columns.equals(X.columns)
        assert result.notna().all(axis=None)
    assert X.equals(before)
    assert draws[0].where(X.notna()).equals(X)
    assert model.impute(pl.DataFrame(H, schema=list(X.columns))).columns == list(X.columns)
