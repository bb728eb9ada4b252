"""Imputation as a step of a pipeline."""

from typing import Any, ClassVar, Literal, Self

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin

from loadstone._common.checks import Floats
from loadstone._common.messages import HeywoodWarning, IdentificationWarning, silencing
from loadstone._common.schema import instance
from loadstone._estimator.base import Transformer
from loadstone._models.factor.analysis import FactorAnalysis
from loadstone._models.imputation import impute


class FactorImputer(OneToOneFeatureMixin, Transformer, BaseEstimator):
    """Fills each missing cell with its mean under a factor model, given the rest of its row.

    Parameters
    ----------
    n_components : int, "auto" or None, default "auto"
    random_state : int, RandomState, Generator or None, default 0
        Both as for `FactorAnalysis`.

    Attributes
    ----------
    model_ : FactorAnalysis
    n_features_in_ : int
    feature_names_in_ : array of shape (p,)
        Only if X had column names.
    """

    _SAVED: ClassVar = {"model_": instance(FactorAnalysis)}

    def __init__(
        self, n_components: int | Literal["auto"] | None = "auto", *, random_state: Any = 0
    ) -> None:
        self.n_components = n_components
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fits `model_` to rows that may have holes."""
        model = FactorAnalysis(self.n_components, random_state=self.random_state)
        # These concern the reading of factors, not the imputations.
        with silencing(HeywoodWarning, IdentificationWarning):
            self.model_ = model.fit(X, sample_weight=sample_weight)
        return self

    def transform(self, X: ArrayLike) -> Floats:
        """X with its holes filled, and its observed cells untouched."""
        self._require_fit()
        return impute(self.model_._read(X), self.model_._as_mixture(), with_std=False)[0]

    @property
    def n_features_in_(self) -> int:
        self._require_fit()
        return self.model_.n_features_in_

    @property
    def feature_names_in_(self) -> Any:
        return self.model_.feature_names_in_
