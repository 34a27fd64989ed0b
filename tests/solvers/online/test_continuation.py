"""partial_fit after a refined fit: more rows help, and never spoil the model."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nbsgd

from plain_sgd import kernel_of, objective
from problems import TASKS, assert_same_model, feed, make_data, make_model


@pytest.mark.parametrize(("loss", "n_classes"), TASKS)
def test_more_rows_keep_the_vectors_and_lower_the_objective(loss, n_classes):
    X, y = make_data(4000, n_classes)
    X_test, y_test = make_data(10_000, n_classes, seed=1)
    model = make_model(loss, C=10, budget=30).fit(X[:600], y[:600])
    first, before = copy.deepcopy(model), model.score(X_test, y_test)
    for rows in np.split(np.arange(600, 4000), [70, 400, 1500]):
        assert feed(model, X[rows], y[rows]).score(X_test, y_test) > before - 0.003
    assert_array_equal(model.support_vectors_, first.support_vectors_)
    assert model.score(X_test, y_test) > before
    assert objective(model, X, y) < objective(first, X, y)


@pytest.mark.parametrize(
    ("start", "then"),
    [({}, {}), ({"alpha": 1e-2}, {}), ({"C": 0.1}, {"C": 1})],
    ids=["C", "alpha", "raised C"],
)
def test_the_steps_reach_ridge_regression_on_all_rows(start, then):
    X, y = make_data(5000, 0)
    model = make_model("squared_error", budget=20, **start).fit(X[:500], y[:500])
    first = copy.deepcopy(model).set_params(**then)
    # The noisy last iterate is then the only other member, and never leads.
    feed(model.set_params(average=0, **then), X[500:], y[500:])
    kernel, Z = kernel_of(model), model.support_vectors_
    features = np.c_[kernel(X, Z), np.ones(len(X))]
    hessian = features.T @ features
    hessian[:-1, :-1] += kernel(Z, Z) * (len(X) * (model.alpha or 0) or 1 / model.C)
    solution, best = np.linalg.solve(hessian, features.T @ y), copy.deepcopy(model)
    best.dual_coef_, best.intercept_ = solution[None, :-1], solution[-1:]
    least = objective(best, X, y)
    assert objective(model, X, y) - least < 0.15 * (objective(first, X, y) - least)


@pytest.mark.parametrize(("loss", "n_classes"), [("hinge", 4), ("absolute_error", 0)])
def test_files_change_no_bit_while_sgd_overtakes_the_fit(loss, n_classes, tmp_path):
    X, y = make_data(4000, n_classes)
    y[1200:] = y.max() - y[1200:]
    weight = np.random.default_rng(0).integers(0, 4, len(y)) / 2
    model = make_model(loss, budget=25).fit(X[:700], y[:700])
    cuts = [1, 40, 333, 700, 1100, 2000]
    whole = feed(copy.deepcopy(model), X[700:], y[700:], cuts, weight[700:])
    for rows in np.split(np.arange(700, 4000), cuts):
        model.save(tmp_path / "model.npz")
        model = pickle.loads(pickle.dumps(nbsgd.load(tmp_path / "model.npz")))
        feed(model, X[rows], y[rows], weight=weight[rows]).predict(X[:2])
    assert_same_model(model, whole)
    assert (np.diff(model.history_["step"]) >= 0).all()
    assert model.score(X[3000:], y[3000:]) > 0.5  # the fit has about 0.05


def test_a_long_stream_outgrows_a_tiny_fit():
    X, y = make_data(8000, 0)
    model = make_model("squared_error", C=3).fit(X[:20], y[:20])
    assert feed(model, X[20:], y[20:]).score(X, y) > 0.9


def test_linear_rows_far_from_zero():
    X, _ = make_data(4000, 0)
    y = X @ [1, -2, 0.5] + np.random.default_rng(1).normal(size=4000)
    model = nbsgd.NBSGDRegressor(kernel="linear", random_state=0)
    before = model.fit(X[:1000] + 50, y[:1000]).score(X + 50, y)
    for rows in np.split(np.arange(1000, 4000), [64, 200]):
        assert (
            model.partial_fit(X[rows] + 50, y[rows]).score(X + 50, y) > before - 0.003
        )
    assert_allclose(model.coef_, [[1, -2, 0.5]], atol=0.06)


@pytest.mark.parametrize("change", [{"budget": 15}, {"refine": False}])
def test_settings_that_rule_out_newton_steps_are_obeyed(change):
    X, y = make_data(2000, 2)
    model = feed(make_model("hinge", budget=30).fit(X[:500], y[:500]), X[:90], y[:90])
    vectors = model.support_vectors_
    feed(model.set_params(**change), X, y)
    assert len(model.support_vectors_) == model.budget
    assert not np.isin(model.support_vectors_, vectors).all()
    assert model.score(X, y) > 0.8
