"""Imputation as a step of a pipeline."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from sklearn.base import OneToOneFeatureMixin

from loadstone._common.checks import Floats
from loadstone._common.messages import HeywoodWarning, IdentificationWarning, silencing
from loadstone._common.value import Value
from loadstone._data.table import Table
from loadstone._estimator.base import Estimator, Learnt, fitted_of, learn_within, with_fitted
from loadstone._estimator.capabilities import Scores
from loadstone._estimator.progress import Monitor
from loadstone._models.factor.analysis import FactorAnalysis
from loadstone._models.factor.value import RotatedFactors
from loadstone._models.imputation import impute


class Imputation(Value):
    factors: RotatedFactors

    def scores(self, table: Table) -> Floats:
        return impute(table, self.factors.as_mixture, with_std=False)[0]


@dataclass(eq=False, repr=False)
class FactorImputer(OneToOneFeatureMixin, Scores, Estimator):
    """Fills each missing cell with its mean under a factor model, given the rest of its row.

    `transform` gives X with its holes filled, and its observed cells untouched.

    Parameters
    ----------
    n_components : int, "auto" or None, default "auto"
    random_state : int, RandomState, Generator or None, default 0
    verbose : bool, default False
        All as for `FactorAnalysis`.

    Attributes
    ----------
    model_ : FactorAnalysis
    n_features_in_ : int
    feature_names_in_ : array of shape (p,)
        Only if X had column names.
    """

    n_components: int | Literal["auto"] | None = "auto"
    _: KW_ONLY
    random_state: Any = 0

    _holds = Imputation

    @property
    def model_(self) -> FactorAnalysis:
        return with_fitted(self._analysis(), fitted_of(self).but(value=self._value.factors))

    def _analysis(self) -> FactorAnalysis:
        return FactorAnalysis(self.n_components, random_state=self.random_state)

    def _fit(self, data: Any, monitor: Monitor) -> Learnt:
        # These concern the reading of factors, not the imputations.
        with silencing(HeywoodWarning, IdentificationWarning):
            return learn_within(self._analysis(), data, monitor, Imputation)
