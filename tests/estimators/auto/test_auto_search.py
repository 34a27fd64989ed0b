"""What the search finds, how honestly it reports, and which solver it ends with."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits, make_blobs, make_friedman1
from sklearn.metrics import balanced_accuracy_score, log_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

import nbsgd
from nbsgd import AutoSVC, AutoSVR
from nbsgd._common.run import Run
from nbsgd._core.kernel.voting import count_votes
from nbsgd._data.dataset import Dataset
from nbsgd._selection.tuning.final import choose_sizes
from nbsgd._selection.tuning.settings import TuningPlan


def rare_class(n_rows, seed, threshold=2.2):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    return X, X[:, 0] + rng.normal(0, 0.6, n_rows) > threshold


def test_noise_columns_are_ignored_and_rank_last():
    X, y = make_friedman1(800, n_features=15, noise=0.5, random_state=0)
    model = AutoSVR(random_state=0, n_threads=1).fit(X[:300], y[:300])
    assert model.score(X[300:], y[300:]) > 0.95  # a tuned SVR has 0.75
    assert model.best_score_ == pytest.approx(model.score(X[300:], y[300:]), abs=0.03)
    importances = model.feature_importances_
    assert importances.sum() == pytest.approx(1)
    # The function's total Sobol indices, as shares.
    assert_allclose(importances[:5], [0.25, 0.25, 0.09, 0.33, 0.08], atol=0.07)
    assert importances[5:].sum() < 0.01
    results = model.cv_results_
    assert len({len(column) for column in results.values()}) == 1
    assert results["params"][results["rank_test_score"].argmin()] == model.best_params_
    assert model.best_params_["C"] == model.best_estimator_.C
    assert model.best_estimator_.score(model.transform(X[300:]), y[300:]) > 0.93
    weights = results["weight"]
    assert weights.sum() == pytest.approx(1)
    assert weights.argmax() == results["rank_test_score"].argmin()


def test_a_full_matrix_finds_an_oblique_direction():
    """No scale for each column helps here, and a tuned SVR has 0.3."""
    X = np.random.default_rng(0).normal(size=(1600, 8))
    y = np.sin(X.sum(axis=1))
    model = AutoSVR(random_state=0, n_threads=1).fit(X[:800], y[:800])
    assert model.best_params_["metric"] == "mixed"
    assert model.score(X[800:], y[800:]) > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("is_flagged", [False, True])
def test_outliers_are_ignored_unless_a_column_explains_them(is_flagged):
    X = np.random.default_rng(0).normal(size=(800, 3))
    y, is_outlier = np.sin(X[:, 0]) + X[:, 1], np.arange(800) % 50 == 0
    X[:, 2] = is_outlier if is_flagged else X[:, 2]
    model = AutoSVR(random_state=0).fit(X[:400], (y + 100 * is_outlier)[:400])
    assert model.score(X[400:], (y + 100 * is_outlier * is_flagged)[400:]) > 0.95


@pytest.mark.slow
def test_the_score_on_noise_is_chance():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(200, 30))).add_prefix("x")
    frame["town"] = rng.integers(60, size=200).astype(str)
    model = AutoSVC(random_state=0, n_threads=1).fit(frame, np.arange(200) % 2)
    assert model.best_score_ < 0.5 + 2.5 * np.sqrt(0.25 / 200)


@pytest.mark.slow
def test_like_columns_do_as_well_as_plain_tuning():
    X, y = load_digits(return_X_y=True)
    grid = GridSearchCV(SVC(), {"C": [1, 10], "gamma": [3e-4, 1e-3]}, cv=3)
    expected = grid.fit(X[::2], y[::2]).score(X[1::2], y[1::2])
    model = AutoSVC(random_state=0, n_threads=1).fit(X[::2], y[::2])
    assert model.score(X[1::2], y[1::2]) > expected - 0.01


@pytest.mark.slow
def test_one_percent_of_positives_are_ranked_and_calibrated():
    model = AutoSVC(random_state=0, n_threads=1).fit(*rare_class(3000, 0, 2.7))
    X, y = rare_class(20_000, 1, 2.7)
    probabilities = model.predict_proba(X)[:, 1]
    assert roc_auc_score(y, probabilities) > 0.95
    assert probabilities.mean() == pytest.approx(y.mean(), rel=0.5)


@pytest.mark.usefixtures("quick_plan")
class TestWithAQuickPlan:
    @pytest.mark.parametrize(
        "params", [{"scoring": "balanced_accuracy"}, {"class_weight": "balanced"}]
    )
    def test_scoring_and_class_weights_save_a_rare_class(self, params):
        model = AutoSVC(random_state=0, **params).fit(*rare_class(1000, 0))
        X, y = rare_class(3000, 1)
        assert balanced_accuracy_score(y, model.predict(X)) > 0.78

    @pytest.mark.parametrize("scoring", ["roc_auc_ovr", "neg_log_loss", "f1_macro"])
    def test_under_a_budget_the_best_score_of_a_scoring_wins(self, scoring):
        X, y = make_blobs(90, cluster_std=2, random_state=0)
        model = AutoSVC(scoring=scoring, budget=90, random_state=0)
        results = model.fit(X, np.array([*"abc"])[y]).cv_results_
        scores = results["mean_test_score"]
        assert scores[results["weight"] > 0].tolist() == [scores.max()]

    def test_a_callable_scoring_sees_the_predictions(self):
        def worst(model, X, y):
            return -np.abs(model.predict(X) - y).max()

        X, y = make_friedman1(60, random_state=0)
        own, named = (
            AutoSVR(scoring=scoring, random_state=0).fit(X, y).best_score_
            for scoring in (worst, "neg_max_error")
        )
        assert own == named
        with pytest.warns(UserWarning, match="scoring takes no sample_weight"):
            AutoSVR(scoring=worst).fit(X, y, 1 + np.arange(60))

    def test_weights_steer_the_fit_and_zero_is_absence(self):
        X = np.random.default_rng(0).normal(size=(200, 2))
        is_first = np.arange(200) < 100
        y = np.where(is_first, X[:, 0], X[:, 1]) > 0
        model = AutoSVC(random_state=0).fit(X, y, np.where(is_first, 1e3, 1))
        assert model.best_score_ > 0.85
        assert model.feature_importances_[0] > 0.8
        alone = AutoSVC(random_state=0).fit(X[:100], y[:100])
        model.fit(X, y, is_first)
        assert_array_equal(model.predict_proba(X), alone.predict_proba(X))

    @pytest.mark.parametrize("scoring", [None, "neg_log_loss"])
    def test_twenty_rows_and_a_class_of_one(self, scoring):
        X, y = make_blobs(20, centers=2, cluster_std=0.3, random_state=0)
        X[0], y[0] = 9, 2
        model = AutoSVC(scoring=scoring, random_state=0).fit(X, y)
        assert_array_equal(model.predict(X[1:]), y[1:])
        assert model.predict_proba(X).shape == (20, 3)

    @pytest.mark.parametrize("n_classes", [0, 2, 4])
    @pytest.mark.parametrize("solver", ["Screened", "Local", "NBSGD", "Semi"])
    def test_each_solver_answers_and_is_saved(
        self, solver, n_classes, quick_plan, tmp_path
    ):
        if solver == "Screened":
            quick_plan(n_vectors=0)
        elif solver == "Semi":
            quick_plan(hinge_C=1e-3)
        elif solver == "Local":
            quick_plan(
                n_vectors=0,
                max_exact_rows=100,
                cell_sizes=(60,),
                whole_fold_rows=100,
                region_rows=60,
            )
        X = np.random.default_rng(0).uniform(-1, 1, (600, 2))
        y = (X > 0) @ [1, 2] % n_classes if n_classes else X[:, 0] ** 2 + X[:, 1]
        frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "c": ["u", "v", None] * 200})
        kind, budget = (
            AutoSVC if n_classes else AutoSVR,
            12 if solver == "NBSGD" else None,
        )
        model = kind(budget=budget, random_state=0, n_threads=1).fit(
            frame[:300], y[:300]
        )
        assert type(model.best_estimator_).__name__.startswith(solver)
        assert not budget or len(model.best_estimator_.support_vectors_) <= budget
        assert model.score(frame[300:], y[300:]) > 0.85
        model.save(tmp_path / "model.npz")
        loaded = nbsgd.load(tmp_path / "model.npz")
        assert_array_equal(loaded.predict(frame), model.predict(frame))
        assert_array_equal(loaded.feature_importances_, model.feature_importances_)
        assert loaded.best_params_ == model.best_params_
        if n_classes:
            probabilities = loaded.predict_proba(frame)
            assert_array_equal(probabilities, model.predict_proba(frame))
            assert_array_equal(probabilities.argmax(axis=1), model.predict(frame))
            assert log_loss(y[300:], probabilities[300:]) < 0.4

    def test_a_slow_winner_gives_up_a_C_that_it_does_not_need(self, quick_plan):
        quick_plan(max_moves=1, n_vectors=0)
        X, y = make_blobs(60, centers=2, cluster_std=0.1, random_state=0)
        quick = AutoSVC(random_state=0).fit(X, y)
        quick_plan(max_moves=1, n_vectors=0, slow_work=0)
        slow = AutoSVC(random_state=0).fit(X, y)
        assert slow.best_params_["C"] < quick.best_params_["C"]
        assert slow.best_score_ == quick.best_score_ == 1

    def test_a_budgeted_model_is_not_judged_by_its_regions(self, quick_plan):
        """Eight vectors suffice for each region of a chessboard, but not for all."""
        sizes = {"whole_fold_rows": 100, "region_rows": 150, "weighed_region_rows": 150}
        quick_plan(n_vectors=0, noisy=0, smooth_budget=8, **sizes)
        X = np.random.default_rng(0).uniform(0, 6, (2400, 2))
        results = (
            AutoSVC(random_state=0).fit(X, X.astype(int).sum(axis=1) % 2).cv_results_
        )
        scores = results["mean_test_score"]
        is_budgeted = results["param_model"] == "budgeted"
        assert scores[is_budgeted].max() < 0.75 < scores[~is_budgeted].max()

    def test_importances_of_very_many_columns(self, quick_plan):
        quick_plan(max_shuffled_columns=2)
        X = np.random.default_rng(0).normal(size=(200, 3))
        model = AutoSVR(random_state=0).fit(X, X @ [0, 1, 2])
        assert model.feature_importances_.argsort().tolist() == [0, 1, 2]


def test_pair_scores_put_unseen_classes_last():
    X, y = make_blobs(60, centers=3, random_state=0)
    data = Dataset.of(X, y, None).with_classes(None)
    fitted = nbsgd.ScreenedSVC()._learner().fit(data, Run())

    def votes(classes):
        scores = fitted.pair_scores_among(classes, X, 1)
        return count_votes(scores, len(classes), graded=True)

    expected = SVC(break_ties=True).fit(X, y)
    assert_allclose(votes(np.arange(3)), expected.decision_function(X), atol=0.01)
    assert_array_equal(votes(np.arange(-1, 3)).argmin(axis=1), 0)
    assert_array_equal(votes(np.arange(-1, 3)).argmax(axis=1) - 1, expected.predict(X))


def test_less_time_means_smaller_cells_and_then_fewer_rows():
    """A fit costs the square of its rows, and two threads share the cells."""
    plan = TuningPlan(max_exact_rows=1000, cell_sizes=(200, 50))
    assert choose_sizes(plan, 1001, np.inf, 2, is_slow=False) == (1001, 200)
    routes = []
    for work in np.geomspace(1e7, 1e2, 40):
        n_rows, size = choose_sizes(plan, 1000, work, 2, is_slow=False)
        assert (n_rows * size / 2 if size else n_rows**2) <= work
        routes.append((n_rows == 1000, size))
    expected = [(True, None), (True, 200), (True, 50), (False, 50), (False, None)]
    assert list(dict.fromkeys(routes)) == expected
