"""Keep a polynomial regression from swinging far from the bulk of the rows.

The noise that steps leave in w is harmless at a typical row, but grows with k(x, x),
which at an outlying row is a million times larger. An exact model is held down there by
the few outlying rows that it has seen, whereas steps soon forget those. So they are
kept, and the average takes one joint implicit step on all of them.
"""

import numpy as np

from nbsgd._budgeted.primal.cholesky import Cholesky
from nbsgd._budgeted.primal.feature_space import FeatureSpace, Model
from nbsgd._budgeted.primal.settings import CLASSIFICATION_LOSSES, BudgetedSettings
from nbsgd._budgeted.primal.training_rows import TrainingRows
from nbsgd._budgeted.stream.frame import Frame
from nbsgd._budgeted.stream.held import HeldRows, copy_rows, weights_of
from nbsgd._core.base.rows import Rows
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._core.kernel.products import row_terms

_FAR_FACTOR = 10  # times the typical k(x, x)
_MOST_ROWS = 256
_MOST_VECTORS = 512  # that take part in the step, which is cubic in their number
_BULK_ROWS = 30  # that each typical vector stands for, and whose scores are to stay
_RIDGE = 1e-8
_ROUNDS = 4  # of reweighted least squares, for the losses that are not squared
_KINK_WIDTH = 0.1  # as a share of the typical residual


def needs_far_rows(settings: BudgetedSettings, frame: Frame) -> bool:
    """Only the size of a score can swing, so labels are safe."""
    is_curved = settings.kernel == "poly" and settings.degree > 1
    is_regression = settings.loss not in CLASSIFICATION_LOSSES
    is_averaged = settings.average > 0 and frame.is_tempered(settings)
    return is_curved and is_regression and is_averaged


def with_far_rows(held: HeldRows, table: TrainingRows, frame: Frame) -> HeldRows:
    """Keep the farthest of the held and the new rows. Returns `held` if none is new."""
    least = _FAR_FACTOR * frame.diagonal
    diagonals = _diagonals(frame.space, table)
    if not (diagonals > least).any():
        return held
    old = _diagonals(frame.space, held.table()) if held.n_rows else np.empty(0)
    if len(old) == _MOST_ROWS:
        least = old.min()
    new = np.flatnonzero(diagonals > least)
    if len(new) == 0:
        return held
    joined = held.plus(copy_rows(table, new), 0, len(new)).table()
    order = np.argsort(-np.r_[old, diagonals[new]], kind="stable")
    return HeldRows.of(copy_rows(joined, order[:_MOST_ROWS]))


def fit_far_rows(
    model: Model, far: TrainingRows, loss: str, rate: float, frame: Frame
) -> Model:
    """Take the step, which trades the far rows' losses against change elsewhere."""
    pool, space, diagonal = ThreadPool(1), frame.space, frame.diagonal
    chosen = np.arange(model.size)[-_MOST_VECTORS:]
    gram = space.gram(model.vectors[chosen], pool)
    lengths = np.sqrt(np.abs(gram.diagonal()))
    lengths[lengths == 0] = 1
    gram /= lengths
    bulk = gram[np.abs(gram.diagonal() * lengths) <= _FAR_FACTOR * diagonal]
    metric = gram / lengths[:, None] + _BULK_ROWS * rate * bulk.T @ bulk
    basis = Cholesky(metric, _RIDGE, pool)
    values = space.matrix(far.X, model.vectors, pool)
    features = basis.divide(values[:, chosen] / lengths)
    residuals = far.targets - values @ model.coef[0] - model.intercept
    products, slack = features @ features.T, np.ones(far.n_rows)
    for _ in range(1 if loss == "squared_error" else _ROUNDS):
        ridges = slack / (rate * weights_of(far))
        duals = Cholesky(products + np.diag(ridges), 0, pool).solve(residuals[None])
        left = np.abs(duals[0] * ridges)
        slack = np.maximum(left, _KINK_WIDTH * np.median(left))
    coef = model.coef.copy()
    coef[:, chosen] += basis.divide(duals @ features, transposed=True) / lengths
    return model._replace(coef=coef)


def _diagonals(space: FeatureSpace, table: TrainingRows) -> np.ndarray:
    return row_terms(space.kernel(single=False), Rows(table.X), table.chosen, True)
