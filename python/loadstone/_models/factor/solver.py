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
from loadstone._models.gaussian import FactorGaussian, Parameters
from loadstone._native import core


@dataclass(frozen=True)
class Solution:
    model: FactorGaussian
    variance: Floats  # of the features
    moments: Moments | None  # if they were formed
    is_counted: bool  # whether the core chose the number of factors
    fit: core.FactorFit  # whose `variance` is that of the observed cells


def solve_factors(
    data: Rows | Moments,
    options: core.FactorOptions,
    watcher: Watcher | None = None,
    earlier: tuple[Parameters, float] | None = None,
) -> Solution:
    """`earlier` is a model that stands in for earlier rows, and their weight."""
    if not isinstance(data, Moments) and options.method != "ml":
        if not isinstance(data, Table) and data.n_features <= MOST_FEATURES:
            data = moments_of(data)  # in one pass, where a look for holes would take another
        elif data.has_holes():
            data = moments_through_holes(data)
    if isinstance(data, Moments):
        kept = reliabilities(data) if options.factors is None and data.efficiency < 1 else None
        result = core.fit_factors_to_moments(data.native(), options, kept, watcher)
        moments: Moments | None = data
    else:
        with data:
            result = core.fit_factors_to_rows(*data.native, options, earlier, watcher)
        inspect_rows(data, result.variance)
        formed = result.moments
        moments = formed and Moments.from_native(formed, data.names, data.weight_sums)
    model = FactorGaussian(*result.parameters)
    variance: Floats = result.variance
    if result.observed_share < 1 - 1e-13:
        model, variance = in_order(model, model.variance)[0], model.variance
    return Solution(model, variance, moments, options.factors is None, result)


def count_factors(data: Rows | Moments, random_state: Any) -> tuple[int, bool, Moments | None]:
    """The number that `FactorAnalysis` takes, whether the data support any, and any moments."""
    # The fit that follows has wide products, and so gains more from the moments than this one does.
    seed = seed_from(random_state)
    options = core.FactorOptions(None, starts=1, tol=1e-3, max_iter=1, seed=seed, unknown_width=64)
    found = solve_factors(data, options)
    return len(found.model.components), found.fit.beats_independence, found.moments


def reliabilities(moments: Moments) -> Floats:
    """For each column, the share of a complete, continuous column's information that it keeps."""
    is_ordinal = isinstance(moments, PolychoricMoments)
    kept = moments.variance_kept() if is_ordinal else np.ones(moments.n_features)  # type: ignore[attr-defined]
    return np.minimum(kept * np.sqrt(moments.efficiency) / kept.mean(), 1)
