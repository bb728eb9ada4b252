"""A structural model's statistics are right for its data, or withheld with the reason."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import loadstone as ls
from datasets import named, two_factors

TWO = "f =~ x0 + x1 + x2 + x3; g =~ x4 + x5 + x6 + x7"


def planned(n=1200, seed=0):
    """Columns 0 and 1 are never seen with 4, 5 and 6."""
    X = two_factors(n, seed)
    X[: n // 2, :2] = X[n // 2 :, 4:7] = np.nan
    return X


@pytest.mark.parametrize("estimator", ["ML", "MLR"])
def test_pairs_never_seen_together_are_no_degrees_of_freedom(estimator):
    model = ls.SEM(TWO, estimator=estimator).fit(planned())
    assert (model.fit_indices_["df"], model.fit_indices_["baseline.df"]) == (19 - 6, 28 - 6)
    assert np.isnan(model.residuals()).sum().sum() == 2 * 6


def test_the_statistic_of_a_planned_design_averages_its_degrees_of_freedom():
    values = [ls.SEM(TWO).fit(planned(seed=seed)).fit_indices_["chisq"] for seed in range(60)]
    assert np.mean(values) == pytest.approx(13, abs=3 * np.sqrt(2 * 13 / 60))


def test_each_group_has_its_own_unseen_pairs():
    model = ls.SEM(TWO).fit({"planned": planned(), "whole": two_factors(seed=1)})
    assert model.fit_indices_["df"] == 13 + 19


@pytest.mark.parametrize("syntax", ["x2 ~ x0 + x4", "x0 ~~ x4; x0 ~~ x2; x2 ~~ x4", "x0 ~ x4"])
@pytest.mark.parametrize("fixed_x", [True, False])
def test_a_model_that_needs_an_unseen_covariance_is_not_identified(syntax, fixed_x):
    with pytest.warns(ls.IdentificationWarning, match="x[04] ~~? x[04]"):
        model = ls.SEM(syntax, fixed_x=fixed_x).fit(planned())
    assert not model.identified_
    assert "chisq" in model.fit_indices_.withheld


def test_an_exploratory_model_counts_unseen_pairs_too():
    model = ls.FactorAnalysis(1).fit(X := planned())
    assert model.fit_indices(X)["df"] == 20 - 6
    X[:600, :4] = X[600:, 4:] = np.nan  # each half is now a table of its own
    with pytest.warns(ls.IdentificationWarning, match="never observed together"):
        ls.FactorAnalysis(2, min_uniqueness=1e-8).fit(X)


def test_principal_components_of_polychoric_correlations_score_no_answers():
    answers = np.digitize(two_factors(), [-1, 0, 1])
    with pytest.raises(ValueError, match="thresholds"):
        ls.PCA(2).fit(ls.polychoric(answers)).transform(answers)


def test_polychoric_correlations_give_no_means_and_no_scores():
    answers = [np.digitize(two_factors(900) + shift, [-1, 0, 1]) for shift in (0, 1)]
    groups = dict(zip("ab", map(ls.polychoric, answers), strict=True))
    with pytest.raises(ValueError, match="polychoric correlations hold none"):
        ls.SEM(TWO, group_equal=["loadings", "intercepts"]).fit(groups)
    assert "~1" not in set(ls.SEM(TWO).fit(groups).parameters_.op)
    with pytest.raises(ValueError, match="thresholds"):
        ls.SEM(TWO).fit(groups["a"]).transform(answers[0])


def test_models_of_other_rows_are_not_compared_even_if_both_are_standardised():
    one, other = (named(two_factors(seed=seed)) for seed in (0, 1))
    one, other = ((values - values.mean()) / values.std() for values in (one, other))
    free, tied = ls.SEM("f =~ v0 + v1 + v2 + v3"), ls.SEM("f =~ v3 + k*v1 + k*v2 + v0")
    with pytest.raises(ValueError, match="same data"):
        ls.compare(free.fit(one), tied.fit(other))
    table = ls.compare(free, tied.fit(pd.DataFrame(one[::-1])))
    assert_allclose(table.chisq_diff[1], tied.fit_indices_["chisq"] - free.fit_indices_["chisq"])
