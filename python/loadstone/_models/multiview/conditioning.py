"""Rows under a Gaussian with any covariance, given their observed cells."""

import numpy as np

from loadstone._common.checks import Floats
from loadstone._data.table import Table
from loadstone._native import COVARIANCE, FIXED, core


def condition(
    table: Table, mean: Floats, covariance: Floats, cross: Floats
) -> tuple[Floats, Floats]:
    """The rows' log densities, and the means of centred variables that have the (p, q) covariances
    `cross` with the features. Constant features are taken to be unseen."""
    varying = np.flatnonzero(np.diag(covariance) > 0)
    p, q = len(varying), cross.shape[1]
    # The sliver keeps redundant features apart.
    joint = np.hstack(
        [covariance[np.ix_(varying, varying)] * (1 + 1e-11 * np.eye(p)), cross[varying]]
    )
    rows, columns = np.triu_indices(p, m=p + q)
    places = np.column_stack(
        [np.full(len(rows), COVARIANCE), rows, columns, np.full(len(rows), FIXED)]
    )
    densities, means = np.empty(table.n_rows), np.empty((table.n_rows, q))
    cells = table.cells if p == table.n_features else np.ascontiguousarray(table.cells[:, varying])
    model = p + q, mean[varying], places, joint[rows, columns]
    with Table(cells, None if table.names is None else table.names[varying]):
        core.score_structure(model, cells, means, densities)
    return densities, means


def completed(table: Table, mean: Floats, covariance: Floats) -> Floats:
    expected = mean + condition(table, mean, covariance, covariance)[1]
    return np.where(np.isnan(table.cells), expected, table.cells)
