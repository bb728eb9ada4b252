"""The principal axes of a sample's scaled covariance, by whichever way suits its shape."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import eigh

from loadstone._arguments import Floats, require_memory, require_room_for_factors
from loadstone._linear.sample import Sample
from loadstone._moments import MOST_FEATURES, to_correlation
from loadstone._native import core
from loadstone._table import Table

# LAPACK is the quicker past this. Below, its threads would spin on and slow the core's next pass.
_MOST_DECOMPOSED_BY_CORE = 500
# Up to here a whole decomposition is quicker than an iteration.
_MOST_DECOMPOSED = 200
# Where one variance is this many times the usual one, squares lose the small axes' digits.
_MOST_GRADING = 1e6
_ROUNDING = 1e-13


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
    sample: Sample, count: int, options: dict[str, Any], whole: bool = False
) -> Axes:
    """`options` are for an iteration. `whole` avoids one, if the covariance can be held."""
    data, p = sample.data, sample.p
    short = data if isinstance(data, Table) and data.n_rows < p and not sample.has_holes else None
    if _is_graded(sample) and (p <= 2000 or (short and short.n_rows * p <= 2e7)):
        return _by_root(sample, short, count)
    many = whole or 16 * count > min(p, getattr(data, "n_counted", p))
    if many and short:
        axes = _by_rows(sample, short, count)
    elif p <= _MOST_DECOMPOSED or sample.has_holes or (many and p <= MOST_FEATURES):
        axes = Axes(*leading_eigenpairs(sample.whole(), count))
    else:
        require_room_for_factors(count, p)
        found = sample.native.principal_axes(count, options)
        values, vectors = found["axes"]
        axes = Axes(values, vectors, None, found["stop"], found["iterations"])
    values = axes.values
    return replace(axes, values=np.where(values > _ROUNDING * values[0], values, 0))


def _is_graded(sample: Sample) -> bool:
    squares = (sample.variance * sample.scale**2)[sample.variance > 0]
    few = sample.p <= _MOST_DECOMPOSED
    usual = squares.min(initial=1) if few else np.median(np.r_[squares, 1])
    return squares.max(initial=0) > _MOST_GRADING * usual


def _by_root(sample: Sample, short: Table | None, count: int) -> Axes:
    """From a square root of the covariance: the rows themselves, if they are few."""
    if short:
        cells = short.cells.toarray() if short.is_sparse else short.cells
        root = ((cells - sample.centre) * sample.scale).T * np.sqrt(short.row_weights() / sample.n)
    else:
        covariance = sample.whole()
        values, vectors = np.linalg.eigh(to_correlation(covariance))
        lengths = np.sqrt(np.where(values > _ROUNDING * values[-1], values, 0))
        root = np.sqrt(np.diag(covariance))[:, None] * vectors * lengths
    root = np.pad(root, [(0, 0), (0, max(count - root.shape[1], 0))])
    vectors, lengths, _ = np.linalg.svd(root, full_matrices=False)
    return Axes(np.where(lengths > _ROUNDING * lengths[0], lengths**2, 0), vectors, 0).leading(
        count
    )


def _by_rows(sample: Sample, table: Table, count: int) -> Axes:
    """From the rows' products with each other."""
    n, p, roots = table.n_rows, sample.p, np.sqrt(table.row_weights() / sample.n)
    require_memory(3.0 * n * n + 2.0 * p * count, "This decomposition", "Ask for fewer components.")
    gram = sample.native.products_of_rows()
    values, left = leading_eigenpairs(gram * roots * roots[:, None], min(count, n))
    kept = int(np.count_nonzero(values > _ROUNDING * values[0]))
    left = left[:, :kept] * roots[:, None] / np.sqrt(values[:kept])
    vectors = np.empty((p, count))
    vectors[:, :kept] = sample.native.combine_rows(left)
    # The rows do not reach the other directions, so any orthogonal ones will do.
    if kept < count:
        rest = np.random.default_rng(0).standard_normal((p, count - kept))
        rest -= vectors[:, :kept] @ (vectors[:, :kept].T @ rest)
        vectors[:, kept:] = np.linalg.qr(rest)[0]
    return Axes(np.r_[values[:kept], np.zeros(count - kept)], vectors)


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
