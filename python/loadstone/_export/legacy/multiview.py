"""Canonical correlations and partial least squares."""

from typing import Any

import numpy as np

from loadstone._common.value import Value
from loadstone._export.legacy.shared import Saved
from loadstone._models.multiview.value import CanonicalCorrelations, PartialLeastSquares, View

_MATRICES = "weights", "loadings", "rotations"


def value_of(old: Saved) -> Value:
    x, y = (
        View(mean, old[f"_{side}_std"], *(old[f"{side}_{name}_"] for name in _MATRICES))
        for side, mean in (("x", old["_x_mean"]), ("y", old["intercept_"]))
    )
    shared = old["coef_"], old.get("_covariance"), old["loadings_"]
    about_y = {"is_flat": old["_is_flat"], "y_names": old.get("_y_names")}
    if old.kind == "PLS":
        sizes, shares = [len(x.mean), len(y.mean)], (old["x_explained_"], old["y_explained_"])
        return PartialLeastSquares(x, y, sizes, *shared, *shares, **about_y)
    weights = old["canonical_weights_"]
    rest: Any = old["correlations_"], np.vstack(weights), old.get("_wilks"), old.get("_paths")
    return CanonicalCorrelations(x, y, list(map(len, weights)), *shared, *rest, **about_y)
