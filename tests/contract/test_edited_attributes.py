"""A fitted model cannot be edited, and the core checks what it is given all the same."""

import copy
import warnings
from contextlib import suppress

import numpy as np
import pytest

import loadstone as ls
from datasets import blanked, for_any_model
from estimators import for_every_class, for_every_kind
from internals import value_of, with_each_array_edited, with_value

X = for_any_model(60)
EDITS = {
    "empty": lambda values: values[:0],
    "no columns": lambda values: values[..., :0],
    "short": lambda values: values[:-1],
    "narrow": lambda values: values[..., :-1],
    "long": lambda values: np.concatenate([values] * 40),
    "wide": lambda values: np.concatenate([values] * 40, axis=-1),
    "middle": lambda values: values[:, :-1] if values.ndim == 3 else values.T,
    "lower rank": lambda values: values[0] if len(values) else values.ravel(),
    "higher rank": lambda values: values[..., None],
    "hollow": lambda values: np.empty((*values.shape, 0)),
    "integers": lambda values: values.astype("i1"),
    "text": lambda values: np.full(values.shape, "a"),
    "NaN": lambda values: values * np.nan,
    "infinite": lambda values: values + np.inf,
    "negative": lambda values: -1 - abs(values),
    "zero": lambda values: 0 * values,
}
ROW_METHODS = (
    *("transform", "predict", "predict_proba", "score_samples", "impute", "denoise", "posterior"),
    *("factor_scores", "sample_imputations", "log_likelihood", "partial_fit"),
)


def calls(kind):
    """Every way from a model's arrays to the core."""
    rows, holed = kind.features(X), blanked(X, 0.1)
    for method in sorted(kind.methods.intersection(ROW_METHODS)):
        for data in rows, kind.features(holed):
            yield lambda model, method=method, data=data: getattr(model, method)(data)
    yield lambda model: model.transform(rows, X[:, -2:])
    yield lambda model: model.inverse_transform(np.ones((3, 2)))
    yield lambda model: model.sample(5)
    yield lambda model: model.get_precision()
    yield lambda model: model.rotate("varimax")
    yield lambda model: model.bootstrap(X, 2)
    for data in (X, holed) if "warm_start" in kind.settings else ():
        yield lambda model, data=data: model.set_params(warm_start=True, max_iter=2).fit(data)


@for_every_kind
def test_no_attribute_can_be_set_and_no_write_to_one_changes_the_model(kind):
    model = copy.deepcopy(kind.fitted())
    before = kind.scores(model, X)
    names = [name for name in dir(model) if name[0] != "_" == name[-1] and hasattr(model, name)]
    assert len(names) > 3
    for name in names:
        with pytest.raises(AttributeError):
            setattr(model, name, getattr(model, name))
        original, given = copy.deepcopy(getattr(model, name)), getattr(model, name)
        for array in given if isinstance(given, list) else [given]:
            if isinstance(array, np.ndarray) and array.flags.writeable:
                array[...] = 0
        if isinstance(original, np.ndarray | list):
            np.testing.assert_equal(getattr(model, name), original)
    np.testing.assert_array_equal(kind.scores(model, X), before)


@for_every_class
def test_no_array_crashes_the_core_and_the_original_is_unharmed(kind):
    model = kind.inner(kind.fitted())
    before, tried = kind.scores(kind.fitted(), X), 0
    with warnings.catch_warnings(action="ignore"):
        for edit in EDITS.values():
            for value in with_each_array_edited(value_of(model), edit):
                for call in calls(kind):
                    tried += 1
                    with suppress(ValueError, TypeError, AttributeError, IndexError):
                        call(with_value(model, value))
    assert tried > 100
    np.testing.assert_array_equal(kind.scores(kind.fitted(), X), before)


@pytest.mark.parametrize("name", ["mean", "covariance"])
def test_moments_cannot_be_edited(name):
    for moments in ls.Moments.from_data(X), ls.Moments(np.eye(2), 9, [0, 0]):
        with pytest.raises(AttributeError):
            setattr(moments, name, None)
        with pytest.raises(ValueError, match="read-only"):
            getattr(moments, name)[0] = np.nan


def test_an_attribute_cannot_be_deleted():
    with pytest.raises(AttributeError, match="cannot be edited"):
        del ls.PCA(2).fit(X).mean_


def test_a_rotation_does_not_follow_later_changes_to_its_target():
    rotation = ls.Rotation("target", target=(target := np.eye(3)))
    target *= 2
    np.testing.assert_array_equal(rotation.target, np.eye(3))
