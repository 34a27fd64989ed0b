"""SMO's own steps, and the final KKT check, which would hide the faults of both."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from nbsgd import ScreenedSVC, ScreenedSVR
from nbsgd._solvers.dual.stages import Solve

from exact_oracle import Dual, all_coefficients, classification, gram, regression


def plain_smo(dual, n_steps):
    """Greedy steps of exact length; pairs by the second-order rule of Fan et al."""
    K, coef = dual.K, np.zeros(len(dual.y))
    for _ in range(n_steps):
        residual = dual.y - K @ coef
        rise = residual + np.where(coef < 0, dual.epsilon, -dual.epsilon)
        fall = residual + np.where(coef > 0, -dual.epsilon, dual.epsilon)
        rise[coef >= dual.upper], fall[coef <= dual.lower] = -np.inf, np.inf
        room_up = np.where(coef < 0, 0, dual.upper) - coef
        room_down = coef - np.where(coef > 0, 0, dual.lower)
        i, j = rise.argmax(), fall.argmin()
        if dual.intercept:
            curvature = np.maximum(K[i, i] + K.diagonal() - 2 * K[i], 1e-12)
            slope = np.maximum(rise[i] - fall, 0)
            j = np.argmax(slope**2 / curvature)
            step = min(slope[j] / curvature[j], room_up[i], room_down[j])
            coef[[i, j]] += step, -step
        elif rise[i] > -fall[j]:
            coef[i] += min(rise[i] / K[i, i], room_up[i])
        else:
            coef[j] -= min(-fall[j] / K[j, j], room_down[j])
    return coef


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("C", [0.5, 30])
@pytest.mark.parametrize("n_steps", [1, 2, 8])
def test_the_steps_are_those_of_plain_smo(intercept, C, n_steps):
    X, y = regression(40)
    model = ScreenedSVR(C=C, gamma=0.2, fit_intercept=intercept, max_iter=n_steps)
    expected = plain_smo(Dual(gram(X), y, C, epsilon=0.1, intercept=intercept), n_steps)
    assert_allclose(all_coefficients(model.fit(X, y)), expected, atol=1e-4)


def test_the_final_check_corrects_wrongly_screened_rows(make_solver):
    X, y = classification()
    solver = make_solver(ScreenedSVC(C=10, gamma=0.2), X, y)
    reference, _ = Solve(solver, solver.problem.origin(1.0)).finish(use_gap=False)
    solve = Solve(solver, reference.moved_to(10.0))
    solve.screen((reference.scores - 0.01, reference.scores + 0.01))
    point, solution = solve.finish(use_gap=False)
    assert point.coef[solution.at_zero].any()  # so the bounds were wrong
    Dual(gram(X), y, 10).check(point.coef, point.intercept, point.gap, 1e-3)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("ties", [False, True])
def test_a_working_set_has_the_worst_violators_of_many_rows(ties):
    X, y = regression(3500)
    y = y.round(1) if ties else y
    model = ScreenedSVR(C=0.01, gamma=0.2, fit_intercept=False, max_iter=40)
    coef = all_coefficients(model.fit(X, y))
    # Each step takes the worst row to its bound, which moves the others very little.
    assert np.count_nonzero(coef) == 40
    assert y[coef != 0].min() > np.sort(y)[-40] - 0.2
