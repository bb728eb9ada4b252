"""What a factor model of polychoric correlations says of rows of answers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from loadstone._common.checks import Floats
from loadstone._data.categories import with_labels
from loadstone._data.table import Table
from loadstone._exploratory.polychoric import PolychoricMoments
from loadstone._models.gaussian import FactorGaussian
from loadstone._native import core

# More items leave less to differ between rows, so they need fewer. A determinacy is then within
# about 0.002.
_SIMULATED_CELLS, _SIMULATED_ROWS = 2**17, (256, 8192)


@dataclass(frozen=True)
class OrdinalItems:
    """It scores and draws answers as `FactorGaussian` does measurements."""

    moments: PolychoricMoments
    latent: FactorGaussian  # of the normal variables behind the items

    @property
    def extra_parameters(self) -> int:
        """An item has thresholds in place of a mean and a variance."""
        return sum(len(cuts) - 2 for cuts in self.moments.thresholds if cuts is not None)

    @cached_property
    def factor_covariance(self) -> Floats:
        """The factors' posterior covariance, averaged over complete rows from the model."""
        n = int(np.clip(_SIMULATED_CELLS / len(self.latent.mean), *_SIMULATED_ROWS))
        return self._infer(self._draw_ranks(n, np.random.default_rng(0)), True)[1].mean(axis=0)

    def covariances_with_holes(self, cells: Floats) -> Floats:
        """Approximately the same for the rows with each row's holes.

        The share of the information that is left is that of the best linear scores.
        """
        components, identity = self.latent.components, np.eye(len(self.latent.components))
        weighted = components / (1 / self.moments.variance_kept() - 1 + self.latent.noise_variance)
        information = np.trace(np.linalg.inv(self.factor_covariance) - identity)
        weighted *= information / np.sum(weighted * components)
        terms = np.einsum("aj,bj->jab", weighted, components)
        return np.linalg.inv(identity + np.tensordot(~np.isnan(cells), terms, 1))

    def score(self, table: Table, **outputs: Floats) -> None:
        if table.is_sparse:
            raise TypeError("A model of polychoric correlations needs dense rows.")
        for rows, cells in table.dense_pieces(np.arange(table.n_rows)):
            for column in np.flatnonzero(np.isinf(cells).any(axis=0)):
                table.refuse_infinity(int(column))
            ranked = self.moments.ranked(cells, table.names)
            means, covariances, values = self._infer(ranked, "factor_covariances" in outputs)
            values = values - ~np.isnan(cells) @ np.log(self.moments.spreads)
            found = {
                "factor_means": means,
                "factor_covariances": covariances,
                "log_density": values,
            }
            for name, output in outputs.items():
                output[rows] = found[name]

    def posterior(self, table: Table) -> tuple[Floats, Floats]:
        q = len(self.latent.components)
        means, covariances = table.result(q), table.result(q, q)
        self.score(table, factor_means=means, factor_covariances=covariances)
        return means, covariances

    def draw(self, n: int, generator: np.random.Generator) -> Any:
        rows = self._draw_ranks(n, generator) * self.moments.spreads + self.moments.centres
        return with_labels(rows, self.moments.categories, self.moments.names)

    def _draw_ranks(self, n: int, generator: np.random.Generator) -> Floats:
        """In the form that `moments.ranked` gives."""
        rows = self.latent.draw(n, generator)
        for column, cuts in zip(rows.T, self.moments.thresholds, strict=True):
            if cuts is not None:
                column[:] = np.searchsorted(cuts, column)
        return rows

    def _infer(self, ranked: Floats, with_covariances: bool) -> tuple[Floats, Floats, Floats]:
        lower, upper = ranked.copy(), ranked.copy()
        for j, cuts in enumerate(self.moments.thresholds):
            if cuts is not None:
                codes = np.nan_to_num(ranked[:, j], nan=-1).astype(int)
                lower[:, j] = np.r_[-np.inf, cuts, np.nan][codes]
                upper[:, j] = np.r_[cuts, np.inf, np.nan][codes]
        _, components, noise = self.latent.parameters
        means, covariances, values = core.ordinal_posteriors(
            components, noise, lower, upper, with_covariances
        )
        return means, covariances.reshape(len(ranked), -1, len(components)), values
