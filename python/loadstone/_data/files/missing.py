"""The words and the numbers that stand for a missing cell in a file."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

_USUAL = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None", ".")


class Missing:
    def __init__(self, declared: Any) -> None:
        if isinstance(declared, str | np.ndarray) or not isinstance(declared, Iterable):
            declared = np.ravel(declared)
        given = list(declared)
        self._declared = [str(code).strip() for code in given]
        self.words = [*_USUAL, *self._declared]
        # A float32 stands both for the number that it prints as, and for its exact value.
        numbers = map(_to_float, [*self._declared, *given])
        self._codes = sorted({code for code in numbers if code is not None and not np.isnan(code)})

    def codes_for(self, precisions: Iterable[type]) -> NDArray[Any]:
        """Each code as columns of these float types would store it, in (codes, columns)."""
        if not self._codes:
            return np.empty((0, 0))
        with np.errstate(over="ignore"):
            stored = np.array([np.array(self._codes).astype(kind) for kind in precisions], float)
        return np.where(np.isinf(stored) == np.isinf(self._codes), stored, np.nan).T

    def labels(self, values: Any, from_text: bool) -> NDArray[Any]:
        """An Arrow column as objects, with None for a missing one.

        Only a text file needs words such as NA for that. Elsewhere NA is a label like any other.
        """
        import pyarrow

        kind = getattr(values.type, "value_type", values.type)
        precision = kind.to_pandas_dtype() if pyarrow.types.is_floating(kind) else np.float64
        codes = set(self.codes_for([precision]).ravel().tolist())
        words = self.words if from_text else self._declared

        def label(value: Any) -> Any:
            if from_text and isinstance(value, str):
                value = re.sub(r"^(-?\d+),00?$", r"\1", value.strip())  # 1,0 is 1
            return None if str(value).strip() in words or _to_float(value) in codes else value

        coded = pyarrow.table([values.cast(kind)], [""])[0].combine_chunks()
        coded = coded.dictionary_encode(null_encoding="encode")
        labels = np.fromiter(map(label, coded.dictionary.to_pylist()), object)
        return labels[coded.indices.to_numpy()]

    def number(self, value: Any, what: str) -> float:
        """The value that the name of a folder gives a column, as a number."""
        number = _to_float(value)
        if value is None or str(value) in self.words or number in self._codes:
            return np.nan
        if number is None:
            raise ValueError(f"{what}={value}, which is not a number. Leave that column out.")
        return number


def _to_float(value: Any) -> float | None:
    with suppress(TypeError, ValueError):
        return None if "_" in str(value) else float(value)
    return None
