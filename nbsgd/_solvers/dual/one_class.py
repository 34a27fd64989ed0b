"""The one-class problem of Schölkopf et al. (2001).

Minimise ``c.K.c / 2`` with ``0 <= c <= weight`` and ``sum(c) = nu sum(weight)``. That
is the usual dual with targets of zero, since steps in pairs keep their first sum.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._solvers.dual.batches import Unfinished, WarmStart
from nbsgd._solvers.dual.dual_solver import DualSolver
from nbsgd._solvers.dual.nu_search import SharedSteps
from nbsgd._solvers.dual.problem import ROUNDING, take_in_order
from nbsgd._solvers.dual.progress import SolveProgress
from nbsgd._solvers.dual.settings import SolverSettings
from nbsgd._solvers.dual.solutions import Solution
from nbsgd._solvers.dual.training import Training

# An offset below this share of the largest possible score counts as zero.
_MIN_OFFSET = 1e-6
# This share of the offset exceeds the rounding of kernel values to float32.
_ROUNDING_MARGIN = 5e-7


class OneClassTraining(Training):
    """Finds the region that holds all but a share `nu` of the weight."""

    _sums_to_zero = False

    def _solve(
        self,
        task: Unfinished,
        settings: SolverSettings,
        pool: ThreadPool,
        progress: SolveProgress,
        warm: WarmStart | None,
    ) -> Iterator[tuple[int, Solution]]:
        problem = self.problems.problem(task.number, settings)
        zeros = np.zeros(len(problem))
        problem = replace(problem, target=zeros, lower=zeros)
        start = warm(task.number, problem)[0] if warm else None
        upper, total = problem.upper, self.nu * float(problem.upper.sum())
        coef = take_in_order(upper if start is None else start.clip(0, upper), total)
        if (missing := total - coef.sum()) > ROUNDING * total:
            coef = np.minimum(coef + take_in_order(upper - coef, missing), upper)
        steps = SharedSteps(progress)
        solver = DualSolver(problem, self._source, settings, pool, steps)
        largest = total * solver.typical_norm**2 or 1.0
        point, unit = solver.point(coef, 1.0), min(1.0, largest)
        # Scores shrink with nu and the weights, so tol is relative to a small offset.
        while True:
            settings = replace(settings, tol=self.settings.tol * unit)
            point, solution = steps.solve(solver, point, settings)
            offset = max(abs(solution.intercept), _MIN_OFFSET * largest)
            if not solution.violation <= settings.tol or offset > unit / 2:
                break
            unit = offset
        # The primal has one more term, -offset * sum(c).
        objective = solution.status.objective + solution.intercept * total
        # Only a row at its bound may lie outside. Those on the margin score zero up to
        # tol, so the offset goes below them all, and rounding never decides a label.
        intercept = point.residual[point.coef < upper].max(initial=solution.intercept)
        solution = solution._replace(
            status=solution.status._replace(objective=objective),
            intercept=float(intercept) + _ROUNDING_MARGIN * offset,
            violation=solution.violation / unit,
        )
        yield 0, solution
