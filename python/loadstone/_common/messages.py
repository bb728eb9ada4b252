"""What a fit tells its user besides the model."""

import inspect
import os
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.util import find_spec
from typing import Any

import numpy as np

from loadstone._common.checks import Floats, Names, Positions, spell


class DataWarning(UserWarning):
    """The data are not what the model assumes: a column is constant or redundant, say."""


class HeywoodWarning(UserWarning):
    """A uniqueness is at its lower bound: the factors explain all of that feature."""


class IdentificationWarning(UserWarning):
    """The data do not determine the factors."""


_LIBRARIES = tuple(
    f"{folder}{os.sep}"
    for package in ("loadstone", "sklearn")
    for folder in getattr(find_spec(package), "submodule_search_locations", [])
)
Withheld = list[tuple[str, type[Warning]]]
_SILENCED: ContextVar[tuple[tuple[type[Warning], ...], Withheld] | None] = ContextVar(
    "silenced", default=None
)


@contextmanager
def silencing(*categories: type[Warning]) -> Iterator[Withheld]:
    """Gives the list of what it holds back. `catch_warnings` would act on every thread."""
    withheld: Withheld = []
    token = _SILENCED.set((categories, withheld))
    try:
        yield withheld
    finally:
        _SILENCED.reset(token)


def warn(message: str, category: type[Warning]) -> None:
    """Warns from the user's own line."""
    if (silenced := _SILENCED.get()) and issubclass(category, silenced[0]):
        silenced[1].append((message, category))
        return
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_code.co_filename.startswith(_LIBRARIES):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def warn_unconverged(message: str) -> None:
    from sklearn.exceptions import ConvergenceWarning

    warn(message, ConvergenceWarning)


def factor_labels(q: int) -> list[str]:
    return [f"F{k + 1}" for k in range(q)]


def by_factor(scores: Floats) -> dict[str, Any]:
    return dict(zip(factor_labels(scores.shape[1]), scores.T, strict=True))


def name_columns(names: Names, columns: Iterable[int], most: int = 10) -> str:
    """For a message: "column 3", or "columns 'age', 'height'"."""
    columns = list(columns)
    labels = [str(j) if names is None else repr(names[j]) for j in columns[:most]]
    more = f" and {len(columns) - most:,} more" if len(columns) > most else ""
    return f"column{'s' if len(columns) > 1 else ''} {', '.join(labels)}{more}"


def printable(text: str) -> str:
    """Without control characters, which would act on a terminal and break a picture."""
    return re.sub("[\x00-\x1f\x7f-\x9f\ufffe\uffff]", " ", text)


def report_stop(stop: str, max_iter: int, remedy: str = "Raise max_iter.") -> None:
    if stop == "iteration_limit":
        warn_unconverged(f"The fit did not converge in max_iter={max_iter} iterations. {remedy}")
    elif stop == "stalled":
        warn_unconverged(
            "The fit did not converge: rounding hides any further gain in likelihood. "
            "Raise tol, or remove nearly redundant columns."
        )
    elif stop == "requested":
        warn_unconverged("A callback stopped the fit before it converged.")


def report_constant_columns(variances: Floats, names: Names) -> None:
    if (constant := np.flatnonzero(variances == 0)).size:
        warn(
            f"{spell('X')} is constant in {name_columns(names, constant)}. A constant gets zero "
            "loadings and is left out of the model; drop it to silence this warning.",
            DataWarning,
        )


def report_unknown_mean() -> None:
    warn(
        "This model was fitted to Moments without a mean, so X is taken to be centred, and on the "
        "scale of that matrix. Pass mean= to Moments to silence this warning.",
        DataWarning,
    )


def report_scarce_columns(columns: list[int], names: Names) -> None:
    if columns:
        warn(
            f"{spell('X')} has too few observed cells in {name_columns(names, columns)} for this "
            "many factors. Its loadings were shrunk, so its imputations stay near its mean, and "
            "its variance is uncertain. Drop such columns, or use fewer factors.",
            DataWarning,
        )


def report_dependent_columns(sets: list[list[int]], names: Names) -> None:
    if sets:
        warn(describe_dependence(sets, names), DataWarning)


def describe_dependence(sets: list[list[int]], names: Names) -> str:
    most = 5
    listed = "; ".join(name_columns(names, columns, most=30) for columns in sets[:most])
    more = f"; and {len(sets) - most:,} more sets" if len(sets) > most else ""
    return (
        f"{spell('X')} has linearly dependent columns, such as a duplicate or a sum: "
        f"{listed}{more}. They distort the fit; drop one column of each set."
    )


def report_heywood_cases(uniquenesses: Floats, bound: float, names: Names) -> Positions:
    """Returns their columns."""
    at_bound = np.flatnonzero(uniquenesses <= bound * (1 + 1e-6))
    if at_bound.size:
        warn(
            f"Heywood case: the uniqueness of {name_columns(names, at_bound)} is at its bound, "
            f"{bound:g}. The fit is a valid maximum, but a factor may be that "
            "feature alone. Try fewer factors, or drop near-duplicate columns.",
            HeywoodWarning,
        )
    return at_bound


def report_no_factors() -> None:
    warn(
        "The data support no factors: independent features fit as well. One factor was fitted all "
        "the same; do not interpret it.",
        IdentificationWarning,
    )


def report_identification(p: int, q: int) -> None:
    degrees = ((p - min(p, q)) ** 2 - p - q) // 2
    if degrees < 0:
        warn(
            f"The model is not identified: {q} factor{'s' * (q > 1)} on {p} varying "
            f"feature{'s' * (p > 1)} leave{'s' * (q == 1)} {degrees} degrees of freedom, so other "
            "loadings fit as well. Use fewer factors or more features.",
            IdentificationWarning,
        )
