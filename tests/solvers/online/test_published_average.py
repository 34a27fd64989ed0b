"""The average that a stream publishes: its vectors, its precision and its lag."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.metrics.pairwise import rbf_kernel

from nbsgd import NBSGDRegressor

from problems import assert_same_model, feed


def make_rows(n_rows, n_features, dtype=np.float32):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_features)).astype(dtype)
    return X, np.sin(2 * X[:, 0]) + rng.normal(0, 0.3, n_rows)


@pytest.mark.parametrize(("n_features", "budget"), [(6, 60), (6, "auto"), (1, 60)])
def test_it_is_the_projection_of_the_snapshots_mean(n_features, budget):
    """In one dimension the vectors are nearly dependent, so float32 would show."""
    X, y = make_rows(11_000, n_features)
    model = NBSGDRegressor(
        gamma=0.3, budget=budget, normalize_y=False, average=0.5, update="implicit"
    )
    sgd = feed(model, X, y)._state.stream.learners.sgd
    Z, groups = model.support_vectors_, sgd.run.snapshots + sgd.latest
    end, values = groups[-1].windows[-1, 1], 0
    start = end - round(end / 2)
    for group in groups:
        shares = np.diff(np.maximum(group.windows, start))[:, 0] / (end - start)
        values += rbf_kernel(Z, group.vectors, 0.3) @ (shares @ group.coef[:, 0])
    coef = np.linalg.solve(rbf_kernel(Z, Z, 0.3) + 1e-8 * np.eye(len(Z)), values)
    assert len(Z) == groups[-1].n_alive
    kernel = rbf_kernel(2 * X[:1000].astype(np.float64), Z, 0.3)
    assert_allclose(kernel @ model.dual_coef_[0], kernel @ coef, atol=2e-4)


@pytest.mark.parametrize("budget", [150, "auto"])
def test_asking_for_the_model_leaves_no_trace(budget):
    X, y = make_rows(12_000, 6)
    model = NBSGDRegressor(
        budget=budget, average=0.5, update="implicit", random_state=0
    )
    unasked = feed(clone(model), X, y)
    chunks = np.split(np.arange(12_000), 80)
    seen = {model.partial_fit(X[rows], y[rows]).intercept_[0] for rows in chunks}
    assert len(seen) > 20
    assert_same_model(model, unasked)


@pytest.mark.parametrize("budget", [20, None])
def test_a_long_stream_lags_by_a_fixed_number_of_rows(budget):
    X, y = make_rows(43_000, 2)
    model = NBSGDRegressor("epsilon_insensitive", epsilon=0.8, budget=budget)
    model.set_params(random_state=0)
    seen = {feed(model, X[:40_000], y[:40_000]).intercept_[0]}
    for rows in np.split(np.arange(40_000, 42_560), 5):
        seen.add(model.partial_fit(X[rows], y[rows]).intercept_[0])
    assert len(seen) == 6
