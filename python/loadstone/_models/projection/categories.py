"""Columns of categories, and how to tell one from a measurement."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from loadstone._data.frames import as_frame, text_of_label

MOST_CATEGORIES = 100_000
_NUMBER = re.compile(r"-?\d+\.?\d*(e[-+]?\d+)?")
# A rating scale may have this many steps, even if no two rows agree.
_MOST_RATINGS = 11
# With more levels than these, fractions and runs of whole numbers are taken to be measured.
_MOST_FRACTIONS, _LONGEST_RUN = 21, 31


@dataclass(frozen=True)
class Column:
    codes: NDArray[np.intp]  # for each row, the position of its label
    labels: list[Any]
    is_declared: bool  # whether its type is categorical

    def categories(self) -> list[str | None]:
        """Numbers by their value, then words, then the missing."""

        def order(key: str | None) -> tuple[bool, float, str]:
            return key is None, float(key) if key and _NUMBER.fullmatch(key) else np.inf, key or ""

        return sorted(set(map(text_of_label, self.labels)), key=order)

    def places_among(self, categories: Sequence[str | None], where: str) -> NDArray[np.int32]:
        """Of each label. An older model may spell a category "1.0", or hold both that and "1"."""
        exact = {key: i for i, key in enumerate(categories)}
        places = {text_of_label(key): i for key, i in exact.items()} | exact
        keys = [
            label if isinstance(label, str) and label in exact else text_of_label(label)
            for label in self.labels
        ]
        for key in set(keys) - places.keys():
            raise ValueError(f"X has {key!r} in {where}, which was not one of its categories.")
        return np.array([places[key] for key in keys], np.int32)

    def refuse_measurement(self, where: str, rows: float) -> None:
        if self.is_declared or len(self.labels) <= _MOST_RATINGS:
            return
        keys = set(map(text_of_label, self.labels)) - {None}
        if not all(_NUMBER.fullmatch(str(key)) for key in keys):
            return
        is_text = all(
            isinstance(label, str) or text_of_label(label) is None for label in self.labels
        )
        if _is_measured(np.array(list(keys), float), rows, is_text):
            raise ValueError(
                f"X has {len(keys):,} different numbers in {where}, which looks like a "
                "measurement, not categories. Cut it into ranges, as pandas.qcut does, or drop it. "
                'If the numbers are codes, pass a data frame in which it has the type "category".'
            )


def _is_measured(levels: NDArray[np.float64], rows: float, is_text: bool) -> bool:
    """Whether these distinct numbers are more likely amounts than codes.

    Codes repeat, and are whole numbers or text. Where they are consecutive they count from 0 or 1,
    or from 101 and the like, as ages, years and heights do not.
    """
    count, is_whole = len(levels), not (levels % 1).any()
    if count <= _MOST_RATINGS:
        return False
    is_run = is_whole and count > 0.7 * (np.ptp(levels) + 1)
    if is_run and levels.min() % 100 <= 1:
        return count > max(0.9 * rows, _LONGEST_RUN)  # a row number, or a rank
    if count > rows / 2 and (not is_whole or count > _MOST_FRACTIONS):
        return True
    if is_text:
        return False
    return (is_run and count > _LONGEST_RUN) or (not is_whole and count > _MOST_FRACTIONS)


def columns_of(X: Any) -> Iterator[Column]:
    """Of a data frame or a two-dimensional array."""
    import pandas as pd

    if (
        isinstance(X, pd.DataFrame)
        and len(set(X.dtypes)) == 1
        and isinstance(X.dtypes.iloc[0], np.dtype)
    ):
        X = X.to_numpy()  # whose columns are far quicker to get
    if isinstance(X, np.ndarray):
        columns = ((values, False) for values in X.T)
    elif isinstance(X, pd.DataFrame):
        columns = ((column.array, column.dtype == "category") for _, column in X.items())
    else:
        columns = (
            (column.to_numpy(), column.dtype in (nw.Categorical, nw.Enum))
            for column in as_frame(X).iter_columns()
        )
    for values, is_declared in columns:
        codes, labels = pd.factorize(values, use_na_sentinel=False)
        yield Column(codes, labels.tolist(), is_declared)
