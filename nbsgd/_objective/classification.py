"""The losses of classifiers. Two classes are -1 and 1, and more are 0, 1, 2, ...

Each of several labels is a problem of two classes.
"""

import math

import numpy as np

from nbsgd._data.dataset import Dataset
from nbsgd._objective.base import Objective

_SIGNS = np.array([-1.0, 1.0])


class _Classification(Objective):
    is_classification = True

    def encode(self, data: Dataset) -> Dataset:
        if data.y.ndim == 2:
            return data._replace(y=2.0 * data.y - 1)
        is_binary = data.schema.n_outputs == 1
        return data._replace(
            y=_SIGNS[data.y] if is_binary else data.y.astype(np.float64)
        )

    def class_totals(self, data: Dataset, n_outputs: int) -> np.ndarray:
        if data.y.ndim == 2:
            return np.concatenate([data.all_weights @ (data.y == s) for s in _SIGNS])
        return np.bincount(class_codes(data.y), data.weight, max(n_outputs, 2))

    def kink_distance(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        if scores.shape[1] == self.n_targets:
            return np.abs(scores).min(axis=1)
        return np.ptp(np.sort(scores, axis=1)[:, -2:], axis=1)

    def loss_unit(self, y_spread: float) -> float:
        return 0.02  # a wrong row costs about 2

    def dual_box(
        self, y: np.ndarray, weight: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        bound = y * weight
        return np.minimum(bound, 0), np.maximum(bound, 0)


class Hinge(_Classification):
    """``max(0, 1 - y f)``. With several outputs it is Crammer and Singer's."""

    name = "hinge"
    has_margin = True

    def value_at_zero(self, y_max: float) -> float:
        return 1.0


class LogLoss(_Classification):
    """``log(1 + exp(-y f))``. With several outputs it is the softmax's."""

    name = "log_loss"
    has_quadratic_dual = False
    has_probabilities = True

    def value_at_zero(self, y_max: float) -> float:
        return math.log(2)


def class_codes(y: np.ndarray) -> np.ndarray:
    """Undo `encode`: return each row's index among the classes."""
    return np.maximum(y, 0).astype(np.intp)
