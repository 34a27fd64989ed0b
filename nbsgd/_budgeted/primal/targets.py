"""Which regression targets set the centre and the spread, under each loss.

The absolute and epsilon-insensitive losses leave outliers out. The squared error's
solution is the same at any scale, and takes all targets.
"""

import math

import numpy as np

from nbsgd._kernel.targets import outlier_limits, target_moments, weights_within

ROBUST_LOSSES = ("absolute_error", "epsilon_insensitive")


def typical_moments(
    loss: str, y: np.ndarray, weights: np.ndarray | None
) -> tuple[float, float]:
    """Return the weighted mean and deviation of the targets within `typical_range`."""
    return target_moments(
        y, weights_within(typical_range(loss, y, weights), y, weights)
    )


def typical_range(
    loss: str, y: np.ndarray, weights: np.ndarray | None
) -> tuple[float, float]:
    """The limits beyond which a target is an outlier. A sample of y will do."""
    if loss in ROBUST_LOSSES:
        return outlier_limits(y, weights)
    return -math.inf, math.inf
