"""What an estimator chooses for itself suits the data, and what it is given stays."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_circles
from sklearn.svm import SVC, SVR

from nbsgd import (
    AutoSVR,
    LocalClassifier,
    LocalRegressor,
    NBSGDRegressor,
    ScreenedSVCCV,
    ScreenedSVRCV,
    load,
    svm_path,
)


def wave(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (n_rows, 2))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] + rng.normal(0, 0.05, n_rows)


def rings(seed=0):
    X, y = make_circles(200, noise=0.08, factor=0.5, random_state=seed)
    return X + np.array([0, 1990]), y


@pytest.mark.parametrize("unit", [1e-5, 1e5])
@pytest.mark.parametrize(
    "model",
    [
        ScreenedSVRCV(cv=3),
        ScreenedSVRCV(Cs=4, gammas=0.5),
        LocalRegressor(),
        LocalRegressor(cell_size=60, random_state=0),
    ],
    ids=repr,
)
def test_targets_may_have_any_unit(model, unit):
    (X, y), (X_test, y_test) = wave(150), wave(200, 1)
    assert model.fit(X, unit * (y + 20)).score(X_test, unit * (y_test + 20)) > 0.9


def test_listed_values_of_C_are_in_the_targets_unit():
    X, y = wave(100)
    search = ScreenedSVRCV(Cs=[3, 30], tol=1e-7).fit(X, 100 * y)
    assert_array_equal(search.cv_results_["param_C"], [3, 30])
    expected = SVR(C=30, gamma=1 / X.var(axis=0).sum(), tol=1e-7).fit(X, 100 * y)
    assert_allclose(search.predict(X), expected.predict(X), atol=1e-2)


@pytest.mark.parametrize(("normalize_y", "epsilon"), [(None, 40), (True, 0.3)])
def test_a_given_epsilon_keeps_its_unit(normalize_y, epsilon, tmp_path):
    X, y = wave(100)
    y *= 100
    options = {"gammas": 0.5, "tol": 1e-7, "normalize_y": normalize_y}
    ScreenedSVRCV(Cs=4, epsilon=epsilon, **options).fit(X, y).save(tmp_path / "m.npz")
    search = load(tmp_path / "m.npz")
    tube = epsilon * y.std() if normalize_y else epsilon
    expected = SVR(C=search.C_ * y.std(), gamma=0.5, epsilon=tube, tol=1e-7).fit(X, y)
    assert_allclose(search.predict(X), expected.predict(X), atol=1e-2)
    assert_allclose(
        search.best_estimator_.fit(X, y).predict(X), expected.predict(X), atol=1e-2
    )


@pytest.mark.parametrize(
    "model",
    [ScreenedSVCCV(cv=3), ScreenedSVCCV(Cs=[1, 10]), LocalClassifier()],
    ids=repr,
)
def test_a_column_may_lie_far_from_zero(model):
    assert model.fit(*rings()).score(*rings(1)) > 0.95


def test_a_path_ignores_the_columns_means():
    X, y = rings()
    expected = SVC(C=2, tol=1e-7).fit(centred := X - X.mean(axis=0), y)
    scores = svm_path(X, y, [1, 2], tol=1e-7).decision_function(X)[1]
    assert_allclose(scores, expected.decision_function(centred), atol=1e-4)


@pytest.mark.parametrize("n_rows", [300, 2500])
def test_a_path_screens_by_the_ball_at_any_size(n_rows):
    X, y = wave(n_rows)
    Cs = np.geomspace(0.1, 0.2, 12)
    usual, ball = (svm_path(X, y > 0, Cs, screening=rule) for rule in ("auto", "ball"))
    assert usual.screened_at_zero.any()
    assert_array_equal(usual.screened_at_zero, ball.screened_at_zero)


@pytest.mark.parametrize("seed", range(3))
def test_the_search_crosses_a_plateau_to_a_narrow_kernel(seed):
    X = np.random.default_rng(seed).random((400, 1))
    y = np.sin(80 * X[:, 0])
    assert ScreenedSVRCV(Cs=5).fit(X[:200], y[:200]).score(X[200:], y[200:]) > 0.9


@pytest.mark.parametrize(
    ("options", "size"), [({"gammas": [2e-4, 4e-4]}, 1), ({"kernel": "linear"}, 1e-4)]
)
def test_a_counted_grid_reaches_a_large_C(options, size):
    X, _ = wave(300)
    y = X[:, 0] + 0.3 * X[:, 1] > 1
    search = ScreenedSVCCV(**options).fit(size * X, y)
    assert search.C_ > 100
    assert search.best_score_ > 0.97


@pytest.mark.parametrize("kind", [ScreenedSVCCV, ScreenedSVRCV])
@pytest.mark.parametrize("n_groups", [3, 40])
def test_a_number_of_folds_keeps_each_group_together(kind, n_groups):
    rng = np.random.default_rng(0)
    codes = np.arange(120) % n_groups
    X, y = np.c_[codes, rng.random(120)], rng.integers(0, 2, 120)
    held = []

    def note_groups(model, X, y, sample_weight):
        held.extend(np.unique(X[:, 0]))
        return len(np.intersect1d(X[:, 0], model.support_vectors_[:, 0]))

    search = kind(Cs=[1], scoring=note_groups)
    search.fit(X, y, np.arange(120) > 0, groups=[f"site {code}" for code in codes])
    assert search.best_score_ == 0
    assert sorted(held) == list(range(n_groups))


def with_outliers(y, kind):
    rng = np.random.default_rng(2)
    outliers = {"code": -9999, "huge": 1e9, "scattered": rng.normal(0, 1e5, len(y))}[
        kind
    ]
    return np.where(rng.random(len(y)) < 0.18, outliers, y)


each_kind = pytest.mark.parametrize("kind", ["code", "huge", "scattered"])


@each_kind
@pytest.mark.parametrize(
    "model",
    [
        NBSGDRegressor("epsilon_insensitive", budget=40, random_state=0),
        NBSGDRegressor("absolute_error", budget=40, random_state=0),
        LocalRegressor(cell_size=150, random_state=0),
        ScreenedSVRCV(Cs=5, cv=3),
    ],
    ids=repr,
)
def test_many_targets_may_be_outliers(model, kind):
    X, y = wave(300)
    assert model.fit(X, with_outliers(y, kind)).score(*wave(300, 1)) > 0.9


def test_many_targets_of_a_table_may_be_outliers():
    X, y = wave(300)
    model = AutoSVR(random_state=0).fit(X, with_outliers(y, "code"))
    assert model.score(*wave(300, 1)) > 0.75


@each_kind
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_many_targets_of_a_stream_may_be_outliers(kind, form):
    X, y = wave(3000)
    y = with_outliers(y, kind)
    model = NBSGDRegressor("epsilon_insensitive", budget=40, random_state=0)
    for rows in np.split(np.arange(3000), 10):
        model.partial_fit(form(X[rows]), y[rows])
    assert model.score(*wave(300, 1)) > 0.85


def test_many_targets_of_partitions_may_be_outliers():
    array = pytest.importorskip("dask.array")
    from nbsgd import dask

    X, y = wave(600)
    weight = np.arange(600) >= 150  # the first partition has no row that counts
    model = NBSGDRegressor("epsilon_insensitive", budget=40, random_state=0)
    parts = array.from_array(X, (150, 2))
    dask.fit(model, parts, with_outliers(y, "huge"), sample_weight=weight)
    assert model.score(*wave(300, 1)) > 0.9


@pytest.mark.parametrize("has_outliers", [False, True])
def test_a_second_mode_that_depends_on_the_features_is_kept(has_outliers):
    (X, y), (X_test, y_test) = wave(500), wave(300, 1)
    y, y_test = y + 1e3 * (X[:, 0] > 1), y_test + 1e3 * (X_test[:, 0] > 1)
    model = NBSGDRegressor("absolute_error", C=10, gamma=2, random_state=0)
    model.fit(X, with_outliers(y, "huge") if has_outliers else y)
    assert model.score(X_test, y_test) > 0.75


def test_a_second_mode_may_depend_on_one_of_many_columns():
    X = np.random.default_rng(0).random((800, 40))
    y = 1e3 * (X[:, 0] > 0.75) + X[:, 1]
    model = NBSGDRegressor("absolute_error", C=10, random_state=0)
    assert model.fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.3
