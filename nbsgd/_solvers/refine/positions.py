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
_PROBE_STEP = 0.01
_LONGEST_STEP = 0.7
_TRIES = 3
_SOLVER_STEPS = 2
_HESSIAN_USES = 8  # moves that one Hessian serves for
# A move pays if it gains this many points, or this share of the objective. That is for
# 500 vectors; more must gain more, since the cost grows faster than their number.
_PAYING_POINTS = 0.06
_PAYING_SHARE = 0.05
# Moves fit noise where there are few rows for each coordinate. This many are made for
# each value that the rows give a coordinate, and further ones need a clear gain.
_SAFE_MOVES = 5
_CLEAR_SHARE = 0.03


def move_vectors(
    solver: CoefficientSolver, here: Evaluation, n_moves: int
) -> Evaluation:
    """Take L-BFGS steps on the positions for as long as they pay.

    The point must be the one last evaluated, with `positions`.
    """
    problem = solver.problem
    worth = math.sqrt(here.model.size / 500) * min(
        _PAYING_POINTS * problem.loss_unit, _PAYING_SHARE * here.value
    )
    gradient, lbfgs = _position_gradient(solver, here), LBFGS()
    length, gain = _probe(solver, here, gradient, worth)
    n_values = problem.n_rows * problem.n_outputs
    n_safe = max(_SAFE_MOVES * n_values // here.model.vectors.size, 2)
    for move in range(n_moves):
        if move == n_safe:
            worth = max(worth, _CLEAR_SHARE * problem.reducible(here.value))
        step = _choose_step(here.model, gradient, lbfgs, length)
        predicted_decrease = -float(np.vdot(step, gradient)) / 2 if lbfgs else 0
        if solver.incumbent.stopped or not max(predicted_decrease, gain) > worth:
            break
        for attempt in range(_TRIES):
            reuse = attempt == 0 and (move + 1) % _HESSIAN_USES > 0
            there = _settle(solver, here, step, reuse, is_retry=attempt > 0)
            if there.value < here.value or solver.incumbent.stopped:
                break
            step /= 3
        solver.record("move")
        if not there.value < here.value:
            break
        solver.release(here.support)
        new_gradient = _position_gradient(solver, there)
        change = new_gradient - gradient
        lbfgs.learn(step, change, change.copy())  # each step rescales it
        gain = here.value - there.value
        here, gradient = there, new_gradient
    return here


def _probe(
    solver: CoefficientSolver, point: Evaluation, gradient: np.ndarray, worth: float
) -> tuple[float, float]:
    """Estimate the best first step's length and gain, from a parabola."""
    length = _PROBE_STEP
    while True:
        step = _choose_step(point.model, gradient, LBFGS(), length)
        predicted_decrease = -float(np.vdot(step, gradient))
        if not predicted_decrease > 0:
            return 0, 0
        support, model = _carry(solver, point, step)
        is_first = length == _PROBE_STEP
        there = solver.evaluate_active(support, model, point.query, narrow=is_first)
        if (gain := point.value - there.value) > 0:
            bend = max(predicted_decrease - gain, predicted_decrease / 20)
            stretch = predicted_decrease / (2 * bend)
            return stretch * length, stretch * predicted_decrease / 2
        if not predicted_decrease / 10 > worth:
            return 0, 0
        length /= 10  # vectors that nearly coincide allow only short steps


def _position_gradient(solver: CoefficientSolver, point: Evaluation) -> np.ndarray:
    """The gradient for the packed vectors z, less its part within their span.

    With k = 2^(-|x - z|^2 / 2), a row of slopes a adds ln 2 (a.c) k (x - z). The part
    within the span is what rows at the vectors would add, with the slopes K^-1 g that
    give the same gradient g for the coefficients. The penalty is all within it.
    """
    coef, support = point.model.coef, point.support
    for_coef, pull = np.split(point.loss_gradient[:, :-1], [len(coef)])
    space = solver.problem.space
    packed = (point.model.vectors - space.centre) * space.scale
    slopes = support.factor.solve(for_coef)
    inside = np.dot(coef.T, slopes)  # for one output, faster than matmul
    inside *= support.gram
    total = np.sum(coef * for_coef, axis=0) - inside.sum(axis=1)
    return math.log(2) * (pull.T - inside @ packed - total[:, None] * packed)


def _choose_step(
    model: Iterate, gradient: np.ndarray, lbfgs: LBFGS, length: float
) -> np.ndarray:
    """The quasi-Newton step; the first has the given root mean square length."""
    # The curvature for a vector's position grows with its squared coefficients.
    stiffness = np.sum(model.coef**2, axis=0)
    stiffness += 0.1 * np.median(stiffness) + 1e-6 * stiffness.mean() + 1e-300
    lbfgs.rescale(1 / stiffness[:, None])
    step = lbfgs.direction(gradient, gradient / stiffness[:, None])
    lengths = np.linalg.norm(step, axis=1, keepdims=True) + 1e-150
    factor = 1 if lbfgs else length / np.sqrt(np.mean(lengths**2))
    return step * np.minimum(factor, _LONGEST_STEP / lengths)


def _carry(
    solver: CoefficientSolver, point: Evaluation, step: np.ndarray
) -> tuple[Support, Iterate]:
    """Move the vectors, and project the model on them."""
    old, space = point.model, solver.problem.space
    support = solver.support(old.vectors + step / space.scale)
    values = space.product(support.vectors, old.vectors, old.coef, solver.pool).T
    # Only the change is projected, so that the ridge takes nothing from the rest.
    change = support.factor.solve(values - old.coef @ support.gram)
    return support, Iterate(support.vectors, old.coef + change, old.intercept)


def _settle(
    solver: CoefficientSolver,
    here: Evaluation,
    step: np.ndarray,
    reuse: bool,
    is_retry: bool,
) -> Evaluation:
    """Move the vectors, take a few solver steps, and evaluate the result."""
    support, model = _carry(solver, here, step)
    if is_retry:  # the failed move says nothing of which rows matter
        start = solver.evaluate(support, model, here.query.smoothing)
    else:  # a probe has narrowed the rows already
        start = solver.evaluate_active(
            support, model, here.query, solver.was_last(here)
        )
    end, _ = solver.descend(start, _SOLVER_STEPS, reuse, positions=True)
    return solver.complete(end, positions=True)
