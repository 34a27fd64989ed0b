"""partial_fit of the self-tuning estimators, on raw chunks."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs, make_moons
from sklearn.metrics import log_loss

import nbsgd
from nbsgd import AutoSVC, AutoSVR


def feed(model, X, y, size=100):
    for start in range(0, len(y), size):
        model.partial_fit(X[start : start + size], y[start : start + size])
    return model


def make_table(n_rows=3000):
    rng = np.random.default_rng(0)
    income, city = rng.normal(size=n_rows), rng.integers(3, size=n_rows)
    city[n_rows // 2 :] += 3 * rng.integers(2, size=n_rows - n_rows // 2)
    hour = rng.integers(24, size=n_rows)
    frame = pd.DataFrame(
        {
            "income": np.where(rng.random(n_rows) < 0.03, np.nan, 5e4 + 1e4 * income),
            "city": np.array(list("abcdef"))[city],
            "time": pd.to_datetime(24 * np.arange(n_rows) + hour, unit="h"),
            "late": [None] * 150 + ["x"] * (n_rows - 150),
        }
    )
    return frame, income + np.array([0, 1, -1, 2, -2, 0])[city] + hour / 12


def test_a_raw_table_with_levels_that_come_late(tmp_path):
    frame, y = make_table()
    model = feed(AutoSVR(random_state=0), frame[:1200], y[:1200])
    model.save(tmp_path / "model.npz")
    twins = nbsgd.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))
    for each in (model, *twins):
        feed(each, frame[1200:2500], y[1200:2500])
        assert_array_equal(each.predict(frame), model.predict(frame))
    assert model.score(frame[2500:], y[2500:]) > 0.85
    assert sum(model.member_weights_.values()) == pytest.approx(1)
    assert model.transform(frame).shape[1] == len(model.get_feature_names_out())
    assert not hasattr(model, "best_params_")


def test_units_and_one_mistyped_value_change_little():
    X, y = make_moons(3000, noise=0.2, random_state=0)
    plain = feed(AutoSVC(random_state=0), X, y)
    scaled = X * [1e6, 1e-6] + [1e9, 1]
    model = feed(AutoSVC(random_state=0), scaled, y)
    assert np.mean(model.predict(scaled) == plain.predict(X)) > 0.995
    for rows, size in (5, 100), (5, 3), (1500, 100), (slice(30), 10):
        seen = X.copy()
        seen[rows, 0] *= 1e9
        model = feed(AutoSVC(random_state=0), seen, y, size)
        assert model.score(X, y) > plain.score(X, y) - 0.015


def test_sorted_chunks_are_named_once():
    X, y = make_moons(1100, noise=0.2, shuffle=False, random_state=0)
    model = AutoSVC().partial_fit(X[:100], y[:100], classes=[0, 1])
    with pytest.warns(UserWarning, match="sorted by class") as caught:
        feed(model, X[100:], y[100:])
    assert len(caught) == 1


def test_a_column_that_was_constant_at_fit_keeps_its_kind():
    frame, y = make_table(200)
    frame["plant"] = "same"
    model = AutoSVR(random_state=0).fit(frame, y)
    model.partial_fit(frame[:1].assign(plant=3), y[:1])
    assert model.score(frame, y) > 0.5


def test_the_race_finds_a_narrow_kernel():
    X = np.random.default_rng(0).normal(size=(4000, 2))
    model = feed(AutoSVR(random_state=0), X, np.sin(3 * X[:, 0]))
    assert model.member_weights_["gamma=2"] > 0.9


@pytest.mark.parametrize("n_classes", [2, 3])
def test_probabilities_are_near_the_true_ones(n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, n_classes))
    truth = np.exp(1.5 * X) / np.exp(1.5 * X).sum(axis=1, keepdims=True)
    y = (truth.cumsum(axis=1) < rng.random((6000, 1))).sum(axis=1)
    model = feed(AutoSVC(random_state=0), X[:4000], y[:4000])
    found = model.predict_proba(X[4000:])
    assert log_loss(y[4000:], found) < log_loss(y[4000:], truth[4000:]) + 0.05
    assert_array_equal(model.predict(X[4000:]), found.argmax(axis=1))


@pytest.mark.parametrize("is_fitted", [False, True])
def test_new_classes_need_no_notice(is_fitted):
    X, codes = make_blobs(1500, centers=6 * np.eye(4), random_state=0)
    y, first = np.array(["d", "b", "a", "cc"])[codes], np.flatnonzero(codes < 2)[:100]
    model = AutoSVC(random_state=0)
    (model.fit if is_fitted else model.partial_fit)(X[first], y[first])
    assert feed(model, X, y).score(X, y) > 0.99
    assert pickle.loads(pickle.dumps(model)).classes_.tolist() == ["a", "b", "cc", "d"]


def test_a_stream_goes_on_from_a_fit():
    frame, y = make_table()
    model = AutoSVR(random_state=0).fit(frame[:150], y[:150])
    before, chosen = model.predict(frame), model.best_params_
    assert_allclose(
        model.partial_fit(frame[150:152], y[150:152]).predict(frame), before
    )
    assert (
        feed(model, frame[152:2500], y[152:2500]).score(frame[2500:], y[2500:]) > 0.85
    )
    assert model.best_params_ == chosen


def test_wide_sparse_rows_of_any_length():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=800)
    words = (rng.integers(20, size=(800, 5)) + 15 * y[:, None]).ravel()
    X = sp.csr_array(
        (np.full(4000, 1e4), (np.arange(800).repeat(5), words)), (800, 10**6)
    )
    assert feed(AutoSVC(random_state=0), X[:600], y[:600]).score(X[600:], y[600:]) > 0.9


def test_a_bad_chunk_is_refused_and_loses_nothing():
    frame, y = make_table(400)
    model = feed(AutoSVC(random_state=0), frame, y > 1)
    before = model.decision_function(frame)
    with pytest.raises(ValueError, match="income"):
        model.partial_fit(frame.assign(income=pd.Timestamp(0)), y > 1)
    with pytest.raises(ValueError, match="strings"):
        model.partial_fit(frame, np.where(y > 1, "yes", "no"))
    model.partial_fit(frame[:0], y[:0] > 1).partial_fit(frame, y > 1, sample_weight=0)
    assert_array_equal(model.decision_function(frame), before)
    with pytest.raises(ValueError, match="classes"):
        AutoSVC().partial_fit(frame[:1], [1])
