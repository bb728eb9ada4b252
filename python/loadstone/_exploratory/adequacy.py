"""Whether a set of features suits a factor analysis."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc

from loadstone._data.moments import Moments
from loadstone._data.opening import varying_moments
from loadstone._models.fit_indices import log_determinant

if TYPE_CHECKING:
    from pandas import Series


class SphericityTest(NamedTuple):
    """Bartlett's chi-square test that the features are uncorrelated."""

    statistic: float
    df: int
    p_value: float


@dataclass(frozen=True, eq=False)
class Adequacy:
    """What `adequacy` found.

    `bartlett` is None where the test does not hold, and `withheld` then says why.
    """

    kmo: float
    kmo_per_feature: "Series[Any]"
    bartlett: SphericityTest | None
    withheld: dict[str, str]


def adequacy(X: ArrayLike | Moments, sample_weight: ArrayLike | None = None) -> Adequacy:
    """The Kaiser-Meyer-Olkin measure, and Bartlett's test that the features are uncorrelated.

    KMO is near 1 if correlations are shared among many features. Below 0.5 they are not, and a
    factor analysis has little to find. `sample_weight` is as for any `fit`.
    """
    import pandas as pd

    moments = varying_moments(X, sample_weight)
    correlation, n = moments.correlation, moments.n_samples
    p, determinant = len(correlation), log_determinant(correlation)
    if determinant is None:
        raise ValueError(
            "KMO and Bartlett's test need a correlation matrix that is not singular. X has no more "
            "rows than features, or dependent columns, which FactorAnalysis.fit names."
        )
    precision = np.linalg.inv(correlation)
    partial = precision / np.sqrt(np.outer(np.diag(precision), np.diag(precision)))
    shared, unshared = (
        np.square(matrix - np.eye(p)).sum(axis=0) for matrix in (correlation, partial)
    )
    # With no correlation at all, the measure is its limit of one half.
    shared, unshared = shared + 1e-24, unshared + 1e-24

    test, withheld = None, {}
    if moments.kind == "polychoric":
        withheld["bartlett"] = "it does not hold for polychoric correlations."
    elif n <= p:
        withheld["bartlett"] = "it needs more rows than features."
    else:
        ratio = -determinant  # twice the log-likelihood ratio, per row
        if moments.log_likelihoods:
            ratio = 2 * (moments.log_likelihoods[0] - moments.log_likelihoods[1]) / n
        statistic = ratio * (n - 1 - (2 * p + 5) / 6)
        df = p * (p - 1) // 2 - moments.n_unpaired
        if np.isfinite(statistic):
            test = SphericityTest(statistic, df, float(chdtrc(df, statistic)))
        else:
            withheld["bartlett"] = "the moments did not converge."
    by_feature = pd.Series(shared / (shared + unshared), moments.feature_names, name="kmo")
    return Adequacy(float(shared.sum() / (shared + unshared).sum()), by_feature, test, withheld)
