"""Models as ONNX graphs. All arithmetic is in float64, and means are subtracted first.

Only operators that mean the same in every operator set from 13 on are used, so the same nodes serve
inside a graph of skl2onnx's.
"""

import json
from collections.abc import Callable
from importlib.metadata import version
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy.special import gammaln
from sklearn.pipeline import Pipeline

from loadstone._common import messages
from loadstone._common.checks import Floats
from loadstone._estimator import outputs
from loadstone._estimator.base import Estimator, value_of
from loadstone._models.imputation import MixtureParameters
from loadstone._native import core

_OPSET, _IR_VERSION = 17, 8
FLOAT, INTEGER, DOUBLE = 1, 7, 11  # ONNX's numbers for them


class Output(NamedTuple):
    """What a method gives. Its node has shape (n, width), or (n, 1) for a result of shape (n,)."""

    node: str
    width: int | None = None  # None for shape (n,)
    is_label: bool = False
    withheld: str = ""  # why the model has no such result, in place of a node


class Graph:
    """A call adds a node and gives the name of its result. Any input but a name is a constant."""

    def __init__(self, new_name: Callable[[], str]) -> None:
        self.new_name = new_name
        self.nodes: list[tuple[str, list[str], str, dict[str, Any]]] = []
        self.constants: dict[str, Any] = {}

    def __call__(self, operator: str, *inputs: Any, output: str = "", **attributes: Any) -> str:
        names = [value if isinstance(value, str) else self.new_name() for value in inputs]
        for name, value in zip(names, inputs, strict=True):
            if not isinstance(value, str):
                self.constants[name] = np.asarray(value)
        self.nodes.append((operator, names, output or self.new_name(), attributes))
        return self.nodes[-1][2]

    def row_sums(self, values: str, width: int) -> str:
        return self("MatMul", values, np.ones((width, 1)))

    def affine(self, rows: str, mean: Floats, weights: Floats) -> Output:
        return Output(self("MatMul", self("Sub", rows, mean), weights), weights.shape[1])


def mixture_outputs(graph: Graph, rows: str, model: MixtureParameters) -> dict[str, Output]:
    """By the sums that `factor/posterior.hpp` derives."""
    logs, factors = [], []
    for weight, mean, components, noise, degrees in zip(*model, strict=True):
        varying, q = noise > 0, len(components)
        precisions = np.divide(1, noise, out=np.zeros_like(noise), where=varying)
        covariance = core.FactorScorer((mean, components, noise)).factor_covariance()
        root = np.linalg.cholesky(covariance)
        centred = graph("Sub", rows, mean)
        scaled = graph("Mul", centred, np.sqrt(precisions))
        distance = graph.row_sums(graph("Mul", scaled, scaled), len(mean))
        if q:
            whitened = graph("MatMul", centred, (components * precisions).T @ root)
            distance = graph("Sub", distance, graph.row_sums(graph("Mul", whitened, whitened), q))
            factors.append(graph("MatMul", whitened, root.T))
        p = np.count_nonzero(varying)
        constant = np.log(np.diag(root)).sum() - np.log(2 * np.pi * noise[varying]).sum() / 2
        constant += np.log(weight) if weight else -np.inf
        # onnxruntime would fold a factor into the product before it, in float32. A sum is safe.
        distance = graph("Max", distance, 0.0)
        if np.isinf(degrees):
            falloff = graph("Mul", distance, 0.5)
        else:
            constant += gammaln((degrees + p) / 2) - gammaln(degrees / 2)
            constant -= p / 2 * np.log(degrees / 2)
            ratio = graph("Add", graph("Div", distance, degrees), 1.0)
            falloff = graph("Mul", graph("Log", ratio), (degrees + p) / 2)
        logs.append(graph("Sub", constant, falloff))

    joint = graph("Concat", *logs, axis=1)
    best = graph("ArgMax", joint, axis=1, keepdims=1)
    top = graph("GatherElements", joint, best, axis=1)
    shares = graph("Exp", graph("Sub", joint, top))
    total = graph.row_sums(shares, len(logs))
    shares = graph("Div", shares, total)
    weighted = [
        graph("Mul", means, graph("Gather", shares, [k], axis=1)) for k, means in enumerate(factors)
    ]
    found = {"transform": Output(graph("Concat", *weighted, axis=1), len(logs) * q)} if q else {}
    return found | {
        "score_samples": Output(graph("Add", top, graph("Log", total))),
        "predict_proba": Output(shares, len(logs)),
        "predict": Output(graph("Cast", best, to=DOUBLE), is_label=True),
    }


def to_onnx(model: Any, dtype: DTypeLike = np.float64) -> Any:
    """A fitted model, or a Pipeline that ends in one, as an `onnx.ModelProto`.

    Its input "X" has shape (n, p) and this dtype. Its outputs are named for the methods that they
    equal: "transform", "score_samples", "predict" and "predict_proba", as far as the model has
    them. A row with NaN or infinity gets NaN in each, and the label -1. It needs the "onnx" extra.
    """
    from onnx import helper, numpy_helper

    if np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64; got {dtype!r}.")
    kind = FLOAT if np.dtype(dtype) == np.float32 else DOUBLE
    last = model[-1] if isinstance(model, Pipeline) else model
    if not isinstance(last, Estimator):
        raise TypeError(f"to_onnx cannot export a {type(last).__name__}.")
    value_of(last)  # which refuses one that is not fitted
    earlier = (
        [] if last is model else [step for step in model.steps[:-1] if hasattr(step[1], "fit")]
    )
    if earlier:
        import skl2onnx

        example = np.zeros((1, earlier[0][1].n_features_in_), dtype)
        result = skl2onnx.to_onnx(Pipeline(earlier), example, target_opset=_OPSET)
        rows = result.graph.output[-1].name
        del result.graph.output[:]
    else:
        shape = ["n", last.n_features_in_]
        inputs = [helper.make_tensor_value_info(rows := "X", kind, shape)]
        result = helper.make_model(helper.make_graph([], "", inputs, []), ir_version=_IR_VERSION)

    numbers = count()
    graph = Graph(lambda: f"loadstone_{next(numbers)}")
    if earlier and not any("Imputer" in repr(step) for _, step in earlier):
        # Some steps would turn NaN into a number.
        poison = _poison(graph, graph("Cast", "X", to=DOUBLE), example.shape[1])
        rows = graph("Add", graph("Cast", rows, to=DOUBLE), poison)
    for name, found in guarded_outputs(graph, rows, last).items():
        if found.withheld:
            messages.warn(
                f"The graph has no {name}. {found.withheld}", messages.IdentificationWarning
            )
            continue
        element = INTEGER if found.is_label else kind
        graph("Cast", found.node, output=name, to=element)
        shape = ["n"] if found.width is None else ["n", None]
        result.graph.output.append(helper.make_tensor_value_info(name, element, shape))
    for operator, inputs_, output, attributes in graph.nodes:
        result.graph.node.append(helper.make_node(operator, inputs_, [output], **attributes))
    for name, value in graph.constants.items():
        result.graph.initializer.append(numpy_helper.from_array(value, name))
    others = [opset for opset in result.opset_import if opset.domain]
    del result.opset_import[:]
    result.opset_import.extend([helper.make_opsetid("", _OPSET), *others])
    result.graph.name = type(last).__name__
    result.producer_name, result.producer_version = "loadstone", version("loadstone")
    if hasattr(model, "feature_names_in_"):
        helper.set_model_props(result, {"features": json.dumps(list(model.feature_names_in_))})
    return result


def _poison(graph: Graph, rows: str, width: int) -> str:
    """Zero, or NaN for a row that is not finite."""
    return graph.row_sums(graph("Sub", rows, rows), width)


def guarded_outputs(graph: Graph, rows: str, model: Any) -> dict[str, Output]:
    """For each method, a result of its shape. A row that is not finite gets NaN, or label -1."""
    rows = graph("Cast", rows, to=DOUBLE)
    poison = _poison(graph, rows, model.n_features_in_)

    def guarded(found: Output) -> Output:
        if found.withheld:
            return found
        if found.is_label:
            node = graph("Where", graph("IsNaN", poison), -1.0, found.node)
        else:
            node = graph("Add", found.node, poison)
        return found._replace(node=graph("Reshape", node, [-1]) if found.width is None else node)

    every = outputs.onnx_outputs(value_of(model), model, graph, rows)
    return {name: guarded(found) for name, found in every.items()}
