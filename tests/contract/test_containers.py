"""Any container of the same cells gives the same model, and names are checked."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import loadstone as ls
from contract.tables import (
    B,
    assert_same,
    is_named,
)
from datasets import layouts, named
from estimators import KINDS, for_every_class, for_kinds, messages
from models.sem.spec import Structure


@for_every_class
def test_every_container_gives_the_same_numbers(kind, tmp_path):
    whole = np.round(10 * B).astype(int)
    np.save(tmp_path / "X.npy", whole)
    mixed = named(whole).astype({"v0": "f4", "v1": "Int64", "v2": object, "v3": "category"})
    expected = kind.fit(whole.astype(float))
    for X in [
        *layouts(whole).values(),
        np.load(tmp_path / "X.npy", mmap_mode="r"),
        whole.astype("u1"),
        whole.tolist(),
        whole.astype(object),
        np.ma.masked_array(whole),
        named(whole).convert_dtypes(),
        mixed,
        pl.DataFrame(whole),
        sparse.csr_array(whole),
        *([] if isinstance(kind, Structure) else [pd.DataFrame(whole)]),
    ]:
        assert_same(kind, kind.fit(X), X, expected, whole)


@for_every_class
def test_booleans_are_zeros_and_ones(kind):
    with messages():
        assert_same(kind, kind.fit(B > 10), B > 10, kind.fit(1.0 * (B > 10)), 1.0 * (B > 10))


@for_kinds(lambda kind: not isinstance(kind, Structure), KINDS)
def test_columns_are_checked_by_name(kind):
    model, unnamed = kind.fit(X := named(B)), kind.fit(pd.DataFrame(B))
    swap = [1, 0, *range(2, 8)]
    for method in kind.outputs(model, X):
        with pytest.raises(ValueError, match="same order"):
            getattr(model, method)(kind.features(X.iloc[:, swap]))
        with pytest.raises(ValueError, match="unseen at fit time:\n- age"):
            getattr(model, method)(kind.features(X.rename(columns={"v1": "age"})))
        with pytest.raises(ValueError, match="same order"):
            getattr(unnamed, method)(kind.features(pd.DataFrame(B).iloc[:, swap]))
        with pytest.raises(TypeError, match="needs rows"):
            getattr(model, method)(ls.Moments.from_data(X))


@for_kinds(is_named("SEM"))
def test_a_structural_model_finds_its_columns_by_name(kind):
    model = kind.fit(X := named(B))
    assert_allclose(model.transform(X.iloc[:, ::-1]), model.transform(X), atol=1e-14)
    with pytest.raises(ValueError, match="no column named 'v1'"):
        model.transform(X.rename(columns={"v1": "age"}))
