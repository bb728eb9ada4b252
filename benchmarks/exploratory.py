"""The exploratory analysis beside R on bfi, and beside the fit on large data. It needs R."""

import subprocess
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

import loadstone as ls
import workloads

HERE = Path(__file__).parent
BFI = HERE.parent / "tests/data/bfi.csv"


def seconds(call: Callable[[], Any]) -> float:
    return min(timeit.repeat(call, number=1, repeat=4))


def beside_r() -> None:
    X = pd.read_csv(BFI).dropna()
    model = ls.FactorAnalysis(5, rotation="oblimin").fit(X)
    unrotated = model.rotate(None).loadings_
    ours = {
        "parallel": partial(ls.suggest_n_factors, X, n_draws=100),  # and its three other criteria
        "polychoric": partial(ls.polychoric, X),
        "geomin": partial(ls.rotate, unrotated, ls.Rotation("geomin", n_starts=30)),
        "bootstrap": partial(model.bootstrap, X, 100),
    }
    output = subprocess.check_output(["Rscript", HERE / "exploratory.R", BFI], text=True)
    print("| job | loadstone, s | R, s | ratio |\n|---|---|---|---|")
    for name, theirs in map(str.split, output.splitlines()):
        own = seconds(ours[name])
        print(f"| {name} | {own:.2g} | {float(theirs):.2g} | {float(theirs) / own:.0f}x |")


def beside_the_fit(name: str) -> None:
    n, p, q = workloads.FACTOR_SHAPES[name]
    X, model = workloads.factor_data(n, p, q), ls.FactorAnalysis(q)
    fit = seconds(partial(model.fit, X))
    calls = {
        rotation: partial(model.rotate, rotation) for rotation in ("varimax", "oblimin", "geomin")
    }
    calls["summary"] = lambda: repr(model.summary(X))
    calls["suggest_n_factors"] = partial(ls.suggest_n_factors, X)
    ratios = ", ".join(f"{job} {seconds(call) / fit:.2g}" for job, call in calls.items())
    print(f"{name}, in units of the fit: {ratios}")


if __name__ == "__main__":
    beside_r()
    beside_the_fit("tall")
    beside_the_fit("wide")
