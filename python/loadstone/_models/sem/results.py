"""The table of estimates, and what in it needs attention."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from loadstone._common import messages
from loadstone._common.checks import Floats
from loadstone._data.moments import dependent_columns
from loadstone._models.sem.estimation import Estimate
from loadstone._models.sem.expression import Dual, evaluate
from loadstone._models.sem.inference import Errors, fit_indices
from loadstone._models.sem.information import Covariance
from loadstone._models.sem.parameter_table import (
    NativeModel,
    ParameterTable,
    Variables,
    matrix_of,
    without,
)
from loadstone._models.sem.syntax import Definition, Relation
from loadstone._models.sem.tokens import mistake
from loadstone._models.sem.value import Inference
from loadstone._native import COVARIANCE, FIXED, PATH, core

Problem = tuple[str, type[Warning]]


def infer(estimate: Estimate, definitions: list[Definition], robust: bool) -> tuple[Inference, Any]:
    """Also returns the rows of the table that the data leave open."""
    table, errors = estimate.table, Errors(estimate, robust)
    indices = fit_indices(estimate, errors, robust)
    is_open = np.r_[errors.open, False][table.numbers]
    scaled = np.where(is_open, np.nan, standardised(table, table.models(estimate.offsets)))
    defined = define(table, table.values, definitions)
    unknown = errors.open | ("logl" not in indices) | (estimate.stop != "converged")
    inference = Inference(
        "MLR" if robust else "ML",
        np.r_[table.values, [value for value, _ in defined]],
        standard_errors(table, defined, errors.covariance, unknown),
        np.r_[scaled, [value for value, _ in define(table, scaled, definitions)]],
        dict(indices),
        indices.withheld,
        identified=not errors.open.any(),
    )
    return inference, np.flatnonzero(is_open)


def problems(estimate: Estimate, open_rows: Any, df: float) -> Iterator[Problem]:
    """What is wrong with the data, or with the solution."""
    table, names = estimate.table, np.array(estimate.table.observed, object)
    for group in estimate.groups:
        if (n := group.moments.n_samples) <= len(names):
            message = (
                f"{n:,.10g} rows are too few for {len(names):,} columns, so the model cannot be "
                "tested. Use fewer columns."
            )
            yield message, messages.DataWarning
        elif sets := dependent_columns(group.moments):
            yield messages.describe_dependence(sets, names), messages.DataWarning
    if len(open_rows):
        message = (
            f"The model is not identified, with {df} degrees of freedom: other values fit as well "
            f"for {listed(table, open_rows)}. Fix or tie some of them."
        )
        yield message, messages.IdentificationWarning
    elif improper := find_improper(table, table.models(estimate.offsets)):
        yield f"{improper} The model may be wrong, or the sample small.", messages.HeywoodWarning


def standardised(table: ParameterTable, models: list[NativeModel]) -> Floats:
    """With every variable at unit variance. A covariance becomes the residuals' correlation."""
    parts = []
    for model in models:
        (kinds, rows, columns, _), values = model[2].T, model[3]
        is_variance = (kinds == COVARIANCE) & (rows == columns)
        residual = np.sqrt(np.abs(np.bincount(rows, values * is_variance, model[0])))
        with np.errstate(all="ignore"):
            whole = np.sqrt(np.diag(core.implied_moments(model)[1]))
            divisors = np.select(
                [kinds == PATH, is_variance, kinds == COVARIANCE],
                [
                    whole[rows] / whole[columns],
                    whole[rows] ** 2,
                    residual[rows] * residual[columns],
                ],
                whole[rows],
            )
            parts.append(np.where(values == 0, 0, values / divisors))
    return np.concatenate(parts)


def define(table: ParameterTable, values: Floats, definitions: list[Definition]) -> list[Dual]:
    known: dict[str, Dual] = {}
    for label, number, value in zip(table.labels, table.numbers, values, strict=True):
        if label and label not in known:
            known[label] = value, 0.0 if number == FIXED else np.eye(1, table.n_free, number)[0]
    for definition in definitions:
        if definition.name in known:
            raise mistake(definition.line, f"{definition.name!r} is a label, or defined, already.")
        known[definition.name] = evaluate(definition.formula, definition.line, known)
    return [known[definition.name] for definition in definitions]


def standard_errors(
    table: ParameterTable, defined: list[Dual], covariance: Covariance, open_: Any
) -> Floats:
    """NaN for what the data leave open. Those of defined parameters are by the delta method."""
    variances = np.r_[np.where(open_, np.nan, covariance.diagonal()), 0][table.numbers].tolist()
    for _, gradient in defined:
        gradient = np.broadcast_to(gradient, table.n_free)
        variances.append(np.nan if gradient[open_].any() else covariance.variance_of(gradient))
    return np.sqrt(np.maximum(variances, 0))


def listed(table: ParameterTable, rows: Any, most: int = 20) -> str:
    more = f" and {len(rows) - most:,} more" if len(rows) > most else ""
    return ", ".join(map(table.describe, rows[:most])) + more


def find_improper(table: ParameterTable, models: list[NativeModel]) -> str | None:
    kinds, rows, columns, _ = table.places().T
    negative = np.flatnonzero((kinds == COVARIANCE) & (rows == columns) & (table.values < 0))
    if negative.size:
        return f"Heywood case: a variance is negative: {listed(table, negative)}."
    names = np.array(table.observed + table.latent)
    for g, (size, _, places, values) in enumerate(models):
        matrix = matrix_of(COVARIANCE, size, places, values)
        matrix += (matrix - np.diag(np.diag(matrix))).T
        tied = np.flatnonzero((np.count_nonzero(matrix, axis=0) > 1) & (np.diag(matrix) > 0))
        scale = np.sqrt(np.diag(matrix)[tied])
        strengths, axes = np.linalg.eigh(matrix[np.ix_(tied, tied)] / scale / scale[:, None])
        if len(tied) and strengths[0] < -1e-8:
            involved = ", ".join(names[tied[np.abs(axes[:, 0]) > 0.1]])
            group = f" in group {g + 1}" if len(models) > 1 else ""
            return f"No variables can have the covariances that {involved} have{group}."
    return None


def surprises(roles: Variables, relations: list[Relation], growth: bool) -> Iterator[str]:
    """Where lavaan's defaults are likely not to be what was meant."""
    random = without(
        roles.predictors, [*roles.latent, *roles.indicators, *roles.outcomes, *roles.exogenous]
    )
    if random and roles.exogenous:
        yield (
            f"Since ~~ or ~ 1 names {', '.join(random)}, the model has no covariance of those with "
            f"{', '.join(roles.exogenous)}. If that is not meant, add it with ~~."
        )
    given = [relation.lhs for relation in relations if relation.op == "~1"]
    if growth and (zero := without(roles.observed, [*roles.indicators, *roles.exogenous, *given])):
        yield (
            f"growth=True fixes the intercept of {', '.join(zero)} at zero. To free one, add "
            f"{zero[0]} ~ 1."
        )
