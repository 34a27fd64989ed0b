"""An export agrees with its model on any rows, or is refused."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
import skl2onnx
from numpy.testing import assert_allclose
from onnxruntime import InferenceSession
from sklearn import preprocessing as pre
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

from nbsgd import NBSGDClassifier, NBSGDRegressor, ScreenedSVC, ScreenedSVR
from nbsgd.onnx import to_onnx
from nbsgd.svm import OneClassSVM

X = np.random.default_rng(0).normal(size=(90, 4)).astype(np.float32)
y = np.digitize(X[:, 0] + X[:, 1], [-0.5, 0.5])
MODELS = [
    ScreenedSVC(probability=True),
    ScreenedSVC(kernel="linear"),
    ScreenedSVR(kernel="laplacian"),
    ScreenedSVR(epsilon=100),
    NBSGDClassifier("log_loss", budget=10, random_state=0),
    NBSGDRegressor(kernel="poly", budget=10, random_state=0),
    OneClassSVM(),
    make_pipeline(pre.StandardScaler(), PCA(2), ScreenedSVC()),
    make_pipeline(pre.Binarizer(), ScreenedSVC()),
]


def session(converted):
    return InferenceSession(converted.SerializeToString())


def assert_agrees(model, rows):
    [actual] = session(to_onnx(model, X[:1])).run(["prediction"], {"X": rows})
    assert_allclose(actual, model.predict(rows), atol=1e-4)


@pytest.mark.parametrize(
    "step",
    [
        pre.MinMaxScaler(clip=True),
        *([pre.MaxAbsScaler(clip=True)] if hasattr(pre.MaxAbsScaler(), "clip") else []),
    ],
    ids=repr,
)
@pytest.mark.parametrize("unit", [1e-4, 1, 1e4])
def test_a_sample_that_hides_a_difference(step, unit):
    model = make_pipeline(step, ScreenedSVR()).fit(unit * X, y)
    with suppress(ValueError):
        exported = session(to_onnx(model, unit * np.full((1, 4), 0.01, np.float32)))
        [actual] = exported.run(None, {"X": 3 * unit * X})
        assert_allclose(actual, model.predict(3 * unit * X), atol=1e-4)


@pytest.mark.parametrize(
    "step",
    [pre.MaxAbsScaler(), pre.RobustScaler(), PCA(3, whiten=True)],
    ids=repr,
)
def test_faithful_steps_are_not_refused(step):
    assert_agrees(make_pipeline(step, ScreenedSVR()).fit(X, y), 3 * X)


@pytest.mark.parametrize("norm", ["l1", "l2", "max"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_rows_are_normalised_whatever_their_signs(norm, dtype):
    rows = np.vstack([X, 0 * X[:1]]).astype(dtype)
    model = make_pipeline(pre.Normalizer(norm), ScreenedSVR()).fit(X, y)
    [actual] = session(to_onnx(model, rows[:1])).run(None, {"X": rows})
    assert_allclose(actual, model.predict(rows), atol=1e-4)


def test_a_step_that_differs_in_one_category_is_refused():
    towns = np.array(["Ayr", "Ely", "Rye"])[y]
    table = pd.DataFrame({"town": towns, "size": X[:, 2]})
    encode = make_column_transformer(
        (pre.OneHotEncoder(sparse_output=False), ["town"]), remainder="passthrough"
    )
    model = make_pipeline(encode, ScreenedSVR()).fit(table, y)
    sample = table[towns == "Ayr"][:1]
    to_onnx(model, sample)
    encoder = encode.named_transformers_["onehotencoder"]
    faithful = encoder.transform
    encoder.transform = lambda rows: faithful(rows.replace("Rye", "Ely"))
    with pytest.raises(ValueError, match="output of ColumnTransformer"):
        to_onnx(model, sample)


@pytest.mark.parametrize("method", ["predict", "predict_proba", "decision_function"])
def test_each_output_is_compared(method):
    model = NBSGDClassifier("log_loss", budget=10, random_state=0).fit(X, y)
    faithful = getattr(model, method)
    setattr(model, method, lambda rows: faithful(rows)[::-1])
    with pytest.raises(ValueError, match=f"for {method} where"):
        to_onnx(model, X)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_no_rows_are_answered_and_bad_rows_are_not(model):
    exported = session(to_onnx(model.fit(X, y), X[:1]))
    assert all(len(output) == 0 for output in exported.run(None, {"X": X[:0]}))
    for value in (np.nan, np.inf, -np.inf):
        rows = X.copy()
        rows[7, 2] = value
        for output in exported.get_outputs():
            with pytest.raises(Exception, match="NaN_or_infinity"):
                exported.run([output.name], {"X": rows})


def test_nan_is_taken_only_where_a_step_fills_it_in():
    steps = make_column_transformer((SimpleImputer(), [0, 1]), (pre.Binarizer(), [2]))
    model, rows = make_pipeline(steps, ScreenedSVR()).fit(X, y), X.copy()
    rows[::2, [0, 3]] = np.nan
    assert_agrees(model, rows)
    rows[0, 2] = np.nan
    with pytest.raises(Exception, match="NaN_or_infinity"):
        session(to_onnx(model, X)).run(None, {"X": rows})


def test_nan_is_refused_through_skl2onnx_too():
    exported = session(skl2onnx.to_onnx(ScreenedSVR().fit(X, y), X))
    with pytest.raises(Exception, match="NaN_or_infinity"):
        exported.run(None, {"X": X * np.nan})
