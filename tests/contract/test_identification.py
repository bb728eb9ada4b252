"""Models with more factors than the data support."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import loadstone as ls
from contract.tables import (
    B,
)
from datasets import for_any_model, named
from estimators import for_kinds, messages
from models.sem.spec import Structure


@for_kinds(lambda kind: kind.counts_degrees_of_freedom)
@pytest.mark.parametrize(("p", "q", "degrees"), [(8, 6, -5), (2, 1, -1)])
def test_a_model_that_is_not_identified_fits_and_gives_its_degrees_of_freedom(kind, p, q, degrees):
    with messages() as said:
        model = kind.fit(B[:, :p], q=q)
    assert any(
        "not identified" in text and f"{degrees} degrees of freedom" in text for text in said
    )
    assert np.isfinite(kind.scores(model, B[:, :p])).all()


@for_kinds(lambda kind: kind.switches_surplus_factors_off)
def test_a_prior_or_a_penalty_switches_surplus_factors_off(kind):
    assert np.count_nonzero(np.abs(kind.fit(B, q=6).loadings_).max(axis=0) > 0.1) == 2


@for_kinds(lambda kind: kind.names_heywood_cases)
def test_a_heywood_case_is_named(kind):
    white = np.linalg.qr(B[:, :3] - B[:, :3].mean(axis=0))[0]
    X = named(white @ np.linalg.cholesky([[1, 0.8, 0.8], [0.8, 1, 0.5], [0.8, 0.5, 1]]).T)
    with pytest.warns(ls.HeywoodWarning, match="v0"):
        model = kind.fit(X, q=1)
    if isinstance(kind, Structure):  # which has no bound, as in lavaan
        assert_allclose(kind.loadings(model)[0] ** 2, 0.8 * 0.8 / 0.5, rtol=1e-5)
    else:
        assert_allclose(model.uniquenesses_[0], model.min_uniqueness)


for_choosers = pytest.mark.parametrize(
    "chooser", [ls.FactorAnalysis, ls.BayesianFactorAnalysis, ls.SparseFactorAnalysis]
)


@pytest.mark.parametrize("shape", [(5, 40), (8, 10), (8, 40), (8, 400), (12, 10)])
@for_choosers
def test_noise_in_a_few_rows_gets_no_factors(chooser, shape):
    with messages() as said:
        model = chooser().fit(np.random.default_rng(0).normal(size=shape))
    assert model.n_components_ == 1
    assert any("support no factors" in text or "Every loading is zero" in text for text in said)


@pytest.mark.parametrize("shape", [(8, 400), (12, 400), (19, 40)])
@pytest.mark.filterwarnings("ignore::loadstone.HeywoodWarning")
@for_choosers
def test_strong_factors_are_counted_in_a_few_rows(chooser, shape):
    assert chooser().fit(for_any_model(*shape)).n_components_ == 2
