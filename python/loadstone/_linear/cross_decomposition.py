"""What CCA and PLS share."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin

from loadstone import _schema as rule
from loadstone._arguments import Floats
from loadstone._input import expand
from loadstone._linear import gaussian
from loadstone._linear.base import LinearScores
from loadstone._linear.views import Views, read_target, require_rows
from loadstone._moments import Moments
from loadstone._native import core
from loadstone._onnx import Graph
from loadstone._sources import Rows
from loadstone._table import Table

# Beyond this many features, a model does not keep their covariance for rows with holes.
MOST_HELD_FEATURES = 1000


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
        require_rows(target := read_target(y), len(scores))
        weights = (self.y_rotations_ / self._y_std[:, None]).T
        return scores, self._project_view(
            target, slice(p, p + len(self.intercept_)), self.intercept_, weights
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
        data = self._open_for_fit(X, sample_weight)
        sizes = list(self.views) if np.iterable(self.views) else []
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
