"""The one check for numbers that are no observations: totals, headers, and codes such as -99.

The core finds the values that stand apart from their column (`data/extremes.hpp`). Heavy tails and
counts have such values too, but by chance. What gives a mistake away is that several columns have
theirs in one row, or have the very same value. What is surely a mistake is refused, and the rest is
named in a warning.
"""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any, Self

from loadstone._common.checks import Floats, Names
from loadstone._common.messages import DataWarning, name_columns, warn
from loadstone._data.table import Table
from loadstone._data.weights import WeightSums
from loadstone._native import core

_USUAL_CODE = re.compile(r"-9+(\.9+)?|-?(9+[6-9]|88+|77+)(\.9+)?")
_FEWEST_ROWS = 10  # among fewer, no row can be called far from the others
_SUMMARY_ROWS = 10  # the most that a file is expected to end in


@dataclass
class Inspection:
    """What a first pass learns of the rows, a part at a time."""

    extremes: Any = field(default_factory=core.Extremes)
    weight_sums: WeightSums = field(default_factory=WeightSums)
    n_rows: int = 0

    def add_rows(self, table: Table) -> Self:
        extremes = core.find_extremes(*table.native, self.extremes)
        self.add(Inspection(extremes, table.sum_weights(), table.n_rows))
        return self

    def add(self, later: "Inspection") -> None:
        self.extremes.add(later.extremes, self.n_rows)
        self.weight_sums += later.weight_sums
        self.n_rows += later.n_rows

    def __reduce__(self) -> Any:
        return _restored, (self.extremes.to_bytes(), self.weight_sums, self.n_rows)

    def report(self, names: Names, p: int, doubts_last_rows: bool | None = None) -> None:
        """`doubts_last_rows` is True for a text file, and False if its user vouches for them."""
        if doubts_last_rows is not False:
            self.refuse_totals(p)
        strays = self.extremes.strays()
        if len(strays) < 2 or _report_code(strays, names):
            return
        if self.n_rows < _FEWEST_ROWS or (found := _stray_row(strays, self.n_rows, p)) is None:
            return
        row, columns = found
        is_last = row >= self.n_rows - _SUMMARY_ROWS
        fault = (
            f"Row {row:,} of X (counted from 0) lies so far from the others that it makes most of "
            f"the variance of {name_columns(names, columns, 5)}."
        )
        if is_last and doubts_last_rows:
            raise ValueError(
                f"{fault} If the file ends in totals, pass skip_last={self.n_rows - row}, or as "
                "many rows as they take. To keep them, pass skip_last=0."
            )
        if not is_last or doubts_last_rows is None:
            warn(f"{fault} If it is a header, a total or a mistake, drop it.", DataWarning)

    def refuse_totals(self, p: int, table: str = "X") -> None:
        for row, columns in Counter(self.extremes.rows_of_sums()).most_common(1):
            if columns >= max(2, p / 4):
                raise ValueError(
                    f"Row {row:,} of {table} (counted from 0) equals the sums of the other rows, "
                    "so it is a row of totals. Drop it. At the end of a text file, pass "
                    f"skip_last={min(self.n_rows - row, _SUMMARY_ROWS)} to skip it, or skip_last=0 "
                    "to keep it."
                )


def inspect_rows(rows: Any, variance: Floats | None = None) -> None:
    """Checks a user's table, once. A stream checks itself, in its first pass.

    With the columns' variances, a sample of the rows is usually enough.
    """
    if not isinstance(rows, Table) or rows.is_inspected:
        return
    rows.is_inspected = True
    if variance is None or core.may_have_strays(*rows.native, variance):
        found = Inspection(core.find_extremes(*rows.native, core.Extremes()), n_rows=rows.n_rows)
        found.report(rows.names, rows.n_features, rows.doubts_last_rows)


def inspect_counts(table: Table) -> None:
    """In a table of counts one row may well dwarf the rest, but its margins are no row."""
    found = Inspection().add_rows(table)
    found.refuse_totals(table.n_features)
    _report_code(found.extremes.strays(), table.names)


def _restored(extremes: bytes, weight_sums: WeightSums, n_rows: int) -> Inspection:
    return Inspection(core.Extremes(extremes), weight_sums, n_rows)


def _remoteness(stray: Any) -> float:
    """Its distance from the rest of its column, in widths of that rest."""
    gap = max(stray.value - stray.rest_high, stray.rest_low - stray.value)
    return gap / (stray.rest_high - stray.rest_low)


def _report_code(strays: list[Any], names: Names) -> bool:
    """Returns whether one value stands apart in several columns."""
    by_value = defaultdict(list)
    for stray in strays:
        # A count from zero may be large by chance, though hardly twice over and at one value.
        is_count = stray.rest_low == 0 < stray.value
        if not is_count or (stray.count > 1 and _remoteness(stray) >= 8):
            by_value[stray.value].append(stray)
    # Where many columns have long tails, some share a value by chance.
    least = max(2, len({stray.column for stray in strays}) / 5)
    for value, own in sorted(by_value.items(), key=lambda item: -len(item[1])):
        if len(own) < least:
            break
        text, cells = f"{value:.7g}", sum(stray.count for stray in own)
        message = (
            f"X has {text} in {cells:,} cells of "
            f"{name_columns(names, [stray.column for stray in own], 5)}, far from all other "
            "values there. It looks like a code for missing cells. Make them NaN or, for a file, "
            f"pass missing={text}."
        )
        if _USUAL_CODE.fullmatch(text):
            raise ValueError(message)
        if _is_likely_code(value, own):
            warn(message, DataWarning)
            return True
    return False


def _is_likely_code(value: float, strays: list[Any]) -> bool:
    """For a value that is not one of the usual codes, it takes more evidence."""
    cells = sum(stray.count for stray in strays)
    is_repeated = cells >= 5 and (cells > len(strays) or len({own.row for own in strays}) > 1)
    # 8 and 9 are codes beside short scales, and 0 and -1 beside measurements.
    least = 1 if value in (-1, 0, 8, 9) and cells >= 2 * len(strays) else 5
    remote = [own for own in strays if _remoteness(own) >= least and own.share < 0.3]
    return is_repeated and len(remote) >= max(2, len(strays) / 2)


def _stray_row(strays: list[Any], n: int, p: int) -> tuple[int, list[int]] | None:
    """A row that by itself makes most of the variance of many columns, and those columns."""
    by_row = defaultdict(list)
    for stray in strays:
        # The range of Gaussian cells is about six deviations. A row must lie further out among
        # heavier tails, and among rows too few to show their tails.
        tails = (stray.rest_high - stray.rest_low) / max(6 * stray.rest_deviation, 1e-300)
        is_remote = _remoteness(stray) > 10 * max(min(tails, 100) ** 2, 150 / n, 1)
        if stray.count == 1 and stray.makes_most_variance and is_remote:
            by_row[stray.row].append(stray.column)
    row = max(by_row, key=lambda own: len(by_row[own]), default=0)
    return (row, by_row[row]) if len(by_row[row]) >= max(2 + (p > 2), p / 4) else None
