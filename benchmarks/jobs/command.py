"""The command line, beside the script that a user of pandas and scikit-learn would write."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pandas as pd

from jobs.job import Job
from measure import Call
from workloads import factor_data

_SCRIPT = """
import sys, joblib, pandas as pd
from sklearn.decomposition import FactorAnalysis
job, kind = sys.argv[1:]
X = getattr(pd, "read_" + kind)("rows." + kind)
if job == "fit":
    joblib.dump(FactorAnalysis(3).fit(X), "peer")
else:
    model = joblib.load("peer")
    scores = pd.DataFrame(model.transform(X)).add_prefix("F").assign(log=model.score_samples(X))
    getattr(scores, "to_" + kind)("out." + kind, index=False)
"""


def _write(kind: str, n: int, p: int) -> tempfile.TemporaryDirectory[str]:
    folder, frame = tempfile.TemporaryDirectory(), pd.DataFrame(factor_data(n, p, 3, seed=7))
    write = getattr(frame.add_prefix("v").round(4), f"to_{kind}")
    write(Path(folder.name, f"rows.{kind}"), index=False)
    return folder


def _process(folder: tempfile.TemporaryDirectory[str], *arguments: str | Path) -> Call:
    return partial(subprocess.run, arguments, cwd=folder.name, check=True, capture_output=True)


def _ours(kind: str, folder: tempfile.TemporaryDirectory[str]) -> Iterator[tuple[str, Call]]:
    run = partial(_process, folder, Path(sys.executable).with_name("loadstone"))
    yield "--help", run("--help")
    yield "fit", run("fit", f"rows.{kind}", "--factors", "3", "--save", "model")
    yield "show", run("show", "model")
    for name in ("score", "impute"):
        yield name, run(name, "model", f"rows.{kind}", "--output", f"out.{kind}")


def _script(kind: str, folder: tempfile.TemporaryDirectory[str]) -> Iterator[tuple[str, Call]]:
    for name in ("fit", "score"):
        yield name, _process(folder, sys.executable, "-c", _SCRIPT, name, kind)


def _copy(kind: str, folder: tempfile.TemporaryDirectory[str]) -> Iterator[tuple[str, Call]]:
    program = f"""import duckdb; duckdb.sql("COPY (FROM 'rows.{kind}') TO 'out.{kind}'")"""
    yield "impute", _process(folder, sys.executable, "-c", program)


def command_jobs() -> Iterator[Job]:
    for kind, n, p in [("csv", 1_201, 41), ("csv", 500_009, 41), ("parquet", 500_009, 257)]:
        yield Job(
            "command",
            "loadstone",
            f"{n}x{p} {kind}",
            partial(_write, kind, n, p),
            partial(_ours, kind),
            {"scikit-learn": partial(_script, kind)},
            {"DuckDB's copy": partial(_copy, kind)},
            thorough=True,
        )
