"""Mixtures of Gaussians."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np

from loadstone._common.checks import finite_array
from loadstone._data.labels import by_label, labels_of
from loadstone._data.stream import Rows
from loadstone._estimator.base import Attribute, Estimator, Learnt
from loadstone._estimator.capabilities import (
    Clusters,
    Density,
    Imputes,
)
from loadstone._estimator.progress import Monitor
from loadstone._models.imputation import MixtureArrays
from loadstone._models.mixture.methods import Components
from loadstone._models.mixture.solver import Form, checked_weights, fit_mixture, options_of
from loadstone._models.mixture.value import Gaussians, Noise

# For each kind: how the core pools it, and the letters of its shape.
_KINDS: dict[str, tuple[Noise, str]] = {
    "full": ("diagonal", "Kpp"),
    "tied": ("shared", "pp"),
    "diag": ("diagonal", "Kp"),
    "spherical": ("isotropic", "K"),
}


@dataclass(eq=False, repr=False)
class GaussianMixture(Components, Clusters, Density, Imputes, Estimator):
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
    noise_prior, n_init, moves, pruning, tol, max_iter, warm_start, random_state, verbose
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

    n_components: int = 1
    _: KW_ONLY
    covariance_type: Literal["full", "tied", "diag", "spherical"] = "full"
    noise_prior: float = 2.0
    reg_covar: float = 0.0
    weights_init: Any = None
    means_init: Any = None
    precisions_init: Any = None
    n_init: int = 1
    moves: bool = True
    pruning: bool | Literal["auto"] = "auto"
    tol: float | Literal["auto"] = "auto"
    max_iter: int = 1000
    warm_start: bool = False
    random_state: Any = 0

    _holds, degrees_of_freedom = Gaussians, None
    covariances_, precisions_, precisions_cholesky_ = Attribute(), Attribute(), Attribute()

    def _check_settings(self) -> None:
        if self.means_init is None and not (
            self.weights_init is None and self.precisions_init is None
        ):
            raise ValueError("weights_init and precisions_init need means_init.")
        super()._check_settings()

    def _fit(self, rows: Rows, monitor: Monitor) -> Learnt:
        p, last = rows.n_features, self._resumed()
        noise, letters = _KINDS[self.covariance_type]
        form = Form(Gaussians, p * letters.endswith("pp"), noise, ridge=self.reg_covar)
        initial = None if self.means_init is None or last else self._initial(rows, form.factors)
        return fit_mixture(
            rows, form, options_of(self, form, last and last.value, initial), monitor
        )

    def _initial(self, rows: Rows, q: int) -> MixtureArrays:
        """The core gives a component with no noise the variances of the data."""
        count, p = self.n_components, rows.n_features
        means = by_label("means_init", self.means_init, rows.names, axis=1)
        means = finite_array("means_init", means, (count, p))
        weights = np.full(count, 1 / count)
        if self.weights_init is not None:
            weights = checked_weights("weights_init", self.weights_init, count)
        components, noise = np.zeros((count, q, p)), np.zeros((count, p))
        if self.precisions_init is not None:
            letters, given = _KINDS[self.covariance_type][1], self.precisions_init
            for axis in (axis for axis, letter in enumerate(letters) if letter == "p"):
                labels = labels_of(self.precisions_init, axis)
                given = by_label("precisions_init", given, rows.names, axis, labels)
            shape = tuple({"K": count, "p": p}[letter] for letter in letters)
            given = finite_array("precisions_init", given, shape)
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
