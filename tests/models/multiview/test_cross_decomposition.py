"""Canonical correlations and partial least squares."""

import json
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.stats import kstest, multivariate_normal
from sklearn import cross_decomposition

import loadstone as ls
from datasets import DATA, blanked, simulate
from estimators import spec_of
from internals import joint_covariance
from models.factor.reference import likelihood_gradient
from models.multiview.reference import canonical_weights

PUPILS = pd.read_csv(DATA / "holzinger.csv").iloc[:, 3:]
X, Y = PUPILS.to_numpy()[:, :4], PUPILS.to_numpy()[:, 4:]
SHARED = [f"{side}_{name}_" for side in "xy" for name in ("weights", "loadings", "rotations")]
EXACT = {"tol": 1e-24, "max_iter": 10_000}


def test_cca_equals_rs_cancor_and_wilks_test():
    theirs, model = json.loads((DATA / "r_linear.json").read_text())["cancor"], ls.CCA(4).fit(X, Y)
    assert_allclose(model.correlations_, theirs["cor"])
    for ours, key in zip(model.canonical_weights_, ["xcoef", "ycoef"], strict=True):
        assert_allclose(np.abs(ours) / np.sqrt(300), np.abs(theirs[key]), atol=1e-10)
    assert_allclose(model.wilks_.iloc[0], theirs["wilks"])
    regression = np.linalg.lstsq(np.c_[X, np.ones(301)], Y)[0]
    assert_allclose(model.predict(X), np.c_[X, np.ones(301)] @ regression)


def test_ccas_attributes_are_scikit_learns():
    ours, theirs = ls.CCA(3).fit(X, Y), cross_decomposition.CCA(3, **EXACT).fit(X, Y)
    for name in SHARED:
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-8)
    assert_allclose(ours.transform(X, Y), theirs.transform(X, Y), atol=1e-8)


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize(
    ("mode", "targets"), [("regression", 1), ("regression", 5), ("canonical", 5)]
)
@pytest.mark.parametrize("shape", [(300, 9), (20_000, 40), (50, 500)])
def test_pls_equals_scikit_learn(shape, mode, targets, scale):
    rows = simulate(shape[0], shape[1] + targets, 4)
    x, y = rows[:, targets:], rows[:, :targets].squeeze()
    kind = (
        cross_decomposition.PLSRegression
        if mode == "regression"
        else cross_decomposition.PLSCanonical
    )
    ours, theirs = (
        ls.PLS(3, mode=mode, scale=scale).fit(x, y),
        kind(3, scale=scale, **EXACT).fit(x, y),
    )
    for name in [*SHARED, "coef_", "intercept_"]:
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-6, atol=1e-8)
    assert_allclose(ours.predict(x), theirs.predict(x), atol=1e-7)
    assert_allclose(ours.transform(x, y), theirs.transform(x, y), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("shape", [(300, 12), (40, 250)])
def test_ridge_and_more_views_solve_their_eigenproblem(shape):
    rows, sizes = simulate(shape[0], shape[1] + 7, 3), [shape[1], 3, 4]
    views = np.split(rows, np.cumsum(sizes)[:-1], axis=1)
    model = ls.CCA(2, ridge=0.3).fit(views[0], views[1:])
    parts, scores = canonical_weights(views, 2, ridge=0.3), model.transform(views[0], views[1:])
    for view, part, variates in zip(views, parts, scores, strict=True):
        assert_allclose(
            np.abs(np.diag(np.corrcoef(variates.T, (view / view.std(axis=0) @ part).T), 2)), 1
        )
    first = np.corrcoef([variates[:, 0] for variates in scores])
    assert_allclose(model.correlations_[0], first[np.triu_indices(3, 1)].mean())


def test_wide_views_with_no_ridge_are_flagged():
    with pytest.warns(ls.IdentificationWarning, match="Set ridge"):
        assert not hasattr(ls.CCA(1).fit(X[:8], Y[:8]), "wilks_")


def test_probabilistic_cca():
    full, one = ls.CCA(4).fit(X, Y), ls.CCA(1).fit(X, Y)
    saturated = multivariate_normal(PUPILS.mean(), PUPILS.cov(ddof=0)).logpdf(PUPILS)
    assert_allclose(full.log_likelihood(X, Y), saturated)
    lost = -0.5 * np.log(1 - full.correlations_[1:] ** 2).sum()
    assert_allclose(saturated.mean() - one.log_likelihood(X, Y).mean(), lost)
    assert_allclose(one.posterior(X).var(), one.correlations_[0])
    assert_allclose(one.posterior(X, Y * np.nan), one.posterior(X), atol=1e-12)


@pytest.mark.parametrize("holes", [0, 0.2])
def test_supervised_probabilistic_pca_is_at_its_maximum(holes):
    Z = blanked(PUPILS.to_numpy(), holes)
    model = ls.PLS(2, mode="probabilistic", scale=False).fit(Z[:, :4], Z[:, 4:])
    loadings = np.r_[model.x_loadings_, model.y_loadings_] * np.sqrt(300 / 301)
    covariance, x_mean = joint_covariance(model), model.inverse_transform(np.zeros((1, 2)))[0]
    noise = np.diag(covariance - loadings @ loadings.T)
    slopes, by_noise = likelihood_gradient(Z, loadings, noise, np.r_[x_mean, model.intercept_])
    assert_allclose(noise, np.repeat(noise[[0, 4]], [4, 5]))
    assert_allclose([*slopes.ravel(), by_noise[:4].sum(), by_noise[4:].sum()], 0, atol=2e-4)
    slopes = np.linalg.solve(covariance[:4, :4], covariance[:4, 4:])
    assert_allclose(model.coef_, slopes.T, atol=1e-10)


@pytest.mark.parametrize("kind", [ls.CCA, ls.PLS])
def test_every_way_to_pass_the_views(kind):
    counts = np.random.default_rng(0).integers(0, 3, 301)
    expected = kind(2).fit(X.repeat(counts, axis=0), Y.repeat(counts, axis=0))
    for model in [
        kind(2).fit(X, Y, counts),
        kind(2).fit(sparse.csr_array(X), Y, counts),
        kind(2).fit(ls.Chunks([X[:1], X[1:]]), Y, counts),
        kind(2, views=[4, 5]).fit(np.c_[X, Y], sample_weight=counts),
        kind(2, views=[4, 5]).fit(ls.Moments.from_data(np.c_[X, Y], counts)),
    ]:
        assert_allclose(model.predict(X), expected.predict(X))
    moved = kind(2).fit((X + 1e6) * [1e-5, 1, 1, 1e5], Y - 1e6, counts)
    assert_allclose(
        moved.transform((X + 1e6) * [1e-5, 1, 1, 1e5]), expected.transform(X), atol=1e-7
    )
    with pytest.raises(ValueError, match="301 and 300"):
        kind(2).fit(X, Y[1:])


@pytest.mark.parametrize("kind", [ls.CCA, ls.PLS])
def test_a_row_with_holes_scores_as_its_expected_value(kind):
    holes = blanked(PUPILS.to_numpy(), 0.2)
    model, moments = kind(2).fit(holes[:, :4], holes[:, 4:]), ls.Moments.from_data(holes)
    slopes = np.linalg.solve(moments.covariance[1:4, 1:4], moments.covariance[1:4, 0])
    filled = np.c_[moments.mean[0] + (X[:, 1:] - moments.mean[1:4]) @ slopes, X[:, 1:]]
    assert_allclose(model.predict(X * [np.nan, 1, 1, 1]), model.predict(filled))


@pytest.mark.parametrize("kind", [ls.CCA, ls.PLS])
def test_y_keeps_its_mask_and_its_names(kind):
    holes, x, y = blanked(Y, 0.2), PUPILS.iloc[:, :4], PUPILS.iloc[:, 4:]
    masked = np.ma.array(np.nan_to_num(holes, nan=-999), mask=np.isnan(holes))
    assert_allclose(kind().fit(X, masked).coef_, kind().fit(X, holes).coef_)
    with pytest.raises(ValueError, match="columns of y"):
        kind().fit(x, y).transform(x, y.iloc[:, ::-1])
    assert_allclose(kind(views=[4, 5]).fit_transform(PUPILS), kind().fit(x, y).transform(x))


def test_three_views_are_scored_on_the_columns_of_both_others():
    random = np.random.default_rng(0)
    X, *others = np.hsplit(random.normal(size=(300, 9)) + random.normal(size=(300, 1)), 3)
    model, y = ls.CCA(1).fit(X, others), np.hstack(others)
    expected = np.mean(1 - np.var(y - model.predict(X), axis=0) / np.var(y, axis=0))
    assert_allclose([model.score(X, others), model.score(X, y)], expected)


LEFT, RIGHT = PUPILS.iloc[:, :4], PUPILS.iloc[:, 4:]
FRAMES = {
    "pandas": lambda frame: frame,
    "integers": lambda frame: frame.rename(columns=lambda name: int(name[1:])),
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
}


def methods_of(model):
    names = "score", "transform", "posterior", "log_likelihood"
    return [getattr(model, name) for name in names if name in spec_of(model).methods]


@pytest.mark.parametrize("kind", [ls.CCA, ls.PLS])
@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
@pytest.mark.parametrize("joint", [False, True])
def test_every_method_refuses_y_with_its_columns_in_another_order(kind, frame, joint):
    x, y, plain = frame(LEFT), frame(RIGHT), kind().fit(X, Y)
    model = kind(views=[4, 5]).fit(frame(PUPILS)) if joint else kind().fit(x, y)
    for method, expected in zip(methods_of(model), methods_of(plain), strict=True):
        assert_allclose(method(x, y), expected(X, Y), atol=1e-9)
        assert_allclose(method(x, Y), expected(X, Y), atol=1e-9)
        with pytest.raises(ValueError, match="y has the same columns in another order"):
            method(x, frame(RIGHT.iloc[:, ::-1]))


@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
def test_one_table_of_both_views_is_matched_by_label(frame):
    model = ls.PLS(views=[4, 5]).fit(frame(PUPILS))
    assert_allclose(model.predict(frame(PUPILS)), ls.PLS().fit(X, Y).predict(X))
    with pytest.raises(ValueError, match="another order"):
        model.predict(frame(PUPILS.iloc[:, ::-1]))


def test_each_of_several_views_is_matched_by_label():
    first, second = RIGHT.iloc[:, :2], RIGHT.iloc[:, 2:4]
    for method in methods_of(ls.CCA().fit(LEFT, [first, second.to_numpy()])):
        for y in [second, first], [first.iloc[:, ::-1], second], RIGHT.iloc[:, [1, 0, 2, 3]]:
            with pytest.raises(ValueError, match="columns of y"):
                method(LEFT, y)


@pytest.mark.parametrize("frame", [FRAMES["pandas"], pl.from_pandas], ids=["pandas", "polars"])
def test_the_name_of_a_series_is_its_label(frame):
    y = frame(RIGHT)
    model = ls.PLS().fit(LEFT, y["x5"])
    assert model.predict(LEFT).shape == (301,)
    assert model.score(LEFT, y["x5"].rename("")) == model.score(LEFT, y[["x5"]])
    with pytest.raises(ValueError, match="'x6' where 'x5' should be"):
        model.score(LEFT, y["x6"])


@pytest.mark.parametrize("kind", [ls.CCA, ls.PLS])
def test_y_with_the_row_labels_of_x_in_another_order_is_refused(kind):
    shuffled, model = RIGHT.sample(frac=1, random_state=0), kind().fit(LEFT, RIGHT)
    for method in [kind().fit, *methods_of(model)]:
        with pytest.raises(ValueError, match=r"y.loc\[X.index\]"):
            method(LEFT, shuffled)
    assert model.score(LEFT, shuffled.loc[LEFT.index]) == model.score(LEFT, RIGHT)
    assert model.score(LEFT[1:], RIGHT[:-1]) == model.score(LEFT[1:], Y[:-1])
    with pytest.raises(ValueError, match="row labels"):
        ls.CCA().fit(X, [RIGHT.iloc[:, :2], shuffled.iloc[:, 2:]])


@pytest.mark.parametrize(("n", "p", "t"), [(12, 5, 5), (42, 20, 20), (35, 30, 3), (60, 4, 6)])
@pytest.mark.parametrize("perfect", [0, 1], ids=["first root", "second root"])
def test_wilks_test_has_its_level_with_few_rows(n, p, t, perfect):
    rng, pvalues = np.random.default_rng(0), []
    for _ in range(400):
        x, y = rng.normal(size=(n, p)), rng.normal(size=(n, t))
        y[:, 0] += 1e3 * perfect * x[:, 0]
        with warnings.catch_warnings(action="ignore", category=ls.DataWarning):
            pvalues.append(ls.CCA(1).fit(x, y).wilks_.pvalue.iloc[perfect])
    assert kstest(pvalues, "uniform").pvalue > 0.001


def test_a_summary_says_why_wilks_test_is_withheld():
    assert "two more rows than columns" in ls.CCA(1).fit(X[:10], Y[:10]).summary().notes[-1]


@pytest.mark.parametrize("kind", [ls.CCA, ls.PLS])
def test_a_row_of_totals_is_refused(kind):
    with pytest.raises(ValueError, match="row of totals"):
        kind().fit(np.r_[X, [X.sum(axis=0)]], np.r_[Y, [Y.sum(axis=0)]])
