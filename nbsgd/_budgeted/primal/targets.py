"""Which regression targets set the centre and the spread, under each loss.

The absolute and epsilon-insensitive losses leave outliers out. The squared error's
solution is the same at any scale, and takes all targets.
"""

import numpy as np

from nbsgd._common.features import Matrix
from nbsgd._kernel.targets import target_moments, without_outliers

ROBUST_LOSSES = ("absolute_error", "epsilon_insensitive")


def typical_moments(
    loss: str, X: Matrix, y: np.ndarray, weights: np.ndarray | None
) -> tuple[float, float]:
    """Return the weighted mean and deviation of the targets that count."""
    if loss in ROBUST_LOSSES:
        weights = without_outliers(X, y, weights)
    return target_moments(y, weights)
