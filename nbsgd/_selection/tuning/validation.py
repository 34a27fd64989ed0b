"""Score out-of-fold predictions, of all folds together."""

from typing import Any, NamedTuple

import numpy as np

from nbsgd._common.parameters import ParameterError
from nbsgd._model.base import log_probabilities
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


class Validation(NamedTuple):
    """The user's score, and each row's share of the regression's loss or Brier score.

    A classifier's `held_out` predictions are log odds or log probabilities.
    """

    score: float
    losses: np.ndarray
    held_out: OutOfFold
    calibration: Calibration | None


def validate(
    held_out: OutOfFold, targets: Targets, scorer: HeldOutScorer, by_pairs: bool
) -> Validation:
    """Measure the predictions. Scores that are `by_pairs` are calibrated first."""
    (rows, share, scores), calibration = held_out, None
    y, weight = targets.y[rows], targets.weight[rows] * share
    if by_pairs:
        calibration = fit_sigmoids(own_scores(scores, y, targets.n_classes), y, weight)
        held_out = held_out._replace(predictions=calibration.class_scores(scores))
    if targets.n_classes:
        probabilities = np.exp(log_probabilities(held_out.predictions))
        errors = np.square(probabilities - targets.outputs(rows)).sum(axis=1)
    else:
        errors = targets.errors(scores[:, 0], rows)
    losses = weight / weight.sum() * errors
    return Validation(
        user_score(held_out, targets, scorer), losses, held_out, calibration
    )


def user_score(
    held_out: OutOfFold, targets: Targets, scorer: HeldOutScorer, thresholds: Any = 0.0
) -> float:
    """Return the `scoring` of predictions, or of log odds less some `thresholds`."""
    (rows, share, scores), data = held_out, targets.data
    model: Any
    if targets.n_classes:
        probabilities = np.exp(log_probabilities(scores))
        model = HeldOutClassifier(
            data.schema.labels, data.y[rows], scores - thresholds, probabilities
        )
    else:
        model = HeldOutRegressor(scores[:, 0].clip(*targets.bounds))
    weight = share * (1.0 if data.sample_weight is None else data.sample_weight[rows])
    return scorer(model, rows, data.labels[rows], weight)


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
