"""Converted models, run in onnxruntime, answer as the estimators do."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import skl2onnx
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    PolynomialFeatures,
    StandardScaler,
)
from sklearn.svm import SVC

from nbsgd import (
    LocalClassifier,
    NBSGDClassifier,
    NBSGDOneClassSVM,
    NBSGDRegressor,
    ScreenedSVC,
    ScreenedSVCCV,
    ScreenedSVR,
    ScreenedSVRCV,
    svm,
)
from nbsgd.onnx import to_onnx
from nbsgd.svm import NuSVC, NuSVR, OneClassSVM

from onnx_runs import assert_converts, run
from problems import make_columns, make_model
from subjects import Subject

SMALL = {"budget": 20, "random_state": 0}
GRID = {"Cs": [0.1, 4], "cv": 2}


def data(n_classes, n_rows=100, seed=0):
    return Subject("", n_classes).data(n_rows, seed)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly", "linear"])
@pytest.mark.parametrize(
    ("kind", "n_classes", "settings"),
    [
        (NBSGDClassifier, 2, SMALL | {"loss": "log_loss"}),
        (NBSGDClassifier, 3, SMALL),
        (NBSGDRegressor, 0, SMALL),
        (ScreenedSVC, 2, {}),
        (ScreenedSVC, 4, {"coef0": 1, "degree": 2}),
        (ScreenedSVR, 0, {}),
    ],
)
def test_every_kernel(kind, n_classes, settings, kernel):
    model = kind(kernel=kernel, **settings).fit(*data(n_classes))
    assert_converts(model, data(0, seed=1)[0])


@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (NBSGDClassifier(loss="log_loss", **SMALL), 4),
        (ScreenedSVC(decision_function_shape="ovo"), 5),
        (ScreenedSVC(class_weight={1: 0}), 3),
        (ScreenedSVR(epsilon=100), 0),
        (ScreenedSVC(kernel="sigmoid", gamma=0.1, coef0=-1), 3),
        (ScreenedSVC(probability=True, class_weight={0: 20}), 2),
        (ScreenedSVCCV(probability=True, **GRID), 3),
        (ScreenedSVRCV(normalize_y=True, **GRID), 0),
        (NuSVC(probability=True), 3),
        (NuSVR(), 0),
        (OneClassSVM(nu=0.3), 0),
        (NBSGDOneClassSVM(0.3, budget=20, random_state=0), 0),
        (GridSearchCV(make_pipeline(PCA(3), "passthrough", ScreenedSVR()), {}), 0),
    ],
    ids=repr,
)
def test_other_settings(model, n_classes):
    assert_converts(model.fit(*data(n_classes)), data(0, seed=1)[0])


def test_tied_votes_and_their_probabilities_fall_as_in_predict():
    X, y = data(6)
    model = ScreenedSVC(C=100, probability=True)
    model.fit(X, np.random.default_rng(0).permutation(y))
    rows = data(0, 300, seed=1)[0]
    assert (model.predict(rows) != model.decision_function(rows).argmax(axis=1)).any()
    assert_converts(model, rows)
    assert_converts(model.set_params(break_ties=True), rows)


def test_a_stream_converts_at_any_point():
    X, y = data(2, 600)
    model = NBSGDClassifier(**SMALL)
    for rows in np.split(np.arange(600), [0, 5]):
        assert_converts(model.partial_fit(X[rows], y[rows], classes=[0, 1]), X)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "linear"])
@pytest.mark.parametrize(("dtype", "shift"), [(np.float32, 1e4), (np.float64, 1e8)])
@pytest.mark.parametrize("kind", [ScreenedSVR, NBSGDRegressor])
@pytest.mark.filterwarnings("ignore::UserWarning")  # of the offset, and of max_iter
def test_rows_far_from_zero(kind, dtype, shift, kernel):
    X, y = data(0)
    X = (X + shift).astype(dtype)
    model = kind(kernel=kernel, gamma=0.2, max_iter=20).fit(X, y)
    predicted = run(to_onnx(model, X), {"X": X})["prediction"]
    assert predicted.dtype == dtype
    assert_allclose(predicted, model.predict(X.astype(float)), rtol=1e-6, atol=1e-6)


def test_linear_pairs_far_from_zero():
    X, y = data(3)
    far, model = X.astype(float) + 1.7e9, ScreenedSVC(kernel="linear", tol=1e-6)
    expected = model.fit(X, y).predict(X)
    labels = run(to_onnx(model.fit(far, y), far), {"X": far})["label"]
    assert_array_equal(labels, expected)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
def test_any_number_of_rows_in_blocks(kernel):
    """The last batch has three million kernel values, which need several blocks."""
    X, y = data(3)
    model = ScreenedSVC(kernel=kernel).fit(X, y)
    converted, expected = to_onnx(model, X), model.decision_function(X)
    for n_rows in (0, 1, 2, 13, 97, 3_200_000 // len(model.support_) | 1):
        rows = np.arange(n_rows) % len(X)
        assert_allclose(run(converted, {"X": X[rows]})["scores"], expected[rows])


@pytest.mark.parametrize(
    "labels", [["no", "sí"], [False, True], [-1.0, 1.0], np.array([7, 200], np.uint8)]
)
def test_labels_keep_their_kind(labels):
    X, y = data(2)
    assert_converts(ScreenedSVC().fit(X, np.array(labels)[y]), X)


@pytest.mark.parametrize(
    ("form", "dtype"),
    [(sp.coo_array, np.int32), (pd.DataFrame, np.int8), (np.ndarray.tolist, float)],
)
def test_any_sample_stands_for_a_dense_matrix(form, dtype):
    X, y = data(3)
    X = (4 * X).astype(dtype)
    model = ScreenedSVC().fit(form(X), y)
    scores = run(to_onnx(model, form(X)), {"X": X})["scores"]
    assert_allclose(scores, model.decision_function(X))


@pytest.mark.parametrize(("dtype", "rounding"), [("f4", 1e-4), ("f8", 1e-9)])
def test_a_pipeline_on_a_frame(dtype, rounding):
    X, y = data(3)
    X = pd.DataFrame(X.astype(dtype), columns=list("abcde"))
    model = make_pipeline(StandardScaler(), PCA(4), ScreenedSVC()).fit(X, y)
    assert_converts(model, X, rounding=rounding)


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame])
def test_named_columns_of_several_types(table):
    X, y = data(0)
    columns = {
        "size (m)": np.where(X[:, 3] > 1, np.nan, X[:, 0] + 1e8),
        "count": (4 * X[:, 1]).astype(np.int32),
        "town": np.where(X[:, 2] > 0, "Ayr", "Ely"),
        "floor": np.sign(X[:, 4]).astype(np.int64),
        "is_new": X[:, 3] > 0,
    }
    encode = make_column_transformer(
        (OneHotEncoder(), ["town", "floor"]),
        (make_pipeline(SimpleImputer(), StandardScaler()), ["count", "size (m)"]),
        (StandardScaler(), ["is_new"]),
    )
    model = make_pipeline(encode, ScreenedSVR()).fit(table(columns), y)
    feed = {name: values[:, None] for name, values in columns.items()}
    assert_converts(model, table(columns), feed, rounding=1e-6)


def test_skl2onnx_converts_by_its_own_conventions():
    X, y = data(2)
    y = np.array(["a", "b"])[y]
    model = make_pipeline(StandardScaler(), NBSGDClassifier("log_loss", **SMALL))
    model.fit(X, y)
    converted = skl2onnx.to_onnx(model, X, options={"zipmap": False})
    labels, shares = run(converted, {"X": X}).values()
    assert_array_equal(labels, model.predict(X))
    assert_allclose(shares, model.predict_proba(X))
    options = {NBSGDClassifier: {"zipmap": False, "raw_scores": True}}
    _, scores = run(skl2onnx.to_onnx(model, X, options=options), {"X": X}).values()
    assert_allclose(scores, np.outer(model.decision_function(X), [-1, 1]))
    model = ScreenedSVR().fit(*data(0))
    [predicted] = run(skl2onnx.to_onnx(model, X), {"X": X}).values()
    assert_allclose(predicted, model.predict(X)[:, None])
    model = OneClassSVM().fit(X + 1)
    labels, scores = run(skl2onnx.to_onnx(model, X), {"X": X}).values()
    assert_array_equal(labels, model.predict(X)[:, None])
    assert_allclose(scores, model.decision_function(X)[:, None])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_inside_a_calibrator_of_scikit_learn(n_classes):
    X, y = data(n_classes)
    model = CalibratedClassifierCV(ScreenedSVC(), cv=2).fit(X, y)
    X = X.astype(np.float32)
    _, shares = run(skl2onnx.to_onnx(model, X), {"X": X}).values()
    shares = [list(row.values()) for row in shares]
    assert_allclose(shares, model.predict_proba(X), atol=1e-4)


def test_refusals_give_the_reason():
    class Tweaked(ScreenedSVC):
        pass

    X, y = data(2)
    wide = sp.hstack([sp.csr_array(X), sp.csr_array((100, 10**7))], format="csr")
    for message, model, rows, labels in [
        ("callable", ScreenedSVC(kernel=rbf_kernel), X, y),
        ("precomputed", ScreenedSVC(kernel="precomputed"), rbf_kernel(X), y),
        ("cells hold a Tweaked", LocalClassifier(Tweaked()), X, y),
        ("float32 X_sample", make_pipeline(PolynomialFeatures(), ScreenedSVC()), X, y),
        ("subclass", Tweaked(), X, y),
        ("not an estimator of nbsgd", SVC(), X, y),
        ("a step", make_pipeline(FunctionTransformer(np.sin), ScreenedSVC()), X, y),
        ("holds 2 GB", ScreenedSVC(gamma=1), wide, y),
    ]:
        model.fit(rows, labels)
        with pytest.raises(ValueError, match=message):
            to_onnx(model, rows)
    with pytest.raises(ValueError, match="5 features"):
        to_onnx(ScreenedSVC().fit(X, y), X[:, :2])
    with pytest.raises(NotFittedError):
        to_onnx(make_pipeline(StandardScaler(), ScreenedSVC()), X)


@pytest.mark.parametrize("n_columns", [2, 3])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("loss", ["hinge", "log_loss", "quantile"])
def test_several_targets_or_labels(loss, kernel, n_columns):
    X, Y = make_columns(100, loss)
    model = make_model(loss, kernel=kernel, budget=20)
    assert_converts(model.partial_fit(X, Y[:, :n_columns]), X)
    assert_converts(make_pipeline("passthrough", model).fit(X, Y[:, :n_columns]), X)


@pytest.mark.parametrize("name", ["SVC", "SVR", "OneClassSVM"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_predictions_are_the_same_on_rows_that_repeat(name, dtype):
    X = np.random.default_rng(0).integers(3, size=(500, 3)).astype(dtype)
    model = getattr(svm, name)().fit(X, X[:, 0] > X[:, 1])
    found, *_ = run(to_onnx(model, X[:1]), {"X": X}).values()
    assert_allclose(found.ravel(), model.predict(X), atol=1e-4)
