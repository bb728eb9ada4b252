"""Canonical correlations."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from loadstone._common import messages
from loadstone._common.checks import Floats, require_at_most
from loadstone._data.moments import Moments, dependent_columns, to_correlation
from loadstone._data.opening import require_repeatable
from loadstone._data.reading import require_counts
from loadstone._data.stream import Rows
from loadstone._data.table import Table
from loadstone._estimator.base import Attribute, Estimator, Learnt
from loadstone._estimator.capabilities import per_row
from loadstone._estimator.progress import Monitor
from loadstone._estimator.record import Record
from loadstone._estimator.settings import bounded
from loadstone._models.linear_map import project
from loadstone._models.multiview import conditioning
from loadstone._models.multiview.cross_decomposition import CrossDecomposition
from loadstone._models.multiview.value import WILKS_COLUMNS, CanonicalCorrelations, View
from loadstone._models.multiview.variates import Variates, canonical_variates
from loadstone._models.multiview.views import (
    Views,
    joint_moments,
    scaled_if_wide,
    unit_scale,
)
from loadstone._models.multiview.wilks import wilks_tests
from loadstone._models.projection import faint
from loadstone._models.projection.axes import principal_axes, signs_of_largest
from loadstone._native import core

if TYPE_CHECKING:
    from pandas import DataFrame

NO_TESTS = (
    "Wilks' tests are withheld: they need two views of complete rows, no ridge, and at least two "
    "more rows than columns."
)


@dataclass(eq=False, repr=False)
class CCA(CrossDecomposition, Estimator):
    """Canonical correlation analysis: the combinations of each view that correlate most.

    With more than two views it maximises the sum of their covariances, for a given sum of
    variances. Results do not depend on the columns' units or offsets. In `fit`, y is a table or a
    list of them, and missing cells may be in any.

    Parameters
    ----------
    n_components : int, default 2
    ridge : float, default 0
        Each view's correlation matrix R counts as (1 - ridge) R + ridge I. Wide views need some.
    views : sizes, optional
        If given, `fit` takes one table, or `Moments`, with the views' columns side by side.
    verbose : bool, default False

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

    n_components: int = 2
    _: KW_ONLY
    ridge: float = bounded(0.0, most=1)
    views: Sequence[int] | None = None

    _holds = CanonicalCorrelations
    correlations_, canonical_weights_ = Attribute(), Attribute()

    def fit_transform(self, X: ArrayLike, y: Any = None, **fit_params: Any) -> Any:
        """Fits, and returns `transform(X, y)`, as scikit-learn's does."""
        require_repeatable(X)
        return self.fit(X, y, **fit_params).transform(X, y)

    @per_row
    def posterior(self, X: ArrayLike, y: Any = None) -> Floats:
        """The mean of the factors that the views share, in probabilistic CCA, given X and any y."""
        return conditioning.condition(*self._gaussian(X, y))[1]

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
        return conditioning.condition(table, mean, covariance, paths)[0]

    @property
    def wilks_(self) -> "DataFrame":
        import pandas as pd

        if (tests := self._value.wilks) is None:
            raise AttributeError(NO_TESTS)
        return pd.DataFrame(tests, range(1, len(tests) + 1), WILKS_COLUMNS, copy=True)

    def _relate(self, data: Views | Rows | Moments, sizes: list[int], monitor: Monitor) -> Learnt:
        p, q, axes, solved = sizes[0], self.n_components, None, sizes
        require_at_most(q, min(sizes), "feature(s) of the smallest view")
        is_short = (
            isinstance(data, Views) and isinstance(data.first, Table) and data.first.n_rows < p
        )
        if is_short and (wide := scaled_if_wide(data, 200)) and isinstance(data, Views):
            # A wide X is replaced by its principal components, of which there are fewer than rows.
            scaled, table = wide
            found = principal_axes(scaled, table.n_rows, core.SolverOptions(1e-6, 1000), whole=True)
            axes = found.vectors[:, : np.count_nonzero(found.values)]
            scores = project(table.cells, scaled.mean, axes.T * scaled.scale)
            y_names = data.names[p:]
            data = Views(Table(scores, None, table.weights), [y.cells for y in data.others])
            data.names[axes.shape[1] :], solved = y_names, [axes.shape[1], *sizes[1:]]
        moments = joint_moments(data)
        n, mean, covariance = moments.native()
        require_counts(n)
        variances = np.diag(covariance)
        scale = 1 / unit_scale(variances)
        scale[: 0 if axes is None else solved[0]] = 1
        variates = canonical_variates(data, moments, scale, solved, self.ridge, q)
        weights, structures, ranks = variates.weights, variates.structures, variates.ranks
        if axes is not None:
            weights[0], structures[0] = axes @ weights[0], axes @ structures[0]
            mean = np.r_[scaled.mean, mean[solved[0] :]]
            variances = np.r_[scaled.variance, variances[solved[0] :]]
        deviations = unit_scale(variances * n / (n - 1))
        value, signs = _value_of(
            variates, sizes, mean, deviations, covariance if axes is None else None
        )
        if value.covariance is not None and not self.ridge and n > sum(sizes):
            shares = np.sqrt(np.maximum(value.correlations, 0) * (1 - 1 / n))
            value = value.but(paths=np.vstack(structures) * signs * deviations[:, None] * shares)
        if (
            len(sizes) == 2
            and not self.ridge
            and moments.kind == "complete"
            and sum(ranks) <= n - 2
        ):
            value = value.but(wilks=wilks_tests(variates.spectrum, n, *ranks))
        if not self.ridge and axes is None:
            names = data.feature_names if isinstance(data, Moments) else data.names
            messages.report_dependent_columns(dependent_columns(moments), names)
        if not self.ridge and sum(sorted(ranks)[-2:]) >= n:
            messages.warn(
                "The views have more columns than X has rows, so they correlate perfectly "
                "whatever they hold. Set ridge.",
                messages.IdentificationWarning,
            )
        return value, Record(n)

    def _gaussian(self, X: Any, y: Any) -> tuple[Table, Floats, Floats, Floats]:
        """The given columns, and their mean, covariance and covariances with the factors."""
        table = self._read(X)
        if y is not None:
            table = Views(table, self._read_y(X, y, table.n_rows).cells).beside(table, 0)
        mean, covariance, paths = self._value.gaussian(table.n_features)
        return table, mean, covariance, paths


def _value_of(
    variates: Variates, sizes: list[int], mean: Floats, deviations: Floats, covariance: Any
) -> tuple[CanonicalCorrelations, Floats]:
    """Also returns the signs that it gives the variates."""
    # scikit-learn's weights are the variates', less their parts along the earlier ones.
    bases, triangles = zip(*map(np.linalg.qr, variates.weights), strict=True)
    signs, p = signs_of_largest(bases[0] * np.sign(np.diag(triangles[0]))), sizes[0]
    lengths = np.repeat(list(map(np.diag, triangles)), sizes, axis=0)  # a row for each column
    weights = np.vstack(variates.weights) * signs
    structures = np.vstack(variates.structures) * signs
    matrices = (
        np.vstack(bases) * np.sign(lengths) * signs,
        structures * np.abs(lengths),
        weights / np.abs(lengths),
    )
    x, y = (
        View(*(array[part] for array in (mean, deviations, *matrices)))
        for part in (slice(p), slice(p, None))
    )
    slopes = variates.slopes * np.abs(lengths[0]) * signs
    rest = structures[:p], variates.correlations, weights / deviations[:, None]
    return CanonicalCorrelations.of(x, y, sizes, slopes, covariance, *rest), signs
