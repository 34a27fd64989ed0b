"""Rows whose k(x, x) dwarfs that of the others, as an outlier's does under "poly".

A step that is short for all other rows carries such a row far across its loss's kink.
So it never sits out, every Hessian has it, and it counts there with the curvature of
a parabola that lies above its loss, as in iteratively reweighted least squares.
"""

import numpy as np

from nbsgd._budgeted.primal.problem import PrimalProblem
from nbsgd._budgeted.primal.settings import CLASSIFICATION_LOSSES
from nbsgd._budgeted.primal.training_rows import TrainingRows
from nbsgd._core.base.rows import Rows
from nbsgd._core.kernel.products import row_terms

_HEAVY_RATIO = 10  # to the median k(x, x)
_MOST_HEAVY = 0.05  # of the rows, which bounds the cost of a Hessian


def mark_heavy_rows(problem: PrimalProblem, table: TrainingRows) -> np.ndarray:
    """Return a mask over all rows of the table."""
    if not problem.space.is_unbounded:
        return np.zeros(len(table.targets), bool)
    own = row_terms(problem.space.kernel(single=False), Rows(table.X), None, True)
    median, high = np.quantile(table.select(own), [0.5, 1 - _MOST_HEAVY])
    return own > max(_HEAVY_RATIO * median, high)


def bounding_curvature(
    problem: PrimalProblem, scores: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """The slope of 1, over each row's distance from the kink and back."""
    if problem.settings.loss == "squared_error":
        return np.zeros(len(targets))
    if problem.n_outputs > 1:
        distance = np.ptp(np.sort(scores, axis=1)[:, -2:], axis=1)
    elif problem.settings.loss in CLASSIFICATION_LOSSES:
        distance = np.abs(scores[:, 0])
    else:
        distance = np.abs(scores[:, 0] - targets)
    return 1 / (2 * (distance + problem.y_spread))
