"""Probabilities of the exact classifiers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold
from sklearn.svm import SVC

from nbsgd import ScreenedSVC, ScreenedSVCCV, load
from nbsgd._model.calibrated import Calibration
from nbsgd._selection.sigmoids import fit_sigmoids
from nbsgd.svm import NuSVC

from exact_oracle import classification, gram


def assert_coherent(model, X):
    probabilities = model.predict_proba(X)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_allclose(np.exp(model.predict_log_proba(X)), probabilities)
    assert probabilities.min() > 0


@pytest.mark.parametrize("n_classes", [2, 5])
def test_log_loss_is_that_of_a_calibrated_svc(n_classes):
    X, y = classification(2600, n_classes=n_classes, noise=1)
    ours, theirs = (
        log_loss(y[600:], model.fit(X[:600], y[:600]).predict_proba(X[600:]))
        for model in (
            ScreenedSVC(C=10, probability=True),
            CalibratedClassifierCV(SVC(C=10), ensemble=False),
        )
    )
    assert ours < 1.05 * theirs


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "model",
    [
        ScreenedSVC(C=100),
        ScreenedSVC(C=1e-3, break_ties=True),
        ScreenedSVC(class_weight={0: 1000, 1: 1e-4}, fit_intercept=False),
        ScreenedSVC(gamma=0),
        NuSVC(nu=0.3, class_weight="balanced"),
        ScreenedSVCCV(Cs=[3], cv=2),
    ],
    ids=repr,
)
def test_scores_are_unchanged(model, n_classes):
    X, y = classification(120, n_classes=n_classes, noise=3)
    new = 2 * classification(500, seed=1)[0]
    scores = model.set_params(probability=False).fit(X, y).decision_function(new)
    assert not hasattr(model, "predict_proba")
    with pytest.raises(NotFittedError, match="probability=False"):
        model.set_params(probability=True).predict_proba(new)
    assert_array_equal(model.fit(X, y).decision_function(new), scores)
    assert_coherent(model, new)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("y", [[0, 1], [0] * 9 + [1], [0, 1] * 5 + [2], [0, 1, 2]])
def test_classes_of_one_row(y):
    X = classification(len(y))[0]
    assert_coherent(ScreenedSVC(C=10, probability=True).fit(X, y), X)
    if len(y) > 5:
        assert_coherent(ScreenedSVCCV(Cs=2, cv=3, probability=True).fit(X, y), X)


def test_weights_shift_the_prior_and_zero_removes_a_row():
    X, y = np.random.default_rng(0).normal(size=(400, 2)), np.arange(400) % 2
    by_class = ScreenedSVC(probability=True, class_weight={1: 4}).fit(X, y)
    assert by_class.predict_proba(X)[:, 1].mean() == pytest.approx(0.8, abs=0.02)
    padded = np.vstack([X, X]), np.r_[y, 1 - y], np.r_[1 + 3 * y, 0 * y]
    by_row = ScreenedSVC(probability=True).fit(*padded)
    assert_allclose(by_row.predict_proba(X), by_class.predict_proba(X), atol=1e-3)


def test_a_search_calibrates_on_its_own_folds():
    """Each row has a twin, which only the groups keep out of its training rows."""
    X, y = classification(100)[0].repeat(2, 0), (np.arange(100) % 2).repeat(2)
    options = {"probability": True, "Cs": [100], "gammas": 3, "cv": GroupKFold(4)}
    search = ScreenedSVCCV(**options).fit(X, y, groups=np.arange(200) // 2)
    leaky = ScreenedSVC(probability=True, C=100, gamma=3).fit(X, y)
    assert search.predict_proba(X).max() < 0.8 < leaky.predict_proba(X).max(1).min()


def test_a_search_can_score_probabilities():
    X, y = classification(150)
    fold = np.arange(100), np.arange(100, 150)
    search = ScreenedSVCCV(Cs=[1], cv=[fold], scoring="neg_log_loss", probability=True)
    search.set_params(gammas="scale")
    model = ScreenedSVC(probability=True).fit(X[:100], y[:100])
    expected = -log_loss(y[100:], model.predict_proba(X[100:]))
    assert search.fit(X, y).best_score_ == pytest.approx(expected, abs=1e-3)


def test_probabilities_are_saved_and_need_no_features(tmp_path):
    X, y = classification(100, n_classes=3)
    model = ScreenedSVC(kernel="precomputed", probability=True).fit(gram(X), y)
    model.save(tmp_path / "model.npz")
    found = load(tmp_path / "model.npz").predict_proba(gram(X))
    assert_array_equal(found, model.predict_proba(gram(X)))
    built_in = ScreenedSVC(gamma=0.2, probability=True).fit(X, y)
    assert_allclose(found, built_in.predict_proba(X), atol=0.02)


def test_a_fit_that_is_stopped_says_how_it_was_calibrated():
    X, y = classification()
    with pytest.warns(ConvergenceWarning, match="training rows"):
        model = ScreenedSVC(probability=True).fit(X, y, callback=lambda record: True)
    assert_coherent(model, X)


def test_a_known_sigmoid_is_recovered():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(20_000, 1))
    codes = (rng.random(len(scores)) < expit(3 * scores[:, 0] - 1)).astype(int)
    found = fit_sigmoids(scores, codes, np.full(len(codes), 1e-9))
    assert_allclose([found.slope, found.offset], [[3], [-1]], rtol=0.05)


def test_pairs_that_agree_give_their_softmax():
    logits = np.random.default_rng(0).normal(size=(50, 4))
    first, second = np.triu_indices(4, 1)
    found = Calibration(np.ones(6), np.zeros(6)).probabilities(
        logits[:, first] - logits[:, second]
    )
    assert_allclose(found, softmax(logits, axis=1), rtol=1e-5)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_probabilities_stay_calibrated_where_predict_is_wrong(n_classes):
    """At a tiny C the largest class wins everywhere, but the scores still rank."""
    rng = np.random.default_rng(0)
    y = np.maximum(rng.integers(-2, n_classes, 2500), 0)
    X = rng.normal(size=(len(y), n_classes)) + 3 * np.eye(n_classes)[y]
    model = ScreenedSVC(C=1e-3, probability=True).fit(X[:500], y[:500])
    chances = model.predict_proba(X[500:])
    is_right = chances.argmax(axis=1) == y[500:]
    assert not model.predict(X).any()
    assert is_right.mean() > 0.9
    assert chances.max(axis=1).mean() == pytest.approx(is_right.mean(), abs=0.05)
