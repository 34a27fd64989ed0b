"""No rule may fix a row wrongly, however inexact the solution that it starts from."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

from nbsgd import ScreenedSVC, svm_path
from nbsgd._core.dual.kkt import Box
from nbsgd._core.dual.screening import dome_bounds, feasible_share, intersection_bounds
from nbsgd._solvers.dual import screening
from nbsgd._solvers.dual.problem import DualPoint, DualProblem

from exact_oracle import Dual, classification, gram, regression

RULES = ["gap", "ball", "intersection", "dome", "auto"]


def awkward_case(seed):
    """Random settings, on rows with duplicates, zero rows and weights."""
    rng = np.random.default_rng(seed)
    is_regression = seed % 3 == 0
    make = regression if is_regression else classification
    X, y = make(rng.integers(30, 120), rng.integers(1, 5), seed=seed)
    X[:5], X[5:8] = X[-5:], 0
    y[:3] = y[-5:-2]
    if not is_regression:
        y[8:10] = 0, 1
    weight = (
        rng.choice([0, 0.3, 1, 4], len(y)) if rng.random() < 0.5 else np.ones(len(y))
    )
    weight[8:10] = 1
    options = {
        "loss": "epsilon_insensitive" if is_regression else "hinge",
        "kernel": str(rng.choice(["rbf", "linear", "poly", "laplacian"])),
        "gamma": 0.2,
        "coef0": 1.0,
        "fit_intercept": bool(seed % 2),
        "sample_weight": weight,
    }
    Cs = 10 ** rng.uniform(-2, 0) * rng.choice([1.03, 1.2, 1.6]) ** np.arange(13)
    return X.astype(rng.choice([np.float32, np.float64])), y, Cs, options


@pytest.mark.parametrize("seed", range(48))
def test_no_row_is_fixed_wrongly(seed):
    X, y, Cs, options = awkward_case(seed)
    exact = svm_path(X, y, Cs, screening=None, tol=1e-10, **options)
    size = np.abs(exact.dual_coefs.toarray())
    bound = np.outer(Cs, options["sample_weight"])
    assert not (exact.screened_at_zero | exact.screened_at_bound).any()
    for rule in RULES:
        for tol in (0.5, 0.03, 1e-4):
            shrinking = seed % 4 < 2
            path = svm_path(
                X, y, Cs, screening=rule, tol=tol, shrinking=shrinking, **options
            )
            assert not size[path.screened_at_zero].any()
            assert (size == bound)[path.screened_at_bound].all()


@pytest.mark.parametrize("seed", range(36))
def test_each_region_holds_the_optimal_scores(seed):
    X, y, Cs, options = awkward_case(seed)
    weight, has_intercept = options["sample_weight"], options["fit_intercept"]
    K = gram(X, options["kernel"], coef0=1.0)
    norms = np.sqrt(K.diagonal())
    unit = Dual(K, y, 1, weight, None if options["loss"] == "hinge" else 0.1)
    rows = np.arange(len(y))
    problem = DualProblem(
        rows, unit.y, unit.lower, unit.upper, unit.epsilon, has_intercept
    )
    optima = svm_path(X, y, Cs, screening=None, tol=1e-10, **options).dual_coefs @ K

    def assert_holds(interval, values):
        assert (interval[0] - 1e-7 <= values).all()
        assert (values <= interval[1] + 1e-7).all()

    for tol in (1.0, 0.1, 1e-3):
        coefs = svm_path(X, y, Cs, screening=None, tol=tol, **options).dual_coefs
        near, far = (
            DualPoint(problem, Cs[at], coef, unit.y - K @ coef)
            for at, coef in zip((4, 7), coefs[[4, 7]].toarray(), strict=True)
        )
        ball = screening.gap_ball(near.box, near.coef, near.residual, norms, near.dual)
        assert_holds(ball, unit.y - optima[4])
        radius = screening.norm_bound(far, Cs[6])
        assert_holds(screening.dome(near, Cs[5], radius, norms), optima[5:7])
        for C, optimum in zip(Cs, optima, strict=True):
            assert_holds(screening.path_ball(near, C, norms), optimum)
            assert_holds(screening.intersection(near, C, norms, K.dot), optimum)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("loss", ["hinge", "epsilon_insensitive"])
def test_each_rule_fixes_many_rows_on_a_fine_grid(rule, intercept, loss):
    X, y = classification(500, 2) if loss == "hinge" else regression(500, 2)
    y = y if loss == "hinge" else y - y.mean()
    options = {"kernel": "linear", "fit_intercept": intercept, "epsilon": 0.5}
    Cs = 0.1 * 1.01 ** np.arange(12)
    path = svm_path(X, y, Cs, loss=loss, screening=rule, tol=1e-7, **options)
    assert path.screened_at_zero.mean() > 0.1
    assert path.screened_at_bound.mean() > 0.01


@pytest.mark.parametrize(
    ("n_rows", "n_features", "shrinking", "intercept", "screens"),
    [
        (500, 2, False, True, True),
        (4000, 2, True, False, True),
        (4000, 2, True, True, False),
        (500, 2, True, True, False),
        (500, 120, False, False, False),
    ],
)
def test_auto_screens_where_it_gains(n_rows, n_features, shrinking, intercept, screens):
    X, y = classification(n_rows, n_features)
    options = {"kernel": "linear", "shrinking": shrinking, "fit_intercept": intercept}

    def n_screened(rule):
        model = ScreenedSVC(C=0.01, screening=rule, warm_start=True, **options)
        return model.fit(X, y).set_params(C=0.011).fit(X, y).history_["n_screened"][-1]

    assert n_screened("ball") > 0
    assert (n_screened("auto") > 0) == screens


def test_screened_rows_leave_the_computation():
    X, y = classification(1000, 2)
    model = ScreenedSVC(kernel="linear", screening="gap", shrinking=False, tol=1e-9)
    history = model.fit(X, y).history_
    assert history["n_screened"][-1] > 900
    assert (history["n_active"] + history["n_screened"] == len(y)).all()


def test_indefinite_polynomial_is_not_screened():
    X, y = classification()
    for rule in ("auto", "gap"):
        path = svm_path(X, y, [1, 1.01], kernel="poly", coef0=-1, screening=rule)
        assert not (path.screened_at_zero | path.screened_at_bound).any()


def extremes(z, start, *constraints):
    """The least and the greatest z.w where all constraints are at least zero."""
    constraints = [{"type": "ineq", "fun": each} for each in constraints]
    return [
        z
        @ minimize(
            lambda w, sign=sign: sign * z @ w, start, constraints=constraints, tol=1e-11
        ).x
        for sign in (1, -1)
    ]


@pytest.mark.parametrize("seed", range(25))
def test_dome_bounds_are_those_of_an_optimiser(seed):
    rng = np.random.default_rng(seed)
    z, axis = rng.normal(size=(2, 3))
    axis /= np.linalg.norm(axis)
    radius = rng.uniform(0.2, 3)
    height = radius * rng.uniform(-0.9, 0.95)
    bounds = dome_bounds(
        np.array([z @ axis]), np.linalg.norm([z], axis=1), radius, height
    )
    expected = extremes(
        z,
        axis * (radius + height) / 2,
        lambda w: radius**2 - w @ w,
        lambda w: w @ axis - height,
    )
    assert_allclose(np.ravel(bounds), expected, atol=1e-5)


@pytest.mark.parametrize("seed", range(25))
def test_intersection_bounds_are_those_of_an_optimiser(seed):
    rng = np.random.default_rng(seed)
    z, first, second = rng.normal(size=(3, 3))
    distance = np.linalg.norm(first - second)
    radii = distance * rng.uniform(0.55, 2, size=2)
    bounds = intersection_bounds(
        np.array([z @ first]),
        np.array([z @ second]),
        np.linalg.norm([z], axis=1),
        *radii,
        distance,
    )
    expected = extremes(
        z,
        (first + second) / 2,
        lambda w: radii[0] ** 2 - (w - first) @ (w - first),
        lambda w: radii[1] ** 2 - (w - second) @ (w - second),
    )
    assert_allclose(np.ravel(bounds), expected, atol=1e-5)


def test_feasible_share_is_the_least_that_reaches_the_loss():
    near, far = np.random.default_rng(0).normal([[1], [-1]], size=(2, 50))
    box = Box(np.zeros(50), np.ones(50), 0, False)

    def loss(share):
        return np.maximum(near + share * (far - near), 0).sum()

    wanted = (loss(0) + loss(1)) / 2
    share = feasible_share(box, near, far, wanted)
    assert loss(share) <= wanted < loss(share - 1e-3)
    assert feasible_share(box, near, far, -1.0) == 1


@pytest.mark.parametrize("epsilon", [None, 0.3])
def test_intercept_has_the_least_loss(epsilon):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 60) if epsilon is None else rng.normal(size=60)
    dual = Dual(np.zeros((60, 60)), y, 1, rng.uniform(0.1, 3, 60), epsilon)
    dual.y = dual.y + rng.normal(size=60)
    coef = np.zeros(60)
    best = Box(dual.lower, dual.upper, dual.epsilon, True).intercept(coef, dual.y)
    kinks = np.r_[dual.y - dual.epsilon, dual.y + dual.epsilon]
    assert_allclose(dual.primal(coef, best), min(dual.primal(coef, b) for b in kinks))
