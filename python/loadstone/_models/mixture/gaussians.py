"""Mixtures of Gaussians."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from loadstone._common.checks import Floats, check_choice, check_number, finite_array
from loadstone._models.imputation import MixtureParameters
from loadstone._models.mixture.value import MixtureModel, checked_weights

# For each kind: how the core pools it, and the letters of its shape.
_KINDS = {
    "full": ("diagonal", "Kpp"),
    "tied": ("shared", "pp"),
    "diag": ("diagonal", "Kp"),
    "spherical": ("isotropic", "K"),
}


class GaussianMixture(MixtureModel):
    """A mixture of Gaussians, fitted as a `MixtureOfFactorAnalyzers` is, missing cells included.

    Parameters
    ----------
    n_components : int, default 1
    covariance_type : {"full", "tied", "diag", "spherical"}, default "full"
        As in scikit-learn. Only "spherical" depends on the columns' units.
    reg_covar : float, default 0
        Added to every variance, as in scikit-learn. `noise_prior` does that job free of units.
    weights_init, means_init, precisions_init : arrays, optional
        As in scikit-learn. With `means_init`, EM starts there, with no search and no moves.
    noise_prior, n_init, moves, pruning, tol, max_iter, warm_start, random_state
        As for `MixtureOfFactorAnalyzers`.

    Attributes
    ----------
    weights_, means_, covariances_, precisions_, precisions_cholesky_, converged_, n_iter_,
    lower_bound_, lower_bounds_, n_features_in_, feature_names_in_
        As in scikit-learn. A constant column has zero variance and precision.
    loglike_ : list of float
    components_, noise_variance_
        The covariances as the core holds them, L L' + diag(psi). For "full" and "tied", the split
        between the two means nothing.

    Examples
    --------
    >>> import loadstone as ls, numpy as np
    >>> from sklearn.datasets import load_iris
    >>> X = load_iris().data
    >>> np.sort(np.bincount(ls.GaussianMixture(3).fit_predict(X)))
    array([45, 50, 55])
    """

    degrees_of_freedom = None

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: Literal["full", "tied", "diag", "spherical"] = "full",
        noise_prior: float = 2.0,
        reg_covar: float = 0.0,
        weights_init: ArrayLike | None = None,
        means_init: ArrayLike | None = None,
        precisions_init: ArrayLike | None = None,
        n_init: int = 1,
        moves: bool = True,
        pruning: bool | Literal["auto"] = "auto",
        tol: float | Literal["auto"] = "auto",
        max_iter: int = 1000,
        warm_start: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.noise_prior = noise_prior
        self.reg_covar = reg_covar
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.n_init = n_init
        self.moves = moves
        self.pruning = pruning
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.random_state = random_state

    @property
    def covariances_(self) -> Floats:
        self._require_fit()
        kind, noise = self._kind(), self.noise_variance_
        if kind in ("diag", "spherical"):
            return noise.copy() if kind == "diag" else noise.max(axis=1)
        covariances = self.components_.mT @ self.components_ + noise[:, None] * np.eye(
            noise.shape[1]
        )
        return covariances if kind == "full" else covariances[self.weights_.argmax()]

    @property
    def precisions_cholesky_(self) -> Floats:
        covariances, varying = self.covariances_, self.noise_variance_[0] > 0
        if self._kind() in ("diag", "spherical"):
            return np.where(covariances > 0, covariances, np.inf) ** -0.5
        roots = np.linalg.cholesky(covariances + np.diag(~varying))
        identity = np.broadcast_to(np.diag(varying * 1.0), roots.shape)
        return np.linalg.solve(roots, identity).mT * np.tri(len(varying)).T

    @property
    def precisions_(self) -> Floats:
        roots = self.precisions_cholesky_
        return roots @ roots.mT if self._kind() in ("full", "tied") else roots**2

    def _kind(self) -> str:
        """As it was fitted."""
        pooled = self._form[0] != "diagonal"
        if self.components_.shape[1]:
            return "tied" if pooled else "full"
        return "spherical" if pooled else "diag"

    def _check_settings(self) -> None:
        check_choice("covariance_type", self.covariance_type, _KINDS)
        check_number("reg_covar", self.reg_covar, 0)
        if self.means_init is None and not (
            self.weights_init is None and self.precisions_init is None
        ):
            raise ValueError("weights_init and precisions_init need means_init.")
        super()._check_settings()

    def _structure(self) -> tuple[int, str]:
        is_full = self.covariance_type in ("full", "tied")
        return self.n_features_in_ * is_full, _KINDS[self.covariance_type][0]

    def _options(self, resumes: bool) -> dict[str, Any]:
        options = super()._options(resumes)
        if self.means_init is not None and not resumes:
            options["initial"] = self._initial()
        return options | {"is_full": options["factors"] > 0, "ridge": self.reg_covar}

    def _initial(self) -> MixtureParameters:
        """The core gives a component with no noise the variances of the data."""
        count, p, q = self.n_components, self.n_features_in_, self._structure()[0]
        means = finite_array("means_init", self.means_init, (count, p))  # type: ignore[arg-type]
        weights = np.full(count, 1 / count)
        if self.weights_init is not None:
            weights = checked_weights("weights_init", self.weights_init, count)
        components, noise = np.zeros((count, q, p)), np.zeros((count, p))
        if self.precisions_init is not None:
            shape = tuple(
                {"K": count, "p": p}[letter] for letter in _KINDS[self.covariance_type][1]
            )
            given = finite_array("precisions_init", self.precisions_init, shape)
            if q and np.allclose(given, given.mT) and np.linalg.eigvalsh(given).min() > 0:
                noise[:] = 1 / (2 * p * np.diagonal(given, axis1=-2, axis2=-1))
                components[:] = np.linalg.cholesky(
                    np.linalg.inv(given) - noise[:, None] * np.eye(p)
                ).mT
            elif not q and given.min() > 0:
                noise[:] = 1 / given.reshape(count, -1)
            else:
                raise ValueError("precisions_init must be symmetric and positive definite.")
        return weights, means, components, noise, np.full(count, np.inf)

    def _n_parameters(self) -> int:
        count, p = len(self.weights_), self._n_varying()
        pairs = p * (p + 1) // 2
        spreads = {"full": count * pairs, "tied": pairs, "diag": count * p, "spherical": count}
        return count * (1 + p) - 1 + spreads[self._kind()]

    def _title(self) -> tuple[str, str]:
        return "Gaussian mixture", f"{self._kind()} covariance"
