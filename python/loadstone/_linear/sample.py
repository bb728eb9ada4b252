"""The data of a fit, as the core's `Sample`, and the axes of its covariance."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
from scipy.linalg import blas, eigh

from loadstone._arguments import Floats, require_memory, require_room_for_factors, seed_from
from loadstone._factor_analysis import FactorAnalysis, solve_factors
from loadstone._moments import MOST_FEATURES, Moments, to_correlation
from loadstone._native import core
from loadstone._sources import Rows
from loadstone._table import Names, Table, name_columns
from loadstone._warnings import DataWarning, warn

Scaling = Literal["each", "common", "uncentred"]

# Up to here LAPACK's whole decomposition is quicker than an iteration.
_MOST_DECOMPOSED = 200
_MOST_GRADING = 1e6
_ROUNDING = 1e-13
_MOST_SEARCHED = 1024  # for sums of columns, by the core


class Sample:
    """`moments` is None unless the covariance of complete rows was formed."""

    def __init__(
        self, data: Rows | Moments, scaling: Scaling, width: int, emphasis: Floats | None = None
    ) -> None:
        self.data, self.scaling, self._width = data, scaling, width
        if isinstance(data, Moments):
            self.names, self.native = (
                data.feature_names,
                core.Sample(data._native(), scaling, width, emphasis),
            )
        else:
            # The least that any solver holds. The core would try for it before a solver could ask.
            p, rows = data.n_features, data.n_rows if isinstance(data, Table) else width
            require_memory(1.0 * p * min(width, p, rows), "This fit", "Ask for fewer components.")
            with data:
                self.names, self.native = (
                    data.names,
                    core.Sample(data.native, scaling, width, emphasis),
                )
        native = self.native.moments
        self.n, self.mean, self.p = native[0], native[1], len(native[1])
        self.variance, self.scale = self.native.variance, self.native.scale
        self.has_holes: bool = self.native.has_holes
        self.moments = Moments._from_native(native, self.names) if native[2].size else None
        if isinstance(data, Moments):
            self.moments = data

    @property
    def centre(self) -> Floats:
        return np.zeros(self.p) if self.scaling == "uncentred" else self.mean

    @property
    def has_partial_rows(self) -> bool:
        """Whether there are holes besides wholly blank rows, which do not count."""
        data = self.data
        return (
            self.has_holes
            and not isinstance(data, Moments)
            and bool(data.total(Table.has_partial_rows))
        )

    @property
    def n_counted(self) -> int:
        """The rows, or their weight if that is more. No rank is higher."""
        data = self.data
        rows = 0 if isinstance(data, Moments) else getattr(data, "n_counted", None) or data.n_rows
        return max(rows, int(self.n))

    def without_constants(self) -> "Sample":
        """A common scale keeps constant columns, which would drag a shared noise towards zero."""
        varying = self.variance > 0
        if self.scaling != "common" or varying.all():
            return self
        return Sample(
            self.moments or self.data, "common", self._width, varying * np.sqrt(varying.mean())
        )

    def count_factors(self, random_state: Any) -> tuple[int, bool]:
        """As `FactorAnalysis` would, and whether the data support any."""
        result = self._rough_fit("auto", tol=1e-3, random_state=random_state)
        return len(result["parameters"][1]), result["beats_independence"]

    def dependent_columns(self) -> list[list[int]]:
        """Those that `FactorAnalysis` would name."""
        if self.moments and not self.has_holes and self.p < min(self.n, _MOST_SEARCHED):
            return self.moments._dependent_columns()
        return self._rough_fit(1, solver="em", max_iter=1)["dependent_columns"]

    def _rough_fit(self, count: int | str, **settings: Any) -> dict[str, Any]:
        plain = FactorAnalysis(n_init=1, **settings)
        plain.n_features_in_ = self.p
        return solve_factors(self.moments or self.data, plain._options(count), None)[0]

    def whole(self) -> Floats:
        """The scaled covariance, or second moments."""
        if not self.moments:
            assert not isinstance(self.data, Moments)
            self.moments = Moments._of(self.data)
        _, mean, covariance = self.moments._native()
        if self.scaling == "uncentred":
            covariance = covariance + np.outer(mean, mean)
        return covariance * self.scale * self.scale[:, None]

    def axes(self, count: int, options: dict[str, Any]) -> tuple[Floats, Floats, dict[str, Any]]:
        """The scaled covariance's leading values, their (p, count) vectors, and how it went.

        A value that is only rounding is zero. The result may have the sum of the others, as `rest`.
        """
        result: dict[str, Any] = {"stop": "converged", "iterations": 1}
        data, squares = self.data, (self.variance * self.scale**2)[self.variance > 0]
        is_short = isinstance(data, Table) and data.n_rows < self.p and not self.has_holes
        many = 8 * count > min(self.p, getattr(data, "n_counted", self.p)) or options.get("whole")
        usual = (
            squares.min(initial=1) if self.p <= _MOST_DECOMPOSED else np.median(np.r_[squares, 1])
        )
        if squares.max(initial=0) > _MOST_GRADING * usual and self._may_take_root(is_short):
            values, vectors = self._axes_of_root(count, is_short)
            return values[:count], vectors, result | {"rest": values[count:].sum()}
        if many and is_short and isinstance(data, Table):
            values, vectors = self._axes_by_rows(data, count)
        elif self.p <= _MOST_DECOMPOSED or self.has_holes or (many and self.p <= MOST_FEATURES):
            values, vectors = leading_eigenpairs(self.whole(), count)
        else:
            require_room_for_factors(count, self.p)
            result = self.native.principal_axes(count, options)
            values, vectors = result["axes"]
        return np.where(values > _ROUNDING * values[0], values, 0), vectors, result

    def _may_take_root(self, is_short: bool) -> bool:
        return self.p <= 2000 or (is_short and getattr(self.data, "n_rows", 0) * self.p <= 2e7)

    def _axes_of_root(self, count: int, is_short: bool) -> tuple[Floats, Floats]:
        """Where a few columns dwarf the rest, a square root keeps the digits that squares lose."""
        if is_short and isinstance(self.data, Table):
            root = np.vstack([strip.T for _, strip in self.strips(self.data)])
            root *= np.sqrt(self.data.row_weights() / self.n)
        else:
            covariance = self.whole()
            values, vectors = np.linalg.eigh(to_correlation(covariance))
            lengths = np.sqrt(np.where(values > _ROUNDING * values[-1], values, 0))
            root = np.sqrt(np.diag(covariance))[:, None] * vectors * lengths
        root = np.pad(root, [(0, 0), (0, max(count - root.shape[1], 0))])
        vectors, lengths, _ = np.linalg.svd(root, full_matrices=False)
        return np.where(lengths > _ROUNDING * lengths[0], lengths**2, 0), vectors[:, :count]

    def _axes_by_rows(self, table: Table, count: int) -> tuple[Floats, Floats]:
        """From the rows' products with each other."""
        n, roots = table.n_rows, np.sqrt(table.row_weights() / self.n)
        require_memory(
            3.0 * n * n + 2.0 * self.p * count, "This decomposition", "Ask for fewer components."
        )
        gram = np.zeros((n, n), order="F")
        for _, strip in self.strips(table):
            gram = blas.dsyrk(1, strip.T, 1, gram, trans=1, lower=1, overwrite_c=1)
        values, left = leading_eigenpairs(gram * roots * roots[:, None], min(count, n))
        kept = int(np.count_nonzero(values > _ROUNDING * values[0]))
        left = left[:, :kept] * roots[:, None] / np.sqrt(values[:kept])
        vectors = np.empty((self.p, count))
        for columns, strip in self.strips(table):
            vectors[columns, :kept] = strip.T @ left
        # The rows do not reach the other directions, so any orthogonal ones will do.
        if kept < count:
            rest = np.random.default_rng(0).standard_normal((self.p, count - kept))
            rest -= vectors[:, :kept] @ (vectors[:, :kept].T @ rest)
            vectors[:, kept:], values = (
                np.linalg.qr(rest)[0],
                np.r_[values[:kept], np.zeros(count - kept)],
            )
        return values, vectors

    def covariance_with(self, table: Table, targets: Floats) -> Floats:
        """The scaled columns' products with centred ones."""
        if table.is_sparse:
            return (
                table.cells.T @ targets - np.outer(self.centre, targets.sum(axis=0))
            ) * self.scale[:, None]
        return np.vstack([strip.T @ targets for _, strip in self.strips(table)])

    def strips(self, table: Table) -> Iterator[tuple[slice, Floats]]:
        """The scaled cells, a few columns at a time."""
        step, centre = max(2**19 // table.n_rows, 256), self.centre
        source = table.cells.tocsc() if table.is_sparse else table.cells
        for start in range(0, self.p, step):
            columns = slice(start, start + step)
            cells = source[:, columns].toarray() if table.is_sparse else source[:, columns]
            strip = np.subtract(cells, centre[columns], order="C")
            strip *= self.scale[columns]
            yield columns, strip


def leading_eigenpairs(matrix: Floats, count: int) -> tuple[Floats, Floats]:
    """It reads the lower triangle."""
    size = len(matrix)
    if size > 100 and 8 * count <= size:
        values, vectors = eigh(matrix, subset_by_index=[size - count, size - 1], check_finite=False)
    else:
        values, vectors = np.linalg.eigh(matrix)
    return values[::-1][:count], vectors[:, ::-1][:, :count]


def solver_options(model: Any, horizon: float = np.inf) -> dict[str, Any]:
    seed = seed_from(model.random_state)
    return {"tol": model.tol, "max_iter": model.max_iter, "horizon": horizon, "seed": seed}


def signs_of_largest(columns: Floats) -> Floats:
    """Those that make each column's largest entry positive, as in scikit-learn."""
    largest = columns[np.abs(columns).argmax(axis=0), np.arange(columns.shape[1])]
    return np.where(largest < 0, -1.0, 1.0)


def report_constant_features(variances: Floats, names: Names) -> None:
    """For models that have no noise of each column's own."""
    if (constant := np.flatnonzero(variances == 0)).size:
        where = name_columns(names, constant)
        warn(
            f"X is constant in {where}, which gets zero loadings. Drop it to silence this warning.",
            DataWarning,
        )
