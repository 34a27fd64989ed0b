"""Whether more vectors are worth their cost, and which solver finds them cheaper.

Costs are estimated multiply-adds and never clock times, so that a fit can be repeated.
"""

import math

from nbsgd._budgeted.primal.problem import PrimalProblem
from nbsgd._budgeted.refine.coefficients import Evaluation
from nbsgd._budgeted.refine.row_sums import HELD_OUT_SHARE

# A doubling pays if it gains this many points, or this share of the objective.
_PAYING_POINTS = 0.25
_PAYING_SHARE = 0.1
CHEAP_SIZE = 800  # beyond it, the gain that is asked for rises with the size
# Work beyond that of an exact fit, or beyond this if that is more, raises it further.
_FREE_WORK = 6e10
_DECISIVE_POINTS = 4  # a gain that pays at any cost

# Refinement at one size takes about this many sweeps, and for its Hessians and factors,
# which are in float64, this many times the cube of the size.
_SWEEPS = 25
_CUBES = 16
# A dual solver's work for each pair of a row and a vector: kernel values, and the rest.
_DUAL_VALUES = 3
_DUAL_STEPS = 100


def refinement_work(problem: PrimalProblem, size: float) -> float:
    """The cost of filling, solving and moving at one size."""
    return _SWEEPS * problem.n_rows * size * _score_cost(problem) + _CUBES * size**3


def exact_work(problem: PrimalProblem, point: Evaluation) -> float:
    """The cost of solving the dual, whose vectors are the rows that have a slope."""
    n_pairs = problem.n_rows * point.n_sloped
    return n_pairs * (_DUAL_VALUES * _score_cost(problem) + _DUAL_STEPS)


def least_gain(problem: PrimalProblem, objective: float) -> float:
    """The fall in the objective for which a cheap doubling pays."""
    points = _PAYING_POINTS * problem.point * problem.balance
    return min(points, _PAYING_SHARE * objective)


def has_paid(problem: PrimalProblem, before: Evaluation, after: Evaluation) -> bool:
    """Whether a doubling has gained enough for another, also on held-out rows."""
    gain = before.value - after.value
    if after.query.holds_out:
        # A standard error is added, so that few or noisy rows do not end the growth.
        folds = (before.held_out - after.held_out) / HELD_OUT_SHARE
        gain = min(gain, folds.sum() + folds.std(ddof=1) * math.sqrt(len(folds)))
    size = after.model.size
    allowance = max(exact_work(problem, after), _FREE_WORK)
    overrun = max(refinement_work(problem, 2 * size) / allowance, 1)
    asked = least_gain(problem, after.value) * max(size / CHEAP_SIZE, 1) * overrun**2
    return bool(
        gain / _doublings(before, after) > min(asked, _DECISIVE_POINTS * problem.point)
    )


def final_size(problem: PrimalProblem, before: Evaluation, after: Evaluation) -> float:
    """Where the objective would stop paying, if each doubling gained half the last."""
    gain = (before.value - after.value) / _doublings(before, after)
    least, size = least_gain(problem, after.value), after.model.size
    return size * max(gain / least, 2) if gain > least > 0 else size


def _doublings(before: Evaluation, after: Evaluation) -> float:
    return math.log2(after.model.size / before.model.size)


def _score_cost(problem: PrimalProblem) -> float:
    return problem.value_cost + 2 * problem.n_outputs
