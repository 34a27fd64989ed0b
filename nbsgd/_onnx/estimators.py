"""What an estimator's methods return, from the answers of its model."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto
from sklearn.base import is_classifier

from nbsgd._estimators.budgeted.classifier import NBSGDClassifier
from nbsgd._estimators.budgeted.one_class import NBSGDOneClassSVM
from nbsgd._estimators.budgeted.regressor import NBSGDRegressor
from nbsgd._estimators.exact.base import ExactClassifier
from nbsgd._estimators.exact.cross_validation import ScreenedSVCCV, ScreenedSVRCV
from nbsgd._estimators.exact.nu import NuSVC, NuSVR
from nbsgd._estimators.exact.one_class import OneClassSVM
from nbsgd._estimators.exact.svm import SVC, SVR, ScreenedSVC, ScreenedSVR
from nbsgd._estimators.novelty import NoveltyDetector
from nbsgd._model.base import count_pairs
from nbsgd._model.one_vs_one import OneVsOne
from nbsgd._onnx.graph import Graph
from nbsgd._onnx.models import write

# By exact class, since a subclass may predict in another way.
CONVERTIBLE = (
    *(NBSGDClassifier, NBSGDRegressor, ScreenedSVC, ScreenedSVR, SVC, SVR),
    *(ScreenedSVCCV, ScreenedSVRCV, NuSVC, NuSVR, OneClassSVM, NBSGDOneClassSVM),
)


class Results(NamedTuple):
    """`codes` holds each row's index among the labels. The others are matrices."""

    scores: str
    n_scores: int = 1
    codes: str | None = None
    probabilities: str | None = None


def write_estimator(graph: Graph, rows: str, estimator: Any) -> Results:
    """Add the nodes that take float64 `rows` to an estimator's results."""
    model = estimator._consistent
    if isinstance(estimator, ExactClassifier):  # it votes by its present parameters
        pairs = model.find(OneVsOne)
        model = model.substitute(
            pairs, replace(pairs, breaks_ties=estimator.break_ties)
        )
    answers = write(model, graph, rows)
    if isinstance(estimator, NoveltyDetector):
        is_inside = graph.op(
            "GreaterOrEqual", graph.op("Squeeze", answers.scores, [1]), 0.0
        )
        return Results(
            answers.scores, 1, graph.op("Cast", is_inside, to=TensorProto.INT64)
        )
    if not is_classifier(estimator):
        return Results(answers.scores)
    results = Results(answers.scores, model.n_outputs, answers.codes())
    if getattr(estimator, "decision_function_shape", "") == "ovo":
        results = Results(
            answers.pair_scores, count_pairs(model.n_outputs), results.codes
        )
    if answers.probabilities and hasattr(estimator, "predict_proba"):
        return results._replace(probabilities=answers.probabilities())
    return results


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
