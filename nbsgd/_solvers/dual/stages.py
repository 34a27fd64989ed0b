"""The solve at one C: rough stages, exact residuals between them, a check at the end.

A stage runs the compiled working-set method, in float32 where that is safe and with
shrinking if asked. After it the residuals of all rows in play are brought up to date
in float64, which undoes the shrinking and the rounding. Screening sees only those.

A row that is set aside leaves the computation: its residual stands still until the
check of all rows (aside.py).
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

# The share of the violation that a stage leaves. Float32 could not leave much less.
_SHORT_STAGE, _MEDIUM_STAGE, _LONG_STAGE = 1 / 20, 1 / 200, 1 / 10_000
_FEWEST_STAGE_STEPS = 200_000
_RECORD_ROWS = 1 << 20  # active rows, summed over the rounds between two records


class Solve:
    """One problem at one C, from a given start."""

    def __init__(self, solver: DualSolver, start: DualPoint) -> None:
        self._began, self._solver = perf_counter(), solver
        self._tol = solver.settings.tol
        self._n_steps = self._n_active = 0
        self._step_limit = solver.settings.step_limit(len(solver.rows))
        self._in_play, self._aside = solver.rows, InactiveSet(solver)
        self._at_zero, self._at_bound = np.zeros((2, len(solver.rows)), bool)
        self._start_at(start)

    def _start_at(self, start: DualPoint) -> None:
        self._C, self._box, self._dual = start.C, start.box, start.dual
        self._coef, self._residual = start.coef.copy(), start.residual.copy()
        self._rough, self._stalled = self._solver.may_be_rough(start.C), False
        self._n_rounds = 0

    def pass_through(self, Cs: Sequence[float]) -> None:
        """Solve roughly before moving on to each of the ascending `Cs`.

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
        self._fix(self._settled_by(scores))

    def guess(self, scores: Interval) -> bool:
        """Solve without the rows that unproven bounds settle. Tell if that is it."""
        self._leave_out(self._settled_by(scores))
        self._descend(use_gap=False)
        return self._check_all_rows()

    def finish(self, *, use_gap: bool) -> tuple[DualPoint, Solution]:
        """Solve, screening with the gap ball on the way if `use_gap`."""
        self._descend(use_gap)
        while not self._check_all_rows():
            # A row that is optimal in the end can still violate by more than tol now.
            self._descend(use_gap=False)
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
        return self._rough and self._solver.may_estimate

    @property
    def _must_end(self) -> bool:
        out_of_steps = self._n_steps >= self._step_limit
        return out_of_steps or self._stalled or self._solver.deadline.poll()

    def _descend(self, use_gap: bool) -> None:
        """Run stages until the rows in play are within the tolerance."""
        while True:
            rows = self._in_play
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
            # The gap ball takes the rows that are set aside as proven.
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
        """If it `defers`, a stage leaves the rows still at zero to the last check."""
        before, solver = self._coef.copy(), self._solver
        solver.end_slow_sweeps(self._n_steps, before)
        active, coef = solver.active_set(self._rough), self._coef
        n_rows, clock = len(self._in_play), solver.closing_clock(self._rough)

        def closing_seconds() -> float:
            n_moved = int(np.count_nonzero(coef != before))
            if defers and solver.has_rough_cache:  # far rows then cost next to nothing
                return clock(min(n_rows, n_moved + active.size), n_moved)
            return clock(n_rows, n_moved)

        solver.deadline.closing_seconds = closing_seconds
        try:
            active.start(self._box, coef, self._in_play, self._residual)
            self._advance(active, goal, report)
        finally:
            solver.deadline.closing_seconds = float
        if defers and (active.violation <= goal or self._must_end):
            self._leave_out(((coef == 0) & (before == 0))[self._in_play], before)
        rows = self._in_play
        change = self._coef - before
        moves = self._solver.scores(change, rows)
        gain = inner(change[rows], self._residual[rows] - moves / 2)
        gain -= self._box.epsilon * (np.abs(self._coef) - np.abs(before)).sum()
        if self._rough and not gain > active.gain / 2:
            self._rough = False  # rounding has misled the stage
            if not gain > 0:
                self._coef = before
                return
        self._stalled = not change.any()
        self._residual[rows] -= moves
        self._dual += gain

    def _advance(self, active: ActiveSet, goal: float, report: bool) -> None:
        """Work on a stage. It is cut short in time to mend a bad shrinking."""
        progress = self._solver.progress
        n_steps = max(_FEWEST_STAGE_STEPS, 20 * active.size, self._n_steps)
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

    def _settled_by(self, scores: Interval) -> np.ndarray:
        """Mark the rows whose coefficients are optimal. All must be in play."""
        target = self._solver.problem.target
        low, high = target - scores[1], target - scores[0]
        return proven_rows(self._box, self._coef, low, high)

    def _fix(self, proven: np.ndarray) -> None:
        rows = self._leave_out(proven)
        at_zero = self._coef[rows] == 0
        self._at_zero[rows], self._at_bound[rows] = at_zero, ~at_zero

    def _leave_out(
        self, settled: np.ndarray, coef: np.ndarray | None = None
    ) -> np.ndarray:
        """Set aside the marked rows in play, whose residuals are those of `coef`."""
        rows = self._in_play.compress(settled)
        if len(rows):
            self._aside.add(rows, self._coef.copy() if coef is None else coef)
            self._in_play = self._in_play.compress(~settled)
        return rows

    def _check_all_rows(self) -> bool:
        """Bring rows back into play, and tell whether the solve is over."""
        stays = self._aside.recall(
            self._box, self._coef, self._residual, estimates=self._estimates
        )
        residual = self._aside.estimated(self._residual)
        if self._box.violation(self._coef, residual) <= self._tol or self._must_end:
            self._residual, self._in_play = residual, self._solver.rows
            self._aside = InactiveSet(self._solver)
            return True
        self._in_play = self._solver.rows.compress(~stays)
        return False
