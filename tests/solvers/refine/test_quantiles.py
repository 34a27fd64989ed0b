"""The pinball loss, against linear programming, the dual and known quantiles."""

import dask
import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm
from sklearn.linear_model import QuantileRegressor
from sklearn.metrics import mean_pinball_loss
from sklearn.metrics.pairwise import rbf_kernel

import nbsgd
from nbsgd import NBSGDRegressor, ScreenedSVR
from nbsgd._common.run import Run
from nbsgd._data.dataset import Dataset
from nbsgd._model.one_vs_one import OneVsOne
from nbsgd._objective.regression import Quantile
from nbsgd._solvers.dual.learner import ExactLearner

from problems import feed


def varying_noise(n_rows, quantile, size=1.0, seed=0):
    """Return rows, targets and their true quantiles."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 2))
    mean, spread = np.sin(2 * X[:, 0]) + X[:, 1] / 2, size * (0.3 + np.abs(X[:, 1]))
    return X, rng.normal(mean, spread), mean + spread * norm.ppf(quantile)


def make_model(quantile, **parameters):
    return NBSGDRegressor("quantile", quantile=quantile, random_state=0, **parameters)


def assert_near_truth(model, size, most_loss, most_miss):
    quantile = model.quantile
    X, y, truth = varying_noise(4000, quantile, size, seed=1)
    predicted = model.predict(X)
    assert abs(np.mean(y <= predicted) - quantile) < most_miss
    losses = [mean_pinball_loss(y, each, alpha=quantile) for each in (predicted, truth)]
    assert losses[0] < most_loss * losses[1]


@pytest.mark.parametrize("quantile", [0.1, 0.9])
def test_a_fit_finds_the_conditional_quantile(quantile):
    X, y, _ = varying_noise(3000, quantile)
    assert_near_truth(make_model(quantile).fit(X, y), 1.0, 1.06, 0.025)


@pytest.mark.parametrize("n_fitted", [0, 1000])
@pytest.mark.parametrize("size", [0.1, 1.0])
@pytest.mark.parametrize("quantile", [0.1, 0.9])
def test_a_stream_finds_it_whatever_the_size_of_the_noise(quantile, size, n_fitted):
    X, y, _ = varying_noise(8000, quantile, size)
    model = make_model(quantile)
    if n_fitted:
        model.fit(X[:n_fitted], y[:n_fitted])
    feed(model, X[n_fitted:], y[n_fitted:], range(100, 8000 - n_fitted, 100))
    assert_near_truth(model, size, 1.3 if size < 1 else 1.06, 0.04)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_each_target_of_a_stream_has_steps_to_suit_its_noise(kernel):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(10_000, 2))
    Y = X + [0.1, 3] * rng.normal(size=X.shape)
    model = feed(make_model(0.9, kernel=kernel), X[:6000], Y[:6000], [1000, 3000])
    assert_allclose(np.mean(model.predict(X[6000:]) >= Y[6000:], 0), 0.9, atol=0.04)


def test_sgd_alone_finds_it():
    X, y, _ = varying_noise(8000, 0.9, 0.3)
    assert_near_truth(make_model(0.9, refine=False).fit(X, y), 0.3, 1.15, 0.04)


def test_dask_finds_it_in_partitions_sorted_by_the_target():
    X, y, _ = varying_noise(3000, 0.9)
    rows = da.from_array(X[np.argsort(y)], chunks=(1000, 2))
    with dask.config.set(scheduler="sync"):
        model = nbsgd.dask.fit(make_model(0.9), rows, np.sort(y))
    assert_near_truth(model, 1.0, 1.06, 0.025)


def test_the_paper_s_bounds_are_not_offered_for_it():
    with pytest.raises(ValueError, match="loss must be"):
        nbsgd.theory.constants("quantile", 0.1)


def test_a_linear_fit_matches_the_linear_programme():
    X, y, _ = varying_noise(500, 0.8)
    weight = 1 + np.arange(500) % 3
    models = (
        make_model(0.8, kernel="linear", C=100),
        QuantileRegressor(quantile=0.8, alpha=0),
    )
    ours, best = (
        mean_pinball_loss(
            y, each.fit(X, y, weight).predict(X), alpha=0.8, sample_weight=weight
        )
        for each in models
    )
    assert_allclose(ours, best, rtol=1e-4)


@pytest.mark.parametrize("quantile", [0.05, 0.7])
def test_the_exact_learner_closes_the_duality_gap(quantile):
    X, y, _ = varying_noise(400, quantile)
    spec = ScreenedSVR(C=3, gamma=0.5, tol=1e-6, normalize_y=False)._learner().spec
    learner = ExactLearner(spec, Quantile(quantile=quantile))
    fitted = learner.fit(Dataset.of(X, y, None), Run())
    model = fitted.find(OneVsOne)
    coef = model.coef[0]
    assert_allclose([coef.min(), coef.max()], [6 * (quantile - 1), 6 * quantile])
    assert abs(coef.sum()) < 1e-9

    def primal(vectors, coef, scores):
        penalty = coef @ rbf_kernel(vectors, gamma=0.5) @ coef / 2
        return penalty, penalty + 6 * 400 * mean_pinball_loss(y, scores, alpha=quantile)

    penalty, value = primal(model.vectors, coef, fitted.scores(X, 1)[:, 0])
    assert_allclose(value, coef @ y[model.support] - penalty, rtol=1e-5)
    ours = make_model(quantile, C=3, gamma=0.5, normalize_y=False).fit(X, y)
    refined = primal(ours.support_vectors_, ours.dual_coef_[0], ours.predict(X))[1]
    assert refined < 1.01 * value


@pytest.mark.parametrize("quantile", [0, 1, 90, None, "0.5"])
def test_a_quantile_lies_strictly_between_zero_and_one(quantile):
    with pytest.raises(
        ValueError, match="quantile must be a finite number > 0 and < 1"
    ):
        make_model(quantile).fit([[0], [1]], [0, 1])
