"""Streams that start badly, drift, gain a class, or have outliers."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_blobs

from nbsgd import NBSGDClassifier, NBSGDRegressor
from nbsgd._solvers.online.online_sgd import OnlineSGD

from problems import assert_same_model, feed, make_data, make_model


def feed_both_ways(model, X, y):
    """Feed at once, and check that chunks, pickles and predictions change nothing."""
    cut = clone(model)
    for rows in np.split(np.arange(len(y)), [0, 7, 1100, 1440, 1700, 2500, 4321])[1:]:
        cut = pickle.loads(pickle.dumps(feed(cut, X[rows], y[rows])))
    assert_same_model(feed(model, X, y), cut)
    return model


@pytest.mark.parametrize("unit", [1e5, 1e-4])
@pytest.mark.parametrize("start", ["zero", "huge", "level"])
def test_untypical_first_targets(start, unit):
    X, y = make_data(9000, 0)
    y = unit * (y + 3)
    seen = y.copy()
    seen[:1000] = {"zero": 0, "huge": 1000 * y[:1000], "level": y[:1000] - 99 * unit}[
        start
    ]
    model = NBSGDRegressor("absolute_error", budget=50, random_state=0)
    assert feed_both_ways(model, X, seen).score(X, y) > 0.8
    assert (np.diff(model.history_["step"]) > 0).all()


def test_targets_that_grow_late_are_scaled_anew():
    X, y = make_data(12_000, 0)
    y[7000:] *= 1000
    model = NBSGDRegressor("absolute_error", budget=50, random_state=0)
    assert feed_both_ways(model, X, y).score(X[7000:], y[7000:]) > 0.8
    assert model.gamma_ == pytest.approx(1 / X[:1000].var(axis=0).sum())


@pytest.mark.parametrize(
    ("factor", "n_rows"), [(0.01, 1000), (0.01, 6000), (100, 1000)]
)
def test_gamma_follows_untypical_first_rows(factor, n_rows):
    X, y = make_data(11_000, 2)
    seen = X.copy()
    seen[:n_rows] *= factor
    model = feed_both_ways(NBSGDClassifier(budget=50, random_state=0), seen, y)
    assert model.gamma_ == pytest.approx(1 / 3, rel=0.15)
    assert model.score(X, y) > 0.85


def test_bursts_and_outliers_change_no_gamma():
    X, y = make_data(16_000, 2)
    X[1200::100] *= 1000
    X[12_000:12_900] *= 10
    model = feed(NBSGDClassifier(budget=20, random_state=0), X, y)
    assert_allclose(model.gamma_, 1 / X[:1000].var(axis=0).sum())


def test_a_gamma_that_cannot_follow_is_named_once():
    X, y = make_data(4000, 2)
    model = NBSGDClassifier(budget=20, random_state=0).fit(X[:300] / 100, y[:300])
    with pytest.warns(UserWarning, match="gamma=.* too large") as caught:
        feed(model, X, y)
    assert len(caught) == 1


@pytest.mark.parametrize("n_classes", [0, 2])
def test_the_default_average_follows_an_abrupt_change(n_classes):
    X, _ = make_data(34_000, 0)
    y = np.r_[X[:30_000, 0], X[30_000:, 1]]
    y = y > 0 if n_classes else y
    model = make_model("hinge" if n_classes else "squared_error", budget=40, gamma=0.2)
    assert feed(model, X, y).score(X[30_000:], y[30_000:]) > 0.93


def test_the_average_follows_a_slow_turn():
    X, _ = make_data(30_000, 0)
    angle = np.linspace(0, np.pi, len(X))
    y = X[:, 0] * np.cos(angle) + X[:, 1] * np.sin(angle) > 0
    model = feed_both_ways(make_model("hinge", budget=40, gamma=0.2), X, y)
    assert model.score(X, X[:, 0] < 0) > 0.85  # the last half as a whole has 0.75


@pytest.mark.parametrize("n_classes", [2, 6])
def test_a_change_of_the_classes_that_arrive_is_no_drift(n_classes):
    X, y = make_blobs(9000, 4, centers=n_classes, cluster_std=5, random_state=0)
    order = y.argsort(kind="stable")
    model = feed(NBSGDClassifier(budget=60, gamma=0.03), X[order], y[order])
    assert model._learned.learner.origin == 0


def test_a_diverging_stream_gives_no_numpy_warning():
    X = np.random.default_rng(0).normal(size=(5000, 4))
    model = NBSGDRegressor(kernel="poly", coef0=-1, budget=40, random_state=0)
    with pytest.raises(ValueError, match="coef0 >= 0"):
        model.partial_fit(X, np.sin(X[:, 0]) + X[:, 1] * X[:, 2])


def test_without_drift_the_average_stays_whole():
    model = feed(make_model("hinge", budget=30), *make_data(60_000, 2, noise=0.5))
    assert model._learned.learner.origin == 0


def test_predicting_each_row_works_out_few_averages(monkeypatch):
    X, y = make_data(8300, 2)
    model = feed(make_model("hinge", budget=30), X[:8000], y[:8000])
    calls, mean = [], OnlineSGD.average
    monkeypatch.setattr(OnlineSGD, "average", lambda a: calls.append(0) or mean(a))
    for row in range(8000, 8300):
        model.partial_fit(X[[row]], y[[row]]).predict(X[:1])
    assert 1 <= len(calls) <= 2


@pytest.mark.parametrize("state", ["first rows", "running", "fitted"])
@pytest.mark.parametrize("old", [["b", "d"], ["a", "b", "d"]])
def test_a_longer_list_adds_classes(state, old):
    X, codes = make_blobs(4000, centers=6 * np.eye(4), random_state=0)
    labels = np.array(list("abcd"))
    y = labels[codes]
    seen = np.flatnonzero(np.isin(y, old))[: 200 if state == "first rows" else None]
    model = NBSGDClassifier(budget=40, random_state=0)
    model.fit(X[seen], y[seen]) if state == "fitted" else feed(model, X[seen], y[seen])
    model.partial_fit(X[:0], y[:0], classes=labels)
    assert_array_equal(model.classes_, labels)
    assert model.score(X[seen], y[seen]) > 0.99
    twin = pickle.loads(pickle.dumps(model))
    assert_same_model(feed(model, X[:700], y[:700]), feed(twin, X[:700], y[:700]))
    assert model.score(X, y) > 0.98


@pytest.mark.parametrize("loss", ["squared_error", "epsilon_insensitive"])
def test_a_polynomial_stream_does_not_swing_at_outlying_rows(loss):
    X, _ = make_data(8000, 0)
    rng = np.random.default_rng(1)
    X[:, 2] = rng.standard_t(2, len(X))
    y = X[:, 0] + X[:, 1] ** 2 / 2 + 0.5 * rng.normal(size=len(X))
    model = NBSGDRegressor(loss, kernel="poly", coef0=1, budget=40, random_state=0)
    feed_both_ways(model, X[:6000], y[:6000])
    within = 6000 + np.flatnonzero(np.abs(X[6000:, 2]) < np.abs(X[:6000, 2]).max())
    assert model.score(X[within], y[within]) > 0.75


def test_heavy_tailed_targets():
    X, signal = make_data(6000, 0, noise=0)
    y = signal + np.exp(3 * np.random.default_rng(1).normal(size=6000)) / 20
    model = NBSGDRegressor("epsilon_insensitive", budget=60, random_state=0)
    assert feed(model, X, y).score(X, signal) > 0.75


def test_a_linear_stream_far_from_zero_and_its_coef():
    X, _ = make_data(5000, 0)
    y = X @ [1, -2, 0.5] + 0.3 * np.random.default_rng(1).normal(size=5000)
    model = NBSGDRegressor(kernel="linear", budget=10, random_state=0)
    assert not hasattr(model, "coef_")
    feed_both_ways(model, X + 100, y)
    assert_allclose(model.coef_, [[1, -2, 0.5]], atol=0.05)
    assert_allclose(model.predict(X), X @ model.coef_[0] + model.intercept_)
    with pytest.raises(ValueError, match="read-only"):
        model.coef_[0, 0] = 0
    assert not hasattr(feed(NBSGDRegressor(), X[:9], y[:9]), "coef_")


def test_coef_of_wide_rows_is_sparse():
    X = sp.csr_array((np.ones(4), [0, 9, 2**30, 9], range(5)), (4, 2**31 - 1))
    model = NBSGDRegressor(kernel="linear").partial_fit(X, [1.0, 2, 3, 2])
    coef = model.coef_
    scores = coef.data[coef.indices.searchsorted(X.indices)] + model.intercept_
    assert_allclose(scores, model.predict(X))


def test_a_reversal_does_not_wait_for_old_vectors_to_fade():
    X, y = make_data(24_000, 2, noise=0)
    y[21_000:] = 1 - y[21_000:]
    model = feed_both_ways(make_model("hinge", budget=60), X, y)
    assert model.score(X[21_000:], y[21_000:]) > 0.92
    assert (np.diff(model.history_["step"]) > 0).all()
