"""The compiled steps against plain NumPy, and against the paper's theory."""

from collections import deque

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel

from nbsgd import ScreenedSVC, theory
from nbsgd._core.base.rows import Rows
from nbsgd._core.simd import routines as simd
from nbsgd._solvers.primal.feature_space import FeatureSpace
from nbsgd._solvers.sgd.run import SGDRun, StepRules

from plain_sgd import iterates, kernel_of, objective
from problems import LOSSES, TASKS, make_data, make_model, scores_of

PAPER = {
    "update": "explicit",
    "refine": False,
    "average": 0,
    "fit_intercept": False,
    "max_iter": 1,
    "shuffle": False,
}
RULES = ("remove", "project", "project_nearest", "merge")


def values(kernel, X, iterate):
    Z, C, b = iterate
    return kernel(X, Z) @ C + b


def assert_follows_numpy(model, X, y, weight=None, constant=0.0, tolerance=1e-6):
    model.fit(X, y, weight)
    [last] = deque(iterates(model, X, y, weight, constant), 1)
    expected = values(kernel_of(model), X, last)
    assert model.dual_coef_.shape == last[1].T.shape
    assert_allclose(
        scores_of(model, X), expected, atol=tolerance * np.abs(expected).max()
    )


@pytest.mark.parametrize(("loss", "n_classes"), TASKS)
@pytest.mark.parametrize("rule", [None, *RULES])
def test_explicit_steps(loss, n_classes, rule):
    X, y = make_data(70, n_classes)
    budget = {"budget": 12, "maintenance": rule} if rule else {"budget": None}
    assert_follows_numpy(make_model(loss, C=0.7, **PAPER, **budget), X, y)


@pytest.mark.filterwarnings("ignore:All columns of X")
@pytest.mark.parametrize("rule", RULES)
def test_every_step_and_not_only_the_last(rule):
    X, y = make_data(40, 0)
    model = make_model("squared_error", alpha=0.05, budget=6, maintenance=rule, **PAPER)
    y[0] = np.abs(y).max()  # so that every start of the data has the same ball
    expected = list(iterates(model.fit(X, y), X, y))
    for n_steps, iterate in enumerate(expected, 1):
        model.fit(X[:n_steps], y[:n_steps])
        assert_allclose(
            scores_of(model, X), values(kernel_of(model), X, iterate), atol=1e-7
        )


@pytest.mark.parametrize(("loss", "n_classes"), TASKS)
def test_implicit_steps_with_weights_and_an_intercept(loss, n_classes):
    X, y = make_data(60, n_classes)
    weight = np.random.default_rng(1).uniform(0.2, 3, len(y))
    changes = {"update": "implicit", "fit_intercept": True}
    model = make_model(loss, C=3, budget=None, **PAPER | changes)
    tolerance = 5e-3 if loss == "log_loss" else 1e-6  # its step is found by bisection
    assert_follows_numpy(model, X, y, weight, constant=0.01, tolerance=tolerance)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly", "linear"])
@pytest.mark.parametrize("instruction_set", simd.available())
def test_kernels_on_each_instruction_set(kernel, instruction_set):
    X, y = make_data(150, 2)
    rule = "merge" if kernel == "rbf" else "remove"
    model = make_model(
        "log_loss", kernel=kernel, coef0=1, budget=65, maintenance=rule, **PAPER
    )
    before = simd.selected()
    simd.select(instruction_set)
    try:
        assert_follows_numpy(model.set_params(C=0.01), X, y)
    finally:
        simd.select(before)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("n_features", [20, 3000])
def test_sparse_rows_take_the_same_steps(rule, n_features):
    X = sp.random(120, n_features, 8 / n_features, format="csr", random_state=0)
    y = np.random.default_rng(0).normal(size=120)
    model = make_model("squared_error", C=0.1, budget=15, maintenance=rule, **PAPER)
    dense = model.fit(X.toarray(), y).predict(X)
    assert_allclose(model.fit(X, y).predict(X), dense, atol=1e-7)
    assert sp.issparse(model.support_vectors_) == (n_features == 3000)


@pytest.mark.parametrize("share", [0.3, 1])
@pytest.mark.parametrize("rule", [None, *RULES])
def test_average(share, rule):
    """Exact without maintenance, and else the mean's projection on the last vectors."""
    X, y = make_data(200, 0)
    budget = {"budget": 10, "maintenance": rule} if rule else {"budget": None}
    model = make_model("absolute_error", **PAPER | budget | {"average": share}).fit(
        X, y
    )
    kernel, Z = kernel_of(model), model.support_vectors_
    averaged = list(iterates(model, X, y))[-round(share * 200) :]
    probes = Z if rule else X
    mean = np.mean([values(kernel, probes, iterate) for iterate in averaged], axis=0)
    assert_allclose(np.sort(Z, axis=0), np.sort(averaged[-1][0], axis=0), atol=1e-7)
    assert_allclose(scores_of(model, probes), mean, atol=1e-5)


def test_further_passes_add_to_the_same_vectors():
    X, y = make_data(30, 0)
    model = make_model(
        "absolute_error", alpha=0.1, budget=None, **PAPER | {"max_iter": 3}
    )
    model.fit(X, y)
    [last] = deque(iterates(model, np.tile(X, (3, 1)), np.tile(y, 3)), 1)
    assert len(model.support_vectors_) == 30
    assert_allclose(scores_of(model, X), values(kernel_of(model), X, last), atol=1e-9)


def test_warm_start_goes_on_with_the_next_pass():
    X, y = make_data(50, 0)
    model = make_model("absolute_error", budget=None, warm_start=True, **PAPER)
    twice = make_model("absolute_error", budget=None, **PAPER | {"max_iter": 2}).fit(
        X, y
    )
    assert_allclose(model.fit(X, y).fit(X, y).predict(X), twice.predict(X), atol=1e-9)
    assert model.history_["step"][-1] == 100


# In two dimensions the condition number of K is 2e7.
@pytest.mark.parametrize(("n_features", "tolerance"), [(2, 2e-2), (10, 1e-6)])
def test_inverse_survives_swaps_with_duplicates(n_features, tolerance):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(10_000, n_features))
    copies = np.flatnonzero(rng.random(len(X)) < 0.2)
    X[copies] = X[copies - rng.integers(1, 5, len(copies))]
    model = make_model("absolute_error", budget=40, maintenance="project", **PAPER)
    settings = model._learner().settings
    space = FeatureSpace.around(settings.kernel_spec(0.5), X)
    run = SGDRun(settings, space, 1, 40, False, StepRules.of(settings, space, 1))
    run.limit(40)
    y, n_done = rng.normal(size=len(X)), 0
    while n_done < len(X):
        n_done = run.descent.run(Rows(X), y, None, None, n_done, len(X))
    Z, (inverse, ridge, n_swaps) = run.iterate().vectors, run.checkpoint().inverse
    K = rbf_kernel(Z, gamma=0.5) + ridge * np.eye(40)
    assert (ridge, n_swaps) == (1e-6, 10_000 - 40)  # never built anew
    assert np.abs(K @ inverse - np.eye(40)).max() < tolerance
    k = rbf_kernel(Z, X[:100], gamma=0.5)
    assert np.abs(K @ (inverse @ k) - k).max() < 1e-5


@pytest.mark.parametrize("beta", [100, 1000, 2400])
def test_size_follows_the_nonparametric_formula(beta):
    X, y = make_data(4000, 2)
    model = make_model(
        "log_loss", C=0.01, budget=50, beta=beta, maintenance="remove", **PAPER
    )
    size = len(model.fit(X, y).support_vectors_)
    expected = 50 + 4000 - beta - beta * np.log(4000 / beta)
    assert abs(size - expected) < 4 * np.sqrt(beta)
    assert len(model.set_params(max_budget=80).fit(X, y).support_vectors_) == 80
    model.set_params(beta=None, beta_fraction=beta / 4000, max_budget=4096)
    assert len(model.fit(X, y).support_vectors_) == size


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("lam", [0.05, 2])
def test_the_bounds_hold(loss, lam):
    X, y = make_data(150, 2 if loss in LOSSES[:2] else 0)
    best = make_model(loss, alpha=lam, budget=150, fit_intercept=False).fit(X, y)
    problem = {"loss": loss, "lam": lam, "y_max": np.abs(y).max(), "beta": 20}
    rng, excess = np.random.default_rng(0), {1: [], 0.5: []}
    for seed in range(5):
        rows = rng.integers(150, size=1000)
        for share in excess:
            model = make_model(
                loss, alpha=lam, budget=20, beta=20, maintenance="remove"
            )
            model.set_params(random_state=seed, **PAPER | {"average": share})
            model.fit(X[rows], y[rows])
            excess[share].append(objective(model, X, y) - objective(best, X, y))
    assert 0 < np.mean(excess[1]) <= theory.average_bound(1000, **problem)
    assert 0 < np.mean(excess[0.5]) <= theory.suffix_bound(1000, average=0.5, **problem)


@pytest.mark.parametrize("loss", LOSSES)
def test_the_steps_do_far_better_than_the_bounds(loss):
    """The bounds lie so high that a learner which learns nothing would meet them."""
    X, y = make_data(150, 2 if loss in LOSSES[:2] else 0)
    best = make_model(loss, alpha=0.05, budget=150, fit_intercept=False).fit(X, y)
    rows = np.random.default_rng(0).integers(150, size=4000)
    model = make_model(loss, alpha=0.05, budget=None, **PAPER)
    limit = theory.constants(loss, 0.05, y_max=np.abs(y).max()).P
    norms, excess = [], []
    for n_steps in (2, 3, 10, 100, 4000):
        # The first two targets are the extremes, so that there are two classes.
        model.set_params(average=0.5 * (n_steps >= 100))
        model.fit(X[rows[:n_steps]], np.r_[y.min(), y.max(), y[rows[2:n_steps]]])
        Z, coef = model.support_vectors_, model.dual_coef_[0]
        norms.append(np.sqrt(coef @ kernel_of(model)(Z, Z) @ coef))
        excess.append(objective(model, X, y) - objective(best, X, y))
    assert limit / 5 < norms[0] <= max(norms) <= limit * (1 + 1e-9)
    model.dual_coef_ = 0 * model.dual_coef_
    at_zero = objective(model, X, y) - objective(best, X, y)
    assert 0 < excess[-1] < min(0.05 * at_zero, excess[-2] / 4)


def test_the_first_hinge_step_attains_the_bound_on_the_norm():
    model = make_model("hinge", alpha=0.05, budget=None, **PAPER)
    model.partial_fit([[0.0, 1.0]], [1], classes=[0, 1])
    assert_allclose(model.dual_coef_, [[theory.constants("hinge", 0.05).P]])


def test_without_a_budget_the_objective_approaches_the_optimum():
    X, y = make_data(200, 2)
    exact = ScreenedSVC(C=1, gamma=0.5, fit_intercept=False, tol=1e-6).fit(X, y)
    exact.loss, exact.alpha = "hinge", None
    model = make_model("hinge", budget=None, refine=False, fit_intercept=False)
    excess = [
        objective(model.set_params(max_iter=passes).fit(X, y), X, y)
        / objective(exact, X, y)
        - 1
        for passes in (2, 20, 200)
    ]
    assert excess[0] > 5 * excess[1] > 25 * excess[2] > 0
    assert excess[2] < 1e-3


def test_squared_error_approaches_kernel_ridge():
    X, y = make_data(200, 0)
    model = make_model(
        "squared_error", C=2, budget=None, refine=False, fit_intercept=False
    )
    expected = KernelRidge(alpha=1 / 2, kernel="rbf", gamma=0.5).fit(X, y).predict(X)
    assert_allclose(
        model.set_params(max_iter=300).fit(X, y).predict(X), expected, atol=0.01
    )
