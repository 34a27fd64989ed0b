"""After the SGD passes: fill or grow the support, move it, and anneal the smoothing."""

from typing import TypeAlias

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from nbsgd._common.memory import require_memory
from nbsgd._common.warning import warn_caller
from nbsgd._solvers.primal.feature_space import Iterate
from nbsgd._solvers.primal.problem import PrimalProblem
from nbsgd._solvers.primal.settings import REFINEMENT_BYTES
from nbsgd._solvers.refine.coefficients import CoefficientSolver
from nbsgd._solvers.refine.evaluation import Evaluation
from nbsgd._solvers.refine.exact_route import ExactRoute
from nbsgd._solvers.refine.growth import add_vectors, rebase
from nbsgd._solvers.refine.positions import move_vectors
from nbsgd._solvers.refine.sizing import (
    CHEAP_SIZE,
    Doubling,
    next_size,
    refinement_work,
)

# A point to go on from, and the size that it may have; None if the fit is over.
Solved: TypeAlias = tuple[Evaluation, int] | None

FIRST_AUTO_SIZE = 100
_MOVES = 50
_GROWING_MOVES = 6  # at each size on the way


def require_refinement_memory(size: int) -> None:
    """Refuse a support whose matrices cannot fit."""
    require_memory(
        REFINEMENT_BYTES * size**2,
        f"Refining {size:,} support vectors",
        "Lower budget or max_budget, or set refine=False.",
    )


def refine(solver: CoefficientSolver, rival: Iterate | None) -> None:
    """Improve on the model in `solver.incumbent`, or on a `rival` that is better."""
    settings, model = solver.problem.settings, _best_start(solver, rival)
    require_refinement_memory(model.size)
    solver.state.is_growing = settings.budget == "auto"
    point = solver.evaluate(
        solver.support(model.vectors), model, _first_smoothing(solver)
    )
    solver.incumbent.record("average", 0)
    if solver.problem.space.is_unbounded and not solver.incumbent.stopped:
        point = rebase(solver, point)
    if solver.state.is_growing:
        solved = _solve_auto(solver, point)
    else:
        size = settings.budget if isinstance(settings.budget, int) else model.size
        solved = _solve_budget(solver, point, size)
    if solved is None:
        return
    point, size = solved
    moved = _move(solver, point, size, _MOVES)
    if moved is not point:
        point = solver.converge(solver.resume(moved), "polish", reuse=True)
    solver.anneal_smoothing(point)
    if not (solver.incumbent.is_recorded or solver.incumbent.stopped):
        solver.record("move")  # a probe can gain where no move is worth its cost


def _best_start(solver: CoefficientSolver, rival: Iterate | None) -> Iterate:
    """Choose by the objective, where SGD's model is not the only candidate."""
    problem, model = solver.problem, solver.incumbent.best
    largest, others = problem.settings.largest_size, []
    if rival is not None and rival.size <= (largest or rival.size):
        others.append(rival)
    if not problem.space.spec.is_definite:  # then SGD may have diverged
        others.append(Iterate(model.vectors, 0 * model.coef, 0 * model.intercept))
    if others:
        with np.errstate(over="ignore", invalid="ignore"):
            for start in (model, *others):
                support = solver.support(start.vectors)
                solver.evaluate(support, start, _first_smoothing(solver))
    return solver.incumbent.best


def _first_smoothing(solver: CoefficientSolver) -> float:
    """A smoothing that spans the margin, or the typical residual."""
    problem = solver.problem
    if solver.is_smooth:
        return 0.0
    return 1.0 if problem.objective.is_classification else problem.y_spread / 2


def _fill(
    solver: CoefficientSolver, point: Evaluation, size: int, stage: str
) -> Evaluation:
    """Add vectors up to `size`, for as long as there are rows that need them.

    The size at most doubles between solves, so that a poor model picks few of them.
    """
    is_solved = False
    while not solver.incumbent.stopped:
        before, n_vectors = point, point.model.size
        count = min(size - n_vectors, max(n_vectors, FIRST_AUTO_SIZE))
        if count > 0:
            point = add_vectors(solver, point, count)
        if is_solved and point.model.size == n_vectors:
            break
        point = solver.converge(point, stage, _should_move(solver, point, size))
        is_starved = point.model.size < n_vectors + count
        if (
            is_solved
            and is_starved
            and before.value - point.value < solver.tolerance(point)
        ):
            break
        is_solved = True
    return point


def _should_move(solver: CoefficientSolver, point: Evaluation, size: int) -> bool:
    """With room to spare, every row that matters already has a vector of its own."""
    settings, space = solver.problem.settings, solver.problem.space
    is_tight = settings.budget is not None and 0 < size < solver.problem.n_rows
    is_full = is_tight and point.model.size >= size
    return is_full and settings.kernel == "rbf" and not space.wide


def _move(
    solver: CoefficientSolver, point: Evaluation, size: int, n_moves: int
) -> Evaluation:
    if solver.incumbent.stopped or not (n_moves and _should_move(solver, point, size)):
        return point
    moved = move_vectors(solver, solver.resume(point, positions=True), n_moves)
    return point if moved.model is point.model else moved


def _solve_budget(solver: CoefficientSolver, point: Evaluation, size: int) -> Solved:
    """Fill the budget or, if it is large and leaves room to spare, solve the dual."""
    budget, n_rows = solver.problem.settings.budget, solver.problem.n_rows
    cap = n_rows if budget is None else min(size, n_rows)
    needed = min(max(point.n_sloped, point.model.size), solver.problem.space.dimension)
    if CHEAP_SIZE < needed <= cap:
        work = refinement_work(solver.problem, needed)
        if ExactRoute(solver, cap, "polish").try_within(work, point):
            return None
    return _fill(solver, point, size, "polish"), size


def _solve_auto(solver: CoefficientSolver, point: Evaluation) -> Solved:
    """Grow, and then solve closely and with the rows that were held out."""
    if (grown := _grow(solver, point)) is None or solver.incumbent.stopped:
        return None
    (point, size), solver.state.is_growing = grown, False
    point = solver.evaluate(point.support, point.model, point.query.smoothing)
    if point.model.size < size:
        point = _fill(solver, point, size, "polish")
    else:
        positions = _should_move(solver, point, size)
        point = solver.converge(point, "polish", positions, reuse=True)
    return point, point.model.size


def _grow(solver: CoefficientSolver, point: Evaluation) -> Solved:
    """Double the size for as long as that pays, or until the dual is cheaper."""
    problem, incumbent = solver.problem, solver.incumbent
    cap = min(problem.settings.max_budget, problem.n_rows)
    size = min(max(FIRST_AUTO_SIZE, point.model.size), cap)
    route, last = ExactRoute(solver, cap, "grow"), None

    def is_solved_within(work: float) -> bool:
        is_solved = route.try_within(work, point)
        if is_solved and route.is_capped:
            _warn_of_cap(problem, cap)
        return is_solved

    if size > CHEAP_SIZE and is_solved_within(refinement_work(problem, size)):
        return None  # a warm start, from a large model
    point = _fill(solver, point, size, "polish")
    while point.model.size >= size and not incumbent.stopped:
        if size >= cap:
            _warn_of_cap(problem, cap)
            break
        before, size = point, next_size(size, cap)
        require_refinement_memory(size)
        point = _fill(solver, point, size, "grow")
        solver.release(before.support)
        if point.model.size < size or incumbent.stopped:
            break
        # The dual is considered before the moves too, which it would make needless.
        for n_moves in (0, _GROWING_MOVES):
            point = _move(solver, point, size, n_moves)
            doubling = Doubling.between(problem, before, point, last)
            if is_solved_within(doubling.work_to_spare(cap)):
                return None
        if not (last := doubling).has_paid:
            break
    return point, size


def _warn_of_cap(problem: PrimalProblem, cap: int) -> None:
    if cap >= problem.n_rows:
        return
    kind = "Classifier" if problem.objective.is_classification else "Regressor"
    warn_caller(
        f"The model was still improving when it reached max_budget={cap} vectors. "
        "Raise max_budget or the memory limit for more accuracy, or set budget to a "
        "number to accept it. "
        f"On data this intricate, nbsgd.Local{kind} is often the better choice.",
        ConvergenceWarning,
    )
