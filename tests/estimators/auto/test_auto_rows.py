"""Copies, counts, groups and the user's folds."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import model_selection
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit

import nbsgd
from nbsgd import AutoSVC, AutoSVR
from nbsgd._selection.metric.leave_one_out import LeaveOneOut

pytestmark = pytest.mark.usefixtures("quick_plan")


@pytest.fixture
def rng():
    return np.random.default_rng(5)


def held_out_rows(X, y, cv=None, **keywords):
    """Return the rows that a callable scorer is shown."""
    shown = []
    model = AutoSVR(scoring=lambda _, X, y: shown.append(X) or 0, cv=cv, random_state=0)
    model.fit(X, y, **keywords)
    return shown[0]


class TestCopies:
    @pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
    @pytest.mark.parametrize("is_discrete", [False, True])
    @pytest.mark.parametrize("kind", [AutoSVC, AutoSVR])
    def test_counts_are_repeats(self, kind, is_discrete, storage, rng):
        X = rng.normal(size=(60, 2)).round(0 if is_discrete else 9)
        y, counts = rng.integers(2, size=60), rng.integers(4, size=60)
        rows = np.arange(60).repeat(counts)
        counted = kind(random_state=0).fit(storage(X), y, counts)
        repeated = kind(random_state=0).fit(storage(X[rows]), y[rows])
        assert counted.best_score_ == repeated.best_score_
        assert_array_equal(counted.predict(X + 0.1), repeated.predict(X + 0.1))

    @pytest.mark.parametrize("cv", [None, 3])
    def test_copied_noise_is_not_predicted(self, cv, rng):
        rows = rng.integers(150, size=900)
        X, y = rng.normal(size=(150, 4))[rows], rng.normal(size=150)[rows]
        assert AutoSVR(cv=cv, random_state=0).fit(X, y).best_score_ < 0.2

    @pytest.mark.parametrize("noise", [0, 0.1])
    def test_levels_that_recur_by_chance_are_learned(self, noise, rng):
        codes = rng.integers(12, size=500)
        X = pd.DataFrame({"code": codes, "name": [f"n{code}" for code in codes]})
        y = (codes % 2 == 0) ^ (rng.random(500) < noise)
        assert AutoSVC(random_state=0).fit(X, y).best_score_ > 0.8

    @pytest.mark.parametrize("n_classes", [0, 2, 3])
    def test_rows_that_recur_are_recalled(self, n_classes, rng, tmp_path):
        X, rows = rng.normal(size=(80, 3)), rng.integers(80, size=200)
        y = rng.integers(n_classes or 50, size=80)
        model = (AutoSVC if n_classes else AutoSVR)(random_state=0)
        model.fit(X[rows], y[rows]).save(tmp_path / "model.npz")
        model = nbsgd.load(tmp_path / "model.npz")
        assert model.score(X[rows], y[rows]) > 0.95
        if n_classes:
            assert_array_equal(model.predict_proba(X).argmax(axis=1), model.predict(X))
        model.partial_fit(X, y).predict(X)


class TestFolds:
    @pytest.mark.parametrize("cv", [None, 2, GroupKFold(2)])
    def test_groups_are_held_out_whole(self, cv, rng):
        groups = np.arange(120) // 6
        X = np.c_[groups, rng.normal(size=120)]
        held = held_out_rows(X, rng.normal(size=120), cv, groups=groups.astype(str))
        assert set(np.unique(held[:, 0], return_counts=True)[1]) == {6}

    @pytest.mark.parametrize("by_splits", [False, True])
    def test_a_group_s_level_does_not_leak_its_targets(self, by_splits, rng):
        groups = np.arange(400) // 8
        X = pd.DataFrame({"who": [f"p{group}" for group in groups]})
        y = rng.normal(size=50)[groups] + rng.normal(0, 0.1, 400)
        cv = list(GroupKFold(3).split(X, y, groups)) if by_splits else None
        model = AutoSVR(cv=cv, random_state=0)
        rows = model.fit_transform(X, y, groups=None if by_splits else groups)
        assert model.best_score_ < 0.2
        left = np.linalg.lstsq(np.c_[rows, np.ones(400)], y, rcond=None)
        assert np.var(y - np.c_[rows, np.ones(400)] @ left[0]) > 0.4 * y.var()

    def test_splits_are_taken_as_they_are(self, rng):
        X, y = np.tile(rng.normal(size=(30, 2)), (2, 1)), np.tile(rng.random(30), 2)
        cv = [(np.arange(40), np.arange(45, 60))]
        assert_array_equal(held_out_rows(X, y, cv), X[45:])
        with pytest.warns(UserWarning, match="no sample_weight"):
            held = held_out_rows(X, y, cv, sample_weight=np.arange(60) % 2)
        assert_array_equal(held, X[45::2])

    @pytest.mark.parametrize(
        ("cv", "groups", "message"),
        [
            (None, [0] * 20, "one group"),
            (None, [0, 1], "one group for each row"),
            (None, [None, "a"] * 10, "none missing"),
            (None, [np.nan, 1] * 10, "none missing"),
            (1, None, "cv"),
            ([], None, "no folds"),
            ([([0, 1], [99])], None, "Fold 0"),
        ],
    )
    def test_refusals(self, cv, groups, message, rng):
        with pytest.raises(ValueError, match=message):
            AutoSVR(cv=cv).fit(rng.random((20, 2)), rng.random(20), groups=groups)

    def test_a_trend_is_carried_on_and_saved(self, rng, tmp_path):
        X = pd.DataFrame({"day": pd.date_range("2020", periods=300, freq="3D")})
        X["x"] = rng.normal(size=300)
        y = X["x"].abs() - np.arange(300) / 20
        model = AutoSVR(cv=TimeSeriesSplit(2), random_state=0).fit(X[:200], y[:200])
        model.save(tmp_path / "model.npz")
        assert nbsgd.load(tmp_path / "model.npz").score(X[200:], y[200:]) > 0.8
        assert model.feature_importances_[0] > 0.8
        model.set_params(cv=KFold(3)).fit(X[:200], y[:200])
        assert model.predict(X[200:]).min() > y[:200].min() - 1

    def test_a_trend_that_has_ended_is_not(self, rng):
        X = np.c_[np.arange(300), rng.normal(size=300)]
        y = X[:, 1] + np.minimum(X[:, 0], 40) / 40
        model = AutoSVR(cv=TimeSeriesSplit(2), random_state=0).fit(X, y)
        assert np.ptp(model.predict([[400, 0], [4000, 0]])) == 0


def test_leaving_out_parts_is_refitting_without_them(rng):
    X, Y, ridges = rng.normal(size=(30, 2)), rng.normal(size=(30, 2)), np.full(30, 0.3)
    parts = rng.integers(8, size=30)
    fit = LeaveOneOut("rbf", X, Y, ridges, parts)
    K = np.exp(-np.square(X[:, None] - X).sum(axis=2)) + 1 + np.diag(ridges)
    for own in parts == np.unique(parts)[:, None]:
        predicted = K[own][:, ~own] @ np.linalg.solve(K[~own][:, ~own], Y[~own])
        assert_allclose(fit.residuals[own], Y[own] - predicted, atol=1e-6)
    up, down = (
        np.square(LeaveOneOut("rbf", X * np.exp(h), Y, ridges, parts).residuals).sum()
        for h in (1e-3, -1e-3)
    )
    slope = fit.gradient(2 * fit.residuals).by_log_scale("rbf")
    assert slope == pytest.approx((up - down) / 2e-3, rel=0.01)


def test_a_scorer_may_predict_some_of_the_user_s_rows(rng):
    X = pd.DataFrame({"a": rng.normal(size=80), "b": [*"uv"] * 40}, 5 + np.arange(80))

    def scoring(model, held, y):
        pd.testing.assert_frame_equal(held, X.loc[held.index])
        some = (held["b"] == "v").to_numpy()
        assert_array_equal(model.predict(held[some]), model.predict(held)[some])
        with pytest.raises(ValueError, match="other rows"):
            model.predict(held.assign(a=0.5))
        return model.score(held[some], y[some])

    assert AutoSVR(scoring=scoring, random_state=0).fit(X, X["a"]).best_score_ > 0.5


@pytest.mark.parametrize(
    "cv",
    [
        model_selection.KFold(2, shuffle=True, random_state=1),
        model_selection.RepeatedStratifiedKFold(
            n_splits=2, n_repeats=1, random_state=1
        ),
        model_selection.GroupShuffleSplit(2, test_size=0.4, random_state=1),
        model_selection.LeaveOneGroupOut(),
        model_selection.PredefinedSplit(np.arange(36) // 12 - 1),
        model_selection.TimeSeriesSplit(2, gap=1),
    ],
    ids=lambda cv: type(cv).__name__,
)
@pytest.mark.parametrize("kind", [AutoSVC, nbsgd.ScreenedSVCCV])
@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_a_splitter_is_saved(kind, cv, rng, tmp_path):
    X, y, groups = rng.normal(size=(36, 2)), np.arange(36) % 2, np.arange(36) % 3
    kind(cv=cv).fit(X, y, groups=groups).save(tmp_path / "model.npz")
    loaded = nbsgd.load(tmp_path / "model.npz").cv
    assert repr(loaded) == repr(cv)
    np.testing.assert_equal(*(list(each.split(X, y, groups)) for each in (loaded, cv)))
