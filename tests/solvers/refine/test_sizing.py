"""`budget="auto"` grows while the fit improves, and large models come from the dual."""

import warnings
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_ridge import KernelRidge
from sklearn.svm import SVC, SVR

from nbsgd import NBSGDClassifier
from nbsgd._common.run import Run
from nbsgd._objective.names import CLASSIFICATION_LOSSES
from nbsgd._solvers.budgeted.fit import fit_source
from nbsgd._solvers.budgeted.source import LocalSource
from nbsgd._solvers.primal.settings import BudgetedSettings
from nbsgd._solvers.refine.plan import DEFAULT_PLAN, Plan

from plain_sgd import objective
from problems import assert_same_model, make_data, make_model

WEIGHT = np.arange(400) % 4 / 2
DUAL = Plan(min_dual_size=0, dual_work_ratio=np.inf)


def fit_by(plan, model, X, y, weight=None, **source_options):
    learner = model._learner()
    data = learner.settings.objective.encode(
        model._dataset(learner, X, y, weight, None)
    )
    source = LocalSource(data, False, **source_options)
    rng = np.random.default_rng(learner.draw_seed(2**63))  # as `fit` does
    return model._install(fit_source(learner.settings, source, Run(), rng, None, plan))


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("loss", ["hinge", "epsilon_insensitive", "absolute_error"])
def test_the_dual_route_reaches_libsvm_s_objective(loss, store):
    X, y = make_data(400, 2 if loss == "hinge" else 0)
    model = fit_by(DUAL, make_model(loss, C=5, budget=None), store(X), y, WEIGHT)
    epsilon = 0.1 * (loss == "epsilon_insensitive")
    exact = SVC() if loss == "hinge" else SVR(epsilon=epsilon)
    exact.set_params(C=5, gamma=0.5).fit(X, y, WEIGHT)
    exact.loss, exact.alpha, exact.gamma_ = loss, None, 0.5
    reached = objective(model, X, y, WEIGHT)
    assert_allclose(reached, objective(exact, X, y, WEIGHT), rtol=1e-3)
    assert_allclose(model.history_["objective"][-1], reached)
    # A dual solution, unlike a primal one, keeps to the box and sums to zero.
    assert np.abs(model.dual_coef_).max() <= 5 * WEIGHT.max() * (1 + 1e-9)
    assert abs(model.dual_coef_.sum()) < 1e-6


def test_the_dual_route_gives_kernel_ridge():
    X, y = make_data(400, 0)
    model = make_model("squared_error", C=5, budget=None, fit_intercept=False)
    ridge = KernelRidge(alpha=1 / 5, kernel="rbf", gamma=0.5).fit(X, y, WEIGHT)
    assert_allclose(
        fit_by(DUAL, model, X, y, WEIGHT).predict(X), ridge.predict(X), atol=1e-8
    )
    # At the optimum each coefficient is C times its residual, and they sum to zero.
    fit_by(DUAL, model.set_params(fit_intercept=True), X, y + 3, WEIGHT)
    expected = (5 * WEIGHT * (y + 3 - model.predict(X)))[WEIGHT > 0]
    assert_allclose(model.dual_coef_[0], expected, atol=1e-8)
    assert abs(expected.sum()) < 1e-6


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_dual_and_primal_agree_for_several_classes(kernel, fit_intercept):
    X, y = make_data(400, 4)
    model = make_model("hinge", kernel=kernel, coef0=1, degree=2, budget=None)
    model.set_params(fit_intercept=fit_intercept)
    primal = objective(model.fit(X, y, WEIGHT), X, y, WEIGHT)
    dual = objective(fit_by(DUAL, model, X, y, WEIGHT), X, y, WEIGHT)
    # In a dual solution, only a vector's own class has a positive coefficient.
    assert ((model.dual_coef_ > 0).sum(axis=0) == 1).all()
    assert_allclose(dual, primal, rtol=0.02)
    assert_allclose(model.history_["objective"][-1], dual, rtol=1e-4)
    assert model.intercept_.any() == fit_intercept


def chessboard(n_rows, n_classes):
    X = np.random.default_rng(0).uniform(0, 12, (n_rows, 2))
    return X, X.astype(int).sum(axis=1) % n_classes


@pytest.mark.parametrize("n_classes", [2, 3])
def test_intricate_data_keeps_to_the_cap_with_one_warning(n_classes):
    X, y = chessboard(1500, n_classes)
    one, two = (
        make_model("hinge", C=10, gamma=4, max_budget=450, n_threads=n) for n in (1, 2)
    )
    with pytest.warns(ConvergenceWarning, match="450.*LocalClassifier") as caught:
        one.fit(X, y)
    assert len(caught) == 1
    assert 400 < len(one.support_vectors_) <= 450
    assert one.score(X, y) > 0.9
    with warnings.catch_warnings(action="ignore"):
        assert_same_model(one, two.fit(X, y))


def test_growth_ends_where_it_only_fits_noise():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(5000, 20)), rng.normal(size=5000)
    model = make_model("squared_error", C=10, gamma=0.05).fit(X, y)
    assert len(model.support_vectors_) <= 400
    assert_allclose(model.history_["objective"][-1], objective(model, X, y), rtol=1e-4)


def test_a_rare_class_keeps_its_recall():
    X = np.random.default_rng(0).normal(size=(16_000, 10))
    y = np.abs(X[:, 0] * X[:, 1]) + X[:, 2] * X[:, 3] / 2 > 3.9
    train, rare = slice(8000), X[8000:][y[8000:]]
    ours, exact = NBSGDClassifier(C=10, random_state=0), SVC(C=10)
    recalls = [m.fit(X[train], y[train]).predict(rare).mean() for m in (ours, exact)]
    assert recalls[0] > recalls[1] - 0.03


@pytest.mark.parametrize("n_bytes", [50_000, 1 << 20])
def test_the_kernel_cache_changes_nothing(n_bytes):
    X, y = make_data(600, 4, n_features=60)
    model = make_model("hinge", gamma=0.02, budget=40)
    cached, uncached = (
        fit_by(DEFAULT_PLAN, model, X, y, cache_bytes=size).decision_function(X)
        for size in (n_bytes, 0)
    )
    assert_array_equal(cached, uncached)


@pytest.mark.parametrize("maintenance", ["auto", "project"])
def test_without_a_budget_no_inverse_is_kept(maintenance):
    model = NBSGDClassifier(kernel="laplacian", budget=None, maintenance=maintenance)
    settings = BudgetedSettings.check(model.get_params(), CLASSIFICATION_LOSSES)
    assert settings.choose_maintenance(False, 0) == "remove"


def test_refinement_continues_after_an_unconverged_dual_solve():
    X, y = make_data(400, 2)
    model = make_model("hinge", C=100, budget=None)
    expected = objective(model.fit(X, y), X, y)
    fit_by(replace(DUAL, smo_steps_per_vector=1), model, X, y)
    assert_allclose(objective(model, X, y), expected, rtol=0.01)
