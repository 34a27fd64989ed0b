"""Run a graph in onnxruntime, and refuse it unless it answers as its model does."""

from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper
from onnxruntime import InferenceSession, SessionOptions

from nbsgd._common.arrays import to_dense
from nbsgd._estimators.auto.columns import TableEstimator
from nbsgd._estimators.semiparametric import SemiparametricEstimator
from nbsgd._model.expansion import Expansion
from nbsgd._model.one_vs_one import OneVsOne
from nbsgd._model.semiparametric import Semiparametric
from nbsgd._onnx.assembly import STEPS_OUTPUT
from nbsgd._onnx.estimators import model_of
from nbsgd._onnx.probes import Feed
from nbsgd._selection.streaming import AutoStream

_METHODS = {
    "prediction": "predict",
    "interval": "predict_interval",
    "label": "predict",
    "probabilities": "predict_proba",
    "scores": "decision_function",
}
# Steps may compute in float32. These are shares of the largest value in a column of
# the batch, and of terms that may have cancelled: the row's values, or the intercept.
_COLUMN_TOLERANCE = 1e-3
_TERM_TOLERANCE = 1e-6
_UNDERFLOW = 1e-30
# A self-tuning model scores in float32, to this share of its scores' spread.
_FLOAT32_TOLERANCE = 1e-2
_SAMPLED_VECTORS = 32


def check_agreement(
    converted: ModelProto,
    estimator: Any,
    steps: list[Any],
    cases: list[tuple[Feed, Any]],
    coverage: float | None,
) -> None:
    """Compare each output, and also the rows that the steps hand to the estimator.

    Far from the support vectors, the scores would not show that those rows are wrong.
    A case holds the same rows for the graph and for the model.
    """
    methods = [_METHODS[each.name.rstrip("_")] for each in converted.graph.output]
    rounding = _rounding(estimator)
    results = _run(converted, [feed for feed, _ in cases], bool(steps))
    for (_, X), outputs in zip(cases, results, strict=True):
        for step in steps:
            X = step.transform(X)
        if steps or not isinstance(estimator, TableEstimator):
            X = to_dense(X)  # in float64, as in the graph
        if steps:
            names = ", ".join(type(step).__name__ for step in steps)
            _compare(f"the output of {names}", outputs.pop(), X)
        expected = [
            getattr(estimator, method)(X, *[coverage] * (method == "predict_interval"))
            for method in methods
        ]
        has_labels = "decision_function" in methods
        for i in range(has_labels, len(methods)):
            _compare(methods[i], outputs[i], expected[i], rounding)
        if has_labels:
            differs = (outputs[0] != expected[0]).T  # a row may have several labels
            is_wrong = (differs & ~_is_tied(expected[-1], rounding)).T
            _refuse_any("predict", is_wrong, outputs[0], expected[0])


def _rounding(estimator: Any) -> float:
    """Return the error in a score that its terms allow, however small their sum."""
    largest, nodes = 0.0, [model_of(estimator)]
    if isinstance(stream := nodes[0], AutoStream):
        nodes = [each.fitted for each in stream.streams]
        nodes += filter(None, [stream.tuned])
    while nodes:
        node = nodes.pop()
        nodes += node.parts
        if isinstance(node, Expansion | OneVsOne | Semiparametric):
            largest = max(largest, _TERM_TOLERANCE * np.abs(node.intercept).max())
            is_rounded = isinstance(estimator, TableEstimator | SemiparametricEstimator)
            if is_rounded and (size := node.n_vectors):
                rows = node.vectors[:: 1 + size // _SAMPLED_VECTORS]
                spread = node.pair_scores(rows, 1).std(axis=0).max()
                largest = max(largest, _FLOAT32_TOLERANCE * spread)
    return largest


def _run(
    converted: ModelProto, feeds: list[Feed], has_steps: bool
) -> list[list[np.ndarray]]:
    options = SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    rows = helper.make_tensor_value_info(STEPS_OUTPUT, TensorProto.DOUBLE, None)
    n_outputs = len(converted.graph.output)
    converted.graph.output.extend([rows] * has_steps)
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
        del converted.graph.output[n_outputs:]


def _tolerance(matrix: np.ndarray) -> np.ndarray:
    size = np.abs(np.nan_to_num(matrix, posinf=0, neginf=0))
    by_row = _TERM_TOLERANCE * size.max(axis=1, keepdims=True)
    return _COLUMN_TOLERANCE * size.max(axis=0) + by_row + _UNDERFLOW


def _as_matrix(values: Any) -> np.ndarray:
    return np.asarray(values, np.float64).reshape(len(values), -1)


def _compare(what: str, actual: np.ndarray, expected: Any, rounding: float = 0) -> None:
    actual, expected = _as_matrix(actual), _as_matrix(expected)
    tolerance = _tolerance(expected) + rounding
    # NumPy 1's isclose takes no array of tolerances beside NaN or infinity.
    is_same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    with np.errstate(invalid="ignore"):
        is_wrong = ~(is_same | (np.abs(actual - expected) <= tolerance))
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
            f"{expected[is_wrong][0]}. If a step comes before the estimator, replace "
            "it, or apply the steps yourself and convert the estimator alone."
        )
