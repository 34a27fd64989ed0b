"""AutoSVR's conformal intervals."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import TimeSeriesSplit

import nbsgd
from nbsgd import AutoSVR
from nbsgd._model.intervals import Residuals

pytestmark = pytest.mark.usefixtures("quick_plan")


def noisy(n_rows, seed=0):
    """The second column sets the noise, and nothing else."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n_rows, 3))
    return X, 3 * np.sin(2 * X[:, 0]) + (0.55 + X[:, 1] / 2) * rng.normal(size=n_rows)


def covered(model, X, y, coverage=0.9):
    lower, upper = model.predict_interval(X, coverage).T
    return np.mean((lower <= y) & (y <= upper))


def width_ratio(model, X):
    widths = np.diff(model.predict_interval(X))
    return widths[X[:, 1] > 0.5].mean() / widths[X[:, 1] < -0.5].mean()


@pytest.mark.parametrize(
    ("n", "coverage", "rank"),
    [(19, 0.9, 19), (39, 0.9, 38), (40, 0.9, 39), (9, 0.5, 8)],
)
def test_the_limits_are_the_conformal_ranks(n, coverage, rank):
    values = 1.0 + np.random.default_rng(0).permutation(n)
    limits = Residuals(values, np.full(n, 0.3)).limits(coverage)
    assert limits.tolist() == [n + 1 - rank, rank]


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_they_cover_and_are_wide_where_the_noise_is(method, tmp_path):
    model = getattr(AutoSVR(random_state=0), method)(*noisy(3000))
    X, y = noisy(3000, 1)
    for coverage, error in (0.5, 0.06), (0.9, 0.035), (0.99, 0.015):
        assert covered(model, X, y, coverage) == pytest.approx(coverage, abs=error)
    assert width_ratio(model, X) > 2  # truly 5.3
    model.save(tmp_path / "model.npz")
    for copy in nbsgd.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(copy.predict_interval(X), model.predict_interval(X))
    assert_allclose(model.predict_interval(X[:1]), model.predict_interval(X)[:1])


@pytest.mark.parametrize(
    "params", [{"budget": 20}, {"max_time": 0.2}, {"loss": "quantile", "quantile": 0.8}]
)
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_any_fit_has_them(storage, params):
    (X, y), (new_X, new_y) = noisy(1500), noisy(1500, 1)
    model = AutoSVR(random_state=0, **params).fit(storage(X), y)
    assert 0.84 < covered(model, storage(new_X), new_y) < 0.98


def test_they_cover_new_groups():
    rng, groups = np.random.default_rng(0), np.arange(4000) // 5
    X = rng.normal(size=(800, 3))[groups] + rng.normal(0, 0.01, (4000, 3))
    y = X[:, 0] + rng.normal(size=800)[groups] + rng.normal(0, 0.05, 4000)
    model = AutoSVR(cv=3, random_state=0).fit(X[:1500], y[:1500], groups=groups[:1500])
    assert covered(model, X[1500:], y[1500:]) == pytest.approx(0.9, abs=0.05)


def test_they_go_on_with_a_trend():
    X, y = noisy(1200)
    X[:, 2] = np.arange(1200)
    y += X[:, 2] / 50
    model = AutoSVR(cv=TimeSeriesSplit(3), random_state=0).fit(X[:900], y[:900])
    assert covered(model, X[900:], y[900:]) > 0.8


def test_weights_count(quick_plan):
    quick_plan(held_out_rows=1200)
    X, y = noisy(2000)
    is_wild = np.arange(2000) % 2
    y += is_wild * np.random.default_rng(1).normal(0, 3, 2000)
    model = AutoSVR(random_state=0).fit(X, y, np.where(is_wild, 1e-3, 1.5))
    assert covered(model, *noisy(2000, 1)) == pytest.approx(0.9, abs=0.06)


@pytest.mark.parametrize("factor", [0.2, 5])
def test_they_follow_a_stream_whose_noise_changes(factor):
    model = AutoSVR(random_state=0).fit(*noisy(1000))
    X, y = noisy(4000, 1)
    y += (factor - 1) * (y - 3 * np.sin(2 * X[:, 0]))
    for rows in np.split(np.arange(3000), 30):
        model.partial_fit(X[rows], y[rows])
    assert covered(model, X[3000:], y[3000:]) == pytest.approx(0.9, abs=0.05)


def median_width(model):
    return np.median(np.diff(model.predict_interval(noisy(500, 1)[0])))


def streamed(model, X, y, chunk_size):
    for rows in np.split(np.arange(len(y)), len(y) // chunk_size):
        model.partial_fit(X[rows], y[rows])
    return model


@pytest.mark.parametrize("unit", [1e-4, 1e4])
def test_a_stream_keeps_the_unit_of_a_fit_to_few_groups(unit):
    X, y = noisy(300)
    model = AutoSVR(random_state=0)
    model.fit(X[:200], unit * y[:200], groups=np.arange(200) % 10)
    before = median_width(model)
    after = median_width(streamed(model, X[200:], unit * y[200:], 20))
    assert after == pytest.approx(before, rel=0.4)


@pytest.mark.parametrize(
    ("rows", "target", "chunk_size"),
    [(slice(40), 0, 1), (slice(40), 0, 20), (1, 1e9, 1), (200, 1e9, 1)],
)
def test_a_stream_s_odd_targets_leave_the_widths_usable(rows, target, chunk_size):
    X, y = noisy(300)
    usual = median_width(streamed(AutoSVR(random_state=0), X, y, 20))
    y[rows] = target
    model = streamed(AutoSVR(random_state=0), X, y, chunk_size)
    assert 0.6 * usual < median_width(model) < 2 * usual


def test_a_target_that_overflows_leaves_the_stream_as_it_was():
    X, y = noisy(100)
    model = streamed(AutoSVR(random_state=0), X, y, 20)
    before, y[7] = model.predict_interval(X), 1e60
    with pytest.raises(ValueError, match="overflows"):
        model.partial_fit(X, y)
    assert_array_equal(model.predict_interval(X), before)


def test_a_mistyped_target_widens_no_interval():
    X, y = noisy(200)
    widest = []
    for typed in y[7], 1e12:
        y[7] = typed
        model = AutoSVR(cv=3, random_state=0).fit(X, y)
        widest.append(np.diff(model.predict_interval(X)).max())
    assert widest[1] < 1.5 * widest[0]


def test_they_keep_the_targets_sign_and_unit():
    X, y = noisy(500)
    y = np.maximum(y, 0)
    intervals = AutoSVR(random_state=0).fit(X, y).predict_interval(X)
    assert intervals.min() == 0
    cents = AutoSVR(random_state=0).fit(X, 128 * y).predict_interval(X)
    assert_allclose(cents / 128, intervals, atol=0.05)


def test_a_constant_target_has_no_width():
    X, y = noisy(200)[0], np.full(200, 3.0)
    for model in AutoSVR().fit(X, y), streamed(AutoSVR(), X, y, 20):
        assert_allclose(model.predict_interval(X), 3)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_too_few_residuals_vouch_for_nothing(method):
    X, y = noisy(40)
    model = getattr(AutoSVR(random_state=0), method)(X, y)
    cure = "cv=5" if method == "fit" else "more chunks"
    with pytest.warns(UserWarning, match=f"needs at least 199 held-out rows.*{cure}"):
        assert_array_equal(model.predict_interval(X[:1], 0.99), [[-np.inf, np.inf]])


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_stream_is_saved_before_its_first_residual(method):
    X, y = noisy(400)
    model = AutoSVR(random_state=0)
    getattr(model, method)(X[:200], y[:200])
    for rows in np.split(np.arange(200, 400), 4):
        copy = pickle.loads(pickle.dumps(model))
        for each in model, copy:
            each.partial_fit(X[rows], y[rows])
    assert_array_equal(copy.predict_interval(X), model.predict_interval(X))


def test_refusals():
    X, y = noisy(40)
    with pytest.raises(NotFittedError):
        AutoSVR().predict_interval(X)
    model = AutoSVR().fit(X, y)
    for coverage in (0, 1, 90, "high"):
        with pytest.raises(ValueError, match="coverage must be"):
            model.predict_interval(X, coverage)
    frozen = Path(__file__).parents[2] / "contract/frozen/0.2.0"
    old = nbsgd.load(frozen / "AutoSVR-0-like-columns.npz")
    with pytest.raises(ValueError, match="Fit it again"):
        old.predict_interval(np.zeros((1, 40)))
