"""Float32 kernel values in the exact solver, whose gap must stay exact."""

import numpy as np
import pytest

from nbsgd import ScreenedSVC, ScreenedSVR
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._core.simd import routines as simd
from nbsgd._data.dataset import Dataset
from nbsgd._kernel.spec import KERNELS, KernelSpec
from nbsgd._objective.regression import EpsilonInsensitive
from nbsgd._solvers.dual.dual_solver import DualSolver
from nbsgd._solvers.dual.grams import BuiltInKernel
from nbsgd._solvers.dual.problem import DualProblems
from nbsgd._solvers.dual.stages import Solve

from exact_oracle import (
    Dual,
    check_model,
    classification,
    embedded,
    gram,
    regression,
    text,
)


@pytest.mark.parametrize("make", [embedded, text])
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("n_rows", [200, 600])  # a float64 cache, and a float32 one
def test_gap_of_long_rows_is_exact(make, kernel, intercept, n_rows):
    X, y = make(n_rows)
    options = {"kernel": kernel, "gamma": 0.2, "coef0": 1.0}
    model = ScreenedSVC(C=3, fit_intercept=intercept, **options).fit(X, y)
    check_model(model, Dual(gram(X, **options), y, 3.0, intercept=intercept), 1e-3)


def solve_once(solver, dual, C):
    """Assert that the solution is optimal, and mark the rows left in float32."""
    solver.solves_once = True
    point, solution = Solve(solver, solver.problem.origin(C)).finish(use_gap=False)
    dual.check(point.coef, solution.intercept, solution.status.gap, 1e-3)
    is_rounded = np.abs(point.residual - (dual.y - dual.K @ point.coef)) > 1e-11
    assert not point.coef[is_rounded].any()
    return is_rounded


def test_rows_without_loss_may_keep_float32_residuals(make_solver):
    X, y = embedded(1000)
    solver = make_solver(ScreenedSVC(C=10, gamma=0.2), X, y)
    assert solve_once(solver, Dual(gram(X), y, 10.0), 10.0).mean() > 0.5


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("epsilon", [None, 0.4])
def test_float32_residuals_without_a_cache(kernel, intercept, epsilon, make_solver):
    options = {"kernel": kernel, "gamma": 0.2, "coef0": 1.0}
    X, y = regression(1700, 3) if epsilon else classification(1700, 3, noise=0.1)
    # Rotated into 90 columns, these rows are costly to score, yet too short to cache.
    X = X @ np.linalg.qr(np.random.default_rng(0).normal(size=(90, 3)))[0].T
    model = ScreenedSVR(epsilon=epsilon) if epsilon else ScreenedSVC()
    model.set_params(C=3, fit_intercept=intercept, **options)
    dual = Dual(gram(X, **options), y, 3.0, 1, epsilon, intercept)
    check_model(model.fit(X, y), dual, 1e-3)
    assert solve_once(make_solver(model, X, y), dual, 3.0).mean() > 0.5


def test_rows_that_rounding_leaves_in_doubt_are_checked_in_float64(make_solver):
    class NoisySolver(DualSolver):
        def float32_scores(self, coef, rows):
            scores, error = super().float32_scores(coef, rows)
            return scores + 0.3 * np.cos(rows), error + 0.3

    X, y = embedded(600)
    solver = make_solver(ScreenedSVC(C=10, gamma=0.2), X, y, NoisySolver)
    assert solve_once(solver, Dual(gram(X), y, 10.0), 10.0).any()


@pytest.mark.parametrize(
    "limits", [{"max_iter": 60}, {"tol": 1e-9}, {"cache_size": 2.4}]
)
def test_cache_under_limits(limits, recwarn):
    X, y = embedded(1200, noise=1.5)
    model = ScreenedSVC(C=30, gamma=1.0, **limits).fit(X, y)
    tol = None if "max_iter" in limits else model.tol
    check_model(model, Dual(gram(X, gamma=1.0), y, 30.0), tol)
    assert model.fit_status_ == len(recwarn) == (tol is None)


@pytest.mark.parametrize("instructions", simd.available())
@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize("kind", ["dense", "narrow", "copies", "sparse"])
def test_rounding_bound_holds(instructions, name, kind):
    width = 9 if kind == "narrow" else 200  # narrow rows are not cached
    X = text(260)[0] if kind == "sparse" else embedded(260, n_features=width)[0]
    if kind == "copies":  # whose errors all have one sign
        X = np.tile(np.sign(X[:2]) / 3, (130, 1))
    rows, coef = np.arange(260), np.random.default_rng(0).uniform(-0.2, 1, 260)
    spec, previous = KernelSpec(name, 0.1, 3, 0.5), simd.selected()
    simd.select(instructions)
    try:
        problems = DualProblems(Dataset.of(X, coef, None), EpsilonInsensitive(0.0))
        source = BuiltInKernel(spec, problems, has_intercept=False)
        float32 = source.grams(rows, ThreadPool(1), bool, 1 << 20).float32
        scores, error = source.rounding.scores(float32, coef, rows)
    finally:
        simd.select(previous)
    expected = gram(X, name, 0.1, 3, 0.5) @ coef
    assert (np.abs(scores - expected) <= error).all()
    assert 0 < np.abs(scores - expected).max() <= error.max() < 0.1
