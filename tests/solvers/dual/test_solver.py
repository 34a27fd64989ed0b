"""The solver's answers, judged by the optimality conditions in plain NumPy."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from nbsgd import ScreenedSVC, ScreenedSVR, svm_path
from nbsgd._core.simd import routines as simd

from exact_oracle import (
    Dual,
    all_coefficients,
    check_model,
    classification,
    gram,
    regression,
)

either = pytest.mark.parametrize("intercept", [True, False])


def fit_and_check(X, y, *, epsilon=None, weight=None, C=2.0, tol=1e-4, **options):
    kernel = {"kernel": options.pop("kernel", "rbf"), "gamma": 0.2, "coef0": 1.0}
    model = ScreenedSVC() if epsilon is None else ScreenedSVR(epsilon=epsilon)
    model.set_params(C=C, tol=tol, **kernel, **options).fit(X, y, weight)
    weight = 1.0 if weight is None else weight
    dual = Dual(gram(X, **kernel), y, C, weight, epsilon, model.fit_intercept)
    check_model(model, dual, tol)
    return model


@either
@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly", "linear"])
@pytest.mark.parametrize("epsilon", [None, 0.0, 0.1])
def test_solution_is_optimal_with_the_gap_reported(kernel, epsilon, intercept):
    X, y = classification(200) if epsilon is None else regression(200)
    weight = np.random.default_rng(1).integers(0, 4, len(y)) / 2
    options = {"kernel": kernel, "fit_intercept": intercept}
    fit_and_check(X, y, epsilon=epsilon, weight=weight, **options)


@either
@pytest.mark.parametrize("shrinking", [True, False])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("epsilon", [None, 0.1])
def test_more_rows_than_a_block(kernel, epsilon, shrinking, intercept):
    X, y = classification(2600) if epsilon is None else regression(2600)
    options = {"kernel": kernel, "shrinking": shrinking, "fit_intercept": intercept}
    fit_and_check(X.astype(np.float32), y, epsilon=epsilon, tol=1e-3, **options)


@either
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("n_features", [30, 3000])
def test_sparse_rows(kernel, n_features, intercept):
    X = sparse.random(2200, n_features, 6 / n_features, "csr", random_state=0)
    y = (X @ np.random.default_rng(0).normal(size=n_features) > 0).astype(int)
    fit_and_check(X, y, kernel=kernel, fit_intercept=intercept, tol=1e-3)


@either
@pytest.mark.parametrize("instructions", simd.available())
def test_each_instruction_set_reaches_a_tolerance_beyond_float32(
    instructions, intercept
):
    previous = simd.selected()
    simd.select(instructions)
    try:
        for C in (2.0, 1e5):
            fit_and_check(*classification(150), C=C, tol=1e-9, fit_intercept=intercept)
    finally:
        simd.select(previous)


@pytest.mark.parametrize("cache_size", [1e-6, 0.5, 3, 500])
def test_any_cache_gives_the_optimum(cache_size):
    X, y = classification(1100)
    K = gram(X)
    options = {"tol": 1e-4, "cache_size": cache_size}
    model = ScreenedSVC(kernel="precomputed", **options).fit(K, y)
    check_model(model, Dual(K, y, 1.0), 1e-4)


def test_long_rows_give_the_optimum():
    X, y = classification(700, n_features=600)
    one, three = (fit_and_check(X / 10, y, n_threads=n) for n in (1, 3))
    assert_array_equal(one.dual_coef_, three.dual_coef_)


def test_cache_lasts_along_the_path_and_no_call_asks_for_the_whole_matrix():
    X, y = classification(1500)
    whole_columns, sizes = [], []

    def kernel(A, B):
        sizes.append(len(A) * len(B))
        if len(B) == len(X):
            whole_columns.extend(row.tobytes() for row in A)
        return gram(A, Z=B)

    svm_path(X, y, [1, 2, 4], kernel=kernel)
    assert len(whole_columns) == len(set(whole_columns)) > 0
    assert max(sizes) < len(X) ** 2 / 2


@pytest.mark.parametrize(
    ("n_rows", "n_classes", "kernel"),
    [(3000, 2, "rbf"), (3000, 2, "linear"), (900, 3, "rbf"), (900, 6, "poly")],
)
def test_threads_change_no_bit(n_rows, n_classes, kernel):
    X, y = classification(n_rows, n_classes=n_classes)
    n_running = threading.active_count()
    one, three = (ScreenedSVC(kernel=kernel, n_threads=n).fit(X, y) for n in (1, 3))
    assert_array_equal(one.dual_coef_, three.dual_coef_)
    assert_array_equal(one.intercept_, three.intercept_)
    assert_array_equal(one.history_["gap"], three.history_["gap"])
    assert threading.active_count() == n_running


@either
def test_duplicates_with_both_labels_and_zero_rows(intercept):
    X, y = classification(100)
    X[:10] = 0
    X, y = np.tile(X, (3, 1)), np.r_[y, y, 1 - y]
    for kernel in ("rbf", "linear"):
        fit_and_check(X, y, kernel=kernel, fit_intercept=intercept)


def test_targets_inside_the_tube_need_no_support_vector():
    X, y = regression(50)
    model = ScreenedSVR(epsilon=10).fit(X, y)
    assert model.dual_coef_.shape == (1, 0)
    assert_allclose(model.predict(X), (y.min() + y.max()) / 2)


def test_kernel_that_is_not_positive_definite_still_meets_the_conditions():
    X, y = classification()
    K = np.tanh(X @ X.T / 2 - 1)
    with pytest.warns(UserWarning, match="indefinite"):
        model = ScreenedSVC(kernel="precomputed").fit(K, y)
    assert Dual(K, y, 1.0).violation(all_coefficients(model)) <= 1e-3


def test_step_limit_reports_the_true_gap_and_warm_start_goes_on():
    X, y = classification()
    dual = Dual(gram(X), y, 10.0)
    model = ScreenedSVC(C=10, gamma=0.2, max_iter=40, warm_start=True)
    gaps = []
    for _ in range(3):
        with pytest.warns(ConvergenceWarning, match="duality gap"):
            model.fit(X, y)
        check_model(model, dual, None)
        gaps.append(dual.value(all_coefficients(model)))
    assert gaps == sorted(set(gaps))
    assert (model.n_iter_[0], model.fit_status_) == (40, 1)
    check_model(model.set_params(max_iter=-1).fit(X, y), dual, 1e-3)
    assert model.fit(X, y).n_iter_[0] == model.fit_status_ == 0


@pytest.mark.parametrize("screening", ["auto", "ball", "intersection", "dome"])
def test_warm_start_is_right_after_any_change(screening):
    model = ScreenedSVC(gamma=0.2, warm_start=True, screening=screening)
    for C, seed, n_rows in [
        (1, 0, 300),
        (1.1, 0, 300),
        (0.2, 0, 300),
        (3, 1, 300),
        (3, 1, 99),
    ]:
        X, y = classification(n_rows, seed=seed)
        check_model(model.set_params(C=C).fit(X, y), Dual(gram(X), y, C), 1e-3)


def test_warm_start_resumes_each_pair_of_classes():
    X, y = classification(n_classes=4)
    model = ScreenedSVC(warm_start=True).fit(X, y)
    assert model.n_iter_.min() > 0
    assert not model.fit(X, y).n_iter_.any()


def test_history_ends_with_the_exact_state():
    X, y = classification(2000)
    records = []
    model = ScreenedSVC(C=5, gamma=0.2).fit(X, y, callback=records.append)
    history = model.history_
    assert len(records) > 3
    assert_array_equal([record["gap"] for record in records], history["gap"])
    assert (np.diff(history["step"]) >= 0).all()
    assert (np.diff(history["objective"] - history["gap"]) > -1e-2).all()
    primal = Dual(gram(X), y, 5.0).primal(all_coefficients(model), model.intercept_[0])
    assert_allclose(history["objective"][-1], primal)
    assert history["gap"][-1] == model.dual_gap_ < history["gap"][0]
    assert history["n_support"][-1] == len(model.support_)
    assert history["step"][-1] == model.n_iter_[0]


def test_callback_and_time_limit_leave_a_feasible_model():
    X, y = classification(2000)
    dual = Dual(gram(X), y, 50.0)
    model = ScreenedSVC(C=50, gamma=0.2).fit(X, y, callback=lambda record: True)
    assert model.fit_status_ == 1
    check_model(model, dual, None)
    with pytest.warns(ConvergenceWarning):
        model.set_params(max_time=1e-9).fit(X, y)
    check_model(model, dual, None)


@either
@pytest.mark.parametrize("n_rows", [200, 2500])
def test_nearly_singular_problem_takes_few_steps(n_rows, intercept):
    X, y = classification(n_rows, noise=3)
    X *= np.geomspace(0.03, 3, X.shape[1])
    options = {"kernel": "linear", "fit_intercept": intercept}
    model = fit_and_check(X, y, C=300.0, tol=1e-6, **options)
    assert model.n_iter_[0] < 300_000


def test_step_limit_holds_on_the_way_to_a_large_c():
    X, y = classification(2500)
    with pytest.warns(ConvergenceWarning):
        model = ScreenedSVC(C=100, kernel="linear", max_iter=500).fit(X, y)
    assert model.n_iter_[0] == 500
    check_model(model, Dual(gram(X, "linear"), y, 100.0), None)


def test_records_on_the_way_to_a_large_c_bracket_its_optimum():
    X, y = classification(2500)
    history = ScreenedSVC(C=100, kernel="linear").fit(X, y).history_
    objective, gap = history["objective"], history["gap"]
    assert gap[0] > 1e4 * gap[-1]
    assert (objective[:3] >= objective[-1]).all()
    assert (objective[:3] - gap[:3] <= objective[-1]).all()


def test_hopeless_problem_ends_by_the_default_limit():
    X, y = classification(60, n_features=2, noise=3)
    with pytest.warns(ConvergenceWarning, match="duality gap"):
        model = ScreenedSVC(C=1e18, kernel="linear").fit(X, y)
    assert np.isfinite(model.decision_function(X)).all()
