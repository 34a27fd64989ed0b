"""Move the vectors of an RBF model, by variable projection.

A vector's derivative lies almost wholly in the span of the other vectors, so plain
gradient steps on positions crawl. Here the coefficients follow each move, by projection
and a few solver steps, and the gradient counts only what lies outside the span.
"""

import math

import numpy as np

from nbsgd._solvers.primal.feature_space import Iterate
from nbsgd._solvers.refine.coefficients import CoefficientSolver
from nbsgd._solvers.refine.evaluation import Evaluation
from nbsgd._solvers.refine.lbfgs import LBFGS
from nbsgd._solvers.refine.support import Support

# Lengths are in kernel widths, at one of which k = 2^(-1/2).
_TRIAL_STEP = 0.01
_LONGEST_STEP = 0.7
_TRIES = 3
_SOLVER_STEPS = 2
_HESSIAN_USES = 8  # moves that one Hessian serves for
# A move must gain this many loss units, or this share of the objective. That is for 500
# vectors; more must gain more, since the cost grows faster than their number.
_MIN_GAIN_UNITS = 0.06
_MIN_GAIN_SHARE = 0.05
# Moves overfit where there are few rows for each coordinate. After this many moves for
# each target value per coordinate, a move must gain this share of the objective.
_SAFE_MOVES = 5
_OVERFIT_GAIN_SHARE = 0.03


def move_vectors(
    solver: CoefficientSolver, current: Evaluation, n_moves: int
) -> Evaluation:
    """Take L-BFGS steps on the positions until the objective stalls.

    The point must be the one last evaluated, with `positions`.
    """
    problem = solver.problem
    min_gain = math.sqrt(current.model.size / 500) * min(
        _MIN_GAIN_UNITS * problem.loss_unit, _MIN_GAIN_SHARE * current.value
    )
    gradient, lbfgs = _position_gradient(solver, current), LBFGS()
    length, gain = _trial_step(solver, current, gradient, min_gain)
    n_values = problem.n_rows * problem.n_outputs
    n_safe = max(_SAFE_MOVES * n_values // current.model.vectors.size, 2)
    for move in range(n_moves):
        if move == n_safe:
            min_gain = max(
                min_gain, _OVERFIT_GAIN_SHARE * problem.reducible(current.value)
            )
        step = _choose_step(current.model, gradient, lbfgs, length)
        predicted_decrease = -float(np.vdot(step, gradient)) / 2 if lbfgs else 0
        if solver.incumbent.stopped or not max(predicted_decrease, gain) > min_gain:
            break
        for attempt in range(_TRIES):
            reuse = attempt == 0 and (move + 1) % _HESSIAN_USES > 0
            candidate = _move_and_solve(
                solver, current, step, reuse, is_retry=attempt > 0
            )
            if candidate.value < current.value or solver.incumbent.stopped:
                break
            step /= 3
        solver.record("move")
        if not candidate.value < current.value:
            break
        solver.release(current.support)
        new_gradient = _position_gradient(solver, candidate)
        change = new_gradient - gradient
        lbfgs.update(step, change, change.copy())  # each step rescales it
        gain = current.value - candidate.value
        current, gradient = candidate, new_gradient
    return current


def _trial_step(
    solver: CoefficientSolver,
    evaluation: Evaluation,
    gradient: np.ndarray,
    min_gain: float,
) -> tuple[float, float]:
    """Estimate the best first step's length and gain, from a parabola."""
    length = _TRIAL_STEP
    while True:
        step = _choose_step(evaluation.model, gradient, LBFGS(), length)
        predicted_decrease = -float(np.vdot(step, gradient))
        if not predicted_decrease > 0:
            return 0, 0
        support, model = _move_and_project(solver, evaluation, step)
        is_first = length == _TRIAL_STEP
        candidate = solver.evaluate_active(
            support, model, evaluation.query, shrink=is_first
        )
        if (gain := evaluation.value - candidate.value) > 0:
            curvature = max(predicted_decrease - gain, predicted_decrease / 20)
            stretch = predicted_decrease / (2 * curvature)
            return stretch * length, stretch * predicted_decrease / 2
        if not predicted_decrease / 10 > min_gain:
            return 0, 0
        length /= 10  # vectors that nearly coincide allow only short steps


def _position_gradient(solver: CoefficientSolver, evaluation: Evaluation) -> np.ndarray:
    """The gradient for the packed vectors z, less its part within their span.

    With k = 2^(-|x - z|^2 / 2), a row of slopes a adds ln 2 (a.c) k (x - z). The part
    within the span is what rows at the vectors would add, with the slopes K^-1 g that
    give the same gradient g for the coefficients. The penalty is all within it.
    """
    coef, support = evaluation.model.coef, evaluation.support
    for_coef, for_positions = np.split(evaluation.loss_gradient[:, :-1], [len(coef)])
    space = solver.problem.space
    packed = (evaluation.model.vectors - space.centre) * space.scale
    slopes = support.factor.solve(for_coef)
    inside = np.dot(coef.T, slopes)  # for one output, faster than matmul
    inside *= support.gram
    total = np.sum(coef * for_coef, axis=0) - inside.sum(axis=1)
    return math.log(2) * (for_positions.T - inside @ packed - total[:, None] * packed)


def _choose_step(
    model: Iterate, gradient: np.ndarray, lbfgs: LBFGS, length: float
) -> np.ndarray:
    """The quasi-Newton step; the first has the given root mean square length."""
    # The curvature for a vector's position grows with its squared coefficients.
    curvature = np.sum(model.coef**2, axis=0)
    curvature += 0.1 * np.median(curvature) + 1e-6 * curvature.mean() + 1e-300
    lbfgs.rescale(1 / curvature[:, None])
    step = lbfgs.direction(gradient, gradient / curvature[:, None])
    lengths = np.linalg.norm(step, axis=1, keepdims=True) + 1e-150
    factor = 1 if lbfgs else length / np.sqrt(np.mean(lengths**2))
    return step * np.minimum(factor, _LONGEST_STEP / lengths)


def _move_and_project(
    solver: CoefficientSolver, evaluation: Evaluation, step: np.ndarray
) -> tuple[Support, Iterate]:
    """Move the vectors, and project the model on them."""
    old, space = evaluation.model, solver.problem.space
    support = solver.support(old.vectors + step / space.scale)
    values = space.product(support.vectors, old.vectors, old.coef, solver.pool).T
    # Only the change is projected, so that the ridge takes nothing from the rest.
    change = support.factor.solve(values - old.coef @ support.gram)
    return support, Iterate(support.vectors, old.coef + change, old.intercept)


def _move_and_solve(
    solver: CoefficientSolver,
    current: Evaluation,
    step: np.ndarray,
    reuse: bool,
    is_retry: bool,
) -> Evaluation:
    """Move the vectors, take a few solver steps, and evaluate the result."""
    support, model = _move_and_project(solver, current, step)
    if is_retry:  # the rejected move's active set is unreliable
        start = solver.evaluate(support, model, current.query.smoothing)
    else:  # after a trial step, the active set has been shrunk already
        start = solver.evaluate_active(
            support, model, current.query, solver.was_last(current)
        )
    end, _ = solver.descend(start, _SOLVER_STEPS, reuse, positions=True)
    return solver.complete(end, positions=True)
