"""Maximum-likelihood factor analysis."""

from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.callback import with_callbacks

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
from loadstone._imputation import MixtureParameters, as_gaussian, draw_deviations
from loadstone._input import Names, Table, read_table, require_counts, require_two_rows
from loadstone._moments import MOST_FEATURES, Moments
from loadstone._native import core

Parameters = tuple[Floats, Floats, Floats]  # mean, components, noise variance


class FactorAnalysis(LatentModel):
    """Maximum-likelihood factor analysis: x = mean + L f + e, with independent noise e.

    Results do not depend on the columns' units or offsets, so the data need no scaling.

    Parameters
    ----------
    n_components : int, "auto" or None, default "auto"
        The number of factors, q. "auto" takes the number with the lowest BIC; None takes p.
    solver : {"auto", "em"}, default "auto"
        "auto" is accelerated EM with a Newton finish and restarts. "em" is plain EM.
    min_uniqueness : float, default 1e-6
        The lowest noise variance, as a share of the feature's variance. R uses 0.005.
    n_init : int or "auto", default "auto"
        The number of starts. "auto" tries more where the first shows signs of a local maximum.
    tol : float, default 1e-8
        The fit stops when the log-likelihood per row can rise by less than this.
    max_iter : int, default 1000
        The most iterations for each start.
    noise_variance_init : array of shape (p,), optional
        The first start, on the data's scale.
    warm_start : bool, default False
        Whether the last fit, if there is one, is the first start.
    random_state : int, RandomState, Generator or None, default 0
        The seed of the restarts and of `sample`.

    Attributes
    ----------
    components_ : array of shape (q, p)
        L transposed, on the data's scale.
    noise_variance_, mean_ : arrays of shape (p,)
        On the data's scale. A constant column has zero noise variance.
    loadings_ : array of shape (p, q)
        L for standardised features.
    communalities_, uniquenesses_ : arrays of shape (p,)
        The shares of each feature's variance that the factors do and do not explain.
    n_components_ : int
    loglike_ : list of float
        The total log-likelihood after each iteration of the best start.
    n_iter_ : int
    converged_ : bool
        Whether the best start met the conditions for a maximum.
    n_features_in_ : int
    feature_names_in_ : array of shape (p,)
        Only if X had column names.

    Examples
    --------
    >>> import loadstone as ls
    >>> from sklearn.datasets import load_wine
    >>> X = load_wine().data
    >>> model = ls.FactorAnalysis(2).fit(X)
    >>> model.transform(X).shape
    (178, 2)
    """

    _moments: Moments | None = None
    _mean_is_known = True
    _evidence = 0.0  # the number of complete rows that the fitted ones are worth

    def __init__(
        self,
        n_components: int | Literal["auto"] | None = "auto",
        *,
        solver: Literal["auto", "em"] = "auto",
        min_uniqueness: float = 1e-6,
        n_init: int | Literal["auto"] = "auto",
        tol: float = 1e-8,
        max_iter: int = 1000,
        noise_variance_init: ArrayLike | None = None,
        warm_start: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.solver = solver
        self.min_uniqueness = min_uniqueness
        self.n_init = n_init
        self.tol = tol
        self.max_iter = max_iter
        self.noise_variance_init = noise_variance_init
        self.warm_start = warm_start
        self.random_state = random_state

    @classmethod
    def from_parameters(
        cls, components: ArrayLike, noise_variance: ArrayLike, mean: ArrayLike | None = None
    ) -> Self:
        """A fitted model with these components (q, p), noise variances (p,) and means (p,)."""
        components = finite_array("components", components, (None, None))
        q, p = components.shape
        noise_variance = finite_array("noise_variance", noise_variance, (p,))
        check_count("The number of factors", q)
        require_positive_noise(noise_variance, components)
        mean = np.zeros(p) if mean is None else finite_array("mean", mean, (p,))
        model = cls(q)
        model._set_parameters((mean, components, noise_variance))
        return model

    @with_callbacks
    def fit(
        self, X: ArrayLike | Moments, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fits to rows of shape (n, p), or to `Moments`. A row with weight 3 counts three times."""
        self._check_settings()
        with self._fitting(X, y, sample_weight) as (draft, monitor):
            data = draft._read_for_fit(X, sample_weight, reset=True)
            draft._fit(data, self.n_components, monitor)
        return self

    @with_callbacks
    def partial_fit(
        self, X: ArrayLike | Moments, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Adds rows to those fitted so far. The first call fixes the number of factors.

        For complete rows of at most 8,192 features it keeps their moments, and gives what `fit`
        would on them all. Otherwise the present model stands in for the earlier rows.
        """
        self._check_settings()
        first = not self.__sklearn_is_fitted__()
        if not first and not self._evidence:
            raise ValueError(
                "This model was not fitted to rows, so partial_fit has none to add to."
            )
        if not first and self.n_components not in ("auto", None, self.n_components_):
            raise ValueError(
                f"partial_fit keeps the {self.n_components_} factors of its first call, but "
                f"n_components is now {self.n_components}. Call fit to start again."
            )
        with self._fitting(X, y, sample_weight) as (draft, monitor):
            data = draft._read_for_fit(X, sample_weight, reset=first)
            if (
                isinstance(data, Table)
                and (first or self._moments)
                and draft.n_features_in_ <= MOST_FEATURES
            ):
                data = Moments._if_complete(data) or data
            if first:
                draft._fit(data, self.n_components, monitor)
            elif isinstance(data, Table):
                draft._fit(data, self.n_components_, monitor, online=True)
            elif self._moments:
                draft._fit(self._moments + data, self.n_components_, monitor)
            else:
                raise ValueError("This model holds no moments to add Moments to. Pass the rows.")
        return self

    def transform(self, X: ArrayLike) -> Floats:
        """The expected factors of each row, of shape (n, q)."""
        return self._factor_means(self._read(X))

    def inverse_transform(self, X: ArrayLike) -> Floats:
        """The expected row for each row of factors, of shape (n, p)."""
        self._require_fit()
        factors = read_table(X)
        if factors.cells.shape[1] != self.n_components_:
            raise ValueError(
                f"X has {factors.cells.shape[1]} columns, for {self.n_components_} factors."
            )
        if not np.isfinite(factors.cells).all():
            raise ValueError("X contains NaN or infinity, which no factor can be.")
        rows = factors.result(self.n_features_in_)
        np.matmul(factors.cells, self.components_.astype(rows.dtype), out=rows)
        rows += self.mean_
        return rows

    def posterior(self, X: ArrayLike) -> tuple[Floats, Floats]:
        """The means (n, q) and covariances (n, q, q) of the factors, given each row.

        Complete rows share one covariance. If all are complete, the second array is a read-only
        view of it.
        """
        table = self._read(X)
        if table.has_holes():
            q = self.n_components_
            means, covariances = table.result(q), table.result(q, q)
            self._score(table, factor_means=means, factor_covariances=covariances)
            return means, covariances
        means = self._factor_means(table)
        covariance = core.factor_covariance(self._parameters()).astype(means.dtype)
        return means, np.broadcast_to(covariance, (len(means), *covariance.shape))

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Floats:
        """Rows drawn from the model, of shape (n_samples, p). The seed defaults to the model's."""
        generator = self._generator(n_samples, random_state)
        return self.mean_ + draw_deviations(
            self.components_, self.noise_variance_, n_samples, generator
        )

    def get_covariance(self) -> Floats:
        """The model's covariance, L L' + diag(noise variance), of shape (p, p)."""
        self._require_square_matrix()
        covariance = self.components_.T @ self.components_
        covariance.flat[:: len(covariance) + 1] += self.noise_variance_
        return covariance

    def get_precision(self) -> Floats:
        """The inverse of the covariance, with zeros for constant columns."""
        self._require_square_matrix()
        noise = self.noise_variance_
        precisions = np.divide(1, noise, out=np.zeros_like(noise), where=noise > 0)
        root = np.linalg.cholesky(core.factor_covariance(self._parameters()))
        half = root.T @ (self.components_ * precisions)
        precision = half.T @ half
        precision *= -1
        precision.flat[:: len(precision) + 1] += precisions
        return precision

    @property
    def loadings_(self) -> Floats:
        self._require_fit()
        return (self.components_ / np.sqrt(self._feature_variance())).T

    @property
    def communalities_(self) -> Floats:
        return np.square(self.loadings_).sum(axis=1)

    @property
    def uniquenesses_(self) -> Floats:
        self._require_fit()
        return np.where(
            self.noise_variance_ > 0, self.noise_variance_ / self._feature_variance(), 1
        )

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def _check_settings(self) -> None:
        check_count("n_components", self.n_components, also=["auto", None])
        check_choice("solver", self.solver, ["auto", "em"])
        check_number("min_uniqueness", self.min_uniqueness, 1e-8, below=1)
        check_count("n_init", self.n_init, also=["auto"])
        check_number("tol", self.tol, 0)
        check_count("max_iter", self.max_iter)
        check_choice("warm_start", self.warm_start, [False, True])

    def _read_for_fit(self, X: Any, sample_weight: Any, reset: bool) -> Table | Moments:
        continues = not reset or (self.warm_start and self.__sklearn_is_fitted__())
        if isinstance(X, Moments):
            if sample_weight is not None:
                raise ValueError(
                    "Moments have no rows to weight. Weight them in Moments.from_data."
                )
            self._match_features(X._as_columns(), reset=not continues)
            return X
        table = self._read_rows_to_fit(X, sample_weight, reset=not continues)
        if reset:
            require_two_rows(table)
        return table

    def _options(self, n_components: int | str | None, n: float) -> dict[str, Any]:
        p = self.n_features_in_
        factors = p if n_components is None else n_components
        if isinstance(factors, str):
            require_counts(n, "set n_components")
        elif factors > p:
            raise ValueError(f"n_components={factors} is more than the {p} feature(s) of X.")
        else:
            require_memory(12.0 * p * factors, f"A fit of {factors:,} factors", "Ask for fewer.")
        noise_variance = components = None
        if self.warm_start and self.__sklearn_is_fitted__():
            noise_variance = self.noise_variance_
            components = self.components_ if factors == self.n_components_ else None
        elif self.noise_variance_init is not None:
            noise_variance = finite_array("noise_variance_init", self.noise_variance_init, (p,))
            if noise_variance.min() <= 0:
                raise ValueError("noise_variance_init must be positive.")
        return {
            "factors": None if factors == "auto" else factors,
            "solver": self.solver,
            "min_uniqueness": self.min_uniqueness,
            "starts": None if self.n_init == "auto" else self.n_init,
            "tol": self.tol,
            "max_iter": self.max_iter,
            "seed": seed_from(self.random_state),
            "noise_variance": noise_variance,
            "components": components,
            "mean": None if components is None else self.mean_,
        }

    def _fit(
        self,
        data: Table | Moments,
        n_components: int | str | None,
        monitor: Monitor | None,
        online: bool = False,
    ) -> None:
        if isinstance(data, Moments):
            names, options = data.feature_names, self._options(n_components, data.n_samples)
            result = core.fit_factors_to_moments(data._native(), options, monitor)
            self._moments, self._mean_is_known = data, data.mean is not None
        else:
            names, options = data.names, self._options(n_components, data.total_weight())
            if online:
                if not self._mean_is_known:
                    raise ValueError("Rows cannot be added to Moments that have no mean.")
                options |= {"past": self._parameters(), "past_weight": self._evidence}
            with data:
                result = core.fit_factors_to_rows(data.cells, data.weights, options, monitor)
            self._moments = result["moments"] and Moments._from_native(result["moments"], names)
            self._mean_is_known = True
        self._set_parameters(result["parameters"])
        self._variance = result["variance"]
        self._record_progress(result)
        self._count_evidence(result, self._evidence if online else 0.0)
        self._report(result, names, chosen=n_components == "auto")

    def _count_evidence(self, result: dict[str, Any], earlier: float) -> None:
        # What a row says of a loading falls with its observed share, and again, more slowly, as its
        # factors become uncertain. Too low a count is safe: it only forgets old rows a bit early.
        rows = result["weight"] - earlier
        observed = result["observed_share"] * result["weight"] - earlier
        self._evidence = earlier + (
            rows * (observed / rows) ** 1.5 if min(rows, observed) > 0 else 0
        )

    def _report(self, result: dict[str, Any], names: Names, chosen: bool) -> None:
        _warnings.report_constant_columns(self.noise_variance_, names)
        _warnings.report_dependent_columns(result["dependent_columns"], names)
        _warnings.report_identification(self._n_varying(), self.n_components_)
        if chosen and not result["beats_independence"]:
            _warnings.warn(
                "The data support no factors: BIC prefers independent features. One factor was "
                "fitted all the same; do not interpret it.",
                _warnings.IdentificationWarning,
            )
        _warnings.report_heywood_cases(self.uniquenesses_, self.min_uniqueness, names)
        remedy = (
            'Use solver="auto", or raise max_iter.' if self.solver == "em" else "Raise max_iter."
        )
        _warnings.report_stop(result["stop"], self.max_iter, remedy)

    def _set_parameters(self, parameters: Parameters) -> None:
        self.mean_, self.components_, self.noise_variance_ = parameters
        self.n_components_, self.n_features_in_ = self.components_.shape
        self._variance = None

    def _parameters(self) -> Parameters:
        return self.mean_, self.components_, self.noise_variance_

    def _as_mixture(self) -> MixtureParameters:
        self._warn_if_mean_unknown()
        return as_gaussian(*self._parameters())

    def _feature_variance(self) -> Floats:
        """The data's, or else the model's. A constant gets 1, to divide by."""
        variance = self._variance
        if variance is None:
            variance = np.square(self.components_).sum(axis=0) + self.noise_variance_
        return np.where(self.noise_variance_ > 0, variance, 1)

    def _n_varying(self) -> int:
        return int(np.count_nonzero(self.noise_variance_))

    def _n_parameters(self) -> int:
        p = self._n_varying()
        q = min(p, self.n_components_)
        return p * (q + 2) - q * (q - 1) // 2

    def _warn_if_mean_unknown(self) -> None:
        if not self._mean_is_known:
            _warnings.warn(
                "This model was fitted to Moments without a mean, so X is taken to be centred, and "
                "on the scale of that matrix. Pass mean= to Moments to silence this warning.",
                _warnings.DataWarning,
            )

    def _score(self, table: Table, **outputs: Floats) -> None:
        self._warn_if_mean_unknown()
        with table:
            core.score_factors(self._parameters(), table.cells, outputs)

    def _factor_means(self, table: Table) -> Floats:
        means = table.result(self.n_components_)
        self._score(table, factor_means=means)
        return means

    def _require_square_matrix(self) -> None:
        self._require_fit()
        p = self.n_features_in_
        require_memory(
            p * p, f"A {p:,} x {p:,} matrix", "Work with components_ and noise_variance_ instead."
        )
