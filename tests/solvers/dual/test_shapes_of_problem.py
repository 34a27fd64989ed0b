"""Each fast path for a shape of problem, against plain NumPy."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.exceptions import ConvergenceWarning

from nbsgd import ScreenedSVC, ScreenedSVR
from nbsgd._common import memory
from nbsgd._common.monitor import Monitor
from nbsgd._common.run import Run
from nbsgd._data.dataset import Dataset
from nbsgd._objective.classification import Hinge
from nbsgd._solvers.dual.problem import DualProblems
from nbsgd._solvers.dual.progress import Deadline, SolveProgress
from nbsgd._solvers.dual.settings import SolverSettings
from nbsgd._solvers.dual.training import Training

from exact_oracle import (
    Dual,
    all_coefficients,
    check_model,
    classification,
    dense,
    embedded,
    gram,
    text,
)


def pair_coefficients(model):
    """Unpack LIBSVM's layout of `dual_coef_` into one row for each pair of classes."""
    packed, n_classes = dense(model.dual_coef_), len(model.classes_)
    class_of = np.arange(n_classes).repeat(model.n_support_)
    return np.array(
        [
            packed[second - 1] * (class_of == first)
            + packed[first] * (class_of == second)
            for first, second in combinations(range(n_classes), 2)
        ]
    )


def check_pairs(model, K, y, weight=None, tol=1e-3):
    """Assert that each pair is optimal, and that their gaps add up."""
    weight = np.ones(len(y)) if weight is None else weight
    coef, gap = np.zeros((len(model.intercept_), len(y))), 0.0
    coef[:, model.support_] = pair_coefficients(model)
    for pair, (first, second) in enumerate(combinations(model.classes_, 2)):
        rows = np.flatnonzero(np.isin(y, [first, second]))
        block, own = K[np.ix_(rows, rows)], coef[pair, rows]
        dual = Dual(
            block, y[rows] == first, model.C, weight[rows], None, model.fit_intercept
        )
        share = dual.primal(own, model.intercept_[pair]) - dual.value(own)
        dual.check(own, model.intercept_[pair], share, tol)
        gap += share
    assert_allclose(model.dual_gap_, gap, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("make", [classification, embedded, text])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "precomputed", "function"])
@pytest.mark.parametrize("intercept", [True, False])
def test_batched_pairs_are_optimal(make, kernel, intercept):
    X, y = make(150, n_classes=5)
    weight = np.random.default_rng(0).choice([0, 0.5, 1, 3], len(y))
    K = gram(X, "linear" if kernel == "linear" else "rbf")
    kernel = {"function": lambda A, B: gram(A, Z=B)}.get(kernel, kernel)
    model = ScreenedSVC(C=4, kernel=kernel, gamma=0.2, fit_intercept=intercept)
    model.fit(K if kernel == "precomputed" else X, y, weight)
    check_pairs(model, K, y, weight)


@pytest.mark.parametrize("screening", ["auto", "gap"])  # in a batch, and one by one
@pytest.mark.parametrize("n_classes", [3, 5])
def test_pairs_that_share_their_classes(n_classes, screening):
    X, y = embedded(300 * n_classes, n_classes, 400)
    X /= 2
    one, three = (
        ScreenedSVC(C=4, gamma=0.2, screening=screening, n_threads=n).fit(X, y)
        for n in (1, 3)
    )
    check_pairs(one, gram(X), y)
    assert_array_equal(one.dual_coef_, three.dual_coef_)


@pytest.mark.parametrize("make", [embedded, text])
@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_pairs_of_unequal_classes_are_optimal(make, kernel):
    X, _ = make(700)
    sizes = [1, 7, 64, 65, 190, 373]
    y = np.arange(6).repeat(sizes)[dense(X)[:, 0].argsort().argsort()]
    weight = np.where(y > 1, np.random.default_rng(0).choice([0, 1, 3], len(y)), 1)
    one, three = (
        ScreenedSVC(C=4, kernel=kernel, gamma=0.2, n_threads=n).fit(X, y, weight)
        for n in (1, 3)
    )
    check_pairs(one, gram(X, kernel), y, weight)
    assert_array_equal(dense(one.dual_coef_), dense(three.dual_coef_))


@pytest.mark.parametrize("distance", [0.2, 8])  # stored matrices, and computed values
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_pairs_of_overlapping_and_of_distant_classes_are_optimal(distance, form):
    rng = np.random.default_rng(0)
    y = rng.permutation(2000) % 4
    X = distance * rng.normal(size=(4, 40))[y] + rng.normal(size=(len(y), 40))
    weight, gamma = rng.choice([0, 1, 3], len(y), p=[0.05, 0.8, 0.15]), 1 / X.var() / 40
    one, three = (
        ScreenedSVC(C=4, gamma=gamma, n_threads=n).fit(form(X), y, weight)
        for n in (1, 3)
    )
    check_pairs(one, gram(X, "rbf", gamma), y, weight)
    assert_array_equal(dense(one.dual_coef_), dense(three.dual_coef_))


def test_hard_pairs_leave_their_batch_along_a_path():
    X, y = classification(300, 12, 3, noise=4)
    X *= np.geomspace(0.01, 30, 12)
    params = ScreenedSVC(kernel="linear").get_params()
    Cs, data = (
        [1e-4, 1e-3, 1e3],
        DualProblems(Dataset.of(X, y, None).with_classes(None), Hinge()),
    )
    training = Training(data, SolverSettings.check(params), 1.0, Cs)
    path = training.run(SolveProgress(Monitor(Run(), ["step"])), 1)
    # Only the solver of single problems keeps a record of screening.
    assert not any(len(each.at_zero) for each in path[0])
    assert any(len(each.at_zero) for each in path[2])
    for C, solutions in zip(Cs, path, strict=True):
        for (first, second), each in zip(data.pairs, solutions, strict=True):
            rows, coef = np.isin(y, [first, second]), np.zeros(len(y))
            coef[each.status.support] = each.coef
            dual = Dual(gram(X[rows], "linear"), y[rows] == first, C)
            dual.check(coef[rows], each.intercept, each.status.gap, 1e-3)


@pytest.mark.parametrize("make", [classification, embedded])
@pytest.mark.parametrize("intercept", [True, False])
def test_pairs_that_the_time_limit_cuts_off_report_their_gap(make, intercept):
    X, y = make(450, n_classes=3)
    weight = np.linspace(0.5, 2, len(y))
    model = ScreenedSVC(C=2, gamma=0.2, max_time=1e-9, fit_intercept=intercept)
    with pytest.warns(ConvergenceWarning):
        model.fit(X, y, weight)
    check_pairs(model, gram(X), y, weight, tol=None)


def test_step_limit_holds_in_a_batch():
    X, y = classification(n_classes=4)
    with pytest.warns(ConvergenceWarning):
        model = ScreenedSVC(gamma=0.2, max_iter=5).fit(X, y)
    assert_array_equal(model.n_iter_, 5)
    check_pairs(model, gram(X), y, tol=None)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_many_classes_score_and_vote(kernel):
    rng = np.random.default_rng(0)
    y = np.r_[np.arange(30).repeat(2), rng.integers(30, size=600)]
    X = rng.normal(size=(30, 3))[y] + rng.normal(size=(len(y), 3))
    model = ScreenedSVC(kernel=kernel, gamma=0.2, tol=1e-8).fit(X, y)
    assert len(model.support_) > 512
    rows = rng.normal(size=(100, 3))
    K = gram(rows, kernel, Z=model.support_vectors_)
    expected = K @ pair_coefficients(model).T + model.intercept_
    votes, sums = np.zeros((2, len(rows), 30))
    for score, pair in zip(expected.T, combinations(range(30), 2), strict=True):
        votes[:, pair] += np.c_[score >= 0, score < 0]
        sums[:, pair] += np.c_[score, -score]
    assert_array_equal(model.predict(rows), votes.argmax(axis=1))
    graded = votes + sums / (3 * (np.abs(sums) + 1))
    assert_allclose(model.decision_function(rows), graded, atol=1e-10)
    scores = model.set_params(decision_function_shape="ovo").decision_function(rows)
    assert_allclose(scores, expected, atol=1e-10)
    assert_array_equal(scores[7], model.decision_function(rows[7:8])[0])


@pytest.mark.filterwarnings("ignore:The spread of X")
@pytest.mark.parametrize("load", [load_wine, load_breast_cancer])
def test_unscaled_columns_take_few_steps(load):
    X, y = load(return_X_y=True)
    X, y = X[y < 2], y[y < 2]
    model = ScreenedSVC(kernel="linear").fit(X, y)
    assert model.n_iter_[0] < 50_000
    dual = Dual(gram(X, "linear"), y, 1.0)
    coef = np.zeros(len(y))
    coef[model.support_] = model.dual_coef_[0]
    assert dual.violation(coef) < 1.01e-3
    assert dual.primal(coef, model.intercept_[0]) - dual.value(coef) < 0.01


@pytest.mark.parametrize("seed", range(6))
def test_few_rows_with_a_singular_matrix_take_few_steps(seed):
    X, y = classification(30, 2, seed=seed, noise=3)
    X = (X + 4) * [1, 6]
    model = ScreenedSVC(kernel="poly", gamma=0.03, C=30).fit(X, y)
    assert model.n_iter_[0] < 10_000
    dual = Dual(gram(X, "poly", 0.03), y, 30.0)
    assert dual.violation(all_coefficients(model)) < 1.01e-3


@pytest.mark.parametrize("class_size", [140, 550])
@pytest.mark.parametrize("seed", range(3))
def test_small_working_sets_do_not_zigzag_in_a_batch(class_size, seed):
    rng, y = np.random.default_rng(seed), np.arange(3 * class_size) % 3
    centres = 2 * rng.normal(size=(3, 3, 2))[y, rng.integers(3, size=len(y))]
    X = (centres + rng.normal(size=centres.shape)) @ rng.normal(size=(2, 6))
    X += 0.3 * rng.normal(size=X.shape)
    X = (X - X.min(axis=0)) / np.ptp(X, axis=0)
    model = ScreenedSVC(kernel="poly", gamma=8, C=0.1).fit(X, y)
    assert model.n_iter_.max() < 40 * class_size
    check_pairs(model, gram(X, "poly", 8), y)


@pytest.mark.parametrize("seed", range(3))
def test_a_round_that_ends_as_a_newton_step_is_due_does_not_end_the_fit(seed):
    X, y = classification(1280, 50, 20, seed, noise=10)
    X *= np.logspace(-1, 1, 50)  # some pairs now use up the steps of a round
    model = ScreenedSVC(kernel="linear").fit(X, y)
    check_pairs(model, gram(X, "linear"), y)


@pytest.mark.parametrize("intercept", [True, False])
def test_wide_sparse_linear_problem_takes_few_steps(intercept):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=4400)
    rows = np.arange(len(y)).repeat(20)
    columns = (6000 * rng.random(len(rows)) ** 3).astype(np.int32)
    X = sparse.csr_matrix((rng.exponential(size=len(rows)), (rows, columns)))
    params = {"kernel": "linear", "C": 0.5, "fit_intercept": intercept}
    one, three = (ScreenedSVC(n_threads=n, **params).fit(X, y) for n in (1, 3))
    assert one.n_iter_.max() < 250 * len(y)  # a sweep's step costs only one row
    dual = Dual((X @ X.T).toarray(), y, 0.5, intercept=intercept)
    dual.check(all_coefficients(one), one.intercept_[0], one.dual_gap_, 1e-3)
    assert_array_equal(dense(one.dual_coef_), dense(three.dual_coef_))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("form", ["far", "sparse", "wide", "mostly empty"])
@pytest.mark.parametrize("epsilon", [None, 0.3])
@pytest.mark.parametrize("max_iter", [-1, 1, 700, 4000])
def test_linear_sweeps_keep_the_constraints(form, epsilon, max_iter):
    rng = np.random.default_rng(0)
    X, y = text(1500) if form == "wide" else classification(1500, 8)
    if form != "wide":
        X = X + 30 if form == "far" else sparse.csr_array((X + 2) * (X > -1))
    if form == "mostly empty":
        X = sparse.csr_array(X.multiply(rng.random((len(y), 1)) < 0.03))
    weight = rng.choice([0.01, 1, 5], len(y))
    model = ScreenedSVC()
    if epsilon:
        model, y = ScreenedSVR(epsilon=epsilon), 2 * y + rng.normal(size=len(y))
    model.set_params(kernel="linear", C=0.3, max_iter=max_iter).fit(X, y, weight)
    dual = Dual(gram(X, "linear"), y, 0.3, weight, epsilon)
    check_model(model, dual, 1e-3 if max_iter < 0 else None)
    assert max_iter < 0 or np.max(model.n_iter_) <= max_iter


def test_solver_stops_in_time_for_its_final_product():
    deadline = Deadline(SolveProgress(Monitor(Run(max_time=1000), ["step"])))
    assert not deadline.poll()
    deadline.final_product_seconds = lambda: 1000.0
    assert deadline.poll()


def test_too_many_pairs_are_refused(monkeypatch):
    monkeypatch.setattr(memory, "memory_limit", lambda: 1e7)
    X, y = np.arange(3000.0)[:, None], np.arange(3000) // 3
    with pytest.raises(ValueError, match="each pair of y's 1,000 classes"):
        ScreenedSVC(cache_size=1).fit(X, y)


@pytest.mark.parametrize("n_rows", [220, 1500])
def test_a_time_limit_that_is_not_reached_changes_nothing(n_rows):
    X, y = classification(n_rows, 150, n_classes=11)
    free, limited = (ScreenedSVC(max_time=limit).fit(X, y) for limit in (None, 1e4))
    assert_array_equal(limited.dual_coef_, free.dual_coef_)
