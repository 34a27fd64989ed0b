"""partial_fit: the steps, any interruption, constant size."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.base import clone

import nbsgd

from plain_sgd import iterates, kernel_of
from problems import TASKS, assert_same_model, feed, make_data, make_model, scores_of

VARIANTS = [
    {"maintenance": "merge"},
    {"maintenance": "project", "alpha": 1e-3},
    {"maintenance": "project_nearest", "average": 1},
    {"maintenance": "remove", "beta": 500, "max_budget": 60, "average": 0},
    {"update": "explicit", "C": 0.1, "average": 0.1},
    {"budget": "auto", "gamma": "variance"},
    {"budget": None, "kernel": "poly", "gamma": "scale"},
]


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(("loss", "n_classes"), [("hinge", 4), ("squared_error", 0)])
def test_predictions_and_files_change_no_bit(variant, loss, n_classes, tmp_path):
    X, y = make_data(2500, n_classes)
    weight = np.random.default_rng(0).integers(0, 4, len(y)) / 2
    cuts = [1, 11, 700, 1500, 1501, 1830, 2300]
    model = make_model(loss, **{"budget": 30} | variant)
    whole = clone(model)
    for each in (model, whole):
        each.partial_fit(X[:0], y[:0], *[range(4)][: bool(n_classes)])
    feed(whole, X, y, cuts, weight)
    for turn, rows in enumerate(np.split(np.arange(len(y)), cuts)):
        before = scores_of(feed(model, X[rows], y[rows], weight=weight[rows]), X[:2])
        model.save(tmp_path / "model.npz")
        model = (
            nbsgd.load(tmp_path / "model.npz")
            if turn % 2
            else pickle.loads(pickle.dumps(model))
        )
        assert_allclose(scores_of(model, X[:2]), before, atol=1e-12)
    assert_same_model(model, whole)
    assert_allclose(model.history_["objective"], whole.history_["objective"], rtol=0)


@pytest.mark.parametrize(
    "variant", [{"alpha": 1e-3}, {"update": "explicit"}, {"beta": 500}]
)
@pytest.mark.parametrize(("loss", "n_classes"), [("hinge", 4), ("squared_error", 0)])
def test_the_paper_s_steps_do_not_depend_on_the_chunks(variant, loss, n_classes):
    X, y = make_data(2500, n_classes)
    y[1500:] = y.max() - y[1500:]
    model = make_model(loss, budget=30, average=0.5, C=0.3, **variant)
    assert_same_model(feed(clone(model), X, y), feed(model, X, y, [1, 700, 1501]))


def test_a_wide_stream_stays_sparse_and_resumes():
    X = sp.random(
        1500, 200_000, 5e-5, format="csr", random_state=np.random.default_rng(0)
    )
    y = np.arange(1500) % 2
    model = feed(make_model("hinge", budget=20), X[:1200], y[:1200])
    resumed = pickle.loads(pickle.dumps(model))
    assert_same_model(
        feed(model, X[1200:], y[1200:]), feed(resumed, X[1200:], y[1200:])
    )
    assert model.support_vectors_.nnz < 1000


def test_with_alpha_a_stream_takes_the_paper_s_steps():
    X, y = make_data(1100, 2)
    paper = {"update": "explicit", "average": 0, "fit_intercept": False}
    model = make_model("log_loss", alpha=0.01, budget=5, maintenance="remove", **paper)
    feed(model, X, y, [3, 1050])
    *_, (Z, C, _) = iterates(model, X, y)
    assert_allclose(scores_of(model, X), kernel_of(model)(X, Z) @ C, atol=1e-9)


def test_without_alpha_each_step_appends_c_and_nothing_shrinks():
    X, y = make_data(50, 0)
    model = make_model(
        "absolute_error", C=0.3, budget=None, update="explicit", average=0
    )
    weight = np.linspace(1, 2, 50)
    assert_allclose(
        np.abs(feed(model, X, y, weight=weight).dual_coef_[0]), 0.3 * weight
    )


@pytest.mark.parametrize(("loss", "n_classes"), TASKS)
def test_a_stream_comes_near_a_fit(loss, n_classes):
    X, y = make_data(8000, n_classes)
    model = make_model(loss, budget=100)
    reached = feed(clone(model), X[:6000], y[:6000], [10]).score(X[6000:], y[6000:])
    assert reached > model.fit(X[:6000], y[:6000]).score(X[6000:], y[6000:]) - 0.05


def test_a_tiny_first_chunk_spoils_nothing():
    X, y = make_data(3000, 0)
    X, y = X + 1e8, 1e4 * y + 1e7
    model = feed(nbsgd.NBSGDRegressor(C=3, budget=100), X, y, [1, 2])
    assert_allclose(model.gamma_, 1 / X[:1000].var(axis=0).sum())
    assert model.score(X, y) > 0.85


def test_a_stream_goes_on_from_a_fit():
    X, y = make_data(6000, 2)
    model = make_model("hinge", budget=60).fit(X[:2000], y[:2000])
    before, last_step = model.decision_function(X), model.history_["step"][-1]
    saved = pickle.loads(pickle.dumps(model))
    feed(model, X[2000:2010], y[2000:2010])
    assert_allclose(model.decision_function(X), before, atol=0.05)
    feed(model, X[2010:], y[2010:])
    assert_same_model(model, feed(saved, X[2000:], y[2000:]))
    assert model.score(X, y) > np.mean((before > 0) == y) - 0.01
    assert model.history_["step"][-1] > last_step + 3000


@pytest.mark.parametrize(
    "parameters", [{"alpha": 1e-4, "average": 0.1}, {"average": 0.1}]
)
def test_a_model_follows_a_reversal(parameters):
    X, y = make_data(9000, 2)
    model = feed(make_model("hinge", budget=80, **parameters), X[:4000], y[:4000])
    assert feed(model, X[4000:], 1 - y[4000:]).score(X, 1 - y) > 0.85


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error"])
def test_merging_does_not_wear_a_small_model_down(loss):
    """With partners of the same sign only, coefficients grow until R2 is below 0."""
    model = feed(make_model(loss, budget=30), *make_data(300_000, 0))
    assert model.score(*make_data(2000, 0, seed=1)) > 0.85


def test_the_file_stops_growing(tmp_path):
    model, sizes = make_model("hinge", budget=10), []
    for n_rows in (100_000, 500_000):
        feed(model, *make_data(n_rows, 2)).save(tmp_path / "model.npz")
        sizes.append((tmp_path / "model.npz").stat().st_size)
    assert abs(sizes[1] - sizes[0]) < 0.01 * sizes[0]


def test_auto_grows_as_a_root():
    model = make_model("squared_error", kernel="laplacian", average=0.5)
    X, y = make_data(32_000, 0)
    assert 256 <= len(feed(model, X[:8000], y[:8000]).support_vectors_) <= 268
    assert 513 <= len(feed(model, X[8000:], y[8000:]).support_vectors_) <= 537
    assert model.score(X, y) > 0.9


def test_changed_arguments_are_obeyed_or_refused():
    X, y = make_data(3000, 2)
    model = feed(make_model("hinge", budget=80), X, y)
    feed(model.set_params(budget=40, maintenance="project", C=2), X[:1], y[:1])
    assert len(model.support_vectors_) == 40
    before = model.decision_function(X)
    with pytest.raises(ValueError, match="cannot change gamma"):
        feed(model.set_params(gamma=2.0), X, y)
    assert_allclose(model.decision_function(X), before, rtol=0)
    assert model.score(X, y) > 0.85


@pytest.mark.parametrize(
    "parameters", [{"budget": 5, "beta_fraction": 0.5}, {"class_weight": "balanced"}]
)
def test_what_needs_all_rows_needs_a_fit_first(parameters):
    X, y = make_data(200, 2)
    model = make_model("hinge", **parameters)
    with pytest.raises(ValueError, match=list(parameters)[-1]):
        feed(model, X, y)
    assert feed(model.fit(X, y), X, y).score(X, y) > 0.6


@pytest.mark.parametrize("change", [None, "offset", "weight"])
def test_a_float32_stream_learns_as_a_float64_one(change):
    """Rows that float32 cannot serve switch the steps to float64."""
    X, _ = make_data(3000, 2)
    X, weights = X.astype(np.float32), np.ones(3000)
    y = X[:, 0] > 0
    if change == "offset":
        X[1500:] += 1e4
    elif change == "weight":
        weights[1500] = 1e-30
    model = nbsgd.NBSGDClassifier(budget=200, average=0.1, random_state=0)
    exact = feed(clone(model), X.astype(np.float64), y, [1200], weights)
    feed(model, X, y, [1200], weights)
    assert model.score(X[2000:], y[2000:]) > 0.9
    assert model.score(X[2000:], exact.predict(X[2000:])) > 0.98


@pytest.mark.parametrize("alpha", [None, 1e-4])
def test_a_short_average_follows_a_drift(alpha):
    X, _ = make_data(12_000, 2)
    y = np.r_[X[:3000, 0] > 0, X[3000:, 1] > 0]
    model = make_model("hinge", budget=100, alpha=alpha, average=0.01)
    model.partial_fit(X[:-1000], y[:-1000], [False, True])
    assert model.score(X[-1000:], y[-1000:]) > 0.93
