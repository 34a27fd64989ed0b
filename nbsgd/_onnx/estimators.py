"""What an estimator's methods return, from the answers of its model."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto
from sklearn.base import is_classifier

from nbsgd._estimators.auto.estimators import AutoSVC, AutoSVR
from nbsgd._estimators.budgeted.classifier import NBSGDClassifier
from nbsgd._estimators.budgeted.one_class import NBSGDOneClassSVM
from nbsgd._estimators.budgeted.regressor import NBSGDRegressor
from nbsgd._estimators.exact.base import ExactClassifier
from nbsgd._estimators.exact.cross_validation import ScreenedSVCCV, ScreenedSVRCV
from nbsgd._estimators.exact.nu import NuSVC, NuSVR
from nbsgd._estimators.exact.one_class import OneClassSVM
from nbsgd._estimators.exact.svm import SVC, SVR, ScreenedSVC, ScreenedSVR
from nbsgd._estimators.local.estimators import LocalClassifier, LocalRegressor
from nbsgd._estimators.novelty import NoveltyDetector
from nbsgd._estimators.semiparametric import (
    SemiparametricClassifier,
    SemiparametricRegressor,
)
from nbsgd._model.base import count_pairs
from nbsgd._model.one_vs_one import OneVsOne
from nbsgd._onnx.encoding import Rows
from nbsgd._onnx.graph import Graph
from nbsgd._onnx.models import write
from nbsgd._onnx.table import column_needing_name
from nbsgd._selection.streaming import AutoStream

# By exact class, since a subclass may predict in another way.
CONVERTIBLE = (
    *(NBSGDClassifier, NBSGDRegressor, ScreenedSVC, ScreenedSVR, SVC, SVR),
    *(ScreenedSVCCV, ScreenedSVRCV, NuSVC, NuSVR, OneClassSVM, NBSGDOneClassSVM),
    *(LocalClassifier, LocalRegressor, AutoSVC, AutoSVR),
    *(SemiparametricClassifier, SemiparametricRegressor),
)


class Results(NamedTuple):
    """`codes` holds each row's index among the labels. The others are matrices."""

    scores: str
    n_scores: int = 1
    codes: str | None = None
    probabilities: str | None = None


def write_estimator(graph: Graph, rows: Rows, estimator: Any) -> Results:
    """Add the nodes that take `rows` to an estimator's results."""
    is_auto = isinstance(estimator, AutoSVC | AutoSVR)
    if is_auto and isinstance(rows, str) and (name := column_needing_name(estimator)):
        raise ValueError(
            f"The model cannot be converted: it reads its column {name!r} as more than "
            "numbers, and earlier steps or skl2onnx give it only those. Convert the "
            "estimator alone, with nbsgd.onnx.to_onnx."
        )
    model = model_of(estimator)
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
    n_outputs = model.schema.n_outputs
    if not is_classifier(estimator):
        return Results(answers.scores, n_outputs)
    results = Results(answers.scores, n_outputs, answers.codes())
    if getattr(estimator, "decision_function_shape", "") == "ovo":
        results = Results(answers.pair_scores(), count_pairs(n_outputs), results.codes)
    if hasattr(estimator, "predict_proba"):
        return results._replace(probabilities=answers.probabilities())
    return results


def model_of(estimator: Any) -> Any:
    """Return what an estimator predicts with: a `Fitted`, or a self-tuning stream."""
    state = estimator._current
    return state if isinstance(state, AutoStream) else estimator._consistent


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
