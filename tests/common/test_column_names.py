"""Columns are checked by name, whatever the names' type and the frame's library."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency

import nbsgd

X = np.random.default_rng(0).normal(size=(40, 3))
y = X[:, 0] > 0
NAMES = {
    "years": [1999, 2000, 2001],
    "positions": [0, 1, 2],
    "mixed": ["a", 1, 2.5],
    "dates": pd.date_range("2020", periods=3),
    "levels": pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)]),
}
each_model = pytest.mark.parametrize(
    "model",
    [
        nbsgd.ScreenedSVC(),
        nbsgd.ScreenedSVCCV(Cs=[1], gammas=1, cv=2),
        nbsgd.NBSGDClassifier(budget=10),
        nbsgd.LocalClassifier(),
        nbsgd.AutoSVC(max_time=1e-6),
    ],
    ids=lambda model: type(model).__name__,
)


def check_reordered(model, frame, reordered):
    """The self-tuning estimators match names, and the others refuse."""
    if isinstance(model, nbsgd.AutoSVC):
        assert_array_equal(model.transform(reordered), model.transform(frame))
        return
    with pytest.raises(ValueError, match="same order"):
        model.predict(reordered)


@each_model
@pytest.mark.parametrize("names", NAMES.values(), ids=NAMES)
def test_names_that_are_not_strings_are_checked_and_stored(model, names, tmp_path):
    frame = pd.DataFrame(X, columns=names)
    model = clone(model).fit(frame, y)
    model.save(tmp_path / "model.npz")
    twins = nbsgd.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))
    for each in (model, *twins):
        assert not hasattr(each, "feature_names_in_")
        assert_array_equal(each.predict(frame), model.predict(X))
        check_reordered(each, frame, frame.iloc[:, ::-1])
        with pytest.raises(ValueError, match="unseen at fit time:\n- 7\n"):
            each.predict(frame.set_axis([7, 8, 9], axis=1))
    model.fit(X, y).predict(frame.iloc[:, ::-1])


@each_model
@pytest.mark.parametrize("library", ["polars", "pyarrow"])
def test_other_libraries_frames_are_checked(model, library):
    module = pytest.importorskip(library)
    make = module.DataFrame if library == "polars" else module.table
    frame = make(dict(zip("abc", X.T, strict=True)))
    model = clone(model).fit(frame, y)
    assert model.feature_names_in_.tolist() == list("abc")
    same = pd.DataFrame(X, columns=list("abc"))
    assert_array_equal(model.predict(frame), model.predict(same))
    check_reordered(model, frame, frame.select(list("cba")))


@pytest.mark.parametrize("model", [nbsgd.ScreenedSVC(), nbsgd.NBSGDRegressor()])
def test_the_messages_are_scikit_learn_s(model):
    check_dataframe_column_names_consistency(type(model).__name__, model)


def test_strings_against_positions_get_a_warning():
    named = pd.DataFrame(X, columns=["column_names", "b", "c"])
    for unnamed in (X, pd.DataFrame(X)):
        with pytest.warns(UserWarning, match="does not have valid feature names"):
            nbsgd.ScreenedSVC().fit(named, y).predict(unnamed)
        with pytest.warns(UserWarning, match="fitted without feature names"):
            nbsgd.ScreenedSVC().fit(unnamed, y).predict(named)


def test_streams_and_paths_keep_the_names():
    frame = pd.DataFrame(X, columns=NAMES["years"])
    stream = nbsgd.NBSGDRegressor().partial_fit(frame, y).partial_fit(X, y)
    with pytest.raises(ValueError, match="same order"):
        stream.partial_fit(frame.iloc[:, ::-1], y)
    path = pickle.loads(pickle.dumps(nbsgd.svm_path(frame, y, [1])))
    with pytest.raises(ValueError, match="same order"):
        path.decision_function(frame.iloc[:, ::-1])
