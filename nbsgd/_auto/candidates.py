"""A point of the search, the estimator that it stands for, and that one's answers."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from nbsgd._auto.metric.learning import Metric
from nbsgd._auto.task import Task
from nbsgd._budgeted.classifier import NBSGDClassifier
from nbsgd._budgeted.regressor import NBSGDRegressor
from nbsgd._common.features import Matrix
from nbsgd._exact.estimators import ScreenedSVC, ScreenedSVR
from nbsgd._local.cells import CONSTANTS
from nbsgd._local.estimators import LocalClassifier

_UNOPPOSED = 2.0  # the score of a class against one that the model never saw
# C times the learned ridge, and epsilon over the residuals' size.
_HINGE_C, _LOG_LOSS_C, _EPSILON_SHARE = 2.0, 4.0, 0.4
_NOISY = 0.3  # of the targets' variance left unexplained
_LOPSIDED = 0.9  # of the rows in one class
_HEAVY_TAIL = 1.15  # times the spread that the targets have without their outliers
_SMOOTH_BUDGET = 200  # noisy data supports no more detail than this


@dataclass(frozen=True)
class Recipe:
    """The settings of one candidate. `family` is an index, `balance` a power."""

    family: int
    kernel: str
    C: float
    loss: str
    budget: int | None
    gamma: float = 1.0
    epsilon: float = 0.0
    balance: float = 0.0

    @property
    def classifies(self) -> bool:
        return self.loss in ("hinge", "log_loss")

    def build(self, tol: float, seed: int, **shared: Any) -> Any:
        """Return the estimator, unfitted. Only the exact solver has a `tol`."""
        shared.update(kernel=self.kernel, C=self.C, gamma=self.gamma)
        if not self.classifies:
            shared.update(epsilon=self.epsilon, normalize_y=True)
        if self.budget is not None:
            kind = NBSGDClassifier if self.classifies else NBSGDRegressor
            return kind(self.loss, budget=self.budget, random_state=seed, **shared)
        if self.classifies:
            return ScreenedSVC(tol=tol, break_ties=True, **shared)
        return ScreenedSVR(tol=tol, **shared)


def first_candidates(
    family: int, kernel: str, metric: Metric, task: Task, budget: int | None
) -> list[Recipe]:
    """Return the models most like the kernel ridge regression behind a metric.

    Where much is noise, an SVM's loss aims at the median or the commonest class, which
    ranks a rare class badly and misses a skewed mean. A smooth loss is then its rival.
    """
    C, make = 1 / metric.ridge, partial(Recipe, family, kernel)
    if task.n_classes:
        svm = make(_HINGE_C * C, "hinge", budget)
        smooth = make(_LOG_LOSS_C * C, "log_loss", budget or _SMOOTH_BUDGET)
        is_lopsided = np.bincount(task.y).max() > _LOPSIDED * len(task.y)
    else:
        # A residual of the usual size pulls as hard as under the squared loss.
        error = metric.error * task.tail_weight
        C_svm, epsilon = _HINGE_C * C * error, _EPSILON_SHARE * error
        svm = make(C_svm, "epsilon_insensitive", budget, epsilon=epsilon)
        smooth = make(C, "squared_error", budget or _SMOOTH_BUDGET)
        is_lopsided = task.tail_weight > _HEAVY_TAIL
        if budget is not None and not is_lopsided:
            return [smooth]
    return [svm, smooth] if metric.unexplained > _NOISY or is_lopsided else [svm]


def pair_scores(model: Any, X: Matrix, classes: np.ndarray) -> np.ndarray:
    """Score each pair of all `classes`, with SVC's signs, by any kind of classifier."""
    first, second = np.triu_indices(len(classes), 1)
    if len(classes) == 2 and not isinstance(model, CONSTANTS):
        return model.decision_function(X)[:, None]
    scores = np.empty((X.shape[0], len(first)))
    if isinstance(model, LocalClassifier):
        cells = model.apply(X)
        for cell in np.unique(cells):
            rows = np.flatnonzero(cells == cell)
            scores[rows] = pair_scores(model.estimators_[cell], X[rows], classes)
        return scores
    is_seen = np.isin(classes, model.classes_)
    scores[:] = _UNOPPOSED * (is_seen[first] * 1.0 - is_seen[second])
    if len(model.classes_) > 1:
        scores[:, is_seen[first] & is_seen[second]] = _first_against_second(model, X)
    return -scores if len(classes) == 2 else scores


def _first_against_second(model: Any, X: Matrix) -> np.ndarray:
    if len(model.classes_) == 2:
        return -model.decision_function(X)[:, None]
    if isinstance(model, ScreenedSVC):
        return model._model.scores(X, model.n_threads)
    first, second = np.triu_indices(len(model.classes_), 1)
    scores = model.decision_function(X)
    return scores[:, first] - scores[:, second]


def highest(scores: np.ndarray) -> np.ndarray:
    """Return each row's class. Two classes share one score."""
    if scores.shape[1] == 1:
        return (scores[:, 0] > 0).astype(np.intp)
    return scores.argmax(axis=1)
