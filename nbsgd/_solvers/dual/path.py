"""The solutions of one problem at ascending values of C, under each rule."""

from collections.abc import Iterator, Sequence
from functools import partial
from math import log

from nbsgd._solvers.dual import screening
from nbsgd._solvers.dual.dual_solver import DualSolver
from nbsgd._solvers.dual.problem import DualPoint
from nbsgd._solvers.dual.solutions import Solution
from nbsgd._solvers.dual.stages import Solve

_BLOCK_LENGTH = 5  # the M of Ogawa et al.
_WAYPOINT_RATIO = 3
_USEFUL_WIDTH = 0.5  # a path ball up to this width fixes many rows


def trace(
    solver: DualSolver, Cs: Sequence[float], reference: DualPoint | None = None
) -> Iterator[tuple[int, Solution]]:
    """Yield each solution, once found, with its index in `Cs`.

    `reference` is an earlier solution to start from.
    """
    rule = solver.settings.screening
    solver.solves_once = len(Cs) == 1
    is_cold = reference is None and rule not in ("auto", None)
    if len(Cs) == 1 and (rule == "dome" or is_cold):
        rule = "gap"  # the others need solutions nearby
    if rule == "dome":
        yield from _trace_in_blocks(solver, Cs)
        return
    for index, C in enumerate(Cs):
        solve = _begin(solver, reference, C)
        if reference and (
            rule == "ball" or (rule == "auto" and _wants_ball(solver, reference, C))
        ):
            solve.screen(screening.path_ball(reference, C, solver.norms))
        elif reference and rule == "intersection":
            score = partial(solver.scores, rows=solver.rows)
            solve.screen(screening.intersection(reference, C, solver.norms, score))
        reference, solution = solve.finish(use_gap=rule == "gap")
        yield index, solution


def _wants_ball(solver: DualSolver, reference: DualPoint, C: float) -> bool:
    """The choice of "auto". The other rules cost more than they save."""
    if solver.has_cache:  # cached values cost less than screening their rows
        return False
    if solver.settings.shrinking and solver.problem.has_intercept:
        return False  # bounding the intercept costs more than screening then saves
    return screening.is_narrow(reference, C, solver.typical_norm, _USEFUL_WIDTH)


def _begin(solver: DualSolver, reference: DualPoint | None, C: float) -> Solve:
    """Start a solve at C, by way of loose ones at smaller C where that is faster."""
    least = max(solver.easy_C, 2 * reference.C if reference else 0)
    waypoints = [C]
    while waypoints[-1] / _WAYPOINT_RATIO >= least:
        waypoints.append(waypoints[-1] / _WAYPOINT_RATIO)
    point = reference or solver.problem.origin(C)
    solve = Solve(solver, point.moved_to(waypoints.pop()))
    solve.pass_through(waypoints[::-1])
    return solve


def _trace_in_blocks(
    solver: DualSolver, Cs: Sequence[float]
) -> Iterator[tuple[int, Solution]]:
    """Algorithm 2 of Ogawa et al. 2013: one dome serves a block of values of C."""
    end = len(Cs) - 1
    near, solution = _begin(solver, None, Cs[0]).finish(use_gap=False)
    yield 0, solution
    last, solution = _begin(solver, near, Cs[end]).finish(use_gap=False)
    yield end, solution
    before = None
    for first in range(0, end, _BLOCK_LENGTH):
        stop, far = min(first + _BLOCK_LENGTH, end), last
        if stop < end:
            far, solution = _find_block_end(solver, Cs[stop], before, near, last)
            yield stop, solution
        # COMPUTESUBPATH
        if first + 1 < stop:
            radius = screening.norm_bound(far, Cs[stop - 1])
            scores = screening.dome(near, Cs[first + 1], radius, solver.norms)
        before = near
        for index in range(first + 1, stop):
            solve = _begin(solver, before, Cs[index])
            solve.screen(scores)
            before, solution = solve.finish(use_gap=False)
            yield index, solution
        near = far


def _find_block_end(
    solver: DualSolver,
    C: float,
    before: DualPoint | None,
    near: DualPoint,
    last: DualPoint,
) -> tuple[DualPoint, Solution]:
    """FINDSB: guess the loss at C, and lower the guess until its dome was right.

    Only CHECKOPTIMALITY, the check of all rows, makes this safe. So the rows that
    such a dome leaves out do not count as screened.
    """
    solve = _begin(solver, near, C)
    loss = _extrapolate_loss(C, before, near, last)
    while True:
        radius = screening.feasible_norm(near, last, loss)
        if (
            solve.guess(screening.dome(near, C, radius, solver.norms))
            or loss <= last.loss
        ):
            return solve.finish(use_gap=False)
        # DECREASESB: double the decrease.
        decrease = near.loss - loss
        loss = max(last.loss, loss - decrease) if decrease > 0 else last.loss


def _extrapolate_loss(
    C: float, before: DualPoint | None, near: DualPoint, last: DualPoint
) -> float:
    """INITIALIZESB: continue the loss linearly in ln C, within its known range."""
    if before is None:
        return last.loss
    slope = (near.loss - before.loss) / log(near.C / before.C)
    return max(last.loss, min(near.loss, near.loss + slope * log(C / near.C)))
