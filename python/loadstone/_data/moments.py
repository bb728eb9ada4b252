"""Means and covariances: all that a factor analysis needs of complete data."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import eigvalsh
from sklearn.exceptions import ConvergenceWarning

from loadstone._common import schema as rule
from loadstone._common.checks import Floats, check_number, finite_array
from loadstone._common.messages import IdentificationWarning, warn
from loadstone._data.frames import label_mismatch, savable_label
from loadstone._data.inspection import inspect_rows
from loadstone._data.opening import Rows, open_rows
from loadstone._data.reading import read_table
from loadstone._data.table import Names, Table, columns_like, name_columns, require_varying
from loadstone._data.weights import WeightSums
from loadstone._native import core

MOST_FEATURES = 8192
_MOST_ITERATIONS = 2000

NativeMoments = tuple[float, Floats, Floats]  # n, mean, covariance with divisor n


class Moments(rule.Saved):
    """The mean and covariance of a set of rows. `FactorAnalysis.fit` takes one in place of X.

    Moments with means add up: `a + b` is the moments of both sets of rows together.

    Parameters
    ----------
    covariance : array or data frame of shape (p, p)
        A covariance or correlation matrix. A data frame's columns name the features.
    n_samples : float
        The number of rows behind it.
    mean : array of shape (p,), optional
        Without it, a fitted model takes the rows that it scores to be centred.
    ddof : float, default 1
        The covariance was divided by `n_samples - ddof`. `numpy.cov`, pandas and R use 1.

    Attributes
    ----------
    covariance, n_samples, mean, ddof
        As given. `from_data` and `+` give the maximum-likelihood covariance, with `ddof` 0.
    correlation : array of shape (p, p)
    feature_names : array of shape (p,), or None
    kind : {"complete", "missing", "polychoric"}
        "missing" if they were estimated through missing cells. Only complete ones add.

    Examples
    --------
    >>> import loadstone as ls
    >>> both = ls.Moments.from_data([[0, 1], [2, 1]]) + ls.Moments.from_data([[4, 4]])
    >>> both.n_samples, both.mean
    (3.0, array([2., 2.]))
    """

    kind = "complete"
    _efficiency = 1.0  # what a row says of a correlation, beside a complete, continuous one
    _likelihoods: tuple[float, float]  # with holes: of these moments, and of independent columns
    _labels: list[Any] | None = None  # of columns whose labels are not text
    _weight_sums: WeightSums | None = None  # if the rows had weights
    _unpaired: Any = None  # with holes: which pairs of columns no row shows, if there are any
    _SAVED: ClassVar = {
        "_labels": rule.maybe(rule.each(rule.instance(object), "p")),
        "_weight_sums": rule.maybe(rule.instance(WeightSums)),
        "_unpaired": rule.maybe(rule.flags("pp")),
        "covariance": rule.array("pp"),
        "mean": rule.maybe(rule.array("p")),
        "feature_names": rule.maybe(rule.names("p")),
        "kind": rule.one_of("complete", "missing", "polychoric"),
        "_likelihoods": rule.maybe(rule.together(rule.number, rule.number)),
        **dict.fromkeys(["n_samples", "ddof", "_efficiency"], rule.amount),
    }

    def __init__(
        self,
        covariance: ArrayLike,
        n_samples: float,
        mean: ArrayLike | None = None,
        ddof: float = 1,
    ) -> None:
        check_number("n_samples", n_samples, 2)
        check_number("ddof", ddof, 0, below=n_samples)
        table = read_table(covariance)
        p = table.cells.shape[1]
        require_few_features(p)
        matrix = finite_array("covariance", table.cells, (p, p))
        rows = getattr(covariance, "axes", [None])[0]
        if table.names is not None and rows is not None and set(rows) == set(table.names):
            _require_same_names(table.names, rows, "the rows and columns of covariance")
        _check_covariance(matrix, table.names, single=table.cells.dtype == np.float32)
        self.covariance: Floats = (matrix + matrix.T) / 2
        self.n_samples, self.ddof = float(n_samples), ddof
        self.mean = None if mean is None else finite_array("mean", mean, (p,))
        self._set_names(table.names)
        _require_same_names(table.names, getattr(mean, "axes", [None])[0], "covariance and mean")

    @classmethod
    def from_data(cls, X: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """The moments of the rows of X, in one pass. `sample_weight` is as for any `fit`.

        If X has missing cells, they are the mean and covariance of highest likelihood, by EM.
        """
        return cls._of(open_rows(X, sample_weight))

    @property
    def correlation(self) -> Floats:
        """A constant feature is uncorrelated with every other."""
        return to_correlation(self.covariance)

    def __add__(self, other: "Moments") -> Self:
        if not isinstance(other, Moments):
            return NotImplemented
        if not self.kind == other.kind == "complete":
            raise ValueError("Polychoric moments, and those of rows with holes, do not add.")
        if self.mean is None or other.mean is None:
            raise ValueError("Moments add only if both have means. Pass mean= to Moments.")
        if len(self.mean) != len(other.mean):
            raise ValueError(
                f"Moments of {len(self.mean)} and {len(other.mean)} features do not add."
            )
        _require_same_names(self._names, other._names, "the two Moments")
        first, second = self.weight_sums, other.weight_sums
        both = core.merge_moments(
            (first.total, *self._native()[1:]), (second.total, *other._native()[1:])
        )
        names = other._names if self._names is None else self._names
        return self._from_native(both, names, first + second)

    def __radd__(self, other: Any) -> Self:
        # `sum` starts from 0.
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def __repr__(self) -> str:
        return f"<Moments of {self.n_samples:,.10g} rows and {len(self.covariance):,} features>"

    @classmethod
    def _of(cls, rows: Rows) -> Self:
        require_few_features(rows.n_features)
        return cls._if_complete(rows) or cls._through_holes(rows)

    @classmethod
    def _if_complete(cls, rows: Rows) -> Self | None:
        native = core.moments_if_complete(*rows.native)
        if native is None:
            return None
        inspect_rows(rows, np.diag(native[2]))
        return cls._from_native(native, rows.names, rows.weight_sums)

    @classmethod
    def _through_holes(cls, rows: Rows) -> Self:
        n, p = rows.n_rows, rows.n_features
        if n <= p and rows.has_holes():
            raise ValueError(
                f"With missing cells, a covariance of {p:,} columns needs more than {n:,} rows. "
                "FactorAnalysis, or PCA with a number of components, can fit such rows."
            )
        with rows:
            result = core.complete_moments(*rows.native, _MOST_ITERATIONS)
        inspect_rows(rows)
        moments = cls._from_native(result["moments"], rows.names, rows.weight_sums)
        if (unpaired := unpaired_columns(rows)).any():
            moments._unpaired = unpaired
            pair = name_columns(rows.names, np.argwhere(unpaired)[0].tolist())
            warn(
                f"Some columns are never observed together, such as {pair}, so the data do not "
                "determine their covariance. Fit a model to the rows instead.",
                IdentificationWarning,
            )
        # The likelihood has no maximum if a column is seen too seldom to regress on the others.
        sound = result["stop"] == "converged" and np.linalg.eigvalsh(moments.correlation)[0] > 1e-6
        if not sound:
            warn(
                "The moments did not converge: too few cells are observed, or columns are nearly "
                "dependent. A model that is fitted to the rows themselves needs no such estimate.",
                ConvergenceWarning,
            )
        if result["observed_share"] > 1 - 1e-13:
            return moments  # the only holes are blank rows, which do not count
        moments.kind, moments._efficiency = "missing", result["observed_share"] ** 2
        saturated = moments.n_samples * result["log_likelihoods"][-1] if sound else np.inf
        moments._likelihoods = saturated, moments.n_samples * result["independent"]
        return moments

    @classmethod
    def _from_native(
        cls, native: NativeMoments, names: Names, weight_sums: WeightSums | None = None
    ) -> Self:
        moments = cls.__new__(cls)
        moments.n_samples, moments.mean, moments.covariance = native
        moments.ddof = 0
        moments._set_names(names)
        if weight_sums is not None and weight_sums != WeightSums.of_ones(native[0]):
            moments._weight_sums, moments.n_samples = weight_sums, weight_sums.rows
        return moments

    def _set_names(self, names: Names) -> None:
        is_text = names is not None and all(isinstance(name, str) for name in names)
        self.feature_names = names if is_text else None
        if names is not None and not is_text:
            self._labels = list(map(savable_label, names))

    @property
    def weight_sums(self) -> WeightSums:
        """:meta private:"""
        return self._weight_sums or WeightSums.of_ones(self.n_samples)

    @property
    def _names(self) -> Names:
        """The columns' labels, whether text or not."""
        return self.feature_names if self._labels is None else np.array(self._labels, object)

    @property
    def _n_unpaired(self) -> int:
        return 0 if self._unpaired is None else int(self._unpaired.sum()) // 2

    def _dependent_columns(self) -> list[list[int]]:
        """Each set is a column and those that determine it. It needs more rows than columns."""
        return core.Sample(self._native(), "each", 0, None).dependent_columns()

    def _as_columns(self) -> Any:
        return columns_like(self._names, len(self.covariance))

    def _native(self) -> NativeMoments:
        mean = np.zeros(len(self.covariance)) if self.mean is None else self.mean
        shrink = 1 - self.ddof / self.n_samples
        return self.n_samples, mean, self.covariance * shrink if self.ddof else self.covariance


def as_moments(X: ArrayLike | Moments, sample_weight: ArrayLike | None) -> Moments:
    if not isinstance(X, Moments):
        return Moments.from_data(X, sample_weight)
    if sample_weight is not None:
        raise ValueError("Moments have no rows to weight. Weight them in Moments.from_data.")
    return X


def varying_moments(X: ArrayLike | Moments, sample_weight: ArrayLike | None) -> Moments:
    """Of two features or more, none of them constant."""
    moments = as_moments(X, sample_weight)
    require_varying(np.diag(moments.covariance), moments.feature_names, "Drop it.")
    if len(moments.covariance) < 2:
        raise ValueError("X must have at least two features.")
    return moments


def _seen_together(table: Table) -> Any:
    together = np.zeros((table.n_features,) * 2, bool)
    for _, cells in table.dense_pieces(np.flatnonzero(table.row_weights())):
        seen = ~np.isnan(cells)
        together |= seen.T.astype(np.float32) @ seen > 0
        if together.all():
            break
    return together


def unpaired_columns(rows: Rows) -> Any:
    """For each pair of columns, whether no row shows both."""
    return rows.total(_seen_together) == 0


def require_few_features(p: int) -> None:
    if p > MOST_FEATURES:
        raise ValueError(
            f"Moments hold a p x p matrix, for at most {MOST_FEATURES:,} features; "
            f"got {p:,}. Pass the rows to fit, which has no such limit."
        )


def _require_same_names(first: Any, second: Any, owners: str) -> None:
    if fault := label_mismatch(first, second):
        raise ValueError(f"The feature names of {owners} differ: the second has {fault}.")


def to_correlation(covariance: Floats) -> Floats:
    deviations = np.sqrt(np.diag(covariance))
    deviations[deviations == 0] = 1
    correlation = covariance / deviations / deviations[:, None]
    np.fill_diagonal(correlation, 1)
    return correlation


def checked_correlation(name: str, values: ArrayLike, size: int) -> tuple[Floats, Floats]:
    """The matrix, and its Cholesky factor."""
    matrix = finite_array(name, values, (size, size))
    valid = np.allclose(matrix, matrix.T) and np.allclose(np.diag(matrix), 1)
    if not valid or np.linalg.eigvalsh(matrix)[0] < 1e-12:
        raise ValueError(
            f"{name} must be symmetric and positive definite, with a diagonal of ones."
        )
    return matrix, np.linalg.cholesky(matrix)


def _check_covariance(matrix: Floats, names: Names, single: bool) -> None:
    negative = np.flatnonzero(np.diag(matrix) < 0)
    if negative.size:
        raise ValueError(f"covariance has a negative variance in {name_columns(names, negative)}.")
    correlation, rounding = to_correlation(matrix), 1e-5 if single else 1e-9
    skew = np.abs(correlation - correlation.T)
    if skew.max() > rounding:
        pair = name_columns(names, map(int, np.unravel_index(skew.argmax(), skew.shape)))
        raise ValueError(f"covariance is not symmetric in {pair}. Fill in both triangles.")
    try:
        np.linalg.cholesky(correlation + rounding * np.eye(len(matrix)))
    except np.linalg.LinAlgError:
        lowest = eigvalsh(correlation, subset_by_index=[0, 0])[0]
        raise ValueError(
            f"covariance is not positive semidefinite: its correlations have the eigenvalue "
            f"{lowest:.3g}. No data have such a matrix; rounding or pairwise deletion can give one."
        ) from None
