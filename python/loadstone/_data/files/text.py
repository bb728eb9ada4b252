"""A file of delimited text, such as CSV. Blocks of whole records are parsed on several threads."""

import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from loadstone._common.checks import spell
from loadstone._data.files import layout
from loadstone._data.files.formats import Batch, Database, DataFile, Options, map_ahead, to_cells
from loadstone._data.files.layout import GROUPERS, NUMBER, SIGN, is_number

_HEAD_CHARACTERS, _HEAD_LINES = 2**17, 64
_BLOCK_CHARACTERS, _LONGEST_QUOTE = 2**20, 2_000_000
_ROW_LABELS = ("", "#", "Unnamed: 0")
_SPACES = " \t\n\u00a0\u202f\u2009\x1a"
_ODD_MARKS = str.maketrans("\u2212\u2013\uff0e", "--.")
_NO_MARK = "\x01"  # with this as the decimal mark, only whole numbers are read
_SUMMARY = r"(?i:(grand )?(total|sum|mean|average)s?:?)"

Block = tuple[int, str]  # the number of its first line, and its text


class TextFile(DataFile):
    is_text = True

    def __init__(self, path: Path, options: Options) -> None:
        super().__init__(path)
        self._options, self.skip_last = options, options.skip_last
        self._decimals: dict[frozenset[int], str] = {}  # for each choice of columns
        with self._opened() as file:
            if "\0" in (head := file.read(_HEAD_CHARACTERS)):
                remedy = f'For UTF-16, pass {spell("encoding")}="utf-16".'
                raise ValueError(f"{path} is damaged, or not UTF-8: it has a null byte. {remedy}")
            more = max(_HEAD_LINES - head.count("\n"), 1) + (options.skip_last or 0)
            head += "".join(islice(file, more))
        try:
            found = layout.find_layout(head[: self._end_of_rows(head)], options)
        except ValueError as error:
            raise ValueError(f"{path} {error}") from None
        self._delimiter, self.width, self.names, self._skip = found
        self.row_labels = range(len(list(takewhile(_ROW_LABELS.__contains__, self.names or []))))
        self._judge_columns()

    def _judge_columns(self) -> None:
        """Each is judged by the first block in which it is not blank."""
        self._words: dict[int, tuple[int, str]] = {}  # the first word of each column, and its row
        self.numeric, blank, rows = set(), list(range(self.width)), 0
        for block in self._blocks(_HEAD_CHARACTERS):
            table = self._parse(block, blank)
            for j, cells in zip(blank, table.columns, strict=True):
                distinct = cells.unique().to_pylist()
                filled = [cell for cell in distinct if cell.strip() not in self._options.missing]
                if any(is_number(cell.strip()) for cell in filled):
                    self.numeric.add(j)
                elif filled:
                    self._words[j] = rows + cells.index(filled[0]).as_py(), filled[0]
            rows += len(table)
            if not (blank := [j for j in blank if j not in self.numeric and j not in self._words]):
                break
        self.text = set(self._words)

    def most_cells(self) -> float:
        return self.path.stat().st_size / 2 * (20 if self.path.suffix.lower() == ".gz" else 1)

    def stored_type(self, column: int) -> Any:
        return pa.string()

    def batches(
        self, database: Database, columns: list[int], carried: list[int], text: dict[int, bool]
    ) -> Iterator[Batch]:
        rows, summaries, ends_in_summary = 0, 0, False
        mark = self._decimal(frozenset(columns))
        read = partial(self._read, columns, [*carried, *text], mark)
        # Python reads codes such as -99.9 for `Missing`. Those with a comma depend on the mark.
        numbers = (_to_number(word, mark) for word in self._options.missing if "," in word)
        codes = [number for number in numbers if number is not None]
        for table, cells, strays in map_ahead(read, self._blocks(_BLOCK_CHARACTERS)):
            for row, j in sorted(strays):
                raise self._stray_word(j, rows + row, table[str(j)][row].as_py())
            ends_in_summary = False
            for j, refuses_numbers in text.items():
                words = self._trimmed(table[str(j)])
                if refuses_numbers and (row := _matches(words, NUMBER).index(True).as_py()) >= 0:
                    number = f", and {words[row].as_py()!r} in row {rows + row + 1:,}"
                    raise self._stray_word(j, *self._words[j], number)
                summaries += (found := _matches(words, _SUMMARY)).true_count
                ends_in_summary |= found[-1].as_py()
            for row, j in np.argwhere(np.isinf(cells))[:1] if np.isinf(cells).any() else []:
                where = self._place(columns[j], rows + row)
                raise ValueError(f"{self.path} has infinity in {where}. Correct it, or blank it.")
            rows += len(cells)
            cells = np.where(np.isin(cells, codes), np.nan, cells) if codes else cells
            others = (table[str(j)] for j in carried)
            yield cells, [compute.if_else(compute.equal(raw, ""), None, raw) for raw in others]
        if self.skip_last != 0 and ends_in_summary and summaries <= min(3, rows / 4):
            skip = f"{spell('skip_last')}={(self.skip_last or 0) + summaries} to skip such rows"
            keep = "" if self.skip_last else f", or {spell('skip_last=0')} to keep them"
            raise ValueError(
                f"The last row of {self.path} is labelled as a total or a mean. Pass {skip}{keep}."
            )

    def _blocks(self, size: int) -> Iterator[Block]:
        """The whole records below the header. A wide table gets larger blocks."""
        text, line, size = "", self._skip + 1, size * min(1 + self.width // 100, 32)
        with self._opened() as file:
            list(islice(file, self._skip))
            for more in chain(iter(lambda: file.read(size) + file.readline(), ""), [""]):
                end = self._end_of_rows(text := layout.tidy(text + more, self._delimiter))
                if found := layout.find_open_quote(text[:end], self._delimiter, self.width):
                    if not more or end - found[0] > _LONGEST_QUOTE:
                        line += text.count("\n", 0, found[0])
                        raise ValueError(f"{self.path}, line {line:,}: a quote is not closed.")
                    end = found[1]
                if (records := text[:end]).lstrip(_SPACES):
                    yield line, records
                text, line = text[end:], line + records.count("\n")

    def _end_of_rows(self, text: str) -> int:
        """Where the lines to skip would start, if the file ended with this text."""
        end = len(text) - text.endswith("\x1a")
        for _ in range(self.skip_last or 0):
            end = text[:end].rstrip(_SPACES).rfind("\n") + 1
        return end

    def _parse(self, block: Block, columns: list[int], **conversion: Any) -> Any:
        conversion["include_columns"] = list(map(str, dict.fromkeys(columns)))
        table, ragged = layout.parse(block[1], self._delimiter, self.width, **conversion)
        for row in (row for row in ragged if row.text.strip(_SPACES)):
            record = row.text.replace("\x1f", self._delimiter)
            line = block[0] + f"\n{block[1]}\n".partition(f"\n{record}\n")[0].count("\n")
            fault = f"{'more' if row.actual_columns > self.width else 'fewer'} than {self.width}"
            raise ValueError(f"{self.path} has {fault} cells in line {line:,}. {self._skip_hint()}")
        return pa.record_batch(
            [part.combine_chunks() for part in table.columns], table.column_names
        )

    def _read(self, columns: list[int], others: list[int], mark: str, block: Block) -> Any:
        """The block's table, its numbers, and the row and column of words among those."""
        parse = partial(self._parse, block, columns + others)
        try:  # Plain numbers are converted as they are parsed, which is quickest.
            types = {str(j): pa.float64() for j in set(columns).difference(others)}
            missing = [space + word for word in self._options.missing for space in ("", " ")]
            table = parse(column_types=types, null_values=missing, decimal_point=mark)
        except pa.ArrowInvalid:
            table = parse()
        numbers, strays = table.columns[: len(columns)], []
        for i, j in enumerate(columns):
            if numbers[i].type == pa.string():
                numbers[i] = _to_numbers(self._trimmed(numbers[i]), mark)
                if numbers[i].null_count:
                    strays.append((numbers[i].is_null().index(True).as_py(), j))
        return table, to_cells(pa.record_batch(numbers, table.column_names[: len(columns)])), strays

    def _trimmed(self, cells: Any) -> Any:
        cells = compute.utf8_trim(cells, _SPACES)
        return compute.if_else(compute.is_in(cells, pa.array(self._options.missing)), "nan", cells)

    def _decimal(self, columns: frozenset[int]) -> str:
        """Only the columns that are read decide it: in another, 3,5 may be a list."""
        if columns not in self._decimals:
            mark, doubtful = self._options.decimal, set[str]()
            if not mark:
                mark, doubtful = self._shown_mark(self.numeric & columns)
            # 1.250 is taken to have decimals, unless something in the file speaks against that.
            if not mark and doubtful:
                is_plain = doubtful == {"."} and self._delimiter != ";"
                is_plain = is_plain and self._shown_mark(self.numeric - columns)[0] != ","
                mark = "." if is_plain else _NO_MARK
            self._decimals[columns] = mark or "."
        return self._decimals[columns]

    def _shown_mark(self, columns: set[int]) -> tuple[str | None, set[str]]:
        """The mark of the first numbers that leave no doubt, and the marks of those that do."""
        doubtful, comma = set(), r',\d[^,\n]*"' if self._delimiter == "," else r",\d"
        for block in self._blocks(_HEAD_CHARACTERS) if columns else []:
            if not compute.match_substring_regex(block[1], rf"\.\d|\d\.|{comma}").as_py():
                continue
            table, votes = self._parse(block, sorted(columns)), {}
            cells = self._trimmed(pa.concat_arrays(table.columns))
            for mark, other in ".,", ",.":
                plain = rf"[\d{other}{GROUPERS}]*[{mark}]\d*([eE][-+]?\d+)?"
                every = _matches(cells, rf"{SIGN}({plain}|\d+([{other}]\d{{3}}){{2,}})").true_count
                either = _matches(cells, rf"{SIGN}[1-9]\d{{0,2}}[{mark}]\d{{3}}").true_count
                doubtful |= {mark} if either else set()
                votes[mark] = every - either * (self._delimiter != other)  # 1.250,7 has a point
            if any(votes.values()):
                return max(votes, key=votes.__getitem__), doubtful
        return None, doubtful

    def _skip_hint(self) -> str:
        skip = f"{spell('skip_last')}={(self.skip_last or 0) + 1}"
        return f"If the file ends in totals or notes, pass {skip}, or as many lines as they take."

    def _place(self, j: int, row: int) -> str:
        return f"row {row + 1:,}, column {self.names[j] if self.names else j!r}"

    def _stray_word(self, j: int, row: int, word: str, more: str = "") -> ValueError:
        remedy = f"Correct it, list it in {spell('missing=')}, or leave the column out with "
        remedy += f"{spell('exclude=')}."
        if re.fullmatch(_SUMMARY, word := word.strip()):
            remedy = f"That looks like a row of totals. {self._skip_hint()}"
        elif re.fullmatch(rf"{SIGN}\d*[.,]\d+", word):
            choices = " or ".join(f'{spell("decimal")}="{mark}"' for mark in ",.")
            remedy = f"Its mark may set off decimals or thousands. Pass {choices}."
        elif row == 0 and not self.names:
            remedy += f" If that row is the header, pass {spell('header=True')}."
        where = self._place(j, row) + more
        return ValueError(f"{self.path} has {word[:40]!r} in {where}, among numbers. {remedy}")

    @contextmanager
    def _opened(self) -> Iterator[IO[str]]:
        """Reading to the end checks gzip's checksum."""
        opener: Any = gzip.open if self.path.suffix.lower() == ".gz" else open
        code = self._options.encoding
        try:
            with opener(self.path, "rt", encoding="utf-8-sig" if code == "utf-8" else code) as file:
                yield file
        except UnicodeError:
            option = spell("encoding")
            remedy = f'Name what it is, such as {option}="cp1252" or {option}="utf-16".'
            raise ValueError(f"{self.path} is not text in {code.upper()}. {remedy}") from None
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"{self.path} is damaged: {error}.") from None


def _matches(cells: Any, pattern: str) -> Any:
    return compute.match_substring_regex(cells, f"^({pattern})$")


def _to_numbers(cells: Any, mark: str) -> Any:
    """With null for a word."""
    with suppress(pa.ArrowInvalid):
        plain = cells if mark == "." else compute.replace_substring(cells, ".", "!")
        return compute.replace_substring(plain, mark, ".").cast(pa.float64())
    coded = cells.dictionary_encode()
    numbers = [_to_number(cell, mark) for cell in coded.dictionary.to_pylist()]
    return pa.array(numbers, pa.float64()).take(coded.indices)


def _to_number(cell: str, mark: str) -> float | None:
    cell, groupers = cell.translate(_ODD_MARKS), GROUPERS + {".": ",", ",": "."}.get(mark, "")
    if re.fullmatch(rf"[-+]?[1-9]\d{{0,2}}([{groupers}]\d{{3}})+([{mark}]\d*)?", cell):
        cell = re.sub(f"[{groupers}]", "", cell)
    # Python reads 1_0 as ten, where a file means a label or a range.
    with suppress(ValueError):
        if set(cell) & set("_.,") <= {mark}:
            return float(cell.replace(mark, "."))
    return {"true": 1.0, "false": 0.0}.get(cell.lower())
