"""Find a linear trend in time, where the folds test on later rows.

Time is a feature whose held-out values lie beyond the training values in every fold.
Its slope comes from a ridge regression on all features, so that seasons and other
causes do not bias it. It is used if carrying it on predicts the held-out rows better
than stopping it at the end of the training range.
"""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.linear_model import Ridge

from nbsgd._data.folds import Fold
from nbsgd._model.trended import Trend
from nbsgd._selection.metric.targets import Targets

_BEYOND = 0.9  # of each fold's held-out rows
_MOST_ROWS = 20_000
_RIDGE, _TIME_SCALE = 1.0, 100.0  # time is magnified, so that it is not shrunk


def find_trends(features: Any, targets: Targets, folds: list[Fold]) -> list[Trend]:
    """Return the trend of each fold's training rows and then of all rows, or none."""
    if targets.n_classes or sparse.issparse(features):
        return []
    if (time := _find_time(features, folds)) is None:
        return []
    y, gain, trends = targets.spread * targets.summary[:, 0], 0.0, []
    for train, test, _ in folds:
        trend, ridge = _fit(features, y, targets.weight, train, time)
        low, high = features[train].min(axis=0), features[train].max(axis=0)
        clipped = features[test].clip(low, high)
        errors = y[test] - ridge(clipped)
        further = trend.apply(features[test]) - trend.apply(clipped)
        gain += targets.weight[test] @ (errors**2 - (errors - further) ** 2)
        trends.append(trend)
    if not gain > 0:
        return []
    return [*trends, _fit(features, y, targets.weight, np.arange(len(y)), time)[0]]


def _find_time(features: np.ndarray, folds: list[Fold]) -> int | None:
    """Of several, take the one with the fewest ties, and then the first."""
    reached, passed = [], []
    for train, test, _ in folds:
        old, new = features[train], features[test]
        margins = np.array([new - old.max(axis=0), old.min(axis=0) - new])
        reached.append((margins >= 0).mean(axis=1) * (np.ptp(old, axis=0) > 0))
        passed.append((margins > 0).mean(axis=1))
    shares = (np.mean(passed, axis=0) * (np.min(reached, axis=0) >= _BEYOND)).max(0)
    return int(shares.argmax()) if shares.any() else None


def _fit(
    features: np.ndarray, y: np.ndarray, weight: np.ndarray, rows: np.ndarray, time: int
) -> tuple[Trend, Any]:
    """Return the trend of some rows, and the ridge regression's predict function."""
    rows = rows[:: 1 + len(rows) // _MOST_ROWS]
    X = features[rows]
    centre, scale = X.mean(axis=0), X.std(axis=0)
    scale[(np.ptp(X, axis=0) == 0) | (scale == 0)] = np.inf
    scale[time] /= _TIME_SCALE
    ridge = Ridge(_RIDGE).fit((X - centre) / scale, y[rows], weight[rows])
    trend = Trend(time, float(centre[time]), float(ridge.coef_[time] / scale[time]))
    return trend, lambda new: ridge.predict((new - centre) / scale)
