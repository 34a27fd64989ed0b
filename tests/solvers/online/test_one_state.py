"""What is scored, saved and resumed is one state: after edits, and among threads."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from plain_sgd import kernel_of
from problems import assert_same_model, feed, make_data, make_model


def learned(state, loss="squared_error", n_classes=0, **parameters):
    X, y = make_data(1500, n_classes)
    model = make_model(loss, budget=15, **parameters)
    if state in ("fitted", "continued"):
        model.fit(X[:400], y[:400])
    if state != "fitted":
        n_rows = 1500 if state == "running" else 300
        feed(model, X[:n_rows], y[:n_rows])
    return model, X, y


@pytest.mark.parametrize("state", ["first rows", "running", "fitted", "continued"])
@pytest.mark.parametrize(
    "name", ["gamma_", "dual_coef_", "intercept_", "support_vectors_"]
)
def test_an_edit_is_scored_saved_and_resumed(state, name):
    model, X, _ = learned(state, fit_intercept=name != "intercept_")
    value = 2 * getattr(model, name) + 0.5
    setattr(model, name, value)
    assert_array_equal(getattr(model, name), value)
    values = kernel_of(model)(X, model.support_vectors_)
    edited = values @ model.dual_coef_[0] + model.intercept_
    assert_allclose(model.predict(X), edited, atol=1e-9)
    twin = pickle.loads(pickle.dumps(model))
    # On targets that it fits already, a model that kept the edit has nothing to learn.
    assert_same_model(
        feed(model, X[:200], edited[:200]), feed(twin, X[:200], edited[:200])
    )
    assert_allclose(model.predict(X), edited, atol=0.01 * np.abs(edited).max())


def test_vectors_and_coefficients_must_agree_before_any_use():
    model, X, y = learned("running")
    model.support_vectors_ = model.support_vectors_[:5]
    for use in (
        model.predict,
        lambda X: feed(model, X, y),
        lambda _: pickle.dumps(model),
    ):
        with pytest.raises(ValueError, match="attributes disagree"):
            use(X)
    model.dual_coef_ = model.dual_coef_[:, :5]
    assert feed(model, X, y).score(X, y) > 0.6
    with pytest.raises(ValueError, match="support_vectors_"):
        model.support_vectors_ = X[:5, :2]


def test_renamed_classes_need_not_be_sorted():
    model, X, y = learned("running", "hinge", 4, class_weight={0: 1})
    plain = pickle.loads(pickle.dumps(model))
    model.classes_ = names = np.array([3, 1, 0, 2])
    model = feed(pickle.loads(pickle.dumps(model)), X, names[y])
    assert_array_equal(model.predict(X), names[feed(plain, X, y).predict(X)])
    with pytest.raises(ValueError, match="classes_"):
        model.classes_ = names[:2]


@pytest.mark.parametrize("average", [0, 0.5, "auto"])
def test_other_threads_see_the_states_between_chunks(average):
    X, y = make_data(3000, 4)
    chunks = np.split(np.argsort(y == 3, kind="stable"), 15)

    def learn(model, rows):
        classes = np.union1d(getattr(model, "classes_", range(3)), y[rows])
        return model.partial_fit(X[rows], y[rows], classes)

    def seen(model):
        return model.decision_function(X[:40]).tobytes()

    alone, model = (make_model("hinge", budget=70, average=average) for _ in range(2))
    states = {seen(learn(alone, rows)) for rows in chunks}
    learn(model, chunks[0])
    with ThreadPoolExecutor(1) as executor:
        learning = executor.submit(lambda: [learn(model, rows) for rows in chunks[1:]])
        while not learning.done():
            for each in (model, pickle.loads(pickle.dumps(model))):
                assert seen(each) in states
                each.predict(X[:5])
        learning.result()
    assert_same_model(model, alone)
