"""Times one contender in a process of its own, so that no other's threads or memory count."""

import multiprocessing
import re
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from joblib import cpu_count
from threadpoolctl import threadpool_limits

from jobs import Contender

SECONDS_OF_REPEATS = 2.0
_STATUS = Path("/proc/self/status")


@dataclass(frozen=True)
class Measurement:
    seconds: float
    threads: int
    peak_bytes: float  # beyond the input; NaN where the system does not tell
    likelihood: float


def measure(
    contender: Contender, data: Path, likelihood: Callable[[Any, np.ndarray], float] | None
) -> Measurement:
    """The best of one thread, half of the cores and all of them."""
    results = []
    for threads in sorted({1, max(1, cpu_count() // 2), cpu_count()}):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            results.append(
                pool.submit(_measure_here, contender, data, likelihood, threads).result()
            )
    return min(results, key=lambda result: result.seconds)


def _measure_here(
    contender: Contender,
    data: Path,
    likelihood: Callable[[Any, np.ndarray], float] | None,
    threads: int,
) -> Measurement:
    warnings.simplefilter("ignore")
    X = np.load(data)
    with threadpool_limits(threads):
        call = contender(X)
        time.sleep(0.2)  # OpenBLAS threads spin for a while after a product
        before = reset_peak()
        result, seconds = timed(call)
        peak = peak_bytes() - before
        spent = seconds
        while spent < SECONDS_OF_REPEATS:
            again = timed(call)[1]
            seconds, spent = min(seconds, again), spent + again
    return Measurement(seconds, threads, peak, likelihood(result, X) if likelihood else np.nan)


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    result = call()
    return result, time.perf_counter() - start


def peak_bytes() -> float:
    found = re.search(r"VmHWM:\s*(\d+)", _STATUS.read_text()) if _STATUS.exists() else None
    return 1024 * int(found[1]) if found else np.nan


def reset_peak() -> float:
    """Returns the resident memory now."""
    if _STATUS.exists():
        Path("/proc/self/clear_refs").write_text("5")
    return peak_bytes()
