"""Inputs that users bring, and what every estimator must do with them."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import loadstone as ls
from datasets import layouts, named, simulate, two_factors
from estimators import for_every_estimator, standardised

pytestmark = for_every_estimator
heywood_is_expected = pytest.mark.filterwarnings("ignore::loadstone.HeywoodWarning")

B = two_factors()


@pytest.mark.parametrize(
    ("X", "precision"),
    [
        (B * np.geomspace(1e-6, 1e6, 8), 1e-9),
        (B * np.geomspace(1e-100, 1e100, 8), 1e-9),
        (B + 1e9, 1e-5),
        (np.float32(B + 1e4), 1e-2),
    ],
    ids=["units", "extreme units", "offset", "float32 offset"],
)
def test_units_and_offsets_do_not_matter(make, X, precision):
    model, expected = make().fit(X), make().fit(B)
    assert_allclose(standardised(model, X), standardised(expected, B), atol=precision)
    assert_allclose(model.transform(X), expected.transform(B), atol=5 * precision)


@pytest.mark.parametrize("constant", [3.0, 0.1, 0.0])
@pytest.mark.parametrize("X", [B, simulate(60, 400, 2)], ids=["tall", "wide"])
def test_a_constant_column_is_left_out_and_named(make, X, constant):
    padded = named(np.insert(X, 3, constant, axis=1))
    with pytest.warns(ls.DataWarning, match="constant in column 'v3'"):
        model = make().fit(padded)
    expected = make().fit(X)
    assert not model.components_[..., 3].any()
    assert_allclose(np.delete(model.components_, 3, axis=-1), expected.components_, atol=1e-8)
    assert_allclose(model.score_samples(padded), expected.score_samples(X), rtol=1e-9)
    assert_allclose(model.bic(padded), expected.bic(X), rtol=1e-9)


@heywood_is_expected
@pytest.mark.parametrize(
    ("X", "names"),
    [
        (np.c_[B, B[:, 2]], "'v2', 'v8'"),
        (np.c_[B, B[:, 1] + B[:, 6]], "'v1', 'v6', 'v8'"),
        (simulate(60, 400, 2)[:, [*range(400), 17]], "'v17', 'v400'"),
    ],
    ids=["duplicate", "sum", "wide duplicate"],
)
def test_dependent_columns_are_named(make, X, names):
    with pytest.warns(ls.DataWarning, match=f"dependent.*columns {names}"):
        model = make().fit(named(X))
    assert np.isfinite(model.score_samples(named(X))).all()
    with pytest.warns(ls.DataWarning, match=f"dependent.*columns {names}"):
        make().fit(named(X), sample_weight=1 / len(X))


@heywood_is_expected
@pytest.mark.parametrize("shape", [(6, 8), (15, 30), (100, 400)])
def test_few_rows_give_finite_scores_for_new_rows(make, shape):
    n, p = shape
    X = simulate(2 * n, p, 2)
    model = make().fit(X[:n])
    assert np.isfinite(model.score_samples(X[n:])).all()
    assert np.isfinite(model.transform(X[n:])).all()


def with_cell(value):
    frame = named(B)
    frame.iloc[7, 4] = value
    return frame


@pytest.mark.parametrize(
    ("X", "weights", "message"),
    [
        (B[:1], None, "1 sample"),
        (B[:0], None, "0 sample"),
        (named(B)[:0], None, "0 sample"),
        (B[:, 0], None, "Expected 2D"),
        (B[:, :1], None, "more than the 1 feature"),
        (np.ones((9, 3)), None, "Every column of X is constant"),
        (with_cell(np.inf), None, "infinity in column 'v4', first in row 7"),
        (with_cell(1e200), None, "column 'v4' of X are too large"),
        (named(B).assign(city="Oslo"), None, "text in column 'city'"),
        (named(B).assign(code="007"), None, "text in column 'code'"),
        (pl.DataFrame(B).with_columns(city=pl.lit("Oslo")), None, "text in column 'city'"),
        (named(B).assign(day=pd.Timestamp(2020, 1, 1)), None, "dates or times in column 'day'"),
        ([[1, 2, "x"], [3, 4, "y"]], None, "text in column 2"),
        (named(B).assign(band=pd.cut(B[:, 0], 3)), None, "in column 'band'"),
        (named(B * np.r_[1e-155, np.ones(7)]), None, "column 'v0' of X are too small"),
        (B, np.ma.masked_less(np.arange(300.0), 1), "sample_weight contains NaN"),
        (B + 1j, None, "Complex"),
        (B, np.r_[1, -1, np.ones(298)], "negative in row 1"),
        (B, np.zeros(300), "zero in every row"),
        (B, np.eye(300)[5], "leaves 1 sample"),
        (B, np.ones(3), "sample_weight must have shape"),
        (B, np.full(300, np.nan), "sample_weight contains NaN"),
    ],
)
def test_bad_input_names_its_cause_and_leaves_the_model_as_it_was(make, X, weights, message):
    model = make().fit(named(simulate(200, 9, 2)))
    before = pickle.dumps(model)
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(X, sample_weight=weights)
    assert pickle.dumps(model) == before


def test_every_container_gives_the_same_numbers(make, tmp_path):
    whole = np.round(10 * B).astype(int)
    np.save(tmp_path / "X.npy", whole)
    mixed = named(whole).astype({"v0": "f4", "v1": "Int64", "v2": object, "v3": "category"})
    expected = make().fit(whole.astype(float))
    for X in [
        *layouts(whole).values(),
        np.load(tmp_path / "X.npy", mmap_mode="r"),
        whole.tolist(),
        whole.astype(object),
        np.ma.masked_array(whole),
        pd.DataFrame(whole),
        named(whole).convert_dtypes(),
        mixed,
        pl.DataFrame(whole),
    ]:
        model = make().fit(X)
        assert_allclose(model.components_, expected.components_, atol=1e-9)
        assert_allclose(model.transform(X), expected.transform(whole), atol=1e-9)


@heywood_is_expected
def test_booleans_are_zeros_and_ones(make):
    assert_array_equal(make().fit(B > 0).components_, make().fit(1.0 * (B > 0)).components_)


@pytest.mark.parametrize("kind", [np.asfortranarray, np.float32, np.int16, pd.DataFrame])
def test_the_input_is_neither_changed_nor_copied(make, kind):
    X = kind(100 * simulate(20_000, 40, 2))
    before = np.array(X)
    tracemalloc.start()
    make().fit(X).score(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < before.nbytes / 4
    assert_array_equal(X, before)


def test_columns_are_checked_by_name(make):
    X = named(B)
    model = make().fit(X)
    with pytest.raises(ValueError, match="same order"):
        model.transform(X.iloc[:, ::-1])
    with pytest.raises(ValueError, match="unseen at fit time:\n- age"):
        model.score_samples(X.rename(columns={"v1": "age"}))
    with pytest.raises(ValueError, match="same order"):
        make().fit(pd.DataFrame(B)).transform(pd.DataFrame(B).iloc[:, ::-1])
    with pytest.raises(TypeError, match="needs rows"):
        model.transform(ls.Moments.from_data(X))


def test_a_row_alone_gets_what_it_gets_in_a_batch(make):
    model = make().fit(B)
    for method in (model.transform, model.score_samples):
        assert_array_equal(np.concatenate([method(B[[i]]) for i in range(60)]), method(B)[:60])


@pytest.mark.parametrize("X", [B, simulate(60, 400, 2)], ids=["tall", "wide"])
def test_a_weight_is_a_count_of_rows(make, X):
    counts = np.random.default_rng(0).integers(0, 4, len(X))
    # A mixture's start is random, so both fits go on from the same one.
    weighted, repeated = (make().fit(X).set_params(warm_start=True) for _ in "ab")
    weighted.fit(X, sample_weight=counts)
    repeated.fit(X.repeat(counts, axis=0))
    assert_allclose(weighted.components_, repeated.components_, atol=1e-7)
    assert_allclose(
        weighted.score(X, sample_weight=counts), repeated.score(X.repeat(counts, axis=0))
    )


def test_one_factor_keeps_its_axis(make):
    model = make(1).fit(B)
    assert model.components_.shape[-2:] == (1, 8)
    assert model.transform(B[:1]).ndim == 2
    assert len(model.get_feature_names_out()) == model.transform(B).shape[1]


def test_a_request_beyond_memory_is_refused(make):
    with pytest.raises(MemoryError, match="GB"):
        make().fit(B).sample(10**13)


def test_a_warning_made_an_error_leaves_the_model_as_it_was(make):
    model = make().fit(B)
    before = pickle.dumps(model)
    with pytest.raises(ls.DataWarning):
        model.fit(np.c_[B, np.ones(300)])
    assert pickle.dumps(model) == before
