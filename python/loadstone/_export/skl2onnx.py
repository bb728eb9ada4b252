"""The hooks by which skl2onnx converts these estimators, alone or as steps of a Pipeline.

As in the Pipeline itself, a step that feeds another gives its `transform`. A final step gives its
`predict` and `predict_proba`, if it has them.
"""

import inspect
from itertools import pairwise
from typing import Any

from sklearn.pipeline import FeatureUnion, Pipeline

from loadstone._export import onnx as _onnx
from loadstone._export.onnx import DOUBLE, INTEGER, Graph, guarded_outputs, is_flat, is_mixture


def declare_step(model: Any, scope: Any, inputs: list[Any]) -> list[Any] | None:
    """The step's output variables, under skl2onnx's usual names. Each records its method."""
    from skl2onnx.common.data_types import Int64TensorType, guess_tensor_type

    if not hasattr(model, "_onnx_outputs"):
        return None  # `shape_step` refuses it; skl2onnx would swallow a TypeError here
    model._require_fit()
    if not hasattr(model, "predict") or _feeds_another_step():
        names = {"transform": "variable"}
    elif is_mixture(model):
        names = {"predict": "label", "predict_proba": "probabilities"}
    else:
        names = {"predict": "variable"}
    variables = []
    for method, name in names.items():
        kind = Int64TensorType() if name == "label" else guess_tensor_type(inputs[0].type)
        variables.append(scope.declare_local_variable(name, kind))
        variables[-1].method = method
    return variables


def _feeds_another_step() -> bool:
    """Whether the step that is being converted is used as a transformer.

    skl2onnx does not tell a step where it stands. But it descends through nested estimators by
    calls that each name theirs `model`, so the call stack holds the path from the step to the root.
    """
    from sklearn.compose import ColumnTransformer

    path, frame = [], inspect.currentframe()
    while frame := frame and frame.f_back:
        module = frame.f_globals.get("__name__", "")
        if module.startswith(("skl2onnx.", _onnx.__name__)) and "model" in frame.f_locals:
            path.append(frame.f_locals["model"])
    return any(
        isinstance(outer, FeatureUnion | ColumnTransformer)
        or (isinstance(outer, Pipeline) and inner is not outer and inner is not outer[-1])
        for inner, outer in pairwise(path)
    )


def shape_step(operator: Any) -> None:
    model, rows = operator.raw_operator, operator.inputs[0].get_first_dimension()
    if not hasattr(model, "_onnx_outputs"):
        raise TypeError(f"A {type(model).__name__} cannot be exported to ONNX.")
    for output in operator.outputs:
        if is_flat(model, output.method):
            output.type.shape = [rows]
        elif output.method == "transform":
            output.type.shape = [rows, len(model.get_feature_names_out())]
        else:
            output.type.shape = [rows, len(model.weights_ if is_mixture(model) else model.coef_)]


def convert_step(scope: Any, operator: Any, container: Any) -> None:
    model = operator.raw_operator
    if container.target_opset < 13:
        raise ValueError(f"target_opset must be 13 or more; got {container.target_opset}.")
    names = [own.raw_name for own in operator.inputs]
    fitted = list(getattr(model, "feature_names_in_", []))
    if len(names) > 1 and fitted and names != fitted:
        raise ValueError(f"The model was fitted to the columns {fitted}; got {names}.")
    graph = Graph(lambda: scope.get_unique_variable_name("loadstone"))
    columns = [graph("Cast", own.full_name, to=DOUBLE) for own in operator.inputs]
    results = guarded_outputs(graph, graph("Concat", *columns, axis=1), model)
    for output in operator.outputs:
        kind = output.type.to_onnx_type().tensor_type.elem_type
        graph("Cast", results[output.method], output=output.full_name, to=kind)
    needed = {output.full_name for output in operator.outputs}
    for _, inputs, output, _ in reversed(graph.nodes):
        needed.update(inputs if output in needed else [])
    for name, value in graph.constants.items():
        if name in needed:
            own = DOUBLE if value.dtype == float else INTEGER
            container.add_initializer(name, own, value.shape, value.ravel())
    for op_type, inputs, output, attributes in graph.nodes:
        if output in needed:
            container.add_node(op_type, inputs, output, op_version=13, name=output, **attributes)
