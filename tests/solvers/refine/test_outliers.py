"""Outlying rows and targets cost `fit` no more than they cost an exact solver."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import factorial
from sklearn.linear_model import Ridge
from sklearn.preprocessing import PolynomialFeatures

from nbsgd import NBSGDRegressor
from nbsgd._data.dataset import Dataset
from nbsgd._objective.names import make_objective

from plain_sgd import losses, objective, targets_of
from problems import make_data, make_model


def test_typical_moments_leave_out_outliers_and_nothing_else():
    rng = np.random.default_rng(0)
    y, weights = rng.normal(3, 2, 1000), rng.integers(0, 4, 1000)
    clean = np.repeat(y, weights)
    spoiled = np.r_[y, 1e3, -1e9, 1e6], np.r_[weights, 9.0, 20, 1]

    def moments(loss, y, weights):
        data = Dataset.of(rng.random((len(y), 2)), y, weights)
        return make_objective(loss).typical_moments(data)

    for rows in ((clean, None), spoiled):
        assert_allclose(moments("absolute_error", *rows), (clean.mean(), clean.std()))
    assert moments("squared_error", *spoiled)[1] > 1e7
    rare = y * (rng.random(1000) < 0.03)
    assert_allclose(moments("absolute_error", rare, None)[1], rare.std())
    assert moments("absolute_error", np.full(5, 2.0), None) == (2, 0)


@pytest.mark.parametrize("loss", ["absolute_error", "epsilon_insensitive"])
def test_the_size_of_outlying_targets_does_not_matter(loss):
    X, y = make_data(1500, 0)
    model = NBSGDRegressor(loss, budget=60, random_state=0)
    clean = model.fit(X, y).score(X, y)
    for size in (30, 1e7):
        spoiled = y + size * (np.arange(1500) % 100 == 0)
        assert model.fit(X, spoiled).score(X, y) > clean - 0.005


def test_partitions_find_the_same_outliers():
    array = pytest.importorskip("dask.array")
    from nbsgd import dask

    X, y = make_data(600, 0)
    y[:20] = 1e6  # all of the first partition
    chunks = (20, 380, 200)
    parts = array.from_array(X, (chunks, 3)), array.from_array(y, (chunks,))
    model = NBSGDRegressor("epsilon_insensitive", budget=40, random_state=0)
    expected = model.fit(X, y).history_["objective"][-1]
    # The objective is all but the outliers' distance, in the typical deviations.
    assert_allclose(dask.fit(model, *parts).history_["objective"][-1], expected, 1e-4)


def least_objective(F, y, loss):
    """The optimum at C=1 in explicit features, by reweighted least squares."""
    F, w = np.c_[F, np.ones(len(y))], np.zeros(F.shape[1] + 1)
    penalty = np.diag(np.r_[np.ones(len(w) - 1), 0])
    for floor in np.geomspace(1, 1e-5, 150):
        f, curvature, goal = F @ w, np.ones(len(y)), y
        if loss == "absolute_error":
            curvature = 1 / np.maximum(np.abs(f - y), floor)
        elif loss == "hinge":
            curvature = 1 / (2 * np.maximum(np.abs(1 - y * f), floor))
            goal = y * (1 + 1 / (2 * curvature))
        w = np.linalg.solve(F.T * curvature @ F + penalty, F.T @ (curvature * goal))
    return w @ penalty @ w / (2 * len(y)) + losses(loss, (F @ w)[:, None], y).mean()


@pytest.mark.parametrize("loss", ["hinge", "squared_error", "absolute_error"])
@pytest.mark.parametrize("size", [10, 60])
def test_a_polynomial_kernel_reaches_the_optimum_with_outlying_rows(loss, size):
    X, y = make_data(800, 2 if loss == "hinge" else 0, n_features=4)
    X[:8] *= size
    model = make_model(loss, kernel="poly", gamma=1, coef0=1).fit(X, y)
    monomials = PolynomialFeatures(3).fit(X)
    powers = np.c_[monomials.powers_, 3 - monomials.powers_.sum(axis=1)]
    F = monomials.transform(X) * np.sqrt(6 / factorial(powers).prod(axis=1))
    least = least_objective(F, targets_of(model, y), loss)
    assert objective(model, X, y) < 1.01 * least
    assert len(model.support_vectors_) <= len(powers)


@pytest.mark.filterwarnings("ignore:The mean of X")
@pytest.mark.parametrize(
    ("maintenance", "refine"), [("auto", True), ("project", True), ("project", False)]
)
def test_a_linear_kernel_is_the_same_at_any_offset(maintenance, refine):
    X, y = make_data(1000, 0)
    expected = Ridge().fit(X, y).predict(X)
    model = make_model("squared_error", kernel="linear", refine=refine, warm_start=True)
    model.set_params(maintenance=maintenance)  # "auto" takes no SGD steps
    for _ in range(2):
        predicted = model.fit(X + 1e8, y).predict(X + 1e8)
        assert np.abs(predicted - expected).mean() < (1e-4 if refine else 0.1)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_steps_that_diverge_on_an_indefinite_kernel_are_not_the_result():
    X = np.random.default_rng(0).normal(size=(300, 4))
    y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2]
    model = NBSGDRegressor(kernel="poly", coef0=-1, budget=40, random_state=0)
    assert model.fit(X, y).score(X, y) > 0.5
    with pytest.raises(ValueError, match="coef0 >= 0"):
        model.set_params(refine=False).fit(X, y)
