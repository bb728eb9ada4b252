"""Several tables about the same rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse

from loadstone._common import messages
from loadstone._common.checks import Floats, require_memory
from loadstone._data.chunks import Chunks, ChunkStream
from loadstone._data.frames import is_frame, label_mismatch, require_same_row_order
from loadstone._data.inspection import inspect_rows
from loadstone._data.moments import (
    Moments,
    moments_if_complete,
    moments_through_holes,
    require_few_features,
)
from loadstone._data.reading import read_table
from loadstone._data.stream import Rows
from loadstone._data.table import Table
from loadstone._data.weights import WeightSums
from loadstone._models.projection.faint import Span, readable, span_of_covariance
from loadstone._models.scaled_data import ScaledData

_PIECE_CELLS = 2**19
# With more columns, the covariance is so large that a joined copy of the rows adds little.
_WIDEST_PIECE = 4096


class _SideBySide(Chunks):
    """Tables in memory cannot change, and are joined only a piece at a time."""

    _is_checked_by_content = False


class Views:
    """X, and the tables of y, which are in memory. X is anything that `fit` takes but `Moments`."""

    def __init__(self, first: Rows, y: Any) -> None:
        if y is None:
            raise ValueError("This estimator requires y to be passed, but the target y is None.")
        self.first, (self.others, self.is_flat) = first, read_targets(y)
        self.sizes = [table.n_features for table in (first, *self.others)]
        for table in self.others:
            require_rows(table, first.n_rows if isinstance(first, Table) else self.others[0].n_rows)
        self.names = np.array(
            [
                *(range(first.n_features) if first.names is None else first.names),
                *(
                    f"y: {name}"
                    for table in self.others
                    for name in (range(table.n_features) if table.names is None else table.names)
                ),
            ],
            object,
        )

    @property
    def weight_sums(self) -> WeightSums | None:
        return self.first.weight_sums

    def joint(self) -> Rows:
        """Call `inspect` once the variances of these rows are known."""
        first = self.first
        if isinstance(first, Table) and self._is_joined_at_once(first):
            rows: Rows = replace(
                self.beside(first, 0),
                weight_sums=first.weight_sums,
                is_inspected=False,
                doubts_last_rows=first.doubts_last_rows,
            )
        else:
            weighted = not isinstance(first, Table) or first.weights is not None

            def chunks() -> Iterator[Any]:
                for piece in self._pieces():
                    yield (piece.cells, piece.row_weights()) if weighted else piece.cells

            rows = ChunkStream(_SideBySide(chunks, weighted=weighted), None)
            if isinstance(first, Table):
                rows.skip_inspection(weighted)
        rows.names = self.names
        rows.require_two_rows()
        return rows

    def inspect(self, variance: Floats) -> None:
        """Checks large tables in memory for stray values. Any other `joint` checks itself."""
        first = self.first
        if isinstance(first, Table) and not self._is_joined_at_once(first):
            for table, part in zip((first, *self.others), split(self.sizes), strict=True):
                named = replace(table, names=self.names[part], weights=first.weights)
                inspect_rows(named, variance[part])

    def _is_joined_at_once(self, first: Table) -> bool:
        width = sum(self.sizes)
        return first.is_sparse or first.n_rows * width <= _PIECE_CELLS or width > _WIDEST_PIECE

    def _pieces(self) -> Iterator[Table]:
        if not isinstance(self.first, Table | ChunkStream):
            raise TypeError(
                "X cannot be a Dask collection here. Pass Moments of X and y, with views=."
            )
        step, done = max(_PIECE_CELLS // sum(self.sizes), 1024), 0
        for part in [self.first] if isinstance(self.first, Table) else self.first.parts():
            for start in range(0, part.n_rows, step):
                piece = part.between(start, min(start + step, part.n_rows))
                if done + piece.n_rows > self.others[0].n_rows:
                    raise ValueError(f"y has {self.others[0].n_rows:,} rows, and X has more.")
                yield self.beside(piece, done)
                done += piece.n_rows
        require_rows(self.others[0], done)

    def beside(self, piece: Table, start: int) -> Table:
        if not piece.is_sparse:
            size = 1.0 * piece.n_rows * sum(self.sizes)
            require_memory(size, "X beside y", "Pass them as one table, with views=.")
        cells = [piece.cells, *(table.cells[start : start + piece.n_rows] for table in self.others)]
        joined = (
            sparse.hstack(cells, "csr", float) if piece.is_sparse else np.hstack(cells, dtype=float)
        )
        return Table(joined, None, piece.weights)


def require_rows(y: Table, rows: int) -> None:
    if y.n_rows != rows:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {rows:,} and {y.n_rows:,}."
        )


def _listed_views(y: Any) -> list[Any]:
    several = isinstance(y, list | tuple) and all(
        len(getattr(item, "shape", ())) == 2 for item in y
    )
    return list(y) if several and len(y) else [y]


def read_targets(y: Any) -> tuple[list[Table], bool]:
    """The table or tables of y, and whether it is one column of shape (n,)."""
    tables, are_flat = zip(*map(_read_target, _listed_views(y)), strict=True)
    return list(tables), are_flat[0]


def _read_target(y: Any) -> tuple[Table, bool]:
    name = None if is_frame(y) else getattr(y, "name", None)
    if not (is_frame(y) or sparse.issparse(y) or hasattr(y, "to_frame")):
        y = np.asanyarray(y)
    if is_flat := len(y.shape) == 1:
        y = y.to_frame() if hasattr(y, "to_frame") else np.asanyarray(y)[:, None]
    try:
        table = read_table(y)
    except ValueError as error:
        raise ValueError(str(error).replace("X has", "y has")) from None
    if is_flat:
        table.names = None if name is None or name == "" else np.fromiter([name], object)
    return table, is_flat


def labels_of(tables: Sequence[Table]) -> list[Any]:
    """Of all their columns, with None for a column that has no label."""
    return [
        label
        for table in tables
        for label in ([None] * table.n_features if table.names is None else table.names)
    ]


def require_same_labels(name: str, given: Sequence[Any], fitted: Sequence[Any]) -> None:
    """Columns that have no labels, now or in the fit, go by position."""
    is_labelled = not any(label is None for label in (*given, *fitted))
    if is_labelled and (fault := label_mismatch(fitted, given)):
        raise ValueError(
            f"{name} has {fault}. The columns of {name} must be those of fit, in the same order."
        )


def require_paired_rows(X: Any, y: Any) -> None:
    """Refuses pandas tables that have the same row labels in different orders."""
    views = _listed_views(y)
    for view in views:
        require_same_row_order(X, view, "y")
    for one, other in combinations(views, 2):
        try:
            require_same_row_order(one, other, "y")
        except ValueError:
            raise ValueError(
                "The tables of y have the same row labels in different orders. Sort them alike."
            ) from None


def joint_moments(data: Views | Rows | Moments) -> Moments:
    if isinstance(data, Moments):
        return data
    require_few_features(sum(data.sizes) if isinstance(data, Views) else data.n_features)
    rows = data.joint() if isinstance(data, Views) else data
    moments = moments_if_complete(rows)
    if not moments and rows.n_rows <= rows.n_features and rows.has_holes():
        raise ValueError(
            "With missing cells this needs more rows than columns. Fill them, as FactorImputer "
            'does, or use PLS with mode="probabilistic".'
        )
    moments = moments or moments_through_holes(rows)
    if isinstance(data, Views):
        data.inspect(np.diag(moments.covariance))
    if not np.diag(moments.covariance).any():
        raise ValueError("Every column of X is constant.")
    messages.report_constant_columns(np.diag(moments.covariance), rows.names)
    return moments


def complete_rows(data: Views | Rows | Moments, moments: Moments) -> Rows | None:
    """Those behind these moments, if they have no holes and can be read once more."""
    if isinstance(data, Views):
        rows = data.joint() if readable(data.first) else None
    else:
        rows = readable(data)
    return rows if rows and moments.kind == "complete" and not rows.has_holes() else None


def span_of_view(moments: Moments, part: slice, rows: Rows | None) -> Span:
    """Of these columns of the joint table. Its arrays are zero for all other columns."""
    _, mean, covariance = moments.native()
    within = np.zeros_like(covariance)
    within[part, part] = covariance[part, part]
    return span_of_covariance(within, mean, rows, moments.kind == "complete")


def scaled_if_wide(data: Views | Rows | Moments, least: int) -> tuple[ScaledData, Table] | None:
    """Of X, if it is a complete table in memory with this many columns, and y is complete too."""
    if not (isinstance(data, Views) and isinstance(data.first, Table) and data.sizes[0] >= least):
        return None
    data.first.require_two_rows()
    scaled = ScaledData(data.first, "each", 1)
    if scaled.has_holes or any(table.has_holes() for table in data.others):
        return None
    messages.report_constant_columns(scaled.variance, scaled.names)
    return scaled, data.first


def unit_scale(variances: Floats) -> Floats:
    return np.sqrt(np.where(variances > 0, variances, 1))


def split(sizes: Sequence[int]) -> list[slice]:
    ends = np.cumsum(sizes).tolist()
    return [slice(end - size, end) for size, end in zip(sizes, ends, strict=True)]
