"""The path of penalties that a model with a lasso went along."""

from typing import TYPE_CHECKING, Annotated, Self

from loadstone._common.checks import Floats
from loadstone._common.messages import IdentificationWarning, warn
from loadstone._common.value import Value
from loadstone._native import core

if TYPE_CHECKING:
    from pandas import DataFrame


class PenaltyPath(Value):
    alpha: float  # the one that was taken
    steps: Annotated[Floats, "__"]  # each one's alpha, number of loadings, and BIC less the lowest

    @classmethod
    def of(cls, result: core.LassoFit, unit: float = 1.0) -> Self:
        return cls(unit * result.alpha, result.path * [unit, 1, 1])

    @property
    def table(self) -> "DataFrame":
        import pandas as pd

        frame = pd.DataFrame(self.steps, columns=["alpha", "n_loadings", "bic"])
        return frame.astype({"n_loadings": int})


def report_if_empty(components: Floats) -> None:
    if not components.any():
        message = "Every loading is zero: the data have no such structure, or alpha is too high."
        warn(message, IdentificationWarning)
