"""Tables that users bring, and what every estimator must do with them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import sparse

import loadstone as ls
from datasets import blanked, for_any_model, layouts, named
from estimators import (
    KINDS,
    Clusters,
    Structure,
    TwoViews,
    for_every_class,
    for_every_kind,
    for_kinds,
    messages,
    state,
)

B, WIDE = for_any_model(), for_any_model(60, 400)
MOVED = {
    "units": (B * np.geomspace(1e-6, 1e6, 8), 1e-9),
    "extreme units": (B * np.geomspace(1e-100, 1e100, 8), 1e-9),
    "offset": (B + 1e9, 1e-5),
    "float32 offset": (np.float32(B + 1e4), 1e-2),
}


def is_named(*names):
    return lambda kind: kind.name in names


def takes_wide_rows(kind):
    """The others fit a full covariance."""
    return kind.name not in ("SEM", "CCA", "GaussianMixture", "tied")


def is_of_measurements(kind):
    return kind.free_of != "nothing"


def tall_and_wide(condition):
    pairs = [
        pytest.param(kind, X, id=f"{kind}-{X.shape}")
        for kind in for_kinds(condition).args[1]
        for X in ([B, WIDE] if takes_wide_rows(kind) else [B])
    ]
    return pytest.mark.parametrize(("kind", "X"), pairs)


def assert_same(kind, model, X, expected, Y, precision=0):
    precision = max(precision, kind.precision)
    assert_allclose(kind.loadings(model), kind.loadings(expected), rtol=0, atol=precision)
    assert_allclose(kind.scores(model, X), kind.scores(expected, Y), rtol=0, atol=5 * precision)


@for_kinds(lambda kind: kind.free_of == "units")
@pytest.mark.parametrize("case", ["units", "extreme units"])
def test_units_do_not_matter(kind, case):
    X, precision = MOVED[case]
    if kind.name == "SEM" and case == "extreme units":  # whose standard errors are fourth powers
        with pytest.raises(ValueError, match="'x0', 'x1', 'x6', 'x7' of X are too large, or too"):
            kind.fit(X)
        X = B * np.geomspace(1e-59, 1e59, 8)
    assert_same(kind, kind.fit(X), X, kind.fitted(), B, precision)


@for_kinds(lambda kind: kind.free_of != "units")
@pytest.mark.parametrize("unit", [1e-60, 1e-6, 1e6, 1e60])
def test_where_units_matter_a_unit_common_to_all_columns_does_not(kind, unit):
    assert_allclose(kind.loadings(kind.fit(B * unit)), kind.loadings(kind.fitted()), atol=1e-8)


@for_kinds(is_of_measurements)
@pytest.mark.parametrize("case", ["offset", "float32 offset"])
def test_offsets_do_not_matter(kind, case):
    X, precision = MOVED[case]
    assert_same(kind, kind.fit(X), X, kind.fitted(), B, precision)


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


@for_kinds(lambda kind: kind.has("bic") and kind.name != "whitened")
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
        model = kind.make(1).set_params(**{"ridge": 0.5} if kind.has("ridge") else {})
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
    assert any(f"such as a duplicate or a sum: columns {names}." in own for own in said)
    assert all(np.isfinite(own).all() for own in kind.outputs(model, X).values())


@for_kinds(is_named("FactorAnalysis", "MixtureOfFactorAnalyzers"))
def test_dependent_columns_are_named_whatever_the_weights_sum_to(kind):
    for X in (B, WIDE):
        with messages() as said:
            kind.fit(np.c_[X[:, 2], X], 1 / len(X))
        assert any("sum: columns 0, 3." in own for own in said)


def test_a_sum_is_named_through_the_rounding_of_float32_far_from_zero():
    X = np.float32(B + 1000)
    with messages() as said:
        ls.FactorAnalysis(2).fit(np.c_[X[:, 1] + X[:, 4], X])
    assert any("sum: columns 0, 2, 5." in own for own in said)


@for_kinds(lambda kind: kind.names_dependence and takes_wide_rows(kind))
def test_a_duplicate_is_named_among_more_columns_than_rows(kind):
    with messages() as said:
        model = kind.fit(X := named(np.c_[WIDE, WIDE[:, 17]]), **kind.briefly())
    assert any("sum: columns 'v17', 'v400'." in own for own in said)
    assert np.isfinite(kind.scores(model, X)).all()


@for_kinds(lambda kind: kind.names_dependence and kind.holes != "refused")
def test_a_duplicate_is_named_beside_holes(kind):
    with messages() as said:
        kind.fit(np.c_[B[:, 2], B[:, :3], blanked(B[:, 3:], 0.05)], **kind.briefly())
    assert any("sum: columns" in own for own in said)


@for_kinds(lambda kind: not kind.names_dependence)
def test_where_a_duplicate_does_no_harm_it_loads_as_its_twin_and_gets_no_warning(kind):
    loadings = kind.loadings(kind.fit(np.c_[B[:, 2], B]))
    assert np.abs(loadings[0]).max() > 0.01
    assert_allclose(loadings[0], loadings[3], atol=1e-6)


@for_every_kind
@pytest.mark.parametrize(("n", "p"), [(6, 8), (15, 30), (100, 400)])
def test_few_rows_give_finite_scores_for_new_rows(kind, n, p):
    # A step of the others costs p cubed, or more.
    n, p = (n, p) if p < 100 or takes_wide_rows(kind) or kind.name == "CCA" else (12, 48)
    X = for_any_model(2 * n, p)
    with messages() as said:
        model = kind.fit(X[:n])
    assert all(np.isfinite(own).all() for own in kind.outputs(model, X[n:]).values())
    if reason := {"SEM": "rows are too few", "CCA": "more columns than X has rows"}.get(kind.name):
        assert any(reason in own for own in said)


def with_cell(value):
    frame = named(B)
    frame.iloc[7, 4] = value
    return frame


BAD = {
    "one row": (B[:1], None, "1 sample"),
    "no rows": (B[:0], None, "0 sample"),
    "an empty frame": (named(B)[:0], None, "0 sample"),
    "one axis": (B[:, 0], None, "Expected 2D"),
    "infinity": (with_cell(np.inf), None, "infinity in column 'v4', first in row 7"),
    "text": (named(B).assign(v4="Oslo"), None, "text in column 'v4'"),
    "digits": (named(B).assign(v4="007"), None, "text in column 'v4'"),
    "text, last": (named(B).assign(city="Oslo"), None, "text in column 'city'"),
    "Polars text": (pl.DataFrame(B).with_columns(column_4=pl.lit("x")), None, "text in column 'co"),
    "dates": (named(B).assign(v4=pd.Timestamp(2020, 1, 1)), None, "dates or times in column 'v4'"),
    "listed text": ([[1, 2, "x", 3, 4], [3, 4, "y", 5, 7]], None, "text in column 2"),
    "intervals": (named(B).assign(v4=pd.cut(B[:, 0], 3)), None, "in column 'v4'"),
    "complex": (B + 1j, None, "Complex"),
    "masked weight": (B, np.ma.masked_less(np.arange(300.0), 1), "sample_weight contains NaN"),
    "negative weight": (B, np.r_[1, -1, np.ones(298)], "negative in row 1"),
    "no weight": (B, np.zeros(300), "zero in every row"),
    "one weight": (B, np.eye(300)[5], "leaves 1 sample"),
    "few weights": (B, np.ones(3), "sample_weight must have shape"),
    "NaN weights": (B, np.full(300, np.nan), "sample_weight contains NaN"),
}


def assert_refused(kind, X, weights, message):
    model = kind.fitted()._snapshot()
    before = state(model)
    with pytest.raises((ValueError, TypeError), match=message):
        kind.refit(model, X, weights)
    assert state(model) == before


@for_every_class
@pytest.mark.parametrize("case", BAD)
def test_bad_input_names_its_cause_and_leaves_the_model_as_it_was(kind, case):
    assert_refused(kind, *BAD[case])


@for_kinds(is_of_measurements, KINDS)
def test_a_table_of_constants_is_refused(kind):
    assert_refused(kind, np.ones((9, 5)), None, "(?i)constant")


@for_every_class
def test_a_cell_out_of_range_is_named(kind):
    if is_of_measurements(kind):
        assert_refused(kind, with_cell(1e200), None, "column 'v4' of X are too large")
    else:
        assert_refused(kind, with_cell(-1), None, "Negative values.* in column 'v4'")


@for_kinds(lambda kind: kind.free_of == "units", KINDS)
def test_a_column_too_small_to_square_is_named(kind):
    assert_refused(kind, named(B * np.r_[1e-155, np.ones(7)]), None, "'v0' of X are too small")


@for_kinds(lambda kind: kind.name not in ("SEM", "GaussianMixture", "tied"))
def test_more_factors_than_features_are_refused(kind):
    with pytest.raises(ValueError, match=r"=9 is more than the \d (feature|dimension)"):
        kind.fit(B, q=9)


@for_kinds(is_named("FactorAnalysis", "minres", "MixtureOfFactorAnalyzers", "SEM"))
@pytest.mark.parametrize(("p", "q", "degrees"), [(8, 6, -5), (2, 1, -1)])
def test_a_model_that_is_not_identified_fits_and_gives_its_degrees_of_freedom(kind, p, q, degrees):
    with messages() as said:
        model = kind.fit(B[:, :p], q=q)
    assert any("not identified" in own and f"{degrees} degrees of freedom" in own for own in said)
    assert np.isfinite(kind.scores(model, B[:, :p])).all()


@for_kinds(is_named("BayesianFactorAnalysis", "SparseFactorAnalysis", "spike"))
def test_a_prior_or_a_penalty_switches_surplus_factors_off(kind):
    assert np.count_nonzero(np.abs(kind.fit(B, q=6).loadings_).max(axis=0) > 0.1) == 2


@for_kinds(is_named("FactorAnalysis", "minres", "SparseFactorAnalysis", "SEM"))
def test_a_heywood_case_is_named(kind):
    white = np.linalg.qr(B[:, :3] - B[:, :3].mean(axis=0))[0]
    X = named(white @ np.linalg.cholesky([[1, 0.8, 0.8], [0.8, 1, 0.5], [0.8, 0.5, 1]]).T)
    with pytest.warns(ls.HeywoodWarning, match="v0"):
        model = kind.fit(X, q=1)
    if isinstance(kind, Structure):  # which has no bound, as in lavaan
        assert_allclose(kind.loadings(model)[0] ** 2, 0.8 * 0.8 / 0.5, rtol=1e-5)
    else:
        assert_allclose(model.uniquenesses_[0], model.min_uniqueness)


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


@for_every_kind
def test_a_row_alone_gets_what_it_gets_in_a_batch(kind):
    alone = [kind.outputs(kind.fitted(), B[[i]]) for i in range(30)]
    for name, values in kind.outputs(kind.fitted(), B).items():
        exact = {"atol": 1e-13, "rtol": 0} if name == "denoise" else {"rtol": 0}
        assert_allclose(np.concatenate([own[name] for own in alone]), values[:30], **exact)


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
    if kind.has("bic"):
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
    if kind.has("bic"):
        assert_allclose(model.bic(wild, weights), expected.bic(X))


@for_every_class
def test_one_factor_keeps_its_axis_in_every_method_table_and_plot(kind):
    model = kind.fit(B, q=1)
    scores = kind.scores(model, B[:1])
    assert scores.shape == (1, 2 if kind.name == "MixtureOfFactorAnalyzers" else 1)
    assert all(len(own) == 1 for own in kind.outputs(model, B[:1]).values())
    if kind.has("transform"):
        assert len(model.get_feature_names_out()) == kind.outputs(model, B)["transform"].shape[1]
    if kind.has("inverse_transform"):
        assert model.inverse_transform(scores).shape == kind.features(B[:1]).shape
    model = getattr(model, "model_", model)
    assert "nan" not in str(model.summary()).lower()
    for name in model._plots():
        axes = getattr(ls.plot, name)(model, ax=Figure().subplots())
        assert axes.has_data() or axes.texts


@for_kinds(lambda kind: takes_wide_rows(kind) or kind.name == "CCA", KINDS)
@pytest.mark.parametrize("p", [199, 203, 403])
@pytest.mark.filterwarnings("ignore:X has linearly dependent")
def test_both_sides_of_a_switch_by_size_agree(kind, p):
    """Each row many times, in place of its weight, is the same data in a tall table."""
    X, times = for_any_model(60, p), 1 + p // 60
    settings = {"ridge": 0.5} if kind.name == "CCA" else {}
    if isinstance(kind, Clusters):  # whose start is random, so both go on from the same one
        settings = {"moves": False, "warm_start": True}
    wide = kind.fit(X, **settings)
    tall = kind.refit(wide._snapshot(), np.tile(X, (times, 1)))
    assert_same(kind, kind.refit(wide, X, times), X, tall, X, 1e-4)


@for_kinds(lambda kind: kind.has("sample"), KINDS)
def test_a_sample_beyond_memory_is_refused(kind):
    with pytest.raises(MemoryError, match="GB"):
        kind.fitted().sample(10**13)


HUGE = np.tile(B[:4], 125_000)


@for_kinds(is_named("FactorAnalysis", "PCA"))
def test_a_covariance_beyond_memory_is_refused(kind):
    with messages():
        model = kind.fit(HUGE[:, :300_000], q=1, max_iter=1)
    for method in (model.get_covariance, model.get_precision):
        with pytest.raises(MemoryError, match="GB"):
            method()


@for_every_class
def test_a_fit_beyond_memory_is_refused(kind):
    rows = np.lib.stride_tricks.sliding_window_view(HUGE.ravel()[:800_000], 400_000)
    if kind.name == "SEM":
        rows = rows[:, :2000]
    few = kind.name in ("GaussianMixture", "CCA", "SEM")  # which hold all p x p covariances
    with pytest.raises((MemoryError, ValueError), match=r"needs [\d,]+ GB|at most [\d,]+ (fe|va)"):
        kind.fit(rows, q=2 if few else 300_000)


@for_every_class
def test_a_warning_made_an_error_leaves_the_model_as_it_was(kind):
    model = kind.fitted()._snapshot()
    before, X = state(model), np.c_[np.ones(300), B]
    if kind.name == "SEM":
        X = np.c_[B[:, 0], B]
    elif not is_of_measurements(kind):
        X, model.max_iter = for_any_model(300, 300), 1
    with pytest.raises(Warning):
        kind.refit(model, X)
    assert state(model) == before


for_choosers = pytest.mark.parametrize(
    "chooser", [ls.FactorAnalysis, ls.BayesianFactorAnalysis, ls.SparseFactorAnalysis]
)


@pytest.mark.parametrize("shape", [(5, 40), (8, 10), (8, 40), (8, 400), (12, 10)])
@for_choosers
def test_noise_in_a_few_rows_gets_no_factors(chooser, shape):
    with messages() as said:
        model = chooser().fit(np.random.default_rng(0).normal(size=shape))
    assert model.n_components_ == 1
    assert any("support no factors" in own or "Every loading is zero" in own for own in said)


@pytest.mark.parametrize("shape", [(8, 400), (12, 400), (19, 40)])
@pytest.mark.filterwarnings("ignore::loadstone.HeywoodWarning")
@for_choosers
def test_strong_factors_are_counted_in_a_few_rows(chooser, shape):
    assert chooser().fit(for_any_model(*shape)).n_components_ == 2
