"""R as a peer. It times itself, so that its start does not count."""

import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd

from measure import Call, Contender, Elapsed

_PROGRAM = """
suppressMessages({library(psych); library(GPArotation); library(lavaan)})
options(mc.cores = parallel::detectCores()); X <- read.csv("data.csv"); %s
run <- function(n) system.time(for (i in 1:n) capture.output(suppressWarnings(%s)))[["elapsed"]] / n
first <- run(1); cat(if (first < 0.5) run(ceiling(0.2 / max(first, 0.002))) else first)
"""


def _seconds(frame: pd.DataFrame, setup: str, expression: str) -> Elapsed:
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(Path(folder, "data.csv"), index=False)
        untimed, _, timed = expression.rpartition("; ")
        Path(folder, "job.R").write_text(_PROGRAM % (f"{setup}\n{untimed}", timed))
        command = ["Rscript", "job.R"]
        return Elapsed(subprocess.check_output(command, cwd=folder, stderr=subprocess.DEVNULL))


def in_r(setup: str, **expressions: str) -> dict[str, Contender]:
    """The peer, if R is installed. The data are `X`, and each last statement is timed."""

    def calls(frame: pd.DataFrame) -> list[tuple[str, Call]]:
        return [(name, partial(_seconds, frame, setup, code)) for name, code in expressions.items()]

    return {"R": calls} if shutil.which("Rscript") else {}
