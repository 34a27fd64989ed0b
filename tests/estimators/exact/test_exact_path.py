"""svm_path: each solution is optimal, whichever rule led to it."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC

from nbsgd import svm_path
from nbsgd._solvers.dual import path as dual_path
from nbsgd._solvers.dual.stages import Solve

from exact_oracle import Dual, classification, gram, regression


def check_path(path, K, y, tol, **options):
    coefs = path.dual_coefs.toarray()
    for at, C in enumerate(path.Cs):
        dual = Dual(K, y, C, **options)
        dual.check(coefs[at], path.intercepts[at], path.dual_gaps[at], tol)
        primal = coefs[at] @ K @ coefs[at] / 2 + C * path.losses[at]
        assert_allclose(primal, dual.primal(coefs[at], path.intercepts[at]))


@pytest.mark.parametrize("rule", ["auto", "gap", "ball", "intersection", "dome", None])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    ("kernel", "epsilon"), [("rbf", None), ("linear", None), ("rbf", 0.1)]
)
def test_each_solution_is_optimal(rule, intercept, kernel, epsilon):
    X, y = classification() if epsilon is None else regression()
    weight = np.random.default_rng(0).integers(0, 3, len(y))
    path = svm_path(
        X,
        y,
        np.geomspace(0.02, 20, 18),
        loss="hinge" if epsilon is None else "epsilon_insensitive",
        sample_weight=weight,
        kernel=kernel,
        gamma=0.2,
        fit_intercept=intercept,
        screening=rule,
    )
    options = {"weight": weight, "epsilon": epsilon, "intercept": intercept}
    check_path(path, gram(X, kernel), y, 1e-3, **options)
    assert not (path.screened_at_zero | path.screened_at_bound)[:, weight == 0].any()


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_summed_loss_never_rises_with_c(kernel, intercept):
    """Lemma 3 of Ogawa et al."""
    X, y = classification()
    path = svm_path(X, y, 40, kernel=kernel, fit_intercept=intercept, tol=1e-9)
    assert (np.diff(path.losses) <= 1e-6).all()
    assert path.losses[-1] < 0.9 * path.losses[0]


def test_wrong_guess_of_the_loss_is_repaired_and_never_reported(monkeypatch):
    """The extrapolated loss is seldom wrong enough, so a bad one is injected."""
    outcomes = []
    guess = Solve.guess

    def recorded(self, scores):
        outcomes.append(guess(self, scores))
        return outcomes[-1]

    monkeypatch.setattr(Solve, "guess", recorded)
    monkeypatch.setattr(
        dual_path,
        "_extrapolate_loss",
        lambda C, before, near, last: 0.9999 * near.loss,
    )
    X, y = classification()
    options = {"kernel": "linear", "fit_intercept": False, "tol": 1e-8}
    path = svm_path(X, y, np.geomspace(0.01, 1, 21), screening="dome", **options)
    assert set(outcomes) == {False, True}
    check_path(path, gram(X, "linear"), y, 1e-8, intercept=False)
    assert not (path.screened_at_zero | path.screened_at_bound)[::5].any()


@pytest.mark.parametrize("Cs", [[3], [3, 0.1], [3, 0.1, 3, 1]])
@pytest.mark.parametrize("rule", ["auto", "dome"])
def test_scores_follow_the_order_given(Cs, rule):
    X, y = classification()
    labels = np.array(["no", "yes"])[y]
    path = svm_path(X, labels, Cs, gamma="scale", tol=1e-6, screening=rule)
    expected = [SVC(C=C, tol=1e-6).fit(X, labels).decision_function(X[:9]) for C in Cs]
    assert_allclose(path.decision_function(X[:9]), expected, atol=1e-4)
    assert (path.Cs.tolist(), path.classes.tolist()) == (Cs, ["no", "yes"])


def test_precomputed_kernel_and_class_weights():
    X, y = classification()
    K = gram(X)
    path = svm_path(K, y, 4, kernel="precomputed", class_weight={1: 3})
    check_path(path, K, y, 1e-3, weight=1 + 2 * y)
    expected = path.dual_coefs @ K[:, :7] + path.intercepts[:, None]
    assert_allclose(path.decision_function(K[:7]), expected)


@pytest.mark.parametrize("rule", ["auto", "intersection", "dome"])
@pytest.mark.parametrize("limit", [{"max_time": 1e-9}, {"max_iter": 5}])
def test_path_that_is_cut_short_has_true_gaps(rule, limit):
    X, y = classification()
    with pytest.warns(ConvergenceWarning, match="duality gap"):
        path = svm_path(X, y, 12, gamma=0.2, screening=rule, **limit)
    check_path(path, gram(X), y, None)


def test_pickled_path_scores_alike_and_checks_names():
    X, y = classification()
    frame = pd.DataFrame(X, columns=list("abcde"))
    path = svm_path(frame, y, 3)
    data = pickle.dumps(path)
    assert b"nbsgd._" not in data
    copy = pickle.loads(data)
    assert_array_equal(copy.decision_function(frame), path.decision_function(frame))
    with pytest.raises(ValueError, match="feature names"):
        copy.decision_function(frame[list("edcba")])


@pytest.mark.parametrize("Cs", [0, [], [1, 0], [1, np.nan], [[1]], 1.5, "many", True])
def test_bad_grid_is_refused(Cs):
    with pytest.raises(ValueError, match="Cs"):
        svm_path(*classification(20), Cs)


def test_contradictions_are_refused():
    with pytest.raises(ValueError, match="takes two"):
        svm_path(*classification(n_classes=3), 2)
    with pytest.raises(ValueError, match="class_weight"):
        svm_path(*regression(), 2, loss="epsilon_insensitive", class_weight="balanced")
