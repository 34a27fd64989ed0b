"""The converters that skl2onnx calls. Their outputs follow its conventions.

So its ensembles and calibrators can hold these estimators, as they hold an SVC.
"""

from typing import Any

import numpy as np
from onnx import helper
from skl2onnx import update_registered_converter
from skl2onnx.common import data_types
from sklearn.base import ClassifierMixin, is_classifier
from sklearn.utils.validation import check_is_fitted

from nbsgd._onnx.estimators import CONVERTIBLE, labels_of, write_estimator
from nbsgd._onnx.graph import OLDEST_OPSET, Graph

_CLASSIFIER_OPTIONS = {
    "zipmap": [True, False, "columns"],
    "output_class_labels": [False, True],
    "raw_scores": [True, False],
    "nocl": [True, False],
}


def register() -> None:
    """Make every convertible estimator known to skl2onnx."""
    for kind in CONVERTIBLE:
        options = _CLASSIFIER_OPTIONS if issubclass(kind, ClassifierMixin) else None
        update_registered_converter(
            kind, f"Nbsgd{kind.__name__}", _set_shapes, _convert, options=options
        )


def add_nodes(container: Any, graph: Graph) -> None:
    """Hand a graph's nodes to skl2onnx."""
    opset = container.target_opset
    for node in graph.nodes:
        attributes = {
            each.name: helper.get_attribute_value(each) for each in node.attribute
        }
        inputs, outputs = list(node.input), list(node.output)
        container.add_node(
            node.op_type,
            inputs,
            outputs,
            op_version=opset,
            name=node.name or outputs[0],
            **attributes,
        )


def _set_shapes(operator: Any) -> None:
    model, outputs = operator.raw_operator, operator.outputs
    check_is_fitted(model)
    for output in outputs:
        output.type.shape = [None, 1]
    if is_classifier(model):
        if labels_of(model).dtype == object:
            outputs[0].set_type(data_types.StringTensorType())
        is_by_pair = getattr(model, "decision_function_shape", "") == "ovo"
        outputs[0].type.shape = [None]
        outputs[1].type.shape = [None, None if is_by_pair else len(model.classes_)]


def _convert(scope: Any, operator: Any, container: Any) -> None:
    if (opset := container.target_opset) < OLDEST_OPSET:
        raise ValueError(f"target_opset must be at least {OLDEST_OPSET}, got {opset}.")
    graph, model = Graph(scope.get_unique_variable_name), operator.raw_operator
    rows = graph.join_columns([each.full_name for each in operator.inputs])
    tensors = _outputs(graph, rows, model, container.get_options(model))
    for tensor, output in zip(tensors, operator.outputs, strict=True):
        kind = data_types.guess_proto_type(output.type)
        graph.cast_into(output.full_name, tensor, kind)
    add_nodes(container, graph)


def _outputs(graph: Graph, rows: str, model: Any, options: Any) -> list[str]:
    results = write_estimator(graph, rows, model)
    if results.codes is None:
        return [results.scores]
    labels = graph.op("Gather", labels_of(model), results.codes)
    if not is_classifier(model):
        return [graph.op("Unsqueeze", labels, [1]), results.scores]
    if results.probabilities and not options.get("raw_scores"):
        return [labels, results.probabilities]
    signs = np.array([-1.0, 1.0] if results.n_scores == 1 else [1.0])
    return [labels, graph.op("Mul", results.scores, signs)]
