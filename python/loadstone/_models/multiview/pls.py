"""Partial least squares."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cache, partial
from typing import Any, Literal, NamedTuple

import numpy as np

from loadstone._common import messages
from loadstone._common.checks import (
    Floats,
    require_at_most,
    require_memory,
    require_room_for_factors,
)
from loadstone._data.moments import Moments, moments_of
from loadstone._data.reading import require_counts
from loadstone._data.stream import Rows
from loadstone._data.table import Table
from loadstone._estimator.base import Attribute, Estimator, Learnt
from loadstone._estimator.progress import Monitor
from loadstone._estimator.record import Record
from loadstone._models.gaussian import FactorGaussian
from loadstone._models.linear_map import correlations
from loadstone._models.multiview.cross_decomposition import CrossDecomposition
from loadstone._models.multiview.value import MOST_HELD_FEATURES, PartialLeastSquares, View
from loadstone._models.multiview.views import (
    Views,
    complete_rows,
    joint_moments,
    scaled_if_wide,
    span_of_view,
    unit_scale,
)
from loadstone._models.projection.axes import signs_of_largest
from loadstone._models.projection.faint import FAINT
from loadstone._models.scaled_data import ScaledData
from loadstone._native import core

# From here on, one pass for each component is cheaper than the covariance.
_WIDE = 400
_EM = core.SolverOptions(tol=1e-9, max_iter=10_000, horizon=30)

Multiply = Callable[[Floats], Floats]


class _Side(NamedTuple):
    """What a fit finds for X, or for y."""

    weights: Floats
    loadings: Floats
    rotations: Floats
    spreads: Floats  # the variances of the scores


@dataclass(eq=False, repr=False)
class PLS(CrossDecomposition, Estimator):
    """Partial least squares: the directions of X that covary most with y.

    Missing cells may be in both.

    Parameters
    ----------
    n_components : int, default 2
    mode : {"regression", "canonical", "probabilistic"}, default "regression"
        scikit-learn's `PLSRegression` and `PLSCanonical`, or supervised probabilistic PCA: factors
        that X and y share, with one noise variance for each.
    scale : bool, default True
        Whether columns are standardised, so that their units do not matter.
    views : two sizes, optional
        If given, `fit` takes one table, or `Moments`, with the columns of X and then those of y.
    verbose : bool, default False

    Attributes
    ----------
    x_weights_, y_weights_, x_loadings_, y_loadings_, x_rotations_, y_rotations_, coef_, intercept_,
    n_features_in_, feature_names_in_
        As in scikit-learn.
    loadings_ : array of shape (p, q)
        The correlations of X's features with its scores.
    x_explained_, y_explained_ : arrays of shape (q,)
        The share of each table's variance that goes with each component.
    n_iter_, converged_
        Only mode="probabilistic" iterates.

    Examples
    --------
    >>> import loadstone as ls
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> round(ls.PLS(2).fit(X, y).score(X, y), 3)
    0.508
    """

    n_components: int = 2
    _: KW_ONLY
    mode: Literal["regression", "canonical", "probabilistic"] = "regression"
    scale: bool = True
    views: Sequence[int] | None = None

    _holds = PartialLeastSquares
    x_explained_, y_explained_ = Attribute(), Attribute()

    def _relate(self, data: Views | Rows | Moments, sizes: list[int], monitor: Monitor) -> Learnt:
        if len(sizes) != 2:
            raise ValueError("PLS takes two views. CCA takes more.")
        require_at_most(self.n_components, sizes[0], "feature(s) of X")
        require_room_for_factors(self.n_components, sum(sizes))
        if self.mode == "canonical":
            require_at_most(self.n_components, sizes[1], "column(s) of y")
        if self.mode == "probabilistic":
            return self._fit_factors(data, sizes[0], monitor)
        return self._fit_directions(data, sizes[0])

    def _scales(self, n: float, variances: Floats) -> tuple[Floats, Floats]:
        """The columns' units, and what takes each to the scale on which its divisor is n - 1."""
        require_counts(n)
        unbiased = n / (n - 1)
        deviations = unit_scale(unbiased * variances) if self.scale else np.ones(len(variances))
        return deviations, np.sqrt(unbiased) / deviations

    def _fit_directions(self, data: Views | Rows | Moments, p: int) -> Learnt:
        by_x: Multiply
        if (wide := scaled_if_wide(data, _WIDE)) and isinstance(data, Views):
            (scaled, table), y = wide, data.others[0].cells
            require_memory(3.0 * p * y.shape[1], "The covariance of X with y", "Use fewer columns.")
            of_y = moments_of(Table(y, data.names[p:], table.weights))
            n, y_mean, among_y = of_y.native()
            messages.report_constant_columns(np.diag(among_y), data.names[p:])
            variances = np.r_[scaled.variance, np.diag(among_y)]
            mean, held = np.r_[scaled.mean, y_mean], None
            deviations, scale = self._scales(n, variances)
            units = (scale[:p] * np.sqrt(scaled.variance))[:, None]
            targets = (y - y_mean) * scale[p:] * (table.row_weights() / n)[:, None]
            cross = units * scaled.covariance_with(table, targets)
            among_y = among_y * scale[p:] * scale[p:, None]

            def through_rows(b: Floats) -> Floats:
                return (units * scaled.native.multiply(units * b[:, None]))[:, 0]

            by_x = through_rows
        else:
            n, mean, held = (moments := joint_moments(data)).native()
            variances = np.diag(held)
            deviations, scale = self._scales(n, variances)
            covariance = held * scale * scale[:, None]
            cross, among_y = covariance[:p, p:].copy(), covariance[p:, p:]

            @cache
            def root() -> Floats:
                span = span_of_view(moments, slice(p), complete_rows(data, moments))
                return (scale[:, None] * span.root)[:p]

            def through_covariance(b: Floats) -> Floats:
                image = covariance[:p, :p] @ b
                is_faint = image @ b < FAINT * (np.diag(covariance)[:p] @ b**2)
                return root() @ (b @ root()) if is_faint else image

            by_x = through_covariance
        variances = variances * scale**2
        found = self._extract(by_x, among_y.dot, cross, variances)
        return _value_of(*found, mean, deviations, variances, held), Record(n, 1, True)

    def _extract(
        self, by_x: Multiply, by_y: Multiply, cross: Floats, variances: Floats
    ) -> tuple[_Side, _Side]:
        """Deflating X by a score deflates its covariance with y by one outer product."""
        (p, t), q, canonical = cross.shape, self.n_components, self.mode == "canonical"
        (weights, rotations, loadings) = np.zeros((3, p, q))
        (y_weights, y_rotations, y_loadings) = np.zeros((3, t, q))
        spreads, y_spreads = np.zeros((2, q))
        # What is left is judged as correlations, so that a column in small units counts too.
        units = np.outer(*np.split(1 / unit_scale(variances), [p]))
        first = np.linalg.norm(cross * units)
        for k in range(q):
            cross -= weights @ (weights.T @ cross)  # which rounding alone makes needful
            if not np.linalg.norm(cross * units) > 1e-12 * first:
                break
            short = cross if t <= p else cross.T
            leading = np.linalg.eigh(short.T @ short)[1][:, -1]
            weight = cross @ leading if t <= p else leading
            weight -= weights @ (weights.T @ weight)
            weight = weight * signs_of_largest(weight[:, None]) / np.linalg.norm(weight)
            rotation = weight - rotations @ (loadings.T @ weight)
            image, with_y = by_x(rotation), weight @ cross
            if not image @ rotation > 1e-20 * (variances[:p] @ rotation**2):
                break  # the rows do not vary in this direction
            weights[:, k], rotations[:, k] = weight, rotation
            spreads[k] = y_spreads[k] = image @ rotation
            loadings[:, k] = image / spreads[k]
            cross -= np.outer(loadings[:, k], with_y)
            y_weights[:, k] = y_loadings[:, k] = with_y / spreads[k]
            if canonical:
                y_weights[:, k] = weight = with_y / np.linalg.norm(with_y)
                y_rotations[:, k] = weight - y_rotations @ (y_loadings.T @ weight)
                y_spreads[k] = (image := by_y(y_rotations[:, k])) @ y_rotations[:, k]
                y_loadings[:, k] = image / y_spreads[k]
                cross -= np.outer(cross @ weight, y_loadings[:, k])
        if (found := np.count_nonzero(spreads)) < q:
            messages.warn(
                f"X and y share only {found} component(s); the rest are zero.",
                messages.IdentificationWarning,
            )
        if not canonical:
            y_rotations = y_weights @ np.linalg.pinv(y_loadings.T @ y_weights, rcond=1e-13)
        x = _Side(weights, loadings, rotations, spreads)
        return x, _Side(y_weights, y_loadings, y_rotations, y_spreads)

    def _fit_factors(self, data: Views | Rows | Moments, p: int, monitor: Monitor) -> Learnt:
        q, rows = self.n_components, data.joint() if isinstance(data, Views) else data
        scaled = ScaledData(rows, "each" if self.scale else "common", 4 * q)
        if isinstance(data, Views):
            data.inspect(scaled.variance)
        scaled = scaled.without_constants()
        require_at_most(q, int(np.count_nonzero(scaled.scale)), "column(s) that vary")
        value_of = partial(self._from_factors, scaled, p)
        groups = [0] * p + [1] * (scaled.p - p)
        result = scaled.native.fit_pooled(q, groups, _EM, monitor.watcher(value_of))
        value = value_of(result)
        messages.report_constant_columns(scaled.variance, scaled.names)
        messages.report_stop(result.stop, _EM.max_iter, "Try fewer components.")
        return value, Record(scaled.n, len(result.log_likelihoods), result.stop == "converged")

    def _from_factors(self, scaled: ScaledData, p: int, fit: core.LinearFit) -> PartialLeastSquares:
        (mean, components, noise), q = fit.parameters, self.n_components
        is_held = scaled.p <= MOST_HELD_FEATURES
        covariance = components.T @ components + np.diag(noise) if is_held else None
        deviations, scale = self._scales(scaled.n, scaled.variance)
        model = FactorGaussian(mean, components, noise)
        variance = model.variance if scaled.has_partial_rows else scaled.variance
        loadings, noise = (components * scale).T, noise * scale**2
        weighted = np.divide(
            loadings, noise[:, None], out=np.zeros_like(loadings), where=noise[:, None] > 0
        )
        turn = np.linalg.eigh(loadings[:p].T @ weighted[:p])[1][:, ::-1]
        turn = turn * signs_of_largest(loadings[:p] @ turn)

        def side(columns: slice) -> _Side:
            part, pulls = loadings[columns] @ turn, weighted[columns] @ turn
            rotations = pulls @ np.linalg.inv(np.eye(q) + part.T @ pulls)
            return _Side(
                part / unit_scale(np.square(part).sum(axis=0)), part, rotations, np.ones(q)
            )

        x, y = side(slice(p)), side(slice(p, None))
        return _value_of(x, y, mean, deviations, variance * scale**2, covariance)


def _value_of(
    x: _Side, y: _Side, mean: Floats, deviations: Floats, variances: Floats, covariance: Any
) -> PartialLeastSquares:
    """`variances` are of the scaled columns."""
    p, views, explained = len(x.weights), [], []
    for side, part in (x, slice(p)), (y, slice(p, None)):
        views.append(View(mean[part], deviations[part], *side[:3]))
        total = variances[part].sum() or 1
        explained.append(side.spreads * np.square(side.loadings).sum(axis=0) / total)
    loadings = correlations(x.loadings * np.sqrt(x.spreads), variances[:p])
    sizes = [p, len(y.weights)]
    return PartialLeastSquares.of(
        views[0], views[1], sizes, y.loadings, covariance, loadings, *explained
    )
