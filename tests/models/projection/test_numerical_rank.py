"""Real directions are kept however small, rounding is zero, and a density needs noise."""

import numpy as np
import onnxruntime
import pytest
import skl2onnx
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.stats import multivariate_normal

import loadstone as ls
from datasets import blanked

pytestmark = pytest.mark.filterwarnings("ignore::loadstone.DataWarning")
# A shape and a number of components for each way to the axes.
ROUTES = [
    (300, 8, None),
    (300, 8, 4),
    (400, 210, None),
    (400, 210, 5),
    (30, 300, None),
    (90, 2100, 4),
]
SOURCES = [np.asarray, sparse.csr_array, lambda X: ls.Chunks(lambda: np.array_split(X, 3))]


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def of_rank_three(n, p):
    return noise(n, 3, seed=1) @ noise(3, p, seed=2)


def exported(graph, rows):
    runner = onnxruntime.InferenceSession(graph.SerializeToString())
    names = [output.name for output in runner.get_outputs()]
    return dict(zip(names, runner.run(None, {"X": rows}), strict=True))


def assert_equals_svd(model, X):
    values = np.linalg.svd(X - model.center * X.mean(axis=0), compute_uv=False)
    real = min(model.n_components_, len(X) - model.center)
    assert_allclose(model.singular_values_[:real], values[:real], rtol=1e-5)
    scores = model.transform(X)[:, :real]
    assert_allclose(scores.T @ scores / (len(X) - model.center), np.eye(real), atol=1e-4)
    if model.n_components:
        left = np.mean(values[real:] ** 2) / (len(X) - model.center)
        assert_allclose(model.noise_variance_, left, rtol=1e-5)


@pytest.mark.parametrize(("n", "p", "count"), ROUTES)
@pytest.mark.parametrize("source", SOURCES[:2], ids=["dense", "sparse"])
def test_tiny_variances_equal_those_of_an_svd(n, p, count, source):
    X = of_rank_three(n, p) + 1e-8 * noise(n, p)
    assert_equals_svd(ls.PCA(count, whiten=True).fit(source(X)), X)


@pytest.mark.parametrize(("n", "p", "count"), ROUTES[:5])
def test_tiny_variances_are_found_in_chunks(n, p, count):
    X = of_rank_three(n, p) + 1e-8 * noise(n, p)
    assert_equals_svd(ls.PCA(count, whiten=True).fit(SOURCES[2](X)), X)


@pytest.mark.parametrize(("n", "p", "count"), ROUTES)
def test_a_large_mean_hides_nothing_from_an_uncentred_fit(n, p, count):
    model = ls.PCA(count, whiten=True, center=False).fit(X := noise(n, p) + 1e8)
    assert_equals_svd(model, X)
    assert_allclose(model.explained_variance_[0], np.var((X - 1e8) @ model.components_[0]), 1e-5)


def test_a_column_that_dwarfs_thousands_of_sparse_ones_hides_nothing():
    X = (noise(10_000, 40) > 1) * noise(10_000, 40, seed=1) * np.r_[1e9, 5, 4, 3, np.ones(36)]
    wide = sparse.hstack([sparse.csr_array(X), sparse.csr_array((10_000, 3000))], "csr")
    values = np.linalg.svd(X - X.mean(axis=0), compute_uv=False)
    model = ls.PCA(4).fit(wide)
    assert_allclose(model.singular_values_, values[:4], rtol=1e-6)
    assert_allclose(model.noise_variance_, np.sum(values[4:] ** 2) / 9999 / 3036, rtol=1e-5)


@pytest.mark.parametrize("p", [6, 210])
def test_all_components_have_the_gaussians_density_in_any_units(p):
    units = np.random.default_rng(0).permutation(np.geomspace(1e-8, 1e8, p))
    X = noise(400, p) + noise(400, 1, seed=1)
    model, gaussian = (
        ls.PCA(whiten=True).fit(X * units),
        multivariate_normal(X.mean(0), np.cov(X.T)),
    )
    assert_allclose(np.cov(model.transform(X * units).T), np.eye(p), atol=1e-9)
    assert_allclose(model.score_samples(X * units), gaussian.logpdf(X))  # the units multiply to 1
    assert_allclose(exported(ls.to_onnx(model), X * units)["score_samples"], gaussian.logpdf(X))
    precision = model.get_precision() * units * units[:, None]
    assert_allclose(precision @ gaussian.cov, np.eye(p), atol=1e-8)
    rest = multivariate_normal(gaussian.mean[1:], gaussian.cov[1:, 1:]).logpdf(X[:, 1:])
    holed = X * units * np.r_[np.nan, np.ones(p - 1)]
    assert_allclose(model.score_samples(holed), rest + np.log(units[0]))


def test_a_tiny_noise_gives_the_density_of_an_svd():
    X = of_rank_three(200, 7) + 1e-7 * noise(200, 7)
    left, values, _ = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    variances = np.r_[values[:3] ** 2, np.full(4, np.mean(values[3:] ** 2))] / 199
    expected = -np.sum((left * values) ** 2 / variances + np.log(2 * np.pi * variances), axis=1) / 2
    model = ls.PCA(3).fit(X)
    assert_allclose(model.score_samples(X), expected, atol=1e-5)
    assert_allclose(exported(ls.to_onnx(model), X)["score_samples"], expected, atol=1e-5)


@pytest.mark.parametrize(("n", "p", "count"), ROUTES)
@pytest.mark.parametrize(
    "stored",
    [
        lambda X: X,
        lambda X: X + 1e9,
        lambda X: (X + 5).astype("f4"),
        lambda X: (X + 5).astype("f4").astype("f8"),
        lambda X: X * np.geomspace(1e-6, 1e6, X.shape[1]),
    ],
    ids=["plain", "offset", "float32", "once float32", "units"],
)
def test_rounding_is_no_direction(n, p, count, stored):
    model = ls.PCA(count, whiten=True).fit(X := stored(of_rank_three(n, p)))
    assert np.count_nonzero(model.explained_variance_) == 3
    assert model.noise_variance_ == 0 and not model.transform(X)[:, 3:].any()
    assert_allclose(model.components_ @ model.components_.T, np.eye(model.n_components_), atol=1e-9)


@pytest.mark.parametrize(
    ("count", "X"),
    [
        (None, noise(6, 60)),
        (5, noise(6, 60)),
        (3, of_rank_three(100, 6)),
        (None, of_rank_three(100, 6)),
        (3, blanked(of_rank_three(100, 8), 0.1)),
    ],
    ids=["wide", "wide, five", "low rank", "low rank, all", "holes"],
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_density_with_no_noise_left_is_withheld_and_the_scores_are_not(count, X):
    model, rows = ls.PCA(count).fit(X), noise(3, X.shape[1], seed=5)
    for method in model.score_samples, model.score, model.aic, model.bic:
        with pytest.raises(ValueError, match="leave no noise"):
            method(rows)
    with pytest.raises(ValueError, match="leave no noise"):
        model.get_precision()
    with pytest.warns(ls.IdentificationWarning, match="leave no noise"):
        outputs = exported(ls.to_onnx(model), rows)
    assert list(outputs) == ["transform"]
    expected = (rows - model.mean_) @ model.components_.T
    (step,) = exported(skl2onnx.to_onnx(model, rows), rows).values()
    for scores in model.transform(rows), outputs["transform"], step:
        assert_allclose(scores, expected, atol=1e-12)


def test_a_column_that_dwarfs_the_others_hides_none_of_them_behind_holes():
    X = blanked(noise(2000, 4) * [1e6, 3, 1, 1], 0.1)
    model = ls.PCA(2).fit(X)
    assert_allclose([*model.explained_variance_, model.noise_variance_], [1e12, 9, 1], rtol=0.1)


@pytest.mark.parametrize("y", [noise(80, 3)[:, :2], noise(80, 1, seed=1) * [1, 2]])
def test_probabilistic_cca_with_no_noise_left_has_a_posterior_and_no_density(y):
    model = ls.CCA(1).fit(X := noise(80, 3), y)
    with pytest.raises(ValueError, match="leaves no noise"):
        model.log_likelihood(X, y)
    alone = multivariate_normal(X.mean(axis=0), np.cov(X.T, ddof=0)).logpdf(X)
    assert_allclose(model.log_likelihood(X), alone)
    assert_allclose(model.posterior(X).var(), model.correlations_[0])


CAUSES = noise(400, 4)
EFFECTS = CAUSES @ [[1, 0], [2, 1], [0, 1], [1, -1]] + noise(400, 2, seed=1)
DISGUISES = {
    "units": CAUSES * [1e8, 1e-8, 1, 1e-4],
    "near copy": np.c_[CAUSES[:, 0], CAUSES[:, 0] + 1e-7 * CAUSES[:, 1], CAUSES[:, 2:]],
    "sum": np.c_[CAUSES, CAUSES[:, 0] + CAUSES[:, 1]] + 1e9,
}


@pytest.mark.parametrize("name", DISGUISES)
@pytest.mark.filterwarnings("ignore:X and y share only 4")
def test_cca_and_pls_use_every_real_direction_and_no_other(name):
    X, design = DISGUISES[name], np.c_[CAUSES, np.ones(400)]
    expected = design @ np.linalg.lstsq(design, EFFECTS)[0]
    for model in ls.CCA(2), ls.PLS(X.shape[1]), ls.PLS(X.shape[1], scale=False):
        assert_allclose(model.fit(X, EFFECTS).predict(X), expected, atol=1e-5)
    correlations = ls.CCA(2).fit(CAUSES, EFFECTS).correlations_
    assert_allclose(ls.CCA(2).fit(EFFECTS, X).correlations_, correlations, atol=1e-6)


def test_ica_finds_a_faint_source_and_none_in_rounding():
    sources = np.random.default_rng(0).laplace(size=(3000, 3))
    found = ls.ICA().fit_transform(sources * [1, 1, 1e-7] @ noise(3, 5))
    matches = np.abs(np.corrcoef(sources.T, found.T)[:3, 3:])
    assert found.shape[1] == 3 and matches.max(axis=1).min() > 0.99


def test_sparse_pca_refuses_a_component_that_it_cannot_resolve():
    with pytest.raises(ValueError, match="beside that of column 1"):
        ls.SparsePCA(2).fit(noise(100, 4) * [1, 1e9, 1, 1])


@pytest.mark.parametrize("alpha", [None, 1])
@pytest.mark.parametrize("scale", [1e4, 1e6])
def test_sparse_pca_finds_components_beside_a_column_that_dwarfs_them(alpha, scale):
    blocks = np.kron(np.eye(2), np.ones(3))
    X = np.c_[scale * noise(400, seed=2), noise(400, 2) @ blocks + 0.3 * noise(400, 6, seed=1)]
    used = ls.SparsePCA(3, alpha=alpha).fit(X).components_[1:, 1:] != 0
    assert_array_equal(used[np.argsort(used.argmax(axis=1))], blocks)
