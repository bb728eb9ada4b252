"""The same model for centred variables.

A far mean makes slopes and intercepts all but inseparable. Taking s from the variables changes the
intercepts by (I - A) s, and nothing else. An intercept that is free, and tied to no other, takes
that up. A factor whose intercept cannot is shifted along with its causes, and passes that on.
"""

import numpy as np
from numpy.typing import NDArray

from loadstone._common.checks import Floats, Positions
from loadstone._models.sem.parameter_table import matrix_of
from loadstone._native import FIXED, INTERCEPT, PATH


class Centring:
    """For one group. `is_loose` says of each entry whether it may change alone."""

    def __init__(
        self, size: int, places: NDArray[np.int64], is_loose: NDArray[np.bool_], mean: Floats
    ) -> None:
        self._paths = np.flatnonzero(places[:, 0] == PATH)
        self._takers = np.flatnonzero((places[:, 0] == INTERCEPT) & is_loose)
        self._places, is_latent = places, np.arange(size) >= len(mean)
        takes = np.isin(np.arange(size), places[self._takers, 1])
        self._passes = is_latent & ~takes
        stuck, (effects, causes) = ~is_latent & ~takes, places[self._paths, 1:3].T
        for _ in range(1 + self._passes.sum()):
            reaches = np.isin(np.arange(size), causes[stuck[effects]])
            stuck |= reaches & self._passes
        self.shifts = mean * (takes & ~reaches)[: len(mean)]

    def undo(self, values: Floats) -> tuple[Floats, tuple[Positions, Positions, Floats]]:
        """The entries for the variables as given, and the slopes of some parameters on others."""
        if not self.shifts.any():
            return values, (np.zeros(0, int), np.zeros(0, int), np.zeros((0, 0)))
        size, places = len(self._passes), self._places
        paths = matrix_of(PATH, size, places, values)
        onward = np.linalg.inv(np.eye(size) - paths * self._passes[:, None])
        shifts = onward[:, : len(self.shifts)] @ self.shifts
        values = values.copy()
        values[self._takers] += (shifts - paths @ shifts)[places[self._takers, 1]]

        reach = np.eye(size) + paths @ onward * self._passes
        takers, free = (
            entries[entries[:, 3] != FIXED]
            for entries in (places[self._takers], places[self._paths])
        )
        slopes = reach[np.ix_(takers[:, 1], free[:, 1])] * shifts[free[:, 2]]
        numbers, entries = np.unique(free[:, 3], return_inverse=True)
        return values, (takers[:, 3], numbers, -slopes @ np.eye(len(numbers))[entries])
