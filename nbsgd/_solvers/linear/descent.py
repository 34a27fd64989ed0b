"""Minimise lam/2 |w|^2 + mean loss over the weight vectors and the intercept.

Huber smoothing rounds the loss's kinks, and is narrowed in stages. A stage has rounds
of preconditioned L-BFGS steps, which shrink the rows to those near a loss. Each round
ends with a sweep of all rows, and the best model of those sweeps is kept.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning

from nbsgd._common.memory import require_memory
from nbsgd._common.monitor import Monitor
from nbsgd._common.warning import warn_caller
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._model.scoring import weight_vectors
from nbsgd._solvers.linear.preconditioner import Preconditioner
from nbsgd._solvers.linear.sums import WeightSums
from nbsgd._solvers.primal.feature_space import Iterate
from nbsgd._solvers.primal.problem import PrimalProblem
from nbsgd._solvers.refine.evaluation import clip
from nbsgd._solvers.refine.incumbent import Incumbent
from nbsgd._solvers.refine.lbfgs import LBFGS

_MOST_ROUNDS = 200
_ROUND_STEPS = 36
_COPIES = 48  # of the model, most of them in the memory of L-BFGS
# In the targets' spread. Above 2, the hinge is curved at w = 0.
_FIRST_SMOOTHING, _NARROWING = 2.5, 4
_FIRST_BAND = 4.0  # smoothings; rows that are further from a loss sit out a round

# The tolerance is a share of the objective, which is tight where a sweep is cheap.
_TOLERANCE_RANGE, _TOLERANCE_PER_VALUE = (1e-6, 2e-4), 5e9
# With a tiny C the intercept makes nearly all of the objective. So the tolerance falls
# with the scores' deviation, once that is below this share of the targets' spread.
_FULL_RMS, _LEAST_RMS = 0.25, 1e-4
_ROUND_GAIN, _STAGE_GAIN = 4, 8  # in tolerances: the least that is worth another

_TRIALS = 40
_ARMIJO, _WOLFE = 1e-4, 0.9  # the customary conditions on a step's length
_BACKTRACK_RANGE = (0.02, 0.6)


class Evaluation(NamedTuple):
    """A model, with the smoothed objective, its gradient, and the true objective."""

    model: np.ndarray
    value: float
    gradient: np.ndarray
    objective: float


class WeightSolver:
    """Offers its models to `incumbent`, as weight vectors and an identity."""

    def __init__(
        self,
        problem: PrimalProblem,
        sums: WeightSums,
        monitor: Monitor,
        pool: ThreadPool,
    ) -> None:
        self.problem, self.sums, self.pool = problem, sums, pool
        self._shape = n_outputs, width = problem.n_outputs, len(sums.columns) + 1
        require_memory(
            8.0 * _COPIES * n_outputs * width,
            f"Fitting {n_outputs:,} weight vectors of {width - 1:,} columns",
            "Use fewer columns or classes, or partial_fit.",
        )
        zero = self._to_iterate(np.zeros(self._shape))
        self.incumbent = Incumbent(monitor, zero, monitor.first_step)
        is_smooth = problem.make_loss().is_smooth
        self._smoothing = 0.0 if is_smooth else _FIRST_SMOOTHING * problem.y_spread
        self._band = _FIRST_BAND

    def solve(self, start: Iterate | None) -> Incumbent:
        """Go from w = 0, or from `start` if that is better."""
        evaluation, last = self._begin(start), None
        for _ in range(_MOST_ROUNDS):
            precondition = Preconditioner(self.problem, self.sums, self.pool)
            evaluation, is_solved = self._round(evaluation, precondition)
            self.incumbent.record("polish", self.sums.n_visited)
            if self.incumbent.stopped:
                break
            if is_solved:
                negligible = _STAGE_GAIN * self._tolerance(evaluation, precondition)
                if not self._smoothing or _gap(last, evaluation) <= negligible:
                    break
                # The solution is piecewise linear in the smoothing, so extrapolate.
                trend = evaluation.model - (last or evaluation).model
                last, self._smoothing = evaluation, self._smoothing / _NARROWING
                evaluation = self._evaluate(evaluation.model + trend / _NARROWING)
        else:
            warn_caller(
                f"The linear model was still improving after {_MOST_ROUNDS} rounds. "
                "Scale the features or lower C, or go on with warm_start=True.",
                ConvergenceWarning,
            )
        return self.incumbent

    def _begin(self, start: Iterate | None) -> Evaluation:
        zero = self._evaluate(np.zeros(self._shape))
        if not math.isfinite(zero.value):
            raise OverflowError
        if start is None:
            return zero
        evaluation = self._evaluate(self._from_iterate(start))
        if not evaluation.objective < zero.objective:
            return self._evaluate(zero.model)
        # A wide smoothing would lead away from a start that is nearly the solution.
        self._smoothing /= _NARROWING**2
        return self._evaluate(evaluation.model)

    def _round(
        self, start: Evaluation, precondition: Preconditioner
    ) -> tuple[Evaluation, bool]:
        """Step from the last sweep, and tell whether this smoothing is solved."""
        self.sums.shrink(self._band * self._smoothing or math.inf)
        end, is_solved = self._descend(start, precondition)
        evaluation = self._evaluate(end.model)
        negligible = _ROUND_GAIN * self._tolerance(evaluation, precondition)
        if evaluation.value - end.value <= negligible:
            return evaluation, is_solved or start.value - evaluation.value <= negligible
        self._band *= 2  # rows that sat out have gained a loss
        if evaluation.value > start.value:
            evaluation = self._search(start, end.model - start.model, True) or start
            evaluation = self._evaluate(evaluation.model)
        return evaluation, False

    def _descend(
        self, current: Evaluation, precondition: Preconditioner
    ) -> tuple[Evaluation, bool]:
        lbfgs, scaled = LBFGS(), precondition(current.gradient)
        values = [current.value]
        for _ in range(_ROUND_STEPS):
            direction = lbfgs.direction(current.gradient, scaled)
            candidate = self._search(current, direction, False)
            if candidate is None:
                return current, True
            values.append(candidate.value)
            if self.incumbent.stopped:
                return candidate, False
            # One step's gain is too erratic to go by.
            if len(values) > 3 and values[-4] - candidate.value <= self._tolerance(
                candidate, precondition
            ):
                return candidate, True
            before, scaled = scaled, precondition(candidate.gradient)
            change = candidate.gradient - current.gradient
            lbfgs.update(candidate.model - current.model, change, scaled - before)
            current = candidate
        return current, False

    def _search(
        self, current: Evaluation, direction: np.ndarray, is_full: bool
    ) -> Evaluation | None:
        """Bracket a step that meets Wolfe's conditions. None means that none gains."""
        slope = float(np.vdot(direction, current.gradient))
        low, length, high, best = 0.0, 1.0, math.inf, None
        for _ in range(_TRIALS):
            if not current.value + length * slope < current.value:
                break
            candidate = self._evaluate(current.model + length * direction, is_full)
            rise, expected = candidate.value - current.value, length * slope
            if not rise <= _ARMIJO * expected:
                high = length
            elif np.vdot(direction, candidate.gradient) < _WOLFE * slope:
                low, best = length, candidate
            else:
                return candidate
            if low:
                length = min(8 * low, (low + high) / 2)
            else:  # the minimum of the interpolating parabola
                length *= clip(expected / (2 * (expected - rise)), *_BACKTRACK_RANGE)
        return best

    def _evaluate(self, model: np.ndarray, is_full: bool = True) -> Evaluation:
        loss, smoothed, gradient = self.sums.sweep(model, self._smoothing, is_full)
        coef, lam = model[:, :-1], self.problem.lam
        penalty = lam / 2 * float(np.einsum("ij,ij", coef, coef))
        gradient[:, :-1] += lam * coef
        gradient[:, -1] *= self.problem.settings.fit_intercept
        if is_full and penalty + loss < self.incumbent.objective:
            self.incumbent.offer(self._to_iterate(model), penalty + loss, loss)
        return Evaluation(model, penalty + smoothed, gradient, penalty + loss)

    def _tolerance(self, evaluation: Evaluation, precondition: Preconditioner) -> float:
        """A negligible fall in the objective."""
        problem = self.problem
        n_values = problem.n_rows * evaluation.model.size
        share = clip(n_values / _TOLERANCE_PER_VALUE, *_TOLERANCE_RANGE)
        rms_score = precondition.rms_score(evaluation.model) / (
            _FULL_RMS * problem.y_spread
        )
        return (
            share * problem.reducible(evaluation.value) * clip(rms_score, _LEAST_RMS, 1)
        )

    def _to_iterate(self, model: np.ndarray) -> Iterate:
        """Write the model for the plain linear kernel, on all columns of X."""
        space, n_outputs = self.problem.space, self.problem.n_outputs
        vectors, intercept = model[:, :-1].copy(), model[:, -1].copy()
        if space.is_shifted:
            intercept -= vectors @ space.centre[0]
        if space.wide:
            used = sp.csr_array(vectors)
            arrays = used.data, self.sums.columns[used.indices], used.indptr
            vectors = sp.csr_array(arrays, (n_outputs, space.centre.shape[1]))
        return Iterate(vectors, np.eye(n_outputs), intercept)

    def _from_iterate(self, start: Iterate) -> np.ndarray:
        """Undo `_to_iterate`. Weights of columns that are not in use are dropped."""
        space, columns = self.problem.space, self.sums.columns
        weights = sp.coo_array(weight_vectors(start.vectors, start.coef))
        kept, model = np.isin(weights.col, columns), np.zeros(self._shape)
        indices = columns.searchsorted(weights.col[kept])
        model[weights.row[kept], indices] = weights.data[kept]
        model[:, -1] = start.intercept * self.problem.settings.fit_intercept
        if space.is_shifted:
            model[:, -1] += model[:, :-1] @ space.centre[0]
        return model


def _gap(last: Evaluation | None, evaluation: Evaluation) -> float:
    """Bound a stage's objective above the least, given the stage before.

    The smoothed minimum is convex in the smoothing, so it stays above their secant.
    """
    if last is None:
        return math.inf
    return (
        evaluation.objective
        - evaluation.value
        + (last.value - evaluation.value) / (_NARROWING - 1)
    )
