"""The race: its weights, and what a stream gains by it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from nbsgd._data.dataset import Dataset
from nbsgd._objective.names import make_objective
from nbsgd._solvers.online.race import Race

from plain_sgd import kernel_of
from problems import feed, make_data, make_model, scores_of


def prequential_score(model, X, y, size=1):
    feed(model, X[:100], y[:100])
    predicted = []
    for start in range(100, len(y), size):
        rows = slice(start, start + size)
        predicted.append(model.predict(X[rows]))
        model.partial_fit(X[rows], y[rows])
    errors = np.concatenate(predicted) - y[100:]
    return (
        np.mean(errors == 0)
        if y.dtype.kind == "i"
        else 1 - np.mean(errors**2) / y.var()
    )


def wandering(n_rows, n_classes):
    """The level of the targets changes every 50 rows, which X does not show."""
    X, _ = make_data(n_rows, 0)
    levels = np.random.default_rng(0).normal(size=n_rows // 50).repeat(50)
    y = levels + X[:, 0] / 3
    return X, (y > 0).astype(int) if n_classes else y


@pytest.mark.parametrize("loss", ["hinge", "absolute_error", "squared_error"])
def test_weights_follow_the_paired_t_statistics(loss):
    rng, objective = np.random.default_rng(0), make_objective(loss)
    y, scores = np.sign(rng.normal(size=40)), rng.normal(size=(40, 3, 1))
    race = Race.of(3)
    for i in range(40):
        race.record(objective, scores[[i]], Dataset(None, y[[i]]), 1.0)
    f = scores[..., 0].T
    errors = {
        "hinge": 1.0 * (f * y < 0),
        "absolute_error": abs(f - y),
        "squared_error": (f - y) ** 2,
    }[loss]
    discounts = np.exp(-np.arange(40)[::-1] / 300)
    gaps = errors - errors[(errors @ discounts).argmin()]
    weights = np.exp(-2 * (gaps @ discounts) / np.sqrt(gaps**2 @ discounts + 1e-300))
    weights[weights < 0.15] = 0
    assert_allclose(race.weights(np.zeros(3)), weights / weights.sum())


@pytest.mark.parametrize(("loss", "n_classes"), [("hinge", 2), ("squared_error", 0)])
@pytest.mark.parametrize("order", ["time", "random"])
def test_the_default_is_as_good_as_the_better_fixed_share(loss, n_classes, order):
    X, y = (
        wandering(2000, n_classes)
        if order == "time"
        else make_data(2000, n_classes, noise=0.7)
    )
    model = make_model(loss, gamma=0.1)
    steps = "explicit" if n_classes else "implicit"  # the default's, and nothing else
    fixed = [
        prequential_score(clone(model).set_params(average=share, update=steps), X, y)
        for share in (0, 0.5)
    ]
    assert abs(fixed[0] - fixed[1]) > 0.02
    assert prequential_score(model, X, y) > max(fixed) - 0.015


def test_members_are_judged_as_far_ahead_as_the_chunks_are_long():
    X, y = wandering(6000, 0)
    near, far = (
        make_model("squared_error", gamma=0.1),
        make_model("squared_error", gamma=0.1),
    )
    assert (
        feed(near, X[:1500], y[:1500], range(1, 1500)).member_weights_["last iterate"]
        > 0.9
    )
    assert feed(far, X, y, range(500, 6000, 500)).member_weights_["last iterate"] < 0.1


@pytest.mark.parametrize("budget", [25, "auto"])
@pytest.mark.parametrize("is_fitted", [False, True])
def test_the_attributes_give_the_scores_within_the_budget(budget, is_fitted):
    X, y = make_data(1500, 4, noise=0.5)
    model = make_model("log_loss", budget=budget)
    model.fit(X[:100], y[:100]) if is_fitted else feed(model, X[:100], y[:100])
    n_mixtures = 0
    for start in range(100, 1500, 7):
        feed(model, X[start : start + 7], y[start : start + 7])
        few, weights = (
            scores_of(model, X[:3]),
            np.array([*model.member_weights_.values()]),
        )
        values = kernel_of(model)(X[:40], model.support_vectors_)
        expected = values @ model.dual_coef_.T + model.intercept_
        assert_allclose(few, expected[:3], atol=1e-8)
        assert_allclose(scores_of(model, X[:40]), expected, atol=1e-8)
        assert weights.sum() == pytest.approx(1)
        assert budget == "auto" or len(model.support_vectors_) <= budget
        n_mixtures += weights.max() < 1
    assert budget != "auto" or n_mixtures


def test_a_fit_before_the_stream_costs_nothing():
    X, y = wandering(2500, 2)
    model = make_model("hinge", gamma=0.1)
    plain = prequential_score(clone(model), X[500:], y[500:])
    assert (
        prequential_score(model.fit(X[:500], y[:500]), X[500:], y[500:]) > plain - 0.02
    )


def test_only_a_stream_has_members():
    X, y = make_data(100, 2)
    assert not hasattr(make_model("hinge").fit(X, y), "member_weights_")
    with pytest.raises(ValueError, match="average"):
        feed(make_model("hinge", average="best"), X, y)
