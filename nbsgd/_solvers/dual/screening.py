"""The regions that are proven to hold the optimal w, one function for each rule.

Each returns the least and the greatest value that a row's optimal score ``w.phi(x)``
can have; _core/dual/screening.pyx marks the screened rows. No rule assumes an exact
reference: each widens its region by the reference's duality gap.

All hold with a free intercept and for regression. They use only that the primal is
``|w|^2 / 2 + C H(w)`` with H convex, and a loss minimised over the intercept is.
"""

from collections.abc import Callable
from math import hypot, sqrt
from typing import TypeAlias

import numpy as np

from nbsgd._core.dual.kkt import Box
from nbsgd._core.dual.screening import (
    ball_bounds,
    dome_bounds,
    feasible_share,
    intersection_bounds,
)
from nbsgd._solvers.dual.problem import GAP_ROUNDING, DualPoint, inner

Interval: TypeAlias = tuple[np.ndarray, np.ndarray]


def gap_ball(
    box: Box, coef: np.ndarray, residual: np.ndarray, norms: np.ndarray, dual: float
) -> Interval:
    """Bound the optimal residuals, rather than scores: ``|w* - w|^2 <= gap``.

    The arguments may leave out rows that are already fixed.
    """
    gap = box.loss_and_gap(coef, residual, box.intercept(coef, residual))[1]
    return ball_bounds(residual, norms, sqrt(gap + GAP_ROUNDING * abs(dual)))


def path_ball(reference: DualPoint, C: float, norms: np.ndarray) -> Interval:
    """The ball whose diameter joins w and ``w C / C_reference``."""
    stretch, radius = _path_ball(reference, C)
    return ball_bounds(stretch * reference.scores, norms, radius)


def is_narrow(reference: DualPoint, C: float, norm: float, width: float) -> bool:
    """Whether the path ball bounds a row of this norm within `width` typical scores."""
    half_width = abs(C / reference.C - 1) / 2 * sqrt(reference.squared_norm) * norm
    scores = reference.scores
    return half_width**2 * len(scores) <= width**2 * inner(scores, scores)


def intersection(
    reference: DualPoint,
    C: float,
    norms: np.ndarray,
    score: Callable[[np.ndarray], np.ndarray],
) -> Interval:
    """The path ball cut by a second ball (after Ogawa et al. 2014).

    Any feasible dual point b gives a ball around ``(w + w_b) / 2``. The one used
    maximises the Lagrangian at the path ball's centre. `score` multiplies by the kernel
    matrix.
    """
    stretch, first_radius = _path_ball(reference, C)
    coef, scores = reference.coef, reference.scores
    scaled = reference.scaled_to(C)
    beta = _maximising_coef(scaled, reference.problem.target - stretch * scores)
    # Most rows keep their bound, so the difference has few non-zeros.
    beta_scores = scaled.scores + score(beta - scaled.coef)
    first, second = stretch * scores, (scores + beta_scores) / 2
    centre = (coef + beta) / 2
    terms = inner(centre, second), C * reference.loss, -scaled.linear_term(beta)
    rounding = GAP_ROUNDING * sum(map(abs, terms))
    second_radius = sqrt(max(sum(terms), 0) + rounding)
    squared_distance = inner(stretch * coef - centre, first - second)
    if squared_distance <= sqrt(GAP_ROUNDING) * (first_radius + second_radius) ** 2:
        # The line through centres this close has no reliable direction.
        return ball_bounds(first, norms, first_radius)
    return intersection_bounds(
        first, second, norms, first_radius, second_radius, sqrt(squared_distance)
    )


def dome(near: DualPoint, C: float, radius: float, norms: np.ndarray) -> Interval:
    """The dome of Ogawa et al. 2013, for optima from C on with ``|w*| <= radius``.

    Such a w* lies beyond the plane through the optimum at ``near.C < C``. As `near` is
    not quite that optimum, the plane is moved back by the lesser of two worst cases.
    """
    length, error = sqrt(near.squared_norm), sqrt(near.safe_gap)
    if length <= error:
        return ball_bounds(0.0, norms, radius)
    tilt = error / length * sqrt(max(radius**2 - (length - error) ** 2, 0))
    setback = min(error + tilt, near.safe_gap * C / (C - near.C) / length)
    height = min(max(length - setback, -radius), radius)
    return dome_bounds(near.scores / length, norms, radius, height)


def norm_bound(far: DualPoint, C: float) -> float:
    """Bound ``|w*|`` at ``C < far.C``, and so at every smaller C."""
    return min(
        sqrt(far.squared_norm) + sqrt(far.safe_gap),
        sqrt(far.squared_norm + 2 * far.safe_gap * C / (far.C - C)),
    )


def feasible_norm(near: DualPoint, far: DualPoint, loss: float) -> float:
    """Return ``|w|`` at the first w from `near` to `far` whose loss is at most `loss`.

    This bounds the norm of the s-form's solution for every ``s >= loss`` (eq. 21).
    """
    share = feasible_share(
        near.box,
        near.residual - near.intercept,
        far.residual - far.intercept,
        near.C * loss,
    )
    squared_norm = (
        (1 - share) ** 2 * near.squared_norm
        + 2 * share * (1 - share) * inner(near.coef, far.scores)
        + share**2 * far.squared_norm
    )
    return sqrt(max(squared_norm, 0))


def _path_ball(reference: DualPoint, C: float) -> tuple[float, float]:
    """The centre, as a multiple of w, and the radius."""
    ratio = C / reference.C
    half_diameter = abs(ratio - 1) / 2 * sqrt(reference.squared_norm)
    return (1 + ratio) / 2, hypot(half_diameter, sqrt(ratio * reference.safe_gap))


def _maximising_coef(point: DualPoint, residual: np.ndarray) -> np.ndarray:
    """The feasible coefficients at `point.C` that attain the loss of `residual`."""
    box = point.box
    lower, upper = np.asarray(box.lower), np.asarray(box.upper)
    intercept = box.quantile(point.coef, residual) if box.has_intercept else 0.0
    above, below = residual - box.epsilon, residual + box.epsilon
    beta = upper * (above > intercept) + lower * (below < intercept)
    if not box.has_intercept:
        return beta
    # The rows on a kink of the loss share what is needed for a sum of zero.
    excess = beta.sum()
    slack = lower * (below == intercept) if excess > 0 else upper * (above == intercept)
    if slack.any():
        beta += slack * min(1, -excess / slack.sum())
    return point.problem.feasible(beta, point.C)
