"""Correspondence analysis."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import chdtrc
from sklearn.utils import Tags

from loadstone._common import schema as rule
from loadstone._common.checks import (
    Floats,
    check_count,
    check_flag,
    require_at_most,
    require_room_for_factors,
)
from loadstone._data.frames import is_frame, require_same_row_order, unwrapped
from loadstone._data.inspection import inspect_counts
from loadstone._data.opening import is_lazy
from loadstone._data.reading import read_row_weights, read_table
from loadstone._data.table import Table, name_columns
from loadstone._export.onnx import Graph
from loadstone._export.summary import Summary, printable
from loadstone._models.linear_map import LinearScores, check_solver_settings
from loadstone._models.projection.axes import principal_axes, signs_of_largest
from loadstone._models.projection.categories import MOST_CATEGORIES, columns_of
from loadstone._models.scaled_data import Sample, solver_options
from loadstone._native import core

_NEEDS_MEMORY = "multiple=True needs a dense table in memory, not a sparse or lazy one."


class CorrespondenceAnalysis(LinearScores):
    """A map of the rows and columns of a table of counts, or of people and their categories.

    Parameters
    ----------
    n_components : int, default 2
    multiple : bool, default False
        Whether each column of X holds categories, as text or numbers, and not counts. A missing
        cell is then a category of its own. A column of numbers that looks like a measurement is
        refused: cut it into ranges, or make it categorical if the numbers are codes.
    tol : float, default 1e-6
    max_iter : int, default 1000
    random_state : int, RandomState, Generator or None, default 0
        These three are as for `PCA`.

    Attributes
    ----------
    singular_values_, eigenvalues_, explained_inertia_ratio_ : arrays of shape (q,)
        The correlations of row and column scores, their squares, and those as shares of the total.
    total_inertia_ : float
    loadings_ : array of shape (columns, q)
        The principal coordinates of the columns, or categories. `transform` gives those of rows.
    column_masses_ : array of shape (columns,)
    categories_ : list of lists
        For each column of X, as text, with None for missing. Only with `multiple`.
    chisq_, pvalue_ : float
        Pearson's test of independence. It is absent with `multiple` or with sampling weights.

    Examples
    --------
    >>> import loadstone as ls
    >>> model = ls.CorrespondenceAnalysis(1).fit([[30, 10], [10, 30]])
    >>> model.singular_values_.round(3), round(model.chisq_, 3)
    (array([0.5]), 20.0)
    """

    _SAVED: ClassVar = {
        "singular_values_": rule.array("q", least=0),
        "loadings_": rule.array("cq"),
        "column_masses_": rule.array("c", least=0),
        "total_inertia_": rule.amount,
        "categories_": rule.maybe(rule.each(rule.each(rule.maybe(rule.instance(str))), "p")),
        **dict.fromkeys(["chisq_", "pvalue_"], rule.maybe(rule.amount)),
    }

    def __init__(
        self,
        n_components: int = 2,
        *,
        multiple: bool = False,
        tol: float = 1e-6,
        max_iter: int = 1000,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.multiple = multiple
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: Any = None, sample_weight: Any = None) -> Self:
        """Fits to a dense or sparse table in memory. Whole-number weights count rows."""
        check_count("n_components", self.n_components)
        check_flag("multiple", self.multiple)
        check_solver_settings(self)
        require_same_row_order(X, sample_weight, "sample_weight")
        with self._drafting() as draft:
            for name in ("categories_", "chisq_", "pvalue_"):
                draft.__dict__.pop(name, None)
            table = (
                draft._indicators(X, True, sample_weight)
                if self.multiple
                else read_table(X, sparse=True)
            )
            if not self.multiple:
                draft._match_features(X if table.names is not None else table.cells, reset=True)
            table.weights = read_row_weights(sample_weight, table.n_rows)
            table.require_two_rows()
            require_room_for_factors(min(self.n_components, *table.cells.shape), table.n_features)
            if not self.multiple:
                inspect_counts(table)
            draft._fit(table.with_settled_weights())
        return self

    def transform(self, X: ArrayLike) -> Floats:
        """The principal coordinates of each row. One with no counts lies at the origin."""
        self._require_fit()
        table = self._indicators(X, reset=False) if hasattr(self, "categories_") else self._read(X)
        totals = _row_totals(table)
        scores = self._project(table, *self._linear_map())
        scores /= np.where(totals > 0, totals, 1)[:, None]
        return scores

    def summary(self) -> Summary:
        """Tables of the dimensions, and of the columns' coordinates."""
        summary = super().summary()
        test = (
            f"\nChi-square {self.chisq_:.2f}, p = {self.pvalue_:.3g}"
            if hasattr(self, "chisq_")
            else ""
        )
        summary.tables["loadings"]["mass"] = self.column_masses_
        return Summary(summary.title + test, summary.tables, summary.notes)

    @property
    def eigenvalues_(self) -> Floats:
        self._require_fit()
        return self.singular_values_**2

    @property
    def explained_inertia_ratio_(self) -> Floats:
        return self.eigenvalues_ / (self.total_inertia_ or 1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        kinds = tags.input_tags
        kinds.positive_only = kinds.sparse = not self.multiple
        kinds.allow_nan = kinds.categorical = kinds.string = bool(self.multiple)
        return tags

    def _snapshot(self) -> Self:
        if hasattr(self, "categories_"):
            raise TypeError(_NEEDS_MEMORY)
        return super()._snapshot()

    def _fit(self, table: Table) -> None:
        """It is PCA of the rows' profiles, weighted by their totals, in the chi-square metric."""
        totals, weights = _row_totals(table), table.row_weights()
        # Unlike a product, einsum makes no copy of whole numbers.
        cells = table.cells
        sums = (
            cells.T @ weights
            if table.is_sparse
            else np.einsum("i,ij", weights, cells, dtype=float, casting="unsafe")
        )
        rows, columns = (int(np.count_nonzero(own)) for own in (totals * weights, sums))
        most = max(min(rows - 1, columns - len(getattr(self, "categories_", [0]))), 0)
        require_at_most(
            self.n_components,
            most,
            f"dimension(s) of {self.n_features_in_} feature(s) and {rows} sample(s)",
        )
        masses = sums / sums.sum()
        emphasis = np.divide(1, np.sqrt(masses), out=np.zeros_like(masses), where=masses > 0)
        shares = np.divide(weights, totals, out=np.zeros_like(totals), where=totals > 0)
        # As the rows are not centred, the first axis is the trivial one, of inertia 1.
        sample = Sample(
            Table(table.cells, table.names, shares), "uncentred", self.n_components + 3, emphasis
        )
        axes = principal_axes(sample, self.n_components + 1, solver_options(self))
        values, vectors = axes.values, axes.vectors
        unit = sample.n / sums.sum() * (emphasis.max() / sample.scale.max()) ** 2
        # If the table falls apart into blocks, other axes have inertia 1 too.
        vectors = vectors - np.outer(np.sqrt(masses), np.sqrt(masses) @ vectors)
        vectors, lengths, _ = np.linalg.svd(vectors * np.sqrt(unit * values), full_matrices=False)
        standard = vectors[:, :-1] * emphasis[:, None]
        self.singular_values_ = np.where(lengths[:-1] > 1e-7, lengths[:-1], 0)
        self.loadings_ = standard * signs_of_largest(standard) * self.singular_values_
        self.column_masses_, self.n_components_ = masses, self.n_components
        self._n_samples = table.total_weight()
        squares = (sample.variance + sample.mean**2) @ sample.scale**2
        self.total_inertia_ = max(float(unit * squares - 1), 0.0)
        if not self.multiple and (table.weight_sums is None or table.weight_sums.are_counts):
            self.chisq_ = float(self.total_inertia_ * sums.sum())
            self.pvalue_ = float(
                chdtrc(max(weights[totals > 0].sum() - 1, 1) * (columns - 1), self.chisq_)
            )
        self._record_stop(axes.stop, axes.iterations, self.max_iter)

    def _indicators(self, X: Any, reset: bool, sample_weight: Any = None) -> Table:
        if is_lazy(X) or sparse.issparse(X):
            raise TypeError(_NEEDS_MEMORY)
        if np.ma.is_masked(X):
            X = np.where(X.mask, np.nan, X.data.astype(object))
        if not is_frame(X := unwrapped(X)) and (X := np.asarray(X)).ndim != 2:
            raise ValueError(f"Expected 2D array, got {X.ndim}D array instead. Reshape your data.")
        if 0 in X.shape:
            raise ValueError(f"X has {X.shape[0]} sample(s) and {X.shape[1]} feature(s).")
        self._match_features(X, reset=reset)
        n, p = X.shape
        codes, start = np.empty((p, n), np.int32), 0
        if reset:
            self.categories_, weights = [], read_row_weights(sample_weight, n)
            counted = n if weights is None else max(n, weights.sum())
        for j, column in enumerate(columns_of(X)):
            where = name_columns(getattr(self, "feature_names_in_", None), [j])
            if reset:
                column.refuse_measurement(where, counted)
                self.categories_.append(column.categories())
            places = start + column.places_among(self.categories_[j], where)
            if (start := start + len(self.categories_[j])) > MOST_CATEGORIES:
                raise ValueError(
                    f"X has over {MOST_CATEGORIES:,} categories. Is {where} an identifier?"
                )
            np.take(places, column.codes, out=codes[j])
        starts = np.arange(n + 1, dtype=np.int32 if n * p < 2**31 else np.int64) * p
        return Table(
            sparse.csr_array((np.ones(n * p, np.int8), codes.T.ravel(), starts), (n, start))
        )

    def _linear_map(self) -> tuple[Floats, Floats]:
        lengths = np.where(self.singular_values_ > 0, self.singular_values_, 1)
        return np.zeros(len(self.loadings_)), (self.loadings_ / lengths).T

    def _loading_labels(self) -> list[str] | None:
        if not hasattr(self, "categories_"):
            return None
        names = getattr(self, "feature_names_in_", range(self.n_features_in_))
        pairs = zip(names, self.categories_, strict=True)
        return [
            printable(f"{name}={'missing' if key is None else key}")
            for name, keys in pairs
            for key in keys
        ]

    def _describe(self) -> tuple[str, dict[str, Floats]]:
        name = "Multiple correspondence" if hasattr(self, "categories_") else "Correspondence"
        columns = {"inertia": self.eigenvalues_, "share": self.explained_inertia_ratio_}
        return f"{name} analysis", columns | {"correlation": self.singular_values_}

    def _onnx_outputs(self, graph: Graph, rows: str) -> dict[str, str]:
        if hasattr(self, "categories_"):
            raise ValueError("A multiple correspondence analysis cannot be exported to ONNX.")
        totals = graph("Max", graph.row_sums(rows, self.n_features_in_), 1e-300)
        scores = graph("Div", super()._onnx_outputs(graph, rows)["transform"], totals)
        # `transform` refuses a negative count. The root of one is NaN, which spreads to the scores.
        roots = graph.row_sums(graph("Sqrt", rows), self.n_features_in_)
        return {"transform": graph("Add", scores, graph("Sub", roots, roots))}


def _row_totals(table: Table) -> Floats:
    cells = table.cells
    if not (cells.data if table.is_sparse else cells).min(initial=0) >= 0:
        lowest = cells.min(axis=0)
        column = int(np.argmin(np.ravel(lowest.toarray() if table.is_sparse else lowest) >= 0))
        raise ValueError(
            "Negative values in data, or NaN: X has one in "
            f"{name_columns(table.names, [column])}, and "
            "a count cannot be either. For categories, pass multiple=True."
        )
    totals, ones = np.empty(table.n_rows), np.ones((1, table.n_features))
    if not core.project(cells, 0 * ones, ones, {"results": totals}):
        table.refuse_infinity(
            int(next(table.dense_pieces(np.flatnonzero(np.isinf(totals))))[1][0].argmax())
        )
    return totals
