"""Correlations of the normal variables behind ordinal items."""

from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from loadstone import _schema as rule
from loadstone._arguments import Floats
from loadstone._input import column_positions, read_table
from loadstone._moments import Moments, require_few_features, to_correlation
from loadstone._native import core
from loadstone._table import Table, name_columns
from loadstone._warnings import DataWarning, warn

_USUAL_CATEGORIES, _MOST_CATEGORIES = 11, 50
_SMALLEST_EIGENVALUE = 1e-6


class PolychoricMoments(Moments):
    """What `polychoric` returns. Besides `correlation`, it has these for each feature.

    Attributes
    ----------
    categories : array, or None for a continuous feature
    thresholds : array, or None
        The points on the normal scale between the categories.
    """

    kind = "polychoric"
    categories: list[Floats | None]
    thresholds: list[Floats | None]
    _centres: Floats
    _spreads: Floats
    _smoothed: float
    _SAVED: ClassVar = {
        **dict.fromkeys(["categories", "thresholds"], rule.each(rule.maybe(rule.array("_")), "p")),
        **dict.fromkeys(["_centres", "_spreads"], rule.array("p")),
        "_smoothed": rule.amount,
    }

    def _to_latent(self, table: Table) -> Table:
        """Each category as the mean of its stretch of the normal scale."""
        latent = (table.cells - self._centres) / self._spreads
        for j, (categories, thresholds) in enumerate(
            zip(self.categories, self.thresholds, strict=True)
        ):
            if categories is None or thresholds is None:
                continue
            column = table.cells[:, j]
            codes = np.searchsorted(categories[:-1], column)
            unknown = (categories[codes] != column) & ~np.isnan(column)
            if unknown.any():
                raise ValueError(
                    f"X has {column[unknown][0]:g} in {name_columns(table.names, [j])}, which was "
                    f"not one of its categories, {categories.tolist()}."
                )
            latent[:, j] = np.where(np.isnan(column), np.nan, _stretch_means(thresholds)[codes])
        return Table(latent.astype(table.result(0).dtype), table.names, table.weights)


def polychoric(X: ArrayLike, ordinal: Iterable[Any] | None = None) -> PolychoricMoments:
    """Polychoric correlations, with polyserial and Pearson ones for continuous columns.

    `ordinal` lists the ordinal columns, by name or position. By default they are those with at most
    11 different values. Each correlation uses the rows that show both columns. If together they are
    not positive definite, they are smoothed, with a warning.
    """
    table = read_table(in_declared_order(X))
    require_few_features(table.cells.shape[1])
    chosen = (
        None
        if ordinal is None
        else column_positions("ordinal", ordinal, table.names, table.cells.shape[1])
    )
    moments = estimate_polychoric(table, chosen)
    if moments._smoothed:
        warn(
            "The pairwise correlations were not positive definite, and were moved by up to "
            f"{moments._smoothed:.2g} to make them so. Rare categories or few rows cause that.",
            DataWarning,
        )
    return moments


def in_declared_order(X: Any) -> Any:
    """Ordered categories of pandas as their ranks, unless they are numbers that ascend."""
    for j, kind in enumerate(X.dtypes if hasattr(X, "isetitem") else []):
        if not getattr(kind, "ordered", False):
            continue
        if kind.categories.dtype.kind not in "iuf" or not kind.categories.is_monotonic_increasing:
            codes, X = X.iloc[:, j].cat.codes, X.copy(deep=False)
            X.isetitem(j, codes.where(codes >= 0))
    return X


def estimate_polychoric(table: Table, chosen: list[int] | None) -> PolychoricMoments:
    columns = np.array(table.cells.T, dtype=float, order="C")
    p = len(columns)
    categories: list[Floats | None] = [None] * p
    thresholds: list[Floats | None] = [None] * p
    codes = []
    for j, column in enumerate(columns):
        values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
        where = name_columns(table.names, [j])
        if len(values) < 2 or np.isinf(values).any():
            fault = "contains infinity" if np.isinf(values).any() else "has fewer than two values"
            raise ValueError(f"X {fault} in {where}. Correct or drop the column.")
        if len(values) <= _USUAL_CATEGORIES if chosen is None else j in chosen:
            if len(values) > _MOST_CATEGORIES:
                raise ValueError(
                    f"X has {len(values)} values in {where}, and an ordinal column has at most "
                    f"{_MOST_CATEGORIES}."
                )
            categories[j], thresholds[j] = values, ndtri(np.cumsum(counts[:-1]) / counts.sum())
            codes.append(np.searchsorted(values, column).astype(np.uint8))
    items = np.array([values is not None for values in categories])
    if not items.any():
        raise ValueError(
            "X has no ordinal column. Name some in ordinal=, or use Moments.from_data."
        )

    centres, spreads = np.zeros(p), np.ones(p)
    centres[~items], spreads[~items] = (
        np.nanmean(columns[~items], axis=1),
        np.nanstd(columns[~items], axis=1),
    )
    continuous = (columns[~items] - centres[~items, None]) / spreads[~items, None]
    among, across = core.polychoric(
        np.array(codes), [cuts for cuts in thresholds if cuts is not None], continuous
    )
    correlation = np.empty((p, p))
    correlation[np.ix_(items, items)], correlation[np.ix_(items, ~items)] = among, across
    correlation[np.ix_(~items, items)] = across.T
    if len(continuous):
        correlation[np.ix_(~items, ~items)] = Moments.from_data(continuous.T).correlation
    if np.isnan(correlation).any():
        pair = name_columns(table.names, map(int, np.argwhere(np.isnan(correlation))[0]))
        raise ValueError(f"No row of X shows both of {pair}, so they have no correlation.")

    smooth = _smoothed(correlation)
    n = float(np.count_nonzero(~np.isnan(columns).all(axis=0)))
    moments = PolychoricMoments._from_native((n, np.zeros(p), smooth), table.names)
    moments.categories, moments.thresholds = categories, thresholds
    moments._centres, moments._spreads = centres, spreads
    kept = [
        1 if cuts is None else _stretch_means(cuts) ** 2 @ _stretch_shares(cuts)
        for cuts in thresholds
    ]
    moments._efficiency = float(
        np.mean(kept * np.mean(~np.isnan(columns), axis=1) * table.n_rows / n) ** 2
    )
    moments._smoothed = float(np.abs(smooth - correlation).max())
    return moments


def _smoothed(correlation: Floats) -> Floats:
    values, vectors = np.linalg.eigh(correlation)
    if values[0] > 0:
        return correlation
    return to_correlation(vectors * np.maximum(values, _SMALLEST_EIGENVALUE) @ vectors.T)


def _stretch_shares(thresholds: Floats) -> Floats:
    return np.diff(np.r_[0, ndtr(thresholds), 1])


def _stretch_means(thresholds: Floats) -> Floats:
    densities = np.r_[0, np.exp(-(thresholds**2) / 2) / np.sqrt(2 * np.pi), 0]
    return -np.diff(densities) / _stretch_shares(thresholds)
