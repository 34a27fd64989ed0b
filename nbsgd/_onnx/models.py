"""What each kind of estimator computes from its expansion, in ONNX operators."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from onnx import TensorProto
from sklearn.base import is_classifier

from nbsgd._budgeted.classifier import NBSGDClassifier
from nbsgd._budgeted.regressor import NBSGDRegressor
from nbsgd._exact.cross_validation import ScreenedSVCCV, ScreenedSVRCV
from nbsgd._exact.estimators import SVC, SVR, ScreenedSVC, ScreenedSVR
from nbsgd._exact.nu_estimators import NuSVC, NuSVR
from nbsgd._exact.one_class import OneClassSVM
from nbsgd._onnx import pairs
from nbsgd._onnx.expansion import expansion_scores
from nbsgd._onnx.graph import Graph


class Results(NamedTuple):
    """`codes` holds each row's place among the labels. The others are matrices."""

    scores: str
    n_scores: int = 1
    codes: str | None = None
    probabilities: str | None = None


Writer: TypeAlias = Callable[[Graph, str, Any], Results]


def labels_of(model: Any) -> np.ndarray:
    """Return what `predict` chooses from, in a type that ONNX has."""
    labels = model.classes_ if is_classifier(model) else np.array([-1, 1])
    if all(isinstance(label, str) for label in labels):
        return labels.astype(object)
    numbers = np.array(labels.tolist()) if labels.dtype == object else labels
    if numbers.dtype.kind in "bf":
        return numbers
    if numbers.dtype.kind in "iu" and int(numbers.max()) < 2**63:
        return numbers.astype(np.int64)
    raise ValueError(
        f"The model cannot be converted: ONNX has no type for labels such as "
        f"{labels[-1]!r}. Fit it on integers or strings."
    )


def _budgeted(graph: Graph, rows: str, estimator: Any) -> Results:
    op, predictor = graph.op, estimator._predictor
    vectors, coef, intercept = predictor.model
    sums = expansion_scores(graph, rows, predictor.spec, vectors, [coef])
    scores = op("Add", sums, intercept)
    if not is_classifier(estimator):
        return Results(scores)
    logits = op("Pad", scores, [0, 1, 0, 0]) if len(coef) == 1 else scores
    results = Results(scores, len(coef), _highest(graph, logits))
    if hasattr(estimator, "predict_proba"):
        return results._replace(probabilities=op("Softmax", logits, axis=1))
    return results


def _exact_regressor(graph: Graph, rows: str, estimator: Any) -> Results:
    return Results(pairs.pair_scores(graph, rows, estimator._model))


def _one_class(graph: Graph, rows: str, estimator: Any) -> Results:
    scores = pairs.pair_scores(graph, rows, estimator._model)
    return Results(scores, 1, _side_of_zero(graph, scores, "GreaterOrEqual"))


def _exact_classifier(graph: Graph, rows: str, estimator: Any) -> Results:
    scores = pairs.pair_scores(graph, rows, estimator._model)
    n_classes = len(estimator.classes_)
    if n_classes == 2:
        codes = _side_of_zero(graph, scores, "Greater")
        results = Results(scores, 1, codes)
    else:
        wins, graded = pairs.votes(graph, scores, n_classes)
        codes = _highest(graph, graded if estimator.break_ties else wins)
        results = Results(graded, n_classes, codes)
        if estimator.decision_function_shape == "ovo":
            results = Results(scores, len(estimator.intercept_), codes)
    if not (estimator.probability and estimator._calibration):
        return results
    calibration = estimator._calibration()
    shares = pairs.probabilities(graph, scores, calibration, n_classes)
    return results._replace(probabilities=shares)


def _highest(graph: Graph, matrix: str) -> str:
    return graph.op("ArgMax", matrix, axis=1, keepdims=0)


def _side_of_zero(graph: Graph, column: str, comparison: str) -> str:
    is_above = graph.op(comparison, graph.op("Squeeze", column, [1]), 0.0)
    return graph.op("Cast", is_above, to=TensorProto.INT64)


# By exact class, since a subclass may predict in another way.
WRITERS: dict[type, Writer] = {
    NBSGDClassifier: _budgeted,
    NBSGDRegressor: _budgeted,
    ScreenedSVC: _exact_classifier,
    ScreenedSVCCV: _exact_classifier,
    ScreenedSVR: _exact_regressor,
    ScreenedSVRCV: _exact_regressor,
    SVC: _exact_classifier,
    SVR: _exact_regressor,
    NuSVC: _exact_classifier,
    NuSVR: _exact_regressor,
    OneClassSVM: _one_class,
}
