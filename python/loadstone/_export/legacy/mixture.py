"""Mixtures of factor analyzers, and of Gaussians."""

import numpy as np

from loadstone._export.legacy.shared import Saved
from loadstone._models.mixture.value import Gaussians, Mixture, Training


def value_of(old: Saved) -> Mixture:
    training = None
    if old.get("_prior"):
        within, share = old["_prior"]
        weights = old["_first_weight"], old.get("_held_weight", 0.0)
        training = Training(
            old["lower_bounds_"], within, np.full(len(within), share), None, *weights
        )
    names = "weights_", "means_", "components_", "noise_variance_", "degrees_of_freedom_"
    kind = Gaussians if old.kind == "GaussianMixture" else Mixture
    return kind(*(old[name] for name in names), *old["_form"], training)  # type: ignore[call-arg]
