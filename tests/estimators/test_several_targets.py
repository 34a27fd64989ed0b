"""A 2-D y: several targets, or several labels, on one set of support vectors."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.base import clone
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import r2_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.multiclass import OneVsRestClassifier

import nbsgd
from nbsgd import NBSGDClassifier, NBSGDRegressor

from problems import (
    CLASSIFYING,
    LOSSES,
    assert_same_model,
    feed,
    make_columns,
    make_model,
    scores_of,
)
from subjects import SUPERVISED, each

UNITS, OFFSETS = np.array([1e-6, 1, 1e8]), np.array([1e-3, 0, -1e10])
POLY = {"kernel": "poly", "degree": 2, "coef0": 1}


def learn(route, model, X, y):
    """Fit, stream, or fit and then stream."""
    if route == "fit":
        return model.fit(X, y)
    if route == "both":
        model, X, y = model.fit(X[:400], y[:400]), X[400:], y[400:]
    return feed(model, X, y, range(200, len(y), 200))


@pytest.mark.parametrize("loss", LOSSES)
def test_the_paper_s_steps_are_those_of_one_model_each(loss):
    X, Y = make_columns(200, loss)
    update = "implicit" if loss == "squared_error" else "explicit"  # with no ball
    model = make_model(loss, budget=None, refine=False, update=update, max_iter=1)
    alone = np.hstack([scores_of(clone(model).fit(X, y), X) for y in Y.T])
    assert_allclose(scores_of(model.fit(X, Y), X), alone, atol=1e-9)


def test_the_explicit_squared_error_stays_in_the_ball_of_all_targets():
    X, Y = make_columns(200, "squared_error")
    paper = {"update": "explicit", "average": 0, "fit_intercept": False, "max_iter": 1}
    model = make_model("squared_error", budget=None, refine=False, alpha=1e-4, **paper)
    coef = model.fit(X[:20], Y[:20]).dual_coef_
    norm = np.vdot(coef @ rbf_kernel(model.support_vectors_, gamma=0.5), coef)
    limit = (Y[:20] ** 2).sum(axis=1).max() / 1e-4
    assert 0.1 * limit < norm <= 1.000001 * limit


@pytest.mark.parametrize("n_rows", [150, 1000])  # by refinement, and by the dual
def test_kernel_ridge_s_alpha_is_one_over_C(n_rows):
    X, Y = make_columns(n_rows, "squared_error")
    model = NBSGDRegressor(C=1 / 0.3, gamma="auto", fit_intercept=False, budget=None)
    expected = KernelRidge(alpha=0.3, kernel="rbf").fit(X, Y).predict(X)
    model.set_params(random_state=0)
    assert_allclose(model.fit(X, Y).predict(X), expected, atol=0.02)


def test_linear_models_match_scikit_learn_s():
    X, Y = make_columns(300, "squared_error")
    weight, L = np.arange(300) % 3, (Y > 0).astype(int)
    model = NBSGDRegressor(kernel="linear", C=0.1).fit(X, UNITS * Y, weight)
    expected = Ridge(alpha=10).fit(X, Y, weight)
    assert_allclose(model.coef_ / UNITS[:, None], expected.coef_, atol=1e-3)
    model = NBSGDClassifier("log_loss", kernel="linear").fit(X, L)
    expected = OneVsRestClassifier(LogisticRegression(tol=1e-8)).fit(X, L)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=0.01)


@pytest.mark.parametrize("route", ["fit", "stream", "both"])
@pytest.mark.parametrize("loss", LOSSES)
def test_each_column_is_about_as_good_as_alone(loss, route):
    (X, Y), (new, truth) = make_columns(1200, loss), make_columns(2000, loss, seed=1)
    model = make_model(loss)
    alone = np.array([learn(route, clone(model), X, y).predict(new) for y in Y.T]).T
    together = learn(route, model, X, Y).predict(new)
    assert together.shape == truth.shape
    assert model.dual_coef_.shape == (3, len(model.support_vectors_))
    kernel = rbf_kernel(new, model.support_vectors_, gamma=0.5)
    scores = kernel @ model.dual_coef_.T + model.intercept_
    assert_allclose(scores_of(model, new), scores, atol=1e-6)
    if loss in CLASSIFYING:
        ours, theirs = ((each == truth).mean(axis=0) for each in (together, alone))
    else:
        ours, theirs = (
            r2_score(truth, each, multioutput="raw_values")
            for each in (together, alone)
        )
    assert (ours > theirs - 0.02).all()


@pytest.mark.parametrize("route", ["fit", "stream", "both"])
@pytest.mark.parametrize("options", [{}, {"kernel": "linear"}, POLY], ids=str)
@pytest.mark.parametrize("loss", ["squared_error", "quantile"])
def test_each_target_may_have_a_unit_of_its_own(loss, options, route):
    X, Y = make_columns(1400, loss)
    model = NBSGDRegressor(loss, quantile=0.8, budget=40, random_state=0, **options)
    plain = learn(route, clone(model), X, Y).predict(X)
    scaled = learn(route, model, X, UNITS * Y + OFFSETS).predict(X)
    assert np.abs((scaled - OFFSETS) / UNITS - plain).mean(axis=0).max() < 0.03


@pytest.mark.parametrize(
    ("loss", "route"), [("absolute_error", "fit"), ("squared_error", "stream")]
)
def test_an_outlier_in_one_target_harms_none(loss, route):
    X, Y = make_columns(1500, loss)
    spoiled = Y.copy()
    spoiled[[70, 1100], [0, 2]] = 1e9
    model = learn(route, NBSGDRegressor(loss, random_state=0), X, spoiled)
    assert (r2_score(Y, model.predict(X), multioutput="raw_values") > 0.75).all()


@pytest.mark.parametrize("route", ["fit", "stream"])
def test_constant_columns_are_predicted_as_they_are(route):
    X, L = make_columns(300, "hinge")
    Y = np.c_[L, np.zeros(300), np.ones(300)]
    for model in (NBSGDRegressor(random_state=0), NBSGDClassifier(random_state=0)):
        assert_allclose(learn(route, model, X, Y).predict(X)[:, 3:], Y[:, 3:])


@pytest.mark.parametrize("route", ["fit", "stream"])
@pytest.mark.parametrize("n_labels", [2, 3])
def test_each_label_has_its_own_score_and_probability(n_labels, route):
    X, L = make_columns(300, "log_loss")
    model = learn(route, make_model("log_loss"), X, L[:, :n_labels])
    scores = model.decision_function(X)
    assert scores.shape == (300, n_labels)
    assert_array_equal(model.classes_, range(n_labels))
    assert_array_equal(model.predict(X), scores > 0)
    assert_allclose(model.predict_proba(X), expit(scores))
    assert_allclose(model.predict_log_proba(X), np.log(expit(scores)), atol=1e-12)


def test_the_form_of_y_and_the_threads_change_nothing():
    X, L = make_columns(300, "hinge")
    mixed = pd.DataFrame(L).astype({0: bool, 1: "Int64"})
    for loss in ("hinge", "absolute_error"):
        expected = make_model(loss, n_threads=1).fit(X, L)
        for y in (L.tolist(), np.asfortranarray(L, np.float32), mixed):
            assert_same_model(make_model(loss, n_threads=2).fit(X, y), expected)


@pytest.mark.parametrize("route", ["fit", "stream", "both"])
@pytest.mark.parametrize("options", [{"budget": 20}, {"kernel": "linear"}], ids=str)
@pytest.mark.parametrize("loss", ["hinge", "squared_error", "quantile"])
def test_a_saved_model_goes_on_as_if_it_had_not_been(loss, options, route, tmp_path):
    X, Y = make_columns(1500, loss)
    options = options | ({} if loss == "hinge" else {"normalize_y": True})
    model = learn(route, make_model(loss, **options), X[:700], Y[:700])
    model.save(tmp_path / "model.npz")
    copies = nbsgd.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))
    model.partial_fit(X[700:], Y[700:])
    for copy in copies:
        assert_same_model(copy.partial_fit(X[700:], Y[700:]), model)


@pytest.mark.parametrize("loss", ["hinge", "squared_error"])
def test_later_rows_must_have_as_many_columns(loss):
    X, Y = make_columns(100, loss)
    model = make_model(loss, warm_start=True).partial_fit(X[:0], Y[:0])
    before = scores_of(model.partial_fit(X, Y).partial_fit(X[:0], []), X)
    for method in (model.partial_fit, model.fit):
        for y in (Y[:, 0], Y[:, :2]):
            with pytest.raises(ValueError, match=r"y has . column.* has learned 3"):
                method(X, y)
    assert_array_equal(scores_of(model, X), before)
    assert model.set_params(warm_start=False).fit(X, Y[:, 0]).predict(X).ndim == 1


def test_labels_other_than_0_and_1_are_refused():
    X, L = make_columns(50, "hinge")
    for y in (2 * L - 1, L.astype(str), np.where(L, 1, np.nan)):
        with pytest.raises(ValueError, match=r"only 0 and 1.*MultiOutputClassifier"):
            NBSGDClassifier().fit(X, y)
    with pytest.raises(TypeError, match="toarray"):
        NBSGDClassifier().fit(X, sp.csr_array(L))
    with pytest.raises(ValueError, match=r"class_weight.*OneVsRestClassifier"):
        NBSGDClassifier(class_weight="balanced").fit(X, L)
    with pytest.raises(ValueError, match="Leave classes out"):
        NBSGDClassifier().partial_fit(X, L, classes=["a", "b", "c"])
    for classes in ([0, 1], [0, 1, 2]):
        assert NBSGDClassifier().partial_fit(X, L, classes).score(X, L) > 0.5


@each([subject for subject in SUPERVISED if not subject.is_budgeted])
def test_the_other_estimators_name_the_cure(subject):
    X, y = subject.data()
    kind = "Classifier" if subject.n_classes else "Regressor"
    with pytest.raises(ValueError, match=f"NBSGD{kind}.*MultiOutput{kind}"):
        subject.fit(X, np.c_[y, y])
