"""Rows that the core reaches one part at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from operator import attrgetter
from types import TracebackType
from typing import Any, Self

from loadstone._native import core
from loadstone._table import Names, Table, describe_bad_column, require_two_rows


class Stream(ABC):
    """It stands where a `Table` would. As a context, it explains the core's refusal of a cell."""

    names: Names
    n_features: int
    can_repeat = True
    _needs_two_rows = False
    _n_rows: int | None = None  # once a pass has ended

    @abstractmethod
    def reduce(self, request: bytes) -> bytes:
        """One pass for the core: the reply of a `Reduction` of every part."""

    @abstractmethod
    def total(self, function: Callable[[Table], Any]) -> Any:
        """One pass, which adds up the function's values for the parts."""

    @property
    def n_rows(self) -> int:
        return self._n_rows if self._n_rows is not None else self.total(attrgetter("n_rows"))

    @property
    def native(self) -> tuple[Any, None]:
        return self, None

    def has_holes(self) -> bool:
        return bool(self.total(Table.has_holes))

    def require_two_rows(self) -> None:
        """The first pass will tell."""
        self._needs_two_rows = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: Any, error: BaseException | None, _: TracebackType | None) -> None:
        if isinstance(error, core.NotFinite):
            raise ValueError(describe_bad_column(self.names, *error.args)) from None

    def _end_pass(self, rows: int, counted: int) -> None:
        self._n_rows = rows
        if rows == 0:
            raise ValueError("X has 0 samples.")
        if counted == 0:
            raise ValueError("sample_weight is zero in every row.")
        if self._needs_two_rows:
            require_two_rows(rows, counted)


@contextmanager
def own_threads(count: int) -> Iterator[None]:
    """Limits the core's threads, for what this thread starts."""
    before = core.limit_own_threads(count)
    try:
        yield
    finally:
        core.limit_own_threads(before)


def add_part(reduction: Any, part: Table, number: int, cache: Any) -> None:
    """Only here is the row of an infinity known."""
    reduction.add_part(*part.native, number, cache)
    if reduction.bad_column is not None:
        part.refuse_infinity(reduction.bad_column)


def changed(how: str) -> ValueError:
    return ValueError(
        f"The source changed between passes: {how}. It must give the same rows in the same order "
        "each time that it is read."
    )
