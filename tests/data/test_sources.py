"""Chunks, sparse matrices, files and Dask collections give what the array gives."""

import pickle
import tracemalloc
from itertools import pairwise

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import loadstone as ls
from datasets import blanked, named, random_mixture, simulate, two_factors
from estimators import for_iterated_models, spec_of
from internals import holds_moments
from loadstone._data import chunks
from loadstone._data.files import file_table
from loadstone._data.files import formats as files
from specs import ROW_METHODS

CLUSTERS = random_mixture(3, 12, 1, spread=2).sample(900)[0] + 1.5 * simulate(900, 12, 2)
CLUSTERS[np.abs(CLUSTERS) < 3] = 0
HOLES = blanked(CLUSTERS, 0.1)
HOLES[40:60] = np.nan
COUNTS = np.random.default_rng(1).integers(0, 4, len(CLUSTERS)).astype(float)
COUNTS[100:400] = 0


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    """So that small data take the way of large ones."""
    monkeypatch.setattr(chunks, "_LEAST_CELLS", 1)
    monkeypatch.setattr(files, "_BATCH_CELLS", 1)
    monkeypatch.setattr(file_table, "_MOST_KEPT_CELLS", 0)


def cuts(n):
    return [0, 0, 1, 2, 2, n // 9, n // 3 + 90, n - 1, n, n]


def chunked(X):
    return ls.Chunks(lambda: (X[a:b] for a, b in pairwise(cuts(X.shape[0]))))


def cut_anew_each_pass(X, _):
    rng = np.random.default_rng(0)
    return ls.Chunks(lambda: np.split(X, np.sort(rng.integers(0, len(X), 7))))


def in_one_buffer(X, _):
    def rows():
        buffer = np.empty((1, X.shape[1]))
        for buffer[0] in X:
            yield buffer

    return ls.Chunks(rows)


def written(suffix, write):
    def source(X, folder):
        for i, part in enumerate(np.array_split(X, 3)):
            write(part, folder / f"part-{i}{suffix}")
        return ls.scan(folder / f"part-*{suffix}")

    return source


def dask_array(X, _=None):
    return da.from_array(X, (tuple(np.diff(cuts(len(X)))), 5))


SOURCES = {
    "csr": lambda X, _: sparse.csr_array(X),
    "csc": lambda X, _: sparse.csc_matrix(X),
    "chunks": lambda X, _: chunked(X),
    "chunks cut anew": cut_anew_each_pass,
    "one buffer": in_one_buffer,
    "sparse chunks": lambda X, _: chunked(sparse.csr_array(X)),
    "npy": written(".npy", lambda X, path: np.save(path, X)),
    "parquet": written(".parquet", lambda X, path: named(X).to_parquet(path)),
    "csv": written(".csv", lambda X, path: named(X).to_csv(path, index=False)),
    "dask array": dask_array,
    "dask frame": lambda X, _: dd.from_pandas(named(X), npartitions=3),
}
for_every_source = pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
MODELS = {
    "factors": lambda: ls.FactorAnalysis(2, n_init=1),
    "mixture": lambda: ls.MixtureOfFactorAnalyzers(
        3, 2, moves=False, degrees_of_freedom="fit", tol=3e-3
    ),
}
for_both_models = pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)


def in_memory(result):
    result = result.read() if isinstance(result, ls.Chunks) else result
    result = result.compute() if hasattr(result, "compute") else result
    return result.toarray() if sparse.issparse(result) else np.asarray(result)


@for_every_source
@for_both_models
@pytest.mark.parametrize(("X", "weights"), [(CLUSTERS, None), (HOLES, COUNTS)], ids=["", "holes"])
def test_every_source_gives_the_model_of_the_array(source, make, X, weights, tmp_path):
    rows, expected = source(X, tmp_path), make().fit(X, sample_weight=weights)
    model = make().fit(rows, sample_weight=weights)
    assert_allclose(model.loglike_[-1], expected.loglike_[-1], rtol=1e-9)
    assert_allclose(model.components_, expected.components_, atol=2e-3)
    assert_allclose(model.bic(rows, weights), expected.bic(X, weights), rtol=1e-9)


@for_every_source
def test_one_pass_gives_the_same_moments(source, tmp_path):
    X = CLUSTERS + np.eye(12)[3] * 1e5
    moments = ls.Moments.from_data(source(X, tmp_path), COUNTS)
    assert_allclose(moments.covariance, np.cov(X.T, aweights=COUNTS, ddof=0), atol=1e-10)
    assert_allclose(moments.mean, np.average(X, axis=0, weights=COUNTS), rtol=1e-12)


@for_every_source
@for_both_models
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
def test_per_row_results_are_those_of_the_array(source, make, tmp_path):
    model, rows = make().fit(CLUSTERS), source(HOLES, tmp_path)
    declared = spec_of(model).methods
    for name in ROW_METHODS:
        if name in declared:
            method = getattr(model, name)
            assert_allclose(in_memory(method(rows)), method(HOLES), atol=1e-10)
    for name, options in [
        ("impute", {"return_std": True}),
        ("posterior", {}),
        ("factor_scores", {}),
    ]:
        if name in declared:
            method = getattr(model, name)
            result = method(rows, **options)
            pair = result.read() if isinstance(result, ls.Chunks) else result
            for found, expected in zip(pair, method(HOLES, **options), strict=True):
                assert_allclose(in_memory(found), expected, atol=1e-10)


@pytest.mark.parametrize("source", [chunked, sparse.csr_array, dask_array])
@pytest.mark.parametrize("holes", [0, 0.05])
def test_everything_that_takes_moments_takes_a_source(source, holes):
    X = blanked(two_factors(), holes)
    for options in ({"method": "minres"}, {"n_components": "auto", "rotation": "oblimin"}):
        model, expected = (
            ls.FactorAnalysis(2).set_params(**options).fit(x) for x in (source(X), X)
        )
        assert_allclose(model.loadings_, expected.loadings_, atol=1e-3)
    assert model.fit_indices(source(X)) == pytest.approx(expected.fit_indices(X), abs=1e-3)
    assert_allclose(ls.adequacy(source(X)).kmo, ls.adequacy(X).kmo)
    assert ls.select_mixture(source(X), [1, 2], 2).n_components == 1
    filled = ls.FactorImputer(2).fit_transform(source(X))
    assert_allclose(in_memory(filled), ls.FactorImputer(2).fit_transform(X), atol=1e-3)


@pytest.mark.parametrize("source", [chunked, dask_array])
def test_wide_streams_need_no_square_matrix(source):
    X = simulate(700, 4200, 2)
    rows = source(X) if source is chunked else da.from_array(X, (300, -1))
    model = ls.FactorAnalysis(2).fit(rows)
    assert not holds_moments(model)
    assert_allclose(model.score(X), ls.FactorAnalysis(2).fit(X).score(X), atol=1e-7)


@pytest.mark.parametrize("source", [chunked, sparse.csr_array, dask_array])
def test_default_fits_of_many_clusters_find_them_all(source):
    truth = random_mixture(14, 20, 2, spread=2)
    X = truth.sample(30_000)[0]
    model = ls.MixtureOfFactorAnalyzers(14, 2).fit(source(X))
    assert model.converged_
    assert model.score(X) > truth.score(X)
    assert_allclose(model.loglike_[-1], len(X) * model.score(X))


def test_lost_supports_change_little(monkeypatch):
    X = random_mixture(14, 20, 2, spread=0.5).sample(3000)[0]
    model = ls.MixtureOfFactorAnalyzers(14, 2, pruning=True, moves=False, tol=1e-5)
    expected = model.fit(chunked(X)).score(X)
    monkeypatch.setattr(chunks, "_MOST_CACHED_ROWS", 1500)
    assert_allclose(model.fit(chunked(X)).score(X), expected, atol=5e-3)


def test_rare_distinct_rows_are_found_in_a_stream():
    X = np.zeros((40_000, 3))
    X[[17, 21_000, 39_999]] = np.eye(3)
    with pytest.raises(ValueError, match="more than the 4 distinct rows"):
        ls.MixtureOfFactorAnalyzers(5, 0).fit(chunked(X))


def test_complete_tall_data_are_read_once():
    X, calls = simulate(3000, 700, 2), []
    ls.FactorAnalysis().fit(ls.Chunks(lambda: calls.append(1) or np.split(X, 3)))
    assert len(calls) == 1
    once = ls.FactorAnalysis(2).fit(iter(np.split(X, 3)))
    assert_allclose(once.score(X), ls.FactorAnalysis(2).fit(X).score(X), atol=1e-8)


@pytest.mark.parametrize("wrap", [lambda it: it, ls.Chunks, lambda it: ls.Chunks(lambda: it)])
def test_an_iterator_is_refused_unread_where_one_pass_cannot_do(wrap):
    iterator = (part for part in np.split(CLUSTERS, 3))
    for call in (MODELS["mixture"]().fit, MODELS["factors"]().fit_transform):
        with pytest.raises(ValueError, match="only once"):
            call(wrap(iterator))
    assert len(list(iterator)) == 3


def drifting(change):
    passes = []

    def make():
        passes.append(1)
        yield from np.array_split(HOLES if len(passes) < 3 else change(HOLES.copy()), 3)

    return ls.Chunks(make)


def with_cell(X, value):
    X = X.copy()
    X[700, 4] = value
    return X


@for_iterated_models
@pytest.mark.parametrize(
    ("source", "weights", "message"),
    [
        (lambda: iter(np.split(HOLES, 3)), None, "only once"),
        (lambda: drifting(lambda X: with_cell(X, 1.25)), None, "differs among rows 600 to 899"),
        (lambda: drifting(lambda X: X[::-1]), None, "changed between passes"),
        (lambda: drifting(lambda X: X[:600]), None, "ends after 600 rows"),
        (lambda: drifting(lambda X: np.r_[X, X]), None, "more than 900 rows"),
        (lambda: drifting(lambda X: X[:0]), None, "only once"),
        (lambda: ls.Chunks([]), None, "0 samples"),
        (lambda: ls.Chunks([CLUSTERS[:1]]), None, "1 sample"),
        (lambda: ls.Chunks([CLUSTERS, CLUSTERS[:, 1:]]), None, "row 900 has 11 columns"),
        (lambda: ls.Chunks([named(HOLES), named(HOLES).iloc[:, ::-1]]), None, "'v11' where"),
        (lambda: ls.Chunks([named(HOLES).assign(v2="x")]), None, "chunk 0: .*text in column 'v2'"),
        (lambda: chunked(with_cell(HOLES, np.inf)), None, "column 4, first in row 700"),
        (lambda: dask_array(with_cell(CLUSTERS, np.inf)), None, "block 6: .*infinity in column 4"),
        (lambda: sparse.csr_array(with_cell(HOLES, np.inf)), None, "column 4, first in row 700"),
        (lambda: chunked(HOLES * np.r_[1, np.nan, [1] * 10]), None, "observed value in column 1"),
        (lambda: chunked(CLUSTERS), COUNTS[1:], "899 entries"),
        (lambda: chunked(CLUSTERS), np.ones(901), "901 entries, for 900 rows"),
        (lambda: chunked(CLUSTERS), 0 * COUNTS, "zero in every row"),
        (lambda: dask_array(CLUSTERS), COUNTS[1:], "sample_weight must have shape"),
        (lambda: dask_array(HOLES).map_blocks(np.random.permutation), None, "changed between"),
        (lambda: ls.Chunks([(CLUSTERS, COUNTS)]), None, "weighted=True"),
        (lambda: "wine.csv", None, r"ls.scan\('wine.csv'\)"),
    ],
)
def test_a_bad_source_names_its_cause_and_leaves_the_model_as_it_was(
    make, source, weights, message
):
    model = make().fit(two_factors())
    before = pickle.dumps(model)
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(source(), sample_weight=weights)
    assert pickle.dumps(model) == before


def test_weights_can_come_with_the_rows(tmp_path):
    frame = named(CLUSTERS).assign(w=COUNTS)
    frame.to_parquet(tmp_path / "a.parquet")
    lazy = dd.from_pandas(frame, npartitions=4)
    lazy.repartition(npartitions=6).to_parquet(tmp_path / "parts")
    fused, imputer = dd.read_parquet(tmp_path / "parts"), ls.FactorImputer(2).fit(named(CLUSTERS))
    expected = ls.Moments.from_data(CLUSTERS, COUNTS).covariance
    for X, weights in [
        (
            ls.Chunks(
                list(zip(np.split(CLUSTERS, 9), np.split(COUNTS, 9), strict=True)), weighted=True
            ),
            None,
        ),
        (ls.Chunks(lambda: ls.scan(tmp_path / "a.parquet", weights="w"), weighted=True), None),
        (imputer.transform(ls.scan(tmp_path / "a.parquet", weights="w")), None),
        (fused.iloc[:, :12], fused.w),
        (ls.scan(tmp_path / "a.parquet", weights="w"), None),
        (lazy.drop(columns="w"), lazy.w),
        (dask_array(CLUSTERS), da.from_array(COUNTS, 77)),
    ]:
        assert_allclose(ls.Moments.from_data(X, weights).covariance, expected, atol=1e-10)


def test_lazy_results_wait_and_belong_to_the_model_that_was_asked():
    read, model = [], ls.FactorAnalysis(2).set_output(transform="pandas").fit(named(CLUSTERS))
    frame = named(CLUSTERS).set_axis(np.arange(900) * 2)
    expected = model.transform(frame)
    streamed = model.transform(ls.Chunks(lambda: read.append(1) or [frame[:5], frame[5:]]))
    lazy = model.transform(dd.from_pandas(frame, npartitions=3))
    model.fit(named(CLUSTERS[:300]))
    assert not read
    pd.testing.assert_frame_equal(streamed.read(), expected)
    pd.testing.assert_frame_equal(lazy.compute(), expected)
    assert_allclose(model.inverse_transform(lazy).compute(), model.inverse_transform(expected))
    with pytest.raises(ValueError, match="same order"):
        model.transform(dd.from_pandas(frame.iloc[:, ::-1]))


def test_progress_counts_the_rows_of_each_pass(monkeypatch, capsys):
    calls, parts = [], np.split(HOLES, 3)
    MODELS["mixture"]().fit(ls.Chunks(parts, progress=lambda *counts: calls.append(counts)))
    assert calls[:3] == [(300, None), (600, None), (900, None)]
    assert calls[-1] == (900, 900)
    monkeypatch.setattr("loadstone._data.progress._SECONDS_BETWEEN_LINES", 0)
    MODELS["mixture"]().fit(ls.Chunks(parts, progress=True))
    assert "pass 3: 600 of 900 rows" in capsys.readouterr().err


def test_a_stopped_fit_goes_on_from_where_it_was():
    X = random_mixture(3, 6, 1, spread=0.5).sample(900)[0]
    whole, halves = (ls.MixtureOfFactorAnalyzers(3, tol=0, max_iter=k) for k in (8, 4))
    with pytest.warns(ConvergenceWarning):
        whole.fit(chunked(X))
        halves.fit(chunked(X)).set_params(warm_start=True).fit(chunked(X))
    assert_allclose(halves.loglike_, whole.loglike_[4:], rtol=1e-10)


def counts(n, p, seed=0):
    """Sparse counts from three topics."""
    rng = np.random.default_rng(seed)
    rates = 0.02 * rng.gamma(0.3, 3, (3, p)) + 0.01
    return sparse.csr_array(rng.poisson(rates[rng.integers(0, 3, n)]).astype(float))


@pytest.mark.filterwarnings("ignore::loadstone.DataWarning")
@for_both_models
@pytest.mark.parametrize("p", [300, 1500])
def test_sparse_columns_that_lie_far_from_zero_keep_their_digits(make, p):
    X = counts(1500, p).toarray()
    X[:, 0] += np.random.default_rng(0).normal(size=len(X))
    X[:, 1], X[:, 2] = 0.1, 0
    shifted = sparse.csr_array(X + np.eye(p)[0] * 1e8)
    model, expected = (make().set_params(n_components=2).fit(x) for x in (shifted, X))
    assert_allclose(model.noise_variance_, expected.noise_variance_, rtol=1e-3)
    assert_allclose(model.score(shifted), expected.score(X), atol=1e-6)


@pytest.mark.parametrize("dtype", ["f4", "i1", "u8", "?", "g"])
@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil"])
def test_every_sparse_form_is_read_and_left_alone(dtype, form):
    X = counts(400, 30).astype(dtype).asformat(form)
    dense = X.toarray()
    assert_allclose(ls.Moments.from_data(X).covariance, np.cov(dense.T.astype(float), ddof=0))
    assert_array_equal(X.toarray(), dense)


def test_repeated_unsorted_and_zero_entries_mean_what_scipy_says():
    X = sparse.csr_array(([1.0, 2, 3, 0, 5], [2, 0, 2, 1, 0], [0, 3, 4, 5]), (3, 3))
    assert_allclose(ls.Moments.from_data(X).covariance, np.cov(X.toarray().T, ddof=0))
    assert X.indices.tolist() == [2, 0, 2, 1, 0]
    X.indices[1] = 7
    with pytest.raises(ValueError, match="damaged sparse"):
        ls.Moments.from_data(X)


@for_both_models
def test_a_sparse_matrix_is_never_made_dense(make):
    X = counts(4000, 2000)
    X.data[::5000] = np.nan
    tracemalloc.start()
    model = make().set_params(n_components=2, tol=0.1).fit(X)
    model.transform(X), model.score(X)
    filled = model.impute(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 4000 * 2000 / 4
    assert filled.nnz == X.nnz
    assert np.isfinite(filled.data).all()
