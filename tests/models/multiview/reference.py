"""Canonical correlation analysis as one dense generalised eigenproblem."""

import numpy as np
from scipy import linalg


def canonical_weights(views, q, ridge):
    """For each view, the (columns, q) weights of its standardised columns, up to sign and scale."""
    correlation = np.corrcoef(np.hstack(views).T)
    within = linalg.block_diag(*(np.corrcoef(view.T) for view in views))
    shrunk = (1 - ridge) * within + ridge * np.eye(len(within))
    vectors = linalg.eigh(correlation - within, shrunk)[1][:, ::-1][:, :q]
    return np.split(vectors, np.cumsum([view.shape[1] for view in views])[:-1])
