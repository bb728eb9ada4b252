"""Fitted canonical correlations and partial least squares."""

from dataclasses import KW_ONLY
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np

from loadstone._common.checks import Floats
from loadstone._common.value import UNBOUNDED, Value
from loadstone._data.table import Table
from loadstone._models.linear_map import LinearMap, LinearScores
from loadstone._models.multiview import conditioning
from loadstone._models.multiview.views import split
from loadstone._native import core

# Beyond this many features, a model does not keep their covariance for rows with holes.
MOST_HELD_FEATURES = 1000
WILKS_COLUMNS = ["wilks", "F", "df1", "df2", "pvalue"]


class View(Value):
    """X, or all of y. The matrices are scikit-learn's, and so are for standardised columns."""

    mean: Annotated[Floats, "_"]
    deviations: Annotated[Floats, "_"]
    weights: Annotated[Floats, "_q"]
    loadings: Annotated[Floats, "_q"]
    rotations: Annotated[Floats, "_q"]

    @cached_property
    def linear_map(self) -> LinearMap:
        return LinearMap(self.mean, (self.rotations / self.deviations[:, None]).T)


class RelatedViews(LinearScores):
    x: View
    y: View
    sizes: list[int]  # the number of columns in X, and in each table of y
    coefficients: Annotated[Floats, "tp"]
    covariance: Annotated[Floats | None, "jj"]  # of all the columns
    loadings: Annotated[Floats, "pq"]
    _: KW_ONLY
    is_flat: bool = False  # whether y had shape (n,)
    y_names: Annotated[list[str | None] | None, "t"] = None

    @classmethod
    def of(
        cls, x: View, y: View, sizes: list[int], slopes: Floats, covariance: Any, *rest: Any
    ) -> Self:
        """`slopes` are y's on the scores of X. The rest are the fields from `loadings` on."""
        coefficients = (slopes * y.deviations[:, None]) @ (x.rotations.T / x.deviations)
        held = covariance if sum(sizes) <= MOST_HELD_FEATURES else None
        return cls(x, y, sizes, coefficients, held, *rest)

    def require_valid(self) -> None:
        t, p = self.coefficients.shape
        x, y = ({len(array) for array in view.fields().values()} for view in (self.x, self.y))
        joint = p + t if self.covariance is None else len(self.covariance)
        found = x, y, self.sizes[0], sum(self.sizes), joint
        if found != ({p}, {t}, p, p + t, p + t) or min(self.sizes) < 1:
            raise ValueError("the sizes of its views do not agree.")

    @cached_property
    def linear_map(self) -> LinearMap:
        return self.x.linear_map

    @cached_property
    def regression(self) -> LinearMap:
        return LinearMap(self.x.mean, self.coefficients)

    @property
    def mean(self) -> Floats:
        return self.x.mean

    @property
    def patterns(self) -> Floats:
        return self.x.loadings.T * self.x.deviations

    def completed(self, table: Table) -> Floats:
        if self.covariance is None:
            return super().completed(table)
        p = self.sizes[0]
        return conditioning.completed(table, self.x.mean, self.covariance[:p, :p])

    def predict(self, table: Table) -> Floats:
        values = self.regression.apply(table, self.completed)
        values += self.y.mean
        return values[:, 0] if self.is_flat else values

    def y_scores(self, y: Table) -> list[Floats]:
        """Those of each view after the first."""
        return [self._view_scores(y, part) for part in split(self.sizes[1:])]

    def _view_scores(self, y: Table, part: slice) -> Floats:
        table, mean, p = Table(y.cells[:, part]), self.y.mean[part], self.sizes[0]
        if table.has_holes() and self.covariance is not None:
            table = Table(conditioning.completed(table, mean, self.covariance[p:, p:][part, part]))
        scores, weights = table.result(self.n_scores), self.y.linear_map.weights[:, part]
        if not core.project(table.cells, mean, weights, scores):
            raise ValueError("y contains NaN or infinity.")
        return scores


class PartialLeastSquares(RelatedViews):
    x_explained: Annotated[Floats, "q"]
    y_explained: Annotated[Floats, "q"]

    title = "PLS"


class CanonicalCorrelations(RelatedViews):
    correlations: Annotated[Floats, "q"]
    stacked_weights: Annotated[Floats, "jq"]  # the views' canonical weights, one below another
    wilks: Annotated[Floats | None, "__", UNBOUNDED] = None
    # In probabilistic CCA, the covariances of all the columns with the shared factors.
    paths: Annotated[Floats | None, "jq"] = None

    title = "CCA"

    def require_valid(self) -> None:
        super().require_valid()
        has_columns = self.wilks is None or self.wilks.shape[1] == len(WILKS_COLUMNS)
        if len(self.stacked_weights) != sum(self.sizes) or not has_columns:
            raise ValueError("its canonical weights or tests have a wrong shape.")

    @property
    def canonical_weights(self) -> list[Floats]:
        return [self.stacked_weights[part] for part in split(self.sizes)]

    def gaussian(self, size: int) -> tuple[Floats, Floats, Floats]:
        """The first columns' mean, covariance, and covariances with the shared factors."""
        if self.covariance is None or self.paths is None:
            raise ValueError(
                "Probabilistic CCA needs no ridge, more rows than columns, and at most 1,000 of "
                "those."
            )
        covariance = self.paths @ self.paths.T
        for part in split(self.sizes):
            covariance[part, part] = self.covariance[part, part]
        return np.r_[self.x.mean, self.y.mean][:size], covariance[:size, :size], self.paths[:size]
