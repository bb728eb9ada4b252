"""The specs are true and complete, so that no check can vanish with the method that it checks."""

import inspect
import re

from sklearn.base import BaseEstimator

import loadstone as ls
from estimators import KINDS, VARIANTS, for_every_class, for_every_kind

# What scikit-learn and skl2onnx ask of every estimator.
PLUMBING = re.compile(
    r"[gs]et_params|get_metadata_routing|set_(output|callbacks|\w+_request)|onnx_\w+"
)
SHARED_SETTINGS = {"verbose"}


def test_every_public_estimator_has_exactly_one_spec():
    classes = [name for name in ls.__all__ if inspect.isclass(getattr(ls, name))]
    estimators = [name for name in classes if issubclass(getattr(ls, name), BaseEstimator)]
    assert sorted(kind.name for kind in KINDS) == sorted(estimators)


@for_every_kind
def test_a_spec_declares_the_public_methods_that_its_estimator_has_and_no_others(kind):
    model = kind.fitted()
    assert type(model) is kind.estimator
    public = [name for name in dir(model) if name[0] != "_" and not PLUMBING.fullmatch(name)]
    assert {name for name in public if callable(getattr(type(model), name, None))} == kind.methods


@for_every_class
def test_a_spec_declares_the_settings_that_its_estimator_has_and_no_others(kind):
    assert kind.make(2).get_params(deep=False).keys() - SHARED_SETTINGS == kind.settings


@for_every_class
def test_a_spec_has_a_saved_sample_and_lists_only_models_of_its_estimator(kind):
    assert kind.saved
    timed = [benchmark.ours for benchmark in kind.benchmarks(20, 2)]
    assert all(type(model) is kind.estimator for model in [*kind.checked, *timed])


def test_no_two_specs_or_saved_samples_share_a_name():
    specs = [kind.name for kind in KINDS + VARIANTS]
    samples = [name for kind in KINDS for name in kind.saved]
    assert len(set(specs)) == len(specs) and len(set(samples)) == len(samples)
