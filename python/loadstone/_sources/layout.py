"""How a delimited table is laid out, judged from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None", ".")
# Spaces, and the marks that group digits whatever the decimal mark is.
SPACES, GROUPERS = " \t\u00a0\u202f\u2009", " \u00a0\u202f\u2009'\u2019"

_DELIMITERS = ",;\t| "
_SIGN, _UNIT = "[-+\u2212\u2013]?", r"\s?[%$€£¥]?\s?"
# Wider than what is read as a number, so that an odd way to write one is an error, and not text.
_NUMBER = re.compile(
    rf"\(?{_SIGN}{_UNIT}{_SIGN}(\d{{1,3}}([.,{GROUPERS}]\d{{3}})+([.,]\d*)?|\d+[.,]?\d*|[.,]\d+)"
    rf"([eE][-+]?\d+)?{_UNIT}-?\)?|(?i:true|false)"
)
_EITHER = re.compile(rf"{_SIGN}[1-9]\d{{0,2}}[.,]\d{{3}}")

Row = list[str]


@dataclass(frozen=True)
class Options:
    """What `scan` was told. None is to be judged from the file."""

    encoding: str
    delimiter: str | None
    decimal: str | None
    header: bool | None
    missing: Collection[str]
    skip_last: int | None


@dataclass(frozen=True)
class Layout:
    delimiter: str
    decimal: str
    decimal_is_sure: bool
    skip: int  # the records above the first row of data
    names: Row | None
    width: int
    numeric: set[int]
    words: dict[int, tuple[int, str]]  # each column's first word, and its row


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def find_layout(lines: list[str], is_whole: bool, options: Options) -> Layout:
    """Raises ValueError with the rest of a sentence about the file."""
    delimiter = options.delimiter or max(_DELIMITERS, key=lambda d: _merit(_split(lines[:60], d)))
    records = _split(lines, delimiter)
    records = records if is_whole else records[:-1]
    filled = [(i, row) for i, row in enumerate(records) if any(row)]
    if not filled:
        raise ValueError("is empty.")
    width = _usual_width([row for _, row in filled])
    start, names = _find_header([row for _, row in filled], width, options)
    body = [row for _, row in filled[start:] if len(row) >= width]
    if start == len(filled) and not names:
        raise ValueError(f"has no rows of numbers, with {delimiter!r} as the delimiter.")

    numbers, words = [], {}
    for j, column in enumerate(zip(*body, strict=False)):
        numbers.append([cell for cell in set(column) if is_number(cell)])
        if others := set(column).difference(options.missing, numbers[j]):
            words[j] = next((i + 1, cell) for i, cell in enumerate(column) if cell in others)
    decimal = options.decimal or _find_decimal([x for some in numbers for x in some], delimiter)
    # An apostrophe before a name is there to keep a spreadsheet from computing it.
    names = names and [re.sub("^'(?=[-+=@])", "", name) for name in names]
    skip = filled[start - 1][0] + 1 if start else filled[0][0]
    numeric = {j for j, some in enumerate(numbers) if some}
    usual = "," if delimiter == ";" else "."
    return Layout(delimiter, decimal or usual, bool(decimal), skip, names, width, numeric, words)


def _split(lines: list[str], delimiter: str) -> list[Row]:
    if delimiter == " ":
        lines = [" ".join(line.split()) for line in lines]
    try:
        rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        return [[cell.strip() for cell in row] for row in rows]
    except csv.Error as error:
        raise ValueError(f"is damaged, perhaps by a quote that is not closed: {error}.") from None


def _usual_width(rows: list[Row]) -> int:
    with_numbers = [row for row in rows if any(map(is_number, row))]
    counts = Counter(map(len, with_numbers or rows))
    return max(counts, key=lambda width: (counts[width], width))


def _merit(rows: list[Row]) -> float:
    """The share of the text that is numbers, in rows of the usual width."""
    rows = [row for row in rows if any(row)]
    width = _usual_width(rows) if rows else 0
    usual = [row for row in rows if len(row) == width]
    digits = sum(len(cell) + 1 for row in usual for cell in row if is_number(cell))
    return digits + len(usual) * (width > 1)


def _find_header(rows: list[Row], width: int, options: Options) -> tuple[int, Row | None]:
    """The index of the first row of data, and the names."""
    whole = [row for row in rows if len(row) == width]
    numeric = [j for j in range(width) if any(is_number(row[j]) for row in whole[1:] or whole)]

    def is_data(row: Row) -> bool:
        cells = [row[j] for j in numeric if j < len(row) and row[j]]
        words = sum(not is_number(cell) and cell not in options.missing for cell in cells)
        return 2 * words < len(cells) and 2 * sum(map(bool, row)) > min(len(numeric), 4)

    if len(rows) == 1 and not numeric:
        return 1, rows[0]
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
            words = sum(bool(names[j]) and not is_number(names[j]) for j in numeric)
            candidates.append((-words, is_comment, i, names[:width]))
    header = min(candidates, default=None)
    if header and -2 * header[0] > len(numeric) and options.header is not False:
        return header[2] + 1, header[3]
    # With no header to set them off, rows that have the width and a number are no titles.
    fitting = (i for i, row in enumerate(rows) if len(row) == width and any(map(is_number, row)))
    if options.header or _is_numbered_header(rows[first:], options):
        return first + 1, [*rows[min(first, len(rows) - 1)], *[""] * width][:width]
    return min(first, next(fitting, first)), None


def _is_numbered_header(rows: list[Row], options: Options) -> bool:
    if options.header is False or not rows:
        return False
    cells = [cell for cell in rows[0] if cell]
    if len(cells) > 1 and cells == list(map(str, range(len(cells)))):
        return True  # as pandas writes an array
    values = [[_rough_value(cell) for cell in row] for row in rows[:200]]
    first, *second = ([x for x in row if x is not None] for row in values[:2])

    def is_sorted(row: list[float]) -> bool:
        return len(row) > 2 and sorted(set(row)) in (row, row[::-1])

    even = len({round(b - a, 6) for a, b in pairwise(first)}) == 1
    counts = is_sorted(first) and (even or (len(first) > 5 and not all(map(is_sorted, second))))
    far = 0
    for top, *below in zip(*(row for row in values if len(row) == len(values[0])), strict=True):
        if top is not None and len(rest := [x for x in below if x is not None]) >= 8:
            far += not 2 * min(rest) - max(rest) <= top <= 2 * max(rest) - min(rest)
    if counts or 2 * far > len(first):
        raise ValueError(
            f"starts with {', '.join(cells[:4])}, which may be names or data. Pass header=True or "
            "header=False."
        )
    return False


def _rough_value(cell: str) -> float | None:
    plain = re.fullmatch(r"[-+]?\d+[.,]?\d*([eE][-+]?\d+)?", cell)
    return float(cell.replace(",", ".")) if plain else None


def _find_decimal(numbers: list[str], delimiter: str) -> str | None:
    votes, doubtful = Counter[str](), {}
    for number in numbers:
        marks = [mark for mark in number if mark in ".,"]
        if _EITHER.fullmatch(number):
            doubtful[marks[0]] = number
        elif len(marks) > 1 and len(set(marks)) == 1:
            votes["," if marks[0] == "." else "."] += 1
        elif marks:
            votes[marks[-1]] += 1
    if votes:
        return votes.most_common(1)[0][0]
    if example := doubtful.get(",") or (delimiter == ";" and doubtful.get(".")):
        raise ValueError(
            f"has numbers such as {example}, whose mark may set off decimals or thousands. Pass "
            'decimal="," or decimal=".".'
        )
    return "." if doubtful else None
