"""The structural equation model, as users meet it."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from scipy.special import ndtr, ndtri
from sklearn.base import BaseEstimator

from loadstone._common import messages
from loadstone._common import schema as rule
from loadstone._common.checks import Floats, check_choice, check_count, check_flag, check_number
from loadstone._data.frames import text_of_label
from loadstone._data.moments import Moments, to_correlation
from loadstone._data.reading import read_table
from loadstone._estimator.base import Transformer
from loadstone._export.summary import Summary, index_table, printable
from loadstone._models.fit_indices import Statistics
from loadstone._models.sem import groups as samples
from loadstone._models.sem import results
from loadstone._models.sem.estimation import Estimate
from loadstone._models.sem.groups import Sample
from loadstone._models.sem.inference import Errors, fit_indices
from loadstone._models.sem.modification import modification_indices
from loadstone._models.sem.parameter_table import (
    EQUALITIES,
    NativeModel,
    Options,
    Table,
    Variables,
    build_table,
    matrix_of,
)
from loadstone._models.sem.syntax import Definition, Relation, parse
from loadstone._native import FIXED, INTERCEPT, PATH, core

if TYPE_CHECKING:
    from pandas import DataFrame

_MOST_VARIABLES = 1000
_SECTIONS = {
    "=~": "loadings",
    "~": "regressions",
    "~~": "covariances",
    "~1": "intercepts",
    ":=": "defined",
}


class SEM(Transformer, BaseEstimator):
    """A structural equation model, in lavaan's syntax and with the defaults of its `sem()`.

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

    _SAVED: ClassVar = {
        "groups_": rule.each(rule.maybe(rule.instance(str)), "G"),
        "n_features_in_": rule.size("p"),
        "feature_names_in_": rule.names("p"),
        "_table": rule.instance(Table),
        "_offsets": rule.array("Gp"),
        "_moments": rule.each(rule.instance(Moments), "G"),
        "_group": rule.maybe(rule.instance(str)),
        "_defined": rule.each(rule.together(rule.instance(str), rule.instance(str))),
        "_results": rule.each(rule.together(*[rule.instance(float)] * 3)),
        "_indices": rule.together(rule.instance(dict), rule.instance(dict)),
        "_notes": rule.each(rule.instance(str)),
        "_estimator": rule.one_of("ML", "MLR"),
        "loglike_": rule.each(rule.number),
        "n_iter_": rule.count,
        **dict.fromkeys(["converged_", "identified_", "_has_holes"], rule.flag),
    }

    def __init__(
        self,
        syntax: str,
        group: str | None = None,
        group_equal: Collection[str] = (),
        *,
        group_partial: Collection[str] = (),
        estimator: Literal["ML", "MLR"] = "ML",
        std_lv: bool = False,
        orthogonal: bool = False,
        growth: bool = False,
        meanstructure: bool = False,
        fixed_x: bool = True,
        tol: float = 1e-13,
        max_iter: int = 1000,
    ) -> None:
        self.syntax = syntax
        self.group = group
        self.group_equal = group_equal
        self.group_partial = group_partial
        self.estimator = estimator
        self.std_lv = std_lv
        self.orthogonal = orthogonal
        self.growth = growth
        self.meanstructure = meanstructure
        self.fixed_x = fixed_x
        self.tol = tol
        self.max_iter = max_iter

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fits to rows of any kind, to `Moments`, or to a mapping from groups to either.

        The model's columns are found by name; those of an array are x0, x1 and so on. Missing cells
        are handled by full-information likelihood. Whole-number weights count rows. Any others are
        sampling weights, which get the standard errors and scaled tests of "MLR".
        """
        self._check_settings()
        statements = parse(self.syntax)
        relations = [own for own in statements if isinstance(own, Relation)]
        definitions = [own for own in statements if isinstance(own, Definition)]
        roles = Variables(relations)
        if not 0 < len(roles.observed) <= _MOST_VARIABLES - len(roles.latent):
            raise ValueError(f"A model needs a column, and at most {_MOST_VARIABLES:,} variables.")
        for own in X.values() if isinstance(X, Mapping) else [X]:
            samples.require_variables(own, relations, roles.observed, roles.latent)
        groups = samples.read_groups(X, sample_weight, roles.observed, self.group)
        table = build_table(relations, len(groups), self._options(relations, list(groups.values())))
        table.free_unpaired([own.moments._unpaired for own in groups.values()])
        results.define(table, table.values, definitions)  # which finds their mistakes

        with self._drafting() as draft:
            draft.groups_, draft._group = list(groups), self.group
            is_sampled = any(own.has_sampling_weights for own in groups.values())
            draft._estimator = "MLR" if is_sampled else self.estimator
            estimate = Estimate(table, list(groups.values()), self.tol, self.max_iter)
            draft._record(estimate, definitions)
            for message in results.surprises(roles, relations, self.growth):
                draft._warn(message, messages.DataWarning)
        return self

    @property
    def parameters_(self) -> "DataFrame":
        import pandas as pd

        self._require_fit()
        table, names = self._table, [name for name, _ in self._defined]
        keys = table.keys + [(name, ":=", formula) for name, formula in self._defined]
        est, se, std = np.array(self._results).T
        z, reach = est / np.where(se > 0, se, np.nan), ndtri(0.975) * se
        columns = dict(zip(["lhs", "op", "rhs"], zip(*keys, strict=True), strict=True))
        groups = [g + 1 for g in table.groups] + [0] * len(names)
        numbers = {"est": est, "se": se, "z": z, "pvalue": 2 * ndtr(-np.abs(z))}
        ends = {"ci_lower": est - reach, "ci_upper": est + reach, "std_all": std}
        return pd.DataFrame(
            {**columns, "group": groups, "label": table.labels + names, **numbers, **ends}
        )

    @property
    def fit_indices_(self) -> Statistics:
        self._require_fit()
        indices = Statistics()
        indices.update(self._indices[0])
        indices.withheld.update(self._indices[1])
        return indices

    def modification_indices(self, X: Any = None, sample_weight: Any = None) -> "DataFrame":
        """The forecast fall in chi-square (mi) and change (epc), were each parameter freed.

        The largest come first. The fitted rows are needed only if they had missing cells.
        """
        self._require_fit()
        if not (self.converged_ and self.identified_ and "logl" in self.fit_indices_):
            raise ValueError("Modification indices need a converged, identified likelihood fit.")
        groups = [Sample(moments, None) for moments in self._moments]
        if X is not None:
            given = samples.read_groups(X, sample_weight, self._table.observed, self._group)
            counts = {label: round(own.moments.n_samples, 6) for label, own in given.items()}
            if counts != {
                g: round(own.n_samples, 6)
                for g, own in zip(self.groups_, self._moments, strict=True)
            }:
                raise ValueError("X is not what the model was fitted to.")
            groups = [given[label] for label in self.groups_]
        elif self._has_holes:
            raise ValueError(
                "The fitted rows had missing cells. Pass them to modification_indices."
            )
        return modification_indices(self._table, self._offsets, groups)

    def residuals(self, kind: Literal["correlation", "covariance"] = "correlation") -> "DataFrame":
        """The data's matrix less the model's. With groups, each has a block of rows."""
        import pandas as pd

        self._require_fit()
        check_choice("kind", kind, ["correlation", "covariance"])
        names, p, blocks = self._table.observed, self.n_features_in_, []
        for model, moments in zip(self._table.models(self._offsets), self._moments, strict=True):
            pair = moments._native()[2], core.implied_moments(model)[1][:p, :p]
            sample, implied = map(to_correlation, pair) if kind == "correlation" else pair
            unseen = False if moments._unpaired is None else moments._unpaired
            blocks.append(pd.DataFrame(np.where(unseen, np.nan, sample - implied), names, names))
        return blocks[0] if len(blocks) == 1 else pd.concat(blocks, keys=self.groups_)

    def transform(self, X: Any) -> Floats:
        """The expected factors given each row's observed cells, in the order of the syntax."""
        self._require_fit()
        if not self._table.latent:
            raise ValueError("The model has no factors to score.")
        if self._moments[0].kind == "polychoric":
            raise ValueError(
                "This model is of polychoric correlations, and does not know the items' "
                "thresholds, so it cannot score rows. FactorAnalysis can."
            )
        if not self._offsets.any() and self._moments[0].mean is None:
            messages.report_unknown_mean()
        rows = read_table(samples.select(X, self._table.observed), sparse=True)
        rows.names = self.feature_names_in_
        models = list(map(_with_means, self._table.models(self._offsets)))
        scores = rows.result(len(self._table.latent))
        with rows:
            if self.groups_ == [None]:
                core.score_structure(models[0], rows.cells, {"latents": scores})
                return scores
            codes, labels = samples.group_codes(X, self._group or "group")
            fitted = list(map(text_of_label, self.groups_))
            for code, label in enumerate(labels):
                if label is not None and label not in fitted:
                    raise ValueError(f"X has the group {label!r}, which was not fitted.")
                own = rows.taking(np.flatnonzero(codes == code))
                found = own.result(scores.shape[1]) + np.nan
                if label is not None:
                    core.score_structure(models[fitted.index(label)], own.cells, {"latents": found})
                scores[codes == code] = found
        return scores

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """The factors, whatever the input features: the model finds its columns by name."""
        self._require_fit()
        return np.array(self._table.latent, object)

    def summary(self) -> Summary:
        """Tables of the fit and of the estimates, with notes on what needs attention."""
        frame, indices, notes = self.parameters_, self.fit_indices_, list(self._notes)
        tables = {"fit_indices": index_table(indices, notes)}
        labels = frame.lhs + " " + frame.op + " " + frame.rhs
        shown = ["group"] * (len(self.groups_) > 1) + ["label"] * bool(frame.label.str.len().any())
        kinds = frame.op.map(_SECTIONS).mask(
            (frame.op == "~~") & (frame.lhs == frame.rhs), "variances"
        )
        frame = frame.set_axis(labels.map(printable).str.strip())
        for name in (*list(_SECTIONS.values())[:4], "variances", "defined"):
            if (own := kinds.to_numpy() == name).any():
                tables[name] = frame.loc[own, [*shown, "est", "se", "z", "pvalue", "std_all"]]
        how = f"{self._estimator}{', full information' * self._has_holes}"
        size = f"{indices['ntotal']:,.10g} rows, {indices['npar']} parameters"
        title = f"Structural equation model ({how}): {size}"
        if len(self.groups_) > 1:
            title += "\nGroups: " + ", ".join(
                f"{g + 1} {own!r}" for g, own in enumerate(self.groups_)
            )
        return Summary(title, tables, notes)

    def __sklearn_is_fitted__(self) -> bool:
        return "_table" in self.__dict__

    def _check_settings(self) -> None:
        if not isinstance(self.syntax, str) or not isinstance(self.group, str | None):
            raise TypeError("syntax must be text, and group the name of a column.")
        for kind in _as_list(self.group_equal):
            check_choice("group_equal", kind, EQUALITIES)
        check_choice("estimator", self.estimator, ["ML", "MLR"])
        for name in ("std_lv", "orthogonal", "growth", "meanstructure", "fixed_x"):
            check_flag(name, getattr(self, name))
        check_number("tol", self.tol, 0)
        check_count("max_iter", self.max_iter)

    def _options(self, relations: list[Relation], groups: list[Sample]) -> Options:
        equal, partial = _as_list(self.group_equal), _as_list(self.group_partial)
        if (equal and len(groups) < 2) or (partial and not equal):
            raise ValueError("group_equal needs two groups or more, and group_partial needs it.")
        if self.estimator == "MLR" and not all(own.rows for own in groups):
            raise ValueError('estimator="MLR" needs rows, and Moments hold none.')
        asked = self.meanstructure or self.growth or bool({"intercepts", "means"} & set(equal))
        asked = asked or any(own.op == "~1" for own in relations)
        known = all(own.moments.mean is not None for own in groups)
        if asked and any(own.moments.kind == "polychoric" for own in groups):
            raise ValueError(
                "The model has means or intercepts, and polychoric correlations hold none: they "
                "centre every item in every group. Fit the rows, or leave the means out."
            )
        if asked and not known:
            raise ValueError("The model has means or intercepts. Pass mean= to Moments.")
        means = asked or (known and len(groups) > 1) or any(own.has_holes for own in groups)
        exceptions = [own for text in partial for own in parse(text) if isinstance(own, Relation)]
        return Options(
            self.std_lv, self.orthogonal, self.growth, self.fixed_x, means, equal, exceptions
        )

    def _record(self, estimate: Estimate, definitions: list[Definition]) -> None:
        self._table = table = estimate.table
        self._offsets, self._moments = estimate.offsets, [own.moments for own in estimate.samples]
        self._has_holes = any(own.has_holes for own in estimate.samples)
        self.feature_names_in_, self.n_features_in_ = (
            np.array(table.observed, object),
            len(table.observed),
        )
        self.loglike_, self.n_iter_ = estimate.history, len(estimate.history) - 1
        self.converged_ = estimate.stop == "converged"

        robust, models = self._estimator == "MLR", table.models(estimate.offsets)
        errors = Errors(estimate, robust)
        indices = fit_indices(estimate, errors, robust)
        self._indices, self.identified_ = (dict(indices), indices.withheld), not errors.open.any()
        is_open = np.r_[errors.open, False][table.numbers]
        standardised = np.where(is_open, np.nan, results.standardised(table, models))
        defined = results.define(table, table.values, definitions)
        unknown = errors.open | ("logl" not in indices) | (not self.converged_)
        columns = (
            [*table.values, *(value for value, _ in defined)],
            results.standard_errors(table, defined, errors.covariance, unknown),
            [
                *standardised,
                *(value for value, _ in results.define(table, standardised, definitions)),
            ],
        )
        self._results = list(map(tuple, np.array(columns, float).T.tolist()))
        self._defined = [(own.name, "".join(map(str, own.formula))) for own in definitions]

        self._notes = [] if self.converged_ else ["The fit did not converge."]
        if "logl" not in indices:
            self._notes.append("Standard errors are withheld: they do not hold for such Moments.")
        for moments in self._moments:
            if moments.n_samples <= self.n_features_in_:
                self._warn(
                    f"{moments.n_samples:,.10g} rows are too few for {self.n_features_in_:,} "
                    "columns, so the model cannot be tested. Use fewer columns.",
                    messages.DataWarning,
                )
            elif sets := moments._dependent_columns():
                message = messages.describe_dependence(sets, self.feature_names_in_)
                self._warn(message, messages.DataWarning)
        if not self.identified_:
            rows = np.flatnonzero(is_open)
            self._warn(
                f"The model is not identified, with {indices['df']} degrees of freedom: other "
                f"values fit as well for {results.listed(table, rows)}. Fix or tie some of them.",
                messages.IdentificationWarning,
            )
        if self.identified_ and (improper := results.find_improper(table, models)):
            self._warn(
                f"{improper} The model may be wrong, or the sample small.", messages.HeywoodWarning
            )
        messages.report_stop(estimate.stop, self.max_iter, "The model may not suit these data.")

    def _warn(self, message: str, category: type[Warning]) -> None:
        self._notes.append(message)
        messages.warn(message, category)

    def _lazy_rows(self, X: Any) -> Any:
        group = None if self.groups_ == [None] else self._group or "group"
        return samples.as_frames(X, self._table.observed, group)

    def _check_saved(self) -> None:
        if len(self._results) != len(self._table.keys) + len(self._defined):
            raise ValueError("its results do not match its parameters.")

    def _score_columns(self, X: Any) -> dict[str, Any]:
        return dict(zip(self._table.latent, np.asarray(self.transform(X)).T, strict=True))

    def _plots(self) -> list[str]:
        return ["path_diagram"]


def _with_means(model: NativeModel) -> NativeModel:
    """Without a model for means, factors still get those that their observed causes give them."""
    size, offset, places, values = model
    p, paths = len(offset), matrix_of(PATH, size, places, values)
    if not paths[p:, :p].any() or not offset.any():
        return model
    means = np.r_[offset, np.linalg.solve(np.eye(size - p) - paths[p:, p:], paths[p:, :p] @ offset)]
    intercepts = [(INTERCEPT, j, j, FIXED) for j in range(size)]
    return size, 0 * offset, np.vstack([places, intercepts]), np.r_[values, means - paths @ means]


def _as_list(names: Collection[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
