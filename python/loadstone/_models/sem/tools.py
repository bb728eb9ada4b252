"""Before and after a confirmatory fit."""

from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import chdtrc

from loadstone._common.checks import check_number
from loadstone._common.messages import DataWarning, factor_labels, warn
from loadstone._estimator.base import value_of
from loadstone._models.factor.analysis import FactorAnalysis
from loadstone._models.factor.value import RotatedFactors
from loadstone._models.sem.estimator import SEM
from loadstone._models.sem.tokens import quoted
from loadstone._models.sem.value import Structure

if TYPE_CHECKING:
    from pandas import DataFrame


def compare(*models: SEM) -> "DataFrame":
    """Likelihood-ratio tests of nested models, each against the next freer one.

    The index is each model's place among the arguments. With MLR, the differences are scaled as by
    Satorra and Bentler (2001), and under sampling weights also by their `leverage.correction`.
    That the models are nested is not checked.
    """
    import pandas as pd

    if len(models) < 2 or not all(isinstance(model, SEM) for model in models):
        raise TypeError("compare takes two or more fitted SEMs.")
    keys = ["df", "aic", "bic", "chisq"]
    first = value_of(models[0])
    for model in models:
        if "chisq" not in (indices := model.fit_indices_):
            raise ValueError(f"A model has no test, since {indices.withheld['chisq']}")
        if not _have_same_data(value_of(model), first):
            raise ValueError(
                "The models differ in their rows, columns, weights or groups. Fit them to the same "
                "data."
            )
        if value_of(model).inference.estimator != first.inference.estimator:
            raise ValueError("The models differ in their estimator. Fit them with the same one.")
    table = pd.DataFrame(
        [[model.fit_indices_[key] for key in keys] for model in models], columns=keys
    )
    table = table.sort_values("df", kind="stable")
    change, degrees = pd.Series(map(_unscaled_chisq, models))[table.index].diff(), table.df.diff()
    if (degrees == 0).any():
        raise ValueError("Models with equal degrees of freedom are not nested. Compare their BIC.")
    if (change < -1e-6).any():
        warn("A model fits better than a freer one, so they are not nested.", DataWarning)
    if first.inference.estimator == "MLR":
        factors = [
            df and models[i].fit_indices_["chisq.scaling.factor"] for i, df in table.df.items()
        ]
        scale = (table.df * factors).diff() / degrees
        scale *= first.inference.indices.get("leverage.correction", 1)
        if (scale <= 0).any():
            warn("A scaling factor is not positive, so that test is withheld.", DataWarning)
        change /= scale.where(scale > 0)
    return table.assign(chisq_diff=change, df_diff=degrees, pvalue=chdtrc(degrees, change.clip(0)))


def _unscaled_chisq(model: SEM) -> float:
    indices = model.fit_indices_
    return 2 * (indices["unrestricted.logl"] - indices["logl"]) * (indices["df"] > 0)


def _have_same_data(one: Structure, other: Structure) -> bool:
    """By the number of rows, the means and the covariances of each group."""
    names = one.table.observed
    if set(names) != set(other.table.observed) or set(one.groups) != set(other.groups):
        return False
    for group, first in zip(one.groups, one.moments, strict=True):
        second = other.moments[other.groups.index(group)]
        places = [other.table.observed.index(name) for name in names]
        (n, mean, covariance), (m, other_mean, other_covariance) = first.native(), second.native()
        scale = np.sqrt(np.diag(covariance))
        gaps = (covariance - other_covariance[np.ix_(places, places)]) / scale / scale[:, None]
        if first.unpaired is not None:
            gaps[first.unpaired] = 0
        if first.mean is not None and second.mean is not None:
            gaps = np.vstack([gaps, (mean - other_mean[places]) / scale])
        # Moments that were estimated through holes are only as exact as EM left them.
        if abs(n - m) > 1e-9 * n or np.abs(gaps).max() > (
            1e-4 if first.kind == "missing" else 1e-6
        ):
            return False
    return True


def to_syntax(model: FactorAnalysis, cutoff: float = 0.3, cross_loadings: bool = True) -> str:
    """A confirmatory model with the loadings of an exploratory one that reach `cutoff`.

    Each factor's strongest feature comes first, and so sets its scale. Factors may correlate, but
    not after an orthogonal bifactor rotation. Without `cross_loadings`, a feature keeps only its
    largest. Test the model on rows that the exploration has not seen.
    """
    turn = value_of(model, RotatedFactors, "a factor analysis").turn
    check_number("cutoff", cutoff, 0)
    sizes = np.abs(model.loadings_)
    names = list(getattr(model, "feature_names_in_", [f"x{j}" for j in range(len(sizes))]))
    for name in names:
        if not name or set(name) & set("`\n\r"):
            raise ValueError(f"The name {name!r} cannot be written in a model. Rename the column.")
    is_main = sizes == sizes.max(axis=1, keepdims=True)
    kept = (sizes >= cutoff) & (is_main | cross_loadings)
    factors, lines = [], []
    for k, factor in enumerate(factor_labels(sizes.shape[1])):
        while factor in names:
            factor += "_"
        order = np.lexsort((-sizes[:, k], ~is_main[:, k]))
        if items := [quoted(names[j]) for j in order if kept[j, k]]:
            factors.append(factor)
            lines.append(f"{factor} =~ {' + '.join(items)}")
    if not lines:
        raise ValueError(f"No loading reaches cutoff={cutoff}.")
    if turn and turn.rotation and turn.rotation.name == "bifactor" and not turn.rotation.oblique:
        lines += [f"{one} ~~ 0*{other}" for one, other in combinations(factors, 2)]
    if left_out := [name for name, loads in zip(names, kept, strict=True) if not loads.any()]:
        lines.append(f"# With no loading of {cutoff} or more: {', '.join(left_out)}")
    return "\n".join(lines)
