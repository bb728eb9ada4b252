"""The cost of one step of a mixture's EM, against NumPy's matrix product."""

import time
import warnings
from typing import Any

import numpy as np

import loadstone as ls
import workloads
from jobs.headline import product_of


class Stopwatch:
    """A callback that notes when each iteration ends."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def setup(self, estimator: Any, context: Any) -> None: ...
    def teardown(self, estimator: Any, context: Any) -> None: ...
    def on_fit_task_begin(self, estimator: Any, context: Any) -> None: ...

    def on_fit_task_end(self, estimator: Any, context: Any) -> None:
        if context.task_name == "iteration":
            self.times.append(time.perf_counter())


def step_seconds(model: ls.MixtureOfFactorAnalyzers, X: np.ndarray, pruning: bool) -> float:
    """The median over seven further steps of a fitted model."""
    stopwatch = Stopwatch()
    model.set_params(warm_start=True, tol=0, max_iter=8, pruning=pruning)
    model.set_callbacks(stopwatch).fit(X)
    return float(np.median(np.diff(stopwatch.times)))


def product_rate() -> float:
    call, best = product_of(50)[0][1], np.inf
    for _ in range(3):
        start = time.perf_counter()
        call()
        best = min(best, time.perf_counter() - start)
    time.sleep(0.3)  # OpenBLAS threads spin for a while after a product
    return 50e9 / best


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    clusters, patches = workloads.clusters()[0][:100_000], workloads.patches()[:100_000]
    rate = product_rate()
    print(f"NumPy's product: {rate / 1e9:.0f} GFLOP/s")
    for name, X, count, q in [("clusters", clusters, 16, 8), ("patches", patches, 200, 5)]:
        model = ls.MixtureOfFactorAnalyzers(count, q).fit(X)
        exact, pruned = step_seconds(model, X, False), step_seconds(model, X, True)
        share = 2 * X.size * (count + 3) * (q + 2) / exact / rate
        print(f"{name}, K {count}: exact {exact:.3f} s, {share:.0%} of that; pruned {pruned:.3f} s")
        if name == "clusters":
            holed = step_seconds(model, workloads.blanked(X, 0.2), False)
            print(f"  20% blank: exact {holed:.3f} s, {holed / exact:.1f} times a complete step")
    many = step_seconds(
        ls.MixtureOfFactorAnalyzers(2000, 5, moves=False).fit(patches), patches, True
    )
    print(f"patches, K 2000: pruned {many:.3f} s, {many / pruned:.1f} times K 200")
