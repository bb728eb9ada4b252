"""A fitted model whose arrays were edited gives an error or a result, and never crashes."""

import copy
import warnings
from contextlib import suppress

import numpy as np
import pytest

import loadstone as ls
from datasets import blanked, for_any_model
from estimators import for_every_kind, for_kinds

X = for_any_model(60)
EDITS = {
    "empty": lambda values: values[:0],
    "no columns": lambda values: values[..., :0],
    "short": lambda values: values[:-1],
    "narrow": lambda values: values[..., :-1],
    "long": lambda values: np.concatenate([values] * 40),
    "wide": lambda values: np.concatenate([values] * 40, axis=-1),
    "middle": lambda values: values[:, :-1] if values.ndim == 3 else values.T,
    "lower rank": lambda values: values[0],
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


def arrays_of(model):
    return [
        name
        for name, value in vars(model).items()
        if name[0] != "_" and isinstance(value, np.ndarray) and value.dtype == float
    ]


def edited(model, name, edit):
    model = copy.copy(model)
    setattr(model, name, EDITS[edit](getattr(model, name)))
    return model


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
def test_no_edit_crashes_and_the_original_is_unharmed(kind):
    model = kind.fitted()
    before = kind.scores(model, X)
    inner = getattr(model, "model_", model)
    with warnings.catch_warnings(action="ignore"):
        for name in arrays_of(inner):
            for edit in EDITS:
                for call in calls(kind):
                    with suppress(ValueError, TypeError, AttributeError, IndexError):
                        call(edited(inner, name, edit))
        for name in {"n_components_", "n_features_in_"} & vars(inner).keys():
            for count in 0, 1, 50:
                for call in calls(kind):
                    setattr(other := copy.copy(inner), name, count)
                    with suppress(ValueError, TypeError, AttributeError, IndexError):
                        call(other)
    np.testing.assert_array_equal(kind.scores(model, X), before)


@for_kinds(lambda kind: kind.name in ("PCA", "ICA"))
@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ("empty", "no components"),
        ("narrow", "number of features"),
        ("hollow", "not two-dimensional"),
        ("NaN", "model's arrays hold NaN"),
    ],
)
def test_edited_weights_are_refused_with_the_cause(kind, edit, message):
    with pytest.raises(ValueError, match=message):
        edited(kind.fitted(), "components_", edit).transform(X)


@pytest.mark.parametrize("name", ["mean", "covariance"])
@pytest.mark.parametrize("edit", ["short", "wide", "NaN"])
@pytest.mark.parametrize("model", [ls.PCA(1), ls.FactorAnalysis(1)], ids=str)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_edited_moments_are_refused(name, edit, model):
    with pytest.raises(ValueError, match="Moments"):
        model.fit(edited(ls.Moments.from_data(X), name, edit))


@for_kinds(lambda kind: "warm_start" in kind.settings)
@pytest.mark.parametrize("edit", ["narrow", "NaN", "negative"])
def test_an_edited_noise_is_refused_in_scoring_and_in_a_warm_start(kind, edit):
    model = edited(kind.fitted(), "noise_variance_", edit).set_params(warm_start=True)
    for method in model.score_samples, model.fit:
        with pytest.raises(ValueError, match="The model"):
            method(X)
