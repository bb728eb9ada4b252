"""Structural models. A fit includes its standard errors and fit indices."""

from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd

import loadstone as ls
from jobs.job import Job
from jobs.r import in_r
from measure import Call
from workloads import blanked


def _frame(n: int, factors: int, items: int, holes: float) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(n, factors)) + 0.6 * rng.normal(size=(n, 1))
    signal = scores.repeat(items, axis=1) * rng.uniform(0.4, 1, factors * items)
    return pd.DataFrame(blanked(signal + rng.normal(3, 0.8, signal.shape), holes)).add_prefix("x")


def _ours(syntax: str, frame: pd.DataFrame) -> Iterator[tuple[str, Call]]:
    def fit(estimator: Any) -> Any:
        model = ls.SEM(syntax, estimator=estimator).fit(frame)
        return model.parameters_, model.fit_indices_

    yield "fit", partial(fit, "ML")
    yield "fit_mlr", partial(fit, "MLR")
    model, narrower = (ls.SEM(syntax, orthogonal=flag).fit(frame) for flag in (False, True))
    yield "transform", partial(model.transform, frame)
    yield "modification_indices", partial(model.modification_indices, frame)
    yield "residuals", model.residuals
    yield "summary", model.summary
    yield "compare", partial(ls.compare, narrower, model)


def _semopy(syntax: str, frame: pd.DataFrame) -> Iterator[tuple[str, Call]]:
    import semopy

    def fit() -> Any:
        (model := semopy.Model(syntax)).fit(frame)
        return model.inspect(), semopy.calc_stats(model)

    yield "fit", fit


def structure_jobs() -> Iterator[Job]:
    for n, factors, items, holes in [(301, 3, 3, 0), (5_003, 6, 7, 0), (353, 3, 5, 0.1)]:
        groups = np.arange(factors * items).reshape(factors, items)
        syntax = "\n".join(f"f{k} =~ x{' + x'.join(map(str, row))}" for k, row in enumerate(groups))
        missing = "ml" if holes else "listwise"
        peers = in_r(
            f"fitted <- function(...) sem('{syntax}', X, missing = '{missing}', ...)\n"
            "whole <- function(f) list(parameterEstimates(f, standardized = TRUE), "
            "fitMeasures(f))\n",
            fit="whole(fitted())",
            fit_mlr="whole(fitted(estimator = 'MLR'))",
            transform="f <- fitted(); invisible(lavPredict(f))",
            modification_indices="f <- fitted(); invisible(modindices(f))",
        )
        if find_spec("semopy") and not holes:
            peers["semopy"] = partial(_semopy, syntax)
        name = f"{n}x{factors * items}{' with holes' if holes else ''} q{factors}"
        data = partial(_frame, n, factors, items, holes)
        yield Job("structures", "SEM", name, data, partial(_ours, syntax), peers, thorough=True)
