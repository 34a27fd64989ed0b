"""The centre and spread of regression targets, which outliers must not set.

Under the absolute and epsilon-insensitive losses an outlier pulls no harder than any
other row, but through the standard deviation it would inflate epsilon and C.
"""

import math
from typing import Any

import numpy as np

from nbsgd._kernel.moments import column_moments

# An outlier lies this many times as far from the median as this share of the targets
# do. For normal targets that is 6.6 deviations, so that they have none.
_OUTLIER_DISTANCE = 4
_BULK_SHARE = 0.9


def target_moments(y: np.ndarray, weights: np.ndarray | None) -> tuple[float, float]:
    """Return the weighted mean and deviation, which is exactly 0 for a constant."""
    if len(y) == 0:
        return 0.0, 0.0
    moments = column_moments(y[:, None], weights)
    return float(moments.mean[0]), float(np.sqrt(moments.variance[0]))


def without_outliers(y: np.ndarray, weights: np.ndarray | None) -> np.ndarray | None:
    """Return the weights, with zero for the outliers."""
    return weights_within(outlier_limits(y, weights), y, weights)


def outlier_limits(y: np.ndarray, weights: np.ndarray | None) -> tuple[float, float]:
    """The limits beyond which a target is an outlier. A sample of y will do."""
    weights = np.ones(len(y)) if weights is None else weights
    if weights.any():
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
