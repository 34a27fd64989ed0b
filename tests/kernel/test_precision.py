"""Float32 rows get the scores and the models of their float64 copies."""

import numpy as np
import pytest
from sklearn.metrics.pairwise import pairwise_kernels

from nbsgd import NBSGDClassifier, NBSGDRegressor, ScreenedSVC, ScreenedSVR
from nbsgd._kernel.scorer import Scorer
from nbsgd._kernel.spec import KERNELS, KernelSpec

pytestmark = pytest.mark.filterwarnings("ignore")


def draw_rows(rng, n_rows):
    """Standard rows, perhaps on a lattice, far from zero, or with a few outliers."""
    X = rng.normal(size=(n_rows, rng.choice([1, 2, 8, 60])))
    y = X[:, 0] + X[:, -1] ** 2 + rng.normal(size=n_rows) > 1
    if rng.random() < 0.25:
        X = X.round()
    X += rng.choice([0, 0, 100, 1e4])
    if rng.random() < 0.4:
        X[rng.random(n_rows) < 0.02, 0] = rng.choice([-9999, 300])
    return X.astype(np.float32), y


@pytest.mark.parametrize("seed", range(48))
def test_a_model_scores_both_copies_of_a_row_alike(seed):
    rng = np.random.default_rng(seed)
    X, y = draw_rows(rng, 900)
    options = {
        "kernel": KERNELS[seed % 4] if seed % 3 else "rbf",
        "C": 2.0 ** rng.uniform(-5, 15),
        "gamma": 2.0 ** rng.uniform(-13, 3) / X.shape[1],
        "degree": 2,
    }
    if seed % 5:
        model = ScreenedSVC(**options, max_iter=20_000)
    else:
        model = NBSGDClassifier(**options, budget=80, max_iter=1, random_state=0)
    model.fit(X[:400].astype(rng.choice([np.float32, np.float64])), y[:400])
    exact = model.decision_function(X.astype(np.float64))
    assert np.abs(model.decision_function(X) - exact).max() < 0.01


@pytest.mark.parametrize("name", KERNELS)
def test_ordinary_rows_get_float32_and_a_large_one_float64(name):
    rng = np.random.default_rng(0)
    vectors, coef = rng.normal(size=(200, 5)), rng.normal(size=(2, 200))
    X = rng.normal(size=(50, 5)).astype(np.float32)
    X[7] *= 1e5
    scorer = Scorer(KernelSpec(name, 0.2, 3, 1.0), vectors, coef)
    rounded, exact = scorer.scores(X, 1), scorer.scores(X.astype(np.float64), 1)
    plain = pairwise_kernels(
        X.astype(np.float64), vectors, name, filter_params=True, gamma=0.2, coef0=1.0
    )
    np.testing.assert_allclose(rounded, plain @ coef.T, rtol=1e-12, atol=1e-3)
    assert np.flatnonzero((rounded == exact).all(axis=1)).tolist() == [7]
    np.testing.assert_array_equal(scorer.scores(X[:5], 1), rounded[:5])


def test_copies_of_a_vector_do_not_add_up_their_errors():
    vectors = np.repeat([[0.3], [0.3001], [5.0]], [20_000, 20_000, 100], axis=0)
    coef = np.repeat([[30.0, -30.0, 0.1]], [20_000, 20_000, 100], axis=1)
    scorer = Scorer(KernelSpec("rbf", 0.1), vectors, coef)
    X = np.linspace(-3, 3, 100, dtype=np.float32)[:, None]
    difference = scorer.scores(X, 1) - scorer.scores(X.astype(np.float64), 1)
    assert np.abs(difference).max() < 0.01


@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
@pytest.mark.parametrize(
    "model",
    [
        NBSGDRegressor(budget=None, refine=False, random_state=0),
        NBSGDRegressor(budget=150, random_state=0),
        ScreenedSVR(),
    ],
    ids=["sgd", "refined", "exact"],
)
def test_a_few_rows_with_a_sentinel_are_learned_as_in_float64(model, kernel):
    X = np.random.default_rng(0).normal(size=(1016, 3)).astype(np.float32)
    y = np.sin(2 * X[:, 1]) + X[:, 2]
    marked = np.r_[1:8, 9:16]  # which an evenly spread sample of 127 rows misses
    X[marked, 0] = -999_999
    model.set_params(C=10, gamma=0.25, kernel=kernel)
    float32 = model.fit(X, y).predict(X[marked])
    float64 = model.fit(X.astype(np.float64), y).predict(X[marked])
    np.testing.assert_allclose(float32, float64, atol=0.01)
