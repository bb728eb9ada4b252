"""Independent components."""

from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from loadstone._common import messages
from loadstone._common import schema as rule
from loadstone._common.checks import Floats, check_choice, check_count, require_at_most
from loadstone._data.opening import Rows
from loadstone._data.reading import expand
from loadstone._data.table import Table, name_columns
from loadstone._exploratory.rotation import by_size
from loadstone._models.linear_map import LinearScores, check_solver_settings
from loadstone._models.projection.axes import principal_axes
from loadstone._models.scaled_data import Sample, solver_options
from loadstone._native import core

# The standard error of `tails_` for a Gaussian source, times the root of the number of rows.
_GAUSSIAN_SPREAD = 0.33


class ICA(LinearScores):
    """Independent component analysis, for sources with heavy tails, light tails, or some of each.

    Results do not depend on the columns' units or offsets. With fewer components than features,
    they lie among the leading principal components of the standardised columns.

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

    _SAVED: ClassVar = {
        **dict.fromkeys(["components_", "whitening_"], rule.array("qp")),
        "mixing_": rule.array("pq"),
        "mean_": rule.array("p"),
        "tails_": rule.array("q"),
    }

    def __init__(
        self,
        n_components: int | None = None,
        *,
        method: Literal["fastica", "infomax"] = "fastica",
        tol: float = 1e-6,
        max_iter: int = 1000,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.method = method
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: Any = None, sample_weight: Any = None) -> Self:
        """Fits to complete rows. Whole-number weights count rows."""
        check_count("n_components", self.n_components, also=[None])
        check_choice("method", self.method, ["fastica", "infomax"])
        check_solver_settings(self)
        with self._drafting() as draft:
            rows = draft._open_matched(X, sample_weight, reset=True, one_pass=False)
            rows.require_two_rows()
            draft._fit(rows)
        return self

    def inverse_transform(self, X: ArrayLike) -> Floats:
        """The row that each row of sources makes."""
        self._require_fit()
        return expand(X, self.mixing_.T, self.mean_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = False
        return tags

    def _fit(self, rows: Rows) -> None:
        require_at_most(self.n_components or 0, rows.n_features, "feature(s) of X")
        sample = Sample(rows, "each", self.n_components or rows.n_features)
        options = solver_options(self)
        if sample.has_holes:
            where = name_columns(rows.names, np.flatnonzero(rows.total(Table.holed_columns)))
            raise ValueError(
                f"X contains NaN in {where}, which ICA has no model of. Fill the cells, as "
                "FactorImputer does."
            )
        count = min(
            self.n_components or sample.p, int(np.count_nonzero(sample.scale)), sample.n_counted
        )
        axes = principal_axes(sample, count, options | {"tol": 1e-4, "max_iter": 30})
        values, vectors = axes.values, axes.vectors
        # Rounding to float32 leaves noise where the rows span nothing, and that is no source.
        is_single = isinstance(rows, Table) and rows.cells.dtype == np.float32
        rounding = is_single * 2.0**-48 * np.max((sample.mean * sample.scale) ** 2)
        rank = int(np.count_nonzero(values > min(rounding, 1e-3)))
        require_at_most(self.n_components or 0, rank, "dimension(s) that the rows of X span")
        lengths, vectors = np.sqrt(values[:rank]), vectors[:, :rank]
        # Signs are fixed so that units cannot change the start.
        vectors = vectors * np.where(np.cos(np.arange(sample.p)) @ vectors < 0, -1, 1)
        whitening = vectors / lengths * sample.scale[:, None]

        data, centre, weights = rows, sample.mean, whitening
        if isinstance(rows, Table) and (2 * rank <= sample.p):
            scores = np.empty((rows.n_rows, rank))
            core.project(rows.cells, centre, whitening.T, {"results": scores})
            data, centre, weights = Table(scores, None, rows.weights), np.zeros(rank), np.eye(rank)
        result = core.separate(data.native, centre, weights, self.method == "infomax", options)

        unmixing = result["unmixing"] / np.linalg.norm(result["unmixing"], axis=0)
        loadings = vectors * lengths @ np.linalg.inv(unmixing).T
        order, signs = by_size(loadings)
        self.loadings_ = loadings[:, order] * signs * (sample.scale > 0)[:, None]
        self.mixing_ = self.loadings_ * np.sqrt(sample.variance)[:, None]
        self.components_ = (whitening @ (unmixing[:, order] * signs)).T.copy()
        self.whitening_, self.mean_ = whitening.T.copy(), sample.mean
        self.tails_ = result["tails"][order]
        self.n_components_, self._n_samples = rank, sample.n

        messages.report_constant_columns(sample.scale, sample.names)
        if sample.n_counted < 5 * rank:
            messages.warn(
                f"{sample.n_counted} rows are too few for {rank} sources, which then fit single "
                "rows. Lower n_components.",
                messages.IdentificationWarning,
            )
        reach = 4 * _GAUSSIAN_SPREAD / np.sqrt(max(sample.n, sample.n_counted))
        if (gaussian := np.count_nonzero(np.abs(self.tails_) < reach)) > 1:
            messages.warn(
                f"{gaussian} of the sources look Gaussian, and any rotation of such sources fits "
                "as well. Do not interpret those whose tails_ are near zero.",
                messages.IdentificationWarning,
            )
        self._record_stop(result["stop"], result["iterations"], self.max_iter)

    def _linear_map(self) -> tuple[Floats, Floats]:
        return self.mean_, self.components_

    def _describe(self) -> tuple[str, dict[str, Floats]]:
        return "Independent components", {
            "share": np.mean(self.loadings_**2, axis=0),
            "tails": self.tails_,
        }
