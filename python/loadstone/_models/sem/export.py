"""The tables, plots and columns of scores of a structural equation model."""

from typing import Any

from loadstone._common.messages import printable
from loadstone._estimator import outputs
from loadstone._export.summary import Summary, index_table
from loadstone._models.sem.value import Structure

_SECTIONS = {
    "=~": "loadings",
    "~": "regressions",
    "~~": "covariances",
    "~1": "intercepts",
    "variance": "variances",
    ":=": "defined",
}


@outputs.summarise.register
def _summarise(value: Structure, model: Any) -> Summary:
    frame, indices, notes = value.parameters, value.inference.fit_indices, list(value.notes)
    tables = {"fit_indices": index_table(indices, notes)}
    labels = frame.lhs + " " + frame.op + " " + frame.rhs
    shown = ["group"] * (len(value.groups) > 1) + ["label"] * bool(frame.label.str.len().any())
    kinds = frame.op.mask((frame.op == "~~") & (frame.lhs == frame.rhs), "variance").to_numpy()
    frame = frame.set_axis(labels.map(printable).str.strip())
    for kind, name in _SECTIONS.items():
        if kind in kinds:
            tables[name] = frame.loc[kinds == kind, [*shown, "est", "se", "z", "pvalue", "std_all"]]
    how = f"{value.inference.estimator}{', full information' * value.has_holes}"
    size = f"{indices['ntotal']:,.10g} rows, {indices['npar']} parameters"
    title = f"Structural equation model ({how}): {size}"
    if len(value.groups) > 1:
        title += "\nGroups: " + ", ".join(f"{g} {name!r}" for g, name in enumerate(value.groups, 1))
    return Summary(title, tables, notes)


@outputs.report_plots.register
def _report_plots(value: Structure, model: Any) -> list[str]:
    return ["path_diagram"]
