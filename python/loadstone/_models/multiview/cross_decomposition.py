"""What CCA and PLS share."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score

from loadstone._common import schema as rule
from loadstone._common.checks import Floats
from loadstone._data.moments import Moments
from loadstone._data.opening import Rows
from loadstone._data.reading import expand, read_table
from loadstone._data.table import Table, columns_like
from loadstone._export.onnx import Graph
from loadstone._models.linear_map import LinearScores
from loadstone._models.multiview import conditioning as gaussian
from loadstone._models.multiview.views import (
    Views,
    labels_of,
    read_targets,
    require_paired_rows,
    require_rows,
    require_same_labels,
    split,
)
from loadstone._native import core

# Beyond this many features, a model does not keep their covariance for rows with holes.
MOST_HELD_FEATURES = 1000


class CrossDecomposition(MultiOutputMixin, RegressorMixin, LinearScores):
    """The attributes are scikit-learn's, and so are for standardised columns."""

    n_features_in_: int
    feature_names_in_: Any
    _covariance: Floats | None = None
    _y_names: list[str | None] | None = None
    _SAVED: ClassVar = {
        **dict.fromkeys(["x_weights_", "x_loadings_", "x_rotations_"], rule.array("pq")),
        **dict.fromkeys(["y_weights_", "y_loadings_", "y_rotations_"], rule.array("tq")),
        "coef_": rule.array("tp"),
        **dict.fromkeys(["_x_mean", "_x_std"], rule.array("p")),
        **dict.fromkeys(["intercept_", "_y_std"], rule.array("t")),
        "_covariance": rule.maybe(rule.array("__")),
        "_is_flat": rule.flag,
        "_y_names": rule.maybe(rule.each(rule.maybe(rule.instance(str)), "t")),
    }

    def transform(self, X: ArrayLike, y: ArrayLike | None = None) -> Any:
        """The scores of X, of shape (n, q); with y, a pair of those and y's."""
        scores = self._project(self._read(X), *self._linear_map())
        if y is None:
            return scores
        return scores, self._project_y(self._read_y(X, y, len(scores)), slice(None))

    def score(self, X: ArrayLike, y: Any, sample_weight: Any = None) -> float:
        """R squared of `predict`, as the mean over the columns of y."""
        predicted = np.asarray(self.predict(X))
        target = self._read_y(X, y, len(predicted))
        return float(r2_score(target.cells, predicted, sample_weight=sample_weight))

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
            require_paired_rows(X, y)
            views = Views(self._open_matched(X, sample_weight, reset=True), y)
            self._is_flat, self._mean_is_known = views.is_flat, True
            self._y_names = [own if own is None else str(own) for own in labels_of(views.others)]
            return views, views.sizes
        data = self._open_for_fit(X, sample_weight)
        sizes = list(self.views) if np.iterable(self.views) else []
        valid = all(isinstance(size, int | np.integer) and size > 0 for size in sizes)
        if y is not None or not valid or len(sizes) < 2 or sum(sizes) != self.n_features_in_:
            raise ValueError(
                f"views must be sizes that sum to the {self.n_features_in_} columns of X, with no "
                "y."
            )
        p = self.n_features_in_ = int(sizes[0])
        self._is_flat, self._y_names = False, None
        for attribute in ("feature_names_in_", "_labels"):
            if (labels := getattr(self, attribute, None)) is not None:
                setattr(self, attribute, labels[:p])
                self._y_names = list(map(str, labels[p:]))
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

    def _sizes(self) -> list[int]:
        """The number of columns in each view."""
        return [self.n_features_in_, len(self.intercept_)]

    def _read_y(self, X: Any, y: Any, rows: int) -> Table:
        """As one table, once its rows and columns are known to be the right ones."""
        require_paired_rows(X, y)
        tables = read_targets(y)[0]
        sizes, fitted = [own.n_features for own in tables], self._sizes()[1:]
        if sizes not in (fitted, [sum(fitted)]):
            now, then = (" + ".join(map(str, own)) for own in (sizes, fitted))
            raise ValueError(f"y has {now} columns, and had {then} in fit.")
        for own in tables:
            require_rows(own, rows)
        for part in split(fitted) if self._y_names else []:
            require_same_labels("y", labels_of(tables)[part], (self._y_names or [])[part])
        return tables[0] if len(tables) == 1 else Table(np.hstack([own.cells for own in tables]))

    def _read_as_given(self, X: Any, sample_weight: Any = None) -> Table:
        """A model that was fitted to one table of all the views takes such tables too."""
        self._require_fit()
        p = self.n_features_in_
        if self.views is None or tuple(getattr(X, "shape", ()))[1:] != (sum(self._sizes()),):
            return super()._read_as_given(X, sample_weight)
        joint = read_table(X, sample_weight, sparse=True)
        if self._y_names:
            first = getattr(self, "feature_names_in_", self._labels or [None] * p)
            require_same_labels("X", labels_of([joint]), [*first, *self._y_names])
        names = None if joint.names is None else joint.names[:p]
        self._match_features(columns_like(names, p), reset=False)
        return replace(joint, cells=joint.cells[:, :p], names=names)

    def _project_y(self, y: Table, part: slice) -> Floats:
        """The scores of the view that has these columns of y."""
        table, mean = Table(y.cells[:, part]), self.intercept_[part]
        weights = (self.y_rotations_ / self._y_std[:, None])[part].T
        if table.has_holes() and self._covariance is not None:
            among_y = self._covariance[self.n_features_in_ :, self.n_features_in_ :]
            table = Table(gaussian.completed(table, mean, among_y[part, part]))
        scores = table.result(len(weights))
        if not core.project(table.cells, mean, weights, {"results": scores}):
            raise ValueError("y contains NaN or infinity.")
        return scores

    def _onnx_outputs(self, graph: Graph, rows: str) -> dict[str, str]:
        values = graph("Add", graph.affine(rows, self._x_mean, self.coef_.T), self.intercept_)
        return super()._onnx_outputs(graph, rows) | {"predict": values}
