"""Run a graph in onnxruntime, and refuse it unless it answers as its model does."""

from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper
from onnxruntime import InferenceSession, SessionOptions

from nbsgd._common.arrays import to_dense
from nbsgd._onnx.assembly import STEPS_OUTPUT
from nbsgd._onnx.probes import Probes

_METHODS = {
    "prediction": "predict",
    "label": "predict",
    "probabilities": "predict_proba",
    "scores": "decision_function",
}
# Steps may compute in float32. These are shares of the largest value in a column of
# the batch, and of terms that may have cancelled: the row's values, or the intercept.
_COLUMN_TOLERANCE = 1e-3
_TERM_TOLERANCE = 1e-6
_UNDERFLOW = 1e-30


def check_agreement(
    converted: ModelProto, estimator: Any, steps: list[Any], probes: Probes
) -> None:
    """Compare each output, and also the rows that the steps hand to the estimator.

    Far from the support vectors, the scores would not show that those rows are wrong.
    """
    methods = [_METHODS[each.name.rstrip("_")] for each in converted.graph.output]
    rounding = _TERM_TOLERANCE * np.abs(estimator.intercept_).max()
    feeds = list(probes.batches())
    for feed, (*outputs, rows) in zip(
        feeds, _run(converted, [probes.for_graph(feed) for feed in feeds]), strict=True
    ):
        X = probes.for_model(feed)
        for step in steps:
            X = step.transform(X)
        X = to_dense(X)  # in float64, as in the graph
        if steps:
            names = ", ".join(type(step).__name__ for step in steps)
            _compare(f"the output of {names}", rows, X)
        expected = [getattr(estimator, method)(X) for method in methods]
        has_labels = len(methods) > 1
        for i in range(has_labels, len(methods)):
            _compare(methods[i], outputs[i], expected[i], rounding)
        if has_labels:
            is_wrong = (outputs[0] != expected[0]) & ~_is_tied(expected[-1], rounding)
            _refuse_any("predict", is_wrong, outputs[0], expected[0])


def _run(converted: ModelProto, feeds: list[Any]) -> list[list[np.ndarray]]:
    options = SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    rows = helper.make_tensor_value_info(STEPS_OUTPUT, TensorProto.DOUBLE, None)
    converted.graph.output.append(rows)
    try:
        session = InferenceSession(
            converted.SerializeToString(), options, ["CPUExecutionProvider"]
        )
        return [session.run(None, feed) for feed in feeds]
    except Exception as error:  # onnxruntime's errors have no other common base
        raise ValueError(
            "The model cannot be converted: onnxruntime fails on rows that the model "
            f"accepts. {error}"
        ) from error
    finally:
        converted.graph.output.pop()


def _tolerance(matrix: np.ndarray) -> np.ndarray:
    size = np.abs(matrix)
    by_row = _TERM_TOLERANCE * size.max(axis=1, keepdims=True)
    return _COLUMN_TOLERANCE * size.max(axis=0) + by_row + _UNDERFLOW


def _as_matrix(values: Any) -> np.ndarray:
    return np.asarray(values, np.float64).reshape(len(values), -1)


def _compare(what: str, actual: np.ndarray, expected: Any, rounding: float = 0) -> None:
    actual, expected = _as_matrix(actual), _as_matrix(expected)
    is_wrong = ~np.isclose(actual, expected, 0, _tolerance(expected) + rounding)
    _refuse_any(what, is_wrong, actual, expected)


def _is_tied(scores: np.ndarray, rounding: float) -> np.ndarray:
    """Tell where rounding may choose the label: a score is near zero or another."""
    scores = _as_matrix(scores)
    gaps = np.diff(np.sort(np.pad(scores, [(0, 0), (0, 1)]), axis=1), axis=1)
    return gaps.min(axis=1) <= 2 * (_tolerance(scores).max(axis=1) + rounding)


def _refuse_any(
    what: str, is_wrong: np.ndarray, actual: np.ndarray, expected: np.ndarray
) -> None:
    if is_wrong.any():
        raise ValueError(
            f"The model cannot be converted: on rows like X_sample or beyond it, ONNX "
            f"gives {actual[is_wrong][0]} for {what} where Python gives "
            f"{expected[is_wrong][0]}. Replace the step that skl2onnx converts "
            "differently, or apply the steps yourself and convert the estimator alone."
        )
