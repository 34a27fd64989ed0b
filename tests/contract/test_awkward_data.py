"""Data that is valid but hard: offsets, scales, duplicates, weights, no convergence."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from plain_sgd import objective
from subjects import (
    ALL,
    AUTO,
    BUDGETED,
    CLASSIFIERS,
    EXACT,
    PATH,
    WITH_KERNEL,
    each,
    reference,
)

SOLVERS = [subject for subject in [*EXACT, PATH] if not subject.is_cv]


def advice(fit):
    """Return a fit's model, and its warnings about the data."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = fit()
    return model, [str(w.message) for w in caught if "column" in str(w.message)]


@each(WITH_KERNEL)
@pytest.mark.parametrize(("kernel", "gamma"), [("rbf", "variance"), ("laplacian", 0.2)])
def test_offsets_and_constant_columns_cost_nothing(subject, kernel, gamma):
    expected = subject.quality(subject.fit(kernel=kernel, gamma=gamma))
    for change in (
        lambda X: (X + 1e4).astype(np.float32),
        lambda X: sparse.csr_array(X + 1e8),
        lambda X: X + 1e8,
        lambda X: np.column_stack([X, np.full(len(X), 1e6)]),
    ):
        model = subject.fit(change(subject.data()[0]), kernel=kernel, gamma=gamma)
        assert subject.quality(model, change(subject.unseen()[0])) > expected - 0.04


@each(AUTO)
@pytest.mark.parametrize(
    "change",
    [
        lambda X: (X + 1e4).astype(np.float32),
        lambda X: np.column_stack([X + 1e8, np.full(len(X), 1e6)]),
        lambda X: sparse.csr_array(X + 1e8),
    ],
    ids=["float32", "float64", "sparse"],
)
def test_offsets_cost_a_self_tuning_model_nothing(subject, change):
    model = subject.fit(change(subject.data()[0]))
    quality = subject.quality(model, change(subject.unseen()[0]))
    assert quality > subject.quality(reference(subject)) - 0.04


@each(WITH_KERNEL)
@pytest.mark.parametrize(
    ("change", "gamma", "words"),
    [
        (lambda X: X + np.eye(5)[3] * 1e3, "scale", ["column 3", "gamma='variance'"]),
        (lambda X: X * [1, 1, 1e5, 1, 1], "variance", ["column 2", "StandardScaler"]),
        (lambda X: X * [1, 1, 1, 1, 1e-5], 0.3, ["column 4", "StandardScaler"]),
        (lambda X: 0 * X + 7, "scale", ["columns 0, 1", "constant"]),
    ],
    ids=["far", "wide", "narrow", "constant"],
)
def test_spoilt_columns_get_one_warning(subject, change, gamma, words):
    X = change(subject.data()[0])
    model, messages = advice(lambda: subject.fit(X, gamma=gamma))
    assert len(messages) == 1
    assert all(word in messages[0] for word in words)
    assert np.isfinite(subject.scores(model, X)).all()


@each(WITH_KERNEL)
def test_warnings_use_the_columns_names(subject):
    X = pd.DataFrame(subject.data()[0] * [1, 1e5, 1, 1, 1], columns=list("abcde"))
    assert "column 'b'" in advice(lambda: subject.fit(X))[1][0]
    assert not advice(subject.fit)[1]


@pytest.mark.parametrize("loss", ["squared_error", "epsilon_insensitive"])
@pytest.mark.parametrize("factor", [1e4, 0.01])
def test_the_budgeted_regressor_ignores_the_target_s_unit(loss, factor):
    subject = BUDGETED[-1]
    (X, y), (new, truth) = subject.data(), subject.unseen()
    score = subject.fit(X, factor * y, loss=loss).score(new, factor * truth)
    assert score > subject.quality(subject.fit(loss=loss)) - 0.02


@each(ALL)
@pytest.mark.parametrize("opposite", [False, True])
def test_every_row_twice(subject, opposite):
    X, y = subject.data()
    again = y.max() - y if opposite else y
    model = subject.fit(np.vstack([X, X]), np.concatenate([y, again]))
    assert np.isfinite(subject.scores(model)).all()
    assert opposite or subject.quality(model) > 0.7


@each(ALL)
def test_rows_of_zero_weight_are_as_if_absent(subject):
    X, y = subject.data()
    kept = np.arange(2 * len(y)) % 2 == 1
    padded, labels = X.repeat(2, axis=0), y.repeat(2)
    padded[~kept], labels[~kept] = 50 * X[::-1], 9  # a class of its own
    model = subject.fit(padded, labels, kept * 1.0)
    assert_allclose(
        subject.scores(model), subject.scores(reference(subject)), atol=0.01
    )
    if subject in CLASSIFIERS:
        assert 9 not in model.classes_
    if subject in EXACT:
        assert kept[model.support_].all()
        assert_array_equal(padded[model.support_], model.support_vectors_)


@each([*EXACT, PATH])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_exact_solvers_take_integer_weights_as_repeats(subject, storage):
    X, y = subject.data()
    repeats = np.random.default_rng(0).integers(0, 4, len(y))
    settings = {"C": 2, "gamma": "variance", "tol": 1e-7}
    if subject in CLASSIFIERS:
        settings["class_weight"] = "balanced"
    weighted = subject.fit(storage(X), y, repeats, **settings)
    repeated = subject.fit(X.repeat(repeats, axis=0), y.repeat(repeats), **settings)
    assert_allclose(subject.scores(weighted), subject.scores(repeated), atol=1e-4)


@each(BUDGETED)
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("refine", [True, False])
def test_budgeted_learners_give_integer_weights_the_objective_of_repeats(
    subject, storage, refine
):
    X, y = subject.data(60)
    rng = np.random.default_rng(0)
    # Noisy targets and uneven weights, so that the weights decide the model.
    y[::3], repeats = rng.permutation(y[::3]), rng.choice([0, 1, 1, 8], len(y))
    # With room for every row and a smooth loss, both fits end at the one optimum.
    settings = {"budget": None, "C": 1, "refine": refine}
    settings |= {"max_iter": 1 if refine else 400}
    weight = repeats
    if subject.n_classes:
        settings |= {"class_weight": "balanced", "loss": "log_loss"}
        weight = (
            repeats * repeats.sum() / np.bincount(y, repeats)[y] / subject.n_classes
        )
    else:
        settings["normalize_y"] = False
    weighted = subject.fit(storage(X), y, repeats, **settings)
    repeated = subject.fit(X.repeat(repeats, axis=0), y.repeat(repeats), **settings)
    # A fit that knew only which rows count, and what they weigh on average.
    even = np.sign(repeats) * repeats.sum() / np.count_nonzero(repeats)
    blind = subject.fit(X, y, even, **settings | {"gamma": weighted.gamma_})
    ours, theirs, worse = (
        objective(model, X, y, weight) for model in (weighted, repeated, blind)
    )
    assert weighted.gamma_ == pytest.approx(repeated.gamma_)
    assert ours == pytest.approx(theirs, rel=1e-3)
    assert weighted.history_["objective"][-1] == pytest.approx(ours, rel=1e-4)
    assert worse > 1.1 * ours
    assert_allclose(subject.scores(weighted), subject.scores(repeated), atol=0.05)


@each(CLASSIFIERS)
def test_extreme_class_weights(subject):
    model = subject.fit(class_weight={0: 1000, 1: 0.0001})
    X, y = subject.unseen()
    scores, predicted = model.decision_function(X), model.predict(X)
    assert np.isfinite(scores).all()
    assert np.mean(predicted[y == 0] == 0) > 0.95
    assert_array_equal(predicted, scores.argmax(1) if scores.ndim == 2 else scores > 0)
    # Platt's probabilities are calibrated apart from the scores, and may disagree.
    if hasattr(model, "predict_proba") and not hasattr(model, "probability"):
        assert_array_equal(predicted, model.predict_proba(X).argmax(1))


@each(WITH_KERNEL)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_badly_conditioned_problems_end_with_a_finite_model(subject):
    X, y = subject.data(24)
    noisy = subject.fit(X[:, :2], y[::-1], C=1e10, kernel="linear")
    assert np.isfinite(subject.scores(noisy, X[:, :2])).all()
    X = np.array([[1.0, 2e6], [3.0, 1e6]] * (2 if subject.is_cv else 1))
    y = np.arange(len(X)) % 2
    huge = subject.fit(X, y, kernel="poly", gamma=1.0)
    assert np.isfinite(subject.scores(huge, X)).all()


@each([*EXACT, PATH])
def test_a_solver_that_runs_out_of_steps_reports_its_gap(subject):
    with pytest.warns(ConvergenceWarning, match="gap"):
        subject.fit(max_iter=3)


@each(SOLVERS[:-1])
def test_warm_start_goes_on_after_a_limit(subject):
    with pytest.warns(ConvergenceWarning):
        model = subject.fit(max_iter=20, warm_start=True)
        first_gap = np.max(model.dual_gap_)
        model.fit(*subject.data())
    assert np.max(model.dual_gap_) < first_gap
    model.set_params(max_iter=-1).fit(*subject.data())
    assert_allclose(
        subject.scores(model), subject.scores(reference(subject)), atol=0.02
    )
