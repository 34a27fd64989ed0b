"""The kernel core against SciPy, for each instruction set, precision and layout."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist

from nbsgd._core.base.rows import Rows
from nbsgd._core.base.thread_pool import ThreadPool
from nbsgd._core.kernel.panel import make_panel
from nbsgd._core.kernel.products import kernel_matrix
from nbsgd._core.simd import routines as simd
from nbsgd._kernel.scorer import Scorer
from nbsgd._kernel.spec import KERNELS, KernelSpec


@pytest.fixture(params=simd.available(), autouse=True)
def instruction_set(request):
    before = simd.selected()
    simd.select(request.param)
    yield
    simd.select(before)


def plain_kernel(spec, X, Z):
    if spec.name == "rbf":
        return np.exp(-spec.gamma * cdist(X, Z, "sqeuclidean"))
    if spec.name == "laplacian":
        return np.exp(-spec.gamma * cdist(X, Z, "cityblock"))
    if spec.name == "poly":
        return (spec.gamma * X @ Z.T + spec.coef0) ** spec.degree
    return X @ Z.T


def make_rows(n_rows, n_features, density, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features))
    X *= rng.random(X.shape) < density
    X[:, 0] += 3
    return X


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize("float32", [True, False])
@pytest.mark.parametrize("layout", ["dense", "fortran", "csr", "wide", "wide dense"])
@pytest.mark.parametrize(
    ("n_rows", "n_vectors", "n_features", "density"),
    [(1, 1, 1, 1), (7, 65, 9, 1), (200, 600, 17, 0.2), (103, 63, 40, 1)],
)
def test_kernel_values(name, float32, layout, n_rows, n_vectors, n_features, density):
    X = make_rows(n_rows, n_features, density, 0)
    Z = make_rows(n_vectors, n_features, density, 1)
    spec = KernelSpec(name, 0.5 / n_features, 3, 0.7)
    store = {"csr": sp.csr_array, "wide": sp.csr_array, "fortran": np.asfortranarray}
    store = store.get(layout, np.asarray)
    kernel = spec.around(spec.centre(store(Z)), float32=float32, wide="wide" in layout)
    with ThreadPool(2) as pool:
        values = kernel_matrix(make_panel(kernel, Rows(store(Z))), Rows(store(X)), pool)
    expected = plain_kernel(spec, X, Z)
    tolerance = 30 * np.finfo(kernel.dtype).eps * np.abs(expected).max()
    np.testing.assert_allclose(values, expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("float32", [True, False])
def test_exponential_over_its_whole_range(float32):
    spec = KernelSpec("laplacian", np.log(2))
    kernel = spec.around(np.zeros((1, 1)), float32=float32, wide=False)
    x = np.r_[np.arange(0, 59, 1 / 64), 1e3, 1e30][:, None]
    values = kernel_matrix(
        make_panel(kernel, Rows(np.zeros((1, 1)))), Rows(x), ThreadPool(1)
    )
    np.testing.assert_allclose(
        values, 2.0**-x * (x < 60), rtol=3e-7 if float32 else 1e-14
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_outputs", [1, 2, 7])
def test_scores_do_not_depend_on_batch_or_threads(dtype, n_outputs):
    X = np.r_[make_rows(500, 20, 1, 0), make_rows(500, 20, 0.1, 1)].astype(dtype)
    Z = make_rows(700, 20, 0.7, 2)
    coef = np.random.default_rng(3).normal(size=(n_outputs, len(Z)))
    spec = KernelSpec("rbf", 0.05)
    scorer = Scorer(spec, Z, coef)
    scores = scorer.scores(X, 3)
    expected = plain_kernel(spec, X, Z) @ coef.T
    np.testing.assert_allclose(scores, expected, atol=1000 * np.finfo(dtype).eps)
    np.testing.assert_array_equal(scores, scorer.scores(X, 1))
    for i in range(0, len(X), 37):
        np.testing.assert_array_equal(scores[i], scorer.scores(X[i : i + 1], 1)[0])


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_rows_far_from_the_origin(store):
    X = make_rows(50, 5, 1, 0) + 1e8  # even float64 then needs the centre
    spec = KernelSpec("rbf", 0.2)
    scores = Scorer(spec, store(X), np.eye(50)).scores(store(X), 1)
    np.testing.assert_allclose(scores, plain_kernel(spec, X, X), atol=1e-5)


def test_cancelling_coefficients_are_scored_in_float64():
    # A model of few vectors would be scored in float64 in any case.
    Z = np.r_[0, 1e-4, np.linspace(3, 5, 98)].astype(np.float32)[:, None]
    X = np.linspace(-2, 2, 9, dtype=np.float32)[:, None]
    spec, coef = KernelSpec("rbf", 1.0), np.r_[1e5, -1e5, np.ones(98)][None]
    expected = plain_kernel(spec, X, Z) @ coef.T
    np.testing.assert_allclose(Scorer(spec, Z, coef).scores(X, 1), expected, atol=1e-8)


def test_malformed_csr_is_refused():
    X = sp.csr_array(np.eye(3))
    X.indices[1] = 7
    with pytest.raises(ValueError, match="out of range"):
        Rows(X)
    X.indices[1], X.indptr[3] = 1, 9
    with pytest.raises(ValueError, match="outside its data"):
        Rows(X)
