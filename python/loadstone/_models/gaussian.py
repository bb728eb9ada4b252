"""One Gaussian whose covariance is that of a few factors and independent noise."""

from typing import Any

import numpy as np

from loadstone._common.checks import Floats, require_memory
from loadstone._data.table import Table
from loadstone._estimator.latent_model import LatentModel
from loadstone._models.imputation import MixtureParameters, as_gaussian, draw_rows
from loadstone._native import core

Parameters = tuple[Floats, Floats, Floats]  # mean, unrotated components, noise variance


class GaussianFactors(LatentModel):
    def sample(self, n_samples: int = 1, random_state: Any = None) -> Floats:
        """Rows drawn from the model, of shape (n_samples, p). The seed defaults to the model's."""
        generator = self._generator(n_samples, random_state)
        return draw_rows(self._parameters(), generator, np.empty((n_samples, self.n_features_in_)))

    def get_covariance(self) -> Floats:
        """The model's covariance, L Phi L' + diag(noise variance), of shape (p, p)."""
        self._require_square_matrix()
        _, components, noise = self._parameters()
        covariance = components.T @ components
        covariance.flat[:: len(covariance) + 1] += noise
        return covariance

    def get_precision(self) -> Floats:
        """The inverse of the covariance, with zeros for constant columns."""
        self._require_square_matrix()
        _, components, noise = self._parameters()
        precisions = np.divide(1, noise, out=np.zeros_like(noise), where=noise > 0)
        root = np.linalg.cholesky(core.factor_covariance(self._parameters()))
        half = root.T @ (components * precisions)
        precision = half.T @ half
        precision *= -1
        precision.flat[:: len(precision) + 1] += precisions
        return precision

    def _score(self, table: Table, **outputs: Floats) -> None:
        self._warn_if_mean_unknown()
        with table:
            core.score_factors(self._parameters(), table.cells, outputs)

    def _require_square_matrix(self) -> None:
        self._require_fit()
        p = self.n_features_in_
        require_memory(
            p * p, f"A {p:,} x {p:,} matrix", "Work with components_ and noise_variance_ instead."
        )

    def _parameters(self) -> Parameters:
        raise NotImplementedError

    def _as_mixture(self) -> MixtureParameters:
        self._warn_if_mean_unknown()
        return as_gaussian(*self._parameters())
