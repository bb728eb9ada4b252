"""The principal axes of a scaled covariance, by whichever way suits the shape of the data."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.linalg import eigh
from scipy.linalg.lapack import dgejsv

from loadstone._common.checks import Floats, require_memory, require_room_for_factors
from loadstone._data.moments import MOST_FEATURES, Moments
from loadstone._data.stream import Rows
from loadstone._data.table import Table
from loadstone._estimator.progress import Watcher
from loadstone._models.projection import faint
from loadstone._models.projection.faint import FAINT, ROUNDING
from loadstone._models.scaled_data import ScaledData
from loadstone._native import core

# LAPACK is the quicker past this. Below, its threads would spin on and slow the core's next pass.
_MOST_DECOMPOSED_BY_CORE = 500
# Up to here a whole decomposition is quicker than an iteration.
_MOST_DECOMPOSED = 200
# Where one variance is this many times the usual one, squares lose the small axes' digits.
_MOST_GRADING = 1e6
# The most cells of a short table that are copied to be decomposed.
_MOST_CELLS = 2e7
# An ordinary SVD keeps seven digits of a singular value that is this share of the largest.
_LEAST_SINGULAR = 1e-9


@dataclass(frozen=True)
class Axes:
    values: Floats  # descending; zero where only rounding is left
    vectors: Floats  # (p, count)
    rest: float | None = None  # the sum of the other values, where a subtraction would lose it
    stop: str = "converged"
    iterations: int = 1

    def leading(self, count: int) -> "Axes":
        rest = None if self.rest is None else self.rest + self.values[count:].sum()
        return replace(self, values=self.values[:count], vectors=self.vectors[:, :count], rest=rest)


def principal_axes(
    scaled: ScaledData,
    count: int,
    options: core.SolverOptions,
    whole: bool = False,
    needs_rest: bool = False,
    watcher: Watcher | None = None,
) -> Axes:
    """`options` are for an iteration. `whole` avoids one, if the covariance can be held.

    With `needs_rest`, the result's `rest` is given wherever it is faint. The `watcher` is shown
    `values` and `vectors`.
    """
    data, p = scaled.data, scaled.p
    table = data if isinstance(data, Table) and not scaled.has_holes else None
    short = table if table and table.n_rows < p else None
    is_small = p <= 2000 or bool(short and short.n_rows * p <= _MOST_CELLS)
    if is_small and is_graded(scaled):
        return _by_root(scaled, short, count)
    many = whole or not suits_iteration(data, count, scaled.native.is_stored)
    is_direct = scaled.has_holes or (many and p <= MOST_FEATURES)
    if many and short and (p > _MOST_DECOMPOSED or whole or 16 * count > short.n_rows):
        axes = _by_rows(scaled, short, count)
    elif is_direct:
        axes = Axes(*leading_eigenpairs(scaled.whole(), count))
    else:
        require_room_for_factors(count, p)
        found = scaled.native.principal_axes(count, options, watcher)
        axes = Axes(found.values, found.vectors, None, found.stop, found.iterations)

    squares = _squares(scaled) * scaled.scale**2
    most = int(np.count_nonzero(squares))  # no rank is higher
    if table:
        most = min(most, table.n_counted - (scaled.scaling != "uncentred"))
    values = np.where(np.arange(len(axes.values)) < most, axes.values, 0)
    rest, total = squares.sum() - values.sum(), squares.sum()
    has_faint_rest = needs_rest and count < most and rest < FAINT * total
    if values[:most][-1] >= FAINT * values[0] and not has_faint_rest:
        return replace(axes, values=values, rest=0.0 if count >= most else None)
    if (is_small or not short) and (is_direct or (many and short)):
        return _by_root(scaled, short, count)
    if table:
        return _by_iteration(scaled, table, axes, options, watcher)
    if p <= MOST_FEATURES:
        return _by_root(scaled, None, count)
    values = np.where(values > ROUNDING * values[0], values, 0)
    return replace(axes, values=values, rest=None if rest > ROUNDING * total else 0.0)


def suits_iteration(data: Rows | Moments, count: int, is_stored: bool) -> bool:
    """Whether so few axes are wanted that finding them all would take longer."""
    p = data.n_features
    size = min(p, data.n_counted) if isinstance(data, Table) else p
    return p > _MOST_DECOMPOSED and (6 if is_stored else 16) * count <= size


def is_graded(scaled: ScaledData) -> bool:
    squares = (scaled.variance * scaled.scale**2)[scaled.variance > 0]
    few = scaled.p <= _MOST_DECOMPOSED
    usual = squares.min(initial=1) if few else np.median(np.r_[squares, 1])
    return bool(squares.max(initial=0) > _MOST_GRADING * usual)


def _squares(scaled: ScaledData) -> Floats:
    """Of each column, about the centre."""
    return scaled.variance + (scaled.mean - scaled.centre) ** 2


def _by_root(scaled: ScaledData, short: Table | None, count: int) -> Axes:
    """From a square root of the covariance, which has a column for each real direction."""
    if short:
        deviations, centred = np.sqrt(_squares(scaled)), scaled.scaling != "uncentred"
        span = faint.span_of_few_rows(short, scaled.centre, deviations, centred)
    else:
        scale = np.where(scaled.scale > 0, scaled.scale, 1)
        rows = None if scaled.has_holes else faint.readable(scaled.data)
        covariance = scaled.whole() / scale / scale[:, None]
        is_exact = scaled.moments is not None and scaled.moments.kind == "complete"
        span = faint.span_of_covariance(covariance, scaled.centre, rows, is_exact)
    root = scaled.scale[:, None] * span.root
    vectors, lengths, _ = np.linalg.svd(root, full_matrices=False)
    if lengths[: count + 1][-1] < _LEAST_SINGULAR * lengths[0]:
        # Jacobi's method is slower, but keeps every digit however the rows of `root` are scaled.
        lengths, vectors, _, scaling, _, _ = dgejsv(root, joba=2, jobv=3, jobp=0)
        lengths = lengths * scaling[0] / scaling[1]
        # A trace of an earlier axis would swamp a small one's scores, so it is taken out.
        triangle = np.linalg.qr(root.T @ vectors / lengths, "r")
        vectors = vectors / lengths @ np.linalg.inv(triangle) * np.diag(triangle) * lengths
    return _padded(Axes(lengths**2, vectors, 0.0), count).leading(count)


def _by_iteration(
    scaled: ScaledData,
    table: Table,
    start: Axes,
    options: core.SolverOptions,
    watcher: Watcher | None,
) -> Axes:
    """Improves the axes of a large table without squaring it.

    Each step takes the SVD of the rows within the span of the vectors, their residuals and the
    vectors before, as LOBPCG does for a covariance.
    """
    count, scale = len(start.values), scaled.scale
    roots = np.sqrt(table.row_weights() / scaled.n)[:, None]
    vectors = _padded(start, min(count + 4, scaled.p)).vectors
    basis, width = vectors, vectors.shape[1]
    stop = "iteration_limit"
    for step in range(max(options.max_iter, 2)):
        scores = faint.weighted_scores(table, scaled.centre, basis.T * scale) / np.sqrt(scaled.n)
        left, lengths, right = np.linalg.svd(scores, full_matrices=False)
        left, lengths = left[:, :width], lengths[:width]
        before, vectors = vectors, basis @ right[:width].T
        if watcher and watcher(partial(Axes, lengths[:count] ** 2, vectors[:, :count])):
            stop = "requested"
            break
        residuals = scaled.covariance_with(table, left * roots)
        for _ in range(2):
            residuals -= vectors @ (vectors.T @ residuals)
        allowed = options.tol * lengths + faint.ARITHMETIC * lengths[0]
        if step and (np.linalg.norm(residuals, axis=0) <= allowed)[:count].all():
            stop = "converged"
            break
        basis = np.linalg.qr(np.hstack([vectors, residuals, before]))[0]
    deviations = np.sqrt(_squares(scaled))
    noise = faint.rounding_variance(
        faint.precision_of(table), scaled.centre, deviations, table.n_rows
    )
    values = np.where(faint.is_real(lengths, vectors, noise * scale**2), lengths**2, 0)
    axes = Axes(values, vectors, 0.0, stop, start.iterations + step + 1).leading(count)
    if axes.rest:
        scores = (left * lengths)[:, :count]
        return replace(axes, rest=_variance_left(scaled, table, axes, scores, roots))
    return axes


def _variance_left(
    scaled: ScaledData, table: Table, axes: Axes, scores: Floats, roots: Floats
) -> float:
    """By subtraction, but from the rows for the columns of which the axes leave next to nothing."""
    squares = _squares(scaled) * scaled.scale**2
    left = squares - axes.vectors**2 @ axes.values
    spent = np.flatnonzero(left < 1e-6 * squares)
    left[spent], step = 0, 1 + 2**21 // (len(spent) + 1)
    for start in range(0, table.n_rows, step):
        rows = slice(start, start + step)
        cells = table.cells[rows][:, spent]
        cells = (cells.toarray() if table.is_sparse else cells) - scaled.centre[spent]
        fitted = scores[rows] @ axes.vectors[spent].T
        left[spent] += np.square(cells * scaled.scale[spent] * roots[rows] - fitted).sum(axis=0)
    return float(left.sum())


def _padded(axes: Axes, count: int) -> Axes:
    """With further axes of no variance, for which any orthogonal directions will do."""
    p, known = axes.vectors.shape
    if known >= count:
        return axes
    others = np.random.default_rng(0).standard_normal((p, count - known))
    for _ in range(2):
        others -= axes.vectors @ (axes.vectors.T @ others)
    values = np.r_[axes.values, np.zeros(count - known)]
    return replace(axes, values=values, vectors=np.hstack([axes.vectors, np.linalg.qr(others)[0]]))


def _by_rows(scaled: ScaledData, table: Table, count: int) -> Axes:
    """From the rows' products with each other."""
    n, p, roots = table.n_rows, scaled.p, np.sqrt(table.row_weights() / scaled.n)
    require_memory(3.0 * n * n + 2.0 * p * count, "This decomposition", "Ask for fewer components.")
    gram = scaled.native.products_of_rows()
    values, left = leading_eigenpairs(gram * roots * roots[:, None], min(count, n))
    kept = int(np.count_nonzero(values > ROUNDING * values[0]))
    left = left[:, :kept] * roots[:, None] / np.sqrt(values[:kept])
    return _padded(Axes(values[:kept], scaled.native.combine_rows(left)), count)


def leading_eigenpairs(matrix: Floats, count: int) -> tuple[Floats, Floats]:
    """It reads the lower triangle."""
    size = len(matrix)
    if size <= _MOST_DECOMPOSED_BY_CORE:
        return core.eigensystem(matrix, count)
    if 8 * count <= size:
        values, vectors = eigh(matrix, subset_by_index=[size - count, size - 1], check_finite=False)
    else:
        values, vectors = np.linalg.eigh(matrix)
    return values[::-1][:count], vectors[:, ::-1][:, :count]


def signs_of_largest(columns: Floats) -> Floats:
    """Those that make each column's largest entry positive, as in scikit-learn."""
    largest = columns[np.abs(columns).argmax(axis=0), np.arange(columns.shape[1])]
    return np.where(largest < 0, -1.0, 1.0)
