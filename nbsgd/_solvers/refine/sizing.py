"""Whether more vectors are worth their cost, and which solver finds them cheaper.

Costs are estimated multiply-adds and never clock times, so that a fit can be repeated.
"""

import math
from typing import NamedTuple

from nbsgd._solvers.primal.problem import PrimalProblem
from nbsgd._solvers.refine.evaluation import Evaluation
from nbsgd._solvers.refine.row_sums import HELD_OUT_SHARE

# A doubling must gain this many loss units, or this share of the objective.
_MIN_GAIN_UNITS = 0.25
_MIN_GAIN_SHARE = 0.1
_CHEAP_SIZE = 800  # beyond it, the required gain rises with the size
# It rises further with work beyond that of an exact fit, or beyond this much, which
# takes a second or so.
_FREE_WORK = 6e10
# A doubling this cheap is tried before the dual, if that has more vectors. Not so where
# a class is rare: its recall comes last, and its dual solution is small.
_SLIGHT_WORK = _FREE_WORK / 3
_LONGEST_GROWTH = 3  # a doubling stretches this far to reach the cap
_DECISIVE_GAIN = 4  # loss units: a gain that justifies any cost

# Refinement at one size takes about this many sweeps, and for its Hessians and factors,
# which are in float64, this many times the cube of the size.
_SWEEPS = 25  # twice as many for several classes, which share one Hessian
_CUBES = 16
_ALL_SIZES = 2  # the smaller sizes and the last moves take as much again
# A dual solver's work for each pair of a row and a vector: kernel values, and the rest.
_DUAL_VALUES = 3
_DUAL_STEPS = 100


def refinement_work(problem: PrimalProblem, size: float) -> float:
    """The cost of filling, solving and moving at one size."""
    # Under the squared error, the shared Hessian is each target's own.
    n_sweeps = _SWEEPS * min(problem.n_outputs, 2 - problem.objective.is_quadratic)
    return n_sweeps * problem.n_rows * size * _score_cost(problem) + _CUBES * size**3


def exact_work(problem: PrimalProblem, evaluation: Evaluation) -> float:
    """The cost of solving the dual, whose support is the rows of non-zero gradient."""
    n_pairs = problem.n_rows * evaluation.n_with_gradient
    return n_pairs * (_DUAL_VALUES * _score_cost(problem) + _DUAL_STEPS)


def next_size(size: int, cap: int) -> int:
    """Double a size, or go to the cap if that is near."""
    return 2 * size if _LONGEST_GROWTH * size <= cap else cap


def least_gain(problem: PrimalProblem, objective: float) -> float:
    """The least decrease of the objective that justifies a cheap doubling."""
    absolute = _MIN_GAIN_UNITS * problem.loss_unit * problem.balance
    return min(absolute, _MIN_GAIN_SHARE * objective)


class Doubling(NamedTuple):
    """The gain of growing to `evaluation`, per doubling of the size."""

    problem: PrimalProblem
    evaluation: Evaluation
    gain: float  # in the objective
    held_out_gain: float  # infinite if unknown
    decay: float  # the factor by which the gains are expected to fall

    @classmethod
    def between(
        cls,
        problem: PrimalProblem,
        before: Evaluation,
        after: Evaluation,
        last: "Doubling | None",
    ) -> "Doubling":
        """Without `last` there is no held-out gain, since SGD saw all of the rows."""
        count = math.log2(after.model.size / before.model.size)
        held_out_gain = math.inf
        if after.query.holds_out and last is not None:
            # A standard error is added, so that few or noisy rows do not end growth.
            folds = (before.held_out - after.held_out) / HELD_OUT_SHARE
            held_out_gain = folds.sum() + folds.std(ddof=1) * math.sqrt(len(folds))
        gain = (before.value - after.value) / count
        decay = max(last.gain / gain, 2) if last is not None and gain > 0 else 2
        return cls(problem, after, gain, float(held_out_gain) / count, decay)

    @property
    def justifies_another(self) -> bool:
        """Whether the gain justifies another doubling."""
        problem, size = self.problem, self.evaluation.model.size
        allowance = max(exact_work(problem, self.evaluation), _FREE_WORK)
        overrun = max(refinement_work(problem, 2 * size) / allowance, 1)
        required = least_gain(problem, self.evaluation.value) * max(
            size / _CHEAP_SIZE, 1
        )
        required = min(required * overrun**2, _DECISIVE_GAIN * problem.loss_unit)
        return self._discounted_gain > required

    @property
    def _discounted_gain(self) -> float:
        """The lesser gain, discounted if the gains fall faster than by half."""
        return min(self.gain, self.held_out_gain) * 2 / self.decay

    def remaining_work(self, cap: int) -> float:
        """The cost of further growth, or 0 if the dual's larger model is not wanted."""
        problem, evaluation = self.problem, self.evaluation
        least = least_gain(problem, evaluation.value)
        if not self._discounted_gain > least > 0:
            return 0.0
        next_work = refinement_work(problem, 2 * evaluation.model.size)
        is_smaller = (
            _LONGEST_GROWTH * evaluation.model.size < evaluation.n_with_gradient
        )
        if is_smaller and next_work < _SLIGHT_WORK * problem.balance:
            return 0.0
        n_doublings = max(math.log(self.gain / least, self.decay), 1)
        size = evaluation.model.size * 2**n_doublings
        size = min(size, cap, problem.space.dimension)
        work = refinement_work(problem, size)
        is_much_smaller = 2 * size < evaluation.n_violators
        if size <= evaluation.model.size or (is_much_smaller and work < _FREE_WORK):
            return 0.0
        return _ALL_SIZES * work


def _score_cost(problem: PrimalProblem) -> float:
    return problem.value_cost + 2 * problem.n_outputs
