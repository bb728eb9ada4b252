"""Factor analysis with priors or penalties on the loadings."""

from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from loadstone._common import messages
from loadstone._common import schema as rule
from loadstone._common.checks import (
    check_choice,
    check_count,
    check_number,
    require_at_most,
    require_room_for_factors,
)
from loadstone._data.moments import Moments
from loadstone._data.reading import require_counts
from loadstone._models.factor.solver import count_factors
from loadstone._models.factor.value import FactorModel, implied_variance, in_order
from loadstone._models.linear_map import check_solver_settings
from loadstone._models.penalty import Penalised
from loadstone._models.scaled_data import Sample, Scaling, solver_options

# The gain that EM forecasts is for at most this many steps.
_HORIZON = 30
# With fewer rows, Bayesian PCA takes noise for components.
_ENOUGH_ROWS = 20


class _Regularised(FactorModel):
    scores = "regression"

    def _sample(self, X: Any, sample_weight: Any, scaling: Scaling) -> tuple[Sample, int | None]:
        """And the number of factors, which is that of `FactorAnalysis` unless it was given."""
        count = int(self.n_components) if isinstance(self.n_components, int | np.integer) else 0
        data = self._open_for_fit(X, sample_weight)
        require_at_most(count, self.n_features_in_, "feature(s) of X")
        require_room_for_factors(count, self.n_features_in_)
        moments, self._beats_independence = None, True
        if not count and scaling == "each":
            count, self._beats_independence, moments = count_factors(data, self.random_state)
        sample = Sample(moments or data, scaling, 4 * (count or 16)).without_constants()
        if not isinstance(data, Moments):
            sample.names = data.names
        require_counts(sample.n)
        if not count and sample.n < _ENOUGH_ROWS:
            count, self._beats_independence = sample.count_factors(self.random_state)
        return sample, count or None

    def _record(self, sample: Sample, result: dict[str, Any], method: str) -> Any:
        """Returns the order that it gave the factors."""
        parameters, noise = result["parameters"], result["parameters"][2]
        variance = implied_variance(parameters) if sample.has_partial_rows else sample.variance
        parameters, order = in_order(parameters, variance)
        self._set_parameters(parameters)
        self._dependent = []
        self._moments, self._method = sample.moments, method
        self._variance = variance
        self._mean_is_known = not sample.moments or sample.moments.mean is not None
        history = [value + result["log_jacobian"] for value in result["log_likelihoods"]]
        self._record_progress(result | {"weight": sample.n, "log_likelihoods": history})
        messages.report_constant_columns(noise, sample.names)
        if sample.scaling == "each":
            self._dependent = sample.dependent_columns()
            messages.report_dependent_columns(self._dependent, sample.names)
        self._set_bound(self._bound, sample.variance, sample.names)
        messages.report_stop(result["stop"], self.max_iter)
        return order


class BayesianFactorAnalysis(_Regularised):
    """Factor analysis by variational Bayes, which switches off the factors that the data lack.

    It scores, imputes and reports as `FactorAnalysis` does, by the loadings' posterior means. To
    rotate those, use `ls.rotate`.

    Parameters
    ----------
    n_components : int or None, default None
        The most factors that it may keep. With diagonal noise, None is the number that
        `FactorAnalysis` takes.
    prior : {"ard", "spike_and_slab"}, default "ard"
        Each factor's loadings are Gaussian with a variance of their own, or are that for a share of
        the features and zero for the rest.
    noise : {"diagonal", "isotropic"}, default "diagonal"
        "isotropic" is Bayesian PCA, which depends on the columns' units.
    tol : float, default 1e-5
        The fit stops when the bound per row is forecast to rise by less than this.
    max_iter : int, default 2000
    random_state : int, RandomState, Generator or None, default 0

    Attributes
    ----------
    n_components_ : int
        The factors that are kept.
    inclusion_ : array of shape (p, q)
        The probability that each loading is not zero. Only with a spike.
    lower_bounds_ : list of float
        The bound on the log evidence per row, after each iteration.
    lower_bound_ : float

    Examples
    --------
    >>> import loadstone as ls
    >>> truth = [[1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1]]
    >>> X = ls.FactorAnalysis.from_parameters(truth, [1] * 6).sample(900)
    >>> model = ls.BayesianFactorAnalysis(prior="spike_and_slab").fit(X)
    >>> (model.inclusion_ > 0.5).sum(axis=0)
    array([3, 3])
    """

    _SAVED: ClassVar = {
        "inclusion_": rule.maybe(rule.array("pq", 0, 1)),
        "lower_bounds_": rule.each(rule.number),
        "_is_isotropic": rule.flag,
    }

    def __init__(
        self,
        n_components: int | None = None,
        *,
        prior: Literal["ard", "spike_and_slab"] = "ard",
        noise: Literal["diagonal", "isotropic"] = "diagonal",
        tol: float = 1e-5,
        max_iter: int = 2000,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.prior = prior
        self.noise = noise
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: ArrayLike | Moments, y: Any = None, sample_weight: Any = None) -> Self:
        """Fits to rows, or to `Moments`. Whole-number weights count rows."""
        check_count("n_components", self.n_components, also=[None])
        check_choice("prior", self.prior, ["ard", "spike_and_slab"])
        check_choice("noise", self.noise, ["diagonal", "isotropic"])
        check_solver_settings(self)
        spike, isotropic = self.prior != "ard", self.noise == "isotropic"
        with self._drafting() as draft:
            sample, most = draft._sample(X, sample_weight, "common" if isotropic else "each")
            options = solver_options(self, _HORIZON)
            result = sample.native.fit_bayes(most, spike, isotropic, options)
            draft._is_isotropic = isotropic
            draft._beats_independence &= result["has_factors"]
            draft._bound = 0.0 if isotropic else 1e-6
            order = draft._record(sample, result, "bayes")
            draft.lower_bounds_ = [bound + result["log_jacobian"] for bound in result["bounds"]]
            draft.__dict__.pop("inclusion_", None)
            if spike:
                draft.inclusion_ = result["inclusion"][:, order]
            if not draft._beats_independence:
                messages.report_no_factors()
        return self

    @property
    def lower_bound_(self) -> float:
        return self.lower_bounds_[-1]

    def _n_parameters(self) -> int:
        p, count = self._n_varying(), super()._n_parameters()
        if hasattr(self, "inclusion_"):
            count = 2 * p + int(np.count_nonzero(self.inclusion_ > 0.5))
        return count - (p - 1) * self._is_isotropic


class SparseFactorAnalysis(Penalised, _Regularised):
    """Factor analysis with uncorrelated factors, and a penalty that makes many loadings zero.

    It raises the log-likelihood per row, less alpha (r |l| + (1 - r) l^2 / 2) for each standardised
    loading l. It scores, imputes and reports as `FactorAnalysis` does.

    Parameters
    ----------
    n_components : int or "auto", default "auto"
        "auto" is the number that `FactorAnalysis` takes.
    alpha : float, optional
        By default, the set of loadings along a path that has the lowest BIC is fitted with no
        penalty, so that nothing is shrunk.
    l1_ratio : float, default 1
        r: 1 is the lasso, and less is an elastic net.
    min_uniqueness : float, default 0.005
    tol : float, default 1e-7
        The fit stops when its objective is forecast to rise by less than this.
    max_iter : int, default 5000
    random_state : int, RandomState, Generator or None, default 0

    Attributes
    ----------
    alpha_ : float
        The penalty at which the set was found. A fit that is given it starts afresh, and shrinks.
    path_ : data frame
        Each alpha that was tried, its number of loadings, and their BIC less the lowest.

    Examples
    --------
    >>> import loadstone as ls
    >>> truth = [[1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1]]
    >>> X = ls.FactorAnalysis.from_parameters(truth, [1] * 6).sample(900)
    >>> (ls.SparseFactorAnalysis().fit(X).loadings_ != 0).sum(axis=0)
    array([3, 3])
    """

    def __init__(
        self,
        n_components: int | Literal["auto"] = "auto",
        *,
        alpha: float | None = None,
        l1_ratio: float = 1.0,
        min_uniqueness: float = 0.005,
        tol: float = 1e-7,
        max_iter: int = 5000,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.min_uniqueness = min_uniqueness
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: ArrayLike | Moments, y: Any = None, sample_weight: Any = None) -> Self:
        """Fits to rows, or to `Moments`. Whole-number weights count rows."""
        check_count("n_components", self.n_components, also=["auto"])
        check_number("min_uniqueness", self.min_uniqueness, 1e-8, below=1)
        self._check_penalty()
        with self._drafting() as draft:
            sample, count = draft._sample(X, sample_weight, "each")
            options = solver_options(self, _HORIZON)
            result = sample.native.fit_lasso(
                count, self.alpha, self.l1_ratio, self.min_uniqueness, options
            )
            draft._bound = self.min_uniqueness
            draft._record_path(result)
            draft._record(sample, result, "lasso")
            draft._report_if_empty(draft.components_)
            if draft.components_.any() and not draft._beats_independence:
                messages.report_no_factors()
            p = draft._n_varying()
            if (free := np.count_nonzero(draft.components_)) > p * (p - 1) // 2:
                messages.warn(
                    f"The model is not identified: it has {free} loadings, for "
                    f"{p * (p - 1) // 2} correlations.",
                    messages.IdentificationWarning,
                )
        return self

    def _n_parameters(self) -> int:
        return 2 * self._n_varying() + int(np.count_nonzero(self.components_))

    def _plots(self) -> list[str]:
        return [*super()._plots(), *self._path_plots()]
