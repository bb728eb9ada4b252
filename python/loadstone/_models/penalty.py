"""What the models with a lasso share."""

from typing import TYPE_CHECKING, Any, ClassVar

from loadstone._common import messages
from loadstone._common import schema as rule
from loadstone._common.checks import Floats, check_number
from loadstone._estimator.base import Model
from loadstone._models.linear_map import check_solver_settings

if TYPE_CHECKING:
    from pandas import DataFrame


class Penalised(Model):
    """The settings and results of a path of penalties."""

    alpha: float | None
    l1_ratio: float
    _SAVED: ClassVar = {"alpha_": rule.amount, "_path": rule.array("__")}

    @property
    def path_(self) -> "DataFrame":
        """Each alpha that was tried, its number of loadings, and their BIC less the lowest."""
        import pandas as pd

        self._require_fit()
        return pd.DataFrame(self._path, columns=["alpha", "n_loadings", "bic"]).astype(
            {"n_loadings": int}
        )

    def _check_penalty(self) -> None:
        if self.alpha is not None:
            check_number("alpha", self.alpha, 0)
        check_number("l1_ratio", self.l1_ratio, 0.01, most=1)
        check_solver_settings(self)

    def _record_path(self, result: dict[str, Any], unit: float = 1.0) -> None:
        self.alpha_: float = unit * result["alpha"]
        self._path: Floats = result["path"] * [unit, 1, 1]

    def _report_if_empty(self, components: Floats) -> None:
        if not components.any():
            messages.warn(
                "Every loading is zero: the data have no such structure, or alpha is too high.",
                messages.IdentificationWarning,
            )

    def _path_plots(self) -> list[str]:
        return ["path"] if len(self._path) else []
