"""Projections under a kernel whose k(x, x) varies, so that near is not like."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import polynomial_kernel

from nbsgd import NBSGDRegressor


@pytest.mark.parametrize(("rule", "n_used"), [("project_nearest", 4), ("project", 12)])
@pytest.mark.parametrize("seed", range(6))
def test_the_victim_is_projected_on_the_nearest_vectors(rule, n_used, seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(13, 4)), rng.normal(size=13)
    # Lengths and angles then count about alike for the distance.
    X *= rng.uniform(1.6, 2.2, (13, 1)) / np.linalg.norm(X, axis=1, keepdims=True)
    weight = np.r_[1e-2, np.ones(12)]  # or the victim would be the shortest row
    model = NBSGDRegressor(
        "absolute_error", kernel="poly", gamma=0.3, coef0=1, C=0.01, update="explicit"
    ).set_params(refine=False, average=0, max_iter=1, shuffle=False, normalize_y=False)
    whole = model.set_params(budget=None, fit_intercept=False).fit(X, y, weight)
    K = polynomial_kernel(whole.support_vectors_, gamma=0.3)
    Z, coef = whole.support_vectors_, whole.dual_coef_[0].copy()
    victim = np.argmin(coef**2 * K.diagonal())
    near = np.argsort(K.diagonal() - 2 * K[victim])[1 : 1 + n_used]
    coef[near] += coef[victim] * np.linalg.solve(K[np.ix_(near, near)], K[near, victim])
    coef[victim] = 0
    expected = polynomial_kernel(X, Z, gamma=0.3) @ coef
    model.set_params(budget=12, maintenance=rule).fit(X, y, weight)
    assert_allclose(model.predict(X), expected, atol=1e-4 * np.abs(expected).max())
