import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import loadstone as ls
from datasets import R_EXPLORATORY, aligned, blanked, real, two_factors
from loadstone._exploratory.rotation import _KINDS
from loadstone._native import core

SETS = R_EXPLORATORY["sets"]
NAMES = [name for name in _KINDS if name != "target"]


def rotation_for(case, target):
    name, _, variant = case.partition("_")
    if case == "crawford_ferguson":
        return ls.Rotation(case, kappa=0.3)
    settings = {
        "gamma": {"gamma": -0.5},
        "normalized": {"normalize": True},
        "orthogonal": {"oblique": False},
        "oblique": {"oblique": True},
    }.get(variant, {})
    if name == "target":
        settings["target"] = np.where(target == 0, 0, np.nan) if variant == "partial" else target
    return ls.Rotation(name, **settings)


@pytest.mark.parametrize("case", SETS["bfi"]["rotations"]["results"])
@pytest.mark.parametrize("name", SETS)
def test_a_rotation_is_rs_or_has_a_better_criterion(name, case):
    unrotated, answers = np.array(SETS[name]["loadings"]), SETS[name]["rotations"]
    rotation = rotation_for(case, np.array(answers["target"]))
    ours, theirs = ls.rotate(unrotated, rotation), answers["results"][case]
    pattern = np.array(theirs["loadings"])
    lengths = np.linalg.norm(unrotated, axis=1, keepdims=True) if rotation.normalize else 1
    value = core.rotation_criterion(pattern / lengths, *rotation._criterion(*pattern.shape))[0]
    if case == "promax" or ours.criterion > value - 1e-6 * abs(value):
        change = aligned(ours.loadings, pattern)
        assert_allclose(ours.loadings @ change, pattern, atol=1e-4)
        assert_allclose(change.T @ ours.factor_correlation @ change, theirs["phi"], atol=1e-4)
    assert_allclose(ours.structure @ ours.loadings.T, unrotated @ unrotated.T, atol=1e-9)


@pytest.mark.parametrize(
    ("name", "parameter"),
    [("crawford_ferguson", 0.0), ("crawford_ferguson", 0.3), ("oblimin", -0.5), ("geomin", 0.01),
     ("simplimax", 9), ("bifactor", None), ("target", np.where(np.eye(9, 3), np.nan, 0.2))],
)  # fmt: skip
def test_a_criterions_gradient_passes_finite_differences(name, parameter):
    loadings = np.random.default_rng(0).uniform(-1, 1, (9, 3))
    gradient = core.rotation_criterion(loadings, name, parameter)[1]
    for step in 1e-6 * np.eye(27).reshape(27, 9, 3):
        up, down = (
            core.rotation_criterion(loadings + s, name, parameter)[0] for s in (step, -step)
        )
        assert_allclose((up - down) / 2, np.sum(gradient * step), atol=1e-13)


@pytest.mark.parametrize("rotation", NAMES)
def test_a_rotated_model_is_the_same_model(rotation):
    X = real("bfi")
    plain, holed = ls.FactorAnalysis(5).fit(X), X.mask(np.isnan(blanked(X.to_numpy(), 0.2)))[:50]
    model = ls.FactorAnalysis(5, rotation=rotation).fit(X)
    pattern, phi = model.loadings_, model.factor_correlation_

    assert_allclose(pattern, plain.loadings_ @ model.rotation_matrix_, atol=1e-12)
    assert_allclose(np.diag(phi), 1)
    assert np.allclose(phi, np.eye(5)) != _KINDS[rotation][0]
    assert np.all(pattern.sum(axis=0) > 0)
    assert np.all(np.diff(model.variance_explained_[rotation == "bifactor" :]) < 0)
    assert_allclose(model.communalities_, plain.communalities_)
    assert model.fit_indices_ == plain.fit_indices_
    assert_allclose(model.impute(holed), plain.impute(holed))
    assert_allclose(model.sample(5), plain.sample(5))

    covariance = model.components_.T @ phi @ model.components_ + np.diag(model.noise_variance_)
    assert_allclose(covariance, plain.get_covariance())
    regression = np.linalg.solve(covariance, model.components_.T @ phi)
    assert_allclose(model.transform(X), (X - model.mean_) @ regression, atol=1e-10)
    assert_allclose(
        model.posterior(X)[1][0], phi - phi @ model.components_ @ regression, atol=1e-10
    )
    assert_allclose(model.inverse_transform(model.transform(holed)), plain.denoise(holed))

    again = model.rotate("varimax").rotate(rotation)
    assert_allclose(again.loadings_, pattern, atol=1e-10)
    assert_array_equal(model.rotate(None).components_, plain.components_)
    written = ls.FactorAnalysis.from_parameters(
        model.components_, model.noise_variance_, model.mean_, phi
    )
    assert_allclose(written.transform(X.to_numpy()), model.transform(X), atol=1e-10)


@pytest.mark.parametrize("rotation", NAMES)
def test_rotation_ignores_units_constants_and_one_factor(rotation):
    X = two_factors()
    expected = ls.FactorAnalysis(2, rotation=rotation).fit(X)
    with pytest.warns(ls.DataWarning):
        model = ls.FactorAnalysis(2, rotation=rotation).fit(
            np.c_[X * np.geomspace(1e-6, 1e6, 8), np.ones(300)]
        )
    assert_allclose(model.loadings_[:8], expected.loadings_, atol=1e-6)
    one = ls.FactorAnalysis(1).fit(X)
    assert_allclose(one.rotate(rotation).loadings_, one.loadings_)


def test_a_rotation_that_merges_factors_is_an_error():
    with pytest.raises(ValueError, match="merged two factors"):
        ls.rotate(SETS["bfi"]["loadings"], ls.Rotation("oblimin", gamma=0.8))


def test_a_target_keeps_its_order_and_signs():
    target = np.kron([[0, -1], [1, 0]], np.full((4, 1), 0.65))
    model = ls.FactorAnalysis(2, rotation=ls.Rotation("target", target=target)).fit(
        two_factors(5000)
    )
    assert_allclose(model.loadings_, target, atol=0.2)
    assert_allclose(model.factor_correlation_[0, 1], -0.3, atol=0.05)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"name": "varimin"}, "must be one of"),
        ({"name": "varimax", "delta": 0.1}, "delta does not apply"),
        ({"name": "promax", "oblique": False}, "always oblique"),
        ({"name": "target"}, "needs one"),
        ({"name": "target", "target": np.eye(2)}, "target must have shape"),
        ({"name": "simplimax", "n_small": 99}, "more than the 12 loadings"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        ls.rotate(np.arange(12.0).reshape(6, 2), ls.Rotation(**settings))
