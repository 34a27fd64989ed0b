"""What an exact estimator scores, saves and pickles is one state."""

import pickle
import sys
import threading

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from nbsgd import ScreenedSVC, ScreenedSVCCV, ScreenedSVR, load
from nbsgd.svm import OneClassSVM

from exact_oracle import classification, dense, gram

KINDS = [ScreenedSVC, lambda **options: ScreenedSVCCV(Cs=[1], cv=2, **options)]
X, Y = classification(40)


@pytest.fixture
def copies(tmp_path):
    def make(model):
        model.save(tmp_path / "model.npz")
        return model, load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))

    return make


def stated_scores(model):
    kernel = gram(X, gamma=model.gamma_, Z=model.support_vectors_)
    return kernel @ dense(model.dual_coef_)[0] + model.intercept_


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_matrix])
def test_large_arrays_refuse_a_write_in_place(kind, storage, copies):
    for model in copies(kind(kernel="linear").fit(storage(X), Y)):
        for name in (
            "support_",
            "n_support_",
            "support_vectors_",
            "dual_coef_",
            "coef_",
        ):
            value = getattr(model, name)
            with pytest.raises(ValueError, match="read-only"):
                value[(0,) * value.ndim] = 3
            with pytest.raises(ValueError, match="read-only"):
                value *= 2
            with pytest.raises(ValueError, match="WRITEABLE"):
                (value.data if sparse.issparse(value) else value).setflags(write=True)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_every_other_write_applies_whole(kind, storage, copies):
    model = kind().fit(storage(X), Y)

    def assert_applied():
        expected = stated_scores(model)
        for each in copies(model):
            assert_allclose(each.decision_function(X), expected, atol=1e-12)

    assert_applied()
    for name in ("intercept_", "gamma_", "dual_coef_", "support_vectors_"):
        model = kind().fit(storage(X), Y)
        model.predict(X)
        value = getattr(model, name)
        if name == "intercept_":
            value += 1
        else:
            setattr(model, name, value * 2)
        assert_applied()
    model.dual_coef_ = own = dense(model.dual_coef_).copy()
    assert_applied()
    own[0, 0] = 7  # the model holds a copy
    assert dense(model.dual_coef_)[0, 0] != 7
    assert_applied()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["dual_coef_", "support_vectors_"])
def test_replacing_the_parts_of_a_sparse_view_changes_nothing(kind, name, copies):
    model = kind().fit(sparse.csr_array(X), Y)
    expected, view = stated_scores(model), getattr(model, name)
    view.data = view.data * 2
    for each in copies(model):
        assert_array_equal(stated_scores(each), expected)
        assert_allclose(each.decision_function(X), expected, atol=1e-12)


@pytest.mark.parametrize("kind", KINDS)
def test_labels_can_be_renamed_but_not_recounted(kind, copies):
    model = kind().fit(X, Y)
    expected = np.where(model.predict(X), "a", "z")
    model.classes_ = ["z", "a"]
    for each in copies(model):
        assert_array_equal(each.predict(X), expected)
    with pytest.raises(ValueError, match="classes_"):
        model.classes_ = np.arange(3)
    assert_array_equal(model.predict(X), expected)


def test_a_change_that_could_not_be_loaded_is_not_saved(tmp_path):
    model = ScreenedSVR().fit(X, Y)
    model.dual_coef_ = model.dual_coef_[:, 1:]
    with pytest.raises(ValueError, match="attributes disagree"):
        model.save(tmp_path / "model.npz")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "name", ["dual_gap_", "n_iter_", "C_", "best_score_", "best_params_"]
)
def test_an_attribute_that_only_reports_cannot_be_assigned(name):
    search = KINDS[1]().fit(X, Y)
    with pytest.raises(AttributeError):
        setattr(search, name, getattr(search, name))


def test_a_search_and_its_best_estimator_are_one_model(copies):
    search = KINDS[1]().fit(X, Y)
    before = search.decision_function(X)
    search.best_estimator_.intercept_ += 1
    search.intercept_ = search.intercept_ + 1
    for each in copies(search):
        assert_allclose(each.decision_function(X), before + 2)
        assert_allclose(each.best_estimator_.decision_function(X), before + 2)


def test_the_threshold_of_novelty_can_be_moved(copies):
    model = OneClassSVM().fit(X)
    scores = model.score_samples(X)
    with pytest.raises(ValueError, match="read-only"):
        model.offset_[0] = 0
    model.offset_ = np.quantile(scores, 0.1)
    for each in copies(model):
        assert_allclose(each.score_samples(X), scores)
        assert np.mean(each.predict(X) < 0) == 0.1


@pytest.mark.resources
@pytest.mark.parametrize("kind", KINDS)
def test_a_thread_that_predicts_during_refits_sees_one_model(kind):
    frame = pd.DataFrame(X, columns=list("abcde"))
    targets = Y, 10 + np.arange(len(Y)) % 4
    model = kind(probability=True, n_threads=1)
    uses = ("predict", "predict_proba", "decision_function")
    answers = {
        getattr(model.fit(frame, y), use)(frame).tobytes()
        for y in targets
        for use in uses
    }
    learner = threading.Thread(
        target=lambda: [model.fit(frame, y) for y in targets * 4]
    )
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    learner.start()
    try:
        while learner.is_alive():
            for each in (model, pickle.loads(pickle.dumps(model))):
                assert {getattr(each, use)(frame).tobytes() for use in uses} <= answers
    finally:
        learner.join()
        sys.setswitchinterval(interval)
