"""Refinement and growth against exact solvers, and their records."""

import warnings
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from sklearn.datasets import (
    load_breast_cancer,
    load_diabetes,
    load_digits,
    make_classification,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import RepeatedKFold, cross_val_score
from sklearn.preprocessing import scale
from sklearn.svm import SVC, SVR

from nbsgd import NBSGDClassifier, NBSGDRegressor
from nbsgd._core.base.rows import Rows
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._core.kernel.panel import make_panel
from nbsgd._core.sgd.gradient import LossSweep
from nbsgd._core.sgd.value_cache import ValueCache
from nbsgd._data.dataset import Dataset
from nbsgd._kernel.spec import KernelSpec
from nbsgd._objective.names import make_objective
from nbsgd._solvers.primal.cholesky import Cholesky
from nbsgd._solvers.primal.feature_space import FeatureSpace
from nbsgd._solvers.refine.hessian import Hessian
from nbsgd._solvers.refine.support import Support

from plain_sgd import kernel_of, losses, objective, targets_of
from problems import TASKS, assert_same_model, make_data, make_model


@pytest.mark.parametrize(("loss", "n_classes"), TASKS)
@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_gradients_match_finite_differences(loss, n_classes, store):
    X, y = make_data(200, n_classes)
    rng = np.random.default_rng(0)
    y = 2.0 * y - 1 if n_classes == 2 else y.astype(float)
    weight, n = rng.uniform(0, 2, 200), 4 if n_classes == 4 else 1
    space = FeatureSpace.around(KernelSpec("rbf", 0.5), X)
    compiled = make_objective(loss, 0.1).compiled(n)

    def sweep(Z, coef):
        panel = make_panel(space.kernel(float32=False), Rows(Z))
        cache = ValueCache(panel, Rows(store(X)), np.empty(100_000, np.uint8))
        job = LossSweep(cache, compiled, y, weight, 1, ThreadPool(1))
        return job.sum(coef[:, :-1], coef[:, -1].copy(), 0.7, None, True)

    Z, dZ = rng.normal(size=(2, 70, 3))
    coef, d_coef = rng.normal(size=(2, n, 71))
    total, _, gradient, _ = sweep(Z, coef)
    F = np.exp(-0.5 * ((X[:, None] - Z) ** 2).sum(2)) @ coef[:, :-1].T + coef[:, -1]
    assert_allclose(total, weight @ losses(loss, F, y, 0.1))
    drag = (coef * gradient[:n]).sum(0)[:-1, None] * (Z - space.centre) * space.scale
    for_Z = np.log(2) * space.scale * (gradient[n:, :-1].T - drag)
    ends = [sweep(Z + h * dZ, coef + h * d_coef)[1] for h in (1e-6, -1e-6)]
    slope = np.vdot(gradient[:n], d_coef) + np.vdot(for_Z, dZ)
    assert_allclose((ends[0] - ends[1]) / 2e-6, slope, rtol=1e-5)


@pytest.mark.parametrize("size", [0, 1, 300, 1400])
def test_cholesky(size):
    rng = np.random.default_rng(0)
    matrix, right = (
        np.cov(rng.normal(size=(size + 2, 50)))[2:, 2:],
        rng.normal(size=(3, size)),
    )
    with ThreadPool(2) as pool:
        factor = Cholesky(np.tril(matrix), 0.1, pool)
    expected = np.linalg.solve(matrix + 0.1 * np.eye(size), right.T).T
    assert_allclose(factor.solve(right), expected, atol=1e-9)
    assert_allclose(factor.solve(right[:1]), expected[:1], atol=1e-9)
    white = factor.whiten(right.copy())
    assert_allclose(white @ white.T, expected @ right.T, atol=1e-7)


@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear"])
@pytest.mark.parametrize("C", [0.1, 30])
@pytest.mark.parametrize("loss", ["hinge", "epsilon_insensitive"])
def test_an_ample_budget_reaches_libsvm_s_objective(kernel, C, loss):
    X, y = make_data(300, 2 if loss == "hinge" else 0)
    weight = np.random.default_rng(0).uniform(0.3, 2, 300)
    shared = {"C": C, "kernel": kernel, "gamma": 0.5, "coef0": 1, "degree": 2}
    exact = (SVC if loss == "hinge" else SVR)(**shared).fit(X, y, weight)
    exact.loss, exact.alpha, exact.gamma_ = loss, None, 0.5
    model = make_model(loss, budget=300, **shared).fit(X, y, weight)
    assert_allclose(
        objective(model, X, y, weight), objective(exact, X, y, weight), rtol=0.01
    )


def test_probabilities_are_logistic_regression_s():
    X, y = make_data(400, 4)
    model = make_model("log_loss", kernel="linear", C=2).fit(X, y)
    expected = LogisticRegression(C=2, tol=1e-8).fit(X, y).predict_proba(X)
    assert_allclose(model.predict_proba(X), expected, atol=5e-3)


@pytest.mark.parametrize(("loss", "n_classes"), TASKS)
def test_no_general_optimiser_improves_on_the_coefficients(loss, n_classes):
    X, y = make_data(300, n_classes)
    model = make_model(loss, C=3, budget=6, kernel="laplacian").fit(X, y)
    Z, kernel = model.support_vectors_, kernel_of(model)
    K, gram, targets = kernel(X, Z), kernel(Z, Z), targets_of(model, y)

    def value(flat):
        coef, intercept = np.hsplit(flat.reshape(-1, 7), [6])
        each = losses(loss, K @ coef.T + intercept.T, targets, 0.1)
        return np.sum(coef @ gram * coef) / (2 * 3 * 300) + each.mean()

    start = np.c_[model.dual_coef_, model.intercept_].ravel()
    assert value(start) < 1.003 * minimize(value, start, options={"maxiter": 60}).fun


@pytest.mark.parametrize(("loss", "n_classes"), TASKS)
def test_history_is_true_and_never_rises_after_the_passes(loss, n_classes):
    X, y = make_data(1500, n_classes)
    model = make_model(loss, C=10, budget=12).fit(X, y)
    history, refined = model.history_, model.history_["stage"] != "sgd"
    assert {"sgd", "average", "polish", "move"} == set(history["stage"])
    assert (np.diff(history["objective"][refined]) <= 0).all()
    assert (np.diff(history["step"]) > 0).all()
    assert history["n_support"].max() == len(model.support_vectors_) == 12
    assert_allclose(history["objective"][-1], objective(model, X, y), rtol=1e-4)
    unmoved = history["objective"][list(history["stage"]).index("move") - 1]
    assert history["objective"][-1] < 0.97 * unmoved
    model.set_params(refine=False).fit(X, y)
    assert_allclose(model.history_["objective"][-1], objective(model, X, y), rtol=1e-8)
    assert model.history_["objective"][-1] > history["objective"][-1]


@pytest.mark.parametrize("stage", ["sgd", "average", "polish", "move", "grow"])
def test_a_callback_stops_any_stage_with_the_best_model(stage):
    X, y = make_data(2500, 4)
    model = make_model(
        "hinge", C=100, gamma=2, budget=50 if stage == "move" else "auto"
    )
    model.fit(X, y, callback=lambda record: record["stage"] == stage)
    history = model.history_
    assert list(history["stage"]).index(stage) == len(history["stage"]) - 1
    if stage != "sgd":
        assert_allclose(history["objective"][-1], objective(model, X, y), rtol=1e-3)


def test_a_warm_start_never_raises_the_objective():
    X, y = make_data(1000, 2)
    model = make_model("hinge", C=10, budget=15, warm_start=True)
    first = objective(model.fit(X, y), X, y)
    assert objective(model.fit(X, y), X, y) <= first * (1 + 1e-5)
    assert len(model.set_params(budget=5).fit(X, y).support_vectors_) == 5


@pytest.mark.parametrize("budget", [300, "auto"])
def test_threads_change_no_bit(budget):
    X, y = make_data(3000, 4)
    one, three = (make_model("hinge", C=10, budget=budget, n_threads=n) for n in (1, 3))
    assert_same_model(one.fit(X, y), three.fit(X, y))


def test_the_size_follows_the_data():
    X, y = make_data(3000, 0)
    easy = make_model("squared_error", C=100).fit(X, y)
    wiggly = np.sin(5 * X[:, 0]) * np.sin(5 * X[:, 1])
    hard = make_model("squared_error", C=100, gamma=4, max_budget=500)
    with pytest.warns(ConvergenceWarning, match="max_budget=500"):
        hard.fit(X, wiggly)
    assert len(easy.support_vectors_) < len(hard.support_vectors_) == 500
    with warnings.catch_warnings(action="error"):
        hard.set_params(gamma=0.5).fit(X, y)


@pytest.mark.parametrize("load", [load_breast_cancer, load_digits, load_diabetes])
def test_on_small_data_the_defaults_are_as_good_as_svc_and_svr(load):
    X, y = load(return_X_y=True)
    X, ours, theirs = scale(X), NBSGDClassifier(random_state=0), SVC()
    if load is load_diabetes:
        y, ours, theirs = scale(y), NBSGDRegressor(random_state=0), SVR()
    # From one split to another, the gap between two losses varies by over 0.01.
    folds = RepeatedKFold(n_splits=3, n_repeats=3, random_state=0)
    scores = [cross_val_score(model, X, y, cv=folds).mean() for model in (ours, theirs)]
    assert scores[0] > scores[1] - 0.005


def test_an_indefinite_kernel_still_learns():
    X, y = make_data(500, 2)
    model = make_model("hinge", kernel="poly", coef0=-0.2, budget=40).fit(X, y)
    assert model.score(X, y) > 0.65


def test_large_data_is_shuffled_in_runs():
    """Each gigabyte of the order comes from 64 kB runs all over the array."""
    n_rows, per_run, per_gigabyte = 1_300_005, 8, 1 << 17
    X = np.broadcast_to(0.0, (n_rows, 1024))  # 10 GB, of which 8 bytes are stored
    order = Dataset.of(X, np.zeros(n_rows), None).shuffled(np.random.default_rng(0))
    np.testing.assert_array_equal(np.sort(order), np.arange(n_rows))
    runs = order[:per_gigabyte] // per_run
    assert len(np.unique(runs)) <= per_gigabyte // per_run + 1
    assert np.ptp(order[:50]) > 0.8 * n_rows


def test_large_snapshots_are_projected_early_at_little_loss():
    X, y = make_data(8000, 0)
    model = make_model("squared_error", budget=150, refine=False)
    expected = model.fit(X, y).predict(X)
    # Zero columns leave the kernel as it is, but take the snapshots beyond 64 MB.
    padded = np.pad(X, [(0, 0), (0, 1020)])
    assert 1e-8 < np.std(model.fit(padded, y).predict(padded) - expected) < 0.01


def test_a_hessian_transported_to_reordered_vectors_stays_an_inverse():
    """With the same span and a Hessian in proportion to K, carrying it is exact."""
    X, _ = make_data(30, 2)
    space, pool = FeatureSpace.around(KernelSpec("rbf", 0.5), X), ThreadPool(1)
    first, second = (Support(space, vectors, pool) for vectors in (X, X[::-1].copy()))
    problem = SimpleNamespace(
        lam=0.1, n_rows=1, space=space, settings=SimpleNamespace(fit_intercept=True)
    )
    sums = SimpleNamespace(hessian=lambda *_: (np.zeros((31, 31)), 0.0))
    gradient = np.random.default_rng(0).normal(size=(2, 31))
    step = Hessian(problem, sums, first, pool).solve(second, gradient)
    matrix = 0.1 * (second.gram + second.ridge * np.eye(30))
    np.testing.assert_allclose(step[:, :-1] @ matrix, gradient[:, :-1], atol=1e-6)
    np.testing.assert_allclose(step[:, -1], gradient[:, -1])


@pytest.mark.parametrize("budget", ["auto", None, 5])
@pytest.mark.parametrize("loss", ["squared_error", "epsilon_insensitive"])
def test_a_constant_target_needs_no_vector(loss, budget):
    X, _ = make_data(50, 2)
    model = NBSGDRegressor(loss, budget=budget).fit(X, np.full(50, 3.0))
    assert len(model.support_vectors_) == 0
    np.testing.assert_array_equal(model.predict(X), 3.0)


@pytest.mark.parametrize("seed", range(4))
def test_a_linear_kernel_copes_with_large_and_offset_columns(seed):
    X = np.random.default_rng(0).normal(size=(1000, 4))
    y = X.sum(axis=1)
    regressor = NBSGDRegressor(kernel="linear", random_state=seed).fit(X + 1000, y)
    assert regressor.score(X + 1000, y) > 0.999
    X[:, 0] = (X[:, 0] + 3) * 900
    classifier = NBSGDClassifier(kernel="linear", random_state=seed).fit(X, y > 0)
    assert classifier.score(X, y > 0) > 0.99


def test_far_offsets_get_a_warning_only_where_they_do_harm():
    X = np.random.default_rng(0).normal(size=(500, 3))
    far, y = X + np.array([0, 1e4, 0]), X.sum(axis=1)
    with warnings.catch_warnings(action="error"):
        assert NBSGDRegressor(kernel="linear").fit(far, y).score(far, y) > 0.999
    with pytest.warns(UserWarning, match="mean of X's column 1 .* StandardScaler"):
        NBSGDRegressor(kernel="poly", budget=10).fit(far, y)


def test_auto_has_no_more_vectors_than_rows():
    X, y = make_classification(300, 300, n_informative=30, random_state=0)
    with warnings.catch_warnings(action="error"):
        model = NBSGDClassifier(random_state=0).fit(X, y)
    assert len(model.support_vectors_) <= 300


def test_continuing_without_an_intercept_drops_it_or_is_refused():
    X, _ = make_data(300, 2)
    y = X[:, 0] + 10
    model = NBSGDRegressor(warm_start=True, budget=30).fit(X, y)
    model.set_params(fit_intercept=False)
    with pytest.raises(ValueError, match="cannot change fit_intercept"):
        model.partial_fit(X, y)
    assert model.fit(X, y).intercept_ == 0


def test_a_class_of_weight_zero_is_absent():
    X, y = make_classification(300, n_informative=5, n_classes=3, random_state=0)
    options = {"budget": 20, "random_state": 0, "warm_start": True}
    muted = NBSGDClassifier(class_weight={1: 0}, **options)
    without = NBSGDClassifier(**options)
    for method in ("fit", "fit", "partial_fit"):
        getattr(muted, method)(X, y)
        getattr(without, method)(X, y, sample_weight=y != 1)
        assert muted.classes_.tolist() == [0, 2]
        assert_same_model(muted, without)
