"""High-leverage rows, whose k(x, x) is far above the rest, as under "poly".

A step that is short for all other rows carries such a row far across its loss's kink.
So it is never shrunk away and is in every Hessian sample, with the curvature of a
quadratic upper bound on its loss, as in iteratively reweighted least squares.
"""

import numpy as np

from nbsgd._core.base.rows import Rows
from nbsgd._core.kernel.products import row_terms
from nbsgd._data.dataset import Dataset
from nbsgd._solvers.primal.problem import PrimalProblem

_LEVERAGE_RATIO = 10  # to the median k(x, x)
_MAX_LEVERAGE_SHARE = 0.05  # of the rows, which bounds the cost of a Hessian


def high_leverage_mask(problem: PrimalProblem, data: Dataset) -> np.ndarray:
    """Return a mask over all rows of the data set."""
    if not problem.space.is_unbounded:
        return np.zeros(len(data.y), bool)
    diagonal = row_terms(problem.space.kernel(float32=False), Rows(data.X), None, True)
    median, high = np.quantile(data.select(diagonal), [0.5, 1 - _MAX_LEVERAGE_SHARE])
    return diagonal > max(_LEVERAGE_RATIO * median, high)


def bounding_curvature(
    problem: PrimalProblem, scores: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """The curvature 1 / (2 d) of the upper bound, at a distance d from the kink."""
    distance = problem.objective.kink_distance(scores, targets)
    return 1 / (2 * (distance + problem.y_spread))
