"""The attributes and methods that CCA and PLS share."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score

from loadstone._common.checks import Floats
from loadstone._data.moments import Moments
from loadstone._data.opening import Accepts, open_table
from loadstone._data.stream import Rows
from loadstone._data.table import Table
from loadstone._estimator.base import Attribute, Learnt, fitted_of
from loadstone._estimator.capabilities import Inverts, Scores, per_row
from loadstone._estimator.columns import Columns
from loadstone._estimator.progress import Monitor
from loadstone._models.multiview.views import (
    Views,
    labels_of,
    read_targets,
    require_paired_rows,
    require_rows,
    require_same_labels,
    split,
)


class CrossDecomposition(
    MultiOutputMixin, RegressorMixin, Scores, Inverts, auto_wrap_output_keys=None
):  # type: ignore[call-arg]
    """The value is `RelatedViews`, and the estimator has `_relate` in place of `_fit`."""

    views: Sequence[int] | None
    _example_cell = 0.0

    n_components_, loadings_ = Attribute("value.n_scores"), Attribute()
    coef_, intercept_ = Attribute("value.coefficients"), Attribute("value.y.mean")
    x_weights_, y_weights_ = Attribute("value.x.weights"), Attribute("value.y.weights")
    x_loadings_, y_loadings_ = Attribute("value.x.loadings"), Attribute("value.y.loadings")
    x_rotations_, y_rotations_ = Attribute("value.x.rotations"), Attribute("value.y.rotations")

    @per_row
    def transform(self, X: ArrayLike, y: Any = None) -> Any:
        """The scores of X, of shape (n, q); with y, a tuple of each view's."""
        return super(Scores, self).transform(X, y)

    @per_row
    def predict(self, X: ArrayLike) -> Floats:
        """(X - its fitted mean) @ coef_.T + intercept_."""
        return self._value.predict(self._read(X))

    def score(self, X: ArrayLike, y: Any, sample_weight: Any = None) -> float:
        """R squared of `predict`, as the mean over the columns of y."""
        predicted = np.asarray(self.predict(X))
        target = self._read_y(X, y, len(predicted))
        return float(r2_score(target.cells, predicted, sample_weight=sample_weight))

    def _transform(self, X: Any, y: Any = None) -> Any:
        scores = self._value.scores(self._read(X))
        if y is None:
            return scores
        return scores, *self._value.y_scores(self._read_y(X, y, len(scores)))

    def _open(self, X: Any, y: Any, sample_weight: Any, accepts: Accepts) -> tuple[Any, Columns]:
        """With `views`, X is the joint table, and the model's features are its first view."""
        if self.views is None:
            if isinstance(X, Moments):
                raise ValueError("Moments are of X and y together. Pass their sizes in views=.")
            require_paired_rows(X, y)
            rows, columns = super()._open(
                X, y, sample_weight, Accepts(moments=False, fewest_rows=0)
            )
            return Views(rows, y), columns
        data, joint = super()._open(X, y, sample_weight, accepts)
        sizes = list(self.views) if np.iterable(self.views) else []
        valid = all(isinstance(size, int | np.integer) and size > 0 for size in sizes)
        if y is not None or not valid or len(sizes) < 2 or sum(sizes) != joint.count:
            raise ValueError(
                f"views must be sizes that sum to the {joint.count} columns of X, with no y."
            )
        p = int(sizes[0])
        return data, Columns.of(None if joint.labels is None else joint.labels[:p], p)

    def _fit(self, data: Views | Rows | Moments, monitor: Monitor) -> Learnt:
        if isinstance(data, Views):
            sizes, is_flat, labels = data.sizes, data.is_flat, labels_of(data.others)
        else:
            sizes, is_flat = list(map(int, self.views)), False  # type: ignore[arg-type]
            labels = [] if data.names is None else list(data.names[sizes[0] :])
        names = [None if label is None else str(label) for label in labels] or None
        state_of = monitor.state_of
        monitor.state_of = lambda value: state_of(value.but(is_flat=is_flat, y_names=names))
        value, record = self._relate(data, sizes, monitor)
        return value.but(is_flat=is_flat, y_names=names), record

    def _relate(self, data: Views | Rows | Moments, sizes: list[int], monitor: Monitor) -> Learnt:
        """`sizes` are the numbers of columns in the views."""
        raise NotImplementedError

    def _read(self, X: Any, sample_weight: ArrayLike | None = None) -> Table:
        """A model that was fitted to one table of all the views takes such tables too."""
        if self.views is None or tuple(getattr(X, "shape", ()))[1:] != (sum(self._value.sizes),):
            return super()._read(X, sample_weight)
        fitted, joint, p = fitted_of(self), open_table(X, sample_weight), self._value.sizes[0]
        if y_names := self._value.y_names:
            first = [None] * p if fitted.columns.labels is None else fitted.columns.labels
            require_same_labels("X", labels_of([joint]), [*first, *y_names])
        names = None if joint.names is None else joint.names[:p]
        fitted.columns.match(names, p, self)
        fitted.record.require_origin()
        return replace(joint, cells=joint.cells[:, :p], names=names)

    def _read_y(self, X: Any, y: Any, rows: int) -> Table:
        """As one table, once its rows and columns are known to be the right ones."""
        require_paired_rows(X, y)
        tables = read_targets(y)[0]
        sizes, fitted = [table.n_features for table in tables], self._value.sizes[1:]
        if sizes not in (fitted, [sum(fitted)]):
            now, then = (" + ".join(map(str, counts)) for counts in (sizes, fitted))
            raise ValueError(f"y has {now} columns, and had {then} in fit.")
        for table in tables:
            require_rows(table, rows)
        for part in split(fitted) if self._value.y_names else []:
            require_same_labels("y", labels_of(tables)[part], self._value.y_names[part])
        return (
            tables[0] if len(tables) == 1 else Table(np.hstack([table.cells for table in tables]))
        )
