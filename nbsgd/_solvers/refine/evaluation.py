"""A model as measured on the rows, and how closely it is worth solving."""

from typing import NamedTuple

import numpy as np

from nbsgd._solvers.primal.feature_space import Iterate
from nbsgd._solvers.primal.problem import PrimalProblem
from nbsgd._solvers.refine.row_sums import Query
from nbsgd._solvers.refine.support import Support

# The tolerance is a share of the objective. It is tight where a sweep is cheap, and
# grows with the sweep's kernel values, rows x vectors, up to a twentieth of a point.
_TOLERANCE_RANGE = (1e-4, 2e-3)
_FLAT_TOLERANCE = 1e-6  # the least where outlying rows can flatten the objective
_TOLERANCE_PER_VALUE = 5e9  # kernel values at which the share would be 1
# With a tiny C the intercept makes nearly all of the objective. So the tolerance falls
# with the kernel's part of the scores, once that is below this share of the spread.
_FULL_SWING = 0.25
_LEAST_SWING = 1e-4  # of the full one, so that w = 0 has a tolerance too
# A small objective counts as up to this many points, since accuracy is all but settled,
# but never as more than this many times itself.
_SETTLED = 10


class Evaluation(NamedTuple):
    """A model, with the smoothed objective and its gradient [coef, intercept]."""

    support: Support
    query: Query
    value: float
    gradient: np.ndarray
    smoothing_error: float  # what the smoothing adds to the value
    loss: float
    loss_gradient: np.ndarray
    swing: float  # the size of the kernel's part of the scores
    held_out: np.ndarray  # this and the counts are as in `Sums`
    n_lossy: int
    n_sloped: int

    @property
    def model(self) -> Iterate:
        return self.query.model


def tolerance(problem: PrimalProblem, point: Evaluation, rough: bool) -> float:
    """A negligible fall in the objective. A `rough` solve need only compare sizes."""
    n_values = problem.n_rows * point.model.size
    least = _FLAT_TOLERANCE if problem.space.is_unbounded else _TOLERANCE_RANGE[0]
    share = clip(n_values / _TOLERANCE_PER_VALUE, least, _TOLERANCE_RANGE[1])
    value = problem.reducible(point.value)
    gain = share * clip(_SETTLED * problem.loss_unit, value, _SETTLED * value)
    if rough:
        gain = max(gain, _TOLERANCE_RANGE[1] * value)
    return gain * clip(point.swing / _FULL_SWING / problem.y_spread, _LEAST_SWING, 1)


def clip(value: float, low: float, high: float) -> float:
    """NaN gives `low`."""
    return min(value, high) if value > low else low
