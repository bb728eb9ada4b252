"""Models as ONNX graphs. All arithmetic is in float64, and means are subtracted first.

Only operators that mean the same in every operator set from 13 on are used, so the same nodes serve
inside a graph of skl2onnx's.
"""

import json
from collections.abc import Callable
from importlib.metadata import version
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy.special import gammaln
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from loadstone._common import messages
from loadstone._common.checks import Floats
from loadstone._models.imputation import MixtureParameters
from loadstone._native import core

_OPSET, _IR_VERSION = 17, 8
FLOAT, INTEGER, DOUBLE = 1, 7, 11  # ONNX's numbers for them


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

    def affine(self, rows: str, mean: Floats, weights: Floats) -> str:
        return self("MatMul", self("Sub", rows, mean), weights)


def mixture_outputs(graph: Graph, rows: str, model: MixtureParameters) -> dict[str, str]:
    """By the sums that `factor/posterior.hpp` derives."""
    logs, factors = [], []
    for weight, mean, components, noise, degrees in zip(*model, strict=True):
        varying, q = noise > 0, len(components)
        precisions = np.divide(1, noise, out=np.zeros_like(noise), where=varying)
        covariance = core.factor_covariance((mean, components, noise))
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
        graph("Mul", own, graph("Gather", shares, [k], axis=1)) for k, own in enumerate(factors)
    ]
    return {
        **({"transform": graph("Concat", *weighted, axis=1)} if weighted else {}),
        "score_samples": graph("Add", top, graph("Log", total)),
        "predict_proba": shares,
        "predict": graph("Cast", best, to=DOUBLE),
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
    if not hasattr(last, "_onnx_outputs"):
        raise TypeError(f"to_onnx cannot export a {type(last).__name__}.")
    check_is_fitted(last)
    earlier = [] if last is model else [own for own in model.steps[:-1] if hasattr(own[1], "fit")]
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

    if reason := getattr(last, "_why_no_density", str)():
        messages.warn(f"The graph has no score_samples. {reason}", messages.IdentificationWarning)
    numbers = count()
    graph = Graph(lambda: f"loadstone_{next(numbers)}")
    if earlier and not any("Imputer" in repr(step) for _, step in earlier):
        # Some steps would turn NaN into a number.
        poison = _poison(graph, graph("Cast", "X", to=DOUBLE), example.shape[1])
        rows = graph("Add", graph("Cast", rows, to=DOUBLE), poison)
    for name, values in guarded_outputs(graph, rows, last).items():
        own = INTEGER if name == "predict" and is_mixture(last) else kind
        graph("Cast", values, output=name, to=own)
        shape = ["n"] if is_flat(last, name) else ["n", None]
        result.graph.output.append(helper.make_tensor_value_info(name, own, shape))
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


def is_mixture(model: Any) -> bool:
    return hasattr(model, "predict_proba")


def is_flat(model: Any, method: str) -> bool:
    """Whether the method gives an array of shape (n,)."""
    return method == "score_samples" or (method == "predict" and getattr(model, "_is_flat", True))


def _poison(graph: Graph, rows: str, width: int) -> str:
    """Zero, or NaN for a row that is not finite."""
    return graph.row_sums(graph("Sub", rows, rows), width)


def guarded_outputs(graph: Graph, rows: str, model: Any) -> dict[str, str]:
    """For each method, a result of its shape. A row that is not finite gets NaN, or label -1."""
    rows = graph("Cast", rows, to=DOUBLE)
    poison, outputs = _poison(graph, rows, model.n_features_in_), {}
    for name, values in model._onnx_outputs(graph, rows).items():
        if name == "predict" and is_mixture(model):
            guarded = graph("Where", graph("IsNaN", poison), -1.0, values)
        else:
            guarded = graph("Add", values, poison)
        outputs[name] = graph("Reshape", guarded, [-1]) if is_flat(model, name) else guarded
    return outputs
