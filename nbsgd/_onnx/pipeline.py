"""The inputs of a graph, and the steps before the estimator, which skl2onnx writes."""

from typing import Any

import numpy as np
from onnx import ModelProto, helper
from scipy import sparse
from skl2onnx import convert_sklearn
from skl2onnx.common import data_types
from skl2onnx.common.exceptions import MissingConverter, MissingShapeCalculator
from sklearn.compose import ColumnTransformer
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import Pipeline, make_pipeline

OPSET = 18  # of 2023: runtimes have caught up with it
_OPSETS = {"": OPSET, "ai.onnx.ml": 3}


def flat_steps(model: Any) -> list[Any]:
    """List the estimators that rows pass through, out of pipelines and searches."""
    if isinstance(model, Pipeline):
        return [part for _, step in model.steps for part in flat_steps(step)]
    if isinstance(model, GridSearchCV | RandomizedSearchCV):
        return flat_steps(model.best_estimator_)
    return [] if model is None or isinstance(model, str) else [model]


def convert_transformers(steps: list[Any], sample: Any) -> ModelProto:
    """Return a model that takes rows like `sample` through the steps, if any."""
    inputs = _inputs(steps, sample)
    if not steps:
        [(name, kind)] = inputs
        rows = helper.make_value_info(name, kind.to_onnx_type())
        graph = helper.make_graph([], "", [rows], [rows])
        return helper.make_model_gen_version(
            graph, opset_imports=[helper.make_opsetid("", OPSET)]
        )
    try:
        return convert_sklearn(make_pipeline(*steps), "", inputs, target_opset=_OPSETS)
    except (MissingConverter, MissingShapeCalculator, RuntimeError) as error:
        raise ValueError(
            f"skl2onnx cannot convert a step before the estimator: {error}"
        ) from error


def _inputs(steps: list[Any], sample: Any) -> list[tuple[str, Any]]:
    """Only a ColumnTransformer can take columns of different types."""
    first = steps[0] if steps else None
    if isinstance(first, ColumnTransformer) and hasattr(first, "feature_names_in_"):
        return [
            (name, _tensor_type(np.asarray(sample[name])[:, None]))
            for name in first.feature_names_in_
        ]
    rows = sample if sparse.issparse(sample) else np.asarray(sample)
    return [("X", _tensor_type(rows))]


def _tensor_type(values: Any) -> Any:
    shape = [None, *values.shape[1:]]
    if values.dtype.kind in "OU" and any(isinstance(v, str) for v in values.flat):
        return data_types.StringTensorType(shape)
    if values.dtype == np.float32:
        return data_types.FloatTensorType(shape)
    if values.dtype.kind in "iu":
        return data_types.Int64TensorType(shape)
    return data_types.DoubleTensorType(shape)
