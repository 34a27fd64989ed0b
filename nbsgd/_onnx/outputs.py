"""End a graph in an estimator, with one output for each of its methods."""

from itertools import count
from typing import Any

from onnx import ModelProto, TensorProto, helper

from nbsgd._onnx.graph import Graph
from nbsgd._onnx.models import WRITERS, labels_of
from nbsgd._onnx.pipeline import OPSET


def append_estimator(converted: ModelProto, estimator: Any) -> None:
    """Feed the model's output to the estimator, whose outputs take its place."""
    whole, numbers = converted.graph, count()
    graph = Graph(lambda kind: f"nbsgd/{kind}_{next(numbers)}")
    types = {each.type.tensor_type.elem_type for each in whole.output}
    real = TensorProto.FLOAT if types == {TensorProto.FLOAT} else TensorProto.DOUBLE
    rows = graph.op(
        "Concat", *(graph.double(each.name) for each in whole.output), axis=1
    )
    taken = {each.name for each in whole.input}
    taken |= {name for node in whole.node for name in node.output}
    del whole.output[:]
    for name, (tensor, kind, shape) in _outputs(graph, rows, estimator, real).items():
        while name in taken:  # by one of the user's columns
            name += "_"
        graph.cast_into(name, tensor, kind)
        whole.output.append(helper.make_tensor_value_info(name, kind, [None, *shape]))
    whole.node.extend(graph.nodes)
    whole.name, converted.producer_name = type(estimator).__name__, "nbsgd"
    others = [each for each in converted.opset_import if each.domain]
    del converted.opset_import[:]
    converted.opset_import.extend([helper.make_opsetid("", OPSET), *others])


def _outputs(
    graph: Graph, rows: str, estimator: Any, real: int
) -> dict[str, tuple[str, int, list[int]]]:
    """Return each output's tensor, its element type, and the shape of one row."""
    results = WRITERS[type(estimator)](graph, rows, estimator)
    scores = results.scores, real, [results.n_scores]
    if results.n_scores == 1:
        scores = graph.op("Squeeze", results.scores, [1]), real, []
    if results.codes is None:
        return {"prediction": scores}
    labels = labels_of(estimator)
    kind = helper.np_dtype_to_tensor_dtype(labels.dtype)
    outputs: dict[str, Any] = {
        "label": (graph.op("Gather", labels, results.codes), kind, [])
    }
    if results.probabilities:
        outputs["probabilities"] = results.probabilities, real, [len(labels)]
    return outputs | {"scores": scores}
