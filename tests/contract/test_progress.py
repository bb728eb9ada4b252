"""Every estimator's callbacks and progress bar."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

import loadstone as ls
from datasets import for_any_model
from estimators import for_every_kind, for_kinds, messages
from internals import state

for_iterative_kinds = for_kinds(lambda kind: kind.iterates)


class Recorder:
    """Notes each task, and gives `act` the model after each iteration. Its answer stops the fit."""

    def __init__(self, act=lambda model: False):
        self.act, self.events = act, []

    def setup(self, estimator, context):
        self.events.append("setup")

    def teardown(self, estimator, context):
        self.events.append("teardown")

    def on_fit_task_begin(self, estimator, context):
        self.events.append(f"begin {context.task_name}")

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        self.events.append(f"end {context.task_name}")
        return context.task_name == "iteration" and self.act(fitted_estimator)


def rows_for(kind):
    """Some models iterate only if the rows have holes."""
    X = for_any_model()
    if kind.holes == "likelihood":
        X[::7, 1] = np.nan
    return X


def fit_with(kind, X, callback):
    return kind.refit(kind.make(2).set_callbacks(callback), X)


@for_every_kind
def test_callbacks_fire_from_the_start_of_a_fit_to_its_end(kind):
    fit_with(kind, rows_for(kind), recorder := Recorder())
    events = recorder.events
    assert events[:2] + events[-2:] == ["setup", "begin fit", "end fit", "teardown"]
    assert events[2:-2]
    assert ("end iteration" in events) == kind.iterates


@for_iterative_kinds
def test_a_callback_that_scores_each_iteration_changes_no_result(kind):
    X, scores = rows_for(kind), []
    watched = fit_with(kind, X, Recorder(lambda model: scores.append(kind.scores(model, X[:5]))))
    assert np.isfinite(scores[0]).all() and np.isfinite(scores[-1]).all()
    np.testing.assert_equal(kind.outputs(watched, X), kind.outputs(kind.fit(X), X))


@for_iterative_kinds
def test_a_callback_stops_an_iterative_fit_with_the_model_that_it_saw(kind):
    X, seen = rows_for(kind), []
    with messages() as warned:
        model = fit_with(kind, X, Recorder(lambda now: seen.append(kind.scores(now, X)) or True))
    assert any(ConvergenceWarning.__name__ in text and "callback" in text for text in warned)
    assert len(seen) == 1 and not kind.inner(model).converged_
    # The finished model may have its factors in another order, and with other signs.
    lengths = [np.linalg.norm(scores, axis=1) for scores in (seen[0], kind.scores(model, X))]
    assert_allclose(*lengths, rtol=1e-6)


@pytest.mark.parametrize("grading", [1, 1e5], ids=["even", "graded"])
def test_a_callback_stops_the_search_for_the_axes_of_a_wide_table(grading):
    X = np.random.default_rng(0).normal(size=(2200, 2100))
    X[:, 0] *= grading
    with pytest.warns(ConvergenceWarning, match="callback"):
        model = ls.PCA(2).set_callbacks(Recorder(lambda now: now.transform(X).any())).fit(X)
    assert model.n_iter_ <= 2


@for_every_kind
@pytest.mark.parametrize("when", ["first", "last"])
def test_a_callback_that_raises_leaves_the_model_as_it_was(kind, when):
    class Failing(Recorder):
        def on_fit_task_end(self, estimator, context):
            if when == "first" or context.task_name == "fit":
                raise ZeroDivisionError

    model = kind.fit(X := rows_for(kind))
    before = kind.outputs(model, X)
    with pytest.raises(ZeroDivisionError):
        kind.refit(model.set_callbacks(Failing()), X[::2])
    np.testing.assert_equal(kind.outputs(model, X), before)


@for_iterative_kinds
def test_a_callback_can_raise_within_an_iteration(kind):
    model = kind.make(2).set_callbacks(Recorder(lambda now: 1 / 0))
    with pytest.raises(ZeroDivisionError):
        kind.refit(model, rows_for(kind))
    assert not hasattr(model, "n_features_in_")


@for_every_kind
def test_verbose_shows_a_bar_and_changes_no_result(kind, capsys):
    quiet = kind.fit(X := rows_for(kind))
    assert capsys.readouterr() == ("", "")
    loud = kind.fit(X, verbose=True)
    out, err = capsys.readouterr()
    assert not out and f"{kind.estimator.__name__} ━" in err
    assert state(loud) == state(quiet)


@for_iterative_kinds
def test_the_model_so_far_can_be_shown(kind):
    titles = []

    def show(model):
        titles.append(model._repr_html_() and model.summary().title)

    fit_with(kind, rows_for(kind), Recorder(show))
    assert titles and all(titles)


def test_a_fit_within_a_callback_is_not_reported_as_the_models():
    X = for_any_model()
    busy = Recorder(lambda model: not ls.GaussianMixture(2).fit(X))
    for recorder in (plain := Recorder()), busy:
        ls.FactorAnalysis(2).set_callbacks(recorder).fit(X)
    assert set(busy.events) == set(plain.events)
