"""Scores that are a linear map of a row."""

from collections.abc import Callable
from functools import cached_property
from typing import Annotated, Any

import numpy as np

from loadstone._common.checks import Floats
from loadstone._common.messages import by_factor, name_columns
from loadstone._common.value import Value
from loadstone._data.table import Table
from loadstone._native import core


class LinearMap(Value):
    """It takes a row to `weights @ (row - centre)`."""

    centre: Annotated[Floats, "p"]
    weights: Annotated[Floats, "qp"]

    def apply(self, table: Table, completed: Callable[[Table], Floats]) -> Floats:
        """`completed` fills the holes of the rows that have any."""
        results = table.result(len(self.weights))
        if core.project(table.cells, self.centre, self.weights, results):
            return results
        for rows, cells in table.dense_pieces(np.flatnonzero(~np.isfinite(results[:, 0]))):
            for _, column in np.argwhere(np.isinf(cells))[:1]:
                table.refuse_infinity(column)
            if np.isnan(cells).any():
                cells = completed(Table(cells.astype(float), table.names))
            results[rows] = project(cells, self.centre, self.weights)
        return results


class LinearScores(Value):
    """A model that has such a map, and `loadings` of features on its scores."""

    title = "model"  # what a message calls it

    @cached_property
    def linear_map(self) -> LinearMap:
        raise NotImplementedError

    @property
    def n_scores(self) -> int:
        return len(self.linear_map.weights)

    def score_columns(self, table: Table, settings: dict[str, Any]) -> dict[str, Any]:
        return by_factor(self.scores(table))

    def scores(self, table: Table) -> Floats:
        return self.linear_map.apply(table, self.completed)

    def completed(self, table: Table) -> Floats:
        """Rows with holes, each with its expected value there."""
        where = name_columns(table.names, [int(table.holed_columns().argmax())])
        raise ValueError(
            f"X contains NaN in {where}, and this {self.title} has no model of missing cells. "
            "Fill them, as FactorImputer does."
        )


def project(cells: Any, centre: Floats, weights: Floats) -> Floats:
    """(cells - centre) @ weights.T, in float64."""
    results = np.empty((cells.shape[0], len(weights)))
    core.project(cells, centre, weights, results)
    return results


def correlations(covariances: Floats, variances: Floats) -> Floats:
    """From the (p, q) covariances of features with scores of unit variance. A constant has none."""
    scale = np.sqrt(variances[:, None])
    return np.divide(covariances, scale, out=np.zeros_like(covariances), where=scale > 0)
