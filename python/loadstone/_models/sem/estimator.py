"""The structural equation model, as users meet it."""

from collections.abc import Collection, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from loadstone._common import messages
from loadstone._common.checks import Floats, check_choice, spell
from loadstone._data.reading import read_table
from loadstone._estimator.base import Attribute, Estimator, Learnt, fitted_of
from loadstone._estimator.capabilities import Scores
from loadstone._estimator.columns import Columns
from loadstone._estimator.progress import Monitor
from loadstone._estimator.record import Record
from loadstone._models.fit_indices import FitIndices
from loadstone._models.sem import results
from loadstone._models.sem.estimation import Estimate
from loadstone._models.sem.groups import (
    Group,
    as_frames,
    group_codes,
    read_groups,
    require_variables,
    select,
)
from loadstone._models.sem.modification import modification_indices
from loadstone._models.sem.parameter_table import EQUALITIES, Options, Variables, build_table
from loadstone._models.sem.syntax import Definition, Relation, parse
from loadstone._models.sem.value import Inference, Structure
from loadstone._native import core

if TYPE_CHECKING:
    from pandas import DataFrame

_MOST_VARIABLES = 1000


@dataclass
class _Input:
    """The parsed syntax, and the data for its columns."""

    relations: list[Relation]
    definitions: list[Definition]
    groups: dict[str | None, Group]
    weight_sums = None  # each group's are in its moments


@dataclass(eq=False, repr=False)
class SEM(Scores, Estimator):
    """A structural equation model, in lavaan's syntax and with the defaults of its `sem()`.

    `fit` takes rows of any kind, `Moments`, or a mapping from groups to either. The model's columns
    are found by name; those of an array are x0, x1 and so on. Missing cells are handled by
    full-information likelihood. Sampling weights get the standard errors and scaled tests of "MLR".
    `transform` gives the expected factors given each row's observed cells, in the syntax's order.

    Parameters
    ----------
    syntax : str
    group : str, optional
        The column that holds each row's group.
    group_equal : names
        What is equal across groups: "loadings", "intercepts", "means", "regressions", "residuals",
        "residual.covariances", "lv.variances", "lv.covariances".
    group_partial : relations, such as ["visual =~ x2", "x7 ~ 1"]
        The exceptions to that.
    estimator : {"ML", "MLR"}, default "ML"
        "MLR" adds sandwich standard errors and a scaled test, for data that are not normal.
    std_lv : bool, default False
        Whether factors have a (residual) variance of 1, and not a first loading of 1.
    orthogonal : bool, default False
        Whether factors are uncorrelated, unless the syntax says otherwise.
    growth : bool, default False
        Whether intercepts are zero and the factors' means free, as in lavaan's `growth()`.
    meanstructure : bool, default False
        Whether means are modelled even if groups, missing cells and the syntax do not call for it.
    fixed_x : bool, default True
        Whether exogenous columns are given, so that their moments are no parameters.
    tol : float, default 1e-13
        The fit stops when the log-likelihood per row can rise by less than this.
    max_iter : int, default 1000
    verbose : bool, default False
        Whether to show a progress bar.

    Attributes
    ----------
    parameters_ : data frame
        Of lhs, op, rhs, group, label, est, se, z, pvalue, ci_lower, ci_upper and std_all.
    fit_indices_ : dict
        By lavaan's names. One that does not hold is absent, and its `withheld` has the reason.
    groups_ : list
        The groups' names as text, in the order of their numbers. One group has the name None.
    converged_, identified_ : bool
    loglike_ : list of float
        At the start and after each iteration, with that of any exogenous columns.
    n_iter_, n_features_in_ : int
    feature_names_in_ : array of shape (p,)
        The observed variables.

    Examples
    --------
    >>> import loadstone as ls
    >>> from sklearn.datasets import load_diabetes
    >>> frame = load_diabetes(as_frame=True).frame
    >>> model = ls.SEM("s5 ~ a*bmi; target ~ b*s5 + bmi; indirect := a*b").fit(frame)
    >>> print(model.parameters_.set_index("label").std_all["indirect"].round(2))
    0.17
    """

    syntax: str
    group: str | None = None
    group_equal: Collection[str] = ()
    _: KW_ONLY
    group_partial: Collection[str] = ()
    estimator: Literal["ML", "MLR"] = "ML"
    std_lv: bool = False
    orthogonal: bool = False
    growth: bool = False
    meanstructure: bool = False
    fixed_x: bool = True
    tol: float = 1e-13
    max_iter: int = 1000

    _holds = Structure

    parameters_, groups_ = Attribute(), Attribute()
    identified_ = Attribute("value.inference.identified")

    @property
    def fit_indices_(self) -> FitIndices:
        return self._value.inference.fit_indices

    def modification_indices(self, X: Any = None, sample_weight: Any = None) -> "DataFrame":
        """The forecast fall in chi-square (mi) and change (epc), were each parameter freed.

        The largest come first. The fitted rows are needed only if they had missing cells.
        """
        value = self._value
        if not (self.converged_ and self.identified_ and "logl" in self.fit_indices_):
            raise ValueError("Modification indices need a converged, identified likelihood fit.")
        groups = {
            name: Group(moments, None)
            for name, moments in zip(value.groups, value.moments, strict=True)
        }
        if X is not None:
            sizes = _sizes(groups)
            groups = read_groups(X, sample_weight, value.table.observed, value.group_column)
            if _sizes(groups) != sizes:
                raise ValueError("X is not what the model was fitted to.")
        elif value.has_holes:
            raise ValueError(
                "The fitted rows had missing cells. Pass them to modification_indices."
            )
        return modification_indices(value.table, value.offsets, [groups[g] for g in value.groups])

    def residuals(self, kind: Literal["correlation", "covariance"] = "correlation") -> "DataFrame":
        """The data's matrix less the model's. With groups, each has a block of rows."""
        check_choice("kind", kind, ["correlation", "covariance"])
        return self._value.residuals(kind == "correlation")

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """The factors, whatever the input features: the model finds its columns by name."""
        return np.array(self._value.table.latent, object)

    def _check_settings(self) -> None:
        if not isinstance(self.syntax, str) or not isinstance(self.group, str | None):
            raise TypeError("syntax must be text, and group the name of a column.")
        for kind in _as_list(self.group_equal):
            check_choice(spell("group_equal"), kind, EQUALITIES)
        super()._check_settings()

    def _open(self, X: Any, y: Any, sample_weight: Any, accepts: Any) -> tuple[_Input, Columns]:
        statements = parse(self.syntax)
        relations = [line for line in statements if isinstance(line, Relation)]
        definitions = [line for line in statements if isinstance(line, Definition)]
        roles = Variables(relations)
        if not 0 < len(roles.observed) <= _MOST_VARIABLES - len(roles.latent):
            raise ValueError(f"A model needs a column, and at most {_MOST_VARIABLES:,} variables.")
        for part in X.values() if isinstance(X, Mapping) else [X]:
            require_variables(part, relations, roles.observed, roles.latent)
        groups = read_groups(X, sample_weight, roles.observed, self.group)
        return _Input(relations, definitions, groups), Columns.of(
            roles.observed, len(roles.observed)
        )

    def _fit(self, data: _Input, monitor: Monitor) -> Learnt:
        relations, definitions, groups = data.relations, data.definitions, [*data.groups.values()]
        table = build_table(relations, len(groups), self._options(relations, groups))
        table = table.with_unpaired_free([group.moments.unpaired for group in groups])
        results.define(table, table.values, definitions)  # which finds their mistakes
        moments, has_holes = [g.moments for g in groups], any(g.has_holes for g in groups)
        about = list(data.groups), self.group, moments

        def so_far(estimate: Estimate, fit: core.StructureFit) -> Structure:
            now = estimate.at(fit.parameters)[0]
            unknown = np.full_like(now.values, np.nan)
            counts = {"ntotal": sum(m.n_samples for m in moments), "npar": len(fit.parameters)}
            inference = Inference("ML", now.values, unknown, unknown, counts, {}, True)
            return Structure(now, [], *about, estimate.offsets, has_holes, inference, [])

        estimate = Estimate(
            table, groups, self.tol, self.max_iter, lambda at: monitor.watcher(partial(so_far, at))
        )
        robust = self.estimator == "MLR" or any(group.has_sampling_weights for group in groups)
        inference, open_rows = results.infer(estimate, definitions, robust)

        converged, history = estimate.stop == "converged", estimate.history
        notes = [] if converged else ["The fit did not converge."]
        if "logl" not in inference.indices:
            notes.append("Standard errors are withheld: they do not hold for such Moments.")
        for message, category in results.problems(estimate, open_rows, inference.indices["df"]):
            notes.append(message)
            messages.warn(message, category)
        messages.report_stop(estimate.stop, self.max_iter, "The model may not suit these data.")
        for message in results.surprises(Variables(relations), relations, self.growth):
            notes.append(message)
            messages.warn(message, messages.DataWarning)
        formulas = [(line.name, "".join(map(str, line.formula))) for line in definitions]
        value = Structure(
            estimate.table, formulas, *about, estimate.offsets, has_holes, inference, notes
        )
        n = inference.indices["ntotal"]
        return value, Record(n, len(history) - 1, converged, history, origin=value.origin)

    def _options(self, relations: list[Relation], groups: list[Group]) -> Options:
        equal, partial = _as_list(self.group_equal), _as_list(self.group_partial)
        if (equal and len(groups) < 2) or (partial and not equal):
            raise ValueError(
                f"{spell('group_equal')} needs two groups or more, and group_partial needs it."
            )
        if self.estimator == "MLR" and not all(group.rows for group in groups):
            raise ValueError('estimator="MLR" needs rows, and Moments hold none.')
        asked = self.meanstructure or self.growth or bool({"intercepts", "means"} & set(equal))
        asked = asked or any(relation.op == "~1" for relation in relations)
        known = all(group.moments.mean is not None for group in groups)
        if asked and any(group.moments.kind == "polychoric" for group in groups):
            raise ValueError(
                "The model has means or intercepts, and polychoric correlations hold none: they "
                "centre every item in every group. Fit the rows, or leave the means out."
            )
        if asked and not known:
            raise ValueError("The model has means or intercepts. Pass mean= to Moments.")
        means = asked or (known and len(groups) > 1) or any(group.has_holes for group in groups)
        exceptions = [
            line for text in partial for line in parse(text) if isinstance(line, Relation)
        ]
        return Options(
            self.std_lv, self.orthogonal, self.growth, self.fixed_x, means, equal, exceptions
        )

    def _transform(self, X: Any) -> Floats:
        value, fitted = self._value, fitted_of(self)
        if not value.table.latent:
            raise ValueError("The model has no factors to score.")
        fitted.record.require_origin()
        rows = read_table(select(X, value.table.observed), sparse=True)
        rows.names = fitted.columns.names
        if value.column_to_split_by is None:
            return value.scores(rows)
        return value.scores_by_group(rows, *group_codes(X, value.column_to_split_by))

    def _lazy_rows(self, X: Any) -> Any:
        return as_frames(X, self._value.table.observed, self._value.column_to_split_by)


def _sizes(groups: dict[str | None, Group]) -> dict[str | None, float]:
    return {name: round(group.moments.n_samples, 6) for name, group in groups.items()}


def _as_list(names: Collection[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
