"""Standard errors, tests and indices of fit."""

from functools import partial
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from loadstone._common.checks import Floats
from loadstone._data.table import Table
from loadstone._models import fit_indices as _fit_indices
from loadstone._models.fit_indices import LIKELIHOODS, TESTS, FitIndices
from loadstone._models.sem import leverage
from loadstone._models.sem.estimation import Estimate
from loadstone._models.sem.groups import Group
from loadstone._models.sem.information import invert_block
from loadstone._models.sem.parameter_table import NativeModel, ParameterTable, without
from loadstone._native import COVARIANCE, FIXED, core

SCALED = (
    *("chisq.scaled", "chisq.scaling.factor", "pvalue.scaled"),
    *("baseline.chisq.scaled", "cfi.scaled", "tli.scaled", "rmsea.scaled"),
)
ROBUST = ("cfi.robust", "tli.robust", "rmsea.robust")
# With holes, the scaled test inverts a matrix with a row for each mean and covariance.
_MOST_SCALED_VARIABLES = 100
_SCORED_ROWS = 2048  # at a time


class Errors:
    """The covariance of the estimates, and which of them the data leave open."""

    def __init__(self, estimate: Estimate, robust: bool) -> None:
        observed = robust or any(group.has_holes for group in estimate.groups)
        covariance, self.open, products = estimate.covariance(observed, robust)
        if estimate.stop != "converged":
            self.open = estimate.open_parameters()
        elif observed:
            # A maximum on a ridge has an observed information that is only nearly singular.
            self.open |= estimate.open_parameters()
        self.trace = covariance.trace_with(products) if robust else np.nan
        self.covariance = estimate.uncentred(covariance.around(products) if robust else covariance)


def fit_indices(estimate: Estimate, errors: Errors, robust: bool) -> FitIndices:
    table, groups, n = estimate.table, estimate.groups, estimate.n
    p, given, n_groups = len(table.observed), len(table.exogenous), len(groups)

    def moments_of(size: int) -> int:
        return n_groups * (size * (size + 1) // 2 + size * estimate.has_means)

    # A covariance that no row shows is no moment of the data.
    seen = moments_of(p) - _count_unpaired(estimate, table.observed)
    seen_given = moments_of(given) - _count_unpaired(estimate, table.exogenous)
    indices, df = FitIndices(), seen - seen_given - table.n_free
    indices.update(ntotal=round(n, 9), npar=table.n_free, df=df, srmr=_srmr(estimate))
    tests = TESTS + (SCALED + ROBUST) * robust
    if any(group.moments.kind != "complete" and not group.rows for group in groups):
        indices.withhold(tests + LIKELIHOODS, "it needs rows, or the moments of complete rows.")
        return indices

    baseline = _baseline(estimate, fixed_x=False)
    total, independent = estimate.history[-1], baseline.history[-1]
    # The likelihood is conditional on the given columns. Theirs is the baseline's, less the rest's.
    rest = baseline.column_log_likelihoods[~np.isin(table.observed, table.exogenous)].sum()
    _fit_indices.add_likelihood(indices, total - float(independent - rest if given else 0))
    saturated = sum(map(_saturated_log_likelihood, groups))
    if np.isinf(saturated):
        indices.withhold(tests, "the sample covariance is singular.")
    elif df < 0 or errors.open.any():
        indices.withhold(tests, "the model is not identified.")
    elif estimate.stop != "converged":
        indices.withhold(tests, "the fit did not converge.")
    else:
        chisq, worst = (max(2 * (saturated - logl), 0) for logl in (total, independent))
        worst_df = seen - baseline.table.n_free + _count_unpaired(estimate, table.covariates)
        indices.update(_fit_indices.tests(chisq * (df > 0), df, worst, worst_df, n / n_groups))
        indices.update(
            {"baseline.df": worst_df, "unrestricted.logl": indices["logl"] + saturated - total}
        )
        if robust:
            _add_scaled_tests(indices, estimate, errors, baseline)
        if "chisq.scaled" in indices and any(group.has_sampling_weights for group in groups):
            _report_scaled_tests(indices, n / n_groups)
        if df == 0:
            indices.withhold(["pvalue"], "the model has no degrees of freedom.")
    return indices


def _count_unpaired(estimate: Estimate, names: list[str]) -> int:
    """The pairs of these columns that a group never shows together, over all groups."""
    columns = [estimate.table.observed.index(name) for name in names]
    unpaired = (group.moments.unpaired for group in estimate.groups)
    return sum(
        int(pairs[np.ix_(columns, columns)].sum()) // 2 for pairs in unpaired if pairs is not None
    )


def _report_scaled_tests(indices: FitIndices, n: float) -> None:
    """Under sampling weights only the scaled tests hold, so they take the usual names too."""
    chisq, baseline = indices["chisq.scaled"], indices["baseline.chisq.scaled"]
    indices.update(_fit_indices.tests(chisq, indices["df"], baseline, indices["baseline.df"], n))


def _srmr(estimate: Estimate) -> float:
    total = 0.0
    for model, group in zip(estimate.table.models(estimate.offsets), estimate.groups, strict=True):
        (n, sample_mean, covariance), p = group.moments.native(), len(model[1])
        means, implied = core.implied_moments(model)
        gap = sample_mean - means[:p] if estimate.has_means else None
        total += n * _fit_indices.srmr(covariance, implied[:p, :p], gap, group.moments.unpaired)
    return total / estimate.n


def _baseline(estimate: Estimate, fixed_x: bool) -> Estimate:
    """Independent variables, but for the covariates, which correlate among themselves."""
    table, n_groups = estimate.table, len(estimate.groups)
    independent = without(table.observed, table.covariates)
    keys = [((name, "~~", name), True) for name in independent]
    pairs = combinations_with_replacement(table.covariates, 2)
    keys += [((a, "~~", b), not fixed_x) for a, b in pairs]
    keys += [
        ((name, "~1", ""), name in independent or not fixed_x)
        for name in table.observed
        if estimate.has_means
    ]
    free = np.array([is_free for _, is_free in keys] * n_groups)
    baseline = table.but(
        latent=[],
        exogenous=table.covariates if fixed_x else [],
        keys=[key for key, _ in keys] * n_groups,
        labels=[""] * len(free),
        groups=np.repeat(range(n_groups), len(keys)).tolist(),
        numbers=np.where(free, np.cumsum(free) - 1, FIXED).tolist(),
        values=np.full(len(free), np.nan),
    )
    return Estimate(baseline, estimate.groups, 1e-12, 200)


def _saturated_log_likelihood(group: Group) -> float:
    if group.has_holes and group.moments.log_likelihoods:
        return group.moments.log_likelihoods[0]
    n, _, covariance = group.moments.native()
    determinant = _fit_indices.log_determinant(covariance)
    if determinant is None:
        return np.inf
    return -n / 2 * (len(covariance) * (np.log(2 * np.pi) + 1) + determinant)


def _add_scaled_tests(
    indices: FitIndices, estimate: Estimate, errors: Errors, baseline: Estimate
) -> None:
    """Yuan and Bentler's, as Mplus has it: by the traces of the saturated and the fitted model."""
    table, df, worst_df = estimate.table, indices["df"], indices["baseline.df"]
    has_holes = any(group.has_holes for group in estimate.groups)
    if df == 0 or worst_df == 0 or (has_holes and len(table.observed) > _MOST_SCALED_VARIABLES):
        reason = f"degrees of freedom and, with holes, at most {_MOST_SCALED_VARIABLES} variables"
        return indices.withhold(SCALED + ROBUST, f"it needs {reason}.")
    traces = [_saturated_traces(table, group, estimate.has_means) for group in estimate.groups]
    usual, saturated = (sum(column) for column in np.transpose(traces).tolist())
    factor = (saturated - errors.trace) / df
    baseline = _baseline(estimate, fixed_x=True) if table.exogenous else baseline
    worst_factor = (saturated - Errors(baseline, True).trace) / worst_df
    if min(factor, worst_factor) <= 0:
        return indices.withhold(SCALED + ROBUST, "its scaling factor is not positive.")
    chisq = indices["chisq"]
    worst = indices["baseline.chisq"]
    n = estimate.n / len(estimate.groups)
    scaled = _fit_indices.tests(chisq / factor, df, worst / worst_factor, worst_df, n)
    indices.update(
        {key: scaled[key.removesuffix(".scaled")] for key in SCALED if key.endswith("d")}
    )
    indices["chisq.scaling.factor"] = factor
    if saturated != usual:
        indices["leverage.correction"] = saturated / usual
    if has_holes:
        return indices.withhold(ROBUST, "it is for complete data.")
    indices["cfi.robust"], indices["tli.robust"] = _fit_indices.incremental(
        chisq, factor * df, worst, worst_factor * worst_df, df / worst_df
    )
    indices["rmsea.robust"] = scaled["rmsea"] * float(np.sqrt(factor))


def _saturated(mean: Floats, covariance: Floats) -> NativeModel:
    """A model with this mean and covariance."""
    rows, columns = np.triu_indices(len(mean))
    places = np.column_stack(np.broadcast_arrays(COVARIANCE, rows, columns, FIXED))
    return len(mean), mean, places, covariance[rows, columns]


def _saturated_traces(table: ParameterTable, group: Group, has_means: bool) -> Floats:
    """The usual trace and the one corrected for leverage. Given columns are left out."""
    n, mean, covariance = group.moments.native()
    every, given = list(range(len(mean))), list(map(table.observed.index, table.exogenous))

    def saturated(columns: list[int]) -> NativeModel:
        return _saturated(mean[columns], covariance[np.ix_(columns, columns)])

    def correction(columns: list[int]) -> float:
        is_weighted = group.has_sampling_weights
        return leverage.correction(group, saturated(columns), columns) if is_weighted else 1

    def trace(columns: list[int]) -> Floats:
        """For complete rows it is a matter of their kurtosis."""
        lengths = partial(_squared_scores, saturated(columns), columns, has_means)
        return (
            group.rows_for_variance.weighted_total(lengths) / n * np.array([1, correction(columns)])
        )

    if not group.has_holes:
        return trace(every) - (trace(given) if given else 0)
    # Here the two traces are not found apart. Each is about its number of means and covariances.
    share = len(given) * (len(given) + 3) / (len(every) * (len(every) + 3))
    factor = (correction(every) - (share * correction(given) if given else 0)) / (1 - share)
    return _trace_through_holes(group, given) * np.array([1, factor])


def _trace_through_holes(group: Group, given: list[int]) -> float:
    """The rows' squared scores, in units of the observed information of the saturated model."""
    assert group.rows
    moments, p = group.moments.native(), group.moments.n_features
    # The last of these stands for the means. What lies among the given columns is no parameter.
    is_given = np.isin(range(p + 1), [*given, p])
    rows, columns = (each[:-1] for each in np.tril_indices(p + 1))
    information = core.saturated_information(moments, group.rows.native)
    diagonal = information.diagonal().copy()
    fixed = (is_given[rows] & is_given[columns]) | (diagonal == 0)
    information[fixed], information[:, fixed], diagonal[fixed] = 0, 0, 1
    np.fill_diagonal(information, diagonal)
    root, failed = lapack.dpotrf(information, lower=True, clean=False, overwrite_a=True)
    if is_singular := failed or (root.diagonal() ** 2 < 1e-8 * diagonal).any():
        information = np.tril(core.saturated_information(moments, group.rows.native))
        information = (information + np.tril(information, -1).T) * ~(fixed | fixed[:, None])
        root = invert_block(information, diagonal)[0]
    squares = partial(_squares_of_scores, moments, fixed, root, is_singular)
    return float(group.rows_for_variance.weighted_total(squares))


def _squares_of_scores(
    moments: Any, fixed: Any, root: Floats, is_inverse: bool, rows: Table
) -> float:
    """`root` is the information's Cholesky factor, or else its generalised inverse."""
    total = 0.0
    for start in range(0, rows.n_rows, _SCORED_ROWS):
        some = rows.between(start, min(start + _SCORED_ROWS, rows.n_rows))
        scores = core.saturated_scores(moments, *some.native)
        scores[fixed] = 0
        if is_inverse:
            total += np.sum(scores * (root @ scores))
        else:
            solved = blas.dtrsm(1.0, root, scores, lower=True, overwrite_b=True)
            total += np.einsum("ij,ij->", solved, solved)
    return total


def _squared_scores(model: NativeModel, columns: list[int], has_means: bool, rows: Table) -> float:
    """The sum over rows of the score's squared length, in units of the information."""
    distances = leverage.squared_distances(model, columns, rows)
    lengths = (distances**2 - 2 * distances + len(columns)) / 2 + distances * has_means
    return float(np.sum(rows.row_weights() * lengths * (distances > 0)))  # a blank row has none
