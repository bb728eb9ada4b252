"""How a fit went, and the whole of a fitted model."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from loadstone._common import messages
from loadstone._common.value import Value
from loadstone._data.weights import WeightSums
from loadstone._estimator.columns import Columns


class Record(Value):
    """What a model has no use for is None. One that was written down has no record to speak of."""

    n_samples: float | None = None
    n_iter: int | None = None
    converged: bool | None = None
    log_likelihoods: list[float] | None = None  # totals, after each iteration
    is_online: bool = False  # whether a model stood in for the earlier rows
    weight_sums: WeightSums | None = None  # if the rows had weights
    # Moments may not say where the rows lie: they lack a mean, or are of what lies behind items.
    origin: Literal["known", "unknown", "ordinal"] = "known"
    labels: Annotated[NDArray[np.intp] | None, "_"] = None  # the cluster of each fitted row

    @classmethod
    def of(cls, n: float, stop: str, per_row: Any, weight_sums: WeightSums | None = None) -> Self:
        """From the log-likelihood per row after each iteration."""
        totals = [n * value for value in per_row]
        return cls(n, len(totals), stop == "converged", totals, weight_sums=weight_sums)

    @property
    def all_weights(self) -> WeightSums:
        return self.weight_sums or WeightSums.of_ones(self.n_samples or 0)

    def require_origin(self) -> None:
        """Before rows are scored."""
        if self.origin == "ordinal":
            raise ValueError(
                "This model is of polychoric correlations, and does not know the items' "
                "thresholds, so it cannot score rows. FactorAnalysis can."
            )
        if self.origin == "unknown":
            messages.report_unknown_mean()


class Fitted(Value):
    columns: Columns
    value: Value
    record: Record = Record()
    metadata: dict[str, Any] | None = None  # from a saved file

    def without_rows(self) -> Self:
        """What goes into a file, or to a worker: nothing that grows with the fitted rows."""
        return self.but(record=self.record.but(labels=None))
