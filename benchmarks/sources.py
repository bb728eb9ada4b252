"""Files, sparse matrices and a cluster, each beside what bounds it.

python benchmarks/sources.py [npy] [parquet] [csv] [sparse] [cluster] [--gigabytes 10] [--folder .]
"""

import argparse
import multiprocessing
import os
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.decomposition import TruncatedSVD

import loadstone as ls
from measure import peak_bytes, reset_peak, timed
from workloads import clusters, factor_data, sparse_counts


def in_fresh_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def fit_files(pattern: str) -> tuple[float, float]:
    return timed(lambda: ls.FactorAnalysis(10).fit(ls.scan(pattern)))[1], peak_bytes()


def read_files(paths: list[Path]) -> None:
    """As quickly as the format's own library does, to no end."""
    buffer = bytearray(2**24)
    for path in paths:
        if path.suffix == ".npy":
            with path.open("rb", buffering=0) as file:
                while file.readinto(buffer):
                    pass
            continue
        columns = {f"v{j}": "DOUBLE" for j in range(100)}
        options = {"header": True, "auto_detect": False, "columns": columns}
        with duckdb.connect(config={"enable_external_file_cache": False}) as database:
            if path.suffix == ".csv":
                table = database.read_csv(str(path), **options)
            else:
                # Three times as quick as its defaults.
                database.execute("SET threads = 1; SET disable_parquet_prefetching = true")
                database.execute("SET read_ahead_depth = 0")
                table = database.read_parquet(str(path))
            for _ in table.to_arrow_reader(5_000):
                pass


def evict(paths: list[Path]) -> None:
    for path in paths:
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def time_files(kind: str, gigabytes: float, folder: Path) -> None:
    X, first = factor_data(500_000, 100, 10), folder / f"part-000.{kind}"
    if kind == "npy":
        np.save(first, X)
    else:
        table = duckdb.from_df(pd.DataFrame(X).add_prefix("v"))
        (table.write_parquet if kind == "parquet" else table.write_csv)(str(first))
    count = int(np.ceil(gigabytes * 1e9 / first.stat().st_size))
    paths = [folder / f"part-{i:03}.{kind}" for i in range(count)]
    for path in paths[1:]:
        path.write_bytes(first.read_bytes())
    computing = count * min(timed(lambda: ls.Moments.from_data(X))[1] for _ in range(5))
    size = sum(path.stat().st_size for path in paths) / 1e9
    for state, prepare in [("from disk", evict), ("cached", read_files)]:
        prepare(paths)
        reading = timed(lambda: read_files(paths))[1]
        prepare(paths)
        seconds, peak = in_fresh_process(fit_files, str(folder / f"part-*.{kind}"))
        print(
            f"{kind}, {size:.1f} GB {state}: fit {seconds:.2f} s, reading {reading:.2f} s, "
            f"computing {computing:.2f} s, ratio {seconds / max(reading, computing):.2f}, "
            f"{peak / 1e6:.0f} MB"
        )
    for path in paths:
        path.unlink()


def fit_sparse(model: Any, path: Path, form: str) -> str:
    warnings.simplefilter("ignore")
    X = sparse.load_npz(path).asformat(form)
    before = reset_peak()
    seconds = timed(lambda: model.fit(X))[1]
    size = X.data.nbytes + X.indices.nbytes + X.indptr.nbytes
    return (
        f"{type(model).__name__}, {form}, {X.nnz:,} stored: {seconds:.1f} s, "
        f"{getattr(model, 'n_iter_', '-')} iterations, "
        f"{(peak_bytes() - before) / size:.2f} of the input's {size / 1e6:,.0f} MB more"
    )


def time_sparse(folder: Path) -> None:
    factors, svd, path = ls.FactorAnalysis(20), TruncatedSVD(20), folder / "counts.npz"
    mixture = ls.MixtureOfFactorAnalyzers(5, 2)
    for title, shape, fits in [
        ("topics", (1_000_000, 100, 24), [(factors, "csr"), (factors, "csc"), (svd, "csr")]),
        ("half as filled", (1_000_000, 50, 24), [(factors, "csr")]),
        ("a tenth of the rows", (100_000, 100, 24), [(factors, "csr"), (mixture, "csr")]),
        ("pure noise", (1_000_000, 100, 0), [(factors, "csr"), (svd, "csr")]),
    ]:
        sparse.save_npz(path, sparse_counts(*shape), compressed=False)
        for model, form in fits:
            print(f"{title}: {in_fresh_process(fit_sparse, model, path, form)}")


def time_cluster() -> None:
    import dask.array as da
    from distributed import Client, LocalCluster, wait

    model = ls.MixtureOfFactorAnalyzers(16, 8)
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **options) as workers, Client(workers) as client:
        for n in (100_000, 1_000_000):
            X = clusters(n)[0]
            blocks = client.scatter(np.array_split(X, 4))
            rows = da.concatenate([da.from_delayed(b, (n // 4, 128), float) for b in blocks])
            wait(rows := rows.persist())
            seconds, scores = [], []
            for data in (X, rows):
                time.sleep(1)
                seconds.append(min(timed(lambda x=data: model.fit(x))[1] for _ in range(3)))
                scores.append(model.loglike_[-1] / n)
            print(
                f"{n:,} x 128: in process {seconds[0]:.2f} s, cluster {seconds[1]:.2f} s, ratio "
                f"{seconds[1] / seconds[0]:.2f}, gap {scores[1] - scores[0]:+.1e}"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=["npy", "parquet", "csv", "sparse", "cluster"])
    parser.add_argument("--gigabytes", type=float, default=10)
    parser.add_argument("--folder", help="where the files are made, and deleted again")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.folder) as scratch:
        for job in arguments.jobs:
            if job == "sparse":
                time_sparse(Path(scratch))
            elif job == "cluster":
                time_cluster()
            else:
                time_files(job, arguments.gigabytes, Path(scratch))
