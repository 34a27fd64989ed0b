"""Float32 kernel values in the exact solver, whose gap must stay exact."""

import numpy as np
import pytest

from nbsgd import ScreenedSVC, ScreenedSVR
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._core.simd import routines as simd
from nbsgd._data.dataset import Dataset
from nbsgd._kernel.spec import KERNELS, KernelSpec
from nbsgd._objective.regression import EpsilonInsensitive
from nbsgd._solvers.dual import dual_solver, grams
from nbsgd._solvers.dual.dual_solver import DualSolver
from nbsgd._solvers.dual.grams import BuiltInKernel
from nbsgd._solvers.dual.problem import DualProblems

from exact_oracle import (
    Dual,
    check_model,
    classification,
    embedded,
    gram,
    regression,
    spy,
    text,
)


@pytest.mark.parametrize("make", [embedded, text])
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("n_rows", [300, 600])  # the whole matrix, and a float32 cache
def test_gap_of_dear_rows_is_exact(make, kernel, intercept, n_rows):
    X, y = make(n_rows)
    options = {"kernel": kernel, "gamma": 0.2, "coef0": 1.0}
    model = ScreenedSVC(C=3, fit_intercept=intercept, **options).fit(X, y)
    check_model(model, Dual(gram(X, **options), y, 3.0, intercept=intercept), 1e-3)


def test_far_rows_are_spared_the_float64_product(monkeypatch):
    calls = spy(monkeypatch, DualSolver, "scores")
    model = ScreenedSVC(C=10, gamma=0.2).fit(*embedded(1000))
    assert len(model.support_) <= sum(len(rows) for _, rows in calls) < 500


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("epsilon", [None, 0.4])
def test_far_rows_are_spared_without_a_cache(kernel, intercept, epsilon, monkeypatch):
    monkeypatch.setattr(dual_solver, "_LEAST_ESTIMATED_WORK", 0)
    calls = spy(monkeypatch, DualSolver, "scores")
    options = {"kernel": kernel, "gamma": 0.2, "coef0": 1.0}
    X, y = regression(1000, 3) if epsilon else classification(1000, 3, noise=0.1)
    model = ScreenedSVR(epsilon=epsilon) if epsilon else ScreenedSVC()
    model.set_params(C=3, fit_intercept=intercept, **options).fit(X, y)
    check_model(model, Dual(gram(X, **options), y, 3.0, 1, epsilon, intercept), 1e-3)
    assert max(len(rows) for _, rows in calls) < 500


def test_rows_that_rounding_leaves_in_doubt_are_checked_in_float64(monkeypatch):
    rough_scores = DualSolver.rough_scores

    def much_rougher(self, coef, rows):
        scores, error = rough_scores(self, coef, rows)
        return scores + 0.3 * np.cos(rows), error + 0.3

    monkeypatch.setattr(DualSolver, "rough_scores", much_rougher)
    X, y = embedded(600)
    check_model(ScreenedSVC(C=10, gamma=0.2).fit(X, y), Dual(gram(X), y, 10.0), 1e-3)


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
def test_rounding_bound_holds(instructions, name, kind, monkeypatch):
    monkeypatch.setattr(grams, "_MOST_STORED_ROWS", 0)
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
        rough = source.grams(rows, ThreadPool(1), bool, 1 << 20)[1]
        scores, error = source.rounding.scores(rough, coef, rows)
    finally:
        simd.select(previous)
    expected = gram(X, name, 0.1, 3, 0.5) @ coef
    assert (np.abs(scores - expected) <= error).all()
    assert 0 < np.abs(scores - expected).max() <= error.max() < 0.1
