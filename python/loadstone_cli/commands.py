"""What each command does."""

import sys
from argparse import Namespace
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import loadstone as ls
from loadstone._common.messages import warn
from loadstone._data.files.file_table import FileTable, Label
from loadstone._data.files.scan import Scan, table_of
from loadstone._data.stream import own_threads
from loadstone._data.table import Table
from loadstone._estimator import outputs
from loadstone._estimator.base import fitted_of, require_valid_settings, value_of, with_fitted
from loadstone._estimator.capabilities import Imputes
from loadstone._estimator.columns import Columns
from loadstone._export.report import render
from loadstone._models.factor.value import RotatedFactors
from loadstone._models.sem.value import Structure
from loadstone._native import core
from loadstone_cli.identifiers import find_identifiers
from loadstone_cli.output import require_table_name, write_table
from loadstone_cli.overwriting import open_outputs, require_no_data, require_saved_model

Part = dict[Label, Any]  # some rows, column by column


def fit(arguments: Namespace, notes: list[str]) -> None:
    model = _estimator(arguments)
    rows = _scan(arguments, [] if arguments.model else arguments.columns, arguments.weights)
    if not arguments.columns and not arguments.model:
        rows = _leave_out(rows, rows.blank_columns, "empty")
        rows = _leave_out(rows, find_identifiers(rows), "identifiers")
    with ExitStack() as stack:
        # They are opened first, so that a wrong path does not cost a fit.
        inputs = [*rows.paths, *filter(None, [arguments.model])]
        saved, page = open_outputs(stack, inputs, arguments.save, arguments.report)
        if saved:
            require_saved_model(arguments.save, arguments.output_is_first)
        if page:
            import matplotlib  # noqa: F401
        model.set_params(verbose=sys.stderr.isatty()).fit(Scan(rows))
        # Without moments, fit indices take another pass, which only small files are worth.
        value = value_of(model)
        rereads = isinstance(value, RotatedFactors) and value.moments is None and rows.is_small
        summary = model.summary(Scan(rows)) if rereads else model.summary()
        if saved:
            ls.save(model, saved, {"missing": _missing(arguments)})
        if page:
            page.write(render(model, summary, notes))
    _print(summary)


def show(arguments: Namespace, notes: list[str]) -> None:
    model, _ = _load(arguments.model)
    summary = model.summary()
    with ExitStack() as stack:
        for page in filter(None, open_outputs(stack, [arguments.model], arguments.report)):
            page.write(render(model, summary, notes))
    _print(summary)


def score(arguments: Namespace, notes: list[str]) -> None:
    model, missing = _load(arguments.model)
    rows, value = _scan_for(model, missing, arguments), value_of(model)
    model = model if isinstance(value, Structure) else _without_names(model)

    def columns(cells: Any, carried: Part) -> Part:
        if isinstance(value, Structure):  # which finds its columns, and its groups, by name
            import pandas as pd

            cells = pd.DataFrame(cells, columns=model.feature_names_in_)
            if (group := value.column_to_split_by) in carried:
                cells[group] = rows.group_labels(carried[group])
        for name, values in outputs.score_columns(value, model, cells).items():
            while name in carried:
                name += "_"
            carried[name] = values
        return carried

    _stream(arguments, rows, columns)


def impute(arguments: Namespace, notes: list[str]) -> None:
    model, missing = _load(arguments.model)
    if not isinstance(model, Imputes):
        raise ValueError(f"A model of the kind {type(model).__name__} does not impute.")
    rows = _scan_for(model, missing, arguments)
    labels, fill = rows.labels, _without_names(model).impute

    def columns(cells: Any, carried: Part) -> Part:
        every = carried | dict(zip(rows.columns, fill(cells).T, strict=True))
        return {label: every[label] for label in labels}

    _stream(arguments, rows, columns)


def _load(path: str) -> tuple[Any, list[str]]:
    """The model, and the codes for missing cells that `fit` saved with it."""
    model = ls.load(path)
    missing = (fitted_of(model).metadata or {}).get("missing")
    # A program that saved the model may have meant something else by that word.
    codes = list(map(str, missing)) if isinstance(missing, list) else []
    return outputs.described_model(value_of(model), model), codes


def _without_names(model: Any) -> Any:
    """A copy that takes plain arrays, since `_scan_for` has matched the names once for all."""
    fitted = fitted_of(model)
    return with_fitted(model, fitted.but(columns=Columns(fitted.columns.count)))


def _missing(arguments: Namespace) -> list[str]:
    return [part.strip() for word in arguments.missing for part in word.split(",")]


def _scan_for(model: Any, missing: list[str], arguments: Namespace) -> FileTable:
    """The files, with the model's columns in the model's order."""
    require_table_name(arguments.output)
    arguments.missing = [*arguments.missing, *missing]
    names = fitted_of(model).columns.names
    rows = _scan(arguments, arguments.columns or [])
    if names is not None and rows.is_named:
        if arguments.columns and set(names) != set(rows.columns):
            raise ValueError("The model names its columns. Leave out --columns.")
        for name in (name for name in rows.excluded if name in list(names)):
            raise ValueError(f"The model needs the column {name!r}. Take it out of --exclude.")
        return rows.selecting(names)
    if names is not None:
        warn(
            f"{rows.paths[0]} has no names, so the model's columns are taken in their order.",
            ls.DataWarning,
        )
    stored = [label for label in rows.stored_labels if label not in rows.excluded]
    if not arguments.columns and len(stored) == model.n_features_in_:
        rows = rows.selecting(stored)
    elif not arguments.columns:
        rows = _scan(arguments, None)
        rows = _leave_out(rows, find_identifiers(rows), "identifiers")
    if len(rows.columns) != model.n_features_in_:
        raise ValueError(
            f"The model has {model.n_features_in_} features, and {rows.paths[0]} has "
            f"{len(rows.columns)} columns of numbers. Choose them with --columns."
        )
    return rows


def _stream(arguments: Namespace, rows: FileTable, columns: Callable[[Any, Part], Part]) -> None:
    def batches() -> Generator[Part]:
        done = blank = 0
        for cells, carried in rows.with_the_rest(rows.left_out):
            table = Table(cells, np.array(rows.columns, object), first_row=done)
            blank += len(table.blank_among(np.flatnonzero(np.isnan(cells[:, 0]))))
            try:
                written = columns(cells, carried)
            except ValueError:
                for j in range(table.n_features):
                    table.refuse_infinity(j)
                raise
            if done == 0:
                require_no_data(arguments, list(written), rows.columns, cells)
            yield written
            done += len(cells)
        if blank:
            warn(
                f"{blank:,} row(s) have no cell of the model's, so they get its mean.",
                ls.DataWarning,
            )

    # One core is left to the reader.
    with ExitStack() as stack, closing(batches()) as tables, own_threads(core.thread_count() - 1):
        (file,) = open_outputs(stack, [*rows.paths, arguments.model], arguments.output)
        write_table(file, arguments.output, tables)


def _estimator(arguments: Namespace) -> Any:
    factors = arguments.factors
    structural = arguments.group or arguments.group_equal or arguments.estimator or arguments.std_lv
    if arguments.model:
        if (factors, arguments.components, arguments.rotation, arguments.columns) != (None,) * 4:
            raise ValueError(
                "--model leaves no use for --factors, --components, --rotation or --columns."
            )
        try:
            syntax = Path(arguments.model).expanduser().read_text(encoding="utf-8")
        except UnicodeError:
            raise ValueError(f"{arguments.model} is not text in UTF-8. Save it as that.") from None
        settings = {"estimator": arguments.estimator or "ML", "std_lv": arguments.std_lv}
        model: Any = ls.SEM(syntax, arguments.group, arguments.group_equal, **settings)
    elif structural:
        raise ValueError("--group, --group-equal, --estimator and --std-lv need --model.")
    elif arguments.components is None:
        model = ls.FactorAnalysis(
            "auto" if factors is None else factors, rotation=arguments.rotation
        )
    elif arguments.rotation:
        raise ValueError("A mixture has no rotation. Leave out --rotation or --components.")
    else:
        model = ls.MixtureOfFactorAnalyzers(arguments.components, 1 if factors is None else factors)
    require_valid_settings(model)
    return model


def _scan(
    arguments: Namespace, columns: Sequence[str] | None, weights: str | None = None
) -> FileTable:
    scan = partial(
        ls.scan,
        arguments.data,
        weights=weights,
        encoding=arguments.encoding,
        delimiter="\t" if arguments.delimiter in ("tab", r"\t") else arguments.delimiter,
        decimal=arguments.decimal,
        header=arguments.header and arguments.header == "true",
        missing=_missing(arguments),
        skip_last=arguments.skip_last,
        progress=sys.stderr.isatty(),
    )
    exclude = arguments.exclude and _labels(arguments.exclude, table_of(scan([])))
    rows = table_of(scan(None if columns is None else [], exclude=exclude))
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


def _leave_out(rows: FileTable, found: list[Label], reason: str) -> FileTable:
    if found:
        warn(
            f"Left out, as {reason}: {', '.join(map(repr, found))}. Pass --columns to choose.",
            ls.DataWarning,
        )
    return rows.dropping(found)


def _print(summary: Any) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print(summary.text(2000, 40).encode(encoding, "backslashreplace").decode(encoding))
