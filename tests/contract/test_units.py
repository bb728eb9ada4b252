"""Units and offsets do not matter, wherever a spec promises it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from contract.tables import (
    B,
    assert_same,
    is_of_measurements,
)
from estimators import for_kinds

MOVED = {
    "units": (B * np.geomspace(1e-6, 1e6, 8), 1e-9),
    "extreme units": (B * np.geomspace(1e-100, 1e100, 8), 1e-9),
    "offset": (B + 1e9, 1e-5),
    "float32 offset": (np.float32(B + 1e4), 1e-2),
}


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
