"""Structural equation models."""

import numpy as np

from loadstone._export.legacy.shared import Saved, moments_of
from loadstone._models.sem.parameter_table import ParameterTable
from loadstone._models.sem.value import Inference, Structure


def value_of(old: Saved) -> Structure:
    estimates, errors, standardised = np.array(old["_results"], float).T
    indices, withheld = old["_indices"]
    return Structure(
        ParameterTable(**old["_table"]),
        old["_defined"],
        old["groups_"],
        old["_group"],
        list(map(moments_of, old["_moments"])),
        old["_offsets"],
        old["_has_holes"],
        Inference(
            old["_estimator"],
            estimates,
            errors,
            standardised,
            indices,
            withheld,
            old["identified_"],
        ),
        old["_notes"],
    )
