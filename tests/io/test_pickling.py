"""Pickles and copies keep what is not nbsgd's own, and files can nest estimators."""

import copy
import inspect
import os
import pickle
import stat

import numpy as np
import pytest

import nbsgd
from nbsgd._io.encoding import decode, encode

from subjects import ESTIMATORS, each, reference

COPIES = [copy.copy, copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))]


class Centred(nbsgd.ScreenedSVC):
    def fit(self, X, y):
        self.mean_, self._calls = X.mean(axis=0), [1]
        return super().fit(X - self.mean_, y)

    def decision_function(self, X):
        return super().decision_function(X - self.mean_)


@pytest.mark.parametrize("duplicate", COPIES)
def test_a_subclass_keeps_its_attributes(duplicate):
    X, y = ESTIMATORS[0].data()
    model = Centred(C=4, tol=1e-4).fit(X, y)
    twin = duplicate(model)
    assert vars(twin).keys() == vars(model).keys()
    assert (type(twin), twin.C, twin.tol, twin._calls) == (Centred, 4, 1e-4, [1])
    np.testing.assert_array_equal(twin.decision_function(X), model.decision_function(X))


@each(ESTIMATORS)
def test_what_a_user_attaches_is_kept_and_nothing_else(subject):
    model = copy.deepcopy(reference(subject))
    subject.scores(model)
    model.note, model.threshold_, model._owner = "first", 0.25, "me"
    assert model.__getstate__()["attached"] == {
        "note": "first",
        "threshold_": 0.25,
        "_owner": "me",
    }
    assert all(duplicate(model).threshold_ == 0.25 for duplicate in COPIES)


@each(ESTIMATORS)
def test_a_state_may_hold_estimators(subject):
    arrays, model = {}, reference(subject)
    plain = encode([model, subject.make()], "fitted", arrays)
    fitted, unfitted = decode(plain, arrays)
    np.testing.assert_array_equal(subject.scores(fitted), subject.scores(model))
    assert repr(unfitted) == repr(subject.make())
    assert not hasattr(unfitted, "n_features_in_")


def test_a_state_holds_no_foreign_estimator():
    with pytest.raises(TypeError, match="never code"):
        encode({"estimator": Centred()}, "parameters", {})


def test_save_leaves_a_read_only_file(tmp_path):
    path = tmp_path / "model.npz"
    path.write_bytes(b"precious")
    path.chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        reference(ESTIMATORS[0]).save(path)
    assert path.read_bytes() == b"precious"


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX groups")
def test_save_keeps_who_may_use_the_file(tmp_path):
    path = tmp_path / "model.npz"
    path.touch()
    is_root = os.geteuid() == 0
    groups = {777} if is_root else set(os.getgroups()) - {path.stat().st_gid}
    os.chown(path, 555 if is_root else -1, min(groups, default=-1))
    path.chmod(0o640)
    os.utime(path, (0, 0))
    old = path.stat()
    reference(ESTIMATORS[0]).save(path)
    new = path.stat()
    assert (new.st_uid, new.st_gid, new.st_mode) == (
        old.st_uid,
        old.st_gid,
        old.st_mode,
    )
    assert new.st_mtime > 0


@pytest.mark.skipif(os.name != "posix", reason="Windows cannot sync a folder")
def test_save_syncs_the_folder_once_the_file_is_in_it(tmp_path, monkeypatch):
    listings = []

    def note_folder(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            listings.append(os.listdir(descriptor))

    monkeypatch.setattr(os, "fsync", note_folder)
    reference(ESTIMATORS[0]).save(tmp_path / "model.npz")
    assert ["model.npz"] in listings


@pytest.mark.parametrize("name", nbsgd.__all__)
def test_the_source_of_a_public_name_is_found(name):
    assert f" {name}(" in inspect.getsource(getattr(nbsgd, name))
