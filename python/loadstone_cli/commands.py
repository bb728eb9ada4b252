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
from loadstone._data.files.scan import Label, Scan
from loadstone._data.stream import own_threads
from loadstone._data.table import Table
from loadstone._export.report import render
from loadstone._export.storage import read_model, write_model
from loadstone._native import core
from loadstone_cli.identifiers import find_identifiers
from loadstone_cli.output import require_table_name, write_table
from loadstone_cli.overwriting import open_outputs, require_no_data, require_saved_model

Columns = dict[Label, Any]


def fit(arguments: Namespace, notes: list[str]) -> None:
    model = _estimator(arguments)
    rows = _scan(arguments, [] if arguments.model else arguments.columns, arguments.weights)
    if not arguments.columns and not arguments.model:
        _leave_out(rows, rows._blank_columns(), "empty")
        _leave_out(rows, find_identifiers(rows), "identifiers")
    with ExitStack() as stack:
        # They are opened first, so that a wrong path does not cost a fit.
        inputs = [*rows.paths, *filter(None, [arguments.model])]
        saved, page = open_outputs(stack, inputs, arguments.save, arguments.report)
        if saved and arguments.output_is_first:
            require_saved_model(arguments.save)
        if page:
            import matplotlib  # noqa: F401
        summary = model.fit(rows).summary()
        if "fit_indices" not in summary.tables and rows._is_small():
            summary = model.summary(rows)
        if saved:
            write_model(model, saved, _missing(arguments))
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
    rows = _scan_for(model, missing, arguments)

    def columns(cells: Any, carried: Columns) -> Columns:
        if isinstance(model, ls.SEM):
            import pandas as pd

            groups = {
                name: rows._group_labels(carried[name]) for name in {model._group} & carried.keys()
            }
            cells = pd.DataFrame(cells, columns=model.feature_names_in_).assign(**groups)
        for name, values in model._score_columns(cells).items():
            while name in carried:
                name += "_"
            carried[name] = values
        return carried

    _stream(arguments, rows, columns)


def impute(arguments: Namespace, notes: list[str]) -> None:
    model, missing = _load(arguments.model)
    if not hasattr(model, "impute"):
        raise ValueError(f"A model of the kind {type(model).__name__} does not impute.")
    rows = _scan_for(model, missing, arguments)
    labels = rows._all_labels()

    def columns(cells: Any, carried: Columns) -> Columns:
        every = carried | dict(zip(rows.columns, model.impute(cells).T, strict=True))
        return {label: every[label] for label in labels}

    _stream(arguments, rows, columns)


def _load(path: str) -> tuple[Any, list[str]]:
    model, missing = read_model(path)
    return getattr(model, "model_", model), missing


def _missing(arguments: Namespace) -> list[str]:
    return [part.strip() for word in arguments.missing for part in word.split(",")]


def _scan_for(model: Any, missing: list[str], arguments: Namespace) -> Scan:
    """It matches the names here, once, and leaves the model to take plain arrays."""
    require_table_name(arguments.output)
    arguments.missing = [*arguments.missing, *missing]
    names = getattr(model, "feature_names_in_", None)
    if not isinstance(model, ls.SEM):
        vars(model).pop("feature_names_in_", None)
    rows = _scan(arguments, arguments.columns or [])
    if names is not None and rows._is_named():
        if arguments.columns and set(names) != set(rows.columns):
            raise ValueError("The model names its columns. Leave out --columns.")
        for name in (name for name in rows._excluded if name in list(names)):
            raise ValueError(f"The model needs the column {name!r}. Take it out of --exclude.")
        rows.columns = names
        return rows
    if names is not None:
        warn(
            f"{rows.paths[0]} has no names, so the model's columns are taken in their order.",
            ls.DataWarning,
        )
    stored = [label for label in rows._stored_labels() if label not in rows._excluded]
    if not arguments.columns and len(stored) == model.n_features_in_:
        rows.columns = stored
    elif not arguments.columns:
        rows = _scan(arguments, None)
        _leave_out(rows, find_identifiers(rows), "identifiers")
    if len(rows.columns) != model.n_features_in_:
        raise ValueError(
            f"The model has {model.n_features_in_} features, and {rows.paths[0]} has "
            f"{len(rows.columns)} columns of numbers. Choose them with --columns."
        )
    return rows


def _stream(arguments: Namespace, rows: Scan, columns: Callable[[Any, Columns], Columns]) -> None:
    def batches() -> Generator[Columns]:
        done = blank = 0
        for cells, carried in rows._with_the_rest(rows.left_out):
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
        model = ls.FactorAnalysis("auto" if factors is None else factors)
        model.rotation = arguments.rotation
    elif arguments.rotation:
        raise ValueError("A mixture has no rotation. Leave out --rotation or --components.")
    else:
        model = ls.MixtureOfFactorAnalyzers(arguments.components, 1 if factors is None else factors)
    model._check_settings()
    return model


def _scan(arguments: Namespace, columns: Sequence[str] | None, weights: str | None = None) -> Scan:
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
    exclude = arguments.exclude and _labels(arguments.exclude, scan([]))
    rows = scan(None if columns is None else [], exclude=exclude)
    if columns:
        rows.columns = [label for label in _labels(columns, rows) if label not in rows._excluded]
    return rows


def _labels(names: Sequence[str], rows: Scan) -> list[Label]:
    """A name with a comma in it is a name. Otherwise commas part names. Numbers are positions."""
    known = set(rows._all_labels())
    parted = [part for name in names for part in ([name] if name in known else name.split(","))]
    labels = [int(name) if name.isdecimal() and name not in known else name for name in parted]
    return rows._listed(labels)


def _leave_out(rows: Scan, found: list[Label], reason: str) -> None:
    if found:
        warn(
            f"Left out, as {reason}: {', '.join(map(repr, found))}. Pass --columns to choose.",
            ls.DataWarning,
        )
        rows.columns = [label for label in rows.columns if label not in found]


def _print(summary: Any) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print(summary.text(2000, 40).encode(encoding, "backslashreplace").decode(encoding))
