"""The likelihood of a structural model, row by row, straight from its table of parameters."""

import numpy as np
from scipy.stats import multivariate_normal


def row_log_likelihoods(parameters, frame):
    names = list(frame) + [name for name in parameters.lhs.unique() if name not in frame]
    paths, spread = np.zeros((2, len(names), len(names)))
    intercepts = np.zeros(len(names))
    for lhs, op, rhs, value in parameters[["lhs", "op", "rhs", "est"]].itertuples(index=False):
        i, j = names.index(lhs), names.index(rhs or lhs)
        if op == "~1":
            intercepts[i] = value
        elif op == "~~":
            spread[i, j] = spread[j, i] = value
        else:
            paths[(i, j) if op == "~" else (j, i)] = value
    total = np.linalg.inv(np.eye(len(names)) - paths)[: frame.shape[1]]
    mean, covariance, X = total @ intercepts, total @ spread @ total.T, frame.to_numpy()
    values = np.zeros(len(X))
    for seen in np.unique(~np.isnan(X), axis=0):
        rows = (~np.isnan(X) == seen).all(axis=1)
        density = multivariate_normal(mean[seen], covariance[np.ix_(seen, seen)])
        values[rows] = density.logpdf(X[np.ix_(rows, seen)])
    return values
