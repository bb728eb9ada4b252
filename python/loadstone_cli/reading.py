"""The files and columns that the arguments name."""

import sys
from argparse import Namespace
from collections.abc import Sequence
from functools import partial

from loadstone._common.messages import DataWarning, warn
from loadstone._data.files.file_table import FileTable, Label
from loadstone._data.files.scan import scan, table_of


def missing_words(arguments: Namespace) -> list[str]:
    return [part.strip() for word in arguments.missing for part in word.split(",")]


def scan_files(
    arguments: Namespace, columns: Sequence[str] | None, weights: str | None = None
) -> FileTable:
    read = partial(
        scan,
        arguments.data,
        weights=weights,
        encoding=arguments.encoding,
        delimiter="\t" if arguments.delimiter in ("tab", r"\t") else arguments.delimiter,
        decimal=arguments.decimal,
        header=arguments.header and arguments.header == "true",
        missing=missing_words(arguments),
        skip_last=arguments.skip_last,
        progress=sys.stderr.isatty(),
    )
    exclude = arguments.exclude and _labels(arguments.exclude, table_of(read([])))
    rows = table_of(read(None if columns is None else [], exclude=exclude))
    if not columns:
        return rows
    chosen = _labels(columns, rows)
    return rows.selecting(label for label in chosen if label not in rows.excluded)


def _labels(names: Sequence[str], rows: FileTable) -> list[Label]:
    """A name with a comma in it is a name. Otherwise commas part names. Numbers are positions."""
    known = set(rows.labels)
    parted = [part for name in names for part in ([name] if name in known else name.split(","))]
    labels = [int(name) if name.isdecimal() and name not in known else name for name in parted]
    return rows.listed(labels)


def leave_out(rows: FileTable, found: list[Label], reason: str) -> FileTable:
    if found:
        warn(
            f"Left out, as {reason}: {', '.join(map(repr, found))}. Pass --columns to choose.",
            DataWarning,
        )
    return rows.dropping(found)
