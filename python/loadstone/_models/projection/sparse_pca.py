"""Sparse principal components."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Literal

import numpy as np

from loadstone._common import messages
from loadstone._common.checks import require_at_most
from loadstone._common.messages import name_columns
from loadstone._data.moments import Moments, moments_through_holes
from loadstone._data.reading import require_counts
from loadstone._data.stream import Rows
from loadstone._estimator.base import Attribute, Estimator, Learnt
from loadstone._estimator.capabilities import Inverts, Scores
from loadstone._estimator.progress import Monitor
from loadstone._estimator.record import Record
from loadstone._estimator.settings import bounded
from loadstone._exploratory.rotation import by_size
from loadstone._models.linear_map import correlations
from loadstone._models.penalty import PenaltyPath, report_if_empty
from loadstone._models.projection.axes import is_graded, principal_axes, signs_of_largest
from loadstone._models.projection.value import LEAST_NOISE, SparseComponents
from loadstone._models.scaled_data import ScaledData, solver_options
from loadstone._native import core


@dataclass(eq=False, repr=False)
class SparsePCA(Scores, Inverts, Estimator):
    """Components that use few features each.

    As in scikit-learn, it lowers |X - U V|^2 / 2 + alpha |V|_1 over scores U with columns of at
    most unit length. It needs only the covariance for that, so it is fitted to rows or to
    `Moments`. Of rows with holes it takes the likeliest moments.

    Parameters
    ----------
    n_components : int, "auto" or None, default "auto"
        "auto" is the number of factors that `FactorAnalysis` takes. None is as many as there are
        features, or rows if those are fewer.
    alpha : float, optional
        By default, the one along a path whose set of loadings has the lowest BIC.
    l1_ratio : float, default 1
        Less than 1 is an elastic net, whose squares are in units of the columns' mean variance.
    ridge_alpha : float, default 0.01
        The ridge of the regression on the components that `transform` is.
    tol : float, default 1e-8
        The fit stops when the objective falls by less than this share in a step.
    max_iter : int, default 5000
    random_state : int, RandomState, Generator or None, default 0
    verbose : bool, default False

    Attributes
    ----------
    components_, mean_, error_, n_components_, n_iter_, n_features_in_, feature_names_in_
        As in scikit-learn: components have unit length, and `error_` is the objective at each step.
    loadings_ : array of shape (p, q)
        V, for standardised features and scores.
    alpha_, path_
        As for `SparseFactorAnalysis`.
    converged_ : bool

    Examples
    --------
    >>> import loadstone as ls
    >>> truth = [[3, 3, 3, 0, 0, 0], [0, 0, 0, 2, 2, 2]]
    >>> X = ls.FactorAnalysis.from_parameters(truth, [1] * 6).sample(900)
    >>> ls.SparsePCA(2).fit(X).components_.round(1)
    array([[0.6, 0.6, 0.6, 0. , 0. , 0. ],
           [0. , 0. , 0. , 0.6, 0.6, 0.6]])
    """

    n_components: int | Literal["auto"] | None = "auto"
    _: KW_ONLY
    alpha: float | None = None
    l1_ratio: float = bounded(1.0, least=0.01, most=1)
    ridge_alpha: float = 0.01
    tol: float = 1e-8
    max_iter: int = 5000
    random_state: Any = 0

    _holds, _example_cell = SparseComponents, 0.0
    n_components_, loadings_ = Attribute("value.n_scores"), Attribute()
    components_, mean_, error_ = Attribute("value.patterns"), Attribute(), Attribute()
    alpha_, path_ = Attribute("value.path.alpha"), Attribute("value.path.table")

    def _fit(self, data: Rows | Moments, monitor: Monitor) -> Learnt:
        width = 4 * (self.n_components if isinstance(self.n_components, int) else 64)
        scaled = ScaledData(data, "common", width)
        if scaled.has_holes and not isinstance(data, Moments):
            scaled = ScaledData(moments_through_holes(data), "common", 0)
        most_rows, scaled = scaled.n_counted, scaled.without_constants()
        n, p, varying = scaled.n, scaled.p, int(np.count_nonzero(scaled.scale))
        require_counts(n)
        count = self.n_components or min(p, most_rows)
        if isinstance(count, str):
            count = scaled.count_factors(self.random_state)[0]
        require_at_most(count, p, "feature(s) of X")
        unit = float(np.sqrt(n) / scaled.scale.max())
        alpha = None if self.alpha is None else self.alpha / unit
        value_of, most = partial(self._value_from, scaled, count, unit), min(count, varying)
        options, watcher = solver_options(self, 1), monitor.watcher(value_of)
        result = scaled.native.fit_lasso(most, alpha, self.l1_ratio, None, options, watcher)
        if (found := len(result.parameters[1])) < most and is_graded(scaled):
            _refuse_lost_axis(scaled, found, (alpha or 0) * self.l1_ratio, solver_options(self))
        value = value_of(result)
        messages.report_constant_columns(scaled.variance, scaled.names)
        report_if_empty(value.patterns)
        messages.report_stop(result.stop, self.max_iter)
        return value, Record(n, len(result.log_likelihoods), result.stop == "converged")

    def _value_from(
        self, scaled: ScaledData, count: int, unit: float, result: core.LassoFit
    ) -> SparseComponents:
        found, varying = result.parameters[1], int(np.count_nonzero(scaled.scale))
        loadings = np.pad(found.T, [(0, 0), (0, count - len(found))])
        loadings = loadings[:, by_size(loadings)[0]]
        loadings = loadings * signs_of_largest(loadings) + 0
        lengths = np.linalg.norm(loadings, axis=0)
        patterns = (loadings / np.where(lengths > 0, lengths, 1)).T.copy()
        error = [-(unit**2) * value for value in result.log_likelihoods]
        least = LEAST_NOISE * float(scaled.variance.mean())
        noise = max(2 * error[-1] / (scaled.n * max(varying - count, 1)), least)
        standardised, path = correlations(loadings, scaled.variance), PenaltyPath.of(result, unit)
        return SparseComponents(
            scaled.mean, patterns, lengths, noise, self.ridge_alpha, standardised, path, error
        )


def _refuse_lost_axis(
    scaled: ScaledData, found: int, penalty: float, options: core.SolverOptions
) -> None:
    """The lasso works on the covariance, and can miss a faint axis that it should keep."""
    if principal_axes(scaled, found + 1, options).values[found] > penalty**2:
        widest = name_columns(scaled.names, [int(scaled.variance.argmax())])
        raise ValueError(
            f"After {found} component(s), the variance of X is too small beside that of {widest} "
            f"for SparsePCA to resolve. Give the columns like scales, or set n_components={found}."
        )
