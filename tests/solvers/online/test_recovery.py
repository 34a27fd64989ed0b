"""Streams that start badly, drift, gain a class, or have outliers."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_blobs

from nbsgd import NBSGDClassifier, NBSGDRegressor

from problems import assert_same_model, feed, make_data, make_model


def feed_both_ways(model, X, y):
    """Feed in chunks, and check that pickles between them change nothing."""
    cuts, pickled = [0, 7, 1100, 1440, 1700, 2500, 4321], clone(model)
    for rows in np.split(np.arange(len(y)), cuts)[1:]:
        pickled = pickle.loads(pickle.dumps(feed(pickled, X[rows], y[rows])))
    assert_same_model(feed(model, X, y, cuts[1:]), pickled)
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


@pytest.mark.parametrize(
    ("factor", "n_rows"), [(0.01, 1000), (0.01, 6000), (100, 1000)]
)
def test_gamma_follows_untypical_first_rows(factor, n_rows):
    X, y = make_data(12_000, 2)
    seen = X.copy()
    seen[:n_rows] *= factor
    model = feed_both_ways(NBSGDClassifier(budget=50, random_state=0), seen, y)
    assert 0.4 < 3 * model.gamma_ < 2.5  # it may come from rows of both kinds
    assert model.score(X, y) > 0.85


def test_bursts_and_outliers_change_no_gamma():
    X, y = make_data(16_000, 2)
    X[1200::100] *= 1000
    X[12_000:12_900] *= 10
    model = feed(NBSGDClassifier(budget=20, random_state=0), X, y)
    assert_allclose(model.gamma_, 1 / X[:1000].var(axis=0).sum())


def test_rows_that_widen_after_a_fit_get_another_gamma():
    X, y = make_data(4000, 2)
    model = NBSGDClassifier(budget=20, random_state=0).fit(X[:300] / 100, y[:300])
    assert feed(model, X, y).gamma_ == pytest.approx(1 / 3, rel=0.15)
    assert model.score(X, y) > 0.85


def test_a_burst_of_false_labels_does_not_cost_the_model():
    X, y = make_data(32_500, 2, noise=0)
    seen = y.copy()
    seen[30_000:31_000] = 1 - y[30_000:31_000]
    model = feed(NBSGDClassifier(random_state=0), X[:30_000], seen[:30_000])
    before = model.score(X, y)
    feed(model, X[30_000:], seen[30_000:], range(50, 2500, 50))
    assert model.score(X, y) > before - 0.005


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


@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_a_chunk_that_is_sorted_by_its_targets(n_classes):
    X, y = make_data(4000, n_classes)
    order = y.argsort(kind="stable")
    model = make_model("hinge" if n_classes else "squared_error")
    shuffled = feed(clone(model), X, y).score(X, y)
    assert feed(model, X[order], y[order]).score(X, y) > shuffled - 0.02


def test_many_chunks_that_are_sorted_by_class_are_named_once():
    X, y = make_data(4000, 2)
    order = y.argsort(kind="stable")
    model = make_model("hinge").partial_fit(X[:0], y[:0], [0, 1])
    with pytest.warns(UserWarning, match="sorted by class") as caught:
        feed(model, X[order], y[order], range(300, 4000, 300))
    assert len(caught) == 1


def test_a_distant_new_class_is_soon_predicted():
    X, y = make_data(10_300, 2)
    X[10_000::10], y[10_000::10] = X[10_000::10] / 3 + 6, 2
    model = NBSGDClassifier(random_state=0).partial_fit(
        X[:10_000], y[:10_000], range(3)
    )
    feed(model, X[10_000:], y[10_000:], range(10, 300, 10))
    assert model.predict([[6.0] * 3]) == 2


@pytest.mark.parametrize("row", [500, 5000])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_one_outlying_target_does_no_harm(row, kernel):
    X, y = make_data(6000, 0)
    model, seen = NBSGDRegressor(kernel=kernel, random_state=0), y.copy()
    seen[row] = 9999
    assert (
        feed(clone(model), X, seen).score(X, y) > feed(model, X, y).score(X, y) - 0.02
    )


def test_rare_large_targets_count_in_full():
    X, _ = make_data(30_000, 0)
    y = np.random.default_rng(0).random(len(X))
    y[::200] = 200
    model = feed(NBSGDRegressor(average=1, C=0.05, random_state=0), X, y)
    assert model.predict(X).mean() == pytest.approx(y.mean(), rel=0.1)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_diverging_stream_gives_no_numpy_warning():
    X = np.random.default_rng(0).normal(size=(5000, 4))
    model = NBSGDRegressor(kernel="poly", coef0=-1, budget=40, random_state=0)
    with pytest.raises(ValueError, match="coef0 >= 0"):
        model.partial_fit(X, np.sin(X[:, 0]) + X[:, 1] * X[:, 2])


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


def test_a_reversal_does_not_wait_for_old_vectors_to_fade():
    X, y = make_data(24_000, 2, noise=0)
    y[21_000:] = 1 - y[21_000:]
    model = feed_both_ways(make_model("hinge", budget=60), X, y)
    assert model.score(X[21_000:], y[21_000:]) > 0.92
    assert (np.diff(model.history_["step"]) > 0).all()


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("before", ["nothing", "fit", "set_params"])
def test_an_outlying_target_does_no_harm_even_in_the_next_chunk(before, kernel):
    X, _ = make_data(1700, 0)
    y, model = X[:, 0].copy(), NBSGDRegressor(kernel=kernel, random_state=0)
    if before == "fit":
        model.fit(X[:500], y[:500])
    elif before == "set_params":
        feed(model, X[:1500], y[:1500]).set_params(C=0.9)
    y[1605] = 1e6
    assert feed(model, X[1600:], y[1600:], [20]).score(X[:1500], y[:1500]) > 0.5
