"""Mixtures of factor analyzers."""

from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.callback import with_callbacks

from loadstone import _schema as rule
from loadstone import _warnings
from loadstone._arguments import (
    Floats,
    check_choice,
    check_count,
    check_number,
    finite_array,
    require_memory,
    require_positive_noise,
    seed_from,
)
from loadstone._base import LatentModel, Monitor
from loadstone._imputation import MixtureParameters, draw_deviations
from loadstone._native import core
from loadstone._onnx import Graph, mixture_outputs
from loadstone._sources import Rows
from loadstone._summary import Summary, factor_labels, summarise_mixture
from loadstone._table import Names, Table

Labels = NDArray[np.intp]

_FORGETTING = 0.3


class MixtureOfFactorAnalyzers(LatentModel):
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
        to each component. 0 is pure likelihood.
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
        The same per row, with the prior: the objective that EM raises.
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

    _prior: tuple[Floats, float] | None = None
    _online = False
    _held_weight = 0.0  # of the rows behind the last mini-batch step
    _SAVED: ClassVar = {
        "weights_": rule.array("K", least=0),
        "means_": rule.array("Kp"),
        "components_": rule.array("Kqp"),
        "noise_variance_": rule.array("Kp", least=0),
        "degrees_of_freedom_": rule.array("K", least=0.1, most=np.inf),
        "lower_bounds_": rule.maybe(rule.each(rule.number)),
        "lower_bound_": rule.maybe(rule.number),
        "_form": rule.together(rule.one_of("diagonal", "shared", "isotropic"), rule.flag),
        "_prior": rule.maybe(rule.together(rule.array("p", least=0), rule.amount)),
        "_online": rule.flag,
        "_first_weight": rule.maybe(rule.amount),
        "_held_weight": rule.amount,
    }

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
        weights = finite_array("weights", weights, (None,))
        if abs(weights.sum() - 1) > 1e-6 or weights.min() < 0:
            raise ValueError(
                f"weights must be non-negative and sum to 1; they sum to {weights.sum():g}."
            )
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
        model._set_parameters((weights / weights.sum(), means, components, noise_variance, degrees))
        return model

    @with_callbacks
    def fit(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fits to rows of shape (n, p). A row with weight 3 counts three times."""
        self._check_settings()
        resumes = self.warm_start and self.__sklearn_is_fitted__()
        with self._fitting(X, y, sample_weight) as (draft, monitor):
            draft._fit(X, sample_weight, resumes, monitor)
        return self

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

    def fit_predict(
        self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Labels:
        """Fits, and returns `predict(X)`."""
        return self.fit(X, y, sample_weight).predict(X)

    def predict(self, X: ArrayLike) -> Labels:
        """The most probable component of each row."""
        table = self._read(X)
        labels = np.empty(table.n_rows)
        self._score(table, labels=labels)
        return labels.astype(np.intp)

    def predict_proba(self, X: ArrayLike) -> Floats:
        """The probability of each component for each row, of shape (n, K)."""
        table = self._read(X)
        responsibilities = table.result(len(self.weights_))
        self._score(table, responsibilities=responsibilities)
        return responsibilities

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

    def sample(self, n_samples: int = 1, random_state: Any = None) -> tuple[Floats, Labels]:
        """Rows drawn from the model, and their components. The seed defaults to the model's."""
        generator = self._generator(n_samples, random_state)
        count, p = self.means_.shape
        labels = generator.choice(count, n_samples, p=self.weights_)
        rows = np.empty((n_samples, p))
        for k in np.unique(labels):
            members = np.flatnonzero(labels == k)
            drawn = draw_deviations(
                self.components_[k], self.noise_variance_[k], len(members), generator
            )
            degrees = self.degrees_of_freedom_[k]
            if np.isfinite(degrees):
                drawn /= np.sqrt(generator.chisquare(degrees, (len(members), 1)) / degrees)
            rows[members] = drawn + self.means_[k]
        return rows, labels

    def summary(self) -> Summary:
        """Tables of the components, their means and the fit."""
        self._require_fit()
        return summarise_mixture(self)

    @property
    def _n_features_out(self) -> int:
        return self.components_.shape[0] * self.components_.shape[1]

    def _check_settings(self) -> None:
        check_count("n_components", self.n_components)
        check_count("n_factors", self.n_factors, least=0)
        check_choice("noise", self.noise, ["diagonal", "shared", "isotropic"])
        check_number("noise_prior", self.noise_prior, 0)
        if self.degrees_of_freedom is not None and str(self.degrees_of_freedom) != "fit":
            _check_degrees(self.degrees_of_freedom)
        check_count("n_init", self.n_init)
        check_choice("moves", self.moves, [False, True])
        check_choice("pruning", self.pruning, ["auto", False, True])
        if self.tol != "auto":
            check_number("tol", self.tol, 0)
        check_count("max_iter", self.max_iter)
        check_choice("warm_start", self.warm_start, [False, True])

    def _fit(self, X: Any, sample_weight: Any, resumes: bool, monitor: Monitor | None) -> None:
        rows = self._open_matched(X, sample_weight, reset=not resumes, one_pass=False)
        rows.require_two_rows()
        self._check_size(rows)
        with rows:
            result = core.fit_mixture(*rows.native, self._options(resumes), monitor)
        self._set_parameters(result["parameters"])
        self._record(result)
        self._online, self._first_weight = False, self._n_samples
        self._report(result, rows.names)

    def _step(self, rows: Rows) -> None:
        degrees = np.inf if self.degrees_of_freedom is None else self.degrees_of_freedom
        fixed = degrees != "fit" and (self.degrees_of_freedom_ == degrees).all()
        if self._form != (self.noise, not fixed):
            raise ValueError(
                "partial_fit keeps the model's noise and degrees_of_freedom. Call fit."
            )
        # Forgetting lets the early, worse responsibilities fade.
        seen = self._n_samples
        weight = seen * (self._first_weight / seen) ** _FORGETTING
        forgotten = 1 - weight / self._held_weight if self._online else 0
        options = self._options(resumes=True) | {"memory": (weight, forgotten)}
        with rows:
            result = core.fit_mixture(*rows.native, options, None)
        if result["weight"] > 0:
            self._set_parameters(result["parameters"])
            self._record(result)
            self._online, self._held_weight = True, weight + result["weight"]
            self._n_samples += seen

    def _check_size(self, rows: Rows) -> None:
        count, q, p = self.n_components, self.n_factors, rows.n_features
        if q > p:
            raise ValueError(f"n_factors={q} is more than the {p} feature(s) of X.")
        if isinstance(rows, Table) and count > rows.n_rows:
            raise ValueError(f"n_components={count} is more than the {rows.n_rows} rows of X.")
        require_memory(8.0 * count * p * (q + 2), "A model of this size", "Ask for a smaller one.")

    def _options(self, resumes: bool) -> dict[str, Any]:
        count, q = self.n_components, self.n_factors
        if resumes and self.components_.shape[:2] != (count, q):
            raise ValueError(
                f"warm_start needs the n_components and n_factors of the last fit, as partial_fit "
                f"does: {self.components_.shape[:2]}; got {(count, q)}."
            )
        degrees = np.inf if self.degrees_of_freedom is None else self.degrees_of_freedom
        return {
            "components": count,
            "factors": q,
            "noise": self.noise,
            "noise_prior": self.noise_prior,
            "degrees_of_freedom": None if degrees == "fit" else degrees,
            "starts": self.n_init,
            "moves": self.moves,
            "pruning": None if self.pruning == "auto" else self.pruning,
            "tol": None if self.tol == "auto" else self.tol,
            "max_iter": self.max_iter,
            "seed": seed_from(self.random_state),
            "initial": self._as_mixture() if resumes else None,
            "prior": self._prior if resumes else None,
            "memory": None,
        }

    def _record(self, result: dict[str, Any]) -> None:
        self._record_progress(result)
        self._prior = result["prior"]
        self.lower_bounds_ = result["objectives"]
        self.lower_bound_ = self.lower_bounds_[-1]

    def _report(self, result: dict[str, Any], names: Names) -> None:
        _warnings.report_constant_columns(self.noise_variance_[0], names)
        _warnings.report_dependent_columns(result["dependent_columns"], names)
        if self.noise != "isotropic":
            _warnings.report_identification(self._n_varying(), self.n_factors)
        if unused := np.count_nonzero(self.weights_ == 0):
            _warnings.warn(
                f"The data have no use for {unused} of the {self.n_components} components, whose "
                "weight is zero. Lower n_components.",
                _warnings.IdentificationWarning,
            )
        _warnings.report_stop(result["stop"], self.max_iter)

    def _set_parameters(self, parameters: MixtureParameters) -> None:
        self.weights_, self.means_, self.components_, self.noise_variance_ = parameters[:4]
        self.degrees_of_freedom_ = parameters[4]
        self.n_features_in_ = self.means_.shape[1]
        # The settings may change later; the count of parameters must not.
        self._form = self.noise, self.degrees_of_freedom == "fit"

    def _as_mixture(self) -> MixtureParameters:
        arrays = self.weights_, self.means_, self.components_, self.noise_variance_
        return *arrays, self.degrees_of_freedom_

    def _check_saved(self) -> None:
        super()._check_saved()
        if abs(self.weights_.sum() - 1) > 1e-6:
            raise ValueError("its weights do not sum to 1.")

    def _onnx_outputs(self, graph: Graph, rows: str) -> dict[str, str]:
        return mixture_outputs(graph, rows, self._as_mixture())

    def _score_columns(self, X: Any) -> dict[str, Any]:
        table = self._read(X)
        count, q, _ = self.components_.shape
        labels, values = np.empty(table.n_rows), table.result()
        shares, factors = table.result(count), table.result(q)
        self._score(
            table, labels=labels, log_density=values, responsibilities=shares, factor_means=factors
        )
        return {
            "component": labels.astype(np.intp),
            "probability": shares.max(axis=1),
            **dict(zip(factor_labels(q), factors.T, strict=True)),
            "log_likelihood": values,
        }

    def _plots(self) -> list[str]:
        return ["means", *self._progress_plots()]

    def _feature_variances(self) -> Floats:
        return np.square(self.components_).sum(axis=1) + self.noise_variance_

    def _n_varying(self) -> int:
        return int(np.count_nonzero(self.noise_variance_[0]))

    def _n_parameters(self) -> int:
        count, p = len(self.weights_), self._n_varying()
        q, (noise, fits_degrees) = min(p, self.components_.shape[1]), self._form
        variances = {"diagonal": count * p, "shared": p, "isotropic": count}[noise]
        return count * (1 + p + p * q - q * (q - 1) // 2 + fits_degrees) - 1 + variances

    def _score(self, table: Table, **outputs: Floats) -> None:
        with table:
            core.score_mixture(self._as_mixture(), table.cells, outputs)


def _check_degrees(value: Any) -> None:
    check_number("degrees_of_freedom", value, 0.1, below=1e6)
