"""What every estimator shares: reading X, callbacks, and fits that change all or nothing."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.callback import CallbackSupportMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from loadstone import _imputation, _onnx
from loadstone import _schema as rule
from loadstone._arguments import (
    Floats,
    check_count,
    require_memory,
    require_positive_noise,
    seed_from,
)
from loadstone._imputation import MixtureParameters
from loadstone._input import labelled_like, read_table
from loadstone._sources import Rows, is_lazy, open_rows, require_repeatable, row_by_row
from loadstone._table import Table, columns_like

# The core calls it after each iteration, with a function that gives the present parameters.
# It returns whether to stop.
Monitor = Callable[[Callable[[], Any]], bool]


_ROW_METHODS = (
    *("transform", "inverse_transform", "posterior", "factor_scores", "score_samples"),
    *("predict", "predict_proba", "impute", "denoise"),
)


class Transformer(TransformerMixin, BaseEstimator, rule.Saved):
    """Its per-row methods take chunks, files and Dask collections, and are lazy on them."""

    _SAVED: ClassVar = {"_sklearn_output_config": rule.maybe(rule.instance(dict))}

    def onnx_converter(self) -> Callable[..., None]:
        """With these two, skl2onnx exports this estimator's `transform`."""
        return _onnx.convert_step

    def onnx_shape_calculator(self) -> Callable[..., None]:
        return _onnx.shape_step

    def __init_subclass__(cls, **kwargs: Any) -> None:
        # These go outside scikit-learn's wrappers, which would make a data frame of a lazy result.
        super().__init_subclass__(**kwargs)
        for name in _ROW_METHODS:
            if name in cls.__dict__:
                setattr(cls, name, row_by_row(cls.__dict__[name]))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _lazy_rows(self, X: Any) -> Any:
        """What the per-row methods should stream, given these."""
        return X

    def _snapshot(self) -> Self:
        """A fitted copy that a later fit does not change."""
        check_is_fitted(self)
        return self._draft()

    def _draft(self) -> Self:
        draft = type(self).__new__(type(self))
        draft.__dict__.update(self.__dict__)
        return draft


def _fit_transform(self: Any, X: Any, y: Any = None, **fit_params: Any) -> Any:
    """Fits, and returns `transform(X)`."""
    require_repeatable(X)
    return self.fit(X, y, **fit_params).transform(X)


# Set after the class is made, so that only `transform` is wrapped.
Transformer.fit_transform = _fit_transform


class LatentModel(CallbackSupportMixin, ClassNamePrefixFeaturesOutMixin, Transformer):
    """A density with latent variables, as a scikit-learn estimator."""

    _labels: list[Any] | None = None
    _SAVED: ClassVar = {
        "n_features_in_": rule.size("p"),
        "feature_names_in_": rule.maybe(rule.names("p")),
        "_labels": rule.maybe(rule.each(rule.instance(object), "p")),
        "_n_samples": rule.maybe(rule.amount),
        "loglike_": rule.maybe(rule.each(rule.number)),
        "n_iter_": rule.maybe(rule.count),
        "converged_": rule.maybe(rule.flag),
    }

    def score_samples(self, X: ArrayLike) -> Floats:
        """The log-likelihood of each row, of shape (n,)."""
        table = self._read(X)
        values = table.result()
        self._score(table, log_density=values)
        return values

    def score(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """The mean log-likelihood of the rows."""
        total, _, weight = self._total_log_likelihood(self._open(X, sample_weight))
        return total / weight

    def aic(self, X: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Akaike's information criterion on X. Lower is better."""
        total, _, _ = self._total_log_likelihood(self._open(X, sample_weight))
        return -2 * total + 2 * self._n_parameters()

    def bic(self, X: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The Bayesian information criterion on X. Lower is better."""
        total, n, _ = self._total_log_likelihood(self._open(X, sample_weight))
        return -2 * total + float(np.log(n)) * self._n_parameters()

    def impute(self, X: ArrayLike, return_std: bool = False) -> Any:
        """X with each missing cell replaced by its mean, given the observed cells of its row.

        With `return_std`, also the standard deviations, which are zero for observed cells. A data
        frame gives data frames with its labels.
        """
        means, deviations = _imputation.impute(self._read(X), self._as_mixture(), return_std)
        if deviations is None:
            return labelled_like(X, means)
        return labelled_like(X, means), labelled_like(X, deviations)

    def sample_imputations(
        self, X: ArrayLike, n_draws: int = 5, random_state: Any = None
    ) -> list[Any]:
        """Copies of X whose missing cells are drawn, given the observed ones."""
        table = self._read(X)
        if table.is_sparse:
            raise TypeError("Draws need dense rows. Pass X.toarray(), a part at a time.")
        check_count("n_draws", n_draws)
        generator = self._generator(n_draws * table.n_rows, random_state)
        if random_state is None:
            # Models that share a seed, such as bootstrap refits, must not share their noise.
            fingerprint = zlib.crc32(self.components_.tobytes() + self.noise_variance_.tobytes())
            generator = np.random.default_rng([int(generator.integers(2**62)), fingerprint])
        draws = _imputation.draw(table, self._as_mixture(), n_draws, generator)
        return [labelled_like(X, cells) for cells in draws]

    def denoise(self, X: ArrayLike) -> Any:
        """The expected signal, mean + L f, in every cell, whether observed or missing."""
        return labelled_like(X, _imputation.signal(self._read(X), self._as_mixture())[0])

    def __sklearn_is_fitted__(self) -> bool:
        return "components_" in self.__dict__

    def _score(self, table: Table, **outputs: Floats) -> None:
        """Has the core fill the named arrays."""
        raise NotImplementedError

    def _n_parameters(self) -> int:
        raise NotImplementedError

    def _set_parameters(self, parameters: Any) -> None:
        """Sets all that scoring needs, from the core's tuple."""
        raise NotImplementedError

    def _as_mixture(self) -> MixtureParameters:
        raise NotImplementedError

    def _progress_plots(self) -> list[str]:
        return ["convergence"] if getattr(self, "n_iter_", 0) > 1 else []

    def _check_saved(self) -> None:
        require_positive_noise(self.noise_variance_, self.components_)

    def _total_log_likelihood(self, rows: Rows) -> tuple[float, float, float]:
        """And the weight of the rows that are not blank, and of all."""
        return tuple(rows.total(self._sum_log_likelihood).tolist())

    def _sum_log_likelihood(self, table: Table) -> Floats:
        values = np.empty(table.n_rows)
        self._score(self._prepared(table), log_density=values)
        # A blank row has density 1.
        blank = table.blank_among(np.flatnonzero((values < 1e-9) & (values > -1e-9)))
        if table.weights is not None:
            values *= table.weights
        unseen, weight = table.taking(blank).total_weight(), table.total_weight()
        return np.array([values.sum(), weight - unseen, weight])

    def _record_progress(self, result: dict[str, Any]) -> None:
        self._n_samples: float = result["weight"]
        self.loglike_ = [self._n_samples * per_row for per_row in result["log_likelihoods"]]
        self.n_iter_ = len(self.loglike_)
        self.converged_ = result["stop"] == "converged"

    def _require_fit(self) -> None:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)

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
        if hasattr(X, "columns") and not is_lazy(X):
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
        is_frame = rows.names is not None and not is_lazy(X)
        self._match_features(X if is_frame else columns_like(rows.names, rows.n_features), reset)
        return rows

    def _generator(self, n_samples: int, random_state: Any) -> np.random.Generator:
        """For drawing this many rows."""
        self._require_fit()
        check_count("n_samples", n_samples)
        cells = 2.0 * n_samples * self.n_features_in_
        require_memory(cells, f"A sample of {n_samples:,} rows", "Draw it in parts.")
        return self._seeded(random_state)

    def _seeded(self, random_state: Any) -> np.random.Generator:
        """The seed defaults to the model's."""
        return np.random.default_rng(
            seed_from(self.random_state if random_state is None else random_state)
        )

    def _match_features(self, X: Any, reset: bool) -> None:
        validate_data(self, X, reset=reset, skip_check_array=True)
        # scikit-learn checks only labels that are text.
        labels = None
        if hasattr(X, "columns"):
            labels = [own if isinstance(own, int | float) else str(own) for own in X.columns]
        if reset:
            self._labels = None if hasattr(self, "feature_names_in_") else labels
        elif (
            labels and self._labels and labels != self._labels and set(labels) == set(self._labels)
        ):
            raise ValueError("The columns of X must be in the same order as they were in fit.")

    @contextmanager
    def _fitting(self, X: Any, y: Any, sample_weight: Any) -> Iterator[tuple[Self, Monitor | None]]:
        """Gives a copy to fit. This estimator takes its state only if nothing is raised."""
        context = self._init_callback_context(max_subtasks=None)
        task = {"X": X, "y": y, "metadata": {"sample_weight": sample_weight}}
        draft = self._draft()

        def monitor(parameters: Callable[[], Any]) -> bool:
            def attributes() -> dict[str, Any]:
                present = draft._draft()
                present._set_parameters(parameters())
                return present.__dict__

            iteration = context.subcontext(task_name="iteration")
            iteration.call_on_fit_task_begin(estimator=self, **task)
            return bool(
                iteration.call_on_fit_task_end(
                    estimator=self, reconstruction_attributes=attributes, **task
                )
            )

        context.call_on_fit_task_begin(estimator=self, **task)
        yield draft, monitor if getattr(self, "_skl_callbacks", None) else None
        context.call_on_fit_task_end(
            estimator=self, reconstruction_attributes=draft.__dict__, **task
        )
        self.__dict__ = draft.__dict__
