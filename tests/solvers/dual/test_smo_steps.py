"""SMO's own steps, and the last KKT check, which would hide the faults of both."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from nbsgd import ScreenedSVR, svm_path
from nbsgd._solvers.dual import screening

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


def test_the_last_check_mends_what_a_wrong_rule_left_out(monkeypatch):
    def overconfident(reference, C, norms):
        return reference.scores - 0.01, reference.scores + 0.01

    monkeypatch.setattr(screening, "path_ball", overconfident)
    X, y = classification()
    path = svm_path(X, y, [1, 10], gamma=0.2, screening="ball")
    coef = path.dual_coefs.toarray()[1]
    assert coef[path.screened_at_zero[1]].any()  # so the rule was wrong
    Dual(gram(X), y, 10).check(coef, path.intercepts[1], path.dual_gaps[1], 1e-3)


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
