"""Estimators inside others: as cells, and as the winner of a search."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nbsgd

RNG = np.random.default_rng(0)
X, NEW = RNG.uniform(-1, 1, (2, 240, 2))
Y = np.sin(3 * X[:, 0]) + X[:, 1]


def with_copies(model, folder):
    model.save(folder / "model.npz")
    return model, nbsgd.load(folder / "model.npz"), pickle.loads(pickle.dumps(model))


@pytest.mark.parametrize(
    "estimator",
    [None, nbsgd.ScreenedSVRCV(Cs=[1], cv=2), nbsgd.NBSGDRegressor(budget=9)],
    ids=repr,
)
def test_a_write_into_a_cell_applies_to_the_local_model(estimator, tmp_path):
    model = nbsgd.LocalRegressor(estimator, cell_size=100, random_state=0).fit(X, Y)
    cells = model.apply(NEW)
    expected = model.predict(NEW) + 3 * (cells == 0) + 5 * (cells == 1)
    first, second = model.estimators_[:2]
    for cell, shift in (first, 1), (second, 5), (first, 2):
        cell.intercept_ = cell.intercept_ + shift
    for each in with_copies(model, tmp_path):
        assert_allclose(each.predict(NEW), expected)


@pytest.mark.parametrize(
    "model",
    [nbsgd.ScreenedSVRCV(Cs=[1], cv=2), nbsgd.AutoSVR(random_state=0)],
    ids=repr,
)
def test_a_write_into_the_best_estimator_applies_to_the_search(model, tmp_path):
    before = model.fit(X[:60], Y[:60]).predict(NEW)
    model.best_estimator_.intercept_ = model.best_estimator_.intercept_ + 1
    weight = model.cv_results_.get("weight", np.ones(1)).max()
    for each in with_copies(model, tmp_path):
        assert_allclose(each.predict(NEW), before + weight)


class Shifted(nbsgd.ScreenedSVR):
    def fit(self, X, y, sample_weight=None):
        return super().fit(X, y + 10, sample_weight)

    def predict(self, X):
        return super().predict(X) + 100


def test_a_subclass_in_a_cell_uses_its_own_methods(tmp_path):
    plain, shifted = (
        nbsgd.LocalRegressor(kind(tol=1e-8), cell_size=100, random_state=0).fit(X, Y)
        for kind in (nbsgd.ScreenedSVR, Shifted)
    )
    assert {type(cell) for cell in shifted.estimators_} == {Shifted}
    for each in shifted, pickle.loads(pickle.dumps(shifted)):
        assert_allclose(each.predict(NEW), plain.predict(NEW) + 110, atol=1e-5)
    with pytest.raises(TypeError, match="pickle"):
        shifted.save(tmp_path / "model.npz")


@pytest.mark.parametrize(
    "estimator",
    [nbsgd.AutoSVC(), nbsgd.LocalClassifier(nbsgd.ScreenedSVC(C=100), cell_size=70)],
    ids=repr,
)
def test_a_cell_may_hold_a_composite_estimator(estimator, tmp_path):
    def labels(X):
        return np.where(X[:, 0] * X[:, 1] > 0, "same", "opposite")

    model = nbsgd.LocalClassifier(estimator, cell_size=170, random_state=0)
    predicted, cells = model.fit(X, labels(X)).predict(NEW), model.apply(NEW)
    assert np.mean(predicted == labels(NEW)) > 0.9
    assert model.n_cells_ > 1
    for index, cell in enumerate(model.estimators_):
        assert type(cell) is type(estimator)
        assert_array_equal(cell.predict(NEW[cells == index]), predicted[cells == index])
    for each in with_copies(model, tmp_path):
        assert_array_equal(each.predict(NEW), predicted)
