"""What each command does."""

import os
import re
import sys
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from typing import IO, Any

import numpy as np

import loadstone as ls
from loadstone._atomic import replacing
from loadstone._report import render
from loadstone._sources.scan import Label, Scan
from loadstone._storage import write_model
from loadstone_cli.output import require_table_name, write_table

_IDENTIFIER = re.compile(
    r"(?i:(.*[\W_])?(id|idx|index|key|row|case|subject|participant|respondent|no|nr))\.?|.*[a-z]I[dD]"
)


def fit(arguments: Namespace, notes: list[str]) -> None:
    model = _estimator(arguments)
    rows = _scan(arguments, arguments.columns, arguments.weights)
    if not arguments.columns:
        _leave_out(rows, rows._blank_columns(), "empty")
        _leave_out_identifiers(rows)
    with ExitStack() as stack:
        # They are opened first, so that a wrong path does not cost a fit.
        saved, page = _open_outputs(stack, rows.paths, arguments.save, arguments.report)
        if page:
            import matplotlib  # noqa: F401
        summary = model.fit(rows).summary()
        if "fit_indices" not in summary.tables and rows._is_small():
            summary = model.summary(rows)
        if saved:
            write_model(model, saved)
        if page:
            page.write(render(model, summary, notes))
    _print(summary)


def show(arguments: Namespace, notes: list[str]) -> None:
    model = ls.load(arguments.model)
    model = getattr(model, "model_", model)
    summary = model.summary()
    with ExitStack() as stack:
        for page in filter(None, _open_outputs(stack, [arguments.model], arguments.report)):
            page.write(render(model, summary, notes))
    _print(summary)


def score(arguments: Namespace, notes: list[str]) -> None:
    def columns(model: Any, cells: Any, rows: Scan, carried: dict[Label, Any]) -> dict[Label, Any]:
        for name, values in model._score_columns(cells).items():
            while name in carried:
                name += "_"
            carried[name] = values
        return carried

    _stream(arguments, columns)


def impute(arguments: Namespace, notes: list[str]) -> None:
    def columns(model: Any, cells: Any, rows: Scan, carried: dict[Label, Any]) -> dict[Label, Any]:
        every = carried | dict(zip(rows.columns, model.impute(cells).T, strict=True))
        return {label: every[label] for label in rows._all_labels() if label in every}

    _stream(arguments, columns)


def _stream(arguments: Namespace, columns: Callable[..., dict[Label, Any]]) -> None:
    require_table_name(arguments.output)
    model = ls.load(arguments.model)
    model = getattr(model, "model_", model)
    # The names are matched here, once, and the batches come as plain arrays.
    names = vars(model).pop("feature_names_in_", None)
    rows = _scan(arguments, arguments.columns or [])
    if names is not None and rows._is_named():
        if arguments.columns and set(names) != set(rows.columns):
            raise ValueError("The model names its columns. Leave out --columns.")
        rows.columns = names
    elif not arguments.columns:
        with warnings.catch_warnings(action="ignore", category=ls.DataWarning):
            rows = _scan(arguments, None)
            if len(rows.columns) > model.n_features_in_:
                _leave_out_identifiers(rows)
    if len(rows.columns) != model.n_features_in_:
        raise ValueError(
            f"The model has {model.n_features_in_} features, and {rows.paths[0]} has "
            f"{len(rows.columns)} columns of numbers. Choose them with --columns."
        )

    def batches() -> Iterator[dict[Label, Any]]:
        for cells, carried in rows._with_the_rest():
            yield columns(model, cells, rows, carried)

    with ExitStack() as stack, closing(batches()) as tables:  # type: ignore[type-var]
        (file,) = _open_outputs(stack, [*rows.paths, arguments.model], arguments.output)
        write_table(file, arguments.output, tables)


def _estimator(arguments: Namespace) -> Any:
    factors = arguments.factors
    if arguments.components is None:
        model: Any = ls.FactorAnalysis("auto" if factors is None else factors)
        model.rotation = arguments.rotation
    elif arguments.rotation:
        raise ValueError("A mixture has no rotation. Leave out --rotation or --components.")
    else:
        model = ls.MixtureOfFactorAnalyzers(arguments.components, 1 if factors is None else factors)
    model._check_settings()
    return model


def _scan(arguments: Namespace, columns: Sequence[str] | None, weights: str | None = None) -> Scan:
    rows = ls.scan(
        arguments.data,
        None if columns is None else [],
        weights=weights,
        encoding=arguments.encoding,
        delimiter="\t" if arguments.delimiter in ("tab", r"\t") else arguments.delimiter,
        decimal=arguments.decimal,
        header=arguments.header and arguments.header == "true",
        missing=arguments.missing,
        skip_last=arguments.skip_last,
        progress=sys.stderr.isatty(),
    )
    if not columns:
        return rows
    # A name with a comma in it is a name. Otherwise commas part names, and numbers are positions.
    known = set(rows._all_labels())
    parted = [part for name in columns for part in ([name] if name in known else name.split(","))]
    rows.columns = [
        int(name) if name.isdecimal() and name not in known else name for name in parted
    ]
    return rows


def _leave_out_identifiers(rows: Scan) -> None:
    """Columns that count the rows, or that are named as identifiers and hold whole numbers."""
    with closing(rows._tables()) as tables:
        table = next(tables, None)
    found = []
    for label, values in zip(rows.columns, table.cells.T if table else [], strict=False):
        values = values[~np.isnan(values)]
        if len(values) < 5 or (values != np.round(values)).any():
            continue
        counts = len(values) >= 20 and (np.diff(values) == 1).all()
        if counts or (_IDENTIFIER.fullmatch(str(label)) and len(set(values)) > 0.9 * len(values)):
            found.append(label)
    _leave_out(rows, found, "identifiers")


def _leave_out(rows: Scan, found: list[Label], reason: str) -> None:
    if found:
        warnings.warn(
            f"Left out, as {reason}: {', '.join(map(repr, found))}. Pass columns= to choose "
            "for yourself.",
            ls.DataWarning,
            stacklevel=1,
        )
        rows.columns = [label for label in rows.columns if label not in found]


def _open_outputs(stack: ExitStack, inputs: Sequence[Any], *paths: str | None) -> list[Any]:
    taken = list(inputs)
    files: list[IO[bytes] | None] = []
    for path in paths:
        for other in taken if path else []:
            both_exist = os.path.exists(path or "") and os.path.exists(other)
            same = both_exist and os.path.samefile(path or "", other)
            if same or os.path.realpath(path or "") == os.path.realpath(other):
                raise ValueError(f"Writing {path} would overwrite {other}. Name another file.")
        taken += [path] if path else []
        files.append(stack.enter_context(replacing(path)) if path else None)
    return files


def _print(summary: Any) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print(summary.text(2000, 40).encode(encoding, "backslashreplace").decode(encoding))
