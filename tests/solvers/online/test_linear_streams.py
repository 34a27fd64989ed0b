"""A linear stream is one weight vector for each output."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import log_loss
from sklearn.preprocessing import normalize

from nbsgd import NBSGDClassifier, NBSGDRegressor

from problems import assert_same_model, feed, make_data


def make_text(n_rows, width=5000):
    rng = np.random.default_rng(0)
    shares = 1 / np.arange(1, width + 1)
    words = rng.choice(width, 30 * n_rows, p=shares / shares.sum())
    counts = np.ones(len(words)), (np.arange(n_rows).repeat(30), words)
    X = normalize(sp.csr_array(counts, (n_rows, width)).sign())
    return X, (X @ rng.normal(size=(width, 4))).argmax(axis=1)


def test_the_steps_and_their_average_are_those_of_numpy():
    X, _ = make_data(50, 0)
    X, y = X / 4, X @ [1, -2, 0.5]
    model = NBSGDRegressor(
        kernel="linear", C=0.5, fit_intercept=False, normalize_y=False
    )
    w, iterates = np.zeros(3), []
    for row, target in zip(X, y, strict=True):
        w = w + 0.5 * (target - w @ row) / (1 + 0.5 * row @ row) * row
        iterates.append(w)
    steps = np.arange(51) / 50
    members = [np.diff(steps**3) @ iterates, np.diff(steps**31) @ iterates, w]
    weights = np.array([*feed(model, X, y).member_weights_.values()])
    assert_allclose(model.coef_[0], weights @ members)


def test_text_loses_nothing_to_a_budget():
    X, y = make_text(6000)
    model = NBSGDClassifier(kernel="linear", budget=5, random_state=0)
    resumed = pickle.loads(pickle.dumps(feed(model, X[:2000], y[:2000])))
    for each in (model, resumed):
        feed(each, X[2000:5000], y[2000:5000], [1, 2])
    assert_same_model(model, resumed)
    peer = SGDClassifier(random_state=0).partial_fit(
        X[:5000].toarray(), y[:5000], range(4)
    )
    assert model.score(X[5000:], y[5000:]) > peer.score(X[5000:].toarray(), y[5000:])
    assert_array_equal(model.dual_coef_, np.eye(4))
    expected = (X[5000:5009] @ model.support_vectors_.T).toarray() + model.intercept_
    assert_allclose(model.decision_function(X[5000:5009]), expected)


@pytest.mark.parametrize("size", [1e-1, 1, 3000])
def test_probabilities_are_as_good_at_any_size_of_the_rows(size):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 4))
    y = X[:, 0] + 0.7 * rng.normal(size=6000) > 0.5
    model = feed(
        NBSGDClassifier("log_loss", kernel="linear"), size * X[:5000], y[:5000]
    )
    assert log_loss(y[5000:], model.predict_proba(size * X[5000:])) < 0.41


def test_rows_far_from_zero_in_any_form():
    X, _ = make_data(5000, 0)
    y = X @ [1, -2, 0.5] + 0.3 * np.random.default_rng(1).normal(size=5000)
    model = NBSGDRegressor(kernel="linear", budget=10, random_state=0)
    assert not hasattr(model, "coef_")
    compressed = feed(clone(model), sp.csr_array(X + 100), y)
    assert_allclose(feed(model, X + 100, y).coef_, [[1, -2, 0.5]], atol=0.05)
    assert_allclose(compressed.coef_, model.coef_)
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


def test_text_goes_on_from_a_fit_and_gains_a_class():
    X, y = make_text(6000)
    first = np.flatnonzero(y[:1000] < 3)
    model = NBSGDClassifier(kernel="linear", random_state=0).fit(X[first], y[first])
    before = model.score(X[5000:], y[5000:])
    assert (
        feed(model, X[first[:5]], y[first[:5]]).score(X[5000:], y[5000:])
        > before - 0.01
    )
    model.partial_fit(X[1000:5000], y[1000:5000], classes=range(4))
    assert model.score(X[5000:], y[5000:]) > before + 0.1
