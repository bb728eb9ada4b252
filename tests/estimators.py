"""Every estimator, with settings that suit `two_factors`, for the tests that all must pass."""

import numpy as np
import pytest

import loadstone as ls

ESTIMATORS = {
    "FactorAnalysis": lambda q=2: ls.FactorAnalysis(q),
    "Mixture": lambda q=2: ls.MixtureOfFactorAnalyzers(2, q, tol=1e-4),
}

for_every_estimator = pytest.mark.parametrize("make", ESTIMATORS.values(), ids=ESTIMATORS)


def standardised(model, X):
    """The loadings, in units of X's standard deviations."""
    return model.components_ / np.std(np.asarray(X, float), axis=0)
