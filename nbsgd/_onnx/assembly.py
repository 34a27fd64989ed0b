"""A whole ONNX model: inputs, steps, estimator, and an output for each method."""

from itertools import count
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, ValueInfoProto, helper

from nbsgd._onnx.encoding import Input, Rows
from nbsgd._onnx.estimators import labels_of, model_of, write_estimator
from nbsgd._onnx.graph import Graph
from nbsgd._onnx.intervals import write_intervals
from nbsgd._onnx.pipeline import OPSETS, element_type, write_steps

STEPS_OUTPUT = "nbsgd/rows"
_NOT_NUMBERS = {TensorProto.STRING, TensorProto.BOOL}


def assemble(
    steps: list[Any],
    estimator: Any,
    inputs: list[ValueInfoProto],
    finite: dict[str, np.ndarray],
    coverage: float | None,
    columns: list[Input] | None = None,
) -> ModelProto:
    """Return the model that takes the inputs through steps and estimator.

    If the inputs are the `columns` of a table, they go straight to the estimator. With
    a `coverage`, the estimator has intervals.
    """
    numbers = count()
    graph = Graph(lambda kind: f"nbsgd/{kind}_{next(numbers)}")
    outputs = []
    # Integer inputs rule out float32, which cannot represent large ones exactly.
    is_float32 = set(map(element_type, inputs)) - _NOT_NUMBERS == {TensorProto.FLOAT}
    real = TensorProto.FLOAT if is_float32 else TensorProto.DOUBLE
    rows: Rows = columns or STEPS_OUTPUT
    if not columns:
        transformed = write_steps(graph, steps, inputs, real, finite)
        graph.cast_into(STEPS_OUTPUT, transformed, TensorProto.DOUBLE)
    found = _outputs(graph, rows, estimator, real, coverage)
    for name, (tensor, kind, shape) in found.items():
        while any(name == column.name for column in inputs):
            name += "_"
        graph.cast_into(name, tensor, kind)
        outputs.append(helper.make_tensor_value_info(name, kind, [None, *shape]))
    domains = sorted({node.domain for node in graph.nodes})
    opsets = [helper.make_opsetid(name, OPSETS.get(name, 1)) for name in domains]
    return helper.make_model(
        helper.make_graph(graph.nodes, type(estimator).__name__, inputs, outputs),
        opset_imports=opsets,
        ir_version=helper.find_min_ir_version_for(opsets[:1]),
        producer_name="nbsgd",
    )


def _outputs(
    graph: Graph, rows: Rows, estimator: Any, real: int, coverage: float | None
) -> dict[str, tuple[str, int, list[int]]]:
    """Return each output's tensor, its element type, and the shape of one row."""
    results = write_estimator(graph, rows, estimator)
    scores = results.scores, real, [results.n_scores]
    if results.n_scores == 1:
        scores = graph.op("Squeeze", results.scores, [1]), real, []
    if coverage is not None:
        state = model_of(estimator)
        interval = write_intervals(state, graph, rows, results.scores, coverage)
        return {"prediction": scores, "interval": (interval, real, [2])}
    if results.codes is None:
        return {"prediction": scores}
    labels = labels_of(estimator)
    kind = helper.np_dtype_to_tensor_dtype(labels.dtype)
    outputs: dict[str, Any] = {
        "label": (results.codes, TensorProto.INT64, [len(labels)])
        if estimator._schema.is_multilabel
        else (graph.op("Gather", labels, results.codes), kind, [])
    }
    if results.probabilities:
        outputs["probabilities"] = results.probabilities, real, [len(labels)]
    return outputs | {"scores": scores}
