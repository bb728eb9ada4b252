"""The only place where tests read or change an estimator's private state.

Each helper gives something that no public attribute or method does.
"""

import pickle

import numpy as np

from loadstone._common.value import Value
from loadstone._estimator.base import fitted_of, value_of, with_fitted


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


def with_value(model, value):
    return with_fitted(model, fitted_of(model).but(value=value))


def with_each_array_edited(value, edit):
    """Copies of a value, each with one array changed, however deeply held. A copy is unchecked."""
    for name, field in value.fields().items():
        edits = with_each_array_edited(field, edit) if isinstance(field, Value) else []
        if isinstance(field, np.ndarray) and field.dtype == float:
            edits = [edit(field)]
        for edited in edits:
            other = object.__new__(type(value))
            vars(other).update(value.fields() | {name: edited})
            yield other


def effective_rows(model):
    """The number of rows that the fit counted, after weights."""
    return fitted_of(model).record.n_samples


def holds_moments(factor_model):
    return value_of(factor_model).moments is not None


def without_category_labels(factor_model):
    """A model of polychoric correlations, as a release that kept no labels saved it."""
    value = value_of(factor_model)
    return with_value(factor_model, value.but(moments=value.moments.but(keeps_labels=False)))


def with_categories(correspondence, column, labels):
    """The model, with a column's categories spelt as an older file may have them."""
    categories = correspondence.categories_
    categories[column] = labels
    return with_value(correspondence, value_of(correspondence).but(categories=categories))


def prior_variances(mixture):
    """For each feature, the noise variance towards which `noise_prior` rows pull."""
    training = value_of(mixture).training
    return training.quiet_share * training.within


def ties(mixture):
    """None, or the variance added for each feature's grid, its tied values, and that for each."""
    found = value_of(mixture).training.ties
    return found and tuple(found.fields().values())


def joint_covariance(two_views):
    """The model's, of the columns of X and then those of y."""
    return value_of(two_views).covariance


def exogenous_variables(structure):
    return value_of(structure).table.exogenous
