"""The self-tuning estimators predict what they say: means, quantiles, probabilities."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.datasets import load_iris, make_blobs
from sklearn.linear_model import RidgeCV
from sklearn.metrics import f1_score, recall_score, root_mean_squared_error
from sklearn.model_selection import KFold

import nbsgd
from nbsgd import AutoSVC, AutoSVR

pytestmark = pytest.mark.usefixtures("quick_plan")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("budget", [None, 30])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_skewed_costs_add_up_and_are_not_negative(storage, budget, rng):
    X = rng.normal(size=(800, 3))
    y = rng.lognormal(X[:, 0], 1.2) * (rng.random(800) < 0.6)
    model = AutoSVR(budget=budget, random_state=0).fit(storage(X), y)
    assert model.predict(storage(X)).sum() == pytest.approx(y.sum(), rel=0.05)
    assert model.predict(storage(3 * X)).min() >= 0


def test_a_long_tail_that_no_column_explains_is_part_of_the_mean(rng):
    """It holds most of the variance, as wild targets do, but lies beyond no gap."""
    X = rng.normal(size=(1000, 3))
    y = rng.permutation(np.r_[np.linspace(0, 100, 940), np.geomspace(300, 2e4, 60)])
    model = AutoSVR(random_state=0).fit(X, y)
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=0.05)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_predictions_keep_the_sign_until_a_target_changes_it(method, sign, rng):
    X = rng.normal(size=(600, 2))
    y = sign * rng.poisson(np.exp(2 * X[:, 0]))
    model = getattr(AutoSVR(random_state=0), method)(X, y)
    assert (sign * model.predict(2 * X)).min() >= 0
    for _ in range(3):
        model.partial_fit(X, y - sign * 50)
    assert np.median(sign * model.predict(X)) < -30


@pytest.mark.parametrize("factor", [30, 1e6, -1e6])
def test_one_mistyped_target_does_no_harm(factor, rng):
    X = rng.normal(size=(600, 2))
    y = 5 + np.sin(2 * X[:, 0]) + X[:, 1]
    typed = (y + rng.normal(0, 0.1, 600))[:300]
    typed[7] *= factor
    assert AutoSVR(random_state=0).fit(X[:300], typed).score(X[300:], y[300:]) > 0.97


def test_spectra_do_as_well_as_under_ridge_regression(rng, quick_plan):
    """A weak, narrow peak lies under strong, broad ones."""
    quick_plan(held_out_rows=150)
    axis = np.linspace(0, 1, 60)
    peaks = np.exp(-(((axis - np.linspace(0.2, 0.8, 6)[:, None]) / 0.3) ** 2))
    amounts = rng.normal(size=(300, 6)) * [3, 3, 0.1, 3, 3, 3]
    X, y = 20 + amounts @ peaks + rng.normal(0, 1e-3, (300, 60)), amounts[:, 2]
    errors = [
        root_mean_squared_error(y[150:], model.fit(X[:150], y[:150]).predict(X[150:]))
        for model in (AutoSVR(random_state=0), RidgeCV(np.logspace(-8, 2, 11)))
    ]
    assert errors[0] < 1.3 * errors[1] < 0.5 * y.std()


@pytest.mark.parametrize("how", ["fit", "budget", "partial_fit"])
@pytest.mark.parametrize("quantile", [0.1, 0.5, 0.9])
def test_quantiles_follow_noise_that_varies(quantile, how, rng):
    X = rng.uniform(-1, 1, (5000, 2))
    noise = stats.expon(2 * X[:, 1], 1.2 + X[:, 0])
    y, true = noise.rvs(random_state=rng), noise.ppf(quantile)
    loss = {"loss": "quantile", "quantile": quantile}
    loss = {"loss": "absolute_error"} if quantile == 0.5 else loss
    model = AutoSVR(**loss, budget=30 if how == "budget" else None, random_state=0)
    (model.partial_fit if how == "partial_fit" else model.fit)(X[:2500], y[:2500])
    predictions = model.predict(X[2500:])
    assert np.mean(y[2500:] < predictions) == pytest.approx(quantile, abs=0.06)
    assert root_mean_squared_error(true[2500:], predictions) < 0.35 * true.std()


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"loss": "huber"}, "loss must be"),
        ({"loss": "quantile"}, "go together"),
        ({"quantile": 0.9}, "go together"),
        ({"loss": "quantile", "quantile": 1}, "quantile must be"),
    ],
)
def test_a_bad_loss_is_refused(params, message, rng):
    with pytest.raises(ValueError, match=message):
        AutoSVR(**params).fit(rng.random((20, 2)), rng.random(20))


def test_a_stream_keeps_its_loss(rng):
    X, y = rng.random((20, 2)), rng.random(20)
    model = AutoSVR().partial_fit(X, y).set_params(loss="absolute_error")
    with pytest.raises(ValueError, match="cannot change during a stream"):
        model.partial_fit(X, y)


def test_folds_that_lack_a_class_do_not_flatten_the_probabilities():
    X, y = load_iris(return_X_y=True)  # sorted by class
    model = AutoSVC(cv=KFold(2), random_state=0).fit(X, y)
    assert model.predict_proba(X)[np.arange(150), y].mean() > 0.8


@pytest.mark.parametrize("n_rows", [100, 150])
def test_groups_that_are_the_classes_are_refused(n_rows):
    X, y = (each[:n_rows] for each in load_iris(return_X_y=True))
    with pytest.raises(ValueError, match="No fold trains on two classes"):
        AutoSVC().fit(X, y, groups=y)


def test_a_scoring_moves_the_threshold_and_not_the_probabilities(
    rng, tmp_path, quick_plan
):
    quick_plan(held_out_minority=80)
    X = rng.normal(size=(8000, 3))
    y = X[:, 0] + rng.normal(0, 1.5, 8000) > 3
    AutoSVC(scoring="f1", random_state=0).fit(X[:2000], y[:2000]).save(tmp_path / "f1")
    plain = AutoSVC(random_state=0).fit(X[:2000], y[:2000])
    model, X, y = nbsgd.load(tmp_path / "f1"), X[2000:], y[2000:]
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), rel=0.25)
    assert f1_score(y, model.predict(X)) > 0.1 + f1_score(y, plain.predict(X))
    assert_array_equal(model.predict(X), model.decision_function(X) > 0)
    flagged = model.predict(X).mean()
    model.partial_fit(X[:50], y[:50])
    assert model.predict(X).mean() == pytest.approx(flagged, rel=0.5)


def test_a_scoring_saves_rare_ones_among_several_classes(rng):
    y = rng.choice(3, 4000, p=[0.9, 0.07, 0.03])
    X = 1.3 * np.eye(3)[y] + rng.normal(size=(4000, 3))
    model = AutoSVC(scoring="balanced_accuracy", random_state=0).fit(X[:1500], y[:1500])
    assert recall_score(y[1500:], model.predict(X[1500:]), average=None).min() > 0.4
    assert_allclose(model.predict_proba(X).mean(axis=0), [0.9, 0.07, 0.03], atol=0.02)


def test_a_scoring_of_ranks_leaves_the_most_probable_class(rng):
    X = rng.normal(size=(300, 2))
    model = AutoSVC(scoring="roc_auc").fit(X, X[:, 0] + rng.normal(size=300) > 1)
    assert_array_equal(model.predict(X), model.predict_proba(X)[:, 1] > 0.5)


def test_a_scoring_sways_the_weights(rng):
    """Of two opposite scorings, each gets the better of the other's model."""
    X = rng.normal(size=(300, 2))
    y = np.sin(2 * X[:, 0]) + rng.exponential(size=300)

    def best_score(sign):
        def scoring(model, X, y):
            return sign * np.abs(model.predict(X) - y).mean()

        return AutoSVR(scoring=scoring, random_state=0).fit(X, y).best_score_

    assert best_score(1) > -best_score(-1)


@pytest.mark.parametrize("budget", [20, 150])
def test_a_budget_bounds_the_whole_model(budget):
    X, y = make_blobs(100, cluster_std=3, random_state=0)
    model = AutoSVC(budget=budget, random_state=0).fit(X, y)
    assert np.count_nonzero(model.cv_results_["weight"]) == 1
    assert len(model.best_estimator_.support_vectors_) <= budget


@pytest.mark.resources
def test_memory_is_not_cubic_in_the_classes(rng):
    y = np.arange(600) % 200
    X = 3 * rng.normal(size=(200, 4))[y] + rng.normal(size=(600, 4))
    tracemalloc.start()
    try:
        AutoSVC(random_state=0, n_threads=1).fit(X, y)
        assert tracemalloc.get_traced_memory()[1] < 2 * 8 * 200**3
    finally:
        tracemalloc.stop()
