"""Mixtures of factor analyzers."""

from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin
from sklearn.callback import with_callbacks

from loadstone._common import messages
from loadstone._common import schema as rule
from loadstone._common.checks import (
    Floats,
    check_choice,
    check_count,
    check_number,
    finite_array,
    require_positive_noise,
)
from loadstone._data.inspection import inspect_rows
from loadstone._data.opening import Rows, weighted_after
from loadstone._data.table import Names
from loadstone._data.weights import WeightSums
from loadstone._estimator.base import Transformer
from loadstone._models.mixture.value import Labels, MixtureModel, checked_weights
from loadstone._native import core

_FORGETTING = 0.3
# A model with no record of ties takes them from each batch, and keeps those of a batch this large.
_ROWS_TO_SHOW_TIES = 200


class MixtureOfFactorAnalyzers(ClassNamePrefixFeaturesOutMixin, Transformer, MixtureModel):
    """A mixture in which each component is a factor model: clusters that lie near subspaces.

    Parameters
    ----------
    n_components : int, default 1
        The number of components, K.
    n_factors : int, default 1
        The number of factors in each, q. With 0 it is a diagonal Gaussian mixture.
    noise : {"diagonal", "shared", "isotropic"}, default "diagonal"
        A noise variance for each component and feature, for each feature, or for each component
        (a mixture of probabilistic PCA, which depends on the columns' units).
    noise_prior : float, default 2
        Keeps noise variances from collapsing, by adding the squared noise of this many quiet rows
        to each component. Any positive value also blurs tied cells (flags, counts, Likert answers),
        so that no component gains by settling on them. 0 is pure likelihood.
    degrees_of_freedom : float, "fit" or None, default None
        Makes the components Student-t, so that outliers weigh little. None is Gaussian.
    n_init : int, default 1
        The number of starts.
    moves : bool, default True
        Whether each start tries deleting some components and splitting others.
    pruning : bool or "auto", default "auto"
        Whether steps of the fit evaluate only each row's likely components. Scores never do.
    tol : float or "auto", default "auto"
        The fit stops when the objective per row is forecast to rise by less than this.
        "auto" is a small share of the model's sampling error.
    max_iter : int, default 1000
        The most steps of EM on all the rows, for each start.
    warm_start : bool, default False
        Whether EM goes on from the last fit, if there is one, with no new start and no moves.
    random_state : int, RandomState, Generator or None, default 0

    Attributes
    ----------
    weights_ : array of shape (K,)
    means_, noise_variance_ : arrays of shape (K, p)
    components_ : array of shape (K, q, p)
    degrees_of_freedom_ : array of shape (K,)
        Infinite for Gaussian components.
    loglike_ : list of float
        The total log-likelihood after each step. Pruned steps give a lower bound, but the last
        entry is exact.
    lower_bounds_ : list of float
        The same per row, with the blur and the prior: the objective that EM raises.
    lower_bound_ : float
        The last of those.
    n_iter_ : int
    converged_ : bool
    n_features_in_ : int
    feature_names_in_ : array of shape (p,)
        Only if X had column names.

    Examples
    --------
    >>> import loadstone as ls
    >>> from sklearn.datasets import load_iris
    >>> X = load_iris().data
    >>> ls.MixtureOfFactorAnalyzers(3, n_factors=1).fit(X).predict_proba(X).shape
    (150, 3)
    """

    _held_weight = 0.0  # of the rows behind the last mini-batch step
    _SAVED: ClassVar = {"_held_weight": rule.amount}

    def __init__(
        self,
        n_components: int = 1,
        n_factors: int = 1,
        *,
        noise: Literal["diagonal", "shared", "isotropic"] = "diagonal",
        noise_prior: float = 2.0,
        degrees_of_freedom: float | Literal["fit"] | None = None,
        n_init: int = 1,
        moves: bool = True,
        pruning: bool | Literal["auto"] = "auto",
        tol: float | Literal["auto"] = "auto",
        max_iter: int = 1000,
        warm_start: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.n_factors = n_factors
        self.noise = noise
        self.noise_prior = noise_prior
        self.degrees_of_freedom = degrees_of_freedom
        self.n_init = n_init
        self.moves = moves
        self.pruning = pruning
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.random_state = random_state

    @classmethod
    def from_parameters(
        cls,
        weights: ArrayLike,
        means: ArrayLike,
        components: ArrayLike,
        noise_variance: ArrayLike,
        degrees_of_freedom: ArrayLike | None = None,
    ) -> Self:
        """A fitted model with these weights (K,), means (K, p) and components (K, q, p).

        `noise_variance` has shape (K, p), or (p,) if shared, or (K, 1) if isotropic.
        `degrees_of_freedom` is one number, or one for each component.
        """
        weights = checked_weights("weights", weights, None)
        means = finite_array("means", means, (len(weights), None))
        count, p = means.shape
        components = finite_array("components", components, (count, None, p))
        model = cls(count, components.shape[1])
        if np.shape(noise_variance) in [(p,), (count, 1)]:
            noise_variance = np.broadcast_to(noise_variance, (count, p))
        noise_variance = finite_array("noise_variance", noise_variance, (count, p))
        if p > 1 and (noise_variance == noise_variance[:, :1]).all():
            model.noise = "isotropic"
        elif count > 1 and (noise_variance == noise_variance[0]).all():
            model.noise = "shared"
        require_positive_noise(noise_variance, components)

        degrees = np.full(count, np.inf)
        if degrees_of_freedom is not None and np.any(np.asarray(degrees_of_freedom) != np.inf):
            one = np.ndim(degrees_of_freedom) == 0
            degrees[:] = finite_array(
                "degrees_of_freedom", degrees_of_freedom, () if one else (count,)
            )
            for value in degrees:
                _check_degrees(value)
            model.degrees_of_freedom = float(degrees[0]) if one else "fit"
        model._set_parameters((weights, means, components, noise_variance, degrees))
        return model

    @with_callbacks
    def partial_fit(
        self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """One step of mini-batch EM. The first call is `fit`, so it should show every cluster.

        The present model stands in for the earlier rows, and the oldest count for less. Batches
        should come in random order.
        """
        self._check_settings()
        fitted = self.__sklearn_is_fitted__()
        if fitted and self._prior is None:
            raise ValueError(
                "This model was not fitted to rows, so partial_fit has none to add to."
            )
        with self._fitting(X, y, sample_weight) as (draft, monitor):
            if fitted:
                draft._step(draft._open_matched(X, sample_weight, reset=False, one_pass=False))
            else:
                draft._fit(X, sample_weight, False, monitor)
        return self

    def transform(self, X: ArrayLike) -> Floats:
        """Each component's expected factors times its probability, of shape (n, K q)."""
        table = self._read(X)
        factors = table.result(self._n_features_out)
        self._score(table, weighted_factors=factors)
        return factors

    def factor_scores(self, X: ArrayLike) -> tuple[Labels, Floats]:
        """The most probable component of each row, and the row's (n, q) factors under it."""
        table = self._read(X)
        labels, factors = np.empty(table.n_rows), table.result(self.components_.shape[1])
        self._score(table, labels=labels, factor_means=factors)
        return labels.astype(np.intp), factors

    @property
    def _n_features_out(self) -> int:
        return self.components_.shape[0] * self.components_.shape[1]

    def _check_settings(self) -> None:
        check_count("n_factors", self.n_factors, least=0)
        check_choice("noise", self.noise, ["diagonal", "shared", "isotropic"])
        if self.degrees_of_freedom is not None and str(self.degrees_of_freedom) != "fit":
            _check_degrees(self.degrees_of_freedom)
        super()._check_settings()

    def _step(self, rows: Rows) -> None:
        degrees = np.inf if self.degrees_of_freedom is None else self.degrees_of_freedom
        fixed = degrees != "fit" and (self.degrees_of_freedom_ == degrees).all()
        if self._form != (self.noise, not fixed):
            raise ValueError(
                "partial_fit keeps the model's noise and degrees_of_freedom. Call fit."
            )
        # Forgetting lets the early, worse responsibilities fade.
        inspect_rows(rows)
        earlier = self._weight_sums or WeightSums.of_ones(self._n_samples)
        rows, sums = weighted_after(rows, earlier)
        change = sums.scale / earlier.scale  # of sampling weights, with each batch
        seen, first = change * self._n_samples, change * self._first_weight
        weight = seen * (first / seen) ** _FORGETTING
        forgotten = 1 - weight / (change * self._held_weight) if self._online else 0
        options = self._options(resumes=True) | {"memory": (weight, forgotten), "ties": self._ties}
        with rows:
            result = core.fit_mixture(*rows.native, options, None)
        if result["weight"] > 0:
            self._set_parameters(result["parameters"])
            self._record(result)
            if self.noise_prior > 0 and (self._ties or result["weight"] >= _ROWS_TO_SHOW_TIES):
                self._ties = result["ties"]
            self._online, self._held_weight = True, weight + result["weight"]
            self._n_samples += seen
            self._first_weight, self._weight_sums = first, sums

    def _structure(self) -> tuple[int, str]:
        return self.n_factors, self.noise

    def _report(self, result: dict[str, Any], names: Names) -> None:
        super()._report(result, names)
        if self.noise != "isotropic":
            messages.report_identification(self._n_varying(), self.n_factors)

    def _title(self) -> tuple[str, str]:
        return (
            "Mixture of factor analyzers",
            f"q = {self.components_.shape[1]}, {self._form[0]} noise",
        )

    def _n_parameters(self) -> int:
        count, p = len(self.weights_), self._n_varying()
        q, (noise, fits_degrees) = min(p, self.components_.shape[1]), self._form
        variances = {"diagonal": count * p, "shared": p, "isotropic": count}[noise]
        return count * (1 + p + p * q - q * (q - 1) // 2 + fits_degrees) - 1 + variances


def _check_degrees(value: Any) -> None:
    check_number("degrees_of_freedom", value, 0.1, below=1e6)
