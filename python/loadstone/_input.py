"""From what users pass to an array that the core reads in place."""

from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from types import TracebackType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_array

from loadstone._arguments import Floats, finite_array
from loadstone._native import core

Names = NDArray[np.object_] | None

_READABLE = frozenset(map(np.dtype, "?bBhHiIlLqQfd"))


def name_columns(names: Names, columns: Iterable[int], most: int = 10) -> str:
    """For a message: "column 3", or "columns 'age', 'height'"."""
    columns = list(columns)
    labels = [str(j) if names is None else repr(names[j]) for j in columns[:most]]
    more = f" and {len(columns) - most:,} more" if len(columns) > most else ""
    return f"column{'s' if len(columns) > 1 else ''} {', '.join(labels)}{more}"


def column_positions(setting: str, columns: Iterable[Any], names: Names, p: int) -> list[int]:
    """Of columns that are given by name or by position."""
    known = [] if names is None else list(names)
    listed = [columns] if isinstance(columns, str) else columns
    positions: list[Any] = [known.index(column) if column in known else column for column in listed]
    for position in positions:
        if isinstance(position, bool | np.bool_) or position not in range(p):
            raise ValueError(f"{setting} lists {position!r}, which is not a column of X.")
    return positions


@dataclass(slots=True)
class Table:
    """Rows of numbers. As a context, it explains the core's refusal of a cell."""

    cells: NDArray[Any]
    names: Names = None
    weights: Floats | None = None

    def row_weights(self) -> Floats:
        return np.ones(len(self.cells)) if self.weights is None else self.weights

    def total_weight(self) -> float:
        return len(self.cells) if self.weights is None else float(self.weights.sum())

    def has_holes(self) -> bool:
        return self.cells.dtype.kind == "f" and bool(np.isnan(self.cells.min()))

    def result(self, *shape: int) -> Floats:
        """Zeros of this shape for each row."""
        single = self.cells.dtype == np.float32
        return np.zeros((len(self.cells), *shape), np.float32 if single else np.float64)

    def __enter__(self) -> "Table":
        return self

    def __exit__(self, kind: Any, error: BaseException | None, _: TracebackType | None) -> None:
        if isinstance(error, core.NotFinite):
            raise ValueError(self._describe_bad_column(error.args[0])) from None

    def _describe_bad_column(self, column: int) -> str:
        values, where = self.cells[:, column], name_columns(self.names, [column])
        if np.isinf(values).any():
            row = np.isinf(values).argmax()
            return (
                f"X contains infinity in {where}, first in row {row}. Correct it, or make it NaN."
            )
        if np.isnan(values if self.weights is None else values[self.weights > 0]).all():
            return f"X has no observed value in {where}: every cell is missing. Drop the column."
        size = "large" if np.nanmax(np.abs(values)) > 1 else "small"
        return f"The values in {where} of X are too {size} to square. Rescale the column."


def read_table(X: Any, sample_weight: ArrayLike | None = None) -> Table:
    if type(X) is np.ndarray and X.ndim == 2 and X.size and _is_readable(X):
        table = Table(X)
    elif hasattr(X, "columns") and hasattr(X, "to_numpy"):
        table = _read_frame(X)
    elif hasattr(X, "n_samples") and hasattr(X, "covariance"):
        raise TypeError("This call needs rows of data, and Moments hold none.")
    else:
        table = Table(_to_numbers(X, None))
    if sample_weight is not None:
        table.weights = _read_weights(sample_weight, len(table.cells))
    return table


def labelled_like(X: Any, cells: Floats) -> Any:
    """The cells in a data frame with X's labels, if X is one."""
    if hasattr(X, "iloc"):
        import pandas as pd

        return pd.DataFrame(cells, X.index, X.columns, copy=False)
    if hasattr(X, "with_columns"):
        return type(X)(cells, schema=X.columns, orient="row")
    return cells


def require_counts(total_weight: float, alternative: str) -> None:
    if total_weight < 2:
        raise ValueError(
            f"sample_weight sums to {total_weight:g}. Weights count rows, and this needs that "
            f"count: scale them to sum to it, or {alternative}."
        )


def require_two_rows(table: Table) -> None:
    if table.weights is None:
        if len(table.cells) < 2:
            raise ValueError("X has 1 sample, and a fit needs at least 2 rows.")
    elif np.count_nonzero(table.weights) < 2:
        raise ValueError("sample_weight leaves 1 sample, and a fit needs at least 2 rows.")


def _is_readable(array: NDArray[Any]) -> bool:
    return array.dtype in _READABLE and array.flags.aligned


def _read_frame(frame: Any) -> Table:
    labels = np.fromiter(frame.columns, dtype=object)
    kinds = list(frame.dtypes)
    if all(isinstance(kind, np.dtype) and kind == kinds[0] != "O" for kind in kinds):
        cells = _to_numbers(frame.to_numpy(), labels)
    else:
        # Column by column, since a mixed frame would otherwise become one array of objects.
        for_pandas = hasattr(frame, "iloc")
        columns = [
            _to_numbers(
                _column_values(frame.iloc[:, j] if for_pandas else frame[label]), labels[[j]]
            )
            for j, label in enumerate(labels)
        ]
        cells = np.concatenate([column.T for column in columns]).T
    return Table(cells, labels)


def _column_values(column: Any) -> NDArray[Any]:
    values = column.to_numpy()
    if values.dtype == object and hasattr(column, "isna"):
        values = np.where(column.isna(), np.nan, values)
    return values[:, None]


def _to_numbers(X: Any, names: Names) -> NDArray[Any]:
    mask = np.ma.getmask(X) if np.ma.isMaskedArray(X) else False
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "US":
        X = np.array(X, dtype=object)  # so that one word does not turn every number into text
    cells = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
    if cells.dtype.kind not in "biuf":
        _require_numbers(cells, names)
    if not _is_readable(cells):
        cells = cells.astype(np.float32 if cells.dtype.str[1:] in ("f2", "f4") else np.float64)
    return np.where(mask, np.nan, cells) if np.any(mask) else cells


def _require_numbers(cells: NDArray[Any], names: Names) -> None:
    for j, column in enumerate(cells.T):
        for value in column:
            if value is None or (
                isinstance(value, Real | Decimal | np.bool_) and not _is_time(value)
            ):
                continue
            where, example = name_columns(names, [j]), repr(str(value)[:40])
            if isinstance(value, str | bytes) or _is_time(value):
                raise ValueError(
                    f"X has {'dates or times' if _is_time(value) else 'text'} in {where}, such as "
                    f"{example}. Drop the column, or convert it to numbers."
                )
            try:
                float(value)
            except TypeError as error:
                raise TypeError(f"X has {example} in {where}: {error}.") from None


def _is_time(value: Any) -> bool:
    return (
        isinstance(value, np.datetime64 | np.timedelta64)
        or hasattr(value, "timetuple")
        or hasattr(value, "total_seconds")
    )


def _read_weights(sample_weight: ArrayLike, rows: int) -> Floats:
    if np.asarray(sample_weight).ndim == 0:
        sample_weight = np.full(rows, sample_weight)
    weights = finite_array("sample_weight", sample_weight, (rows,))
    if weights.min() < 0:
        raise ValueError(f"sample_weight is negative in row {weights.argmin()}.")
    if not weights.any():
        raise ValueError(
            "sample_weight is zero in every row; at least one weight must be non-zero."
        )
    return weights
