"""Platt scaling: fit a sigmoid to each pair of classes' held-out scores."""

import numpy as np
from scipy.special import expit

from nbsgd._model.base import pairs_by_class
from nbsgd._model.calibrated import Calibration

# For uninformative scores, this slope preserves the rows' order.
LEAST_SLOPE = 1e-3

_TYPICAL_SLOPE = 2.0  # a row on the margin is right nine times in ten
# Gaussian priors on slope and offset, as precisions. The vague one only keeps the
# Hessian regular; the other lets pairs with few errors learn from all pairs.
_VAGUE_PRIOR, _SHARED_PRIOR = 1e-6, 1.0
_LEAST_SPREAD = 1e-4  # so that the rounding of equal scores is not magnified
_MOST_STEPS, _MOST_HALVINGS = 100, 30
_TOLERANCE = 1e-4  # a Newton step's predicted decrease, in nats


def fit_sigmoids(
    scores: np.ndarray, codes: np.ndarray, weight: np.ndarray, coverage: float = 1.0
) -> Calibration:
    """Fit to the `own_scores` of held-out rows, whose classes are `codes`.

    `coverage` is their share of the training rows. A class that has none of them gets
    one pseudo-row of the least weight, which lies on its margins.
    """
    n_classes = scores.shape[1] + 1
    absent = np.setdiff1d(np.arange(n_classes), codes)
    scores = np.vstack([scores, np.where(_own_pairs(n_classes)[1][absent], 1.0, -1.0)])
    weight = np.r_[weight, np.full(len(absent), weight.min() if len(weight) else 1)]
    codes = np.r_[codes, absent]
    pairs, is_positive = (table[codes].ravel() for table in _own_pairs(n_classes))
    score = scores.ravel()
    rows = is_positive, weight.repeat(n_classes - 1), coverage
    start = np.array([[_TYPICAL_SLOPE], [0.0]])
    if n_classes == 2:
        return Calibration(*_Sigmoids(pairs, score, *rows, start, _VAGUE_PRIOR).solve())
    # At a small C each pair's scores have a location and a scale of their own, so
    # only standardised ones can share a prior.
    n_pairs = n_classes * (n_classes - 1) // 2
    middle, spread = _middle_and_spread(pairs, score, is_positive, n_pairs)
    score = (score - middle[pairs]) / spread[pairs]
    shared = _Sigmoids(0 * pairs, score, *rows, start, _VAGUE_PRIOR).solve()
    start = np.tile([shared[0], [0.0]], n_pairs)
    slope, offset = _Sigmoids(pairs, score, *rows, start, _SHARED_PRIOR).solve()
    return Calibration(slope / spread, offset - slope / spread * middle)


def own_scores(scores: np.ndarray, codes: np.ndarray, n_classes: int) -> np.ndarray:
    """Keep of each row's scores those of the ``n_classes - 1`` pairs with its class."""
    return np.take_along_axis(scores, pairs_by_class(n_classes)[codes], axis=1)


def _own_pairs(n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each class's pairs, and whether it is their positive class."""
    first, second = np.triu_indices(n_classes, 1)
    pairs, codes = pairs_by_class(n_classes), np.arange(n_classes)[:, None]
    return pairs, (second if n_classes == 2 else first)[pairs] == codes


def _middle_and_spread(
    pairs: np.ndarray, score: np.ndarray, is_positive: np.ndarray, n_pairs: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and deviation of each pair's scores, its classes counting alike.

    A pair that has no rows of one class gets 0 and 1.
    """
    side = 2 * pairs + is_positive
    counts = np.bincount(side, minlength=2 * n_pairs)
    share, has_both = 0.5 / counts[side], counts.reshape(-1, 2).all(axis=1)
    middle = np.bincount(pairs, share * score, n_pairs)
    spread = np.sqrt(np.bincount(pairs, share * (score - middle[pairs]) ** 2, n_pairs))
    return middle * has_both, np.where(has_both, np.maximum(spread, _LEAST_SPREAD), 1)


class _Sigmoids:
    """Many logistic regressions on one score, each row belonging to one `group`.

    `prior` has the expected slopes in one row and the offsets in another.
    """

    def __init__(
        self,
        group: np.ndarray,
        score: np.ndarray,
        is_positive: np.ndarray,
        weight: np.ndarray,
        coverage: float,
        prior: np.ndarray,
        precision: float,
    ) -> None:
        self._group, self._score = group, score
        self._prior, self._precision = prior, precision
        # Platt's targets, which keep separable rows from claiming certainty. They
        # count all rows, or leaving out some folds would make the sigmoids flatter.
        side = 2 * group + is_positive
        smoothing = 1 / (np.bincount(side)[side] / coverage + 2)
        self._target = np.where(is_positive, 1 - smoothing, smoothing)
        # At a mean of one, the weights' unit does not change the prior's influence.
        self._weight = weight * np.bincount(group)[group] / self._sum(weight)[group]

    def solve(self) -> np.ndarray:
        """Take damped Newton steps from the prior's centre."""
        iterate, loss = self._prior, self._loss(self._prior)
        for _ in range(_MOST_STEPS):
            step = self._newton_step(iterate)
            if not step.any():
                break
            for _ in range(_MOST_HALVINGS):
                new_loss = self._loss(iterate + step)
                if not (worse := new_loss > loss + _TOLERANCE).any():
                    break
                step[:, worse] /= 2
            iterate, loss = iterate + step, new_loss
        if (falling := iterate[0] < LEAST_SLOPE).any():  # uninformative scores
            share = self._sum(self._weight * self._target)[falling]
            rest = self._sum(self._weight)[falling] - share
            iterate[0, falling], iterate[1, falling] = LEAST_SLOPE, np.log(share / rest)
        return iterate

    def _sum(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self._group, values, self._prior.shape[1])

    def _odds(self, iterate: np.ndarray) -> np.ndarray:
        return iterate[0][self._group] * self._score + iterate[1][self._group]

    def _loss(self, iterate: np.ndarray) -> np.ndarray:
        odds = self._odds(iterate)
        losses = np.maximum(odds, 0) + np.log1p(np.exp(-np.abs(odds)))
        penalty = self._precision / 2 * np.square(iterate - self._prior).sum(axis=0)
        return self._sum(self._weight * (losses - self._target * odds)) + penalty

    def _newton_step(self, iterate: np.ndarray) -> np.ndarray:
        """Return each group's step, which is zero once it has converged."""
        probability, score = expit(self._odds(iterate)), self._score
        error = self._weight * (probability - self._target)
        gradient = np.array([self._sum(error * score), self._sum(error)])
        gradient += self._precision * (iterate - self._prior)
        curvature = self._weight * probability * (1 - probability)
        # Measured from their mean, the scores make the Hessian diagonal.
        total = self._sum(curvature) + self._precision
        mean = self._sum(curvature * score) / total
        spread = self._sum(curvature * np.square(score - mean[self._group]))
        spread += self._precision * (1 + mean**2)
        slope = (mean * gradient[1] - gradient[0]) / spread
        step = np.array([slope, -gradient[1] / total - mean * slope])
        return step * (-(step * gradient).sum(axis=0) > _TOLERANCE)
