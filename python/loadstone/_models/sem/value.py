"""A fitted structural equation model."""

from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from scipy.special import ndtr, ndtri

from loadstone._common.checks import Floats, spell
from loadstone._common.value import UNBOUNDED, Value
from loadstone._data.frames import text_of_label
from loadstone._data.moments import Moments, to_correlation
from loadstone._data.table import Table
from loadstone._models.fit_indices import FitIndices
from loadstone._models.sem.parameter_table import NativeModel, ParameterTable, matrix_of
from loadstone._native import FIXED, INTERCEPT, PATH, core

if TYPE_CHECKING:
    from pandas import DataFrame


class Inference(Value):
    """The arrays have an entry for each row of the table, and then for each defined parameter."""

    estimator: Literal["ML", "MLR"]
    estimates: Annotated[Floats, "e", UNBOUNDED]
    standard_errors: Annotated[Floats, "e", UNBOUNDED]
    standardised: Annotated[Floats, "e", UNBOUNDED]
    indices: dict[str, float]
    withheld: dict[str, str]  # why each of the other indices is absent
    identified: bool

    def require_valid(self) -> None:
        if not all(isinstance(index, Real) for index in self.indices.values()):
            raise ValueError("its fit indices are not all numbers.")

    @property
    def fit_indices(self) -> FitIndices:
        indices = FitIndices()
        indices.update(self.indices)
        indices.withheld.update(self.withheld)
        return indices


class Structure(Value):
    table: ParameterTable
    definitions: list[tuple[str, str]]  # the name and formula of each defined parameter
    groups: Annotated[list[str | None], "G"]  # one group alone has the name None
    group_column: str | None
    moments: Annotated[list[Moments], "G"]
    offsets: Annotated[Floats, "Gp"]  # the groups' means, unless the model has its own
    has_holes: bool
    inference: Inference
    notes: list[str]  # what needs attention

    def require_valid(self) -> None:
        if len(self.inference.estimates) != len(self.table.keys) + len(self.definitions):
            raise ValueError("its results do not match its parameters.")
        if set(self.table.groups) != set(range(len(self.groups))):
            raise ValueError("its parameters do not match its groups.")

    @cached_property
    def models(self) -> list[NativeModel]:
        return self.table.models(self.offsets)

    @property
    def column_to_split_by(self) -> str | None:
        """Of the rows to score. Groups that came as a mapping are read from "group"."""
        return None if self.groups == [None] else self.group_column or "group"

    @property
    def origin(self) -> Literal["known", "unknown", "ordinal"]:
        """Whether the model knows where rows lie."""
        if self.moments[0].kind == "polychoric":
            return "ordinal"
        return "unknown" if self.moments[0].mean is None and not self.offsets.any() else "known"

    @property
    def parameters(self) -> "DataFrame":
        import pandas as pd

        table, names = self.table, [name for name, _ in self.definitions]
        keys = table.keys + [(name, ":=", formula) for name, formula in self.definitions]
        est, se = self.inference.estimates, self.inference.standard_errors
        z, reach = est / np.where(se > 0, se, np.nan), ndtri(0.975) * se
        columns = dict(zip(["lhs", "op", "rhs"], zip(*keys, strict=True), strict=True))
        groups = [g + 1 for g in table.groups] + [0] * len(names)
        numbers = {"est": est, "se": se, "z": z, "pvalue": 2 * ndtr(-np.abs(z))}
        numbers |= {"ci_lower": est - reach, "ci_upper": est + reach}
        numbers["std_all"] = self.inference.standardised
        return pd.DataFrame({**columns, "group": groups, "label": table.labels + names, **numbers})

    def residuals(self, as_correlations: bool) -> "DataFrame":
        import pandas as pd

        names, p, blocks = self.table.observed, len(self.table.observed), []
        for model, moments in zip(self.models, self.moments, strict=True):
            pair = moments.native()[2], core.implied_moments(model)[1][:p, :p]
            sample, implied = map(to_correlation, pair) if as_correlations else pair
            unseen = False if moments.unpaired is None else moments.unpaired
            blocks.append(pd.DataFrame(np.where(unseen, np.nan, sample - implied), names, names))
        return blocks[0] if len(blocks) == 1 else pd.concat(blocks, keys=self.groups)

    def scores(self, rows: Table, g: int = 0) -> Floats:
        """The expected factors, for rows of one group."""
        scores = rows.result(len(self.table.latent))
        with rows:
            core.score_structure(self._scoring_models[g], rows.cells, scores)
        return scores

    def scores_by_group(self, rows: Table, codes: Any, labels: list[str | None]) -> Floats:
        """A row's code is the place of its group in `labels`. A row of no group gets NaN."""
        scores = rows.result(len(self.table.latent)) + np.nan
        fitted = list(map(text_of_label, self.groups))
        with rows:
            for code, label in enumerate(labels):
                if label is None:
                    continue
                if label not in fitted:
                    raise ValueError(f"{spell('X')} has the group {label!r}, which was not fitted.")
                members = rows.taking(np.flatnonzero(codes == code))
                found = members.result(scores.shape[1])
                model = self._scoring_models[fitted.index(label)]
                core.score_structure(model, members.cells, found)
                scores[codes == code] = found
        return scores

    @cached_property
    def _scoring_models(self) -> list[NativeModel]:
        return list(map(_with_means, self.models))


def _with_means(model: NativeModel) -> NativeModel:
    """Without a model for means, factors still get those that their observed causes give them."""
    size, offset, places, values = model
    p, paths = len(offset), matrix_of(PATH, size, places, values)
    if not paths[p:, :p].any() or not offset.any():
        return model
    means = np.r_[offset, np.linalg.solve(np.eye(size - p) - paths[p:, p:], paths[p:, :p] @ offset)]
    intercepts = [(INTERCEPT, j, j, FIXED) for j in range(size)]
    return size, 0 * offset, np.vstack([places, intercepts]), np.r_[values, means - paths @ means]
