"""Before and after the fit, against R's stored answers and against definitions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import sqrtm
from scipy.special import ndtr
from scipy.stats import zscore

import loadstone as ls
from datasets import (
    DATA,
    R_EXPLORATORY,
    aligned,
    blanked,
    blocks,
    named,
    real,
    simulate,
    two_factors,
)
from loadstone._exploratory.n_factors import _noise_eigenvalues
from loadstone._models.factor.scores import KINDS
from workloads import factor_data

R, SETS = R_EXPLORATORY, R_EXPLORATORY["sets"]
for_every_set = pytest.mark.parametrize("answer", SETS.values(), ids=SETS)
BFI, HOLED = real("bfi"), pd.read_csv(DATA / "bfi.csv")


def moments_of(answer):
    return ls.Moments(answer["correlation"], answer["n"])


@for_every_set
def test_adequacy_and_map_are_psychs(answer):
    result = ls.adequacy(moments_of(answer))
    assert_allclose(
        [result.kmo, result.bartlett.statistic], [answer["kmo"], answer["bartlett"]], 1e-6
    )
    assert_allclose(result.kmo_per_feature, answer["kmo_per_feature"], atol=1e-6)
    assert_allclose(
        ls.suggest_n_factors(moments_of(answer)).curves["map"][:7], answer["map"][:7], 1e-5
    )


def test_reference_values_of_bfi():
    result, indices = ls.adequacy(BFI), ls.FactorAnalysis(5).fit(BFI).fit_indices_
    assert_allclose([result.kmo, *result.bartlett[:2]], [0.8486452, 18146.07, 300], 1e-6)
    assert_allclose(
        [indices[key] for key in ("chisq_bartlett", "chisq", "df")], [1490.587, 1498.89, 185], 3e-6
    )


@for_every_set
def test_maximum_likelihood_and_its_indices_are_rs(answer):
    model = ls.FactorAnalysis(answer["q"]).fit(moments_of(answer))
    change = aligned(model.loadings_, np.array(answer["loadings"]))
    assert_allclose(model.loadings_ @ change, answer["loadings"], atol=1e-4)
    for key, value in (answer["indices"] | {"chisq_bartlett": answer["chisq_bartlett"]}).items():
        assert_allclose(model.fit_indices_[key], value, rtol=1e-7, atol=1e-4, err_msg=key)

    rotated = model.rotate("oblimin")
    change = aligned(
        rotated.loadings_, np.array(answer["rotations"]["results"]["oblimin"]["loadings"])
    )
    assert_allclose(rotated.factor_determinacy_ @ np.abs(change), answer["determinacy"], atol=1e-4)
    assert_allclose(
        change.T @ ls.congruence(rotated, answer["loadings"]), answer["congruence"], atol=1e-4
    )


def test_indices_with_holes_are_lavaans():
    model = ls.FactorAnalysis(5).fit(HOLED)
    with pytest.raises(AttributeError, match=r"fit_indices\(X\)"):
        _ = model.fit_indices_
    indices = model.fit_indices(HOLED)
    for key, value in R["fiml_indices"].items():
        assert_allclose(indices[key], value, rtol=1e-6, atol=1e-4, err_msg=key)


@for_every_set
@pytest.mark.parametrize("method", ["minres", "principal_axis"])
def test_least_squares_is_psychs_or_better(answer, method):
    model, theirs = (
        ls.FactorAnalysis(answer["q"], method=method).fit(moments_of(answer)),
        np.array(answer[method]),
    )
    ours_loss, their_loss = (
        np.sum(np.tril(answer["correlation"] - a @ a.T, -1) ** 2) for a in (model.loadings_, theirs)
    )
    assert ours_loss < their_loss + 1e-8
    assert_allclose(
        model.loadings_ @ aligned(model.loadings_, theirs),
        theirs,
        atol=1e-4 if method == "principal_axis" else 1e-2,
    )


@pytest.mark.parametrize("shape", [(900, 150), (200, 900)])
def test_least_squares_on_many_features_is_a_fixed_point(shape):
    X = simulate(*shape, 4)
    model = ls.FactorAnalysis(method="minres").fit(X)
    values, vectors = np.linalg.eigh(np.corrcoef(X.T) - np.diag(model.uniquenesses_))
    assert_allclose(
        model.loadings_ @ model.loadings_.T,
        vectors[:, -4:] * values[-4:] @ vectors[:, -4:].T,
        atol=1e-6,
    )
    assert_allclose(model.communalities_ + model.uniquenesses_, 1, atol=1e-7)
    assert_allclose(model.loglike_[-1], model.score(X) * len(X))


@pytest.mark.parametrize(("name", "q"), [("bfi", 5), ("wine", 3)])
def test_decomposition_is_the_limit_of_alternating_least_squares(name, q):
    X = real(name)
    Z, n = ((X - X.mean()) / X.std(ddof=0)).to_numpy(), len(X)
    model = ls.FactorAnalysis(q, method="mdfa", rotation="oblimin").fit(X)
    common, unique = model.decomposition_scores(X)
    expected = np.eye(q + Z.shape[1])
    expected[:q, :q] = model.factor_correlation_
    assert_allclose(np.cov(np.c_[common, unique].T, ddof=0), expected, atol=1e-10)
    assert_allclose(Z.T @ common / n, model.structure_, atol=1e-7)
    loss = np.sum((Z - common @ model.loadings_.T - unique * np.sqrt(model.uniquenesses_)) ** 2) / n

    root = sqrtm(Z.T @ Z / n)
    weights = np.c_[np.linalg.eigh(root)[1][:, -q:], np.eye(len(root)) / 2]
    for _ in range(3000):
        left, _, right = np.linalg.svd(root @ weights, full_matrices=False)
        cross = root @ left @ right
        weights = np.c_[cross[:, :q], np.diag(np.diag(cross[:, q:]))]
    assert_allclose(loss, len(root) - np.sum(weights**2), atol=1e-7)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["bfi", "wine"])
def test_scores_are_psychs(name, kind):
    answer = SETS[name]
    model = ls.FactorAnalysis(answer["q"], rotation="oblimin", scores=kind).fit(real(name))
    change = aligned(
        model.loadings_, np.array(answer["rotations"]["results"]["oblimin"]["loadings"])
    )
    scores = model.transform(real(name))
    assert_allclose(scores[:20] @ change, answer["scores"][kind], atol=1e-4)
    if kind in ("anderson_rubin", "ten_berge"):
        expected = model.factor_correlation_ if kind == "ten_berge" else np.eye(answer["q"])
        assert_allclose(np.cov(scores.T, ddof=0), expected, atol=1e-7)


@pytest.mark.parametrize("kind", KINDS)
def test_a_row_with_holes_scores_as_under_the_model_of_its_cells(kind):
    X = two_factors()
    model = ls.FactorAnalysis(2, rotation="oblimin", scores=kind).fit(X)
    seen = np.arange(8) % 3 > 0
    arrays = model.components_[:, seen], model.noise_variance_[seen], model.mean_[seen]
    smaller = ls.FactorAnalysis.from_parameters(*arrays, model.factor_correlation_).set_params(
        scores=kind
    )
    scores = model.transform(np.vstack([np.where(seen, X[:9], np.nan), np.full(8, np.nan), X[:1]]))
    assert_allclose(scores[:9], smaller.transform(X[:9, seen]), atol=1e-10)
    assert_allclose(scores[9:], [[0, 0], model.transform(X)[0]], atol=1e-10)


def test_polychoric_and_polyserial_correlations_are_lavaans():
    moments = ls.polychoric(BFI)
    assert_allclose(moments.correlation, R["polychoric"], atol=1e-4)
    assert_allclose(np.concatenate(moments.thresholds), R["thresholds"], atol=1e-6)
    assert_allclose(ls.polychoric(HOLED).correlation, R["polychoric_pairwise"], atol=1e-4)
    mixed = BFI.iloc[:, :6].assign(
        A1=BFI.A1 > 2, sum=BFI.iloc[:, 6:].sum(axis=1), other=BFI.iloc[:, 10:15].sum(axis=1)
    )
    ours, theirs = ls.polychoric(mixed), np.array(R["mixed"])
    for (i, j), value in np.ndenumerate(np.triu(ours.correlation - theirs)):
        if abs(value) < 1e-4:
            continue
        # lavaan stops short of the maximum for the polyserial correlations of one column.
        assert mixed.columns[j] == "sum"
        z, codes = zscore(mixed["sum"]), np.unique(mixed.iloc[:, i], return_inverse=True)[1]
        edges = np.r_[-np.inf, ours.thresholds[i], np.inf][[codes, codes + 1]]
        totals = [
            np.log(np.diff(ndtr((edges - r * np.asarray(z)) / np.sqrt(1 - r * r)), axis=0)).sum()
            for r in (*(ours.correlation[i, j] + np.array([0, -1e-4, 1e-4])), theirs[i, j])
        ]
        assert np.argmax(totals) == 0


@pytest.mark.parametrize("rho", [-0.99, -0.5, 0, 0.9, 0.98])
def test_polychoric_recovers_a_latent_correlation(rho):
    latent = np.random.default_rng(0).multivariate_normal([0, 0], [[1, rho], [rho, 1]], 200_000)
    items = np.c_[np.digitize(latent[:, 0], [-1, 0.2, 1.5]), np.digitize(latent[:, 1], [-0.5, 0.4])]
    for X in (items, np.c_[items[:, 0], latent[:, 1]]):
        assert_allclose(ls.polychoric(X).correlation[0, 1], rho, atol=0.01 * (1.1 - rho**2))


def test_a_polychoric_model_scores_rows_and_withholds_tests():
    latent = two_factors(3000)
    items = named(np.digitize(latent, [-0.8, 0, 1]))
    model = ls.FactorAnalysis(2, rotation="oblimin").fit(ls.polychoric(items))
    expected = ls.FactorAnalysis(2, rotation="oblimin").fit(latent)
    change = aligned(model.loadings_, expected.loadings_)
    assert_allclose(model.loadings_ @ change, expected.loadings_, atol=0.04)
    assert (
        np.corrcoef((model.transform(items) @ change)[:, 0], expected.transform(latent)[:, 0])[0, 1]
        > 0.95
    )
    with pytest.raises(KeyError, match="withheld: it does not hold for polychoric"):
        model.fit_indices_["chisq"]
    assert ls.adequacy(ls.polychoric(items)).bartlett is None
    with pytest.raises(ValueError, match="9 in column 'v2'"):
        model.transform(items.assign(v2=9))
    intervals = model.bootstrap(items, 20).loadings
    assert np.abs((intervals.lower + intervals.upper) / 2 - model.loadings_).max() < 0.04


def test_inconsistent_polychoric_correlations_are_smoothed_with_a_warning():
    with pytest.warns(ls.DataWarning, match="not positive definite"):
        moments = ls.polychoric(two_factors(20) > 0)
    assert np.linalg.eigvalsh(moments.correlation)[0] > 0


def test_alpha_and_omega_are_psychs():
    assert_allclose(ls.reliability(BFI.iloc[:, 15:20]).alpha, R["alpha"])
    result = ls.reliability(moments_of(SETS["harman74"]), 4)
    assert_allclose(result.standardised_alpha, SETS["harman74"]["standardised_alpha"])
    assert_allclose(
        [result.omega_total, result.omega_hierarchical], list(R["omega"].values()), atol=1e-4
    )
    with pytest.warns(ls.DataWarning, match="negatively with column 'A1'"):
        unkeyed = ls.reliability(BFI.iloc[:, :5])
    assert ls.reliability(BFI.iloc[:, :5], reverse=["A1"]).alpha > unkeyed.alpha + 0.2


def test_residual_correlations_are_what_the_model_leaves():
    model = ls.FactorAnalysis(5, rotation="promax").fit(BFI)
    expected = BFI.corr() - model.structure_ @ model.loadings_.T - np.diag(model.uniquenesses_)
    pd.testing.assert_frame_equal(
        model.residual_correlations(),
        expected,
        atol=1e-10,
        check_index_type=False,
        check_column_type=False,
    )


# On all 2,800 rows the sixth eigenvalue just clears that of noise, as it does in psych.
@pytest.mark.parametrize(("X", "major"), [(BFI, 5), (ls.Moments.from_data(BFI), 5), (HOLED, 6)])
def test_the_major_factors_of_bfi_are_suggested_every_time(X, major):
    first, second = ls.suggest_n_factors(X), ls.suggest_n_factors(X)
    assert (first.n_factors, first.seed, first.n_draws) == (major, 0, 100)
    assert list(first.table.n_factors[:3]) == [major, 5, 8]
    pd.testing.assert_frame_equal(first.curves, second.curves, check_exact=True)


@pytest.mark.parametrize("shape", [(20_000, 25, 8), (300, 3000, 6), (3000, 400, 5)])
def test_the_true_number_is_suggested(shape):
    suggestion = ls.suggest_n_factors(factor_data(*shape))
    assert suggestion.n_factors == shape[2]
    assert abs(suggestion.table.n_factors["held_out"] - shape[2]) <= 1


def test_no_factor_is_suggested_for_noise():
    assert ls.suggest_n_factors(np.random.default_rng(0).normal(size=(500, 12))).n_factors == 0


@pytest.mark.parametrize(("n", "p"), [(100, 12), (20, 60), (500, 300), (60, 700)])
def test_noise_eigenvalues_are_those_of_random_rows(n, p):
    rng = np.random.default_rng(0)
    direct = [np.linalg.eigvalsh(np.corrcoef(rng.normal(size=(p, n))))[:-9:-1] for _ in range(40)]
    assert_allclose(
        _noise_eigenvalues(n, p, 8, 200, rng).mean(axis=0), np.mean(direct, axis=0), rtol=0.02
    )


def test_on_wide_data_what_does_not_exist_is_withheld():
    X = simulate(40, 50_000, 2)
    model = ls.FactorAnalysis(2, rotation="geomin").fit(X)
    assert "more rows than features" in model.fit_indices(X).withheld["chisq"]
    assert len(repr(model.summary(X)).splitlines()) < 100
    assert "full rank" in ls.suggest_n_factors(X).table.withheld["map"]


@pytest.mark.parametrize("rotation", [None, "varimax", "promax", "geomin"])
def test_bootstrap_replicates_are_aligned(rotation):
    # Two factors of equal strength swap places in half of the resamples.
    X = two_factors(2000)
    model = ls.FactorAnalysis(2 if rotation else 1, rotation=rotation).fit(
        X[:, : 8 if rotation else 4]
    )
    result = model.bootstrap(X[:, : model.n_features_in_], 200)
    estimate, lower, upper, error = result.loadings
    assert np.all((lower < estimate) & (estimate < upper))
    assert 0.005 < error.min() <= error.max() < 0.035
    assert_array_equal(model.bootstrap(X[:, : model.n_features_in_], 200).loadings.lower, lower)


@pytest.mark.parametrize("method", ["ml", "minres", "mdfa"])
def test_the_whole_path_works_with_holes(method):
    X = named(blanked(two_factors(800), 0.1))
    model = ls.FactorAnalysis(method=method, rotation="oblimin").fit(X)
    interval = model.bootstrap(X, 30).factor_correlation
    whole = ls.FactorAnalysis(2, method=method, rotation="oblimin").fit(two_factors(800))
    assert interval.lower[0, 1] < whole.factor_correlation_[0, 1] < interval.upper[0, 1]
    assert ls.adequacy(X).bartlett.p_value < 1e-10
    assert ("chisq" in model.summary(X).fit_indices.index) == (method == "ml")


@pytest.mark.parametrize("cuts", [[0.3], [-0.8, 0, 1]])
@pytest.mark.parametrize("seed", range(4))
def test_the_default_finds_the_factors_behind_coarse_items(cuts, seed):
    latent = blocks(1500, [6, 6, 6], [0.75, 0.7, 0.65], seed)
    assert ls.FactorAnalysis().fit(ls.polychoric(np.digitize(latent, cuts))).n_components_ == 3


def test_a_total_score_is_reported_and_does_not_inflate_the_suggestion():
    with pytest.warns(ls.DataWarning, match="dependent"):
        assert ls.suggest_n_factors(BFI.assign(total=BFI.sum(axis=1))).n_factors <= 6


def test_noisy_moments_get_the_true_suggestion():
    latent = blocks(1500, [3, 3, 3], [0.65, 0.65, 0.65])
    for moments in (ls.polychoric(latent > 0), ls.Moments.from_data(blanked(latent, 0.2))):
        assert ls.suggest_n_factors(moments).n_factors == 3


def test_parallel_analysis_keeps_its_error_rate_on_noise_with_uneven_holes():
    samples = np.random.default_rng(0).normal(size=(20, 500, 12))
    samples[:, 40:, :2] = np.nan
    alarms = sum(ls.suggest_n_factors(X).table.n_factors["parallel"] > 0 for X in samples)
    assert alarms <= 3  # the 98th percentile, at a rate of 5%


def test_other_data_than_the_fitted_get_a_warning():
    weights = np.where(BFI.N1 > 3, 10, 1)
    model = ls.FactorAnalysis(5).fit(BFI, sample_weight=weights)
    assert model.summary(BFI, weights).fit_indices.value["chisq"] == pytest.approx(
        model.fit_indices_["chisq"]
    )
    rescaled = ls.Moments(BFI.corr(), weights.sum())
    for call in (
        lambda: model.summary(BFI),
        lambda: model.bootstrap(BFI, 2),
        lambda: model.fit_indices(rescaled),
    ):
        with pytest.warns(ls.DataWarning, match="not what the model was fitted to"):
            call()


def test_equal_sampling_weights_get_the_tests_of_no_weights():
    weight = 1 / len(BFI)
    assert_allclose(ls.adequacy(BFI, weight).bartlett, ls.adequacy(BFI).bartlett)
    weighted, plain = (ls.FactorAnalysis(5).fit(BFI, sample_weight=w) for w in (weight, None))
    assert_allclose(weighted.fit_indices_["chisq"], plain.fit_indices_["chisq"])


def test_ordered_categories_keep_their_order():
    items, words = (
        HOLED.iloc[:, 15:20],
        ["never", "rarely", "seldom", "at times", "often", "always"],
    )
    worded = items.assign(
        N1=pd.Categorical.from_codes(items.N1.fillna(0).astype(int) - 1, words, True)
    )
    ours, expected = (
        ls.FactorAnalysis(1).fit(ls.polychoric(X)).transform(X) for X in (worded, items)
    )
    assert_allclose(ours, expected)
    backwards = items.assign(N1=pd.Categorical(items.N1, np.arange(6.0, 0, -1), ordered=True))
    assert ls.polychoric(backwards).correlation[0, 1] < -0.7
