"""Score a candidate's answers on the held-out rows of all folds together."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from nbsgd._auto.candidates import highest
from nbsgd._auto.task import Task
from nbsgd._common.parameters import ParameterError
from nbsgd._common.warning import warn_caller
from nbsgd._exact.calibration import Calibration, own_scores

# A wild target's error counts by its size, since its square would decide alone.
_WILD_SLOPE = 0.2


class Verdict(NamedTuple):
    """The user's score, and each row's share of the squared error or Brier score."""

    score: float
    losses: np.ndarray
    calibration: Calibration | None


class Judge:
    """Knows the targets of the rows `held`, each of which stands for `share` rows."""

    def __init__(
        self, scorer: Any, task: Task, held: np.ndarray, share: np.ndarray
    ) -> None:
        self._task, self._held, self._share = task, held, share
        self._scorer = scorer
        own = 1.0 if task.sample_weight is None else task.sample_weight[held]
        is_even = np.ptp(own * share) == 0
        self._weights = {} if is_even else {"sample_weight": own * share}

    def __call__(self, answers: np.ndarray, balance: float) -> Verdict:
        """Judge predictions, or `pair_scores`."""
        task, y = self._task, self._task.y[self._held]
        weight = task.weight[self._held] * self._share
        if task.classes is None:
            score = self._score(_HeldRegressor(answers))
            errors = np.abs(answers - y) / task.spread
            errors *= np.where(task.is_wild[self._held], _WILD_SLOPE, errors)
            return Verdict(score, weight / weight.sum() * errors, None)
        calibration = _calibrate(
            answers, y, task.balanced(balance)[self._held] * self._share, task.n_classes
        )
        scores = calibration.class_scores(answers)
        codes, chances = highest(scores), calibration.probabilities(answers)
        scores = scores[:, 0] if task.n_classes == 2 else scores
        score = self._score(_HeldClassifier(task.classes, y, codes, scores, chances))
        errors = np.square(chances - task.outputs(self._held)).sum(axis=1)
        return Verdict(score, weight / weight.sum() * errors, calibration)

    def _score(self, model: Any) -> float:
        rows = np.arange(len(self._held))[:, None]
        labels = self._task.labels_of(self._held)
        try:
            score = self._scorer(model, rows, labels, **self._weights)
        except TypeError as error:
            if not self._weights or "sample_weight" not in str(error):
                raise
            if self._task.sample_weight is not None:
                warn_caller(
                    "scoring takes no sample_weight, so its scores are unweighted."
                )
            self._weights = {}
            return self._score(model)
        if isinstance(score, Mapping) or np.ndim(score):
            raise ParameterError(f"scoring must return one number, got {score!r}.")
        return float(score)


def probe_scorer(scorer: Any, task: Task, held: np.ndarray) -> None:
    """Refuse, before any work, a scorer that cannot score such targets."""
    y, rows = task.y[held], np.arange(len(held))[:, None]
    model: Any = _HeldRegressor((y + y.mean()) / 2)
    if task.classes is not None:
        chances = (task.outputs(held) + 1 / task.n_classes) / 2
        scores = y - 0.5 if task.n_classes == 2 else chances
        model = _HeldClassifier(task.classes, y, y, scores, chances)
    try:
        scorer(model, rows, task.labels_of(held))
    except (ValueError, AttributeError) as error:
        raise ParameterError(f"scoring does not suit this y: {error}") from error


def _calibrate(
    scores: np.ndarray, codes: np.ndarray, weight: np.ndarray, n_classes: int
) -> Calibration:
    """A class with no held-out row gets a light one, which lies on its margins."""
    absent = np.setdiff1d(np.arange(n_classes), codes)
    first, second = np.triu_indices(n_classes, 1)
    ideal = (absent[:, None] == first) * 1.0 - (absent[:, None] == second)
    scores = np.vstack([scores, -ideal if n_classes == 2 else ideal])
    codes, weight = (
        np.r_[codes, absent],
        np.r_[weight, np.full(len(absent), weight.min())],
    )
    return Calibration.fit(own_scores(scores, codes, n_classes), codes, weight)


class _HeldRegressor(RegressorMixin, BaseEstimator):
    """Shows a scorer the answers as a model would. A row of X is its own number."""

    def __init__(self, answers: np.ndarray) -> None:
        self.answers = answers

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.answers[X[:, 0]]


class _HeldClassifier(ClassifierMixin, BaseEstimator):
    """The same for a classifier. Scorers refuse a column for a class that `y` lacks."""

    def __init__(
        self,
        classes: np.ndarray,
        y: np.ndarray,
        codes: np.ndarray,
        scores: np.ndarray,
        chances: np.ndarray,
    ) -> None:
        shown = np.unique(y)
        if 1 < len(shown) < len(classes):
            scores = scores[:, shown]
            scores = scores[:, 1] - scores[:, 0] if len(shown) == 2 else scores
            chances = chances[:, shown] / chances[:, shown].sum(axis=1, keepdims=True)
        self.classes_ = classes[shown] if len(shown) > 1 else classes
        self.labels, self.scores, self.chances = classes[codes], scores, chances

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.labels[X[:, 0]]

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        return self.scores[X[:, 0]]

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return self.chances[X[:, 0]]
