"""Faint directions: those whose variance is too small to be read from a covariance matrix.

A covariance holds 16 digits of its largest variance, so it cannot tell a direction with 1e-16 of
that from one with none. The rows can, as their values are not squared. So faint directions are
measured again in the rows, and count as real if they exceed the rounding of the cells themselves.
Columns are standardised first, so that this does not depend on their units.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from loadstone._common.checks import Floats
from loadstone._data.moments import Moments
from loadstone._data.stream import Rows, Stream
from loadstone._data.table import Table
from loadstone._models.linear_map import project

# Below this share of the largest variance, a covariance leaves fewer than eight digits.
FAINT = 1e-8
# Below this share it leaves none that can be trusted.
ROUNDING = 1e-13
# The error of sums and decompositions in float64, as a share of the largest value.
ARITHMETIC = 1e-14
_PIECE_CELLS = 2**20


@dataclass(frozen=True)
class Span:
    """The r directions in which rows really vary."""

    deviations: Floats  # (p,) of the columns
    vectors: Floats  # (p, r) orthonormal, for standardised columns
    lengths: Floats  # (r,) the standard deviation along each

    @property
    def root(self) -> Floats:
        """root @ root.T is the covariance."""
        return self.deviations[:, None] * self.vectors * self.lengths

    @property
    def whitener(self) -> Floats:
        """It takes centred rows to r uncorrelated columns of unit variance."""
        return _inverse(self.deviations)[:, None] * self.vectors / self.lengths


def readable(data: Rows | Moments) -> Rows | None:
    """The rows, if there are any and they can be read once more."""
    is_spent = isinstance(data, Stream) and not data.can_repeat
    return None if isinstance(data, Moments) or is_spent else data


def span_of_covariance(
    covariance: Floats, centre: Floats, rows: Rows | None, is_exact: bool = True
) -> Span:
    """`rows` must be complete. Without them, all that the covariance cannot resolve is dropped.

    A covariance that was estimated through holes is not exact, and resolves nothing faint.
    """
    deviations = np.sqrt(np.diag(covariance))
    scale, varying = _inverse(deviations), np.flatnonzero(deviations)
    values, found = np.linalg.eigh((covariance * scale * scale[:, None])[np.ix_(varying, varying)])
    vectors = np.zeros((len(scale), len(values)))
    vectors[varying] = found
    top = values.max(initial=0)
    faint, real = values < FAINT * top, values > (ROUNDING if is_exact else FAINT) * top
    if rows is not None and faint.any():
        weights = scale[:, None] * vectors[:, faint]
        among, precision = projected_covariance(rows, centre, weights)
        values[faint], turn = np.linalg.eigh(among)
        vectors[:, faint] = vectors[:, faint] @ turn
        # The faint vectors are not exact, so they pick up this much from the other directions.
        leak = (ARITHMETIC * top) ** 2 * np.sum(1 / values[~faint])
        noise = rounding_variance(precision, centre, deviations, rows.n_rows) * scale**2
        least = noise @ vectors[:, faint] ** 2 + leak + ROUNDING * values[faint].max()
        real[faint] = values[faint] > least
    return Span(deviations, vectors[:, real], np.sqrt(values[real]))


def span_of_few_rows(table: Table, centre: Floats, deviations: Floats, centred: bool) -> Span:
    """By a decomposition of the rows themselves. `centred` says that `centre` is their mean."""
    shares, scale = table.row_weights() / table.total_weight(), _inverse(deviations)
    cells = (table.cells.toarray() if table.is_sparse else table.cells) - centre
    cells[shares == 0] = 0
    if centred:
        cells -= shares @ cells  # the rounding of the mean
    cells *= scale
    cells *= np.sqrt(shares)[:, None]
    vectors, lengths, _ = np.linalg.svd(cells.T, full_matrices=False)
    noise = rounding_variance(precision_of(table), centre, deviations, table.n_rows) * scale**2
    real = is_real(lengths, vectors, noise)
    return Span(deviations, vectors[:, real], lengths[real])


def is_real(lengths: Floats, vectors: Floats, noise: Floats) -> NDArray[np.bool_]:
    """Which singular values of the rows exceed rounding, which has these variances by column."""
    least = noise @ vectors**2 + (ARITHMETIC * lengths[0]) ** 2
    return lengths**2 > np.minimum(least, FAINT * lengths[0] ** 2)


def precision_of(table: Table) -> Floats:
    """The relative spacing of each column's numbers.

    Fractions that float32 holds exactly were float32 once, whatever their type is now.
    """
    some = np.unique(np.linspace(0, table.n_rows - 1, 32, dtype=int))
    single, fractional = np.ones(table.n_features, bool), np.zeros(table.n_features, bool)
    for _, cells in table.dense_pieces(some):
        with np.errstate(over="ignore"):
            single &= (cells.astype(np.float32) == cells).all(axis=0)
        fractional |= (cells.astype(float) * 256 % 1 > 0).any(axis=0)
    was_single = (single & fractional) | table.has_short_floats
    return np.where(was_single, 2.0**-23, 2.0**-52)


def rounding_variance(precision: Floats, centre: Floats, deviations: Floats, n: int) -> Floats:
    """For each column, a bound on the variance that rounding can give to any one direction."""
    # Noise of unit variance in an n x p table has a largest principal variance of this.
    crowding = (1 + np.sqrt(len(centre) / n)) ** 2
    return crowding * (2 * precision * np.hypot(centre, deviations)) ** 2


def projected_covariance(rows: Rows, centre: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """In one pass, the mean products of (rows - centre) @ weights, and `precision_of` the rows."""
    with rows:
        sums = rows.total(partial(_projected_sums, centre, np.ascontiguousarray(weights.T)))
    weight, precision, products = np.split(sums, [1, 1 + len(centre)])
    return products.reshape(weights.shape[1], -1) / weight, precision / weight


def _projected_sums(centre: Floats, weights: Floats, table: Table) -> Floats:
    products, step = np.zeros((len(weights), len(weights))), max(_PIECE_CELLS // len(weights), 256)
    for start in range(0, table.n_rows, step):
        scores = weighted_scores(
            table.between(start, min(start + step, table.n_rows)), centre, weights
        )
        products += scores.T @ scores
    weight = table.total_weight()
    precision = precision_of(table) if weight else np.zeros(len(centre))
    return np.r_[weight, weight * precision, products.ravel()]


def weighted_scores(table: Table, centre: Floats, weights: Floats) -> Floats:
    """(rows - centre) @ weights.T, with each row times the root of its weight."""
    scores = project(table.cells, centre, weights)
    if table.weights is not None:
        scores[table.weights == 0] = 0
        scores *= np.sqrt(table.weights)[:, None]
    return scores


def _inverse(deviations: Floats) -> Floats:
    return np.divide(1, deviations, out=np.zeros_like(deviations), where=deviations > 0)
