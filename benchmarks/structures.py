"""Structural models with standard errors and fit indices, beside semopy and lavaan if installed."""

import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import loadstone as ls
from measure import timed
from workloads import blanked

LAVAAN = """
suppressMessages(library(lavaan)); data <- read.csv("data.csv"); syntax <- readLines("model.txt")
run <- function() system.time({
  fit <- sem(syntax, data, missing = if (anyNA(data)) "ml" else "listwise")
  parameterEstimates(fit, standardized = TRUE); fitMeasures(fit)
})[["elapsed"]]
first <- run(); cat(if (first < 2) min(replicate(5, run())) else first)
"""


def simple_structure(n: int, factors: int, items: int) -> tuple[str, pd.DataFrame]:
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(n, factors)) + 0.6 * rng.normal(size=(n, 1))
    signal = scores.repeat(items, axis=1) * rng.uniform(0.4, 1, factors * items)
    frame = pd.DataFrame(signal + rng.normal(3, 0.8, signal.shape)).add_prefix("x")
    groups = frame.columns.to_numpy().reshape(factors, items)
    return "\n".join(f"f{k} =~ {' + '.join(own)}" for k, own in enumerate(groups)), frame


def best(call: Callable[[], object]) -> float:
    seconds = []
    for threads in (1, None):
        with threadpool_limits(threads):
            time.sleep(0.3)
            seconds.append(first := timed(call)[1])
            seconds += [timed(call)[1] for _ in range(min(int(1 / first), 20))]
    return min(seconds)


def ours(syntax: str, frame: pd.DataFrame, estimator: str = "ML") -> float:
    def call() -> object:
        model = ls.SEM(syntax, estimator=estimator).fit(frame)
        return model.parameters_, model.fit_indices_

    return best(call)


def semopy(syntax: str, frame: pd.DataFrame) -> float:
    import semopy

    def call() -> object:
        (model := semopy.Model(syntax)).fit(frame)
        return model.inspect(), semopy.calc_stats(model)

    return best(call)


def lavaan(syntax: str, frame: pd.DataFrame) -> float:
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(Path(folder, "data.csv"), index=False)
        Path(folder, "model.txt").write_text(syntax + "\n")
        return float(subprocess.check_output(["Rscript", "-e", LAVAAN], cwd=folder))


if __name__ == "__main__":
    pupils = pd.read_csv(Path(__file__).parent.parent / "tests/data/holzinger.csv").iloc[:, 3:]
    three = "visual =~ x1 + x2 + x3\ntextual =~ x4 + x5 + x6\nspeed =~ x7 + x8 + x9"
    peers = [semopy] * bool(find_spec("semopy")) + [lavaan] * bool(shutil.which("Rscript"))
    for name, job in [
        ("Holzinger", (three, pupils)),
        ("5,000 x 100", simple_structure(5000, 10, 10)),
    ]:
        seconds = ours(*job)
        others = (
            f"{peer.__name__} {(own := peer(*job)):.3f} s, {own / seconds:.0f}x" for peer in peers
        )
        print(
            f"{name}: {1e3 * seconds:.1f} ms",
            *others,
            f"MLR {1e3 * ours(*job, 'MLR'):.1f} ms",
            sep="; ",
        )
    for n, factors, items, rows in [(850, 9, 10, 1.0), (200_000, 5, 6, 0.05)]:
        syntax, frame = simple_structure(n, factors, items)
        frame[:] = blanked(frame.to_numpy(), 0.1, rows)
        times = (f"{own} {ours(syntax, frame, own):.2f} s" for own in ("ML", "MLR"))
        print(f"{n:,} x {factors * items}, with holes in {rows:.0%} of the rows", *times, sep="; ")
