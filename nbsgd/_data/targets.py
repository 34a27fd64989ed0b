"""The centre and spread of regression targets, which outliers must not set.

Under the absolute and epsilon-insensitive losses an outlier pulls no harder than any
other row, but through the standard deviation it would inflate epsilon and C.
"""

import math
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_selection import r_regression
from sklearn.metrics import euclidean_distances

from nbsgd._common.arrays import used_columns
from nbsgd._common.features import Matrix
from nbsgd._kernel.moments import column_moments

# An outlier lies this many times as far from the median as this share of the targets
# do. For normal targets that is 6.6 deviations, so that they have none.
_OUTLIER_DISTANCE = 4
_BULK_SHARE = 0.9
# Extreme targets depend on X if their rows' nearest neighbours are extreme too, with a
# chance-corrected agreement above this. Neighbours mean little among many columns, so
# one column with a significant squared correlation above this is also enough.
_LEAST_AGREEMENT = 0.2
_NEIGHBOURS = 5
_CHANCE_CORRELATION = 5  # in standard errors
_COMPARED_ROWS = 1000


def target_moments(y: np.ndarray, weights: np.ndarray | None) -> tuple[float, float]:
    """Return the weighted mean and deviation, which is exactly 0 for a constant."""
    if len(y) == 0:
        return 0.0, 0.0
    moments = column_moments(y[:, None], weights)
    return float(moments.mean[0]), float(np.sqrt(moments.variance[0]))


def without_outliers(
    X: Matrix, y: np.ndarray, weights: np.ndarray | None
) -> np.ndarray | None:
    """Return the weights, with zero for gross outliers and the rest's outliers."""
    weights = weights_within(gross_outlier_limits(X, y, weights), y, weights)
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
            radius = _OUTLIER_DISTANCE * quantiles(distances, weights, _BULK_SHARE)
            return median - radius, median + radius
    return -math.inf, math.inf


def gross_outlier_limits(
    X: Matrix, y: np.ndarray, weights: np.ndarray | None
) -> tuple[float, float]:
    """Return the limits beyond which up to half of the targets are gross outliers.

    Gross outliers lie far from the other targets, make up nearly all of the variance,
    and do not depend on X. The last test keeps a second mode of y from counting.
    """
    weights = np.ones(len(y)) if weights is None else weights
    for low, high in _gaps(y, weights):
        is_extreme = (y < low) | (y > high)
        spread = target_moments(y, weights * ~is_extreme)[1]
        if target_moments(y, weights)[1] <= _OUTLIER_DISTANCE * spread:
            break
        if not _depend_on_features(X, y, weights, is_extreme):
            return low, high
    return -math.inf, math.inf


def _gaps(y: np.ndarray, weights: np.ndarray) -> list[tuple[float, float]]:
    """Widening limits around most targets, to which all the others are outliers."""
    if not weights.any():
        return []
    median = float(quantiles(y, weights, 0.5))
    # Ties are left out, as in `outlier_limits`.
    counted = (weights > 0) & (y != median)
    distances = np.abs(y[counted] - median)
    order = np.argsort(distances)
    distances, totals = distances[order], np.cumsum(weights[counted][order])
    radii = _OUTLIER_DISTANCE * distances[totals.searchsorted(_BULK_SHARE * totals)]
    is_gap = (totals[:-1] > totals[-1:] / 2) & (radii[:-1] < distances[1:])
    radii = radii[:-1][is_gap]
    # One for each power of two is enough.
    firsts = np.unique(np.frexp(radii)[1], return_index=True)[1]
    return [(median - radius, median + radius) for radius in radii[firsts]]


def _depend_on_features(
    X: Matrix, y: np.ndarray, weights: np.ndarray, is_extreme: np.ndarray
) -> bool:
    """Tell whether the extreme targets cluster in X, from a sample of the rows."""
    rows = np.flatnonzero(weights)
    rows = rows[:: -(-len(rows) // _COMPARED_ROWS)]
    extreme = np.flatnonzero(is_extreme & (weights > 0))
    extreme = extreme[:: -(-len(extreme) // _COMPARED_ROWS)]
    both = X[np.r_[extreme, rows]].astype(np.float64)
    if sparse.issparse(both):
        both = used_columns(both)[0]
    else:
        both -= both[0]  # centring avoids cancellation in the distances
    with np.errstate(invalid="ignore"):  # a constant column
        explained = r_regression(both[len(extreme) :], is_extreme[rows] * 1.0) ** 2
    if explained.max() > max(_LEAST_AGREEMENT, _CHANCE_CORRELATION**2 / len(rows)):
        return True
    squares = euclidean_distances(
        both[: len(extreme)], both[len(extreme) :], squared=True
    )
    # A row and its copies are not each other's neighbours.
    is_same = squares <= 1e-9 * squares.mean(axis=1, keepdims=True)
    squares[is_same & (y[extreme, None] == y[rows])] = math.inf
    nearest = np.argsort(squares, axis=1, kind="stable")[:, :_NEIGHBOURS]
    chance = is_extreme[rows].mean()
    return bool(
        is_extreme[rows][nearest].mean() - chance > _LEAST_AGREEMENT * (1 - chance)
    )


def weights_within(
    limits: tuple[float, float], y: np.ndarray, weights: np.ndarray | None
) -> np.ndarray | None:
    """Give the targets beyond the limits a weight of zero."""
    inside = (limits[0] <= y) & (y <= limits[1])
    if inside.all():
        return weights
    return inside * (1.0 if weights is None else weights)


def quantiles(values: np.ndarray, weights: np.ndarray, shares: Any) -> Any:
    """Return the weighted quantiles at these positive shares."""
    order = np.argsort(values)
    totals = np.cumsum(weights[order])
    return values[order[totals.searchsorted(shares * totals[-1])]]
