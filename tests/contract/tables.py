"""Tables and checks that several contract tests share."""

import pytest
from numpy.testing import assert_allclose

from datasets import for_any_model
from estimators import for_kinds

B, WIDE = for_any_model(), for_any_model(60, 400)


def is_named(*names):
    return lambda kind: kind.name in names


def takes_wide_rows(kind):
    return not kind.holds_full_covariance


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
