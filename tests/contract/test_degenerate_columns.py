"""Constant columns, duplicates and sums are named, and do no harm."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import loadstone as ls
from contract.tables import (
    WIDE,
    B,
    is_named,
    is_of_measurements,
    takes_wide_rows,
    tall_and_wide,
)
from datasets import blanked, for_any_model, named
from estimators import for_kinds, messages
from models.multiview.spec import TwoViews


@pytest.mark.parametrize("constant", [3.0, 0.1, 0.0])
@tall_and_wide(lambda kind: is_of_measurements(kind) and kind.name != "SEM")
def test_a_constant_column_is_named_and_changes_nothing(kind, X, constant):
    padded = named(np.insert(X, 3, constant, axis=1))
    with pytest.warns(ls.DataWarning, match="constant in column 'v3'"):
        model = kind.fit(padded)
    expected = kind.fit(X)
    # A full covariance has a factor for each column, so its random start is another.
    precision = 1e-3 if isinstance(model, ls.GaussianMixture) else 5 * kind.precision
    assert not kind.loadings(model)[3].any()
    assert_allclose(np.delete(kind.loadings(model), 3, 0), kind.loadings(expected), atol=precision)
    assert_allclose(kind.scores(model, padded), kind.scores(expected, X), atol=precision)


@for_kinds(lambda kind: "bic" in kind.methods and kind.name != "whitened")
@pytest.mark.filterwarnings("ignore::loadstone.DataWarning")
def test_a_constant_column_is_left_out_of_the_likelihood(kind):
    model, expected = kind.fit(padded := np.insert(B, 3, 0.1, axis=1)), kind.fitted()
    precision = 1e-3 if isinstance(model, ls.GaussianMixture) else kind.precision
    assert_allclose(model.score_samples(padded), expected.score_samples(B), rtol=precision)
    assert_allclose(model.bic(padded), expected.bic(B), rtol=precision)


@for_kinds(lambda kind: isinstance(kind, TwoViews))
@pytest.mark.parametrize("X", [B, for_any_model(60, 420)], ids=["tall", "wide"])
def test_a_constant_column_of_y_is_named_and_predicted(kind, X):
    with pytest.warns(ls.DataWarning, match="constant in column 'y: v7'"):
        model = kind.make(1).set_params(**{"ridge": 0.5} if "ridge" in kind.settings else {})
        model.fit(X[:, 2:], named(X[:, :2]).assign(v7=0.1))
    assert_allclose(model.predict(X[:, 2:])[:, 2], 0.1)


def test_a_structural_model_refuses_a_constant_column():
    with pytest.raises(ValueError, match=r"constant in column 'v3'\. Leave it out"):
        ls.SEM("f =~ v0 + v1 + v2 + v3").fit(named(B).assign(v3=0.1))


def test_in_counts_only_an_empty_column_is_left_out():
    model = ls.CorrespondenceAnalysis().fit(padded := np.insert(B, 3, 0, axis=1))
    assert not model.loadings_[3].any()
    assert_allclose(model.transform(padded), ls.CorrespondenceAnalysis().fit_transform(B), 0, 1e-9)


@for_kinds(lambda kind: kind.names_dependence)
@pytest.mark.parametrize(
    ("X", "names"),
    [
        (np.c_[B[:, 2], B], "'v0', 'v3'"),
        (np.c_[B[:, 1] + B[:, 4], B], "'v0', 'v2', 'v5'"),
        (np.float32(np.c_[B[:, 1] + B[:, 4], B]), "'v0', 'v2', 'v5'"),
    ],
    ids=["duplicate", "sum", "float32 sum"],
)
def test_dependent_columns_are_named(kind, X, names):
    with messages() as said:
        model = kind.fit(X := named(X))
    assert any(f"such as a duplicate or a sum: columns {names}." in text for text in said)
    assert all(np.isfinite(values).all() for values in kind.outputs(model, X).values())


@for_kinds(is_named("FactorAnalysis", "MixtureOfFactorAnalyzers"))
def test_dependent_columns_are_named_whatever_the_weights_sum_to(kind):
    for X in (B, WIDE):
        with messages() as said:
            kind.fit(np.c_[X[:, 2], X], 1 / len(X))
        assert any("sum: columns 0, 3." in text for text in said)


def test_a_sum_is_named_through_the_rounding_of_float32_far_from_zero():
    X = np.float32(B + 1000)
    with messages() as said:
        ls.FactorAnalysis(2).fit(np.c_[X[:, 1] + X[:, 4], X])
    assert any("sum: columns 0, 2, 5." in text for text in said)


@for_kinds(lambda kind: kind.names_dependence and takes_wide_rows(kind))
def test_a_duplicate_is_named_among_more_columns_than_rows(kind):
    with messages() as said:
        model = kind.fit(X := named(np.c_[WIDE, WIDE[:, 17]]), **kind.briefly())
    assert any("sum: columns 'v17', 'v400'." in text for text in said)
    assert np.isfinite(kind.scores(model, X)).all()


@for_kinds(lambda kind: kind.names_dependence and kind.holes != "refused")
def test_a_duplicate_is_named_beside_holes(kind):
    with messages() as said:
        kind.fit(np.c_[B[:, 2], B[:, :3], blanked(B[:, 3:], 0.05)], **kind.briefly())
    assert any("sum: columns" in text for text in said)


@for_kinds(lambda kind: not kind.names_dependence)
def test_where_a_duplicate_does_no_harm_it_loads_as_its_twin_and_gets_no_warning(kind):
    loadings = kind.loadings(kind.fit(np.c_[B[:, 2], B]))
    assert np.abs(loadings[0]).max() > 0.01
    assert_allclose(loadings[0], loadings[3], atol=1e-6)
