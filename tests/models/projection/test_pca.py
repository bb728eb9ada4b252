"""Principal components and correspondence analysis."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import decomposition

import loadstone as ls
from datasets import DATA, blanked, real, simulate
from internals import with_categories
from models.factor.reference import likelihood_gradient

R = json.loads((DATA / "r_linear.json").read_text())
ATTRIBUTES = [
    "explained_variance_",
    "explained_variance_ratio_",
    "singular_values_",
    "noise_variance_",
]


def assert_same_but_for_signs(ours, theirs, atol=1e-8):
    theirs = np.asarray(theirs)
    assert_allclose(ours * np.sign((ours * theirs).sum(axis=0)), theirs, atol=atol)


@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize(
    ("shape", "count"),
    [
        ((300, 12), 3),
        ((300, 12), None),
        ((300, 12), 0.9),
        ((900, 300), 4),
        ((900, 300), 60),
        ((900, 300), 0.8),
        ((60, 700), 4),
        ((60, 700), 59),
    ],
)
def test_it_equals_scikit_learns_full_svd(shape, count, whiten, offset):
    X = simulate(*shape, 4) + offset
    ours = ls.PCA(count, whiten=whiten, tol=1e-9).fit(X)
    # Taking the offset off again is exact.
    theirs = decomposition.PCA(count, whiten=whiten, svd_solver="full").fit(X - offset)
    for name in ATTRIBUTES:
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-7, atol=1e-9)
    assert_allclose(ours.components_, theirs.components_, atol=1e-6)
    assert_allclose(scores := ours.transform(X), theirs.transform(X - offset), atol=1e-4)
    assert_allclose(
        ours.inverse_transform(scores) - offset, theirs.inverse_transform(scores), atol=1e-4
    )
    if shape[0] > shape[1]:
        theirs.whiten = False  # which would change its likelihood
        assert_allclose(ours.score_samples(X), theirs.score_samples(X - offset), rtol=1e-6)
        assert_allclose(ours.get_covariance(), theirs.get_covariance(), atol=1e-5)


def test_all_components_of_wide_data_are_orthonormal():
    components = ls.PCA().fit(simulate(40, 300, 2)).components_
    assert_allclose(components @ components.T, np.eye(40), atol=1e-10)


def test_the_randomised_solver_is_near_for_strong_components():
    X = simulate(500, 900, 5)
    assert_allclose(
        *(ls.PCA(5, svd_solver=how).fit(X).singular_values_ for how in ("randomized", "full")),
        rtol=1e-5,
    )


@pytest.mark.parametrize("seed", range(8))
def test_the_rank_with_most_evidence_is_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(80, 15)) * np.sqrt(1 + np.geomspace(5, 0.01, 15))
    assert (
        ls.PCA("mle").fit(X).n_components_
        == decomposition.PCA("mle", svd_solver="full").fit(X).n_components_
    )


@pytest.mark.parametrize("p", [30, 600])
def test_sparse_input_centred_or_not(p):
    dense = simulate(400, p, 3)
    X = sparse.csr_array(np.maximum(dense - np.quantile(dense, 0.7, axis=0), 0))
    ours, theirs = (
        ls.PCA(3, center=False, tol=1e-9).fit(X),
        decomposition.TruncatedSVD(3, algorithm="arpack").fit(X),
    )
    for name in ["components_", *ATTRIBUTES[:3]]:
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-6)
    assert_allclose(ours.transform(X), theirs.transform(X), atol=1e-5)
    assert_allclose(ls.PCA(3).fit_transform(X), ls.PCA(3).fit_transform(X.toarray()), atol=1e-7)


@pytest.mark.parametrize(("shape", "count"), [((400, 10), 3), ((30, 60), 2), ((400, 10), 0.8)])
def test_with_holes_it_is_at_the_maximum_of_the_likelihood(shape, count):
    X = blanked(simulate(*shape, 3), 0.3)
    model = ls.PCA(count, tol=1e-10).fit(X)
    # With fewer rows than columns, `noise_variance_` is not the density's noise.
    mean, noise = model.mean_, np.full(X.shape[1], np.linalg.eigvalsh(model.get_covariance())[0])
    components = model.components_ * np.sqrt(model.explained_variance_ - noise[0])[:, None]
    shrink = 1 - 1 / len(X)
    by_loadings, by_noise = likelihood_gradient(X, components.T * shrink**0.5, noise * shrink, mean)
    assert_allclose([*by_loadings.ravel(), by_noise.sum()], 0, atol=2e-5)
    assert_allclose(model.transform(X), (model.impute(X) - mean) @ model.components_.T, atol=1e-9)


def test_rotation_turns_loadings_and_scores_together():
    X = simulate(300, 9, 3)
    plain, model = ls.PCA(3).fit(X), ls.PCA(3, rotation="oblimin").fit(X)
    scores = model.transform(X)
    assert_allclose(model.loadings_, ls.rotate(plain.loadings_, "oblimin").loadings)
    assert_allclose(np.cov(scores.T), model.factor_correlation_, atol=1e-10)
    assert_allclose(np.corrcoef(X.T, scores.T)[:9, 9:], model.loadings_ @ model.factor_correlation_)
    assert_allclose(model.inverse_transform(scores), plain.inverse_transform(plain.transform(X)))


@pytest.mark.parametrize("kind", [np.array, sparse.csc_array, pd.DataFrame])
def test_simple_correspondence_analysis_equals_r(kind):
    theirs = R["corresp"]
    model = ls.CorrespondenceAnalysis(3).fit(counts := kind(np.array(theirs["counts"])))
    assert_allclose(model.singular_values_, theirs["cor"])
    assert_allclose(model.chisq_, theirs["chisq"])
    assert_same_but_for_signs(model.loadings_ / theirs["cor"], theirs["cscore"])
    assert_same_but_for_signs(model.transform(counts) / theirs["cor"], theirs["rscore"])


def test_multiple_correspondence_analysis_equals_r():
    X, theirs = real("bfi").iloc[:, :6], R["mca"]
    model = ls.CorrespondenceAnalysis(3, multiple=True).fit(X.astype(int).astype({"A1": str}))
    n, p = X.shape
    assert_allclose(model.singular_values_, theirs["d"])
    assert_allclose(model.total_inertia_, 5)
    assert_same_but_for_signs(model.transform(X[:5]) / (p * np.sqrt(n)), theirs["rs"])
    assert_same_but_for_signs(model.loadings_ / theirs["d"] / (p * np.sqrt(n)), theirs["cs"])
    assert model.summary().loadings.index[7] == "A2=2"
    with pytest.raises(ValueError, match="'9' in column 'A3'"):
        model.transform(X.assign(A3=9))


@pytest.mark.parametrize("shape", [(500, 260), (40, 400)])
def test_large_tables_with_empty_lines_and_separate_blocks(shape):
    counts = (
        np.random.default_rng(0).poisson(np.exp(np.tanh(simulate(*shape, 2) / 4))).astype(float)
    )
    counts[:10, 100:] = counts[10:, :100] = counts[20] = counts[:, 150] = 0
    model = ls.CorrespondenceAnalysis(3, tol=1e-9).fit(counts)
    shares = np.delete(np.delete(counts, 20, 0), 150, 1) / counts.sum()
    expected = np.outer(shares.sum(axis=1), shares.sum(axis=0))
    values = np.linalg.svd((shares - expected) / np.sqrt(expected))[1]
    assert_allclose(model.singular_values_, values[:3])
    assert_allclose(model.total_inertia_, np.sum(values**2))
    assert_allclose(counts.sum(axis=1) @ model.transform(counts), 0, atol=1e-5)


@pytest.mark.parametrize("shape", [(500, 4), (20, 50), (900, 300)])
def test_a_column_that_dwarfs_the_others_costs_them_no_digits(shape):
    X = np.random.default_rng(0).normal(size=shape) * np.r_[1, 1e8, np.ones(shape[1] - 2)]
    ours, theirs = ls.PCA(3, whiten=True).fit(X), decomposition.PCA(3, svd_solver="full").fit(X)
    for name in ATTRIBUTES:
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-6)
    assert_allclose(ours.transform(X).std(axis=0, ddof=1), 1, rtol=1e-6)


@pytest.mark.filterwarnings("ignore:X is constant")
def test_constant_columns_change_neither_the_most_evident_rank_nor_what_holes_allow():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2)) @ rng.normal(size=(2, 8)) + 0.3 * rng.normal(size=(200, 8))
    padded = np.c_[X, np.full((200, 32), 2.0)]
    assert ls.PCA("mle").fit(padded).n_components_ == 2
    padded[0, 0] = np.nan
    assert ls.PCA(7).fit(padded[:30]).n_components_ == 7


def survey(column):
    rng = np.random.default_rng(0)
    return pd.DataFrame({"a": rng.choice([*"xyz"], len(column)), "b": column})


RANDOM = np.random.default_rng(1)
MEASUREMENTS = {
    "fractions": RANDOM.normal(size=60),
    "few fractions": RANDOM.normal(size=15),
    "rounded": RANDOM.normal(size=3000).round(1),
    "ages": RANDOM.integers(18, 78, 2000),
    "incomes": RANDOM.integers(10_000, 90_000, 60),
    "row numbers": np.arange(60),
    "text": RANDOM.normal(size=60).astype(str),
}
CATEGORIES = {
    "words": np.char.add("town ", RANDOM.integers(0, 200, 300).astype(str)),
    "codes": RANDOM.integers(1, 61, 600),
    "postcodes": RANDOM.choice(RANDOM.integers(10_000, 99_999, 80), 900),
    "half stars": RANDOM.integers(1, 11, 30) / 2,
    "diagnoses": RANDOM.choice(np.arange(25_000, 25_060) / 100, 600).astype(str),
}


@pytest.mark.parametrize("column", MEASUREMENTS.values(), ids=MEASUREMENTS)
def test_a_measurement_is_no_set_of_categories_unless_it_is_declared_one(column):
    model, X = ls.CorrespondenceAnalysis(1, multiple=True), survey(column)
    with pytest.raises(ValueError, match="column 'b', which looks like a measurement"):
        model.fit(X)
    assert len(model.fit(X.astype({"b": "category"})).categories_[1]) == X.b.nunique()


@pytest.mark.parametrize("column", CATEGORIES.values(), ids=CATEGORIES)
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_categories_may_have_many_levels(column, frame):
    model = ls.CorrespondenceAnalysis(1, multiple=True).fit(frame(X := survey(column)))
    assert_allclose(model.total_inertia_, (3 + X.b.nunique()) / 2 - 1)


def test_a_whole_number_is_one_category_however_it_is_written():
    numbers = np.random.default_rng(0).integers(1, 4, 40)
    spelt = [[int, float, str, "{:.1f}".format][i % 4](x) for i, x in enumerate(numbers)]
    model = ls.CorrespondenceAnalysis(1, multiple=True).fit(survey(spelt))
    assert model.categories_[1] == ["1", "2", "3"]
    expected = model.transform(survey(numbers))
    assert_allclose(model.transform(survey(spelt)), expected)
    older = with_categories(model, 1, ["1.0", "2.0", "3.0"])
    assert_allclose(older.transform(survey(spelt)), expected)


def test_only_the_ratios_of_sampling_weights_matter_to_the_inertia():
    counts, weights = (
        np.array(R["corresp"]["counts"]),
        np.linspace(0.5, 1.7, len(R["corresp"]["counts"])),
    )
    one, other = (
        ls.CorrespondenceAnalysis(1).fit(counts, None, scale * weights) for scale in (1, 77)
    )
    assert_allclose(one.total_inertia_, other.total_inertia_)
