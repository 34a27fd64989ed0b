"""A model's objective and gradient, and the solver's stopping tolerance."""

from typing import NamedTuple

import numpy as np

from nbsgd._solvers.primal.feature_space import Iterate
from nbsgd._solvers.primal.problem import PrimalProblem
from nbsgd._solvers.refine.row_sums import Query
from nbsgd._solvers.refine.support import Support

# The tolerance is a share of the objective. It is tight where a sweep is cheap, and
# grows with the sweep's kernel values, rows x vectors, up to 0.05 loss units.
_TOLERANCE_RANGE = (1e-4, 2e-3)
_FLAT_TOLERANCE = 1e-6  # for unbounded kernels, whose outliers flatten the objective
_TOLERANCE_PER_VALUE = 5e9  # kernel values at which the share would be 1
# With a tiny C the intercept makes nearly all of the objective. So the tolerance falls
# with the kernel's part of the scores, once that is below this share of the spread.
_FULL_RMS_SCORE = 0.25
_MIN_SCORE_FACTOR = 1e-4  # a floor on that factor, so that w = 0 has a tolerance too
# Accuracy hardly changes once the objective is small. So an objective is raised to this
# many loss units, but to no more than this many times its value.
_OBJECTIVE_FLOOR = 10


class Evaluation(NamedTuple):
    """A model, with the smoothed objective and its gradient [coef, intercept]."""

    support: Support
    query: Query
    value: float
    gradient: np.ndarray
    smoothing_error: float  # what the smoothing adds to the value
    loss: float
    loss_gradient: np.ndarray
    rms_score: float  # of w.phi(z) over the support vectors z
    held_out: np.ndarray  # this and the counts are as in `Sums`
    n_violators: int
    n_with_gradient: int

    @property
    def model(self) -> Iterate:
        return self.query.model


def tolerance(problem: PrimalProblem, evaluation: Evaluation, loose: bool) -> float:
    """A negligible decrease of the objective. A `loose` one serves to compare sizes."""
    n_values = problem.n_rows * evaluation.model.size
    least = _FLAT_TOLERANCE if problem.space.is_unbounded else _TOLERANCE_RANGE[0]
    share = clip(n_values / _TOLERANCE_PER_VALUE, least, _TOLERANCE_RANGE[1])
    value = problem.reducible(evaluation.value)
    gain = share * clip(
        _OBJECTIVE_FLOOR * problem.loss_unit, value, _OBJECTIVE_FLOOR * value
    )
    if loose:
        gain = max(gain, _TOLERANCE_RANGE[1] * value)
    return gain * clip(
        evaluation.rms_score / _FULL_RMS_SCORE / problem.y_spread, _MIN_SCORE_FACTOR, 1
    )


def clip(value: float, low: float, high: float) -> float:
    """Clip a value to [low, high]. NaN gives `low`."""
    return min(value, high) if value > low else low
