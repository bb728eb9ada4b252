"""The reliability of a sum of items, and the agreement of two solutions."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from loadstone._arguments import Floats, check_count, finite_array, require_at_most
from loadstone._factor_analysis import FactorAnalysis
from loadstone._input import column_positions
from loadstone._moments import Moments, varying_moments
from loadstone._table import name_columns
from loadstone._warnings import DataWarning, IdentificationWarning, silencing, warn


@dataclass(frozen=True)
class Reliability:
    """What `reliability` found.

    `alpha` is for the sum of the items; the others are for that of the standardised items.
    """

    alpha: float
    standardised_alpha: float
    omega_total: float
    omega_hierarchical: float | None  # needs three factors or more


def reliability(
    X: ArrayLike | Moments, n_factors: int = 1, reverse: Iterable[Any] = ()
) -> Reliability:
    """Cronbach's alpha and McDonald's omega of one scale's items.

    `reverse` lists the items, by name or position, that are keyed the other way. Omega total is the
    share of the sum's variance that `n_factors` maximum-likelihood factors explain. Omega
    hierarchical is the share of one general factor behind those, after an oblimin rotation.
    """
    check_count("n_factors", n_factors)
    moments = varying_moments(X, None)
    p, names = len(moments.covariance), moments.feature_names
    require_at_most(n_factors, p, "item(s) of X", "n_factors")
    signs = np.ones(p)
    signs[column_positions("reverse", reverse, names, p)] = -1
    covariance, correlation = (
        matrix * signs * signs[:, None] for matrix in (moments.covariance, moments.correlation)
    )
    if min(covariance.sum() / np.trace(covariance), correlation.sum() / p) < 1e-12:
        raise ValueError("The items' sum is constant. List those keyed the other way in reverse=.")
    against = np.flatnonzero(correlation.sum(axis=0) < 1)
    if against.size:
        warn(
            f"The rest of the scale correlates negatively with {name_columns(names, against)}. "
            "List items that are keyed the other way in reverse=.",
            DataWarning,
        )

    keyed = Moments._from_native((moments.n_samples, np.zeros(p), correlation), names)
    model, hierarchical = FactorAnalysis(n_factors, rotation="oblimin").fit(keyed), None
    if n_factors >= 3:
        with silencing(UserWarning):
            general = FactorAnalysis(1).fit(Moments(model.factor_correlation_, moments.n_samples))
        if general.uniquenesses_.min() < 0.01 or not general._beats_independence:
            warn(
                "The factors do not determine a general one, so omega_hierarchical means little.",
                IdentificationWarning,
            )
        hierarchical = float((model.loadings_ @ general.loadings_).sum() ** 2 / correlation.sum())
    alphas = (
        float(p / (p - 1) * (1 - np.trace(matrix) / matrix.sum()))
        for matrix in (covariance, correlation)
    )
    total = float(1 - model.uniquenesses_.sum() / correlation.sum())
    return Reliability(next(alphas), next(alphas), total, hierarchical)


def congruence(first: Any, second: Any) -> Floats:
    """Tucker's coefficient between each factor of one solution and each of another.

    Each is a model with `loadings_`, or loadings of shape (p, q). Above 0.95, two factors are
    usually taken to be the same.
    """
    names = [getattr(model, "feature_names_in_", None) for model in (first, second)]
    if names[0] is not None and names[1] is not None and list(names[0]) != list(names[1]):
        raise ValueError("The two models' features differ, or their order does.")
    first, second = (getattr(model, "loadings_", model) for model in (first, second))
    first = finite_array("first", first, (None, None))
    second = finite_array("second", second, (len(first), None))
    lengths = np.outer(np.linalg.norm(first, axis=0), np.linalg.norm(second, axis=0))
    return first.T @ second / np.where(lengths > 0, lengths, 1)
