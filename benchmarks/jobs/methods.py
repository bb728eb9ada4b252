"""Every public method of every estimator. The specs list them, so none can be left out."""

import inspect
from collections.abc import Iterator
from copy import copy
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone

from jobs.inputs import INPUTS, Input
from jobs.job import Job
from jobs.models import Benchmark, models_for, spec_of
from measure import Call, size_of
from workloads import blanked

# Fits are timed apart, and the names of the outputs cost nothing.
_UNTIMED = {"fit", "fit_transform", "fit_predict", "get_feature_names_out"}
_RESAMPLES = 5


def _arguments(model: Benchmark, X: Any) -> tuple[Any, ...]:
    if not model.targets:
        return (X,)
    cells = getattr(X, "iloc", X)
    X, y = cells[:, : -model.targets], cells[:, -model.targets :]
    if sparse.issparse(X):
        return X, y.toarray()
    return tuple(part.copy("K") if isinstance(part, np.ndarray) else part for part in (X, y))


def _fit(estimator: Any, data: tuple[Any, ...]) -> Iterator[tuple[str, Call]]:
    module = type(estimator).__module__
    takes_sparse = module.startswith(("loadstone", "sklearn.decomposition._pca"))
    if sparse.issparse(data[0]) and not takes_sparse:
        data = (data[0].toarray(), *data[1:])
    if module.startswith("prince"):
        data = (pd.DataFrame(data[0]),)
    yield "fit", partial(estimator.fit, *data)


def _head(X: Any, rows: int) -> Any:
    return getattr(X, "iloc", X)[:rows]


def _with_holes(X: Any) -> Any:
    holed = blanked(np.asarray(X), 0.1)
    return pd.DataFrame(holed, columns=X.columns) if hasattr(X, "columns") else holed


def _call(model: Any, name: str, data: tuple[Any, ...]) -> Call:
    X, method = data[0], getattr(model, name)
    match name:
        case "inverse_transform":
            return partial(method, model.transform(X))
        case "sample":
            return partial(method, len(X))
        case "impute" | "sample_imputations":
            return partial(method, _with_holes(X), **{"n_draws": 1} if name != "impute" else {})
        case "partial_fit":
            return lambda: copy(model).partial_fit(X)
        case "bootstrap":
            return partial(method, X, _RESAMPLES)
        case "rotate":
            return partial(method, "varimax")
        case "decomposition_scores":
            return partial(clone(model).set_params(method="mdfa").fit(X).decomposition_scores, X)
        case "from_parameters":
            names = [f"{name}_" for name in inspect.signature(method).parameters]
            return partial(method, *(getattr(model, name) for name in names))
        case "get_covariance" | "get_precision" | "summary":
            return method
    return partial(method, *data) if name in ("score", "log_likelihood") else partial(method, X)


def _uses(estimator: Any, names: list[str], data: tuple[Any, ...]) -> Iterator[tuple[str, Call]]:
    if type(estimator).__module__.startswith("loadstone"):
        model = clone(estimator).fit(*data)
    else:
        # What these calls cost does not depend on how well the model was fitted.
        hasty = {name: 1 for name in ("max_iter", "reg_covar") if hasattr(estimator, name)}
        if type(estimator).__module__.startswith("prince"):
            data = (pd.DataFrame(data[0]),)
        model = clone(estimator).set_params(**hasty).fit(*(_head(part, 2000) for part in data))
        if hasattr(model, "get_precision"):
            yield "denoise", lambda: model.transform(data[0]) @ model.components_ + model.mean_
        names = [name for name in names if hasattr(model, name)]  # a peer has only some of ours
    for name in names:
        yield name, _call(model, name, data)
    for name in {"transform", "score_samples", "predict"} & set(names):
        yield f"{name}, one row", _call(model, name, (_head(data[0], 1),))


def _work(model: Any, q: int, call: str, data: tuple[Any, ...]) -> tuple[float, float] | None:
    """One product of the rows with the model's loadings."""
    if call.startswith(("summary", "get_", "from_", "rotate")) or call.endswith("one row"):
        return None
    X, passes = data[0], _RESAMPLES if call == "bootstrap" else 1
    width = getattr(model, "n_factors", X.shape[1] if "Gaussian" in repr(model) else q)
    width *= model.n_components if "predict_proba" in spec_of(model).methods else 1
    return passes * 2.0 * X.size * width, passes * size_of(X) * (call != "sample")


def _jobs(given: Input, model: Benchmark) -> Iterator[Job]:
    common: Any = model.name, given.name, lambda: _arguments(model, given.make(model.kind))
    work, quality = partial(_work, model.ours, given.q), model.quality
    others = {name: partial(_fit, peer) for name, peer in model.peers.items()}
    yield Job(
        "fits",
        *common,
        partial(_fit, model.ours),
        *((others, {}) if model.is_matched else ({}, others)),
        quality=(lambda fit, data: quality(fit, *data)) if quality else None,
        work=work,
    )
    if not given.times_every_call or model.variant:
        return
    spec = spec_of(model.ours)
    # Only factor analysis has the method that decomposition scores need.
    absent = set() if "method" in spec.settings else {"decomposition_scores"}
    names = sorted(spec.methods - _UNTIMED - absent)
    peers = {name: partial(_uses, peer, names) for name, peer in model.peers.items()}
    yield Job("calls", *common, partial(_uses, model.ours, names), peers, work=work)


def method_jobs() -> Iterator[Job]:
    for given in INPUTS:
        for model in models_for(given):
            if model.kind not in given.unsuited:
                yield from _jobs(given, model)
