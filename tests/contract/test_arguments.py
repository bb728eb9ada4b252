"""Calls that cannot be answered say why."""

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError

import loadstone as ls
from datasets import for_any_model

X = for_any_model()
LEFT, RIGHT = X[:, :5], X[:, 5:]


@pytest.mark.parametrize("model", [ls.CCA(), ls.PLS()], ids=str)
def test_y_is_not_paired_with_other_rows_than_its_own(model):
    model.fit(LEFT, RIGHT)
    with pytest.raises(TypeError, match="cannot pair y"):
        model.transform(ls.Chunks(lambda: np.split(LEFT, 2)), RIGHT)
    with pytest.raises(ValueError, match="inconsistent numbers"):
        model.transform(LEFT[:10], RIGHT)


@pytest.mark.parametrize(
    ("call", "model"),
    [
        (lambda model: ls.plot.scores(model, X), ls.MixtureOfFactorAnalyzers(2)),
        (ls.plot.path_diagram, ls.ICA(1)),
        (ls.plot.convergence, ls.PCA(2)),
        (ls.plot.spectrum, ls.FactorAnalysis(2)),
        (ls.plot.loadings, ls.GaussianMixture(2)),
        (ls.to_syntax, ls.PCA(2)),
    ],
)
def test_a_function_names_the_kind_of_model_that_it_does_not_take(call, model):
    with pytest.raises(NotFittedError):
        call(model)
    with pytest.raises(TypeError, match=f"does not take this {type(model).__name__}"):
        call(model.fit(X))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ls.CCA(ridge=1.5).fit(LEFT, RIGHT), "at most 1;"),
        (lambda: ls.CCA(views=4).fit(X), "views must be sizes"),
        (lambda: ls.Rotation("crawford_ferguson", kappa=1.00005), "at most 1;"),
        (lambda: ls.Chunks([X], weighted="no"), "weighted must be"),
        (lambda: ls.reliability(X[:, :4], n_factors=5), "n_factors=5 is more"),
    ],
)
def test_a_bad_setting_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
