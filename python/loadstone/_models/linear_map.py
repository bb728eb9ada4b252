"""What the models whose scores are a linear map of a row share."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin

from loadstone._common import schema as rule
from loadstone._common.checks import Floats, check_count, check_number
from loadstone._data.table import Table, name_columns
from loadstone._estimator.base import Estimator, Transformer
from loadstone._export.onnx import Graph
from loadstone._export.summary import Summary, factor_labels, feature_labels, size_of
from loadstone._native import core


class LinearScores(ClassNamePrefixFeaturesOutMixin, Transformer, Estimator):
    """`loadings_` are the correlations of features with scores, or what stands for them."""

    _harmless_cell = 0.0
    n_components_: int
    loadings_: Floats
    _SAVED: ClassVar = {
        "n_components_": rule.size("q"),
        "loadings_": rule.array("_q"),
    }

    def transform(self, X: ArrayLike) -> Floats:
        """The scores of each row, of shape (n, q)."""
        return self._project(self._read(X), *self._linear_map())

    def summary(self) -> Summary:
        """Tables of the components and the loadings."""
        import pandas as pd

        self._require_fit()
        name, columns = self._describe()
        labels = factor_labels(self.n_components_)
        tables = {
            "components": pd.DataFrame(columns, labels),
            "loadings": pd.DataFrame(self.loadings_, feature_labels(self), labels),
        }
        notes = [] if getattr(self, "converged_", True) else ["The fit did not converge."]
        return Summary(f"{name}: {size_of(self)}, q = {self.n_components_}", tables, notes)

    def __sklearn_is_fitted__(self) -> bool:
        return "n_components_" in self.__dict__

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def _linear_map(self) -> tuple[Floats, Floats]:
        """The centre (p,) and the weights (q, p)."""
        raise NotImplementedError

    def _describe(self) -> tuple[str, dict[str, Floats]]:
        """The model's name, and some numbers for each component. The first is its size."""
        raise NotImplementedError

    def _completed(self, table: Table) -> Floats:
        """Rows with holes, each with its expected value there."""
        column = int(table.holed_columns().argmax())
        raise ValueError(
            f"X contains NaN in {name_columns(table.names, [column])}, and this "
            f"{type(self).__name__} has no model of missing cells. Fill them, as FactorImputer "
            "does."
        )

    def _project(self, table: Table, centre: Floats, weights: Floats) -> Floats:
        self._warn_if_mean_unknown()
        results = table.result(len(weights))
        if core.project(table.cells, centre, weights, {"results": results}):
            return results
        for rows, cells in table.dense_pieces(np.flatnonzero(~np.isfinite(results[:, 0]))):
            for _, column in np.argwhere(np.isinf(cells))[:1]:
                table.refuse_infinity(column)
            own = np.empty((len(rows), len(weights)))
            if np.isnan(cells).any():
                cells = self._completed(Table(cells.astype(float), table.names))
            core.project(cells, centre, weights, {"results": own})
            results[rows] = own
        return results

    def _onnx_outputs(self, graph: Graph, rows: str) -> dict[str, str]:
        centre, weights = self._linear_map()
        return {"transform": graph.affine(rows, centre, weights.T)}

    def _score_columns(self, X: Any) -> dict[str, Any]:
        return dict(
            zip(factor_labels(self.n_components_), np.asarray(self.transform(X)).T, strict=True)
        )

    def _plots(self) -> list[str]:
        return ["spectrum", "loadings", "loading_plot"]


def check_solver_settings(model: Any) -> None:
    check_number("tol", model.tol, 0)
    check_count("max_iter", model.max_iter)


def correlations(covariances: Floats, variances: Floats, score_variances: Any = 1.0) -> Floats:
    """From the (p, q) covariances of features with scores. A constant has none."""
    scale = np.sqrt(variances[:, None] * score_variances)
    return np.divide(covariances, scale, out=np.zeros_like(covariances), where=scale > 0)
