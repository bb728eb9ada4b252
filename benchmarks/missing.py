"""Fits and imputations on `holes`, beside other packages, and the time of harder kinds of holes.

It needs `pip install rustypca pyppca`, and takes about ten minutes, nearly all of them the peers'.
"""

import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pyppca
import rustypca
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer

import loadstone as ls
import workloads


def timed(call: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    time.sleep(0.3)  # OpenBLAS threads spin for a while after a product
    start = time.perf_counter()
    result = call(*arguments)
    return time.perf_counter() - start, result


def by_rustypca(X: np.ndarray) -> ls.FactorAnalysis:
    fit = rustypca.PPCA(10, noise_type="diagonal").fit(X)
    return ls.FactorAnalysis.from_parameters(fit.components_, fit.noise_variances_, fit.mean_)


def by_pyppca(X: np.ndarray) -> ls.FactorAnalysis:
    axes, noise, mean, projections, _ = pyppca.ppca(X.copy(), 10, False)
    loadings = axes * np.sqrt(projections.var(axis=0) - noise)
    return ls.FactorAnalysis.from_parameters(loadings.T, np.full(len(mean), noise), mean)


def beside_peers() -> None:
    X, whole = workloads.holes()
    train, test, truth = X[:50_000], X[50_000:], whole[50_000:]
    print("| fit | seconds | held-out log-likelihood |\n|---|---|---|")
    fits = {"loadstone": ls.FactorAnalysis(10).fit, "rustypca": by_rustypca, "pyppca": by_pyppca}
    for name, fit in fits.items():
        seconds, model = timed(fit, train)
        print(f"| {name} | {seconds:.3g} | {model.score(test):.3f} |", flush=True)

    print("\n| fit, and impute 10,000 rows | seconds | root mean square error |\n|---|---|---|")
    for imputer in (ls.FactorImputer(), IterativeImputer(), KNNImputer()):
        seconds, filled = timed(lambda imputer: imputer.fit(train).transform(test), imputer)
        error = np.sqrt(np.mean((filled - truth)[np.isnan(test)] ** 2))
        print(f"| {type(imputer).__name__} | {seconds:.3g} | {error:.3f} |", flush=True)


def harder_holes() -> None:
    print("\n| data | seconds | the same data complete |\n|---|---|---|")
    for name, n, p, q, rows, cells in [
        ("500,000 x 100, holes in 1% of the rows", 500_000, 100, 10, 0.01, 0.1),
        ("50,000 x 100, 90% blank", 50_000, 100, 10, 1, 0.9),
        ("1,000 x 20,000, 20% blank", 1_000, 20_000, 10, 1, 0.2),
        ("50,000 x 200, q 50, 20% blank", 50_000, 200, 50, 1, 0.2),
    ]:
        whole, fit = workloads.factor_data(n, p, q), ls.FactorAnalysis(q).fit
        times = [
            min(timed(fit, X)[0] for _ in range(3))
            for X in (workloads.blanked(whole, cells, rows), whole)
        ]
        print(f"| {name} | {times[0]:.3g} | {times[1]:.3g} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    beside_peers()
    harder_holes()
