"""The only place where tests read or change an estimator's private state.

Each helper gives something that no public attribute or method does.
"""

import pickle

import numpy as np


def _learnt(model):
    settings = model.get_params(deep=False)
    return {name: value for name, value in vars(model).items() if name not in settings}


def state(model):
    """All that the model has learnt, as bytes."""
    return pickle.dumps(_learnt(model))


def stored_dtypes(model):
    """Those of all the NumPy arrays and numbers that the model has learnt, however deeply held."""
    dtypes, pending = set(), [_learnt(model)]
    while pending:
        value = pending.pop()
        if isinstance(value, np.ndarray | np.generic):
            dtypes.add(value.dtype)
        elif isinstance(value, list | tuple):
            pending += value
        elif isinstance(value, dict):
            pending += value.values()
        elif type(value).__module__.startswith("loadstone"):
            pending.append(getattr(value, "__dict__", {}))
    return dtypes


def effective_rows(model):
    """The number of rows that the fit counted, after weights."""
    return model._n_samples


def holds_moments(factor_model):
    return factor_model._moments is not None


def without_category_labels(factor_model):
    """A model of polychoric correlations, as a release that kept no labels saved it."""
    del factor_model._moments._keeps_labels
    return factor_model


def with_categories(correspondence, column, labels):
    """The model, with a column's categories spelt as an older file may have them."""
    correspondence.categories_[column] = labels
    return correspondence


def prior_variances(mixture):
    """For each feature, the noise variance towards which `noise_prior` rows pull."""
    within, quiet_share = mixture._prior
    return quiet_share * within


def ties(mixture):
    """None, or the variance added for each feature's grid, its tied values, and that for each."""
    return mixture._ties


def joint_covariance(two_views):
    """The model's, of the columns of X and then those of y."""
    return two_views._covariance


def exogenous_variables(structure):
    return structure._table.exogenous
