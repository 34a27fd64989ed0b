"""Fits under the linear kernel, against scikit-learn's linear models."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.svm import SVC, SVR, LinearSVC

from nbsgd import NBSGDRegressor
from nbsgd._common.arrays import to_dense
from nbsgd._solvers.linear import descent

from plain_sgd import losses, targets_of
from problems import TASKS, assert_same_model, make_model, scores_of

WIDEST = 2**31 - 1
each_task = pytest.mark.parametrize(("loss", "n_classes"), TASKS)
each_form = pytest.mark.parametrize("form", ["dense", "long", "sparse", "wide"])


def make_rows(form, n_classes, n_rows=400):
    rng = np.random.default_rng(0)
    width, density = {"wide": (1500, 0.01), "long": (30, 0.3)}.get(form, (8, 0.7))
    shape = n_rows, width
    X = sp.csr_array(rng.uniform(0, 2, shape) * (rng.random(shape) < density))
    y = X @ rng.normal(size=shape[1]) + rng.normal(size=n_rows)
    if n_classes:
        y = np.digitize(y, np.quantile(y, np.arange(1, n_classes) / (n_classes + 1)))
    return X.toarray() if form in ("dense", "long") else X, y


def linear(loss, **parameters):
    return make_model(loss, kernel="linear", **parameters)


def objective(model, X, y, weight=None, fitted=None):
    """`model`'s objective, at its own weights or at those of another estimator."""
    fitted, weight = fitted or model, np.ones(len(y)) if weight is None else weight
    coef = np.atleast_2d(to_dense(fitted.coef_))
    scores, epsilon = X @ coef.T + fitted.intercept_, getattr(model, "epsilon", 0)
    each = losses(model.loss, scores, targets_of(model, y), epsilon)
    return (np.sum(coef**2) / 2 / model.C + weight @ each) / weight.sum()


@each_task
@each_form
def test_the_objective_is_that_of_scikit_learn_s_solution(loss, n_classes, form):
    (X, y), weight = make_rows(form, n_classes), np.arange(400) % 4 / 2
    # LIBLINEAR, the only peer for Crammer and Singer's loss, penalises its intercept.
    has_intercept = (loss, n_classes) != ("hinge", 4)
    peer = {
        "hinge": SVC(kernel="linear", C=0.5),
        "log_loss": LogisticRegression(C=0.5, tol=1e-8, max_iter=1000),
        "squared_error": Ridge(alpha=2),
        "absolute_error": SVR(kernel="linear", C=0.5, epsilon=0),
        "epsilon_insensitive": SVR(kernel="linear", C=0.5, epsilon=0.1),
    }[loss]
    if not has_intercept:
        peer = LinearSVC(C=0.5, multi_class="crammer_singer", fit_intercept=False)
        peer.set_params(random_state=0, max_iter=100_000)
    kept = weight > 0
    peer.fit(to_dense(X)[kept], y[kept], weight[kept])
    model = linear(loss, C=0.5, fit_intercept=has_intercept, budget=1).fit(X, y, weight)
    reached = objective(model, X, y, weight)
    assert_allclose(reached, objective(model, X, y, weight, peer), rtol=2e-3)
    assert_allclose(model.history_["objective"][-1], reached)
    assert_array_equal(model.dual_coef_, np.eye(len(model.intercept_)))
    assert sp.issparse(model.support_vectors_) == (form == "wide")
    assert has_intercept or not model.intercept_.any()


def test_normalised_targets_leave_the_identity():
    X, y = make_rows("wide", 0)
    model = NBSGDRegressor(kernel="linear", warm_start=True)
    expected = Ridge().fit(X.toarray(), y).predict(X)
    for _ in range(2):
        model.fit(X, 1e4 * y + 1e6)
        assert_array_equal(model.dual_coef_, [[1]])
        assert_allclose((model.predict(X) - 1e6) / 1e4, expected, atol=0.05)


@each_task
@pytest.mark.parametrize(
    ("form", "storage"),
    [("dense", np.array), ("long", np.array), ("long", sp.csr_array)],
)
@pytest.mark.filterwarnings("ignore:The mean of X")
def test_an_offset_changes_only_the_intercept(loss, n_classes, form, storage):
    X, y = make_rows(form, n_classes)
    near, far = linear(loss).fit(X, y), linear(loss).fit(storage(X + 1e8), y)
    assert_allclose(objective(far, X + 1e8, y), objective(near, X, y), rtol=1e-3)


@pytest.mark.parametrize("loss", ["hinge", "log_loss"])
def test_outlying_rows_do_not_stall_the_fit(loss):
    X, y = make_rows("dense", 2, 2000)
    clean = linear(loss).fit(X, y)
    # Far on their own side of the boundary, these rows add next to no loss.
    sure = np.argsort(clean.decision_function(X) - clean.intercept_)
    sure = np.r_[sure[:5], sure[-5:]]
    X[sure] *= 1e4
    model = linear(loss).fit(X, y)
    assert objective(model, X, y) < 1.001 * objective(model, X, y, fitted=clean)


def test_the_widest_rows_give_weights_on_the_columns_seen():
    X, y = make_rows("wide", 4)
    columns = np.linspace(7, WIDEST - 1, 1500).astype(np.int32)
    hashed = sp.csr_array((X.data, columns[X.indices], X.indptr), (400, WIDEST))
    narrow, model = linear("hinge").fit(X, y), linear("hinge", warm_start=True)
    model.fit(hashed[:100], y[:100]).fit(hashed, y)
    assert model.support_vectors_.shape == (4, WIDEST)
    assert np.isin(model.support_vectors_.indices, hashed.indices).all()
    assert_allclose(*(m.history_["objective"][-1] for m in (model, narrow)), rtol=5e-3)
    model.fit(hashed[:100], y[:100])
    assert np.isin(model.support_vectors_.indices, hashed[:100].indices).all()


@each_form
def test_threads_and_refine_change_nothing(form):
    X, y = make_rows(form, 4, 9000)
    one = linear("hinge", n_threads=1).fit(X, y)
    assert_same_model(one, linear("hinge", n_threads=3, refine=False).fit(X, y))


def test_a_float32_memory_map_in_any_order(tmp_path):
    X, y = make_rows("dense", 2)
    np.save(tmp_path / "X.npy", np.asfortranarray(X, np.float32))
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    copied = linear("hinge").fit(to_dense(mapped), y)
    assert_allclose(linear("hinge").fit(mapped, y).coef_, copied.coef_, atol=1e-6)


@each_form
def test_a_fit_that_is_cut_short_is_usable_and_goes_on(form):
    (X, y), records = make_rows(form, 2), []
    least = objective(linear("hinge").fit(X, y), X, y)
    model = linear("hinge", max_time=1e-9, warm_start=True).fit(X, y)
    assert 1.005 * least < objective(model, X, y) < 1
    model.set_params(max_time=None)
    model.fit(X, y, callback=lambda record: records.append(record) or True)
    assert len(records) == 1
    assert_allclose(records[0]["objective"], objective(model, X, y))
    assert_allclose(objective(model.fit(X, y), X, y), least, rtol=2e-3)
    assert (np.diff(model.history_["objective"]) < 1e-12).all()
    assert (np.diff(model.history_["step"]) > 0).all()


def test_a_fit_that_runs_out_of_rounds_warns(monkeypatch):
    monkeypatch.setattr(descent, "_MOST_ROUNDS", 1)
    with pytest.warns(ConvergenceWarning, match="warm_start"):
        linear("hinge").fit(*make_rows("dense", 2))


@pytest.mark.parametrize(
    "steps", [{"update": "implicit"}, {"maintenance": "project"}, {"beta": 1e9}]
)
def test_the_paper_s_steps_keep_their_budget(steps):
    X, y = make_rows("wide", 2)
    model = linear("hinge", budget=20, **steps).fit(X, y)
    assert model.dual_coef_.shape == (1, 20)
    model.set_params(update="auto", maintenance="auto", beta=None, warm_start=True)
    assert model.fit(X, y).dual_coef_.shape == (1, 1)


@pytest.mark.parametrize(("loss", "n_classes"), [("hinge", 4), ("squared_error", 0)])
@each_form
def test_sorted_partitions_reach_one_machine_s_objective(loss, n_classes, form):
    array = pytest.importorskip("dask.array")
    from nbsgd import dask

    X, y = make_rows(form, n_classes)
    X, y, weight = X[np.argsort(y)], np.sort(y), np.arange(400) % 3
    alone = linear(loss).fit(X, y, weight)
    parts = array.from_array(X, chunks=((5, 195, 200), -1), asarray=False)
    model = dask.fit(clone(alone), parts, y, sample_weight=weight)
    assert_allclose(*(objective(m, X, y, weight) for m in (model, alone)), rtol=2e-3)
    assert_array_equal(model.dual_coef_, alone.dual_coef_)
    assert_allclose(scores_of(model, X), X @ to_dense(model.coef_).T + model.intercept_)
