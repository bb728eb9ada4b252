"""The core's likelihood and derivatives for structural models, against finite differences."""

import numpy as np
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal, norm

import loadstone as ls
from datasets import structure
from models.sem.reference import row_log_likelihoods


def test_the_maximum_and_both_kinds_of_errors():
    frame = structure("holes")[1][["x1", "x2", "x4", "x5", "x6"]]
    syntax = "f =~ x4 + x5 + x6; f ~ x1; x1 ~ x2; x5 ~ 0*1; f ~ 1; x2 ~ 1; x4 ~~ x2"
    plain, robust = (ls.SEM(syntax, estimator=how).fit(frame) for how in ("ML", "MLR"))
    table = plain.parameters_
    free = table.se > 0
    steps = np.diag(2e-3 * table.se)[free]

    def at(step):
        return row_log_likelihoods(table.assign(est=table.est + step), frame)

    sizes = steps.sum(axis=1)
    scores = np.array([at(step) - at(-step) for step in steps]).T / (2 * sizes)
    bends = np.zeros((len(steps),) * 2)
    for i, j in zip(*np.triu_indices(len(steps)), strict=True):
        a, b = steps[i], steps[j]
        bends[i, j] = bends[j, i] = (at(a - b) + at(b - a) - at(a + b) - at(-a - b)).sum()
    covariance = np.linalg.inv(bends / np.outer(2 * sizes, 2 * sizes))
    assert_allclose(plain.fit_indices_["logl"], at(0).sum(), rtol=1e-12)
    assert_allclose(covariance @ scores.sum(axis=0) / table.se[free], 0, atol=1e-3)
    assert_allclose(table.se[free], np.sqrt(np.diag(covariance)), rtol=1e-3)
    sandwich = covariance @ scores.T @ scores @ covariance
    assert_allclose(robust.parameters_.se[free], np.sqrt(np.diag(sandwich)), rtol=1e-3)


def test_the_likelihood_is_conditional_on_the_observed_cells_of_x():
    model, frame = structure("MIMIC, holes in x")
    moments = ls.Moments.from_data(frame[["x4", "ageyr"]])
    mean, covariance, seen = moments.mean, moments.covariance, frame.x4.notna()
    given = multivariate_normal(mean, covariance).logpdf(frame.loc[seen, ["x4", "ageyr"]]).sum()
    given += norm(mean[1], np.sqrt(covariance[1, 1])).logpdf(frame.ageyr[~seen]).sum()
    joint = row_log_likelihoods(model.parameters_, frame[list(model.feature_names_in_)]).sum()
    assert_allclose(model.fit_indices_["logl"], joint - given, rtol=1e-10)
