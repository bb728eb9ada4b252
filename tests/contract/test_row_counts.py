"""A whole-number weight is a count of rows, and a count of zero leaves the row out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import loadstone as ls
from contract.tables import (
    B,
    assert_same,
    is_of_measurements,
    tall_and_wide,
)
from datasets import blanked
from estimators import for_every_class
from models.mixture.spec import Clusters


@tall_and_wide(lambda kind: True)
def test_a_weight_is_a_count_of_rows(kind, X):
    counts = np.random.default_rng(0).integers(0, 4, len(X))
    rows = X.repeat(counts, axis=0)
    if isinstance(kind, Clusters):  # whose start is random, so both go on from the same one
        weighted = kind.fit(X, warm_start=True).fit(X, sample_weight=counts)
        repeated = kind.fit(X, warm_start=True).fit(rows)
    else:
        weighted, repeated = kind.fit(X, counts), kind.fit(rows)
    assert_same(kind, weighted, X, repeated, X, 1e-6)
    if "bic" in kind.methods:
        assert_allclose(weighted.bic(X, counts), repeated.bic(rows), rtol=1e-6)


@for_every_class
@pytest.mark.parametrize("source", [np.asarray, sparse.csr_array, lambda X: ls.Chunks([X])])
def test_a_row_of_no_weight_may_hold_anything_finite(kind, source):
    if source not in (np.asarray, sparse.csr_array) and not is_of_measurements(kind):
        source = np.asfortranarray  # counts must be in memory
    X = B if kind.holes == "refused" else blanked(B, 0.05)
    weights = np.r_[0, np.ones(300)]
    wild, tame = (source(np.r_[np.full((1, 8), value), X]) for value in (1e300, 10))
    model, expected = kind.fit(wild, weights), kind.fit(tame, weights)
    assert_same(kind, model, tame, expected, tame)
    if "bic" in kind.methods:
        assert_allclose(model.bic(wild, weights), expected.bic(X))
