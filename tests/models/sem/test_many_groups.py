"""Large models keep their groups apart, and give what the groups give one by one."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import loadstone as ls
from datasets import blanked, named, two_factors

SYNTAX = "f =~ v0 + v1 + v2 + v3; g =~ v4 + v5 + v6 + v7"


def grouped(count, holes=0.0):
    parts = [named(blanked(two_factors(400, seed), holes, seed)) for seed in range(count)]
    return parts, pd.concat([part.assign(g_=k) for k, part in enumerate(parts)])


@pytest.mark.parametrize(("estimator", "holes"), [("ML", 0), ("MLR", 0), ("MLR", 0.05)])
def test_groups_that_share_nothing_equal_separate_fits(estimator, holes):
    parts, frame = grouped(40, holes)
    joint = ls.SEM(SYNTAX, "g_", estimator=estimator).fit(frame)
    alone = [ls.SEM(SYNTAX, estimator=estimator).fit(part) for part in parts]
    assert_allclose(joint.fit_indices_["chisq"], sum(m.fit_indices_["chisq"] for m in alone))
    found = joint.parameters_.query("op != '~1'")[["est", "se"]]
    expected = pd.concat([m.parameters_.query("op != '~1'")[["est", "se"]] for m in alone])
    assert_allclose(found, expected, atol=1e-5)


def test_copies_of_a_group_divide_the_variance_of_what_they_share():
    part = named(two_factors(400))
    frame = pd.concat([part.assign(g_=k) for k in range(250)])  # 5,000 parameters and more
    joint = ls.SEM(SYNTAX, "g_", ["loadings"]).fit(frame).parameters_.query("op == '=~'")
    alone = ls.SEM(SYNTAX).fit(part).parameters_.query("op == '=~'")
    assert_allclose(joint.est, np.tile(alone.est, 250), atol=1e-6)
    assert_allclose(joint.se * np.sqrt(250), np.tile(alone.se, 250), atol=1e-6)
