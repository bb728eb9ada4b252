"""The ways out of a model. Each dispatches on its value.

A family's `export.py` registers its values here, so no model imports the code for tables, plots or
ONNX. `model` is the fitted estimator that holds the value.
"""

from functools import singledispatch
from typing import Any, NoReturn


def _refuse(model: Any, what: str) -> NoReturn:
    raise TypeError(f"This call does not take this {type(model).__name__}, which has no {what}.")


@singledispatch
def described_model(value: Any, model: Any) -> Any:
    """The model that reports and the command line go by: this one, or one that it wraps."""
    return model


@singledispatch
def summarise(value: Any, model: Any, **details: Any) -> Any:
    """A `Summary`."""
    _refuse(model, "summary")


@singledispatch
def onnx_outputs(value: Any, model: Any, graph: Any, rows: str) -> dict[str, Any]:
    """Adds nodes to the `Graph`, and gives an `Output` for each method that they compute."""
    raise TypeError(f"{type(model).__name__} cannot be exported to ONNX.")


@singledispatch
def report_plots(value: Any, model: Any) -> list[str]:
    """The functions of `plot` that a report shows."""
    return []


@singledispatch
def labelled_loadings(value: Any, model: Any) -> tuple[Any, list[str]]:
    """The (p, q) loadings, and a label for each row of them."""
    _refuse(model, "loadings")


@singledispatch
def component_table(value: Any, model: Any) -> tuple[str, dict[str, Any]]:
    """The model's name, and some numbers for each component. The first is its size."""
    _refuse(model, "components of different sizes")


@singledispatch
def cluster_profiles(value: Any, model: Any) -> tuple[Any, Any, Any]:
    """The clusters' shares (K,), and their means and variances (K, p)."""
    _refuse(model, "clusters")


@singledispatch
def penalty_path(value: Any, model: Any) -> Any:
    _refuse(model, "path of penalties")


@singledispatch
def factor_correlation(value: Any, model: Any) -> Any:
    _refuse(model, "factors that can correlate")
