"""The solve at one C: float32 stages, float64 residuals, and a final KKT check.

A stage runs the compiled working-set method, in float32 where that is safe and with
shrinking if asked. After it the residuals of all active rows are brought up to date
in float64, which undoes the shrinking and the rounding. Screening sees only those.

A screened row becomes inactive: its residual is not updated until the final check of
all rows (inactive.py).
"""

from collections.abc import Sequence
from dataclasses import replace
from time import perf_counter

import numpy as np

from nbsgd._core.dual.active_set import ActiveSet
from nbsgd._core.dual.screening import proven_rows
from nbsgd._solvers.dual.dual_solver import DualSolver
from nbsgd._solvers.dual.inactive import InactiveSet
from nbsgd._solvers.dual.problem import DualPoint, inner
from nbsgd._solvers.dual.progress import Status
from nbsgd._solvers.dual.screening import Interval, gap_ball
from nbsgd._solvers.dual.solutions import Solution

# The factor by which a stage reduces the violation. Float32 allows little more.
_SHORT_STAGE, _MEDIUM_STAGE, _LONG_STAGE = 1 / 20, 1 / 200, 1 / 10_000
_MIN_STAGE_STEPS = 200_000
_RECORD_ROWS = 1 << 20  # active rows, summed over the rounds between two records


class Solve:
    """One problem at one C, from a given start."""

    def __init__(self, solver: DualSolver, start: DualPoint) -> None:
        self._began, self._solver = perf_counter(), solver
        self._tol = solver.settings.tol
        self._n_steps = self._n_active = 0
        self._step_limit = solver.settings.step_limit(len(solver.rows))
        self._active_rows, self._inactive = solver.rows, InactiveSet(solver)
        self._at_zero, self._at_bound = np.zeros((2, len(solver.rows)), bool)
        self._start_at(start)

    def _start_at(self, start: DualPoint) -> None:
        self._C, self._box, self._dual = start.C, start.box, start.dual
        self._coef, self._residual = start.coef.copy(), start.residual.copy()
        self._float32, self._stalled = self._solver.may_use_float32(start.C), False
        self._n_rounds = 0

    def pass_through(self, Cs: Sequence[float]) -> None:
        """Solve loosely before moving on to each of the ascending `Cs`.

        The last is the C of this solve. Screening must wait until after this.
        """
        progress = self._solver.progress
        for C in Cs:
            violation = self._box.violation(self._coef, self._residual)
            if violation > self._tol and not self._must_end:
                self._run_stage(max(self._tol, violation * _MEDIUM_STAGE), report=False)
            if progress.detailed:
                point = replace(self._point(), C=Cs[-1])
                progress.report(
                    self._status(point.objective, point.gap, self._n_active)
                )
            self._start_at(self._point().moved_to(C))

    def screen(self, scores: Interval) -> None:
        """Fix the rows that safe bounds on the optimal scores prove to be optimal."""
        self._fix(self._optimal_within(scores))

    def guess(self, scores: Interval) -> bool:
        """Solve without the rows that unproven bounds fix. Tell if it is optimal."""
        self._deactivate(self._optimal_within(scores))
        self._solve_active(use_gap=False)
        return self._check_all_rows()

    def finish(self, *, use_gap: bool) -> tuple[DualPoint, Solution]:
        """Solve, screening with the gap ball on the way if `use_gap`."""
        self._solve_active(use_gap)
        while not self._check_all_rows():
            # A row that is optimal in the end can still violate by more than tol now.
            self._solve_active(use_gap=False)
        point = self._point()
        return point, Solution(
            self._status(point.objective, point.gap, self._n_active),
            self._coef.compress(self._coef != 0),
            point.intercept,
            point.loss,
            self._box.violation(self._coef, self._residual),
            perf_counter() - self._began,
            self._at_zero,
            self._at_bound,
        )

    def _point(self) -> DualPoint:
        return DualPoint(self._solver.problem, self._C, self._coef, self._residual)

    @property
    def _estimates(self) -> bool:
        """Whether rows without a loss may end on float32 residuals."""
        return self._float32 and self._solver.may_estimate

    @property
    def _must_end(self) -> bool:
        out_of_steps = self._n_steps >= self._step_limit
        return out_of_steps or self._stalled or self._solver.deadline.poll()

    def _solve_active(self, use_gap: bool) -> None:
        """Run stages until the active rows are within the tolerance."""
        while True:
            rows = self._active_rows
            box = self._box.take(rows)
            coef, residual = self._coef[rows], self._residual[rows]
            violation = box.violation(coef, residual)
            is_over = violation <= self._tol or self._must_end
            if use_gap and not (is_over and self._n_steps):
                norms = self._solver.norms[rows]
                low, high = gap_ball(box, coef, residual, norms, self._dual)
                self._fix(proven_rows(box, coef, low, high))
            if is_over:
                return
            goal = self._stage_goal(violation, use_gap)
            # The gap ball assumes that all inactive rows are proven optimal.
            defers = self._estimates and not use_gap
            self._run_stage(goal, report=self._solver.progress.detailed, defers=defers)

    def _stage_goal(self, violation: float, use_gap: bool) -> float:
        """Stages end in a product, so they are long unless the gap ball needs them."""
        if not use_gap:
            goal = violation * _LONG_STAGE
        elif self._solver.settings.shrinking:
            goal = violation * _MEDIUM_STAGE
        else:
            goal = violation * _SHORT_STAGE
        # The last one aims a little beyond tol, to leave room for its rounding.
        return goal if goal > 3 * self._tol else 0.8 * self._tol

    def _run_stage(self, goal: float, *, report: bool, defers: bool = False) -> None:
        """With `defers`, the rows still at zero wait for the final check."""
        before, solver = self._coef.copy(), self._solver
        active, coef = solver.active_set(self._float32), self._coef
        n_rows = len(self._active_rows)
        clock = solver.final_product_timer(self._float32)

        def final_product_seconds() -> float:
            n_moved = int(np.count_nonzero(coef != before))
            if defers and solver.has_float32_cache:  # rows at zero then cost little
                return clock(min(n_rows, n_moved + active.size), n_moved)
            return clock(n_rows, n_moved)

        solver.deadline.final_product_seconds = final_product_seconds
        try:
            active.start(self._box, coef, self._active_rows, self._residual)
            self._advance(active, goal, report)
        finally:
            solver.deadline.final_product_seconds = lambda: 0.0
        if defers and (active.violation <= goal or self._must_end):
            self._deactivate(((coef == 0) & (before == 0))[self._active_rows], before)
        rows = self._active_rows
        change = self._coef - before
        moves = self._solver.scores(change, rows)
        gain = inner(change[rows], self._residual[rows] - moves / 2)
        gain -= self._box.epsilon * (np.abs(self._coef) - np.abs(before)).sum()
        if self._float32 and not gain > active.gain / 2:
            self._float32 = False  # rounding has misled the stage
            if not gain > 0:
                self._coef = before
                return
        self._stalled = not change.any()
        self._residual[rows] -= moves
        self._dual += gain

    def _advance(self, active: ActiveSet, goal: float, report: bool) -> None:
        """Run a stage's rounds. A step limit ends it in case shrinking was wrong."""
        progress = self._solver.progress
        n_steps = max(_MIN_STAGE_STEPS, 20 * active.size, self._n_steps)
        n_steps = min(n_steps, self._step_limit - self._n_steps)
        earlier, unfinished = self._n_steps, True
        while unfinished and not self._solver.deadline.poll():
            n_rounds = 1 + min(
                self._n_rounds // 2, _RECORD_ROWS // (active.size + 4096)
            )
            unfinished = active.advance(goal, n_steps, n_rounds)
            self._n_steps, self._n_active = earlier + active.n_steps, active.size
            self._n_rounds += n_rounds
            if report:
                progress.report(self._estimate(active))

    def _estimate(self, active: ActiveSet) -> Status:
        """The state during a stage, taking the rows that are not active as optimal."""
        rows, residual = active.state()
        box, coef = self._box.take(rows), self._coef[rows]
        gap = box.loss_and_gap(coef, residual, box.intercept(coef, residual))[1]
        return self._status(self._dual + active.gain + gap, gap, len(rows))

    def _status(self, objective: float, gap: float, n_active: int) -> Status:
        support = self._solver.problem.positions.compress(self._coef != 0)
        n_screened = int(np.count_nonzero(self._at_zero | self._at_bound))
        return Status(self._n_steps, objective, gap, n_active, n_screened, support)

    def _optimal_within(self, scores: Interval) -> np.ndarray:
        """Mark the rows whose coefficients are optimal. All must be active."""
        target = self._solver.problem.target
        low, high = target - scores[1], target - scores[0]
        return proven_rows(self._box, self._coef, low, high)

    def _fix(self, proven: np.ndarray) -> None:
        rows = self._deactivate(proven)
        at_zero = self._coef[rows] == 0
        self._at_zero[rows], self._at_bound[rows] = at_zero, ~at_zero

    def _deactivate(
        self, marked: np.ndarray, coef: np.ndarray | None = None
    ) -> np.ndarray:
        """Deactivate the marked active rows, whose residuals are those of `coef`."""
        rows = self._active_rows.compress(marked)
        if len(rows):
            self._inactive.add(rows, self._coef.copy() if coef is None else coef)
            self._active_rows = self._active_rows.compress(~marked)
        return rows

    def _check_all_rows(self) -> bool:
        """Reactivate rows, and tell whether the solve is over."""
        stays = self._inactive.reconstruct(
            self._box, self._coef, self._residual, estimates=self._estimates
        )
        residual = self._inactive.estimated(self._residual)
        if self._box.violation(self._coef, residual) <= self._tol or self._must_end:
            self._residual, self._active_rows = residual, self._solver.rows
            self._inactive = InactiveSet(self._solver)
            return True
        self._active_rows = self._solver.rows.compress(~stays)
        return False
