"""The semiparametric model and its solver, against plain NumPy and scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.special import expit, softmax
from sklearn.linear_model import BayesianRidge, LogisticRegression

from nbsgd import SemiparametricClassifier, SemiparametricRegressor
from nbsgd._core.base.piecewise import interpolate
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._data.dataset import Dataset
from nbsgd._kernel.matrices import RadialMatrix
from nbsgd._kernel.spec import KernelSpec
from nbsgd._solvers.primal.cholesky import inverse_factor
from nbsgd._solvers.semiparametric.evidence import Posterior
from nbsgd._solvers.semiparametric.likelihood import Categorical, Gaussian


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("order", "CF")
def test_interpolation_is_numpy_s(order, rng):
    knots, values = np.sort(rng.normal(size=(3, 7))), rng.normal(size=(3, 7))
    knots[1, 4:], values[1, 4:] = knots[1, 4], values[1, 4]
    X = np.asarray(np.r_[2 * rng.normal(size=(150, 3)), knots.T], order=order)
    columns = np.array([2, 1, 2])
    expected = [np.interp(X[:, j], knots[i], values[i]) for i, j in enumerate(columns)]
    assert_allclose(interpolate(X, columns, knots, values).T, expected, atol=1e-14)
    with pytest.raises(ValueError, match="out of range"):
        interpolate(X, columns + 1, knots, values)


@pytest.mark.parametrize(
    ("kernel", "exponent"), [("rbf", 2), ("rbf", 1.3), ("laplacian", 2)]
)
def test_kernel_values_far_from_zero(kernel, exponent, rng):
    X, vectors = 1e6 + rng.normal(size=(2, 20, 3))
    powers = (0.4 * cdist(X, vectors, "sqeuclidean")) ** (exponent / 2)
    if kernel == "laplacian":
        powers = 0.4 * cdist(X, vectors, "cityblock")
    found = RadialMatrix(KernelSpec(kernel, 0.4), exponent, vectors)(X)
    assert_allclose(found, np.exp(-powers), atol=1e-6)


def test_the_inverse_factor_of_a_regular_and_of_a_singular_matrix(rng):
    rows = rng.normal(size=(130, 60))
    factor = inverse_factor(rows @ rows.T, 0.1)
    expected = np.linalg.inv(rows @ rows.T + 0.1 * np.eye(130))
    assert_allclose(factor.T @ factor, expected, atol=1e-9)
    assert np.isfinite(inverse_factor(rows @ rows.T, 0)).all()


def posterior_of(likelihood, X, rng):
    posterior = Posterior(likelihood, len(X), ThreadPool(1), rng, lambda: False)
    features = np.c_[np.ones(len(X)), X].astype(np.float32)
    posterior.extend(features, np.zeros(X.shape[1], int), np.zeros(1, int), 0.5)
    return posterior


def test_the_evidence_is_bayesian_ridge_s(rng):
    X = rng.normal(size=(120, 60))
    y = X @ rng.normal(0, 0.08, 60) + rng.normal(0, 0.7, 120)
    posterior = posterior_of(Gaussian(y, np.ones(120)), X, rng)
    for _ in range(10):
        posterior.maximise_evidence(1)
    posterior.find_mode(1)
    expected = BayesianRidge().fit(X, y)
    assert posterior.likelihood.variance == pytest.approx(1 / expected.alpha_, rel=0.05)
    assert_allclose(posterior.weights[1:, 0], expected.coef_, atol=0.005)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_mode_is_logistic_regression_s(n_classes, rng):
    X, weight = rng.normal(size=(300, 5)), rng.uniform(0.2, 2, 300)
    y = (X[:, :n_classes] + rng.gumbel(size=(300, n_classes))).argmax(axis=1)
    data = Dataset.of(X, y, None).with_classes(None)
    posterior = posterior_of(Categorical(data, weight), X, rng)
    posterior.find_mode(0.2)
    expected = LogisticRegression(C=0.1, tol=1e-8).fit(X, y, weight)
    assert_allclose(posterior.weights[1:].T, expected.coef_, atol=0.02)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
def test_a_step_a_line_and_an_interaction_are_found_among_noise(kernel, rng):
    X = rng.uniform(-1, 1, (1600, 4))
    mean = (X[:, 0] > 0.3) + X[:, 1] + np.sin(2 * X[:, 2]) * X[:, 3]
    y = 1e6 + 1e3 * (mean + rng.normal(0, 0.3, 1600))
    model = SemiparametricRegressor(kernel=kernel, budget=150, random_state=0)
    errors = model.fit(X[:800], y[:800]).predict(X[800:]) - 1e6 - 1e3 * mean[800:]
    assert np.sqrt(np.mean(errors**2)) < 180
    assert_array_equal(model.predict(X[5:6]), model.predict(X)[5:6])


def test_too_many_columns_are_refused():
    with pytest.raises(ValueError, match="at most 2,048"):
        SemiparametricRegressor().fit(np.eye(3, 2049), np.arange(3))


def test_pure_noise_gives_nearly_a_constant(rng):
    X, y = rng.normal(size=(600, 10)), rng.normal(size=300)
    model = SemiparametricRegressor(budget=100, random_state=0).fit(X[:300], y)
    assert model.predict(X[300:]).std() < 0.2


@pytest.mark.parametrize("n_classes", [2, 3])
def test_probabilities_are_near_the_true_ones(n_classes, rng):
    X = rng.normal(size=(3000, 3))
    logits = np.c_[0 * X[:, 0], 2 * np.abs(X[:, 0]) - 2, X[:, 1] * X[:, 2]]
    true = softmax(logits[:, :n_classes], axis=1)
    y = (true.cumsum(axis=1) < rng.random((3000, 1))).sum(axis=1)
    model = SemiparametricClassifier(budget=100, random_state=0).fit(X[:2000], y[:2000])
    assert np.abs(model.predict_proba(X[2000:]) - true[2000:]).mean() < 0.05
    if n_classes == 2:
        assert_allclose(model.predict_proba(X)[:, 1], expit(model.decision_function(X)))


@pytest.mark.parametrize(
    "changes", [{"kernel": "poly"}, {"exponent": 2.5}, {"budget": None}, {"C": 0}]
)
def test_bad_parameters_are_named(changes, rng):
    with pytest.raises(ValueError, match=f"{next(iter(changes))} must be"):
        SemiparametricRegressor(**changes).fit(rng.random((9, 2)), rng.random(9))
