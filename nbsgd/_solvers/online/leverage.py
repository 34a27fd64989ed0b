"""Keep a polynomial regression from swinging far from the bulk of the rows.

The noise that steps leave in w is harmless at a typical row, but grows with k(x, x),
which at an outlying row is a million times larger. An exact model is held down there by
the few outlying rows that it has seen, whereas steps soon forget those. So they are
kept, and the average takes one joint implicit step on all of them.
"""

import numpy as np

from nbsgd._core.base.rows import Rows
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._core.kernel.products import row_terms
from nbsgd._data.dataset import Dataset
from nbsgd._objective.base import Objective
from nbsgd._solvers.online.held import HeldRows, copy_rows, weights_of
from nbsgd._solvers.online.statistics import StreamStatistics
from nbsgd._solvers.primal.cholesky import Cholesky
from nbsgd._solvers.primal.feature_space import FeatureSpace, Iterate
from nbsgd._solvers.primal.settings import BudgetedSettings

_FAR_FACTOR = 10  # times the typical k(x, x)
_MOST_ROWS = 256
_MOST_VECTORS = 512  # that take part in the step, which is cubic in their number
_BULK_ROWS = 30  # that each typical vector stands for, and whose scores are to stay
_RIDGE = 1e-8
_ROUNDS = 4  # of reweighted least squares, for the losses that are not squared
_KINK_WIDTH = 0.1  # as a share of the typical residual


def needs_leverage_rows(
    settings: BudgetedSettings, statistics: StreamStatistics
) -> bool:
    """Only the size of a score can swing, so labels are safe."""
    is_curved = settings.kernel == "poly" and settings.degree > 1
    is_regression = not settings.objective.is_classification
    is_averaged = settings.average > 0 and statistics.is_normalised(settings)
    return is_curved and is_regression and is_averaged


def with_leverage_rows(
    held: HeldRows, data: Dataset, statistics: StreamStatistics
) -> HeldRows:
    """Keep the farthest of the held and the new rows. Returns `held` if none is new."""
    least = _FAR_FACTOR * statistics.diagonal
    diagonals = _diagonals(statistics.space, data)
    if not (diagonals > least).any():
        return held
    old = _diagonals(statistics.space, held.data()) if held.n_rows else np.empty(0)
    if len(old) == _MOST_ROWS:
        least = old.min()
    new = np.flatnonzero(diagonals > least)
    if len(new) == 0:
        return held
    joined = held.plus(copy_rows(data, new), 0, len(new)).data()
    order = np.argsort(-np.r_[old, diagonals[new]], kind="stable")
    return HeldRows.of(copy_rows(joined, order[:_MOST_ROWS]))


def fit_leverage_rows(
    model: Iterate,
    leverage_rows: Dataset,
    objective: Objective,
    rate: float,
    statistics: StreamStatistics,
) -> Iterate:
    """Take the step, which trades the far rows' losses against change elsewhere."""
    pool, space, diagonal = ThreadPool(1), statistics.space, statistics.diagonal
    chosen = np.arange(model.size)[-_MOST_VECTORS:]
    gram = space.gram(model.vectors[chosen], pool)
    lengths = np.sqrt(np.abs(gram.diagonal()))
    lengths[lengths == 0] = 1
    gram /= lengths
    bulk = gram[np.abs(gram.diagonal() * lengths) <= _FAR_FACTOR * diagonal]
    metric = gram / lengths[:, None] + _BULK_ROWS * rate * bulk.T @ bulk
    basis = Cholesky(metric, _RIDGE, pool)
    values = space.matrix(leverage_rows.X, model.vectors, pool)
    features = basis.divide(values[:, chosen] / lengths)
    residuals = leverage_rows.columns_of_y - values @ model.coef.T - model.intercept
    products, sizes = features @ features.T, rate * weights_of(leverage_rows)
    duals = np.array([_duals(objective, products, sizes, own) for own in residuals.T])
    coef = model.coef.copy()
    coef[:, chosen] += basis.divide(duals @ features, transposed=True) / lengths
    return model._replace(coef=coef)


def _duals(
    objective: Objective, products: np.ndarray, sizes: np.ndarray, residuals: np.ndarray
) -> np.ndarray:
    """Solve the step for one target, by reweighted least squares."""
    slack, pool = np.ones(len(sizes)), ThreadPool(1)
    for _ in range(1 if objective.is_quadratic else _ROUNDS):
        ridges = slack / sizes
        [duals] = Cholesky(products + np.diag(ridges), 0, pool).solve(residuals[None])
        left = np.abs(duals * ridges)
        slopes = 2 * np.where(duals > 0, objective.quantile, 1 - objective.quantile)
        slack = np.maximum(left, _KINK_WIDTH * np.median(left)) / slopes
    return duals


def _diagonals(space: FeatureSpace, data: Dataset) -> np.ndarray:
    return row_terms(space.kernel(float32=False), Rows(data.X), data.chosen, True)
