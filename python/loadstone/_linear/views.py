"""Several tables about the same rows."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import MultiOutputMixin, RegressorMixin

from loadstone import _schema as rule
from loadstone._arguments import Floats, require_memory
from loadstone._input import expand, read_table
from loadstone._linear import gaussian
from loadstone._linear.base import LinearScores
from loadstone._linear.sample import Sample, report_constant_features
from loadstone._moments import Moments, require_few_features
from loadstone._native import core
from loadstone._onnx import Graph
from loadstone._sources import Rows, open_rows
from loadstone._sources.chunks import Chunks, ChunkStream
from loadstone._table import Table

_PIECE_CELLS = 2**19
# Beyond this many features, a model does not keep their covariance for rows with holes.
MOST_HELD_FEATURES = 1000


class _SideBySide(Chunks):
    """Tables in memory cannot change, and are joined only a piece at a time."""

    _is_checked_by_content = False


class Views:
    """X, and the tables of y, which are in memory. X is anything that `fit` takes but `Moments`."""

    def __init__(self, first: Rows, y: Any) -> None:
        if y is None:
            raise ValueError("This estimator requires y to be passed, but the target y is None.")
        several = isinstance(y, list | tuple) and all(
            len(getattr(own, "shape", ())) == 2 for own in y
        )
        self.first, self.is_flat = first, not several and np.asarray(y).ndim == 1
        self.others = [read_target(own) for own in (y if several and len(y) else [y])]
        self.sizes = [own.n_features for own in (first, *self.others)]
        for own in self.others:
            self._require_rows(
                own, first.n_rows if isinstance(first, Table) else self.others[0].n_rows
            )
        self.names = np.array(
            [
                *(range(first.n_features) if first.names is None else first.names),
                *(
                    f"y: {name}"
                    for own in self.others
                    for name in (range(own.n_features) if own.names is None else own.names)
                ),
            ],
            object,
        )

    def joint(self) -> Rows:
        first = self.first
        if isinstance(first, Table) and (
            first.is_sparse
            or first.n_rows * sum(self.sizes) <= _PIECE_CELLS
            or sum(self.sizes) > 4096
        ):
            rows: Rows = self.beside(first, 0)
        else:
            pairs = lambda: ((own.cells, own.row_weights()) for own in self._pieces())  # noqa: E731
            weighted = not isinstance(first, Table) or first.weights is not None
            source = _SideBySide(
                pairs if weighted else lambda: (own.cells for own in self._pieces()),
                weighted=weighted,
            )
            rows = open_rows(source)
        rows.names = self.names
        rows.require_two_rows()
        return rows

    def _pieces(self) -> Iterator[Table]:
        if not isinstance(self.first, Table | ChunkStream):
            raise TypeError(
                "X cannot be a Dask collection here. Pass Moments of X and y, with views=."
            )
        step, done = max(_PIECE_CELLS // sum(self.sizes), 1024), 0
        for part in [self.first] if isinstance(self.first, Table) else self.first.parts():
            for start in range(0, part.n_rows, step):
                piece = part.between(start, min(start + step, part.n_rows))
                if done + piece.n_rows > self.others[0].n_rows:
                    raise ValueError(f"y has {self.others[0].n_rows:,} rows, and X has more.")
                yield self.beside(piece, done)
                done += piece.n_rows
        self._require_rows(self.others[0], done)

    def beside(self, piece: Table, start: int) -> Table:
        if not piece.is_sparse:
            size = 1.0 * piece.n_rows * sum(self.sizes)
            require_memory(size, "X beside y", "Pass them as one table, with views=.")
        cells = [piece.cells, *(own.cells[start : start + piece.n_rows] for own in self.others)]
        joined = (
            sparse.hstack(cells, "csr", float) if piece.is_sparse else np.hstack(cells, dtype=float)
        )
        return Table(joined, None, piece.weights)

    @staticmethod
    def _require_rows(table: Table, rows: int) -> None:
        if table.n_rows != rows:
            raise ValueError(
                f"X and y have inconsistent numbers of samples: {rows:,} and {table.n_rows:,}."
            )


def read_target(y: Any) -> Table:
    if not hasattr(y, "columns") and not sparse.issparse(y) and (y := np.asanyarray(y)).ndim == 1:
        y = y[:, None]
    try:
        return read_table(y)
    except ValueError as error:
        raise ValueError(str(error).replace("X has", "y has")) from None


class CrossDecomposition(MultiOutputMixin, RegressorMixin, LinearScores):
    """The attributes are scikit-learn's, and so are for standardised columns."""

    n_features_in_: int
    feature_names_in_: Any
    _covariance: Floats | None = None
    _y_names: list[str] | None = None
    _SAVED: ClassVar = {
        **dict.fromkeys(["x_weights_", "x_loadings_", "x_rotations_"], rule.array("pq")),
        **dict.fromkeys(["y_weights_", "y_loadings_", "y_rotations_"], rule.array("tq")),
        "coef_": rule.array("tp"),
        **dict.fromkeys(["_x_mean", "_x_std"], rule.array("p")),
        **dict.fromkeys(["intercept_", "_y_std"], rule.array("t")),
        "_covariance": rule.maybe(rule.array("__")),
        "_is_flat": rule.flag,
        "_y_names": rule.maybe(rule.each(rule.instance(str), "t")),
    }

    def transform(self, X: ArrayLike, y: ArrayLike | None = None) -> Any:
        """The scores of X, of shape (n, q); with y, a pair of those and y's."""
        scores = self._project(self._read(X), *self._linear_map())
        if y is None:
            return scores
        p = self.n_features_in_
        weights = (self.y_rotations_ / self._y_std[:, None]).T
        return scores, self._project_view(
            read_target(y), slice(p, p + len(self.intercept_)), self.intercept_, weights
        )

    def predict(self, X: ArrayLike) -> Floats:
        """(X - its fitted mean) @ coef_.T + intercept_."""
        values = self._project(self._read(X), self._x_mean, self.coef_)
        values += self.intercept_
        return values[:, 0] if self._is_flat else values

    def inverse_transform(self, X: ArrayLike) -> Floats:
        """The row of X that each row of its scores stands for."""
        self._require_fit()
        return expand(X, self.x_loadings_.T * self._x_std, self._x_mean)

    def _open_views(
        self, X: Any, y: Any, sample_weight: Any
    ) -> tuple[Views | Rows | Moments, list[int]]:
        """With `views`, X is the joint table, and the model's features are its first view."""
        if self.views is None:
            if isinstance(X, Moments):
                raise ValueError("Moments are of X and y together. Pass their sizes in views=.")
            views = Views(self._open_matched(X, sample_weight, reset=True), y)
            self._is_flat, self._mean_is_known = views.is_flat, True
            is_named = all(own.names is not None for own in views.others)
            self._y_names = (
                [name[3:] for name in views.names[views.sizes[0] :]] if is_named else None
            )
            return views, views.sizes
        data, sizes = self._open_for_fit(X, sample_weight), list(self.views)
        valid = all(isinstance(size, int | np.integer) and size > 0 for size in sizes)
        if y is not None or not valid or len(sizes) < 2 or sum(sizes) != self.n_features_in_:
            raise ValueError(
                f"views must be sizes that sum to the {self.n_features_in_} columns of X, with no "
                "y."
            )
        self.n_features_in_, self._labels, self._is_flat = int(sizes[0]), None, False
        self._y_names = None
        if hasattr(self, "feature_names_in_"):
            self._y_names = list(self.feature_names_in_[sizes[0] :])
            self.feature_names_in_ = self.feature_names_in_[: sizes[0]]
        return data, sizes

    def _record_scales(
        self, n: float, mean: Floats, deviations: Floats, covariance: Floats | None
    ) -> None:
        p = self.n_features_in_
        self._n_samples, self._x_mean, self.intercept_ = n, mean[:p], mean[p:]
        self._x_std, self._y_std = deviations[:p], deviations[p:]
        self._covariance = covariance if len(mean) <= MOST_HELD_FEATURES else None

    def _record_coefficients(self, slopes: Floats) -> None:
        """`slopes` are y's on the scores of X."""
        self.n_components_ = slopes.shape[1]
        self.coef_ = (slopes * self._y_std[:, None]) @ (self.x_rotations_.T / self._x_std)

    def _linear_map(self) -> tuple[Floats, Floats]:
        return self._x_mean, (self.x_rotations_ / self._x_std[:, None]).T

    def _completed(self, table: Table) -> Floats:
        if self._covariance is None:
            return super()._completed(table)
        p = self.n_features_in_
        return gaussian.completed(table, self._x_mean, self._covariance[:p, :p])

    def _check_y_names(self, table: Table, columns: slice) -> None:
        fitted = [*range(self.n_features_in_), *(self._y_names or [])][columns]
        if self._y_names and table.names is not None and list(map(str, table.names)) != fitted:
            raise ValueError(f"The columns of y must be as they were in fit: {fitted}.")

    def _read_as_given(self, X: Any, sample_weight: Any = None) -> Table:
        """A model that was fitted to one table of all the views takes such tables too."""
        self._require_fit()
        p = self.n_features_in_
        if self.views is not None and getattr(X, "shape", ())[1:] == (p + len(self.intercept_),):
            X = X.iloc[:, :p] if hasattr(X, "iloc") else X[:, :p]
        return super()._read_as_given(X, sample_weight)

    def _project_view(self, table: Table, columns: slice, mean: Floats, weights: Floats) -> Floats:
        if table.n_features != len(mean):
            raise ValueError(f"y has {table.n_features} columns, and had {len(mean)} in fit.")
        self._check_y_names(table, columns)
        if table.has_holes() and self._covariance is not None:
            table = Table(gaussian.completed(table, mean, self._covariance[columns, columns]))
        scores = table.result(len(weights))
        if not core.project(table.cells, mean, weights, {"results": scores}):
            raise ValueError("y contains NaN or infinity.")
        return scores

    def _onnx_outputs(self, graph: Graph, rows: str) -> dict[str, str]:
        values = graph("Add", graph.affine(rows, self._x_mean, self.coef_.T), self.intercept_)
        return super()._onnx_outputs(graph, rows) | {"predict": values}


def joint_moments(data: Views | Rows | Moments) -> Moments:
    if isinstance(data, Moments):
        return data
    require_few_features(sum(data.sizes) if isinstance(data, Views) else data.n_features)
    rows = data.joint() if isinstance(data, Views) else data
    moments = Moments._if_complete(rows)
    if not moments and rows.n_rows <= rows.n_features and rows.has_holes():
        raise ValueError(
            "With missing cells this needs more rows than columns. Fill them, as FactorImputer "
            'does, or use PLS with mode="probabilistic".'
        )
    moments = moments or Moments._through_holes(rows)
    if not np.diag(moments.covariance).any():
        raise ValueError("Every column of X is constant.")
    report_constant_features(np.diag(moments.covariance), rows.names)
    return moments


def wide_sample(data: Views | Rows | Moments, least: int) -> tuple[Sample, Table] | None:
    """Of X, if it is a complete table in memory with this many columns, and y is complete too."""
    if not (isinstance(data, Views) and isinstance(data.first, Table) and data.sizes[0] >= least):
        return None
    data.first.require_two_rows()
    sample = Sample(data.first, "each", 1)
    if sample.has_holes or any(own.has_holes() for own in data.others):
        return None
    report_constant_features(sample.variance, sample.names)
    return sample, data.first


def unit_scale(variances: Floats) -> Floats:
    return np.sqrt(np.where(variances > 0, variances, 1))


def split(sizes: Sequence[int]) -> list[slice]:
    ends = np.cumsum(sizes).tolist()
    return [slice(end - size, end) for size, end in zip(sizes, ends, strict=True)]
