"""The command line beside DuckDB, and saving, loading and ONNX. Each is the best of three runs."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import duckdb
import onnxruntime
import pandas as pd

import loadstone as ls
from measure import timed
from workloads import clusters, factor_data

COMMAND = Path(sys.executable).with_name("loadstone")


def best(call: Callable[[], object]) -> float:
    return min(timed(call)[1] for _ in range(3))


def process(*arguments: object) -> float:
    return best(lambda: subprocess.run(list(map(str, arguments)), check=True, capture_output=True))


def time_command(folder: Path) -> None:
    print(f"--help: {process(COMMAND, '--help'):.3f} s")
    frame = pd.DataFrame(factor_data(500_000, 100, 10)).add_prefix("v")
    ls.save(ls.FactorAnalysis(10).fit(frame), model := folder / "model.npz")
    data, output = folder / "rows.parquet", folder / "scores.parquet"
    # The first copies the file. The second reads as much, but writes only what a score has.
    sums = ", ".join("+".join(f"v{j}" for j in range(k, 100, 11)) for k in range(11))
    copies = {"copy": "*", "sums": f"id, {sums}"}
    for times in (1, 10):
        with duckdb.connect() as database:
            database.register("frame", frame)
            union = " UNION ALL ".join(["FROM frame"] * times)
            database.sql(f"SELECT row_number() OVER () AS id, * FROM ({union})").write_parquet(
                str(data)
            )
        ours = process(COMMAND, "score", model, data, "--output", output)
        print(f"score, {times * 500_000:,} x 100: {ours:.2f} s")
        for name, fields in copies.items():
            sql = f"COPY (SELECT {fields} FROM '{data}') TO '{output}'"
            theirs = process(sys.executable, "-c", f'import duckdb; duckdb.sql("{sql}")')
            print(f"  DuckDB's {name}: {theirs:.2f} s, ratio {ours / theirs:.2f}")


def time_calls(name: str, model: ls.FactorAnalysis, X: object, folder: Path) -> None:
    runner = onnxruntime.InferenceSession(ls.to_onnx(model.fit(X)).SerializeToString())
    calls = {
        "save": lambda: ls.save(model, folder / "m"),
        "load": lambda: ls.load(folder / "m"),
        "report": lambda: ls.report(model, folder / "r.html"),
        "to_onnx": lambda: ls.to_onnx(model),
        "score_samples": lambda: model.score_samples(X),
        "in onnxruntime": lambda: runner.run(["score_samples"], {"X": X}),
    }
    print(name, *(f"{label} {1e3 * best(call):.1f} ms" for label, call in calls.items()), sep=", ")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        time_command(Path(scratch))
        time_calls("small", ls.FactorAnalysis(5), factor_data(2_436, 25, 5), Path(scratch))
        time_calls("wide", ls.FactorAnalysis(10), factor_data(1_000, 20_000, 10), Path(scratch))
        time_calls(
            "clusters", ls.MixtureOfFactorAnalyzers(16, 8), clusters(100_000)[0], Path(scratch)
        )
