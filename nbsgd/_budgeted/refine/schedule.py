"""After the SGD passes: fill or grow the support, move it, and polish."""

from sklearn.exceptions import ConvergenceWarning

from nbsgd._budgeted.primal.feature_space import Model
from nbsgd._budgeted.primal.settings import CLASSIFICATION_LOSSES
from nbsgd._budgeted.refine.coefficients import CoefficientSolver, Evaluation
from nbsgd._budgeted.refine.growth import add_vectors
from nbsgd._budgeted.refine.positions import move_vectors
from nbsgd._common.memory import require_memory
from nbsgd._common.warning import warn_caller

FIRST_AUTO_SIZE = 100
# Growth pays if a doubling gains this many points, or this share of the objective.
_PAYING_POINTS = 0.25
_PAYING_SHARE = 0.1
_CHEAP_SIZE = 800  # beyond it, the gain that is asked for rises with the size
_MOVES = 50
_GROWING_MOVES = 6  # at each size on the way
_MATRICES = 8  # of vectors x vectors, that are held at once during a move


def require_refinement_memory(size: int) -> None:
    """Refuse a support whose matrices cannot fit."""
    require_memory(
        _MATRICES * 8.0 * size**2,
        f"Refining {size:,} support vectors",
        "Lower budget or max_budget, or set refine=False.",
    )


def refine(solver: CoefficientSolver, stage: str, rival: Model | None) -> None:
    """Improve on the model in `solver.incumbent`, or on a `rival` that is better.

    The first record, of that model as it is, gets the name `stage`.
    """
    settings, model = solver.problem.settings, solver.incumbent.best
    if rival is not None and rival.size <= (settings.largest_size or rival.size):
        for start in (model, rival):
            solver.evaluate(
                solver.support(start.vectors), start, _first_smoothing(solver)
            )
        model = solver.incumbent.best
    require_refinement_memory(model.size)
    point = solver.evaluate(
        solver.support(model.vectors), model, _first_smoothing(solver)
    )
    solver.incumbent.record(stage, 0)
    if settings.budget == "auto":
        point = _grow(solver, point)
        size = point.model.size
    else:
        size = settings.budget if isinstance(settings.budget, int) else model.size
        point = _fill(solver, point, size, "polish")
    moved = _move(solver, point, size, _MOVES)
    if moved is not point:
        point = solver.converge(solver.resume(moved), "polish", reuse=True)
    solver.anneal_smoothing(point)


def _first_smoothing(solver: CoefficientSolver) -> float:
    """A smoothing that spans the margin, or the typical residual."""
    problem = solver.problem
    if solver.is_smooth:
        return 0.0
    is_hinge = problem.settings.loss in CLASSIFICATION_LOSSES
    return 1.0 if is_hinge else problem.y_spread / 2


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
    if solver.incumbent.stopped or not _should_move(solver, point, size):
        return point
    moved = move_vectors(solver, solver.resume(point, positions=True), n_moves)
    return point if moved.model is point.model else moved


def _grow(solver: CoefficientSolver, point: Evaluation) -> Evaluation:
    """Double the size until that no longer pays."""
    problem = solver.problem
    cap = min(problem.settings.max_budget, problem.n_rows)
    size = min(max(FIRST_AUTO_SIZE, point.model.size), cap)
    point = _move(solver, _fill(solver, point, size, "polish"), size, _GROWING_MOVES)
    while point.model.size >= size and not solver.incumbent.stopped:
        if size >= cap:
            if cap < problem.n_rows:
                _warn_of_cap(cap)
            break
        before, size = point, 2 * size if 3 * size <= cap else cap
        require_refinement_memory(size)
        point = _move(solver, _fill(solver, point, size, "grow"), size, _GROWING_MOVES)
        worth = min(_PAYING_POINTS * problem.point, _PAYING_SHARE * point.value)
        worth *= max(size / _CHEAP_SIZE, 1) * (size / before.model.size - 1)
        if before.value - point.value < worth:
            break
    return point


def _warn_of_cap(cap: int) -> None:
    warn_caller(
        f"The model was still improving when it reached max_budget={cap} vectors. "
        "Raise max_budget for more accuracy, or set budget to a number to accept it.",
        ConvergenceWarning,
    )
