"""Progress by rows."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Progress = bool | Callable[[int, int | None], object]

_SECONDS_BETWEEN_LINES = 0.25


@contextmanager
def reporting(
    progress: Progress, total: int | None, label: str
) -> Iterator[Callable[[int], object]]:
    """Gives a function to call with the rows read so far. A short pass prints nothing."""
    if callable(progress):
        yield lambda rows: progress(rows, total)
        return
    due, width = time.monotonic() + _SECONDS_BETWEEN_LINES, 0

    def report(rows: int) -> None:
        nonlocal due, width
        if progress and time.monotonic() >= due:
            line = f"{label}: {rows:,}{f' of {total:,}' if total else ''} rows"
            print(f"\r{line}", end="", file=sys.stderr, flush=True)
            due, width = time.monotonic() + _SECONDS_BETWEEN_LINES, len(line)

    try:
        yield report
    finally:
        if width:
            print(f"\r{'':{width}}\r", end="", file=sys.stderr, flush=True)
