"""Starting values that follow the columns' units.

Each latent variable is given the covariances that a principal axis of its indicators would have.
Regressions and variances are then read from the covariance of all the variables together.
"""

import numpy as np
from numpy.typing import NDArray

from loadstone._common.checks import Floats
from loadstone._models.sem.parameter_table import ParameterTable
from loadstone._native import COVARIANCE, FIXED, PATH


def starting_values(table: ParameterTable, covariances: list[Floats], attempt: int) -> Floats:
    """For every row.

    After the first attempt, covariances start at zero; then regressions do too; then free loadings
    change their signs; and from then on all is scaled at random.
    """
    values, places, groups = table.values.copy(), table.places(), np.array(table.groups)
    is_loading = np.array([op == "=~" for _, op, _ in table.keys])
    size = len(table.observed + table.latent)
    for g, covariance in enumerate(covariances):
        in_group = groups == g
        start = _Start(size, covariance, places[in_group], is_loading[in_group], values[in_group])
        values[in_group] = start.run(attempt if attempt < 3 else 1)
    is_open = np.isnan(table.values)
    if attempt == 3:
        values[is_open & is_loading] *= -1
    elif attempt > 3:
        normal = np.random.default_rng(attempt).standard_normal(len(values))
        scales = np.where(places[:, 0] == PATH, 1 + normal * (2 - is_loading), np.exp(1.5 * normal))
        values[is_open] *= scales[is_open]
    return values


class _Start:
    def __init__(
        self,
        size: int,
        covariance: Floats,
        places: NDArray[np.int64],
        is_loading: NDArray[np.bool_],
        given: Floats,
    ) -> None:
        self.kinds, self.rows, self.columns, numbers = places.T
        self.is_loading, self.given, self.values = is_loading, given, given.copy()
        self.is_fixed, self.p = numbers == FIXED, len(covariance)
        self.is_variance = (self.kinds == COVARIANCE) & (self.rows == self.columns)
        self.deviations, self.correlation = np.ones(size), np.eye(size)
        self.deviations[: self.p] = scale = np.sqrt(np.diag(covariance))
        self.correlation[: self.p, : self.p] = covariance / scale / scale[:, None]
        self.parents = np.bincount(self.rows[is_loading], minlength=size)
        self.explained = np.zeros(size)

    def run(self, caution: int) -> Floats:
        waiting = set(range(self.p, len(self.deviations)))
        while waiting:
            blocked = self.columns[self.is_loading & np.isin(self.rows, list(waiting))]
            for latent in sorted(waiting - set(blocked) or waiting):
                self._measure(latent)
                waiting.remove(latent)
        is_regression = (self.kinds == PATH) & ~self.is_loading
        for outcome in np.unique(self.rows[is_regression]):
            self._regress(np.flatnonzero(is_regression & (self.rows == outcome)), caution)
        rows, columns, deviations = self.rows, self.columns, self.deviations
        left = np.sqrt(np.maximum(1 - self.explained, 0.2)) * deviations
        are_sources = (self.explained[rows] == 0) & (self.explained[columns] == 0) & (not caution)
        shares = np.where(self.is_variance, 1, 0.5 * are_sources * self.correlation[rows, columns])
        spread = np.where(self.kinds == COVARIANCE, shares * left[rows] * left[columns], 0)
        values = np.where(np.isnan(self.values), spread, self.values)
        if caution == 2:
            values[self.is_variance & ~self.is_fixed] *= 4
        return np.where(np.isnan(self.given), values, self.given)

    def _measure(self, latent: int) -> None:
        entries = np.flatnonzero(self.is_loading & (self.columns == latent))
        items, given = self.rows[entries], self.given[entries]
        strengths, axes = np.linalg.eigh(self.correlation[np.ix_(items, items)])
        axis = axes[:, -1] * np.sqrt(max(strengths[-1] - 0.5, 0.1))
        axis = np.where(axis < 0, -1, 1) * np.clip(np.abs(axis), 0.1, 0.9)
        known = np.flatnonzero(self.is_fixed[entries] & (given != 0))
        first = known[0] if len(known) else 0
        axis *= -1 if (axis[first] < 0) != (given[first] < 0) else 1
        loadings = axis / np.sqrt(self.parents[items])
        variance = self.given[self.is_variance & (self.rows == latent)][0]
        if len(known):
            ratios = loadings[known] * self.deviations[items[known]] / given[known]
            self.deviations[latent] = np.abs(ratios).min()
        elif variance > 0:
            self.deviations[latent] = np.sqrt(variance)
        shared = np.clip(axis @ self.correlation[items] / (axis @ axis), -0.9, 0.9)
        shared[items], shared[latent] = loadings, 1
        self.correlation[latent] = self.correlation[:, latent] = shared
        self.values[entries] = loadings * self.deviations[items] / self.deviations[latent]
        self.explained[items] += loadings**2

    def _regress(self, entries: NDArray[np.intp], caution: int) -> None:
        outcome, predictors = self.rows[entries[0]], self.columns[entries]
        among, target = (self.correlation[predictors][:, j] for j in (predictors, outcome))
        slopes = np.linalg.lstsq(among + 0.2 * np.eye(len(entries)), target)[0]
        # Loops of paths must not start near a gain of one.
        slopes *= (caution < 2) * 0.7 / max(np.abs(slopes).sum(), 0.7) / (1 + self.parents[outcome])
        self.values[entries] = slopes * self.deviations[outcome] / self.deviations[predictors]
        self.explained[outcome] += max(slopes @ target, 1e-9)
