"""What every estimator shares: reading X, and fits that change all or nothing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from loadstone._common import messages
from loadstone._common import schema as rule
from loadstone._data.chunks import ChunkStream
from loadstone._data.frames import column_labels, is_frame, label_mismatch, savable_label
from loadstone._data.moments import Moments, as_moments
from loadstone._data.opening import Rows, is_lazy, open_rows, require_repeatable, row_by_row
from loadstone._data.reading import listed, read_table
from loadstone._data.table import Table, columns_like
from loadstone._data.weights import WeightSums
from loadstone._export import skl2onnx as _skl2onnx

_ROW_METHODS = (
    *("transform", "inverse_transform", "posterior", "factor_scores", "score_samples"),
    *("predict", "predict_proba", "impute", "denoise"),
)


class Model(rule.Saved):
    """Its per-row methods take chunks, files and Dask collections, and are lazy on them."""

    _harmless_cell = np.nan  # the per-row methods take a row of these

    def __init_subclass__(cls, **kwargs: Any) -> None:
        # These go outside scikit-learn's wrappers, which would make a data frame of a lazy result.
        super().__init_subclass__(**kwargs)
        for name in _ROW_METHODS:
            if name in cls.__dict__:
                setattr(cls, name, row_by_row(cls.__dict__[name]))

    def onnx_parser(self) -> Callable[..., Any]:
        """Tells skl2onnx which outputs this estimator has at its place in a Pipeline."""
        return partial(_skl2onnx.declare_step, self)

    def onnx_shape_calculator(self) -> Callable[..., None]:
        """Tells skl2onnx the shapes of those outputs."""
        return _skl2onnx.shape_step

    def onnx_converter(self) -> Callable[..., None]:
        """Gives skl2onnx the nodes that compute those outputs."""
        return _skl2onnx.convert_step

    def __sklearn_is_fitted__(self) -> bool:
        return any(name[-1] == "_" != name[0] for name in vars(self))

    def _require_fit(self) -> None:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)

    def _lazy_rows(self, X: Any) -> Any:
        """What the per-row methods should stream, given these."""
        return X

    def _snapshot(self) -> Self:
        """A fitted copy that a later fit does not change."""
        self._require_fit()
        return self._draft()

    def _draft(self) -> Self:
        draft = type(self).__new__(type(self))
        draft.__dict__.update(self.__dict__)
        return draft

    @contextmanager
    def _drafting(self) -> Iterator[Self]:
        """Gives a copy to fit. This estimator takes its state only if nothing is raised."""
        yield (draft := self._draft())
        self.__dict__ = draft.__dict__

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        if tags.transformer_tags:
            tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class Transformer(Model, TransformerMixin):
    _SAVED: ClassVar = {"_sklearn_output_config": rule.maybe(rule.instance(dict))}


def _fit_transform(self: Any, X: Any, y: Any = None, **fit_params: Any) -> Any:
    """Fits, and returns `transform(X)`."""
    require_repeatable(X)
    return self.fit(X, y, **fit_params).transform(X)


# Set after the class is made, so that only `transform` is wrapped.
Transformer.fit_transform = _fit_transform


class Estimator(Model, BaseEstimator):
    """It takes rows with the features that it was fitted to."""

    _labels: list[Any] | None = None
    _mean_is_known = True
    _is_ordinal = False
    _weight_sums: WeightSums | None = None  # for partial_fit, if the rows had weights
    _SAVED: ClassVar = {
        **dict.fromkeys(["_mean_is_known", "_is_ordinal"], rule.flag),
        "_weight_sums": rule.maybe(rule.instance(WeightSums)),
        "n_features_in_": rule.size("p"),
        "feature_names_in_": rule.maybe(rule.names("p")),
        "_labels": rule.maybe(rule.each(rule.instance(object), "p")),
        "_n_samples": rule.maybe(rule.amount),
        "loglike_": rule.maybe(rule.each(rule.number)),
        "n_iter_": rule.maybe(rule.count),
        "converged_": rule.maybe(rule.flag),
    }

    def _progress_plots(self) -> list[str]:
        return ["convergence"] if getattr(self, "n_iter_", 0) > 1 else []

    def _record_progress(self, result: dict[str, Any]) -> None:
        self._n_samples: float = result["weight"]
        self.loglike_ = [self._n_samples * per_row for per_row in result["log_likelihoods"]]
        self.n_iter_ = len(self.loglike_)
        self.converged_ = result["stop"] == "converged"

    def _record_stop(
        self, stop: str, iterations: int, max_iter: int, remedy: str = "Raise max_iter."
    ) -> None:
        self.n_iter_, self.converged_ = iterations, stop == "converged"
        messages.report_stop(stop, max_iter, remedy)

    def _read(self, X: Any) -> Table:
        """Rows in memory, ready for a fitted model."""
        return self._prepared(self._read_as_given(X))

    def _prepared(self, table: Table) -> Table:
        return table

    def _read_as_given(self, X: Any, sample_weight: ArrayLike | None = None) -> Table:
        self._require_fit()
        # scikit-learn's check costs far more than scoring a row, so a plain match skips it.
        plain = type(X) is np.ndarray and "feature_names_in_" not in self.__dict__
        if plain and X.shape[1:] == (self.n_features_in_,):
            return read_table(X, sample_weight)
        if is_frame(X):
            self._match_features(X, reset=False)  # a wrong name says more than a wrong cell
            return read_table(X, sample_weight)
        table = read_table(X, sample_weight, sparse=True)
        self._match_features(table.cells, reset=False)
        return table

    def _open(self, X: Any, sample_weight: ArrayLike | None) -> Rows:
        """Rows of any kind, for a fitted model."""
        self._require_fit()
        if is_lazy(X):
            return self._open_matched(X, sample_weight, reset=False)
        return self._read_as_given(X, sample_weight)

    def _open_matched(self, X: Any, sample_weight: Any, reset: bool, one_pass: bool = True) -> Rows:
        rows = open_rows(X, sample_weight, one_pass)
        self._match_features(X if is_frame(X) else columns_like(rows.names, rows.n_features), reset)
        return rows

    def _open_data(self, X: Any, sample_weight: Any, reset: bool) -> Rows | Moments:
        if not isinstance(X, Moments):
            return self._open_matched(X, sample_weight, reset)
        self._match_features(as_moments(X, sample_weight)._as_columns(), reset)
        return X

    def _open_for_fit(self, X: Any, sample_weight: Any, reset: bool = True) -> Rows | Moments:
        self._mean_is_known = not isinstance(X, Moments) or X.mean is not None
        self._is_ordinal = isinstance(X, Moments) and X.kind == "polychoric"
        data = self._open_data(X, sample_weight, reset)
        if not isinstance(data, Moments):
            data.require_two_rows()
        if isinstance(data, ChunkStream) and data.has_weights and not data.can_repeat:
            return Moments._of(data)  # which alone can be rescaled after the pass
        return data

    def _warn_if_mean_unknown(self) -> None:
        if self._is_ordinal:
            raise ValueError(
                "This model is of polychoric correlations, and does not know the items' "
                "thresholds, so it cannot score rows. FactorAnalysis can."
            )
        if not self._mean_is_known:
            messages.report_unknown_mean()

    def _match_features(self, X: Any, reset: bool) -> None:
        # scikit-learn's look at the names would be a large part of a small call.
        if reset and type(X) is np.ndarray and X.ndim == 2:
            self.__dict__.pop("feature_names_in_", None)
            self.n_features_in_, self._labels = X.shape[1], None
            return
        names = column_labels(X) or []
        if reset and set(map(type, names)) == {str} and len(set(names)) == len(names):
            self.feature_names_in_ = np.array(names, object)
            self.n_features_in_, self._labels = len(names), None
            return
        if not reset and names and names == listed(self.__dict__.get("feature_names_in_", [])):
            return
        # scikit-learn checks only labels that are text, and only beside others that are.
        fitted = self.__dict__.get("feature_names_in_", self._labels)
        is_text = "feature_names_in_" in self.__dict__ and set(map(type, names)) == {str}
        is_comparable = not (reset or is_text) and names and len(names) == self.n_features_in_
        if is_comparable and (fault := label_mismatch(fitted, names)):
            raise ValueError(f"X has {fault}. Its columns must be those of fit, in the same order.")
        validate_data(
            self,
            columns_like(names, len(names)) if names else X,
            reset=reset,
            skip_check_array=True,
        )
        if reset:
            is_plain = not names or hasattr(self, "feature_names_in_")
            self._labels = None if is_plain else list(map(savable_label, names))
