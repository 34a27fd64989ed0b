"""Model files and pickles: whole, atomic and checked."""

import copy
import io
import json
import os
import pickle
import zipfile

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal, assert_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import KFold

import nbsgd
from nbsgd._io.archive import checksum, read_archive, write_archive

from subjects import (
    ALL,
    ESTIMATORS,
    EXACT,
    PATH,
    STREAMING,
    assert_learns_or_stays,
    each,
    reference,
)


def fitted_attributes(model):
    names = [name for name in dir(model) if name[0] != "_" == name[-1]]
    values = {name: getattr(model, name, None) for name in names}
    if "estimators_" in values:
        values["estimators_"] = list(map(fitted_attributes, values["estimators_"]))
    if "best_estimator_" in values:
        best = values["best_estimator_"]
        values["best_estimator_"] = fitted_attributes(best), best.get_params()
    return {k: v.toarray() if sparse.issparse(v) else v for k, v in values.items()}


def parameters(model):
    """An estimator among them is compared by its type and its own parameters."""
    params = model.get_params()
    return {k: type(v) if hasattr(v, "fit") else v for k, v in params.items()}


def through_file(model, path):
    model.save(path)
    return nbsgd.load(path)


def through_joblib(model, path):
    joblib.dump(model, path)
    return joblib.load(path, mmap_mode="r")


def through_pickle(model, path):
    return pickle.loads(pickle.dumps(model))


def rewrite(path, edit):
    """Change a file's content and give it a checksum to match."""
    header, arrays = read_archive(path)
    del header["checksum"]
    edit(header, arrays)
    write_archive(path, header | {"checksum": checksum(header, arrays)}, arrays)


@pytest.fixture
def saved(subject, tmp_path):
    reference(subject).save(tmp_path / "model.npz")
    return tmp_path / "model.npz"


@each(ESTIMATORS)
@pytest.mark.parametrize("storage", ["frame", "sparse"])
def test_a_model_comes_back_whole(subject, storage, tmp_path):
    X, y = subject.data()
    X = (
        pd.DataFrame(X, columns=list("abcdé"))
        if storage == "frame"
        else sparse.csr_array(X)
    )
    y = pd.Series(["a", "b", "ç"])[y] if subject.n_classes else y
    model = subject.fit(X, y)
    for carry in (through_file, through_joblib, through_pickle):
        twin = carry(model, tmp_path / carry.__name__)
        assert type(twin) is type(model)
        assert parameters(twin) == parameters(model)
        assert_equal(fitted_attributes(twin), fitted_attributes(model))
        assert_array_equal(subject.scores(twin, X), subject.scores(model, X))
        assert_array_equal(twin.predict(X), model.predict(X))


@each(STREAMING)
@pytest.mark.parametrize("carry", [through_file, through_joblib, through_pickle])
def test_a_stream_goes_on_bit_for_bit(subject, carry, tmp_path):
    X, y = subject.data(900, seed=2)
    model = copy.deepcopy(reference(subject)).partial_fit(X[:333], y[:333])
    twin = carry(model, tmp_path / "model")
    scores = [subject.scores(m.partial_fit(X[333:], y[333:])) for m in (model, twin)]
    assert_array_equal(*scores)


@each(ESTIMATORS)
def test_numpy_alone_reads_the_file(subject, saved):
    with np.load(saved, allow_pickle=False) as members:
        header = json.loads(members["header"].item())
        assert all(members[name].dtype != object for name in members)
    assert (header["format"], header["estimator"]) == ("nbsgd", subject.name)


@each(ESTIMATORS)
def test_errors_say_what_is_wrong_with_a_file(subject, saved):
    whole = saved.read_bytes()

    def assert_refused(message):
        with pytest.raises(ValueError, match=rf"model\.npz .*{message}"):
            nbsgd.load(saved)
        saved.write_bytes(whole)

    for length in (0, 3, 200, len(whole) // 2, len(whole) - 1):
        saved.write_bytes(whole[:length])
        assert_refused("cut short")
    saved.write_bytes(pickle.dumps(reference(subject)))
    assert_refused("not an nbsgd model file")
    np.savez(saved, X=np.eye(2))
    assert_refused("not an nbsgd model file")
    rewrite(saved, lambda header, arrays: header.update(version=99))
    assert_refused("newer format.*Upgrade")

    def widen(header, arrays):
        header["fitted"]["fields"]["schema"]["fields"]["n_features"] += 1

    rewrite(saved, widen)
    assert_refused("inconsistent")
    header, arrays = read_archive(saved)
    header["parameters"]["coef0"] = 0.5
    write_archive(saved, header, arrays)
    assert_refused("altered")


def test_loading_neither_unpickles_nor_believes_a_huge_shape(tmp_path):
    path = tmp_path / "model.npz"
    np.savez(path, header=np.array([{}], object))
    with pytest.raises(ValueError, match="pickled objects"):
        nbsgd.load(path)
    member = io.BytesIO()
    layout = {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
    np.lib.format.write_array_header_1_0(member, layout)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("header.npy", member.getvalue())
    with pytest.raises(ValueError, match="does not fill its shape"):
        nbsgd.load(path)


@each(ESTIMATORS)
def test_a_failed_save_leaves_the_old_file(subject, saved, monkeypatch):
    def full_disk(descriptor):
        raise OSError("No space left on device")

    whole = saved.read_bytes()
    with pytest.raises(NotFittedError):
        subject.make().save(saved)
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        subject.fit(C=0.5).save(saved)
    assert saved.read_bytes() == whole
    assert list(saved.parent.iterdir()) == [saved]


def first_row_error(model, X, y):
    return -float(model.predict(X[:1])[0] != y[0])


class OwnFolds(KFold):
    """A splitter of the user's."""


@each(EXACT)
def test_save_refuses_code_and_pickle_takes_it(subject, tmp_path):
    code = {"kernel": rbf_kernel}
    if subject.is_cv:
        code |= {"scoring": first_row_error, "cv": OwnFolds(2)}
    for name, value in code.items():
        model = subject.fit(**{name: value})
        with pytest.raises(TypeError, match=f"{name}.*pickle"):
            model.save(tmp_path / "model.npz")
        twin = through_pickle(model, None)
        assert_array_equal(subject.scores(twin), subject.scores(model))
    assert not list(tmp_path.iterdir())


@each(ALL)
def test_a_pickle_names_no_private_class(subject):
    """Such a name could never be changed again."""
    modules = set()

    class Watching(pickle.Unpickler):
        def find_class(self, module, name):
            modules.add(module)
            return super().find_class(module, name)

    model = subject.fit(sparse.csr_array(subject.data()[0]))
    Watching(io.BytesIO(pickle.dumps(getattr(model, "path_", model)))).load()
    assert {name for name in modules if not name.startswith("numpy")} == {"nbsgd"}


def test_a_path_pickles():
    path, X = reference(PATH).path_, PATH.unseen()[0]
    twin = through_pickle(path, None)
    assert_array_equal(twin.decision_function(X), path.decision_function(X))


@each(ESTIMATORS)
@settings(max_examples=settings().max_examples // 4)
@given(st.data())
def test_changed_bytes_are_noticed_or_harmless(subject, saved, data):
    content = bytearray(saved.read_bytes())
    position = data.draw(st.floats(0, 1, exclude_max=True))
    content[int(position * len(content))] ^= data.draw(st.integers(1, 255))
    changed = saved.with_name("changed.npz")
    changed.write_bytes(content)
    try:
        model = nbsgd.load(changed)
    except ValueError as error:
        assert str(error).startswith(str(changed))
    else:
        assert_array_equal(subject.scores(model), subject.scores(reference(subject)))


def entries(tree):
    """Yield each (container, key) of nested dicts and lists."""
    for key in tree if isinstance(tree, dict) else range(len(tree)):
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from entries(tree[key])


ODD_VALUES = st.sampled_from(
    [None, True, -1, 0, 1, 3, 10**9, 2**62, 1e300, 0.5, "", "poly", [], {}]
)
ARRAY_CHANGES = st.sampled_from(
    [
        lambda array: array[:-1],
        lambda array: array[..., :0],
        lambda array: array.T,
        lambda array: array[::-1],
        lambda array: np.concatenate([array, array]),
        lambda array: np.zeros(array.shape, np.int8),
        lambda array: np.full(array.shape, 10**9).astype(array.dtype),
        lambda array: np.full(array.shape, -1).astype(array.dtype),
        lambda array: np.full(array.shape, np.nan),
    ]
)


@each(ESTIMATORS)
@settings(max_examples=settings().max_examples // 2)
@given(st.data())
@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
def test_inconsistent_content_is_refused_or_works(subject, saved, data):
    edited_keys = []

    def edit(header, arrays):
        if data.draw(st.booleans()):
            name = data.draw(st.sampled_from(sorted(arrays)))
            arrays[name] = data.draw(ARRAY_CHANGES)(np.atleast_1d(arrays[name]))
        else:
            container, key = data.draw(st.sampled_from(list(entries(header))))
            container[key] = data.draw(ODD_VALUES)
            edited_keys.append(key)

    changed = saved.with_name("changed.npz")
    changed.write_bytes(saved.read_bytes())
    rewrite(changed, edit)
    X, y = subject.data(30)
    try:
        model = nbsgd.load(changed)
    except ValueError as error:
        assert str(error).startswith(str(changed))
        return
    try:
        scores = subject.scores(model, X)
    except (ValueError, TypeError) as error:
        # As after set_params, a parameter is checked when it is used.
        assert any(str(error).startswith(f"{key} must") for key in edited_keys)
        return
    assert np.isfinite(scores).all()
    if subject.is_budgeted:
        assert_learns_or_stays(subject, model, model.partial_fit, X, y)
