"""The cross-validating estimators beside GridSearchCV."""

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.svm import SVC, SVR

from nbsgd import ScreenedSVC, ScreenedSVCCV, ScreenedSVRCV, load

from exact_oracle import classification, gram, regression

pytestmark = pytest.mark.filterwarnings("ignore:The best C")

CS = [0.1, 30, 2]


def assert_same_search(ours, theirs, atol=1e-9):
    expected = theirs.cv_results_
    assert ours.cv_results_.keys() == expected.keys() | {"mean_n_support"}
    assert ours.cv_results_["params"] == expected["params"]
    for key in expected:
        if key.endswith("test_score"):
            assert_allclose(ours.cv_results_[key], expected[key], atol=atol)
    assert ours.best_index_ == theirs.best_index_
    assert theirs.best_params_["C"] == ours.C_


@pytest.mark.parametrize(
    ("n_classes", "scoring"), [(2, None), (2, "roc_auc"), (5, "f1_macro")]
)
def test_classifier_searches_as_grid_search_does(n_classes, scoring):
    X, y = classification(n_classes=n_classes)
    gammas, shared = ["scale", 0.03], {"tol": 1e-7, "class_weight": "balanced"}
    ours = ScreenedSVCCV(Cs=CS, gammas=gammas, cv=3, scoring=scoring, **shared)
    grid = {"C": CS, "gamma": gammas}
    theirs = GridSearchCV(SVC(**shared), grid, cv=3, scoring=scoring)
    assert_same_search(ours.fit(X, y), theirs.fit(X, y))
    refit = ScreenedSVC(**theirs.best_params_, **shared).fit(X, y)
    assert_array_equal(ours.decision_function(X), refit.decision_function(X))
    assert ours.gamma_ == refit.gamma_


def test_regressor_searches_as_grid_search_does_with_groups():
    X, y = regression()
    groups, cv = np.arange(len(y)) % 7, GroupKFold(3)
    ours = ScreenedSVRCV(Cs=CS, gammas=0.1, cv=cv, tol=1e-7)
    theirs = GridSearchCV(SVR(tol=1e-7), {"C": CS, "gamma": [0.1]}, cv=cv)
    assert_same_search(
        ours.fit(X, y, groups=groups), theirs.fit(X, y, groups=groups), atol=1e-4
    )


def test_precomputed_kernel_is_cut_into_folds():
    X, y = classification()
    ours = ScreenedSVCCV(Cs=CS, kernel="precomputed", tol=1e-7).fit(gram(X), y)
    theirs = GridSearchCV(SVC(tol=1e-7), {"C": CS, "gamma": [0.2]}).fit(X, y)
    key = "mean_test_score"
    assert_allclose(ours.cv_results_[key], theirs.cv_results_[key])


def test_weights_count_as_repeated_rows_in_fits_and_scores():
    X, y = regression(120)
    counts = np.random.default_rng(0).integers(0, 4, len(y))
    rows = np.arange(len(y))
    folds = [(rows[rows % 3 != fold], rows[rows % 3 == fold]) for fold in range(3)]
    repeated = [[part.repeat(counts[part]) for part in fold] for fold in folds]
    model = ScreenedSVRCV(Cs=CS, gammas=0.2, tol=1e-8)
    weighted = model.set_params(cv=folds).fit(X, y, counts).cv_results_
    listed = model.set_params(cv=repeated).fit(X, y).cv_results_
    assert_allclose(weighted["mean_test_score"], listed["mean_test_score"], atol=1e-6)
    assert_array_equal(weighted["mean_n_support"], listed["mean_n_support"])


def test_scorer_without_weights_is_used_with_a_warning():
    X, y = classification()
    model = ScreenedSVCCV(Cs=CS, scoring=lambda model, X, y: -abs(model.C - 3))
    with pytest.warns(UserWarning, match="unweighted"):
        assert model.fit(X, y, np.ones(len(y))).C_ == 2


def assert_jobs_change_no_bit():
    X, y = classification()
    one, two = (ScreenedSVCCV(Cs=CS, n_jobs=n).fit(X, y) for n in (1, 2))
    for key in ("mean_test_score", "mean_n_support"):
        assert_array_equal(one.cv_results_[key], two.cv_results_[key])


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_folds_run_on_a_joblib_backend(backend):
    with joblib.parallel_config(backend):
        assert_jobs_change_no_bit()


def test_folds_run_on_a_dask_cluster():
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, **options
        ) as cluster,
        distributed.Client(cluster),
        joblib.parallel_config("dask"),
    ):
        assert_jobs_change_no_bit()
        assert cluster.scheduler.n_tasks > 0


@pytest.mark.filterwarnings("error")
def test_warns_only_at_the_edge_of_the_grid():
    X, y = classification(noise=1.5)
    with pytest.warns(UserWarning, match="Add larger values"):
        ScreenedSVCCV(Cs=[0.001, 1]).fit(X, y)
    assert ScreenedSVCCV(Cs=[0.001, 1, 1000]).fit(X, y).C_ == 1


def test_unfinished_fits_warn_once():
    with pytest.warns(ConvergenceWarning) as caught:
        ScreenedSVCCV(Cs=[1], max_iter=3).fit(*classification())
    assert len(caught) == 1


def test_saved_search_keeps_its_results(tmp_path):
    X, y = regression()
    model = ScreenedSVRCV(Cs=CS, gammas=["scale", 0.1], cv=2).fit(X, y)
    model.save(tmp_path / "model.npz")
    copy = load(tmp_path / "model.npz")
    np.testing.assert_equal(copy.cv_results_, model.cv_results_)
    assert (copy.C_, copy.best_score_) == (model.C_, model.best_score_)
    assert_array_equal(copy.predict(X), model.predict(X))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gammas": []}, "gammas"),
        ({"gammas": [1, -1]}, "gammas"),
        ({"cv": 1}, "cv"),
        ({"cv": []}, "no folds"),
        ({"cv": [([0], [1, 2])]}, "Fold 0 .* class"),
        ({"cv": [([0, 99], [1])]}, "Fold 0"),
        ({"scoring": ["accuracy", "f1"]}, "one scorer"),
        ({"scoring": lambda model, X, y: np.nan}, "NaN for every C"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_search_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        ScreenedSVCCV(Cs=2, **options).fit(*classification(40))


def test_a_grid_given_as_a_series_can_be_saved(tmp_path):
    X = np.random.default_rng(0).normal(size=(60, 2))
    search = ScreenedSVCCV(Cs=pd.Series([1.0, 2.0])).fit(X, X[:, 0] > 0)
    search.save(tmp_path / "model.npz")
    assert load(tmp_path / "model.npz").Cs.tolist() == [1.0, 2.0]
