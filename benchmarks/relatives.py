"""The linear relatives beside their fastest Python peers: python benchmarks/relatives.py [NAME ...]

python-picard and prince join in if they are installed. A peer that needs over a minute is stopped.
"""

import multiprocessing
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
from sklearn import cross_decomposition, decomposition, mixture
from threadpoolctl import threadpool_limits

import loadstone as ls
from measure import timed
from workloads import clusters, factor_data

SHAPES = {"small": (2_436, 25, 5), "tall": (200_000, 100, 10), "wide": (500, 10_000, 10)}
PATIENCE = 60

# For each contender a function that fits; and the quality of a fit, of which more is better.
Job = tuple[dict[str, Callable[[], Any]], Callable[[Any], float]]


def pca(n: int, p: int, q: int) -> Job:
    X = factor_data(n, p, q)
    calls = {
        "loadstone": partial(ls.PCA(q).fit, X),
        "scikit-learn": partial(decomposition.PCA(q).fit, X),
    }
    if n > 100 * p:
        calls["X.T @ X"] = lambda: X.T @ X
    return calls, lambda fit: getattr(fit, "explained_variance_ratio_", np.full(1, np.nan)).sum()


def sparse_data(n: int, p: int, q: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    loadings = (np.arange(p) % (q + 1) == np.arange(q)[:, None]) * rng.uniform(0.7, 1.5, (q, p))
    return rng.normal(size=(n, q)) @ loadings + rng.normal(size=(n, p))


def sparse_pca(n: int, p: int, q: int) -> Job:
    X = sparse_data(n, p, q)
    calls = {
        "loadstone": partial(ls.SparsePCA(q, alpha=3).fit, X),
        "loadstone, by BIC": partial(ls.SparsePCA(q).fit, X),
        "scikit-learn": partial(
            decomposition.SparsePCA(q, alpha=3, method="cd", random_state=0).fit, X
        ),
    }
    return calls, lambda fit: -fit.error_[-1] / n if fit.alpha == 3 else np.nan


def factors(n: int, p: int, q: int) -> Job:
    """Python has no peer for these, so they stand beside plain factor analysis, on new rows."""
    X, new = np.split(sparse_data(n + 500, p, q), [n])
    calls = {
        "Bayesian": partial(ls.BayesianFactorAnalysis().fit, X),
        "spike and slab": partial(ls.BayesianFactorAnalysis(prior="spike_and_slab").fit, X),
        "sparse": partial(ls.SparseFactorAnalysis(q).fit, X),
        "scikit-learn's plain one": partial(decomposition.FactorAnalysis(q).fit, X),
    }

    def quality(fit: Any) -> float:
        return ls.FactorAnalysis.from_parameters(
            fit.components_, fit.noise_variance_, fit.mean_
        ).score(new)

    return calls, quality


def two_views(n: int, p: int, q: int) -> list[np.ndarray]:
    return [own.copy() for own in np.split(factor_data(n, p + q, q), [p], axis=1)]


def cca(n: int, p: int, q: int) -> Job:
    X, y = two_views(n, p, q)
    calls = {
        "loadstone": partial(ls.CCA(5).fit, X, y),
        "scikit-learn": partial(cross_decomposition.CCA(5).fit, X, y),
    }
    return (
        calls,
        lambda fit: np.corrcoef(*(own.T for own in fit.transform(X, y))).diagonal(5).mean(),
    )


def pls(n: int, p: int, q: int) -> Job:
    X, y = two_views(n, p, q)
    peer = cross_decomposition.PLSRegression(5)
    return {
        "loadstone": partial(ls.PLS(5).fit, X, y),
        "scikit-learn": partial(peer.fit, X, y),
    }, lambda fit: fit.score(X, y)


def correspondence(n: int, p: int, q: int, multiple: bool = False) -> Job:
    X = factor_data(n, p // 10 if multiple and p > 25 else p, q)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    cells = (
        np.digitize(X, [-1, 0, 1])
        if multiple
        else np.random.default_rng(0).poisson(np.exp(X / 2 + 1))
    )
    frame = pd.DataFrame(cells).add_prefix("v")
    calls = {"loadstone": partial(ls.CorrespondenceAnalysis(3, multiple=multiple).fit, frame)}
    if find_spec("prince"):
        import prince

        peer = (prince.MCA if multiple else prince.CA)(3, random_state=0)
        calls["prince"] = partial(peer.fit, frame.astype("category") if multiple else frame)
    return calls, lambda fit: np.sum(fit.eigenvalues_)


def ica(n: int, p: int, q: int, method: str = "fastica") -> Job:
    rng, q = np.random.default_rng(0), q if p > n else min(p, 40)
    sources = np.c_[rng.laplace(size=(n, q - q // 2)), rng.uniform(-2.45, 2.45, (n, q // 2))]
    mixing = rng.normal(size=(p if p > n else q, q))
    X = sources @ mixing.T + 0.01 * rng.normal(size=(n, len(mixing)))
    calls = {"loadstone": partial(ls.ICA(q, method=method).fit, X)}
    if method == "fastica":
        solver = "eigh" if n > p else "svd"
        calls["scikit-learn"] = partial(
            decomposition.FastICA(q, whiten_solver=solver, random_state=0).fit, X
        )
    elif find_spec("picard"):
        from picard import picard

        calls["picard"] = partial(
            picard, X.T, n_components=q, ortho=False, extended=True, random_state=0
        )

    def quality(fit: Any) -> float:
        """Minus the Amari distance."""
        shares = ((fit[1] @ fit[0] if isinstance(fit, tuple) else fit.components_) @ mixing) ** 2
        return -sum((shares.sum(axis) / shares.max(axis) - 1).sum() for axis in (0, 1)) / (2 * q)

    return calls, quality


def gaussians(n: int, p: int, q: int) -> Job:
    kind, columns = ("diag", p) if p > n else ("full", min(p, 32))
    X, new = np.split(clusters(n + 500, columns, q, 3)[0], [n])
    calls = {
        "loadstone": partial(ls.GaussianMixture(q, covariance_type=kind).fit, X),
        "scikit-learn": partial(
            mixture.GaussianMixture(q, covariance_type=kind, random_state=0).fit, X
        ),
    }
    return calls, lambda fit: fit.score(new)


JOBS: dict[str, Callable[..., Job]] = {
    **{
        own.__name__: own
        for own in (pca, sparse_pca, factors, cca, pls, correspondence, ica, gaussians)
    },
    "multiple": partial(correspondence, multiple=True),
    "infomax": partial(ica, method="infomax"),
}


def measure(call: Callable[[], Any], quality: Callable[[Any], float], results: Any) -> None:
    """All threads first, so that a slow peer has its likely best time in before it is stopped."""
    for threads in (None, 1):
        with threadpool_limits(threads):
            time.sleep(0.15)
            fit, first = timed(call)
            seconds = min([first, *(timed(call)[1] for _ in range(min(int(0.7 / first), 200)))])
        results.send((seconds, quality(fit)))
        if seconds > 10:
            return


def contenders(job: Job) -> Iterator[tuple[str, float, float]]:
    context = multiprocessing.get_context("fork")
    for name, call in job[0].items():
        receiver, sender = context.Pipe(duplex=False)
        (process := context.Process(target=measure, args=(call, job[1], sender))).start()
        process.join(PATIENCE)
        process.kill()
        found = [receiver.recv() for _ in range(2) if receiver.poll()]
        yield (
            name,
            *min(found, default=(PATIENCE if process.exitcode in (None, -9) else np.nan, np.nan)),
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in sys.argv[1:] or JOBS:
        for size, shape in SHAPES.items():
            results = list(contenders(JOBS[name](*shape)))
            cells = (
                f"{who} {1e3 * s:,.2f} ms ({s / results[0][1]:.2f}x, {q:.7g})"
                for who, s, q in results
            )
            print(f"{name}, {size}:", "; ".join(cells), flush=True)
