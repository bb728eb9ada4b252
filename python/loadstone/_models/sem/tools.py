"""Before and after a confirmatory fit."""

from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import chdtrc

from loadstone._common.checks import check_number, require_model_with
from loadstone._common.messages import DataWarning, warn
from loadstone._export.summary import factor_labels
from loadstone._models.factor.analysis import FactorAnalysis
from loadstone._models.sem.estimator import SEM
from loadstone._models.sem.tokens import quoted

if TYPE_CHECKING:
    from pandas import DataFrame


def compare(*models: SEM) -> "DataFrame":
    """Likelihood-ratio tests of nested models, each against the next freer one.

    The index is each model's place among the arguments. With MLR, the differences are scaled as by
    Satorra and Bentler (2001). That the models are nested is not checked.
    """
    import pandas as pd

    if len(models) < 2 or not all(isinstance(model, SEM) for model in models):
        raise TypeError("compare takes two or more fitted SEMs.")
    keys = ["df", "aic", "bic", "chisq"]
    for model in models:
        if "chisq" not in (indices := model.fit_indices_):
            raise ValueError(f"A model has no test, since {indices.withheld['chisq']}")
        if not _have_same_data(model, models[0]):
            raise ValueError(
                "The models differ in their rows, columns, weights or groups. Fit them to the same "
                "data."
            )
        if model._estimator != models[0]._estimator:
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
    if models[0]._estimator == "MLR":
        factors = [
            df and models[i].fit_indices_["chisq.scaling.factor"] for i, df in table.df.items()
        ]
        scale = (table.df * factors).diff() / degrees
        if (scale <= 0).any():
            warn("A scaling factor is not positive, so that test is withheld.", DataWarning)
        change /= scale.where(scale > 0)
    return table.assign(chisq_diff=change, df_diff=degrees, pvalue=chdtrc(degrees, change.clip(0)))


def _unscaled_chisq(model: SEM) -> float:
    indices = model.fit_indices_
    return 2 * (indices["unrestricted.logl"] - indices["logl"]) * (indices["df"] > 0)


def _have_same_data(one: SEM, other: SEM) -> bool:
    """By the number of rows, the means and the covariances of each group."""
    names = list(one.feature_names_in_)
    if set(names) != set(other.feature_names_in_) or set(one.groups_) != set(other.groups_):
        return False
    for group, first in zip(one.groups_, one._moments, strict=True):
        second = other._moments[other.groups_.index(group)]
        places = [list(other.feature_names_in_).index(name) for name in names]
        (n, mean, covariance), (m, other_mean, other_covariance) = first._native(), second._native()
        scale = np.sqrt(np.diag(covariance))
        gaps = (covariance - other_covariance[np.ix_(places, places)]) / scale / scale[:, None]
        if first._unpaired is not None:
            gaps[first._unpaired] = 0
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
    require_model_with("communalities_", model, "to_syntax")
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
    if model._rotation and model._rotation.name == "bifactor" and not model._rotation.oblique:
        lines += [f"{one} ~~ 0*{other}" for one, other in combinations(factors, 2)]
    if left_out := [name for name, own in zip(names, kept, strict=True) if not own.any()]:
        lines.append(f"# With no loading of {cutoff} or more: {', '.join(left_out)}")
    return "\n".join(lines)
