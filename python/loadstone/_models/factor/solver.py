"""The core's factor analysis of rows or moments, for every model that needs one."""

from typing import Any

import numpy as np

from loadstone._common.checks import Floats, seed_from
from loadstone._data.inspection import inspect_rows
from loadstone._data.moments import MOST_FEATURES, Moments
from loadstone._data.opening import Rows
from loadstone._data.table import Table
from loadstone._estimator.latent_model import Monitor
from loadstone._exploratory.polychoric import PolychoricMoments
from loadstone._models.factor.value import implied_variance, in_order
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


def solve_factors(
    data: Rows | Moments, options: dict[str, Any], monitor: Monitor | None = None
) -> tuple[dict[str, Any], Moments | None]:
    """The core's result, and the moments if they were formed."""
    if not isinstance(data, Moments) and options["method"] != "ml":
        if not isinstance(data, Table) and data.n_features <= MOST_FEATURES:
            data = Moments._of(data)  # in one pass, where a look for holes would take another
        elif data.has_holes():
            data = Moments._through_holes(data)
    if isinstance(data, Moments):
        if options["factors"] is None and data._efficiency < 1:
            options = options | {"reliabilities": reliabilities(data)}
        return core.fit_factors_to_moments(data._native(), options, monitor), data
    with data:
        result = core.fit_factors_to_rows(*data.native, options, monitor)
    inspect_rows(data, result["variance"])
    if result["observed_share"] < 1 - 1e-13:
        result["observed_variance"] = result["variance"]
        result["variance"] = implied_variance(result["parameters"])
        result["parameters"] = in_order(result["parameters"], result["variance"])[0]
    formed = result["moments"]
    return result, formed and Moments._from_native(formed, data.names, data.weight_sums)


def count_factors(data: Rows | Moments, random_state: Any) -> tuple[int, bool, Moments | None]:
    """The number that `FactorAnalysis` takes, whether the data support any, and any moments."""
    # The fit that follows has wide products, and so gains more from the moments than this one does.
    options = ROUGH | {"seed": seed_from(random_state), "max_iter": 1, "width": 64}
    result, moments = solve_factors(data, options)
    return len(result["parameters"][1]), result["beats_independence"], moments


def reliabilities(moments: Moments) -> Floats:
    """For each column, the share of a complete, continuous column's information that it keeps."""
    kept: Floats = np.ones(len(moments.covariance))
    if isinstance(moments, PolychoricMoments):
        kept = moments._variance_kept()
    return np.minimum(kept * np.sqrt(moments._efficiency) / kept.mean(), 1)
