"""What the linear relatives all promise."""

import pickle

import dask.array as da
import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

import loadstone as ls
from datasets import layouts, named
from saved_models import fitted

RNG = np.random.default_rng(0)
FACTORS = RNG.laplace(size=(600, 2))
FACTORS[:200, 0] += 8
X = FACTORS @ np.kron(np.eye(2), [1.6, 1.4, 1.2, -1]) + RNG.normal(size=(600, 8))
UNIT_FREE = [
    ls.BayesianFactorAnalysis(tol=1e-9),
    ls.BayesianFactorAnalysis(prior="spike_and_slab", tol=1e-9),
    ls.SparseFactorAnalysis(2),
    ls.ICA(2, tol=1e-14),
    ls.GaussianMixture(2, tol=1e-9),
    ls.GaussianMixture(2, covariance_type="tied", tol=1e-9),
]
MODELS = [*UNIT_FREE, ls.PCA(2), ls.PCA(1, whiten=True), ls.SparsePCA(2)]
for_every_model = pytest.mark.parametrize("model", MODELS, ids=str)


def scores(model, rows):
    values = np.asarray(
        (model.transform if hasattr(model, "transform") else model.predict_proba)(rows)
    )
    return values if hasattr(model, "transform") else np.sort(values, axis=1)


@for_every_model
def test_offsets_and_where_it_can_units_do_not_matter(model):
    moved = (X + 1e8) * (np.geomspace(1e-6, 1e6, 8) if model in UNIT_FREE else 1)
    assert_allclose(
        scores(clone(model).fit(moved), moved), scores(clone(model).fit(X), X), atol=1e-4
    )


@for_every_model
def test_every_source_and_layout_gives_the_same_and_a_weight_is_a_count(model):
    counts = RNG.integers(0, 3, 600)
    expected = scores(clone(model).fit(X.repeat(counts, axis=0)), X)
    lazy = [sparse.csr_array(X), ls.Chunks([X[:1], X[1:]]), da.from_array(X, (250, 8))]
    for rows in [*layouts(X).values(), named(X), *lazy]:
        assert_allclose(
            scores(clone(model).fit(rows, sample_weight=counts), rows), expected, atol=1e-3
        )


@for_every_model
def test_a_row_alone_float32_and_onnx_agree_with_the_batch(model):
    model = clone(model).fit(X)
    assert_array_equal(np.vstack([scores(model, X[[i]]) for i in range(30)]), scores(model, X)[:30])
    assert scores(model, X.astype("f4")).dtype == "f4"
    runner = onnxruntime.InferenceSession(ls.to_onnx(model).SerializeToString())
    for output, values in zip(runner.get_outputs(), runner.run(None, {"X": X}), strict=True):
        assert_allclose(values, getattr(model, output.name)(X), atol=1e-10)


@pytest.mark.parametrize("model", [ls.PLS(2), ls.CCA(2), ls.CorrespondenceAnalysis()], ids=str)
def test_the_other_graphs(model):
    model.fit(X**2, X[:, :3])
    runner = onnxruntime.InferenceSession(ls.to_onnx(model).SerializeToString())
    for output, values in zip(runner.get_outputs(), runner.run(None, {"X": X**2}), strict=True):
        assert_allclose(values, getattr(model, output.name)(X**2), atol=1e-10)


@for_every_model
@pytest.mark.filterwarnings("ignore::loadstone.DataWarning")
def test_a_constant_column_changes_no_score(model):
    padded = np.insert(X, 3, 0.1, axis=1)
    model = clone(model).set_params(alpha=1) if isinstance(model, ls.SparsePCA) else model
    assert_allclose(
        scores(clone(model).fit(padded), padded), scores(clone(model).fit(X), X), atol=1e-3
    )


@for_every_model
@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (X[:1], "1 sample"),
        (np.ones((9, 3)), "Every column of X is constant"),
        (named(X).assign(v4=np.inf), "infinity in column 'v4'"),
        (named(X).assign(v4=np.nan), "no observed value in column 'v4'"),
        (named(X).assign(v4="x"), "text in column 'v4'"),
    ],
)
def test_bad_input_names_its_cause_and_leaves_the_model_as_it_was(model, rows, message):
    before = pickle.dumps(model := clone(model).fit(X))
    with pytest.raises(ValueError, match=message):
        model.fit(rows)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    "kind",
    [
        "pca",
        "bayes",
        "sparse factors",
        "sparse pca",
        "cca",
        "pls",
        "categories",
        "ica",
        "gaussians",
    ],
)
def test_each_has_a_report_with_plots(kind, tmp_path):
    ls.report(fitted(kind), tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "年齢" in page
    assert "<img" in page
