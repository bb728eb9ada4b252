"""The estimates of one model, and their covariance."""

from collections.abc import Callable

import numpy as np

from loadstone._common.checks import Floats
from loadstone._estimator.progress import Watcher
from loadstone._models.sem.centring import Centring
from loadstone._models.sem.groups import Group
from loadstone._models.sem.information import (
    Covariance,
    Flags,
    Square,
    assembled,
    invert,
    renumbered,
)
from loadstone._models.sem.parameter_table import NativeModel, ParameterTable
from loadstone._models.sem.starts import starting_values
from loadstone._native import COVARIANCE, FIXED, INTERCEPT, core

_MOST_STARTS, _MOST_RESTARTED = 16, 150


class Estimate:
    """Its `table` has the estimates. `_centred` holds those of the model that was fitted."""

    def __init__(
        self,
        table: ParameterTable,
        groups: list[Group],
        tol: float,
        max_iter: int,
        watcher_of: Callable[["Estimate"], Watcher | None] = lambda _: None,
    ) -> None:
        self.table, self.groups = table, groups
        self.n = sum(group.moments.n_samples for group in groups)
        self._places, self._group_of_row = table.places(), np.array(table.groups)
        self._free = self._places[:, 3] != FIXED
        self._numbers = self._places[self._free, 3]
        self._moments = [group.moments.native() for group in groups]
        means = np.array([mean for _, mean, _ in self._moments])
        self.has_means = bool((self._places[:, 0] == INTERCEPT).any())
        self.offsets = np.zeros_like(means) if self.has_means else means
        uses = np.bincount(self._numbers, minlength=len(self._places))[self._places[:, 3]]
        is_loose, size = (
            np.where(self._free, uses == 1, np.isnan(table.values)),
            len(table.observed + table.latent),
        )
        self._masks = [self._group_of_row == g for g in range(len(groups))]
        self._centrings = [
            Centring(size, self._places[mask], is_loose[mask], mean)
            for mask, mean in zip(self._masks, means, strict=True)
        ]
        self._shifts = np.array([centring.shifts for centring in self._centrings])
        self.table = table = table.but(values=self._with_exogenous(means))

        result, start = self._solve(tol, max_iter, watcher_of(self))
        self.stop, self.column_log_likelihoods = result.stop, result.column_log_likelihoods
        self.history = [self.n * per_row for per_row in result.log_likelihoods]
        self._start = np.where(self._free, np.r_[start, 0][self._places[:, 3]], table.values)
        self.table, self._centred, self._slopes = self.at(result.parameters)

    def at(self, parameters: Floats) -> tuple[ParameterTable, Floats, Square]:
        """The table at the core's parameters, its centred values, and the slopes between."""
        centred, slopes = self.table.values.copy(), []
        centred[self._free] = self._reflected(parameters)[self._numbers]
        values = np.empty(len(centred))
        for mask, centring in zip(self._masks, self._centrings, strict=True):
            values[mask], block = centring.undo(centred[mask])
            slopes.append(block)
        return self.table.but(values=values), centred, assembled(self.table.n_free, slopes)

    def covariance(self, observed: bool, outer: bool) -> tuple[Covariance, Flags, Square]:
        """The inverse information, what it leaves open, and the products of the rows' scores."""
        models = self.table.models(self.offsets + self._shifts, self._centred)
        return _inverse_information(models, self.groups, self.table.n_free, observed, outer)

    def open_parameters(self) -> Flags:
        """By the expected information: at the start, if the fit ran off and has no end."""
        values = self._centred if self.stop == "converged" else self._start
        models = self.table.models(self.offsets + self._shifts, values)
        # Holes change what is identified only where they hide a pair of columns altogether.
        groups = [
            Group(group.moments, group.rows if group.moments.n_unpaired else None)
            for group in self.groups
        ]
        return _inverse_information(models, groups, self.table.n_free, False, False)[1]

    def uncentred(self, covariance: Covariance) -> Covariance:
        """The covariance of the parameters, from that of the centred model's."""
        return covariance.moved(self._slopes) if self._shifts.any() else covariance

    def _reflected(self, parameters: Floats) -> Floats:
        """A factor whose sign nothing fixes gets a positive first loading."""
        (kinds, rows, columns, numbers), table = self._places.T, self.table
        firsts = {
            (key[0], g): row
            for row, (key, g) in reversed(
                list(enumerate(zip(table.keys, table.groups, strict=True)))
            )
            if key[1] == "=~"
        }
        for (_, g), row in sorted(firsts.items(), key=lambda item: item[1]):
            if not (self._free[row] and parameters[numbers[row]] < 0):
                continue
            turns = (rows == columns[row]) != ((columns == columns[row]) & (kinds != INTERCEPT))
            for turned in (turns & (self._group_of_row == g), turns):
                moved = np.unique(numbers[turned & self._free])
                if (
                    not table.values[turned & ~self._free].any()
                    and not np.isin(numbers[~turned], moved).any()
                ):
                    parameters[moved] *= -1
                    break
        return parameters

    def _with_exogenous(self, means: Floats) -> Floats:
        """The table's values, with the moments of the given columns filled in."""
        values, centred = self.table.values.copy(), means - self._shifts
        for row in np.flatnonzero(~self._free & np.isnan(values)):
            (kind, i, j, _), g = self._places[row], self._group_of_row[row]
            values[row] = self._moments[g][2][i, j] if kind == COVARIANCE else centred[g, i]
        return values

    def _solve(
        self, tol: float, max_iter: int, watcher: Watcher | None
    ) -> tuple[core.StructureFit, Floats]:
        """The best fit and its start. One will do if it ends properly, with rows to spare."""
        models, results = self.table.models(self.offsets + self._shifts), []
        native = [
            (model, moments, group.native_rows)
            for model, moments, group in zip(models, self._moments, self.groups, strict=True)
        ]
        kinds, rows, columns, _ = self._places[self._free].T
        variances = self._numbers[(kinds == COVARIANCE) & (rows == columns)]
        is_small = self.table.n_free <= _MOST_RESTARTED and (
            self.n <= 5000 or not any(entry[2] for entry in native)
        )
        for attempt in range(_MOST_STARTS if is_small else 4):
            values = starting_values(self.table, [moments[2] for moments in self._moments], attempt)
            start = np.bincount(self._numbers, values[self._free]) / np.bincount(self._numbers)
            try:
                fit = core.fit_structure(native, start, tol, max_iter, watcher)
            except ValueError as error:
                if "positive definite" not in str(error):
                    raise
                continue
            if np.isfinite(fit.log_likelihoods[-1]):
                results.append((fit, start))
            is_proper = self.n >= 4 * self.table.n_free and (fit.parameters[variances] >= 0).all()
            is_enough = is_proper or not self.table.latent or not is_small
            if fit.stop == "requested" or (fit.stop == "converged" and is_enough):
                break
        if not results:
            raise ValueError(
                "The model implies a covariance that is not positive definite, from every start. "
                "Check its fixed values and start(), and that no exogenous columns are redundant."
            )
        merits = [
            (fit.stop == "converged", round(fit.log_likelihoods[-1], 8)) for fit, _ in results
        ]
        return results[merits.index(max(merits))]


def _inverse_information(
    models: list[NativeModel], groups: list[Group], size: int, observed: bool, outer: bool
) -> tuple[Covariance, Flags, Square]:
    informations, products = [], []
    for (model, numbers), group in zip(map(renumbered, models), groups, strict=True):
        by_rows = group.rows if outer or group.has_holes else None
        data = by_rows.native if by_rows else group.moments.native()
        found = core.structural_derivatives(model, data, observed, len(numbers), outer=outer)
        informations.append((numbers, numbers, found.information))
        if outer and group.has_sampling_weights:
            data = group.rows_for_variance.native
            found = core.structural_derivatives(model, data, False, len(numbers), outer=True)
        products.append((numbers, numbers, found.outer))
    inverse = invert(assembled(size, informations), [numbers for numbers, *_ in informations])
    return *inverse, assembled(size, products) if outer else None
