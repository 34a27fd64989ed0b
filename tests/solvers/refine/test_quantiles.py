"""The pinball loss, against linear programming, the dual and known quantiles."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm
from sklearn.linear_model import QuantileRegressor
from sklearn.metrics import mean_pinball_loss
from sklearn.metrics.pairwise import rbf_kernel

from nbsgd import NBSGDRegressor, ScreenedSVR
from nbsgd._common.run import Run
from nbsgd._data.dataset import Dataset
from nbsgd._model.one_vs_one import OneVsOne
from nbsgd._objective.regression import Quantile
from nbsgd._solvers.dual.learner import ExactLearner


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
