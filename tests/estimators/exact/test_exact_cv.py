"""The cross-validating estimators beside GridSearchCV."""

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import accuracy_score, make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, SVR

from nbsgd import ScreenedSVC, ScreenedSVCCV, ScreenedSVRCV, load

from exact_oracle import classification, gram, regression

CS = [0.1, 30, 2]


def assert_same_search(ours, theirs, atol=1e-9):
    expected = theirs.cv_results_
    assert ours.cv_results_.keys() == expected.keys() | {"mean_n_support"}
    assert ours.cv_results_["params"] == expected["params"]
    for key in expected:
        if key.endswith("test_score"):
            assert_allclose(ours.cv_results_[key], expected[key], atol=atol)
    assert ours.best_index_ == theirs.best_index_
    assert theirs.best_params_["C"] == ours.C_ == ours.best_estimator_.C
    assert theirs.best_params_ == ours.best_params_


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


@pytest.mark.parametrize("labels", [["a", "b", "c"], [-1.0, 2.0, 7.0], [True, False]])
@pytest.mark.parametrize("dtype", [None, object])
def test_default_score_is_weighted_accuracy(labels, dtype):
    X, codes = classification(n_classes=len(labels), noise=2)
    y, weight = np.array(labels, dtype)[codes], np.linspace(0, 3, len(codes))

    def plain(model, X, y, sample_weight):
        return accuracy_score(
            y.tolist(), model.predict(X).tolist(), sample_weight=sample_weight
        )

    ours, expected = (
        ScreenedSVCCV(Cs=CS, scoring=each).fit(X, y, weight).cv_results_
        for each in (None, plain)
    )
    assert_allclose(ours["mean_test_score"], expected["mean_test_score"])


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


@pytest.mark.parametrize("backend", ["threading", "loky", "multiprocessing"])
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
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


def test_unusable_groups_are_refused():
    X, y = classification(60)
    with pytest.raises(ValueError, match="one group"):
        ScreenedSVCCV(Cs=[1]).fit(X, y, groups=np.ones(60))
    with pytest.raises(ValueError, match="groups has shape"):
        ScreenedSVCCV(Cs=[1]).fit(X, y, groups=np.arange(59))


def weighted_hits(y, predicted, sample_weight=None, bonus=0):
    return np.average((y == predicted) + bonus, weights=sample_weight)


@pytest.mark.parametrize("weighs", [False, "score_weight"])
def test_metadata_is_routed_as_in_grid_search(weighs):
    X, y = classification(90, noise=2)
    rng = np.random.default_rng(0)
    params = {"groups": np.arange(90) % 7, "sample_weight": rng.random(90)}
    params |= {"bonus": rng.random(90)} | ({weighs: rng.random(90)} if weighs else {})
    with config_context(enable_metadata_routing=True):
        scorer = make_scorer(weighted_hits)
        scorer.set_score_request(sample_weight=weighs, bonus=True)
        shared = {"cv": GroupKFold(3), "scoring": scorer}
        ours = ScreenedSVCCV(Cs=CS, gammas=0.2, tol=1e-7, **shared)
        pipeline = make_pipeline(ours.set_fit_request(sample_weight=True))
        pipeline.fit(X, y, **params)
        model = SVC(tol=1e-7).set_fit_request(sample_weight=True)
        theirs = GridSearchCV(model, {"C": CS, "gamma": [0.2]}, **shared)
        assert_same_search(ours, theirs.fit(X, y, **params))
    with pytest.raises(TypeError, match="bonus"):
        ours.fit(X, y, **params)


@pytest.mark.filterwarnings("ignore:The least populated")
def test_a_fold_may_lack_a_weighted_class():
    X, y = classification(90, n_classes=3)
    y[0] = 3
    listed, all_listed = (
        ScreenedSVCCV(Cs=CS, class_weight=weights).fit(X, y).cv_results_
        for weights in ({3: 5, 0: 2}, {3: 5, 0: 2, 1: 1, 2: 1})
    )
    assert_array_equal(listed["mean_test_score"], all_listed["mean_test_score"])
    assert np.isfinite(listed["split0_test_score"]).all()


def fails_at_30(model, X, y):
    return float(model.score(X, y)) / (model.C != 30)


@pytest.mark.filterwarnings("ignore:Scoring failed", "ignore:One or more")
def test_a_scorer_that_fails_at_one_C_ranks_it_last():
    X, y = classification(90)
    with pytest.warns(UserWarning, match="5 of 15 .*C=30.*ZeroDivisionError"):
        ours = ScreenedSVCCV(Cs=CS, gammas="scale", scoring=fails_at_30, tol=1e-7).fit(
            X, y
        )
    grid = {"C": CS, "gamma": ["scale"]}
    theirs = GridSearchCV(SVC(tol=1e-7), grid, scoring=fails_at_30)
    assert_same_search(ours, theirs.fit(X, y))


def test_a_gamma_or_a_fold_that_cannot_be_fitted_does_not_end_the_search():
    X, y = classification(60)
    with pytest.warns(UserWarning, match="overflows"):
        search = ScreenedSVCCV(Cs=[1], gammas=[1e90, 1], kernel="poly").fit(X, y)
    assert search.gamma_ == 1
    folds = [(np.flatnonzero(y), np.arange(9)), (np.arange(30), np.arange(30, 60))]
    with pytest.warns(UserWarning, match="Fold 0 .* class"):
        results = ScreenedSVCCV(Cs=CS, cv=folds).fit(X, y).cv_results_
    assert_array_equal(results["mean_test_score"], results["split1_test_score"])


class BySign:
    """One fold, by the sign of column "b". It keeps the arguments of each call."""

    def __init__(self):
        self.calls = []

    def split(self, X, y, groups):
        self.calls.append((X, y))
        yield np.flatnonzero(X["b"] > 0), np.flatnonzero(X["b"] <= 0)

    def get_n_splits(self, *data):
        return 1


@pytest.mark.filterwarnings("error")
def test_a_splitter_and_a_scorer_are_called_once_with_the_user_s_frame():
    X, y = classification(80)
    frame, labels = pd.DataFrame(X, columns=list("abcde")), pd.Series(y)
    cv, scored, train = BySign(), [], X[:, 1] > 0

    def scoring(model, X, y):
        scored.append((X, y))
        return np.mean(X["b"] * (model.predict(X) == y))

    search = ScreenedSVCCV(Cs=[1], gammas="scale", cv=cv, scoring=scoring)
    search.fit(frame, labels)
    [(split_X, split_y)], [(scored_X, scored_y)] = cv.calls, scored
    assert split_X is frame
    assert split_y is labels
    assert scored_X.equals(frame[~train])
    assert scored_y.equals(labels[~train])
    hits = SVC().fit(X[train], y[train]).predict(X[~train]) == y[~train]
    assert search.best_score_ == pytest.approx(np.mean(X[~train, 1] * hits))


def test_a_splitter_or_a_scorer_that_fails_is_not_called_again():
    X, y = classification(80)
    cv, scored = BySign(), []

    def scoring(model, X, y, sample_weight):
        scored.append(sample_weight)
        raise TypeError("unexpected keyword argument 'sample_weight'")

    search = ScreenedSVCCV(Cs=[1], gammas="scale", cv=cv, scoring=scoring)
    with pytest.raises(KeyError, match="b"):
        search.fit(pd.DataFrame(X, columns=list("vwxyz")), y)
    assert len(cv.calls) == 1
    weight = np.arange(1.0, 81)
    with pytest.raises(ValueError, match="scoring raised TypeError"):
        search.fit(pd.DataFrame(X, columns=list("abcde")), y, weight)
    assert_array_equal(scored, [weight[X[:, 1] <= 0]])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("start", "best"), [(1e3, 1), (1e-4, -1)])
def test_the_line_search_climbs_to_a_peak_beyond_the_grid(start, best):
    def closeness(model, X, y):
        gamma = np.log10(model.gamma * len(X.T))
        return -((np.log10(model.C / start)) ** 2) - (gamma - 1.5 * best) ** 2

    X, y = regression(20)
    search = ScreenedSVRCV(Cs=[0.1, 1], gammas="search", scoring=closeness, cv=2)
    search.fit((X - X.mean(0)) / X.std(0), y / 1e3)
    assert pytest.approx(start) == search.C_
    assert search.gamma_ == pytest.approx(10 ** (1.5 * best) / X.shape[1])


def test_the_line_search_finds_the_small_gamma_of_a_linear_target(tmp_path):
    X = regression(80, 20)[0]
    y = X.sum(axis=1) / 4
    usual, walked = (
        ScreenedSVRCV(Cs=3, cv=2, gammas=gammas).fit(X, y)
        for gammas in ("scale", "search")
    )
    assert walked.best_score_ > usual.best_score_ + 0.1
    walked.save(tmp_path / "model.npz")
    assert load(tmp_path / "model.npz").best_params_["gamma"] < usual.gamma_ / 3
