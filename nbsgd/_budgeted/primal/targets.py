"""The centre and spread of regression targets, which outliers must not set.

Under the absolute and epsilon-insensitive losses an outlier pulls no harder than any
other row, but through the standard deviation it would inflate epsilon and C. So for
those losses the moments leave it out. The squared error's solution is the same at any
scale, and takes all targets.
"""

import math
from typing import Any

import numpy as np

from nbsgd._budgeted.primal.state import target_moments

ROBUST_LOSSES = ("absolute_error", "epsilon_insensitive")

# An outlier lies this many times as far from the median as this share of the targets
# do. For normal targets that is 6.6 deviations, so that they have none.
_OUTLIER_DISTANCE = 4
_BULK_SHARE = 0.9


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
    weights = np.ones(len(y)) if weights is None else weights
    if loss in ROBUST_LOSSES and weights.any():
        median = float(quantiles(y, weights, 0.5))
        distances = np.abs(y - median)
        # Ties are left out, or targets that are mostly zero would have no spread.
        weights = weights * (distances > 0)
        if weights.any():
            reach = _OUTLIER_DISTANCE * quantiles(distances, weights, _BULK_SHARE)
            return median - reach, median + reach
    return -math.inf, math.inf


def weights_within(
    limits: tuple[float, float], y: np.ndarray, weights: np.ndarray | None
) -> np.ndarray | None:
    """Give the targets beyond the limits a weight of zero."""
    inside = (limits[0] <= y) & (y <= limits[1])
    if inside.all():
        return weights
    return inside * (1.0 if weights is None else weights)


def quantiles(values: np.ndarray, weights: np.ndarray, shares: Any) -> Any:
    """The least values up to which lie these positive shares of the weight."""
    order = np.argsort(values)
    totals = np.cumsum(weights[order])
    return values[order[totals.searchsorted(shares * totals[-1])]]
