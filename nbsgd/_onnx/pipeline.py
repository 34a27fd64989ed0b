"""The inputs of a graph, and the steps before the estimator, which skl2onnx writes."""

from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, ValueInfoProto, checker, compose, helper
from onnx.shape_inference import InferenceError
from scipy import sparse
from skl2onnx import convert_sklearn
from skl2onnx.common import data_types
from skl2onnx.operator_converters.imputer_op import convert_sklearn_imputer
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import Normalizer

from nbsgd._onnx.graph import Graph
from nbsgd._onnx.registry import add_nodes

OPSETS = {"": 18, "ai.onnx.ml": 3}  # of 2023: runtimes have caught up with them

_STEP_TYPES: dict[int, Any] = {
    TensorProto.STRING: data_types.StringTensorType,
    TensorProto.FLOAT: data_types.FloatTensorType,
    TensorProto.DOUBLE: data_types.DoubleTensorType,
}


def flat_steps(model: Any) -> list[Any]:
    """List the estimators that rows pass through, out of pipelines and searches."""
    if isinstance(model, Pipeline):
        return [part for _, step in model.steps for part in flat_steps(step)]
    if isinstance(model, GridSearchCV | RandomizedSearchCV):
        return flat_steps(model.best_estimator_)
    return [] if model is None or isinstance(model, str) else [model]


def takes_named_columns(steps: list[Any]) -> bool:
    first = steps[0] if steps else None
    return isinstance(first, ColumnTransformer) and hasattr(first, "feature_names_in_")


def describe_inputs(steps: list[Any], sample: Any) -> list[ValueInfoProto]:
    """One matrix, or named columns for a ColumnTransformer, in the sample's types."""
    if takes_named_columns(steps):
        names = steps[0].feature_names_in_
        return [describe(name, np.asarray(sample[name])[:, None]) for name in names]
    return [describe("X", sample if sparse.issparse(sample) else np.asarray(sample))]


def write_steps(
    graph: Graph,
    steps: list[Any],
    inputs: list[ValueInfoProto],
    real: int,
    finite: dict[str, np.ndarray],
) -> str:
    """Take the inputs through the steps, and return the estimator's float64 rows.

    A step may turn NaN into a number, so the `finite` columns are checked before it.
    """
    if not steps:
        return graph.double(inputs[0].name)
    # Given numbers of several types, skl2onnx's converters disagree on them.
    types = [
        kind if (kind := element_type(each)) == TensorProto.STRING else real
        for each in inputs
    ]
    converted = compose.add_prefix(_convert_steps(steps, inputs, types), "steps/").graph
    for outer, inner, kind in zip(inputs, converted.input, types, strict=True):
        values = outer.name
        if len(columns := finite.get(values, ())):
            checked = graph.double(graph.op("Gather", values, columns, axis=1))
            values = graph.require_finite(values, checked)
        graph.cast_into(inner.name, values, kind)
    graph.nodes += [
        helper.make_node("Constant", [], [each.name], value=each)
        for each in converted.initializer
    ]
    graph.nodes += converted.node
    return graph.double(converted.output[0].name)


def element_type(tensor: ValueInfoProto) -> int:
    return tensor.type.tensor_type.elem_type


def describe(name: str, values: Any) -> ValueInfoProto:
    if values.dtype.kind in "biuf":
        kind = helper.np_dtype_to_tensor_dtype(values.dtype)
    elif any(isinstance(value, str) for value in values.flat):
        kind = TensorProto.STRING
    else:
        kind = TensorProto.DOUBLE
    return helper.make_tensor_value_info(name, kind, [None, *values.shape[1:]])


def _convert_steps(
    steps: list[Any], inputs: list[ValueInfoProto], types: list[int]
) -> ModelProto:
    declared = []
    for each, kind in zip(inputs, types, strict=True):
        shape = [size.dim_value or None for size in each.type.tensor_type.shape.dim]
        declared.append((each.name, _STEP_TYPES[kind](shape)))
    try:
        converted = convert_sklearn(
            make_pipeline(*steps),
            "steps",
            declared,
            target_opset=OPSETS,
            custom_conversion_functions={
                SimpleImputer: _convert_imputer,
                Normalizer: _convert_normalizer,
            },
        )
        checker.check_model(converted, full_check=True)
    except (RuntimeError, ValueError, InferenceError, checker.ValidationError) as error:
        remedy = " Some need a float32 X_sample." if TensorProto.DOUBLE in types else ""
        raise ValueError(
            f"skl2onnx cannot convert a step before the estimator.{remedy} {error}"
        ) from error
    return converted


def _convert_imputer(scope: Any, operator: Any, container: Any) -> None:
    """Fill in numbers without ONNX's Imputer, which holds and takes only float32."""
    imputer, [output] = operator.raw_operator, operator.outputs
    if isinstance(output.type, data_types.StringTensorType):
        return convert_sklearn_imputer(scope, operator, container)
    fills = imputer.statistics_.astype(np.float64)
    if imputer.add_indicator or np.isnan(fills).any():
        raise ValueError("A SimpleImputer must neither add nor drop columns.")
    graph = Graph(scope.get_unique_variable_name)
    rows = graph.join_columns([each.full_name for each in operator.inputs])
    is_missing = graph.op("IsNaN", rows)
    if isinstance(marker := imputer.missing_values, int | float) and marker == marker:
        is_missing = graph.op("Equal", rows, float(marker))
    filled = graph.op("Where", is_missing, fills, rows)
    graph.cast_into(output.full_name, filled, data_types.guess_proto_type(output.type))
    add_nodes(container, graph)


def _convert_normalizer(scope: Any, operator: Any, container: Any) -> None:
    """skl2onnx's takes the maximum with its sign, and in float64 divides by zero."""
    graph, [output] = Graph(scope.get_unique_variable_name), operator.outputs
    op, norm = graph.op, operator.raw_operator.norm
    rows = graph.join_columns([each.full_name for each in operator.inputs])
    if norm == "l2":
        norms = op("Sqrt", op("ReduceSum", op("Mul", rows, rows), [1]))
    else:
        norms = op("ReduceSum" if norm == "l1" else "ReduceMax", op("Abs", rows), [1])
    kind = data_types.guess_proto_type(output.type)
    # Below this, scikit-learn takes a row for zero.
    least = 10 * float(np.finfo(data_types.guess_numpy_type(output.type)).eps)
    norms = op("Where", op("Less", norms, least), 1.0, norms)
    graph.cast_into(output.full_name, op("Div", rows, norms), kind)
    add_nodes(container, graph)
