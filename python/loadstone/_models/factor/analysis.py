"""Fitting a factor analysis."""

import copy
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.callback import with_callbacks

from loadstone._common import messages
from loadstone._common.checks import (
    Floats,
    check_choice,
    check_count,
    check_flag,
    check_number,
    finite_array,
    require_at_most,
    require_memory,
    require_positive_noise,
    require_room_for_factors,
    seed_from,
)
from loadstone._common.schema import amount
from loadstone._data.labels import by_label, feature_names, first_names, labels_of
from loadstone._data.moments import MOST_FEATURES, Moments, checked_correlation
from loadstone._data.opening import Rows, weighted_after
from loadstone._data.reading import require_counts
from loadstone._data.table import Names, Table, columns_like
from loadstone._data.weights import WeightSums
from loadstone._estimator.latent_model import Iterated, Monitor
from loadstone._exploratory.bootstrap import Bootstrap, resample
from loadstone._exploratory.polychoric import PolychoricMoments, estimate_polychoric
from loadstone._exploratory.rotation import Rotation, as_rotation
from loadstone._models.factor.identification import report_unlinked_columns
from loadstone._models.factor.scores import KINDS
from loadstone._models.factor.solver import solve_factors
from loadstone._models.factor.value import FactorModel

_MOST_DECOMPOSED_FEATURES = 500


class FactorAnalysis(FactorModel, Iterated):
    """Factor analysis: x = mean + L f + e, with independent noise e.

    Results do not depend on the columns' units or offsets, so the data need no scaling.

    Parameters
    ----------
    n_components : int, "auto" or None, default "auto"
        The number of factors, q. "auto" takes those that stand out from noise; None takes p.
    method : {"ml", "minres", "principal_axis", "mdfa"}, default "ml"
        Maximum likelihood, least squares (to which iterated principal axes converge too), or matrix
        decomposition.
    rotation : str or Rotation, optional
        For instance "varimax", "oblimin" or "geomin".
    scores : {"regression", "bartlett", "anderson_rubin", "ten_berge"}, default "regression"
        What `transform` returns.
    solver : {"auto", "em"}, default "auto"
        "auto" is accelerated EM with a Newton finish and restarts. "em" is plain EM.
    min_uniqueness : float, default 1e-6
        The lowest noise variance, as a share of the feature's variance. R uses 0.005.
    n_init : int or "auto", default "auto"
        The number of starts. "auto" tries more where the first shows signs of a local maximum.
    tol : float, default 1e-8
        The fit stops when the log-likelihood per row can rise by less than this. Other methods stop
        when no standardised parameter moves by more.
    max_iter : int, default 1000
        The most iterations for each start.
    noise_variance_init : array or Series of shape (p,), optional
        The first start, on the data's scale. A Series is matched to the features by label.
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
        L for standardised features: the pattern.
    structure_ : array of shape (p, q)
        The correlations of features with factors.
    factor_correlation_, rotation_matrix_ : arrays of shape (q, q)
        Phi, and the matrix that takes the unrotated loadings to `loadings_`.
    variance_explained_, factor_determinacy_ : arrays of shape (q,)
        Each factor's part of the communalities, and its correlation with its regression score.
    fit_indices_ : dict
        As `fit_indices(X)`, if the fit formed the moments.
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

    _evidence = 0.0  # the number of complete rows that the fitted ones are worth
    _SAVED: ClassVar = {"_evidence": amount}

    def __init__(
        self,
        n_components: int | Literal["auto"] | None = "auto",
        *,
        method: Literal["ml", "minres", "principal_axis", "mdfa"] = "ml",
        rotation: str | Rotation | None = None,
        scores: Literal["regression", "bartlett", "anderson_rubin", "ten_berge"] = "regression",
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
        self.method = method
        self.rotation = rotation
        self.scores = scores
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
        cls,
        components: ArrayLike,
        noise_variance: ArrayLike,
        mean: ArrayLike | None = None,
        factor_correlation: ArrayLike | None = None,
    ) -> Self:
        """A fitted model with these components (q, p), noise variances (p,), means and Phi.

        Data frames and Series are matched by label, and the first that has labels names the
        features.
        """
        factors, columns = labels_of(components), labels_of(components, axis=1)
        names = first_names(columns, labels_of(noise_variance), labels_of(mean))
        components = by_label("components", components, names, axis=1)
        noise_variance = by_label("noise_variance", noise_variance, names)
        mean = by_label("mean", mean, names)
        if rows := labels_of(factor_correlation):
            factors = first_names(factors) or rows
            ordered = by_label("factor_correlation", factor_correlation, factors, axis=1)
            factor_correlation = by_label("factor_correlation", ordered, factors, given=rows)
        components = finite_array("components", components, (None, None))
        q, p = components.shape
        noise_variance = finite_array("noise_variance", noise_variance, (p,))
        check_count("The number of factors", q)
        require_positive_noise(noise_variance, components)
        mean = np.zeros(p) if mean is None else finite_array("mean", mean, (p,))
        model = cls(q)
        model._match_features(columns_like(names, p), reset=True)
        if factor_correlation is None:
            model._set_parameters((mean, components, noise_variance))
        else:
            phi, root = checked_correlation("factor_correlation", factor_correlation, q)
            model._set_parameters((mean, root.T @ components, noise_variance))
            model._set_rotation(np.linalg.inv(root), phi)
        return model

    @with_callbacks
    def fit(
        self, X: ArrayLike | Moments, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fits to rows of shape (n, p), or to `Moments`. Whole-number weights count rows.

        Any other weights are sampling weights, of which only the ratios matter.
        """
        self._check_settings()
        with self._fitting(X, y, sample_weight) as (draft, monitor):
            data = draft._open_for_fit(X, sample_weight, reset=not self._resumes())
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
            data = (draft._open_for_fit if first else draft._open_data)(X, sample_weight, first)
            if (
                not isinstance(data, Moments)
                and (first or self._moments)
                and draft.n_features_in_ <= MOST_FEATURES
            ):
                data = Moments._if_complete(data) or data
            if not first and not isinstance(data, Moments) and self.method != "ml":
                raise ValueError('Chunks with holes, or without held moments, need method="ml".')
            if not first and isinstance(self._moments, PolychoricMoments):
                raise ValueError("Rows cannot be added to polychoric correlations.")
            if first:
                draft._fit(data, self.n_components, monitor)
            elif not isinstance(data, Moments):
                draft._fit(data, self.n_components_, monitor, online=True)
            elif self._moments:
                draft._fit(self._moments + data, self.n_components_, monitor)
            else:
                raise ValueError("This model holds no moments to add Moments to. Pass the rows.")
        return self

    def rotate(self, rotation: str | Rotation | None) -> Self:
        """A new fitted estimator with this rotation in place of any other. None undoes it."""
        self._require_fit()
        rotated = copy.deepcopy(self, {id(self._moments): self._moments})
        rotated._set_parameters(rotated._parameters())
        rotated._variance, rotated.rotation = self._variance, rotation
        if rotation is not None:
            rotated._rotate(rotation)
        return rotated

    def bootstrap(
        self,
        X: ArrayLike,
        n_resamples: int = 1000,
        confidence: float = 0.95,
        sample_weight: ArrayLike | None = None,
        random_state: Any = None,
    ) -> Bootstrap:
        """Intervals for the loadings and Phi, from resamples of the rows that were fitted.

        Each resample is fitted and rotated from the estimate, and its factors are matched with the
        estimate's in order and sign. The seed defaults to the model's.
        """
        check_count("n_resamples", n_resamples, least=2)
        check_number("confidence", confidence, 0.01, below=1)
        table = self._read_as_given(X, sample_weight)
        if self._method is None:
            raise ValueError("This model was not fitted, so it has no sampling error.")
        require_counts(table.total_weight())
        self._warn_unless_fitted_to(self._total_log_likelihood(table)[1])
        require_memory(
            2 * n_resamples * self.components_.size, "The bootstrap", "Lower n_resamples."
        )
        options = self._options(self.n_components_)
        options |= {
            "method": self._method,
            "starts": 1,
            "tol": max(self.tol, 1e-7),
            "noise_variance": self.noise_variance_,
            "components": self._parameters()[1],
            "mean": self.mean_,
        }

        cells = table.cells
        if isinstance(self._moments, PolychoricMoments):
            cells = self._moments._ranked(cells, table.names)

        def refit(counts: Floats) -> tuple[Floats, bool]:
            data: Table | Moments = Table(cells, table.names, counts)
            if isinstance(self._moments, PolychoricMoments):
                items = [j for j, cuts in enumerate(self._moments.thresholds) if cuts is not None]
                data = estimate_polychoric(
                    Table(cells.repeat(counts.astype(int), axis=0), table.names), items
                )
            result = solve_factors(data, options)[0]
            _, components, noise = result["parameters"]
            deviations = np.sqrt(np.where(noise > 0, result["variance"], 1))
            return (components / deviations).T, result["stop"] == "converged"

        generator = self._seeded(random_state)
        estimates = self.loadings_, self.factor_correlation_
        return resample(
            refit,
            table,
            estimates,
            self._rotation,
            feature_names(self),
            n_resamples,
            confidence,
            generator,
        )

    def _check_settings(self) -> None:
        check_count("n_components", self.n_components, also=["auto", None])
        check_choice("method", self.method, ["ml", "minres", "principal_axis", "mdfa"])
        if self.rotation is not None:
            as_rotation(self.rotation)
        check_choice("scores", self.scores, KINDS)
        if self.solver == "em" and self.method != "ml":
            raise ValueError('solver="em" is for method="ml".')
        check_choice("solver", self.solver, ["auto", "em"])
        check_number("min_uniqueness", self.min_uniqueness, 1e-8, below=1)
        check_count("n_init", self.n_init, also=["auto"])
        check_number("tol", self.tol, 0)
        check_count("max_iter", self.max_iter)
        check_flag("warm_start", self.warm_start)

    def _options(self, n_components: int | str | None) -> dict[str, Any]:
        p = self.n_features_in_
        factors = p if n_components is None else n_components
        if not isinstance(factors, str):
            require_at_most(factors, p, "feature(s) of X")
            require_room_for_factors(factors, p)
        if self.method == "mdfa" and p > _MOST_DECOMPOSED_FEATURES:
            raise ValueError(
                f'method="mdfa" takes at most {_MOST_DECOMPOSED_FEATURES} features, since each '
                f'of its steps costs p cubed; X has {p:,}. Use "ml" or "minres".'
            )
        noise_variance = components = None
        if self._resumes():
            noise_variance = self.noise_variance_
            components = self._parameters()[1] if factors == self.n_components_ else None
        elif self.noise_variance_init is not None:
            start = by_label("noise_variance_init", self.noise_variance_init, feature_names(self))
            noise_variance = finite_array("noise_variance_init", start, (p,))
            if noise_variance.min() <= 0:
                raise ValueError("noise_variance_init must be positive.")
        return {
            "factors": None if factors == "auto" else factors,
            "method": self.method,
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
        data: Rows | Moments,
        n_components: int | str | None,
        monitor: Monitor | None,
        online: bool = False,
    ) -> None:
        names = data.feature_names if isinstance(data, Moments) else data.names
        options = self._options(n_components)
        if online:
            if not self._mean_is_known:
                raise ValueError("Rows cannot be added to Moments that have no mean.")
            earlier = self._weight_sums or WeightSums.of_ones(self._n_samples)
            data, self._weight_sums = weighted_after(data, earlier)  # type: ignore[arg-type]
            self._evidence *= self._weight_sums.scale / earlier.scale
            options |= {"past": self._parameters(), "past_weight": self._evidence}
        result, self._moments = solve_factors(data, options, monitor)
        if not online:
            self._weight_sums = data.weight_sums
        if n_components == "auto":
            require_counts(result["weight"], "set n_components")
        self._mean_is_known = self._moments is None or self._moments.mean is not None
        self._method = self.method
        self._online, self._dependent = online, result["dependent_columns"]
        self._beats_independence = result["beats_independence"]
        self._set_parameters(result["parameters"])
        self._variance = result["variance"]
        self._record_progress(result)
        self._count_evidence(result, self._evidence if online else 0.0)
        self._report(result, names, chosen=n_components == "auto")
        if result["observed_share"] < 1 and not online:
            report_unlinked_columns(data, self.noise_variance_ > 0, self.n_components_)
        if self.rotation is not None:
            self._rotate(self.rotation)

    def _count_evidence(self, result: dict[str, Any], earlier: float) -> None:
        # What a row says of a loading falls with its observed share, and again, more slowly, as its
        # factors become uncertain. Too low a count is safe: it only forgets old rows a bit early.
        rows = result["weight"] - earlier
        observed = result["observed_share"] * result["weight"] - earlier
        self._evidence = earlier + (
            rows * (observed / rows) ** 1.5 if min(rows, observed) > 0 else 0
        )

    def _report(self, result: dict[str, Any], names: Names, chosen: bool) -> None:
        messages.report_constant_columns(self.noise_variance_, names)
        messages.report_scarce_columns(result["scarce_columns"], names)
        messages.report_dependent_columns(result["dependent_columns"], names)
        messages.report_identification(self._n_varying(), self.n_components_)
        if chosen and not result["beats_independence"]:
            messages.report_no_factors()
        observed = result.get("observed_variance", result["variance"])
        self._set_bound(self.min_uniqueness, np.where(self.noise_variance_ > 0, observed, 0), names)
        remedy = (
            'Use solver="auto", or raise max_iter.' if self.solver == "em" else "Raise max_iter."
        )
        messages.report_stop(result["stop"], self.max_iter, remedy)
