"""Rows that the core reaches one part at a time."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from types import TracebackType
from typing import Any, Self

from loadstone._common.checks import Names, spell
from loadstone._data.inspection import Inspection
from loadstone._data.table import Table, describe_bad_column, require_two_rows
from loadstone._data.weights import WeightSums
from loadstone._native import core


class Stream(ABC):
    """It stands where a `Table` would. As a context, it explains the core's refusal of a cell."""

    names: Names
    n_features: int
    can_repeat = True
    doubts_last_rows: bool | None = None  # as for `Inspection.report`
    weight_sums: WeightSums | None = None  # once the core has taken a whole pass
    _weighting = 1.0, 1  # what the core's weights are multiplied by, and then raised to
    _is_inspected = _needs_two_rows = False
    _n_rows: int | None = None  # once a pass has ended

    def reduce(self, request: bytes) -> bytes:
        """One pass for the core: the reply of a `Reduction` of every part.

        The first whole pass also inspects the rows. If it finds sampling weights, it is taken again
        with those rescaled. A source that cannot repeat leaves that to its caller.
        """
        reply, found = self._reduce(request, inspects=not self._is_inspected)
        if found is None:
            return reply
        found.report(self.names, self.n_features, self.doubts_last_rows)
        self._is_inspected = True
        if self.weight_sums is not None:
            return reply
        self._settle(found.weight_sums)
        is_final = found.weight_sums.scale == 1 or not self.can_repeat
        return reply if is_final else self._reduce(request, inspects=False)[0]

    def skip_inspection(self, has_weights: bool) -> None:
        """For rows that the caller inspects. Any weights then take a pass of their own."""
        self._is_inspected = True
        if has_weights:
            self.sum_weights()

    @abstractmethod
    def _reduce(self, request: bytes, inspects: bool) -> tuple[bytes, Inspection | None]:
        """A pass that ends early, at a cell that the core refuses, gives no inspection."""

    @abstractmethod
    def total(self, function: Callable[[Table], Any]) -> Any:
        """One pass, which adds up the function's values for the parts, with weights as given."""

    def weighted_total(self, function: Callable[[Table], Any]) -> Any:
        """As `total` with rescaled weights, for a function that is proportional to them."""
        if self.weight_sums is not None:
            return self.total(partial(_with_weighting, function, self._weighting))
        found = self.total(partial(_with_weight_sums, function))
        return found.value * found.weight_sums.scale

    def sum_weights(self) -> WeightSums:
        self._settle(sums := self.total(Table.sum_weights))
        return sums

    def _settle(self, sums: WeightSums) -> None:
        self.weight_sums, self._weighting = sums, (sums.scale, 1)

    def with_scaled_weights(self, scale: float, power: int = 1) -> Self:
        """Only once `weight_sums` is known."""
        scaled = copy.copy(self)
        scaled._weighting = self._weighting[0] * scale, power
        return scaled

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
            raise ValueError(f"{spell('X')} has 0 samples.")
        if counted == 0:
            raise ValueError("sample_weight is zero in every row.")
        if self._needs_two_rows:
            require_two_rows(rows, counted)


Rows = Table | Stream


@dataclass(frozen=True)
class _Weighed:
    value: Any
    weight_sums: WeightSums

    def __add__(self, other: "_Weighed") -> "_Weighed":
        return _Weighed(self.value + other.value, self.weight_sums + other.weight_sums)


def _with_weight_sums(function: Callable[[Table], Any], part: Table) -> _Weighed:
    return _Weighed(function(part), part.sum_weights())


def _with_weighting(
    function: Callable[[Table], Any], weighting: tuple[float, int], part: Table
) -> Any:
    return function(part.with_scaled_weights(*weighting))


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
