"""The public calls that are not an estimator's."""

import pickle
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn import decomposition, mixture

import loadstone as ls
from jobs.inputs import INPUTS
from jobs.job import Job
from jobs.r import in_r
from measure import Call, size_of

_BFI = Path(__file__).parents[2] / "tests/data/bfi.csv"
_SIZES = [2, 3, 4, 5, 6]


def _questionnaire(X: pd.DataFrame) -> Iterator[tuple[str, Call]]:
    model = ls.FactorAnalysis(5, rotation="oblimin").fit(X)
    unrotated = model.rotate(None).loadings_
    yield "suggest_n_factors", partial(ls.suggest_n_factors, X)
    yield "polychoric", partial(ls.polychoric, X)
    yield "rotate", partial(ls.rotate, unrotated, ls.Rotation("geomin", n_starts=30))
    yield "bootstrap", partial(model.bootstrap, X, 100)
    yield "adequacy", partial(ls.adequacy, X)
    yield "reliability", partial(ls.reliability, X, 3)
    yield "congruence", partial(ls.congruence, model.loadings_, unrotated)
    yield "minres", partial(ls.FactorAnalysis(5, method="minres").fit, X)
    yield "to_syntax", partial(ls.to_syntax, model)


def _drawn(plot: Any, *arguments: Any) -> None:
    plot(*arguments, ax=Figure().subplots())


def _ours(q: int, X: Any) -> Iterator[tuple[str, Call]]:
    model = ls.FactorAnalysis(q).fit(X)
    yield "Moments.from_data", partial(ls.Moments.from_data, X)
    yield "fit to Chunks", partial(ls.FactorAnalysis(q).fit, ls.Chunks(lambda: iter([X])))
    yield "adequacy", partial(ls.adequacy, X)
    yield "suggest_n_factors", partial(ls.suggest_n_factors, X)
    for name in ("varimax", "oblimin", "geomin"):
        yield name, partial(ls.rotate, model.loadings_, name)
    with tempfile.TemporaryDirectory() as folder:
        yield "save", partial(ls.save, model, Path(folder, "model"))
        yield "load", partial(ls.load, Path(folder, "model"))
        ls.report(model, page := Path(folder, "report.html"))  # which imports matplotlib
        yield "report", partial(ls.report, model, page)
    yield "pickle", partial(pickle.dumps, model)
    ls.to_onnx(model)
    yield "to_onnx", partial(ls.to_onnx, model)
    drawn = {
        "scree": (X,),
        "scores": (model, X),
        "biplot": (model, X),
        "spectrum": (ls.PCA(q).fit(X),),
        "path": (ls.SparseFactorAnalysis(q).fit(X),),
        "means": (ls.MixtureOfFactorAnalyzers(2, moves=False).fit(X),),
    }
    for name in ls.plot.__all__:
        yield f"plot.{name}", partial(_drawn, getattr(ls.plot, name), *drawn.get(name, (model,)))


def _theirs(q: int, X: Any) -> Iterator[tuple[str, Call]]:
    yield "Moments.from_data", partial(np.cov, X, rowvar=False)
    with tempfile.TemporaryDirectory() as folder:
        model = decomposition.FactorAnalysis(q, max_iter=1).fit(X)
        yield "save", partial(joblib.dump, model, Path(folder, "model"))
        yield "load", partial(joblib.load, Path(folder, "model"))


def _work(call: str, X: Any) -> tuple[float, float] | None:
    reads_rows = call in ("fit to Chunks", "adequacy", "suggest_n_factors")
    return (X.size * X.shape[1], size_of(X)) if reads_rows else None


def _by_bic(X: Any) -> list[tuple[str, Call]]:
    models = [mixture.GaussianMixture(size, random_state=0) for size in _SIZES]
    return [("select_mixture", lambda: min(models, key=lambda model: model.fit(X).bic(X)))]


def function_jobs() -> Iterator[Job]:
    peers = in_r(
        "A <- unclass(factanal(X, 5, rotation = 'none')$loadings)",
        suggest_n_factors="fa.parallel(X, n.iter = 100, plot = FALSE)",
        polychoric="lavCor(X, ordered = names(X))",
        rotate="for (i in 1:30) geominQ(A, Tmat = Random.Start(5))",
        bootstrap="fa(X, 5, fm = 'ml', rotate = 'oblimin', n.iter = 100)",
        adequacy="invisible(list(KMO(X), cortest.bartlett(cor(X), nrow(X))))",
        reliability="invisible(omega(X, 3, plot = FALSE))",
        minres="invisible(fa(X, 5, rotate = 'none', scores = 'none'))",
    )
    bfi = lambda: pd.read_csv(_BFI).dropna()  # noqa: E731
    yield Job("functions", "psych's", "bfi", bfi, _questionnaire, peers, thorough=True)
    for given in (each for each in INPUTS if each.times_every_call):
        ours, peer = partial(_ours, given.q), {"NumPy, joblib": partial(_theirs, given.q)}
        yield Job(
            "functions", "ls", given.name, partial(given.make, "factors"), ours, peer, work=_work
        )
        yield Job(
            "functions",
            "mixtures'",
            given.name,
            partial(given.make, "clusters"),
            lambda X: [("select_mixture", partial(ls.select_mixture, X, _SIZES, 3))],
            {"scikit-learn": _by_bic},
        )
