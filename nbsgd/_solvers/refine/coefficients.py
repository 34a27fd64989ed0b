"""Solve for the coefficients and the intercept on fixed vectors.

The problem is convex. Huber smoothing rounds its kinks, and is annealed in stages.
Each stage takes L-BFGS steps that are preconditioned by a sampled Hessian.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from nbsgd._common.features import Matrix
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._kernel.precision import kernel_suits_float32, sum_suits_float32
from nbsgd._solvers.primal.feature_space import Iterate
from nbsgd._solvers.primal.problem import PrimalProblem
from nbsgd._solvers.refine.evaluation import Evaluation, clip, tolerance
from nbsgd._solvers.refine.hessian import Hessian
from nbsgd._solvers.refine.incumbent import Incumbent
from nbsgd._solvers.refine.lbfgs import LBFGS
from nbsgd._solvers.refine.plan import Plan
from nbsgd._solvers.refine.row_sums import Query, RowSums
from nbsgd._solvers.refine.support import Support

_STAGES = 10
_ROUNDS = 8  # in a stage, each with a new Hessian
_ROUND_STEPS = 12
_NARROWING = 3
_FIRST_BAND = 0.25  # of the targets' spread: a round seldom moves a score further
_ROWS_TO_HOLD_OUT = 4000  # with fewer, the validation tenth would be too noisy

# Stopping thresholds, as multiples of the tolerance.
# A Newton step gains half of its predicted decrease.
_STEP_GAIN = 0.5
_FIRST_STEP_GAIN = 1e-9  # the sampled Hessian may be poor, so always try one step
_ROUND_GAIN = 4  # a round costs a Hessian and a full sweep, or about four steps
_STAGE_GAIN = 8  # the smoothing's error overstates what narrowing it would gain

_BACKTRACKS = 20
_ARMIJO = 1e-4  # the customary share of the predicted decrease that a step must gain
_BACKTRACK_RANGE = (0.02, 0.6)  # safeguards on the interpolated step length


@dataclass
class SolverState:
    """The state that is carried from one solve to the next."""

    float32: bool  # whether sweeps use float32; once False, it stays False
    band: float = _FIRST_BAND  # shrinking skips rows this far inside zero loss
    is_growing: bool = False  # if so, tolerances are loose and rows are held out
    last: Evaluation | None = None  # the sweep that determined the active rows
    hessian: Hessian | None = None


class CoefficientSolver:
    """Minimises over the coefficients, and offers each full result to `incumbent`."""

    def __init__(
        self,
        problem: PrimalProblem,
        sums: RowSums,
        incumbent: Incumbent,
        pool: ThreadPool,
        plan: Plan,
    ) -> None:
        self.problem, self.sums, self.plan = problem, sums, plan
        self.incumbent, self.pool = incumbent, pool
        self.is_smooth = problem.make_loss().is_smooth
        float32 = kernel_suits_float32(problem.space.spec.is_radial)
        self.state = SolverState(float32 and problem.allows_float32)

    def support(self, vectors: Matrix) -> Support:
        """Prepare to solve on these vectors."""
        return Support(self.problem.space, vectors, self.pool)

    def release(self, support: Support) -> None:
        """Free the matrices of vectors that have been superseded."""
        hessian = self.state.hessian
        support.release(keep_factor=hessian is not None and hessian.support is support)

    def forget(self) -> None:
        """Free the cached evaluation and Hessian."""
        self.state.last = self.state.hessian = None

    def record(self, stage: str) -> None:
        """Report the best model so far."""
        self.incumbent.record(stage, self.sums.n_visited)

    def tolerance(self, evaluation: Evaluation) -> float:
        """The decrease of the objective below which a step is negligible."""
        return tolerance(self.problem, evaluation, loose=self.state.is_growing)

    def evaluate(
        self,
        support: Support,
        model: Iterate,
        smoothing: float,
        positions: bool = False,
    ) -> Evaluation:
        """Sweep all rows, in float32 as long as the coefficients allow."""
        terms_norm = support.largest * float(np.linalg.norm(model.coef))
        self.state.float32 &= sum_suits_float32(terms_norm, self.problem.y_spread)
        holds_out = self.state.is_growing and self.problem.n_rows >= _ROWS_TO_HOLD_OUT
        query = Query(model, smoothing, self.state.float32, positions, holds_out)
        return self._sweep(support, query, None)

    def evaluate_active(
        self,
        support: Support,
        model: Iterate,
        query: Query,
        shrink: bool = True,
        positions: bool = False,
    ) -> Evaluation:
        """Sweep the active rows, after shrinking that set if `shrink` is true.

        Under a smooth loss all rows are active, and only then is `positions` used.
        """
        band = math.inf
        if shrink:
            band = query.smoothing / 2 + self.state.band * self.problem.y_spread
        query = query._replace(model=model, positions=positions and self.is_smooth)
        return self._sweep(support, query, None if self.is_smooth else band)

    def was_last(self, evaluation: Evaluation) -> bool:
        """Whether the last sweep was of this point."""
        return self.state.last is evaluation

    def complete(self, evaluation: Evaluation, positions: bool) -> Evaluation:
        """Evaluate the result of `descend` on all rows, unless that has been done."""
        if self.is_smooth:
            return self.resume(evaluation, positions)
        return self.evaluate(
            evaluation.support, evaluation.model, evaluation.query.smoothing, positions
        )

    def resume(self, evaluation: Evaluation, positions: bool = False) -> Evaluation:
        """Evaluate a point again, unless the last sweep was of this point."""
        if self.was_last(evaluation) and evaluation.query.positions >= positions:
            return evaluation
        return self.evaluate(
            evaluation.support, evaluation.model, evaluation.query.smoothing, positions
        )

    def descend(
        self, start: Evaluation, n_steps: int, reuse: bool, positions: bool = False
    ) -> tuple[Evaluation, bool]:
        """Step from the point last evaluated, and tell whether that converged.

        The result may cover only the active rows: pass it to `complete`.
        `reuse` allows the last Hessian, which must be of these vectors, moved or not.
        `positions` is passed to the sweeps of the last step.
        """
        state = self.state
        if state.hessian is None or not reuse:
            state.hessian = None  # frees its memory first
            state.hessian = Hessian(self.problem, self.sums, start.support, self.pool)
        precondition = partial(state.hessian.solve, start.support)
        lbfgs, current, scaled = LBFGS(), start, precondition(start.gradient)
        for n_left in reversed(range(n_steps)):
            direction = lbfgs.direction(current.gradient, scaled)
            predicted_decrease = -float(np.vdot(direction, current.gradient))
            least = _STEP_GAIN if lbfgs else _FIRST_STEP_GAIN
            if predicted_decrease <= least * self.tolerance(current):
                return current, True
            candidate = self._search(
                current, direction, predicted_decrease, positions and n_left == 0
            )
            if candidate is None:
                state.float32 = False  # rounding may have failed the line search
                return current, not current.query.float32
            if n_left == 0 or self.incumbent.stopped:
                return candidate, False
            step = _flatten(candidate.model) - _flatten(current.model)
            before, scaled = scaled, precondition(candidate.gradient)
            lbfgs.update(step, candidate.gradient - current.gradient, scaled - before)
            current = candidate
        return current, False

    def converge(
        self,
        evaluation: Evaluation,
        stage: str,
        positions: bool = False,
        reuse: bool = False,
    ) -> Evaluation:
        """Solve at the smoothing of the point last evaluated; `reuse` as `descend`."""
        for _ in range(_ROUNDS):
            if self.incumbent.stopped:
                break
            end, converged = self.descend(evaluation, _ROUND_STEPS, reuse)
            start, reuse = evaluation, False
            negligible = _ROUND_GAIN * self.tolerance(end)
            converged |= evaluation.value - end.value < negligible
            # Only the last round's gradient for the positions is of use.
            evaluation = self.complete(end, positions and converged)
            self.record(stage)
            if evaluation.value > start.value + negligible:
                # The inactive rows undid the round's decrease, so stop shrinking.
                self.state.band, evaluation = math.inf, self.resume(start)
            elif evaluation.value - end.value > negligible:
                self.state.band *= 2  # some inactive rows now have a loss
            elif converged:
                break
        return evaluation

    def anneal_smoothing(self, evaluation: Evaluation) -> None:
        """Narrow the smoothing and solve, until its error no longer matters."""
        for _ in range(_STAGES):
            negligible = _STAGE_GAIN * self.tolerance(evaluation)
            if self.incumbent.stopped or evaluation.smoothing_error <= negligible:
                break
            # Fewer rows have curvature, but each has more, so the Hessian is reused.
            query = evaluation.query._replace(
                smoothing=evaluation.query.smoothing / _NARROWING,
                float32=self.state.float32,
            )
            shrink = self.was_last(evaluation)
            evaluation = self.evaluate_active(
                evaluation.support, evaluation.model, query, shrink
            )
            evaluation = self.converge(evaluation, "polish", reuse=True)

    def _sweep(self, support: Support, query: Query, band: float | None) -> Evaluation:
        sums = self.sums.sweep(query, band)
        lam, coef = self.problem.lam, query.model.coef
        scores = coef @ support.gram
        penalty_gradient = lam * scores
        penalty = float(np.vdot(penalty_gradient, coef)) / 2
        if band is None or self.is_smooth:
            loss = sums.loss + float(sums.held_out.sum())
            self.incumbent.offer(query.model, penalty + loss, loss)
        gradient = sums.gradient[: len(coef)].copy()
        gradient[:, :-1] += penalty_gradient + lam * support.ridge * coef
        gradient[:, -1] *= self.problem.settings.fit_intercept
        value = sums.smoothed + penalty + lam / 2 * np.vdot(support.ridge * coef, coef)
        smoothing_error = sums.smoothed - sums.loss
        rms_score = float(np.linalg.norm(scores)) / math.sqrt(max(query.model.size, 1))
        self.state.last = Evaluation(
            support,
            query,
            value,
            gradient,
            smoothing_error,
            sums.loss,
            sums.gradient,
            rms_score,
            sums.held_out,
            sums.n_violators,
            sums.n_with_gradient,
        )
        return self.state.last

    def _search(
        self,
        current: Evaluation,
        direction: np.ndarray,
        predicted_decrease: float,
        positions: bool,
    ) -> Evaluation | None:
        """Backtrack, by quadratic interpolation, until the value falls enough."""
        length, model = 1.0, current.model
        for attempt in range(_BACKTRACKS):
            step = length * direction
            trial = Iterate(
                model.vectors, model.coef + step[:, :-1], model.intercept + step[:, -1]
            )
            # Shrink only on the first attempt: a rejected step's margins mislead.
            candidate = self.evaluate_active(
                current.support, trial, current.query, attempt == 0, positions
            )
            rise = candidate.value - current.value
            if rise <= -_ARMIJO * length * predicted_decrease:
                return candidate
            expected = length * predicted_decrease
            length *= clip(expected / (2 * (rise + expected)), *_BACKTRACK_RANGE)
        return None


def _flatten(model: Iterate) -> np.ndarray:
    return np.column_stack([model.coef, model.intercept])
