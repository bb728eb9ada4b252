"""Independent components."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np

from loadstone._common import messages
from loadstone._common.checks import Floats, require_at_most
from loadstone._common.messages import name_columns
from loadstone._data.opening import Accepts
from loadstone._data.stream import Rows
from loadstone._data.table import Table
from loadstone._estimator.base import Attribute, Estimator, Learnt
from loadstone._estimator.capabilities import Inverts, Scores
from loadstone._estimator.progress import Monitor
from loadstone._estimator.record import Record
from loadstone._exploratory.rotation import by_size
from loadstone._models.linear_map import project
from loadstone._models.projection.axes import principal_axes
from loadstone._models.projection.value import IndependentComponents
from loadstone._models.scaled_data import ScaledData, solver_options
from loadstone._native import core

# The standard error of `tails_` for a Gaussian source, times the root of the number of rows.
_GAUSSIAN_SPREAD = 0.33


@dataclass(eq=False, repr=False)
class ICA(Scores, Inverts, Estimator):
    """Independent component analysis, for sources with heavy tails, light tails, or some of each.

    Results do not depend on the columns' units or offsets. With fewer components than features,
    they lie among the leading principal components of the standardised columns. The rows must be
    complete.

    Parameters
    ----------
    n_components : int or None, default None
        None is as many as the data have dimensions.
    method : {"fastica", "infomax"}, default "fastica"
        FastICA with the log cosh contrast, whose sources are exactly uncorrelated; or maximum
        likelihood, which is more exact for sources with heavy tails.
    tol : float, default 1e-6
        FastICA stops when no axis turns by more than this, as 1 - cos; "infomax" when no relative
        gradient exceeds it.
    max_iter : int, default 1000
    random_state : int, RandomState, Generator or None, default 0
    verbose : bool, default False

    Attributes
    ----------
    components_, mixing_, mean_, whitening_, n_iter_, n_features_in_, feature_names_in_
        As in scikit-learn's `FastICA`. Sources have unit variance, and come in order of size.
    loadings_ : array of shape (p, q)
        `mixing_`, for standardised features.
    tails_ : array of shape (q,)
        Positive for a source with heavy tails, negative for light ones, and zero for a Gaussian.
    converged_ : bool

    Examples
    --------
    >>> import loadstone as ls, numpy as np
    >>> sources = np.random.default_rng(0).laplace(size=(20_000, 2)) / np.sqrt(2)
    >>> ls.ICA().fit(sources @ [[3, 3], [-1, 2]]).mixing_.round().T
    array([[ 3.,  3.],
           [-1.,  2.]])
    """

    n_components: int | None = None
    _: KW_ONLY
    method: Literal["fastica", "infomax"] = "fastica"
    tol: float = 1e-6
    max_iter: int = 1000
    random_state: Any = 0

    _holds, _example_cell = IndependentComponents, 0.0
    _accepts = Accepts(holes=False, one_pass=False, moments=False)
    n_components_, loadings_ = Attribute("value.n_scores"), Attribute()
    components_, mean_, mixing_, whitening_, tails_ = (Attribute() for _ in range(5))

    def _fit(self, rows: Rows, monitor: Monitor) -> Learnt:
        require_at_most(self.n_components or 0, rows.n_features, "feature(s) of X")
        scaled = ScaledData(rows, "each", self.n_components or rows.n_features)
        options = solver_options(self)
        if scaled.has_holes:
            where = name_columns(rows.names, np.flatnonzero(rows.total(Table.holed_columns)))
            raise ValueError(
                f"X contains NaN in {where}, which ICA has no model of. Fill the cells, as "
                "FactorImputer does."
            )
        count = min(
            self.n_components or scaled.p, int(np.count_nonzero(scaled.scale)), scaled.n_counted
        )
        axes = principal_axes(scaled, count, core.SolverOptions(1e-4, 30, seed=options.seed))
        values, vectors = axes.values, axes.vectors
        # Rounding to float32 leaves noise where the rows span nothing, and that is no source.
        is_single = isinstance(rows, Table) and rows.has_short_floats
        rounding = is_single * 2.0**-48 * np.max((scaled.mean * scaled.scale) ** 2)
        rank = int(np.count_nonzero(values > min(rounding, 1e-3)))
        require_at_most(self.n_components or 0, rank, "dimension(s) that the rows of X span")
        lengths, vectors = np.sqrt(values[:rank]), vectors[:, :rank]
        # Signs are fixed so that units cannot change the start.
        vectors = vectors * np.where(np.cos(np.arange(scaled.p)) @ vectors < 0, -1, 1)
        whitening = vectors / lengths * scaled.scale[:, None]

        data, centre, weights = rows, scaled.mean, whitening
        if isinstance(rows, Table) and (2 * rank <= scaled.p):
            scores = project(rows.cells, centre, whitening.T)
            data, centre, weights = Table(scores, None, rows.weights), np.zeros(rank), np.eye(rank)

        def value_of(fit: core.UnmixingFit) -> IndependentComponents:
            unmixing = fit.unmixing / np.linalg.norm(fit.unmixing, axis=0)
            loadings = vectors * lengths @ np.linalg.inv(unmixing).T
            order, signs = by_size(loadings)
            loadings = loadings[:, order] * signs * (scaled.scale > 0)[:, None]
            return IndependentComponents(
                scaled.mean,
                components=(whitening @ (unmixing[:, order] * signs)).T.copy(),
                whitening=whitening.T.copy(),
                mixing=loadings * np.sqrt(scaled.variance)[:, None],
                loadings=loadings,
                tails=fit.tails[order],
            )

        by_likelihood, watcher = self.method == "infomax", monitor.watcher(value_of)
        result = core.separate(data.native, centre, weights, by_likelihood, options, watcher)
        value = value_of(result)
        messages.report_constant_columns(scaled.scale, scaled.names)
        _report_if_unidentified(scaled, value.tails)
        messages.report_stop(result.stop, self.max_iter)
        return value, Record(scaled.n, result.iterations, result.stop == "converged")


def _report_if_unidentified(scaled: ScaledData, tails: Floats) -> None:
    if scaled.n_counted < 5 * len(tails):
        messages.warn(
            f"{scaled.n_counted} rows are too few for {len(tails)} sources, which then fit "
            "single rows. Lower n_components.",
            messages.IdentificationWarning,
        )
    reach = 4 * _GAUSSIAN_SPREAD / np.sqrt(max(scaled.n, scaled.n_counted))
    if (gaussian := np.count_nonzero(np.abs(tails) < reach)) > 1:
        messages.warn(
            f"{gaussian} of the sources look Gaussian, and any rotation of such sources fits "
            "as well. Do not interpret those whose tails_ are near zero.",
            messages.IdentificationWarning,
        )
