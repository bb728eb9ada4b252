"""Targets, loadings and parameters that have labels are matched to the features by them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import loadstone as ls
from datasets import named, two_factors

X = named(two_factors() * np.arange(1, 9))
SHUFFLED = [5, 0, 7, 2, 4, 1, 6, 3]
TARGET = pd.DataFrame(np.kron(np.where(np.eye(2), np.nan, 0), np.ones((4, 1))), X.columns)


def towards(target):
    return ls.FactorAnalysis(2, rotation=ls.Rotation("target", target=target))


EXPECTED = towards(TARGET.to_numpy()).fit(X)


@pytest.mark.parametrize("labels", [X.columns, range(8), range(11, 19), range(7, -1, -1)])
def test_a_target_is_matched_by_label_also_after_saving(labels, tmp_path):
    rows, target = X.set_axis(labels, axis=1), TARGET.set_axis(labels).iloc[SHUFFLED]
    ls.save(towards(target.astype("Float64")).fit(rows), tmp_path / "m.npz")
    loaded = ls.load(tmp_path / "m.npz")
    for model in loaded, clone(loaded).fit(rows), loaded.rotate(loaded.rotation):
        assert_allclose(model.loadings_, EXPECTED.loadings_)
    assert_allclose(loaded.bootstrap(rows, 5).loadings, EXPECTED.bootstrap(X, 5).loadings)


def test_a_target_with_only_row_numbers_goes_by_position():
    assert_allclose(towards(TARGET.reset_index(drop=True)).fit(X).loadings_, EXPECTED.loadings_)


@pytest.mark.parametrize(
    ("labels", "fault"),
    [
        ([*X.columns[:7], "w"], "lacks label 'v7'"),
        ([*X.columns, "w"], "unknown label 'w'"),
        ([*X.columns, "v1"], "repeated label 'v1'"),
    ],
)
def test_a_target_with_other_labels_is_refused(labels, fault):
    with pytest.raises(ValueError, match=fault):
        towards(TARGET.reindex(labels)).fit(X)


def test_rotate_matches_a_target_to_labelled_loadings():
    loadings = ls.FactorAnalysis(2).fit(X).loadings_
    rotation = ls.Rotation("target", target=TARGET.iloc[SHUFFLED])
    for result in (
        ls.rotate(pd.DataFrame(loadings, X.columns), rotation),
        ls.rotate(loadings, rotation, feature_names=X.columns),
    ):
        assert_allclose(result.loadings, EXPECTED.loadings_)


def test_congruence_matches_features_by_label():
    frame = pd.DataFrame(EXPECTED.loadings_, X.columns).iloc[SHUFFLED]
    other = towards(TARGET).fit(X.iloc[:, SHUFFLED])
    for pair in (EXPECTED, frame), (frame, EXPECTED), (frame, frame[::-1]), (EXPECTED, other):
        assert_allclose(np.diag(ls.congruence(*pair)), 1)
    with pytest.raises(ValueError, match="lacks label 'v3'"):
        ls.congruence(EXPECTED, frame.rename({"v3": "w"}))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_first_start_is_matched_by_label():
    start = X.var() * np.linspace(0.2, 0.9, 8)
    first, second = (
        ls.FactorAnalysis(2, noise_variance_init=given, solver="em", max_iter=1).fit(X)
        for given in (start.to_numpy(), start.iloc[SHUFFLED])
    )
    assert_allclose(first.noise_variance_, second.noise_variance_)


def test_written_parameters_are_matched_by_label_and_name_the_features():
    components = pd.DataFrame(np.r_[EXPECTED.components_, np.eye(1, 8)], list("fgh"), X.columns)
    phi = pd.DataFrame([[1, 0.1, 0.2], [0.1, 1, 0.3], [0.2, 0.3, 1]], list("fgh"), list("fgh"))
    noise, mean = X.var(), X.mean()
    model = ls.FactorAnalysis.from_parameters(
        components, noise.iloc[SHUFFLED], mean[::-1], phi.iloc[[1, 2, 0], ::-1]
    )
    assert_allclose(model.get_covariance(), components.T @ phi @ components + np.diag(noise))
    assert_allclose(model.mean_, mean)
    with pytest.raises(ValueError, match="same order"):
        model.transform(X.iloc[:, SHUFFLED])


def test_the_starts_of_clusters_are_matched_by_label():
    centres, precision = X.iloc[:2], pd.DataFrame(np.linalg.inv(X.cov()), X.columns, X.columns)
    results = [
        (
            ls.KMeans(2, init=centres.iloc[:, order]).fit(X).cluster_centers_,
            ls.GaussianMixture(
                2,
                covariance_type="tied",
                means_init=centres.iloc[:, order],
                precisions_init=precision.iloc[order, order[::-1]],
                tol=1.0,
            )
            .fit(X)
            .means_,
        )
        for order in (list(range(8)), SHUFFLED)
    ]
    assert_allclose(*results)
    with pytest.raises(ValueError, match="means_init lacks label"):
        ls.GaussianMixture(2, means_init=centres.add_prefix("other")).fit(X)


def test_a_mixtures_parameters_are_matched_by_label_and_name_its_features():
    model = ls.MixtureOfFactorAnalyzers.from_parameters(
        [0.5, 0.5], X.iloc[:2], np.zeros((2, 1, 8)), X.var().iloc[SHUFFLED]
    )
    assert_allclose(model.noise_variance_[0], X.var())
    assert list(model.feature_names_in_) == list(X)
