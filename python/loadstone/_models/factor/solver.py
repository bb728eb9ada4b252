"""The core's factor analysis of rows or moments, for every model that needs one."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from loadstone._common.checks import Floats, seed_from
from loadstone._data.inspection import inspect_rows
from loadstone._data.moments import MOST_FEATURES, Moments, moments_of, moments_through_holes
from loadstone._data.stream import Rows
from loadstone._data.table import Table
from loadstone._estimator.progress import Watcher
from loadstone._exploratory.polychoric import PolychoricMoments
from loadstone._models.factor.value import in_order
from loadstone._models.gaussian import FactorGaussian
from loadstone._native import core

# The options of a fit that is made only for what it finds out on the way.
ROUGH: dict[str, Any] = {
    "factors": None,
    "method": "ml",
    "solver": "auto",
    "min_uniqueness": 1e-6,
    "starts": 1,
    "tol": 1e-3,
    "max_iter": 1000,
    "seed": 0,
    "noise_variance": None,
    "components": None,
}


@dataclass(frozen=True)
class Solution:
    model: FactorGaussian
    variance: Floats  # of the features
    observed_variance: Floats  # of their observed cells
    moments: Moments | None  # if they were formed
    n: float
    stop: str
    log_likelihoods: list[float]  # per row
    observed_share: float
    is_counted: bool  # whether the core chose the number of factors
    beats_independence: bool
    dependent_columns: list[list[int]]
    scarce_columns: list[int]


def solve_factors(
    data: Rows | Moments, options: dict[str, Any], watcher: Watcher | None = None
) -> Solution:
    if not isinstance(data, Moments) and options["method"] != "ml":
        if not isinstance(data, Table) and data.n_features <= MOST_FEATURES:
            data = moments_of(data)  # in one pass, where a look for holes would take another
        elif data.has_holes():
            data = moments_through_holes(data)
    if isinstance(data, Moments):
        if options["factors"] is None and data.efficiency < 1:
            options = options | {"reliabilities": reliabilities(data)}
        result, moments = core.fit_factors_to_moments(data.native(), options, watcher), data
    else:
        with data:
            result = core.fit_factors_to_rows(*data.native, options, watcher)
        inspect_rows(data, result["variance"])
        formed = result["moments"]
        moments = formed and Moments.from_native(formed, data.names, data.weight_sums)
    model, variance = FactorGaussian(*result["parameters"]), result["variance"]
    if result["observed_share"] < 1 - 1e-13:
        model, variance = in_order(model, model.variance)[0], model.variance
    return Solution(
        model,
        variance,
        result["variance"],
        moments,
        result["weight"],
        result["stop"],
        result["log_likelihoods"],
        result["observed_share"],
        options["factors"] is None,
        result["beats_independence"],
        result["dependent_columns"],
        result["scarce_columns"],
    )


def count_factors(data: Rows | Moments, random_state: Any) -> tuple[int, bool, Moments | None]:
    """The number that `FactorAnalysis` takes, whether the data support any, and any moments."""
    # The fit that follows has wide products, and so gains more from the moments than this one does.
    found = solve_factors(
        data, ROUGH | {"seed": seed_from(random_state), "max_iter": 1, "width": 64}
    )
    return len(found.model.components), found.beats_independence, found.moments


def reliabilities(moments: Moments) -> Floats:
    """For each column, the share of a complete, continuous column's information that it keeps."""
    is_ordinal = isinstance(moments, PolychoricMoments)
    kept = moments.variance_kept() if is_ordinal else np.ones(moments.n_features)  # type: ignore[attr-defined]
    return np.minimum(kept * np.sqrt(moments.efficiency) / kept.mean(), 1)
