"""What every mixture shares. To the core, each component is a factor model."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.callback import with_callbacks

from loadstone._common import messages
from loadstone._common import schema as rule
from loadstone._common.checks import (
    Floats,
    check_choice,
    check_count,
    check_flag,
    check_number,
    finite_array,
    require_at_most,
    require_memory,
    seed_from,
)
from loadstone._data.inspection import inspect_rows
from loadstone._data.opening import Rows
from loadstone._data.table import Names, Table
from loadstone._estimator.latent_model import Iterated, Monitor
from loadstone._export.model_summaries import summarise_mixture
from loadstone._export.onnx import Graph, mixture_outputs
from loadstone._export.summary import Summary, factor_labels
from loadstone._models.imputation import MixtureParameters, draw_rows
from loadstone._native import core

Labels = NDArray[np.intp]


def _is_share(value: Any, sizes: rule.Sizes) -> bool:
    """Files of formats 1 and 2 have one share for all the columns."""
    return rule.amount(value, sizes) or rule.array("p", least=0)(value, sizes)


class MixtureModel(Iterated):
    # Each column's variance within components, and the share of it that a row of the prior adds.
    _prior: tuple[Floats, Floats | float] | None = None
    # The blur of each column's cells, its commonest values, and their further blur, if measured.
    _ties: tuple[Floats, Floats, Floats] | None = None
    _online = False
    _SAVED: ClassVar = {
        "weights_": rule.array("K", least=0),
        "means_": rule.array("Kp"),
        "components_": rule.array("Kqp"),
        "noise_variance_": rule.array("Kp", least=0),
        "degrees_of_freedom_": rule.array("K", least=0.1, most=np.inf),
        "lower_bounds_": rule.maybe(rule.each(rule.number)),
        "lower_bound_": rule.maybe(rule.number),
        "_form": rule.together(rule.one_of("diagonal", "shared", "isotropic"), rule.flag),
        "_prior": rule.maybe(rule.together(rule.array("p", least=0), _is_share)),
        "_ties": rule.maybe(
            rule.together(rule.array("p", least=0), rule.array("Tp"), rule.array("Tp", least=0))
        ),
        "_online": rule.flag,
        "_first_weight": rule.maybe(rule.amount),
    }

    @with_callbacks
    def fit(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fits to rows of shape (n, p). Whole-number weights count rows."""
        self._check_settings()
        resumes = self._resumes()
        with self._fitting(X, y, sample_weight) as (draft, monitor):
            draft._fit(X, sample_weight, resumes, monitor)
        return self

    def fit_predict(
        self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Labels:
        """Fits, and returns `predict(X)`."""
        return self.fit(X, y, sample_weight).predict(X)

    def predict(self, X: ArrayLike) -> Labels:
        """The most probable component of each row."""
        table = self._read(X)
        labels = np.empty(table.n_rows)
        self._score(table, labels=labels)
        return labels.astype(np.intp)

    def predict_proba(self, X: ArrayLike) -> Floats:
        """The probability of each component for each row, of shape (n, K)."""
        table = self._read(X)
        responsibilities = table.result(len(self.weights_))
        self._score(table, responsibilities=responsibilities)
        return responsibilities

    def sample(self, n_samples: int = 1, random_state: Any = None) -> tuple[Floats, Labels]:
        """Rows drawn from the model, and their components. The seed defaults to the model's."""
        generator = self._generator(n_samples, random_state)
        count, p = self.means_.shape
        labels = generator.choice(count, n_samples, p=self.weights_)
        rows = np.empty((n_samples, p))
        groups = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels)))
        for k, members in enumerate(groups[:-1]):
            degrees = self.degrees_of_freedom_[k]
            scales: ArrayLike = ()
            if np.isfinite(degrees):
                scales = np.sqrt(degrees / generator.chisquare(degrees, len(members)))
            component = self.means_[k], self.components_[k], self.noise_variance_[k]
            draw_rows(component, generator, rows, members, scales)
        return rows, labels

    def summary(self) -> Summary:
        """Tables of the components, their means and the fit."""
        self._require_fit()
        return summarise_mixture(self)

    def _fit(self, X: Any, sample_weight: Any, resumes: bool, monitor: Monitor | None) -> None:
        rows = self._open_matched(X, sample_weight, reset=not resumes, one_pass=False)
        rows.require_two_rows()
        self._check_size(rows)
        inspect_rows(rows)
        with rows:
            result = core.fit_mixture(*rows.native, self._options(resumes), monitor)
        self._set_parameters(result["parameters"])
        self._record(result)
        self._ties = result["ties"] if self.noise_prior > 0 else None
        self._online, self._first_weight = False, self._n_samples
        self._weight_sums = rows.weight_sums
        self._report(result, rows.names)

    def _check_size(self, rows: Rows) -> None:
        count, q, p = self.n_components, self._structure()[0], rows.n_features
        require_at_most(q, p, "feature(s) of X", "n_factors")
        if isinstance(rows, Table):
            require_at_most(count, rows.n_rows, "rows of X")
        require_memory(8.0 * count * p * (q + 2), "A model of this size", "Ask for a smaller one.")

    def _options(self, resumes: bool) -> dict[str, Any]:
        count, (q, noise) = self.n_components, self._structure()
        if resumes and self.components_.shape[:2] != (count, q):
            raise ValueError(
                "warm_start needs the number and kind of components of the last fit, as "
                f"partial_fit does: {self.components_.shape[:2]}; got {(count, q)}."
            )
        degrees = np.inf if self.degrees_of_freedom is None else self.degrees_of_freedom
        return {
            "components": count,
            "factors": q,
            "noise": noise,
            "is_full": False,
            "ridge": 0,
            "noise_prior": self.noise_prior,
            "degrees_of_freedom": None if degrees == "fit" else degrees,
            "starts": self.n_init,
            "moves": self.moves,
            "pruning": None if self.pruning == "auto" else self.pruning,
            "tol": None if self.tol == "auto" else self.tol,
            "max_iter": self.max_iter,
            "seed": seed_from(self.random_state),
            "initial": self._as_mixture() if resumes else None,
            "prior": np.broadcast_arrays(*self._prior) if resumes and self._prior else None,
            "ties": None,
            "memory": None,
        }

    def _record(self, result: dict[str, Any]) -> None:
        self._record_progress(result)
        self._prior = result["prior"]
        self.lower_bounds_ = result["objectives"]
        self.lower_bound_ = self.lower_bounds_[-1]

    def _report(self, result: dict[str, Any], names: Names) -> None:
        messages.report_constant_columns(self.noise_variance_[0], names)
        messages.report_dependent_columns(result["dependent_columns"], names)
        if unused := np.count_nonzero(self.weights_ == 0):
            messages.warn(
                f"The data have no use for {unused} of the {self.n_components} components, whose "
                "weight is zero. Lower n_components.",
                messages.IdentificationWarning,
            )
        messages.report_stop(result["stop"], self.max_iter)

    def _set_parameters(self, parameters: MixtureParameters) -> None:
        self.weights_, self.means_, self.components_, self.noise_variance_ = parameters[:4]
        self.degrees_of_freedom_ = parameters[4]
        self.n_features_in_ = self.means_.shape[1]
        # The settings may change later; the count of parameters must not.
        self._form = self._structure()[1], self.degrees_of_freedom == "fit"

    def _as_mixture(self) -> MixtureParameters:
        arrays = self.weights_, self.means_, self.components_, self.noise_variance_
        return *arrays, self.degrees_of_freedom_

    def _check_saved(self) -> None:
        super()._check_saved()
        if abs(self.weights_.sum() - 1) > 1e-6:
            raise ValueError("its weights do not sum to 1.")

    def _onnx_outputs(self, graph: Graph, rows: str) -> dict[str, str]:
        outputs = mixture_outputs(graph, rows, self._as_mixture())
        return {name: own for name, own in outputs.items() if hasattr(self, name)}

    def _score_columns(self, X: Any) -> dict[str, Any]:
        table = self._read(X)
        count, q, _ = self.components_.shape
        labels, values = np.empty(table.n_rows), table.result()
        shares, outputs, factors = table.result(count), {}, {}
        if hasattr(self, "transform"):
            outputs["factor_means"] = means = table.result(q)
            factors = dict(zip(factor_labels(q), means.T, strict=True))
        self._score(table, labels=labels, log_density=values, responsibilities=shares, **outputs)
        return {
            "component": labels.astype(np.intp),
            "probability": shares.max(axis=1),
            **factors,
            "log_likelihood": values,
        }

    def _plots(self) -> list[str]:
        return ["means", *self._progress_plots()]

    def _feature_variances(self) -> Floats:
        return np.square(self.components_).sum(axis=1) + self.noise_variance_

    def _n_varying(self) -> int:
        return int(np.count_nonzero(self.noise_variance_[0]))

    def _score(self, table: Table, **outputs: Floats) -> None:
        with table:
            core.score_mixture(self._as_mixture(), table.cells, outputs)

    def _check_settings(self) -> None:
        check_count("n_components", self.n_components)
        check_number("noise_prior", self.noise_prior, 0)
        check_count("n_init", self.n_init)
        check_flag("moves", self.moves)
        check_choice("pruning", self.pruning, ["auto", False, True])
        if self.tol != "auto":
            check_number("tol", self.tol, 0)
        check_count("max_iter", self.max_iter)
        check_flag("warm_start", self.warm_start)

    def _structure(self) -> tuple[int, str]:
        """The number of factors that the settings ask for, and the kind of noise."""
        raise NotImplementedError

    def _title(self) -> tuple[str, str]:
        """The model's name, and what its components are like."""
        raise NotImplementedError


def checked_weights(name: str, values: ArrayLike, count: int | None) -> Floats:
    weights = finite_array(name, values, (count,))
    if abs(weights.sum() - 1) > 1e-6 or weights.min() < 0:
        raise ValueError(
            f"{name} must be non-negative and sum to 1; they sum to {weights.sum():g}."
        )
    return weights / weights.sum()
