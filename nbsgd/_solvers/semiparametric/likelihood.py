"""The negative log likelihood of scores, with its first two derivatives."""

from typing import TypeAlias

import numpy as np
from scipy.special import expit, log_softmax, softmax

from nbsgd._data.dataset import Dataset

_LEAST_VARIANCE = 1e-6  # of standardised targets, which float32 features can reach
_LEAST_FREEDOM = 0.02  # the share of the rows that counts as left over for the noise


class Gaussian:
    """Standardised targets with noise of some `variance`."""

    is_quadratic, n_free_outputs = True, 1

    def __init__(self, y: np.ndarray, weight: np.ndarray) -> None:
        self.y, self.weight, self.variance = y[:, None], weight, 1.0

    def constant(self) -> np.ndarray:
        """Return the best scores that are the same for all rows."""
        return np.zeros(1)

    def loss(self, scores: np.ndarray) -> float:
        return float(np.vdot(self.gradient(scores), scores - self.y) / 2)

    def gradient(self, scores: np.ndarray) -> np.ndarray:
        return self.weight[:, None] / self.variance * (scores - self.y)

    def curvatures(self, scores: np.ndarray) -> np.ndarray:
        """Return each row's, times `variance`, as a mean over the outputs."""
        return self.weight

    def curvature_along(self, scores: np.ndarray, change: np.ndarray) -> float:
        return float(self.weight @ change[:, 0] ** 2 / self.variance)

    def update(self, scores: np.ndarray, n_parameters: float) -> None:
        """Estimate the noise, given the effective number of parameters."""
        n_rows = len(scores)
        freedom = max(n_rows - n_parameters, _LEAST_FREEDOM * n_rows)
        squares = 2 * self.variance * self.loss(scores)
        self.variance = max(squares / freedom, _LEAST_VARIANCE)


class Categorical:
    """The softmax of the scores. Of two classes, the first has a score of zero."""

    is_quadratic, variance = False, 1.0

    def __init__(self, data: Dataset, weight: np.ndarray) -> None:
        n_classes = data.schema.n_classes
        self.weight, self.n_free_outputs = weight, n_classes - 1
        self.y = data.y[:, None] == np.arange(n_classes == 2, n_classes)
        self._totals = np.bincount(data.y, weight, n_classes) + 1 / n_classes

    def constant(self) -> np.ndarray:
        logs = np.log(self._totals)
        return np.diff(logs) if len(logs) == 2 else logs - logs.mean()

    def loss(self, scores: np.ndarray) -> float:
        if scores.shape[1] == 1:
            losses = np.logaddexp(0, np.where(self.y, -scores, scores))[:, 0]
        else:
            losses = -log_softmax(scores, axis=1)[self.y]
        return float(self.weight @ losses)

    def gradient(self, scores: np.ndarray) -> np.ndarray:
        return self.weight[:, None] * (_probabilities(scores) - self.y)

    def curvatures(self, scores: np.ndarray) -> np.ndarray:
        p = _probabilities(scores)
        return self.weight * (p * (1 - p)).sum(axis=1) / self.n_free_outputs

    def curvature_along(self, scores: np.ndarray, change: np.ndarray) -> float:
        moved = _probabilities(scores) * change
        variances = (moved * change).sum(axis=1) - moved.sum(axis=1) ** 2
        return float(self.weight @ variances.clip(0))

    def update(self, scores: np.ndarray, n_parameters: float) -> None:
        """Do nothing, since the softmax has no noise to estimate."""


Likelihood: TypeAlias = Gaussian | Categorical


def _probabilities(scores: np.ndarray) -> np.ndarray:
    return expit(scores) if scores.shape[1] == 1 else softmax(scores, axis=1)
