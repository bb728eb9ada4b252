"""Partial least squares."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from loadstone._common import messages
from loadstone._common import schema as rule
from loadstone._common.checks import (
    Floats,
    check_choice,
    check_count,
    check_flag,
    require_at_most,
    require_memory,
    require_room_for_factors,
)
from loadstone._data.moments import Moments
from loadstone._data.opening import Rows
from loadstone._data.reading import require_counts
from loadstone._data.table import Table
from loadstone._models.factor.value import implied_variance
from loadstone._models.linear_map import correlations
from loadstone._models.multiview.cross_decomposition import MOST_HELD_FEATURES, CrossDecomposition
from loadstone._models.multiview.views import (
    Views,
    complete_rows,
    joint_moments,
    span_of_view,
    unit_scale,
    wide_sample,
)
from loadstone._models.projection.axes import signs_of_largest
from loadstone._models.projection.faint import FAINT
from loadstone._models.scaled_data import Sample

# From here on, one pass for each component is cheaper than the covariance.
_WIDE = 400
_EM = {"tol": 1e-9, "max_iter": 10_000, "horizon": 30, "seed": 0}

Multiply = Callable[[Floats], Floats]


class PLS(CrossDecomposition):
    """Partial least squares: the directions of X that covary most with y.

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

    _SAVED: ClassVar = dict.fromkeys(["x_explained_", "y_explained_"], rule.array("q"))

    def __init__(
        self,
        n_components: int = 2,
        *,
        mode: Literal["regression", "canonical", "probabilistic"] = "regression",
        scale: bool = True,
        views: Sequence[int] | None = None,
    ) -> None:
        self.n_components = n_components
        self.mode = mode
        self.scale = scale
        self.views = views

    def fit(self, X: ArrayLike | Moments, y: Any = None, sample_weight: Any = None) -> Self:
        """Missing cells may be in both. Whole-number weights count rows."""
        check_count("n_components", self.n_components)
        check_choice("mode", self.mode, ["regression", "canonical", "probabilistic"])
        check_flag("scale", self.scale)
        with self._drafting() as draft:
            data, sizes = draft._open_views(X, y, sample_weight)
            if len(sizes) != 2:
                raise ValueError("PLS takes two views. CCA takes more.")
            require_at_most(self.n_components, sizes[0], "feature(s) of X")
            require_room_for_factors(self.n_components, sum(sizes))
            if self.mode == "canonical":
                require_at_most(self.n_components, sizes[1], "column(s) of y")
            (draft._fit_factors if self.mode == "probabilistic" else draft._fit_directions)(data)
        return self

    def _scales(
        self, n: float, mean: Floats, variances: Floats, covariance: Floats | None
    ) -> Floats:
        """Records them. Returns what takes a column to the scale on which its divisor is n - 1."""
        require_counts(n)
        unbiased = n / (n - 1)
        deviations = unit_scale(unbiased * variances) if self.scale else np.ones(len(mean))
        self._record_scales(n, mean, deviations, covariance)
        return np.sqrt(unbiased) / deviations

    def _fit_directions(self, data: Views | Rows | Moments) -> None:
        p = self.n_features_in_
        self.n_iter_, self.converged_ = 1, True
        by_x: Multiply
        if (wide := wide_sample(data, _WIDE)) and isinstance(data, Views):
            (sample, table), y = wide, data.others[0].cells
            require_memory(3.0 * p * y.shape[1], "The covariance of X with y", "Use fewer columns.")
            of_y = Moments._of(Table(y, data.names[p:], table.weights))
            n, y_mean, among_y = of_y._native()
            messages.report_constant_columns(np.diag(among_y), data.names[p:])
            variances = np.r_[sample.variance, np.diag(among_y)]
            scale = self._scales(n, np.r_[sample.mean, y_mean], variances, None)
            own = (scale[:p] * np.sqrt(sample.variance))[:, None]
            targets = (y - y_mean) * scale[p:] * (table.row_weights() / n)[:, None]
            cross = own * sample.covariance_with(table, targets)
            among_y = among_y * scale[p:] * scale[p:, None]

            def through_rows(b: Floats) -> Floats:
                return (own * sample.native.multiply(own * b[:, None]))[:, 0]

            by_x = through_rows
        else:
            n, mean, covariance = (moments := joint_moments(data))._native()
            variances = np.diag(covariance)
            scale = self._scales(n, mean, variances, covariance)
            covariance = covariance * scale * scale[:, None]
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
        self._extract(by_x, among_y.dot, cross, variances * scale**2)

    def _extract(self, by_x: Multiply, by_y: Multiply, cross: Floats, variances: Floats) -> None:
        """Deflating X by a score deflates its covariance with y by one outer product."""
        (p, t), q, canonical = cross.shape, self.n_components, self.mode == "canonical"
        (weights, rotations, loadings), (y_weights, y_rotations, y_loadings) = (
            np.zeros((3, p, q)),
            np.zeros((3, t, q)),
        )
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
        self.x_weights_, self.x_rotations_, self.x_loadings_ = weights, rotations, loadings
        self.y_weights_, self.y_rotations_, self.y_loadings_ = y_weights, y_rotations, y_loadings
        self._finish(spreads, y_spreads, variances)

    def _fit_factors(self, data: Views | Rows | Moments) -> None:
        p, q = self.n_features_in_, self.n_components
        sample = Sample(
            data.joint() if isinstance(data, Views) else data,
            "each" if self.scale else "common",
            4 * q,
        ).without_constants()
        require_at_most(q, int(np.count_nonzero(sample.scale)), "column(s) that vary")
        result = sample.native.fit_pooled(q, [0] * p + [1] * (sample.p - p), _EM)
        mean, components, noise = result["parameters"]
        small = sample.p <= MOST_HELD_FEATURES
        scale = self._scales(
            sample.n,
            mean,
            sample.variance,
            components.T @ components + np.diag(noise) if small else None,
        )
        loadings, noise = (components * scale).T, noise * scale**2
        weighted = np.divide(
            loadings, noise[:, None], out=np.zeros_like(loadings), where=noise[:, None] > 0
        )
        turn = np.linalg.eigh(loadings[:p].T @ weighted[:p])[1][:, ::-1]
        turn = turn * signs_of_largest(loadings[:p] @ turn)
        for name, own in (("x", slice(p)), ("y", slice(p, None))):
            part, pulls = loadings[own] @ turn, weighted[own] @ turn
            setattr(self, f"{name}_loadings_", part)
            setattr(self, f"{name}_weights_", part / unit_scale(np.square(part).sum(axis=0)))
            setattr(self, f"{name}_rotations_", pulls @ np.linalg.inv(np.eye(q) + part.T @ pulls))
        variance = (
            implied_variance(result["parameters"]) if sample.has_partial_rows else sample.variance
        )
        self._finish(np.ones(q), np.ones(q), variance * scale**2)
        messages.report_constant_columns(sample.variance, sample.names)
        steps, most = len(result["log_likelihoods"]), int(_EM["max_iter"])
        self._record_stop(result["stop"], steps, most, "Try fewer components.")

    def _finish(self, spreads: Floats, y_spreads: Floats, variances: Floats) -> None:
        of_x, of_y = np.split(variances, [self.n_features_in_])
        self.loadings_ = correlations(self.x_loadings_ * np.sqrt(spreads), of_x)
        self.x_explained_ = spreads * np.square(self.x_loadings_).sum(axis=0) / (of_x.sum() or 1)
        self.y_explained_ = y_spreads * np.square(self.y_loadings_).sum(axis=0) / (of_y.sum() or 1)
        self._record_coefficients(self.y_loadings_)

    def _describe(self) -> tuple[str, dict[str, Floats]]:
        return "Partial least squares", {
            "share of y": self.y_explained_,
            "share of X": self.x_explained_,
        }
