"""Weigh the members of the ensemble by their out-of-fold predictions (stacking).

Held-out rows are few, so the weights maximise their likelihood under a prior that
favours equal shares. A classifier's weights need not sum to one: their sum sharpens
or flattens the log odds around those of the classes' frequencies.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from nbsgd._model.base import as_scores, log_probabilities
from nbsgd._model.ensemble import pool
from nbsgd._selection.metric.targets import Targets
from nbsgd._selection.out_of_fold import OutOfFold
from nbsgd._selection.tuning.scorer import HeldOutScorer
from nbsgd._selection.tuning.settings import TuningSettings
from nbsgd._selection.tuning.threshold import tune_thresholds
from nbsgd._selection.tuning.trials import Trial
from nbsgd._selection.tuning.validation import user_score

_LEAST_WEIGHT, _LEAST_LOSS = 1e-6, 1e-12


class Mixture(NamedTuple):
    """The `members`, heaviest first, and their pooled predictions and its score."""

    members: list[Trial]
    weights: np.ndarray
    offset: np.ndarray
    thresholds: np.ndarray | None
    held_out: OutOfFold
    score: float


class Stacking:
    """Mixes trials that were all validated on the same rows."""

    def __init__(
        self, targets: Targets, scorer: HeldOutScorer, settings: TuningSettings
    ) -> None:
        self._targets, self._scorer, self._settings = targets, scorer, settings
        self._centre = np.zeros(1)
        if targets.n_classes:
            totals = np.bincount(targets.y, targets.weight, targets.n_classes)
            self._centre = as_scores(np.log(totals / totals.sum())[None])[0]

    def mix(self, trials: Sequence[Trial]) -> Mixture:
        """Under a budget there is one member, since it may fill it."""
        members = sorted(trials, key=lambda each: each.loss)
        if self._settings.budget is not None:
            members = [max(members, key=self._merit)]
        weights = self._fit_weights(members)
        while (
            shares := weights / weights.sum()
        ).min() < self._settings.plan.least_share:
            del members[shares.argmin()]
            weights = self._fit_weights(members)
        return self._finish(members, weights)

    def _merit(self, trial: Trial) -> float:
        score = trial.validation.score if self._settings.has_scoring else 0.0
        return -math.inf if math.isnan(score) else score

    def _fit_weights(self, members: list[Trial]) -> np.ndarray:
        plan, equal = self._settings.plan, np.full(len(members), 1 / len(members))

        def objective(weights: np.ndarray) -> float:
            shares = (weights / weights.sum() - equal) / plan.share_deviation
            sharpness = math.log(weights.sum()) / plan.sum_deviation
            return self._nats(members, weights) + (shares @ shares + sharpness**2) / 2

        bounds = [(_LEAST_WEIGHT, None)] * len(members)
        options = {"eps": 1e-6, "ftol": 1e-7, "maxiter": 30}
        found = minimize(objective, equal, bounds=bounds, options=options).x
        return found if self._targets.n_classes else found / found.sum()

    def _nats(self, members: list[Trial], weights: np.ndarray) -> float:
        """Return the negative log likelihood, at a regression's likeliest noise."""
        targets = self._targets
        weights = weights if targets.n_classes else weights / weights.sum()
        rows, share, scores = self._pooled(members, weights)
        weight = targets.weight[rows] * share
        if targets.n_classes:
            logs = log_probabilities(scores)[np.arange(len(rows)), targets.y[rows]]
            return -len(rows) * float(np.average(logs, weights=weight))
        loss = np.average(targets.errors(scores[:, 0], rows), weights=weight)
        return len(rows) * math.log(loss + _LEAST_LOSS) / targets.objective.error_power

    def _pooled(self, members: list[Trial], weights: np.ndarray) -> OutOfFold:
        scores = [each.validation.held_out.predictions for each in members]
        pooled = pool(scores, weights, (1 - weights.sum()) * self._centre)
        return members[0].validation.held_out._replace(predictions=pooled)

    def _finish(self, members: list[Trial], weights: np.ndarray) -> Mixture:
        """The user's scoring may move the threshold, and half of the weight."""
        targets, scorer, thresholds = self._targets, self._scorer, None
        options = [weights]
        if self._settings.has_scoring:
            options += [*(weights + weights.sum() * np.eye(len(weights))) / 2]
            if targets.n_classes:
                held_out = self._pooled(members, weights)
                thresholds = tune_thresholds(held_out, targets, scorer, self._centre)
        mixtures = [
            self._mixture(members, each, thresholds)
            for each in options[: None if len(members) > 1 else 1]
        ]
        return max(mixtures, key=lambda each: np.nan_to_num(each.score, nan=-math.inf))

    def _mixture(
        self, members: list[Trial], weights: np.ndarray, thresholds: np.ndarray | None
    ) -> Mixture:
        targets, held_out = self._targets, self._pooled(members, weights)
        rows, share, scores = held_out
        offset = (1 - weights.sum()) * self._centre
        if not targets.objective.is_quadratic:  # training residuals are too small
            offset = np.array([targets.offset(scores[:, 0], rows, share)])
            held_out = held_out._replace(predictions=scores + offset)
        shift = 0.0 if thresholds is None else thresholds
        score = user_score(held_out, targets, self._scorer, shift)
        order = np.argsort(-weights, kind="stable")
        members = [members[index] for index in order]
        return Mixture(members, weights[order], offset, thresholds, held_out, score)
