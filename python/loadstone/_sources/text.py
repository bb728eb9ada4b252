"""A file of delimited text, such as CSV.

DuckDB first reads it as plain numbers, which is quickest. From a cell that is not one, it reads the
file as text and converts that. Lines that it cannot split, it reads from a tidied copy.
"""

import gzip
import re
import shutil
import tempfile
import weakref
import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from loadstone._sources.files import (
    Batch,
    Database,
    DataFile,
    batch_rows,
    duckdb,
    literal,
    path_literal,
    to_cells,
)
from loadstone._sources.layout import GROUPERS, SPACES, Options, find_layout, is_number

_HEAD_CHARACTERS, _HEAD_LINES = 2**17, 64
_MOST_THREADS = 4  # each holds buffers of its own
_ROW_LABELS = ("", "#", "Unnamed: 0")
_ODD_MARKS = "\u2212\u2013" + "".join(map(chr, range(0xFF10, 0xFF1A))) + "\uff0e"  # and full width
_LONGEST_LINE = 2_000_000
# DuckDB reads 1_0 as ten, where a file means a label or a range.
_JOINED_DIGITS = re.compile(rb"_(?<=\d_)\d")
_SUMMARY = r"(?i)\s*(grand )?(total|sum|mean|average)s?:?\s*"
_SKIP_HINT = "If the file ends in totals or notes, pass skip_last=1, or as many lines as they take."


class TextFile(DataFile):
    def __init__(self, path: Path, options: Options) -> None:
        super().__init__(path)
        self._options, self._read_from, self._as_text = options, path, False
        if options.encoding != "utf-8" or options.skip_last:
            self._tidy()
        lines: list[str] = []
        size = 0
        with self._opened(self._read_from, "utf-8") as file:
            while size < _HEAD_CHARACTERS or len(lines) < _HEAD_LINES:
                if not (line := file.readline(_LONGEST_LINE)):
                    break
                if len(line) == _LONGEST_LINE:
                    raise ValueError(f"{path} has a line of {_LONGEST_LINE:,} characters or more.")
                if "\0" in line:
                    raise ValueError(
                        f"{path} is damaged, or is not text in UTF-8: line {len(lines) + 1} has a "
                        'null byte. For UTF-16, pass encoding="utf-16".'
                    )
                lines.append(line)
                size += len(line)
        try:
            self._layout = layout = find_layout(lines, not line, options)
        except ValueError as error:
            raise ValueError(f"{path} {error}") from None
        self.names, self.width, self.numeric = layout.names, layout.width, set(layout.numeric)
        self._words = dict(layout.words)
        unnamed = takewhile(lambda name: name in _ROW_LABELS, layout.names or [])
        self.row_labels = set(range(len(list(unnamed))))
        if layout.delimiter == " ":
            self._tidy(squeeze=True)
        if line and (blank := sorted(set(range(self.width)) - self.numeric - set(self._words))):
            self._look_further(Database(), blank)
        self.text = set(self._words) - self.numeric

    def most_cells(self) -> float:
        return self.path.stat().st_size / 2 * (20 if self.path.suffix == ".gz" else 1)

    def stored_type(self, column: int) -> Any:
        import pyarrow

        return pyarrow.string()

    def batches(
        self,
        database: Database,
        columns: Sequence[int],
        carried: Sequence[int],
        text: dict[int, bool],
    ) -> Iterator[Batch]:
        # Words that stand for a missing number must stay words in a column that is carried.
        self._as_text = self._as_text or bool(carried) or self._has_joined_digits
        count, rows, totals = len(columns), 0, _Totals(len(columns))
        summaries, ends_in_summary = 0, False

        def query() -> str:
            numbers = [self._to_number(j) if self._as_text else f"c{j}" for j in columns]
            fields = numbers + [f"c{j}" for j in carried] + [self._kind_of_text(j) for j in text]
            table = self._table([] if self._as_text else columns)
            return f"SELECT {', '.join(fields)} FROM {table}" + (f" OFFSET {rows}" if rows else "")

        for batch in self._results(database, query, batch_rows(self.width)):
            for j, values in zip(columns if self._as_text else [], batch.columns, strict=False):
                if values.null_count:
                    row = rows + values.is_null().index(True).as_py()
                    raise self._stray_word(j, row + 1, self._cell(row, j))
            ends_in_summary = False
            for j, found in zip(text, batch.columns[count + len(carried) :], strict=True):
                summaries += found.true_count
                ends_in_summary |= bool(len(found) and found[-1].as_py())
                if found.false_count and text[j]:
                    row = rows + found.index(False).as_py()
                    number = f", and {self._cell(row, j)!r} in row {row + 1:,}"
                    raise self._stray_word(j, *self._words[j], number)
            cells = to_cells(batch, count)
            if (place := totals.add(cells)) is not None:
                where = self._place(columns[place[1]], rows + place[0] + 1)
                raise ValueError(f"{self.path} has infinity in {where}. Correct it, or blank it.")
            rows += len(cells)
            yield cells, batch.select(range(count, count + len(carried)))
        if self._options.skip_last is None and totals.end_in_their_sums():
            raise ValueError(
                f"The last row of {self.path} equals the sums of its columns, so it looks like a "
                "row of totals. Pass skip_last=1 to skip it, or skip_last=0 to keep it."
            )
        if self._options.skip_last is None and ends_in_summary and summaries <= min(3, rows / 4):
            raise ValueError(
                f"The last row of {self.path} is labelled as a total or a mean. Pass "
                f"skip_last={summaries} to skip such rows, or skip_last=0 to keep them."
            )

    @cached_property
    def _has_joined_digits(self) -> bool:
        """Below the header. A search of the bytes costs far less than reading cells as text."""
        with self._opened(self._read_from, "utf-8") as file:
            content, end = file.buffer, b""  # type: ignore[attr-defined]
            for _ in range(self._layout.skip):
                if b"\r" in (line := content.readline(_LONGEST_LINE)).rstrip():
                    end = line  # lines that end in a bare return come all at once
                    break
            while True:
                block = content.read(2**18)
                if b"_" in (joined := end + block) and _JOINED_DIGITS.search(joined):
                    return True
                if not block:
                    return False
                end = block[-2:]

    def _results(self, database: Database, query: Any, size: int) -> Iterator[Any]:
        """After a failure that another way of reading may cure, it asks `query` for the rest."""
        while True:
            try:
                yield from database.query(query(), _MOST_THREADS).to_arrow_reader(size)
                return
            except (duckdb().Error, OSError) as error:
                self.require_unchanged()
                if "onversion" in str(error).partition("\n")[0] and not self._as_text:
                    self._as_text = True
                elif self._read_from == self.path:
                    self._tidy()
                else:
                    raise self._damaged(str(error)) from None

    def _table(self, numbers: Sequence[int] = ()) -> str:
        layout, typed = self._layout, set(numbers)
        kinds = (f"c{j}: '{'DOUBLE' if j in typed else 'VARCHAR'}'" for j in range(self.width))
        missing = [word for word in self._options.missing if layout.delimiter not in word]
        # DuckDB cannot have a comma as both marks, even in quotes, so that is read as text.
        mark = "." if layout.decimal == layout.delimiter else layout.decimal
        self._as_text |= mark != layout.decimal
        return (
            f"read_csv({path_literal(self._read_from)}, auto_detect = false, header = false, "
            f"skip = {layout.skip}, delim = {literal(layout.delimiter)}, quote = '\"', "
            f"escape = '\"', decimal_separator = '{mark}', hive_partitioning = false, "
            f"nullstr = [{', '.join(map(literal, missing if typed else ['']))}], "
            f"buffer_size = {4 * _LONGEST_LINE}, columns = {{{', '.join(kinds)}}})"
        )

    def _is_missing(self, j: int) -> str:
        words = ", ".join(map(literal, self._options.missing))
        return f"(c{j} IS NULL OR trim(c{j}, '{SPACES}') IN ({words}))"

    def _to_number(self, j: int) -> str:
        """NaN for a missing cell, and null for a word."""
        mark = self._layout.decimal
        other = "." if mark == "," else ","
        groupers = GROUPERS + other * self._layout.decimal_is_sure
        cell = f"translate(trim(c{j}, '{SPACES}'), '{_ODD_MARKS}', '--0123456789.')"
        grouped = literal(rf"[-+]?[1-9]\d{{0,2}}([{groupers}]\d{{3}})+([{mark}]\d*)?")

        def cast(text: str) -> str:
            pointed = text if mark == "." else f"replace(replace({text}, '.', '!'), ',', '.')"
            return f"CASE WHEN NOT contains(c{j}, '_') THEN try_cast({pointed} AS DOUBLE) END"

        bare = "translate(" + cell + ", " + literal(groupers) + ", '')"
        return (
            f"coalesce({cast(f'c{j}')}, CASE WHEN {self._is_missing(j)} THEN 'nan'::DOUBLE "
            f"WHEN regexp_full_match({cell}, {grouped}) THEN {cast(bare)} "
            f"WHEN lower({cell}) IN ('true', 'false') THEN (lower({cell}) = 'true')::DOUBLE "
            f"ELSE {cast(cell)} END)"
        )

    def _kind_of_text(self, j: int) -> str:
        """False for a number, true for the label of a row of totals, and otherwise null."""
        numeral = literal(r"\s*[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\s*")
        return (
            f"CASE WHEN regexp_full_match(c{j}, {numeral}) THEN false "
            f"WHEN regexp_full_match(c{j}, {literal(_SUMMARY)}) THEN true END"
        )

    def _look_further(self, database: Database, blank: list[int]) -> None:
        """At the first cell of each column that is blank in the first lines."""
        fields = ", ".join(f"CASE WHEN NOT {self._is_missing(j)} THEN c{j} END" for j in blank)
        rows, left = 0, set(blank)

        def query() -> str:
            return f"SELECT {fields} FROM {self._table()} OFFSET {rows}"

        for batch in self._results(database, query, batch_rows(self.width)):
            for j, values in zip(blank, batch.columns, strict=True):
                if j in left and values.null_count < len(values):
                    left.remove(j)
                    row = values.is_valid().index(True).as_py()
                    if is_number(cell := values[row].as_py().strip()):
                        self.numeric.add(j)
                    else:
                        self._words[j] = rows + row + 1, cell
            rows += len(batch)
            if not left:
                return

    def _cell(self, row: int, j: int) -> str:
        sql = f"SELECT c{j} FROM {self._table()} LIMIT 1 OFFSET {row}"
        return Database().query(sql).fetchall()[0][0]

    def _place(self, j: int, row: int) -> str:
        return (
            f"row {row:,}, column {self.names[j]!r}" if self.names else f"row {row:,}, column {j}"
        )

    def _stray_word(self, j: int, row: int, word: str, more: str = "") -> ValueError:
        if re.fullmatch(_SUMMARY, word):
            remedy = f"That looks like a row of totals. {_SKIP_HINT}"
        elif re.fullmatch(r"\s*[-+]?\d*[.,]\d+\s*", word):
            remedy = 'Say which is the decimal mark of the file: pass decimal="," or decimal=".".'
        else:
            remedy = "Correct it, list it in missing=, or leave the column out with columns=."
        return ValueError(
            f"{self.path} has {word[:40]!r} in {self._place(j, row)}{more}, among numbers. {remedy}"
        )

    def _damaged(self, report: str) -> ValueError:
        line = re.search(r"on Line: (\d+)", report)
        where = f" in line {int(line[1]):,}" if line else ""
        if cells := re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", report):
            fault = f"{'more' if int(cells[2]) > int(cells[1]) else 'fewer'} than {cells[1]} cells"
            return ValueError(f"{self.path} has {fault}{where}. Is it damaged? {_SKIP_HINT}")
        cause = "a quote is not closed" if "unterminated" in report else report.partition("\n")[0]
        return ValueError(f"{self.path} is damaged{where}: {cause}.")

    def _tidy(self, squeeze: bool = False) -> None:
        """Makes a private copy in UTF-8, with one kind of line end, and without the last lines."""
        folder = tempfile.mkdtemp(prefix="loadstone-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        copy, held = Path(folder, "tidy.csv"), deque[str]()
        blanks = ""
        with (
            self._opened(self.path, self._options.encoding) as lines,
            copy.open("w", encoding="utf-8", newline="\n") as tidy,
        ):
            for line in lines:
                line = line.rstrip("\n\x1a")
                if not line.strip(SPACES):
                    blanks += "\n"
                    continue
                held.append(blanks + (" ".join(line.split()) if squeeze else line) + "\n")
                blanks = ""
                if len(held) > (self._options.skip_last or 0):
                    tidy.write(held.popleft())
        self._read_from = copy

    @contextmanager
    def _opened(self, path: Path, encoding: str) -> Iterator[IO[str]]:
        opener: Any = gzip.open if path.suffix == ".gz" else open
        try:
            with opener(
                path, "rt", encoding="utf-8-sig" if encoding == "utf-8" else encoding
            ) as file:
                yield file
        except UnicodeError:
            raise ValueError(
                f"{self.path} is not text in {encoding.upper()}. Name what it is, such as "
                'encoding="cp1252" or encoding="utf-16".'
            ) from None
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"{self.path} is damaged: {error}.") from None


class _Totals:
    """The sums of the columns, and the last row that is not blank."""

    def __init__(self, width: int) -> None:
        self.sums, self.last, self.rows = np.zeros(width), np.full(width, np.nan), 0

    def add(self, cells: NDArray[Any]) -> tuple[int, int] | None:
        """Returns the place of an infinity, if there is one."""
        with np.errstate(all="ignore"):
            sums = cells.sum(axis=0)
            if not np.isfinite(sums).all():
                if len(places := np.argwhere(np.isinf(cells))):
                    return int(places[0, 0]), int(places[0, 1])
                sums = np.nansum(cells, axis=0)
            self.sums += sums
        self.rows += len(cells)
        self.last = next((row.copy() for row in cells[::-1] if not np.isnan(row).all()), self.last)
        return None

    def end_in_their_sums(self) -> bool:
        telling = ~np.isnan(self.last) & (self.sums != 0)
        equal = np.isclose(self.sums - self.last, self.last, rtol=1e-3, atol=0) & telling
        return bool(
            self.rows > 4
            and equal.sum() > max(telling.sum() / 2, 1)
            and (self.last[equal] != 1).any()
        )
