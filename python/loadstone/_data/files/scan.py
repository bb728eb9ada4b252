"""Files as one table."""

import codecs
import copy
from collections import Counter
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from difflib import get_close_matches
from itertools import repeat, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from loadstone._common.checks import check_choice, check_count, check_flag
from loadstone._common.messages import DataWarning, warn
from loadstone._data.chunks import Chunks, ChunkStream
from loadstone._data.files.formats import (
    Batch,
    Database,
    DataFile,
    NpyFile,
    Options,
    ParquetFile,
    map_ahead,
    require,
)
from loadstone._data.files.missing import Missing
from loadstone._data.files.paths import Paths, find_files, find_partitions
from loadstone._data.inspection import Inspection
from loadstone._data.progress import Progress, reporting
from loadstone._data.reading import read_table, read_weights
from loadstone._data.stream import Stream
from loadstone._data.table import Table, name_columns

Label = str | int

# Files with no more cells than this are read once and kept, however many passes a fit takes.
_MOST_KEPT_CELLS = 2**23
_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".sav", ".dta", ".npz", ".json", ".feather")
_OTHER_ARCHIVES = (".zip", ".bz2", ".xz", ".zst", ".7z")


def scan(
    path: Paths,
    columns: Iterable[Label] | None = None,
    *,
    exclude: Iterable[Label] | Label = (),
    weights: Label | None = None,
    encoding: str = "utf-8",
    delimiter: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    missing: Collection[str | float] | str | float = (),
    skip_last: int | None = None,
    progress: Progress = False,
) -> "Scan":
    """Files of .npy, Parquet or delimited text, to be read in batches.

    Parameters
    ----------
    path : path, glob pattern, or list of them
        A pattern's files come in natural order, with part-2 before part-10. Their columns are
        matched by name. A folder such as site=x gives its files the column site.
    columns : names or positions, optional
        By default, all but those of text, dates, times, durations and folders, which a warning
        lists.
    exclude : names or positions, optional
        Columns to leave out, such as identifiers.
    weights : name or position, optional
        A column of weights.
    encoding : str, default "utf-8"
    delimiter, decimal : str, optional
    header : bool, optional
        By default these three are judged from each file's first lines.
    missing : strings or numbers
        Cells that are missing, such as "?" or -999, besides empty ones,
        NA, N/A, NaN, null, None and a lone point.
    skip_last : int, optional
        Lines to skip at the end of each text file. By default, a last row of totals is an error.
    progress : bool or callable, default False
        As for `Chunks`.
    """
    try:
        encoding = codecs.lookup(encoding).name.removesuffix("-sig")
    except LookupError:
        raise ValueError(f"encoding={encoding!r} is not one that Python knows.") from None
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise ValueError(f"delimiter must be one character; got {delimiter!r}.")
    if decimal is not None:
        check_choice("decimal", decimal, [".", ","])
    check_count("skip_last", skip_last, least=0, also=[None])
    declared = Missing(missing)
    if header is not None:
        check_flag("header", header)
    options, database = (
        Options(encoding, delimiter, decimal, header, declared.words, skip_last),
        Database(),
    )
    files = [_open_file(found, database, options) for found in find_files(path)]
    for_text = encoding != "utf-8" or skip_last or delimiter or decimal or header is not None
    if for_text and not any(file.is_text for file in files):
        raise ValueError("encoding, delimiter, decimal, header and skip_last are for text files.")
    return Scan(files, columns, exclude, weights, declared, progress)


class Scan(Chunks):
    """What `scan` returns. Iterating it gives data frames, or arrays for columns with no names.

    With a column of weights, it gives pairs of those and their weights.

    Attributes
    ----------
    paths : list of paths
    columns, left_out : lists of names, or of positions
    """

    _is_checked_by_content = False

    def __init__(
        self,
        files: list[DataFile],
        columns: Iterable[Label] | None,
        exclude: Iterable[Label] | Label,
        weights: Label | None,
        missing: Missing,
        progress: Progress,
    ) -> None:
        super().__init__(self._frames, weighted=weights is not None, progress=progress)
        self._missing, self._skips_blank_rows = missing, files[0].is_text
        self._files, self.paths = files, [file.path for file in files]
        self._doubts_last_rows = files[-1].doubts_last_rows
        self._decodes = not isinstance(files[0], NpyFile)
        stored = self._stored_labels()
        self._partitions: dict[Label, list[Any]] = {
            name: values
            for name, values in find_partitions(self.paths).items()
            if name not in stored
        }
        self._weights = [] if weights is None else [self._label(weights)]
        self._text: list[Label] = []
        self._excluded = self._listed(exclude)
        for label in _without(self._excluded, self._all_labels()):
            _positions(files[0], [label])
        labels = _without(_labels(files[0]), self._weights + self._excluded)
        chosen = self._find_numbers(labels) if columns is None else self._listed(columns)
        self.columns = _without(chosen, self._excluded)
        if all(file.n_rows is not None for file in files):
            self._n_rows = sum(file.n_rows or 0 for file in files)
        if columns is None and (unasked := _without(self.left_out, self._excluded)):
            where = name_columns(np.array(unasked, object), range(len(unasked)), 30)
            warn(
                f"Left out of {files[0].path}, as text, dates, times, row labels or names of "
                f"folders: {where}. Pass columns= to choose for yourself.",
                DataWarning,
            )

    def __repr__(self) -> str:
        return f"<scan of {len(self.columns):,} columns in {len(self.paths):,} file(s)>"

    @property
    def columns(self) -> list[Label]:
        return self._columns

    @columns.setter
    def columns(self, columns: Iterable[Label]) -> None:
        chosen = self._listed(columns)
        for label, times in Counter(chosen + self._weights).items():
            for file in self._files if times > 1 else []:
                _positions(file, [label])
                raise ValueError(f"The column {label!r} is asked for {times} times.")
        for file in self._files:
            _positions(file, _without(chosen + self._weights, self._partitions))
        self._columns = chosen

    @property
    def left_out(self) -> list[Label]:
        return _without(self._all_labels(), self.columns + self._weights)

    def _all_labels(self) -> list[Label]:
        return [*self._stored_labels(), *self._partitions]

    def _stored_labels(self) -> list[Label]:
        return _without(list({label: 0 for file in self._files for label in _labels(file)}), [])

    def _blank_columns(self) -> list[Label]:
        filled = {
            label
            for file in self._files
            for j, label in enumerate(_labels(file))
            if j in file.numeric
        }
        return _without(self.columns, [*filled, *self._partitions])

    def _is_named(self) -> bool:
        return self._files[0].names is not None

    def _is_small(self) -> bool:
        return sum(file.most_cells() for file in self._files) <= _MOST_KEPT_CELLS

    def _with_the_rest(self, rest: list[Label]) -> Iterator[tuple[Any, dict[Label, Any]]]:
        """The cells, and by label these other columns as they are in the file."""
        rows, types = 0, self._stored_types(rest)
        with (
            closing(self._batches(rest)) as batches,
            reporting(self._progress, self._n_rows, "reading") as report,
        ):
            for cells, others in batches:
                if len(cells):
                    yield cells, {label: others[j].cast(types[j]) for j, label in enumerate(rest)}
                    report(rows := rows + len(cells))

    def _group_labels(self, values: Any) -> Any:
        """A column from `_with_the_rest` as an array of objects, with None where it is missing."""
        return self._missing.labels(values, any(file.is_text for file in self._files))

    def _stored_types(self, labels: list[Label]) -> list[Any]:
        """For each column, one that holds what every file stores there."""
        types = []
        for label in labels:
            import pyarrow

            if label in self._partitions:
                types.append(pyarrow.array(self._partitions[label]).type)
                continue
            own = [file.stored_type(*_positions(file, [label])) for file in self._files]
            schemas = [pyarrow.schema({"": kind}) for kind in own]
            try:
                types += pyarrow.unify_schemas(schemas, promote_options="permissive").types
            except pyarrow.ArrowException:
                kinds = {str(kind): path for kind, path in zip(own, self.paths, strict=True)}
                listed = ", and ".join(f"{kind} in {path}" for kind, path in kinds.items())
                raise ValueError(f"The column {label!r} is {listed}. Pass them apart.") from None
        return types

    def _listed(self, columns: Iterable[Label] | Label) -> list[Label]:
        several = isinstance(columns, Iterable) and not isinstance(columns, str)
        return list(map(self._label, columns if several else [columns]))  # type: ignore[arg-type]

    def _label(self, column: Label) -> Label:
        """From a name, or a position in the first file."""
        by_position = isinstance(column, int | np.integer) and 0 <= column < self._files[0].width
        return _labels(self._files[0])[int(column)] if by_position else column

    def _find_numbers(self, labels: list[Label]) -> list[Label]:
        numeric: set[Label] = set()
        text: set[Label] = set()
        for file in self._files:
            own = _labels(file)
            numeric.update(own[j] for j in file.numeric)
            text.update(own[j] for j in file.text)
        index = [_labels(file)[j] for file in self._files for j in file.row_labels]
        first = self._files[0].path
        for file in self._files[1:]:
            own = _labels(file)
            for label in _without(
                [own[j] for j in file.numeric], [*labels, *self._weights, *self._excluded, *index]
            ):
                raise ValueError(
                    f"{file.path} has the column {label!r}, and {first} does not. Leave it out "
                    "with exclude=, or name those to read in columns=."
                )
        self._text = [label for label in labels if label in text - numeric]
        return _without(labels, [*self._text, *index])

    def _batches(self, carried: Sequence[Label] = ()) -> Generator[Batch]:
        """Another thread reads the next ones while this one is used."""
        with (
            closing(self._read(carried)) as batches,
            closing(map_ahead(lambda own: next(own, None), repeat(batches), 1)) as read,
        ):
            yield from takewhile(bool, read)

    def _read(self, carried: Sequence[Label]) -> Generator[Batch]:
        database, wanted = Database(), self.columns + self._weights
        if not _without(self.columns, self._partitions):
            hint = " If its cells were not told apart, pass delimiter=." * self._files[0].is_text
            raise ValueError(f"{self.paths[0]} has no column of numbers to read.{hint}")
        for number, file in enumerate(self._files):
            # Of the other columns of text, only the first would hold the label of a total.
            judged = file.text.intersection(_positions(file, self._text, optional=True))
            text = dict.fromkeys(sorted(file.text)[:1], False) | dict.fromkeys(judged, True)
            columns = _positions(file, _without(wanted, self._partitions))
            rest = _positions(file, _without(list(carried), self._partitions))
            codes = self._missing.codes_for(map(file.precision, columns))
            file.require_unchanged()
            found = Inspection()  # each file may end in totals of its own
            for cells, others in file.batches(database, columns, rest, text):
                if len(codes):
                    cells = np.where(sum(cells == own for own in codes), np.nan, cells)
                if file.doubts_last_rows:
                    found.add_rows(Table(cells))
                if self._partitions:
                    cells, others = self._with_partitions(number, cells, others, carried)
                yield cells, others
            file.require_unchanged()
            found.refuse_totals(len(columns), str(file.path))

    def _with_partitions(
        self, number: int, cells: Any, others: Any, carried: Sequence[Label]
    ) -> Batch:
        """Puts in their places the columns that the folders of one file name."""
        folders = {name: values[number] for name, values in self._partitions.items()}
        for j, label in enumerate(self.columns + self._weights):
            if label in folders:
                value = self._missing.number(folders[label], f"{self.paths[number]} has {label}")
                cells = np.insert(cells.astype(float, copy=False), j, value, axis=1)
        stored = iter(others)
        return cells, [
            require("pyarrow").repeat(folders[label], len(cells))
            if label in folders
            else next(stored, None)
            for label in carried
        ]

    def _tables(self) -> Generator[Table]:
        rows, p = 0, len(self.columns)
        names = np.array(self.columns, object) if self._is_named() else None
        with closing(self._batches()) as batches:
            for cells, _ in batches:
                if len(cells):
                    table = replace(read_table(cells[:, :p]), names=names, first_row=rows)
                    if self._weights:
                        what = f"The weight in column {self._weights[0]!r}"
                        weights = cells[:, p].astype(float)
                        weights[table.blank_among(np.flatnonzero(np.isnan(weights)))] = 0
                        table.weights = read_weights(weights, len(cells), what, rows)
                    rows += len(cells)
                    yield table
        if rows == 0:
            raise ValueError(f"{self.paths[0]} has no rows of numbers.")

    def _frames(self) -> Iterator[Any]:
        for table in self._tables():
            rows = table.cells
            if table.names is not None:
                import pandas as pd

                index = pd.RangeIndex(table.first_row, table.first_row + table.n_rows)
                rows = pd.DataFrame(rows, index, table.names, copy=False)
            yield (rows, table.weights) if self._weighted else rows

    def _counting_rows(self, table: Table) -> Table:
        # Spreadsheets save empty rows as delimiters alone. They should not cost further passes.
        if not self._skips_blank_rows:
            return table
        blank = table.blank_among(np.flatnonzero(np.isnan(table.cells[:, 0])))
        return table.taking(np.delete(np.arange(table.n_rows), blank)) if len(blank) else table

    def _with_padding(self) -> "Scan":
        whole = copy.copy(self)
        whole._skips_blank_rows = False
        return whole

    def _open(self, sample_weight: Any) -> Table | Stream:
        stream = ChunkStream(self, sample_weight)
        return stream.in_memory() if self._is_small() else stream


def _open_file(path: Path, database: Database, options: Options) -> DataFile:
    suffix = path.suffix.lower()
    if suffix in _OTHER_FORMATS:
        raise ValueError(f"{path} is not a kind of file that is read. Save it as CSV or Parquet.")
    if suffix in _OTHER_ARCHIVES:
        raise ValueError(f"{path} is compressed, and only gzip is read. Unpack it first.")
    if {".parquet", ".pq"} & {own.lower() for own in path.suffixes[-2:]} and suffix != ".csv":
        return ParquetFile(path, database)
    if suffix == ".npy":
        return NpyFile(path)
    require("pyarrow")
    from loadstone._data.files.text import TextFile

    return TextFile(path, options)


def _labels(file: DataFile) -> list[Any]:
    """None is for an empty column with no name, which a last delimiter makes."""
    blank = set(range(file.width)) - file.numeric - file.text
    if file.names is None:
        return [None if j in blank and j == file.width - 1 else j for j in range(file.width)]
    return [
        name or (None if j in blank else f"column {j}" if j else "")
        for j, name in enumerate(file.names)
    ]


def _without(labels: list[Label], others: Iterable[Label | None]) -> list[Label]:
    unwanted = {*others, None}
    return [label for label in labels if label not in unwanted]


def _positions(file: DataFile, wanted: Sequence[Label], optional: bool = False) -> list[int]:
    labels = _labels(file)
    counts, places = Counter(labels), {label: j for j, label in enumerate(labels)}
    for label in [] if optional else wanted:
        if counts[label] > 1:
            raise ValueError(f"{file.path} has {counts[label]} columns named {label!r}.")
        if not counts[label]:
            near = get_close_matches(str(label), file.names or [], 1)
            hint = f" It has {near[0]!r}." if near else "" if file.names else " It has no names."
            raise ValueError(f"{file.path} has no column {label!r}.{hint}")
    return [places[label] for label in wanted if label in places]
