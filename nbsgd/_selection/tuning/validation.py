"""Score a candidate's out-of-fold predictions, of all folds together."""

from typing import Any, NamedTuple

import numpy as np

from nbsgd._common.parameters import ParameterError
from nbsgd._model.calibrated import Calibration
from nbsgd._selection.metric.targets import Targets
from nbsgd._selection.out_of_fold import OutOfFold
from nbsgd._selection.scoring import Scoring
from nbsgd._selection.sigmoids import fit_sigmoids, own_scores
from nbsgd._selection.tuning.scorer import (
    HeldOutClassifier,
    HeldOutRegressor,
    HeldOutScorer,
)

# An outlier's error counts linearly, since its square would dominate the loss.
_OUTLIER_SLOPE = 0.2


class Validation(NamedTuple):
    """The user's score, and each row's share of the squared error or Brier score."""

    score: float
    losses: np.ndarray
    calibration: Calibration | None


def validate(
    held_out: OutOfFold, targets: Targets, scorer: HeldOutScorer, balance: float
) -> Validation:
    """Measure the predictions. A classifier's are calibrated first."""
    rows, share, predictions = held_out
    y, data, calibration = targets.y[rows], targets.data, None
    model: Any
    if not targets.n_classes:
        model = HeldOutRegressor(predictions[:, 0])
        errors = np.abs(predictions[:, 0] - y) / targets.spread
        errors *= np.where(targets.is_outlier[rows], _OUTLIER_SLOPE, errors)
    else:
        own = own_scores(predictions, y, targets.n_classes)
        calibration = fit_sigmoids(own, y, targets.balanced(balance)[rows] * share)
        probabilities = calibration.probabilities(predictions)
        scores = calibration.class_scores(predictions)
        model = HeldOutClassifier(data.schema.labels, y, scores, probabilities)
        errors = np.square(probabilities - targets.outputs(rows)).sum(axis=1)
    given = share * (1.0 if data.sample_weight is None else data.sample_weight[rows])
    score = scorer(model, rows, data.labels[rows], given)
    weight = targets.weight[rows] * share
    return Validation(score, weight / weight.sum() * errors, calibration)


def check_named_scoring(scoring: Scoring, targets: Targets, rows: np.ndarray) -> None:
    """Refuse, before any work, a scorer of scikit-learn's that does not suit y."""
    y = targets.y[rows]
    model: Any = HeldOutRegressor((y + y.mean()) / 2)
    if targets.n_classes:
        probabilities = (targets.outputs(rows) + 1 / targets.n_classes) / 2
        scores = y[:, None] - 0.5 if targets.n_classes == 2 else probabilities
        model = HeldOutClassifier(targets.data.schema.labels, y, scores, probabilities)
    try:
        scoring(model, np.arange(len(rows))[:, None], targets.data.labels[rows], None)
    except (ValueError, AttributeError) as error:
        raise ParameterError(f"scoring does not suit this y: {error}") from error
