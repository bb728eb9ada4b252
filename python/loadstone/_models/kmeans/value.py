"""The centres that k-means has found."""

from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray

from loadstone._common.checks import Floats
from loadstone._common.value import Value
from loadstone._data.table import Table
from loadstone._native import core

Labels = NDArray[np.intp]


class Clustering(Value):
    centres: Annotated[Floats, "Kp"]
    origin: Annotated[Floats, "p"]  # rows are measured from it, so that an offset costs no digits
    sizes: Annotated[Floats, "K"]  # the weight of each cluster's rows
    variance: Annotated[Floats, "p"]  # of each column, in a sample if the rows were many
    inertia: float  # like the sizes, with sampling weights rescaled

    @classmethod
    def of(cls, found: core.Clustering) -> Self:
        return cls(found.centres, found.origin, found.weights, found.variance, found.inertia)

    def require_valid(self) -> None:
        if not (self.sizes.sum() > 0 and min(self.sizes.min(), self.variance.min()) >= 0):
            raise ValueError("its clusters have no rows, or a negative size or variance.")

    @property
    def n_scores(self) -> int:
        return len(self.centres)

    def score_columns(self, table: Table, settings: dict[str, Any]) -> dict[str, Any]:
        labels, distances = np.empty(table.n_rows, np.int32), table.result(self.n_scores)
        self.measure(table, labels, distances)
        return {"cluster": labels, "distance": distances.min(axis=1)}

    def scores(self, table: Table) -> Floats:
        self.measure(table, distances=(distances := table.result(self.n_scores)))
        return distances

    def labels(self, table: Table) -> Labels:
        self.measure(table, labels=(labels := np.empty(table.n_rows, np.int32)))
        return labels.astype(np.intp)

    def measure(
        self, table: Table, labels: NDArray[np.int32] | None = None, distances: Floats | None = None
    ) -> float:
        """Returns the table's inertia, and fills the arrays that are given."""
        with table:
            return core.score_kmeans(*table.native, self.centres, self.origin, labels, distances)

    def inertia_and_weight(self, table: Table) -> Floats:
        return np.array([self.measure(table), table.total_weight()])
