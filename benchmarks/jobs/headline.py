"""The usual workloads, and each at ten times its size."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
from sklearn import decomposition, mixture

import loadstone as ls
import workloads
from jobs.job import Job, single
from jobs.models import factor_likelihood
from measure import Call, Contender


def _fit(estimator: Any, part: Any = ...) -> Contender:
    return single("fit", lambda X: estimator.fit(X[part]))


def _scoring(estimator: Any, X: np.ndarray) -> Iterator[tuple[str, Call]]:
    # The time to score does not depend on how many rows the model has seen.
    model = estimator.fit(X[:5_000])
    for name in ("transform", "score_samples"):
        yield name, partial(getattr(model, name), X)
        yield f"{name}, one row", partial(getattr(model, name), X[:1])


def factor_jobs(name: str, data: Callable[[], np.ndarray], q: int, scoring: bool) -> Iterator[Job]:
    ours, theirs = ls.FactorAnalysis(q), decomposition.FactorAnalysis(q)
    job = partial(Job, "headline", input=name, data=data, thorough=True)
    yield job(
        "FactorAnalysis",
        ours=_fit(ours),
        peers={"scikit-learn": _fit(theirs)},
        yardsticks={"X.T @ X": single("fit", lambda X: X.T @ X)} if scoring else {},
        quality=lambda fit, X: factor_likelihood(fit, X) if hasattr(fit, "mean_") else np.nan,
    )
    yield job("choosing q", ours=_fit(ls.FactorAnalysis()), yardsticks={"q given": _fit(ours)})
    if scoring:
        peers: dict[str, Contender] = {"scikit-learn": partial(_scoring, theirs)}
        yield job("scoring", ours=partial(_scoring, ours), peers=peers)


def product_of(gigaflops: float, X: Any = None) -> list[tuple[str, Call]]:
    """A yardstick for jobs that no installable peer can do: NumPy products of this much work."""
    repeats = int(np.ceil(gigaflops / 50))
    size = round((gigaflops * 1e9 / 2 / repeats) ** (1 / 3))
    square = np.random.default_rng(0).random((size, size))
    return [("fit", lambda: [(square @ square)[0, 0] for _ in range(repeats)])]


def _by_pyppca(X: np.ndarray) -> ls.FactorAnalysis:
    from pyppca import ppca

    axes, noise, mean, projections, _ = ppca(X[:50_000].copy(), 10, False)
    loadings = axes * np.sqrt(projections.var(axis=0) - noise)
    return ls.FactorAnalysis.from_parameters(loadings.T, np.full(len(mean), noise), mean)


def _held_out_jobs() -> Iterator[Job]:
    def job(name: str, data: Any, rows: int, model: Any, **others: Any) -> Job:
        def held_out(fit: Any, X: np.ndarray) -> float:
            return fit.score(X[rows:]) if hasattr(fit, "score") else np.nan

        ours, subject = _fit(model, np.s_[:rows]), type(model).__name__
        return Job("headline", subject, name, data, ours, quality=held_out, thorough=True, **others)

    full = _fit(mixture.GaussianMixture(16, random_state=0), np.s_[:100_000])
    yield job(
        "clusters",
        lambda: workloads.clusters()[0],
        100_000,
        ls.MixtureOfFactorAnalyzers(16, 8),
        peers={"scikit-learn": full},
    )
    yield job(
        "patches",
        workloads.patches,
        100_000,
        ls.MixtureOfFactorAnalyzers(200, 5),
        yardsticks={"650 GFLOP": partial(product_of, 650)},
    )
    yield job(
        "patches, K 2,000",
        partial(workloads.patches, 220_000),
        200_000,
        ls.MixtureOfFactorAnalyzers(2000, 5),
    )
    yield job(
        "holes",
        lambda: workloads.holes()[0],
        50_000,
        ls.FactorAnalysis(10),
        peers={"pyppca": single("fit", _by_pyppca)} if find_spec("pyppca") else {},
    )


def _tenfold_jobs() -> Iterator[Job]:
    def job(name: str, data: Any, model: Any, part: Any) -> Job:
        usual = {"a tenth of it": _fit(model, part)}
        return Job(
            "tenfold",
            type(model).__name__,
            name,
            data,
            _fit(model),
            yardsticks=usual,
            thorough=True,
        )

    for name, (n, p, q) in workloads.FACTOR_SHAPES.items():
        shape = (n, 10 * p) if p > n else (10 * n, p)
        data = partial(workloads.factor_data, *shape, q)
        yield job(name, data, ls.FactorAnalysis(q), np.s_[:n, :p])
    mixtures, usual = ls.MixtureOfFactorAnalyzers, np.s_[:100_000]
    yield job("clusters", lambda: workloads.clusters(1_000_000)[0], mixtures(16, 8), usual)
    yield job(
        "patches",
        lambda: np.vstack([workloads.patches(100_000, seed=seed) for seed in range(10)]),
        mixtures(200, 5),
        usual,
    )
    yield job("holes", lambda: workloads.holes(500_000)[0], ls.FactorAnalysis(10), np.s_[:50_000])


def _misfit_jobs() -> Iterator[Job]:
    """Too few factors, and too many."""
    for n, p, true, fitted in [
        (2_000, 257, 8, 3),
        (2_000, 257, 8, 16),
        (10_000, 1_500, 20, 5),
        (10_000, 1_500, 20, 30),
        (1_000, 20_000, 10, 3),
        (1_000, 20_000, 10, 20),
    ]:
        yield Job(
            "mismatch",
            "FactorAnalysis",
            f"{n}x{p} q{fitted} for {true}",
            partial(workloads.factor_data, n, p, true, seed=1),
            _fit(ls.FactorAnalysis(fitted)),
            {"scikit-learn": _fit(decomposition.FactorAnalysis(fitted))},
            quality=factor_likelihood,
        )


def _float32_jobs() -> Iterator[Job]:
    def in_float32(contender: Contender) -> Contender:
        return lambda X: contender(X.astype(np.float32))

    def job(name: str, shape: tuple[int, ...], subject: str, ours: Contender, **more: Any) -> Job:
        data, doubles = partial(workloads.factor_data, *shape), {"float64": ours}
        return Job("float32", subject, name, data, in_float32(ours), yardsticks=doubles, **more)

    for name in ("tall", "mid", "wide", "square"):
        model = ls.FactorAnalysis((shape := workloads.FACTOR_SHAPES[name])[2])
        yield job(name, shape, "FactorAnalysis", _fit(model), quality=factor_likelihood)
        yield job(name, shape, "scoring", partial(_scoring, model))
    peers = {"scikit-learn": in_float32(_fit(decomposition.PCA(32)))}
    yield job("30000x768 q32", (30_000, 768, 32), "PCA", _fit(ls.PCA(32)), peers=peers)


def headline_jobs() -> Iterator[Job]:
    for name, (n, p, q) in workloads.FACTOR_SHAPES.items():
        yield from factor_jobs(name, partial(workloads.factor_data, n, p, q), q, name == "tall")
    yield from _held_out_jobs()
    yield from _tenfold_jobs()
    yield from _misfit_jobs()
    yield from _float32_jobs()
