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

from loadstone._arguments import Floats
from loadstone._imputation import MixtureParameters
from loadstone._native import core

_OPSET, _IR_VERSION = 17, 8
_FLOAT, _INTEGER, _DOUBLE = 1, 7, 11  # ONNX's numbers for them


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
        "predict": graph("Cast", best, to=_DOUBLE),
    }


def to_onnx(model: Any, dtype: DTypeLike = np.float64) -> Any:
    """A fitted model, or a Pipeline that ends in one, as an `onnx.ModelProto`.

    Its input "X" has shape (n, p) and this dtype. Its outputs are named for the methods that they
    equal: "transform", "score_samples" and, for a mixture, "predict_proba" and "predict". A row
    with NaN or infinity gets NaN in each, and the label -1. It needs the "onnx" extra.
    """
    from onnx import helper, numpy_helper

    if np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64; got {dtype!r}.")
    kind = _FLOAT if np.dtype(dtype) == np.float32 else _DOUBLE
    last = model[-1] if isinstance(model, Pipeline) else model
    if not hasattr(last, "_onnx_outputs"):
        raise TypeError(f"to_onnx cannot export a {type(last).__name__}.")
    check_is_fitted(last)
    earlier = [] if last is model else [own for own in model.steps[:-1] if hasattr(own[1], "fit")]
    if earlier:
        import skl2onnx

        example = np.zeros((1, earlier[0][1].n_features_in_), dtype)
        result = skl2onnx.to_onnx(Pipeline(earlier), example, target_opset=_OPSET)
        rows = result.graph.output.pop().name
    else:
        shape = ["n", last.n_features_in_]
        inputs = [helper.make_tensor_value_info(rows := "X", kind, shape)]
        result = helper.make_model(helper.make_graph([], "", inputs, []), ir_version=_IR_VERSION)

    numbers = count()
    graph = Graph(lambda: f"loadstone_{next(numbers)}")
    if earlier and not any("Imputer" in repr(step) for _, step in earlier):
        # Some steps would turn NaN into a number.
        poison = _poison(graph, graph("Cast", "X", to=_DOUBLE), example.shape[1])
        rows = graph("Add", graph("Cast", rows, to=_DOUBLE), poison)
    for name, values in _guarded_outputs(graph, rows, last).items():
        own = _INTEGER if name == "predict" and _is_mixture(last) else kind
        flat = name == "score_samples" or (name == "predict" and getattr(last, "_is_flat", True))
        graph("Cast", graph("Reshape", values, [-1]) if flat else values, output=name, to=own)
        result.graph.output.append(
            helper.make_tensor_value_info(name, own, ["n"] if flat else ["n", None])
        )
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


def _is_mixture(model: Any) -> bool:
    return hasattr(model, "predict_proba")


def _poison(graph: Graph, rows: str, width: int) -> str:
    """Zero, or NaN for a row that is not finite."""
    return graph.row_sums(graph("Sub", rows, rows), width)


def _guarded_outputs(graph: Graph, rows: str, model: Any) -> dict[str, str]:
    rows = graph("Cast", rows, to=_DOUBLE)
    poison = _poison(graph, rows, model.n_features_in_)
    return {
        name: graph("Where", graph("IsNaN", poison), -1.0, values)
        if name == "predict" and _is_mixture(model)
        else graph("Add", values, poison)
        for name, values in model._onnx_outputs(graph, rows).items()
    }


def convert_step(scope: Any, operator: Any, container: Any) -> None:
    """skl2onnx's converter, for `transform`."""
    model = operator.raw_operator
    if not hasattr(model, "_onnx_outputs"):
        raise TypeError(f"A {type(model).__name__} cannot be exported to ONNX.")
    if container.target_opset < 13:
        raise ValueError(f"target_opset must be 13 or more; got {container.target_opset}.")
    graph = Graph(lambda: scope.get_unique_variable_name("loadstone"))
    names, fitted = (
        [own.raw_name for own in operator.inputs],
        getattr(model, "feature_names_in_", []),
    )
    if len(names) > 1 and len(fitted) and names != list(fitted):
        raise ValueError(f"The model was fitted to the columns {list(fitted)}; got {names}.")
    columns = [graph("Cast", own.full_name, to=_DOUBLE) for own in operator.inputs]
    outputs = _guarded_outputs(graph, graph("Concat", *columns, axis=1), model)
    kind = operator.outputs[0].type.to_onnx_type().tensor_type.elem_type
    graph("Cast", outputs["transform"], output=operator.outputs[0].full_name, to=kind)
    needed = {operator.outputs[0].full_name}
    for _, inputs, output, _ in reversed(graph.nodes):
        needed.update(inputs if output in needed else [])
    for name, value in graph.constants.items():
        if name in needed:
            own = _DOUBLE if value.dtype == float else _INTEGER
            container.add_initializer(name, own, value.shape, value.ravel())
    for op_type, inputs, output, attributes in graph.nodes:
        if output in needed:
            container.add_node(op_type, inputs, output, op_version=13, name=output, **attributes)


def shape_step(operator: Any) -> None:
    rows = operator.inputs[0].get_first_dimension()
    operator.outputs[0].type.shape = [rows, len(operator.raw_operator.get_feature_names_out())]
