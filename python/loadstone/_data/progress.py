"""Progress by rows."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Progress = bool | Callable[[int, int | None], object]

_SECONDS_BETWEEN_LINES = 0.25
_SHOW: ContextVar[Callable[[str], object] | None] = ContextVar("show", default=None)


@contextmanager
def counting_beside_bar(show: Callable[[str], object]) -> Iterator[None]:
    """While a progress bar holds the terminal's last line, counts of rows go to this function."""
    token = _SHOW.set(show)
    try:
        yield
    finally:
        _SHOW.reset(token)


@contextmanager
def reporting(
    progress: Progress, total: int | None, label: str
) -> Iterator[Callable[[int], object]]:
    """Gives a function to call with the rows read so far. A short pass prints nothing."""
    if callable(progress):
        yield lambda rows: progress(rows, total)
        return
    due, width = time.monotonic() + _SECONDS_BETWEEN_LINES, 0

    def show(line: str) -> None:
        if beside_bar := _SHOW.get():
            beside_bar(line)
        else:
            print(f"\r{line.ljust(width)}", end="" if line else "\r", file=sys.stderr, flush=True)

    def report(rows: int) -> None:
        nonlocal due, width
        if progress and time.monotonic() >= due:
            show(line := f"{label}: {rows:,}{f' of {total:,}' if total else ''} rows")
            due, width = time.monotonic() + _SECONDS_BETWEEN_LINES, len(line)

    try:
        yield report
    finally:
        if width:
            show("")
