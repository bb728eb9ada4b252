"""How delimited text is split into cells, and where its header and its rows are."""

import re
from collections import Counter
from itertools import takewhile
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute, csv

from loadstone._common.checks import spell
from loadstone._data.files.formats import Options

# The marks that group digits, whatever the decimal mark is.
GROUPERS = " \u00a0\u202f\u2009'\u2019"
SIGN, _UNIT, _DIGIT = "[-+\u2212\u2013]?", r"\s?[%$€£¥]?\s?", "[0-9\uff10-\uff19]"
# Wider than what is read as a number, so that an odd way to write one is an error, and not text.
NUMBER = (
    rf"\(?{SIGN}{_UNIT}{SIGN}(\d{{1,3}}([.,{GROUPERS}]\d{{3}})+([.,]\d*)?|\d+\.?|\d*[.,]\d+)"
    rf"([eE][-+]?\d+)?{_UNIT}-?\)?|(?i:true|false)"
).replace(r"\d", _DIGIT)
is_number = re.compile(NUMBER).fullmatch

Row = list[str]


def parse(text: str, delimiter: str, width: int, **conversion: Any) -> tuple[Any, list[Any]]:
    """The one parser, of header and body. It gives a table, and the records of other widths."""
    if not delimiter.isascii():  # Arrow takes a single byte.
        text = re.sub(f'("[^"]*")|{delimiter}', lambda found: found[1] or "\x1f", text)
        delimiter = "\x1f"
    content, names, ragged = text.encode(), list(map(str, range(width))), []

    def set_aside(record: Any) -> str:
        ragged.append(record)
        return "skip"

    types = dict.fromkeys(names, pa.string()) | conversion.pop("column_types", {})
    reading = csv.ReadOptions(use_threads=False, block_size=len(content) + 1, column_names=names)
    parsing = csv.ParseOptions(delimiter=delimiter, invalid_row_handler=set_aside)
    converting = csv.ConvertOptions(column_types=types, **conversion)
    return csv.read_csv(pa.BufferReader(content), reading, parsing, converting), ragged


def tidy(text: str, delimiter: str) -> str:
    """The same lines, without spaces that align columns or that stand before an opening quote."""
    untidy = r"(^|\s) | (\n|$)|[^ -~\n]"  # Searching costs less than splitting.
    if delimiter == " " and compute.match_substring_regex(text, untidy).as_py():
        return "\n".join(" ".join(line.split()) for line in text.split("\n"))
    if '"' in text and " " in text and ' "' in text:
        padded = rf'(^|[{re.escape(delimiter)}\n]) *("([^"]|"")*"?)'
        return compute.replace_substring_regex(text, padded, r"\1\2").as_py()
    return text


def find_open_quote(text: str, delimiter: str, width: int = 0) -> tuple[int, int] | None:
    """Where the first quote that would swallow rows is, and where its record starts."""
    ends, start, end = re.escape(delimiter) + "\n", 0, 0
    open_at_line_end = rf'(^|[{ends}])"([^"\n]|"")*(\n|$)'
    if '"' not in text or not compute.match_substring_regex(text, open_at_line_end).as_py():
        return None
    for cell in re.finditer(rf'"(?<![^{ends}]")((?:[^"]++|"")*+)("?)(?=(.*))', text):
        start, end = text.rfind("\n", end, cell.start()) + 1 or start, cell.end()
        inside, closing, rest = cell.groups()
        if closing and "\n" not in inside:
            continue
        # Two stray quotes, such as ditto marks, enclose numbers, in lines that are whole rows.
        widths = [line.count(delimiter) + 1 for line in (text[start:end] + rest).split("\n")[-3:]]
        pieces = inside.replace("\n", delimiter).split(delimiter)[:-1]
        holds_rows = set(widths) == {width or widths[0]} and any(map(is_number, pieces[1:]))
        if holds_rows or not closing or rest.partition(delimiter)[0].strip():
            return cell.start(), start
    return None


def find_layout(head: str, options: Options) -> tuple[str, int, Row | None, int]:
    """The delimiter, the width, the names, and the number of lines above the first row of data."""
    top = "\n".join(head.split("\n")[:60])
    delimiter = options.delimiter or max(",;\t| ", key=lambda mark: _merit(_rows(top, mark)[0]))
    rows, ends = _rows(head, delimiter)
    if not rows:
        raise ValueError("is empty.")
    start, names = _find_header(rows, width := _usual_width(rows), options)
    # An apostrophe before a name is there to keep a spreadsheet from computing it.
    names = names and [re.sub("^'(?=[-+=@])", "", name) for name in names]
    return delimiter, width, names, ends[start - 1] if start else 0


def _rows(head: str, delimiter: str) -> tuple[list[Row], list[int]]:
    """Those that are not blank, and the line in which each ends."""
    head = re.sub("(?m)^$", " ", tidy(head, delimiter))  # The parser would not count empty lines.
    # An open quote is harmless in a title. Further down, the head may have been cut inside it.
    while found := find_open_quote(head, delimiter):
        is_title = head.count("\n", 0, found[1]) < 60
        head = f"{head[: found[0]]}'{head[found[0] + 1 :]}" if is_title else head[: found[1]]
    records = _split(head, delimiter)
    ends = np.cumsum(["".join(record).count("\n") + 1 for record in records]).tolist()
    filled = [i for i, record in enumerate(records) if "".join(record).strip()]
    return [[cell.strip() for cell in records[i]] for i in filled], [ends[i] for i in filled]


def _split(text: str, delimiter: str, width: int = 1) -> list[Any]:
    table, ragged = parse(text, delimiter, width)
    records = list(zip(*table.to_pydict().values(), strict=True))
    if ragged:
        others = _split("\n".join(row.text for row in ragged), delimiter, ragged[0].actual_columns)
        for row, cells in zip(ragged, others, strict=True):
            records.insert(row.number - 1, cells)
    return records


def _usual_width(rows: list[Row]) -> int:
    counts = Counter(map(len, [row for row in rows if any(map(is_number, row))] or rows))
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _merit(rows: list[Row]) -> float:
    """How much of the text is numbers, in rows of the usual width."""
    width = _usual_width(rows)
    usual = [row for row in rows if len(row) == width]
    digits = sum(len(cell) + 1 for row in usual for cell in row if is_number(cell))
    return digits + len(usual) * (width > 1)


def _find_header(rows: list[Row], width: int, options: Options) -> tuple[int, Row | None]:
    """The index of the first row of data, and the names."""
    whole = [row for row in rows if len(row) == width]
    numeric = [j for j in range(width) if any(is_number(row[j]) for row in whole[1:] or whole)]
    numeric = numeric or list(range(width))

    def words(row: Row) -> int:
        cells = [row[j] for j in numeric if j < len(row)]
        return sum(cell not in options.missing and not is_number(cell) for cell in cells)

    def is_data(row: Row) -> bool:
        cells = sum(j < len(row) and row[j] != "" for j in numeric)
        return 2 * words(row) < cells and 2 * sum(map(bool, row)) > min(len(numeric), 4)

    first = next((i for i, row in enumerate(rows) if is_data(row)), len(rows))
    # A header one short of the rows lacks the name of R's row names, or a last delimiter.
    ends_blank = not any(row[-1] for row in whole[1:])
    candidates = []
    for i, row in enumerate(rows[:first]):
        if is_comment := row[0].startswith("#") and (row[0] != "#" or len(row) > width):
            row = [row[0].lstrip("# "), *row[1:]][row[0] == "#" :]  # as NumPy writes a header
        short = len(row) == width - 1 and not ends_blank and not is_comment
        names = ["", *row] if short else [*row, ""] if ends_blank else row
        if len(names) >= width and not any(names[width:]):
            is_full = options.header and 2 * sum(map(bool, names)) > width
            if is_full or 2 * words(names) > len(numeric):
                candidates.append((-words(names), is_comment, i + 1, names[:width]))
    if options.header is not False:
        if candidates:
            return min(candidates)[2:]
        if first < len(rows) and (options.header or _is_numbered(rows[first:])):
            return first + 1, [*rows[first], *[""] * width][:width]

    def is_title(row: Row) -> bool:
        """With no header to set it off, a row is no title if it might be data."""
        if len(row) != width:
            return not all(is_number(cell) or cell in options.missing for cell in row)
        is_padded = width > 1 and not any(row[1:])  # as a spreadsheet saves a title
        return (is_padded or row[0][:1] == "#") and words(row) > 0 and not any(map(is_number, row))

    return len(list(takewhile(is_title, rows[:first]))), None


def _is_numbered(rows: list[Row]) -> bool:
    """Whether the first row is the numbers of the columns. Other numbers as names are in doubt."""
    cells = [cell for cell in rows[0] if cell]
    if len(cells) > 1 and cells == list(map(str, range(len(cells)))):
        return True  # as pandas writes an array
    plain = re.compile(r"[-+]?\d+[.,]?\d*([eE][-+]?\d+)?").fullmatch
    places = [j for j, cell in enumerate(rows[0]) if plain(cell)]
    values = np.array([
        [float(row[j].replace(",", ".")) if plain(row[j]) else np.nan for j in places]
        for row in rows[:200] if len(row) == len(rows[0])
    ])  # fmt: skip
    top, below, steps = values[0], values[1:], np.diff(values[:2]).round(6)
    is_sorted: Any = ((steps > 0).all(axis=1) | (steps < 0).all(axis=1)) & (len(top) > 2)
    counts = is_sorted[0] and (len(set(steps[0])) == 1 or (len(top) > 5 and not is_sorted.all()))
    years: Any = np.isin(values, range(1800, 2101)).all(axis=1)
    are_years = years[0] and len(set(top)) == len(top) > 1 and years.mean() <= 0.5
    low, high = np.fmin.reduce(below, initial=np.nan), np.fmax.reduce(below, initial=np.nan)
    far = ((top < 2 * low - high) | (top > 2 * high - low)) & (np.isfinite(below).sum(axis=0) >= 8)
    if counts or are_years or 2 * far.sum() > len(top):
        remedy = f"Pass {spell('header=True')} or {spell('header=False')}."
        raise ValueError(f"starts with {', '.join(cells[:4])}: names or data? {remedy}")
    return False
