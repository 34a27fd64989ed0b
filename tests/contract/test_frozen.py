"""What a release stored opens in every later one, predicts as it did, and resumes."""

import json
import pickle
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator

import nbsgd

from freeze import (
    FOLDER,
    METHODS,
    checksums,
    dense,
    plain_values,
    resumed_scores,
    scores,
)
from frozen_cases import in_form

FILES = sorted(FOLDER.glob("*/*-*.*"))
EARLY = {"0.1.0", "0.2.0"}  # releases that bent probabilities, and had no race
# At these checkpoints 0.2.0 had acted on its drift rules, or a member of the race that
# it lacked now counts. The steps are the same, but the model that predicts is not.
RACED = {
    ("NBSGDClassifier-2-restarted", 1),
    ("NBSGDRegressor-0-late-targets", 1),
    ("NBSGDRegressor-0-outgrowing-the-fit", 1),
    ("NBSGDRegressor-0-shortened-average", 1),
    ("NBSGDRegressor-0-edited", 0),
    ("NBSGDRegressor-0-stream", 0),
    ("NBSGDRegressor-0-sparse", 0),
    ("NBSGDRegressor-0-sparse", 1),
}


def each_file(paths):
    return pytest.mark.parametrize(
        "path", list(paths), ids=lambda path: f"{path.parent.name}/{path.name}"
    )


@cache
def records(folder):
    with np.load(folder / "expected.npz") as entries:
        return dict(entries)


def opened(path):
    """Return a stored model, the rows that it was scored on, and its record."""
    is_pickle = path.suffix == ".pkl"
    model = pickle.loads(path.read_bytes()) if is_pickle else nbsgd.load(path)
    entries, prefix = records(path.parent), f"{path.stem}."
    own = {key.removeprefix(prefix): value for key, value in entries.items()}
    expected = {key: value for key, value in own.items() if "." not in key}
    expected["X"] = entries.get(f"{prefix}X", entries.get("X"))
    return model, in_form(path.stem, expected["X"]), expected


def is_float32(path):
    """In float32, rounding differs by processor."""
    return path.stem.startswith(("Auto", "Semi")) or path.stem.endswith("float32")


def assert_same(path, actual, expected, name=""):
    if np.asarray(expected).dtype.kind != "f":
        assert_array_equal(actual, expected, name)
    else:
        tolerance = 1e-4 if is_float32(path) else 1e-9
        assert_allclose(actual, expected, tolerance, tolerance, err_msg=name)


def assert_predicts_as_recorded(path, model, X, expected):
    assert_same(path, scores(model, X), expected["scores"])
    rows = slice(None)
    if "predict_proba" in expected and path.parent.name in EARLY:
        # 0.2.0 moved a row's probabilities to a tie where they contradicted its label.
        ordered = np.sort(expected["predict_proba"])
        rows = ordered[:, -1] - ordered[:, -2] > 0.01
        assert rows.mean() > 0.5
    for method in expected.keys() & METHODS:
        actual = dense(getattr(model, method)(X))
        if "proba" in method:  # 0.2.0 also raised the winner's share by a millionth
            tolerance = 1e-4 if is_float32(path) else 2e-6
            assert_allclose(actual[rows], expected[method][rows], tolerance, tolerance)
        else:
            assert_same(path, actual[rows], expected[method][rows], method)


@each_file(FILES)
def test_a_stored_model_opens_whole(path):
    model, X, expected = opened(path)
    assert_predicts_as_recorded(path, model, X, expected)
    # 0.2.0 let a class attribute C show on the estimators that take no such argument.
    left_out = {"C"} - getattr(model, "get_params", dict)().keys()
    values = plain_values(model, set(expected["attributes"].tolist()) - left_out)
    for name, value in json.loads(str(expected["values"])).items():
        if name not in left_out:
            assert_same(path, values[name], value, name)


@each_file(FILES)
def test_an_opened_model_can_be_stored_again(path, tmp_path):
    model, X, expected = opened(path)
    assert_predicts_as_recorded(path, pickle.loads(pickle.dumps(model)), X, expected)
    if path.suffix == ".npz":
        model.save(tmp_path / path.name)
        assert_predicts_as_recorded(path, nbsgd.load(tmp_path / path.name), X, expected)


@each_file(path for path in FILES if f"{path.stem}.resumed" in records(path.parent))
def test_a_stored_stream_resumes(path):
    """The scores after further rows depend on the whole state of the optimiser."""
    model, X, expected = opened(path)
    later_X = in_form(path.stem, expected["later_X"])
    actual = resumed_scores(model, X, later_X, expected["later_y"])
    tolerance = 1e-3 if is_float32(path) else 1e-6
    for i, recorded in enumerate(expected["resumed"]):
        if (path.stem, i) in RACED and path.parent.name in EARLY:
            assert np.corrcoef(actual[i].ravel(), recorded.ravel())[0, 1] > 0.85
        else:
            assert_allclose(actual[i], recorded, atol=tolerance)


def test_every_estimator_is_frozen():
    public = [
        getattr(each, name) for each in (nbsgd, nbsgd.svm) for name in each.__all__
    ]
    kinds = {
        kind
        for kind in public
        if isinstance(kind, type) and issubclass(kind, BaseEstimator)
        if hasattr(kind, "save")
    }
    for suffix in (".npz", ".pkl"):
        frozen = {type(opened(path)[0]) for path in FILES if path.suffix == suffix}
        # SVC and SVR of nbsgd.svm share the state of the classes that they stand for.
        assert all(issubclass(kind, tuple(frozen)) for kind in kinds)


@pytest.mark.parametrize("folder", sorted(FOLDER.iterdir()), ids=lambda path: path.name)
def test_frozen_files_are_untouched(folder):
    pinned = FOLDER.with_name("releases") / f"{folder.name}.json"
    assert checksums(folder) == json.loads(pinned.read_text())["files"]
