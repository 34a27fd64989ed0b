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
from nbsgd._solvers.refine.sizing import Doubling, next_size, refinement_work

# The iterate to continue from and its budget, or None if the fit is done.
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


def refine(solver: CoefficientSolver, warm_start: Iterate | None) -> None:
    """Improve on the model in `solver.incumbent`, or on a better `warm_start`."""
    settings, model = solver.problem.settings, _best_start(solver, warm_start)
    require_refinement_memory(model.size)
    solver.state.is_growing = settings.budget == "auto"
    evaluation = solver.evaluate(
        solver.support(model.vectors), model, _first_smoothing(solver)
    )
    solver.incumbent.record("average", 0)
    if solver.problem.space.is_unbounded and not solver.incumbent.stopped:
        evaluation = rebase(solver, evaluation)
    if solver.state.is_growing:
        solved = _solve_auto(solver, evaluation)
    else:
        size = settings.budget if isinstance(settings.budget, int) else model.size
        solved = _solve_budget(solver, evaluation, size)
    if solved is None:
        return
    evaluation, size = solved
    moved = _move(solver, evaluation, size, _MOVES)
    if moved is not evaluation:
        evaluation = solver.converge(solver.resume(moved), "polish", reuse=True)
    solver.anneal_smoothing(evaluation)
    if not (solver.incumbent.is_recorded or solver.incumbent.stopped):
        solver.record("move")  # a trial step can improve the model without a move


def _best_start(solver: CoefficientSolver, warm_start: Iterate | None) -> Iterate:
    """Choose by the objective, where SGD's model is not the only candidate."""
    problem, model = solver.problem, solver.incumbent.best
    largest, others = problem.settings.largest_size, []
    if warm_start is not None and warm_start.size <= (largest or warm_start.size):
        others.append(warm_start)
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
    solver: CoefficientSolver, evaluation: Evaluation, size: int, stage: str
) -> Evaluation:
    """Add vectors up to `size`, for as long as there are rows that need them.

    The size at most doubles between solves, so that a poor model picks few of them.
    """
    is_solved = False
    while not solver.incumbent.stopped:
        before, n_vectors = evaluation, evaluation.model.size
        count = min(size - n_vectors, max(n_vectors, FIRST_AUTO_SIZE))
        if count > 0:
            evaluation = add_vectors(solver, evaluation, count)
        if is_solved and evaluation.model.size == n_vectors:
            break
        evaluation = solver.converge(
            evaluation, stage, _should_move(solver, evaluation, size)
        )
        lacks_candidates = evaluation.model.size < n_vectors + count
        if (
            is_solved
            and lacks_candidates
            and before.value - evaluation.value < solver.tolerance(evaluation)
        ):
            break
        is_solved = True
    return evaluation


def _should_move(solver: CoefficientSolver, evaluation: Evaluation, size: int) -> bool:
    """Only a full budget gains: below it, every violator is a support vector."""
    settings, space = solver.problem.settings, solver.problem.space
    is_tight = settings.budget is not None and 0 < size < solver.problem.n_rows
    is_full = is_tight and evaluation.model.size >= size
    return is_full and settings.kernel == "rbf" and not space.wide


def _move(
    solver: CoefficientSolver, evaluation: Evaluation, size: int, n_moves: int
) -> Evaluation:
    if solver.incumbent.stopped or not (
        n_moves and _should_move(solver, evaluation, size)
    ):
        return evaluation
    moved = move_vectors(solver, solver.resume(evaluation, positions=True), n_moves)
    return evaluation if moved.model is evaluation.model else moved


def _solve_budget(
    solver: CoefficientSolver, evaluation: Evaluation, size: int
) -> Solved:
    """Fill the budget or, if it is large and leaves room to spare, solve the dual."""
    budget, n_rows = solver.problem.settings.budget, solver.problem.n_rows
    cap = n_rows if budget is None else min(size, n_rows)
    needed = min(
        max(evaluation.n_with_gradient, evaluation.model.size),
        solver.problem.space.dimension,
    )
    if solver.plan.min_dual_size < needed <= cap:
        work = solver.plan.dual_work_ratio * refinement_work(solver.problem, needed)
        if ExactRoute(solver, cap, "polish").try_within(work, evaluation):
            return None
    return _fill(solver, evaluation, size, "polish"), size


def _solve_auto(solver: CoefficientSolver, evaluation: Evaluation) -> Solved:
    """Grow, and then solve to full tolerance, with the held-out rows included."""
    if (grown := _grow(solver, evaluation)) is None or solver.incumbent.stopped:
        return None
    (evaluation, size), solver.state.is_growing = grown, False
    evaluation = solver.evaluate(
        evaluation.support, evaluation.model, evaluation.query.smoothing
    )
    if evaluation.model.size < size:
        evaluation = _fill(solver, evaluation, size, "polish")
    else:
        positions = _should_move(solver, evaluation, size)
        evaluation = solver.converge(evaluation, "polish", positions, reuse=True)
    return evaluation, evaluation.model.size


def _grow(solver: CoefficientSolver, evaluation: Evaluation) -> Solved:
    """Double the size while the gain justifies it, or until the dual is cheaper."""
    problem, incumbent = solver.problem, solver.incumbent
    cap = min(problem.settings.max_budget, problem.n_rows)
    size = min(max(FIRST_AUTO_SIZE, evaluation.model.size), cap)
    route, last = ExactRoute(solver, cap, "grow"), None

    def is_solved_within(work: float) -> bool:
        is_solved = route.try_within(solver.plan.dual_work_ratio * work, evaluation)
        if is_solved and route.is_capped:
            _warn_of_cap(problem, cap)
        return is_solved

    is_large = size > solver.plan.min_dual_size
    if is_large and is_solved_within(refinement_work(problem, size)):
        return None  # a warm start, from a large model
    evaluation = _fill(solver, evaluation, size, "polish")
    while evaluation.model.size >= size and not incumbent.stopped:
        if size >= cap:
            _warn_of_cap(problem, cap)
            break
        before, size = evaluation, next_size(size, cap)
        require_refinement_memory(size)
        evaluation = _fill(solver, evaluation, size, "grow")
        solver.release(before.support)
        if evaluation.model.size < size or incumbent.stopped:
            break
        # The dual is considered before the moves, which it would make needless.
        unmoved = Doubling.between(problem, before, evaluation, last)
        if is_solved_within(unmoved.remaining_work(cap)):
            return None
        evaluation = _move(solver, evaluation, size, _GROWING_MOVES)
        last = Doubling.between(problem, before, evaluation, last)
        if not last.justifies_another:
            break
    return evaluation, size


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
