"""Canonical correlations."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from loadstone._common import messages
from loadstone._common import schema as rule
from loadstone._common.checks import Floats, check_count, check_number, require_at_most
from loadstone._data.moments import Moments, to_correlation
from loadstone._data.opening import Rows, require_repeatable
from loadstone._data.reading import require_counts
from loadstone._data.table import Table
from loadstone._export.summary import Summary
from loadstone._models.multiview import conditioning as gaussian
from loadstone._models.multiview.cross_decomposition import CrossDecomposition
from loadstone._models.multiview.variates import canonical_variates
from loadstone._models.multiview.views import (
    Views,
    joint_moments,
    split,
    unit_scale,
    wide_sample,
)
from loadstone._models.multiview.wilks import wilks_tests
from loadstone._models.projection import faint
from loadstone._models.projection.axes import principal_axes, signs_of_largest
from loadstone._native import core

if TYPE_CHECKING:
    from pandas import DataFrame

_NO_TESTS = (
    "Wilks' tests are withheld: they need two views of complete rows, no ridge, and at least two "
    "more rows than columns."
)


class CCA(CrossDecomposition):
    """Canonical correlation analysis: the combinations of each view that correlate most.

    With more than two views it maximises the sum of their covariances, for a given sum of
    variances. Results do not depend on the columns' units or offsets.

    Parameters
    ----------
    n_components : int, default 2
    ridge : float, default 0
        Each view's correlation matrix R counts as (1 - ridge) R + ridge I. Wide views need some.
    views : sizes, optional
        If given, `fit` takes one table, or `Moments`, with the views' columns side by side.

    Attributes
    ----------
    correlations_ : array of shape (q,)
        With more views, the mean over their pairs.
    canonical_weights_ : list of arrays of shape (columns, q)
        For each view, what takes its centred columns to variates of unit variance.
    wilks_ : data frame
        For each k, the test that the correlations from the k-th on are zero: Wilks' lambda and
        Rao's F. With few rows F rejects too often, so the p-value is that of lambda itself.
    x_weights_, y_weights_, x_loadings_, y_loadings_, x_rotations_, y_rotations_, n_features_in_,
    feature_names_in_
        As in scikit-learn. y is all the views after the first.
    coef_, intercept_
        Of the regression of y on the variates of X.
    loadings_ : array of shape (p, q)
        The correlations of X's features with its variates.

    Examples
    --------
    >>> import loadstone as ls
    >>> from sklearn.datasets import load_linnerud
    >>> model = ls.CCA(3).fit(*load_linnerud(return_X_y=True))
    >>> model.correlations_.round(3), model.wilks_.pvalue.round(3).tolist()
    (array([0.796, 0.201, 0.073]), [0.064, 0.949, 0.775])
    """

    _SAVED: ClassVar = {
        "correlations_": rule.array("q"),
        "canonical_weights_": rule.each(rule.array("_q")),
        "_wilks": rule.maybe(rule.array("__", most=np.inf)),
        "_paths": rule.maybe(rule.array("_q")),
    }

    def __init__(
        self, n_components: int = 2, *, ridge: float = 0.0, views: Sequence[int] | None = None
    ) -> None:
        self.n_components = n_components
        self.ridge = ridge
        self.views = views

    def fit(self, X: ArrayLike | Moments, y: Any = None, sample_weight: Any = None) -> Self:
        """y is a table, or a list of them. Missing cells may be in any."""
        check_count("n_components", self.n_components)
        check_number("ridge", self.ridge, 0, most=1)
        with self._drafting() as draft:
            draft._fit(*draft._open_views(X, y, sample_weight))
        return self

    def fit_transform(self, X: ArrayLike, y: Any = None, **fit_params: Any) -> Any:
        """Fits, and returns `transform(X, y)`, as scikit-learn's does."""
        require_repeatable(X)
        return self.fit(X, y, **fit_params).transform(X, y)

    def transform(self, X: ArrayLike, y: Any = None) -> Any:
        """The scores of X, of shape (n, q); with y, a tuple of each view's."""
        scores = super().transform(X)
        if y is None:
            return scores
        target = self._read_y(X, y, len(scores))
        return scores, *(self._project_y(target, part) for part in split(self._sizes()[1:]))

    def posterior(self, X: ArrayLike, y: Any = None) -> Floats:
        """The mean of the factors that the views share, in probabilistic CCA, given X and any y."""
        return gaussian.condition(*self._gaussian(X, y))[1]

    def log_likelihood(self, X: ArrayLike, y: Any = None) -> Floats:
        """Each row's, in probabilistic CCA: of X and y together, or of X alone.

        It raises a ValueError if the model leaves no noise in some combination of those columns.
        """
        table, mean, covariance, paths = self._gaussian(X, y)
        if np.linalg.eigvalsh(to_correlation(covariance))[0] < faint.FAINT:
            raise ValueError(
                "This CCA has no density: it leaves no noise in some combination of the columns, "
                "since a canonical correlation is 1 or a view's columns determine one another. "
                "Drop the redundant columns, or fit more rows."
            )
        return gaussian.condition(table, mean, covariance, paths)[0]

    @property
    def wilks_(self) -> "DataFrame":
        import pandas as pd

        self._require_fit()
        if self._wilks is None:
            raise AttributeError(_NO_TESTS)
        return pd.DataFrame(
            self._wilks, range(1, len(self._wilks) + 1), ["wilks", "F", "df1", "df2", "pvalue"]
        )

    def summary(self) -> Summary:
        """Tables of the correlations, their tests, and the loadings of X."""
        summary = super().summary()
        if self._wilks is None:
            return Summary(summary.title, summary.tables, [*summary.notes, _NO_TESTS])
        return Summary(summary.title, summary.tables | {"tests": self.wilks_}, summary.notes)

    def _fit(self, data: Views | Rows | Moments, sizes: list[int]) -> None:
        p, q, axes = sizes[0], self.n_components, None
        require_at_most(q, min(sizes), "feature(s) of the smallest view")
        is_short = (
            isinstance(data, Views) and isinstance(data.first, Table) and data.first.n_rows < p
        )
        if is_short and (wide := wide_sample(data, 200)) and isinstance(data, Views):
            # A wide X is replaced by its principal components, of which there are fewer than rows.
            sample, table = wide
            found = principal_axes(sample, table.n_rows, {}, whole=True)
            axes = found.vectors[:, : np.count_nonzero(found.values)]
            scores = np.empty((table.n_rows, axes.shape[1]))
            core.project(table.cells, sample.mean, axes.T * sample.scale, {"results": scores})
            y_names = data.names[p:]
            data = Views(Table(scores, None, table.weights), [own.cells for own in data.others])
            data.names[axes.shape[1] :], sizes = y_names, [axes.shape[1], *sizes[1:]]
        moments = joint_moments(data)
        n, mean, covariance = moments._native()
        require_counts(n)
        variances = np.diag(covariance)
        scale = 1 / unit_scale(variances)
        scale[: 0 if axes is None else sizes[0]] = 1
        variates = canonical_variates(data, moments, scale, sizes, self.ridge, q)
        weights, structures, ranks = variates.weights, variates.structures, variates.ranks
        self.correlations_ = variates.correlations
        if axes is not None:
            weights[0], structures[0] = axes @ weights[0], axes @ structures[0]
            mean, variances = (
                np.r_[own, rest[sizes[0] :]]
                for own, rest in ((sample.mean, mean), (sample.variance, variances))
            )
        self._record_scales(
            n, mean, unit_scale(variances * n / (n - 1)), covariance if axes is None else None
        )
        self._record(weights, structures, variates.slopes)

        is_exact = len(sizes) == 2 and not self.ridge and moments.kind == "complete"
        has_tests = is_exact and sum(ranks) <= n - 2
        self._wilks = wilks_tests(variates.spectrum, n, *ranks) if has_tests else None
        if not self.ridge and axes is None:
            names = data.feature_names if isinstance(data, Moments) else data.names
            messages.report_dependent_columns(moments._dependent_columns(), names)
        if not self.ridge and sum(sorted(ranks)[-2:]) >= n:
            messages.warn(
                "The views have more columns than X has rows, so they correlate perfectly "
                "whatever they hold. Set ridge.",
                messages.IdentificationWarning,
            )

    def _record(
        self, weights: Sequence[Floats], structures: Sequence[Floats], slopes: Floats
    ) -> None:
        """scikit-learn's weights are the variates', less their parts along the earlier ones."""
        bases, triangles = zip(*map(np.linalg.qr, weights), strict=True)
        lengths = [np.diag(own) for own in triangles]
        signs = signs_of_largest(bases[0] * np.sign(lengths[0]))
        bases, rotations, loadings = (
            [basis * np.sign(own) * signs for basis, own in zip(bases, lengths, strict=True)],
            [weight / np.abs(own) * signs for weight, own in zip(weights, lengths, strict=True)],
            [
                structure * np.abs(own) * signs
                for structure, own in zip(structures, lengths, strict=True)
            ],
        )
        self.x_weights_, self.x_rotations_, self.x_loadings_ = bases[0], rotations[0], loadings[0]
        self.y_weights_, self.y_rotations_, self.y_loadings_ = (
            np.vstack(own[1:]) for own in (bases, rotations, loadings)
        )
        deviations = np.r_[self._x_std, self._y_std][:, None]
        self.canonical_weights_ = np.split(
            np.vstack(weights) * signs / deviations, np.cumsum(list(map(len, weights)))[:-1]
        )
        self.loadings_ = structures[0] * signs
        self._record_coefficients(slopes * np.abs(lengths[0]) * signs)
        shares = np.sqrt(np.maximum(self.correlations_, 0) * (1 - 1 / self._n_samples))
        self._paths = (
            None
            if self._covariance is None or self.ridge or self._n_samples <= len(deviations)
            else np.vstack(structures) * signs * deviations * shares
        )

    def _sizes(self) -> list[int]:
        return list(map(len, self.canonical_weights_))

    def _gaussian(self, X: Any, y: Any) -> tuple[Table, Floats, Floats, Floats]:
        """The given columns, and their mean, covariance and covariances with the factors."""
        table = self._read(X)
        if self._covariance is None or self._paths is None:
            raise ValueError(
                "Probabilistic CCA needs no ridge, more rows than columns, and at most 1,000 of "
                "those."
            )
        covariance = self._paths @ self._paths.T
        for part in split(self._sizes()):
            covariance[part, part] = self._covariance[part, part]
        if y is not None:
            table = Views(table, self._read_y(X, y, table.n_rows).cells).beside(table, 0)
        size, mean = table.n_features, np.r_[self._x_mean, self.intercept_]
        return table, mean[:size], covariance[:size, :size], self._paths[:size]

    def _describe(self) -> tuple[str, dict[str, Floats]]:
        return f"Canonical correlations of {len(self.canonical_weights_)} views", {
            "correlation": self.correlations_
        }
