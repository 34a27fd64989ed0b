"""The losses of regressors."""

import math

import numpy as np

from nbsgd._data.dataset import Dataset
from nbsgd._objective.base import Objective


class _Regression(Objective):
    def encode(self, data: Dataset) -> Dataset:
        return data

    def class_totals(self, data: Dataset, n_outputs: int) -> np.ndarray:
        return np.ones(1)

    def kink_distance(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.abs(scores - y.reshape(scores.shape)).min(axis=1)

    def dual_box(
        self, y: np.ndarray, weight: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return -2 * (1 - self.quantile) * weight, 2 * self.quantile * weight


class SquaredError(_Regression):
    """``(y - f)^2 / 2``. Its solution is the same at any scale of y."""

    name = "squared_error"
    is_quadratic = True
    error_power = 2

    def kink_distance(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.full(len(y), np.inf)

    def loss_unit(self, y_spread: float) -> float:
        return 0.01 * y_spread**2 / 2

    def value_at_zero(self, y_max: float) -> float:
        return y_max**2 / 2

    def residual_at(self, loss: float) -> float:
        return math.sqrt(2 * loss)


class AbsoluteError(_Regression):
    """``|y - f|``"""

    name = "absolute_error"
    is_robust = True
    error_power = 1

    def loss_unit(self, y_spread: float) -> float:
        return 0.01 * y_spread / 2

    def value_at_zero(self, y_max: float) -> float:
        return max(y_max - self.epsilon, 0.0)


class EpsilonInsensitive(AbsoluteError):
    """``max(0, |y - f| - epsilon)``"""

    name = "epsilon_insensitive"


class Quantile(AbsoluteError):
    """``2 max(q (y - f), (1 - q) (f - y))``: twice the pinball loss.

    The factor makes the median's loss the absolute error, at the same C.
    """

    name = "quantile"
    needs_pace = True

    def loss_unit(self, y_spread: float) -> float:
        # Towards the tails a constant's loss falls about as fast as q (1 - q).
        return super().loss_unit(y_spread) * 4 * self.quantile * (1 - self.quantile)

    def value_at_zero(self, y_max: float) -> float:
        return 2 * max(self.quantile, 1 - self.quantile) * y_max
