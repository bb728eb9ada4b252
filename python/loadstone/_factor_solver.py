"""The core's factor analysis of rows or moments, for every model that needs one."""

from typing import Any

from loadstone._factor_model import implied_variance, in_order
from loadstone._few_rows import ENOUGH_ROWS, count_above_noise
from loadstone._latent_model import Monitor
from loadstone._moments import MOST_FEATURES, Moments
from loadstone._native import core
from loadstone._sources import Rows
from loadstone._table import Table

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
    result, moments = _solve(data, options, monitor)
    if options["factors"] is None and 2 <= result["weight"] < ENOUGH_ROWS:
        data, chosen = moments or data, len(result["parameters"][1])
        beats = result["beats_independence"]
        count = count_above_noise(
            data._native() if isinstance(data, Moments) else data.native, chosen
        )
        if max(count, 1) < chosen:
            result = _solve(data, options | {"factors": max(count, 1)}, monitor)[0]
        result["beats_independence"] = beats and count > 0
    return result, moments


def _solve(
    data: Rows | Moments, options: dict[str, Any], monitor: Monitor | None
) -> tuple[dict[str, Any], Moments | None]:
    if not isinstance(data, Moments) and options["method"] != "ml":
        if not isinstance(data, Table) and data.n_features <= MOST_FEATURES:
            data = Moments._of(data)  # in one pass, where a look for holes would take another
        elif data.has_holes():
            data = Moments._through_holes(data)
    if isinstance(data, Moments):
        if options["factors"] is None and data._efficiency < 1:
            # BIC would take the extra noise of these correlations for factors.
            n, mean, covariance = data._native()
            noisier = max(n * data._efficiency, 2), mean, covariance
            choice = core.fit_factors_to_moments(
                noisier, options | {"method": "ml", "starts": 1}, None
            )
            result = _solve(data, options | {"factors": len(choice["parameters"][1])}, monitor)[0]
            return result | {"beats_independence": choice["beats_independence"]}, data
        return core.fit_factors_to_moments(data._native(), options, monitor), data
    with data:
        result = core.fit_factors_to_rows(*data.native, options, monitor)
    if result["observed_share"] < 1 - 1e-13:
        result["observed_variance"] = result["variance"]
        result["variance"] = implied_variance(result["parameters"])
        result["parameters"] = in_order(result["parameters"], result["variance"])[0]
    return result, result["moments"] and Moments._from_native(result["moments"], data.names)
