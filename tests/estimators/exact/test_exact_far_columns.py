"""With an intercept, moving a column far from zero changes no linear model."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.base import clone
from sklearn.datasets import make_classification

from nbsgd import ScreenedSVC, ScreenedSVCCV, ScreenedSVR, ScreenedSVRCV, svm_path
from nbsgd.svm import NuSVC, NuSVR, OneClassSVM

from exact_oracle import dense

LINEAR = {"kernel": "linear", "tol": 1e-6}
STORAGES = [np.asarray, sparse.csr_array]


def data(n_classes, n_rows=90, offset=1.7e9):
    """Return rows, the same with the offset in column 0, and labels or targets."""
    X, y = make_classification(
        n_rows, 6, n_informative=4, n_classes=n_classes or 2, random_state=0
    )
    shift = offset * np.eye(6)[0]
    far = X + shift
    return far - shift, far, y if n_classes else X[:, 0] + np.sin(X[:, 1]) + y


def scores(model, X):
    return getattr(model, "decision_function", model.predict)(X)


@pytest.mark.parametrize("store", STORAGES)
@pytest.mark.parametrize(("n_rows", "offset"), [(90, 1.7e9), (450, -1e7)])
@pytest.mark.parametrize(
    ("kind", "reference", "n_classes"),
    [
        (ScreenedSVC, svm.SVC, 2),
        (ScreenedSVC, svm.SVC, 3),
        (ScreenedSVR, svm.SVR, 0),
        (NuSVC, svm.NuSVC, 3),
        (NuSVR, svm.NuSVR, 0),
    ],
)
def test_the_model_is_that_of_the_near_rows(
    kind, reference, n_classes, n_rows, offset, store
):
    near, far, y = data(n_classes, n_rows, offset)
    options = LINEAR | ({"decision_function_shape": "ovo"} if n_classes else {})
    # The margin is not unique if nu takes a whole number of rows from each class.
    options |= {"nu": 0.77} if kind is NuSVC else {}
    model = kind(**options, n_threads=1).fit(store(far), y)
    expected = reference(**options).fit(near, y)
    found = scores(model, store(far))
    assert_allclose(found, scores(expected, near), atol=2e-3)
    assert_allclose(dense(model.coef_), expected.coef_, atol=1e-3)
    by_hand = far @ dense(model.coef_).T + model.intercept_
    assert_allclose(by_hand.squeeze(), found, atol=1e-5)
    assert sparse.issparse(model.support_vectors_) == sparse.issparse(store(far))
    assert_array_equal(dense(model.support_vectors_), far[model.support_])
    assert_array_equal(scores(pickle.loads(pickle.dumps(model)), store(far)), found)


@pytest.mark.parametrize(
    ("model", "n_classes", "method"),
    [
        (ScreenedSVC(probability=True, random_state=0), 3, "predict_proba"),
        (ScreenedSVCCV(Cs=[0.1, 1], cv=3), 3, "decision_function"),
        (ScreenedSVRCV(Cs=[0.1, 1], cv=3), 0, "predict"),
    ],
)
def test_folds_are_those_of_the_near_rows(model, n_classes, method):
    near, far, y = data(n_classes)
    model = clone(model).set_params(**LINEAR, n_threads=1)
    found, expected = (getattr(clone(model).fit(X, y), method)(X) for X in (far, near))
    # The folds of a calibration are solved only loosely.
    assert_allclose(found, expected, atol=1e-2 if method == "predict_proba" else 1e-3)


@pytest.mark.parametrize("store", STORAGES)
def test_a_path_is_that_of_the_near_rows(store):
    near, far, y = data(2)
    path = svm_path(store(far), y, [0.1, 1], **LINEAR, n_threads=1)
    for C, found in zip(path.Cs, path.decision_function(store(far)), strict=True):
        expected = svm.SVC(C=C, **LINEAR).fit(near, y).decision_function(near)
        assert_allclose(found, expected, atol=1e-3)


def test_a_constant_column_beside_an_intercept_of_zero():
    X = np.column_stack([[-3, -2, -1, 1, 2, 3], np.full(6, 1.7e9 + 0.1)])
    model = ScreenedSVC(C=0.003, **LINEAR).fit(X, X[:, 0] > 0)
    assert_allclose(model.decision_function(X), 0.036 * X[:, 0], atol=1e-9)


@pytest.mark.parametrize("model", [ScreenedSVC(fit_intercept=False), OneClassSVM()])
def test_coefficients_of_another_sum_keep_the_offset(model):
    X, _, y = data(2)
    X[:, 0] = 1000
    model = clone(model).set_params(kernel="linear").fit(X, y)
    w = model.dual_coef_ @ model.support_vectors_
    assert_allclose(model.decision_function(X), X @ w[0] + model.intercept_, atol=1e-5)
