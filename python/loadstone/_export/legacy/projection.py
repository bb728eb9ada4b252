"""Principal, sparse and independent components, and correspondence analyses."""

from typing import Any

import numpy as np

from loadstone._common.value import Value
from loadstone._export.legacy.shared import Saved, path_of
from loadstone._models.projection.value import (
    Correspondence,
    IndependentComponents,
    PrincipalComponents,
    SparseComponents,
    least_noise,
)


def value_of(old: Saved) -> Value:
    def read(names: str) -> list[Any]:
        return [old[name] for name in names.split()]

    if old.kind == "ICA":
        return IndependentComponents(*read("mean_ components_ whitening_ mixing_ loadings_ tails_"))
    if old.kind == "SparsePCA":
        first = read("mean_ components_ _lengths _noise ridge_alpha loadings_")
        return SparseComponents(*first, path=path_of(old), error=old["error_"])  # type: ignore[misc]
    if old.kind == "CorrespondenceAnalysis":
        optional = map(old.get, ["categories_", "chisq_", "pvalue_"])
        return Correspondence(
            *read("singular_values_ loadings_ column_masses_ total_inertia_"), *optional
        )
    varying = np.ones(len(old["mean_"]), bool)
    varying[list(old.get("_constant", []))] = False
    # The noise that was saved is at its floor where the components leave none.
    noise = 0.0 if 0 < old["_noise"] <= least_noise(old["_values"]) else old["_noise"]
    fields: list[Any] = [
        *read("mean_ components_ _values"),
        noise,
        varying,
        *read("_whitens loadings_ rotation_matrix_ factor_correlation_ explained_variance_"),
        *read("explained_variance_ratio_ singular_values_ noise_variance_"),
    ]
    return PrincipalComponents(*fields)
