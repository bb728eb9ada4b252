"""Times a contender in a process of its own, so that no other's threads or memory count."""

import multiprocessing
import re
import time
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
from joblib import cpu_count
from threadpoolctl import ThreadpoolController

Call = Callable[[], Any]
# Given the data, it does the untimed work and gives the calls to time, by name.
Contender = Callable[[Any], Iterable[tuple[str, Call]]]
# Of what a call returned, given the data. More is better.
Quality = Callable[[Any, Any], float]

_STATUS = Path("/proc/self/status")
# OpenBLAS threads spin for this long after a product.
_SETTLING = 0.11


class Elapsed(float):
    """What a call returns if it has timed itself, as R does."""


@dataclass(frozen=True)
class Measurement:
    seconds: float
    peak_bytes: float = np.nan  # beyond the input
    result_bytes: float = 0
    quality: float = np.nan
    finished: bool = True


@dataclass(frozen=True)
class Effort:
    repeating: float  # seconds, for each call and thread count
    patience: float = np.inf  # a call that takes longer ends the contender
    tunes_threads: bool = False


def measure(
    contender: Contender, data: Any, quality: Quality | None, effort: Effort
) -> dict[str, Measurement]:
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_report, args=(contender, data, quality, effort, sender))
    child.start()
    sender.close()
    found: dict[str, Measurement] = {}
    running = None
    try:
        while receiver.poll(None if running is None else min(effort.patience, 1e6)):
            name, result = receiver.recv()
            running = None if result else name
            if result and (name not in found or result.seconds <= found[name].seconds):
                found[name] = result
        found.setdefault(str(running), Measurement(effort.patience, finished=False))
    except EOFError:
        pass
    finally:
        child.kill()
        child.join()
    return found


def _report(
    contender: Contender, data: Any, quality: Quality | None, effort: Effort, sender: Connection
) -> None:
    """Sends each call's name as it begins, and again with what was measured."""
    warnings.simplefilter("ignore")
    counts = {1, max(1, cpu_count() // 2), cpu_count()} if effort.tunes_threads else {cpu_count()}
    pools = ThreadpoolController()
    for name, call in contender(data):
        for threads in sorted(counts, reverse=True):
            sender.send((name, None))
            with pools.limit(limits=threads):
                before = reset_peak()
                result, seconds = timed(call)
                peak, size, spent = peak_bytes() - before, size_of(result), seconds
                if threads > 1 and 3e-4 < seconds < 5 * _SETTLING:
                    time.sleep(_SETTLING)
                # A first call also imports and touches new pages, so it counts only if it is long.
                spent *= seconds > 20 * effort.repeating
                while not isinstance(result, Elapsed) and spent < effort.repeating:
                    sender.send((name, None))
                    again = timed(call)[1]
                    seconds, spent = min(seconds, again), spent + again + 2e-5
            sender.send((name, Measurement(seconds, peak, size)))  # judging it takes no patience
            worth = quality(result, data) if quality else np.nan
            sender.send((name, Measurement(seconds, peak, size, worth)))


def timed(call: Call) -> tuple[Any, float]:
    start = time.perf_counter()
    result = call()
    return result, float(result) if isinstance(result, Elapsed) else time.perf_counter() - start


def size_of(value: Any) -> float:
    """The bytes of the arrays in it."""
    if isinstance(value, tuple | list):
        return sum(map(size_of, value))
    if hasattr(value, "indptr"):
        return value.data.nbytes + value.indices.nbytes
    if hasattr(value, "to_numpy"):
        return size_of(value.to_numpy())
    return value.nbytes if isinstance(value, np.ndarray) and all(value.strides) else 0


def peak_bytes() -> float:
    found = re.search(r"VmHWM:\s*(\d+)", _STATUS.read_text()) if _STATUS.exists() else None
    return 1024 * int(found[1]) if found else np.nan


def reset_peak() -> float:
    """Returns the resident memory now."""
    if _STATUS.exists():
        Path("/proc/self/clear_refs").write_text("5")
    return peak_bytes()


@dataclass(frozen=True)
class Hardware:
    """Per second, as NumPy gets them."""

    operations: float
    bytes_read: float
    bytes_written: float  # to new memory

    def __str__(self) -> str:
        rates = self.operations / 1e9, self.bytes_read / 1e9, self.bytes_written / 1e9
        return "{:.0f} GFLOP/s, {:.0f} GB/s read and {:.0f} GB/s written".format(*rates)

    def seconds(self, operations: float, read: float, written: float) -> float:
        moving = read / self.bytes_read + written / self.bytes_written
        return max(operations / self.operations, moving)


@cache
def hardware() -> Hardware:
    def calls(_: None) -> Iterable[tuple[str, Call]]:
        square, rows = np.ones((2000, 2000)), np.ones((50_000, 1000))
        yield "product", lambda: square @ square
        yield "read", lambda: rows @ rows[0]
        yield "write", lambda: rows[:, :2] @ rows[:2]

    found = measure(calls, None, None, Effort(0.6))
    return Hardware(
        1.6e10 / found["product"].seconds, *(4e8 / found[way].seconds for way in ("read", "write"))
    )
