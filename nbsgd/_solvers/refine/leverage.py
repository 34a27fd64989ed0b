"""Rows whose k(x, x) dwarfs that of the others, as an outlier's does under "poly".

A step that is short for all other rows carries such a row far across its loss's kink.
So it never sits out, every Hessian has it, and it counts there with the curvature of
a parabola that lies above its loss, as in iteratively reweighted least squares.
"""

import numpy as np

from nbsgd._core.base.rows import Rows
from nbsgd._core.kernel.products import row_terms
from nbsgd._data.dataset import Dataset
from nbsgd._solvers.primal.problem import PrimalProblem

_HEAVY_RATIO = 10  # to the median k(x, x)
_MOST_HEAVY = 0.05  # of the rows, which bounds the cost of a Hessian


def mark_heavy_rows(problem: PrimalProblem, data: Dataset) -> np.ndarray:
    """Return a mask over all rows of the table."""
    if not problem.space.is_unbounded:
        return np.zeros(len(data.y), bool)
    own = row_terms(problem.space.kernel(float32=False), Rows(data.X), None, True)
    median, high = np.quantile(data.select(own), [0.5, 1 - _MOST_HEAVY])
    return own > max(_HEAVY_RATIO * median, high)


def bounding_curvature(
    problem: PrimalProblem, scores: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """The slope of 1, over each row's distance from the kink and back."""
    distance = problem.objective.kink_distance(scores, targets)
    return 1 / (2 * (distance + problem.y_spread))
